//! The order in which Karpenter tries consolidations: several nodes at once, which is a merge, and
//! then one at a time.
//!
//! Karpenter starts over after each command. Invariant: commands only use up free capacity, so a
//! node that has failed alone keeps failing. Each node is therefore tried alone once, and only the
//! search for a merge is repeated.

use super::decision::{Consolidation, Proposal};
use crate::cluster::Node;
use crate::karpenter::Behaviour;
use crate::rules::{Doubt, Scheduler, Situation, Slots};

/// The most nodes that Karpenter's multi-node consolidation looks at.
pub(crate) const MOST_MERGED: usize = 101;

/// After so many searches in a row that come to nothing, only single nodes are tried. Karpenter
/// needs five minutes for as many rounds, and by then the pods have landed in ways that no one
/// knows.
const MOST_FRUITLESS_SEARCHES: usize = 20;

/// A refused merge counts as so many fruitless searches, because it also takes its nodes out of the
/// list.
const COST_OF_A_REFUSAL: usize = 5;

/// How many other orders of the nodes that tie are tried.
const MOST_TIE_ORDERS: usize = 6;

/// The caller's side of [`search`]. It knows which nodes may go, and it commits the commands.
pub(crate) trait ConsolidationMethods<'a> {
    type Error;

    /// Looks for a merge among the nodes that are free to go, and commits it if nothing objects.
    fn try_multi_node(&mut self) -> Result<Merge, Self::Error>;

    /// Tries to consolidate one node alone, and returns true if it goes.
    fn try_single_node(&mut self, node: &'a Node) -> Result<bool, Self::Error>;
}

/// The outcome of one search for a merge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merge {
    /// A merge was found and committed.
    Committed,
    /// A merge was found, and one of its nodes may not go. That node is out of the list from now
    /// on.
    Refused,
    /// No merge in the list saves anything.
    NotFound,
    /// The list is too short, or is the one in which the last search found nothing.
    Unchanged,
}

/// Tries each candidate alone, and looks for merges at the start and after each node that goes. The
/// candidates are in the order of [`interleave_by_pool`].
pub(crate) fn search<'a, J: ConsolidationMethods<'a>>(
    consolidator: &mut J,
    candidates: &[&'a Node],
) -> Result<(), J::Error> {
    let mut fruitless = 0;
    let mut merge_all = |consolidator: &mut J| {
        while fruitless < MOST_FRUITLESS_SEARCHES {
            match consolidator.try_multi_node()? {
                Merge::Committed => fruitless = 0,
                Merge::Refused => fruitless += COST_OF_A_REFUSAL,
                Merge::Unchanged => break,
                Merge::NotFound => {
                    fruitless += 1;
                    break;
                }
            }
        }
        Ok(())
    };
    merge_all(consolidator)?;
    for node in candidates {
        if consolidator.try_single_node(node)? {
            merge_all(consolidator)?;
        }
    }
    Ok(())
}

/// Returns Karpenter's candidates for a merge: the nodes of all pools that are free to go, as far
/// as each budget allows.
pub(crate) fn multi_node_candidates<'a>(
    ranked: &[&'a Node],
    mut slots: Slots,
    mut is_free: impl FnMut(&'a Node) -> bool,
) -> Vec<&'a Node> {
    let mut list = Vec::new();
    for &node in ranked {
        if slots.has_one_for(node) && is_free(node) {
            slots.take(node);
            list.push(node);
            if list.len() == MOST_MERGED {
                break;
            }
        }
    }
    list
}

/// Orders the candidates for single-node consolidation: the best node of each pool, then the second
/// best of each, and so on. Karpenter's own order of the pools is random.
///
/// Nodes are interleaved only within a `tier`, so that those stay first which a score or the
/// controller has put first.
pub(crate) fn interleave_by_pool<'a, T: PartialEq>(
    situation: &Situation,
    ranked: &[&'a Node],
    tier: impl Fn(&Node) -> T,
) -> Vec<&'a Node> {
    if !situation.karpenter.does(Behaviour::PoolsTakeTurns) {
        return ranked.into();
    }
    let mut interleaved = Vec::new();
    for same_tier in ranked.chunk_by(|a, b| tier(a) == tier(b)) {
        let mut taken = situation.cluster.per_pool(0);
        let round = |node: &&'a Node| {
            let Some(pool) = node.pool else { return (0, *node) };
            taken[pool] += 1;
            (taken[pool], *node)
        };
        let mut rounds = Vec::from_iter(same_tier.iter().map(round));
        rounds.sort_by_key(|(round, _)| *round);
        interleaved.extend(rounds.into_iter().map(|(_, node)| node));
    }
    interleaved
}

