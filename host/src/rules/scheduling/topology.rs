//! The constraints that depend on where other pods are: affinity, anti-affinity and spread.
//!
//! Where a pod's future place is not known, each check takes the answer that admits less.

use std::ops::Range;

use foldhash::HashMap;

use super::pools::Pools;
use super::tallies::{Tallies, Tally};
use super::vacancies::CachedAnswers;
use crate::cluster::{Cluster, Domains, Node, Pod, Rule, Text, TopologyGroup, TopologyGroups};

/// From so many pods on, it pays to keep track of the nodes that have one.
const LARGE_GROUP: i32 = 64;

/// A pod at a place, by the place of the node.
#[derive(Clone, Copy)]
pub(super) struct Resident<'a> {
    pub(super) pod: &'a Pod,
    pub(super) node: usize,
    pub(super) certainty: Certainty,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Certainty {
    Sure,
    /// It may as well end up on a new node, beside this one that it comes from.
    Guess {
        from: Option<usize>,
    },
}

/// How many pods are in each domain, after the moves so far.
pub(super) struct Topology<'a> {
    topology_groups: &'a TopologyGroups,
    /// For each topology key.
    domains: &'a [Domains],
    /// For each scope, whether each node is in it.
    scopes: Vec<CachedAnswers>,
    cluster: &'a Cluster,
    nodes: &'a [Node],
    /// For a topology key, the nodes of each domain.
    nodes_by_domain: HashMap<usize, Vec<Vec<usize>>>,
    /// For a topology key, the domains that only pools have. Their numbers follow those of the nodes'.
    more_domains: HashMap<usize, Vec<Text>>,
    /// For a scope and a topology key.
    domains_in_scope: HashMap<(usize, usize), Vec<u32>>,
    tallies: Tallies,
    /// For each topology group, its pods on any node.
    totals: Vec<i32>,
    /// Most topology groups are never asked about. Until one is, its counts have only the moves, and
    /// the nodes that have an inactive pod.
    is_counted: Vec<bool>,
    /// Before any move.
    was_going: Vec<bool>,
    is_going: Vec<bool>,
    /// For each node, the place of its host.
    host_of: Vec<Option<usize>>,
    /// For large groups by hostname, a bit for each host that has an active pod of theirs. Empty until asked for.
    occupied: Vec<Vec<u64>>,
}

/// What each topology group asks of a node's domain, for one pod.
#[derive(Default)]
pub(super) struct Demands(Vec<(usize, Demand)>);

impl Demands {
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Demand)> {
        self.0.iter().map(|(group, demand)| (*group, demand))
    }
}

/// What one pod on a new node adds to a topology group.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    group: usize,
    /// `None` is the group's total.
    in_domain: Option<(u32, Tally)>,
}

impl Counted {
    pub(super) fn anywhere(group: usize) -> Self {
        Self { group, in_domain: None }
    }
}

pub(super) enum Demand {
    /// A node without the key passes.
    NonePresent,
    AnyDomain,
    SomeStaying,
    ActiveAtMost(i64),
}

impl Demand {
    pub(super) fn is_met_by(&self, tally: Tally) -> bool {
        match self {
            Self::NonePresent => tally.present == 0,
            Self::AnyDomain => true,
            Self::SomeStaying => tally.staying > 0,
            Self::ActiveAtMost(most) => i64::from(tally.active) <= *most,
        }
    }
}

impl<'a> Resident<'a> {
    pub(super) fn at_home(pod: &'a Pod, node: &Node) -> Self {
        Self { pod, node: node.index, certainty: Certainty::Sure }
    }
}

fn set_bit(bits: &mut [u64], place: Option<usize>, is_set: bool) {
    if let Some(place) = place {
        bits[place / 64] =
            bits[place / 64] & !(1 << (place % 64)) | u64::from(is_set) << (place % 64);
    }
}

