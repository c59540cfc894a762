//! What a simulation leaves open: where Karpenter, which knows more than the snapshot, may differ.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::limits::{Headroom, size_of};
use super::topology::PodBinding;
use super::{DisplacedPod, InstanceTypeOptions, Results, Scheduler};
use crate::cluster::catalog::InstanceTypeIndex;
use crate::cluster::{Constraint, Effect, Pod, Preference};
use crate::karpenter::labels::{CAPACITY_TYPE, ZONE};
use crate::rules::{Doubt, Launch};

impl<'a> Scheduler<'a> {
    /// Finds what a launch rests on that the catalog does not tell, or the running nodes where
    /// there is no catalog.
    pub(in crate::rules) fn doubt_on_launch(
        &self,
        results: &Results<'a>,
        options: &InstanceTypeOptions,
        launch: &Launch,
    ) -> Option<Doubt> {
        let (claim, pool) = (&results.claims[options.claim_index], self.pools.get(options.pool));
        let (requirements, table) = (&claim.requirements, &pool.table);
        let pod = || claim.pods.first().map(|binding| binding.pod.full_name()).unwrap_or_default();
        let name = || pool.pool.name.clone();
        let is_sure = |type_index: InstanceTypeIndex| {
            let mut needed = requirements.requests.clone();
            for group in pool.daemon_groups.iter().filter(|group| group.types.contains(type_index))
            {
                needed.add(&group.requests);
            }
            requirements.unsure.as_ref().is_none_or(|unsure| !unsure.contains(type_index))
                && table.rows[type_index]
                    .least_allocatable
                    .as_ref()
                    .is_none_or(|least| least.covers(&needed))
        };
        if let Some(instance_type) = &launch.instance_type {
            if table.find(instance_type).is_some_and(is_sure) {
                return None;
            }
            return Some(Doubt::Estimate { instance_type: instance_type.clone() });
        }
        if requirements.is_unseen
            && (requirements.offerings & table.available).is_empty()
            && !table.rows.is_empty()
        {
            let has_zone = (0..table.zones.len())
                .any(|it| requirements.offerings.has_zone(it) && table.available.has_zone(it));
            let label = if has_zone { CAPACITY_TYPE } else { ZONE };
            return Some(Doubt::Offering { pod: pod(), pool: name(), label: label.into() });
        }
        if pool.pool.template.is_some()
            && !options.types.iter().any(|priced| is_sure(priced.type_index))
        {
            return Some(Doubt::InstanceType { pod: pod(), pool: name() });
        }
        // Pending pods may need a node of the pool as well.
        let is_pending = |DisplacedPod { pod, node }: &DisplacedPod<'_>| {
            node.is_none() && pod.placement.tolerates_all(&pool.template.taints)
        };
        let mut new_nodes = results.claims.iter().filter(|other| other.pool == claim.pool).count();
        if self.unscheduled.iter().any(is_pending) {
            new_nodes += 1;
        }
        let (_, model) = launch.machine()?;
        if self.limits.is_tight(pool, &results.nodes, model, new_nodes) {
            return Some(Doubt::Limits { pool: name() });
        }
        None
    }

    /// Finds a pending pod that competes for the share of the limits that the removed nodes free.
    ///
    /// Karpenter schedules pending pods in every simulation. One that it can launch a node for soon
    /// has that node, but one that only a limit keeps waiting stays in the way.
    fn doubt_on_pending(&self, results: &Results<'a>) -> Option<Doubt> {
        if !self.situation.has_prices() {
            return None;
        }
        let pending = self.unscheduled.iter().filter(|displaced| displaced.node.is_none());
        for pool_index in BTreeSet::from_iter(results.nodes.iter().filter_map(|node| node.pool)) {
            let pool = self.pools.get(pool_index);
            if pool.pool.limits.is_empty() {
                continue;
            }
            let before = self.limits.headroom(pool_index, &[]);
            let after = self.limits.headroom(pool_index, &results.nodes);
            for DisplacedPod { pod, .. } in pending.clone() {
                if self.pools.filters(pool.index, pod, &[]).is_empty() {
                    continue;
                }
                let mut types = pool.types.clone();
                pool.table.keep_fitting(&pod.requests, &mut types);
                let allows_a_node = |limits: &[Headroom<'_>]| {
                    let mut rows = types.iter().map(|type_index| &pool.table.rows[type_index]);
                    rows.any(|row| {
                        limits
                            .iter()
                            .all(|headroom| size_of(row, headroom.resource) <= headroom.left)
                    })
                };
                if allows_a_node(&after) && !allows_a_node(&before) {
                    return Some(Doubt::Pending {
                        pod: pod.full_name(),
                        pool: pool.pool.name.clone(),
                    });
                }
            }
        }
        None
    }

    /// Finds what Karpenter may judge otherwise about the moves to existing nodes.
    pub(crate) fn doubt_on_moves(&self, results: &Results<'a>) -> Option<Doubt> {
        if let Some(doubt) = self.doubt_on_pending(results) {
            return Some(doubt);
        }
        let may_lack_zones = LazyCell::new(|| self.pools.may_have_unseen_value(ZONE));
        for (PodBinding { pod, .. }, existing_index) in &results.moves {
            let node = self.existing.nodes[*existing_index].node;
            let is_avoided = node.taints().iter().any(|taint| {
                taint.effect == Effect::PreferNoSchedule
                    && !pod.placement.tolerates(&taint.key, &taint.value, taint.effect)
            });
            if is_avoided {
                return Some(Doubt::AvoidedNode { pod: pod.full_name(), node: node.name.clone() });
            }
            let soft = self.preferences(pod).iter().filter_map(|preference| match preference {
                Preference::Spread(spread) => Some(spread),
                _ => None,
            });
            let mut spreads = pod.placement.spread.iter().chain(soft);
            if spreads.any(|spread| &*spread.term.topology_key == ZONE) && *may_lack_zones {
                return Some(Doubt::Zones { pod: pod.full_name() });
            }
        }
        None
    }

    /// Finds a pod with a constraint that the simulation has had to pass over.
    pub(crate) fn doubt_on_constraints(&self, results: &Results<'a>) -> Option<Doubt> {
        if let Some(pod) = results.pod_outside_assumed_zone {
            return Some(Doubt::Claim { pod: pod.full_name() });
        }
        let unchecked = results.nodes.iter().filter(|node| node.load.may_be_unchecked);
        for pod in unchecked.flat_map(|node| super::movable_pods(self.situation, node)) {
            match pod.placement.unchecked {
                Some(Constraint::ResourceClaim) => {
                    return Some(Doubt::Claim { pod: pod.full_name() });
                }
                Some(Constraint::PodAffinity) => {
                    return Some(Doubt::Neighbours { pod: pod.full_name() });
                }
                _ => {}
            }
        }
        Some(Doubt::Neighbours { pod: results.pod_with_unsure_domain?.full_name() })
    }

    /// Whether Karpenter is sure to fail too on a pod that this simulation could not schedule. The
    /// simulation errs on the side of failing where it has had to guess where other pods go.
    pub(crate) fn is_surely_stranded(&mut self, pod: &'a Pod, results: &Results<'a>) -> bool {
        let Some(node) = results.nodes.first() else { return false };
        let has_guesses =
            !self.existing.with_guessed_pods.is_empty() || !self.unscheduled.is_empty();
        let cluster = &self.situation.cluster;
        // The failure is certain if no guess can have changed where any pod of the node went.
        let is_exact = |other: &Pod| {
            let placement = &other.placement;
            let is_plain = placement.affinity.is_empty()
                && placement.spread.is_empty()
                && placement.preferences.is_empty();
            let mut guessed =
                self.existing.with_guessed_pods.iter().map(|index| &self.existing.nodes[*index]);
            (is_plain || self.situation.has_prices() && !has_guesses && results.tie_choices() == 1)
                && self.unchecked_constraint(other).is_none()
                && (placement.anti_affinity.is_empty() || !has_guesses)
                && !guessed.any(|existing| existing.admits(cluster, other))
        };
        if node.reschedulable_pods().all(is_exact) {
            return true;
        }
        // It is also certain if, wherever the others go, there is too little capacity for the pods
        // that are at least as hard to schedule as this one and that no new node takes.
        let competes = |other: &&Pod| other.is_no_easier_to_place_than(pod);
        let competing = Vec::from_iter(super::movable_pods(self.situation, node).filter(competes));
        let competing =
            competing.into_iter().filter(|it| self.obstacles_alone(it, node).is_some()).count();
        competing > 0 && !self.existing.may_take(pod, competing, node)
    }
}
