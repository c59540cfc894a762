//! A node's `expect`, and its comparison with a plan.

use std::fmt::{self, Display};

use mortise_engine::plan::{NodePlan, Plan, Verdict};
use mortise_engine::rules::{Blocker, Cause};
use mortise_engine::spelling::unknown;
use mortise_engine::time::{Time, format_time};
use schemars::{JsonSchema, Schema, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::report::Difference;
use super::spec::ScenarioSpec;
use crate::config::Location;
use crate::config::values::{FromText, Scalar};

/// A verdict, a verdict and a reason, or a map. What is left out is not compared.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub(super) enum ExpectationSpec {
    Short(Scalar<VerdictAndReason>),
    Detailed(DetailedSpec),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("minProperties" = 1))]
pub(super) struct DetailedSpec {
    /// The node's verdict.
    verdict: Option<Scalar<Verdict>>,
    /// The node's reason.
    reason: Option<Scalar>,
    /// The node's score.
    score: Option<Scalar<i32>>,
    /// A part of the message of the proposal, of a blocker or of a step.
    message: Option<Scalar>,
    /// The end of the plugin's veto: a time, or `never`.
    until: Option<Scalar<VetoEnd>>,
    /// All the steps of its preparation, in order. Each is its kind, its pod if it has one, and its state,
    /// as in `ask shop/db-0 running`.
    steps: Option<Vec<Scalar>>,
}

impl ExpectationSpec {
    fn to_answer(&self) -> Answer {
        match self {
            Self::Short(short) => Answer {
                verdict: Some(short.value.verdict),
                reason: short.value.reason.clone(),
                ..Answer::default()
            },
            Self::Detailed(detailed) => Answer {
                verdict: detailed.verdict.as_ref().map(|verdict| verdict.value),
                reason: detailed.reason.as_ref().map(|reason| reason.value.clone()),
                score: detailed.score.as_ref().map(|score| score.value.into()),
                message: detailed.message.as_ref().map(|message| message.value.clone()),
                until: detailed.until.as_ref().map(|until| until.value),
                steps: detailed
                    .steps
                    .as_ref()
                    .map(|steps| steps.iter().map(|step| step.value.clone()).collect()),
            },
        }
    }
}

impl<'de> Deserialize<'de> for ExpectationSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ExpectationVisitor)
    }
}

struct ExpectationVisitor;

impl<'de> Visitor<'de> for ExpectationVisitor {
    type Value = ExpectationSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a verdict or a map")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<ExpectationSpec, E> {
        Scalar::parse(text.into()).map(ExpectationSpec::Short)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ExpectationSpec, A::Error> {
        let detailed = DetailedSpec::deserialize(MapAccessDeserializer::new(map))?;
        let spec = ExpectationSpec::Detailed(detailed);
        if spec.to_answer() == Answer::default() {
            return Err(Error::custom("it expects nothing"));
        }
        Ok(spec)
    }
}

#[derive(Debug, thiserror::Error)]
enum ExpectationError {
    #[error("{}", unknown("verdict", .0, &verdict_names()))]
    UnknownVerdict(String),
    #[error("{0:?} is neither `never` nor a time such as 2027-03-10T12:00:00Z")]
    MalformedEnd(String),
}

fn verdict_names() -> Vec<String> {
    Verdict::ALL.iter().map(ToString::to_string).collect()
}

fn parse_verdict(text: &str) -> Result<Verdict, ExpectationError> {
    let verdict = Verdict::ALL.into_iter().find(|verdict| verdict.to_string() == text);
    verdict.ok_or_else(|| ExpectationError::UnknownVerdict(text.into()))
}

impl FromText for Verdict {
    const NAME: &'static str = "Verdict";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        parse_verdict(text)
    }

    fn schema() -> Schema {
        json_schema!({"enum": verdict_names()})
    }
}

pub(super) struct VerdictAndReason {
    verdict: Verdict,
    reason: Option<String>,
}

impl FromText for VerdictAndReason {
    const NAME: &'static str = "VerdictAndReason";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        let (verdict, reason) = match text.split_once(' ') {
            Some((verdict, reason)) => (verdict, Some(reason.trim().into())),
            None => (text, None),
        };
        parse_verdict(verdict).map(|verdict| Self { verdict, reason })
    }

    fn schema() -> Schema {
        json_schema!({
            "type": "string",
            "pattern": format!("^({})( |$)", verdict_names().join("|")),
            "examples": ["keep", "disrupt Drifted", "blocked Drifted"],
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum VetoEnd {
    Never,
    At(Time),
}

impl VetoEnd {
    /// Returns `None` if no plugin vetoes the node.
    fn of(node: &NodePlan) -> Option<Self> {
        let veto =
            node.blockers.iter().find(|blocker| matches!(blocker, Blocker::PluginVeto { .. }))?;
        Some(veto.until().map_or(Self::Never, Self::At))
    }
}

impl FromText for VetoEnd {
    const NAME: &'static str = "VetoEnd";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        if text == "never" {
            return Ok(Self::Never);
        }
        text.parse().map(Self::At).map_err(|_| ExpectationError::MalformedEnd(text.into()))
    }
}

impl Display for VetoEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("never"),
            Self::At(time) => f.write_str(&format_time(*time)),
        }
    }
}

/// What a scenario expects of one node.
pub(super) struct Expectation {
    node: String,
    location: Location,
    expected: Answer,
}

