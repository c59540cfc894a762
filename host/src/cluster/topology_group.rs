//! Which pods count for which other pods' affinity, anti-affinity and spread.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::labels::SelectorIndex;
use super::pod_group::PodGroup;
use super::{Node, Placement, PodTerm, Preference, Selector, Spread, Template, Text, on_key};
use crate::karpenter::labels::HOSTNAME;

/// The distinct counts that the pods' constraints call for.
#[derive(Debug, Default)]
pub(crate) struct TopologyGroups {
    pub(crate) all: Vec<TopologyGroup>,
    pub(crate) topology_keys: Vec<Text>,
    pub(crate) scopes: Vec<Scope>,
    /// The number of distinct sets of tolerations, node selector and node affinity.
    pub(crate) admissions: usize,
    of_pod_group: Vec<PodGroupRules>,
    /// For each topology group, the pod groups that count in it.
    members: Vec<Vec<u32>>,
}

/// A count of some pods in each domain of a topology key.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TopologyGroup {
    pub(crate) key: usize,
    /// `None` counts on every node.
    pub(crate) scope: Option<usize>,
}

/// The nodes that count for a spread constraint.
#[derive(Debug)]
pub(crate) struct Scope {
    placement: Arc<Placement>,
    /// A node must have all of these labels.
    keys: Vec<Text>,
    honours_affinity: bool,
    honours_taints: bool,
}

/// What a pod has to do with the topology groups.
#[derive(Debug, Default)]
pub(crate) struct PodGroupRules {
    pub(crate) counted_in: Vec<usize>,
    pub(crate) rules: Vec<(usize, Rule)>,
    /// The same for its preferences, each with its place among them.
    pub(crate) soft_rules: Vec<(usize, (usize, Rule))>,
    /// Pods with the same number are admitted by the same nodes.
    pub(crate) admission: usize,
}

/// What a topology group means for where a pod may go.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rule {
    Avoid,
    Join { counts_itself: bool },
    Spread { max_skew: i64, min_domains: usize, counts_itself: bool },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// The scheduler counts only pods that match every term of an affinity.
    SelectedBy(&'a [PodTerm]),
    /// The pods that have this anti-affinity, which keeps others from them too.
    Having(&'a PodTerm),
}

/// Gives equal values one number.
struct Numbers<T>(HashMap<T, usize>);

impl<T: Eq + Hash> Numbers<T> {
    fn new() -> Self {
        Self(HashMap::default())
    }

    fn of(&mut self, value: T, note_new: impl FnOnce()) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert_with(|| {
            note_new();
            next
        })
    }
}

impl<'a> Counted<'a> {
    fn terms(self) -> &'a [PodTerm] {
        match self {
            Self::SelectedBy(terms) => terms,
            Self::Having(term) => std::slice::from_ref(term),
        }
    }
}

impl PodGroup {
    fn matches(&self, terms: &[PodTerm]) -> bool {
        terms.iter().all(|term| term.selects(&self.namespace, &self.labels))
    }
}

