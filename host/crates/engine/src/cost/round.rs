//! Karpenter's search on one state of the cluster, with some blockers or all of them lifted.

use std::sync::Arc;

use super::outcome::sort_and_dedup;
use super::{Hindrance, Projection};
use crate::cluster::{ConsolidationPolicy, Node, NodeIndex, PerNode, Reason};
use crate::plan::{Halt, Inquiry};
use crate::rules::{
    Absence, Blocker, Command, Consolidation, ConsolidationMethods, Goal, Merge, Proposal, Results,
    Situation, Slots, Undo, interleave_by_pool, multi_node_candidates, search,
};

/// One state of the cluster, on which searches are run and rolled back.
pub(super) struct Round<'r, 'a, 'p> {
    pub(super) inquiry: Inquiry<'a, 'p>,
    pub(super) situation: &'a Situation,
    pub(super) projection: &'r Projection<'r>,
    pub(super) consolidation: Consolidation<'a>,
    pub(super) slots: Slots,
    /// The nodes that could be consolidated if nothing held them, in Karpenter's order.
    pub(super) ranked: Vec<&'a Node>,
    /// For each node, what is known to hold it, in the order of the hindrances' keys.
    pub(super) hindrances: PerNode<Vec<Hindrance>>,
    /// For each node, whether a committed command removes it.
    pub(super) is_gone: PerNode<bool>,
    /// For each node, whether it has no pod to move.
    is_empty: PerNode<bool>,
    /// The indexes of the nodes among which the search with nothing lifted has last found no merge.
    pub(super) fruitless: Vec<NodeIndex>,
}

/// The hindrances that a search passes over.
#[derive(Clone, Copy)]
pub(super) enum Lifted<'l, 'a> {
    Nothing,
    /// These hindrances, and the nodes that they hold. No other node is tried alone, since each has
    /// been already.
    These(&'l [Hindrance], &'l [&'a Node]),
    All,
}

/// What a search has committed, which [`Round::roll_back`] undoes.
#[derive(Default)]
pub(super) struct Committed<'a> {
    pub(super) commands: Vec<Command>,
    undo: Vec<Undo<'a>>,
    nodes: Vec<NodeIndex>,
}

/// One run of Karpenter's search.
struct Search<'s, 'r, 'a, 'p> {
    round: &'s mut Round<'r, 'a, 'p>,
    lifted: Lifted<'s, 'a>,
    committed: Committed<'a>,
    /// The nodes that a veto has kept out of a command.
    refused: foldhash::HashSet<NodeIndex>,
    fruitless: Vec<NodeIndex>,
}

impl<'r, 'a, 'p> Round<'r, 'a, 'p> {
    pub(super) fn new(
        mut inquiry: Inquiry<'a, 'p>,
        projection: &'r Projection<'r>,
    ) -> Result<Self, Halt> {
        let situation = inquiry.situation();
        inquiry.scheduler().ignore_consolidate_after();
        let mut round = Self {
            slots: inquiry.slots(&Reason::Underutilized),
            inquiry,
            situation,
            projection,
            consolidation: Consolidation::new(situation),
            ranked: Vec::new(),
            hindrances: situation.cluster.per_node(Vec::new()),
            is_gone: situation.cluster.per_node(false),
            is_empty: situation.cluster.per_node(false),
            fruitless: Vec::new(),
        };
        for node in situation.staying() {
            let may_go = matches!(
                situation.may_be_underutilized(node),
                Ok(()) | Err(Absence::IsEmpty | Absence::OnlyWhenEmpty | Absence::ConsolidationOff)
            );
            if !may_go || !situation.cluster.knows_pods() {
                continue;
            }
            let Some(pool) = situation.cluster.pool_of(node) else { continue };
            let (is_empty, of_pool) =
                (situation.has_no_pod_to_move(node), &mut round.hindrances[node.index]);
            if pool.consolidate_after.is_none() {
                of_pool.push(Hindrance::ConsolidationOff(pool.name.clone()));
            }
            if pool.consolidation_policy == ConsolidationPolicy::WhenEmpty && !is_empty {
                of_pool.push(Hindrance::OnlyWhenEmpty(pool.name.clone()));
            }
            round.is_empty[node.index] = is_empty;
            let blockers = round.inquiry.blockers(node, &round.reason(node))?;
            round.note(node, blockers);
            round.ranked.push(node);
        }
        round.ranked.sort_by(|a, b| situation.order(&Reason::Underutilized, a, b));
        Ok(round)
    }

    pub(super) fn reason(&self, node: &Node) -> Reason {
        if self.is_empty[node.index] { Reason::Empty } else { Reason::Underutilized }
    }

    /// Records blockers of a node. A PDB behind a pod's `do-not-disrupt` is added too, since
    /// lifting the annotation alone would not free the node.
    pub(super) fn note(&mut self, node: &Node, blockers: Vec<Blocker>) {
        let known = &mut self.hindrances[node.index];
        if blockers.iter().any(|blocker| matches!(blocker, Blocker::PodDoNotDisrupt { .. })) {
            known
                .extend(self.situation.pdbs_behind_holds(node).into_iter().map(Hindrance::Blocker));
        }
        known.extend(blockers.into_iter().map(Hindrance::Blocker));
        sort_and_dedup(known);
    }