impl<'a> Consolidation<'a> {
    /// Karpenter's `firstNConsolidationOption`: finds a long prefix of the list that can be merged.
    /// It bisects, and so misses a merge of three where the first two save nothing.
    pub(crate) fn first_n_consolidation_option(
        &self,
        scheduler: &mut Scheduler<'a>,
        list: &[&'a Node],
    ) -> Option<Proposal<'a>> {
        // The bounds are on the index of the last node of the prefix, which has at least two.
        let (mut low, mut high) = (1, list.len().min(MOST_MERGED).checked_sub(1)?);
        let mut best = None;
        while low <= high {
            let middle = low.midpoint(high);
            let nodes = &list[..=middle];
            let may_fit = nodes.iter().all(|node| self.check(scheduler, node).is_ok());
            if may_fit && let Ok(proposal) = self.compute_consolidation(scheduler, nodes) {
                best = Some(proposal);
                low = middle + 1;
            } else {
                high = middle - 1;
            }
        }
        best
    }

    /// Returns some other orders that Karpenter's unstable sort may leave of a ranked list. Nodes
    /// tie if they have the same sort key and are alike. Each run of them is rotated, and reversed.
    pub(crate) fn tie_orders(
        &self,
        ranked: &[&'a Node],
        is_alike: impl Fn(&Node, &Node) -> bool,
    ) -> Vec<Vec<&'a Node>> {
        let key = |node: &Node| self.situation.consolidation_order(node);
        let ties = || ranked.chunk_by(|a, b| key(a) == key(b) && is_alike(a, b));
        let mut orders: Vec<Vec<&Node>> = Vec::new();
        let widest = ties().map(<[_]>::len).max().unwrap_or(0);
        for step in 0..widest.min(MOST_TIE_ORDERS / 2) {
            for is_reversed in [false, true] {
                let mut order = Vec::with_capacity(ranked.len());
                for tied in ties() {
                    let start = order.len();
                    order.extend(tied);
                    order[start..].rotate_left(step % tied.len());
                    if is_reversed {
                        order[start..].reverse();
                    }
                }
                if order.iter().zip(ranked).any(|(a, b): (&&Node, _)| a.index != b.index) {
                    orders.push(order);
                }
            }
        }
        orders
    }

    /// Compares a proposal with the one that another order of the ties leads to. If the effect is
    /// the same, it returns the nodes that may go instead. If not, it puts the proposal in doubt.
    pub(crate) fn weigh_tie(
        &self,
        proposal: &mut Proposal<'a>,
        other: Option<&Proposal<'a>>,
        rival: &Node,
    ) -> Vec<&'a Node> {
        let own = &proposal.results.nodes;
        match other {
            Some(other) if other.outcome(self.situation) == proposal.outcome(self.situation) => {
                let others = other.results.nodes.iter().copied();
                others
                    .filter(|node| own.iter().all(|proposed| proposed.index != node.index))
                    .collect()
            }
            _ => {
                proposal.cast_doubt(Doubt::Tie { node: rival.name.clone() });
                Vec::new()
            }
        }
    }
}
