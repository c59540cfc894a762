//! NodePools with `replicas`: which nodes they shed, and when they have room to replace one.

use super::{Blocker, Cause, Obstacle, Situation, consolidation, protection};
use crate::cluster::{Node, NodePool};
use crate::karpenter::{Behaviour, FeatureGate};

fn members(situation: &Situation, pool: usize) -> impl Iterator<Item = &Node> {
    situation.cluster.nodes().iter().filter(move |node| node.pool == Some(pool))
}

/// The places of the nodes that Karpenter deletes to get down to `replicas`.
pub(super) fn surplus(situation: &Situation) -> Vec<(usize, Cause)> {
    let karpenter = &situation.karpenter;
    if !karpenter.does(Behaviour::StaticPools)
        || karpenter.gate(FeatureGate::StaticCapacity) == Some(false)
    {
        return Vec::new();
    }
    let mut surplus = Vec::new();
    for (place, pool) in situation.cluster.pools().iter().enumerate() {
        let Some(replicas) = pool.replicas else { continue };
        let running = members(situation, place).filter(|node| !node.is_leaving());
        let mut running: Vec<_> = running.map(|node| (rank(situation, node), node.index)).collect();
        running.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let cause = Cause::Surplus { nodes: running.len(), replicas };
        running.truncate(running.len().saturating_sub(replicas as usize));
        surplus.extend(running.into_iter().map(|(_, node)| (node, cause.clone())));
    }
    surplus
}

/// Claims with no machine go first, then empty nodes, and those with protected pods last.
fn rank(situation: &Situation, node: &Node) -> (u8, f64) {
    let is_held = |pod| protection::pod_hold(&situation.karpenter, pod, situation.now).is_some();
    match () {
        () if node.is_unlaunched() => (0, 0.0),
        () if node.pods().iter().any(is_held) => {
            (3, consolidation::cost_over_life(situation, node))
        }
        () if node.pods().iter().all(|pod| pod.is_daemon()) => (1, 0.0),
        () => (2, consolidation::cost_over_life(situation, node)),
    }
}

/// How many NodeClaims a pool has.
#[derive(Clone, Copy, Default)]
pub(super) struct Headcount {
    /// With the replacements that the picks so far call for.
    pub(super) all: usize,
    undeleted: usize,
    staying: usize,
}

impl Headcount {
    pub(super) fn of_pools(situation: &Situation) -> Vec<Self> {
        let mut counts = vec![Self::default(); situation.cluster.pools().len()];
        for (node, pool) in
            situation.cluster.nodes().iter().filter_map(|node| Some((node, node.pool?)))
        {
            counts[pool].all += 1;
            counts[pool].undeleted +=
                usize::from(!node.is_leaving() || node.deleted_at().is_none());
            counts[pool].staying += usize::from(!node.is_leaving());
        }
        counts
    }

    /// Whether a static pool is about to launch a node, to get back to its `replicas`.
    pub(super) fn is_short(self, pool: &NodePool) -> bool {
        pool.replicas.is_some_and(|replicas| self.staying < replicas as usize)
    }

    pub(super) fn want_of_room(self, pool: &NodePool) -> Option<Blocker> {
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
