//! Hands the config in force, its facts and its plugins to `--controller-config`.
//!
//! Requests come through the API server's pod proxy, but any pod can reach the port too. So each
//! must show the UID of a Secret, which only those know whom the API server lets read it. Unlike
//! data in that Secret, the UID needs no write by an observer, and is the same at each render of the chart.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use super::api::Api;
use crate::cluster::Fact;
use crate::config::Config;
use crate::input::{CatalogDocument, FrozenFact};
use crate::planner::Planner;
use crate::text::sha256;
use crate::time::Time;

pub(super) const SECRET: &str = "mortise-access";
pub(super) const HEADER: &str = "x-mortise-access";
pub(super) const PREFIX: &str = "/access/";
pub(super) const STATE: &str = "state";
pub(super) const CATALOG: &str = "catalog";
/// A plugin's place in the config follows.
pub(super) const PLUGINS: &str = "plugins/";

/// So that strangers cannot make us flood the API server.
const SECRET_KEPT_FOR: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    pub(super) config: String,
    pub(super) karpenter_version: Option<String>,
    /// `None` unless this replica has planned with that config.
    pub(super) facts: Option<Vec<FrozenFact>>,
    /// Whether it has one from a file.
    #[serde(default)]
    pub(super) has_catalog: bool,
}

#[derive(Default)]
pub(super) struct InForce(Mutex<(Config, Planner, Vec<Fact>)>);

impl InForce {
    fn lock(&self) -> MutexGuard<'_, (Config, Planner, Vec<Fact>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_config(&self, config: Config, planner: Planner) {
        let (own_config, own_planner, _) = &mut *self.lock();
        (*own_config, *own_planner) = (config, planner);
    }

    pub(super) fn note_facts(&self, facts: &[Fact]) {
        self.lock().2 = facts.into();
    }

    /// It blocks.
    fn read(&self, path: &str, now: Time) -> Result<Vec<u8>, String> {
        let (config, planner, facts) = self.lock().clone();
        if path == STATE {
            let is_whole = facts.iter().map(|fact| &fact.source).eq(&planner.loaded.facts);
            let frozen = facts.iter().map(|fact| FrozenFact::of(fact, now));
            let state = State {
                config: planner.loaded.shareable_config().into(),
                karpenter_version: planner
                    .loaded
                    .settings
                    .karpenter
                    .flag
                    .map(|flag| flag.to_string()),
                facts: is_whole.then(|| frozen.collect()),
                has_catalog: planner.loaded.catalog.is_some(),
            };
            return serde_json::to_vec(&state).map_err(|error| error.to_string());
        }
        if let Some(catalog) = planner.loaded.catalog.as_ref().filter(|_| path == CATALOG) {
            return serde_json::to_vec(&CatalogDocument::of(catalog)).map_err(|it| it.to_string());
        }
        let place = path.strip_prefix(PLUGINS).and_then(|place| place.parse().ok());
        let place = place.ok_or("there is no such path")?;
        let bytes = config.plugin_bytes(place)?;
        let digest = planner.loaded.plugins.get(place).and_then(|plugin| plugin.digest.as_ref());
        match digest == Some(&sha256(&bytes)) {
            true => Ok(bytes),
            false => Err("its source no longer has the plugin that is in force".into()),
        }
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

    /// `path` is what follows [`PREFIX`].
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
        match read.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(bytes) => (StatusCode::OK, bytes),
            Err(cause) => (StatusCode::NOT_FOUND, cause.into()),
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
