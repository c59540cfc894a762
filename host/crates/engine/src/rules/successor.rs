//! Whether a pod's successor can be started before the pod ends, and whether it is ready.
//!
//! mortise starts a successor by taking `pod-template-hash` from the old pod. The pod keeps serving,
//! and its ReplicaSet makes another. Nothing writes to the Deployment, so nothing reverts that.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Situation, protection};
use crate::cluster::preparation::{MOVE, START_FIRST, TEMPLATE_HASH};
use crate::cluster::{CapacityType, Cluster, Deployment, Effect, Node, Pod, Strategy, Text};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::CAPACITY_TYPE;
use crate::time::{Duration, Time};

pub(crate) const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// Why mortise does not take a step for a pod. It displays as words for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Refusal {
    /// The pod lacks this label, so mortise does not write to it.
    NoLabel(&'static str),
    /// The pod is not a Deployment's alone. This is the kind of its owner, if it has one.
    NoDeployment(Option<Arc<str>>),
    /// The input lacks the pod's Deployment.
    UnknownDeployment,
    /// The Deployment's strategy is `Recreate`.
    Recreate,
    /// The Deployment's `maxSurge` is 0.
    NoSurge,
    /// This PersistentVolumeClaim is not known to allow pods on two nodes.
    Volume(Arc<str>),
    /// The pod tolerates a cordon or Karpenter's taint, so its successor could land beside it.
    Tolerates,
    /// This Service or PDB, as `Kind/name`, selects on `pod-template-hash`.
    SelectedByHash(String),
    /// The pod is not ready, so it serves nobody.
    NotReady,
    /// The pod has `karpenter.sh/do-not-disrupt`.
    Protected,
}

impl Refusal {
    pub(crate) fn of_strategy(deployment: &Deployment) -> Option<Self> {
        match deployment.strategy {
            Strategy::Surge => None,
            Strategy::NoSurge => Some(Self::NoSurge),
            Strategy::Recreate => Some(Self::Recreate),
        }
    }

    /// Returns what is against a successor for as long as the pod's workload stays as it is.
    pub(crate) fn lasting(cluster: &Cluster, pod: &Pod) -> Option<Self> {
        if !pod.opts_into(START_FIRST) {
            return Some(Self::NoLabel(START_FIRST));
        }
        if pod.deployment_name().is_none() || pod.owners.len() > 1 {
            return Some(Self::NoDeployment(pod.owner().map(|owner| owner.kind.clone())));
        }
        let Some(deployment) = cluster.deployment_of(pod) else {
            return Some(Self::UnknownDeployment);
        };
        if let Some(refusal) = Self::of_strategy(deployment) {
            return Some(refusal);
        }
        let is_shared = |name: &str| {
            cluster.volumes().claim(&pod.namespace, name).is_some_and(|claim| claim.is_shared)
        };
        if let Some(claim) = pod.volume_claims.iter().find(|claim| !is_shared(claim)) {
            return Some(Self::Volume(claim.clone()));
        }
        if pod.tolerates_disruption()
            || pod.placement.tolerates(CORDON_TAINT, "", Effect::NoSchedule)
        {
            return Some(Self::Tolerates);
        }
        if let Some(service) = cluster.service_on_hash_of(pod) {
            return Some(Self::SelectedByHash(format!("Service/{}", service.name)));
        }
        for &pdb_index in cluster.pdbs_of(pod.pod_group) {
            let pdb = &cluster.pdbs().all()[pdb_index];
            let mut requirements = pdb.selector.iter().flat_map(|selector| &selector.0);
            if requirements.any(|requirement| &*requirement.key == TEMPLATE_HASH) {
                return Some(Self::SelectedByHash(format!("PodDisruptionBudget/{}", pdb.name)));
            }
        }
        None
    }
}

/// The ready pods of one Deployment.
#[derive(Debug, Default)]
pub(super) struct ReadyPods {
    /// Since when each pod that stays has been ready, the earliest first. Only labelled pods tell.
    staying: Vec<Option<Time>>,
    /// How many pods are being moved.
    moving: usize,
}

/// The ready pods of each Deployment, by its namespace and name.
pub(super) type ReadyByDeployment = HashMap<Text, HashMap<Text, ReadyPods>>;

