//! Why Karpenter may not take a node that a plan picks.

use std::sync::Arc;

use crate::karpenter::Version;

/// What a snapshot leaves open about a pick. It displays as a sentence for people.
///
/// Pods are named as `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Doubt {
    /// No node shows that the pool has an instance type that suits the pod, within its limits.
    #[non_exhaustive]
    InstanceType { pod: String, pool: Arc<str> },
    /// No node has a value of this label, a zone or a capacity type, that pool and pod both allow.
    #[non_exhaustive]
    Offering { pod: String, pool: Arc<str>, label: String },
    /// More than one new node may be needed, and the pool is close to its limits.
    #[non_exhaustive]
    Limits { pool: Arc<str> },
    /// A new node may not meet the pod's affinity or spread.
    #[non_exhaustive]
    Neighbours { pod: String },
    /// The pod has a volume or a device that the input does not locate.
    #[non_exhaustive]
    Claim { pod: String },
    /// No pool can launch a node for the pod, and it was not shown to fit on another.
    #[non_exhaustive]
    Fit { pod: String },
    /// Karpenter may plan a pod onto this node, which has long failed to initialize.
    #[non_exhaustive]
    Uninitialized { node: Arc<str> },
    /// Karpenter may keep trying to replace this node first, which its pool's limits refuse.
    #[non_exhaustive]
    RetriedOverLimit { node: Arc<str> },
    /// This pod of a leaving node may have nowhere to go, which stops every other move.
    #[non_exhaustive]
    Stranded { pod: String, node: Arc<str> },
    /// The pod spreads over zones, and the pools may have one that no node shows.
    #[non_exhaustive]
    Zones { pod: String },
    /// The pod would go to a node whose `PreferNoSchedule` taint it does not tolerate.
    #[non_exhaustive]
    AvoidedNode { pod: String, node: Arc<str> },
    /// The catalog has only an estimate of this instance type's labels, or of how many pods it
    /// takes.
    #[non_exhaustive]
    Estimate { instance_type: Arc<str> },
    /// The pool allows spot, which Karpenter would launch, and the catalog has no spot price at
    /// all.
    #[non_exhaustive]
    NoSpotPrices { pool: Arc<str> },
    /// This pending pod waits for the pool's limits, and Karpenter may count the nodes' share as
    /// its.
    #[non_exhaustive]
    Pending { pod: String, pool: Arc<str> },
    /// The catalog has no price for this node, which Karpenter may take first or together with
    /// these.
    #[non_exhaustive]
    Unpriced { node: Arc<str> },
    /// This node has a pod whose constraints are not modelled, and Karpenter may take it first or
    /// together with these.
    #[non_exhaustive]
    UncheckedRival { pod: String, node: Arc<str> },
    /// This node ties with another in Karpenter's order, and the move differs by which comes first.
    #[non_exhaustive]
    Tie { node: Arc<str> },
    /// Karpenter takes the pools in a random order, and this node of another pool competes for the
    /// same capacity.
    #[non_exhaustive]
    PoolOrder { node: Arc<str> },
    /// The pod's spread lets Karpenter draw the new node's zone, and the move differs by the zone.
    #[non_exhaustive]
    DrawnDomain { pod: String },
    /// The controller runs this plugin, whose answers could not be had.
    #[non_exhaustive]
    UnknownPlugin { plugin: Arc<str> },
    /// A Pod of this version runs too, and would judge the node otherwise if it took the lead.
    #[non_exhaustive]
    Upgrade { version: Version },
}
