//! What a cluster costs, and what Karpenter will save, is kept from saving, and does not find.
//!
//! Karpenter's search runs until it finds nothing more, with no waiting for budgets or for
//! `consolidateAfter`. On the cluster that this leaves, it runs once without each blocker, and once
//! without any. A wider search then looks at what is left, so the three parts never overlap.

mod blocked;
mod missed;
mod outcome;
mod projection;
mod round;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

pub use outcome::{Blocked, Cost, Hindrance, Miss, Missed, Waste};

use crate::cluster::Cluster;
use crate::plan::{self, PlanError, Plugin, PluginOutcome};
use crate::rules::Settings;
use crate::time::Time;
use projection::Projection;
use round::{Lifted, Round};

/// Each round after the first only adds the moves onto and off the nodes that the one before has
/// launched.
const MOST_ROUNDS: usize = 5;

/// What is left once Karpenter has done all that it will.
struct Remainder {
    blocked: Vec<Blocked>,
    all_blocked: Waste,
    missed: Vec<Missed>,
}

#[doc(hidden)]
pub fn cost(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    at: Time,
) -> Result<Cost, PlanError> {
    let first = plan::checked_situation(cluster, settings, plugins, at)?;
    let mut projection = Projection::new(&first);
    let mut situation = first.clone();
    let mut outcomes: Vec<PluginOutcome> = Vec::new();
    let mut rounds = 0;
    let remainder = loop {
        rounds += 1;
        let ((commands, remainder), round_outcomes) =
            plan::inquire(&situation, settings, plugins, |inquiry| {
                let mut round = Round::new(inquiry, &projection)?;
                let commands = round.search(Lifted::Nothing)?.commands;
                let may_find_more = commands.iter().any(|command| !command.launches.is_empty());
                if may_find_more && rounds < MOST_ROUNDS {
                    return Ok((commands, None));
                }
                let (blocked, all_blocked) = blocked::blocked(&mut round)?;
                Ok((
                    commands,
                    Some(Remainder { blocked, all_blocked, missed: missed::missed(&mut round) }),
                ))
            })?;
        // The first round in which a plugin fails is the one that is reported.
        if outcomes.iter().all(|plugin| plugin.failure.is_none()) {
            outcomes = round_outcomes;
        }
        projection.count(&commands);
        match remainder {
            Some(remainder) => break remainder,
            None => {
                let cluster = projection.apply(&situation, &commands);
                situation = Arc::new(situation.with(&cluster, &first.karpenter));
            }
        }
    };

    let Remainder { mut blocked, all_blocked, mut missed } = remainder;
    let size = projection.measure();
    blocked.sort_by(|a, b| size(&b.waste).total_cmp(&size(&a.waste)));
    missed.sort_by(|a, b| size(&b.waste).total_cmp(&size(&a.waste)));
    Ok(Cost {
        at: first.now,
        karpenter: first.karpenter.clone(),
        catalog: cluster.catalog_info().cloned(),
        hourly: first.hourly_cost(),
        unpriced: first.unpriced().iter().map(|node| node.name.clone()).collect(),
        will_save: projection.saved(),
        all_blocked,
        workloads: workloads(cluster, &blocked),
        blocked,
        missed,
        plugins: outcomes,
        warnings: plan::warnings(&first, settings, plugins),
        cluster: cluster.clone(),
    })
}

/// Returns the workload of each pod that a blocker is about, by the pod's `namespace/name`.
fn workloads(cluster: &Cluster, blocked: &[Blocked]) -> BTreeMap<String, String> {
    let mut wanted = HashSet::default();
    for hindrance in blocked.iter().flat_map(|entry| &entry.by) {
        if let Hindrance::Blocker(blocker) = hindrance {
            wanted.extend(blocker.pod().and_then(|pod| pod.split_once('/')));
        }
    }
    let pods = cluster.nodes().iter().flat_map(|node| node.pods());
    let named = pods.filter(|pod| wanted.contains(&(&*pod.namespace, &*pod.name)));
    named.map(|pod| (pod.full_name(), pod.workload())).collect()
}
