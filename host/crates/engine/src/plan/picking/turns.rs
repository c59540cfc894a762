//! Gives each candidate of one reason its turn, and writes down what comes of it.

use std::sync::Arc;

use super::underutilized::REASON as UNDERUTILIZED;
use super::{Candidate, Picker, Rank};
use crate::cluster::{ConsolidationPolicy, Node, Reason};
use crate::plan::explanation::{Finding, Turn};
use crate::plan::running_plugin::Halt;
use crate::plan::{NodePlan, Note, Verdict, left_behind};
use crate::rules::{Blocker, Cause, Command, Consolidation, Preparation, Replacement, Situation};

/// A candidate whose vetoes have yet to be asked, with all that is known to hold it so far.
struct PendingCandidate<'a> {
    candidate: Candidate<'a>,
    rank: Rank,
    blockers: Vec<Blocker>,
    budget: Option<Blocker>,
    /// This is worked out early only for an empty node, or if a veto reads the command. Any other
    /// node is simulated once nothing else holds it.
    replacement: Option<Result<Replacement<'a>, Blocker>>,
}

impl<'a> Picker<'a, '_> {
    /// Gives each candidate of a queue its turn.
    ///
    /// Every veto sees exactly the picks before its candidate. A candidate that is held changes nothing
    /// that a plugin sees, so the questions are collected until one comes that may be picked. That one
    /// ends the batch, which the plugins can answer in parallel.
    pub(super) fn take_turns(&mut self, queue: Vec<(Candidate<'a>, Rank)>) -> Result<(), Halt> {
        let (mut questions, mut pending) = (Vec::new(), Vec::new());
        let mut queue = queue.into_iter().peekable();
        while let Some((candidate, rank)) = queue.next() {
            let Candidate { node, reason, cause } = &candidate;
            let blockers = self.blockers_before_vetoes(node, reason, Some(cause));
            let budget = self.ledger.blocker(node, reason);
            let may_get_its_slot = node.has_preparation_note()
                || budget.is_none() && self.may_be_prepared(node, &blockers);
            let is_held = (!blockers.is_empty() || budget.is_some()) && !may_get_its_slot;
            let mut replacement = None;
            if self.plugin_calls.reads_commands || *reason == Reason::Empty {
                let found = replacement.insert(self.replacement(node, reason));
                if let Ok(Replacement { command, .. }) = found {
                    self.evaluation.set_command(node, command.clone());
                }
            }
            questions.push((*node, reason.clone()));
            pending.push(PendingCandidate { candidate, rank, blockers, budget, replacement });
            // The batch goes on for as long as its last candidate is sure not to be picked.
            if queue.peek().is_some()
                && (is_held || self.plugin_calls.last_veto_holds_too(&self.evaluation, &questions))
            {
                continue;
            }
            let vetoes = self.plugin_calls.vetoes(&self.evaluation, &questions);
            // This comes before a crash is passed on, as a plugin may have crashed for want of the command.
            if self.evaluation.has_missed_a_command() && !self.plugin_calls.reads_commands {
                return Err(Halt::NeedsCommands);
            }
            questions.clear();
            for (mut pending, vetoes) in pending.drain(..).zip(vetoes?) {
                pending.blockers.extend(vetoes);
                self.judge(pending)?;
            }
        }
        Ok(())
    }

    /// Shows the vetoes the likely commands for nodes that Karpenter has started on by itself. The
    /// nodes that it has consolidated are taken to be one merge, if that works.
    pub(in crate::plan) fn show_likely_commands(&mut self, started: &[(&'a Node, &Reason)]) {
        let consolidation = Consolidation::new(self.situation);
        let merged = started.iter().filter(|(_, reason)| **reason == UNDERUTILIZED);
        let merged = Vec::from_iter(merged.map(|(node, _)| *node));
        for &(node, reason) in started {
            let command = if *reason == UNDERUTILIZED {
                let scheduler = self.scheduler();
                let found = consolidation
                    .compute_consolidation(scheduler, &merged)
                    .or_else(|_| consolidation.single_node(scheduler, node));
                found.ok().map(|proposal| consolidation.command(scheduler, &proposal).into())
            } else {
                self.replacement(node, reason).ok().map(|replacement| replacement.command)
            };
            self.show_commands(command.iter().map(|command| (node, command)));
        }
    }

    fn replacement(&mut self, node: &'a Node, reason: &Reason) -> Result<Replacement<'a>, Blocker> {
        if *reason == Reason::Empty {
            let doubt = self.replacer.as_ref().and_then(|replacer| replacer.doubt_of_retries());
            return Ok(Replacement::of_empty(self.situation, node, doubt));
        }
        let (replacer, scheduler) = self.replacer_and_scheduler();
        replacer.replacement(scheduler, node, reason)
    }

    /// Returns the blockers that are known without asking a plugin or looking at a budget.
    pub(super) fn blockers_before_vetoes(
        &mut self,
        node: &Node,
        reason: &Reason,
        cause: Option<&Cause>,
    ) -> Vec<Blocker> {
        let mut blockers = self.situation.blockers(node, reason);
        if self.situation.premises.are_stalls_blockers {
            blockers.extend(self.situation.stall_on(node).cloned());
        }
        // The safety limits are for plugins, which might replace their own replacements for ever. A
        // person's request is exempt.
        if reason.is_plugins() && !matches!(cause, Some(Cause::Requested { .. })) {
            blockers.extend(self.safety().blockers(node));
        }
        if reason.is_steerable() {
            blockers.extend(left_behind::of_unknown_plugin(self.settings, node));
        }
        blockers
    }

    /// Returns the blockers of the node's earlier reason, if they also keep it from every later one.
    ///
    /// Karpenter does not see a veto or the config's budgets. So it asks for the node by the first of
    /// its reasons, the gate refuses that, and it never gets to the next.
    pub(super) fn blockers_of_earlier_reason(&self, node: &Node) -> &[Blocker] {
        let NodePlan { reason, blockers, .. } = &self.plans[node.index];
        let Some(earlier @ (Reason::Empty | Reason::Drifted)) = reason else { return &[] };
        let is_steered = self.situation.premises.is_gate_assumed
            || self.situation.cluster.is_gated(node, earlier);
        let is_unseen = |blocker: &Blocker| blocker.is_policy() || blocker.is_passed_over();
        if is_steered && blockers.iter().all(is_unseen) { blockers } else { &[] }
    }

    /// Adds the blockers that the controller's own writes put on a candidate that nothing else
    /// holds.
    pub(super) fn add_blockers_of_controller(
        &self,
        candidate: &Candidate<'a>,
        blockers: &mut Vec<Blocker>,
    ) {
        let (situation, Candidate { node, reason, cause }) = (self.situation, candidate);
        if !blockers.is_empty() || !reason.is_steerable() {
            return;
        }
        blockers.extend_from_slice(self.blockers_of_earlier_reason(node));
        let premises = situation.premises;
        if blockers.is_empty() && (premises.lacks_controller || premises.has_stalled_controller) {
            blockers.extend(left_behind::without_controller(
                &self.evaluation,
                &self.ledger,
                node,
                reason,
                cause,
            ));
        }
    }

    /// Adds what else holds a graceful candidate, and picks it if nothing does.
    fn judge(&mut self, pending: PendingCandidate<'a>) -> Result<(), Halt> {
        let PendingCandidate { candidate, rank, mut blockers, budget, replacement } = pending;
        let (node, reason) = (candidate.node, &candidate.reason);
        blockers.extend(budget);
        let preparation = self.prepare(node, reason, None, &mut blockers)?;
        let budget = take_budget(&mut blockers);
        self.add_blockers_of_controller(&candidate, &mut blockers);
        let is_wanted = blockers.is_empty() && budget.is_none();
        let replacement = match replacement {
            Some(known) => known.map(Some),
            None if is_wanted => self.replacement(node, reason).map(Some),
            // A node that is held anyway gets only the quick check, and no command.
            None => {
                let (replacer, scheduler) = self.replacer_and_scheduler();
                replacer.blocker(scheduler, node, reason).map_or(Ok(None), Err)
            }
        };
        if is_wanted && let Some(replacer) = &mut self.replacer {
            replacer.note_turn(node);
        }
        let replacement = replacement.unwrap_or_else(|blocker| {
            blockers.push(blocker);
            None
        });
        blockers.extend(budget);
        if blockers.is_empty()
            && let Some(replacement) = &replacement
        {
            if replacement.terminates_first {
                self.plans[node.index].notes.push(Note::TerminatesFirst);
            }
            // Until something needs the scheduler, it is enough that it starts without the picks.
            if let (Some(replacer), Some(scheduler)) = (&mut self.replacer, &mut self.scheduler) {
                replacer.commit(scheduler, node, replacement);
            }
            self.add_command(&replacement.command);
        }
        self.conclude(
            candidate,
            rank,
            blockers,
            replacement.map(|replacement| replacement.command),
            preparation,
        );
        Ok(())
    }

    /// Adds a command to the plan. Empty nodes are joined, since Karpenter deletes them all in one
    /// command.
    fn add_command(&mut self, command: &Arc<Command>) {
        match self.commands.last_mut() {
            Some(last) if last.reason == Reason::Empty && command.reason == Reason::Empty => {
                let last = Arc::make_mut(last);
                last.nodes.extend(command.nodes.iter().cloned());
                last.price = last.price.zip(command.price).map(|(before, more)| before + more);
            }
            _ => self.commands.push(command.clone()),
        }
    }

    /// Picks the candidate if it has no blockers, and writes the result into its plan. Returns
    /// whether it is picked.
    pub(super) fn conclude(
        &mut self,
        candidate: Candidate<'_>,
        rank: Rank,
        blockers: Vec<Blocker>,
        command: Option<Arc<Command>>,
        mut preparation: Option<Box<Preparation>>,
    ) -> bool {
        let Candidate { node, reason, cause } = candidate;
        let Rank { score, position, .. } = rank;
        self.plugin_calls.trace.step(node, &reason, || {
            let budgets =
                if position.is_some() { self.ledger.uses(node, &reason) } else { Vec::new() };
            let (cause, command, blockers) = (cause.clone(), command.clone(), blockers.clone());
            Finding::Applies(Turn { cause, command, score, position, budgets, blockers })
        });
        let is_picked = blockers.is_empty();
        if is_picked {
            self.count_as_picked(node, &reason);
        }
        let plan = &mut self.plans[node.index];
        plan.note_ends_of(&blockers);
        let is_preparing = is_picked
            && preparation.as_ref().is_some_and(|preparation| preparation.waits_for().is_some());
        match &mut preparation {
            Some(preparation) if !is_picked => preparation.postpone(),
            Some(preparation) => {
                if let Some(time) = preparation.changes_at {
                    plan.changes_at(time)
                }
            }
            None => {}
        }
        if reason == UNDERUTILIZED {
            // The node may have failed alone, before a merge took it.
            plan.notes.retain(|note| !note.is_against_consolidation());
        }
        if is_picked {
            plan.allowed_until = self.plugin_calls.allowed_until(node);
            plan.notes.extend(
                command.as_ref().and_then(|command| command.doubt.clone()).map(Note::InDoubt),
            );
            // A node that is being prepared passes no protection: it waits for that to end.
            if !is_preparing {
                plan.notes.extend(note_on_pick(self.situation, node, &reason));
            }
        }
        // A node that is not picked keeps the first reason that applied to it.
        if is_picked || plan.reason.as_ref().is_none_or(|earlier| *earlier == reason) {
            plan.verdict = if is_preparing { Verdict::Preparing } else { verdict_for(&blockers) };
            plan.preparation = preparation;
            plan.class = Some(self.situation.class(&reason));
            (plan.reason, plan.cause, plan.command) = (Some(reason), Some(cause), command);
            (plan.score, plan.blockers) = (score, blockers);
        }
        is_picked
    }

    /// Gives blockers to the nodes that have no reason, but that the controller holds or the gate has
    /// refused. Karpenter may see a consolidation that the plan does not, so the blockers are the
    /// policies against `Underutilized`.
    pub(super) fn explain_holds(&mut self) -> Result<(), Halt> {
        let situation = self.situation;
        let is_unexplained = |node: &&Node| {
            (node.is_refused || node.why_held().is_some())
                && self.plans[node.index].verdict == Verdict::Keep
                && situation.may_be_underutilized(node).is_ok()
        };
        let nodes = situation.staying().filter(is_unexplained);
        let questions = Vec::from_iter(nodes.map(|node| (node, UNDERUTILIZED)));
        if questions.is_empty() {
            return Ok(());
        }
        let vetoes = self.plugin_calls.vetoes(&self.evaluation, &questions)?;
        for ((node, reason), vetoes) in questions.into_iter().zip(vetoes) {
            let mut blockers = situation.blockers(node, &reason);
            blockers.extend(vetoes);
            blockers.extend(left_behind::of_unknown_plugin(self.settings, node));
            blockers.extend(self.ledger.blocker(node, &reason));
            blockers.retain(Blocker::is_policy);
            if blockers.is_empty() {
                continue;
            }
            let plan = &mut self.plans[node.index];
            plan.note_ends_of(&blockers);
            plan.verdict = verdict_for(&blockers);
            plan.blockers = blockers;
        }
        Ok(())
    }
}

/// Takes the budget out of a candidate's blockers, so that it can be put last.
pub(super) fn take_budget(blockers: &mut Vec<Blocker>) -> Option<Blocker> {
    let index = blockers.iter().position(|blocker| matches!(blocker, Blocker::Budget { .. }))?;
    Some(blockers.remove(index))
}

fn verdict_for(blockers: &[Blocker]) -> Verdict {
    if blockers.is_empty() {
        Verdict::Disrupt
    } else if blockers.iter().all(Blocker::is_a_wait) {
        Verdict::Wait
    } else {
        Verdict::Blocked
    }
}

/// Returns what a person should know of a pick, such as that it passes a PDB.
fn note_on_pick(situation: &Situation, node: &Node, reason: &Reason) -> Option<Note> {
    let blockers = situation.pod_blockers(node);
    match reason {
        Reason::Unhealthy if situation.is_rebooted_first(node) => return Some(Note::RebootsFirst),
        Reason::Unhealthy => return None,
        // A spot reclaim does not wait for the grace period, so the note would be wrong.
        Reason::Interrupted if situation.spot_notice(node).is_some() => return None,
        _ if !blockers.is_empty() => {}
        Reason::Underutilized
            if situation.cluster.pool_of(node)?.consolidation_policy
                == ConsolidationPolicy::Balanced
                && situation.price(node).is_none() =>
        {
            return Some(Note::BalancedMayDecline);
        }
        _ => return None,
    }
    Some(Note::PassesProtection {
        blockers: blockers.to_vec(),
        grace_period: node.termination_grace_period(),
        holds_drain: !situation.drain_blockers(node).is_empty(),
    })
}
