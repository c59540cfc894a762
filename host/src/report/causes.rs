//! Names the things behind an explanation's findings, wherever the input holds them.

use super::nodes::is_used_up;
use crate::cluster::{Kind, Node, NodePool, Reason, Report, Taint, Topic, on_key};
use crate::plan::{Explanation, Finding, Step, Verdict};
use crate::rules::{Absence, Cause, Situation};
use crate::text::some_of;
use crate::time::{Duration, format_duration, format_time};

const MOST_NAMES: usize = 10;

/// What there is to add to one reason's finding.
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
            let condition = situation.unhealthy_condition(node).cloned();
            condition
                .map(|condition| {
                    format!("repair would act on its {}", Cause::Unhealthy { condition })
                })
                .into_iter()
                .collect()
        }
        (Reason::Drifted, Finding::Applies(_)) => drift(situation, node),
        (Reason::Expired, _) => stale_expiry(situation, node).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// For a node that is still starting, or is leaving.
pub(super) fn of_state(explanation: &Explanation) -> Vec<String> {
    let (situation, Some(node)) = (&*explanation.situation, explanation.subject()) else {
        return recorded_end(explanation).into_iter().chain(last_sign(explanation)).collect();
    };
    if explanation.node.verdict != Verdict::Leaving {
        let startup = situation.startup(node).filter(|_| !node.is_rebooting());
        return startup.map(|startup| format!("It {startup}.")).into_iter().collect();
    }
    let mut lines = why_it_leaves(situation, node, explanation.node.reason.as_ref());
    lines.extend(explanation.waits_for().map(|wait| wait.to_string()));
    lines.extend(slot(explanation));
    lines
}

