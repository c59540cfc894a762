//! When rollouts will end, by the simulator.

use std::ops::ControlFlow;
use std::time::Instant;

use crate::cluster::Cluster;
use crate::plan::Progress;
use crate::planner::Planner;
use crate::simulate::{Scenario, Simulation};
use crate::time::{Duration, Time};

/// The short ones first, since most rollouts end soon and someone is waiting.
const SPANS: [Duration; 3] = [Duration::hours(2), Duration::days(2), Duration::days(14)];
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// For each rollout its end, or why none is known.
pub(super) fn expected_ends(
    planner: &Planner,
    cluster: &Cluster,
    rollouts: &[&Progress],
    at: Time,
) -> Vec<Result<Time, String>> {
    let start = Instant::now();
    let mut ends = vec![
        Err("simulating it takes too long here; try `mortise simulate`".into());
        rollouts.len()
    ];
    for span in SPANS {
        if ends.iter().all(Result::is_ok) {
            break;
        }
        let in_time = |_| {
            if start.elapsed() < PATIENCE {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let Ok(simulation) = planner.simulate(cluster, at, &Scenario::lasting(span), in_time)
        else {
            break;
        };
        let length = crate::time::format_duration(span);
        let end = |rollout: &&Progress| {
            end_in(&simulation, cluster, rollout)
                .ok_or(format!("it does not end within {length} as things stand"))
        };
        ends = rollouts.iter().map(end).collect();
    }
    ends
}

fn end_in(simulation: &Simulation, cluster: &Cluster, rollout: &Progress) -> Option<Time> {
    let disruptions = || simulation.under_way.iter().chain(&simulation.disruptions);
    let nodes = rollout.left.iter().map(|place| &cluster.nodes()[*place]);
    // The simulation leaves out a NodeClaim that has no Node.
    let mut ends = nodes
        .filter(|node| node.object.is_some())
        .map(|node| disruptions().find(|each| each.name == node.name)?.end);
    ends.try_fold(simulation.calendar.from, |latest, end| Some(latest.max(end?)))
}
