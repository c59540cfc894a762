//! The order in which Karpenter tries consolidations: several nodes at once, and then one at a time.
//!
//! It starts over after each command. A node that has failed alone keeps failing, since room only
//! shrinks, so here each gets one turn alone, and only the search for several is repeated.

use super::decision::{Consolidation, Proposal};
use crate::cluster::Node;
use crate::karpenter::Behaviour;
use crate::rules::{Doubt, Scheduler, Situation, Slots};

/// As many nodes as Karpenter's search looks at.
pub(crate) const MOST_MERGED: usize = 101;

/// After so many searches in a row that come to nothing, only single nodes are tried. Karpenter
/// needs five minutes for as many rounds, and by then the pods have landed in ways that no one knows.
const MOST_FRUITLESS_SEARCHES: usize = 20;

/// A merge that is refused takes its nodes out of the list, and so counts for more.
const COST_OF_A_REFUSAL: usize = 5;

/// How many other orders of the nodes that tie are tried.
const MOST_TIE_ORDERS: usize = 6;

/// Who says which nodes may go, and takes the commands.
pub(crate) trait Judge<'a> {
    type Error;

    /// Looks for a merge among the nodes that are free to go, and takes it if it may.
    fn merge(&mut self) -> Result<Merge, Self::Error>;

    /// Gives a node its turn alone. It is true if the node goes.
    fn take_turn(&mut self, node: &'a Node) -> Result<bool, Self::Error>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merge {
    Taken,
    /// One of its nodes may not go so, and is out of the list from now on.
    Refused,
    NotFound,
    /// The list is too short, or is the one in which the last search found nothing.
    Unchanged,
}

/// `turns` is from [`in_turns`].
pub(crate) fn search<'a, J: Judge<'a>>(judge: &mut J, turns: &[&'a Node]) -> Result<(), J::Error> {
    let mut fruitless = 0;
    let mut merge_all = |judge: &mut J| {
        while fruitless < MOST_FRUITLESS_SEARCHES {
            match judge.merge()? {
                Merge::Taken => fruitless = 0,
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
    merge_all(judge)?;
    for node in turns {
        if judge.take_turn(node)? {
            merge_all(judge)?;
        }
    }
    Ok(())
}

/// Karpenter's list for a merge: the nodes of all pools that are free to go, as far as each budget allows.
pub(crate) fn merge_list<'a>(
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

/// Each pool offers its best node that is left, in turn. `tier` keeps nodes apart that a score or
/// the controller has put first. Karpenter's own order of the pools is random.
pub(crate) fn in_turns<'a, T: PartialEq>(
    situation: &Situation,
    ranked: &[&'a Node],
    tier: impl Fn(&Node) -> T,
) -> Vec<&'a Node> {
    if !situation.karpenter.does(Behaviour::PoolsTakeTurns) {
        return ranked.into();
    }
    let mut turns = Vec::new();
    for alike in ranked.chunk_by(|a, b| tier(a) == tier(b)) {
        let mut taken = vec![0; situation.cluster.pools().len()];
        let round = |node: &&'a Node| {
            let Some(pool) = node.pool else { return (0, *node) };
            taken[pool] += 1;
            (taken[pool], *node)
        };
        let mut rounds = Vec::from_iter(alike.iter().map(round));
        rounds.sort_by_key(|(round, _)| *round);
        turns.extend(rounds.into_iter().map(|(_, node)| node));
    }
    turns
}

impl<'a> Consolidation<'a> {
    /// Karpenter's `firstNConsolidationOption`. It tries only the beginnings of the list, by
    /// bisection, so it misses a merge of three where the first two save nothing.
    pub(crate) fn first_n(
        &self,
        scheduler: &mut Scheduler<'a>,
        list: &[&'a Node],
    ) -> Option<Proposal<'a>> {
        let (mut low, mut high) = (1, list.len().min(MOST_MERGED).checked_sub(1)?);
        let mut best = None;
        while low <= high {
            let middle = low.midpoint(high);
            let nodes = &list[..=middle];
            let may_fit = nodes.iter().all(|it| self.check(scheduler, it).is_ok());
            match may_fit.then(|| self.compute(scheduler, nodes)) {
                Some(Ok(proposal)) => (best, low) = (Some(proposal), middle + 1),
                _ => high = middle - 1,
            }
        }
        best
    }

    /// Other orders that Karpenter's sort may leave of a ranked list. Nodes of one price and weight tie.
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

    /// Holds a proposal against the one that another order of the ties leads to. It returns the
    /// nodes that may go instead to the same effect, and puts it in doubt if the effect differs.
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
                others.filter(|node| own.iter().all(|each| each.index != node.index)).collect()
            }
            _ => {
                proposal.cast_doubt(Doubt::Tie { node: rival.name.clone() });
                Vec::new()
            }
        }
    }
}
