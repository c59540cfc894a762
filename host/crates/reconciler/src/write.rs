//! One write to one object, on the condition that it is still as it was read.

use std::borrow::Cow;
use std::fmt;

use mortise_engine::cluster::annotations::MANAGER;
use mortise_engine::cluster::{EvictionGuard, Gate, Kind, Node, NodePool, Pod, Text};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

/// A change to a Node, a NodeClaim, a NodePool, a Pod or the Gate. It displays as a line for people.
#[derive(Debug, Clone)]
pub struct Write {
    pub action: Action,
    pub target: Target,
    /// The `resourceVersion` that was read.
    pub(crate) version: Option<u64>,
    pub why: String,
    pub(crate) change: Change,
    pub(crate) order: Order,
    /// Whether it ends a turn that no gate stands behind. Karpenter may then take the node all the
    /// same, so nothing opens for `--settle`.
    pub(crate) needs_settling: bool,
    /// The pool's name. It is empty for the Gate, and for a node of no pool.
    pub pool: Text,
    /// The Node or the NodePool that gets the Event, and its UID.
    pub subject: Option<(Target, Option<Text>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub kind: Kind,
    /// A Pod's name is `namespace/name`.
    pub name: Text,
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Annotations(Annotations),
    /// Annotations, and a JSON merge patch for what has to change at the same time.
    AnnotationsAnd(Annotations, Box<Value>),
    /// The operations of a JSON patch.
    Pool {
        operations: Vec<Value>,
        manager: String,
    },
    /// The Gate's whole spec. A write with no version creates the Gate.
    Gate(Box<Gate>),
    /// The Gate's guard on evictions. `None` removes it.
    Guard(Option<Box<EvictionGuard>>),
    /// Removes the permits of these NodeClaims. That is safe whatever the Gate holds, so it needs no version.
    Revocation(Vec<Text>),
}

/// The classes of writes, in the order in which they are sent. What restricts Karpenter comes
/// before what lets it go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    /// The write narrows the gate.
    Gate,
    /// The write ends a turn or a mark, or undoes a step of a preparation.
    Withdrawal,
    /// The write holds a node that Karpenter wants now, or is a step that a drain waits for.
    Hold,
    /// The write lets Karpenter do something.
    Opening,
    /// The write holds a node that Karpenter may want to consolidate later.
    HoldAhead,
    /// The write only updates words for people.
    Deferred,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Action {
    Hold,
    Lift,
    Mark,
    Unmark,
    /// Gives a node its turn.
    GiveTurn,
    /// Ends a turn.
    Withdraw,
    /// Ends a turn that Karpenter did not use.
    PassOver,
    /// Sets what is gated.
    Gate,
    Permit,
    Revoke,
    /// Notes the present cause of a hold.
    UpdateHold,
    Pause,
    /// A person ends a pause, or forgives the troubles of a rollout.
    Resume,
    /// A person asks for a node's replacement.
    Request,
    /// Notes the step that a node is at, and cordons it if a plugin wants that.
    Prepare,
    /// Gives a node's preparation up, and passes the node over.
    Abandon,
    /// Undoes a step of a preparation.
    Restore,
    /// Asks a pod's owner.
    Ask,
    /// Takes a pod from its ReplicaSet, so that this starts a successor.
    Detach,
    /// Gives a pod back to its ReplicaSet, for that to delete it.
    Retire,
    /// Sets the pods that Karpenter may not evict yet, or puts off the lapse of that.
    Guard,
    /// Removes what no longer means anything.
    Tidy,
}

/// The annotations to set. A value of `None` removes the annotation.
pub(crate) type Annotations = Vec<(&'static str, Option<String>)>;

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hold => "hold",
            Self::Lift => "lift",
            Self::Mark => "mark",
            Self::Unmark => "unmark",
            Self::GiveTurn => "offer",
            Self::Withdraw => "withdraw",
            Self::PassOver => "pass-over",
            Self::Gate => "gate",
            Self::Permit => "permit",
            Self::Revoke => "revoke",
            Self::UpdateHold => "update-hold",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Request => "request",
            Self::Prepare => "prepare",
            Self::Abandon => "abandon",
            Self::Restore => "restore",
            Self::Ask => "ask",
            Self::Detach => "detach",
            Self::Retire => "retire",
            Self::Guard => "guard",
            Self::Tidy => "tidy",
        }
    }
}

impl Write {
    /// Annotates a Node or its NodeClaim. Returns `None` if that object does not exist, or has
    /// those values already.
    pub(crate) fn annotating(
        kind: Kind,
        node: &Node,
        action: Action,
        why: String,
        mut changes: Annotations,
    ) -> Option<Self> {
        let machine = if kind == Kind::Node { node.node_machine() } else { node.claim_machine() }?;
        changes.retain(|(key, value)| machine.annotations.get(key) != value.as_deref());
        if changes.is_empty() {
            return None;
        }
        let target = Target { kind, name: machine.name.clone() };
        let why = explain(action, why, &changes);
        Some(Self::on_node(
            node,
            target,
            machine.origin.version,
            action,
            why,
            Change::Annotations(changes),
        ))
    }

    /// Changes a pod on this node.
    pub(crate) fn to_pod(
        node: &Node,
        pod: &Pod,
        action: Action,
        why: String,
        change: Change,
    ) -> Self {
        Self::on_node(node, Target::of_pod(pod), pod.origin.version, action, why, change)
    }

    fn on_node(
        node: &Node,
        target: Target,
        version: Option<u64>,
        action: Action,
        why: String,
        change: Change,
    ) -> Self {
        Self {
            action,
            target,
            version,
            why,
            change,
            order: Order::Opening,
            needs_settling: false,
            pool: node.pool_name.clone().unwrap_or_default(),
            subject: node.node_machine().map(|node| {
                (Target { kind: Kind::Node, name: node.name.clone() }, node.uid.clone())
            }),
        }
    }

