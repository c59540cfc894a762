//! What has come of earlier writes.

use std::collections::BTreeSet;

use crate::controller::write::Target;

/// How writing to each object has gone.
#[derive(Debug, Default)]
pub(in crate::controller) struct Outcomes {
    /// Of late, or undone again and again.
    pub(in crate::controller) refused: BTreeSet<Target>,
    /// Refused for a whole turn.
    pub(in crate::controller) given_up: BTreeSet<Target>,
    /// In this term.
    pub(in crate::controller) written: BTreeSet<Target>,
}
