//! When each stage of one disruption happens.

use super::Scenario;
use super::starting::{PodKey, key_of};
use crate::cluster::{Class, Cluster, Node, Reason};
use crate::karpenter::Karpenter;
use crate::rules::{Drain, DrainedPod, Ending, Pacing, successor_ready};
use crate::time::{Duration, Time};

/// Karpenter ends no drain sooner than this.
const LEAST_DRAIN: Duration = Duration::seconds(5);

/// The times of one disruption.
pub(super) struct DisruptionTimes {
    /// When a replacement is ready, if there is one.
    pub(super) ready: Time,
    pub(super) drain_starts: Time,
    pub(super) drain: Drain,
    /// When the node is gone. `None` for a drain that is stuck.
    pub(super) end: Option<Time>,
    /// For each of the node's pods that will move, when its successor is ready.
    pub(super) successors: Vec<(PodKey, Time)>,
}

/// What is known of a disruption when it starts.
pub(super) struct DisruptionStart<'a> {
    pub(super) karpenter: &'a Karpenter,
    pub(super) node: &'a Node,
    pub(super) reason: Option<&'a Reason>,
    pub(super) since: Time,
    pub(super) launches: bool,
}

impl DisruptionTimes {
    /// Works out the times. `at_rest` has every PDB as it is while no pod is on the move.
    pub(super) fn of(
        start: DisruptionStart<'_>,
        scenario: &Scenario,
        at_rest: &Cluster,
        pacing: &mut Pacing,
        now: Time,
    ) -> Self {
        let DisruptionStart { karpenter, node, reason, since, launches } = start;
        let exact_end = scenario.disruption_time.map(|length| (since + length).max(now));
        let ready = exact_end.unwrap_or((since + scenario.launch_time).max(now));
        let capacity_from = if launches && exact_end.is_none() { ready } else { now };
        // Karpenter waits for the replacement only in a graceful disruption.
        let launches_first = reason
            .is_some_and(|reason| reason.class_in(karpenter) == Class::Graceful)
            && node.deleted_at().is_none();
        let drain_starts = if launches_first { capacity_from } else { now };
        let ending = Ending::of(at_rest, karpenter, node, reason, now);
        let drain =
            Drain::paced(at_rest, karpenter, node, ending, drain_starts, pacing, capacity_from);
        let drained = drain.end.map(|end| end.max(drain.start + LEAST_DRAIN).max(capacity_from));
        let end = exact_end.or(drained);
        let mut successors = Vec::new();
        for (pod, drained) in node.pods().iter().zip(&drain.pods) {
            // A pod that the drain passes over runs until its machine ends.
            let times = drained.at.zip(drained.gone_at()).or(end.zip(end));
            let back = times.map(|(stopped, gone)| {
                let gone = end.map_or(gone, |end| gone.min(end));
                successor_ready(pod.is_stateful(), stopped..gone, capacity_from)
            });
            if pod.is_reschedulable()
                && let Some(back) = exact_end.or(back)
            {
                successors.push((key_of(pod), back));
            }
        }
        Self { ready, drain_starts, drain, end, successors }
    }

    /// When the pods that can leave have done so.
    pub(super) fn pods_back(&self) -> Time {
        let gone = self.drain.pods.iter().filter_map(DrainedPod::gone_at);
        self.end.unwrap_or(gone.fold(self.ready, Time::max))
    }
}
