//! The settings as they are written.

use mortise_sdk::{Duration, Reasons};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, default)]
#[schemars(extend("examples" = [{
    "reasons": [{"reason": "Retired", "when": "'example.com/retired' in node.labels"}],
    "vetoes": [{"when": "size(cluster.pendingPods) > 0", "message": "pods are pending"}],
    "scores": [{"value": "-size(node.pods)"}]
}]))]
pub struct Settings {
    /// The rules and the later variables read each as variables.NAME.
    pub variables: Vec<VariableSetting>,
    /// Each proposes a reason for the nodes that it holds for.
    pub reasons: Vec<ReasonRule>,
    /// Each holds back the nodes that it holds for.
    pub vetoes: Vec<VetoRule>,
    /// They are added up, and kept from -100 to 100.
    pub scores: Vec<ScoreRule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VariableSetting {
    /// The name by which it is read.
    pub name: String,
    /// An expression, which is evaluated only where it is read.
    pub expression: Source,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReasonRule {
    /// The name that its messages and errors start with.
    pub name: Option<String>,
    /// Letters and digits from a capital on, such as OldKernel.
    pub reason: String,
    /// An expression that gives true or false.
    pub when: Source,
    /// The rule counts only while this window is open.
    pub during: Option<WindowSetting>,
    /// The rule counts only while this window is closed.
    pub outside: Option<WindowSetting>,
    /// Shown with the verdict. The default is the expression.
    pub message: Option<String>,
    /// An expression that gives the message.
    pub message_expression: Option<Source>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct VetoRule {
    /// The name that its messages and errors start with.
    pub name: Option<String>,
    /// An expression that gives true or false.
    pub when: Source,
    /// The rule counts only while this window is open.
    pub during: Option<WindowSetting>,
    /// The rule counts only while this window is closed.
    pub outside: Option<WindowSetting>,
    /// An expression that gives the time from which the rule holds the node no longer.
    pub until: Option<Source>,
    /// Shown with the verdict. The default is the expression.
    pub message: Option<String>,
    /// An expression that gives the message.
    pub message_expression: Option<Source>,
    /// The reasons to hold nodes for. The default is all but Empty.
    pub reasons: Option<Reasons>,
    /// It holds past the plugin's maxHold.
    #[serde(default)]
    pub stop: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScoreRule {
    /// The name that its errors start with.
    pub name: Option<String>,
    /// An expression that gives a number.
    pub value: Source,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WindowSetting {
    /// When it opens, in cron's five fields.
    pub schedule: String,
    /// How long it stays open.
    pub duration: Duration,
    /// The IANA time zone of the schedule. The default is UTC.
    pub time_zone: Option<String>,
}

/// YAML reads the expressions `true` and `50` as what they say.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("type" = ["string", "boolean", "number"]))]
pub struct Source(serde_json::Value);

impl Source {
    pub fn text(&self) -> String {
        self.0.as_str().map_or_else(|| self.0.to_string(), String::from)
    }
}
