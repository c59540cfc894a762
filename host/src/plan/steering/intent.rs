//! What steering wants of one node.

use super::HoldCause;
use crate::cluster::Reason;
use crate::time::Time;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Intent {
    /// It is going, and what we wrote still tells why.
    Going,
    /// Nothing of ours belongs on it.
    Free,
    /// Karpenter would ask for it and be refused, and would then get no further.
    Held(HoldCause),
    /// Karpenter may take it now.
    Offered(NodeTurn),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NodeTurn {
    pub(crate) reason: Reason,
    pub(crate) why: String,
    /// The plan has picked it, and would again if its turn merely ended.
    pub(crate) is_picked: bool,
    /// How far ahead the policies are known to allow it.
    pub(crate) until: Time,
}

impl Intent {
    pub(crate) fn offer(&self) -> Option<&NodeTurn> {
        if let Self::Offered(offer) = self { Some(offer) } else { None }
    }
}
