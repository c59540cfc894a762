//! PodDisruptionBudgets, indexed so that a pod is held against few of them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::labels::SelectorIndex;
use super::{Labels, Limit, Origin, Pod, Selector, Text};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pdb {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    /// `None` selects nothing.
    pub(crate) selector: Option<Selector>,
    pub(crate) disruptions_allowed: i64,
    /// Its spec allows no eviction, however many pods are ready.
    pub(crate) never_allows: bool,
    /// Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub(crate) always_evicts_unready: bool,
    /// It has all the ready pods that it wants, and wants some.
    pub(crate) is_satisfied: bool,
    pub(crate) min_available: Option<Limit>,
    pub(crate) max_unavailable: Option<Limit>,
    pub(crate) expected_pods: Option<u32>,
    pub(crate) origin: Origin,
}

impl Pdb {
    /// `namespace/name`.
    pub(crate) fn full_name(&self) -> String {
        [&self.namespace, "/", &self.name].concat()
    }

    /// Whether a pod may be evicted whatever the PDB allows.
    pub(crate) fn lets_pass(&self, pod: &Pod) -> bool {
        self.always_evicts_unready && pod.ready == Some(false)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pdbs {
    all: Vec<Arc<Pdb>>,
    /// On demand, since pod groups remember their PDBs from one snapshot to the next.
    by_namespace: HashMap<Text, (Range<usize>, OnceLock<SelectorIndex>)>,
}

impl Pdbs {
    /// They must be sorted by namespace and name.
    pub(crate) fn new(all: Vec<Arc<Pdb>>) -> Self {
        let (mut by_namespace, mut first) = (HashMap::default(), 0);
        while let Some(Pdb { namespace, .. }) = all.get(first).map(Arc::as_ref) {
            let end =
                first + all[first..].iter().take_while(|pdb| pdb.namespace == *namespace).count();
            by_namespace.insert(namespace.clone(), (first..end, OnceLock::new()));
            first = end;
        }
        Self { all, by_namespace }
    }

    pub(crate) fn all(&self) -> &[Arc<Pdb>] {
        &self.all
    }

    /// The places of those that select such a pod, in name order.
    pub(crate) fn selecting(&self, namespace: &str, labels: &Labels) -> Vec<usize> {
        self.selecting_among(self.candidates(namespace, labels), labels)
    }

    pub(super) fn selecting_among<'a>(
        &self,
        candidates: impl IntoIterator<Item = &'a Vec<usize>>,
        labels: &Labels,
    ) -> Vec<usize> {
        let mut found: Vec<_> = candidates.into_iter().flatten().copied().collect();
        found.retain(|&place| {
            self.all[place].selector.as_ref().is_some_and(|each| each.matches(labels))
        });
        found.sort_unstable();
        found
    }

    pub(super) fn candidates<'a>(
        &'a self,
        namespace: &str,
        labels: &'a Labels,
    ) -> impl Iterator<Item = &'a Vec<usize>> + use<'a> {
        let index = self.by_namespace.get(namespace).map(|(places, index)| {
            let selector = |place: usize| Some((place, self.all[place].selector.as_ref()?));
            index.get_or_init(|| SelectorIndex::new(places.clone().filter_map(selector)))
        });
        index.into_iter().flat_map(|index| index.candidates(labels))
    }

    /// Its selector must stay as it is.
    pub(super) fn get_mut(&mut self, place: usize) -> &mut Pdb {
        Arc::make_mut(&mut self.all[place])
    }
}
