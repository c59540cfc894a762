//! Pods, as far as disruption depends on them.

use std::sync::Arc;

use super::preparation::OptedIn;
use super::{
    DISRUPTED_TAINT, Effect, FieldValues, Labels, Placement, PodGroupIndex, Resources, Text,
};
use crate::karpenter::{Behaviour, FeatureGate, Karpenter, Replica};
use crate::time::Time;

#[doc(hidden)]
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub(super) const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";

/// A pod.
#[derive(Debug, Clone, PartialEq)]
pub struct Pod {
    #[doc(hidden)]
    pub namespace: Text,
    #[doc(hidden)]
    pub name: Text,
    #[doc(hidden)]
    pub origin: super::Origin,
    #[doc(hidden)]
    pub node_name: Option<Text>,
    #[doc(hidden)]
    pub labels: Labels,
    #[doc(hidden)]
    pub annotations: Labels,
    /// The owner references, with the controller first.
    #[doc(hidden)]
    pub owners: Arc<[Owner]>,
    pub(crate) ownership: Ownership,
    /// The index of the pod's group. It is set when the pod joins a snapshot.
    #[doc(hidden)]
    pub pod_group: PodGroupIndex,
    /// Whether the phase is `Succeeded` or `Failed`.
    pub(crate) is_finished: bool,
    pub(crate) has_succeeded: bool,
    /// Whether the phase is `Pending`.
    pub(crate) is_pending: bool,
    /// Whether the pod names one of the two system priority classes.
    pub(crate) is_critical: bool,
    /// Whether the pod has scheduling gates, so that nothing tries to schedule it yet.
    pub(crate) is_gated: bool,
    /// The status of the `Ready` condition, or `None` if that is missing or `Unknown`.
    pub(crate) ready: Option<bool>,
    /// This is `None` for a pod that is ready, or that has no times at all.
    pub(crate) unready_since: Option<Time>,
    /// Why it has no node, or why a container waits. This is a thin pointer, since few pods have it.
    pub(crate) why_unready: Option<Arc<String>>,
    /// The time of creation in seconds. It serves only to order pods of the same size.
    pub(crate) created_at: u32,
    pub(crate) started_at: Option<Time>,
    pub(crate) deleted_at: Option<Time>,
    /// The pod's `terminationGracePeriodSeconds`.
    pub(crate) grace: Option<u32>,
    /// The seconds of grace that the pod's deletion gave it.
    pub(crate) deletion_grace: Option<u32>,
    pub(crate) priority: i32,
    pub(crate) requests: Resources,
    pub(crate) placement: Arc<Placement>,
    /// The names of its PersistentVolumeClaims.
    pub(crate) volume_claims: Box<[Text]>,
    /// The Karpenter that the pod runs, if it is one of Karpenter's own pods.
    pub(crate) replica: Option<Arc<Replica>>,
    /// This is `None` unless mortise may write to the pod.
    #[doc(hidden)]
    pub opted_in: Option<Box<OptedIn>>,
    #[doc(hidden)]
    pub fields: FieldValues,
}

/// An owner reference.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Owner {
    /// Such as `apps/v1`.
    pub api_version: Arc<str>,
    /// Such as `ReplicaSet`.
    pub kind: Arc<str>,
    /// Its name, in the pod's namespace.
    pub name: Arc<str>,
}

impl Pod {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// One of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// One of its annotations.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }

    /// The owner that controls it, or else its first.
    pub fn owner(&self) -> Option<&Owner> {
        self.owners.first()
    }

    /// Its `status.startTime`.
    pub fn started_at(&self) -> Option<Time> {
        self.started_at
    }

    /// Its `spec.priority`.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// How much of a resource it requests: thousandths of a core for `cpu`, else whole units.
    pub fn requested(&self, resource: &str) -> i64 {
        self.requests.get(resource)
    }

    /// Whether it has `Ready=True`.
    pub fn is_ready(&self) -> bool {
        self.ready == Some(true)
    }

    /// Since when it has not been ready. For a pod that waits for a node, that is its creation.
    pub fn not_ready_since(&self) -> Option<Time> {
        self.unready_since
    }

    /// What it is a part of, such as `shop/Deployment/web`: its owner, or the Deployment behind a
    /// ReplicaSet. A pod with no owner is its own, of the kind `Pod`.
    pub fn workload(&self) -> String {
        let (kind, name) = self.kind_and_name_of_workload();
        format!("{}/{kind}/{name}", self.namespace)
    }

