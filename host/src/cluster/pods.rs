//! The pods of each node. Snapshots share them, so a changed pod costs only its own node.

use std::sync::Arc;

use foldhash::HashMap;

use super::pod_group::PodGroups;
use super::{Load, Node, Pod, Text};

#[derive(Debug, Clone, Default)]
pub(crate) struct Pods {
    /// `None` has those that are on no node.
    by_node: HashMap<Option<Text>, Group>,
    pod_groups: Arc<PodGroups>,
}

#[derive(Debug, Clone, Default)]
struct Group {
    /// Sorted by namespace and name.
    pods: Arc<Vec<Pod>>,
    load: Arc<Load>,
}

/// What is left of [`Pods`] once the nodes have theirs.
pub(super) struct Unbound {
    pub(super) pods: Vec<Pod>,
    /// The number of unfinished pods whose node is missing.
    pub(super) strays: usize,
    pub(super) pod_groups: Arc<PodGroups>,
}

impl Pods {
    /// They must be distinct, and sorted by namespace and name.
    pub(crate) fn of(pods: impl IntoIterator<Item = Pod>) -> Self {
        let (mut by_node, mut pod_groups) = (HashMap::<_, Vec<_>>::default(), Arc::default());
        for mut pod in pods {
            PodGroups::assign(&mut pod_groups, &mut pod);
            by_node.entry(pod.node_name.clone()).or_default().push(pod);
        }
        let group = |(node, mut pods): (_, Vec<_>)| {
            pods.shrink_to_fit();
            (node, Group { load: Load::of(&pods).into(), pods: pods.into() })
        };
        Self { by_node: by_node.into_iter().map(group).collect(), pod_groups }
    }

    pub(super) fn count(&self) -> usize {
        self.by_node.values().map(|group| group.pods.len()).sum()
    }

    /// Those that run Karpenter, in no particular order.
    pub(super) fn of_karpenter(&self) -> impl Iterator<Item = &Pod> {
        let groups = self.by_node.values().filter(|group| group.load.has_karpenter);
        groups.flat_map(|group| group.pods.iter()).filter(|pod| pod.replica.is_some())
    }

    pub(super) fn bind(mut self, nodes: &mut [Node]) -> Unbound {
        for node in nodes.iter_mut().filter(|node| node.object.is_some()) {
            if let Some(group) = self.by_node.remove(&Some(node.name.clone())) {
                (node.pods, node.load) = (group.pods, group.load);
            }
        }
        let pods = Arc::unwrap_or_clone(self.by_node.remove(&None).unwrap_or_default().pods);
        let strays = self.by_node.values().flat_map(|group| group.pods.iter());
        let strays = strays.filter(|pod| !pod.is_finished).count();
        Unbound { pods, strays, pod_groups: self.pod_groups }
    }

    /// Says whether that has changed anything.
    pub(crate) fn put(&mut self, mut pod: Pod) -> bool {
        PodGroups::assign(&mut self.pod_groups, &mut pod);
        let group = self.by_node.entry(pod.node_name.clone()).or_default();
        match group.find(&pod.namespace, &pod.name) {
            Ok(place) if Pod { pod_group: pod.pod_group, ..group.pods[place].clone() } == pod => {
                return false;
            }
            Ok(place) => group.edit(|pods| pods[place] = pod),
            Err(place) => group.edit(|pods| {
                pods.reserve_exact(1);
                pods.insert(place, pod);
            }),
        }
        true
    }

    /// Says whether it was there.
    pub(crate) fn remove(&mut self, node: &Option<Text>, namespace: &str, name: &str) -> bool {
        let Some(group) = self.by_node.get_mut(node) else { return false };
        let Ok(place) = group.find(namespace, name) else { return false };
        group.edit(|pods| drop(pods.remove(place)));
        if group.pods.is_empty() {
            self.by_node.remove(node);
        }
        true
    }

    /// For when a PDB has come or gone, or selects other pods.
    pub(crate) fn forget_pdbs(&mut self) {
        Arc::make_mut(&mut self.pod_groups).forget_pdbs();
    }

    pub(crate) fn pod_group_count(&self) -> usize {
        self.pod_groups.count()
    }

    /// Without the pod groups that have no pod any more.
    pub(crate) fn compact(&mut self) {
        self.pod_groups = Arc::default();
        for group in self.by_node.values_mut() {
            group.edit(|pods| {
                pods.iter_mut().for_each(|pod| PodGroups::assign(&mut self.pod_groups, pod))
            });
        }
    }
}

impl Group {
    fn find(&self, namespace: &str, name: &str) -> Result<usize, usize> {
        self.pods.binary_search_by(|pod| (&*pod.namespace, &*pod.name).cmp(&(namespace, name)))
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Vec<Pod>)) {
        edit(Arc::make_mut(&mut self.pods));
        self.load = Load::of(&self.pods).into();
    }
}
