//! Pods that no selector can tell apart, so that each selector is matched once for all of them.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::{Censuses, Cluster, Labels, Node, Owner, Pdb, Placement, Pod, Text};

#[derive(Debug, Clone)]
pub(super) struct Cohort {
    pub(super) namespace: Text,
    pub(super) labels: Labels,
    pub(super) placement: Arc<Placement>,
    owners: Arc<[Owner]>,
    pdbs: OnceLock<Box<[usize]>>,
}

/// A pod stays in its cohort wherever it moves, so edited snapshots share these.
#[derive(Debug, Clone, Default)]
pub(super) struct Cohorts {
    all: Vec<Cohort>,
    by_addresses: HashMap<[usize; 4], u32>,
    /// A cohort that a collision splits in two only costs time.
    by_hash: HashMap<u64, u32>,
    censuses: OnceLock<Arc<Censuses>>,
    /// For each cohort, the first with the same owner.
    first_of_owner: OnceLock<Vec<Option<u32>>>,
}

/// The PDBs that select a pod, with their places among all.
pub(crate) enum Guard<'a> {
    None,
    One(usize, &'a Pdb),
    /// In name order.
    Several(&'a [usize]),
}

impl Cohorts {
    /// Most pods of a cohort share its labels and the rest already. Any other is made to.
    pub(super) fn enrol(cohorts: &mut Arc<Self>, pod: &mut Pod) {
        let addresses = [
            pod.namespace.as_ptr().addr(),
            pod.labels.address().addr(),
            Arc::as_ptr(&pod.placement).addr(),
            pod.owners.as_ptr().addr(),
        ];
        if let Some(place) = cohorts.by_addresses.get(&addresses) {
            pod.cohort = *place;
            return;
        }
        let values = (&pod.namespace, &pod.labels, &pod.placement, &pod.owners);
        let hash = cohorts.by_hash.hasher().hash_one(values);
        let known = cohorts.by_hash.get(&hash).map(|place| (*place, &cohorts.all[*place as usize]));
        if let Some((place, Cohort { namespace, labels, placement, owners, .. })) = known
            && (namespace, labels, placement, owners) == values
        {
            (pod.namespace, pod.labels) = (namespace.clone(), labels.clone());
            (pod.placement, pod.owners, pod.cohort) = (placement.clone(), owners.clone(), place);
            return;
        }
        let cohorts = Arc::make_mut(cohorts);
        pod.cohort = cohorts.all.len() as u32;
        cohorts.all.push(Cohort {
            namespace: pod.namespace.clone(),
            labels: pod.labels.clone(),
            placement: pod.placement.clone(),
            owners: pod.owners.clone(),
            pdbs: OnceLock::new(),
        });
        cohorts.by_addresses.insert(addresses, pod.cohort);
        cohorts.by_hash.insert(hash, pod.cohort);
        (cohorts.censuses, cohorts.first_of_owner) = Default::default();
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    #[cfg(feature = "cli")]
    pub(super) fn forget_pdbs(&mut self) {
        self.all.iter_mut().for_each(|cohort| cohort.pdbs = OnceLock::new());
    }

    fn first_of_owner(&self, cohort: u32) -> Option<u32> {
        self.first_of_owner.get_or_init(|| {
            let mut first = HashMap::default();
            let cohorts = (0..).zip(&self.all);
            cohorts
                .map(|(place, each)| {
                    Some(*first.entry((&each.namespace, each.owners.first()?)).or_insert(place))
                })
                .collect()
        })[cohort as usize]
    }
}

impl Cluster {
    pub(crate) fn cohort_count(&self) -> usize {
        self.0.cohorts.count()
    }

    /// Far fewer than pods, cohorts stay in the processor's cache.
    pub(crate) fn labels_of(&self, cohort: u32) -> &Labels {
        &self.0.cohorts.all[cohort as usize].labels
    }

    /// The places of the PDBs that select its pods.
    pub(crate) fn pdbs_of(&self, cohort: u32) -> &[usize] {
        let Cohort { namespace, labels, pdbs, .. } = &self.0.cohorts.all[cohort as usize];
        pdbs.get_or_init(|| self.pdbs().selecting(namespace, labels).into())
    }

    pub(crate) fn guard_of(&self, cohort: u32) -> Guard<'_> {
        match self.pdbs_of(cohort) {
            [] => Guard::None,
            &[place] => Guard::One(place, &self.pdbs().all()[place]),
            several => Guard::Several(several),
        }
    }

    /// The node of each active and ready pod that has the same owner as a cohort.
    pub(crate) fn nodes_of_ready_replicas(&self, cohort: u32) -> impl Iterator<Item = &Node> {
        let cohorts = &self.0.cohorts;
        let index = self.0.ready_by_owner.get_or_init(|| {
            let mut index = vec![Vec::new(); cohorts.all.len()];
            for (place, node) in (0..).zip(self.nodes()) {
                let firsts =
                    node.load.ready_cohorts.iter().filter_map(|each| cohorts.first_of_owner(*each));
                firsts.for_each(|first| index[first as usize].push(place));
            }
            index
        });
        let replicas = cohorts.first_of_owner(cohort).map(|first| &index[first as usize]);
        replicas.into_iter().flatten().map(|&node| &self.nodes()[node as usize])
    }

    pub(crate) fn censuses(&self) -> &Censuses {
        let Cohorts { all, censuses, .. } = &*self.0.cohorts;
        censuses.get_or_init(|| Censuses::of(all).into())
    }
}
