//! Finds mortise's own controller in a live cluster. The Gate names its namespace.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectList};
use kube::core::{DynamicObject, Request};
use kube::{Client, Resource, ResourceExt};

use super::ServerClock;
use crate::cluster::{ControllerPod, Gate, Installation, Kind, Text};
use crate::time::{Duration, Time};

const CHART_LABELS: &str = "app.kubernetes.io/name=mortise,app.kubernetes.io/component=controller";

/// Returns the namespace whose Lease and history count, and what is there. `named` is the user's,
/// which counts only if the Gate names none. The second is `None` where that may not be looked at.
pub(crate) async fn find_installation(
    client: &Client,
    clock: &ServerClock,
    named: Option<&str>,
) -> kube::Result<(Option<Text>, Option<Installation>)> {
    let path = crate::input::Resource::path_of(Kind::Gate);
    let gates = list::<DynamicObject>(client, path, &ListParams::default()).await?;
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

/// A server checks permissions before it looks for a resource, but anyone may ask for its groups.
pub(crate) async fn is_gate_served(client: &Client) -> bool {
    let resources = client.list_api_group_resources(&format!("{}/v1", Gate::GROUP)).await;
    !matches!(resources, Err(kube::Error::Api(status)) if status.code == 404)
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
        let leases = list::<Lease>(client, Lease::url_path(&(), namespace), &named).await?;
        let Some(mut leases) = leases else { return Ok(None) };
        lease = leases.pop();
    }
    let labelled = ListParams::default().labels(CHART_LABELS);
    let pods = list::<Pod>(client, Pod::url_path(&(), namespace), &labelled).await?;
    let staying =
        pods.into_iter().flatten().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let (mut pods, unready): (Vec<_>, Vec<_>) = staying.partition(is_ready);

    let leader = lease.as_ref().and_then(|lease| leader_of(lease, clock.now()));
    let of_lease = lease.as_ref().and_then(ResourceExt::namespace);
    let namespace = of_lease.or(pods.first().and_then(ResourceExt::namespace));
    pods.retain(|pod| pod.namespace() == namespace);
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
        problem: annotation(Installation::PROBLEM).filter(|_| leader.is_some()).cloned(),
        was_released: leader.is_none() && lease.as_ref().is_some_and(is_released),
        pods: pods.iter().map(compact).collect(),
        unready_pods: unready.len(),
        ..Installation::default()
    }))
}

/// `None` if that is not allowed, or there is no such resource.
async fn list<K: Clone + serde::de::DeserializeOwned>(
    client: &Client,
    path: String,
    parameters: &ListParams,
) -> kube::Result<Option<Vec<K>>> {
    let request = Request::new(path).list(parameters);
    match client.request::<ObjectList<K>>(request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
        list => Ok(Some(list?.items)),
    }
}

fn renewed_at(lease: &Lease) -> Option<Time> {
    Time::from_timestamp(lease.spec.as_ref()?.renew_time.as_ref()?.0.as_second(), 0)
}

/// Its holder, if that is a controller and keeps renewing it.
fn leader_of(lease: &Lease, now: Time) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let holder = spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())?;
    let is_current =
        now - renewed_at(lease)? <= Duration::seconds(spec.lease_duration_seconds?.into());
    (is_current && Some(holder) != lease.annotations().get(Installation::RELEASED_BY))
        .then_some(holder)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|each| each.type_ == "Ready" && each.status == "True")
}

fn compact(pod: &Pod) -> ControllerPod {
    let containers =
        || pod.spec.iter().flat_map(|spec| &spec.containers).filter(|each| each.name == "mortise");
    let mut arguments = containers().flat_map(|each| each.args.iter().flatten());
    let mut ports = containers().flat_map(|each| each.ports.iter().flatten());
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
