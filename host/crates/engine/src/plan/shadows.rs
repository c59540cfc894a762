//! What the plugins in shadow mode would change, if they were enforced.

use std::sync::Arc;

use super::picking::Detail;
use super::{Change, Mode, NodePlan, Pass, PlanError, Plugin, PluginOutcome, Shadow, in_mode};
use crate::rules::{Settings, Situation};

/// Plans again with each shadowed plugin enforced, and compares that with the `actual` plan.
///
/// `outcomes` are those of the enforced plugins. The outcome of each shadowed plugin is added.
pub(super) fn try_all(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
    detail: Detail<'_>,
    actual: &[NodePlan],
    outcomes: &mut Vec<PluginOutcome>,
) -> Result<Vec<Shadow>, PlanError> {
    let shadowed = in_mode(plugins, Mode::Shadow);
    // Each plugin is tried alone, to show what it does. Then all are, since they interact.
    let mut trials = Vec::from_iter(shadowed.chunks(1));
    if shadowed.len() > 1 {
        trials.push(&shadowed);
    }
    let mut shadows = Vec::new();
    for trial in trials {
        let takes_part = |plugin: &&Plugin| {
            plugin.mode == Mode::Enforce || trial.iter().any(|tried| tried.name == plugin.name)
        };
        let taking_part = Vec::from_iter(plugins.iter().filter(takes_part));
        let pass = Pass::run(situation, settings, &taking_part, detail)?;
        let mut failed = Vec::new();
        for outcome in pass.plugins.into_outcomes() {
            if outcome.failure.is_some() && !fails_in_the_plan(outcomes, &outcome.name) {
                failed.push(outcome.name.clone());
            }
            if let [plugin] = trial
                && outcome.name == plugin.name
            {
                outcomes.push(outcome);
            }
        }
        let changes = changes(actual, pass.nodes);
        let plugins = trial.iter().map(|plugin| plugin.name.clone()).collect();
        shadows.push(Shadow { plugins, failed, changes });
    }
    Ok(shadows)
}

fn fails_in_the_plan(outcomes: &[PluginOutcome], name: &str) -> bool {
    outcomes.iter().any(|outcome| {
        outcome.mode == Mode::Enforce && &*outcome.name == name && outcome.failure.is_some()
    })
}

/// Returns the nodes whose verdicts or reasons differ between two plans of one cluster.
pub(super) fn changes(actual: &[NodePlan], other: Vec<NodePlan>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (actual, would_be) in actual.iter().zip(other) {
        if (actual.verdict, &actual.reason) != (would_be.verdict, &would_be.reason) {
            changes.push(Change { actual: actual.clone(), would_be });
        }
    }
    changes
}
