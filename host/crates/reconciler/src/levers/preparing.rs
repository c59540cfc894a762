//! The note that a Node is being prepared, and the cordon that may go with it.

use mortise_engine::cluster::annotations::{ATTEMPT, Stamp, UNPREPARED};
use mortise_engine::cluster::preparation::{CORDON, PREPARING};
use mortise_engine::cluster::{Cluster, Kind, Node};
use mortise_engine::rules::Preparation;
use mortise_engine::text::clipped;
use mortise_engine::time::{Time, format_time};
use serde_json::json;

use super::Lever;
use crate::write::{Action, Annotations, Order, Write};

/// A Node with the note or with our cordon's annotation. The cordon may be a person's by now.
pub struct Preparing<'a>(pub &'a Node);

impl<'a> Preparing<'a> {
    pub(crate) fn on(node: &'a Node) -> Option<Self> {
        node.annotation(PREPARING).or(node.annotation(CORDON)).map(|_| Self(node))
    }

    /// Brings the note up to date, and cordons the node unless a person has. Our cordon stays until the
    /// preparation ends, or a node whose pods have been moved would fill again.
    pub(crate) fn apply(node: &Node, preparation: &Preparation, now: Time) -> Option<Write> {
        let note = preparation.note();
        let mut changes = vec![(PREPARING, Some(note.to_string()))];
        let mut why = format!("it is to go for {}, and {}", note.reason, note.message);
        let cordons = preparation.cordons() && !node.is_cordoned();
        if cordons {
            changes.push((CORDON, Some(Stamp::new("mortise", "since", now).to_string())));
            why = format!("cordons it, as {why}");
        }
        let write = Write::annotating(Kind::Node, node, Action::Prepare, why, changes)?;
        if cordons {
            return Some(write.and(json!({"spec": {"unschedulable": true}})));
        }
        let is_at_same_step = node
            .preparation_note()
            .is_some_and(|known| (known.reason, known.step) == (note.reason, note.step));
        Some(if is_at_same_step { write.in_order(Order::Deferred) } else { write })
    }

    /// Ends the preparation, and passes the node over in the same write.
    pub(crate) fn abandon(&self, cause: &str, until: Time) -> Option<Write> {
        let attempt = Stamp::new(&clipped(cause, 300), UNPREPARED, until).to_string();
        let why = format!("{cause}; it is tried again from {}", format_time(until));
        self.end(Action::Abandon, why, vec![(ATTEMPT, Some(attempt))])
    }

    fn end(&self, action: Action, why: String, mut changes: Annotations) -> Option<Write> {
        changes.extend([(PREPARING, None), (CORDON, None)]);
        let write = Write::annotating(Kind::Node, self.0, action, why, changes)?
            .in_order(Order::Withdrawal);
        if self.0.our_cordon().is_none() {
            return Some(write);
        }
        Some(write.and(json!({"spec": {"unschedulable": null}})))
    }
}

impl<'a> Lever<'a> for Preparing<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().filter_map(Self::on)
    }

    fn undo(&self, why: &str) -> Option<Write> {
        let what =
            if self.0.our_cordon().is_some() { "lifts its cordon" } else { "ends its preparation" };
        self.end(Action::Restore, format!("{what}, as {why}"), Vec::new())
    }
}
