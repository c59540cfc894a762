//! The planner: a cluster, settings, policies and a time go in, and a [`Plan`] comes out.
//!
//! The same input gives the same plan, on any number of threads. No plugin gets a node past a
//! budget or one of Karpenter's blockers.
//!
//! `picking` decides each node's verdict, asking the plugins through `plugin_calls`. `pass` runs it
//! again when a plugin crashes, and `notes` and `warning` add what changes no verdict. `kept` answers
//! for a plugin where its inputs are unchanged. `steering` turns a plan into permits and holds for the
//! controller.

#[doc(hidden)]
pub mod calendar;
mod checklist;
mod error;
mod evaluation;
mod explanation;
mod kept;
#[doc(hidden)]
pub mod kubelets;
mod left_behind;
mod memory;
mod notes;
mod outcome;
mod pass;
mod picking;
mod plugin_calls;
mod pods;
mod policy;
mod reads;
mod running_plugin;
mod shadows;
mod steering;
mod survey;
#[doc(hidden)]
pub mod timeline;
mod warning;

use std::sync::Arc;

pub use calendar::{Calendar, PoolCalendar, calendar};
pub use checklist::Checklist;
pub use error::PlanError;
pub use evaluation::{Evaluation, FactIndex};
pub use explanation::{
    Explanation, Finding, PluginAnswer, QueuePosition, Step, Turn, find as find_node,
};
pub use kubelets::{KubeletGroup, Kubelets, kubelets};
pub(crate) use memory::remember;
pub use outcome::{
    Change, Comparison, Consumer, FactRead, NodePlan, Note, Plan, PluginFailure, PluginOutcome,
    PoolPlan, Shadow, Verdict,
};
pub use pods::{PodsExplanation, explain_pods};
pub use policy::{
    Answers, Failure, Hook, LogLine, Mode, OnError, Plugin, Policy, Proposals, Rating,
    Registration, Ruling, Said, Usage,
};
pub use reads::Read;
pub use steering::{
    Ask, HoldCause, Intent, NodeTurn, Progress, Steering, SteeringOptions, progress,
};
pub(crate) use steering::{bound_by, breaches, steer};
pub use survey::annotations_read;
pub use timeline::{EndCause, Timeline, timeline};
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
pub(crate) use plugin_calls::Finished;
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

#[doc(hidden)]
pub fn explain(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
    name: &str,
) -> Result<Explanation, PlanError> {
    let situation = checked_situation(cluster, settings, plugins, at)?;
    let node = match explanation::find(cluster, name) {
        Ok(node) => node,
        Err(error) => {
            let gone = explanation::gone(&situation, name).ok_or(error)?;
            let (plan, _) = plan_following(&situation, settings, plugins, Detail::Plan)?;
            return Ok(Explanation {
                plan,
                node: gone,
                steps: Vec::new(),
                answers: Vec::new(),
                situation,
                node_index: None,
                karpenters_view: None,
            });
        }
    };
    let (plan, Trace { steps, answers, .. }) =
        plan_following(&situation, settings, plugins, Detail::Explanation(node))?;
    Ok(Explanation {
        karpenters_view: node.pool.map(|pool_index| {
            pools(&situation, &[], &picking::graceful_reasons(&situation, []))
                .swap_remove(pool_index.index())
        }),
        node: plan.nodes[node.index].clone(),
        node_index: Some(node.index),
        plan,
        steps,
        answers,
        situation,
    })
}

/// Plans only the nodes' verdicts and the commands, with every one of these plugins enforced.
pub(crate) fn verdicts(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
) -> Result<Pass, PlanError> {
    Pass::run(situation, settings, &plugins.iter().collect::<Vec<_>>(), Detail::Verdicts)
}

/// Checks the time and the plugins' fields, and returns the situation as the cluster shows it.
#[doc(hidden)]
pub fn checked_situation(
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

/// Makes a plan in as much detail as is asked for. The trace is empty unless `detail` names a node.
fn plan_following(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
    detail: Detail<'_>,
) -> Result<(Plan, Trace), PlanError> {
    let (cluster, at) = (&situation.cluster, situation.now);
    let enforced = in_mode(plugins, Mode::Enforce);
    let Pass { mut nodes, commands, plugins: finished, trace } =
        Pass::run(situation, settings, &enforced, detail)?;
    let mut outcomes = finished.into_outcomes();
    if !detail.is_only_verdicts() {
        notes::add(situation, settings, &mut nodes);
        notes::add_exceptions(situation, plugins, &mut nodes);
        // During an upgrade two versions of Karpenter run, and either may come to lead.
        for other in situation.karpenter.others(&settings.karpenter, cluster.evidence()) {
            let situation = Arc::new(situation.with(cluster, &other));
            let pass = Pass::run(&situation, settings, &enforced, Detail::Verdicts)?;
            notes::add_upgrade_doubts(&mut nodes, &pass.nodes, other.version);
        }
    }

    let shadows = shadows::try_all(situation, settings, plugins, detail, &nodes, &mut outcomes)?;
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
        comparison: None,
        warnings: warning::warnings(situation, settings, plugins),
    };
    Ok((plan, trace))
}

/// Cuts a time to the whole second, and checks that its year is supported.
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

/// Returns each pool's budgets as they stand before any pick.
fn pools(
    situation: &Situation,
    config_budgets: &[ConfigBudget],
    reasons: &[Reason],
) -> Vec<PoolPlan> {
    let mut ledger = Ledger::new(situation, config_budgets);
    let pools = situation.cluster.indexed_pools().map(|(pool_index, pool)| PoolPlan {
        name: pool.name.clone(),
        nodes: ledger.totals()[pool_index],
        consumers: Vec::new(),
        budgets: reasons
            .iter()
            .map(|reason| (reason.clone(), ledger.allowance(pool_index, reason)))
            .collect(),
    });
    let mut pools: Vec<_> = pools.collect();
    for (node, pool, why) in Ledger::consumers(situation) {
        pools[pool].consumers.push(Consumer { name: node.name.clone(), why });
    }
    pools
}
