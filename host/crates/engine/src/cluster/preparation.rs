//! The labels and annotations in which a node's preparation keeps all its state.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::annotations::Stamp;
use super::{Cluster, Labels, Node, Pod, Text};
use crate::time::{Time, is_supported};

/// With this label, a pod lets mortise start its successor before it ends.
pub const START_FIRST: &str = "mortise/start-first";
/// With this label, a pod lets mortise ask its owner before it ends.
pub const ASK_FIRST: &str = "mortise/ask-first";
/// A ReplicaSet selects its pods by this label.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// While a pod is detached from its ReplicaSet, this label has its [`TEMPLATE_HASH`].
pub const DETACHED: &str = "mortise/detached";
/// This annotation of a pod has a [`MoveNote`].
pub const MOVE: &str = "mortise/move";
/// This annotation of a pod has a [`Question`].
pub const ASKED: &str = "mortise/asked";
/// The pod's owner writes `ID done` or `ID failed: WHY` into this annotation.
pub const ANSWER: &str = "mortise/answer";
/// This annotation of a Node has a [`PreparationNote`].
pub const PREPARING: &str = "mortise/preparing";
/// This annotation says that mortise has cordoned the Node, and since when.
pub const CORDON: &str = "mortise/cordon";

/// What is read only of a pod that mortise may write to.
#[derive(Debug, Clone, PartialEq)]
pub struct OptedIn {
    pub(crate) ready_since: Option<Time>,
    /// The UID of the pod's first owner.
    pub owner_uid: Option<Text>,
}

impl OptedIn {
    /// Whether a pod has one of the two labels, or something that mortise has yet to undo.
    pub(crate) fn applies(labels: &Labels, annotations: &Labels) -> bool {
        [START_FIRST, ASK_FIRST].iter().any(|key| labels.get(key) == Some("true"))
            || [MOVE, ASKED].iter().any(|key| annotations.get(key).is_some())
            || labels.get(DETACHED).is_some()
    }
}

/// Says that a node has its slot, and is being prepared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PreparationNote {
    pub reason: Text,
    pub since: Time,
    /// The latest deadline that a plugin's step has had.
    pub until: Time,
    /// The kind of the step that the node is at, or `done`.
    pub step: Text,
    /// That step, for people.
    pub message: String,
}

/// Says that a pod's successor is being started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveNote {
    pub since: Time,
    /// The Deployment had this many ready pods, and must have as many without this one.
    pub ready_pods: u32,
    /// When the pod was given back to its ReplicaSet, for that to delete it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retired_at: Option<Time>,
    /// The `do-not-disrupt` that mortise has put on the pod. Any other value is a person's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// The pod's own values of the annotations that a move overwrites.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<String, String>,
}

/// A question to a pod's owner. It is written as `ID REASON until TIME`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Question<'a> {
    pub id: &'a str,
    pub reason: &'a str,
    pub until: Time,
}

/// What a pod's owner has answered.
pub(crate) enum Answer<'a> {
    Done,
    Failed(&'a str),
}

/// Displays as the annotation's value.
impl fmt::Display for PreparationNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Display for Question<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, Stamp::new(self.reason, "until", self.until))
    }
}

impl PreparationNote {
    /// A note that cannot be read counts as none, so the controller replaces or removes it.
    pub(super) fn of(node: &Node) -> Option<Self> {
        let note: Self = serde_json::from_str(node.annotation(PREPARING)?).ok()?;
        if is_supported(note.since) && is_supported(note.until) { Some(note) } else { None }
    }
}

impl Node {
    #[doc(hidden)]
    pub fn has_preparation_note(&self) -> bool {
        self.state().has_preparation
    }

    #[doc(hidden)]
    pub fn preparation_note(&self) -> Option<PreparationNote> {
        if self.has_preparation_note() { PreparationNote::of(self) } else { None }
    }

    #[doc(hidden)]
    pub fn is_cordoned(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.is_cordoned)
    }

    /// Returns the note of our cordon, unless the cordon is gone or a person's by now.
    #[doc(hidden)]
    pub fn our_cordon(&self) -> Option<Stamp<'_>> {
        let object = self.object.as_ref()?;
        if !object.is_cordoned || object.is_cordon_taken_over {
            return None;
        }
        self.annotation(CORDON).map(Stamp::parse)
    }

    /// Returns the active pods that mortise may write to, each with its index among the node's pods.
    #[doc(hidden)]
    pub fn opted_in_pods(&self) -> impl Iterator<Item = (usize, &Pod)> {
        self.load.opted_in.iter().map(|&pod_index| (pod_index, &self.pods[pod_index]))
    }
}

impl Cluster {
    /// Returns the active pods that mortise may write to, each with its node.
    #[doc(hidden)]
    pub fn opted_in_pods(&self) -> impl Iterator<Item = (&Node, &Pod)> {
        self.nodes().iter().flat_map(|node| node.opted_in_pods().map(move |(_, pod)| (node, pod)))
    }
}

impl Pod {
    pub(crate) fn opts_into(&self, label: &str) -> bool {
        self.opted_in.is_some() && self.label(label) == Some("true")
    }

    /// The hash of its Deployment's template, also while the pod is detached.
    #[doc(hidden)]
    pub fn template_hash(&self) -> Option<&str> {
        self.label(if self.is_detached() { DETACHED } else { TEMPLATE_HASH })
    }

    /// Whether mortise has taken the pod from its ReplicaSet, so that this starts a successor.
    #[doc(hidden)]
    pub fn is_detached(&self) -> bool {
        self.opted_in.is_some() && self.label(DETACHED).is_some()
    }

    #[doc(hidden)]
    pub fn move_note(&self) -> Option<MoveNote> {
        self.opted_in.as_ref()?;
        let note: MoveNote = serde_json::from_str(self.annotation(MOVE)?).ok()?;
        let is_sound = is_supported(note.since) && note.retired_at.is_none_or(is_supported);
        if is_sound { Some(note) } else { None }
    }

    #[doc(hidden)]
    pub fn question(&self) -> Option<Question<'_>> {
        let (id, rest) = self.annotation(ASKED)?.split_once(' ')?;
        let stamp = Stamp::parse(rest);
        let until = stamp.time.filter(|until| is_supported(*until))?;
        Some(Question { id, reason: stamp.subject, until })
    }

    /// Returns the answer to the question with this id. Any other text is no answer yet.
    pub(crate) fn answer_to(&self, id: &str) -> Option<Answer<'_>> {
        match self.annotation(ANSWER)?.trim().strip_prefix(id)?.strip_prefix(' ')?.trim_start() {
            "done" => Some(Answer::Done),
            "failed" => Some(Answer::Failed("")),
            other => Some(Answer::Failed(other.strip_prefix("failed:")?.trim())),
        }
    }
}
