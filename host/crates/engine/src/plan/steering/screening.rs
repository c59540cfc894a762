//! A quick look at the last plan's picks, which finds those that may no longer go. It picks and
//! opens nothing.

use std::sync::Arc;

use foldhash::HashMap;

use super::controllers_situation;
use crate::cluster::{Cluster, Node, Reason, Text};
use crate::plan::pass::with_picker;
use crate::plan::picking::Picker;
use crate::plan::running_plugin::Halt;
use crate::plan::{Evaluation, Mode, PlanError, Plugin, in_mode};
use crate::rules::{Command, Settings};
use crate::time::Time;

/// What the last plan found.
#[derive(Debug)]
#[doc(hidden)]
pub struct Baseline {
    /// The reasons of each node that has any, by its name.
    reasons: HashMap<Text, Vec<Reason>>,
    picks: Vec<Pick>,
}

#[derive(Debug)]
pub(super) struct Pick {
    node: Text,
    reason: Reason,
    /// Whether something held the pick when it was counted. The picks are counted in name order and
    /// not in the plan's, so only a change of this value tells anything.
    is_stopped: bool,
    command: Option<Arc<Command>>,
}

impl Pick {
    /// Asks the plugins about a node, and counts it as picked.
    pub(super) fn count(
        picker: &mut Picker<'_, '_>,
        node: &Node,
        reason: &Reason,
    ) -> Result<Self, Halt> {
        // Karpenter may take a marked node past a PDB or a `do-not-disrupt`.
        let is_stopped = reason.is_plugins() && !picker.situation.blockers(node, reason).is_empty()
            || !picker.plugin_calls.vetoes_of(&picker.evaluation, node, reason)?.is_empty();
        let mut failures = Vec::new();
        let preparation = picker.prepare(node, reason, None, &mut failures)?;
        let is_stopped = is_stopped
            || !failures.is_empty()
            || preparation.is_some_and(|preparation| preparation.waits_for().is_some());
        picker.count_as_picked(node, reason);
        Ok(Self { is_stopped, ..Self::allowed(picker, node, reason) })
    }

    pub(super) fn allowed(picker: &Picker<'_, '_>, node: &Node, reason: &Reason) -> Self {
        let command = picker.evaluation.command_shown(node.index).cloned();
        Self { node: node.name.clone(), reason: reason.clone(), is_stopped: false, command }
    }
}

impl Baseline {
    pub(super) fn new(evaluation: &Evaluation, picks: Vec<Pick>) -> Self {
        let nodes = evaluation.cluster().nodes().iter();
        let reasons = nodes.map(|node| (node, evaluation.reasons(node)));
        let reasons = reasons.filter(|(_, reasons)| !reasons.is_empty());
        let reasons = reasons.map(|(node, reasons)| (node.name.clone(), reasons.into()));
        Self { reasons: reasons.collect(), picks }
    }
}

/// Returns the NodeClaims of the picks that something has stopped since.
pub(crate) fn screen(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    baseline: &Baseline,
) -> Result<Vec<Text>, PlanError> {
    let situation = controllers_situation(cluster, settings, plugins, at)?;
    let enforced = in_mode(plugins, Mode::Enforce);
    let (lost, _) = with_picker(&situation, settings, &enforced, |mut picker| {
        picker.find_candidates_knowing(&enforced, |node| {
            Some(baseline.reasons.get(&node.name).map_or(&[][..], Vec::as_slice))
        })?;
        let mut lost = Vec::new();
        for pick in &baseline.picks {
            let Some(node) = cluster.node(&pick.node) else { continue };
            if node.is_leaving() || picker.evaluation.is_picked(node) {
                continue;
            }
            picker.show_commands(pick.command.iter().map(|command| (node, command)));
            if Pick::count(&mut picker, node, &pick.reason)?.is_stopped && !pick.is_stopped {
                lost.extend(node.claim_name().map(Text::from));
            }
        }
        Ok(lost)
    })?;
    Ok(lost)
}
