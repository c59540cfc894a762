//! Why a reason does not apply.

use crate::cluster::{Condition, Reason};
use crate::time::Time;

/// Why a reason does not apply to a node. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Absence {
    /// The cloud has announced no interruption of it.
    NoNotice,
    /// Karpenter's NodeRepair gate is not known to be on, or the release has no repair.
    RepairOff,
    /// It has no condition that repair acts on.
    Healthy,
    /// Repair tolerates this condition until it is due.
    #[non_exhaustive]
    Tolerated { condition: Condition, due: Time },
    /// It expires at this time, or never.
    #[non_exhaustive]
    NotExpired { at: Option<Time> },
    /// Its NodeClaim does not have `Drifted=True`.
    NotDrifted,
    /// mortise made it drift, for this reason.
    #[non_exhaustive]
    MarkedFor { reason: Reason },
    /// It is not initialized, or has no NodePool.
    NotConsidered,
    /// The input has no pods at all.
    PodsUnknown,
    /// Its pool has `spec.replicas`.
    StaticPool,
    /// Its pool has `consolidateAfter: Never`.
    ConsolidationOff,
    /// It has this many pods to move.
    #[non_exhaustive]
    NotEmpty { pods: usize },
    /// It is empty, which is a reason of its own.
    IsEmpty,
    /// Its pool's policy is `WhenEmpty`.
    OnlyWhenEmpty,
    /// It is not among the nodes that a static pool scales down.
    NotSurplus,
    /// No plugin proposes it.
    NotProposed,
    /// Nobody has asked for its replacement.
    NotRequested,
}

impl Absence {
    /// Returns when the clock alone makes the reason apply.
    pub fn ends(&self) -> Option<Time> {
        match self {
            Self::Tolerated { due, .. } => Some(*due),
            Self::NotExpired { at } => *at,
            _ => None,
        }
    }
}
