//! Loads the config that a cluster's controller runs with. Whatever that config names, nothing is
//! fetched or read on this machine: facts and plugins come from the controller, or are unknown.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use mortise_engine::cluster::{Catalog, ControllerPod, Fact, FactSource, Installation};
use mortise_engine::input::{parse_catalog, thaw};
use mortise_reconciler::failure::ApiError;

use super::{Session, config_map, note_of};
use crate::config::Config;
use crate::controller::shell::access::{self, State};
use crate::controller::shell::api::{Api, error_of_reply, within};
use crate::live::Connection;
use crate::planner::Planner;

/// The API server waits half a minute for a pod that a network policy shields.
const STATE_TIMEOUT: Duration = Duration::from_secs(8);
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns a planner with the controller's config. With `only_enforced`, it returns `None` unless
/// a controller is enforcing.
///
/// # Errors
/// If no controller is found, or its config cannot be read or loaded.
pub fn controller_config(
    connection: &Connection,
    cache: Option<PathBuf>,
    only_enforced: bool,
) -> Result<Option<Planner>> {
    let (fetched, _) = Session::run(connection, &|_| (), async |session| {
        let found = session.find_controller().await?.context(Installation::UNKNOWN)?;
        if only_enforced && found.leader.is_none() {
            return Ok(None);
        }
        fetch(&session.api, &found).await.map(Some)
    })?;
    let Some((config, state, catalog)) = fetched else { return Ok(None) };

    let mut planner = Planner::new(&cache.into_iter().fold(config, Config::with_cache))?;
    planner.loaded.catalog = catalog;
    planner.loaded.settings.karpenter.flag =
        state.karpenter_version.and_then(|text| text.parse().ok());
    // Every source gets a value or a failure, so none is ever asked.
    let supply = |source: &Arc<FactSource>| match state
        .facts
        .iter()
        .flatten()
        .find(|fact| fact.name() == &*source.name)
    {
        Some(frozen) => thaw(source, &[frozen]),
        None => Fact::failed(source, "only the controller may fetch it"),
    };
    planner.supplied_facts = planner.loaded.settings.facts.iter().map(supply).collect();
    Ok(Some(planner))
}

/// Returns the history that an observing controller keeps in memory, as the JSON of a ConfigMap. It is
/// `None` unless a controller observes and none enforces.
///
/// # Errors
/// If that controller cannot be asked.
pub fn observed_history(connection: &Connection) -> Result<Option<Vec<u8>>> {
    let work = async |session: &mut Session| {
        let Some(found) = session
            .find_controller()
            .await?
            .filter(|found| found.leader.is_none() && !found.pods.is_empty())
        else {
            return Ok(None);
        };
        let (route, _) = Route::open(&session.api, found.pods.first()).await?;
        Ok(Some(route.get(access::HISTORY, STATE_TIMEOUT).await?))
    };
    Ok(Session::run(connection, &|_| (), work)?.0)
}

async fn fetch(api: &Api, found: &Installation) -> Result<(Config, State, Option<Arc<Catalog>>)> {
    if found.namespace.is_none() {
        bail!(
            "the cluster shows no controller of mortise, so there is no config to take from it\nif it runs, name its namespace with -n"
        );
    }
    let reached = Route::open(api, found.pods.first()).await;
    let (route, state) = match reached {
        Ok((route, state)) => (Ok(route), state),
        Err(cause) => {
            (Err(format!("the controller cannot be asked: {cause}")), published(api, found).await?)
        }
    };
    let mut config = Config::parse("the controller's config", &state.config, "/config")?;
    // The path is one of the controller's machine.
    config.catalog = None;
    let mut catalog = None;
    if let Ok(route) = &route
        && state.has_catalog
    {
        let bytes = route.get(access::CATALOG, PLUGIN_TIMEOUT).await;
        let bytes = bytes.context("the controller has not handed over its catalog")?;
        catalog = Some(parse_catalog("the controller's catalog", &bytes)?);
    }
    let mut plugins = HashMap::default();
    for plugin_index in config.plugins_from_outside() {
        let bytes = match &route {
            Ok(route) => {
                let path = format!("{}{plugin_index}", access::PLUGINS);
                route.get(&path, PLUGIN_TIMEOUT).await.map_err(|error| error.to_string())
            }
            Err(cause) => Err(cause.clone()),
        };
        plugins.insert(plugin_index, bytes);
    }
    let has_facts =
        state.facts.as_ref().map(drop).ok_or("the controller has not read them yet".into());
    config.supply(
        |plugin_index| plugins.remove(&plugin_index).unwrap_or(Ok(Vec::new())),
        route.and(has_facts),
    );
    Ok((config, state, catalog))
}

