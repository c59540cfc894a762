//! A node's `expect`.

use serde_json::{Value, json};

use super::report::Difference;
use crate::config::ConfigError;
use crate::config::entry::{Entry, items};
use crate::plan::{NodePlan, Plan, Verdict};
use crate::rules::{Blocker, Cause};
use crate::spelling::unknown;
use crate::time::{Time, format_time};

/// What is left out is not compared.
#[derive(Default)]
pub(super) struct Expectation {
    node: String,
    place: String,
    verdict: Option<Verdict>,
    reason: Option<String>,
    score: Option<i64>,
    /// Part of the cause, or of a blocker's message.
    message: Option<String>,
    /// Of the plugin's veto. The inner `None` is `never`.
    until: Option<Option<Time>>,
}

fn parse_verdict(text: &str) -> Result<Verdict, String> {
    let verdict = Verdict::ALL.into_iter().find(|verdict| verdict.to_string() == text);
    verdict
        .ok_or_else(|| unknown("verdict", text, &Verdict::ALL.map(|verdict| verdict.to_string())))
}

fn parse_until(text: &str) -> Result<Option<Time>, String> {
    let time = (text != "never").then(|| text.parse()).transpose();
    time.map_err(|_| {
        format!("{text:?} is neither `never` nor a time such as {}", super::DEFAULT_TIME)
    })
}

fn veto_ends(node: &NodePlan) -> Option<Option<Time>> {
    node.blockers
        .iter()
        .find(|blocker| matches!(blocker, Blocker::PluginVeto { .. }))
        .map(Blocker::until)
}

fn messages(node: &NodePlan) -> impl Iterator<Item = String> {
    node.blockers.iter().map(ToString::to_string).chain(node.cause.iter().map(ToString::to_string))
}

/// The `expect` that a node meets, with only such words as are the plugin's own.
pub(super) fn answer(node: &NodePlan) -> Value {
    let vetoes = node.blockers.iter().filter_map(|blocker| match blocker {
        Blocker::PluginVeto { message, .. } => Some(message),
        _ => None,
    });
    let proposals = node.cause.iter().filter_map(|cause| match cause {
        Cause::Proposed { message, .. } => Some(message),
        _ => None,
    });
    let members = [
        ("verdict", Some(json!(node.verdict.to_string()))),
        ("reason", node.reason.as_ref().map(|reason| json!(reason.name()))),
        ("score", (node.score != 0).then(|| json!(node.score))),
        ("message", vetoes.chain(proposals).next().map(|message| json!(message))),
        ("until", veto_ends(node).map(|until| json!(until.map_or("never".into(), format_time)))),
    ];
    members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

impl Expectation {
    /// Those of its short nodes, and those of its own `expect`.
    pub(super) fn of_scenario(scenario: &Entry) -> Result<Vec<Self>, ConfigError> {
        let mut all = Vec::new();
        for node in items(scenario.get("nodes"))? {
            if let Some(entry) = node.get("expect") {
                all.push(Self::read(node.require("name", node.get("name"))?.text()?, entry)?);
            }
        }
        for (node, entry) in scenario.get("expect").map_or(Ok(&[][..]), Entry::members)? {
            all.push(Self::read(node.clone(), entry)?);
        }
        Ok(all)
    }

    fn read(node: String, entry: &Entry) -> Result<Self, ConfigError> {
        let base = Self { node, place: entry.place(), ..Self::default() };
        if entry.members().is_err() {
            return entry.parsed(|text| {
                let (verdict, reason) =
                    text.split_once(' ').map_or((text, None), |(a, b)| (a, Some(b.trim().into())));
                parse_verdict(verdict).map(|verdict| Self {
                    verdict: Some(verdict),
                    reason,
                    ..base
                })
            });
        }
        let keys @ [verdict, reason, score, message, until] =
            entry.keys(["verdict", "reason", "score", "message", "until"])?;
        if keys.iter().all(Option::is_none) {
            return Err(entry.error("it expects nothing"));
        }
        Ok(Self {
            verdict: verdict.map(|each| each.parsed(parse_verdict)).transpose()?,
            reason: reason.map(Entry::text).transpose()?,
            score: score.map(Entry::whole_number).transpose()?.map(i64::from),
            message: message.map(Entry::text).transpose()?,
            until: until.map(|each| each.parsed(parse_until)).transpose()?,
            ..base
        })
    }

    pub(super) fn difference(&self, plan: &Plan) -> Option<Difference> {
        let got = match plan.node(&self.node) {
            Some(node) if self.is_met_by(node) => return None,
            Some(node) => self.counterpart(node).describe(),
            None => "no such node".into(),
        };
        Some(Difference {
            subject: format!("node {}", self.node),
            place: self.place.clone(),
            expected: self.describe(),
            got,
        })
    }

    fn is_met_by(&self, node: &NodePlan) -> bool {
        self.verdict.is_none_or(|verdict| verdict == node.verdict)
            && self
                .reason
                .as_ref()
                .is_none_or(|name| node.reason.as_ref().is_some_and(|reason| reason.name() == name))
            && self.score.is_none_or(|score| score == node.score)
            && self
                .message
                .as_ref()
                .is_none_or(|part| messages(node).any(|message| message.contains(part)))
            && self.until.is_none_or(|until| veto_ends(node) == Some(until))
    }

    /// The expectation that a node would meet in full, so that both sides read alike.
    fn counterpart(&self, node: &NodePlan) -> Self {
        let said: Vec<_> = messages(node).collect();
        Self {
            verdict: Some(node.verdict),
            reason: node.reason.as_ref().map(ToString::to_string),
            score: (node.score != 0 || self.score.is_some()).then_some(node.score),
            message: (!said.is_empty()).then(|| said.join("; ")),
            until: veto_ends(node),
            ..Self::default()
        }
    }

    fn describe(&self) -> String {
        let outcome: Vec<_> =
            self.verdict.iter().map(ToString::to_string).chain(self.reason.clone()).collect();
        let parts = [
            (!outcome.is_empty()).then(|| outcome.join(" ")),
            self.score.map(|score| format!("score {score}")),
            self.until.map(|until| format!("until {}", until.map_or("never".into(), format_time))),
            self.message.as_ref().map(|message| format!("\"{message}\"")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
