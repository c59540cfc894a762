//! The mark: a changed hash on a NodeClaim, which Karpenter takes for drift.
//!
//! Undoing a mark restores the hash that was there, so drift that arrived meanwhile stays. After an
//! upgrade of the hash's version the claim gets the pool's new hash instead, unless the pool's
//! template has changed. `mortise/reason` stays until Karpenter has cleared the drift.

use mortise_engine::cluster::annotations::{HASH, HASH_VERSION, MARKED_FOR, NodePoolHash};
use mortise_engine::cluster::{Cluster, Kind, Node, NodePool, Reason};
use mortise_engine::time::Time;
use serde::{Deserialize, Serialize};

use super::{Lever, Turn};
use crate::write::{Action, Annotations, Write};

const UNDO: &str = "mortise/mark";
pub(crate) const OUR_HASH_PREFIX: &str = "mortise-";

pub struct Mark<'a> {
    pub(crate) node: &'a Node,
    pool: Option<&'a NodePool>,
}

/// What is needed to undo a mark. The hash that it replaced is also in the new one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Undo {
    since: Time,
    hash_version: String,
    /// A digest of the pool's template. Karpenter's own hashes cannot be compared across versions.
    template: String,
}

impl<'a> Mark<'a> {
    pub fn on(cluster: &'a Cluster, node: &'a Node) -> Option<Self> {
        let mark = Self { node, pool: cluster.pool_of(node) };
        let has_note = [MARKED_FOR, UNDO].iter().any(|key| node.claim_annotation(key).is_some());
        if has_note || mark.has_our_hash() { Some(mark) } else { None }
    }

    /// Marks the node's NodeClaim, and gives it its turn in the same write.
    pub(crate) fn apply(
        node: &Node,
        pool: &NodePool,
        reason: &Reason,
        why: &str,
        now: Time,
    ) -> Option<Write> {
        let NodePoolHash { hash, version } = node.hash_to_replace(pool).ok()?;
        let template = pool.template_digest.to_string();
        let undo = Undo { since: now, hash_version: version.into(), template };
        let changes = vec![
            (HASH, Some(format!("{OUR_HASH_PREFIX}{hash}"))),
            (MARKED_FOR, Some(reason.to_string())),
            (UNDO, serde_json::to_string(&undo).ok()),
            Turn::annotation(reason, now),
        ];
        Write::annotating(Kind::NodeClaim, node, Action::Mark, why.into(), changes)
    }

    /// Whether the hash is still ours. If not, only the note that the drift is ours is left.
    pub fn has_our_hash(&self) -> bool {
        self.original_hash().is_some()
    }

    /// Whether the mark is complete, and is all that makes the node differ from its pool.
    pub(crate) fn is_sound(&self) -> bool {
        let versions =
            [self.node.claim_annotation(HASH_VERSION), self.pool_annotation(HASH_VERSION)];
        self.record().is_some_and(|undo| versions == [Some(&*undo.hash_version); 2])
            && self.original_hash().is_some_and(|hash| Some(hash) == self.pool_annotation(HASH))
    }

    /// Whether the mark cannot be undone now. In the middle of an upgrade of the hash's version,
    /// the right hash cannot be known.
    pub(crate) fn is_stuck(&self) -> bool {
        self.has_our_hash() && self.hash_to_restore().is_none()
    }

    /// Undoes what can be undone now, and makes the `more` changes in the same write.
    ///
    /// The note stays until Karpenter has cleared the drift. Without it, neither the gate nor a
    /// plan could tell that drift from a real one.
    pub(crate) fn end(&self, action: Action, why: &str, mut more: Annotations) -> Option<Write> {
        if let Some(hash) = self.hash_to_restore() {
            more.push((HASH, Some(hash.into())));
        }
        if !self.is_stuck() && !self.leaves_false_drift() {
            more.extend([(MARKED_FOR, None), (UNDO, None)]);
        }
        let action = if self.has_our_hash() { action } else { Action::Tidy };
        Turn(self.node).end(action, why, more)
    }

    /// Removes the note of a mark whose hash is restored, without waiting for Karpenter.
    pub(super) fn forget(&self, why: &str) -> Option<Write> {
        let changes = vec![(MARKED_FOR, None), (UNDO, None)];
        Write::annotating(Kind::NodeClaim, self.node, Action::Tidy, why.into(), changes)
    }

    /// Whether the claim would still show drift although its hash is the pool's again.
    fn leaves_false_drift(&self) -> bool {
        let hash = self.hash_to_restore().or(self.node.claim_annotation(HASH));
        self.node.has_drift_by_hash() && hash.is_some() && hash == self.pool_annotation(HASH)
    }

    fn hash_to_restore(&self) -> Option<&'a str> {
        let original = self.original_hash()?;
        let version = self.node.claim_annotation(HASH_VERSION);
        match self.record().zip(self.pool) {
            // Karpenter gives a drifted claim the new version and leaves its hash, so the old one would be false drift.
            Some((undo, pool))
                if version != Some(&undo.hash_version)
                    && undo.template == *pool.template_digest =>
            {
                if pool.annotation(HASH_VERSION) == version { pool.annotation(HASH) } else { None }
            }
            _ => Some(original),
        }
    }

    fn original_hash(&self) -> Option<&'a str> {
        self.node.claim_annotation(HASH)?.strip_prefix(OUR_HASH_PREFIX)
    }

    fn record(&self) -> Option<Undo> {
        serde_json::from_str(self.node.claim_annotation(UNDO)?).ok()
    }

    fn pool_annotation(&self, key: &str) -> Option<&'a str> {
        self.pool?.annotation(key)
    }
}

impl<'a> Lever<'a> for Mark<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.nodes().iter().filter_map(|node| Self::on(cluster, node))
    }

    fn undo(&self, why: &str) -> Option<Write> {
        self.end(Action::Unmark, why, Vec::new())
    }
}
