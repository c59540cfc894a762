//! Affinity and spread on a new node, whose zone and other domains are still open.

use super::claim::{Claim, Terms};
use super::pools::{PoolTemplate, Pools};
use super::tallies::Tally;
use super::topology::{Counted, Demand, Demands, Topology};
use crate::cluster::catalog::OfferingSet;
use crate::cluster::{CapacityType, Pod, Text, on_key};
use crate::karpenter::labels::{CAPACITY_TYPE, ZONE, is_of_instance_type};
use crate::rules::Situation;

/// Karpenter breaks a tie between domains by the order of a Go map, which is random.
#[derive(Clone, Copy, Default)]
pub(super) struct TieBreak {
    /// Which of the tied domains this simulation takes.
    pub(super) choice: usize,
    /// The most domains that have tied.
    pub(super) widest: usize,
}

/// Whether a new node can meet a pod's affinity and spread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meets {
    Yes,
    /// Only in a domain that no node shows, or if other pods land elsewhere than was guessed.
    Perhaps,
    No,
}

pub(super) struct Domains<'s, 'a> {
    pub(super) situation: &'a Situation,
    pub(super) pools: &'s Pools<'a>,
    pub(super) topology: &'s mut Topology<'a>,
}

impl<'s, 'a> Domains<'s, 'a> {
    /// The values that a new node may still have for a topology key.
    fn values(&self, pool: &'s PoolTemplate<'a>, terms: &Terms<'a>, key: &'s str) -> Vec<&'s str> {
        let table = &pool.table;
        let mut values = self.pools.values(pool.index, pool.template, key);
        values.retain(|value| match key {
            ZONE => table.zone(value).is_some_and(|zone| terms.offerings.has_zone(zone)),
            CAPACITY_TYPE => {
                CapacityType::named(value).is_some_and(|it| terms.offerings.has_capacity_type(it))
            }
            _ if is_of_instance_type(key) && !terms.is_unseen => {
                terms.types.ones().any(|id| table.rows[id].label(key) == Some(value))
            }
            _ => {
                let mut chosen = terms.domains.iter().filter(|(each, _)| **each == *key);
                chosen.all(|(_, left)| left.iter().any(|each| **each == **value))
                    && on_key(terms.custom.iter().copied(), key).all(|it| it.accepts(Some(value)))
            }
        });
        values
    }

    fn keep(&self, pool: &PoolTemplate<'a>, terms: &mut Terms<'a>, key: &Text, values: &[&str]) {
        let table = &pool.table;
        let offerings: OfferingSet = match &**key {
            ZONE => {
                values.iter().filter_map(|it| table.zone(it)).map(OfferingSet::in_zone).collect()
            }
            CAPACITY_TYPE => (values.iter().filter_map(|it| CapacityType::named(it)))
                .map(OfferingSet::of_capacity_type)
                .collect(),
            key if is_of_instance_type(key) && !terms.is_unseen => {
                for (id, row) in table.rows.iter().enumerate() {
                    if !row.label(key).is_some_and(|value| values.contains(&value)) {
                        terms.types.remove(id);
                    }
                }
                return;
            }
            _ => {
                terms.domains.retain(|(each, _)| each != key);
                return terms
                    .domains
                    .push((key.clone(), values.iter().map(|it| (*it).into()).collect()));
            }
        };
        if self.situation.has_prices() {
            terms.keep_offerings(pool, offerings);
        } else {
            // A zone that a pool lists is taken to have the types that its other zones show.
            terms.offerings = terms.offerings & offerings;
        }
    }

    /// Narrows `terms` to the domains in which the pod may run. `claim` is `None` for one that is being opened.
    pub(super) fn narrow(
        &mut self,
        pool: &'s PoolTemplate<'a>,
        claim: Option<&Claim<'a>>,
        terms: &mut Terms<'a>,
        pod: &'a Pod,
        demands: &Demands,
        tie_break: &mut TieBreak,
    ) -> Meets {
        let groups = self.situation.cluster.topology_groups();
        let mut meets = Meets::Yes;
        for (group, demand) in demands.iter() {
            if groups.is_per_node(group) {
                if !demand.is_met_by(claim.map_or_else(Tally::default, |it| it.own_count(group))) {
                    return Meets::No;
                }
                continue;
            }
            let key = &groups.topology_keys[groups.all[group].key];
            let open = self.values(pool, terms, key);
            let may_be_unseen =
                self.pools.may_have_unseen_value(key) || pool.pool.template.is_none();
            if open.is_empty() && matches!(demand, Demand::NonePresent) {
                continue;
            }
            let tallies = open.iter().map(|value| (*value, self.topology.tally_in(group, value)));
            let allowed = Vec::from_iter(tallies.filter(|(_, tally)| demand.is_met_by(*tally)));
            if allowed.is_empty() {
                if !may_be_unseen && (open.is_empty() || self.topology.is_settled(group)) {
                    return Meets::No;
                }
                meets = Meets::Perhaps;
                continue;
            }
            let kept = choose(demand, allowed, tie_break);
            if kept.len() < open.len() {
                terms.narrowed_by = terms.narrowed_by.or(Some(pod));
            }
            self.keep(pool, terms, key, &kept);
        }
        meets
    }

    /// Counts a pod that has joined a claim. Where its domain is still open, it repels in all that it
    /// may be in, and counts for nothing else, as in Karpenter.
    pub(super) fn count(&mut self, pool: &'s PoolTemplate<'a>, claim: &mut Claim<'a>, pod: &Pod) {
        let groups = self.situation.cluster.topology_groups();
        let there = Tally { present: 1, active: 1, staying: 1 };
        let first = claim.counted.len();
        for &group in &groups.rules_of(pod.pod_group).counted_in {
            claim.counted.push(Counted::anywhere(group));
            if groups.is_per_node(group) {
                match claim.own_counts.iter_mut().find(|(each, _)| *each == group) {
                    Some((_, tally)) => tally.add(there, 1),
                    None => claim.own_counts.push((group, there)),
                }
                continue;
            }
            let key = &groups.topology_keys[groups.all[group].key];
            let values = self.values(pool, &claim.terms, key);
            let is_open = values.len() > 1
                || &**key == ZONE
                    && claim.terms.offerings.has_zone(OfferingSet::OTHER_ZONE)
                    && !self.situation.has_prices();
            let scope = groups.all[group].scope.map(|scope| &groups.scopes[scope]);
            for value in values {
                if scope.is_none_or(|scope| scope.counts(pool.template, key, value)) {
                    let tally =
                        if is_open { Tally { present: 1, ..Tally::default() } } else { there };
                    claim.counted.push(self.topology.in_domain(group, value, tally));
                }
            }
        }
        self.topology.apply(&claim.counted[first..], 1);
    }
}

/// Spread takes one of the emptiest domains, and the first pod of an affinity takes any one.
fn choose<'v>(
    demand: &Demand,
    mut allowed: Vec<(&'v str, Tally)>,
    tie_break: &mut TieBreak,
) -> Vec<&'v str> {
    match demand {
        Demand::NonePresent | Demand::SomeStaying => {
            return allowed.into_iter().map(|(value, _)| value).collect();
        }
        Demand::AnyDomain => {}
        Demand::ActiveAtMost(_) => {
            let fewest = allowed.iter().map(|(_, tally)| tally.active).min();
            allowed.retain(|(_, tally)| Some(tally.active) == fewest);
        }
    }
    tie_break.widest = tie_break.widest.max(allowed.len());
    vec![allowed[tie_break.choice % allowed.len()].0]
}
