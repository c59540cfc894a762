//! Karpenter's search on one state of the cluster, with some blockers or all of them lifted.

use std::sync::Arc;

use super::outcome::sort_and_dedup;
use super::{Hindrance, Settling};
use crate::cluster::{ConsolidationPolicy, Node, Reason};
use crate::plan::{Halt, Inquiry};
use crate::rules::{
    Absence, Blocker, Command, Consolidation, Goal, Judge, Merge, Proposal, Results, Situation,
    Slots, Undo, in_turns, merge_list, search,
};

pub(super) struct Round<'r, 'a, 'p> {
    pub(super) inquiry: Inquiry<'a, 'p>,
    pub(super) situation: &'a Situation,
    pub(super) settling: &'r Settling<'r>,
    pub(super) consolidation: Consolidation<'a>,
    pub(super) slots: Slots,
    /// The nodes that could be consolidated if nothing held them, in Karpenter's order.
    pub(super) ranked: Vec<&'a Node>,
    /// For each node, like the next two: what is known to hold it, in the order of their keys.
    pub(super) hindrances: Vec<Vec<Hindrance>>,
    pub(super) is_gone: Vec<bool>,
    is_empty: Vec<bool>,
    /// The list for a merge in which the search with nothing lifted has last found none.
    pub(super) fruitless: Vec<usize>,
}

/// The hindrances that a search passes over.
#[derive(Clone, Copy)]
pub(super) enum Lifted<'l, 'a> {
    Nothing,
    /// With the nodes that they hold. No other node gets a turn alone, since each has had one.
    These(&'l [Hindrance], &'l [&'a Node]),
    All,
}

/// What a search has done, until [`Round::take_back`].
#[derive(Default)]
pub(super) struct Taken<'a> {
    pub(super) commands: Vec<Command>,
    undo: Vec<Undo<'a>>,
    nodes: Vec<usize>,
}

struct Search<'s, 'r, 'a, 'p> {
    round: &'s mut Round<'r, 'a, 'p>,
    lifted: Lifted<'s, 'a>,
    taken: Taken<'a>,
    /// The nodes that a veto has kept out of a command.
    refused: foldhash::HashSet<usize>,
    fruitless: Vec<usize>,
}

impl<'r, 'a, 'p> Round<'r, 'a, 'p> {
    pub(super) fn new(mut inquiry: Inquiry<'a, 'p>, settling: &'r Settling<'r>) -> Self {
        let situation = inquiry.situation();
        let nodes = situation.cluster.nodes().len();
        inquiry.scheduler().ignore_consolidate_after();
        let mut round = Self {
            slots: inquiry.slots(&Reason::Underutilized),
            inquiry,
            situation,
            settling,
            consolidation: Consolidation::new(situation),
            ranked: Vec::new(),
            hindrances: vec![Vec::new(); nodes],
            is_gone: vec![false; nodes],
            is_empty: vec![false; nodes],
            fruitless: Vec::new(),
        };
        for node in situation.staying() {
            let may_go = matches!(
                situation.may_be_underutilized(node),
                Ok(()) | Err(Absence::IsEmpty | Absence::OnlyWhenEmpty | Absence::ConsolidationOff)
            );
            let pool = situation.cluster.pool_of(node);
            let Some(pool) = pool.filter(|_| may_go && situation.cluster.knows_pods()) else {
                continue;
            };
            let (is_empty, of_pool) =
                (situation.has_no_pod_to_move(node), &mut round.hindrances[node.index]);
            if pool.consolidate_after.is_none() {
                of_pool.push(Hindrance::ConsolidationOff(pool.name.clone()));
            }
            if pool.consolidation_policy == ConsolidationPolicy::WhenEmpty && !is_empty {
                of_pool.push(Hindrance::OnlyWhenEmpty(pool.name.clone()));
            }
            round.is_empty[node.index] = is_empty;
            let blockers = round.inquiry.blockers(node, &round.reason(node));
            round.note(node, blockers);
            round.ranked.push(node);
        }
        round.ranked.sort_by(|a, b| situation.order(&Reason::Underutilized, a, b));
        round
    }

    pub(super) fn reason(&self, node: &Node) -> Reason {
        if self.is_empty[node.index] { Reason::Empty } else { Reason::Underutilized }
    }

    pub(super) fn note(&mut self, node: &Node, blockers: Vec<Blocker>) {
        let known = &mut self.hindrances[node.index];
        if blockers.iter().any(|each| matches!(each, Blocker::PodDoNotDisrupt { .. })) {
            known
                .extend(self.situation.pdbs_behind_holds(node).into_iter().map(Hindrance::Blocker));
        }
        known.extend(blockers.into_iter().map(Hindrance::Blocker));
        sort_and_dedup(known);
    }

    /// A veto that ends by itself is only a wait for a node that is yet to be launched.
    pub(super) fn objections(
        &mut self,
        node: &'a Node,
        command: Option<&Arc<Command>>,
    ) -> Result<Vec<Blocker>, Halt> {
        let mut blockers = self.inquiry.objections(node, &self.reason(node), command)?;
        blockers.retain(|each| each.until().is_none() || !self.settling.is_launched(node));
        Ok(blockers)
    }

