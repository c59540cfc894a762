//! Asks the plugins what must happen before a node goes.
//!
//! A node that is being prepared is picked like any other, and so uses a slot. Once its preparation
//! has begun it gets its turn before every queue, so that no other node takes that slot from it.

use std::sync::Arc;

use super::underutilized::REASON as UNDERUTILIZED;
use super::{Candidate, Picker, Rank};
use crate::cluster::{Node, Reason};
use crate::plan::running_plugin::Halt;
use crate::rules::{Blocker, Cause, Command, Consolidation, Preparation};

impl<'a> Picker<'a, '_> {
    /// Whether steps might get a node with these blockers its slot, now or once a wait is over.
    pub(super) fn may_be_prepared(&self, node: &Node, blockers: &[Blocker]) -> bool {
        if !blockers.iter().all(|blocker| blocker.is_of_pod() || blocker.is_a_wait()) {
            return false;
        }
        let is_only_waiting = !blockers.is_empty() && blockers.iter().all(Blocker::is_a_wait);
        node.has_preparation_note()
            || !is_only_waiting && self.plugin_calls.prepares(node, self.situation.now)
    }

    /// Returns the steps for a candidate, and changes its blockers by them. `None` if there are none, and
    /// nothing is to be undone.
    pub(in crate::plan) fn prepare(
        &mut self,
        node: &Node,
        reason: &Reason,
        command: Option<&Command>,
        blockers: &mut Vec<Blocker>,
    ) -> Result<Option<Box<Preparation>>, Halt> {
        if !self.may_be_prepared(node, blockers) {
            return Ok(None);
        }
        let (wanted, failures) = self.plugin_calls.steps(&self.evaluation, node, reason)?;
        if !failures.is_empty() || wanted.is_empty() && !node.has_preparation_note() {
            blockers.extend(failures);
            return Ok(None);
        }
        // A pod's `do-not-disrupt` may lapse while the node waits for that pod.
        self.plans[node.index].note_ends_of(blockers);
        let mut preparation = self.situation.preparation(node, reason, command, wanted);
        self.situation.settle_blockers(node, &mut preparation, blockers);
        Ok(Some(preparation.into()))
    }

    /// Finds the steps of the nodes that go whatever a plugin says. Only the guard gives those any time.
    pub(super) fn prepare_drains(&mut self) -> Result<(), Halt> {
        let situation = self.situation;
        for node in situation.cluster.nodes().iter().filter(|node| node.is_managed()) {
            let plan = &self.plans[node.index];
            let is_forced = plan.picked_for().is_some_and(|reason| !reason.is_steerable())
                && plan.preparation.is_none();
            if !(node.is_leaving() || is_forced)
                || !self.plugin_calls.prepares(node, self.situation.now)
            {
                continue;
            }
            let reason = plan.reason.clone().unwrap_or(Reason::named("Deleted"));
            let (wanted, _) = self.plugin_calls.steps(&self.evaluation, node, &reason)?;
            if !wanted.is_empty() {
                self.plans[node.index].preparation =
                    Some(situation.preparation(node, &reason, None, wanted).into());
            }
        }
        Ok(())
    }

    /// Gives the nodes whose preparation has begun their turns, and takes them out of `candidates`.
    pub(super) fn resume_preparations(
        &mut self,
        candidates: &mut Vec<Candidate<'a>>,
    ) -> Result<(), Halt> {
        let mut begun = Vec::from_iter(
            self.not_picked().filter_map(|node| Some((node, node.preparation_note()?))),
        );
        begun.sort_by_key(|(node, note)| (node.turn().is_none(), note.since));
        for (node, note) in begun {
            let reason = Reason::named(&note.reason);
            if reason.is_consolidation() {
                self.resume_consolidation(node, reason, Cause::Prepared { since: note.since })?;
                continue;
            }
            let own = candidates.extract_if(.., |candidate| {
                candidate.node.index == node.index && candidate.reason == reason
            });
            let queue = self.queue(&reason, own.collect(), |candidate| candidate.node)?;
            self.take_turns(queue)?;
        }
        Ok(())
    }

    /// Keeps a consolidation picked for as long as it waits for a step. Its own successors and cordon
    /// change what a search would find, so only a node that is done is left to that search.
    fn resume_consolidation(
        &mut self,
        node: &'a Node,
        reason: Reason,
        cause: Cause,
    ) -> Result<(), Halt> {
        let consolidation = Consolidation::new(self.situation);
        let mut found = None;
        if reason == UNDERUTILIZED
            && self.situation.may_be_underutilized(node).is_ok()
            && let Ok(proposal) = consolidation.single_node(self.scheduler(), node)
        {
            let command = Arc::new(consolidation.command(self.scheduler(), &proposal));
            self.evaluation.set_command(node, command.clone());
            found = Some((proposal, command));
        }
        let command = found.as_ref().map(|(_, command)| command.clone());
        let mut blockers = self.blockers_before_vetoes(node, &reason, None);
        blockers.extend(self.plugin_calls.vetoes_of(&self.evaluation, node, &reason)?);
        blockers.extend(self.ledger.blocker(node, &reason));
        let preparation = self.prepare(node, &reason, command.as_deref(), &mut blockers)?;
        if blockers.is_empty()
            && preparation.as_ref().is_none_or(|preparation| preparation.waits_for().is_none())
        {
            return Ok(());
        }
        let candidate = Candidate { node, reason, cause };
        self.add_blockers_of_controller(&candidate, &mut blockers);
        if self.conclude(candidate, Rank::default(), blockers, command, preparation)
            && let Some((proposal, command)) = found
        {
            self.scheduler().commit(&proposal.results, &command.launches);
            self.commands.push(command);
        }
        Ok(())
    }
}
