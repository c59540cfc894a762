//! Keeps the cause on a held node up to date, with few writes.

use super::levers::{cause_of, describing_hold};
use super::write::{Action, Order, Write};
use crate::cluster::annotations::{HOLD_CAUSE, HOLD_UNTIL};
use crate::cluster::{Kind, Node};
use crate::plan::HoldCause;
use crate::time::{Duration, Time, round_up};

/// In one `--min-hold`, about so many causes are written at most.
const MOST_UPDATES: usize = 60;
/// A message may name the node that goes now, and an end may slide with the clock. So many times
/// `--min-hold` pass before a write for the one, and make a difference in the other.
const DETAILS_REST: i32 = 30;
const OTHER_END: i32 = 5;

/// The write, if the node does not show this cause, and from when on it is due.
pub(super) fn update(
    node: &Node,
    hold_cause: &HoldCause,
    (min_hold, held_nodes): (Duration, usize),
    now: Time,
) -> Option<(Write, Option<Time>)> {
    let write = |action, why, changes| {
        let write = Write::annotating(Kind::Node, node, action, why, changes)?;
        Some(Write { order: Order::AtLeisure, ..write })
    };
    let Some(hold) = node.hold() else {
        let why = "the hold is someone else's now".into();
        return Some((
            write(Action::Tidy, why, vec![(HOLD_CAUSE, None), (HOLD_UNTIL, None)])?,
            None,
        ));
    };
    let (noted, cause, until) =
        (node.hold_cause(), cause_of(hold_cause), hold_cause.until.map(round_up));
    let words = noted.filter(|_| *hold.subject == *hold_cause.by).map_or("", |noted| noted.subject);
    if words == cause && node.hold_until() == until {
        return None;
    }
    let has_same_end = match (node.hold_until(), until) {
        (Some(noted), Some(until)) => noted > now && (until - noted).abs() <= min_hold * OTHER_END,
        (noted, until) => noted == until,
    };
    let begins_alike = words.split(' ').take(4).eq(cause.split(' ').take(4));
    let of_details = if has_same_end && begins_alike && &*hold_cause.by != HoldCause::PAUSE {
        DETAILS_REST
    } else {
        0
    };
    let rest = min_hold * of_details.max((held_nodes / MOST_UPDATES) as i32);
    let changes = describing_hold(hold_cause, hold.time.unwrap_or(now), now);
    let due = noted.and_then(|noted| noted.time?.checked_add_signed(rest));
    Some((write(Action::UpdateHold, hold_cause.to_string(), changes)?, due))
}

#[test]
fn a_new_cause_is_noted_soon_and_new_details_or_those_of_many_nodes_seldom() {
    let now = crate::time::at("2027-03-10T12:00:00Z");
    let annotations = serde_json::json!({
        "mortise/hold": "zones since 2027-03-09T00:00:00Z",
        HOLD_CAUSE: "zones: the rollout stays in a as-of 2027-03-10T12:00:00Z",
        HOLD_UNTIL: "2027-03-10T13:00:00Z",
    });
    let object = serde_json::json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "annotations": annotations}});
    let input =
        crate::planner::Planner::default().input().stream("", object.to_string().as_bytes());
    let cluster = input.unwrap().finish().unwrap();
    let wait = |why: &str, ends_in, held_nodes| {
        let (by, until) =
            (why.split(':').next().unwrap().into(), Some(now + Duration::minutes(ends_in)));
        let hold_cause = HoldCause { by, why: why.into(), until };
        let (_, due) =
            update(&cluster.nodes()[0], &hold_cause, (Duration::minutes(1), held_nodes), now)?;
        Some((due? - now).num_minutes())
    };
    assert_eq!(wait("zones: the rollout stays in a", 60, 1), None);
    assert_eq!(wait("zones: the rollout stays in b", 60, 1), Some(30));
    assert_eq!(wait("zones: the rollout stays in a", 61, 1), Some(30));
    assert_eq!(wait("zones: the rollout stays in a", 120, 1), Some(0));
    assert_eq!(wait("calendar: it is closed", 60, 1), Some(0));
    assert_eq!(wait("calendar: it is closed", 60, 600), Some(10));
}
