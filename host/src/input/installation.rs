//! Finds mortise's own controller in a live cluster, by its Lease and its Pods.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectList};
use kube::core::Request;
use kube::{Client, Resource, ResourceExt};

use crate::cluster::{ControllerPod, Installation};
use crate::time::{Duration, Time};

const CHART_LABELS: &str = "app.kubernetes.io/name=mortise,app.kubernetes.io/component=controller";

/// Without a namespace it looks in all. `None` if the Lease may not be listed, or controllers
/// run in several.
pub(crate) async fn find_installation(
    client: &Client,
    namespace: Option<&str>,
) -> kube::Result<Option<Installation>> {
    let mut found = look_in(client, namespace).await?;
    if let Some(found) = &mut found
        && namespace.is_some()
        && found.namespace.is_none()
    {
        let anywhere = look_in(client, None).await?.filter(|other| other.leader.is_some());
        found.leader_elsewhere = anywhere.and_then(|other| other.namespace);
    }
    Ok(found)
}

async fn look_in(client: &Client, namespace: Option<&str>) -> kube::Result<Option<Installation>> {
    let looked_in = namespace.map(Into::into);
    let named = ListParams::default().fields(&format!("metadata.name={}", Installation::LEASE));
    let Some(leases) = list::<Lease>(client, namespace, &named).await? else { return Ok(None) };
    let labelled = ListParams::default().labels(CHART_LABELS);
    let pods = list::<Pod>(client, namespace, &labelled).await?.unwrap_or_default();
    let staying = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let (mut pods, unready): (Vec<_>, Vec<_>) = staying.partition(is_ready);

    let now = if leases.is_empty() { Time::UNIX_EPOCH } else { server_time(client).await? };
    let led: Vec<_> =
        leases.iter().filter_map(|lease| Some((lease, leader_of(lease, now)?))).collect();
    let (lease, leader) = match led[..] {
        [] => (leases.iter().max_by_key(|lease| renewed_at(lease)), None),
        [(lease, leader)] => (Some(lease), Some(leader)),
        _ => return Ok(None),
    };
    let of_lease = lease.and_then(ResourceExt::namespace);
    let of_pods = pods.first().and_then(ResourceExt::namespace);
    let namespace = if leader.is_some() { of_lease } else { of_pods.or(of_lease) };
    pods.retain(|pod| pod.namespace() == namespace);
    pods.sort_by_key(|pod| {
        leader.is_none_or(|name| !name.starts_with(&format!("{}_", pod.name_any())))
    });
    Ok(Some(Installation {
        namespace: namespace.map(Into::into),
        leader: leader.map(Into::into),
        renewed_at: lease.and_then(renewed_at),
        was_released: leader.is_none()
            && lease
                .is_some_and(|lease| lease.annotations().contains_key(Installation::RELEASED_BY)),
        pods: pods.iter().map(compact).collect(),
        unready_pods: unready.len(),
        looked_in,
        leader_elsewhere: None,
    }))
}

/// `None` if that is not allowed.
async fn list<K>(
    client: &Client,
    namespace: Option<&str>,
    parameters: &ListParams,
) -> kube::Result<Option<Vec<K>>>
where
    K: Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned,
{
    let request = Request::new(K::url_path(&(), namespace)).list(parameters);
    match client.request::<ObjectList<K>>(request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
        list => Ok(Some(list?.items)),
    }
}

/// A laptop's clock may be off by more than a Lease lasts.
async fn server_time(client: &Client) -> kube::Result<Time> {
    let request = Request::new("").get("version", &Default::default());
    let response = client.send(request.map_err(kube::Error::BuildRequest)?.map(Into::into)).await?;
    let date = response.headers().get("date").and_then(|date| date.to_str().ok());
    let stated = date.and_then(|date| chrono::DateTime::parse_from_rfc2822(date).ok());
    Ok(stated.map_or_else(chrono::Utc::now, |time| time.to_utc()))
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