    /// What Karpenter would do with this node alone, if nothing held it.
    pub(super) fn alone(&mut self, node: &'a Node) -> Option<(Results<'a>, Command)> {
        let scheduler = self.inquiry.scheduler();
        if self.is_empty[node.index] && !scheduler.has_incoming(node) {
            let command = Command::deleting(Reason::Empty, &[node], self.situation.price(node));
            return Some((scheduler.schedule(&[node], Goal::Provision, 0), command));
        }
        let proposal = self.consolidation.alone(scheduler, node).ok()?;
        Some(self.command(proposal))
    }

    pub(super) fn command(&mut self, proposal: Proposal<'a>) -> (Results<'a>, Command) {
        let command = self.consolidation.command(self.inquiry.scheduler(), &proposal);
        (proposal.results, command)
    }

    pub(super) fn commit(&mut self, results: &Results<'a>, command: &Command) -> Undo<'a> {
        results.nodes.iter().for_each(|node| self.is_gone[node.index] = true);
        self.inquiry.scheduler().commit(results, &command.launches)
    }

    pub(super) fn search(&mut self, lifted: Lifted<'_, 'a>) -> Result<Taken<'a>, Halt> {
        let nodes = match lifted {
            Lifted::These(_, held) => held.into(),
            Lifted::Nothing | Lifted::All => self.ranked.clone(),
        };
        let (empty, others): (Vec<_>, Vec<_>) =
            nodes.iter().partition(|it| self.is_empty[it.index]);
        let turns = in_turns(self.situation, &others, |_| ());
        let fruitless = self.fruitless.clone();
        let mut judge = Search {
            round: self,
            lifted,
            taken: Taken::default(),
            refused: <_>::default(),
            fruitless,
        };
        for node in empty {
            judge.take_turn(node)?;
        }
        search(&mut judge, &turns)?;
        let Search { taken, fruitless, .. } = judge;
        if let Lifted::Nothing = lifted {
            self.fruitless = fruitless;
        }
        Ok(taken)
    }

    pub(super) fn take_back(&mut self, taken: Taken<'a>) {
        taken.nodes.into_iter().for_each(|node| self.is_gone[node] = false);
        taken.undo.into_iter().rev().for_each(|undo| self.inquiry.scheduler().roll_back(undo));
    }
}

impl Lifted<'_, '_> {
    /// A node that only some of several hold stays, since its saving is told under those.
    fn frees(self, hindrances: &[Hindrance]) -> bool {
        let keys = hindrances.iter().map(Hindrance::key);
        match self {
            _ if hindrances.is_empty() => true,
            Self::Nothing => false,
            Self::These(lifted, _) => keys.eq(lifted.iter().map(Hindrance::key)),
            Self::All => true,
        }
    }

    fn covers(self, key: (&str, &str)) -> bool {
        match self {
            Self::Nothing => false,
            Self::These(lifted, _) => lifted.iter().any(|each| each.key() == key),
            Self::All => true,
        }
    }
}

impl<'a> Search<'_, '_, 'a, '_> {
    fn is_free(&self, node: &Node) -> bool {
        !self.round.is_gone[node.index]
            && self.lifted.frees(&self.round.hindrances[node.index])
            && !self.refused.contains(&node.index)
    }

    /// It is true unless a veto is against it.
    fn take(&mut self, results: &Results<'a>, command: Command) -> Result<bool, Halt> {
        let (command, refused_before) = (Arc::new(command), self.refused.len());
        for &node in &results.nodes {
            let mut objections = self.round.objections(node, Some(&command))?;
            objections.retain(|each| !self.lifted.covers((each.kind(), each.by())));
            if !objections.is_empty() {
                self.refused.insert(node.index);
            }
            if let Lifted::Nothing = self.lifted {
                self.round.note(node, objections);
            }
        }
        if self.refused.len() > refused_before {
            return Ok(false);
        }
        self.taken.undo.push(self.round.commit(results, &command));
        self.taken.nodes.extend(results.nodes.iter().map(|node| node.index));
        self.taken.commands.push(Arc::unwrap_or_clone(command));
        Ok(true)
    }
}

impl<'a> Judge<'a> for Search<'_, '_, 'a, '_> {
    type Error = Halt;

    fn merge(&mut self) -> Result<Merge, Halt> {
        // A budget that allows no node at all is among the hindrances, and so binds no node that is free.
        let slots = self.round.slots.without_closed();
        let list = merge_list(&self.round.ranked, slots, |node| {
            !self.round.is_empty[node.index] && self.is_free(node)
        });
        let places = Vec::from_iter(list.iter().map(|node| node.index));
        if list.len() < 2 || places == self.fruitless {
            return Ok(Merge::Unchanged);
        }
        let round = &mut *self.round;
        let Some(proposal) = round.consolidation.first_n(round.inquiry.scheduler(), &list) else {
            self.fruitless = places;
            return Ok(Merge::NotFound);
        };
        let (results, command) = round.command(proposal);
        Ok(if self.take(&results, command)? { Merge::Taken } else { Merge::Refused })
    }

    fn take_turn(&mut self, node: &'a Node) -> Result<bool, Halt> {
        if !self.is_free(node) {
            return Ok(false);
        }
        match self.round.alone(node) {
            Some((results, command)) => self.take(&results, command),
            None => Ok(false),
        }
    }
}
