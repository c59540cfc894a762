//! The planner: a cluster, settings, policies and a time go in, and a [`Plan`] comes out.

mod calendar;
mod error;
mod evaluation;
mod explanation;
mod kubelets;
mod left_behind;
mod memory;
mod notes;
mod outcome;
mod pass;
mod picking;
mod plugin_calls;
mod policy;
mod running_plugin;
mod steering;
mod survey;
mod timeline;
mod warning;

use std::sync::Arc;

pub(crate) use calendar::calendar;
pub use calendar::{Calendar, PoolCalendar};
pub use error::PlanError;
pub use evaluation::Evaluation;
pub(crate) use explanation::find as find_node;
pub use explanation::{Explanation, Finding, Place, PluginAnswer, Step, Turn};
pub(crate) use kubelets::kubelets;
pub use kubelets::{KubeletGroup, Kubelets};
pub(crate) use memory::remember;
pub use outcome::{
    Change, Consumer, FactRead, NodePlan, Note, Plan, PluginFailure, PluginOutcome, PoolPlan,
    Shadow, Verdict,
};
pub(crate) use policy::Answers;
pub use policy::{
    Failure, Hook, LogLine, Mode, OnError, Plugin, Policy, Proposals, Rating, Registration, Ruling,
    Said, Usage,
};
pub(crate) use steering::{
    Ask, Baseline, HoldCause, Intent, NodeTurn, Progress, Steering, SteeringOptions, bound_by,
    breaches, progress, screen, steer,
};
pub(crate) use survey::annotations_read;
pub(crate) use timeline::timeline;
pub use timeline::{EndCause, Timeline};
pub use warning::Warning;
pub(crate) use warning::{on_version, warnings};

use crate::cluster::{Cluster, Reason};
use crate::karpenter::Karpenter;
use crate::rules::{ConfigBudget, Ledger, Premises, Settings, Situation};
use crate::time::{self, Time};
use explanation::Trace;
pub(crate) use pass::Pass;
use picking::Detail;
pub(crate) use picking::{Inquiry, inquire};
pub(crate) use running_plugin::Halt;

pub(crate) fn plan(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
) -> Result<Plan, PlanError> {
    let situation = checked_situation(cluster, settings, plugins, at)?;
    plan_following(&situation, settings, plugins, Detail::Plan).map(|(plan, _)| plan)
}

pub(crate) fn explain(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    name: &str,
) -> Result<Explanation, PlanError> {
    let node = explanation::find(cluster, name);
    let situation = checked_situation(cluster, settings, plugins, at)?;
    let gone = node.is_err().then(|| explanation::gone(&situation, name)).flatten();
    let node = if gone.is_some() { None } else { Some(node?) };
    let (plan, Trace { steps, answers, .. }) = plan_following(
        &situation,
        settings,
        plugins,
        node.map_or(Detail::Plan, Detail::Explanation),
    )?;
    let pool = node.and_then(|node| node.pool);
    Ok(Explanation {
        karpenters_view: pool.map(|pool| {
            pools(&situation, &[], &picking::graceful_reasons(&situation, [])).swap_remove(pool)
        }),
        node: gone.unwrap_or_else(|| plan.nodes[node.map_or(0, |node| node.index)].clone()),
        place: node.map(|node| node.index),
        plan,
        steps,
        answers,
        situation,
    })
}

/// The nodes' verdicts and the commands alone, with every one of these plugins enforced.
pub(crate) fn verdicts(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
) -> Result<Pass, PlanError> {
    Pass::run(situation, settings, &plugins.iter().collect::<Vec<_>>(), Detail::Verdicts)
}

/// Checks the time and the plugins' fields, and returns the situation as the cluster shows it.
pub(crate) fn checked_situation(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
) -> Result<Arc<Situation>, PlanError> {
    situation_given(Premises::observed(cluster, settings), cluster, settings, plugins, at)
}

/// Does the same as [`checked_situation`], under premises that the caller knows.
fn situation_given(
    premises: Premises,
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
) -> Result<Arc<Situation>, PlanError> {
    let at = check_time(at)?;
    check_fields(cluster, plugins)?;
    let karpenter = Karpenter::of(&settings.karpenter, cluster.evidence())?;
    Ok(Situation::new(cluster, &karpenter, at, premises).into())
}

pub(crate) fn in_mode(plugins: &[Plugin], mode: Mode) -> Vec<&Plugin> {
    plugins.iter().filter(|plugin| plugin.mode == mode).collect()
}

