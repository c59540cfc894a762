//! What other objects and their times add to the account of one node: what led to its state, and
//! what follows from it. None of this changes a verdict.

use std::collections::BTreeSet;

use super::drain::protection;
use crate::cluster::NodePool;
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::annotations::SAFE_TO_EVICT;
use crate::cluster::preparation::CORDON;
use crate::cluster::{Cluster, Node, Pod, Reason, Report, Topic};
use crate::karpenter::labels::NODE_POOL;
use crate::plan::{Explanation, Plan, Verdict};
use crate::rules::Disruption;
use crate::rules::{Blocker, Situation, Wait};
use crate::text::{clipped, count, some_of};
use crate::time::{Duration, Time, format_duration, format_time};

/// Karpenter checks a command once more, and then starts it within this time.
const LAST_LOOK: Duration = Duration::seconds(15);
/// A nomination lasts some seconds, so one that is older is being renewed.
const LASTING_NOMINATION: Duration = Duration::minutes(5);
/// A node that is consolidated before this age has hardly paid for its start.
pub const SHORT_LIFE: Duration = Duration::hours(1);
/// Karpenter looks at each node's drift every five minutes.
const AT_LAUNCH: Duration = Duration::minutes(6);
/// Programs that drain nodes set taints whose keys start like these.
const TAINTS_OF_DRAINERS: [&str; 4] = [
    "aws-node-termination-handler/",
    "ToBeDeletedByClusterAutoscaler",
    "node.kubernetes.io/out-of-service",
    "remediator.kubernetes.azure.com/",
];

pub(super) fn of(explanation: &Explanation) -> Vec<String> {
    let (situation, plan) = (&*explanation.situation, &explanation.node);
    let Some(node) = explanation.subject() else {
        return Vec::from_iter(notices(situation.cluster.reports_on(&plan.name)));
    };
    let mut lines = Vec::from_iter(lost_claim(node));
    lines.extend(notices(situation.cluster.reports_of(node)));
    lines.extend(cordon(node));
    let waits_for = explanation.waits_for();
    let drained = match &waits_for {
        Some(Wait::Pods { pods, .. }) => &pods[..],
        _ => &[],
    };
    for pod in drained.iter().filter(|pod| pod.protection.is_some()).take(3) {
        let own = node.pods().iter().find(|own| own.full_name() == pod.pod);
        lines.extend(own.and_then(|own| late_arrival(&situation.cluster, node, own)));
    }
    let blockers =
        plan.blockers.iter().chain(drained.iter().filter_map(|pod| pod.protection.as_ref()));
    let pdbs = BTreeSet::from_iter(blockers.filter_map(|blocker| match blocker {
        Blocker::Pdb { pdb, .. } => Some(&**pdb),
        _ => None,
    }));
    lines.extend(pdbs.into_iter().take(3).filter_map(|pdb| unready_pods_of(situation, pdb)));
    if plan.reason.is_some() {
        lines.extend(node.reschedulable_pods().find_map(vain_protection));
    }
    lines.extend(early_drift(node));
    lines.extend(lasting_nomination(situation, node));
    if plan.verdict.is_picked() || plan.verdict == Verdict::Leaving {
        lines.extend(short_life(situation, node, plan.reason.as_ref()));
    }
    lines.extend(going_together(&situation.cluster, &explanation.plan, node));
    lines
}

/// Karpenter labels each Node that it launches, and acts only on those whose NodeClaim exists.
pub(super) fn pool_of_orphan(node: &Node) -> Option<&str> {
    if node.is_managed() { None } else { node.label(NODE_POOL) }
}

fn lost_claim(node: &Node) -> Option<String> {
    let pool = pool_of_orphan(node)?;
    let mut line = format!(
        "It has the label of the NodePool {pool}, and has lost its NodeClaim, so Karpenter will never expire, repair or replace it."
    );
    if !node.is_ready() {
        let since = node.condition("Ready").and_then(|ready| ready.since);
        let since = since.map(|time| format!(" since {}", format_time(time))).unwrap_or_default();
        line += &format!(
            " It is not ready{since}. Unless the cloud's own controller removes it, only a person will."
        );
    }
    Some(line)
}

