//! The constraints that depend on where other pods are: affinity, anti-affinity and spread.
//!
//! Where a pod's future place is not known, each check takes the answer that admits less.

use foldhash::HashMap;

use super::tallies::Tallies;
use crate::cluster::{Census, Censuses, Cluster, Node, Pod, Rule};

const HOSTNAME: &str = "kubernetes.io/hostname";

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
pub(super) struct Neighbours<'a> {
    censuses: &'a Censuses,
    /// For each topology key, the domain of each node.
    domains: Vec<Vec<Option<u32>>>,
    /// For each scope, whether each node is in it.
    scopes: Vec<Vec<bool>>,
    /// For a scope and a topology key.
    domains_in_scope: HashMap<(usize, usize), Vec<u32>>,
    tallies: Tallies,
    /// For each census, its pods on any node.
    totals: Vec<i32>,
    is_going: Vec<bool>,
}

/// What each census asks of a node's domain, for one pod.
pub(super) struct Demands(Vec<(usize, Demand)>);

enum Demand {
    /// A node without the key passes.
    NonePresent,
    AnyDomain,
    SomeStaying,
    ActiveAtMost(i64),
}

impl<'a> Resident<'a> {
    pub(super) fn at_home(pod: &'a Pod, node: &Node) -> Self {
        Self { pod, node: node.index, certainty: Certainty::Sure }
    }
}

fn domains_of(nodes: &[Node], key: &str) -> Vec<Option<u32>> {
    let mut numbers = HashMap::with_capacity_and_hasher(nodes.len(), Default::default());
    let number = |node| {
        let next = numbers.len() as u32;
        Some(*numbers.entry(Node::label(node, key)?).or_insert(next))
    };
    nodes.iter().map(number).collect()
}

impl<'a> Neighbours<'a> {
    pub(super) fn new(cluster: &'a Cluster, is_going: Vec<bool>) -> Self {
        let (censuses, nodes) = (cluster.censuses(), cluster.nodes());
        let mut neighbours = Self {
            censuses,
            domains: censuses.topology_keys.iter().map(|key| domains_of(nodes, key)).collect(),
            scopes: censuses
                .scopes
                .iter()
                .map(|scope| nodes.iter().map(|node| scope.has(node)).collect())
                .collect(),
            domains_in_scope: HashMap::default(),
            tallies: Tallies::new(censuses.all.len(), cluster.counts().pods),
            totals: vec![0; censuses.all.len()],
            is_going,
        };
        if !censuses.all.is_empty() {
            for node in nodes {
                if node.load.has_inactive_pod {
                    node.pods().iter().for_each(|pod| neighbours.add(Resident::at_home(pod, node)));
                    continue;
                }
                let steps = [1, 1, (!neighbours.is_going[node.index]).into()];
                node.load
                    .cohorts
                    .iter()
                    .for_each(|cohort| neighbours.count_cohort(*cohort, (node.index, None), steps));
            }
        }
        neighbours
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
            self.count_cohort(pod.cohort, (node, other), steps);
        }
    }

    fn count_cohort(
        &mut self,
        cohort: u32,
        (node, other): (usize, Option<usize>),
        [present, active, staying]: [i32; 3],
    ) {
        for &census in &self.censuses.ties(cohort).counted_in {
            let Census { key, scope } = self.censuses.all[census];
            self.totals[census] += present;
            let domain_of = |node: usize| {
                self.domains[key][node]
                    .filter(|_| scope.is_none_or(|scope| self.scopes[scope][node]))
            };
            let own = domain_of(node);
            // Either way it is one pod.
            let other = other.and_then(domain_of).filter(|other| Some(*other) != own);
            for domain in [own, other] {
                let Some(domain) = domain else { continue };
                let tally = self.tallies.get_mut(census, domain);
                tally.present += present;
                tally.active += active;
                tally.staying += staying;
            }
        }
    }

    /// The pod must be on no node.
    pub(super) fn demands(&mut self, pod: &Pod) -> Demands {
        let rules = &self.censuses.ties(pod.cohort).rules;
        Demands(rules.iter().map(|&(census, rule)| (census, self.demand(census, rule))).collect())
    }

    fn demand(&mut self, census: usize, rule: Rule) -> Demand {
        match rule {
            Rule::Avoid => Demand::NonePresent,
            // The first of a group that attracts itself may go anywhere.
            Rule::Join { counts_itself: true } if self.totals[census] == 0 => Demand::AnyDomain,
            Rule::Join { .. } => Demand::SomeStaying,
            Rule::Spread { max_skew, min_domains, counts_itself } => {
                let least = i64::from(self.fewest_staying(census, min_domains));
                Demand::ActiveAtMost(least.saturating_add(max_skew) - i64::from(counts_itself))
            }
        }
    }

    /// A node that is going still makes a domain, as it does for the scheduler while it drains.
    fn fewest_staying(&mut self, census: usize, min_domains: usize) -> i32 {
        let Census { key, scope } = self.censuses.all[census];
        // Karpenter could always launch an empty node.
        let Some(scope) = scope.filter(|_| &*self.censuses.topology_keys[key] != HOSTNAME) else {
            return 0;
        };
        self.domains_in_scope.entry((scope, key)).or_insert_with(|| {
            let nodes = self.domains[key].iter().zip(&self.scopes[scope]);
            let mut domains: Vec<_> =
                nodes.filter_map(|(domain, is_in)| domain.filter(|_| *is_in)).collect();
            domains.sort_unstable();
            domains.dedup();
            domains
        });
        let domains = &self.domains_in_scope[&(scope, key)];
        let fewest = domains.iter().map(|domain| self.tallies.get(census, *domain).staying).min();
        fewest.filter(|_| domains.len() >= min_domains).unwrap_or(0)
    }

    pub(super) fn are_met(&self, demands: &Demands, node: usize) -> bool {
        demands.0.iter().all(|(census, demand)| self.is_met(*census, demand, node))
    }

    fn is_met(&self, census: usize, demand: &Demand, node: usize) -> bool {
        let Some(domain) = self.domains[self.censuses.all[census].key][node] else {
            return matches!(demand, Demand::NonePresent);
        };
        let tally = self.tallies.get(census, domain);
        match demand {
            Demand::NonePresent => tally.present == 0,
            Demand::AnyDomain => true,
            Demand::SomeStaying => tally.staying > 0,
            Demand::ActiveAtMost(most) => i64::from(tally.active) <= *most,
        }
    }

    /// Whether its required affinity holds where it is.
    pub(super) fn is_near_attractors(&mut self, resident: Resident<'_>) -> bool {
        self.remove(resident);
        let mut rules = self.censuses.ties(resident.pod.cohort).rules.iter();
        let is_near = rules.all(|&(census, rule)| {
            !matches!(rule, Rule::Join { .. }) || {
                let demand = self.demand(census, rule);
                self.is_met(census, &demand, resident.node)
            }
        });
        self.add(resident);
        is_near
    }
}
