//! A scenario as it is written.
//!
//! The doc comments here become the descriptions in `mortise schema scenario`.

use std::fmt::Display;

use mortise_engine::cluster::Field;
use mortise_engine::input::parse_quantity;
use mortise_engine::spelling::unknown;
use mortise_engine::time::{Duration, Time};
use schemars::{JsonSchema, Schema, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::expectation::ExpectationSpec;
use crate::config::values::{FromText, Malformed, MayBeBlank, OrderedMap, Scalar, quote};
use crate::config::{
    BudgetSpec, KarpenterSpec, LimitsSpec, NodePools, OnErrorSpec, SafetySpec, schema_of,
};

/// Returns the JSON Schema of a scenario.
pub fn scenario_schema() -> Value {
    schema_of::<ScenarioSpec>()
}

/// A small cluster, a plugin's settings, and what is expected to happen.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "mortise scenario")]
pub(super) struct ScenarioSpec {
    /// The name that the result shows.
    pub(super) name: Option<Scalar>,
    /// The time of the plan, from which ages count back.
    #[serde(default = "default_time")]
    pub(super) at: Scalar<Time>,
    /// The plugin must refuse its settings, or fail, with this in its message.
    pub(super) error: Option<Scalar>,
    /// The plugin must warn with this in its message.
    pub(super) warning: Option<Scalar>,
    /// Nodes in short form, each with its NodeClaim and its pods.
    #[serde(default)]
    pub(super) nodes: Vec<NodeSpec>,
    /// What happens to nodes, by their names. They may also be nodes in `objects`.
    #[serde(default)]
    pub(super) expect: OrderedMap<ExpectationSpec>,
    /// Disruptions of nodes that are gone.
    #[serde(default)]
    pub(super) history: Vec<DisruptionSpec>,
    /// Whole Kubernetes objects.
    #[serde(default)]
    #[schemars(extend("items" = {"type": "object", "required": ["apiVersion", "kind"]}))]
    pub(super) objects: Vec<Value>,
    /// Pods that wait for a node.
    #[serde(default)]
    pub(super) pending_pods: Vec<PodSpec>,
    /// The value of each fact, by its name. Each is granted to the plugin.
    #[serde(default)]
    pub(super) facts: MayBeBlank<OrderedMap<Value>>,
    /// Why each of these facts failed, by its name. Each is granted to the plugin.
    #[serde(default)]
    pub(super) failed_facts: OrderedMap<Scalar>,

    /// The plugin's own settings.
    #[serde(default)]
    pub(super) settings: MayBeBlank<Map<String, Value>>,
    /// The pools whose nodes the plugin is asked about.
    #[serde(default)]
    pub(super) node_pools: NodePools,
    /// The extra fields that the plugin may read.
    #[serde(default)]
    pub(super) allow_fields: MayBeBlank<Vec<Scalar<Field>>>,
    /// The memory, fuel and time that the plugin may use.
    #[serde(default)]
    pub(super) limits: MayBeBlank<LimitsSpec>,
    /// Whether a veto that fails holds the node.
    #[serde(default)]
    pub(super) on_error: OnErrorSpec,
    /// The plugin's vetoes lapse once the reason has applied for this long.
    pub(super) max_hold: Option<Scalar<Duration>>,

    /// Budgets that hold on top of each NodePool's own.
    #[serde(default)]
    pub(super) budgets: MayBeBlank<Vec<BudgetSpec>>,
    /// Limits on the plugin's reasons.
    #[serde(default)]
    pub(super) safety: MayBeBlank<SafetySpec>,
    /// The version and the settings that Karpenter runs with.
    #[serde(default)]
    pub(super) karpenter: KarpenterSpec,
}

/// The default is noon on a Wednesday, so that a scenario gives the same result on every day.
fn default_time() -> Scalar<Time> {
    const TEXT: &str = "2027-03-10T12:00:00Z";
    Scalar::new(TEXT.parse().unwrap_or_default(), TEXT)
}

fn default_name() -> Scalar {
    "default".into()
}

fn two_days() -> Scalar<Duration> {
    Duration::days(2).into()
}

fn one_hour() -> Scalar<Duration> {
    Duration::hours(1).into()
}

/// A ready node with its NodeClaim. Its pool has no budget.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct NodeSpec {
    /// The name of the Node and of its NodeClaim.
    pub(super) name: Scalar,
    /// The name of its NodePool.
    #[serde(default = "default_name")]
    pub(super) pool: Scalar,
    /// The value of its zone label.
    pub(super) zone: Option<Scalar>,
    /// How long ago it was created.
    #[serde(default = "two_days")]
    pub(super) age: Scalar<Duration>,
    /// Further labels of the Node and of its NodeClaim.
    #[serde(default)]
    pub(super) labels: OrderedMap<StrictString>,
    /// The Node's annotations.
    #[serde(default)]
    pub(super) annotations: OrderedMap<StrictString>,
    /// The Node's conditions.
    #[serde(default)]
    pub(super) conditions: Vec<ConditionSpec>,
    /// How long ago it drifted. `true` is an hour ago.
    pub(super) drifted: Option<BoolOr<Duration>>,
    /// With `true`, an unmanaged node is added on which its pods fit.
    #[serde(default)]
    pub(super) underutilized: bool,
    /// A disruption of it that has already started.
    pub(super) leaving: Option<LeavingSpec>,
    /// The NodeClaim's `terminationGracePeriod`.
    pub(super) termination_grace_period: Option<Scalar<Duration>>,
    /// Its pods. By default it has one plain pod.
    pub(super) pods: Option<Vec<PodSpec>>,
    /// Amounts in place of 4 CPUs, 16Gi of memory and 110 pods, or beside them.
    #[serde(default)]
    pub(super) allocatable: OrderedMap<Scalar<Quantity>>,
    /// Any other fields of the Node.
    pub(super) node: Option<MergePatch>,
    /// Any other fields of the NodeClaim.
    pub(super) node_claim: Option<MergePatch>,
    /// What happens to it.
    pub(super) expect: Option<ExpectationSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConditionSpec {
    /// The condition's type, such as `Ready`.
    #[serde(rename = "type")]
    pub(super) kind: Scalar,
    /// The condition's status. The default is `True`.
    pub(super) status: Option<BoolOr<ConditionStatus>>,
    /// The condition's reason.
    pub(super) reason: Option<Scalar>,
    /// How long it has had that status.
    #[serde(rename = "for")]
    pub(super) lasted: Option<Scalar<Duration>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LeavingSpec {
    /// Why it is leaving. The default is `Drifted`.
    pub(super) reason: Option<Scalar>,
    /// How long it has been leaving.
    #[serde(rename = "for")]
    pub(super) lasted: Option<Scalar<Duration>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PodSpec {
    /// The pod's name.
    pub(super) name: Scalar,
    /// The pod's namespace.
    #[serde(default = "default_name")]
    pub(super) namespace: Scalar,
    /// The pod's labels.
    #[serde(default)]
    pub(super) labels: OrderedMap<StrictString>,
    /// The pod's annotations.
    #[serde(default)]
    pub(super) annotations: OrderedMap<StrictString>,
    /// The kind and the name of its controller. `Deployment/web` also makes that Deployment.
    pub(super) owner: Option<Scalar<Owner>>,
    /// The default is `Running` for a pod on a node, and `Pending` for any other.
    pub(super) phase: Option<Phase>,
    /// By default it is ready while it runs.
    pub(super) ready: Option<bool>,
    /// How long ago it started.
    #[serde(default = "one_hour")]
    pub(super) age: Scalar<Duration>,
    /// Its CPU request.
    pub(super) cpu: Option<Scalar<Quantity>>,
    /// Its memory request.
    pub(super) memory: Option<Scalar<Quantity>>,
    /// Its priority.
    pub(super) priority: Option<Scalar<i32>>,
    /// Keys that replace those of its spec.
    #[serde(default)]
    pub(super) spec: OrderedMap<Value>,
    /// Any other fields of the Pod.
    pub(super) pod: Option<MergePatch>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
pub(super) enum Phase {
    Running,
    Pending,
    Succeeded,
    Failed,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DisruptionSpec {
    /// Why the node went. The default is `Drifted`.
    #[serde(default)]
    pub(super) reason: DisruptionReason,
    /// How long ago the disruption started.
    pub(super) ago: Scalar<Duration>,
    /// The name of the node's NodePool.
    #[serde(default = "default_name")]
    pub(super) pool: Scalar,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
pub(super) enum DisruptionReason {
    #[default]
    Drifted,
    Empty,
    Underutilized,
    Interrupted,
}

/// A JSON merge patch for a Kubernetes object.
#[derive(Deserialize, serde::Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MergePatch {
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
}

/// A string. A number is refused, since YAML would turn 5.10 into 5.1.
#[derive(serde::Serialize, JsonSchema)]
pub(super) struct StrictString(pub(super) String);

impl<'de> Deserialize<'de> for StrictString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            other => Err(Error::custom(quote(&other) + " is not a string; put it in quotes")),
        }
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline, bound = "T: FromText", rename = "BoolOr")]
pub(super) enum BoolOr<T> {
    Bool(bool),
    Text(Scalar<T>),
}

impl<'de, T: FromText> Deserialize<'de> for BoolOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(flag) => Ok(Self::Bool(flag)),
            other => Scalar::parse(other).map(Self::Text),
        }
    }
}

