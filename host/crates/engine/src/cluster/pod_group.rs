//! Groups of pods that no selector can tell apart, so that each selector is matched once for a
//! whole group.
//!
//! Invariant: the pods of a group have equal namespaces, labels, constraints and owners, and share
//! the group's allocations of them. The group keeps those alive, so their addresses are never used
//! again for other values while the group exists.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use index_vec::{IndexSlice, IndexVec};

use super::{Cluster, Labels, Owner, Pdb, PdbIndex, Placement, Pod, Text, TopologyGroups};

index_vec::define_index_type! {
    /// The index of a pod group. It has 32 bits, since there are lists with one for every pod.
    #[doc(hidden)]
    pub struct PodGroupIndex = u32;
}

#[derive(Debug, Clone)]
pub(super) struct PodGroup {
    pub(super) namespace: Text,
    pub(super) labels: Labels,
    pub(super) placement: Arc<Placement>,
    owners: Arc<[Owner]>,
    pdbs: OnceLock<Box<[PdbIndex]>>,
}

/// All pod groups. A pod stays in its group wherever it moves, so edited snapshots share this.
#[derive(Debug, Clone, Default)]
pub(super) struct PodGroups {
    all: IndexVec<PodGroupIndex, PodGroup>,
    by_addresses: HashMap<Addresses, PodGroupIndex>,
    /// The groups by a hash of their values. A collision splits a group in two, which only costs
    /// time.
    by_hash: HashMap<u64, PodGroupIndex>,
    topology_groups: OnceLock<Arc<TopologyGroups>>,
    /// For each pod group, the first group with the same owner, or `None` if its pods have no
    /// owner.
    first_of_owner: OnceLock<IndexVec<PodGroupIndex, Option<PodGroupIndex>>>,
}

/// The PDBs that select a pod, with their indexes among all PDBs.
pub(crate) enum Guard<'a> {
    None,
    One(PdbIndex, &'a Pdb),
    /// The indexes are in the order of the PDBs' names.
    Several(&'a [PdbIndex]),
}

/// The selectors are so broad that matching them would take too much time and memory.
#[derive(Debug, thiserror::Error)]
#[error("the selectors leave {pairs} pairs to match")]
pub(crate) struct TooManyPairs {
    pub(crate) pairs: usize,
}

/// The addresses of the four values that define a pod group, which are quicker to hash than the values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Addresses {
    namespace: usize,
    labels: usize,
    placement: usize,
    owners: usize,
}

impl Addresses {
    fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.namespace.as_ptr().addr(),
            labels: pod.labels.address().addr(),
            placement: Arc::as_ptr(&pod.placement).addr(),
            owners: pod.owners.as_ptr().addr(),
        }
    }
}

