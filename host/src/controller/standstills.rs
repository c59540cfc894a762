//! Remembers when Karpenter could not take its turn: it waited for a NodeClaim's machine, or a
//! controller that had stopped had shut the gate.

use std::ops::Range;

use crate::cluster::Cluster;
use crate::time::{Duration, Time};

/// No turn is longer.
const KEPT_FOR: Duration = Duration::days(1);

/// In order, and apart.
#[derive(Clone, Default)]
pub(super) struct Standstills(pub(super) Vec<Range<Time>>);

impl Standstills {
    /// A claim's age tells when its standstill began, also to a controller that has just started.
    pub(super) fn note(&mut self, cluster: &Cluster, now: Time) {
        self.0.retain(|standstill| now - standstill.end < KEPT_FOR);
        let unlaunched = cluster.nodes().iter().filter(|node| node.is_unlaunched());
        if let Some(start) = unlaunched.filter_map(|claim| claim.created_at()).min() {
            self.add(start, now);
        }
    }

    pub(super) fn add(&mut self, mut start: Time, now: Time) {
        while let Some(earlier) = self.0.pop_if(|standstill| standstill.end >= start) {
            start = start.min(earlier.start);
        }
        self.0.push(start.min(now)..now);
    }
}
