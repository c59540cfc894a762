//! Why a reason applies.

use std::sync::Arc;

use crate::cluster::{Condition, Interruption, Request};
use crate::time::Time;

/// Why a reason applies to a node. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Cause {
    /// The cloud gave notice that it takes the machine back.
    #[non_exhaustive]
    Interrupted { noticed: Option<Time>, kind: Interruption },
    /// This condition has lasted longer than repair tolerates.
    #[non_exhaustive]
    Unhealthy { condition: Condition },
    /// The NodeClaim reached its `expireAfter` at this time.
    #[non_exhaustive]
    Expired { at: Time },
    /// Its static pool has this many nodes, which is more than its `replicas`.
    #[non_exhaustive]
    Surplus { nodes: usize, replicas: u32 },
    /// No pod is worth moving. `free_pods` would be evicted, at no cost by Karpenter's measure.
    #[non_exhaustive]
    Empty { free_pods: usize },
    /// The NodeClaim has this `Drifted` condition.
    #[non_exhaustive]
    Drifted { condition: Condition },
    /// A plugin proposed it.
    #[non_exhaustive]
    Proposed { plugin: Arc<str>, message: String },
    /// A person asked for it, with `mortise replace`.
    #[non_exhaustive]
    Requested { request: Request },
    /// mortise made the NodeClaim drift, for a reason that no plugin in this config has.
    Marked,
    /// Its pods fit on these nodes.
    #[non_exhaustive]
    Fits { pods: usize, on: Vec<Arc<str>> },
    /// Those of its pods that fit on no other node fit on a cheaper one, with the pods of
    /// `more_nodes` others.
    #[non_exhaustive]
    Cheaper { pods: usize, more_nodes: usize },
    /// It was picked for consolidation, and has been prepared since this time.
    #[non_exhaustive]
    Prepared { since: Time },
    /// The disruption has begun, at this time if the objects tell.
    #[non_exhaustive]
    UnderWay { since: Option<Time> },
    /// The node no longer exists. Its disruption began at this time, if the input tells.
    #[non_exhaustive]
    Gone { since: Option<Time> },
}

impl Cause {
    /// Makes [`Self::Fits`] from the name of each pod's new node.
    pub(crate) fn fits_on<'a>(targets: impl Iterator<Item = &'a Arc<str>>) -> Self {
        let mut on: Vec<_> = targets.cloned().collect();
        let pods = on.len();
        on.sort();
        on.dedup();
        Self::Fits { pods, on }
    }
}
