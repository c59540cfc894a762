//! Predicts when rollouts will end, by simulating the cluster.

use std::ops::ControlFlow;
use std::time::Instant;

use mortise_engine::cluster::{Cluster, Text};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::Progress;
use mortise_engine::simulate::{Departures, Scenario, departures};
use mortise_engine::threads::on_plugin_threads;
use mortise_engine::time::{Duration, Time, format_duration};

use crate::planner::Planner;

/// How far ahead a rollout's end is looked for.
const SPAN: Duration = Duration::days(14);

/// A simulation that has got less far than this says nothing of a rollout that has not ended in it.
const LEAST_SPAN: Duration = Duration::hours(2);

/// How long the simulation may take, since someone is waiting for the answer.
const TIME_LIMIT: std::time::Duration = std::time::Duration::from_secs(5);

/// Why the end of a rollout cannot be predicted. Each message follows the word "because".
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum NoExpectedEnd {
    #[error("the pool is paused")]
    Paused,
    #[error("the rollout is halted")]
    Halted,
    #[error("no controller is enforcing")]
    NoController,
    #[error("this command cannot run all of the controller's plugins")]
    UnknownPlugin,
    #[error(
        "simulating it takes too long for `mortise status`; run `mortise simulate --controller-config`"
    )]
    TooSlow,
    #[error(
        "a simulation of the next {} does not replace all of its nodes; `mortise simulate --controller-config` shows what holds them",
        format_duration(*span)
    )]
    NotWithin { span: Duration },
}

/// Returns the end of each rollout, in their order.
pub(super) fn expected_ends(
    planner: &Planner,
    cluster: &Cluster,
    rollouts: &[&Progress],
    at: Time,
) -> Vec<Result<Time, NoExpectedEnd>> {
    if rollouts.is_empty() {
        return Vec::new();
    }
    let start = Instant::now();
    let in_time = |_| {
        if start.elapsed() < TIME_LIMIT {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let nodes = rollouts.iter().flat_map(|rollout| nodes_left(cluster, rollout)).cloned().collect();
    let (LoadedConfig { settings, plugins, .. }, scenario) =
        (&planner.loaded, Scenario::lasting(SPAN));
    let simulate = || departures(cluster, settings, plugins, at, &scenario, nodes, in_time);
    let Ok(Ok(Departures { ends, until })) = on_plugin_threads(simulate) else {
        return vec![Err(NoExpectedEnd::TooSlow); rollouts.len()];
    };
    let end_of = |rollout: &&Progress| {
        let mut latest = at;
        for name in nodes_left(cluster, rollout) {
            latest = match (ends.get(name), Duration::hours((until - at).num_hours())) {
                (Some(Some(end)), _) => latest.max(*end),
                // Nothing ends a drain that is stuck.
                (Some(None), _) => return Err(NoExpectedEnd::NotWithin { span: SPAN }),
                (None, span) if span < LEAST_SPAN => return Err(NoExpectedEnd::TooSlow),
                (None, span) => return Err(NoExpectedEnd::NotWithin { span }),
            };
        }
        Ok(latest)
    };
    rollouts.iter().map(end_of).collect()
}

/// Returns the names of a rollout's nodes. The simulation leaves out a NodeClaim that has no Node.
fn nodes_left<'a>(cluster: &'a Cluster, rollout: &'a Progress) -> impl Iterator<Item = &'a Text> {
    let nodes = rollout.left.iter().map(|node_index| &cluster.nodes()[*node_index]);
    nodes.filter(|node| node.object.is_some()).map(|node| &node.name)
}
