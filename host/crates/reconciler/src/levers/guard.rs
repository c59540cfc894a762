//! The guard on evictions, which is a list of pods in the Gate.

use mortise_engine::cluster::{Cluster, EvictionGuard, GateObject};
use mortise_engine::text::count;
use mortise_engine::time::format_time;

use super::Lever;
use crate::write::{Action, Change, Write};

pub struct Guard<'a>(pub(crate) &'a GateObject);

impl Guard<'_> {
    /// Returns `None` if the Gate has that guard already.
    pub(crate) fn apply(&self, wanted: EvictionGuard) -> Option<Write> {
        if self.0.guard.as_ref() == Some(&wanted) {
            return None;
        }
        let why = format!(
            "Karpenter may not evict {} before {}",
            count(wanted.pods.len(), "pod"),
            format_time(wanted.until)
        );
        Some(Write::to_gate(
            self.0.origin.version,
            Action::Guard,
            why,
            Change::Guard(Some(wanted.into())),
        ))
    }
}

impl<'a> Lever<'a> for Guard<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.gate_object().map(Self).into_iter()
    }

    fn undo(&self, why: &str) -> Option<Write> {
        self.0.guard.as_ref()?;
        let why = format!("Karpenter may evict every pod, as {why}");
        Some(Write::to_gate(self.0.origin.version, Action::Guard, why, Change::Guard(None)))
    }
}
