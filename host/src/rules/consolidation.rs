//! Which nodes Karpenter may remove to save money, and from when.

use super::Blocker;
use crate::cluster::{Cluster, ConsolidationPolicy, Node, Reason};
use crate::time::{Duration, Time};

/// What it costs to move a node's pods. At 0, the node is empty.
pub(super) fn eviction_cost(node: &Node) -> f64 {
    node.reschedulable_pods().fold(0.0, |sum, pod| sum + pod.eviction_cost().max(0.0))
}

/// `Empty`, or `Underutilized` provided that the pods fit elsewhere.
pub(super) fn reason(cluster: &Cluster, node: &Node, eviction_cost: f64) -> Option<Reason> {
    let pool = cluster.pool_of(node)?;
    // A dump with no pod at all has left them out, and would make every node look empty.
    let pods_are_known = cluster.counts().pods > 0;
    if !pods_are_known
        || pool.is_static
        || pool.consolidate_after.is_none()
        || !node.is_initialized()
    {
        return None;
    }
    match pool.consolidation_policy {
        _ if eviction_cost <= 0.0 => Some(Reason::Empty),
        ConsolidationPolicy::WhenEmpty => None,
        _ => Some(Reason::Underutilized),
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
