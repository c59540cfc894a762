//! Remembers the times in which Karpenter could not use a turn: it waited for a NodeClaim's
//! machine, it backed off after refusals, or no controller gave it a permit. No turn runs out in
//! such a time.
//!
//! Karpenter counts as backing off once a refused taint has stood for [`Ask::LASTS_AFTER`].
//! Steering then gives every candidate for consolidation a hold or one of a limited number of
//! permits, so that Karpenter's next round gets through.
//!
//! This memory is not stored, so a new leader knows only of the standstill that is going on, and of
//! the time in which there was no leader.

use std::collections::BTreeMap;
use std::ops::Range;

use mortise_engine::cluster::{Cluster, Text};
use mortise_engine::plan::Ask;
use mortise_engine::time::{Duration, Time};

/// No turn is longer than this, so older standstills do not matter.
const KEPT_FOR: Duration = Duration::days(1);
/// Karpenter removes its taint for each new round, and a round can take minutes.
const BACKOFF_LASTS: Duration = Duration::minutes(2);

#[derive(Clone, Default)]
pub(crate) struct Standstills {
    /// The standstills are sorted, and do not overlap.
    pub(crate) all: Vec<Range<Time>>,
    /// When a refused taint was last seen to stay.
    backed_off_at: Option<Time>,
}

impl Standstills {
    /// Adds the standstills that are going on. A NodeClaim's age tells when its standstill began,
    /// also to a controller that has just started.
    pub(crate) fn note(&mut self, cluster: &Cluster, asks: &BTreeMap<Text, Ask>, now: Time) {
        self.all.retain(|standstill| now - standstill.end < KEPT_FOR);
        let unlaunched = cluster.nodes().iter().filter(|node| node.is_unlaunched());
        if let Some(start) = unlaunched.filter_map(|claim| claim.created_at()).min() {
            self.add(start, now);
        }
        let refused = cluster.nodes().iter().filter(|node| node.is_refused);
        let lasting = refused.filter_map(|node| asks.get(&node.name)).filter(|ask| ask.has_lasted);
        if let Some(start) = lasting.map(|ask| ask.at).min() {
            self.add(start, now);
            self.backed_off_at = Some(now);
        }
    }

    /// Adds a standstill that lasts until now, and merges those that it overlaps.
    pub(crate) fn add(&mut self, mut start: Time, now: Time) {
        while let Some(earlier) = self.all.pop_if(|standstill| standstill.end >= start) {
            start = start.min(earlier.start);
        }
        self.all.push(start.min(now)..now);
    }

    pub(crate) fn is_backing_off(&self, now: Time) -> bool {
        self.backed_off_at.is_some_and(|time| now - time < BACKOFF_LASTS)
    }
}
