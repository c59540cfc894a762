//! The Events that tell of disruptions.

use super::{Kind, Machine, Reason, Text};
use crate::time::Time;

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Event {
    /// When the Event was last seen.
    pub(crate) time: Option<Time>,
    /// This is `None` for the many Events that have no bearing on a plan.
    pub(crate) notice: Option<Notice>,
    pub(crate) report: Option<Report>,
    pub(crate) shift_change: Option<ShiftChange>,
}

/// An Event's news that a zonal shift has begun or ended.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ShiftChange {
    pub(crate) zone: Text,
    pub(crate) is_active: bool,
    pub(crate) at: Time,
}

/// An Event's news that Karpenter disrupts a Node or a NodeClaim.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Notice {
    pub(crate) about: Mention,
    pub(crate) reason: Reason,
    pub(crate) interruption: Option<Interruption>,
    pub(crate) first_seen: Option<Time>,
}

/// What the cloud has announced for a machine. It displays as words for people.
///
/// The variants stand in the order of how much they tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Interruption {
    /// The cloud takes a spot machine back in two minutes.
    Spot,
    /// The machine's capacity reservation ends.
    Reservation,
    /// Maintenance is scheduled, or the machine fails its status checks.
    Health,
    /// The machine is being stopped or terminated.
    StateChange,
    /// Karpenter says only that it deletes the node for an interruption.
    Unspecified,
}

/// What an Event says of a Node, a NodeClaim, a NodePool or a pod.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Report {
    pub(crate) about: Mention,
    pub(crate) topic: Topic,
    /// The Event's `reason`.
    pub(crate) reason: Text,
    pub(crate) message: Text,
    pub(crate) first_seen: Option<Time>,
    /// The program that has reported it, or nothing.
    pub(crate) source: Text,
    /// The pod's node, where the Event tells it.
    pub(crate) node: Option<Text>,
}

impl Report {
    pub(crate) fn is_about_nomination(&self) -> bool {
        self.topic == Topic::Blocked
            && self.message.to_lowercase().contains("nominated for a pending pod")
    }

    /// Whether only explanations read it. The controller does not keep these, of which there are many.
    pub(crate) fn is_only_for_people(&self) -> bool {
        self.about.kind == Kind::Pod || matches!(self.topic, Topic::Rebalance | Topic::OfOthers)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    /// No graceful disruption, or none for some reason, can start.
    Blocked,
    Unconsolidatable,
    RepairBlocked,
    /// Karpenter proposes to consolidate the node.
    Proposed,
    /// A NodeClaim was launched in place of a node that is leaving.
    Replacement,
    /// A drain waits for volumes to detach.
    Volumes,
    /// The Event says something else on how a node starts or ends.
    Lifecycle,
    /// The Event is one that most nodes get at some time, so it explains nothing.
    Routine,
    /// The cloud expects to take a spot machine back.
    Rebalance,
    /// Another program than Karpenter has cordoned, drained or removed the node, or found it dead.
    OfOthers,
    /// The scheduler has bound the pod.
    Scheduled,
    /// The scheduler or Karpenter has found no node for the pod.
    Unschedulable,
    /// Karpenter expects the pod on a node.
    Nominated,
    /// Something has evicted, preempted or deleted the pod.
    PodEnded,
    /// The kubelet stops the pod, for whatever cause.
    PodStopped,
}

/// The object that an Event names, and when the Event was last seen.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Mention {
    pub(crate) kind: Kind,
    /// A pod goes by `namespace/name`.
    pub(crate) name: Text,
    pub(crate) uid: Option<Text>,
    pub(crate) last_seen: Option<Time>,
}

impl Mention {
    /// Whether the Event is about this very object. Node names come from addresses and are used
    /// again, so an Event that outlives its object must not stick to the next one of that name.
    pub(crate) fn is_about(&self, machine: &Machine) -> bool {
        let has_other_uid = match (&self.uid, &machine.uid) {
            // The kubelet's Events have the node's name in place of a UID.
            (Some(mentioned), Some(actual)) => mentioned != actual && *mentioned != self.name,
            _ => false,
        };
        let is_too_early = match (self.last_seen, machine.created_at) {
            (Some(last_seen), Some(created_at)) => last_seen < created_at,
            _ => false,
        };
        self.name == machine.name && !has_other_uid && !is_too_early
    }
}
