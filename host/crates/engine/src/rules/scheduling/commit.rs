//! Commits a simulation's results to the scheduler, and rolls commits back.
//!
//! Invariant: rolling commits back in reverse order restores the scheduler to what it was before.

use super::existing::{ExistingNode, ExistingNodeIndex};
use super::limits::limit_usage;
use super::topology::{Certainty, CountChange, PodBinding};
use super::{Goal, Results, Scheduler, seen_types};
use crate::cluster::catalog::OfferingId;
use crate::cluster::{
    CapacityType, Node, Pod, PoolIndex, Resources, Rule, Text, TopologyGroupIndex,
};
use crate::rules::Launch;

/// What one commit has changed, for [`Scheduler::roll_back`].
#[derive(Default)]
pub(crate) struct Undo<'a> {
    removed_nodes: Vec<&'a Node>,
    /// The pods of the removed nodes, bound as they were before.
    old_bindings: Vec<PodBinding<'a>>,
    /// The pods that have gone to existing nodes, bound to those.
    new_bindings: Vec<PodBinding<'a>>,
    /// What the pods on new nodes have added to the topology counts.
    count_changes: Vec<CountChange>,
    /// Each existing node as it was before a change. One node may be here several times.
    existing_nodes: Vec<(ExistingNodeIndex, ExistingNode<'a>)>,
    /// Each list of [`Scheduler::moved_with_affinity`] as it was before its first change.
    moved_with_affinity: Vec<(TopologyGroupIndex, Vec<PodBinding<'a>>)>,
    /// What was charged to the limits of each pool. A removed node's charge is negative.
    charges: Vec<(PoolIndex, Resources)>,
    /// The reservation of each reserved machine that was taken.
    reserved: Vec<(Text, OfferingId)>,
}

impl<'a> Scheduler<'a> {
    /// Makes a simulation's moves and launches count for all later ones. Nothing may have been
    /// committed since that simulation.
    pub(crate) fn commit(&mut self, results: &Results<'a>, launches: &[Launch]) -> Undo<'a> {
        let mut undo = Undo { removed_nodes: results.nodes.clone(), ..Undo::default() };
        let old_bindings = self.mark_for_deletion(&results.nodes);
        for old in &old_bindings {
            if let Some(moved) = self.affinity_list_of(old.pod, &mut undo) {
                moved.retain(|binding| binding.node_index != old.node_index);
            }
        }
        undo.old_bindings = old_bindings;
        for node in &results.nodes {
            if let Some(existing_index) = self.existing.index_by_node[node.index] {
                undo.existing_nodes
                    .push((existing_index, self.existing.nodes[existing_index].clone()));
                self.existing.close(existing_index);
            }
        }
        // Where a node is launched, kube-scheduler may just as well put any of the pods on that
        // one.
        let is_guess = results.goal == Goal::Provision
            || results.goal == Goal::Replace && !launches.is_empty();
        for &(mut binding, existing_index) in &results.moves {
            if is_guess && binding.certainty == Certainty::Sure {
                let from_node_index = results.nodes.first().map(|node| node.index);
                binding.certainty = Certainty::Guess { from_node_index };
            }
            // One copy of a node is enough for a run of pods that all go there.
            if undo.existing_nodes.last().is_none_or(|(last, _)| *last != existing_index) {
                undo.existing_nodes
                    .push((existing_index, self.existing.nodes[existing_index].clone()));
            }
            self.existing.add_pod(existing_index, binding);
            self.existing.reindex(existing_index);
            self.topology.add(binding);
            if let Some(moved) = self.affinity_list_of(binding.pod, &mut undo) {
                moved.push(binding);
            }
            undo.new_bindings.push(binding);
        }
        for claim in &results.claims {
            undo.count_changes.extend(&claim.count_changes);
        }
        self.topology.apply(&undo.count_changes);
        self.charge_limits(results, launches, &mut undo);
        undo
    }

    /// Removes a node for which Karpenter simulates nothing. Its pods, and those that were to move
    /// there, take capacity elsewhere.
    pub(crate) fn remove(&mut self, node: &'a Node) {
        let results = self.schedule(&[node], Goal::Provision, 0);
        self.commit(&results, &[]);
    }

    /// Credits the pools' limits with the removed nodes, and charges them and the reservations with
    /// the launched ones.
    fn charge_limits(&mut self, results: &Results<'a>, launches: &[Launch], undo: &mut Undo<'a>) {
        for node in &results.nodes {
            let Some(pool_index) = node.pool else { continue };
            let mut freed = Resources::default();
            freed.subtract(&limit_usage(seen_types::capacity(node)));
            undo.charges.push((pool_index, freed));
        }
        for (claim, launch) in results.claims.iter().zip(launches) {
            let row = launch.machine().map(|(_, row)| row);
            undo.charges.push((claim.pool, limit_usage(row.map(|row| &row.capacity))));
            if let Some(row) = row
                && launch.capacity_type == Some(CapacityType::Reserved)
                && let Some(offering) = row.available(launch.offerings).next()
            {
                *self.reserved.entry((row.name.clone(), offering.id)).or_default() += 1;
                undo.reserved.push((row.name.clone(), offering.id));
            }
        }
        for (pool_index, usage) in &undo.charges {
            self.limits.charge(*pool_index, usage);
        }
    }

    /// Undoes the latest commit that has not been rolled back.
    pub(crate) fn roll_back(&mut self, undo: Undo<'a>) {
        for reservation in undo.reserved {
            self.reserved.entry(reservation).and_modify(|taken| *taken -= 1);
        }
        for (pool_index, usage) in &undo.charges {
            self.limits.release(*pool_index, usage);
        }
        self.topology.revert(&undo.count_changes);
        for binding in undo.new_bindings {
            self.topology.remove(binding);
        }
        self.moved_with_affinity.extend(undo.moved_with_affinity);
        // The order is reversed so that the oldest copy of a node is the one that stands.
        for (existing_index, existing) in undo.existing_nodes.into_iter().rev() {
            self.existing.nodes[existing_index] = existing;
            self.existing.reindex(existing_index);
        }
        self.unmark_for_deletion(&undo.removed_nodes, &undo.old_bindings);
    }

    /// Returns the list of [`Self::moved_with_affinity`] that a pod belongs in, after saving it in
    /// `undo`. It is `None` for a pod with no required affinity.
    fn affinity_list_of(
        &mut self,
        pod: &Pod,
        undo: &mut Undo<'a>,
    ) -> Option<&mut Vec<PodBinding<'a>>> {
        let rules = &self.situation.cluster.topology_groups().rules_of(pod.pod_group).rules;
        let &(group_index, _) = rules.iter().find(|(_, rule)| matches!(rule, Rule::Join { .. }))?;
        let moved = self.moved_with_affinity.entry(group_index).or_default();
        if undo.moved_with_affinity.iter().all(|(saved, _)| *saved != group_index) {
            undo.moved_with_affinity.push((group_index, moved.clone()));
        }
        Some(moved)
    }

    /// Finds a pod whose move breaks the required affinity of a pod that an earlier command moves.
    /// Drains run side by side, so that other pod may not have been scheduled yet.
    pub(super) fn pod_that_breaks_affinity(&mut self, moved: &[PodBinding<'a>]) -> Option<&'a Pod> {
        if self.moved_with_affinity.is_empty() {
            return None;
        }
        let cluster = &self.situation.cluster;
        for PodBinding { pod, .. } in moved {
            for group_index in &cluster.topology_groups().rules_of(pod.pod_group).counted_in {
                for dependent in self.moved_with_affinity.get(group_index).into_iter().flatten() {
                    let is_moving_too =
                        self.topology.is_leaving(&cluster.nodes()[dependent.node_index]);
                    if !is_moving_too && !self.topology.is_affinity_met(*dependent, &self.pools) {
                        return Some(pod);
                    }
                }
            }
        }
        None
    }
}
