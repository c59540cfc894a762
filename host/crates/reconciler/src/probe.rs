//! A dry run of the write with which Karpenter starts a disruption. Its refusal proves the gate.

use mortise_engine::cluster::{
    Cluster, DISRUPTED_TAINT, Gate, GateReason, Kind, Node, PauseRecord,
};
use mortise_engine::time::{Time, format_time};
use serde_json::{Value, json};

use crate::failure::ApiError;
use crate::write::Target;

/// The policies put these codes into their messages, which are all that the API server passes on.
pub(crate) const NO_PERMIT: &str = "(mortise/no-permit)";
pub(crate) const PAUSED: &str = "(mortise/paused)";

/// A time by which every permit has lapsed.
const FAR_AHEAD: &str = "2999-01-01T00:00:00Z";

#[derive(Debug, Clone, PartialEq)]
pub struct Probe {
    /// The Node that the patch taints, or the NodeClaim whose status gets the condition.
    pub target: Target,
    pub patch: Value,
    /// The code that the expected refusal has in its message.
    code: &'static str,
}

/// Why a probe has proven nothing.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unproven {
    #[error("the API server allowed a dry run of the start of a disruption on {0}")]
    Allowed(Target),
    #[error("a dry run of the start of a disruption on {0} failed for another cause: {1}")]
    Failed(Target, ApiError),
    #[error("the Gate lacks what the config binds, and cannot be written")]
    Unwritten,
}

impl Probe {
    pub(crate) fn of_any_pause(cluster: &Cluster, now: Time) -> Option<Self> {
        let mut pauses =
            cluster.gate()?.pauses.values().filter(|record| !record.pause.is_over(now));
        pauses.find_map(|record| Self::of_pause(cluster, record, now))
    }

    /// Probes a node that has no permit. Returns `None` if the gate should refuse no node.
    pub(crate) fn of_permits(cluster: &Cluster) -> Option<Self> {
        let gate = cluster.gate()?;
        candidates(cluster).find_map(|node| {
            let reason = *gate.gated_in(node.pool_name()?).first()?;
            // The policy takes a claim that shows no drift for one whose mark was just undone.
            let passes = reason == GateReason::Marked && node.has_drifted() && !gate.by_taint
                || gate.by_taint && gate.permits.contains_key(node.claim_name()?);
            if passes {
                return None;
            }
            Self::of(gate, node, reason, FAR_AHEAD, NO_PERMIT)
        })
    }

    /// Probes a node that the pause covers, if there is one.
    pub fn of_pause(cluster: &Cluster, record: &PauseRecord, now: Time) -> Option<Self> {
        let is_paused = |node: &&Node| node.pool_name().is_some_and(|pool| record.covers(pool));
        let node = candidates(cluster).find(is_paused)?;
        Self::of(cluster.gate()?, node, GateReason::Drifted, &format_time(now), PAUSED)
    }

    fn of(
        gate: &Gate,
        node: &Node,
        reason: GateReason,
        time: &str,
        code: &'static str,
    ) -> Option<Self> {
        if gate.by_taint {
            let patch =
                json!({"spec": {"taints": [{"key": DISRUPTED_TAINT, "effect": "NoSchedule"}]}});
            return Some(Self {
                target: Target { kind: Kind::Node, name: node.name.clone() },
                patch,
                code,
            });
        }
        let reason = reason.as_stated().name();
        let start = json!({"type": "DisruptionReason", "status": "True", "reason": reason, "message": reason, "lastTransitionTime": time});
        let patch = json!({"status": {"conditions": [start]}});
        Some(Self { target: Target::of_claim(node)?, patch, code })
    }

    /// Succeeds only if the server refused the dry run with the expected code.
    pub fn judge(&self, reply: Result<(), ApiError>) -> Result<(), Unproven> {
        match reply {
            Err(error) if error.message.contains(self.code) => Ok(()),
            Err(error) => Err(Unproven::Failed(self.target.clone(), error)),
            Ok(()) => Err(Unproven::Allowed(self.target.clone())),
        }
    }
}

fn candidates(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    cluster
        .nodes()
        .iter()
        .filter(|node| node.is_managed() && node.object.is_some() && !node.is_leaving())
}
