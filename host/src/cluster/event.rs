//! The Events that tell of disruptions.

use super::{Kind, Machine, Reason, Text};
use crate::time::Time;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Event {
    /// When it was last seen.
    pub(crate) time: Option<Time>,
    /// `None` for the many Events that have no bearing on a plan.
    pub(crate) notice: Option<Notice>,
    pub(crate) complaint: Option<Complaint>,
}

/// What Karpenter said of a Node or a NodeClaim that it disrupts.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Notice {
    pub(crate) about: Mention,
    pub(crate) reason: Reason,
    pub(crate) first_seen: Option<Time>,
}

/// A `DisruptionBlocked` Event.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Complaint {
    pub(crate) about: Mention,
    pub(crate) message: Text,
}

/// The object that an Event names, and when it last did.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Mention {
    pub(crate) kind: Kind,
    pub(crate) name: Text,
    pub(crate) uid: Option<Text>,
    pub(crate) last_seen: Option<Time>,
}

impl Mention {
    /// Node names come from addresses and are used again, so an Event that outlives its object
    /// must not stick to the next one of that name. The kubelet puts the name in place of a UID.
    pub(crate) fn is_about(&self, machine: &Machine) -> bool {
        let other_object =
            matches!((&self.uid, &machine.uid), (Some(a), Some(b)) if a != b && *a != self.name);
        let too_early = matches!((self.last_seen, machine.created_at), (Some(a), Some(b)) if a < b);
        self.name == machine.name && !other_object && !too_early
    }
}
