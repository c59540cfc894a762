//! Sums over a node's pods.

use super::traces::DO_NOT_DISRUPT;
use super::{Pod, Resources};

/// What every plan asks of a node's pods, which would otherwise have to go through them all.
#[derive(Debug, Clone, Default)]
pub(crate) struct Load {
    /// By those that are not finished.
    pub(crate) requested: Resources,
    pub(crate) reschedulable: usize,
    /// What it costs to move them. At 0, the node is empty.
    pub(crate) eviction_cost: f64,
    /// The cohort of each active pod.
    pub(crate) cohorts: Vec<u32>,
    /// Whether an active pod has the annotation, with any value.
    pub(crate) has_do_not_disrupt: bool,
    pub(crate) has_terminating_pod: bool,
    /// Whether a pod has a claim, or a constraint that the fit check does not model.
    pub(crate) may_be_unchecked: bool,
}

impl Load {
    pub(super) fn add(&mut self, pod: &Pod) {
        if !pod.is_finished {
            self.requested.add(&pod.requests);
        }
        if pod.is_active() {
            self.cohorts.push(pod.cohort);
            self.has_do_not_disrupt |= pod.annotation(DO_NOT_DISRUPT).is_some();
        }
        self.has_terminating_pod |= pod.deleted_at.is_some();
        self.may_be_unchecked |= pod.placement.unchecked.is_some() || !pod.volume_claims.is_empty();
        if pod.is_reschedulable() {
            self.reschedulable += 1;
            self.eviction_cost += pod.eviction_cost().max(0.0);
        }
    }
}
