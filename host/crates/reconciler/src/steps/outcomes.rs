//! What has come of earlier writes.

use std::collections::BTreeSet;

use crate::write::Target;

/// How writing to each object has gone.
#[derive(Debug, Default)]
pub(crate) struct Outcomes {
    /// The objects that have refused a write of late.
    pub(crate) refused: BTreeSet<Target>,
    /// The objects that have refused our writes for a whole turn.
    pub(crate) given_up: BTreeSet<Target>,
    /// Whether the API server has refused a dry run that it should refuse.
    pub(crate) is_gate_proven: bool,
    pub(crate) has_history_failed: bool,
}

impl Outcomes {
    pub(super) fn cannot_permit(&self) -> bool {
        self.has_history_failed || self.refused.contains(&Target::of_gate())
    }
}
