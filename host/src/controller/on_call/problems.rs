//! What is stuck or left behind, for the top of `status`.

use crate::cluster::{Cluster, ControllerNote, Installation};
use crate::controller::gate;
use crate::plan::{Mode, Note, Plan, Progress, Warning};
use crate::rules::Situation;
use crate::text::{count, some_of};
use crate::time::{Duration, format_time};

/// A drain that a PDB holds for a moment is as it should be.
const STUCK_AFTER: Duration = Duration::minutes(10);

pub(super) fn of_controller(
    cluster: &Cluster,
    found: &Installation,
    note: Option<&ControllerNote>,
    plan: &Plan,
) -> Vec<String> {
    if found.leader.is_some() {
        let error = note.and_then(|note| note.config_error.as_ref());
        let error = error.map(|error| {
            format!(
                "The latest config did not load, so the one before it is still in force: {error}"
            )
        });
        return error
            .into_iter()
            .chain(note.iter().flat_map(|note| note.problems.clone()))
            .collect();
    }
    let staying = || cluster.nodes().iter().filter(|node| !node.is_leaving());
    let marked =
        Vec::from_iter(staying().filter(|node| node.mark().is_some()).map(|node| node.name()));
    let requested = Vec::from_iter(
        staying()
            .filter(|node| node.is_requested() && node.mark().is_none())
            .map(|node| node.name()),
    );
    let left = plan.warnings.iter().find_map(|warning| match warning {
        Warning::NoController { holds, gates } => Some(format!(
            "No controller is enforcing, and {} and the gates of {} are left behind. They stay until it is back, or `mortise release` is run.",
            count(*holds, "hold"),
            count(*gates, "NodePool")
        )),
        _ => None,
    });
    let marks = (!marked.is_empty()).then(|| format!(
        "No controller is enforcing, and marks are left behind on {}, so Karpenter replaces those whatever a veto would say now. `mortise release` undoes them, and `mortise replace --cancel` that of a request.",
        some_of(marked.iter(), 5)
    ));
    let requests = (!requested.is_empty()).then(|| {
        format!(
            "No controller is enforcing, so nobody carries out the request to replace {}.",
            some_of(requested.iter(), 5)
        )
    });
    let pods = (found.unready_pods > 0 && found.pods.is_empty()).then(|| {
        format!(
            "The controller has {}, and none is ready. `kubectl describe pod -A -l app.kubernetes.io/name=mortise` says why.",
            count(found.unready_pods, "Pod")
        )
    });
    [pods, left, marks, requests].into_iter().flatten().collect()
}

pub(super) fn of_pools(situation: &Situation, plan: &Plan, rollouts: &[Progress]) -> Vec<String> {
    let (cluster, mut problems) = (&situation.cluster, Vec::new());
    problems.extend(situation.stall().map(|stall| format!("{stall}.")));
    for (place, (pool, pause)) in cluster.pools().iter().zip(&situation.pauses).enumerate() {
        let is_open = || {
            let mut nodes = situation
                .staying()
                .filter(|node| node.pool == Some(place) && node.object.is_some());
            gate::limits_of(pool) != gate::SHUT
                && (pool.has_room_for_gates || nodes.any(|node| !node.has_do_not_disrupt()))
        };
        problems.extend(match (pause, pool.own_pause()) {
            (Some(_), _) if is_open() => Some(format!("{} is paused and not closed, so Karpenter may start on any node there that has no hold. Run `mortise pause` again.", pool.name)),
            (None, Some(_)) if situation.lacks_controller => Some(format!("The pause of {} is over, and no controller is there to let its nodes go again. Run `mortise resume`.", pool.name)),
            _ => None,
        });
    }
    let halted = rollouts.iter().filter(|rollout| rollout.is_halted);
    problems.extend(halted.map(|rollout| {
        format!(
            "The rollout in {} has stopped. {}",
            rollout.pool,
            rollout.step.as_deref().unwrap_or_default()
        )
    }));
    for (node, planned) in cluster.nodes().iter().zip(&plan.nodes) {
        let since = node.leaving_since().filter(|since| situation.now - *since > STUCK_AFTER);
        let wait = planned
            .notes
            .iter()
            .find_map(|note| if let Note::Waiting(wait) = note { Some(wait) } else { None });
        let stuck = since.zip(wait).map(|(since, wait)| {
            format!("{} has been leaving since {}. {wait}", node.name, format_time(since))
        });
        problems.extend(stuck);
    }
    let enforced = plan.plugins.iter().filter(|plugin| plugin.mode == Mode::Enforce);
    problems.extend(enforced.filter_map(|plugin| {
        Some(format!("The plugin {} fails: {}", plugin.name, plugin.failure.as_ref()?))
    }));
    problems
}