pub(super) struct ConditionStatus(pub(super) &'static str);

impl ConditionStatus {
    const ALL: [&str; 3] = ["True", "False", "Unknown"];
}

impl FromText for ConditionStatus {
    const NAME: &'static str = "ConditionStatus";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        let status = Self::ALL.into_iter().find(|status| *status == text);
        status.map(Self).ok_or_else(|| unknown("value", text, &Self::ALL))
    }

    fn schema() -> Schema {
        json_schema!({"enum": Self::ALL})
    }
}

/// A Kubernetes quantity, which is checked and kept as it was written.
pub(super) struct Quantity(pub(super) String);

impl FromText for Quantity {
    const NAME: &'static str = "Quantity";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        match parse_quantity(text) {
            Some(_) => Ok(Self(text.into())),
            None => Err(Malformed::new(text, "a quantity")),
        }
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

pub(super) struct Owner {
    pub(super) kind: String,
    pub(super) name: String,
}

impl FromText for Owner {
    const NAME: &'static str = "Owner";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        match text.split_once('/') {
            Some((kind, name)) => Ok(Self { kind: kind.into(), name: name.into() }),
            None => Err(Malformed::new(text, "a kind and a name such as ReplicaSet/web")),
        }
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "/", "examples": ["ReplicaSet/web"]})
    }
}

impl FromText for Time {
    const NAME: &'static str = "Time";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        text.parse().map_err(|_| Malformed::new(text, "a time such as 2027-03-10T12:00:00Z"))
    }
}
