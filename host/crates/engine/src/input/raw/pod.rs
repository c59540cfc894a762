//! Pods.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::metadata::Metadata;
use super::placement::{Affinity, RawSpread, RawToleration, equalities};
use super::quantity::{ResourceMap, overlay, resources};
use super::replica;
use super::scalars::{Status, Str, StringMap, Timestamp, elements, non_empty, time};
use crate::cluster::preparation::OptedIn;
use crate::cluster::{
    Constraint, FieldValues, HostPort, Labels, Ownership, Placement, Pod, PodGroupIndex,
    Preference, Resources, Text,
};
use crate::input::interner::Interner;
use std::sync::Arc;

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
    topology_spread_constraints: Option<Vec<RawSpread<'a>>>,
    volumes: Option<Vec<Volume<'a>>>,
    resource_claims: Option<Vec<IgnoredAny>>,
    scheduling_gates: Option<Vec<IgnoredAny>>,
}

/// A container's spec or its status, which have these fields in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Container<'a> {
    name: Option<Str<'a>>,
    image: Option<Str<'a>>,
    resources: Option<Requirements<'a>>,
    restart_policy: Option<Str<'a>>,
    ports: Option<Vec<Port<'a>>>,
    state: Option<ContainerState<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct ContainerState<'a> {
    waiting: Option<Waiting<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Waiting<'a> {
    reason: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Requirements<'a> {
    requests: ResourceMap<'a>,
    limits: ResourceMap<'a>,
    claims: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Port<'a> {
    container_port: Option<i64>,
    host_port: Option<i64>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Str<'a>>,
    protocol: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Volume<'a> {
    persistent_volume_claim: Option<ClaimName<'a>>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct ClaimName<'a> {
    claim_name: Option<Str<'a>>,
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
    /// The time stays text, since it is parsed for few pods.
    #[serde(rename = "lastTransitionTime")]
    since: Option<Str<'a>>,
    message: Option<Str<'a>>,
}

impl PodStatus<'_> {
    fn why_unready(&self) -> Option<&str> {
        let scheduled =
            elements(&self.conditions).find(|condition| &*condition.r#type == "PodScheduled");
        let mut containers =
            elements(&self.init_container_statuses).chain(elements(&self.container_statuses));
        let waiting = || {
            containers.find_map(|container| {
                non_empty(&container.state.as_ref()?.waiting.as_ref()?.reason)
            })
        };
        scheduled.and_then(|condition| non_empty(&condition.message)).or_else(waiting)
    }
}

impl RawPod<'_> {
    pub(super) fn may_be_karpenter(&self) -> bool {
        let mut images =
            elements(&self.spec.containers).filter_map(|container| container.image.as_deref());
        self.metadata.has_label(replica::LABEL) || images.any(replica::is_karpenters_image)
    }

    /// `whole` is the object as JSON, if it may be Karpenter's.
    pub(super) fn convert(
        self,
        name: Text,
        whole: &serde_json::Value,
        fields: FieldValues,
        interner: &mut Interner,
    ) -> Pod {
        let may_be_karpenter = self.may_be_karpenter();
        let Self { metadata, spec, status } = self;
        let status = status.unwrap_or_default();
        let namespace = metadata.namespace(interner);
        let labels = metadata.labels(interner);
        let placement = spec.placement(&namespace, &labels, interner);
        let owners = metadata.owners(interner);
        let claims =
            elements(&spec.volumes).filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let ready = elements(&status.conditions).find(|condition| &*condition.r#type == "Ready");
        let since = || {
            let changed = ready.and_then(|ready| ready.since.as_ref()?.parse().ok());
            changed.or(time(status.start_time.or(metadata.creation_timestamp)))
        };
        let ready = ready.and_then(|ready| ready.status?.0);
        let annotations = metadata.annotations(interner);
        let mut opted_in = None;
        if OptedIn::applies(&labels, &annotations) {
            let ready_since = if ready == Some(true) { since() } else { None };
            opted_in =
                Some(Box::new(OptedIn { ready_since, owner_uid: metadata.first_owner_uid() }));
        }
        let replica = if may_be_karpenter {
            replica::of_pod(format!("{namespace}/{name}").into(), whole)
        } else {
            None
        };
        Pod {
            replica: replica.map(Into::into),
            namespace,
            name,
            origin: crate::cluster::Origin::default(),
            node_name: non_empty(&spec.node_name).map(|name| interner.text(name)),
            labels,
            volume_claims: claims
                .map(|claim| claim.claim_name.as_deref().unwrap_or_default().into())
                .collect(),
            annotations,
            opted_in,
            ownership: Ownership::of(&owners),
            owners,
            pod_group: PodGroupIndex::new(0),
            is_finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            has_succeeded: status.phase.as_deref() == Some("Succeeded"),
            is_pending: status.phase.as_deref() == Some("Pending"),
            is_critical: matches!(
                spec.priority_class_name.as_deref(),
                Some("system-cluster-critical" | "system-node-critical")
            ),
            grace: spec.termination_grace_period_seconds.map(grace_seconds),
            deletion_grace: metadata.deletion_grace_period_seconds.map(grace_seconds),
            is_gated: elements(&spec.scheduling_gates).len() > 0,
            ready,
            unready_since: if ready == Some(true) { None } else { since() },
            why_unready: if ready == Some(true) {
                None
            } else {
                status.why_unready().map(|why| Arc::new(why.into()))
            },
            created_at: time(metadata.creation_timestamp)
                .map_or(0, |created| created.timestamp().try_into().unwrap_or(0)),
            started_at: time(status.start_time),
            deleted_at: time(metadata.deletion_timestamp),
            priority: spec.priority.unwrap_or(0),
            requests: spec.requests(&status, interner),
            placement: interner.placement(placement),
            fields,
        }
    }
}

