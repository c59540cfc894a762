//! Which nodes Karpenter may remove to save money, and from when.

mod balanced;
mod decision;
mod search;
mod unconsolidatable;

pub(crate) use decision::{Consolidation, Declined, Proposal};
pub(crate) use search::{
    ConsolidationMethods, MOST_MERGED, Merge, interleave_by_pool, multi_node_candidates, search,
};
pub use unconsolidatable::{Alternative, RuledOut, Unconsolidatable};

use super::{Absence, Blocker, Situation};
use crate::cluster::{Cluster, ConsolidationPolicy, Node, NodePool};
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, Time};

/// Checks that the reason `Empty` applies to a node.
pub(super) fn empty(situation: &Situation, node: &Node) -> Result<(), Absence> {
    consolidating_pool(&situation.cluster, node)?;
    if !is_empty(&situation.karpenter, node) {
        return Err(Absence::NotEmpty { pods: node.load.reschedulable.len() });
    }
    Ok(())
}

/// Checks that the reason `Underutilized` applies to a node, provided that its pods fit elsewhere.
pub(super) fn may_be_underutilized(situation: &Situation, node: &Node) -> Result<(), Absence> {
    match consolidating_pool(&situation.cluster, node)?.consolidation_policy {
        _ if is_empty(&situation.karpenter, node) => Err(Absence::IsEmpty),
        ConsolidationPolicy::WhenEmpty => Err(Absence::OnlyWhenEmpty),
        _ => Ok(()),
    }
}

/// Whether Karpenter sees no pod on a node that is worth moving.
pub(super) fn is_empty(karpenter: &Karpenter, node: &Node) -> bool {
    node.load.reschedulable.is_empty()
        || karpenter.does(Behaviour::EmptyByCost) && eviction_cost(karpenter, node) <= 0.0
}

fn eviction_cost(karpenter: &Karpenter, node: &Node) -> f64 {
    node.load.eviction_cost.unwrap_or_else(|| {
        node.reschedulable_pods().map(|pod| pod.eviction_cost(karpenter).max(0.0)).sum()
    })
}

/// Returns what it counts for to disrupt a node: 1, and the cost of evicting each pod.
fn weight(situation: &Situation, node: &Node) -> f64 {
    1.0 + eviction_cost(&situation.karpenter, node)
}

/// Returns a node's sort key for consolidation, of which the lowest goes first. With no catalog,
/// prices are taken to be equal.
pub(super) fn order(situation: &Situation, node: &Node) -> f64 {
    if !situation.karpenter.does(Behaviour::ConsolidationByPrice) {
        return cost_over_life(situation, node);
    }
    let price = if situation.has_prices() { situation.price(node).unwrap_or(0.0) } else { 1.0 };
    -price / weight(situation, node)
}

/// Karpenter's disruption cost: the eviction cost of all of a node's pods, scaled by the share of
/// its `expireAfter` that is left.
pub(super) fn cost_over_life(situation: &Situation, node: &Node) -> f64 {
    let life = node.created_at().zip(node.expires_at()).filter(|(created, end)| created < end);
    let left = life.map_or(1.0, |(created, end)| {
        ((end - situation.now).as_seconds_f64() / (end - created).as_seconds_f64()).clamp(0.0, 1.0)
    });
    left * node.pods().iter().map(|pod| pod.eviction_cost(&situation.karpenter)).sum::<f64>()
}

/// Returns a node's pool if Karpenter considers the node for consolidation at all.
fn consolidating_pool<'a>(cluster: &'a Cluster, node: &Node) -> Result<&'a NodePool, Absence> {
    if !node.is_initialized() {
        return Err(Absence::NotConsidered);
    }
    match cluster.pool_of(node) {
        None => Err(Absence::NotConsidered),
        Some(pool) if pool.is_static() => Err(Absence::StaticPool),
        Some(pool) if pool.consolidate_after.is_none() => Err(Absence::ConsolidationOff),
        Some(_) if !cluster.knows_pods() => Err(Absence::PodsUnknown),
        Some(pool) => Ok(pool),
    }
}

/// Returns the blocker of a node that is within its pool's `consolidateAfter`. It goes by the times
/// and not by the `Consolidatable` condition, so that it holds for any moment.
pub(super) fn waiting_time(cluster: &Cluster, node: &Node, now: Time) -> Option<Blocker> {
    let pool = cluster.pool_of(node)?;
    let wait = pool.consolidate_after.filter(|wait| *wait > Duration::zero())?;
    let until = node.quiet_since()? + wait;
    if now >= until {
        return None;
    }
    Some(Blocker::ConsolidateAfter { pool: pool.name.clone(), wait, until })
}