impl<'a> Topology<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        is_going: Vec<bool>,
        host_of: Vec<Option<usize>>,
    ) -> Self {
        let (topology_groups, nodes) = (cluster.topology_groups(), cluster.nodes());
        let mut neighbours = Self {
            topology_groups,
            domains: cluster.domains(),
            cluster,
            nodes,
            scopes: vec![CachedAnswers::about(nodes.len()); topology_groups.scopes.len()],
            nodes_by_domain: HashMap::default(),
            more_domains: HashMap::default(),
            domains_in_scope: HashMap::default(),
            tallies: Tallies::new(topology_groups.all.len()),
            totals: vec![0; topology_groups.all.len()],
            is_counted: vec![false; topology_groups.all.len()],
            was_going: is_going.clone(),
            is_going,
            host_of,
            occupied: vec![Vec::new(); topology_groups.all.len()],
        };
        for node in nodes.iter().filter(|node| node.load.has_inactive_pod) {
            node.pods().iter().for_each(|pod| neighbours.add(Resident::at_home(pod, node)));
        }
        neighbours
    }

    /// It comes before any reading of the group's counts.
    fn complete_count(&mut self, group: usize) {
        if std::mem::replace(&mut self.is_counted[group], true) {
            return;
        }
        let (cluster, members) = (self.cluster, self.topology_groups.members(group));
        let nodes = members.iter().flat_map(|pod_group| cluster.nodes_of(*pod_group));
        for node in nodes.filter(|node| !node.load.has_inactive_pod) {
            self.count_in(group, (node.index, None), [1, 1, (!self.was_going[node.index]).into()]);
        }
    }

    pub(super) fn add(&mut self, resident: Resident<'_>) {
        self.count(resident, 1);
    }

    pub(super) fn remove(&mut self, resident: Resident<'_>) {
        self.count(resident, -1);
    }

    /// The pods that can be rescheduled must have been removed.
    pub(super) fn set_going(&mut self, node: &Node, is_going: bool) {
        let has_others = node.load.reschedulable.len() < node.pods().len();
        let others = if has_others { node.pods() } else { &[] };
        let left = || others.iter().filter(|pod| !pod.is_reschedulable());
        left().for_each(|pod| self.remove(Resident::at_home(pod, node)));
        self.is_going[node.index] = is_going;
        left().for_each(|pod| self.add(Resident::at_home(pod, node)));
    }

    fn count(&mut self, Resident { pod, node, certainty }: Resident<'_>, step: i32) {
        let (other, stays) = match certainty {
            Certainty::Sure => (None, !self.is_going[node]),
            Certainty::Guess { from } => (from, false),
        };
        if !pod.is_finished {
            let steps = [true, pod.is_active(), pod.is_active() && stays]
                .map(|counts| step * i32::from(counts));
            for &group in &self.topology_groups.rules_of(pod.pod_group).counted_in {
                self.count_in(group, (node, other), steps);
            }
        }
    }

    fn count_in(
        &mut self,
        group: usize,
        (node, other): (usize, Option<usize>),
        [present, active, staying]: [i32; 3],
    ) {
        let TopologyGroup { key, scope } = self.topology_groups.all[group];
        self.totals[group] += present;
        let domain_of = |node: usize| {
            self.domains[key].of_node[node]
                .filter(|_| scope.is_none_or(|scope| self.is_in_scope(scope, node)))
        };
        let own = domain_of(node);
        // Either way it is one pod.
        let others = other.and_then(domain_of).filter(|other| Some(*other) != own);
        for (node, domain) in [Some(node).zip(own), other.zip(others)].into_iter().flatten() {
            let tally = self.tallies.get_mut(group, domain);
            tally.add(Tally { present, active, staying }, 1);
            if !self.occupied[group].is_empty() {
                set_bit(&mut self.occupied[group], self.host_of[node], tally.active > 0);
            }
        }
    }

    fn is_in_scope(&self, scope: usize, node: usize) -> bool {
        self.scopes[scope].ask(node, || self.topology_groups.scopes[scope].has(&self.nodes[node]))
    }

    /// A bit for some of the hosts that refuse the pod as they have one of its like. With one replica on
    /// each node, every search would otherwise ask every node.
    pub(super) fn crowded_hosts(&mut self, pod: &Pod, kept: Range<usize>) -> Vec<u64> {
        let mut rules = self.rules(pod, kept);
        let allows_one_per_node = |&(group, rule): &(usize, Rule)| {
            matches!(rule, Rule::Avoid | Rule::Spread { max_skew: 1, counts_itself: true, .. })
                && self.topology_groups.is_per_node(group)
                && {
                    self.complete_count(group);
                    self.totals[group] >= LARGE_GROUP
                }
        };
        let Some((group, _)) = rules.find(allows_one_per_node) else {
            return Vec::new();
        };
        let key = self.topology_groups.all[group].key;
        let domains = &self.domains[key].of_node;
        // A count is a node's own only while no two share a hostname.
        if self.occupied[group].is_empty()
            && domains.iter().flatten().count() == self.domains[key].numbers.len()
        {
            self.occupied[group] = vec![0; domains.len().div_ceil(64)];
            for (host, domain) in self.host_of.iter().zip(domains) {
                let is_occupied =
                    domain.is_some_and(|domain| self.tallies.get(group, domain).active > 0);
                set_bit(&mut self.occupied[group], *host, is_occupied);
            }
        }
        self.occupied[group].clone()
    }

    /// Its hard rules, and those of the preferences at these places.
    fn rules(
        &self,
        pod: &Pod,
        kept: Range<usize>,
    ) -> impl Iterator<Item = (usize, Rule)> + use<'a> {
        let pod_rules = self.topology_groups.rules_of(pod.pod_group);
        let soft = pod_rules.soft_rules.iter().filter(move |(place, _)| kept.contains(place));
        pod_rules.rules.iter().chain(soft.map(|(_, rule)| rule)).copied()
    }

    /// The pod must be on no node.
    pub(super) fn demands(&mut self, pod: &Pod, kept: Range<usize>, pools: &Pools<'a>) -> Demands {
        Demands(
            self.rules(pod, kept)
                .map(|(group, rule)| (group, self.demand(group, rule, pools)))
                .collect(),
        )
    }

    /// Of a domain that a new node may be in, and that perhaps no node has.
    fn number_of(&mut self, key: usize, value: &str) -> u32 {
        let numbers = &self.domains[key].numbers;
        if let Some(number) = numbers.get(value) {
            return *number;
        }
        let more = self.more_domains.entry(key).or_default();
        let place = more.iter().position(|each| **each == *value).unwrap_or_else(|| {
            more.push(value.into());
            more.len() - 1
        });
        (numbers.len() + place) as u32
    }

    pub(super) fn tally_in(&mut self, group: usize, value: &str) -> Tally {
        debug_assert!(self.is_counted[group]);
        let domain = self.number_of(self.topology_groups.all[group].key, value);
        self.tallies.get(group, domain)
    }

    pub(super) fn in_domain(&mut self, group: usize, value: &str, tally: Tally) -> Counted {
        let domain = self.number_of(self.topology_groups.all[group].key, value);
        Counted { group, in_domain: Some((domain, tally)) }
    }

    /// `step` is 1 to add these counts, and -1 to take them back.
    pub(super) fn apply(&mut self, counts: &[Counted], step: i32) {
        for &Counted { group, in_domain } in counts {
            match in_domain {
                Some((domain, tally)) => self.tallies.get_mut(group, domain).add(tally, step),
                None => self.totals[group] += step,
            }
        }
    }

    /// Whether every pod of a group that is on some node is sure to stay there.
    pub(super) fn is_settled(&self, group: usize) -> bool {
        let domains = &self.domains[self.topology_groups.all[group].key];
        domains.numbers.values().all(|domain| {
            let tally = self.tallies.get(group, *domain);
            tally.present == tally.staying
        })
    }

    pub(super) fn is_going(&self, node: &Node) -> bool {
        self.is_going[node.index]
    }

    fn demand(&mut self, group: usize, rule: Rule, pools: &Pools<'a>) -> Demand {
        self.complete_count(group);
        match rule {
            Rule::Avoid => Demand::NonePresent,
            // The first of a group that attracts itself may go anywhere.
            Rule::Join { counts_itself: true } if self.totals[group] == 0 => Demand::AnyDomain,
            Rule::Join { .. } => Demand::SomeStaying,
            Rule::Spread { max_skew, min_domains, counts_itself } => {
                let least = i64::from(self.fewest_staying(group, min_domains, pools));
                Demand::ActiveAtMost(least.saturating_add(max_skew) - i64::from(counts_itself))
            }
        }
    }

    /// A node that is going still makes a domain, as it does for the scheduler while it drains.
    /// So does each that a pool could launch a node in.
    fn fewest_staying(&mut self, group: usize, min_domains: usize, pools: &Pools<'a>) -> i32 {
        let TopologyGroup { key, scope } = self.topology_groups.all[group];
        // Karpenter could always launch an empty node.
        let Some(scope) = scope.filter(|_| !self.topology_groups.is_per_node(group)) else {
            return 0;
        };
        if !self.domains_in_scope.contains_key(&(scope, key)) {
            let domains = self.find_domains(scope, key, pools);
            self.domains_in_scope.insert((scope, key), domains);
        }
        let domains = &self.domains_in_scope[&(scope, key)];
        let fewest = domains.iter().map(|domain| self.tallies.get(group, *domain).staying).min();
        if domains.len() < min_domains { 0 } else { fewest.unwrap_or(0) }
    }

    fn find_domains(&mut self, scope: usize, key: usize, pools: &Pools<'a>) -> Vec<u32> {
        let (label, scope) =
            (&self.topology_groups.topology_keys[key], &self.topology_groups.scopes[scope]);
        let by_domain = self.nodes_by_domain.entry(key).or_insert_with(|| {
            let mut by_domain = vec![Vec::new(); self.domains[key].numbers.len()];
            for (node, domain) in self.domains[key].of_node.iter().enumerate() {
                domain.iter().for_each(|domain| by_domain[*domain as usize].push(node));
            }
            by_domain
        });
        let mut domains = Vec::new();
        for (domain, nodes) in (0..).zip(&*by_domain) {
            if nodes.iter().any(|node| scope.has(&self.nodes[*node])) {
                domains.push(domain);
            }
        }
        for (pool, value) in pools.domains(label) {
            if scope.counts(pool, label, value) {
                domains.push(self.number_of(key, value));
            }
        }
        domains.sort_unstable();
        domains.dedup();
        domains
    }

    pub(super) fn are_met(&self, demands: &Demands, node: usize) -> bool {
        demands.0.iter().all(|(group, demand)| self.is_met(*group, demand, node))
    }

    fn is_met(&self, group: usize, demand: &Demand, node: usize) -> bool {
        debug_assert!(self.is_counted[group]);
        let Some(domain) = self.domains[self.topology_groups.all[group].key].of_node[node] else {
            return matches!(demand, Demand::NonePresent);
        };
        demand.is_met_by(self.tallies.get(group, domain))
    }

    /// Whether its required affinity holds where it is.
    pub(super) fn is_near_attractors(&mut self, resident: Resident<'_>, pools: &Pools<'a>) -> bool {
        self.remove(resident);
        let mut rules = self.topology_groups.rules_of(resident.pod.pod_group).rules.iter();
        let is_near = rules.all(|&(group, rule)| {
            !matches!(rule, Rule::Join { .. }) || {
                let demand = self.demand(group, rule, pools);
                self.is_met(group, &demand, resident.node)
            }
        });
        self.add(resident);
        is_near
    }
}
