//! The zones that AWS has shifted away from. Its provider launches and terminates nothing there.
//!
//! It tells of a shift in one Event as that begins, and in one as it ends. Events expire long
//! before a shift does, so the controller remembers those that are in force.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, Text};
use crate::karpenter::labels::ZONE;
use crate::time::{Duration, Time};

/// AWS ends a shift after this time, unless a person extends it. A Karpenter that restarts just as
/// a shift ends never tells of the end.
const LONGEST_SHIFT: Duration = Duration::hours(72);

/// A machine that was being launched as a shift began may yet appear.
const LAUNCH_UNDER_WAY: Duration = Duration::minutes(2);

/// Returns each zone that is shifted away from, with the time at which its shift was last reported.
pub(super) fn in_force(cluster: &Cluster, now: Time) -> BTreeMap<Text, Time> {
    let mut shifts =
        cluster.record().map(|record| record.memory.zonal_shifts.clone()).unwrap_or_default();
    for change in cluster.shift_changes().iter().filter(|change| change.at <= now) {
        if shifts.get(&change.zone).is_some_and(|since| *since > change.at) {
            continue;
        }
        if change.is_active {
            shifts.insert(change.zone.clone(), change.at);
        } else {
            shifts.remove(&change.zone);
        }
    }
    // The Event of the end may have been missed, so a later launch in the zone ends a shift too.
    shifts.retain(|zone, since| {
        now - *since < LONGEST_SHIFT && !has_launched(cluster, zone, *since + LAUNCH_UNDER_WAY)
    });
    shifts
}

fn has_launched(cluster: &Cluster, zone: &str, after: Time) -> bool {
    cluster.nodes().iter().any(|node| {
        let is_new = node.claim_machine().is_some_and(|claim| claim.created_at > Some(after));
        is_new && !node.is_unlaunched() && node.label(ZONE) == Some(zone)
    })
}
