//! Picks the nodes that Karpenter consolidates, in the order of its search.
//!
//! `rules::search` decides what to try next, and the [`Consolidator`] says whether it may be done.
//! A merge is taken whole or not at all. Each move that is taken is committed to the scheduler at
//! once, so no later move counts on the same capacity.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;

use super::turns::take_budget;
use super::{Candidate, Detail, Picker, Rank};
use crate::cluster::{Node, NodeIndex, PerNode, PerPool, Reason};
use crate::plan::Note;
use crate::plan::explanation::Finding;
use crate::plan::running_plugin::Halt;
use crate::rules::{
    Cause, Command, Consolidation, ConsolidationMethods, Declined, Merge, Obstacle, PodError,
    Proposal, RuledOut, Scheduler, Situation, Slots, interleave_by_pool, multi_node_candidates,
    search,
};

pub(super) const REASON: Reason = Reason::Underutilized;

/// Consolidation, as far as it goes before any candidate has its turn.
pub(super) struct Prepared<'a> {
    candidates: Vec<&'a Node>,
    /// The nodes that fail without a simulation, and are in no list.
    without_fit: Vec<(&'a Node, Declined<'a>)>,
    /// The candidates that fail for as long as nothing is picked, by their node indexes.
    tried: HashMap<NodeIndex, Declined<'a>>,
}

impl<'a> Prepared<'a> {
    fn new(scheduler: &mut Scheduler<'a>, situation: &'a Situation, nodes: Vec<&'a Node>) -> Self {
        let consolidation = Consolidation::new(situation);
        let mut prepared =
            Self { candidates: Vec::new(), without_fit: Vec::new(), tried: <_>::default() };
        for node in nodes {
            match consolidation.check(scheduler, node) {
                // With prices the node stays a candidate, since its position in Karpenter's list
                // matters to the merges of others.
                Err(declined) if !situation.has_prices() => {
                    prepared.without_fit.push((node, declined))
                }
                _ => prepared.candidates.push(node),
            }
        }
        prepared
    }

    /// Simulates each candidate alone, while another thread still judges the other reasons. The
    /// result is valid only if those pick nothing.
    pub(super) fn ahead(
        situation: &'a Situation,
        stop: &AtomicBool,
    ) -> Option<(Scheduler<'a>, Self)> {
        let nodes = Vec::from_iter(
            situation.staying().filter(|node| situation.may_be_underutilized(node).is_ok()),
        );
        if nodes.is_empty() || stop.load(Ordering::Relaxed) {
            return None;
        }
        let mut scheduler = Scheduler::new(situation, |_| false);
        let mut prepared = Self::new(&mut scheduler, situation, nodes);
        let consolidation = Consolidation::new(situation);
        for node in prepared.candidates.iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
            if let Err(declined) = consolidation.single_node(&mut scheduler, node) {
                prepared.tried.insert(node.index, declined);
            }
        }
        Some((scheduler, prepared))
    }
}

