//! The Gate, with its permits and pauses.

use mortise_engine::cluster::{Cluster, Gate, GateObject, Text};
use mortise_engine::text::some_of;

use super::Lever;
use crate::write::{Action, Change, Write};

pub struct GateLever<'a>(&'a GateObject);

impl GateLever<'_> {
    /// Creates the Gate, or replaces the one that was read. Returns `None` if nothing would change.
    pub fn apply(cluster: &Cluster, wanted: Gate, action: Action, why: String) -> Option<Write> {
        Self::replacing(cluster.gate_object(), wanted, action, why)
    }

    pub(crate) fn revoke(claims: Vec<Text>, why: &str) -> Option<Write> {
        if claims.is_empty() {
            return None;
        }
        let why = format!("the permit of {}, as {why}", some_of(claims.iter(), 5));
        Some(Write::to_gate(None, Action::Revoke, why, Change::Revocation(claims)))
    }

    /// Opens everything but what is paused. The namespace stays, since the history is still there.
    pub(super) fn undo_but_pauses(&self, why: &str) -> Option<Write> {
        let Gate { pauses, resumed, .. } = self.0.spec.clone();
        let wanted = Gate { pauses, resumed, ..self.released() };
        Self::replacing(Some(self.0), wanted, Action::Gate, why.into())
    }

    fn released(&self) -> Gate {
        let Gate { namespace, by_taint, .. } = self.0.spec.clone();
        Gate { is_released: namespace.is_some(), namespace, by_taint, ..Gate::default() }
    }

    fn replacing(
        known: Option<&GateObject>,
        wanted: Gate,
        action: Action,
        why: String,
    ) -> Option<Write> {
        if known.is_some_and(|known| known.spec == wanted) {
            return None;
        }
        // A Gate in a file that was written by hand has no version, and exists all the same.
        let version = known.map(|known| known.origin.version.unwrap_or_default());
        Some(Write::to_gate(version, action, why, Change::Gate(wanted.into())))
    }
}

impl<'a> Lever<'a> for GateLever<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.gate_object().map(Self).into_iter()
    }

    fn undo(&self, why: &str) -> Option<Write> {
        Self::replacing(Some(self.0), self.released(), Action::Gate, why.into())
    }
}