impl TopologyGroups {
    /// Its time and memory grow with the pairs of a pod group and a term that no index rules out.
    /// The error is their number, if that is more than the most.
    pub(super) fn of(pod_groups: &[PodGroup], most_pairs: usize) -> Result<Self, usize> {
        let (mut all, mut counted) = (Vec::new(), Vec::new());
        let (mut topology_keys, mut scopes) = (Vec::new(), Vec::new());
        let (mut known, mut known_keys) = (Numbers::new(), Numbers::new());
        let (mut known_scopes, mut admissions) = (Numbers::new(), Numbers::new());
        let (mut known_wishes, mut known_tolerations) = (Numbers::new(), Numbers::new());
        let mut group = |who, term: &PodTerm, scope| {
            let key = known_keys
                .of(term.topology_key.clone(), || topology_keys.push(term.topology_key.clone()));
            known.of((who, key, scope), || {
                all.push(TopologyGroup { key, scope });
                counted.push(who);
            })
        };

        let mut of_pod_group = Vec::with_capacity(pod_groups.len());
        for pod_group @ PodGroup { placement, .. } in pod_groups {
            let wanted =
                known_wishes.of((&placement.node_selector, &placement.node_affinity), || ());
            let tolerated = known_tolerations.of(&placement.tolerations, || ());
            let mut pod_rules = PodGroupRules {
                admission: admissions.of((wanted, tolerated), || ()),
                ..PodGroupRules::default()
            };
            let alone = |term| Counted::SelectedBy(std::slice::from_ref(term));
            for term in &placement.anti_affinity {
                pod_rules.rules.push((group(alone(term), term, None), Rule::Avoid));
                pod_rules.counted_in.push(group(Counted::Having(term), term, None));
            }
            for term in &placement.affinity {
                let rule = Rule::Join { counts_itself: pod_group.matches(&placement.affinity) };
                pod_rules
                    .rules
                    .push((group(Counted::SelectedBy(&placement.affinity), term, None), rule));
            }
            let hard_keys = || placement.spread.iter().map(|each| each.term.topology_key.clone());
            let soft_spread =
                placement.preferences.iter().enumerate().filter_map(|(place, each)| {
                    let Preference::Spread(spread) = each else { return None };
                    Some((Some(place), spread))
                });
            for (place, spread) in
                placement.spread.iter().map(|each| (None, each)).chain(soft_spread)
            {
                let &Spread { ref term, max_skew, min_domains, honours_affinity, honours_taints } =
                    spread;
                let keys: Vec<_> =
                    hard_keys().chain(place.map(|_| term.topology_key.clone())).collect();
                let scope = known_scopes.of(
                    (
                        keys.clone(),
                        honours_affinity.then_some(wanted),
                        honours_taints.then_some(tolerated),
                    ),
                    || {
                        let placement = placement.clone();
                        scopes.push(Scope { placement, keys, honours_affinity, honours_taints })
                    },
                );
                let counts_itself = term.selector.matches(&pod_group.labels);
                let rule = (
                    group(alone(term), term, Some(scope)),
                    Rule::Spread { max_skew, min_domains, counts_itself },
                );
                match place {
                    Some(place) => pod_rules.soft_rules.push((place, rule)),
                    None => pod_rules.rules.push(rule),
                }
            }
            for (place, preference) in placement.preferences.iter().enumerate() {
                let (term, rule) = match preference {
                    Preference::AntiAffinity(term) => (term, Rule::Avoid),
                    Preference::Affinity(term) => (
                        term,
                        Rule::Join { counts_itself: pod_group.matches(std::slice::from_ref(term)) },
                    ),
                    _ => continue,
                };
                pod_rules.soft_rules.push((place, (group(alone(term), term, None), rule)));
            }
            of_pod_group.push(pod_rules);
        }
        add_selecting_groups(pod_groups, &mut of_pod_group, &counted, most_pairs)?;
        drop_duplicates(&mut of_pod_group, &counted);
        let mut members = vec![Vec::new(); all.len()];
        for (pod_group, pod_rules) in (0..).zip(&of_pod_group) {
            pod_rules.counted_in.iter().for_each(|group| members[*group].push(pod_group));
        }
        Ok(Self {
            all,
            topology_keys,
            scopes,
            admissions: admissions.0.len(),
            of_pod_group,
            members,
        })
    }

    pub(crate) fn members(&self, group: usize) -> &[u32] {
        &self.members[group]
    }

    pub(crate) fn is_per_node(&self, group: usize) -> bool {
        &*self.topology_keys[self.all[group].key] == HOSTNAME
    }

    pub(crate) fn rules_of(&self, pod_group: u32) -> &PodGroupRules {
        &self.of_pod_group[pod_group as usize]
    }
}

/// Numbered terms, kept so that a pod is held against few of them. `None` is every namespace.
struct TermIndex<'a>(HashMap<Option<&'a Text>, SelectorIndex>);

impl<'a> TermIndex<'a> {
    fn new(terms: impl Iterator<Item = &'a PodTerm>) -> Self {
        let mut by_namespace: HashMap<_, Vec<(usize, &Selector)>> = HashMap::default();
        for (number, term) in terms.enumerate() {
            let named = term.namespaces.iter().flatten().map(Some);
            for namespace in named.chain(term.namespaces.is_none().then_some(None)) {
                let terms = by_namespace.entry(namespace).or_default();
                if terms.last().is_none_or(|(last, _)| *last != number) {
                    terms.push((number, &term.selector));
                }
            }
        }
        let index =
            |(namespace, terms): (_, Vec<_>)| (namespace, SelectorIndex::new(terms.into_iter()));
        Self(by_namespace.into_iter().map(index).collect())
    }

