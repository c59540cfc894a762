//! A Node and its NodeClaim, seen as one.

use std::sync::{Arc, OnceLock};

use super::node_state::NodeState;
use super::{
    ClassRef, FieldValues, Labels, Load, NodeIndex, Pod, PoolIndex, Reason, Resources, Taint, Text,
};
use crate::karpenter::Provider;
use crate::kubelet::KubeletVersion;
use crate::time::{Duration, Time};

/// A Node with its NodeClaim and its pods. A NodeClaim that has no Node yet stands in for it.
#[derive(Debug, Clone)]
pub struct Node {
    /// The node's index among the cluster's nodes.
    #[doc(hidden)]
    pub index: NodeIndex,
    #[doc(hidden)]
    pub name: Text,
    /// The Node's labels, or the NodeClaim's while there is no Node.
    #[doc(hidden)]
    pub labels: Labels,
    #[doc(hidden)]
    pub pool_name: Option<Text>,
    /// The index of the node's NodePool, if that exists.
    #[doc(hidden)]
    pub pool: Option<PoolIndex>,
    #[doc(hidden)]
    pub object: Option<Arc<NodeObject>>,
    pub(crate) claim: Option<Arc<NodeClaim>>,
    pub(crate) pods: Arc<Vec<Pod>>,
    /// The number of this node's first pod. Pods are numbered through all the nodes in order.
    #[doc(hidden)]
    pub first_pod: usize,
    #[doc(hidden)]
    pub load: Arc<Load>,
    /// Until when the node is passed over, if the controller's writes to it have been refused for a
    /// whole turn.
    #[doc(hidden)]
    pub unwritable_until: Option<Time>,
    /// Whether Karpenter has tainted the node, and the Gate has not let it go further.
    /// [`Self::taints`] then leaves that taint out.
    #[doc(hidden)]
    pub is_refused: bool,
    /// In a simulation, the name of the node that this one replaces.
    pub(crate) replaces: Option<Text>,
    /// A cache of what the Node and the NodeClaim say. Change them only through
    /// [`Self::object_mut`] and [`Self::claim_mut`], which reset it.
    pub(super) state: OnceLock<NodeState>,
    /// A cache for [`Self::free`]. Whatever changes the Node or its pods must reset it.
    pub(super) free: OnceLock<Option<Resources>>,
}

/// What Nodes and NodeClaims have in common.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Machine {
    pub name: Text,
    pub origin: super::Origin,
    pub uid: Option<Text>,
    pub(crate) labels: Labels,
    pub annotations: Labels,
    pub(crate) created_at: Option<Time>,
    pub(crate) deleted_at: Option<Time>,
    pub(crate) provider_id: Option<Text>,
    pub conditions: Vec<Condition>,
    pub(crate) allocatable: Resources,
    pub(crate) capacity: Resources,
    pub fields: FieldValues,
}

/// The Kubernetes Node itself.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct NodeObject {
    pub(crate) machine: Machine,
    pub(crate) taints: Vec<Taint>,
    pub(crate) kubelet_version: Option<KubeletVersion>,
    /// Whether someone has applied a `do-not-disrupt` of their own over our hold, which makes it
    /// theirs.
    pub(crate) is_hold_taken_over: bool,
    pub(crate) is_cordoned: bool,
    /// Whether someone has cordoned the Node anew, or applied a cordon, over one of ours.
    pub(crate) is_cordon_taken_over: bool,
    pub(crate) cordon: Option<Box<Cordon>>,
}

/// Who has cordoned a Node, by its `managedFields`.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cordon {
    pub(crate) by: Text,
    /// When that manager last wrote to the Node.
    pub(crate) at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct NodeClaim {
    pub(crate) machine: Machine,
    pub(crate) node_name: Option<Text>,
    pub(crate) image_id: Option<Text>,
    /// The NodeClaim's `expireAfter`, where `None` stands for `Never`.
    pub(crate) expire_after: Option<Duration>,
    pub(crate) termination_grace_period: Option<Duration>,
    pub(crate) last_pod_event: Option<Time>,
    pub(crate) class: Option<ClassRef>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) startup_taints: Vec<Taint>,
}