    /// Adds a JSON merge patch to a write of annotations.
    pub(crate) fn and(mut self, more: Value) -> Self {
        if let Change::Annotations(annotations) = self.change {
            self.change = Change::AnnotationsAnd(annotations, more.into());
        }
        self
    }

    /// Annotates a NodePool. Returns `None` if the pool has those values already.
    pub(crate) fn annotating_pool(
        pool: &NodePool,
        action: Action,
        why: String,
        mut changes: Annotations,
    ) -> Option<Self> {
        changes.retain(|(key, value)| pool.annotation(key) != value.as_deref());
        if changes.is_empty() {
            return None;
        }
        let why = explain(action, why, &changes);
        Some(Self::to_pool(pool, action, why, Change::Annotations(changes)))
    }

    pub(crate) fn to_pool(pool: &NodePool, action: Action, why: String, change: Change) -> Self {
        Self {
            action,
            target: Target::of_pool(pool),
            version: pool.origin.version,
            why,
            change,
            order: Order::Opening,
            needs_settling: false,
            pool: pool.name.clone(),
            subject: Some((Target::of_pool(pool), pool.uid.clone())),
        }
    }

    pub(crate) fn to_gate(
        version: Option<u64>,
        action: Action,
        why: String,
        change: Change,
    ) -> Self {
        Self {
            action,
            target: Target::of_gate(),
            version,
            why,
            change,
            order: Order::Gate,
            needs_settling: false,
            pool: Text::default(),
            subject: None,
        }
    }

    pub(crate) fn in_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    pub fn creates(&self) -> bool {
        matches!(self.change, Change::Gate(_)) && self.version.is_none()
    }

    pub fn manager(&self) -> &str {
        if let Change::Pool { manager, .. } = &self.change { manager } else { MANAGER }
    }

    /// Returns the request's body: a JSON merge patch, a JSON patch, or the object to create.
    pub fn patch(&self) -> Value {
        let version = self.version.map(|version| version.to_string());
        let precondition =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
        match &self.change {
            Change::Annotations(changes) => merge_patch(json!({}), version, changes),
            Change::AnnotationsAnd(changes, more) => {
                merge_patch(Value::clone(more), version, changes)
            }
            Change::Guard(guard) => {
                json!({"metadata": {"resourceVersion": version}, "guard": guard})
            }
            Change::Pool { operations, .. } => {
                [precondition].into_iter().chain(operations.iter().cloned()).collect()
            }
            Change::Gate(gate) if self.creates() => json!({
                "apiVersion": format!("{}/v1", Gate::GROUP), "kind": "Gate", "metadata": {"name": Gate::NAME}, "spec": gate,
            }),
            Change::Gate(gate) => {
                json!([precondition, {"op": "add", "path": "/spec", "value": gate}])
            }
            Change::Revocation(claims) => {
                let permits =
                    Map::from_iter(claims.iter().map(|claim| (claim.to_string(), Value::Null)));
                json!({"spec": {"permits": permits}})
            }
        }
    }
}

fn merge_patch(mut patch: Value, version: Option<String>, changes: &Annotations) -> Value {
    if let Some(version) = version {
        patch["metadata"]["resourceVersion"] = version.into();
    }
    let annotations = changes.iter().map(|(key, value)| ((*key).into(), json!(value)));
    patch["metadata"]["annotations"] = Map::from_iter(annotations).into();
    patch
}

/// Puts the annotations that a `tidy` removes before its cause, since that action's name does not
/// tell what it does.
fn explain(action: Action, why: String, changes: &Annotations) -> String {
    if action != Action::Tidy {
        return why;
    }
    let keys = Vec::from_iter(changes.iter().map(|(key, _)| *key));
    format!("removes {}, as {why}", keys.join(", "))
}

impl Target {
    pub(crate) fn of_gate() -> Self {
        Self { kind: Kind::Gate, name: Gate::NAME.into() }
    }

    pub fn of_pool(pool: &NodePool) -> Self {
        Self { kind: Kind::NodePool, name: pool.name.clone() }
    }

    pub(crate) fn of_pod(pod: &Pod) -> Self {
        Self { kind: Kind::Pod, name: pod.full_name().into() }
    }

    pub(crate) fn of_claim(node: &Node) -> Option<Self> {
        Some(Self { kind: Kind::NodeClaim, name: node.claim_machine()?.name.clone() })
    }

    /// Returns the node's Node and NodeClaim, as far as they exist.
    pub(crate) fn all_of(node: &Node) -> impl Iterator<Item = Self> + use<> {
        let own = node.node_machine().map(|own| Self { kind: Kind::Node, name: own.name.clone() });
        own.into_iter().chain(Self::of_claim(node))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name(), self.name)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.action.name(), self.target, self.why)
    }
}

/// One write to one object.
#[derive(Serialize, JsonSchema)]
struct WriteEntry<'a> {
    /// What the write does, such as `hold`, `lift`, `mark`, `permit` or `pause`.
    action: &'static str,
    /// The object that is written, as Kind/name.
    object: String,
    /// Why, for people.
    why: &'a str,
    /// A JSON merge patch, a JSON patch, or the whole object if the write creates it.
    patch: Value,
}

impl Serialize for Write {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = WriteEntry {
            action: self.action.name(),
            object: self.target.to_string(),
            why: &self.why,
            patch: self.patch(),
        };
        entry.serialize(serializer)
    }
}

impl JsonSchema for Write {
    fn schema_name() -> Cow<'static, str> {
        WriteEntry::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        WriteEntry::json_schema(generator)
    }
}
