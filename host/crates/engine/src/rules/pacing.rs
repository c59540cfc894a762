//! Lets drains share their PDBs: an eviction uses up one of a PDB's allowed disruptions until the
//! pod's successor is ready.

use std::ops::Range;

use foldhash::HashMap;

use super::Blocker;
use crate::cluster::{Cluster, Guard, PdbIndex, Pod};
use crate::time::{Duration, Time};

/// How long a successor is assumed to take from its start until it is ready. No object tells.
pub(crate) const POD_START: Duration = Duration::seconds(30);

/// Returns when an evicted pod's successor is ready. `termination` lasts from when the pod is told
/// to stop until it is gone, and `capacity_from` is when a node is there for the successor.
/// With `waits_for_end`, the successor starts only once the pod is gone.
pub(crate) fn successor_ready(
    waits_for_end: bool,
    termination: Range<Time>,
    capacity_from: Time,
) -> Time {
    let created = if waits_for_end { termination.end } else { termination.start };
    created.max(capacity_from) + POD_START
}

/// The evictions of the drains so far.
#[derive(Debug, Default)]
pub(crate) struct Pacing {
    /// By the index of a PDB, the spans for which its evicted pods are unavailable, sorted by their
    /// ends.
    unavailable: HashMap<PdbIndex, Vec<Range<Time>>>,
}

/// What an eviction of one pod needs of the one PDB that selects it.
pub(super) struct PacedEviction {
    pdb_index: PdbIndex,
    allowed: usize,
    waits_for_end: bool,
    /// The blocker to report if the PDB keeps the pod waiting.
    pub(super) refusal: Blocker,
}

impl PacedEviction {
    /// Returns `None` where no PDB paces the pod: none or several select it, the PDB allows nothing
    /// at all, or the pod is not ready.
    pub(super) fn of(cluster: &Cluster, pod: &Pod, waits_for_end: bool) -> Option<Self> {
        let Guard::One(pdb_index, pdb) = cluster.guard_of(pod.pod_group) else { return None };
        let allowed = usize::try_from(pdb.disruptions_allowed).ok()?;
        if allowed == 0 || !pod.is_ready() {
            return None;
        }
        Some(Self {
            pdb_index,
            allowed,
            waits_for_end,
            refusal: Blocker::Pdb { pdb: pdb.full_name(), pod: pod.full_name(), more_pods: 0 },
        })
    }
}

impl Pacing {
    /// Finds the first time from now on at which the pod's PDB allows one more eviction.
    pub(super) fn next_allowed(&self, eviction: &PacedEviction, now: Time) -> Time {
        let unavailable = self.unavailable.get(&eviction.pdb_index).map_or(&[][..], Vec::as_slice);
        let mut time = now;
        loop {
            let open = &unavailable[unavailable.partition_point(|span| span.end <= time)..];
            // Counting from the last to return, the PDB is used up until the `allowed`th is back.
            match open.iter().rev().filter(|span| span.start <= time).nth(eviction.allowed - 1) {
                Some(span) => time = span.end,
                None => return time,
            }
        }
    }

    /// Records an eviction. The times are as for [`successor_ready`].
    pub(super) fn record_eviction(
        &mut self,
        eviction: &PacedEviction,
        termination: Range<Time>,
        capacity_from: Time,
    ) {
        let stopped = termination.start;
        let back = successor_ready(eviction.waits_for_end, termination, capacity_from);
        let unavailable = self.unavailable.entry(eviction.pdb_index).or_default();
        unavailable.insert(unavailable.partition_point(|span| span.end <= back), stopped..back);
    }
}