/// Tells of the latest thing that the cloud or another program has announced for a node.
fn notices<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Option<String> {
    let of_others = reports.into_iter().filter(|report| report.topic == Topic::Rebalance);
    let at = of_others.filter_map(|report| report.first_seen.or(report.about.last_seen)).max()?;
    Some(format!(
        "The cloud recommended a rebalance at {}. Karpenter does not act on that, but a program such as the Node Termination Handler drains the node, and Karpenter then finds it empty.",
        format_time(at)
    ))
}

/// Names whoever has closed the node, unless that was Karpenter or mortise.
pub(super) fn cordon(node: &Node) -> Option<String> {
    let object = node.object.as_ref()?;
    let is_drainers = |key: &&str| TAINTS_OF_DRAINERS.iter().any(|start| key.starts_with(start));
    let taint = node.taints().iter().map(|taint| &*taint.key).find(is_drainers);
    let is_ours = node.annotation(CORDON).is_some() && !object.is_cordon_taken_over;
    let mut line = match (object.is_cordoned && !is_ours, &object.cordon, taint) {
        (true, Some(cordon), _) => {
            let at =
                cordon.at.map(|time| format!(", whose last write was at {}", format_time(time)));
            format!("It was cordoned by {}{}.", cordon.by, at.unwrap_or_default())
        }
        (true, None, _) => "It is cordoned, which Karpenter never does.".into(),
        (false, _, Some(_)) => String::new(),
        (false, _, None) => return None,
    };
    if let Some(key) = taint {
        line += &format!(" It has the taint {key}, of another program that drains nodes.");
    }
    if node.reschedulable_pods().next().is_none() {
        line += " That is most likely what has emptied it.";
    }
    Some(line.trim_start().into())
}

/// When the scheduler gave the pod its node, or else when the kubelet took it a moment later.
fn bound_at(cluster: &Cluster, pod: &Pod) -> Option<Time> {
    let scheduled =
        cluster.reports_on_pod(&pod.full_name()).filter(|report| report.topic == Topic::Scheduled);
    // An earlier pod may have had the same name.
    let times = scheduled
        .filter_map(|report| report.about.last_seen)
        .filter(|time| time.timestamp() >= pod.created_at.into());
    times.max().or(pod.started_at)
}

/// Says so if a protected pod came too late to keep Karpenter from choosing its node.
pub(super) fn late_arrival(cluster: &Cluster, node: &Node, pod: &Pod) -> Option<String> {
    let (since, bound) = (node.leaving_since()?, bound_at(cluster, pod)?);
    let when = match bound - since {
        gap if gap < -LAST_LOOK => return None,
        gap if gap > Duration::zero() => format!("{} after", format_duration(gap)),
        _ => "in the moments before".into(),
    };
    let hint = if pod.tolerates_disruption() {
        "It tolerates the taint karpenter.sh/disrupted, so that can happen at any time."
    } else if bound - since <= LAST_LOOK {
        "The scheduler had not seen the node's taint yet."
    } else {
        ""
    };
    Some(format!(
        "{} was bound to it at {}, {when} the disruption began at {}. So its protection came too late for the decision, and only holds the drain. {hint}",
        pod.full_name(),
        format_time(bound), format_time(since)).trim_end().into())
}

/// Names an annotation by which a pod asks another autoscaler, or an old Karpenter, to spare it.
pub(super) fn vain_protection(pod: &Pod) -> Option<String> {
    let requests = [(SAFE_TO_EVICT, "false"), ("karpenter.sh/do-not-evict", "true")];
    let (key, _) = requests.into_iter().find(|(key, value)| {
        pod.annotation(key) == Some(value) && pod.annotation(DO_NOT_DISRUPT).is_none()
    })?;
    Some(format!(
        "{} has the annotation {key}, which Karpenter does not read. It reads {DO_NOT_DISRUPT}.",
        pod.full_name()
    ))
}

