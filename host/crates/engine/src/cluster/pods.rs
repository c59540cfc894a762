//! The pods of each node. Snapshots share them, so a changed pod costs only its own node.

use std::sync::Arc;

use foldhash::HashMap;

use super::pod_group::PodGroups;
use super::{Load, Node, Pod, Text};

#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Pods {
    /// The pods by the name of their node. The key `None` has those that are on no node.
    by_node: HashMap<Option<Text>, NodePods>,
    pod_groups: Arc<PodGroups>,
}

#[derive(Debug, Clone, Default)]
struct NodePods {
    /// The pods, sorted by namespace and name.
    pods: Arc<Vec<Pod>>,
    load: Arc<Load>,
}

/// What is left of [`Pods`] once the nodes have theirs.
pub(super) struct Unbound {
    pub(super) pods: Vec<Pod>,
    /// The number of unfinished pods whose node is missing.
    pub(super) strays: Vec<Pod>,
    pub(super) pod_groups: Arc<PodGroups>,
}

impl Pods {
    /// The pods must be distinct, and sorted by namespace and name.
    pub(crate) fn of(pods: impl IntoIterator<Item = Pod>) -> Self {
        let (mut by_node, mut pod_groups) = (HashMap::<_, Vec<_>>::default(), Arc::default());
        for mut pod in pods {
            PodGroups::assign(&mut pod_groups, &mut pod);
            by_node.entry(pod.node_name.clone()).or_default().push(pod);
        }
        let summarize = |(node, mut pods): (_, Vec<_>)| {
            pods.shrink_to_fit();
            (node, NodePods { load: Load::of(&pods).into(), pods: pods.into() })
        };
        Self { by_node: by_node.into_iter().map(summarize).collect(), pod_groups }
    }

    pub(super) fn count(&self) -> usize {
        self.by_node.values().map(|node_pods| node_pods.pods.len()).sum()
    }

    /// The pods that run Karpenter, in no particular order.
    pub(super) fn of_karpenter(&self) -> impl Iterator<Item = &Pod> {
        let hosts = self.by_node.values().filter(|node_pods| node_pods.load.has_karpenter);
        hosts.flat_map(|node_pods| node_pods.pods.iter()).filter(|pod| pod.replica.is_some())
    }

    /// Gives each node its pods, and returns the rest.
    pub(super) fn bind(mut self, nodes: &mut [Node]) -> Unbound {
        for node in nodes.iter_mut().filter(|node| node.object.is_some()) {
            if let Some(node_pods) = self.by_node.remove(&Some(node.name.clone())) {
                (node.pods, node.load) = (node_pods.pods, node_pods.load);
            }
        }
        let pods = Arc::unwrap_or_clone(self.by_node.remove(&None).unwrap_or_default().pods);
        let strays = self.by_node.values().flat_map(|node_pods| node_pods.pods.iter());
        let mut strays = Vec::from_iter(strays.filter(|pod| !pod.is_finished).cloned());
        strays.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Unbound { pods, strays, pod_groups: self.pod_groups }
    }

    /// Adds a pod or replaces its earlier version, and returns whether that has changed anything.
    pub fn put(&mut self, mut pod: Pod) -> bool {
        PodGroups::assign(&mut self.pod_groups, &mut pod);
        let node_pods = self.by_node.entry(pod.node_name.clone()).or_default();
        match node_pods.find(&pod.namespace, &pod.name) {
            Ok(pod_index)
                if Pod { pod_group: pod.pod_group, ..node_pods.pods[pod_index].clone() } == pod =>
            {
                return false;
            }
            Ok(pod_index) => node_pods.edit(|pods| pods[pod_index] = pod),
            Err(pod_index) => node_pods.edit(|pods| {
                pods.reserve_exact(1);
                pods.insert(pod_index, pod);
            }),
        }
        true
    }

    /// Removes a pod, and returns whether it was there.
    pub fn remove(&mut self, node: &Option<Text>, namespace: &str, name: &str) -> bool {
        let Some(node_pods) = self.by_node.get_mut(node) else { return false };
        let Ok(pod_index) = node_pods.find(namespace, name) else { return false };
        node_pods.edit(|pods| drop(pods.remove(pod_index)));
        if node_pods.pods.is_empty() {
            self.by_node.remove(node);
        }
        true
    }

    /// Forgets which PDBs select which pods. Call this when a PDB has come or gone, or its selector
    /// has changed.
    pub fn forget_pdbs(&mut self) {
        Arc::make_mut(&mut self.pod_groups).forget_pdbs();
    }

    pub fn pod_group_count(&self) -> usize {
        self.pod_groups.count()
    }

    /// Rebuilds the pod groups, to drop those that have no pod any more.
    pub fn compact(&mut self) {
        self.pod_groups = Arc::default();
        for node_pods in self.by_node.values_mut() {
            node_pods.edit(|pods| {
                for pod in pods {
                    PodGroups::assign(&mut self.pod_groups, pod);
                }
            });
        }
    }
}

impl NodePods {
    fn find(&self, namespace: &str, name: &str) -> Result<usize, usize> {
        self.pods.binary_search_by(|pod| (&*pod.namespace, &*pod.name).cmp(&(namespace, name)))
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Vec<Pod>)) {
        edit(Arc::make_mut(&mut self.pods));
        self.load = Load::of(&self.pods).into();
    }
}
