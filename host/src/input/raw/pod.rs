//! Pods.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::each;
use super::metadata::Metadata;
use super::placement::{Affinity, RawToleration, equalities};
use super::quantity::{ResourceMap, overlay, resources};
use super::scalars::{Status, Str, StringMap, Timestamp, non_empty, time};
use crate::cluster::{Constraint, FieldValues, Placement, Pod, Resources, Text};
use crate::input::interner::Interner;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawPod<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Spec<'a>,
    status: Option<PodStatus<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Spec<'a> {
    node_name: Option<Str<'a>>,
    priority: Option<i32>,
    priority_class_name: Option<Str<'a>>,
    termination_grace_period_seconds: Option<i64>,
    containers: Option<Vec<Container<'a>>>,
    init_containers: Option<Vec<Container<'a>>>,
    resources: Option<Requirements<'a>>,
    overhead: ResourceMap<'a>,
    tolerations: Option<Vec<RawToleration<'a>>>,
    node_selector: StringMap<'a>,
    affinity: Option<Affinity<'a>>,
    host_network: Option<bool>,
    topology_spread_constraints: Option<Vec<Spread<'a>>>,
    volumes: Option<Vec<Volume>>,
    resource_claims: Option<Vec<IgnoredAny>>,
    scheduling_gates: Option<Vec<IgnoredAny>>,
}

/// A container's spec or its status, which have these fields in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Container<'a> {
    name: Option<Str<'a>>,
    resources: Option<Requirements<'a>>,
    restart_policy: Option<Str<'a>>,
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Requirements<'a> {
    requests: ResourceMap<'a>,
    limits: ResourceMap<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map")]
struct Port {
    host_port: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Spread<'a> {
    when_unsatisfiable: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct PodStatus<'a> {
    phase: Option<Str<'a>>,
    start_time: Option<Timestamp>,
    conditions: Option<Vec<PodCondition<'a>>>,
    container_statuses: Option<Vec<Container<'a>>>,
    init_container_statuses: Option<Vec<Container<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct PodCondition<'a> {
    r#type: Str<'a>,
    status: Option<Status>,
}

impl RawPod<'_> {
    pub(super) fn convert(self, name: Text, fields: FieldValues, interner: &mut Interner) -> Pod {
        let (metadata, spec, status) = (self.metadata, self.spec, self.status.unwrap_or_default());
        let namespace = metadata.namespace(interner);
        let placement = spec.placement(&namespace, interner);
        let ready = each(&status.conditions).find(|condition| &*condition.r#type == "Ready");
        Pod {
            namespace,
            name,
            origin: crate::cluster::Origin::default(),
            node_name: non_empty(&spec.node_name).map(|name| interner.text(name)),
            labels: metadata.labels(interner),
            annotations: metadata.annotations(interner),
            owners: metadata.owners(interner),
            is_finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            is_pending: status.phase.as_deref() == Some("Pending"),
            is_critical: matches!(
                spec.priority_class_name.as_deref(),
                Some("system-cluster-critical" | "system-node-critical")
            ),
            grace: spec.termination_grace_period_seconds.map(grace_seconds),
            deletion_grace: metadata.deletion_grace_period_seconds.map(grace_seconds),
            is_gated: each(&spec.scheduling_gates).len() > 0,
            ready: ready.and_then(|ready| ready.status?.0),
            started_at: time(status.start_time),
            deleted_at: time(metadata.deletion_timestamp),
            priority: spec.priority.unwrap_or(0),
            requests: spec.requests(&status, interner),
            placement: interner.placement(placement),
            fields,
        }
    }
}

/// The API server turns a negative period into 1 s. One of over 136 years is as good as that.
fn grace_seconds(given: i64) -> u32 {
    if given < 0 { 1 } else { given.try_into().unwrap_or(u32::MAX) }
}

impl Spec<'_> {
    /// As the scheduler counts: the containers and sidecars, or more if an init container needs
    /// more beside the sidecars before it; the pod's own requests in place of those; the overhead.
    fn requests(&self, status: &PodStatus<'_>, interner: &mut Interner) -> Resources {
        let (mut total, mut starting) = (Resources::default(), Resources::default());
        for container in each(&self.init_containers) {
            if container.restart_policy.as_deref() == Some("Always") {
                total.add(&container.requests_in_force(&status.init_container_statuses, interner));
            } else {
                let mut needed = container.requests(interner);
                needed.add(&total);
                starting.raise_to(&needed);
            }
        }
        for container in each(&self.containers) {
            total.add(&container.requests_in_force(&status.container_statuses, interner));
        }
        total.raise_to(&starting);
        if let Some(own) = &self.resources {
            overlay(&mut total, &own.requests, interner);
        }
        total.add(&resources(&self.overhead, interner));
        total.pods = 1;
        total
    }

    fn placement(&self, namespace: &Text, interner: &mut Interner) -> Placement {
        let no_affinity = Affinity::default();
        let affinity = self.affinity.as_ref().unwrap_or(&no_affinity);
        let anti_affinity = affinity.anti_affinity(namespace, interner);
        let containers = each(&self.containers).chain(each(&self.init_containers));
        let binds_host_port = (containers.flat_map(|container| each(&container.ports)))
            .any(|port| self.host_network == Some(true) || port.host_port.unwrap_or(0) != 0);
        let spreads = each(&self.topology_spread_constraints)
            .any(|spread| spread.when_unsatisfiable.as_deref() != Some("ScheduleAnyway"));
        let claims_volume = each(&self.volumes)
            .any(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some());
        let unchecked = [
            (binds_host_port, Constraint::HostPort),
            (affinity.has_pod_affinity(), Constraint::PodAffinity),
            (!anti_affinity.is_empty(), Constraint::PodAntiAffinity),
            (spreads, Constraint::TopologySpread),
            (claims_volume, Constraint::VolumeClaim),
            (each(&self.resource_claims).len() > 0, Constraint::ResourceClaim),
        ];
        Placement {
            tolerations: each(&self.tolerations).map(|each| each.convert(interner)).collect(),
            node_selector: equalities(&self.node_selector, interner),
            node_affinity: affinity.node_terms(interner),
            anti_affinity,
            unchecked: unchecked
                .into_iter()
                .find_map(|(has, constraint)| has.then_some(constraint)),
        }
    }
}

impl Container<'_> {
    /// A limit stands in for a missing request, as the API server fills it in.
    fn requests(&self, interner: &mut Interner) -> Resources {
        let mut requests = Resources::default();
        if let Some(given) = &self.resources {
            overlay(&mut requests, &given.limits, interner);
            overlay(&mut requests, &given.requests, interner);
        }
        requests
    }

    /// While it is resized in place, a container holds the larger of its old and new requests.
    fn requests_in_force(
        &self,
        statuses: &Option<Vec<Self>>,
        interner: &mut Interner,
    ) -> Resources {
        let mut requests = self.requests(interner);
        let status = each(statuses).find(|status| status.name.as_deref() == self.name.as_deref());
        if let Some(running) = status.and_then(|status| status.resources.as_ref()) {
            requests.raise_to(&resources(&running.requests, interner));
        }
        requests
    }
}
