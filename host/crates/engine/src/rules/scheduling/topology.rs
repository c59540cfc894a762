//! The constraints that depend on where other pods are: affinity, anti-affinity and spread.
//!
//! Invariant: where it is not known on which node a pod ends up, each check takes the answer that
//! admits fewer pods. Such a pod repels others wherever it may be, and attracts them nowhere.
//!
//! Most topology groups are never asked about, so a group's pods are counted on first use. Until
//! then its counts hold only the moves, which may make them negative, and the pods of the few nodes
//! that have an inactive pod.

use foldhash::HashMap;
use index_vec::{IndexVec, index_vec};

use super::Attempt;
use super::bit_sets::{ExistingNodeSet, PredicateCache};
use super::domain_counts::{DomainCounts, PodCounts, Sign};
use super::existing::ExistingNodeIndex;
use super::pools::Pools;
use crate::cluster::{
    Cluster, Domains, Node, NodeIndex, PerNode, Pod, Rule, Text, TopologyGroup, TopologyGroupIndex,
    TopologyGroups,
};

/// From so many pods in a group on, it pays to keep the set of the nodes that have one.
const LARGE_GROUP: i32 = 64;

/// A pod, and the node that it is on in the snapshot or in a simulation.
#[derive(Clone, Copy)]
pub(super) struct PodBinding<'a> {
    pub(super) pod: &'a Pod,
    pub(super) node_index: NodeIndex,
    pub(super) certainty: Certainty,
}

/// Whether other pods can count on a pod being where its binding says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Certainty {
    Sure,
    /// The pod may as well end up on a new node, in the domains of the node that it comes from.
    Guess {
        from_node_index: Option<NodeIndex>,
    },
}

impl<'a> PodBinding<'a> {
    /// Binds a pod to the node that it runs on in the snapshot.
    pub(super) fn current(pod: &'a Pod, node: &Node) -> Self {
        Self { pod, node_index: node.index, certainty: Certainty::Sure }
    }
}

/// How many pods of each topology group are in each domain, after the moves so far.
pub(super) struct Topology<'a> {
    cluster: &'a Cluster,
    nodes: &'a [Node],
    groups: &'a TopologyGroups,
    /// For each topology key, the domains that nodes have.
    domains: &'a [Domains],
    /// For each scope, whether each node is in it.
    scopes: Vec<PredicateCache>,
    /// By topology key, the indexes of the nodes in each domain.
    nodes_by_domain: HashMap<usize, Vec<Vec<NodeIndex>>>,
    /// By topology key, the domains that only pools have. Their numbers follow those of `domains`.
    pool_domains: HashMap<usize, Vec<Text>>,
    /// By scope and topology key, the domains that a spread is over.
    domains_in_scope: HashMap<(usize, usize), Vec<u32>>,
    counts: DomainCounts,
    /// How many pods each group has, on any node.
    totals: IndexVec<TopologyGroupIndex, i32>,
    /// Whether [`Self::complete_count`] has run for each group.
    is_counted: IndexVec<TopologyGroupIndex, bool>,
    /// Whether each node was leaving before any move.
    was_leaving: PerNode<bool>,
    is_leaving: PerNode<bool>,
    existing_index_by_node: PerNode<Option<ExistingNodeIndex>>,
    /// For each large group by hostname that has been asked about, the nodes with an active pod of
    /// it.
    occupied: IndexVec<TopologyGroupIndex, Option<ExistingNodeSet>>,
}

/// What each of a pod's topology groups requires of the domain that the pod joins.
pub(super) type TopologyRequirements = [(TopologyGroupIndex, DomainRequirement)];

/// What one topology group requires of its pods in a domain.
pub(super) enum DomainRequirement {
    /// Anti-affinity requires that there is none. A node without the topology key passes.
    NonePresent,
    /// The first pod of a group that has affinity to itself may go anywhere.
    AnyDomain,
    /// Affinity requires one that stays.
    SomeStaying,
    /// A spread allows no more than this many.
    ActiveAtMost(i64),
}

