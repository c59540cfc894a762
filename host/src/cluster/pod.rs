//! Pods, as far as disruption depends on them.

use std::sync::Arc;

use super::{DISRUPTED_TAINT, Effect, FieldValues, Labels, Placement, Resources, Text};
use crate::karpenter::{Behaviour, FeatureGate, Karpenter, Replica};
use crate::time::Time;

pub(super) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub(super) const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";

/// A pod.
#[derive(Debug, Clone, PartialEq)]
pub struct Pod {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) origin: super::Origin,
    pub(crate) node_name: Option<Text>,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    /// The controller comes first.
    pub(crate) owners: Arc<[Owner]>,
    pub(crate) ownership: Ownership,
    /// The place of its pod group, once it is in a snapshot.
    pub(crate) pod_group: u32,
    /// Its phase is `Succeeded` or `Failed`.
    pub(crate) is_finished: bool,
    pub(crate) has_succeeded: bool,
    /// Its phase is `Pending`.
    pub(crate) is_pending: bool,
    /// It has one of the two system priority classes, by name.
    pub(crate) is_critical: bool,
    /// It has scheduling gates, so nothing tries to place it yet.
    pub(crate) is_gated: bool,
    /// `None` where the `Ready` condition is missing or `Unknown`.
    pub(crate) ready: Option<bool>,
    /// `None` for one that is ready, or has no times at all.
    pub(crate) unready_since: Option<Time>,
    /// In seconds, which only order pods of one size.
    pub(crate) created_at: u32,
    pub(crate) started_at: Option<Time>,
    pub(crate) deleted_at: Option<Time>,
    /// Its `terminationGracePeriodSeconds`.
    pub(crate) grace: Option<u32>,
    /// The seconds that its deletion gave it.
    pub(crate) deletion_grace: Option<u32>,
    pub(crate) priority: i32,
    pub(crate) requests: Resources,
    pub(crate) placement: Arc<Placement>,
    /// The names of its PersistentVolumeClaims.
    pub(crate) volume_claims: Box<[Text]>,
    /// If it is one of Karpenter's own.
    pub(crate) replica: Option<Arc<Replica>>,
    pub(crate) fields: FieldValues,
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
        let (kind, name) =
            self.owner().map_or(("Pod", self.name()), |owner| (&owner.kind, &owner.name));
        let hash = self.label("pod-template-hash").filter(|_| kind == "ReplicaSet");
        let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
        let (kind, name) = deployment.map_or((kind, name), |name| ("Deployment", name));
        format!("{}/{kind}/{name}", self.namespace)
    }

    /// The values of a `pod:` field that a policy has registered, each as JSON.
    pub fn field(&self, field: &str) -> impl Iterator<Item = &str> {
        self.fields.get(field)
    }

    /// Whether it is neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        !self.is_finished && self.deleted_at.is_none()
    }

    /// Whether it needs a new place when its node goes. A StatefulSet's terminating pod does,
    /// because its successor cannot exist before it is gone.
    pub fn is_reschedulable(&self) -> bool {
        let awaits_successor = self.deleted_at.is_some() && self.is_stateful();
        (self.is_active() || awaits_successor) && !self.is_daemon() && !self.is_static()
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
        let has_own_key = karpenter.does(Behaviour::DisruptionCost);
        let own = self.annotation(DISRUPTION_COST).filter(|_| has_own_key);
        // With that gate, Karpenter writes the older annotation itself.
        let older = (self.annotation(DELETION_COST))
            .filter(|_| !(has_own_key && karpenter.is_on(FeatureGate::PodDeletionCostManagement)));
        let stated = (own.and_then(|cost| cost.parse::<i32>().ok()).map(f64::from))
            .or_else(|| older?.parse::<f64>().ok().filter(|cost| !cost.is_nan()));
        self.cost_with(stated.unwrap_or(0.0))
    }

    pub(super) fn cost_with(&self, stated: f64) -> f64 {
        let cost =
            1.0 + stated / f64::from(1 << 27) + f64::from(self.priority) / f64::from(1 << 25);
        cost.clamp(-10.0, 10.0)
    }

    /// Whether every node that has room for it, and admits it, would do for the other too.
    pub(crate) fn is_no_easier_to_place_than(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.placement == other.placement
                && other.volume_claims.is_empty()
                && self.requests.covers(&other.requests)
    }

    /// `namespace/name`.
    pub(crate) fn full_name(&self) -> String {
        [&self.namespace, "/", &self.name].concat()
    }
}

/// What the rules ask of a pod's owners, which they do very often.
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
