//! Which nodes Karpenter may remove to save money, and from when.

use super::{Absence, Blocker};
use crate::cluster::{Cluster, ConsolidationPolicy, Node, NodePool};
use crate::time::{Duration, Time};

pub(super) fn empty(cluster: &Cluster, node: &Node) -> Result<(), Absence> {
    consolidating_pool(cluster, node)?;
    if node.load.eviction_cost > 0.0 {
        return Err(Absence::NotEmpty { pods: node.load.reschedulable.len() });
    }
    Ok(())
}

/// Whether it is `Underutilized` provided that the pods fit elsewhere.
pub(super) fn may_be_underutilized(cluster: &Cluster, node: &Node) -> Result<(), Absence> {
    match consolidating_pool(cluster, node)?.consolidation_policy {
        _ if node.load.eviction_cost <= 0.0 => Err(Absence::IsEmpty),
        ConsolidationPolicy::WhenEmpty => Err(Absence::OnlyWhenEmpty),
        _ => Ok(()),
    }
}

fn consolidating_pool<'a>(cluster: &'a Cluster, node: &Node) -> Result<&'a NodePool, Absence> {
    match cluster.pool_of(node).filter(|_| node.is_initialized()) {
        None => Err(Absence::NotConsidered),
        Some(pool) if pool.is_static => Err(Absence::StaticPool),
        Some(pool) if pool.consolidate_after.is_none() => Err(Absence::ConsolidationOff),
        // A dump with no pod at all has left them out, and would make every node look empty.
        Some(_) if cluster.counts().pods == 0 => Err(Absence::PodsUnknown),
        Some(pool) => Ok(pool),
    }
}

/// Worked out from the times and not from the `Consolidatable` condition, so that it holds for
/// any moment.
pub(super) fn waiting_time(cluster: &Cluster, node: &Node, now: Time) -> Option<Blocker> {
    let pool = cluster.pool_of(node)?;
    let wait = pool.consolidate_after.filter(|wait| *wait > Duration::zero())?;
    let initialized = || node.true_claim_condition("Initialized")?.since;
    let quiet_since =
        node.claim.as_ref()?.last_pod_event.or_else(initialized).or(node.created_at())?;
    let until = quiet_since + wait;
    (now < until).then(|| Blocker::ConsolidateAfter { pool: pool.name.clone(), wait, until })
}
