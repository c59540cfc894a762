//! What else Karpenter may do in place of a consolidation, where its order of the nodes is not known.
//!
//! Only first moves are weighed so. Later ones also depend on where kube-scheduler has put the pods.

use super::underutilized::{Consolidator, REASON};
use crate::cluster::{Node, Text};
use crate::karpenter::Behaviour;
use crate::rules::{Doubt, MOST_MERGED, Proposal};

/// How many of the nodes that tie with one are simulated too.
const MOST_RIVALS: usize = 5;

impl<'a> Consolidator<'_, 'a, '_> {
    /// With the nodes that may go in place of its own. A merge that only another order finds is in doubt.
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
            let other = self.consolidation.first_n(self.picker.scheduler(), &other_list);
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

    /// Returns the nodes that may go in place of its own.
    pub(super) fn weigh_single(&mut self, proposal: &mut Proposal<'a>) -> Vec<Text> {
        let (situation, node) = (self.picker.situation, proposal.results.nodes[0]);
        if node.pool.is_some_and(|pool| self.has_moved[pool]) {
            return Vec::new();
        }
        let rank = self.ranks[node.index];
        let later = self.ranked.iter().skip(rank.place.map_or(0, |place| place.number));
        let tied = later.take_while(|other| {
            situation.consolidation_order(other) == situation.consolidation_order(node)
                && self.ranks[other.index].tier == rank.tier
        });
        let rivals =
            Vec::from_iter(tied.filter(|it| it.pool == node.pool).take(MOST_RIVALS).copied());
        let mut ties = Vec::new();
        for rival in rivals {
            if self.is_free(rival)
                && let Ok(other) = self.consolidation.alone(self.picker.scheduler(), rival)
            {
                ties.extend(self.consolidation.weigh_tie(proposal, Some(&other), rival));
            }
        }
        self.weigh_other_pools(proposal);
        self.weigh_unknown_nodes(proposal);
        names(ties)
    }

    /// The pools take their turns in a random order. That matters where this move would change another pool's first.
    fn weigh_other_pools(&mut self, proposal: &mut Proposal<'a>) {
        let (situation, own) = (self.picker.situation, proposal.results.nodes[0].pool);
        if let Some(rival) = own.and_then(|pool| self.contested_by[pool]) {
            return proposal.cast_doubt(Doubt::PoolOrder { node: rival.name.clone() });
        }
        if self.has_moved.contains(&true) || !situation.karpenter.does(Behaviour::PoolsTakeTurns) {
            return;
        }
        let tier = self.ranks[proposal.results.nodes[0].index].tier;
        let (mut tries_left, mut firsts) = (vec![MOST_RIVALS; self.has_moved.len()], Vec::new());
        let slots = self.picker.ledger.slots(&REASON);
        for node in self.ranked.clone() {
            let Some(pool) = node.pool.filter(|it| Some(*it) != own && tries_left[*it] > 0) else {
                continue;
            };
            if self.ranks[node.index].tier != tier
                || !slots.has_one_for(node)
                || !self.is_free(node)
            {
                continue;
            }
            tries_left[pool] -= 1;
            if let Ok(first) = self.consolidation.alone(self.picker.scheduler(), node) {
                firsts.push((pool, node, first.outcome(situation)));
                tries_left[pool] = 0;
            }
        }
        let scheduler = self.picker.scheduler();
        let launches = self.consolidation.command(scheduler, proposal).launches;
        let undo = scheduler.commit(&proposal.results, &launches);
        for (pool, node, before) in firsts {
            let after = self.consolidation.alone(scheduler, node).ok();
            if after.map(|it| it.outcome(situation)) != Some(before) {
                self.contested_by[pool] = Some(proposal.results.nodes[0]);
                proposal.cast_doubt(Doubt::PoolOrder { node: node.name.clone() });
            }
        }
        scheduler.roll_back(undo);
    }

    /// Karpenter may first take a node of the same pool whose move cannot be worked out.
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
