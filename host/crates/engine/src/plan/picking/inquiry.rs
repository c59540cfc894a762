//! Tells what holds a node without picking any, for a search that is not a plan's.

use std::sync::Arc;

use super::{Candidate, Picker};
use crate::cluster::{Node, Reason};
use crate::plan::pass::with_picker;
use crate::plan::running_plugin::Halt;
use crate::plan::{Mode, PlanError, Plugin, PluginOutcome, in_mode};
use crate::rules::Consolidation;
use crate::rules::{Blocker, BudgetState, Cause, Command, Scheduler, Settings, Situation, Slots};

/// Gives access to the blockers, vetoes and scheduler of a picker that picks nothing.
pub(crate) struct Inquiry<'a, 'p>(Picker<'a, 'p>);

/// Runs `work` with an inquiry, and again from its start after a plugin has crashed. Shadowed
/// plugins take no part.
pub(crate) fn inquire<T>(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
    mut work: impl FnMut(Inquiry<'_, '_>) -> Result<T, Halt>,
) -> Result<(T, Vec<PluginOutcome>), PlanError> {
    let plugins = in_mode(plugins, Mode::Enforce);
    let (result, finished) = with_picker(situation, settings, &plugins, |mut picker| {
        if !plugins.is_empty() {
            // A veto may read the reasons of any node.
            picker.graceful_candidates(&plugins, picker.situation.staying().collect())?;
        }
        work(Inquiry(picker))
    })?;
    Ok((result, finished.into_outcomes()))
}

impl<'a> Inquiry<'a, '_> {
    pub(crate) fn situation(&self) -> &'a Situation {
        self.0.situation
    }

    pub(crate) fn scheduler(&mut self) -> &mut Scheduler<'a> {
        self.0.scheduler()
    }

    /// How many nodes the budgets let go at once, while no other is going.
    pub(crate) fn slots(&self, reason: &Reason) -> Slots {
        self.0.ledger.idle_slots(reason)
    }

    /// Returns the blockers that hold a node whatever the command is. A budget counts only if it
    /// allows no node at all.
    pub(crate) fn blockers(
        &mut self,
        node: &'a Node,
        reason: &Reason,
    ) -> Result<Vec<Blocker>, Halt> {
        let mut blockers = self.0.blockers_before_vetoes(node, reason, None);
        blockers.retain(|blocker| !blocker.is_a_wait());
        if !blockers.is_empty() && self.0.may_be_prepared(node, &blockers) {
            // A pod's protection costs nothing where a plugin's steps get the node past it.
            let consolidation = Consolidation::new(self.situation());
            let proposal = consolidation.single_node(self.scheduler(), node).ok();
            let command =
                proposal.map(|proposal| consolidation.command(self.scheduler(), &proposal));
            self.0.prepare(node, reason, command.as_ref(), &mut blockers)?;
        }
        blockers.extend(self.0.replacer().blocker_of_all(node));
        blockers.extend(self.0.ledger.blocker(node, reason).filter(|budget| {
            matches!(budget, Blocker::Budget { allowance, .. } if allowance.state != BudgetState::UsedUp) }));
        Ok(blockers)
    }

    /// Returns the vetoes against a command or, if there are none, what a missing controller leaves
    /// undone.
    pub(crate) fn objections(
        &mut self,
        node: &'a Node,
        reason: &Reason,
        command: Option<&Arc<Command>>,
    ) -> Result<Vec<Blocker>, Halt> {
        let picker = &mut self.0;
        picker.show_commands(command.into_iter().map(|command| (node, command)));
        let mut blockers = picker.plugin_calls.vetoes_of(&picker.evaluation, node, reason)?;
        let cause = Cause::Cheaper { pods: node.load.reschedulable.len(), more_nodes: 0 };
        let candidate = Candidate { node, reason: reason.clone(), cause };
        picker.add_blockers_of_controller(&candidate, &mut blockers);
        Ok(blockers)
    }
}