/// Judges the consolidations of one plan.
pub(super) struct Consolidator<'r, 'a, 'p> {
    pub(super) picker: &'r mut Picker<'a, 'p>,
    pub(super) consolidation: Consolidation<'a>,
    /// The candidates, sorted by their tiers and then in Karpenter's order.
    pub(super) ranked: Vec<&'a Node>,
    /// The rank of each node, by its index.
    pub(super) ranks: PerNode<Rank>,
    /// For each node, whether it may be in a merge. `None` until that is first asked.
    is_free: PerNode<Option<bool>>,
    tried: HashMap<NodeIndex, Declined<'a>>,
    /// For each node that a veto has kept out of a merge, the nodes of that merge.
    refused_in: HashMap<NodeIndex, Arc<[&'a Node]>>,
    /// The nodes of the last search for a merge, if that found none.
    fruitless: Option<Vec<NodeIndex>>,
    /// For each pool, whether a consolidation has taken a node of it.
    pub(super) has_moved: PerPool<bool>,
    /// For each pool, the node of another whose move has changed its first.
    pub(super) contested_by: PerPool<Option<&'a Node>>,
    /// The moves that Karpenter may make before the plan's first, since it takes the pools in a random order.
    pub(super) other_first_moves: Vec<(&'a Node, Arc<Command>)>,
    /// What the budgets had left before the first move.
    slots: Slots,
    detail: Detail<'r>,
}

impl<'a> Picker<'a, '_> {
    /// Picks for `Underutilized`. Whether that applies to a node depends on the moves before it, so
    /// it is found out at the node's turn.
    pub(super) fn pick_underutilized(
        &mut self,
        ahead: Option<Prepared<'a>>,
        detail: Detail<'_>,
    ) -> Result<(), Halt> {
        let situation = self.situation;
        let followed = self.not_picked().find(|node| self.plugin_calls.trace.follows(node));
        if let Some(node) = followed
            && let Err(absence) = situation.may_be_underutilized(node)
        {
            self.absent(node, &REASON, &absence);
        }
        let nodes = Vec::from_iter(
            self.not_picked().filter(|node| situation.may_be_underutilized(node).is_ok()),
        );
        let slots = self.ledger.slots(&REASON);
        if nodes.iter().all(|node| self.is_settled(node, &slots, detail)) {
            return Ok(());
        }
        let Prepared { candidates, without_fit, tried } =
            ahead.unwrap_or_else(|| Prepared::new(self.scheduler(), situation, nodes));
        let mut ranks = situation.cluster.per_node(Rank::default());
        let mut ranked = Vec::new();
        for (node, rank) in self.queue(&REASON, candidates, |node| node)? {
            ranks[node.index] = rank;
            ranked.push(node);
        }
        let turns = interleave_by_pool(situation, &ranked, |node| ranks[node.index].tier);
        let mut consolidator = Consolidator {
            consolidation: Consolidation::new(situation),
            is_free: situation.cluster.per_node(None),
            ranked,
            ranks,
            tried,
            refused_in: <_>::default(),
            fruitless: None,
            has_moved: situation.cluster.per_pool(false),
            contested_by: situation.cluster.per_pool(None),
            other_first_moves: Vec::new(),
            slots,
            detail,
            picker: self,
        };
        for (node, declined) in without_fit {
            consolidator.note(node, &declined);
        }
        search(&mut consolidator, &turns)?;
        consolidator.note_other_first_moves();
        self.name_last_hosts();
        Ok(())
    }

    /// Whether a node's verdict stands whatever a search for its consolidation finds. It does if the node
    /// has an earlier reason and cannot be picked. Only a whole plan tells what else that search finds.
    fn is_settled(&self, node: &Node, slots: &Slots, detail: Detail<'_>) -> bool {
        detail.is_only_verdicts()
            && self.plans[node.index].reason.as_ref().is_some_and(|reason| *reason != REASON)
            && !node.has_preparation_note()
            && (!slots.has_one_for(node) || !self.blockers_of_earlier_reason(node).is_empty())
    }

    /// Updates each cause with the nodes that the pods end up on, since a later move may have moved
    /// a pod again.
    fn name_last_hosts(&mut self) {
        let mut hosts: HashMap<&str, Vec<_>> = HashMap::default();
        for (pod, host) in self.scheduler().incoming() {
            hosts.entry(pod.node_name.as_deref().unwrap_or_default()).or_default().push(&host.name);
        }
        for plan in self.plans.iter_mut().filter(|plan| plan.verdict.is_picked()) {
            if let Some(Cause::Fits { pods, .. }) = plan.cause
                && let Some(hosts) = hosts.get(&*plan.name).filter(|hosts| hosts.len() == pods)
            {
                plan.cause = Some(Cause::fits_on(hosts.iter().copied()));
            }
        }
    }
}

impl<'a> Consolidator<'_, 'a, '_> {
    /// Whether a node is not picked, and nothing is known to hold it. Vetoes are asked later.
    pub(super) fn is_free(&mut self, node: &'a Node) -> bool {
        let picker = &mut *self.picker;
        !picker.evaluation.is_picked_unwatched(node)
            && *self.is_free[node.index].get_or_insert_with(|| {
                picker.blockers_before_vetoes(node, &REASON, None).is_empty()
                    && picker.blockers_of_earlier_reason(node).is_empty()
            })
    }

