//! Predicts when rollouts will end, by simulating the cluster.

use std::ops::ControlFlow;
use std::time::Instant;

use mortise_engine::cluster::Cluster;
use mortise_engine::plan::Progress;
use mortise_engine::simulate::{Scenario, Simulation};
use mortise_engine::time::{Duration, Time, format_duration};

use crate::planner::Planner;

/// The spans that are simulated. The short ones come first, since most rollouts end soon and
/// someone is waiting for the answer.
const SPANS: [Duration; 3] = [Duration::hours(2), Duration::days(2), Duration::days(14)];

/// How long all those simulations may take together.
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
    let start = Instant::now();
    let mut ends = vec![Err(NoExpectedEnd::TooSlow); rollouts.len()];
    for span in SPANS {
        if ends.iter().all(Result::is_ok) {
            break;
        }
        let in_time = |_| {
            if start.elapsed() < TIME_LIMIT {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        // Once the time is up, the answers from the shorter span stand.
        let Ok(simulation) = planner.simulate(cluster, at, &Scenario::lasting(span), in_time)
        else {
            break;
        };
        for (end, rollout) in ends.iter_mut().zip(rollouts) {
            *end = end_in(&simulation, cluster, rollout).ok_or(NoExpectedEnd::NotWithin { span });
        }
    }
    ends
}

/// Returns when the rollout's last node is gone, or `None` if one of them stays.
fn end_in(simulation: &Simulation, cluster: &Cluster, rollout: &Progress) -> Option<Time> {
    let disruptions = || simulation.under_way.iter().chain(&simulation.disruptions);
    let mut latest = simulation.calendar.from;
    for &node_index in &rollout.left {
        let node = &cluster.nodes()[node_index];
        // The simulation leaves out a NodeClaim that has no Node.
        if node.object.is_some() {
            let disruption = disruptions().find(|disruption| disruption.name == node.name)?;
            latest = latest.max(disruption.end?);
        }
    }
    Some(latest)
}
