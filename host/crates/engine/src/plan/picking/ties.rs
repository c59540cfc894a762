//! What else Karpenter may do instead of a consolidation, where its order of the nodes is not
//! known.
//!
//! Karpenter's sort leaves ties in any order, and it takes the pools in a random order. So the
//! other orders are simulated too, and a move that they change is in doubt. Every simulation here
//! leaves the scheduler as it found it.
//!
//! Only first moves are checked, because later ones also depend on where kube-scheduler has put the
//! pods.

use std::sync::Arc;

use super::underutilized::{Consolidator, REASON};
use crate::cluster::{Node, PoolIndex, Text};
use crate::karpenter::Behaviour;
use crate::plan::Note;
use crate::rules::{Blocker, Command, Doubt, MOST_MERGED, Proposal};

/// How many of the nodes that tie with one are simulated too.
const MOST_RIVALS: usize = 5;

impl<'a> Consolidator<'_, 'a, '_> {
    /// Searches for a merge in the other orders of tied nodes. Returns the merge to make, with the
    /// names of the nodes that may go instead of its own. A merge that only another order finds is
    /// in doubt.
    pub(super) fn weigh_merge(
        &mut self,
        mut found: Option<Proposal<'a>>,
        list: &[&'a Node],
    ) -> Option<(Proposal<'a>, Vec<Text>)> {
        if !self.picker.situation.has_prices() || self.has_moved.contains(&true) {
            return found.map(|proposal| (proposal, Vec::new()));
        }
        let mut free = self.ranked.clone();
        free.retain(|node| self.is_free(node));
        free.truncate(2 * MOST_MERGED);
        let orders = self
            .consolidation
            .tie_orders(&free, |a, b| self.ranks[a.index].tier == self.ranks[b.index].tier);
        let mut ties = Vec::new();
        for order in orders {
            let other_list = self.list(&order);
            let mut pairs = other_list.iter().zip(list);
            let Some((rival, _)) = pairs.find(|(a, b)| a.index != b.index) else { continue };
            let other = self
                .consolidation
                .first_n_consolidation_option(self.picker.scheduler(), &other_list);
            match (&mut found, other) {
                (Some(proposal), other) => {
                    ties.extend(self.consolidation.weigh_tie(proposal, other.as_ref(), rival))
                }
                (None, Some(mut other)) => {
                    other.cast_doubt(Doubt::Tie { node: rival.name.clone() });
                    return Some((other, Vec::new()));
                }
                (None, None) => {}
            }
        }
        let mut proposal = found?;
        self.weigh_unknown_nodes(&mut proposal);
        Some((proposal, names(ties)))
    }

    /// Checks the move of a single node against other orders. Returns the names of the nodes that
    /// may go instead of it.
    pub(super) fn weigh_single(&mut self, proposal: &mut Proposal<'a>) -> Vec<Text> {
        if proposal.results.nodes[0].pool.is_some_and(|pool| self.has_moved[pool]) {
            return Vec::new();
        }
        let ties = self.weigh_own_pool(proposal);
        self.weigh_other_pools(proposal);
        ties
    }

    /// Simulates the nodes of the same pool that tie with the proposal's node in Karpenter's order.
    fn weigh_own_pool(&mut self, proposal: &mut Proposal<'a>) -> Vec<Text> {
        let (situation, node) = (self.picker.situation, proposal.results.nodes[0]);
        let rank = self.ranks[node.index];
        let later = self.ranked.iter().skip(rank.position.map_or(0, |position| position.number));
        let tied = later.take_while(|other| {
            situation.consolidation_order(other) == situation.consolidation_order(node)
                && self.ranks[other.index].tier == rank.tier
        });
        let rivals =
            Vec::from_iter(tied.filter(|other| other.pool == node.pool).take(MOST_RIVALS).copied());
        let mut ties = Vec::new();
        for rival in rivals {
            if self.is_free(rival)
                && let Ok(other) = self.consolidation.single_node(self.picker.scheduler(), rival)
            {
                ties.extend(self.consolidation.weigh_tie(proposal, Some(&other), rival));
            }
        }
        self.weigh_unknown_nodes(proposal);
        names(ties)
    }

    /// The pools take their turns in a random order, so each other pool's first move may come before this one.
    ///
    /// This move is in doubt if one of those would change it. Where it changes one of those, that pool's move is.
    fn weigh_other_pools(&mut self, proposal: &mut Proposal<'a>) {
        let (situation, node) = (self.picker.situation, proposal.results.nodes[0]);
        if let Some(rival) = node.pool.and_then(|pool| self.contested_by[pool]) {
            return proposal.cast_doubt(Doubt::PoolOrder { node: rival.name.clone() });
        }
        if self.has_moved.contains(&true) || !situation.karpenter.does(Behaviour::PoolsTakeTurns) {
            return;
        }
        for (pool, mut first) in self.first_moves_of_other_pools(node) {
            let rival = first.results.nodes[0];
            if self.changes(&first, proposal) {
                proposal.cast_doubt(Doubt::PoolOrder { node: rival.name.clone() });
            }
            if self.changes(proposal, &first) {
                self.contested_by[pool] = Some(node);
            }
            let ties = self.weigh_own_pool(&mut first);
            let command = Command { ties, ..self.command(&first) };
            self.other_first_moves.push((rival, Arc::new(command)));
        }
    }

    /// Returns the first move in each of the other pools, with the index of its pool.
    fn first_moves_of_other_pools(&mut self, own: &Node) -> Vec<(PoolIndex, Proposal<'a>)> {
        let tier = self.ranks[own.index].tier;
        let slots = self.picker.ledger.slots(&REASON);
        // A pool is given up after a few failures, to bound the number of simulations.
        let mut tries_left = self.picker.situation.cluster.per_pool(MOST_RIVALS);
        let mut firsts = Vec::new();
        for node in self.ranked.clone() {
            let Some(pool) = node.pool else { continue };
            if node.pool == own.pool || tries_left[pool] == 0 {
                continue;
            }
            if self.ranks[node.index].tier != tier
                || !slots.has_one_for(node)
                || !self.is_free(node)
            {
                continue;
            }
            tries_left[pool] -= 1;
            if let Ok(first) = self.consolidation.single_node(self.picker.scheduler(), node) {
                firsts.push((pool, first));
                tries_left[pool] = 0;
            }
        }
        firsts
    }

    /// Whether Karpenter would do something else with the node of `second` once it has made `first`.
    fn changes(&mut self, first: &Proposal<'a>, second: &Proposal<'a>) -> bool {
        let situation = self.picker.situation;
        let scheduler = self.picker.scheduler();
        let launches = self.consolidation.command(scheduler, first).launches;
        let undo = scheduler.commit(&first.results, &launches);
        let after = self.consolidation.single_node(scheduler, second.results.nodes[0]).ok();
        scheduler.roll_back(undo);
        after.map(|proposal| proposal.outcome(situation)) != Some(second.outcome(situation))
    }

    /// Adds a note for each other pool's first move that the plan, in its own order of the pools,
    /// does not make.
    pub(super) fn note_other_first_moves(&mut self) {
        for (node, first) in std::mem::take(&mut self.other_first_moves) {
            let plan = &mut self.picker.plans[node.index];
            let is_same =
                |own: &Arc<Command>| own.nodes == first.nodes && own.saving() == first.saving();
            if !plan.command.as_ref().is_some_and(is_same)
                && plan.blockers.iter().all(Blocker::is_a_wait)
            {
                plan.notes.push(Note::MayGoFirst(first));
            }
        }
    }

    /// Casts doubt on a move if its pool has a free node whose own move cannot be worked out, since
    /// Karpenter may take that one first.
    fn weigh_unknown_nodes(&mut self, proposal: &mut Proposal<'a>) {
        let situation = self.picker.situation;
        let pool = proposal.results.nodes[0].pool;
        for node in self.ranked.clone().into_iter().filter(|node| node.pool == pool) {
            let doubt = match self.picker.scheduler().unchecked_pod(node) {
                Some((pod, _)) => {
                    Doubt::UncheckedRival { pod: pod.full_name(), node: node.name.clone() }
                }
                None if situation.price(node).is_none() => {
                    Doubt::Unpriced { node: node.name.clone() }
                }
                None => continue,
            };
            if self.is_free(node) {
                return proposal.cast_doubt(doubt);
            }
        }
    }
}

fn names(nodes: Vec<&Node>) -> Vec<Text> {
    let mut names = Vec::from_iter(nodes.into_iter().map(|node| node.name.clone()));
    names.sort();
    names.dedup();
    names
}