impl DomainRequirement {
    pub(super) fn is_met_by(&self, counts: PodCounts) -> bool {
        match self {
            Self::NonePresent => counts.present == 0,
            Self::AnyDomain => true,
            Self::SomeStaying => counts.staying > 0,
            Self::ActiveAtMost(most) => i64::from(counts.active) <= *most,
        }
    }
}

/// What one pod on a NodeClaim adds to a topology group. It is kept so that it can be reverted.
#[derive(Clone, Copy)]
pub(super) enum CountChange {
    Total { group_index: TopologyGroupIndex },
    InDomain { group_index: TopologyGroupIndex, domain: u32, counts: PodCounts },
}

impl<'a> Topology<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        is_leaving: PerNode<bool>,
        existing_index_by_node: PerNode<Option<ExistingNodeIndex>>,
    ) -> Self {
        let (groups, nodes) = (cluster.topology_groups(), cluster.nodes());
        let group_count = groups.all.len();
        let mut topology = Self {
            cluster,
            nodes,
            groups,
            domains: cluster.domains(),
            scopes: vec![PredicateCache::with_capacity(nodes.len()); groups.scopes.len()],
            nodes_by_domain: HashMap::default(),
            pool_domains: HashMap::default(),
            domains_in_scope: HashMap::default(),
            counts: DomainCounts::new(group_count),
            totals: index_vec![0; group_count],
            is_counted: index_vec![false; group_count],
            was_leaving: is_leaving.clone(),
            is_leaving,
            existing_index_by_node,
            occupied: index_vec![None; group_count],
        };
        // `complete_count` never looks at a pod, and takes each to be active. So the nodes for
        // which that is wrong are counted here, pod by pod.
        for node in nodes.iter().filter(|node| node.load.has_inactive_pod) {
            for pod in node.pods() {
                topology.add(PodBinding::current(pod, node));
            }
        }
        topology
    }

    /// Adds the snapshot's pods to a group's counts, once. It must precede any reading of them.
    fn complete_count(&mut self, group_index: TopologyGroupIndex) {
        if std::mem::replace(&mut self.is_counted[group_index], true) {
            return;
        }
        let (cluster, members) = (self.cluster, self.groups.members(group_index));
        let nodes = members.iter().flat_map(|pod_group| cluster.nodes_of(*pod_group));
        for node in nodes.filter(|node| !node.load.has_inactive_pod) {
            // Every change since the start is in the counts already, so this adds the start's
            // state.
            let was_leaving = self.was_leaving[node.index];
            let counts = if was_leaving { PodCounts::ONE_ACTIVE } else { PodCounts::ONE_STAYING };
            self.count_in_group(group_index, node.index, None, Sign::Add, counts);
        }
    }

    pub(super) fn add(&mut self, binding: PodBinding<'_>) {
        self.count(binding, Sign::Add);
    }

    pub(super) fn remove(&mut self, binding: PodBinding<'_>) {
        self.count(binding, Sign::Subtract);
    }

    /// Changes whether a node is leaving. Its reschedulable pods must be out of the counts.
    pub(super) fn set_leaving(&mut self, node: &Node, is_leaving: bool) {
        // The other pods, such as daemons, are counted anew, since they stay only if the node does.
        let has_others = node.load.reschedulable.len() < node.pods().len();
        let pods = if has_others { node.pods() } else { &[] };
        let others = pods.iter().filter(|pod| !pod.is_reschedulable());
        for pod in others.clone() {
            self.remove(PodBinding::current(pod, node));
        }
        self.is_leaving[node.index] = is_leaving;
        for pod in others {
            self.add(PodBinding::current(pod, node));
        }
    }

    fn count(&mut self, binding: PodBinding<'_>, sign: Sign) {
        let PodBinding { pod, node_index, certainty } = binding;
        if pod.is_finished {
            return;
        }
        let (other_node_index, stays) = match certainty {
            Certainty::Sure => (None, !self.is_leaving[node_index]),
            Certainty::Guess { from_node_index } => (from_node_index, false),
        };
        let counts = match (pod.is_active(), stays) {
            (true, true) => PodCounts::ONE_STAYING,
            (true, false) => PodCounts::ONE_ACTIVE,
            (false, _) => PodCounts::ONE_PRESENT,
        };
        for &group_index in &self.groups.rules_of(pod.pod_group).counted_in {
            self.count_in_group(group_index, node_index, other_node_index, sign, counts);
        }
    }

    /// Counts one pod in its node's domain, and in that of another node where it may end up
    /// instead.
    fn count_in_group(
        &mut self,
        group_index: TopologyGroupIndex,
        node_index: NodeIndex,
        other_node_index: Option<NodeIndex>,
        sign: Sign,
        counts: PodCounts,
    ) {
        self.totals[group_index] += sign.unit();
        let mut counted_domain = None;
        for node_index in std::iter::once(node_index).chain(other_node_index) {
            let Some(domain) = self.counted_domain(group_index, node_index) else { continue };
            // If both nodes are in one domain, the pod is there once either way.
            if counted_domain.replace(domain) == Some(domain) {
                continue;
            }
            let in_domain = self.counts.get_mut(group_index, domain);
            in_domain.change(sign, counts);
            if let Some(occupied) = &mut self.occupied[group_index]
                && let Some(existing_index) = self.existing_index_by_node[node_index]
            {
                occupied.set(existing_index, in_domain.active > 0);
            }
        }
    }

    /// Returns the domain in which a group counts a node's pods, if the node is in the group's
    /// scope.
    fn counted_domain(
        &self,
        group_index: TopologyGroupIndex,
        node_index: NodeIndex,
    ) -> Option<u32> {
        let TopologyGroup { key, scope } = self.groups.all[group_index];
        let domain = self.domains[key].of_node[node_index]?;
        let Some(scope) = scope else { return Some(domain) };
        let is_in_scope = || self.groups.scopes[scope].has(&self.nodes[node_index]);
        if self.scopes[scope].get_or_test(node_index.index(), is_in_scope) {
            Some(domain)
        } else {
            None
        }
    }

    /// Returns some of the nodes that refuse a pod because they have a pod of its topology group.
    ///
    /// This is only a shortcut. With one replica on each node, every search would otherwise test
    /// every node.
    pub(super) fn occupied_nodes(&mut self, attempt: &Attempt<'_>) -> ExistingNodeSet {
        for (group_index, rule) in self.rules(attempt) {
            let allows_one_per_domain =
                matches!(rule, Rule::Avoid | Rule::Spread { max_skew: 1, counts_itself: true, .. });
            if !allows_one_per_domain || !self.groups.is_per_node(group_index) {
                continue;
            }
            self.complete_count(group_index);
            if self.totals[group_index] < LARGE_GROUP {
                continue;
            }
            if self.occupied[group_index].is_none() {
                self.occupied[group_index] = self.find_occupied_nodes(group_index);
            }
            return self.occupied[group_index].clone().unwrap_or_default();
        }
        ExistingNodeSet::default()
    }

    /// Returns `None` if two nodes share a hostname, since a domain's count is then not one node's.
    fn find_occupied_nodes(&self, group_index: TopologyGroupIndex) -> Option<ExistingNodeSet> {
        let domains = &self.domains[self.groups.all[group_index].key];
        if domains.of_node.iter().flatten().count() != domains.numbers.len() {
            return None;
        }
        let mut occupied = ExistingNodeSet::with_capacity(domains.of_node.len());
        for (existing_index, domain) in self.existing_index_by_node.iter().zip(&domains.of_node) {
            if let (Some(existing_index), Some(domain)) = (*existing_index, *domain) {
                occupied.set(existing_index, self.counts.get(group_index, domain).active > 0);
            }
        }
        Some(occupied)
    }

    /// Returns a pod's hard rules, and those of its preferences that are not relaxed.
    fn rules(
        &self,
        attempt: &Attempt<'_>,
    ) -> impl Iterator<Item = (TopologyGroupIndex, Rule)> + use<'a> {
        let pod_rules = self.groups.rules_of(attempt.pod.pod_group);
        let unrelaxed = attempt.unrelaxed.clone();
        let soft = pod_rules.soft_rules.iter().filter(move |(index, _)| unrelaxed.contains(index));
        pod_rules.rules.iter().chain(soft.map(|(_, rule)| rule)).copied()
    }

    /// Works out what a pod requires of its domains. The pod itself must be out of the counts.
    pub(super) fn requirements(
        &mut self,
        attempt: &Attempt<'_>,
        pools: &Pools<'a>,
    ) -> Vec<(TopologyGroupIndex, DomainRequirement)> {
        let rules = self.rules(attempt);
        rules
            .map(|(group_index, rule)| (group_index, self.requirement(group_index, rule, pools)))
            .collect()
    }

    /// Returns the number of a domain that a new node may be in, and that perhaps no node has.
    fn domain_number(&mut self, key: usize, value: &str) -> u32 {
        let numbers = &self.domains[key].numbers;
        if let Some(number) = numbers.get(value) {
            return *number;
        }
        let pool_domains = self.pool_domains.entry(key).or_default();
        let offset = pool_domains.iter().position(|known| **known == *value).unwrap_or_else(|| {
            pool_domains.push(value.into());
            pool_domains.len() - 1
        });
        (numbers.len() + offset) as u32
    }

    /// Returns a group's counts in the domain that has this value of its topology key.
    pub(super) fn counts_in(&mut self, group_index: TopologyGroupIndex, value: &str) -> PodCounts {
        debug_assert!(self.is_counted[group_index]);
        let domain = self.domain_number(self.groups.all[group_index].key, value);
        self.counts.get(group_index, domain)
    }

    /// Describes a change to a group's counts in one domain, for [`Self::apply`].
    pub(super) fn change_in(
        &mut self,
        group_index: TopologyGroupIndex,
        value: &str,
        counts: PodCounts,
    ) -> CountChange {
        let domain = self.domain_number(self.groups.all[group_index].key, value);
        CountChange::InDomain { group_index, domain, counts }
    }

    pub(super) fn apply(&mut self, changes: &[CountChange]) {
        self.change_counts(changes, Sign::Add);
    }

    pub(super) fn revert(&mut self, changes: &[CountChange]) {
        self.change_counts(changes, Sign::Subtract);
    }

    fn change_counts(&mut self, changes: &[CountChange], sign: Sign) {
        for change in changes {
            match *change {
                CountChange::Total { group_index } => self.totals[group_index] += sign.unit(),
                CountChange::InDomain { group_index, domain, counts } => {
                    self.counts.get_mut(group_index, domain).change(sign, counts);
                }
            }
        }
    }

    /// Whether every pod of a group that is on some node is sure to stay there.
    pub(super) fn are_all_staying(&self, group_index: TopologyGroupIndex) -> bool {
        let domains = &self.domains[self.groups.all[group_index].key];
        domains.numbers.values().all(|domain| {
            let counts = self.counts.get(group_index, *domain);
            counts.present == counts.staying
        })
    }

    pub(super) fn is_leaving(&self, node: &Node) -> bool {
        self.is_leaving[node.index]
    }

    fn requirement(
        &mut self,
        group_index: TopologyGroupIndex,
        rule: Rule,
        pools: &Pools<'a>,
    ) -> DomainRequirement {
        self.complete_count(group_index);
        match rule {
            Rule::Avoid => DomainRequirement::NonePresent,
            Rule::Join { counts_itself: true } if self.totals[group_index] == 0 => {
                DomainRequirement::AnyDomain
            }
            Rule::Join { .. } => DomainRequirement::SomeStaying,
            Rule::Spread { max_skew, min_domains, counts_itself } => {
                let minimum = i64::from(self.global_minimum(group_index, min_domains, pools));
                let most = minimum.saturating_add(max_skew);
                // A pod that its own selector matches adds to the skew of the domain that it joins.
                DomainRequirement::ActiveAtMost(if counts_itself { most - 1 } else { most })
            }
        }
    }

    /// Returns a spread's global minimum: the fewest pods that stay in any of its domains.
    ///
    /// A leaving node still makes a domain, as it does for kube-scheduler while it drains. So does
    /// each domain that a pool could launch a node in.
    fn global_minimum(
        &mut self,
        group_index: TopologyGroupIndex,
        min_domains: usize,
        pools: &Pools<'a>,
    ) -> i32 {
        let TopologyGroup { key, scope } = self.groups.all[group_index];
        let Some(scope) = scope else { return 0 };
        // By hostname the minimum is 0, because Karpenter could always launch an empty node.
        if self.groups.is_per_node(group_index) {
            return 0;
        }
        if !self.domains_in_scope.contains_key(&(scope, key)) {
            let domains = self.find_domains(scope, key, pools);
            self.domains_in_scope.insert((scope, key), domains);
        }
        let domains = &self.domains_in_scope[&(scope, key)];
        if domains.len() < min_domains {
            return 0;
        }
        domains
            .iter()
            .map(|domain| self.counts.get(group_index, *domain).staying)
            .min()
            .unwrap_or(0)
    }

    /// Finds the domains of a topology key in which a scope has a node, or could get one from a
    /// pool.
    fn find_domains(&mut self, scope: usize, key: usize, pools: &Pools<'a>) -> Vec<u32> {
        let (label, scope) = (&self.groups.topology_keys[key], &self.groups.scopes[scope]);
        let by_domain = self.nodes_by_domain.entry(key).or_insert_with(|| {
            let mut by_domain = vec![Vec::new(); self.domains[key].numbers.len()];
            for (node_index, domain) in self.domains[key].of_node.iter_enumerated() {
                if let Some(domain) = domain {
                    by_domain[*domain as usize].push(node_index);
                }
            }
            by_domain
        });
        let mut domains = Vec::new();
        for (domain, node_indexes) in (0..).zip(&*by_domain) {
            if node_indexes.iter().any(|node_index| scope.has(&self.nodes[*node_index])) {
                domains.push(domain);
            }
        }
        for (template, value) in pools.domains(label) {
            if scope.counts(template, label, value) {
                domains.push(self.domain_number(key, value));
            }
        }
        domains.sort_unstable();
        domains.dedup();
        domains
    }

    pub(super) fn are_met(
        &self,
        requirements: &TopologyRequirements,
        node_index: NodeIndex,
    ) -> bool {
        requirements
            .iter()
            .all(|(group_index, required)| self.is_met(*group_index, required, node_index))
    }

    fn is_met(
        &self,
        group_index: TopologyGroupIndex,
        required: &DomainRequirement,
        node_index: NodeIndex,
    ) -> bool {
        debug_assert!(self.is_counted[group_index]);
        match self.domains[self.groups.all[group_index].key].of_node[node_index] {
            Some(domain) => required.is_met_by(self.counts.get(group_index, domain)),
            None => matches!(required, DomainRequirement::NonePresent),
        }
    }

    /// Whether a pod's required affinity holds on the node that it is bound to.
    pub(super) fn is_affinity_met(&mut self, binding: PodBinding<'_>, pools: &Pools<'a>) -> bool {
        // The pod is out of the counts meanwhile, so that it cannot meet its own affinity.
        self.remove(binding);
        let rules = self.groups.rules_of(binding.pod.pod_group).rules.iter();
        let mut affinities = rules.filter(|(_, rule)| matches!(rule, Rule::Join { .. }));
        let is_met = affinities.all(|&(group_index, rule)| {
            let required = self.requirement(group_index, rule, pools);
            self.is_met(group_index, &required, binding.node_index)
        });
        self.add(binding);
        is_met
    }
}
