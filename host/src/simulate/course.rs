//! The times of one disruption.

use super::Scenario;
use crate::cluster::{Class, Cluster, Node, Reason};
use crate::karpenter::Karpenter;
use crate::rules::{Drain, DrainedPod, Ending, Pacing};
use crate::time::{Duration, Time};

/// Karpenter ends no drain sooner.
const LEAST_DRAIN: Duration = Duration::seconds(5);

pub(super) struct Course {
    /// When a replacement is ready, if there is one.
    pub(super) ready: Time,
    pub(super) drain_starts: Time,
    pub(super) drain: Drain,
    /// When the node is gone. `None` for a drain that is stuck.
    pub(super) end: Option<Time>,
}

/// What sets the times.
pub(super) struct DisruptionStart<'a> {
    pub(super) karpenter: &'a Karpenter,
    pub(super) node: &'a Node,
    pub(super) reason: Option<&'a Reason>,
    pub(super) since: Time,
    pub(super) launches: bool,
}

impl Course {
    /// `rested` has every PDB as it is while no pod is on the move.
    pub(super) fn of(
        DisruptionStart { karpenter, node, reason, since, launches }: DisruptionStart<'_>,
        scenario: &Scenario,
        (rested, pacing): (&Cluster, &mut Pacing),
        now: Time,
    ) -> Self {
        let exact_end = scenario.disruption_time.map(|length| (since + length).max(now));
        let ready = exact_end.unwrap_or((since + scenario.launch_time).max(now));
        let room_from = if launches && exact_end.is_none() { ready } else { now };
        let launches_first = reason
            .is_some_and(|reason| reason.class_in(karpenter) == Class::Graceful)
            && node.deleted_at().is_none();
        let drain_starts = if launches_first { room_from } else { now };
        let ending = Ending::of(rested, karpenter, node, reason, now);
        let drain =
            Drain::paced(rested, karpenter, node, ending, drain_starts, Some((pacing, room_from)));
        let drained = drain.end.map(|end| end.max(drain.start + LEAST_DRAIN).max(room_from));
        Self { ready, drain_starts, drain, end: exact_end.or(drained) }
    }

    /// When the pods that can leave have done so.
    pub(super) fn pods_back(&self) -> Time {
        let gone = self.drain.pods.iter().filter_map(DrainedPod::gone_at);
        self.end.unwrap_or(gone.fold(self.ready, Time::max))
    }
}
