//! What is stuck or left behind, for the top of `status`.

use mortise_engine::cluster::annotations::HeldBy;
use mortise_engine::cluster::{Cluster, ControllerNote, Installation, Node};
use mortise_engine::plan::{Mode, Note, Plan, Progress, Warning};
use mortise_engine::rules::Situation;
use mortise_engine::text::{count, some_of};
use mortise_engine::time::{Duration, format_time};

use super::status_json::BreachEntry;

/// A node counts as stuck only after this time, since it is normal for a PDB to hold a drain briefly.
const STUCK_AFTER: Duration = Duration::minutes(10);

/// A problem with the history comes first, since the controller reports all its others there.
pub(super) fn of_history(cluster: &Cluster, found: &Installation) -> Option<String> {
    let damage = cluster.record().and_then(|record| record.damage.as_ref());
    found
        .problem
        .clone()
        .or_else(|| damage.map(|damage| format!("The history cannot be read: {damage}")))
}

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
    // Anyone can make a Lease, so one counts only in a namespace that the Gate or the user names.
    let is_named =
        found.looked_in.is_some() || cluster.gate().is_some_and(|gate| gate.namespace.is_some());
    if !is_named
        && let Some(namespace) = &found.namespace
        && found.pods.iter().any(|pod| !pod.is_observer)
    {
        return vec![format!(
            "No Gate says which namespace the controller is in, but a controller may be enforcing in the namespace {namespace}. To look there, add: -n {namespace}"
        )];
    }
    let staying = || cluster.nodes().iter().filter(|node| !node.is_leaving());
    let marked =
        Vec::from_iter(staying().filter(|node| node.mark().is_some()).map(|node| node.name()));
    let requested = Vec::from_iter(
        staying()
            .filter(|node| node.is_requested() && node.mark().is_none())
            .map(|node| node.name()),
    );
    let mut problems = Vec::new();
    if found.unready_pods > 0 && found.pods.is_empty() {
        problems.push(format!(
            "The controller has {}, and none is ready. `kubectl describe pod -A -l app.kubernetes.io/name=mortise` says why.",
            count(found.unready_pods, "Pod")
        ));
    }
    problems.extend(plan.warnings.iter().find_map(left_behind));
    if !marked.is_empty() {
        problems.push(format!(
            "No controller is enforcing, and mortise has left {} marked as drifted. Karpenter replaces a marked node unless mortise's gate refuses. To undo all marks, run `mortise release`. To undo that of one request, run `mortise replace NODE --cancel`.",
            some_of(marked.iter(), 5)
        ));
    }
    let preparing = Vec::from_iter(
        staying().filter(|node| node.has_preparation_note()).map(|node| node.name()),
    );
    if !preparing.is_empty() {
        problems.push(format!("No controller is enforcing, and mortise has left {} half prepared. Start the controller, or undo the steps: mortise release", some_of(preparing.iter(), 5)));
    }
    if !requested.is_empty() {
        problems.push(format!(
            "No controller is enforcing, so nobody carries out the request to replace {}.",
            some_of(requested.iter(), 5)
        ));
    }
    problems
}

/// Describes the holds and gates that a controller has left behind, if the warning is about those.
fn left_behind(warning: &Warning) -> Option<String> {
    match warning {
        Warning::NoController { holds, gates: 0, .. } => Some(format!(
            "No controller is enforcing, and {} left behind. Start the controller, or lift them: mortise release -n NAMESPACE",
            count(*holds, "hold") + if *holds == 1 { " is" } else { " are" }
        )),
        Warning::NoController { gates, .. } => Some(format!(
            "No controller is enforcing, so mortise's gate lets no node go in {}, and held nodes stay held. Each time that the gate refuses a node, Karpenter stalls in its other pools too. \
             Start the controller, or open the gate and lift all holds: mortise release",
            count(*gates, "NodePool"),
        )),
        _ => None,
    }
}

/// Lists the breaches, the latest first.
pub(super) fn of_breaches(breaches: &[BreachEntry]) -> Vec<String> {
    let in_words = |BreachEntry { node, started_at, against, .. }: &BreachEntry| {
        format!(
            "Breach: {node} went at {} although a policy was against it: {against}.",
            format_time(*started_at)
        )
    };
    breaches.iter().rev().map(in_words).collect()
}

pub(super) fn of_pools(situation: &Situation, plan: &Plan, rollouts: &[Progress]) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some(stall) = situation.stall() {
        problems.push(format!("{stall}."));
    }
    let refused =
        Vec::from_iter(situation.staying().filter(|node| node.is_refused).map(Node::name));
    if !refused.is_empty() {
        problems.push(format!(
            "Karpenter tried to disrupt {}, and mortise's gate refused. After a refusal, Karpenter starts no graceful disruption in any pool until it tries again, and it waits longer each time, up to 17 minutes. \
             To have it try at once, restart its pod.",
            some_of(refused.iter(), 5)
        ));
    }
    let is_left_by_pause =
        |node: &Node| node.held_by() == Some(HeldBy::Pause) && situation.paused(node).is_none();
    if situation.premises.lacks_controller && situation.staying().any(is_left_by_pause) {
        problems.push(
            "A pause is over, but its nodes are still held, because no controller is enforcing. Run `mortise resume`."
                .into(),
        );
    }
    for rollout in rollouts.iter().filter(|rollout| rollout.is_halted) {
        let step = rollout.step.as_deref().unwrap_or_default();
        problems.push(format!("The rollout in {} has stopped. {step}", rollout.pool));
    }
    for (node, planned) in situation.cluster.nodes().iter().zip(&plan.nodes) {
        let wait = planned
            .notes
            .iter()
            .find_map(|note| if let Note::Waiting(wait) = note { Some(wait) } else { None });
        if let Some(wait) = wait
            && let Some(since) = node.leaving_since()
            && situation.now - since > STUCK_AFTER
        {
            problems.push(format!(
                "{} has been leaving since {}. {wait}",
                node.name,
                format_time(since)
            ));
        }
    }
    for plugin in plan.plugins.iter().filter(|plugin| plugin.mode == Mode::Enforce) {
        if let Some(failure) = &plugin.failure {
            problems.push(format!("The plugin {} fails: {failure}", plugin.name));
        }
    }
    problems
}