fn early_drift(node: &Node) -> Option<String> {
    let age = node.drifted_since()? - node.created_at()?;
    if node.mark().is_some() || age > AT_LAUNCH {
        return None;
    }
    Some(format!(
        "It drifted {} after its launch. Unless its NodePool or its node class changed just then, each replacement will drift too, until the difference is mended.",
        format_duration(age)
    ))
}

/// Says since when a pod is not ready, and why, as in `has been Pending for 11m (…)`.
pub(super) fn unreadiness(situation: &Situation, pod: &Pod) -> String {
    let state = if pod.node_name.is_none() { "Pending" } else { "not ready" };
    let length = pod
        .unready_since
        .map(|since| format!("has been {state} for {}", format_duration(situation.now - since)));
    let failures = situation
        .cluster
        .reports_on_pod(&pod.full_name())
        .filter(|report| report.topic == Topic::Unschedulable && pod.node_name.is_none());
    // Karpenter says why it launches nothing, which the scheduler cannot know.
    let failure =
        failures.max_by_key(|report| (&*report.source == "karpenter", report.about.last_seen));
    let why =
        failure.map(|report| &*report.message).or(pod.why_unready.as_deref().map(String::as_str));
    let why = why.map(|why| format!(" (\"{}\")", clipped(why.trim(), 300)));
    length.unwrap_or(format!("is {state}")) + &why.unwrap_or_default()
}

/// Names the pods that keep a PDB from allowing an eviction.
pub(super) fn unready_pods_of(situation: &Situation, name: &str) -> Option<String> {
    let pdb = situation.cluster.pdbs().all().iter().find(|pdb| pdb.full_name() == name)?;
    let selector = pdb.selector.as_ref()?;
    let is_missed = |pod: &&Pod| {
        pod.namespace == pdb.namespace
            && pod.is_active()
            && !pod.is_ready()
            && selector.matches(&pod.labels)
    };
    let missed = Vec::from_iter(situation.cluster.all_pods().filter(is_missed));
    let first = missed.iter().min_by_key(|pod| pod.unready_since)?;
    let others = if missed.len() > 1 {
        format!(", and for {}", count(missed.len() - 1, "more pod"))
    } else {
        String::new()
    };
    Some(format!(
        "The PDB {name} waits for {}, which {}{others}.",
        first.full_name(),
        unreadiness(situation, first)
    ))
}

/// Returns for how long Karpenter has kept nominating a node, if that is longer than a pod takes to start.
pub(super) fn length_of_nomination(report: &Report) -> Option<Duration> {
    let length = report.about.last_seen? - report.first_seen?;
    if report.is_about_nomination() && length > LASTING_NOMINATION { Some(length) } else { None }
}

fn lasting_nomination(situation: &Situation, node: &Node) -> Option<String> {
    let cluster = &situation.cluster;
    let is_current =
        |report: &&Report| report.about.last_seen >= Some(situation.now - LASTING_NOMINATION * 2);
    let length = cluster
        .reports_of(node)
        .into_iter()
        .filter(is_current)
        .filter_map(length_of_nomination)
        .max()?;
    let start = format!(
        "Karpenter has kept nominating it for {}, and disrupts no nominated node, whatever its verdict here.",
        format_duration(length)
    );
    let targets = [
        Some(format!("node/{}", node.name)),
        node.claim_name().map(|claim| format!("nodeclaim/{claim}")),
    ];
    let is_nominated = |pod: &Pod| {
        let mut nominations = cluster
            .reports_on_pod(&pod.full_name())
            .filter(|report| report.topic == Topic::Nominated);
        nominations.any(|report| {
            report
                .message
                .split([' ', ','])
                .any(|word| targets.iter().flatten().any(|target| target == word))
        })
    };
    let pending =
        cluster.pending_pods().map(|pod| (pod, format!("which {}", unreadiness(situation, pod))));
    let mut stuck = Vec::from_iter(
        pending.filter(|(pod, _)| pod.unready_since < Some(situation.now - LASTING_NOMINATION)),
    );
    for leaving in cluster.nodes().iter().filter(|other| other.is_leaving()) {
        for (pod, drained) in leaving.pods().iter().zip(&situation.drain(leaving).pods) {
            if pod.is_reschedulable()
                && let Some(blocker) = &drained.protection
            {
                stuck.push((
                    pod,
                    format!(
                        "which {} keeps on the leaving node {}",
                        protection(blocker),
                        leaving.name
                    ),
                ));
            }
        }
    }
    Some(match (stuck.iter().find(|(pod, _)| is_nominated(pod)), stuck.first()) {
        (Some((pod, state)), _) => format!(
            "{start} That is for {}, {state}. It lasts until that pod moves or ends.",
            pod.full_name()
        ),
        (None, Some((pod, state))) => format!(
            "{start} That may be for {}, {state}. It lasts until the pod moves or ends.",
            pod.full_name()
        ),
        (None, None) => format!(
            "{start} Look for a pod that Karpenter plans onto it and that never comes: kubectl get events -A --field-selector reason=Nominated"
        ),
    })
}