    /// Returns the nodes among which Karpenter searches for a merge.
    pub(super) fn list(&mut self, ranked: &[&'a Node]) -> Vec<&'a Node> {
        multi_node_candidates(ranked, self.picker.ledger.slots(&REASON), |node| self.is_free(node))
    }

    pub(super) fn command(&mut self, proposal: &Proposal<'a>) -> Command {
        let mut command = self.consolidation.command(self.picker.scheduler(), proposal);
        command.doubt = command.doubt.or_else(|| self.picker.replacer().doubt_of_all());
        command
    }

    fn commit(&mut self, proposal: &Proposal<'a>, command: Arc<Command>) {
        self.picker.scheduler().commit(&proposal.results, &command.launches);
        self.picker.commands.push(command);
        // The move has changed the cluster, so what was simulated ahead no longer holds.
        self.tried.clear();
        for pool in proposal.results.nodes.iter().filter_map(|node| node.pool) {
            self.has_moved[pool] = true;
        }
    }

    /// Takes a merge if nothing holds any of its nodes. Each node's veto sees the nodes before it
    /// as picked, so that a rate limit counts them all. If any is refused, those picks are taken
    /// back.
    fn take_merge(&mut self, proposal: &Proposal<'a>, command: Command) -> Result<Merge, Halt> {
        let (picker, nodes, command) =
            (&mut *self.picker, &proposal.results.nodes, Arc::new(command));
        let candidate = |node: &&'a Node| Candidate {
            node,
            reason: REASON,
            cause: proposal.cause(node, &command),
        };
        let (picks_before, mut refused) = (picker.evaluation.picks_unwatched().len(), Vec::new());
        let mut preparations = Vec::new();
        for candidate in nodes.iter().map(candidate) {
            let node = candidate.node;
            picker.evaluation.set_command(node, command.clone());
            let mut blockers = picker.plugin_calls.vetoes_of(&picker.evaluation, node, &REASON)?;
            preparations.push(picker.prepare(node, &REASON, Some(&command), &mut blockers)?);
            picker.add_blockers_of_controller(&candidate, &mut blockers);
            blockers.extend(picker.replacer().blocker_of_all(node));
            if blockers.is_empty() {
                picker.evaluation.add_pick(node, REASON);
            } else {
                refused.push((candidate, blockers));
            }
        }
        if !refused.is_empty() {
            if picker.evaluation.keep_picks(picks_before) {
                picker.plugin_calls.forget_picks();
            }
            let merge = Arc::from(&nodes[..]);
            for (candidate, blockers) in refused {
                let (node, rank) = (candidate.node, self.ranks[candidate.node.index]);
                self.is_free[node.index] = Some(false);
                // With no prices a merge is only ever a deletion, for which the node gets its own
                // turn.
                if picker.situation.has_prices() {
                    self.refused_in.insert(node.index, Arc::clone(&merge));
                    picker.conclude(candidate, rank, blockers, Some(command.clone()), None);
                }
            }
            return Ok(Merge::Refused);
        }
        for (candidate, preparation) in nodes.iter().map(candidate).zip(preparations) {
            let rank = self.ranks[candidate.node.index];
            picker.conclude(candidate, rank, Vec::new(), Some(command.clone()), preparation);
        }
        self.commit(proposal, command);
        Ok(Merge::Committed)
    }

    /// Records why a node cannot be consolidated.
    fn note(&mut self, node: &'a Node, declined: &Declined<'a>) {
        if let Declined::Rule(_, RuledOut::Pool { obstacle: Obstacle::Limit { .. }, .. }) = declined
            && self.is_free(node)
        {
            self.picker.replacer().note_refused_launch(node);
        }
        let plan = &self.picker.plans[node.index];
        if plan.reason == Some(REASON) || self.detail.is_only_verdicts() && plan.reason.is_none() {
            return;
        }
        let note = match self.consolidation.explain(self.picker.scheduler(), declined, node) {
            Ok(unconsolidatable) => Note::Unconsolidatable(unconsolidatable.into()),
            Err(error) => note_on_pod_error(node, error),
        };
        self.picker.plugin_calls.trace.step(node, &REASON, || Finding::DoesNotFit(note.clone()));
        self.picker.plans[node.index].notes.push(note);
    }
}

impl<'a> ConsolidationMethods<'a> for Consolidator<'_, 'a, '_> {
    type Error = Halt;

