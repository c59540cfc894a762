//! Why Karpenter finds no cheaper replacement for a node.

use std::sync::Arc;

use crate::rules::Obstacle;

/// Why Karpenter neither deletes a node nor swaps it. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Unconsolidatable {
    /// The instance type that comes closest.
    pub would: Option<Alternative>,
    /// What is in the way.
    pub but: RuledOut,
}

/// A cheaper instance type.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Alternative {
    /// Its name.
    pub instance_type: Arc<str>,
    /// What it would save in an hour.
    pub saving: f64,
}

/// What rules a cheaper node out. CPU is in thousandths of a core, and pods are named as
/// `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum RuledOut {
    /// The pool allows no cheaper type.
    #[non_exhaustive]
    Cheapest { pool: Arc<str> },
    /// The pods that fit on no other node request more than the type has. `pod` requests the most.
    #[non_exhaustive]
    Requests { pod: String, more_pods: usize, resource: Arc<str>, requested: i64, allocatable: i64 },
    /// The pods would fit but for the DaemonSets, which take `of_all`. This one takes the most.
    #[non_exhaustive]
    DaemonSet { daemon_set: String, resource: Arc<str>, requests: i64, of_all: i64, short: i64 },
    /// A pod or its volume needs these labels.
    #[non_exhaustive]
    Pod { pod: String, needs: String },
    /// A pod's affinity or spread ties the new node to other domains.
    #[non_exhaustive]
    Topology { pod: String },
    /// A pool's limits or `minValues`.
    #[non_exhaustive]
    Pool { pool: Arc<str>, obstacle: Obstacle },
    /// The type is of a `later` pool, and Karpenter stops at the `first` that can take the pods.
    #[non_exhaustive]
    EarlierPool { first: Arc<str>, later: Arc<str> },
    /// Karpenter goes by the type's price in its dearest zone, which is this.
    #[non_exhaustive]
    DearestZone { price: f64 },
    /// The pool allows spot, so Karpenter launches only that, and no cheaper type is available as
    /// spot.
    NoSpot,
    /// The feature gate `SpotToSpotConsolidation` is off.
    SpotToSpotOff,
    /// There are only so many cheaper spot types, and Karpenter needs 15.
    #[non_exhaustive]
    FewSpotTypes { found: usize },
    /// The pool's policy is `Balanced`, for which the move must save this much.
    #[non_exhaustive]
    Balanced { pool: Arc<str>, needed: f64 },
    /// One of the nodes that would be merged is of that type already, so Karpenter deletes the
    /// others instead.
    SameType,
    /// A pod cannot share one new node with the others: for an obstacle in that node's pool, or for
    /// this soft constraint.
    #[non_exhaustive]
    SecondNode {
        pod: String,
        pool: Arc<str>,
        obstacle: Option<Obstacle>,
        preference: Option<String>,
    },
    /// A pod fits on no other node, nor on a new one of any pool.
    #[non_exhaustive]
    NoNode { pod: String, obstacles: Vec<(Arc<str>, Obstacle)> },
}
