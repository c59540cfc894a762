//! What steering wants of one node.

use super::HoldCause;
use crate::cluster::Reason;
use crate::time::Time;

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub enum Intent {
    /// The node is going. What the controller wrote on it stays, since that tells why.
    Going,
    /// The node needs no hold, permit or mark.
    Free,
    /// The node needs a hold. Karpenter would otherwise ask for it, be refused, and get no further.
    Held(HoldCause),
    /// The node has its turn, so Karpenter may take it now.
    HasTurn(NodeTurn),
}

/// The time in which Karpenter may take a node for one reason.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct NodeTurn {
    pub reason: Reason,
    pub why: String,
    /// The plan has picked the node, and would again if its turn merely ended.
    pub is_picked: bool,
    /// Until when the policies are known to allow the node to go.
    pub until: Time,
}

impl Intent {
    pub fn hold_cause(&self) -> Option<&HoldCause> {
        if let Self::Held(cause) = self { Some(cause) } else { None }
    }

    pub fn turn(&self) -> Option<&NodeTurn> {
        if let Self::HasTurn(turn) = self { Some(turn) } else { None }
    }
}
