//! What Karpenter does to a node's objects: drift, the start of a disruption, and a replacement.

use crate::cluster::annotations::{HASH, HASH_VERSION, MARKED_FOR};
use crate::cluster::{
    Class, Condition, DISRUPTED_TAINT, Labels, Machine, Node, NodePool, Pod, Reason, Text,
};
use crate::time::Time;

/// The taints that come and go with a node's state, and are not its pool's.
const PASSING_TAINTS: [&str; 3] =
    ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", DISRUPTED_TAINT];

fn condition(name: &str, reason: &str, since: Time) -> Condition {
    Condition {
        name: name.into(),
        status: Some(true),
        reason: reason.into(),
        message: Text::default(),
        since: Some(since),
    }
}

pub(super) fn with(labels: &Labels, key: &str, value: Option<&str>) -> Labels {
    let others = labels.iter().filter(|(each, _)| *each != key);
    Labels::new(
        others
            .chain(value.map(|value| (key, value)))
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
    )
}

/// A node that has drifted already keeps its place in the queue.
pub(super) fn drift(node: &mut Node, now: Time) {
    let has_drifted = node.has_drifted();
    let Some(claim) = node.claim_mut().map(|claim| &mut claim.machine) else {
        return;
    };
    claim.annotations = with(&claim.annotations, MARKED_FOR, None);
    if !has_drifted {
        claim.conditions.insert(0, condition("Drifted", "AMIDrift", now));
    }
}

/// A forceful disruption is a plain delete, and a plugin's is drift under a mark.
pub(super) fn begin_leaving(node: &mut Node, reason: &Reason, class: Class, now: Time) {
    let Some(claim) = node.claim_mut().map(|claim| &mut claim.machine) else {
        return;
    };
    if class == Class::Forceful {
        claim.deleted_at = Some(now);
        return;
    }
    claim.annotations =
        with(&claim.annotations, MARKED_FOR, reason.is_plugins().then(|| reason.name()));
    claim.conditions.insert(
        0,
        condition(
            "DisruptionReason",
            if reason.is_plugins() { "Drifted" } else { reason.name() },
            now,
        ),
    );
}

/// A machine of the same type in the same zone, with what the pool's template gives it today and
/// the DaemonSets' pods.
pub(super) fn replacement(
    old: &Node,
    pool: &NodePool,
    name: &Text,
    created: Time,
    ready: Time,
) -> Node {
    let mut new = old.clone();
    new.take_pods(|pod| !pod.is_active() || !(pod.is_daemon() || pod.is_static()));
    new.name = name.clone();
    new.replaces = Some(old.name.clone());
    new.labels = with(
        &with(&old.labels, "kubernetes.io/hostname", Some(name)),
        "karpenter.sh/initialized",
        Some("true"),
    );
    let daemons = new.take_pods(|_| true).into_iter().map(|pod| restarted(pod, ready)).collect();
    new.add_pods(daemons);
    if let Some(object) = new.object_mut() {
        object
            .taints
            .retain(|taint| !PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start)));
        object.machine.conditions = vec![condition("Ready", "KubeletReady", ready)];
        object.machine.annotations = pool.template_annotations.clone();
    }
    if let Some(claim) = new.claim_mut() {
        (claim.expire_after, claim.termination_grace_period) =
            (pool.expire_after, pool.termination_grace_period);
        (claim.node_name, claim.last_pod_event) = (Some(name.clone()), Some(ready));
        claim.machine.conditions = ["Launched", "Registered", "Initialized", "Ready"]
            .map(|each| condition(each, each, ready))
            .to_vec();
        let hashes = [HASH, HASH_VERSION].into_iter();
        claim.machine.annotations = hashes.fold(pool.template_annotations.clone(), |all, key| {
            with(&all, key, pool.annotation(key))
        });
    }
    let labels = new.labels.clone();
    let renew = |machine: &mut Machine| {
        (machine.name, machine.labels) = (name.clone(), labels.clone());
        (machine.created_at, machine.deleted_at, machine.uid, machine.provider_id) =
            (Some(created), None, None, Some(name.clone()));
    };
    new.object_mut().into_iter().for_each(|object| renew(&mut object.machine));
    new.claim_mut().into_iter().for_each(|claim| renew(&mut claim.machine));
    new
}

/// Its successor, which keeps its name. A pod that was running and not ready stays so.
pub(super) fn restarted(pod: Pod, now: Time) -> Pod {
    let ready = if pod.deleted_at.is_some() { Some(true) } else { pod.ready };
    let unready_since = (ready != Some(true)).then_some(now);
    Pod {
        unready_since,
        started_at: Some(now),
        deleted_at: None,
        deletion_grace: None,
        ready,
        ..pod
    }
}
