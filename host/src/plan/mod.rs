//! The planner: a cluster, settings, policies and a time go in, and a [`Plan`] comes out.

mod evaluation;
mod outcome;
mod panel;
mod picking;
mod policy;
mod warning;

use std::sync::Arc;

pub use evaluation::Evaluation;
pub use outcome::{
    Consumer, Hook, NodePlan, Note, Plan, PluginFailure, PluginOutcome, PoolPlan, Shadow, Verdict,
};
pub use policy::{
    Failure, LogLine, Mode, OnError, Plugin, Policy, Proposals, Rating, Registration, Ruling, Usage,
};
pub use warning::Warning;

use crate::cluster::{Cluster, Reason};
use crate::rules::{Facts, Ledger, Settings};
use crate::time::{self, Duration, SUPPORTED_YEARS, Time};
use picking::Pass;

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum PlanError {
    /// A plugin ran into its wall-clock limit. That depends on how busy the machine is, so it
    /// must not decide a verdict.
    #[error(
        "plugin {plugin:?} ran for more than {}, so there is no plan; raise its limits.time if \
         the machine is just busy",
        time::format_duration(*limit)
    )]
    #[non_exhaustive]
    OutOfTime { plugin: Arc<str>, limit: Duration },
    /// Schedules cannot be evaluated at this time.
    #[error(
        "cannot plan for {}: the year must be from {} to {}",
        time::format_time(*at), SUPPORTED_YEARS.start(), SUPPORTED_YEARS.end()
    )]
    #[non_exhaustive]
    UnsupportedTime { at: Time },
    /// The cluster was read without a field that a plugin needs.
    #[error(
        "plugin {plugin:?} reads {field}, which was not kept of this cluster; read the cluster \
         with this planner's input()"
    )]
    #[non_exhaustive]
    MissingField { plugin: Arc<str>, field: String },
    /// The operating system refused the thread that plugins run on.
    #[error("cannot start a thread for the plugins: {0}")]
    NoThread(#[source] std::io::Error),
}

pub(crate) fn plan(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
) -> Result<Plan, PlanError> {
    let at = chrono::SubsecRound::trunc_subsecs(at, 0);
    check(cluster, plugins, at)?;
    let facts = Arc::new(Facts::new(cluster, settings.node_repair, at));
    let pass_with = |shadowed: &[&Plugin]| {
        let takes_part = |plugin: &&Plugin| {
            plugin.mode == Mode::Enforce || shadowed.iter().any(|each| each.name == plugin.name)
        };
        Pass::run(&facts, settings, &plugins.iter().filter(takes_part).collect::<Vec<_>>())
    };
    let Pass { nodes, plugins: mut outcomes } = pass_with(&[])?;

    // Each shadowed plugin alone, to show what it does, and then all, since they interact.
    let shadowed: Vec<&Plugin> =
        plugins.iter().filter(|plugin| plugin.mode == Mode::Shadow).collect();
    let mut shadows = Vec::new();
    for trial in shadowed.chunks(1).chain((shadowed.len() > 1).then_some(&shadowed[..])) {
        let pass = pass_with(trial)?;
        let failed_anyway = |name| {
            outcomes.iter().any(|each| {
                each.mode == Mode::Enforce && each.name == name && each.failure.is_some()
            })
        };
        let failed =
            pass.plugins.iter().filter(|each| each.failure.is_some()).map(|each| each.name.clone());
        let failed = failed.filter(|name| !failed_anyway(name.clone())).collect();
        if let [plugin] = trial {
            outcomes.extend(pass.plugins.into_iter().filter(|outcome| outcome.name == plugin.name));
        }
        let differs = |(actual, would_be): &(&NodePlan, NodePlan)| {
            (actual.verdict, &actual.reason) != (would_be.verdict, &would_be.reason)
        };
        let changes = nodes.iter().zip(pass.nodes).filter(differs);
        shadows.push(Shadow {
            plugins: trial.iter().map(|plugin| plugin.name.clone()).collect(),
            failed,
            changes: changes.map(|(actual, would_be)| (actual.clone(), would_be)).collect(),
        });
    }
    outcomes.sort_by_key(|outcome| plugins.iter().position(|plugin| plugin.name == outcome.name));

    Ok(Plan {
        at,
        read: cluster.counts(),
        pools: pools(&facts, settings, &picking::graceful_reasons(&facts, plugins)),
        nodes,
        plugins: outcomes,
        shadows,
        warnings: warning::warnings(cluster, settings, plugins),
    })
}

fn check(cluster: &Cluster, plugins: &[Plugin], at: Time) -> Result<(), PlanError> {
    if !time::is_supported(at) {
        return Err(PlanError::UnsupportedTime { at });
    }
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
fn pools(facts: &Facts, settings: &Settings, reasons: &[Reason]) -> Vec<PoolPlan> {
    let mut ledger = Ledger::new(facts, &settings.budgets);
    let pools = facts.cluster.pools().iter().enumerate().map(|(place, pool)| PoolPlan {
        name: pool.name.clone(),
        nodes: ledger.totals()[place],
        consumers: Vec::new(),
        budgets: reasons
            .iter()
            .map(|reason| (reason.clone(), ledger.allowance(place, reason)))
            .collect(),
    });
    let mut pools: Vec<_> = pools.collect();
    for (node, pool, why) in Ledger::consumers(facts) {
        pools[pool].consumers.push(Consumer { name: node.name.clone(), why });
    }
    pools
}
