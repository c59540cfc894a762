//! Finds mortise's own controller in a live cluster. The Gate names its namespace.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::core::DynamicObject;
use kube::{Client, Resource, ResourceExt};
use mortise_engine::cluster::PolicyKind;
use mortise_engine::cluster::{ControllerPod, Gate, Installation, Kind, Text};
use mortise_engine::time::{Duration, Time};

use super::ServerClock;
use super::pager::Pager;

const CHART_LABELS: &str = "app.kubernetes.io/name=mortise,app.kubernetes.io/component=controller";

/// Returns the namespace whose Lease and history count, and the installation in it.
///
/// `named` is the namespace that the user gave, which counts only if the Gate names none. The
/// installation is `None` where the user may not list the Gate or the Lease.
pub(crate) async fn find_installation(
    client: &Client,
    clock: &ServerClock,
    named: Option<&str>,
) -> kube::Result<(Option<Text>, Option<Installation>)> {
    let path = mortise_engine::input::Resource::path_of(Kind::Gate);
    let gates = list_if_allowed::<DynamicObject>(client, path, ListParams::default()).await?;
    if gates.is_none() && named.is_none() && is_gate_served(client).await {
        return Ok((None, None));
    }
    let of_gate = gates.iter().flatten().find_map(|gate| gate.data["spec"]["namespace"].as_str());
    let namespace = of_gate.or(named);
    let found = look_in(client, clock, namespace).await?.map(|found| Installation {
        namespace: of_gate.map(Text::from).or(found.namespace),
        looked_in: named.map(Text::from),
        elsewhere: of_gate.filter(|own| named != Some(own)).map(Text::from),
        ..found
    });
    Ok((namespace.map(Text::from), found))
}

/// Whether the Gate's CRD is installed. A 403 on a list does not tell, since the server checks
/// permissions first, but anyone may ask which resources a group has.
pub(crate) async fn is_gate_served(client: &Client) -> bool {
    serves(client, "gates").await
}

pub(crate) async fn is_served(client: &Client, kind: PolicyKind) -> bool {
    serves(client, kind.plural()).await
}

/// If that cannot be told, the resource is taken to be served.
async fn serves(client: &Client, plural: &str) -> bool {
    match client.list_api_group_resources(&format!("{}/v1", Gate::GROUP)).await {
        Ok(served) => served.resources.iter().any(|resource| resource.name == plural),
        Err(error) => !matches!(error, kube::Error::Api(status) if status.code == 404),
    }
}

/// With no namespace, no Lease counts. An observer writes no Gate, so its Pods may be in any.
async fn look_in(
    client: &Client,
    clock: &ServerClock,
    namespace: Option<&str>,
) -> kube::Result<Option<Installation>> {
    let mut lease = None;
    if namespace.is_some() {
        let named = ListParams::default().fields(&format!("metadata.name={}", Installation::LEASE));
        let leases =
            list_if_allowed::<Lease>(client, Lease::url_path(&(), namespace), named).await?;
        let Some(mut leases) = leases else { return Ok(None) };
        lease = leases.pop();
    }
    let labelled = ListParams::default().labels(CHART_LABELS);
    let pods = list_if_allowed::<Pod>(client, Pod::url_path(&(), namespace), labelled).await?;
    let staying =
        pods.into_iter().flatten().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let (mut pods, unready): (Vec<_>, Vec<_>) = staying.partition(is_ready);

    let leader = lease.as_ref().and_then(|lease| leader_of(lease, clock.now()));
    let of_lease = lease.as_ref().and_then(ResourceExt::namespace);
    let namespace = of_lease.or(pods.first().and_then(ResourceExt::namespace));
    pods.retain(|pod| pod.namespace() == namespace);
    // The leader's Pod comes first. A holder's identity starts with the name of its Pod.
    pods.sort_by_key(|pod| {
        leader.is_none_or(|name| !name.starts_with(&format!("{}_", pod.name_any())))
    });
    let annotation = |key| lease.as_ref()?.annotations().get(key);
    let is_released = |lease: &Lease| lease.annotations().contains_key(Installation::RELEASED_BY);
    Ok(Some(Installation {
        namespace: namespace.map(Into::into),
        leader: leader.map(Into::into),
        renewed_at: lease.as_ref().and_then(renewed_at),
        watched_until: annotation(Installation::WATCHED_UNTIL).and_then(|time| time.parse().ok()),
        problem: if leader.is_some() { annotation(Installation::PROBLEM).cloned() } else { None },
        was_released: leader.is_none() && lease.as_ref().is_some_and(is_released),
        pods: pods.iter().map(compact).collect(),
        unready_pods: unready.len(),
        ..Installation::default()
    }))
}

/// Returns `None` if listing is forbidden, or the server has no such resource.
async fn list_if_allowed<K: serde::de::DeserializeOwned>(
    client: &Client,
    path: String,
    parameters: ListParams,
) -> kube::Result<Option<Vec<K>>> {
    match Pager::new(client, path, parameters).all_items().await {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
        items => items.map(Some),
    }
}

fn renewed_at(lease: &Lease) -> Option<Time> {
    Time::from_timestamp(lease.spec.as_ref()?.renew_time.as_ref()?.0.as_second(), 0)
}

/// The Lease's holder, if that is a controller and keeps renewing the Lease.
fn leader_of(lease: &Lease, now: Time) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let holder = spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())?;
    let is_current =
        now - renewed_at(lease)? <= Duration::seconds(spec.lease_duration_seconds?.into());
    let has_released = Some(holder) == lease.annotations().get(Installation::RELEASED_BY);
    if is_current && !has_released { Some(holder) } else { None }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn compact(pod: &Pod) -> ControllerPod {
    let containers = || {
        pod.spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .filter(|container| container.name == "mortise")
    };
    let mut arguments = containers().flat_map(|container| container.args.iter().flatten());
    let mut ports = containers().flat_map(|container| container.ports.iter().flatten());
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    ControllerPod {
        name: pod.name_any().into(),
        is_observer: !arguments.any(|argument| argument == "--enforce"),
        port: ports
            .find(|port| port.name.as_deref() == Some("http"))
            .map(|port| port.container_port),
        config_map: volumes
            .find(|volume| volume.name == "config")
            .and_then(|volume| Some(volume.config_map.as_ref()?.name.as_str().into())),
    }
}
