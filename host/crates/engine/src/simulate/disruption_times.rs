//! When each stage of one disruption happens.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::Scenario;
use super::preparing::{ANSWER_TIME, end_of_job};
use super::starting::{PodKey, key_of};
use crate::cluster::annotations::DO_NOT_DISRUPT;
use crate::cluster::{Class, Cluster, Node, Pod, Reason};
use crate::karpenter::Karpenter;
use crate::rules::{
    Drain, DrainedPod, Ending, GuardedPod, POD_START, Pacing, Preparation, StepState, Surroundings,
    Task, successor_ready,
};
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
    /// By the index of each such pod, the time from when it is told to stop until its successor is ready.
    pub(super) gaps: Vec<(usize, Range<Time>)>,
}

/// What is known of a disruption when it starts.
pub(super) struct DisruptionStart<'a> {
    pub(super) karpenter: &'a Karpenter,
    pub(super) node: &'a Node,
    pub(super) reason: Option<&'a Reason>,
    pub(super) since: Time,
    pub(super) launches: bool,
    pub(super) preparation: Option<&'a Preparation>,
    /// The pods whose successors stay pending until they are gone.
    pub(super) in_the_way: &'a HashSet<PodKey>,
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
        let DisruptionStart { karpenter, node, reason, since, launches, preparation, in_the_way } =
            start;
        let exact_end = scenario.disruption_time.map(|length| (since + length).max(now));
        let ready = exact_end.unwrap_or((since + scenario.launch_time).max(now));
        let capacity_from = if launches && exact_end.is_none() { ready } else { now };
        // Karpenter waits for the replacement only in a graceful disruption.
        let launches_first = reason
            .is_some_and(|reason| reason.class_in(karpenter) == Class::Graceful)
            && node.deleted_at().is_none();
        let drain_starts = if launches_first { capacity_from } else { now };
        let ending = Ending::of(at_rest, karpenter, node, reason, now);
        let mut guard = Guard::of(preparation, drain_starts, capacity_from);
        if let Some(job_time) = scenario.job_time {
            guard.wait_for_protected_jobs(node, job_time);
        }
        // A StatefulSet's pod must be gone before its successor is created.
        let waits = |pod: &Pod| pod.is_stateful() || in_the_way.contains(&key_of(pod));
        let waits_for_end = &Vec::from_iter(node.pods().iter().map(waits));
        let surroundings =
            Surroundings { pacing, capacity_from, guarded: &guard.pods, waits_for_end };
        let drain = Drain::paced(at_rest, karpenter, node, ending, drain_starts, surroundings);
        let drained = drain.end.map(|end| end.max(drain.start + LEAST_DRAIN).max(capacity_from));
        let end = exact_end.or(drained);
        let (mut successors, mut gaps) = (Vec::new(), Vec::new());
        for (pod_index, (pod, drained)) in node.pods().iter().zip(&drain.pods).enumerate() {
            // A pod that the drain passes over runs until its machine ends.
            let times = drained.at.zip(drained.gone_at()).or(end.zip(end));
            let back = times.map(|(stopped, gone)| {
                let gone = end.map_or(gone, |end| gone.min(end));
                successor_ready(waits_for_end[pod_index], stopped..gone, capacity_from)
            });
            let back = guard.successors_ready.get(&pod_index).copied().or(back);
            gaps.extend(times.zip(back).map(|((stopped, _), back)| (pod_index, stopped..back)));
            if pod.is_reschedulable()
                && let Some(back) = exact_end.or(back)
            {
                successors.push((key_of(pod), back));
            }
        }
        Self { ready, drain_starts, drain, end, successors, gaps }
    }

    /// When the pods that can leave have done so.
    pub(super) fn pods_back(&self) -> Time {
        let gone = self.drain.pods.iter().filter_map(DrainedPod::gone_at);
        self.end.unwrap_or(gone.fold(self.ready, Time::max))
    }
}

/// What the steps of a preparation do to a drain.
#[derive(Default)]
struct Guard {
    pods: Vec<GuardedPod>,
    /// By the index of each pod whose successor starts first, when that is ready.
    successors_ready: HashMap<usize, Time>,
}

impl Guard {
    fn of(preparation: Option<&Preparation>, drain_starts: Time, capacity_from: Time) -> Self {
        let mut guard = Self::default();
        let steps = preparation.iter().flat_map(|preparation| &preparation.steps);
        for step in steps.filter(|step| step.is_open() || step.state == StepState::InDrain) {
            let Some(pod_index) = step.pod_index else { continue };
            // A pod's question comes before its successor.
            let earlier = guard.pods.iter().rfind(|guarded| guarded.pod_index == pod_index);
            let begins = earlier.map_or(drain_starts, |guarded| guarded.until);
            let (done, is_replaced) = match step.task {
                Task::Ask { .. } => (begins + ANSWER_TIME, false),
                Task::StartSuccessor { .. } if step.is_kept_pending => {
                    (begins + step.timeout, false)
                }
                Task::StartSuccessor { overlap, .. } => {
                    let ready = begins.max(capacity_from) + POD_START;
                    guard.successors_ready.insert(pod_index, ready);
                    (ready + overlap, ready <= begins + step.timeout)
                }
                _ => continue,
            };
            guard.pods.push(GuardedPod {
                pod_index,
                until: done.min(begins + step.timeout),
                is_replaced,
            });
        }
        guard
    }

    /// A protected Job holds the drain only until it is done.
    fn wait_for_protected_jobs(&mut self, node: &Node, job_time: Duration) {
        for (pod_index, pod) in node.pods().iter().enumerate() {
            if pod.annotation(DO_NOT_DISRUPT) == Some("true")
                && let Some(until) = end_of_job(pod, job_time)
            {
                self.pods.push(GuardedPod { pod_index, until, is_replaced: true });
            }
        }
    }
}