    #[doc(hidden)]
    pub fn kind_and_name_of_workload(&self) -> (&str, &str) {
        match (self.deployment_name(), self.owner()) {
            (Some(deployment), _) => ("Deployment", deployment),
            (None, Some(owner)) => (&*owner.kind, &*owner.name),
            (None, None) => ("Pod", self.name()),
        }
    }

    /// A Deployment names its ReplicaSets by its own name and the hash of the pod template.
    pub(crate) fn deployment_name(&self) -> Option<&str> {
        let owner = self.owner().filter(|owner| &*owner.kind == "ReplicaSet")?;
        owner.name.strip_suffix(self.template_hash()?)?.strip_suffix('-')
    }

    /// The values of a `pod:` field that a policy has registered, each as JSON.
    pub fn field(&self, field: &str) -> impl Iterator<Item = &str> {
        self.fields.get(field)
    }

    /// Whether it is neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        !self.is_finished && self.deleted_at.is_none()
    }

    /// Whether the pod needs another node when its own goes. A StatefulSet's terminating pod does,
    /// because its successor cannot exist before it is gone. One whose successor mortise has started does not.
    pub fn is_reschedulable(&self) -> bool {
        let awaits_successor = self.deleted_at.is_some() && self.is_stateful();
        (self.is_active() || awaits_successor)
            && !self.is_daemon()
            && !self.is_static()
            && !self.is_detached()
    }

    /// The seconds that it asks for to stop in, with the API server's default.
    pub fn grace_seconds(&self) -> i64 {
        self.grace.unwrap_or(30).into()
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.ownership.is_daemon
    }

    pub(crate) fn is_stateful(&self) -> bool {
        self.ownership.is_stateful
    }

    pub(crate) fn is_static(&self) -> bool {
        self.ownership.is_static
    }

    pub(crate) fn tolerates_disruption(&self) -> bool {
        self.placement.tolerates(DISRUPTED_TAINT, "", Effect::NoSchedule)
    }

    /// Karpenter's measure of how much it hurts to evict the pod.
    pub(crate) fn eviction_cost(&self, karpenter: &Karpenter) -> f64 {
        self.cost_with(self.annotated_cost(karpenter).unwrap_or(0.0))
    }

    /// The cost in whichever annotation this release of Karpenter reads.
    fn annotated_cost(&self, karpenter: &Karpenter) -> Option<f64> {
        if karpenter.does(Behaviour::DisruptionCost) {
            if let Some(Ok(cost)) = self.annotation(DISRUPTION_COST).map(str::parse::<i32>) {
                return Some(cost.into());
            }
            // With this gate, Karpenter writes the older annotation itself, and does not read it.
            if karpenter.is_on(FeatureGate::PodDeletionCostManagement) {
                return None;
            }
        }
        self.annotation(DELETION_COST)?.parse::<f64>().ok().filter(|cost| !cost.is_nan())
    }

    /// Karpenter's formula for the eviction cost, given the cost that an annotation states.
    pub(super) fn cost_with(&self, stated: f64) -> f64 {
        let cost =
            1.0 + stated / f64::from(1 << 27) + f64::from(self.priority) / f64::from(1 << 25);
        cost.clamp(-10.0, 10.0)
    }

    /// Whether every node that fits and admits this pod would do for `other` too.
    pub(crate) fn is_no_easier_to_place_than(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.placement == other.placement
                && other.volume_claims.is_empty()
                && self.requests.covers(&other.requests)
    }

    /// Returns `namespace/name`.
    #[doc(hidden)]
    pub fn full_name(&self) -> String {
        [&self.namespace, "/", &self.name].concat()
    }
}

/// What kinds of owner a pod has. The rules ask this very often, so it is worked out once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Ownership {
    is_daemon: bool,
    is_stateful: bool,
    is_static: bool,
}

impl Ownership {
    pub(crate) fn of(owners: &[Owner]) -> Self {
        let has = |api_version, kind| {
            owners.iter().any(|owner| &*owner.kind == kind && &*owner.api_version == api_version)
        };
        Self {
            is_daemon: has("apps/v1", "DaemonSet"),
            is_stateful: has("apps/v1", "StatefulSet"),
            is_static: has("v1", "Node"),
        }
    }
}
