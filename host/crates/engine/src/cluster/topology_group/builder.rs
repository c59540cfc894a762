//! Derives the topology groups from the pods' constraints.
//!
//! Invariant: constraints that count the same pods, by the same key and on the same nodes, share one
//! topology group. The work has three steps:
//!
//! 1. Each pod group's own constraints become rules, which creates the topology groups.
//! 2. Each pod group is matched against the terms of all groups, to find those that select it.
//! 3. Groups that only repeat another are taken out of the rules.

use std::hash::Hash;
use std::slice;

use foldhash::HashMap;
use index_vec::{IndexSlice, IndexVec, index_vec};

use super::{PodGroupRules, Rule, Scope, TopologyGroup, TopologyGroupIndex, TopologyGroups};
use crate::cluster::labels::SelectorIndex;
use crate::cluster::pod_group::{PodGroup, PodGroupIndex, TooManyPairs};
use crate::cluster::{NodeTerm, PodTerm, Preference, Selector, Spread, Text, Toleration};

impl TopologyGroups {
    /// Time and memory grow with the pairs of a pod group and a term that no index rules out, so
    /// this fails if there are more than `most_pairs`.
    pub(in crate::cluster) fn of(
        pod_groups: &[PodGroup],
        most_pairs: usize,
    ) -> Result<Self, TooManyPairs> {
        let mut builder = Builder::default();
        let mut of_pod_group: IndexVec<PodGroupIndex, _> =
            pod_groups.iter().map(|pod_group| builder.own_rules(pod_group)).collect();
        add_selecting_groups(pod_groups, &mut of_pod_group.raw, &builder.counted, most_pairs)?;
        drop_duplicates(&mut of_pod_group.raw, &builder.counted);
        let mut members = index_vec![Vec::new(); builder.groups.len()];
        for (pod_group_index, pod_rules) in of_pod_group.iter_enumerated() {
            for &group_index in &pod_rules.counted_in {
                members[group_index].push(pod_group_index);
            }
        }
        Ok(Self {
            all: builder.groups,
            topology_keys: builder.topology_keys,
            scopes: builder.scopes,
            admissions: builder.admission_numbers.0.len(),
            of_pod_group,
            members,
        })
    }
}

/// Which pods a topology group counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// The pods that match all of these terms. For an affinity, the scheduler counts only those.
    SelectedBy(&'a [PodTerm]),
    /// The pods that have this anti-affinity. It also keeps the pods that it selects away from them.
    Having(&'a PodTerm),
}

impl<'a> Counted<'a> {
    fn selected_by(term: &'a PodTerm) -> Self {
        Self::SelectedBy(slice::from_ref(term))
    }

    fn terms(self) -> &'a [PodTerm] {
        match self {
            Self::SelectedBy(terms) => terms,
            Self::Having(term) => slice::from_ref(term),
        }
    }
}

impl PodGroup {
    fn matches(&self, terms: &[PodTerm]) -> bool {
        terms.iter().all(|term| term.selects(&self.namespace, &self.labels))
    }
}

/// Gives equal values the same number, and each new value the next one from zero.
struct Numbering<T>(HashMap<T, usize>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Eq + Hash> Numbering<T> {
    fn number_of(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }
}

/// What decides which nodes admit a pod, as numbers that are equal for equal constraints.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Admission {
    /// The number of the node selector together with the node affinity.
    node_selection: usize,
    tolerations: usize,
}

/// What makes two scopes the same. A constraint that a scope does not honour is `None`.
#[derive(PartialEq, Eq, Hash)]
struct ScopeIdentity {
    keys: Vec<Text>,
    node_selection: Option<usize>,
    tolerations: Option<usize>,
}

/// The groups, keys and scopes so far. The number of each is its index in its list.
#[derive(Default)]
struct Builder<'a> {
    groups: IndexVec<TopologyGroupIndex, TopologyGroup>,
    /// For each of `groups`, the pods that it counts.
    counted: IndexVec<TopologyGroupIndex, Counted<'a>>,
    topology_keys: Vec<Text>,
    scopes: Vec<Scope>,
    group_numbers: Numbering<(Counted<'a>, TopologyGroup)>,
    key_numbers: Numbering<&'a Text>,
    scope_numbers: Numbering<ScopeIdentity>,
    node_selection_numbers: Numbering<(&'a Selector, &'a Option<Vec<NodeTerm>>)>,
    toleration_numbers: Numbering<&'a [Toleration]>,
    admission_numbers: Numbering<Admission>,
}