impl PodGroups {
    /// Puts a pod into its group, and creates the group if the pod is the first.
    pub(super) fn assign(pod_groups: &mut Arc<Self>, pod: &mut Pod) {
        // Most pods already share their group's allocations, because the decoder interns them.
        let addresses = Addresses::of(pod);
        if let Some(group_index) = pod_groups.by_addresses.get(&addresses) {
            pod.pod_group = *group_index;
            return;
        }
        let values = (&pod.namespace, &pod.labels, &pod.placement, &pod.owners);
        let hash = pod_groups.by_hash.hasher().hash_one(values);
        let known = pod_groups
            .by_hash
            .get(&hash)
            .map(|group_index| (*group_index, &pod_groups.all[*group_index]));
        if let Some((group_index, PodGroup { namespace, labels, placement, owners, .. })) = known
            && (namespace, labels, placement, owners) == values
        {
            // The pod has equal copies of the values, which it gives up for the group's.
            pod.namespace = namespace.clone();
            pod.labels = labels.clone();
            pod.placement = placement.clone();
            pod.owners = owners.clone();
            pod.pod_group = group_index;
            return;
        }
        let pod_groups = Arc::make_mut(pod_groups);

        pod.pod_group = pod_groups.all.push(PodGroup {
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
        for pod_group in &mut self.all {
            pod_group.pdbs = OnceLock::new();
        }
    }

    pub(super) fn first_of_owner(&self) -> &IndexSlice<PodGroupIndex, [Option<PodGroupIndex>]> {
        self.first_of_owner.get_or_init(|| {
            let mut first = HashMap::default();
            let pod_groups = self.all.iter_enumerated();
            pod_groups
                .map(|(group_index, group)| {
                    Some(
                        *first
                            .entry((&group.namespace, group.owners.first()?))
                            .or_insert(group_index),
                    )
                })
                .collect()
        })
    }
}

impl Cluster {
    pub(crate) fn pod_group_count(&self) -> usize {
        self.0.pod_groups.count()
    }

    /// The labels of a group's pods. There are far fewer groups than pods, so reading them here
    /// stays in the processor's cache.
    #[doc(hidden)]
    pub fn labels_of(&self, pod_group: PodGroupIndex) -> &Labels {
        &self.0.pod_groups.all[pod_group].labels
    }

    /// The indexes of the PDBs that select a group's pods.
    pub(crate) fn pdbs_of(&self, pod_group: PodGroupIndex) -> &[PdbIndex] {
        let PodGroup { namespace, labels, pdbs, .. } = &self.0.pod_groups.all[pod_group];
        pdbs.get_or_init(|| self.pdbs().selecting(namespace, labels).into())
    }

    pub(crate) fn guard_of(&self, pod_group: PodGroupIndex) -> Guard<'_> {
        match self.pdbs_of(pod_group) {
            [] => Guard::None,
            &[pdb_index] => Guard::One(pdb_index, &self.pdbs().all()[pdb_index]),
            several => Guard::Several(several),
        }
    }

    /// Finds each pod group's PDBs now. A plan's time and memory grow with the pairs of a pod and a
    /// PDB that no index rules out, so this fails if there are more than `most_pairs`.
    pub(crate) fn match_pdbs(&self, most_pairs: usize) -> Result<(), TooManyPairs> {
        let (pdbs, groups) = (self.pdbs(), &self.0.pod_groups.all);
        let candidates: IndexVec<PodGroupIndex, Vec<_>> = groups
            .iter()
            .map(|pods| pdbs.candidates(&pods.namespace, &pods.labels).collect())
            .collect();
        let bound = self.nodes().iter().flat_map(|node| &node.load.pod_groups);
        let pods = bound.chain(self.unbound_pods().iter().map(|pod| &pod.pod_group));
        let of_pods = pods.flat_map(|group| candidates[*group].iter().copied());
        let of_workloads = self
            .workloads()
            .iter()
            .flat_map(|workload| pdbs.candidates(&workload.namespace, &workload.labels));
        let pairs = of_pods.chain(of_workloads).map(Vec::len).sum();
        if pairs > most_pairs {
            return Err(TooManyPairs { pairs });
        }
        for (pods, candidates) in groups.iter().zip(candidates) {
            pods.pdbs.get_or_init(|| pdbs.selecting_among(candidates, &pods.labels).into());
        }
        Ok(())
    }

    /// Builds the topology groups now. Fails if more than `most_pairs` pairs of a pod group and a
    /// term would have to be matched.
    pub(crate) fn build_topology_groups(&self, most_pairs: usize) -> Result<(), TooManyPairs> {
        let PodGroups { all, topology_groups, .. } = &*self.0.pod_groups;
        let built = TopologyGroups::of(&all.raw, most_pairs)?;
        topology_groups.get_or_init(|| built.into());
        Ok(())
    }

    pub(crate) fn topology_groups(&self) -> &TopologyGroups {
        let PodGroups { all, topology_groups, .. } = &*self.0.pod_groups;
        let without_limit = || TopologyGroups::of(&all.raw, usize::MAX).unwrap_or_default().into();
        topology_groups.get_or_init(without_limit)
    }
}
