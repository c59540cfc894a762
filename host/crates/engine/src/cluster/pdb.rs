//! PodDisruptionBudgets, indexed so that a pod is matched against few of them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use index_vec::{IndexSlice, IndexVec};

use super::labels::SelectorIndex;
use super::{Labels, Limit, Origin, Pod, Selector, Text};

index_vec::define_index_type! {
    /// An index into [`Pdbs::all`].
    pub(crate) struct PdbIndex = usize;
}

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Pdb {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    /// A PDB without a selector selects no pod.
    pub selector: Option<Selector>,
    pub(crate) disruptions_allowed: i64,
    /// Whether the spec allows no eviction, however many pods are ready.
    pub(crate) never_allows: bool,
    /// Whether `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub(crate) always_evicts_unready: bool,
    /// Whether the PDB wants some ready pods, and has all that it wants.
    pub(crate) is_satisfied: bool,
    pub(crate) min_available: Option<Limit>,
    pub(crate) max_unavailable: Option<Limit>,
    pub(crate) expected_pods: Option<u32>,
    pub(crate) origin: Origin,
}

impl Pdb {
    /// Returns `namespace/name`.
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
    all: IndexVec<PdbIndex, Arc<Pdb>>,
    by_namespace: HashMap<Text, NamespacePdbs>,
}

#[derive(Debug, Clone)]
struct NamespacePdbs {
    pdb_indexes: Range<usize>,
    /// This is built on demand, because pod groups remember their PDBs from one snapshot to the next.
    selectors: OnceLock<SelectorIndex>,
}

impl Pdbs {
    /// The PDBs must be sorted by namespace and name.
    pub(crate) fn new(all: Vec<Arc<Pdb>>) -> Self {
        let mut by_namespace = HashMap::default();
        let mut start = 0;
        for pdbs in all.chunk_by(|a, b| a.namespace == b.namespace) {
            let end = start + pdbs.len();
            let of_namespace =
                NamespacePdbs { pdb_indexes: start..end, selectors: OnceLock::new() };
            by_namespace.insert(pdbs[0].namespace.clone(), of_namespace);
            start = end;
        }
        Self { all: all.into(), by_namespace }
    }

    pub(crate) fn all(&self) -> &IndexSlice<PdbIndex, [Arc<Pdb>]> {
        &self.all
    }

    /// The indexes of the PDBs that select a pod with this namespace and these labels, in name
    /// order.
    pub(crate) fn selecting(&self, namespace: &str, labels: &Labels) -> Vec<PdbIndex> {
        self.selecting_among(self.candidates(namespace, labels), labels)
    }

    pub(super) fn selecting_among<'a>(
        &self,
        candidates: impl IntoIterator<Item = &'a Vec<usize>>,
        labels: &Labels,
    ) -> Vec<PdbIndex> {
        let mut found: Vec<_> =
            candidates.into_iter().flatten().copied().map(PdbIndex::new).collect();
        found.retain(|&pdb_index| {
            self.all[pdb_index].selector.as_ref().is_some_and(|selector| selector.matches(labels))
        });
        found.sort_unstable();
        found
    }

    /// The indexes of the PDBs that may select such a pod, without matching any selector in full.
    pub(super) fn candidates<'a>(
        &'a self,
        namespace: &str,
        labels: &'a Labels,
    ) -> impl Iterator<Item = &'a Vec<usize>> + use<'a> {
        let index =
            self.by_namespace.get(namespace).map(|NamespacePdbs { pdb_indexes, selectors }| {
                let selector =
                    |pdb_index: usize| Some((pdb_index, self.all[pdb_index].selector.as_ref()?));
                selectors
                    .get_or_init(|| SelectorIndex::new(pdb_indexes.clone().filter_map(selector)))
            });
        index.into_iter().flat_map(|index| index.candidates(labels))
    }

    /// The caller must not change the PDB's selector, which the indexes depend on.
    pub(super) fn get_mut(&mut self, pdb_index: PdbIndex) -> &mut Pdb {
        Arc::make_mut(&mut self.all[pdb_index])
    }
}