impl<'a> Builder<'a> {
    /// Turns a pod group's own constraints into rules.
    fn own_rules(&mut self, pod_group: &'a PodGroup) -> PodGroupRules {
        let placement = &*pod_group.placement;
        let node_selection = (&placement.node_selector, &placement.node_affinity);
        let admission = Admission {
            node_selection: self.node_selection_numbers.number_of(node_selection),
            tolerations: self.toleration_numbers.number_of(&placement.tolerations),
        };
        let mut own = PodGroupRules {
            admission: self.admission_numbers.number_of(admission),
            ..PodGroupRules::default()
        };

        // A required anti-affinity works both ways, so it needs two groups: these pods avoid those
        // that the term selects, and those avoid the pods that have the term.
        for term in &placement.anti_affinity {
            own.rules.push((self.group(Counted::selected_by(term), term, None), Rule::Avoid));
            own.counted_in.push(self.group(Counted::Having(term), term, None));
        }
        for term in &placement.affinity {
            let group_index = self.group(Counted::SelectedBy(&placement.affinity), term, None);
            let counts_itself = pod_group.matches(&placement.affinity);
            own.rules.push((group_index, Rule::Join { counts_itself }));
        }

        // A node counts for a spread only if it has the keys of all the pod's hard spreads.
        let hard_keys = || placement.spread.iter().map(|spread| spread.term.topology_key.clone());
        for spread in &placement.spread {
            own.rules.push(self.spread_rule(pod_group, admission, spread, hard_keys().collect()));
        }
        for (preference_index, preference) in placement.preferences.iter().enumerate() {
            if let Preference::Spread(spread) = preference {
                let keys = hard_keys().chain([spread.term.topology_key.clone()]).collect();
                let rule = self.spread_rule(pod_group, admission, spread, keys);
                own.soft_rules.push((preference_index, rule));
            }
        }

        for (preference_index, preference) in placement.preferences.iter().enumerate() {
            let (term, rule) = match preference {
                Preference::AntiAffinity(term) => (term, Rule::Avoid),
                Preference::Affinity(term) => {
                    (term, Rule::Join { counts_itself: pod_group.matches(slice::from_ref(term)) })
                }
                _ => continue,
            };
            let group_index = self.group(Counted::selected_by(term), term, None);
            own.soft_rules.push((preference_index, (group_index, rule)));
        }
        own
    }

    /// Returns the topology group and the rule of a spread over the nodes that have all of `keys`.
    fn spread_rule(
        &mut self,
        pod_group: &PodGroup,
        admission: Admission,
        spread: &'a Spread,
        keys: Vec<Text>,
    ) -> (TopologyGroupIndex, Rule) {
        let &Spread { ref term, max_skew, min_domains, honours_affinity, honours_taints } = spread;
        let scope_index = self.scope_numbers.number_of(ScopeIdentity {
            keys: keys.clone(),
            node_selection: if honours_affinity { Some(admission.node_selection) } else { None },
            tolerations: if honours_taints { Some(admission.tolerations) } else { None },
        });
        if scope_index == self.scopes.len() {
            let placement = pod_group.placement.clone();
            self.scopes.push(Scope { placement, keys, honours_affinity, honours_taints });
        }
        let group_index = self.group(Counted::selected_by(term), term, Some(scope_index));
        let counts_itself = term.selector.matches(&pod_group.labels);
        (group_index, Rule::Spread { max_skew, min_domains, counts_itself })
    }

    /// Finds or creates the group that counts these pods by the topology key of `term`.
    fn group(
        &mut self,
        counted: Counted<'a>,
        term: &'a PodTerm,
        scope: Option<usize>,
    ) -> TopologyGroupIndex {
        let key = self.key_numbers.number_of(&term.topology_key);
        if key == self.topology_keys.len() {
            self.topology_keys.push(term.topology_key.clone());
        }
        let group = TopologyGroup { key, scope };
        let group_index = TopologyGroupIndex::new(self.group_numbers.number_of((counted, group)));
        if group_index == self.groups.next_idx() {
            self.groups.push(group);
            self.counted.push(counted);
        }
        group_index
    }
}

/// An index of terms by their namespaces, so that a pod is matched against few of them. The key
/// `None` has the terms that select in every namespace.
struct TermIndex<'a>(HashMap<Option<&'a Text>, SelectorIndex>);