/// Returns the config that a leader has left beside its history, or else the one that the chart has
/// deployed.
async fn published(api: &Api, found: &Installation) -> Result<State> {
    let deployed = found.pods.first().and_then(|pod| pod.config_map.as_deref());
    if found.leader.is_some() || deployed.is_none() {
        let note = note_of(api, found).await?.unwrap_or_default();
        if let Some(config) = note.config {
            return Ok(State {
                config,
                karpenter_version: note.karpenter_version,
                facts: None,
                has_catalog: false,
            });
        }
    }
    let name = deployed.with_context(|| {
        format!("the controller in the namespace {} has not published its config; it may still be starting", api.namespace)
    })?;
    let config_map = config_map(api, name).await?.unwrap_or_default();
    let config = config_map["data"]["mortise.yaml"]
        .as_str()
        .with_context(|| format!("the ConfigMap {name} has no mortise.yaml"))?;
    Ok(State { config: config.into(), karpenter_version: None, facts: None, has_catalog: false })
}

/// Why the controller cannot be asked.
#[derive(Debug, thiserror::Error)]
enum RouteError {
    #[error("no Pod of it is ready")]
    NoPod,
    #[error("there is no Secret {}", access::SECRET)]
    NoSecret,
    #[error(transparent)]
    Request(#[from] ApiError),
    #[error("its answer cannot be read: {0}")]
    Decode(serde_json::Error),
}

/// The way to a controller's pod, through the API server's proxy.
struct Route<'a> {
    api: &'a Api,
    start: String,
    key: String,
}

impl<'a> Route<'a> {
    async fn open(api: &'a Api, pod: Option<&ControllerPod>) -> Result<(Self, State), RouteError> {
        let (name, port) =
            pod.and_then(|pod| Some((&pod.name, pod.port?))).ok_or(RouteError::NoPod)?;
        let secret = api.get("secrets", access::SECRET).await?;
        let key = secret.as_ref().and_then(|secret| secret["metadata"]["uid"].as_str());
        let key = key.ok_or(RouteError::NoSecret)?.into();
        let start = format!(
            "/api/v1/namespaces/{}/pods/{name}:{port}/proxy{}",
            api.namespace,
            access::PREFIX
        );
        let route = Self { api, start, key };
        let state = serde_json::from_slice(&route.get(access::STATE, STATE_TIMEOUT).await?);
        Ok((route, state.map_err(RouteError::Decode)?))
    }

    async fn get(&self, path: &str, limit: Duration) -> Result<Vec<u8>, ApiError> {
        let request =
            hyper::Request::get(format!("{}{path}", self.start)).header(access::HEADER, &self.key);
        let request = request.body(Vec::new().into()).map_err(ApiError::other)?;
        let exchange = async {
            let response = self.api.client.send(request).await?;
            Ok((response.status(), response.into_body().collect_bytes().await?))
        };
        match within(limit, exchange).await? {
            (status, body) if status.is_success() => Ok(body.into()),
            (status, body) => Err(error_of_reply(status.as_u16(), &body)),
        }
    }
}
