//! Adds up the time in which each workload has no ready pod.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::Outage;
use super::starting::{PodKey, key_of};
use crate::cluster::{Cluster, Node, Pod};
use crate::time::{Duration, Time};

/// The spans from when a pod is told to stop until its successor is ready, by workload and pod.
#[derive(Default)]
pub(super) struct Gaps(BTreeMap<String, HashMap<PodKey, Vec<Range<Time>>>>);

/// Whether a pod is a replica that serves. A Job is not down while it starts again, and a pod with no
/// owner does not come back.
fn serves(pod: &Pod) -> bool {
    pod.is_active()
        && pod.is_reschedulable()
        && pod.owner().is_some_and(|owner| &*owner.kind != "Job")
}

impl Gaps {
    pub(super) fn note(&mut self, pod: &Pod, gap: Range<Time>) {
        // A pod that has just been moved has no `unready_since`. One that is broken has.
        if gap.is_empty() || !serves(pod) || pod.unready_since.is_some() {
            return;
        }
        let gaps = self.0.entry(pod.workload()).or_default().entry(key_of(pod)).or_default();
        match gaps.last_mut() {
            // The pod has to move on before it was ready.
            Some(last) if gap.start <= last.end => {
                *last = last.start.min(gap.start)..last.end.max(gap.end)
            }
            _ => gaps.push(gap),
        }
    }

    /// Returns the outages that begin before `until`, the longest first. `first` is the cluster at the start.
    pub(super) fn outages(&self, first: &Cluster, until: Time) -> Vec<Outage> {
        let mut replicas: HashMap<String, isize> = HashMap::default();
        for pod in
            first.nodes().iter().flat_map(Node::pods).filter(|pod| serves(pod) && pod.is_ready())
        {
            *replicas.entry(pod.workload()).or_default() += 1;
        }
        let mut outages = Vec::new();
        for (workload, gaps) in &self.0 {
            let Some(mut ready) = replicas.get(workload).copied() else { continue };
            let mut edges = Vec::from_iter(
                gaps.values().flatten().flat_map(|gap| [(gap.start, -1), (gap.end, 1)]),
            );
            edges.sort_unstable();
            let mut outage =
                Outage { workload: workload.clone(), length: Duration::zero(), times: 0 };
            for (&(time, change), &(next, _)) in edges.iter().zip(&edges[1..]) {
                ready += change;
                if ready <= 0 && time < next.min(until) {
                    outage.length += next - time;
                    outage.times += 1;
                }
            }
            if outage.times > 0 {
                outages.push(outage);
            }
        }
        outages.sort_by_key(|outage| std::cmp::Reverse(outage.length));
        outages
    }
}