/// What the pods of a template request, and where they may run.
pub(super) fn of_template(
    spec: &serde_json::Value,
    namespace: &Text,
    interner: &mut Interner,
) -> Result<(Resources, Placement), serde_json::Error> {
    let spec = Spec::deserialize(spec)?;
    let requests = spec.requests(&PodStatus::default(), interner);
    Ok((requests, spec.placement(namespace, &Labels::default(), interner)))
}

/// The API server turns a negative period into 1 s. A period of over 136 years is cut to that.
fn grace_seconds(given: i64) -> u32 {
    if given < 0 { 1 } else { given.try_into().unwrap_or(u32::MAX) }
}

impl Spec<'_> {
    /// Adds up the requests as kube-scheduler does.
    ///
    /// A pod needs the sum of its containers and sidecars, or more if an init container needs more
    /// together with the sidecars that start before it. The pod's own requests replace that amount,
    /// and the overhead is added last.
    fn requests(&self, status: &PodStatus<'_>, interner: &mut Interner) -> Resources {
        let mut total = Resources::default();
        let mut starting = Resources::default();
        for container in elements(&self.init_containers) {
            if container.restart_policy.as_deref() == Some("Always") {
                total.add(&container.requests_in_force(&status.init_container_statuses, interner));
            } else {
                let mut needed = container.requests(interner);
                needed.add(&total);
                starting.raise_to(&needed);
            }
        }
        for container in elements(&self.containers) {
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

    fn placement(&self, namespace: &Text, labels: &Labels, interner: &mut Interner) -> Placement {
        let no_affinity = Affinity::default();
        let given = self.affinity.as_ref().unwrap_or(&no_affinity);
        let containers = elements(&self.containers).chain(elements(&self.init_containers));
        let uses_resource_claim = (containers.filter_map(|container| container.resources.as_ref()))
            .any(|resources| elements(&resources.claims).len() > 0);
        let unchecked = if uses_resource_claim || elements(&self.resource_claims).len() > 0 {
            Some(Constraint::ResourceClaim)
        } else if given.selects_namespaces(interner) {
            Some(Constraint::PodAffinity)
        } else if elements(&self.volumes).any(|volume| volume.ephemeral.is_some()) {
            Some(Constraint::VolumeClaim)
        } else {
            None
        };
        let (soft, hard): (Vec<_>, Vec<_>) =
            elements(&self.topology_spread_constraints).partition(|spread| spread.is_soft());
        let mut preferences = given.preferences(namespace, interner);
        preferences.extend(
            soft.iter()
                .map(|spread| Preference::Spread(spread.convert(namespace, labels, interner))),
        );
        Placement {
            preferences,
            tolerations: elements(&self.tolerations)
                .map(|toleration| toleration.convert(interner))
                .collect(),
            node_selector: equalities(&self.node_selector, interner),
            node_affinity: given.node_terms(interner),
            affinity: given.pod_affinity(namespace, interner),
            anti_affinity: given.pod_anti_affinity(namespace, interner),
            spread: hard.iter().map(|spread| spread.convert(namespace, labels, interner)).collect(),
            host_ports: self.host_ports(interner),
            uses_resource_claim,
            unchecked,
        }
    }

    /// On the host's network, every port of a container is a host port.
    fn host_ports(&self, interner: &mut Interner) -> Vec<HostPort> {
        let ports = elements(&self.containers)
            .chain(elements(&self.init_containers))
            .flat_map(|container| elements(&container.ports));
        let bound = ports.filter_map(|given| {
            let port = match given.host_port {
                Some(port) if port > 0 => port,
                _ if self.host_network == Some(true) => given.container_port?,
                _ => return None,
            };
            let address = non_empty(&given.host_ip)
                .filter(|address| !["0.0.0.0", "::"].contains(address))
                .map(|address| interner.text(address));
            Some(HostPort {
                address,
                protocol: interner.text(non_empty(&given.protocol).unwrap_or("TCP")),
                port,
            })
        });
        bound.collect()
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
        let status =
            elements(statuses).find(|status| status.name.as_deref() == self.name.as_deref());
        if let Some(running) = status.and_then(|status| status.resources.as_ref()) {
            requests.raise_to(&resources(&running.requests, interner));
        }
        requests
    }
}
