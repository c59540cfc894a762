//! Lists and watches objects with kube-rs's watcher, and decodes them into their compact form.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt};
use kube::api::ObjectMeta;
use kube::core::{ApiResource, DynamicResourceScope, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use mortise_engine::cluster::Field;
use mortise_engine::input::WatchReader;
use mortise_reconciler::failure::ApiError;
use mortise_reconciler::reconciler::{Observation, Source};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::api::{Api, error_of_client, error_of_status, is_watch};

/// The server ends each watch after this many seconds, which shows that the connection is alive.
const WATCH_SECONDS: u32 = 30;
/// The watcher gives up on a silent connection 5 s after that, and opens another with no error.
const SILENT_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// A shorter watch counts as a failure. The watcher would otherwise try again at once, for ever.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// An object as text. Decoding whole pods would take gigabytes, and most of the time.
#[derive(Debug, Clone)]
struct Json {
    /// The metadata has only the `resourceVersion`, which is all that the watcher needs.
    metadata: ObjectMeta,
    text: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: Option<String>,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Object { metadata: Metadata { resource_version } } =
            serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, text })
    }
}

impl kube::Resource for Json {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &Self::DynamicType) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &Self::DynamicType) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &Self::DynamicType) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &Self::DynamicType) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub(super) fn list_and_watch(
    api: &Api,
    source: Source,
    fields: &[Field],
) -> impl Stream<Item = Observation> + use<> {
    let kind = GroupVersionKind::gvk(
        source.resource.group,
        source.resource.version(),
        &source.resource.kind.name(),
    );
    let resource = ApiResource::from_gvk_with_plural(&kind, source.resource.plural);
    let mut reader = WatchReader::new(source.resource.kind, fields);
    observe(api, resource, None, watcher::Config::default().fields(source.selector), move |json| {
        reader.read(json)
    })
}

/// Returns a stream that lists the objects, and then watches them. The watch begins only once the
/// stream is read past the end of the list. The caller must stop reading after a failure.
pub(super) fn observe<T, E: std::fmt::Display, R: FnMut(&str) -> Result<T, E>>(
    api: &Api,
    resource: ApiResource,
    namespace: Option<&str>,
    selection: watcher::Config,
    mut decode: R,
) -> impl Stream<Item = Observation<T>> + use<T, E, R> {
    let mut last_watch = None::<Instant>;
    let client = api.client_with(move |uri| {
        if !is_watch(uri) {
            return Ok(());
        }
        // The watcher hides how a watch ended, so its length is judged as the next one starts.
        match last_watch.replace(Instant::now()).map(|start| start.elapsed()) {
            Some(length) if length > SILENT_AFTER => {
                Err(ApiError::other("the watch has gone silent"))
            }
            Some(length) if length < SHORTEST_WATCH => {
                Err(ApiError::other("the server ended the watch early"))
            }
            _ => Ok(()),
        }
    });
    let objects = match namespace {
        Some(namespace) => kube::Api::<Json>::namespaced_with(client, namespace, &resource),
        None => kube::Api::all_with(client, &resource),
    };
    watcher::watcher(objects, selection.timeout(WATCH_SECONDS)).filter_map(move |event| {
        let mut read = |json: Json, observed: fn(_) -> _| {
            decode(json.text.get())
                .map_or_else(|cause| Observation::Failed(ApiError::other(cause)), observed)
        };
        std::future::ready(match event {
            Ok(Event::Init) => None,
            Ok(Event::InitApply(json)) => Some(read(json, Observation::Listed)),
            Ok(Event::InitDone) => Some(Observation::ListEnded),
            Ok(Event::Apply(json)) => Some(read(json, Observation::Applied)),
            Ok(Event::Delete(json)) => Some(read(json, Observation::Deleted)),
            Err(error) => Some(Observation::Failed(error_of_watcher(error))),
        })
    })
}

fn error_of_watcher(error: watcher::Error) -> ApiError {
    use watcher::Error::*;
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
            error_of_client(cause)
        }
        WatchError(status) => error_of_status(&status),
        NoResourceVersion => ApiError::other(error),
    }
}
