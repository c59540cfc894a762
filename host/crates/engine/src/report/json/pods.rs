//! The JSON of `mortise explain` for a pod or a workload.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::values::{FormatVersion, Timestamp};
use crate::plan::PodsExplanation;

impl Serialize for PodsExplanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        PodsDocument::new(self).serialize(serializer)
    }
}

/// Why a pod or the pods of a workload have ended, and when they will move.
#[derive(Serialize, JsonSchema)]
pub(in crate::report) struct PodsDocument<'a> {
    version: FormatVersion,
    /// The time of the plan.
    at: Timestamp,
    /// The pod as namespace/name, or the workload as namespace/Kind/name.
    name: &'a str,
    /// The workload. For a pod that is gone, it is a guess from the pod's name.
    workload: Option<&'a str>,
    /// The pods that exist, and those that Events still know.
    pods: Vec<PodEntry<'a>>,
    /// The disruptions that are known to have moved pods of the workload, the oldest first.
    moves: Vec<MoveEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct PodEntry<'a> {
    /// The pod, as namespace/name.
    name: &'a str,
    /// `pending`, `running`, `terminating`, `finished` or `gone`.
    state: &'static str,
    /// The node that it is or was on. Null if it has none, or nothing tells.
    node: Option<&'a str>,
    /// That node's verdict, while the node exists.
    verdict: Option<String>,
    /// That node's reason to go.
    reason: Option<&'a str>,
    /// How it ended or when it will move, for people.
    details: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MoveEntry<'a> {
    node: &'a str,
    reason: Option<&'a str>,
    started_at: Timestamp,
    /// Why the reason applied, for people. Only the controller's history knows that.
    cause: Option<&'a str>,
}

impl<'a> PodsDocument<'a> {
    fn new(explanation: &'a PodsExplanation) -> Self {
        let pods = explanation.accounts().into_iter().map(|account| PodEntry {
            name: account.name,
            state: account.state,
            node: account.node,
            verdict: account.planned.map(|node| node.verdict.to_string()),
            reason: account
                .planned
                .and_then(|node| node.reason.as_ref())
                .map(|reason| reason.name()),
            details: account.lines,
        });
        let moves = explanation.moves.iter().map(|disruption| MoveEntry {
            node: disruption.node_name(),
            reason: disruption.reason().map(|reason| reason.name()),
            started_at: Timestamp(disruption.started_at),
            cause: explanation.recorded_cause(disruption),
        });
        Self {
            version: FormatVersion,
            at: Timestamp(explanation.plan.at),
            name: &explanation.name,
            workload: explanation.workload.as_deref(),
            pods: pods.collect(),
            moves: moves.collect(),
        }
    }
}