impl Expectation {
    /// Returns the expectations of a scenario's short nodes, and then those of its own `expect`.
    pub(super) fn all_of(scenario: &ScenarioSpec, root: &Location) -> Vec<Self> {
        let mut all = Vec::new();
        for (index, node) in scenario.nodes.iter().enumerate() {
            if let Some(spec) = &node.expect {
                let location = root.at("nodes").at(index).at("expect");
                all.push(Self {
                    node: node.name.value.clone(),
                    location,
                    expected: spec.to_answer(),
                });
            }
        }
        for (node, spec) in scenario.expect.iter() {
            let location = root.at("expect").at(node);
            all.push(Self { node: node.into(), location, expected: spec.to_answer() });
        }
        all
    }

    /// Returns `None` if the plan meets the expectation.
    pub(super) fn difference(&self, plan: &Plan) -> Option<Difference> {
        let got = match plan.node(&self.node) {
            Some(node) if self.expected.is_met_by(node) => return None,
            Some(node) => self.expected.counterpart(node).describe(),
            None => "no such node".into(),
        };
        Some(Difference {
            subject: format!("node {}", self.node),
            location: self.location.to_string(),
            expected: self.expected.describe(),
            got,
        })
    }
}

/// The parts of a node's plan that a scenario can compare.
#[derive(Default, PartialEq)]
struct Answer {
    verdict: Option<Verdict>,
    reason: Option<String>,
    score: Option<i64>,
    /// A part of the cause, or of a blocker's message.
    message: Option<String>,
    until: Option<VetoEnd>,
    steps: Option<Vec<String>>,
}

impl Answer {
    fn is_met_by(&self, node: &NodePlan) -> bool {
        let has_reason =
            |name: &String| node.reason.as_ref().is_some_and(|reason| reason.name() == name);
        let has_message = |part: &String| messages(node).any(|message| message.contains(part));
        self.verdict.is_none_or(|verdict| verdict == node.verdict)
            && self.reason.as_ref().is_none_or(has_reason)
            && self.score.is_none_or(|score| score == node.score)
            && self.message.as_ref().is_none_or(has_message)
            && self.until.is_none_or(|until| VetoEnd::of(node) == Some(until))
            && self.steps.as_ref().is_none_or(|expected| *expected == steps(node))
    }

    /// Returns what the node got, in the form of this expectation, so that both sides read alike.
    fn counterpart(&self, node: &NodePlan) -> Self {
        let mut got = Self {
            verdict: Some(node.verdict),
            reason: node.reason.as_ref().map(ToString::to_string),
            until: VetoEnd::of(node),
            ..Self::default()
        };
        if node.score != 0 || self.score.is_some() {
            got.score = Some(node.score);
        }
        if node.preparation.is_some() || self.steps.is_some() {
            got.steps = Some(steps(node));
        }
        let messages: Vec<_> = messages(node).collect();
        if !messages.is_empty() {
            got.message = Some(messages.join("; "));
        }
        got
    }

    fn describe(&self) -> String {
        let mut parts = Vec::new();
        match (self.verdict, &self.reason) {
            (Some(verdict), Some(reason)) => parts.push(format!("{verdict} {reason}")),
            (Some(verdict), None) => parts.push(verdict.to_string()),
            (None, Some(reason)) => parts.push(reason.clone()),
            (None, None) => {}
        }
        if let Some(score) = self.score {
            parts.push(format!("score {score}"));
        }
        if let Some(until) = self.until {
            parts.push(format!("until {until}"));
        }
        if let Some(steps) = &self.steps {
            parts.push(format!("steps [{}]", steps.join(", ")));
        }
        if let Some(message) = &self.message {
            parts.push(format!("\"{message}\""));
        }
        parts.join(", ")
    }
}

fn messages(node: &NodePlan) -> impl Iterator<Item = String> {
    let steps =
        node.preparation.iter().flat_map(|preparation| &preparation.steps).map(ToString::to_string);
    node.blockers
        .iter()
        .map(ToString::to_string)
        .chain(node.cause.iter().map(ToString::to_string))
        .chain(steps)
}

fn steps(node: &NodePlan) -> Vec<String> {
    let steps = node.preparation.iter().flat_map(|preparation| &preparation.steps);
    let in_words = steps.map(|step| match step.task.pod() {
        Some(pod) => format!("{} {pod} {}", step.task.kind(), step.state.kind()),
        None => format!("{} {}", step.task.kind(), step.state.kind()),
    });
    in_words.collect()
}

/// Returns an `expect` that the node meets, for a recording.
///
/// Its message is only ever the plugin's own, since mortise's wording may change.
pub(super) fn expectation_met_by(node: &NodePlan) -> Value {
    let mut expect = json!({"verdict": node.verdict.to_string()});
    if let Some(reason) = &node.reason {
        expect["reason"] = reason.name().into();
    }
    if node.score != 0 {
        expect["score"] = node.score.into();
    }
    let vetoes = node.blockers.iter().filter_map(|blocker| match blocker {
        Blocker::PluginVeto { message, .. } => Some(message),
        _ => None,
    });
    let proposals = node.cause.iter().filter_map(|cause| match cause {
        Cause::Proposed { message, .. } => Some(message),
        _ => None,
    });
    if let Some(message) = vetoes.chain(proposals).next() {
        expect["message"] = json!(message);
    }
    if let Some(until) = VetoEnd::of(node) {
        expect["until"] = until.to_string().into();
    }
    if node.preparation.is_some() {
        expect["steps"] = steps(node).into();
    }
    expect
}
