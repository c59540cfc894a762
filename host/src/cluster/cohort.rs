//! Pods that no selector can tell apart, so that each selector is matched once for all of them.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::{Censuses, Cluster, Labels, Pdb, Placement, Pod, Text};

#[derive(Debug)]
pub(super) struct Cohort {
    pub(super) namespace: Text,
    pub(super) labels: Labels,
    pub(super) placement: Arc<Placement>,
    pdbs: OnceLock<Box<[usize]>>,
}

/// A pod stays in its cohort wherever it moves, so edited snapshots share these.
#[derive(Debug, Default)]
pub(super) struct Cohorts {
    all: Vec<Cohort>,
    censuses: OnceLock<Censuses>,
}

/// The PDBs that select a pod, with their places among all.
pub(crate) enum Guard<'a> {
    None,
    One(usize, &'a Pdb),
    /// In name order.
    Several(&'a [usize]),
}

impl Cohorts {
    /// It goes by what the pods share. A cohort that this splits in two only costs time.
    pub(super) fn enrol(pods: &mut [Pod]) -> Self {
        let (mut all, mut known) = (Vec::new(), HashMap::default());
        for pod in pods {
            let key = (pod.namespace.as_ptr(), pod.labels.address(), Arc::as_ptr(&pod.placement));
            pod.cohort = *known.entry(key).or_insert_with(|| {
                all.push(Cohort {
                    namespace: pod.namespace.clone(),
                    labels: pod.labels.clone(),
                    placement: pod.placement.clone(),
                    pdbs: OnceLock::new(),
                });
                all.len() as u32 - 1
            });
        }
        Self { all, censuses: OnceLock::new() }
    }
}

impl Cluster {
    /// The places of the PDBs that select a pod.
    pub(crate) fn pdbs_of(&self, pod: &Pod) -> &[usize] {
        let Cohort { namespace, labels, pdbs, .. } = &self.0.cohorts.all[pod.cohort as usize];
        pdbs.get_or_init(|| self.pdbs().selecting(namespace, labels).into())
    }

    pub(crate) fn guard_of(&self, pod: &Pod) -> Guard<'_> {
        match self.pdbs_of(pod) {
            [] => Guard::None,
            &[place] => Guard::One(place, &self.pdbs().all()[place]),
            several => Guard::Several(several),
        }
    }

    pub(crate) fn censuses(&self) -> &Censuses {
        let Cohorts { all, censuses } = &*self.0.cohorts;
        censuses.get_or_init(|| Censuses::of(all))
    }
}
