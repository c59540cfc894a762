//! What steering wants of one node, and of one gate.

use super::HoldCause;
use crate::cluster::Reason;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Intent {
    /// It is going, and what we wrote still tells why.
    Going,
    /// Nothing of ours belongs on it.
    Free,
    /// It is picked for drift and has `mortise/ignore`, so only the gate has to let it through.
    LeftToDrift,
    /// It keeps a hold that it has, and gets none.
    Unchanged,
    Held(HoldCause),
    /// A shut gate does what a hold would. It keeps a hold that it has.
    BehindGate(HoldCause),
    /// Karpenter is to take it now.
    Offered {
        reason: Reason,
        why: String,
    },
    /// It is among the few that Karpenter may consolidate for now.
    InBatch,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GateIntent {
    Absent,
    /// A veto failed, so nothing says that it may open. It may still have to tighten.
    NoWider {
        limit: Option<u32>,
    },
    At(u32),
    /// Shut, or open just far enough for the nodes that are offered beside this many consumers.
    ForOffers {
        consumers: u32,
    },
}