fn short_life(situation: &Situation, node: &Node, reason: Option<&Reason>) -> Option<String> {
    let created = node.created_at()?;
    let age = node.leaving_since().unwrap_or(situation.now) - created;
    if !matches!(reason, Some(Reason::Empty | Reason::Underutilized)) || age >= SHORT_LIFE {
        return None;
    }
    let is_replaced = |earlier: &&Disruption| {
        earlier.node != Some(node.index)
            && (created - earlier.started_at).abs() <= Duration::seconds(30)
    };
    let replaced = situation.history().iter().find(is_replaced).map(|earlier| {
        format!(
            ", and may itself have replaced {}, which went as it was launched",
            earlier.node_name()
        )
    });
    let pool = situation.cluster.pool_of(node)?;
    Some(format!(
        "It is consolidated at the age of {}{}. {}",
        format_duration(age),
        replaced.unwrap_or_default(),
        against_churn(pool)
    ))
}

/// Names the settings that keep a pool's new nodes for longer.
pub fn against_churn(pool: &NodePool) -> String {
    let wait = pool.consolidate_after.map_or("Never".into(), format_duration);
    format!(
        "To keep new nodes for longer, raise consolidateAfter of the NodePool {} from {wait}, or set minAge in the plugin churn-guard.",
        pool.name
    )
}

/// Finds a workload of this node whose ready pods are on several nodes, all of which go now.
fn going_together(cluster: &Cluster, plan: &Plan, node: &Node) -> Option<String> {
    let goes = |node: &Node| {
        matches!(
            plan.nodes[node.index].verdict,
            Verdict::Disrupt | Verdict::Preparing | Verdict::Leaving
        )
    };
    if !goes(node) {
        return None;
    }
    let is_serving = |pod: &&Pod| {
        pod.is_ready()
            && pod.is_reschedulable()
            && pod.owner().is_some_and(|owner| &*owner.kind != "Job")
    };
    let own = BTreeSet::from_iter(
        node.pods().iter().filter(is_serving).map(|pod| (&pod.namespace, pod.workload())),
    );
    for (namespace, workload) in own {
        let has_some = |other: &&Node| {
            other.pods()[other.pods_in(namespace)]
                .iter()
                .filter(is_serving)
                .any(|pod| pod.workload() == workload)
        };
        let mut hosts = cluster.nodes().iter().filter(has_some);
        if hosts.clone().all(goes) && hosts.clone().count() > 1 {
            let names = Vec::from_iter(hosts.by_ref().map(Node::name));
            return Some(format!(
                "All the nodes of {workload} go together: {}. Karpenter takes each out of the load balancers as its drain starts, whatever a PDB says. A balancer that targets these nodes, as with externalTrafficPolicy: Local, then has no target until a new pod is ready. Let it target pods, or allow fewer nodes at once.",
                some_of(names.iter(), 6)
            ));
        }
    }
    None
}
