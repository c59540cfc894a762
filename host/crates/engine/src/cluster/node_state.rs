//! A cache of what a node's labels, annotations and conditions say. Every pass over the nodes asks
//! for these, and would otherwise search for them each time.

use std::sync::Arc;

use super::annotations::{ATTEMPT, DO_NOT_DISRUPT, HOLD, IGNORE, MARKED_FOR, TURN};
use super::preparation::PreparationNote;
use super::requests::REQUESTED;
use super::{DISRUPTED_TAINT, Node, NodeClaim, NodeObject, Resources};
use crate::karpenter::{PREEMPTION, Provider};
use crate::time::Time;

const REBOOTING_TAINT: &str = "karpenter.sh/rebooting";
const LEAVING_CONDITIONS: [&str; 2] = ["DisruptionReason", "InstanceTerminating"];
const INITIALIZED_LABEL: &str = "karpenter.sh/initialized";

#[derive(Debug, Clone, Copy)]
pub(super) struct NodeState {
    pub(super) created_at: Option<Time>,
    pub(super) expires_at: Option<Time>,
    pub(super) drifted_since: Option<Time>,
    pub(super) quiet_since: Option<Time>,
    pub(super) provider: Provider,
    pub(super) is_preempted: bool,
    pub(super) is_initialized: bool,
    pub(super) is_ready: bool,
    pub(super) is_leaving: bool,
    pub(super) is_instance_terminating: bool,
    pub(super) is_rebooting: bool,
    pub(super) has_drifted: bool,
    pub(super) is_ignored: bool,
    pub(super) has_exception: bool,
    pub(super) has_do_not_disrupt: bool,
    pub(super) has_hold: bool,
    pub(super) has_mark: bool,
    pub(super) has_turn: bool,
    pub(super) has_attempt: bool,
    pub(super) has_request: bool,
    pub(super) has_preparation: bool,
}

impl NodeState {
    fn of(node: &Node) -> Self {
        let has_condition = |name| node.true_claim_condition(name).is_some();
        let has_taint = |key| node.taints().iter().any(|taint| &*taint.key == key);
        let is_instance_terminating = has_condition("InstanceTerminating");
        let created_at =
            node.claim_machine().or(node.node_machine()).and_then(|machine| machine.created_at);
        let expire_after = node.claim.as_ref().and_then(|claim| claim.expire_after);
        let since = |name| node.true_claim_condition(name)?.since;
        let class = node.claim.as_ref().and_then(|claim| claim.class.as_ref());
        Self {
            created_at,
            drifted_since: since("Drifted"),
            quiet_since: (node.claim.as_ref())
                .and_then(|claim| claim.last_pod_event.or(since("Initialized")).or(created_at)),
            provider: class.map(|class| class.provider).unwrap_or_default(),
            expires_at: created_at.zip(expire_after).map(|(created, life)| created + life),
            is_preempted: node
                .condition(PREEMPTION)
                .is_some_and(|condition| condition.status == Some(true)),
            is_initialized: node.object.is_some()
                && (!node.is_managed() || node.label(INITIALIZED_LABEL) == Some("true")),
            is_ready: node.condition("Ready").is_some_and(|ready| ready.status == Some(true)),
            is_leaving: node.deleted_at().is_some()
                || has_taint(DISRUPTED_TAINT)
                || LEAVING_CONDITIONS.into_iter().any(has_condition),
            is_instance_terminating,
            is_rebooting: has_condition("Rebooting") || has_taint(REBOOTING_TAINT),
            has_drifted: has_condition("Drifted"),
            is_ignored: node.annotation(IGNORE) == Some("true"),
            has_exception: node.annotation(super::EXCEPT).is_some(),
            has_do_not_disrupt: node.annotation(DO_NOT_DISRUPT) == Some("true"),
            has_hold: node.annotation(HOLD).is_some()
                && node.object.as_ref().is_some_and(|object| !object.is_hold_taken_over),
            has_mark: node.claim_annotation(MARKED_FOR).is_some(),
            has_preparation: PreparationNote::of(node).is_some(),
            has_request: node.claim_annotation(REQUESTED).is_some(),
            has_turn: node.machines().any(|machine| machine.annotations.get(TURN).is_some()),
            has_attempt: node.machines().any(|machine| machine.annotations.get(ATTEMPT).is_some()),
        }
    }
}

impl Node {
    #[inline]
    pub(super) fn state(&self) -> &NodeState {
        self.state.get_or_init(|| NodeState::of(self))
    }

    /// Notes whether the Gate has refused Karpenter this node.
    ///
    /// Under the Gate, a taint with no condition or deletion after it only shows that Karpenter has
    /// asked for the node. Karpenter removes that taint before it plans again, so we plan without
    /// it too.
    pub(super) fn note_refusal(&mut self) {
        let is_tainted = self.taints().iter().any(|taint| &*taint.key == DISRUPTED_TAINT);
        self.is_refused = is_tainted
            && self.is_managed()
            && self.deleted_at().is_none()
            && LEAVING_CONDITIONS.iter().all(|name| self.true_claim_condition(name).is_none());
        if self.is_refused {
            self.call_off();
        }
    }

    /// Removes every sign that the node is leaving.
    pub(crate) fn call_off(&mut self) {
        if let Some(object) = self.object_mut() {
            object.taints.retain(|taint| &*taint.key != DISRUPTED_TAINT);
            object.machine.deleted_at = None;
        }
        if let Some(claim) = self.claim_mut() {
            claim
                .machine
                .conditions
                .retain(|condition| !LEAVING_CONDITIONS.contains(&&*condition.name));
            claim.machine.deleted_at = None;
        }
    }

    /// The Node's allocatable resources less its pods' requests. Returns `None` if there is no
    /// Node, or if the pods request more of any resource than it has.
    pub(crate) fn free(&self) -> Option<&Resources> {
        let free = self.free.get_or_init(|| {
            let mut free = self.node_machine()?.allocatable.clone();
            free.subtract(&self.load.requested);
            if free.is_overdrawn() { None } else { Some(free) }
        });
        free.as_ref()
    }

    pub(crate) fn object_mut(&mut self) -> Option<&mut NodeObject> {
        (self.state, self.free) = Default::default();
        self.object.as_mut().map(Arc::make_mut)
    }

    pub(crate) fn claim_mut(&mut self) -> Option<&mut NodeClaim> {
        self.state.take();
        self.claim.as_mut().map(Arc::make_mut)
    }
}
