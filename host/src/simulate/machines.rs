//! What Karpenter does to a node's objects: drift, the start of a disruption, and a replacement.

use crate::cluster::annotations::{HASH, HASH_VERSION, MARKED_FOR};
use crate::cluster::{
    Class, Cluster, Condition, DISRUPTED_TAINT, DaemonSet, Labels, Machine, Node, NodePool, Pod,
    Reason, Text,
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

/// A node that has drifted already keeps its place in the queue.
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
        claim.annotations.with(MARKED_FOR, reason.is_plugins().then(|| reason.name()));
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
            all.with(key, pool.annotation(key))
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

/// The machine of a launch. `old` lends it what no catalog tells, such as its kubelet, and its zone if that ties in price.
pub(crate) fn launched(
    cluster: &Cluster,
    old: &Node,
    launch: &Launch,
    name: &Text,
    times: [Time; 2],
) -> Option<Node> {
    let index = cluster.pools().binary_search_by(|pool| pool.name.cmp(&launch.pool)).ok()?;
    let (pool, (table, row), [created, ready]) =
        (&cluster.pools()[index], launch.machine()?, times);
    let mut new = replacement(old, pool, name, created, ready);
    let zones = row.available(launch.offerings).map(|offering| &table.zones[offering.id.zone()]);
    let zone = zones.min_by_key(|zone| old.label(ZONE) != Some(zone))?;
    let zone_id = match old.label(ZONE_ID) {
        None => None,
        Some(_) => cluster
            .nodes()
            .iter()
            .find(|it| it.label(ZONE) == Some(zone))
            .and_then(|it| it.label(ZONE_ID)),
    };

    let old_template = cluster.pool_of(old).and_then(|pool| pool.template.as_ref());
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
    let template = pool.template.as_ref().filter(|_| old.pool != Some(index));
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
    (new.labels, new.pool, new.pool_name) = (labels, Some(index), Some(pool.name.clone()));

    new.take_pods(|pod| pod.is_daemon());
    let daemon = |(namespace, name): &(Text, Text)| {
        let nodes = std::iter::once(old).chain(cluster.nodes());
        let mut pods =
            nodes.flat_map(|node| node.load.daemons.iter().map(|place| &node.pods[*place]));
        let like = pods.find(|pod| DaemonSet::key_of(pod) == Some((namespace, name)))?;
        Some(restarted(like.clone(), ready))
    };
    new.add_pods(launch.daemons.iter().filter_map(daemon).collect());
    Some(new)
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
