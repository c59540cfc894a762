//! The levers on a node, and how each is undone: the hold and the mark. And the note of a pause.

use serde::{Deserialize, Serialize};

use super::write::{Action, Annotations, Write};
use crate::cluster::annotations::{
    DO_NOT_DISRUPT, HASH, HASH_VERSION, HOLD, HOLD_CAUSE, HOLD_UNTIL, MARKED_FOR, Stamp, TURN,
};
use crate::cluster::requests::PAUSED;
use crate::cluster::{Kind, Node, NodePool, Pause, Reason};
use crate::plan::HoldCause;
use crate::text::clipped;
use crate::time::{Time, format_time, round_up};

const UNDO: &str = "mortise/mark";
/// The value that `do-not-disrupt` had before our hold, such as `false`.
pub(super) const REPLACED: &str = "mortise/replaced";
pub(super) const OUR_HASH_PREFIX: &str = "mortise-";

/// What is needed to undo a mark. The hash that it replaced is also in the new one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Undo {
    pub(super) since: Time,
    hash_version: String,
    /// Of the pool's template, since Karpenter's own hash means nothing across its versions.
    template: String,
}

pub(super) fn is_held_by_us(node: &Node) -> bool {
    node.hold().is_some() && node.has_do_not_disrupt()
}

pub(super) fn is_held_by_another(node: &Node) -> bool {
    node.hold().is_none() && node.has_do_not_disrupt()
}

/// Karpenter copies a hold from the NodePool's template when the Node registers. Under our marker
/// it would pass for ours.
pub(super) fn awaits_anothers_hold(node: &Node) -> bool {
    let is_registered =
        node.is_initialized() || node.label("karpenter.sh/registered") == Some("true");
    !is_registered && node.claim_annotation(DO_NOT_DISRUPT).is_some()
}

/// Its turn ends with that.
pub(super) fn holding(node: &Node, hold_cause: &HoldCause, now: Time) -> Option<Write> {
    let changes = vec![
        (DO_NOT_DISRUPT, Some("true".into())),
        (REPLACED, node.annotation(DO_NOT_DISRUPT).map(String::from)),
        (TURN, None),
    ];
    let changes = [changes, describing_hold(hold_cause, now, now)].concat();
    Write::annotating(Kind::Node, node, Action::Hold, hold_cause.to_string(), changes)
}

/// Who holds it since when, why, and until when.
pub(super) fn describing_hold(hold_cause: &HoldCause, since: Time, now: Time) -> Annotations {
    vec![
        (HOLD, Some(Stamp::new(&hold_cause.by, "since", since).to_string())),
        (HOLD_CAUSE, Some(Stamp::new(&cause_of(hold_cause), "as-of", now).to_string())),
        (HOLD_UNTIL, hold_cause.until.map(|until| format_time(round_up(until)))),
    ]
}

pub(super) fn cause_of(hold_cause: &HoldCause) -> String {
    clipped(&hold_cause.why, 300)
}

/// It leaves alone a hold that lacks our marker, and a value that someone has set since.
pub(super) fn lifting_hold(node: &Node) -> Annotations {
    let restored =
        is_held_by_us(node).then(|| (DO_NOT_DISRUPT, node.annotation(REPLACED).map(String::from)));
    [HOLD, HOLD_CAUSE, HOLD_UNTIL, REPLACED]
        .map(|key| (key, None))
        .into_iter()
        .chain(restored)
        .collect()
}

/// A pool's status changes all the time, and this does not depend on it.
pub(super) fn noting_pause(pool: &NodePool, pause: &Pause) -> Option<Write> {
    let changes = vec![(PAUSED, serde_json::to_string(pause).ok())];
    Some(Write {
        version: None,
        ..Write::annotating_pool(pool, Action::Pause, pause.in_full(), changes)?
    })
}

pub(super) fn undo_of(node: &Node) -> Option<Undo> {
    serde_json::from_str(node.claim_annotation(UNDO)?).ok()
}

pub(super) fn has_mark(node: &Node) -> bool {
    original_hash(node).is_some()
        || [MARKED_FOR, UNDO].iter().any(|key| node.claim_annotation(key).is_some())
}

/// `None` unless the hash is still ours.
fn original_hash(node: &Node) -> Option<&str> {
    node.claim_annotation(HASH)?.strip_prefix(OUR_HASH_PREFIX)
}

pub(super) fn marking(
    node: &Node,
    pool: &NodePool,
    reason: &Reason,
    now: Time,
) -> Option<Annotations> {
    let (hash, version) = node.hash_to_replace(pool).ok()?;
    let undo = Undo {
        since: now,
        hash_version: version.into(),
        template: pool.template_digest.to_string(),
    };
    Some(vec![
        (HASH, Some(format!("{OUR_HASH_PREFIX}{hash}"))),
        (MARKED_FOR, Some(reason.to_string())),
        (UNDO, serde_json::to_string(&undo).ok()),
    ])
}

/// Whether the mark is whole, and is all that makes the node differ from its pool.
pub(super) fn is_mark_sound(node: &Node, pool: &NodePool) -> bool {
    let versions = [node.claim_annotation(HASH_VERSION), pool.annotation(HASH_VERSION)];
    undo_of(node).is_some_and(|undo| versions == [Some(&*undo.hash_version); 2])
        && original_hash(node).is_some_and(|hash| Some(hash) == pool.annotation(HASH))
}

/// `None` in the middle of an upgrade of the hash version, while the right hash cannot be known.
pub(super) fn unmarking(node: &Node, pool: Option<&NodePool>) -> Option<Annotations> {
    let version = node.claim_annotation(HASH_VERSION);
    let hash = match (original_hash(node), undo_of(node), pool) {
        // Karpenter gives a drifted claim the new version and leaves its hash, so the old one would be false drift.
        (Some(_), Some(undo), Some(pool))
            if version != Some(&undo.hash_version) && undo.template == *pool.template_digest =>
        {
            Some(pool.annotation(HASH).filter(|_| pool.annotation(HASH_VERSION) == version)?)
        }
        (original, ..) => original,
    };
    let restored = hash.map(|hash| (HASH, Some(hash.into())));
    Some([(MARKED_FOR, None), (UNDO, None)].into_iter().chain(restored).collect())
}
