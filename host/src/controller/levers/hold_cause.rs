//! Keeps the cause on a held node up to date, with few writes.

use super::Hold;
use super::hold::words_of;
use crate::cluster::annotations::HeldBy;
use crate::controller::write::{Order, Write};
use crate::plan::HoldCause;
use crate::time::{Duration, Time, round_up};

/// In one `--min-hold`, about so many causes are written at most.
const MOST_UPDATES: usize = 60;
/// A message may name the node that goes now, and an end may slide with the clock. So many times
/// `--min-hold` pass before a write for the one, and make a difference in the other.
const DETAILS_REST: i32 = 30;
const OTHER_END: i32 = 5;

impl Hold<'_> {
    /// The write, if the node does not show this cause, and from when on it is due.
    pub(in crate::controller) fn update(
        &self,
        cause: &HoldCause,
        (min_hold, held_nodes): (Duration, usize),
        now: Time,
    ) -> Option<(Write, Option<Time>)> {
        let node = self.0;
        let (noted, wanted, until) =
            (node.hold_cause(), words_of(cause), cause.until.map(round_up));
        let is_by_the_same = node.held_by()? == cause.by;
        let words = noted.filter(|_| is_by_the_same).map_or("", |noted| noted.subject);
        if words == wanted && node.hold_until() == until {
            return None;
        }
        let has_same_end = match (node.hold_until(), until) {
            (Some(noted), Some(until)) => {
                noted > now && (until - noted).abs() <= min_hold * OTHER_END
            }
            (noted, until) => noted == until,
        };
        let begins_alike = words.split(' ').take(4).eq(wanted.split(' ').take(4));
        let is_detail = has_same_end && begins_alike && cause.by != HeldBy::Pause;
        let of_details = if is_detail { DETAILS_REST } else { 0 };
        let rest = min_hold * of_details.max((held_nodes / MOST_UPDATES) as i32);
        let due = noted.and_then(|noted| noted.time?.checked_add_signed(rest));
        Some((self.describe(cause, now)?.in_order(Order::AtLeisure), due))
    }
}

#[test]
fn a_new_cause_is_noted_soon_and_new_details_or_those_of_many_nodes_seldom() {
    let now = crate::time::at("2027-03-10T12:00:00Z");
    let annotations = serde_json::json!({
        "mortise/hold": "zones since 2027-03-09T00:00:00Z",
        "mortise/hold-cause": "zones: the rollout stays in a as-of 2027-03-10T12:00:00Z",
        "mortise/hold-until": "2027-03-10T13:00:00Z",
    });
    let object = serde_json::json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "annotations": annotations}});
    let input =
        crate::planner::Planner::default().input().stream("", object.to_string().as_bytes());
    let cluster = input.unwrap().finish().unwrap();
    let wait = |why: &str, ends_in, held_nodes| {
        let (by, until) = (
            HeldBy::Plugin(why.split(':').next().unwrap().into()),
            Some(now + Duration::minutes(ends_in)),
        );
        let hold_cause = HoldCause { by, why: why.into(), until };
        let (_, due) = Hold(&cluster.nodes()[0]).update(
            &hold_cause,
            (Duration::minutes(1), held_nodes),
            now,
        )?;
        Some((due? - now).num_minutes())
    };
    assert_eq!(wait("zones: the rollout stays in a", 60, 1), None);
    assert_eq!(wait("zones: the rollout stays in b", 60, 1), Some(30));
    assert_eq!(wait("zones: the rollout stays in a", 61, 1), Some(30));
    assert_eq!(wait("zones: the rollout stays in a", 120, 1), Some(0));
    assert_eq!(wait("calendar: it is closed", 60, 1), Some(0));
    assert_eq!(wait("calendar: it is closed", 60, 600), Some(10));
}