impl<'a> TermIndex<'a> {
    /// Numbers the terms in their order.
    fn new(terms: impl Iterator<Item = &'a PodTerm>) -> Self {
        let mut by_namespace: HashMap<_, Vec<(usize, &Selector)>> = HashMap::default();
        for (number, term) in terms.enumerate() {
            let Some(namespaces) = &term.namespaces else {
                by_namespace.entry(None).or_default().push((number, &term.selector));
                continue;
            };
            for namespace in namespaces {
                let selectors = by_namespace.entry(Some(namespace)).or_default();
                // A term may list a namespace twice.
                if selectors.last().is_none_or(|(last, _)| *last != number) {
                    selectors.push((number, &term.selector));
                }
            }
        }
        let indexes = by_namespace
            .into_iter()
            .map(|(namespace, selectors)| (namespace, SelectorIndex::new(selectors.into_iter())));
        Self(indexes.collect())
    }

    /// The numbers of the terms that may select a pod group.
    fn candidates(&'a self, pod_group: &'a PodGroup) -> impl Iterator<Item = &'a Vec<usize>> {
        let indexes = [None, Some(&pod_group.namespace)]
            .into_iter()
            .filter_map(|namespace| self.0.get(&namespace));
        indexes.flat_map(|index| index.candidates(&pod_group.labels))
    }
}

/// Adds to each pod group's rules the topology groups whose terms select it.
fn add_selecting_groups(
    pod_groups: &[PodGroup],
    pod_rules: &mut [PodGroupRules],
    counted: &IndexSlice<TopologyGroupIndex, [Counted<'_>]>,
    most_pairs: usize,
) -> Result<(), TooManyPairs> {
    // The two groups of an anti-affinity are created one after the other from the same term. So
    // the groups are cut into runs with the same terms, and one match serves a whole run.
    let group_indexes = Vec::from_iter(counted.indices());
    let runs: Vec<&[TopologyGroupIndex]> = group_indexes
        .chunk_by(|a, b| std::ptr::eq(counted[*a].terms(), counted[*b].terms()))
        .collect();
    let terms_of = |run: &[TopologyGroupIndex]| counted[run[0]].terms();

    // A pod has to match every term of a run, so the first is enough to rule pods out.
    let index = TermIndex::new(runs.iter().map(|run| &terms_of(run)[0]));
    let candidates: Vec<Vec<_>> =
        pod_groups.iter().map(|pod_group| index.candidates(pod_group).collect()).collect();
    let pairs = candidates.iter().flatten().map(|list| list.len()).sum();
    if pairs > most_pairs {
        return Err(TooManyPairs { pairs });
    }

    for ((pod_group, pod_rules), candidates) in pod_groups.iter().zip(pod_rules).zip(candidates) {
        for &run_index in candidates.into_iter().flatten() {
            let run = runs[run_index];
            if !pod_group.matches(terms_of(run)) {
                continue;
            }
            for &group_index in run {
                match counted[group_index] {
                    Counted::SelectedBy(_) => pod_rules.counted_in.push(group_index),
                    Counted::Having(_) => pod_rules.rules.push((group_index, Rule::Avoid)),
                }
            }
        }
    }
    Ok(())
}

/// Takes the [`Counted::Having`] group of an anti-affinity out of the rules, if the pods that have
/// the term are exactly those that it selects, as is usual. The term's other group then counts and
/// binds the same pods.
fn drop_duplicates(
    pod_rules: &mut [PodGroupRules],
    counted: &IndexSlice<TopologyGroupIndex, [Counted<'_>]>,
) {
    let mut is_duplicate: IndexVec<TopologyGroupIndex, _> =
        counted.iter().map(|counted| matches!(counted, Counted::Having(_))).collect();
    // For each topology group, these are the last pod group that counts in it and the last that it
    // binds. They tell without a search whether the current pod group does both.
    let mut last_counted: IndexVec<TopologyGroupIndex, _> = index_vec![None; counted.len()];
    let mut last_bound: IndexVec<TopologyGroupIndex, _> = index_vec![None; counted.len()];
    for (pod_group_index, PodGroupRules { counted_in, rules, .. }) in pod_rules.iter().enumerate() {
        let current = Some(pod_group_index);
        for &group_index in counted_in {
            last_counted[group_index] = current;
        }
        for &(group_index, _) in rules {
            last_bound[group_index] = current;
        }
        for &group_index in
            counted_in.iter().chain(rules.iter().map(|(group_index, _)| group_index))
        {
            if last_counted[group_index] != current || last_bound[group_index] != current {
                is_duplicate[group_index] = false;
            }
        }
    }
    for PodGroupRules { counted_in, rules, .. } in pod_rules {
        counted_in.retain(|group_index| !is_duplicate[*group_index]);
        rules.retain(|(group_index, _)| !is_duplicate[*group_index]);
    }
}
