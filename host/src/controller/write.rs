//! One write to one object, on the condition that it is still as it was read.

use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::{Map, Value, json};

use crate::cluster::{Kind, Node, Text};

/// A change to a Node, a NodeClaim or a NodePool. It displays as a line for people.
#[derive(Debug, Clone)]
pub struct Write {
    pub(super) action: Action,
    pub(super) kind: Kind,
    pub(super) name: Text,
    pub(super) why: String,
    /// A JSON merge patch, or for a NodePool a JSON patch.
    pub(super) patch: Value,
    /// The place of the node that it is about.
    pub(super) node: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Hold,
    Lift,
    Mark,
    Unmark,
    /// Notes that a node which is open already has its turn.
    Offer,
    /// Ends a turn.
    Withdraw,
    /// Ends a turn that Karpenter did not use.
    PassOver,
    Gate,
    /// Removes annotations that no longer mean anything.
    Tidy,
}

/// `None` removes the annotation.
pub(super) type Annotations = Vec<(&'static str, Option<String>)>;

impl Action {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Hold => "hold",
            Self::Lift => "lift",
            Self::Mark => "mark",
            Self::Unmark => "unmark",
            Self::Offer => "offer",
            Self::Withdraw => "withdraw",
            Self::PassOver => "pass-over",
            Self::Gate => "gate",
            Self::Tidy => "tidy",
        }
    }
}

impl Write {
    /// `None` if the object does not exist, or is so already.
    pub(super) fn annotating(
        kind: Kind,
        node: &Node,
        action: Action,
        why: String,
        changes: Annotations,
    ) -> Option<Self> {
        let machine = if kind == Kind::Node { node.node_machine() } else { node.claim_machine() }?;
        let changes = changes
            .into_iter()
            .filter(|(key, value)| machine.annotations.get(key) != value.as_deref());
        let annotations: Map<_, _> =
            changes.map(|(key, value)| (key.into(), value.into())).collect();
        let version = machine.origin.version.map(|version| version.to_string());
        (!annotations.is_empty()).then(|| Self {
            action,
            kind,
            name: machine.name.clone(),
            why,
            patch: json!({"metadata": {"resourceVersion": version, "annotations": annotations}}),
            node: Some(node.index),
        })
    }

    pub(super) fn object(&self) -> String {
        format!("{:?}/{}", self.kind, self.name)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.action.name(), self.object(), self.why)
    }
}

impl Serialize for Write {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut write = serializer.serialize_struct("Write", 4)?;
        write.serialize_field("action", self.action.name())?;
        write.serialize_field("object", &self.object())?;
        write.serialize_field("why", &self.why)?;
        write.serialize_field("patch", &self.patch)?;
        write.end()
    }
}
