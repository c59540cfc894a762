//! Lets drains share their PDBs: an eviction uses one up until the pod's successor is ready.

use std::ops::Range;

use foldhash::HashMap;

use super::Blocker;
use crate::cluster::{Cluster, Guard, Pod};
use crate::time::{Duration, Time};

/// From when a successor can start until it is ready. No object tells.
pub(crate) const POD_START: Duration = Duration::seconds(30);

/// A StatefulSet's pod must be gone before its successor starts. `room_from` is when a node is there for that.
pub(crate) fn successor_ready(
    is_stateful: bool,
    [stopped, gone]: [Time; 2],
    room_from: Time,
) -> Time {
    if is_stateful { gone } else { stopped }.max(room_from) + POD_START
}

/// The evictions of the drains so far.
#[derive(Debug, Default)]
pub(crate) struct Pacing {
    /// For each PDB, by its place, when each evicted pod is away, in the order of their returns.
    absences: HashMap<usize, Vec<Range<Time>>>,
}

/// A pod's claim on the one PDB that paces it.
pub(super) struct PdbClaim {
    pdb: usize,
    allowed: usize,
    is_stateful: bool,
    pub(super) refusal: Blocker,
}

impl PdbClaim {
    pub(super) fn of(cluster: &Cluster, pod: &Pod) -> Option<Self> {
        let Guard::One(place, pdb) = cluster.guard_of(pod.pod_group) else { return None };
        let allowed = usize::try_from(pdb.disruptions_allowed).ok()?;
        (allowed > 0 && pod.is_ready()).then(|| Self {
            pdb: place,
            allowed,
            is_stateful: pod.is_stateful(),
            refusal: Blocker::Pdb { pdb: pdb.full_name(), pod: pod.full_name(), more_pods: 0 },
        })
    }
}

impl Pacing {
    /// The first time from now on at which its PDB has room.
    pub(super) fn turn(&self, pdb_claim: &PdbClaim, now: Time) -> Time {
        let absences = self.absences.get(&pdb_claim.pdb).map_or(&[][..], Vec::as_slice);
        let mut time = now;
        loop {
            let open = &absences[absences.partition_point(|away| away.end <= time)..];
            // Until this one is back, too many are away.
            match open.iter().rev().filter(|away| away.start <= time).nth(pdb_claim.allowed - 1) {
                Some(away) => time = away.end,
                None => return time,
            }
        }
    }

    /// `room_from` is when a node is there for the successor.
    pub(super) fn take(
        &mut self,
        pdb_claim: &PdbClaim,
        [stopped, gone]: [Time; 2],
        room_from: Time,
    ) {
        let back = successor_ready(pdb_claim.is_stateful, [stopped, gone], room_from);
        let absences = self.absences.entry(pdb_claim.pdb).or_default();
        absences.insert(absences.partition_point(|away| away.end <= back), stopped..back);
    }
}
