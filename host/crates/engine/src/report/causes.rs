//! Names the things behind an explanation's findings, wherever the input holds them.

use super::drift::{differences, stale_expiry};
use super::nodes::is_used_up;
use crate::cluster::{Kind, Node, Reason, Report, Topic};
use crate::plan::{Explanation, Finding, Step, Verdict};
use crate::rules::{Absence, Cause, Situation};
use crate::text::some_of;
use crate::time::format_time;

const MOST_NAMES: usize = 10;

/// Returns the details that go below one reason's finding.
pub(super) fn of_step(
    explanation: &Explanation,
    Step { reason, finding, .. }: &Step,
) -> Vec<String> {
    let (situation, Some(node)) = (&*explanation.situation, explanation.subject()) else {
        return Vec::new();
    };
    match (reason, finding) {
        (_, Finding::Absent(Absence::NotEmpty { .. })) => {
            let pods: Vec<_> = node.reschedulable_pods().map(|pod| pod.full_name()).collect();
            vec![format!("kept from being empty by {}", some_of(pods.iter(), MOST_NAMES))]
        }
        (_, Finding::Absent(Absence::RepairOff)) => {
            match situation.unhealthy_condition(node).cloned() {
                Some(condition) => {
                    vec![format!("repair would act on its {}", Cause::Unhealthy { condition })]
                }
                None => Vec::new(),
            }
        }
        (Reason::Drifted, Finding::Applies(_)) => differences(situation, node),
        (Reason::Expired, _) => stale_expiry(situation, node).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Says where a node stands that is still starting, is leaving, or is gone.
pub(super) fn of_state(explanation: &Explanation) -> Vec<String> {
    let (situation, Some(node)) = (&*explanation.situation, explanation.subject()) else {
        return recorded_end(explanation).into_iter().chain(last_event(explanation)).collect();
    };
    if explanation.node.verdict != Verdict::Leaving {
        return match situation.startup(node) {
            Some(startup) if !node.is_rebooting() => vec![format!("It {startup}.")],
            _ => Vec::new(),
        };
    }
    let mut lines = why_it_leaves(situation, node, explanation.node.reason.as_ref());
    lines.extend(explanation.waits_for().map(|wait| wait.to_string()));
    lines.extend(slot(explanation));
    lines
}

/// Says what the controller has put on the node and its pool, whatever the plan says.
pub(super) fn in_force(explanation: &Explanation) -> Vec<String> {
    let Some(node) = explanation.subject().filter(|node| !node.is_leaving()) else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    if let Some(why) = node.why_held() {
        let mut line = format!("mortise holds it: {why}");
        if let Some(time) = node.hold_until() {
            line += &format!(", until {}", format_time(time));
        }
        if let Some(time) = node.hold_cause().and_then(|cause| cause.time) {
            line += &format!(" (as noted at {})", format_time(time));
        }
        lines.push(line);
    }
    lines.extend(gate_on(&explanation.situation, node));
    if node.is_refused {
        lines.push("Karpenter tried to disrupt it, and mortise's gate refused. Its taint stays until Karpenter tries again.".into());
    }
    if let Some(pool) = explanation.situation.cluster.pool_of(node)
        && !pool.entries.is_empty()
    {
        let limits =
            pool.entries.iter().map(|entry| format!("{} for {}", entry.nodes, entry.reason));
        let limits = some_of(limits, usize::MAX);
        lines.push(format!("An earlier mortise's gate on its NodePool allows {limits}."));
    }
    // Where the request is the node's reason, its cause has seen this already.
    if let Some(request) = node.request()
        && explanation.node.reason != Some(Reason::requested())
    {
        lines.push(format!("Its replacement is requested {request}"));
    }
    lines
}

fn gate_on(situation: &Situation, node: &Node) -> Option<String> {
    let gate = situation.cluster.gate()?;
    let gated = gate.gated_in(node.pool_name()?);
    if gated.is_empty() {
        return None;
    }
    Some(match gate.permit_of(node).filter(|permit| situation.now < permit.until) {
        Some(permit) => format!(
            "It has a permit to go as {}, until {}.",
            permit.reason.name(),
            format_time(permit.until)
        ),
        None => format!(
            "It has no permit, so mortise's gate refuses it for {}.",
            some_of(gated.iter().map(|reason| reason.name()), usize::MAX)
        ),
    })
}

/// Says what the controller's history knows of a node that is gone.
fn recorded_end(Explanation { situation, node, .. }: &Explanation) -> Vec<String> {
    let Some(Cause::Gone { since }) = node.cause else { return Vec::new() };
    let mut entries = situation.cluster.record().into_iter().flat_map(|record| &record.disruptions);
    let entry = entries.rfind(|entry| {
        Some(entry.started_at) == since && [&entry.node, &entry.claim].contains(&&node.name)
    });
    let Some(details) = entry.map(|entry| &entry.details) else { return Vec::new() };
    let mut lines = Vec::new();
    if let Some(cause) = &details.cause {
        let plugin = details.plugin.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        lines.push(format!("Why: {plugin}{cause}."));
    }
    if let Some(time) = details.ended_at {
        lines.push(format!("It was gone at {}.", format_time(time)));
    }
    if let Some(name) = &details.replacement {
        lines.push(format!("It was replaced by {name}."));
    }
    lines
}

/// Tells of Karpenter's last Event on a node that is gone for no stated reason.
fn last_event(Explanation { situation, node, .. }: &Explanation) -> Option<String> {
    if node.reason.is_some() {
        return None;
    }
    let events = situation.cluster.reports_on(&node.name).iter();
    let (at, last) = events
        .filter_map(|event| Some((event.about.last_seen?, event)))
        .max_by_key(|(at, _)| *at)?;
    let at = format_time(at);
    let was_drained =
        ["FailedDraining", "TerminationGracePeriodExpiring", "AwaitingVolumeDetachment"]
            .contains(&&*last.reason);
    Some(if was_drained {
        format!(
            "Karpenter was draining it at {at}. It names no reason where a node expires, is repaired, or is deleted by someone."
        )
    } else {
        format!("Karpenter's last Event on it, at {at}, was: {}", last.message)
    })
}

fn why_it_leaves(situation: &Situation, node: &Node, reason: Option<&Reason>) -> Vec<String> {
    let cause = reason.and_then(|reason| situation.cause_of_leaving(node, reason));
    let more = match reason {
        Some(Reason::Interrupted | Reason::Unhealthy) => Vec::new(),
        Some(Reason::Expired) => Vec::from_iter(stale_expiry(situation, node)),
        Some(Reason::Drifted) => differences(situation, node),
        Some(_) if cause.is_some() => Vec::new(),
        Some(reason) if reason.is_plugins() => {
            return vec![format!("mortise made it drift, for {reason}.")];
        }
        Some(reason) => return vec![format!("Karpenter consolidates it as {reason}.")],
        None => {
            return vec![match situation.deletion_by_hand(node) {
                Some(guess) => format!("Why: {guess}."),
                None => "Karpenter has tainted it, and does not say why.".into(),
            }];
        }
    };
    let why: Vec<_> = cause.iter().map(ToString::to_string).chain(more).collect();
    if why.is_empty() { Vec::new() } else { vec![format!("Why: {}.", why.join("; "))] }
}

/// Says that a leaving node uses a slot of its budgets, and which nodes wait for one.
fn slot(Explanation { plan, node, .. }: &Explanation) -> Option<String> {
    let pool = plan.pools.iter().find(|pool| Some(&pool.name) == node.pool.as_ref())?;
    pool.consumers.iter().find(|consumer| consumer.name == node.name)?;
    let waiting = plan.nodes.iter().filter(|other| {
        other.pool == node.pool
            && other.verdict == Verdict::Wait
            && other.blockers.iter().any(is_used_up)
    });
    let waiting: Vec<_> = waiting.map(|other| &other.name).collect();
    let others = match &waiting[..] {
        [] => "No node waits for that slot.".into(),
        names => format!("Waiting for a slot: {}.", some_of(names.iter(), 5)),
    };
    Some(format!("It holds a slot in the budgets of the NodePool {}. {others}", pool.name))
}

/// Returns the Events that bear on the answer, the newest first and each message once.
pub(super) fn events(explanation: &Explanation) -> Vec<&Report> {
    let cluster = &explanation.situation.cluster;
    let mut reports = match explanation.subject() {
        Some(node) => cluster.reports_of(node),
        None => cluster
            .reports_on(&explanation.node.name)
            .iter()
            .filter(|event| event.about.kind != Kind::NodePool)
            .collect(),
    };
    reports.sort_by_key(|event| std::cmp::Reverse(event.about.last_seen));
    let mut seen = Vec::new();
    reports.retain(|event| {
        // Karpenter reports the same thing on the Node and on its NodeClaim.
        let words = event.message.replace("NodeClaim", "Node");
        let is_new = !seen.contains(&words);
        seen.push(words);
        is_new
            && event.topic != Topic::Routine
            && (event.about.kind != Kind::NodePool || event.topic == Topic::Blocked)
    });
    reports
}