    fn try_multi_node(&mut self) -> Result<Merge, Halt> {
        let ranked = std::mem::take(&mut self.ranked);
        let list = self.list(&ranked);
        self.ranked = ranked;
        let node_indexes = Some(Vec::from_iter(list.iter().map(|node| node.index)));
        if list.len() < 2 || node_indexes == self.fruitless {
            return Ok(Merge::Unchanged);
        }
        let found = self.consolidation.first_n_consolidation_option(self.picker.scheduler(), &list);
        let Some((proposal, ties)) = self.weigh_merge(found, &list) else {
            self.fruitless = node_indexes;
            return Ok(Merge::NotFound);
        };
        let command = Command { ties, ..self.command(&proposal) };
        self.take_merge(&proposal, command)
    }

    fn try_single_node(&mut self, node: &'a Node) -> Result<bool, Halt> {
        // Karpenter looks for a merge first. With two of its nodes free, it could make the very one that was refused.
        let is_picked = |node: &&Node| self.picker.evaluation.is_picked_unwatched(node);
        let others = self.refused_in.get(&node.index);
        if is_picked(&node)
            || others.is_some_and(|merge| merge.iter().any(is_picked))
            || self.picker.is_settled(node, &self.slots, self.detail)
        {
            return Ok(false);
        }
        let found = match self.tried.remove(&node.index) {
            Some(declined) => Err(declined),
            None => self.consolidation.single_node(self.picker.scheduler(), node),
        };
        let mut proposal = match found {
            Ok(proposal) => proposal,
            Err(declined) => {
                self.note(node, &declined);
                return Ok(false);
            }
        };
        let budget = self.picker.ledger.blocker(node, &REASON);
        let mut blockers = self.picker.blockers_before_vetoes(node, &REASON, None);
        let mut command = Arc::new(self.command(&proposal));
        let candidate = Candidate { node, reason: REASON, cause: proposal.cause(node, &command) };

        let picker = &mut *self.picker;
        picker.evaluation.set_command(node, command.clone());
        blockers.extend(picker.plugin_calls.vetoes_of(&picker.evaluation, node, &REASON)?);
        blockers.extend(budget);
        let preparation = picker.prepare(node, &REASON, Some(&command), &mut blockers)?;
        let budget = take_budget(&mut blockers);
        picker.add_blockers_of_controller(&candidate, &mut blockers);
        blockers.extend(picker.replacer().blocker_of_all(node).into_iter().chain(budget));
        if blockers.is_empty() && picker.situation.has_prices() {
            let ties = self.weigh_single(&mut proposal);
            command = Arc::new(Command { ties, ..self.command(&proposal) });
        }
        let is_picked = self.picker.conclude(
            candidate,
            self.ranks[node.index],
            blockers,
            Some(command.clone()),
            preparation,
        );
        if is_picked {
            self.commit(&proposal, command);
        }
        Ok(is_picked)
    }
}

fn note_on_pod_error(node: &Node, error: PodError<'_>) -> Note {
    let pod = error.pod().full_name();
    match error {
        PodError::NoExistingNode(_) | PodError::Stranded(..) | PodError::SecondNode(..) => {
            Note::NoRoom { pod, is_incoming: error.pod().node_name.as_ref() != Some(&node.name) }
        }
        PodError::OneTooMany(_) => Note::TooManyPods { pod },
        PodError::KeptOut(_, host, why) => Note::KeptOut { pod, node: host.name.clone(), why },
        PodError::Prefers(_, preference) => {
            Note::SoftConstraint { pod, constraint: preference.to_string() }
        }
        PodError::Unchecked(_, constraint) => Note::FitNotChecked { pod, constraint },
    }
}
