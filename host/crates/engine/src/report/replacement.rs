//! The sentences for what stands in the way of a replacement, or may.

use std::fmt::{Display, Formatter, Result};
use std::sync::Arc;

use crate::rules::{Doubt, Obstacle};
use crate::text::count;

/// Says that a pod fits nowhere, and why each of the first NodePools cannot launch a node for it.
pub(super) fn no_node_for(
    f: &mut Formatter<'_>,
    pod: &str,
    obstacles: &[(Arc<str>, Obstacle)],
) -> Result {
    let first = obstacles.iter().take(3);
    let mut pools =
        Vec::from_iter(first.map(|(pool, obstacle)| format!("the NodePool {pool} {obstacle}")));
    if obstacles.len() > 3 {
        pools.push(format!("{} cannot take it either", count(obstacles.len() - 3, "more pool")));
    }
    write!(f, "pod {pod} fits on no other node, nor on a new one: {}", pools.join("; "))
}

/// Completes a sentence that begins with "the NodePool NAME".
impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Unusable { state } => f.write_str(state),
            Self::Taint { taint } => {
                write!(f, "has the taint {taint}, which the pod does not tolerate")
            }
            Self::Label { needed, allowed } if allowed.is_empty() => {
                write!(f, "makes no node with {needed}")
            }
            Self::Label { needed, allowed } => {
                write!(f, "has {allowed}, and the pod or its volume needs {needed}")
            }
            Self::Limit { resource, limit, used, needed } => {
                let [limit, used, needed] =
                    [limit, used, needed].map(|amount| quantity(resource, *amount));
                write!(
                    f,
                    "uses {used} of its limits.{resource} of {limit}, and even its smallest replacement needs a limit of {needed}"
                )
            }
            Self::NoInstanceType => {
                f.write_str("has no available instance type that suits the pod and has room for it")
            }
            Self::MinValues { label, needed, found } => write!(
                f,
                "has minValues: {needed} for {label}, and the types that would do have only {found}"
            ),
            Self::HostPort => f.write_str("would run another pod with one of its host ports there"),
            Self::Topology => {
                f.write_str("cannot meet its affinity, anti-affinity or spread there")
            }
            Self::ZonalShift { zone } => {
                write!(f, "can launch it only in {zone}, which AWS has shifted away from")
            }
            Self::OverReplicas { nodes, replicas } => {
                write!(
                    f,
                    "has {nodes} nodes, and replaces none until it is down to its spec.replicas of {replicas}"
                )
            }
        }
    }
}

/// Formats an amount as Kubernetes does. CPU is given in millicores, and memory in bytes.
pub(super) fn quantity(resource: &str, amount: i64) -> String {
    match resource {
        "cpu" => (amount as f64 / 1000.0).to_string(),
        "memory" | "ephemeral-storage" if amount < 1 << 30 => {
            format!("{}Mi", (amount + (1 << 20) - 1) >> 20)
        }
        "memory" | "ephemeral-storage" => {
            format!("{}Gi", (amount as f64 / f64::from(1 << 30) * 10.0).ceil() / 10.0)
        }
        _ => amount.to_string(),
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::InstanceType { pod, pool } => write!(
                f,
                "the NodePool {pool} may have no instance type for {pod} within its requirements and limits, as no running node has such a type"
            ),
            Self::Offering { pod, pool, label } => write!(
                f,
                "the NodePool {pool} may be unable to launch a node with a {label} that suits {pod}, as no running node has one"
            ),
            Self::Limits { pool } => write!(
                f,
                "its pods may need several new nodes, or share them with pending pods, and the NodePool {pool} is close to its limits"
            ),
            Self::Neighbours { pod } => {
                write!(f, "a new node may not meet the affinity or spread of {pod}")
            }
            Self::Claim { pod } => write!(
                f,
                "{pod} has a volume or a device that the input does not locate, and a new node may not reach it"
            ),
            Self::Fit { pod } => {
                write!(f, "no NodePool can launch a node for {pod}, and it may not fit on another")
            }
            Self::Uninitialized { node } => write!(
                f,
                "Karpenter waits if it plans one of its pods onto {node}, which has not initialized"
            ),
            Self::RetriedOverLimit { node } => write!(
                f,
                "Karpenter may keep retrying {node}, whose replacement its NodePool's limits refuse, and get to no other node"
            ),
            Self::Stranded { pod, node } => write!(
                f,
                "{pod} of the leaving node {node} may have nowhere to go, and then Karpenter moves no other pod"
            ),
            Self::Zones { pod } => write!(
                f,
                "{pod} spreads over zones, and a NodePool that lists none may have more than the nodes show"
            ),
            Self::AvoidedNode { pod, node } => write!(
                f,
                "{pod} would go to {node}, and Karpenter avoids its PreferNoSchedule taint if it can"
            ),
            Self::Estimate { instance_type } => write!(
                f,
                "the catalog only estimates the labels or the pod limit of {instance_type}; `mortise catalog` makes an exact one"
            ),
            Self::Unpriced { node } => write!(
                f,
                "the catalog has no price for {node}, which Karpenter may take first or in the same move"
            ),
            Self::UncheckedRival { pod, node } => write!(
                f,
                "the input does not tell where {pod} can go, and Karpenter may take its node {node} first or in the same move"
            ),
            Self::Tie { node } => write!(
                f,
                "{node} ties with another node in Karpenter's order, and the move differs by which comes first"
            ),
            Self::PoolOrder { node } => write!(
                f,
                "Karpenter takes the NodePools in a random order, and may first consolidate {node}, which competes with this move"
            ),
            Self::NoSpotPrices { pool } => write!(
                f,
                "the NodePool {pool} allows spot, which Karpenter would launch, and the catalog has no spot prices"
            ),
            Self::Pending { pod, pool } => write!(
                f,
                "the pending pod {pod} waits for the limits of the NodePool {pool}, and Karpenter may give it the share that this move frees"
            ),
            Self::DrawnDomain { pod } => write!(
                f,
                "Karpenter picks the new node's zone at random for the spread of {pod}, and the move depends on that zone"
            ),
            Self::UnknownPlugin { plugin } => {
                write!(f, "what the controller's plugin {plugin} says of it is unknown")
            }
            Self::Upgrade { version } => {
                write!(f, "Karpenter {version} runs too, and decides otherwise once it leads")
            }
        }
    }
}
