//! PodDisruptionBudgets, indexed so that a pod is held against few of them.

use foldhash::HashMap;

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
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether a pod may be evicted whatever the PDB allows.
    pub(crate) fn lets_pass(&self, pod: &Pod) -> bool {
        self.always_evicts_unready && pod.ready == Some(false)
    }

    /// The labels that every pod it selects must have.
    fn required_labels(&self) -> impl Iterator<Item = (&Text, &Text)> {
        self.selector.iter().flat_map(Selector::equalities)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pdbs {
    all: Vec<Pdb>,
    by_namespace: HashMap<Text, NamespaceIndex>,
}

#[derive(Debug, Clone, Default)]
struct NamespaceIndex {
    by_label: HashMap<Text, HashMap<Text, Vec<usize>>>,
    unindexed: Vec<usize>,
}

impl Pdbs {
    pub(crate) fn new(all: Vec<Pdb>) -> Self {
        let mut uses: HashMap<_, usize> = HashMap::default();
        for label in all.iter().flat_map(Pdb::required_labels) {
            *uses.entry(label).or_default() += 1;
        }
        let mut by_namespace: HashMap<Text, NamespaceIndex> = HashMap::default();
        for (place, pdb) in all.iter().enumerate() {
            let index = by_namespace.entry(pdb.namespace.clone()).or_default();
            // Its rarest label, since a chart gives all its PDBs the same common ones.
            match pdb.required_labels().min_by_key(|label| uses.get(label)) {
                Some((key, value)) => {
                    let by_value = index.by_label.entry(key.clone()).or_default();
                    by_value.entry(value.clone()).or_default().push(place);
                }
                None => index.unindexed.push(place),
            }
        }
        Self { all, by_namespace }
    }

    pub(crate) fn all(&self) -> &[Pdb] {
        &self.all
    }

    /// The PDBs that select a pod, in name order.
    pub(crate) fn selecting(&self, pod: &Pod) -> Vec<&Pdb> {
        self.matching(&pod.namespace, &pod.labels)
    }

    pub(crate) fn matching(&self, namespace: &str, labels: &Labels) -> Vec<&Pdb> {
        let mut found: Vec<_> =
            self.places_selecting(namespace, labels).map(|place| &self.all[place]).collect();
        found.sort_by_key(|pdb| &pdb.name);
        found
    }

    pub(crate) fn places_selecting(
        &self,
        namespace: &str,
        labels: &Labels,
    ) -> impl Iterator<Item = usize> {
        let candidates = self.by_namespace.get(namespace).into_iter().flat_map(|index| {
            let indexed =
                labels.iter().filter_map(|(key, value)| index.by_label.get(key)?.get(value));
            indexed.flatten().chain(&index.unindexed).copied()
        });
        candidates.filter(|&place| {
            self.all[place].selector.as_ref().is_some_and(|each| each.matches(labels))
        })
    }

    /// Their selectors must stay as they are.
    pub(super) fn all_mut(&mut self) -> &mut [Pdb] {
        &mut self.all
    }
}
