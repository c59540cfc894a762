//! Node repair, by each provider's policies. Whether it is graceful depends on the release.

use foldhash::HashMap;

use super::{Absence, Blocker, Cause};
use crate::cluster::{Cluster, Condition, Limit, Node};
use crate::karpenter::labels::NODE_POOL;
use crate::karpenter::{Karpenter, RepairPolicy};
use crate::time::Time;

const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";

/// Repair stops when more nodes than this look unhealthy.
const MOST_UNHEALTHY: Limit = Limit::Percent(20);

/// A condition that repair acts on.
pub(crate) struct UnhealthyCondition<'a> {
    pub(super) condition: &'a Condition,
    pub(crate) policy: &'static RepairPolicy,
    /// When repair stops tolerating the condition. It is `None` where the condition has no time,
    /// which counts as long ago.
    pub(super) due: Option<Time>,
}

/// Finds the unhealthy condition of a node that is due first.
pub(super) fn unhealthy<'a>(
    karpenter: &Karpenter,
    node: &'a Node,
) -> Option<UnhealthyCondition<'a>> {
    let conditions = node.node_machine()?.conditions.iter().filter_map(|condition| {
        let policy = karpenter.repair_policies(node.provider()).find(|policy| {
            (policy.status, policy.condition) == (condition.status, &*condition.name)
                && policy.matches_reason(&condition.reason)
        })?;
        let due = condition.since.map(|since| since + policy.tolerated);
        Some(UnhealthyCondition { condition, policy, due })
    });
    conditions.min_by_key(|unhealthy| unhealthy.due)
}

pub(super) fn cause(karpenter: &Karpenter, node: &Node, now: Time) -> Result<Cause, Absence> {
    if !karpenter.repairs(node.provider()) {
        return Err(Absence::RepairOff);
    }
    let UnhealthyCondition { condition, due, .. } =
        unhealthy(karpenter, node).ok_or(Absence::Healthy)?;
    match due {
        Some(due) if due > now => Err(Absence::Tolerated { condition: condition.clone(), due }),
        _ => Ok(Cause::Unhealthy { condition: condition.clone() }),
    }
}

/// Returns the blocker for `do-not-repair`, which only graceful repair heeds.
pub(super) fn opt_out(node: &Node) -> Option<Blocker> {
    let opts_out =
        node.machines().any(|machine| machine.annotations.get(DO_NOT_REPAIR) == Some("true"));
    if opts_out { Some(Blocker::NodeDoNotRepair { node: node.name.clone() }) } else { None }
}

/// How many Nodes there are and how many look unhealthy, however briefly.
#[derive(Debug, Default)]
pub(super) struct Health {
    by_pool: HashMap<String, HealthCounts>,
    cluster: HealthCounts,
}

#[derive(Debug, Default, Clone, Copy)]
struct HealthCounts {
    nodes: u32,
    unhealthy: u32,
}

impl Health {
    /// Karpenter goes by the Nodes' label here, whether or not they are initialized or claimed.
    pub(super) fn of(cluster: &Cluster, karpenter: &Karpenter) -> Self {
        let mut health = Self::default();
        for node in cluster.nodes().iter().filter(|node| node.object.is_some()) {
            let pool =
                node.label(NODE_POOL).map(|pool| health.by_pool.entry(pool.into()).or_default());
            let is_unhealthy = unhealthy(karpenter, node).is_some();
            for counts in pool.into_iter().chain([&mut health.cluster]) {
                counts.nodes += 1;
                if is_unhealthy {
                    counts.unhealthy += 1;
                }
            }
        }
        health
    }

    /// Returns the blocker for too many unhealthy nodes in a node's pool. A NodeClaim of no pool is
    /// judged by the whole cluster.
    pub(super) fn repair_limit(&self, node: &Node) -> Option<Blocker> {
        let HealthCounts { nodes, unhealthy } = match node.pool_name() {
            Some(pool) => *self.by_pool.get(pool)?,
            None => self.cluster,
        };
        let limit = MOST_UNHEALTHY.of(nodes);
        if unhealthy <= limit {
            return None;
        }
        Some(Blocker::RepairLimit { pool: node.pool_name.clone(), unhealthy, nodes, limit })
    }
}
