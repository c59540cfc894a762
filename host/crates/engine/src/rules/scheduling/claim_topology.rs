//! Affinity and spread on a NodeClaim, whose zone and other domains are not decided yet.
//!
//! A pod narrows the NodeClaim to the domains in which its constraints hold, and is then counted in
//! those.

use super::domain_counts::{PodCounts, Sign};
use super::node_claim::{ClaimRequirements, NodeClaim};
use super::pools::{NodeClaimTemplate, Pools};
use super::topology::{CountChange, DomainRequirement, Topology, TopologyRequirements};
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
pub(super) enum TopologyFit {
    Yes,
    /// It can only in a domain that no node shows, or if other pods land elsewhere than was
    /// guessed.
    Perhaps,
    No,
}

/// The topology, with what it takes to tell which domains a NodeClaim can be in.
pub(super) struct ClaimTopology<'s, 'a> {
    pub(super) situation: &'a Situation,
    pub(super) pools: &'s Pools<'a>,
    pub(super) topology: &'s mut Topology<'a>,
}

impl<'s, 'a> ClaimTopology<'s, 'a> {
    /// Returns the values that a NodeClaim may still have for a topology key.
    fn values(
        &self,
        pool: &'s NodeClaimTemplate<'a>,
        requirements: &ClaimRequirements<'a>,
        key: &'s str,
    ) -> Vec<&'s str> {
        let table = &pool.table;
        let mut values = self.pools.values(pool.index, pool.template, key);
        values.retain(|value| match key {
            ZONE => table.zone(value).is_some_and(|zone| requirements.offerings.has_zone(zone)),
            CAPACITY_TYPE => CapacityType::named(value)
                .is_some_and(|it| requirements.offerings.has_capacity_type(it)),
            _ if is_of_instance_type(key) && !requirements.is_unseen => requirements
                .types
                .iter()
                .any(|type_index| table.rows[type_index].label(key) == Some(value)),
            _ => {
                let mut narrowed =
                    requirements.domains.iter().filter(|(narrowed_key, _)| **narrowed_key == *key);
                narrowed.all(|(_, allowed)| allowed.iter().any(|allowed| **allowed == **value))
                    && on_key(requirements.custom.iter().copied(), key)
                        .all(|custom| custom.accepts(Some(value)))
            }
        });
        values
    }

    /// Restricts a NodeClaim to these values of a topology key.
    fn keep(
        &self,
        pool: &NodeClaimTemplate<'a>,
        requirements: &mut ClaimRequirements<'a>,
        key: &Text,
        values: &[&str],
    ) {
        let table = &pool.table;
        let offerings: OfferingSet = match &**key {
            ZONE => {
                values.iter().filter_map(|it| table.zone(it)).map(OfferingSet::in_zone).collect()
            }
            CAPACITY_TYPE => (values.iter().filter_map(|it| CapacityType::named(it)))
                .map(OfferingSet::of_capacity_type)
                .collect(),
            key if is_of_instance_type(key) && !requirements.is_unseen => {
                for (type_index, row) in table.rows.iter_enumerated() {
                    if !row.label(key).is_some_and(|value| values.contains(&value)) {
                        requirements.types.remove(type_index);
                    }
                }
                return;
            }
            _ => {
                requirements.domains.retain(|(narrowed_key, _)| narrowed_key != key);
                requirements
                    .domains
                    .push((key.clone(), values.iter().map(|value| (*value).into()).collect()));
                return;
            }
        };
        if self.situation.has_prices() {
            requirements.keep_offerings(pool, offerings);
        } else {
            // A zone that a pool lists is taken to have the types that its other zones show.
            requirements.offerings = requirements.offerings & offerings;
        }
    }

    /// Narrows a NodeClaim's requirements to the domains in which a pod may run. `claim` is `None`
    /// for a NodeClaim that this pod would be the first on.
    pub(super) fn narrow(
        &mut self,
        pool: &'s NodeClaimTemplate<'a>,
        claim: Option<&NodeClaim<'a>>,
        requirements: &mut ClaimRequirements<'a>,
        pod: &'a Pod,
        topology_requirements: &TopologyRequirements,
        tie_break: &mut TieBreak,
    ) -> TopologyFit {
        let groups = self.situation.cluster.topology_groups();
        let mut fit = TopologyFit::Yes;
        for &(group_index, ref required) in topology_requirements {
            // A new node has a hostname of its own, so only the pods on this NodeClaim count.
            if groups.is_per_node(group_index) {
                let counts = claim.map(|claim| claim.own_count(group_index)).unwrap_or_default();
                if !required.is_met_by(counts) {
                    return TopologyFit::No;
                }
                continue;
            }
            let key = &groups.topology_keys[groups.all[group_index].key];
            let possible = self.values(pool, requirements, key);
            let may_be_unseen =
                self.pools.may_have_unseen_value(key) || pool.pool.template.is_none();
            // A node that lacks the topology key breaks no anti-affinity.
            if possible.is_empty() && matches!(required, DomainRequirement::NonePresent) {
                continue;
            }
            let counted =
                possible.iter().map(|value| (*value, self.topology.counts_in(group_index, value)));
            let allowed = Vec::from_iter(counted.filter(|(_, counts)| required.is_met_by(*counts)));
            if allowed.is_empty() {
                // The refusal is certain only if all domains are known, and no count is a guess.
                if !may_be_unseen
                    && (possible.is_empty() || self.topology.are_all_staying(group_index))
                {
                    return TopologyFit::No;
                }
                fit = TopologyFit::Perhaps;
                continue;
            }
            let kept = choose(required, allowed, tie_break);
            if kept.len() < possible.len() {
                requirements.narrowed_by.get_or_insert(pod);
            }
            self.keep(pool, requirements, key, &kept);
        }
        fit
    }

    /// Counts a pod that has joined a NodeClaim. While the NodeClaim has several domains left, the
    /// pod repels others in all of them and counts for nothing else, as in Karpenter.
    pub(super) fn count(
        &mut self,
        pool: &'s NodeClaimTemplate<'a>,
        claim: &mut NodeClaim<'a>,
        pod: &Pod,
    ) {
        let groups = self.situation.cluster.topology_groups();
        let first = claim.count_changes.len();
        for &group_index in &groups.rules_of(pod.pod_group).counted_in {
            claim.count_changes.push(CountChange::Total { group_index });
            if groups.is_per_node(group_index) {
                match claim.own_counts.iter_mut().find(|(counted, _)| *counted == group_index) {
                    Some((_, counts)) => counts.change(Sign::Add, PodCounts::ONE_STAYING),
                    None => claim.own_counts.push((group_index, PodCounts::ONE_STAYING)),
                }
                continue;
            }
            let key = &groups.topology_keys[groups.all[group_index].key];
            let values = self.values(pool, &claim.requirements, key);
            let is_undecided = values.len() > 1
                || &**key == ZONE
                    && claim.requirements.offerings.has_zone(OfferingSet::OTHER_ZONE)
                    && !self.situation.has_prices();
            let counts = if is_undecided { PodCounts::ONE_PRESENT } else { PodCounts::ONE_STAYING };
            let scope = groups.all[group_index].scope.map(|scope| &groups.scopes[scope]);
            for value in values {
                if scope.is_none_or(|scope| scope.counts(pool.template, key, value)) {
                    claim.count_changes.push(self.topology.change_in(group_index, value, counts));
                }
            }
        }
        self.topology.apply(&claim.count_changes[first..]);
    }
}

/// Chooses among the allowed domains. A spread takes one of the emptiest, and the first pod of an
/// affinity takes any one. The other constraints keep them all.
fn choose<'v>(
    required: &DomainRequirement,
    mut allowed: Vec<(&'v str, PodCounts)>,
    tie_break: &mut TieBreak,
) -> Vec<&'v str> {
    match required {
        DomainRequirement::NonePresent | DomainRequirement::SomeStaying => {
            return allowed.into_iter().map(|(value, _)| value).collect();
        }
        DomainRequirement::AnyDomain => {}
        DomainRequirement::ActiveAtMost(_) => {
            let fewest = allowed.iter().map(|(_, counts)| counts.active).min();
            allowed.retain(|(_, counts)| Some(counts.active) == fewest);
        }
    }
    tie_break.widest = tie_break.widest.max(allowed.len());
    vec![allowed[tie_break.choice % allowed.len()].0]
}
