//! Hands the config in force, its facts and its plugins to `--controller-config`, and the history to `history`.
//!
//! Requests come through the API server's pod proxy, but any pod can reach the port too. So each
//! must show the UID of a Secret, which only those know whom the API server lets read it. Unlike
//! data in that Secret, the UID needs no write by an observer, and is the same at each render of the chart.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use mortise_engine::cluster::Fact;
use mortise_engine::cluster::Packed;
use mortise_engine::cluster::Record;
use mortise_engine::input::{CatalogDocument, FrozenFact};
use mortise_engine::text::sha256;
use mortise_engine::time::Time;
use serde::{Deserialize, Serialize};

use super::api::Api;
use crate::config::Config;
use crate::planner::Planner;

pub(super) const SECRET: &str = "mortise-access";
pub(super) const HEADER: &str = "x-mortise-access";
pub(super) const PREFIX: &str = "/access/";
pub(super) const STATE: &str = "state";
pub(super) const CATALOG: &str = "catalog";
pub(super) const HISTORY: &str = "history";
/// The plugin's index in the config follows this prefix.
pub(super) const PLUGINS: &str = "plugins/";

/// The Secret is read at most this often, so that strangers cannot make us flood the API server.
const SECRET_KEPT_FOR: Duration = Duration::from_secs(10);

/// The body of the path [`STATE`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    pub(super) config: String,
    pub(super) karpenter_version: Option<String>,
    /// The facts are `None` unless this replica has planned with that config.
    pub(super) facts: Option<Vec<FrozenFact>>,
    /// Whether the controller has a catalog from a file.
    #[serde(default)]
    pub(super) has_catalog: bool,
}

/// The config that the controller runs with, and the facts of its last plan.
#[derive(Default)]
pub(super) struct InForce(Mutex<Shared>);

#[derive(Default, Clone)]
struct Shared {
    config: Config,
    planner: Planner,
    facts: Vec<Fact>,
    record: Option<Arc<Record>>,
}

/// Why a request that showed the right key gets nothing.
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("there is no such path")]
    NoSuchPath,
    #[error(transparent)]
    Encode(#[from] serde_json::Error),
    #[error(transparent)]
    FetchPlugin(Box<dyn std::error::Error + Send + Sync>),
    #[error("its source no longer has the plugin that is in force")]
    PluginChanged,
    #[error(transparent)]
    Panicked(#[from] tokio::task::JoinError),
}

impl InForce {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_config(&self, config: Config, planner: Planner) {
        let mut shared = self.lock();
        shared.config = config;
        shared.planner = planner;
    }

    pub(super) fn note_facts(&self, facts: &[Fact]) {
        self.lock().facts = facts.into();
    }

    pub(super) fn note_record(&self, record: Arc<Record>) {
        self.lock().record = Some(record);
    }

    /// Returns the body for a path. This blocks, since a plugin is read from its source again.
    fn read(&self, path: &str, now: Time) -> Result<Vec<u8>, ReadError> {
        let Shared { config, planner, facts, record } = self.lock().clone();
        if path == HISTORY
            && let Some(record) = record
        {
            let metadata = serde_json::json!({"name": Record::CONFIG_MAP});
            let mut config_map =
                serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            let packed = Packed::default();
            packed.write(&record, packed.rest_of(&record), &mut config_map);
            return Ok(serde_json::to_vec(&config_map)?);
        }
        let loaded = &planner.loaded;
        if path == STATE {
            // After a reload, the facts are those of the old config until the next plan.
            let is_current = facts.iter().map(|fact| &fact.source).eq(&loaded.facts);
            let frozen = facts.iter().map(|fact| FrozenFact::of(fact, now));
            let state = State {
                config: loaded.shareable_config().into(),
                karpenter_version: loaded.settings.karpenter.flag.map(|flag| flag.to_string()),
                facts: if is_current { Some(frozen.collect()) } else { None },
                has_catalog: loaded.catalog.is_some(),
            };
            return Ok(serde_json::to_vec(&state)?);
        }
        if path == CATALOG
            && let Some(catalog) = &loaded.catalog
        {
            return Ok(serde_json::to_vec(&CatalogDocument::of(catalog))?);
        }
        let plugin_index = path.strip_prefix(PLUGINS).and_then(|number| number.parse().ok());
        let plugin_index = plugin_index.ok_or(ReadError::NoSuchPath)?;
        let bytes = config
            .plugin_bytes(plugin_index)
            .map_err(|error| ReadError::FetchPlugin(error.into()))?;
        let digest = loaded.plugins.get(plugin_index).and_then(|plugin| plugin.digest.as_ref());
        if digest != Some(&sha256(&bytes)) {
            return Err(ReadError::PluginChanged);
        }
        Ok(bytes)
    }
}

pub(super) struct Access {
    api: Api,
    in_force: Arc<InForce>,
    /// When the Secret was last read, and the digest of its UID.
    key: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
}

impl Access {
    pub(super) fn new(api: Api, in_force: Arc<InForce>) -> Self {
        Self { api, in_force, key: None.into() }
    }

    /// Answers a request. `path` is what follows [`PREFIX`], and `shown` is the value of [`HEADER`].
    pub(super) async fn answer(&self, path: &str, shown: Option<&[u8]>) -> (StatusCode, Vec<u8>) {
        // The time that it takes to compare digests tells nothing of the key.
        if shown.is_none() || shown.map(sha256) != self.key().await {
            let words = format!(
                "this needs the UID of the Secret {SECRET}, which the controller must be able to read too\n"
            );
            return (StatusCode::FORBIDDEN, words.into());
        }
        let (in_force, path, now) = (self.in_force.clone(), path.to_owned(), self.api.now().time);
        let read = tokio::task::spawn_blocking(move || in_force.read(&path, now)).await;
        match read.unwrap_or_else(|error| Err(error.into())) {
            Ok(bytes) => (StatusCode::OK, bytes),
            Err(cause) => (StatusCode::NOT_FOUND, cause.to_string().into()),
        }
    }

    async fn key(&self) -> Option<String> {
        let mut key = self.key.lock().await;
        if key.as_ref().is_none_or(|(read_at, _)| read_at.elapsed() > SECRET_KEPT_FOR) {
            let secret = self.api.get("secrets", SECRET).await.ok().flatten().unwrap_or_default();
            let digest = secret["metadata"]["uid"].as_str().map(|uid| sha256(uid.as_bytes()));
            *key = Some((Instant::now(), digest));
        }
        key.as_ref()?.1.clone()
    }
}
