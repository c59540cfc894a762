//! What Karpenter does to a node's objects: drift, the start of a disruption, and a replacement.

use crate::cluster::annotations::{HASH, HASH_VERSION, MARKED_FOR};
use crate::cluster::preparation::{ANSWER, ASKED};
use crate::cluster::{
    Class, Cluster, Condition, DISRUPTED_TAINT, DaemonSet, Labels, Machine, Node, NodePool, Pod,
    PoolIndex, Reason, Text,
};
use crate::karpenter::labels::{
    CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ZONE, ZONE_ID, is_of_instance_type,
};
use crate::rules::Launch;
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

/// Makes a node drift. One that has drifted already keeps its time, and so its position in the
/// queue.
pub(super) fn drift(node: &mut Node, now: Time) {
    let has_drifted = node.has_drifted();
    let Some(claim) = node.claim_mut().map(|claim| &mut claim.machine) else {
        return;
    };
    claim.annotations = claim.annotations.with(MARKED_FOR, None);
    if !has_drifted {
        claim.conditions.insert(0, condition("Drifted", "AMIDrift", now));
    }
}

/// Starts a node's disruption. A forceful one is a plain delete, and a plugin's is drift under a
/// mark.
pub(super) fn begin_leaving(node: &mut Node, reason: &Reason, class: Class, now: Time) {
    let Some(claim) = node.claim_mut().map(|claim| &mut claim.machine) else {
        return;
    };
    if class == Class::Forceful {
        claim.deleted_at = Some(now);
        return;
    }
    let (mark, seen_as) =
        if reason.is_plugins() { (Some(reason.name()), "Drifted") } else { (None, reason.name()) };
    claim.annotations = claim.annotations.with(MARKED_FOR, mark);
    claim.conditions.insert(0, condition("DisruptionReason", seen_as, now));
}

/// Returns a node of the same type in the same zone, with what the pool's template gives it today and
/// the DaemonSets' pods.
pub(crate) fn replacement(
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
    new.labels =
        old.labels.with(HOSTNAME, Some(name)).with("karpenter.sh/initialized", Some("true"));
    let daemons = new.take_pods(|_| true).into_iter().map(|pod| restarted(pod, ready)).collect();
    new.add_pods(daemons);
    if let Some(object) = new.object_mut() {
        object
            .taints
            .retain(|taint| !PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start)));
        object.is_cordoned = false;
        object.machine.conditions = vec![condition("Ready", "KubeletReady", ready)];
        object.machine.annotations = pool.template_annotations.clone();
    }
    if let Some(claim) = new.claim_mut() {
        (claim.expire_after, claim.termination_grace_period) =
            (pool.expire_after, pool.termination_grace_period);
        (claim.node_name, claim.last_pod_event) = (Some(name.clone()), Some(ready));
        claim.machine.conditions = ["Launched", "Registered", "Initialized", "Ready"]
            .map(|name| condition(name, name, ready))
            .to_vec();
        let hashes = [HASH, HASH_VERSION].into_iter();
        claim.machine.annotations = hashes.fold(pool.template_annotations.clone(), |all, key| {
            all.with(key, pool.annotation(key))
        });
    }
    let labels = new.labels.clone();
    let renew = |machine: &mut Machine| {
        (machine.name, machine.labels) = (name.clone(), labels.clone());
        (machine.created_at, machine.deleted_at, machine.uid, machine.provider_id) =
            (Some(created), None, None, Some(name.clone()));
    };
    if let Some(object) = new.object_mut() {
        renew(&mut object.machine);
    }
    if let Some(claim) = new.claim_mut() {
        renew(&mut claim.machine);
    }
    new
}

/// Returns the node that a launch brings up. What no catalog tells, such as the kubelet, is copied
/// from `old`. So is the zone, if that ties in price.
pub(crate) fn launched(
    cluster: &Cluster,
    old: &Node,
    launch: &Launch,
    name: &Text,
    created: Time,
    ready: Time,
) -> Option<Node> {
    let pool_index = cluster.pools().binary_search_by(|pool| pool.name.cmp(&launch.pool)).ok()?;
    let (pool, (table, row)) = (&cluster.pools()[pool_index], launch.machine()?);
    let mut new = replacement(old, pool, name, created, ready);
    let zones = row.available(launch.offerings).map(|offering| &table.zones[offering.id.zone()]);
    let zone = zones.min_by_key(|zone| old.label(ZONE) != Some(zone))?;
    let zone_id = match old.label(ZONE_ID) {
        None => None,
        Some(_) => cluster
            .nodes()
            .iter()
            .find(|node| node.label(ZONE) == Some(zone))
            .and_then(|node| node.label(ZONE_ID)),
    };

    let old_template = cluster.pool_of(old).and_then(|pool| pool.template.as_ref());
    // The labels that came from the old type or the old pool's template are left behind.
    let is_kept = |key: &str| {
        !is_of_instance_type(key)
            && old_template.is_none_or(|template| template.on(key).next().is_none())
    };
    let mut labels =
        std::collections::BTreeMap::from_iter(new.labels.iter().filter(|(key, _)| is_kept(key)));
    labels.remove(ZONE_ID);
    labels.extend(
        launch.labels.iter().chain(row.labels.iter()).chain(zone_id.map(|id| (ZONE_ID, id))),
    );
    labels.extend([
        (INSTANCE_TYPE, &*row.name),
        (ZONE, zone),
        (CAPACITY_TYPE, launch.capacity_type?.name()),
    ]);
    let labels =
        Labels::new(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
    let resize = |machine: &mut Machine| {
        (machine.capacity, machine.allocatable) = (row.capacity.clone(), row.allocatable.clone());
        machine.labels = labels.clone();
    };
    // Within one pool, the old node's taints and class are right already.
    let template =
        if old.pool == Some(PoolIndex::new(pool_index)) { None } else { pool.template.as_ref() };
    if let Some(object) = new.object_mut() {
        resize(&mut object.machine);
        if let Some(template) = template {
            object.taints.clone_from(&template.taints);
        }
    }
    if let Some(claim) = new.claim_mut() {
        resize(&mut claim.machine);
        if let Some(template) = template {
            (claim.taints, claim.class) = (template.taints.clone(), template.class.clone());
        }
    }
    (new.labels, new.pool, new.pool_name) =
        (labels, Some(PoolIndex::new(pool_index)), Some(pool.name.clone()));

    new.take_pods(|pod| pod.is_daemon());
    let daemon = |(namespace, name): &(Text, Text)| {
        let nodes = std::iter::once(old).chain(cluster.nodes());
        let mut pods =
            nodes.flat_map(|node| node.load.daemons.iter().map(|pod_index| &node.pods[*pod_index]));
        let like = pods.find(|pod| DaemonSet::key_of(pod) == Some((namespace, name)))?;
        Some(restarted(like.clone(), ready))
    };
    new.add_pods(launch.daemons.iter().filter_map(daemon).collect());
    Some(new)
}

/// Returns a pod's successor, which keeps its name. A pod that was running and not ready stays so.
pub(super) fn restarted(pod: Pod, now: Time) -> Pod {
    let ready = if pod.deleted_at.is_some() { Some(true) } else { pod.ready };
    let unready_since = if ready == Some(true) { None } else { Some(now) };
    let mut annotations = pod.annotations.clone();
    if pod.opted_in.is_some() {
        annotations = annotations.with(ASKED, None).with(ANSWER, None);
    }
    Pod {
        unready_since,
        started_at: Some(now),
        annotations,
        deleted_at: None,
        deletion_grace: None,
        ready,
        ..pod
    }
}