/// What the controller has on the node and its pool now, whatever the plan says.
pub(super) fn in_force(explanation: &Explanation) -> Vec<String> {
    let Some(node) = explanation.subject().filter(|node| !node.is_leaving()) else {
        return Vec::new();
    };
    let until = node.hold_until().map(|time| format!(", until {}", format_time(time)));
    let noted = node.hold_cause().and_then(|cause| cause.time);
    let noted = noted.map(|time| format!(" (as noted at {})", format_time(time)));
    let times = until.into_iter().chain(noted).collect::<String>();
    let hold = node.why_held().map(|why| format!("mortise holds it: {why}{times}"));
    let gate = gate_on(&explanation.situation, node);
    let entries =
        explanation.situation.cluster.pool_of(node).filter(|pool| !pool.entries.is_empty());
    let entries = entries.map(|pool| {
        let limits = pool.entries.iter().map(|each| format!("{} for {}", each.nodes, each.reason));
        format!("An earlier mortise's gate on its NodePool allows {}.", some_of(limits, usize::MAX))
    });
    let refusal = "Karpenter has asked for it, and the gate has refused. Its taint stays until Karpenter's next round.";
    let refusal = node.is_refused.then(|| refusal.into());
    let request = node.request().filter(|_| explanation.node.reason != Some(Reason::requested()));
    let request = request.map(|request| format!("Its replacement is requested {request}"));
    [hold, gate, refusal, entries, request].into_iter().flatten().collect()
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

/// What the controller's history knows of a node that is gone.
fn recorded_end(Explanation { situation, node, .. }: &Explanation) -> Vec<String> {
    let Some(Cause::Gone { since }) = node.cause else { return Vec::new() };
    let mut entries = situation.cluster.record().into_iter().flat_map(|record| &record.disruptions);
    let entry = entries.rfind(|each| {
        Some(each.started_at) == since && [&each.node, &each.claim].contains(&&node.name)
    });
    let lines = entry.map(|entry| &entry.details).map(|details| {
        let plugin = details.plugin.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        [
            details.cause.as_ref().map(|cause| format!("Why: {plugin}{cause}.")),
            details.ended_at.map(|time| format!("It was gone at {}.", format_time(time))),
            details.replacement.as_ref().map(|name| format!("It was replaced by {name}.")),
        ]
    });
    lines.into_iter().flatten().flatten().collect()
}

/// For a node that is gone for no stated reason.
fn last_sign(Explanation { situation, node, .. }: &Explanation) -> Option<String> {
    let reports = situation.cluster.reports_on(&node.name).iter().filter(|_| node.reason.is_none());
    let (at, last) =
        reports.filter_map(|each| Some((each.about.last_seen?, each))).max_by_key(|(at, _)| *at)?;
    let was_drained =
        ["FailedDraining", "TerminationGracePeriodExpiring", "AwaitingVolumeDetachment"]
            .contains(&&*last.reason);
    Some(match was_drained {
        true => format!(
            "Karpenter was draining it at {}. It names no reason where a node expires, is repaired, or is deleted by someone.",
            format_time(at)
        ),
        false => {
            format!("Karpenter's last Event on it, at {}, was: {}", format_time(at), last.message)
        }
    })
}

fn why_it_leaves(situation: &Situation, node: &Node, reason: Option<&Reason>) -> Vec<String> {
    let cause = reason.and_then(|reason| situation.cause_of_leaving(node, reason));
    let (cause, more) = match reason {
        Some(Reason::Interrupted | Reason::Unhealthy) => (cause, Vec::new()),
        Some(Reason::Expired) => (cause, Vec::from_iter(stale_expiry(situation, node))),
        Some(Reason::Drifted) => (cause, drift(situation, node)),
        Some(_) if cause.is_some() => (cause, Vec::new()),
        Some(reason) if reason.is_plugins() => {
            return vec![format!("mortise made it drift, for {reason}.")];
        }
        Some(reason) => return vec![format!("Karpenter consolidates it as {reason}.")],
        None if node.deleted_at().is_none() => {
            return vec!["Karpenter has tainted it, and does not say why.".into()];
        }
        None => {
            let is_static = situation.cluster.pool_of(node).is_some_and(NodePool::is_static);
            let scaling = if is_static { "its static pool was scaled down, or " } else { "" };
            return vec![format!(
                "No condition or Event gives a reason, so most likely {scaling}someone deleted its Node or NodeClaim."
            )];
        }
    };
    let why: Vec<_> = cause.iter().map(ToString::to_string).chain(more).collect();
    (!why.is_empty()).then(|| format!("Why: {}.", why.join("; "))).into_iter().collect()
}

fn slot(Explanation { plan, node, .. }: &Explanation) -> Option<String> {
    let pool = plan.pools.iter().find(|pool| Some(&pool.name) == node.pool.as_ref())?;
    pool.consumers.iter().find(|each| each.name == node.name)?;
    let waiting = plan.nodes.iter().filter(|each| {
        each.pool == node.pool
            && each.verdict == Verdict::Wait
            && each.blockers.iter().any(is_used_up)
    });
    let waiting: Vec<_> = waiting.map(|each| &each.name).collect();
    let others = match &waiting[..] {
        [] => "No node waits for it.".into(),
        names => format!("Waiting for one: {}.", some_of(names.iter(), 5)),
    };
    Some(format!("It holds a slot in the budgets of the NodePool {}. {others}", pool.name))
}

fn length(time: Option<Duration>, none: &str) -> String {
    time.map_or(none.into(), format_duration)
}

fn stale_expiry(situation: &Situation, node: &Node) -> Option<String> {
    let pool = situation.cluster.pool_of(node).filter(|pool| pool.template.is_some())?;
    let own = node.claim.as_ref()?.expire_after;
    (own != pool.expire_after).then(|| {
        let [own, pools] = [own, pool.expire_after].map(|time| length(time, "Never"));
        format!("its NodeClaim keeps the expireAfter that it was made with, {own}, although its NodePool now has {pools}")
    })
}

/// How a NodeClaim differs from its pool's template. The condition itself names only the kind.
fn drift(situation: &Situation, node: &Node) -> Vec<String> {
    let condition = node.true_claim_condition("Drifted");
    let said = condition.filter(|each| !each.message.is_empty() && each.message != each.reason);
    let mut lines = Vec::from_iter(said.map(|each| each.message.to_string()));
    let pool = situation.cluster.pool_of(node);
    let (Some(pool), Some(template), Some(claim)) =
        (pool, pool.and_then(|pool| pool.template.as_ref()), &node.claim)
    else {
        return lines;
    };
    for requirement in &template.requirements {
        let key = &*requirement.key;
        let own = claim.machine.labels.get(key).or(node.label(key));
        let is_first = on_key(template.requirements.iter(), key).find(|each| !each.accepts(own))
            == Some(requirement);
        if is_first && (own.is_some() || !situation.karpenter.is_well_known(key)) {
            lines.push(format!(
                "its NodePool requires {requirement}, and it has {}",
                own.unwrap_or("no such label")
            ));
        }
    }
    let lacking = |these: &'_ [Taint], those: &'_ [Taint]| -> Vec<String> {
        these.iter().filter(|taint| !those.contains(taint)).map(Taint::to_string).collect()
    };
    lines.extend(
        lacking(&template.taints, &claim.taints)
            .iter()
            .map(|taint| format!("its NodePool has gained the taint {taint}")),
    );
    lines.extend(
        lacking(&claim.taints, &template.taints)
            .iter()
            .map(|taint| format!("its NodePool no longer has the taint {taint}")),
    );
    if let Some((pools, own)) =
        template.class.as_ref().zip(claim.class.as_ref()).filter(|(a, b)| a.name != b.name)
    {
        lines.push(format!(
            "its NodePool now names the node class {}, and not {}",
            pools.name, own.name
        ));
    }
    if condition.is_some_and(|each| &*each.reason == "NodePoolDrifted") {
        lines.extend(stale_expiry(situation, node));
        if pool.termination_grace_period != claim.termination_grace_period {
            let [pools, own] = [pool.termination_grace_period, claim.termination_grace_period]
                .map(|time| length(time, "none"));
            lines.push(format!(
                "its NodePool's terminationGracePeriod is now {pools}, and its own is {own}"
            ));
        }
    }
    lines
}

/// Those of Karpenter's Events that bear on the answer, the newest first and each message once.
pub(super) fn events(explanation: &Explanation) -> Vec<&Report> {
    let cluster = &explanation.situation.cluster;
    let mut reports = match explanation.subject() {
        Some(node) => cluster.reports_of(node),
        None => cluster
            .reports_on(&explanation.node.name)
            .iter()
            .filter(|each| each.about.kind != Kind::NodePool)
            .collect(),
    };
    reports.sort_by_key(|each| std::cmp::Reverse(each.about.last_seen));
    let mut said = Vec::new();
    reports.retain(|each| {
        let words = each.message.replace("NodeClaim", "Node");
        let is_news = !said.contains(&words);
        said.push(words);
        is_news
            && each.topic != Topic::Routine
            && (each.about.kind != Kind::NodePool || each.topic == Topic::Blocked)
    });
    reports
}
