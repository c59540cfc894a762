//! The reasons that no budget or blocker holds: interruption, repair and expiry.

use foldhash::HashMap;

use super::{Absence, Blocker, Cause};
use crate::cluster::{Cluster, Condition, Limit, NODE_POOL_LABEL, Node, Reason};
use crate::time::{Duration, Time};

/// The AWS provider's repair policies: a condition, its status, and the minutes it is tolerated.
const REPAIR_POLICIES: [(&str, Option<bool>, i64); 7] = [
    ("Ready", Some(false), 30),
    ("Ready", None, 30),
    ("AcceleratedHardwareReady", Some(false), 10),
    ("StorageReady", Some(false), 30),
    ("NetworkingReady", Some(false), 30),
    ("KernelReady", Some(false), 30),
    ("ContainerRuntimeReady", Some(false), 30),
];

/// Repair stops when more nodes than this look unhealthy.
const MOST_UNHEALTHY: Limit = Limit::Percent(20);

/// Why each forceful reason applies to a node or does not, in the plan's order.
pub(super) fn reasons(
    cluster: &Cluster,
    node: &Node,
    node_repair: bool,
    now: Time,
) -> [(Reason, Result<Cause, Absence>); 3] {
    let expired = match node.expires_at() {
        Some(at) if at <= now => Ok(Cause::Expired { at }),
        at => Err(Absence::NotExpired { at }),
    };
    [
        (Reason::Interrupted, interruption(cluster, node).ok_or(Absence::NoNotice)),
        (Reason::Unhealthy, if node_repair { repair(node, now) } else { Err(Absence::RepairOff) }),
        (Reason::Expired, expired),
    ]
}

/// An Event on AWS, and a condition on Azure.
pub(super) fn interruption(cluster: &Cluster, node: &Node) -> Option<Cause> {
    let events = cluster.notices_of(node).filter(|notice| notice.reason == Reason::Interrupted);
    let condition = node.condition("PreemptionScheduled").filter(|each| each.status == Some(true));
    let times = events.map(|notice| notice.first_seen).chain(condition.map(|each| each.since));
    times.min().map(|noticed| Cause::Interrupted { noticed })
}

fn repair(node: &Node, now: Time) -> Result<Cause, Absence> {
    let due = |(condition, tolerated): &(&Condition, Duration)| Some(condition.since? + *tolerated);
    let soonest = unhealthy_conditions(node).min_by_key(due).ok_or(Absence::Healthy)?;
    let condition = soonest.0.clone();
    match due(&soonest) {
        Some(due) if due > now => Err(Absence::Tolerated { condition, due }),
        _ => Ok(Cause::Unhealthy { condition }),
    }
}

fn unhealthy_conditions(node: &Node) -> impl Iterator<Item = (&Condition, Duration)> {
    REPAIR_POLICIES.into_iter().filter_map(|(name, status, minutes)| {
        let condition = node.condition(name).filter(|condition| condition.status == status)?;
        Some((condition, Duration::minutes(minutes)))
    })
}

/// How many Nodes there are and how many look unhealthy, however briefly.
#[derive(Debug, Default)]
pub(super) struct Health {
    by_pool: HashMap<String, Tally>,
    cluster: Tally,
}

#[derive(Debug, Default, Clone, Copy)]
struct Tally {
    nodes: u32,
    unhealthy: u32,
}

impl Health {
    /// Karpenter goes by the Nodes' label here, whether or not they are initialized or claimed.
    pub(super) fn of(cluster: &Cluster) -> Self {
        let mut health = Self::default();
        for node in cluster.nodes().iter().filter(|node| node.object.is_some()) {
            let pool = node
                .label(NODE_POOL_LABEL)
                .map(|pool| health.by_pool.entry(pool.into()).or_default());
            for tally in pool.into_iter().chain([&mut health.cluster]) {
                tally.nodes += 1;
                tally.unhealthy += u32::from(unhealthy_conditions(node).next().is_some());
            }
        }
        health
    }

    /// A NodeClaim of no pool is judged by the whole cluster.
    pub(super) fn repair_limit(&self, node: &Node) -> Option<Blocker> {
        let Tally { nodes, unhealthy } = match node.pool_name() {
            Some(pool) => *self.by_pool.get(pool)?,
            None => self.cluster,
        };
        let limit = MOST_UNHEALTHY.of(nodes);
        (unhealthy > limit).then(|| Blocker::RepairLimit {
            pool: node.pool_name.clone(),
            unhealthy,
            nodes,
            limit,
        })
    }
}