    fn candidates(&'a self, pods: &'a PodGroup) -> impl Iterator<Item = &'a Vec<usize>> {
        let indexes = [None, Some(&pods.namespace)]
            .into_iter()
            .filter_map(|namespace| self.0.get(&namespace));
        indexes.flat_map(|index| index.candidates(&pods.labels))
    }
}

fn add_selecting_groups(
    pod_groups: &[PodGroup],
    pod_rules: &mut [PodGroupRules],
    counted: &[Counted<'_>],
    most_pairs: usize,
) -> Result<(), usize> {
    // The two groups of an anti-affinity are neighbours, and one match serves both.
    let groups = Vec::from_iter(0..counted.len());
    let alike = |a: &usize, b: &usize| std::ptr::eq(counted[*a].terms(), counted[*b].terms());
    let by_terms: Vec<_> = groups.chunk_by(alike).collect();
    let index = TermIndex::new(by_terms.iter().map(|groups| &counted[groups[0]].terms()[0]));
    let candidates: Vec<Vec<_>> =
        pod_groups.iter().map(|pods| index.candidates(pods).collect()).collect();
    let pairs = candidates.iter().flatten().map(|list| list.len()).sum();
    if pairs > most_pairs {
        return Err(pairs);
    }
    for ((pod_group, pod_rules), candidates) in pod_groups.iter().zip(pod_rules).zip(candidates) {
        let near = candidates.into_iter().flatten().map(|place| by_terms[*place]);
        for &group in near.filter(|groups| pod_group.matches(counted[groups[0]].terms())).flatten()
        {
            match counted[group] {
                Counted::SelectedBy(_) => pod_rules.counted_in.push(group),
                Counted::Having(_) => pod_rules.rules.push((group, Rule::Avoid)),
            }
        }
    }
    Ok(())
}

/// Where the pods that have a term are just those that it selects, as is usual, one topology group will do.
fn drop_duplicates(pod_rules: &mut [PodGroupRules], counted: &[Counted<'_>]) {
    let mut is_duplicate: Vec<_> =
        counted.iter().map(|who| matches!(who, Counted::Having(_))).collect();
    // For each group, the last pods that count in it, and the last that it is a rule for.
    let mut last = vec![[usize::MAX; 2]; counted.len()];
    for (pods, PodGroupRules { counted_in, rules, .. }) in pod_rules.iter().enumerate() {
        let ruled_by = || rules.iter().map(|(group, _)| group);
        counted_in.iter().for_each(|group| last[*group][0] = pods);
        ruled_by().for_each(|group| last[*group][1] = pods);
        for group in counted_in.iter().chain(ruled_by()) {
            is_duplicate[*group] &= last[*group] == [pods; 2];
        }
    }
    for PodGroupRules { counted_in, rules, .. } in pod_rules {
        counted_in.retain(|group| !is_duplicate[*group]);
        rules.retain(|(group, _)| !is_duplicate[*group]);
    }
}

impl Scope {
    /// Whether Karpenter counts a domain that a pool has. It goes by this one label alone.
    pub(crate) fn counts(&self, pool: &Template, key: &str, value: &str) -> bool {
        let Placement { node_selector, node_affinity, .. } = &*self.placement;
        let allows = |selector: &Selector| {
            on_key(selector.0.iter(), key).all(|each| each.accepts(Some(value)))
        };
        allows(node_selector)
            && node_affinity
                .as_ref()
                .is_none_or(|terms| terms.iter().any(|term| allows(&term.labels)))
            && (!self.honours_taints || self.placement.tolerates_all(&pool.taints))
    }

    pub(crate) fn has(&self, node: &Node) -> bool {
        let placement = &self.placement;
        node.object.is_some()
            && self.keys.iter().all(|key| node.label(key).is_some())
            && (!self.honours_affinity || placement.selects(node.name(), &node.labels))
            && (!self.honours_taints || placement.tolerates_all(node.taints()))
    }
}
