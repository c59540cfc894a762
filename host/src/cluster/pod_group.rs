//! Pods that no selector can tell apart, so that each selector is matched once for all of them.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::{Cluster, Labels, Owner, Pdb, Placement, Pod, Text, TopologyGroups};

#[derive(Debug, Clone)]
pub(super) struct PodGroup {
    pub(super) namespace: Text,
    pub(super) labels: Labels,
    pub(super) placement: Arc<Placement>,
    owners: Arc<[Owner]>,
    pdbs: OnceLock<Box<[usize]>>,
}

/// A pod stays in its pod group wherever it moves, so edited snapshots share these.
#[derive(Debug, Clone, Default)]
pub(super) struct PodGroups {
    all: Vec<PodGroup>,
    by_addresses: HashMap<[usize; 4], u32>,
    /// A pod group that a collision splits in two only costs time.
    by_hash: HashMap<u64, u32>,
    topology_groups: OnceLock<Arc<TopologyGroups>>,
    /// For each pod group, the first with the same owner.
    first_of_owner: OnceLock<Vec<Option<u32>>>,
}

/// The PDBs that select a pod, with their places among all.
pub(crate) enum Guard<'a> {
    None,
    One(usize, &'a Pdb),
    /// In name order.
    Several(&'a [usize]),
}

impl PodGroups {
    /// Most pods of a pod group share its labels and the rest already. Any other is made to.
    pub(super) fn assign(pod_groups: &mut Arc<Self>, pod: &mut Pod) {
        let addresses = [
            pod.namespace.as_ptr().addr(),
            pod.labels.address().addr(),
            Arc::as_ptr(&pod.placement).addr(),
            pod.owners.as_ptr().addr(),
        ];
        if let Some(place) = pod_groups.by_addresses.get(&addresses) {
            pod.pod_group = *place;
            return;
        }
        let values = (&pod.namespace, &pod.labels, &pod.placement, &pod.owners);
        let hash = pod_groups.by_hash.hasher().hash_one(values);
        let known =
            pod_groups.by_hash.get(&hash).map(|place| (*place, &pod_groups.all[*place as usize]));
        if let Some((place, PodGroup { namespace, labels, placement, owners, .. })) = known
            && (namespace, labels, placement, owners) == values
        {
            (pod.namespace, pod.labels) = (namespace.clone(), labels.clone());
            (pod.placement, pod.owners, pod.pod_group) = (placement.clone(), owners.clone(), place);
            return;
        }
        let pod_groups = Arc::make_mut(pod_groups);
        pod.pod_group = pod_groups.all.len() as u32;
        pod_groups.all.push(PodGroup {
            namespace: pod.namespace.clone(),
            labels: pod.labels.clone(),
            placement: pod.placement.clone(),
            owners: pod.owners.clone(),
            pdbs: OnceLock::new(),
        });
        pod_groups.by_addresses.insert(addresses, pod.pod_group);
        pod_groups.by_hash.insert(hash, pod.pod_group);
        (pod_groups.topology_groups, pod_groups.first_of_owner) = Default::default();
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn forget_pdbs(&mut self) {
        self.all.iter_mut().for_each(|pod_group| pod_group.pdbs = OnceLock::new());
    }

    pub(super) fn first_of_owner(&self) -> &[Option<u32>] {
        self.first_of_owner.get_or_init(|| {
            let mut first = HashMap::default();
            let pod_groups = (0..).zip(&self.all);
            pod_groups
                .map(|(place, each)| {
                    Some(*first.entry((&each.namespace, each.owners.first()?)).or_insert(place))
                })
                .collect()
        })
    }
}

impl Cluster {
    pub(crate) fn pod_group_count(&self) -> usize {
        self.0.pod_groups.count()
    }

    /// Far fewer than pods, pod groups stay in the processor's cache.
    pub(crate) fn labels_of(&self, pod_group: u32) -> &Labels {
        &self.0.pod_groups.all[pod_group as usize].labels
    }

    /// The places of the PDBs that select its pods.
    pub(crate) fn pdbs_of(&self, pod_group: u32) -> &[usize] {
        let PodGroup { namespace, labels, pdbs, .. } = &self.0.pod_groups.all[pod_group as usize];
        pdbs.get_or_init(|| self.pdbs().selecting(namespace, labels).into())
    }

    pub(crate) fn guard_of(&self, pod_group: u32) -> Guard<'_> {
        match self.pdbs_of(pod_group) {
            [] => Guard::None,
            &[place] => Guard::One(place, &self.pdbs().all()[place]),
            several => Guard::Several(several),
        }
    }

    /// Finds each pod group's PDBs now, unless an index leaves more pairs of a pod and a PDB than
    /// this, whose number is then the error. A plan's time and memory grow with those.
    pub(crate) fn match_pdbs(&self, most_pairs: usize) -> Result<(), usize> {
        let (pdbs, groups) = (self.pdbs(), &self.0.pod_groups.all);
        let near: Vec<Vec<_>> = groups
            .iter()
            .map(|pods| pdbs.candidates(&pods.namespace, &pods.labels).collect())
            .collect();
        let bound = self.nodes().iter().flat_map(|node| &node.load.pod_groups);
        let pods = bound.chain(self.unbound_pods().iter().map(|pod| &pod.pod_group));
        let of_pods = pods.flat_map(|group| near[*group as usize].iter().copied());
        let of_workloads =
            self.workloads().iter().flat_map(|each| pdbs.candidates(&each.namespace, &each.labels));
        let pairs = of_pods.chain(of_workloads).map(Vec::len).sum();
        if pairs > most_pairs {
            return Err(pairs);
        }
        for (pods, near) in groups.iter().zip(near) {
            pods.pdbs.get_or_init(|| pdbs.selecting_among(near, &pods.labels).into());
        }
        Ok(())
    }

    /// Builds them now, unless their terms make more pairs than this, whose number is then the error.
    pub(crate) fn build_topology_groups(&self, most_pairs: usize) -> Result<(), usize> {
        let PodGroups { all, topology_groups, .. } = &*self.0.pod_groups;
        let built = TopologyGroups::of(all, most_pairs)?;
        topology_groups.get_or_init(|| built.into());
        Ok(())
    }

    pub(crate) fn topology_groups(&self) -> &TopologyGroups {
        let PodGroups { all, topology_groups, .. } = &*self.0.pod_groups;
        let without_limit = || TopologyGroups::of(all, usize::MAX).unwrap_or_default().into();
        topology_groups.get_or_init(without_limit)
    }
}