impl Situation {
    /// Returns what is against starting a pod's successor now.
    pub(super) fn refusal_of_successor(&self, pod: &Pod) -> Option<Refusal> {
        let refusal = Refusal::lasting(&self.cluster, pod);
        match refusal {
            None if !pod.is_ready() => Some(Refusal::NotReady),
            None if protection::pod_hold(&self.karpenter, pod, self.now).is_some() => {
                Some(Refusal::Protected)
            }
            _ => refusal,
        }
    }

    fn ready_pods_beside(&self, pod: &Pod) -> Option<&ReadyPods> {
        let all = self.ready_by_deployment.get_or_init(|| ready_by_deployment(&self.cluster));
        all.get(pod.namespace())?.get(pod.deployment_name()?)
    }

    /// Returns how many ready pods a pod's Deployment has, up to its `replicas`.
    pub fn ready_pods_of_deployment(&self, pod: &Pod) -> u32 {
        let ready =
            self.ready_pods_beside(pod).map_or(0, |ready| ready.staying.len() + ready.moving);
        let replicas = self.cluster.deployment_of(pod).map_or(0, |deployment| deployment.replicas);
        replicas.min(ready.try_into().unwrap_or(u32::MAX))
    }

    /// Returns from when on the Deployment can do without a detached pod: `ready_pods` others have then
    /// been ready for the `overlap`. It is `None` while too few are ready.
    ///
    /// A Deployment that has been scaled down needs fewer, and one that is gone needs none.
    pub(super) fn replaced_at(
        &self,
        pod: &Pod,
        ready_pods: u32,
        overlap: Duration,
    ) -> Option<Time> {
        let Some(deployment) = self.cluster.deployment_of(pod) else { return Some(self.now) };
        let Some(last) = ready_pods.min(deployment.replicas).checked_sub(1) else {
            return Some(self.now);
        };
        let since = self.ready_pods_beside(pod)?.staying.get(last as usize)?;
        Some(since.map_or(self.now, |since| since + overlap.max(deployment.min_ready)))
    }

    /// Whether a detached pod's successor is ready, or no longer needed.
    pub fn can_do_without(&self, pod: &Pod) -> bool {
        let ready_pods = pod.move_note().map_or(1, |note| note.ready_pods);
        self.replaced_at(pod, ready_pods, Duration::zero()).is_some_and(|time| time <= self.now)
    }

    /// Returns the `do-not-disrupt` for a detached pod, without which Karpenter would launch a node for
    /// that pod too. With mortise down it must not hold a drain for ever, so it has to end `until`
    /// that time, or by a `terminationGracePeriod` that no spot notice can come before.
    pub fn hold_for_detached(&self, node: &Node, pod: &Pod, until: Time) -> Option<String> {
        if self.karpenter.does(Behaviour::TimedDoNotDisrupt) {
            return Some(format!("{}s", (until - pod.started_at()?).num_seconds().max(1)));
        }
        let is_spot = node.label(CAPACITY_TYPE) == Some(CapacityType::Spot.name());
        if node.termination_grace_period().is_some() && !is_spot {
            Some("true".into())
        } else {
            None
        }
    }
}

fn ready_by_deployment(cluster: &Cluster) -> ReadyByDeployment {
    // Only the Deployments of labelled pods are ever asked about.
    let mut all = ReadyByDeployment::default();
    for (_, pod) in cluster.nodes().iter().flat_map(Node::opted_in_pods) {
        if let Some(name) = pod.deployment_name() {
            all.entry(pod.namespace.clone()).or_default().entry(name.into()).or_default();
        }
    }
    let pods = cluster.nodes().iter().flat_map(Node::pods);
    for pod in pods.filter(|pod| pod.is_active() && pod.is_ready()) {
        let ready =
            all.get_mut(pod.namespace()).and_then(|own| own.get_mut(pod.deployment_name()?));
        let Some(ready) = ready else { continue };
        if pod.is_detached() || pod.annotation(MOVE).is_some() {
            ready.moving += 1;
        } else {
            ready.staying.push(pod.opted_in.as_ref().and_then(|opted_in| opted_in.ready_since));
        }
    }
    for ready in all.values_mut().flat_map(HashMap::values_mut) {
        ready.staying.sort_unstable();
    }
    all
}
