//! Keeps the cause on a held node up to date, with few writes.
//!
//! The cause is only for people, so the queue sends an update after `--min-hold`, and after all
//! other writes. The cause that a node shows also stays for a least time:
//!
//! - It stays one `--min-hold` for every [`MOST_UPDATES`] held nodes.
//! - It stays [`DETAILS_REST`] times `--min-hold` if the holder and the end are the same, and only
//!   later words differ. A pause is exempt, since its words say who has paused and why.

use mortise_engine::cluster::annotations::HeldBy;
use mortise_engine::plan::HoldCause;
use mortise_engine::time::{Duration, Time, round_up};

use super::Hold;
use super::hold::words_of;
use crate::write::{Order, Write};

/// About this many causes are written in one `--min-hold`, at most.
const MOST_UPDATES: usize = 60;
/// New details wait this many times `--min-hold`, since a message may name the node that goes now.
const DETAILS_REST: i32 = 30;
/// An end counts as changed once it differs by more than this many times `--min-hold`, since it may
/// slide with the clock.
const OTHER_END: i32 = 5;

impl Hold<'_> {
    /// Returns the write and the time from which it is due, unless the node shows this cause
    /// already.
    pub(crate) fn update(
        &self,
        cause: &HoldCause,
        min_hold: Duration,
        held_nodes: usize,
        now: Time,
    ) -> Option<(Write, Option<Time>)> {
        let node = self.0;
        let noted = node.hold_cause();
        let until = cause.until.map(round_up);
        let has_same_holder = node.held_by()? == cause.by;
        let is_shown =
            has_same_holder && noted.is_some_and(|noted| noted.subject == words_of(cause));
        if is_shown && node.hold_until() == until {
            return None;
        }
        let has_same_end = match (node.hold_until(), until) {
            (Some(noted), Some(until)) => {
                noted > now && (until - noted).abs() <= min_hold * OTHER_END
            }
            (noted, until) => noted == until,
        };
        let is_detail = has_same_holder
            && has_same_end
            && cause.by != HeldBy::Pause
            && noted.is_some_and(|noted| begin_alike(noted.subject, &words_of(cause)));
        let rest_for_details = if is_detail { DETAILS_REST } else { 0 };
        let rest = min_hold * rest_for_details.max((held_nodes / MOST_UPDATES) as i32);
        let due = noted.and_then(|noted| noted.time?.checked_add_signed(rest));
        Some((self.describe(cause, now)?.in_order(Order::Deferred), due))
    }
}

/// Whether two messages of one holder seem to be of the same cause. A node stores only the message,
/// and a plugin gives no more than that, so there is no type to compare. A wrong guess only makes
/// an annotation for people change sooner or later.
fn begin_alike(shown: &str, wanted: &str) -> bool {
    shown.split(' ').take(4).eq(wanted.split(' ').take(4))
}

#[cfg(test)]
mod tests {
    use mortise_engine::cluster::Kind;
    use mortise_engine::input::{WatchReader, Watched};

    use super::*;

    const SHOWN: &str = "zones: the rollout stays in a";

    /// Returns the minutes until a node that shows [`SHOWN`], for 60 more minutes, gets this cause.
    fn wait(why: &str, ends_in_minutes: i64, held_nodes: usize) -> Option<i64> {
        let now = "2027-03-10T12:00:00Z".parse::<Time>().unwrap();
        let annotations = serde_json::json!({
            "mortise/hold": "zones since 2027-03-09T00:00:00Z",
            "mortise/hold-cause": format!("{SHOWN} as-of 2027-03-10T12:00:00Z"),
            "mortise/hold-until": "2027-03-10T13:00:00Z",
        });
        let node = serde_json::json!({"metadata": {"name": "a", "resourceVersion": "1", "annotations": annotations}});
        let node = WatchReader::new(Kind::Node, &[]).read(&node.to_string()).unwrap();
        let cluster = Watched::gather(&[node]).assemble();
        let cause = HoldCause {
            by: HeldBy::Plugin(why.split(':').next().unwrap().into()),
            why: why.into(),
            until: Some(now + Duration::minutes(ends_in_minutes)),
        };
        let (_, due) =
            Hold(&cluster.nodes()[0]).update(&cause, Duration::minutes(1), held_nodes, now)?;
        Some((due? - now).num_minutes())
    }

    #[test]
    fn a_cause_that_is_shown_is_not_written_again() {
        assert_eq!(wait(SHOWN, 60, 1), None);
    }

    #[test]
    fn new_details_wait_half_an_hour() {
        assert_eq!(wait("zones: the rollout stays in b", 60, 1), Some(30));
    }

    #[test]
    fn another_cause_of_the_same_holder_is_due_at_once() {
        assert_eq!(wait("zones: another zone goes first", 60, 1), Some(0));
    }

    #[test]
    fn an_end_that_slides_waits_half_an_hour() {
        assert_eq!(wait(SHOWN, 61, 1), Some(30));
    }

    #[test]
    fn another_end_is_due_at_once() {
        assert_eq!(wait(SHOWN, 120, 1), Some(0));
    }

    #[test]
    fn another_holder_is_due_at_once() {
        assert_eq!(wait("calendar: it is closed", 60, 1), Some(0));
    }

    #[test]
    fn a_cause_waits_longer_where_many_nodes_are_held() {
        assert_eq!(wait("calendar: it is closed", 60, 600), Some(10));
    }
}