    /// Asks the plugins' vetoes about a node. For a node that is yet to be launched, a veto that
    /// ends by itself is only a wait, and does not count.
    pub(super) fn objections(
        &mut self,
        node: &'a Node,
        command: Option<&Arc<Command>>,
    ) -> Result<Vec<Blocker>, Halt> {
        let mut blockers = self.inquiry.objections(node, &self.reason(node), command)?;
        blockers.retain(|blocker| blocker.until().is_none() || !self.projection.is_launched(node));
        Ok(blockers)
    }

    /// Returns what Karpenter would do with this node alone, if nothing held it.
    pub(super) fn single_node(&mut self, node: &'a Node) -> Option<(Results<'a>, Command)> {
        let scheduler = self.inquiry.scheduler();
        if self.is_empty[node.index] && !scheduler.has_incoming(node) {
            let command = Command::deleting(Reason::Empty, &[node], self.situation.price(node));
            return Some((scheduler.schedule(&[node], Goal::Provision, 0), command));
        }
        let proposal = self.consolidation.single_node(scheduler, node).ok()?;
        Some(self.command(proposal))
    }

    pub(super) fn command(&mut self, proposal: Proposal<'a>) -> (Results<'a>, Command) {
        let command = self.consolidation.command(self.inquiry.scheduler(), &proposal);
        (proposal.results, command)
    }

    pub(super) fn commit(&mut self, results: &Results<'a>, command: &Command) -> Undo<'a> {
        for node in &results.nodes {
            self.is_gone[node.index] = true;
        }
        self.inquiry.scheduler().commit(results, &command.launches)
    }

    /// Runs Karpenter's search to its end, with the empty nodes first, and commits what it finds.
    pub(super) fn search(&mut self, lifted: Lifted<'_, 'a>) -> Result<Committed<'a>, Halt> {
        let nodes = match lifted {
            Lifted::These(_, held) => held.into(),
            Lifted::Nothing | Lifted::All => self.ranked.clone(),
        };
        let (empty, others): (Vec<_>, Vec<_>) =
            nodes.iter().partition(|node| self.is_empty[node.index]);
        let candidates = interleave_by_pool(self.situation, &others, |_| ());
        let fruitless = self.fruitless.clone();
        let mut consolidator = Search {
            round: self,
            lifted,
            committed: Committed::default(),
            refused: <_>::default(),
            fruitless,
        };
        for node in empty {
            consolidator.try_single_node(node)?;
        }
        search(&mut consolidator, &candidates)?;
        let Search { committed, fruitless, .. } = consolidator;
        if let Lifted::Nothing = lifted {
            self.fruitless = fruitless;
        }
        Ok(committed)
    }

    pub(super) fn roll_back(&mut self, committed: Committed<'a>) {
        for node_index in committed.nodes {
            self.is_gone[node_index] = false;
        }
        for undo in committed.undo.into_iter().rev() {
            self.inquiry.scheduler().roll_back(undo);
        }
    }
}

impl Lifted<'_, '_> {
    /// Whether a node with these hindrances may go. A node that only some of the lifted ones hold
    /// stays, since its saving is reported under those.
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
            Self::These(lifted, _) => lifted.iter().any(|hindrance| hindrance.key() == key),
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

    /// Commits a command and returns true, unless a veto is against one of its nodes.
    fn try_commit(&mut self, results: &Results<'a>, command: Command) -> Result<bool, Halt> {
        let (command, refused_before) = (Arc::new(command), self.refused.len());
        for &node in &results.nodes {
            let mut objections = self.round.objections(node, Some(&command))?;
            objections.retain(|blocker| !self.lifted.covers((blocker.kind(), blocker.by())));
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
        self.committed.undo.push(self.round.commit(results, &command));
        self.committed.nodes.extend(results.nodes.iter().map(|node| node.index));
        self.committed.commands.push(Arc::unwrap_or_clone(command));
        Ok(true)
    }
}

impl<'a> ConsolidationMethods<'a> for Search<'_, '_, 'a, '_> {
    type Error = Halt;

    fn try_multi_node(&mut self) -> Result<Merge, Halt> {
        // A budget that allows no node at all is among the hindrances, and so binds no node that is
        // free.
        let slots = self.round.slots.without_closed();
        let list = multi_node_candidates(&self.round.ranked, slots, |node| {
            !self.round.is_empty[node.index] && self.is_free(node)
        });
        let node_indexes = Vec::from_iter(list.iter().map(|node| node.index));
        if list.len() < 2 || node_indexes == self.fruitless {
            return Ok(Merge::Unchanged);
        }
        let round = &mut *self.round;
        let Some(proposal) =
            round.consolidation.first_n_consolidation_option(round.inquiry.scheduler(), &list)
        else {
            self.fruitless = node_indexes;
            return Ok(Merge::NotFound);
        };
        let (results, command) = round.command(proposal);
        Ok(if self.try_commit(&results, command)? { Merge::Committed } else { Merge::Refused })
    }

    fn try_single_node(&mut self, node: &'a Node) -> Result<bool, Halt> {
        if !self.is_free(node) {
            return Ok(false);
        }
        match self.round.single_node(node) {
            Some((results, command)) => self.try_commit(&results, command),
            None => Ok(false),
        }
    }
}