fn plan_following(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
    detail: Detail<'_>,
) -> Result<(Plan, Trace), PlanError> {
    let (cluster, at) = (&situation.cluster, situation.now);
    let pass_with = |shadowed: &[&Plugin]| {
        let takes_part = |plugin: &&Plugin| {
            plugin.mode == Mode::Enforce || shadowed.iter().any(|each| each.name == plugin.name)
        };
        Pass::run(
            situation,
            settings,
            &plugins.iter().filter(takes_part).collect::<Vec<_>>(),
            detail,
        )
    };
    let Pass { mut nodes, commands, plugins: finished, trace } = pass_with(&[])?;
    let mut outcomes = finished.into_outcomes();
    notes::add(situation, settings, &mut nodes);
    for other in situation.karpenter.others(&settings.karpenter, cluster.evidence()) {
        let situation = Arc::new(situation.with(cluster, &other));
        let pass =
            Pass::run(&situation, settings, &in_mode(plugins, Mode::Enforce), Detail::Verdicts)?;
        notes::add_upgrade_doubts(&mut nodes, &pass.nodes, other.version);
    }

    // Each shadowed plugin alone, to show what it does, and then all, since they interact.
    let shadowed = in_mode(plugins, Mode::Shadow);
    let mut shadows = Vec::new();
    for trial in shadowed.chunks(1).chain((shadowed.len() > 1).then_some(&shadowed[..])) {
        let pass = pass_with(trial)?;
        let failed_anyway = |name| {
            outcomes.iter().any(|each| {
                each.mode == Mode::Enforce && each.name == name && each.failure.is_some()
            })
        };
        let failed = pass
            .plugins
            .outcomes
            .iter()
            .filter(|each| each.failure.is_some())
            .map(|each| each.name.clone());
        let failed = failed.filter(|name| !failed_anyway(name.clone())).collect();
        if let [plugin] = trial {
            outcomes.extend(
                pass.plugins.outcomes.into_iter().filter(|outcome| outcome.name == plugin.name),
            );
        }
        let differs = |(actual, would_be): &(&NodePlan, NodePlan)| {
            (actual.verdict, &actual.reason) != (would_be.verdict, &would_be.reason)
        };
        let changes = nodes.iter().zip(pass.nodes).filter(differs);
        shadows.push(Shadow {
            plugins: trial.iter().map(|plugin| plugin.name.clone()).collect(),
            failed,
            changes: changes
                .map(|(actual, would_be)| Change { actual: actual.clone(), would_be })
                .collect(),
        });
    }
    outcomes.sort_by_key(|outcome| plugins.iter().position(|plugin| plugin.name == outcome.name));

    let plan = Plan {
        at,
        karpenter: situation.karpenter.clone(),
        read: cluster.counts(),
        catalog: cluster.catalog_info().cloned(),
        commands,
        pools: pools(situation, &settings.budgets, &picking::graceful_reasons(situation, plugins)),
        nodes,
        plugins: outcomes,
        shadows,
        warnings: warning::warnings(situation, settings, plugins),
    };
    Ok((plan, trace))
}

/// Answers are for whole seconds.
pub(crate) fn check_time(at: Time) -> Result<Time, PlanError> {
    let at = chrono::SubsecRound::trunc_subsecs(at, 0);
    if time::is_supported(at) { Ok(at) } else { Err(PlanError::UnsupportedTime { at }) }
}

fn check_fields(cluster: &Cluster, plugins: &[Plugin]) -> Result<(), PlanError> {
    for plugin in plugins {
        if let Some(field) =
            plugin.registration.fields.iter().find(|field| !cluster.has_field(field))
        {
            return Err(PlanError::MissingField {
                plugin: plugin.name.clone(),
                field: field.to_string(),
            });
        }
    }
    Ok(())
}

/// The budgets as they stand before any pick.
fn pools(
    situation: &Situation,
    config_budgets: &[ConfigBudget],
    reasons: &[Reason],
) -> Vec<PoolPlan> {
    let mut ledger = Ledger::new(situation, config_budgets);
    let pools = situation.cluster.pools().iter().enumerate().map(|(place, pool)| PoolPlan {
        name: pool.name.clone(),
        nodes: ledger.totals()[place],
        consumers: Vec::new(),
        budgets: reasons
            .iter()
            .map(|reason| (reason.clone(), ledger.allowance(place, reason)))
            .collect(),
    });
    let mut pools: Vec<_> = pools.collect();
    for (node, pool, why) in Ledger::consumers(situation) {
        pools[pool].consumers.push(Consumer { name: node.name.clone(), why });
    }
    pools
}
