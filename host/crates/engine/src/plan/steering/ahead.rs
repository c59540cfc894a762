//! What the policies will say a little later, since a permit outlasts the plan that gave it.

use super::controllers_situation;
use super::holds::NodeHolds;
use crate::cluster::{Cluster, Node, Reason};
use crate::plan::pass::with_picker;
use crate::plan::running_plugin::Question;
use crate::plan::{Mode, Plan, PlanError, Plugin, PluginOutcome, in_mode};
use crate::rules::Settings;
use crate::time::{Duration, Time};

/// What the plugins will say once the lead has passed.
pub(super) struct Ahead {
    pub(super) node_holds: NodeHolds,
    pub(super) changes_at: Option<Time>,
    pub(super) plugins: Vec<PluginOutcome>,
}

pub(super) fn look_ahead(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    plan: &Plan,
    questions: &[Question<'_>],
    lead: Duration,
) -> Result<Ahead, PlanError> {
    if questions.is_empty() {
        return Ok(Ahead { node_holds: NodeHolds::none(), changes_at: None, plugins: Vec::new() });
    }
    let enforced = in_mode(plugins, Mode::Enforce);
    let later = controllers_situation(cluster, settings, plugins, plan.at + lead)?;
    let (node_holds, finished) = with_picker(&later, settings, &enforced, |mut picker| {
        picker.find_candidates(&enforced)?;
        picker.show_commands(super::commands_of(cluster, plan));
        NodeHolds::ask(&mut picker, questions)
    })?;
    let plugins = finished.into_outcomes();
    let asked = plugins.iter().filter_map(|outcome| outcome.ask_again_at).min();
    Ok(Ahead { node_holds, changes_at: asked.map(|time| time - lead), plugins })
}

/// Returns the first time within the lead at which another budget of the config begins to bind the
/// node.
pub(super) fn next_budget(
    settings: &Settings,
    node: &Node,
    reason: &Reason,
    now: Time,
    lead: Duration,
) -> Option<Time> {
    let budgets = settings.budgets.iter().filter(|entry| entry.pools.contains(node.pool_name()));
    let binding = budgets.map(|entry| &entry.budget).filter(|budget| budget.binds(reason));
    let openings = binding
        .flat_map(|budget| &budget.window)
        .flat_map(|window| window.openings(&(now..now + lead)));
    openings.map(|open| open.start).filter(|start| *start > now).min()
}

/// Returns the times in the next minutes at which a budget's window opens or closes. Each start is
/// also given one lead earlier, when steering begins to heed it.
pub(super) fn edges_of_windows(
    cluster: &Cluster,
    settings: &Settings,
    now: Time,
    lead: Duration,
) -> Vec<Time> {
    let span = now..now + lead + Duration::minutes(2);
    let of_pools = cluster.pools().iter().flat_map(|pool| pool.budgets.iter().flatten());
    let budgets = of_pools.chain(settings.budgets.iter().map(|entry| &entry.budget));
    let openings = budgets
        .filter_map(|budget| budget.window.as_ref())
        .flat_map(move |window| window.openings(&span));
    openings.flat_map(move |open| [open.start, open.end, open.start - lead]).collect()
}
