//! The hold: `karpenter.sh/do-not-disrupt` on a Node, beside annotations that say it is ours.

use mortise_engine::cluster::annotations::{DO_NOT_DISRUPT, HOLD, HOLD_CAUSE, HOLD_UNTIL, Stamp};
use mortise_engine::cluster::{Cluster, Kind, Node};
use mortise_engine::plan::HoldCause;
use mortise_engine::text::clipped;
use mortise_engine::time::{Time, format_time, round_up};

use super::Lever;
use crate::write::{Action, Annotations, Write};

/// The value that `do-not-disrupt` had before our hold, such as `false`.
pub(crate) const REPLACED: &str = "mortise/replaced";
const OUR_KEYS: [&str; 4] = [HOLD, HOLD_CAUSE, HOLD_UNTIL, REPLACED];

/// A Node with any of the hold's annotations. The `do-not-disrupt` may be a person's by now.
pub struct Hold<'a>(pub &'a Node);

impl<'a> Hold<'a> {
    pub(crate) fn on(node: &'a Node) -> Option<Self> {
        let has_our_key = OUR_KEYS.iter().any(|key| node.annotation(key).is_some());
        if has_our_key { Some(Self(node)) } else { None }
    }

    /// Whether the hold keeps Karpenter off, and is ours to lift.
    pub fn is_ours(&self) -> bool {
        self.0.why_held().is_some()
    }

    /// Holds the node. Returns `None` if it is held already, or is about to be by someone else.
    pub(crate) fn apply(node: &Node, cause: &HoldCause, now: Time) -> Option<Write> {
        // Karpenter copies a hold from the NodePool's template when the Node registers. Under our
        // marker it would pass for ours.
        let is_registered =
            node.is_initialized() || node.label("karpenter.sh/registered") == Some("true");
        let awaits_another = !is_registered && node.claim_annotation(DO_NOT_DISRUPT).is_some();
        if node.has_do_not_disrupt() || awaits_another {
            return None;
        }
        let mut changes = description(cause, now, now);
        changes.push((DO_NOT_DISRUPT, Some("true".into())));
        changes.push((REPLACED, node.annotation(DO_NOT_DISRUPT).map(String::from)));
        Write::annotating(Kind::Node, node, Action::Hold, cause.to_string(), changes)
    }

    /// Writes this cause on the hold, and keeps the time at which the hold began.
    pub(crate) fn describe(&self, cause: &HoldCause, now: Time) -> Option<Write> {
        let changes = description(cause, self.0.hold()?.time.unwrap_or(now), now);
        Write::annotating(Kind::Node, self.0, Action::UpdateHold, cause.to_string(), changes)
    }
}

impl<'a> Lever<'a> for Hold<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().filter_map(Self::on)
    }

    /// Lifts the hold, but leaves alone a `do-not-disrupt` that someone has made theirs.
    fn undo(&self, why: &str) -> Option<Write> {
        let mut changes = Annotations::from(OUR_KEYS.map(|key| (key, None)));
        if !self.is_ours() {
            return Write::annotating(Kind::Node, self.0, Action::Tidy, why.into(), changes);
        }
        changes.push((DO_NOT_DISRUPT, self.0.annotation(REPLACED).map(String::from)));
        Write::annotating(Kind::Node, self.0, Action::Lift, why.into(), changes)
    }
}

/// Returns the annotations that say who holds the node since when, why, and until when.
fn description(cause: &HoldCause, since: Time, now: Time) -> Annotations {
    vec![
        (HOLD, Some(Stamp::new(&cause.by.to_string(), "since", since).to_string())),
        (HOLD_CAUSE, Some(Stamp::new(&words_of(cause), "as-of", now).to_string())),
        (HOLD_UNTIL, cause.until.map(|until| format_time(round_up(until)))),
    ]
}

pub(super) fn words_of(cause: &HoldCause) -> String {
    clipped(&cause.why, 300)
}
