//! NodePools with `replicas`: which nodes they scale down, and when they can replace one.

use super::{Blocker, Cause, Obstacle, Situation, consolidation, protection};
use crate::cluster::{Node, NodeIndex, NodePool, PerPool, PoolIndex};
use crate::karpenter::{Behaviour, FeatureGate};

fn members(situation: &Situation, pool: PoolIndex) -> impl Iterator<Item = &Node> {
    situation.cluster.nodes().iter().filter(move |node| node.pool == Some(pool))
}

/// Returns the indexes of the nodes that Karpenter deletes to get down to `replicas`.
pub(super) fn surplus(situation: &Situation) -> Vec<(NodeIndex, Cause)> {
    let karpenter = &situation.karpenter;
    if !karpenter.does(Behaviour::StaticPools)
        || karpenter.gate(FeatureGate::StaticCapacity) == Some(false)
    {
        return Vec::new();
    }
    let mut surplus = Vec::new();
    for (pool_index, pool) in situation.cluster.indexed_pools() {
        let Some(replicas) = pool.replicas else { continue };
        let running = members(situation, pool_index).filter(|node| !node.is_leaving());
        let mut running: Vec<_> = running.map(|node| (rank(situation, node), node.index)).collect();
        running.sort_by(|(a, _), (b, _)| a.tier.cmp(&b.tier).then(a.cost.total_cmp(&b.cost)));
        let cause = Cause::Surplus { nodes: running.len(), replicas };
        running.truncate(running.len().saturating_sub(replicas as usize));
        surplus.extend(running.into_iter().map(|(_, node)| (node, cause.clone())));
    }
    surplus
}

/// The order in which a static pool deletes nodes: by tier, and then by disruption cost.
struct Rank {
    tier: ScaleDownTier,
    cost: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ScaleDownTier {
    Unlaunched,
    Empty,
    Ordinary,
    HasDoNotDisruptPod,
}

fn rank(situation: &Situation, node: &Node) -> Rank {
    let is_held = |pod| protection::pod_hold(&situation.karpenter, pod, situation.now).is_some();
    let cost = || consolidation::cost_over_life(situation, node);
    if node.is_unlaunched() {
        Rank { tier: ScaleDownTier::Unlaunched, cost: 0.0 }
    } else if node.pods().iter().any(is_held) {
        Rank { tier: ScaleDownTier::HasDoNotDisruptPod, cost: cost() }
    } else if node.pods().iter().all(|pod| pod.is_daemon()) {
        Rank { tier: ScaleDownTier::Empty, cost: 0.0 }
    } else {
        Rank { tier: ScaleDownTier::Ordinary, cost: cost() }
    }
}

/// How many NodeClaims a pool has.
#[derive(Clone, Copy, Default)]
pub(super) struct NodeCounts {
    /// This count includes the replacements that the picks so far call for.
    pub(super) all: usize,
    undeleted: usize,
    staying: usize,
}

impl NodeCounts {
    pub(super) fn of_pools(situation: &Situation) -> PerPool<Self> {
        let mut counts = situation.cluster.per_pool(Self::default());
        for node in situation.cluster.nodes() {
            let Some(pool_index) = node.pool else { continue };
            let counts = &mut counts[pool_index];
            counts.all += 1;
            if !node.is_leaving() {
                counts.staying += 1;
            }
            if !node.is_leaving() || node.deleted_at().is_none() {
                counts.undeleted += 1;
            }
        }
        counts
    }

    /// Whether a static pool is about to launch a node, to get back to its `replicas`.
    pub(super) fn is_short(self, pool: &NodePool) -> bool {
        pool.replicas.is_some_and(|replicas| self.staying < replicas as usize)
    }

    /// Tells why a static pool cannot launch a replacement beside the old node.
    pub(super) fn launch_blocker(self, pool: &NodePool) -> Option<Blocker> {
        let (replicas, used) = (pool.replicas?, self.all as i64);
        let obstacle = match pool.limit("nodes") {
            _ if self.undeleted > replicas as usize => {
                Obstacle::OverReplicas { nodes: self.undeleted, replicas }
            }
            Some(limit) if used >= limit => {
                Obstacle::Limit { resource: "nodes".into(), limit, used, needed: used + 1 }
            }
            _ => return None,
        };
        Some(Blocker::PoolLimit { pool: pool.name.clone(), obstacle })
    }
}
