//! Why a NodeClaim has not initialized, and when Karpenter gives up on it.

use std::sync::Arc;

use super::Situation;
use crate::cluster::{Cluster, Condition, Node, Topic};
use crate::karpenter::{Behaviour, Karpenter};
use crate::time::{Duration, Time};

/// Karpenter deletes a NodeClaim whose Node has not registered by then.
pub(super) const REGISTRATION_TIMEOUT: Duration = Duration::minutes(15);
const LAUNCH_TIMEOUT: Duration = Duration::minutes(5);

/// Returns when Karpenter gives up on a NodeClaim that has no machine.
pub(crate) fn launch_deadline(karpenter: &Karpenter, claim: &Node) -> Option<Time> {
    let is_prompt = karpenter.does(Behaviour::LaunchTimeout);
    Some(claim.created_at()? + if is_prompt { LAUNCH_TIMEOUT } else { REGISTRATION_TIMEOUT })
}

/// The taints that every new node has for a while, and that Karpenter waits to see go.
const EPHEMERAL_TAINTS: [&str; 4] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
];

/// The first step that a NodeClaim has not passed. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Startup {
    /// The cloud has given the NodeClaim no machine, with this error.
    #[non_exhaustive]
    Unlaunched { error: Option<Arc<str>>, times_out: Option<Time> },
    /// The NodeClaim's machine has not joined the cluster.
    #[non_exhaustive]
    Unregistered { times_out: Option<Time> },
    /// The Node is not ready, in the kubelet's words.
    #[non_exhaustive]
    NotReady { message: Arc<str> },
    /// The Node still has a taint of this key.
    #[non_exhaustive]
    Tainted { key: Arc<str> },
    /// What its `Initialized` condition says, which may be nothing.
    #[non_exhaustive]
    Uninitialized { message: Arc<str> },
}

/// Returns the cloud's error for a NodeClaim with no machine, from its condition or else from an
/// Event.
pub(super) fn launch_error(cluster: &Cluster, claim: &Node) -> Option<Arc<str>> {
    let condition =
        claim.claim_condition("Launched").filter(|condition| condition.status != Some(true));
    let told = condition.filter(|condition| {
        !condition.message.is_empty() && &*condition.reason != "AwaitingReconciliation"
    });
    told.map(|condition| condition.message.clone()).or_else(|| {
        let event =
            cluster.reports_of(claim).into_iter().find(|event| event.topic == Topic::Lifecycle)?;
        Some(event.message.clone())
    })
}

impl Situation {
    /// Tells which step of its start a node has not passed. It is `None` once the node has been
    /// initialized.
    pub(crate) fn startup(&self, node: &Node) -> Option<Startup> {
        if node.is_initialized() || node.has_outlived_its_node() {
            return None;
        }
        let claim = node.claim.as_ref()?;
        let message = |condition: Option<&Condition>| {
            condition.map(|condition| condition.message.clone()).unwrap_or_default()
        };
        let lingering = node.taints().iter().find(|taint| {
            EPHEMERAL_TAINTS.contains(&&*taint.key)
                || claim.startup_taints.iter().any(|startup| startup.key == taint.key)
        });
        Some(if node.is_unlaunched() {
            Startup::Unlaunched {
                error: launch_error(&self.cluster, node),
                times_out: launch_deadline(&self.karpenter, node),
            }
        } else if node.object.is_none() {
            Startup::Unregistered {
                times_out: node.created_at().map(|created| created + REGISTRATION_TIMEOUT),
            }
        } else if !node.is_ready() {
            Startup::NotReady { message: message(node.condition("Ready")) }
        } else if let Some(taint) = lingering {
            Startup::Tainted { key: taint.key.clone() }
        } else {
            Startup::Uninitialized { message: message(node.claim_condition("Initialized")) }
        })
    }
}