/// A status condition.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// Its `type`, such as `Ready`.
    pub name: Text,
    /// Its status, where `None` stands for `Unknown`.
    pub status: Option<bool>,
    /// Its one-word cause, which may be empty.
    pub reason: Text,
    /// Its cause in words, which may be empty.
    pub message: Text,
    /// When the status last changed.
    pub since: Option<Time>,
}

impl Condition {
    #[doc(hidden)]
    pub fn status_name(&self) -> &'static str {
        match self.status {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        }
    }
}

impl Machine {
    pub(crate) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| &*condition.name == name)
    }
}

impl Node {
    /// The Node's name, or the NodeClaim's while there is no Node.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The NodeClaim's name. `None` for a node that Karpenter does not manage.
    pub fn claim_name(&self) -> Option<&str> {
        Some(&self.claim_machine()?.name)
    }

    /// The name of its NodePool.
    pub fn pool_name(&self) -> Option<&str> {
        self.pool_name.as_deref()
    }

    /// One of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// One of the Node's annotations.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.node_machine()?.annotations.get(key)
    }

    /// One of the NodeClaim's annotations.
    pub fn claim_annotation(&self, key: &str) -> Option<&str> {
        self.claim_machine()?.annotations.get(key)
    }

    /// One of the Node's conditions.
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.node_machine()?.condition(name)
    }

    /// One of the NodeClaim's conditions.
    pub fn claim_condition(&self, name: &str) -> Option<&Condition> {
        self.claim_machine()?.condition(name)
    }

    /// Its pods, by namespace and name.
    pub fn pods(&self) -> &[Pod] {
        &self.pods
    }

    /// When the NodeClaim, or else the Node, was created.
    pub fn created_at(&self) -> Option<Time> {
        self.state().created_at
    }

    /// When Karpenter expires it by force.
    pub fn expires_at(&self) -> Option<Time> {
        self.state().expires_at
    }

    /// How much of a resource it offers: thousandths of a core for `cpu`, else whole units.
    pub fn allocatable(&self, resource: &str) -> i64 {
        self.machines().next().map_or(0, |machine| machine.allocatable.get(resource))
    }

    /// How much of a resource its unfinished pods request, in the same unit.
    pub fn requested(&self, resource: &str) -> i64 {
        self.load.requested.get(resource)
    }

    /// Whether it is already being disrupted. A cordon alone does not count.
    pub fn is_leaving(&self) -> bool {
        self.state().is_leaving
    }

    /// When Karpenter found the node ready for pods. If only a label says that it is initialized,
    /// this is the time of its creation.
    pub fn initialized_at(&self) -> Option<Time> {
        if !self.is_initialized() {
            return None;
        }
        let since = self.true_claim_condition("Initialized").and_then(|condition| condition.since);
        since.or(self.created_at())
    }

    /// The values of a `node:` or `nodeclaim:` field that a policy has registered, each as JSON.
    pub fn field(&self, field: &str) -> impl Iterator<Item = &str> {
        self.machines().flat_map(move |machine| machine.fields.get(field))
    }

    /// The workloads of the node's reschedulable pods together with `others`, sorted and distinct.
    #[doc(hidden)]
    pub fn workloads_and(&self, others: &[Text]) -> Vec<Text> {
        let own = self.reschedulable_pods().map(|pod| Text::from(pod.workload()));
        let all: std::collections::BTreeSet<_> = own.chain(others.iter().cloned()).collect();
        all.into_iter().collect()
    }

    #[doc(hidden)]
    pub fn is_managed(&self) -> bool {
        self.claim.is_some()
    }

    #[doc(hidden)]
    pub fn is_initialized(&self) -> bool {
        self.state().is_initialized
    }

    pub(crate) fn is_rebooting(&self) -> bool {
        self.state().is_rebooting
    }

    /// Whether Karpenter has found the node drifted, which includes drift that mortise has caused.
    #[doc(hidden)]
    pub fn has_drifted(&self) -> bool {
        self.state().has_drifted
    }

    pub(crate) fn drifted_since(&self) -> Option<Time> {
        self.state().drifted_since
    }

    /// When pods last came or went, as `consolidateAfter` counts it.
    pub(crate) fn quiet_since(&self) -> Option<Time> {
        self.state().quiet_since
    }

    /// Whether the node has Azure's notice that its spot machine is being taken back.
    pub(crate) fn is_preempted(&self) -> bool {
        self.state().is_preempted
    }

    /// Whether this is a NodeClaim that the cloud has given no machine.
    #[doc(hidden)]
    pub fn is_unlaunched(&self) -> bool {
        self.object.is_none()
            && self.claim_machine().is_some_and(|claim| claim.provider_id.is_none())
    }

    /// Whether this is a NodeClaim that was initialized, and whose Node is gone.
    pub(crate) fn has_outlived_its_node(&self) -> bool {
        self.object.is_none() && self.true_claim_condition("Initialized").is_some()
    }

    pub(crate) fn provider(&self) -> Provider {
        self.state().provider
    }

    /// The reason for which Karpenter says that it disrupts the node.
    #[doc(hidden)]
    pub fn stated_reason(&self) -> Option<Reason> {
        let Condition { name, reason, message, .. } =
            self.true_claim_condition("DisruptionReason")?;
        // Some releases repeat the condition's name as its reason, and put the reason in the message.
        Reason::parse(if reason == name { message } else { reason })
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.state().is_ready
    }

    pub(crate) fn is_instance_terminating(&self) -> bool {
        self.state().is_instance_terminating
    }

    /// Whether this node seems to be the replacement of `leaving`. No object links the two, but
    /// Karpenter taints the one and creates the other in one go.
    pub(crate) fn is_launched_for(&self, leaving: &Self) -> bool {
        self.is_launched_for_any(leaving.leaving_since().as_slice())
    }

    /// Whether it seems to replace a node that began to leave at one of these times, which are sorted.
    pub(crate) fn is_launched_for_any(&self, starts: &[Time]) -> bool {
        const WITHIN: Duration = Duration::seconds(30);
        let Some(created_at) = self.created_at() else { return false };
        let first = starts.partition_point(|start| created_at - *start > WITHIN);
        starts.get(first).is_some_and(|start| *start - created_at <= WITHIN)
    }

    /// When the node's disruption began. It is `None` while only the taint shows the disruption,
    /// because the taint carries no time.
    #[doc(hidden)]
    pub fn leaving_since(&self) -> Option<Time> {
        let queued =
            self.true_claim_condition("DisruptionReason").and_then(|condition| condition.since);
        queued.into_iter().chain(self.deleted_at()).min()
    }

    #[doc(hidden)]
    pub fn deleted_at(&self) -> Option<Time> {
        self.machines().filter_map(|machine| machine.deleted_at).min()
    }

    /// The NodeClaim's `terminationGracePeriod`.
    pub fn termination_grace_period(&self) -> Option<Duration> {
        self.claim.as_ref()?.termination_grace_period
    }

    pub(crate) fn kubelet_version(&self) -> Option<KubeletVersion> {
        self.object.as_ref()?.kubelet_version
    }

    pub(crate) fn taints(&self) -> &[Taint] {
        self.object.as_ref().map_or(&[], |object| &object.taints)
    }

    /// Returns the key, the value and the effect of each taint.
    #[doc(hidden)]
    pub fn taint_parts(&self) -> impl Iterator<Item = (&str, &str, &'static str)> {
        self.taints().iter().map(|taint| (&*taint.key, &*taint.value, taint.effect.name()))
    }

    /// Returns the indexes of its pods that are in a namespace.
    #[doc(hidden)]
    pub fn pods_in(&self, namespace: &str) -> std::ops::Range<usize> {
        let start = self.pods().partition_point(|pod| pod.namespace() < namespace);
        let count =
            self.pods()[start..].iter().take_while(|pod| pod.namespace() == namespace).count();
        start..start + count
    }

    pub(crate) fn true_claim_condition(&self, name: &str) -> Option<&Condition> {
        self.claim_condition(name).filter(|condition| condition.status == Some(true))
    }

    #[doc(hidden)]
    pub fn reschedulable_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_reschedulable())
    }

    #[doc(hidden)]
    pub fn node_machine(&self) -> Option<&Machine> {
        self.object.as_ref().map(|object| &object.machine)
    }

    #[doc(hidden)]
    pub fn claim_machine(&self) -> Option<&Machine> {
        self.claim.as_ref().map(|claim| &claim.machine)
    }

    /// The Node and then the NodeClaim, as far as they exist.
    pub(crate) fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.node_machine().into_iter().chain(self.claim_machine())
    }
}
