//! Follows the objects of one kind of policy. While the watch is down, those last seen stay in force.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use kube::api::{ApiResource, GroupVersionKind};
use kube::runtime::watcher;
use mortise_engine::cluster::{Gate, PolicyKind, PolicyObject};
use mortise_reconciler::failure::{ApiError, Backoff, HEALTHY_AFTER};
use mortise_reconciler::reconciler::Observation;
use serde_json::Value;

use super::super::api::Api;
use super::super::watch::observe;
use super::{Board, Key, Listing, Stored};
use crate::live::is_served;

/// A CRD that is missing is looked for this often.
const LOOK_FOR_CRD: Duration = Duration::from_secs(10);

pub(in super::super) async fn follow(api: Api, kind: PolicyKind, board: Arc<Board>) {
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let error = watch(&api, kind, &board).await;
        if started.elapsed() > HEALTHY_AFTER {
            backoff = Backoff::default();
        }
        let is_forbidden = error.code == Some(403);
        if error.code == Some(404)
            || is_forbidden && !is_served(&api.client_with(|_| Ok(())), kind).await
        {
            board.replace(kind, BTreeMap::new());
            tokio::time::sleep(LOOK_FOR_CRD).await;
            continue;
        }
        if is_forbidden {
            board.note_forbidden(kind);
        }
        // A server answers the first request for a kind with 429, while it fills its cache.
        if matches!(error.code, Some(410 | 429)) {
            tracing::info!(resource = kind.path(), %error, "this resource is listed again");
        } else {
            tracing::warn!(resource = kind.path(), %error, "cannot follow the cluster; this resource will be listed again");
        }
        tokio::time::sleep(backoff.after(&error)).await;
    }
}

/// Watches for as long as it can.
async fn watch(api: &Api, kind: PolicyKind, board: &Board) -> ApiError {
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(Gate::GROUP, "v1", kind.name()),
        kind.plural(),
    );
    let decode = |json: &str| serde_json::from_str(json).map(|object| stored(kind, object));
    let mut observations = pin!(observe(api, resource, None, watcher::Config::default(), decode));
    let mut listed = BTreeMap::new();
    loop {
        match observations.next().await {
            Some(Observation::Listed((key, stored))) => drop(listed.insert(key, stored)),
            Some(Observation::ListEnded) => board.replace(kind, std::mem::take(&mut listed)),
            Some(Observation::Applied((key, stored))) => board.put(key, Some(stored)),
            Some(Observation::Deleted((key, _))) => board.put(key, None),
            Some(Observation::Failed(error)) => return error,
            None => return ApiError::other("the watch has ended"),
        }
    }
}

fn stored(kind: PolicyKind, mut whole: Value) -> (Key, Arc<Stored>) {
    let (object, metadata) = (PolicyObject::of(kind, &whole), &whole["metadata"]);
    let uid = metadata["uid"].as_str().unwrap_or_default().into();
    let generation = metadata["generation"].as_u64().unwrap_or_default();
    (
        (kind, object.plugin_name()),
        Stored { object, uid, generation, status: whole["status"].take() }.into(),
    )
}

impl Board {
    fn replace(&self, kind: PolicyKind, listed: BTreeMap<Key, Arc<Stored>>) {
        let mut notes = self.lock();
        notes.stored.retain(|(other, _), _| *other != kind);
        notes.stored.extend(listed);
        notes.listings.insert(kind, Listing::Listed);
        notes.revision += 1;
    }

    fn put(&self, key: Key, stored: Option<Arc<Stored>>) {
        let mut notes = self.lock();
        let version = |stored: Option<&Arc<Stored>>| {
            stored.map(|stored| (stored.uid.clone(), stored.generation))
        };
        if version(notes.stored.get(&key)) != version(stored.as_ref()) {
            notes.revision += 1;
        }
        match stored {
            Some(stored) => notes.stored.insert(key, stored),
            None => notes.stored.remove(&key),
        };
    }

    /// Objects that were listed before stay in force. With none, nothing tells what the policies would hold.
    fn note_forbidden(&self, kind: PolicyKind) {
        let mut notes = self.lock();
        if notes.stored.keys().all(|(other, _)| *other != kind)
            && notes.listings.insert(kind, Listing::Forbidden) != Some(Listing::Forbidden)
        {
            notes.revision += 1;
        }
    }
}
