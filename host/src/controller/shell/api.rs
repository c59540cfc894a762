//! Sends the reconciler's requests to the API server.

use std::time::Duration;

use hyper::Method;
use hyper::header::{HeaderValue, RETRY_AFTER, USER_AGENT};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::PostParams;
use kube::client::Body;
use kube::core::{Status, request};
use mortise_engine::cluster::annotations::MANAGER;
use mortise_engine::cluster::{Field, Installation, Kind, Record};
use mortise_engine::input::{Resource, WatchReader, causes};
use mortise_reconciler::failure::ApiError;
use mortise_reconciler::probe::Probe;
use mortise_reconciler::reconciler::{Now, REQUEST_TIMEOUT, Reply, Request};
use serde_json::Value;

use crate::controller::Write;
use crate::live::{Connection, Server, ServerClock};

const LIST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Api {
    pub(super) client: kube::Client,
    /// The namespace of the Lease and the history.
    pub(super) namespace: String,
    pub(super) server: String,
    pub(super) clock: ServerClock,
}

/// Whether the API server stores a write, or only authorises and checks it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WriteMode {
    Store,
    DryRun,
}

pub(super) fn error_of_status(status: &Status) -> ApiError {
    let seconds = status.details.as_ref().map(|details| details.retry_after_seconds.into());
    ApiError {
        code: Some(status.code),
        message: status.message.clone(),
        retry_after: seconds.map(Duration::from_secs),
    }
}

pub(super) fn error_of_reply(code: u16, body: &[u8]) -> ApiError {
    let message = match serde_json::from_slice::<Status>(body) {
        Ok(status) => status.message,
        Err(_) => String::from_utf8_lossy(body).into(),
    };
    ApiError { code: Some(code), message, retry_after: None }
}

pub(super) fn error_of_client(error: kube::Error) -> ApiError {
    match &error {
        kube::Error::Api(status) => error_of_status(status),
        // An error of one of our own layers comes back wrapped like this.
        kube::Error::Service(cause) => {
            cause.downcast_ref().cloned().unwrap_or_else(|| ApiError::other(causes(&**cause)))
        }
        other => ApiError::other(causes(other)),
    }
}

fn error_of_request(error: request::Error) -> ApiError {
    ApiError::other(causes(&error))
}

impl Api {
    pub(super) async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let mut config = connection.config().await?;
        // A write that is sent again later may no longer be right.
        config.default_retry = false;
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("mortise/", env!("CARGO_PKG_VERSION"))),
        ));
        let namespace =
            connection.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let server = config.cluster_url.to_string();
        let Server { client, clock, .. } = Server::connect(config)?;
        let service = tower::service_fn(move |request| with_retry_after(client.clone(), request));
        Ok(Self { client: kube::Client::new(service, ""), namespace, server, clock })
    }

    /// Returns the present. From the first reply on, its `time` is the API server's.
    pub(super) fn now(&self) -> Now {
        let instant = std::time::Instant::now();
        Now { instant, time: self.clock.time_at(instant) }
    }

    /// Returns a client for lists and watches, which asks `check` before each request.
    pub(super) fn client_with(
        &self,
        mut check: impl FnMut(&hyper::Uri) -> Result<(), ApiError> + Send + 'static,
    ) -> kube::Client {
        let client = self.client.clone();
        let checking = tower::service_fn(move |request: hyper::Request<Body>| {
            let (client, verdict) = (client.clone(), check(request.uri()));
            async move {
                verdict?;
                let limit = if is_watch(request.uri()) { REQUEST_TIMEOUT } else { LIST_TIMEOUT };
                within(limit, client.send(request)).await
            }
        });
        kube::Client::new(checking, "")
    }

    /// Carries out a request of the reconciler. A written object is decoded with these `fields`.
    pub(super) async fn send(&self, request: Request, fields: &[Field]) -> Reply {
        let leases = || kube::Api::<Lease>::namespaced(self.client.clone(), &self.namespace);
        let config_maps = format!("/api/v1/namespaces/{}/configmaps", self.namespace);
        match request {
            Request::ReadLease => Reply::Lease(if_found(
                within(REQUEST_TIMEOUT, leases().get(Installation::LEASE)).await.map(Box::new),
            )),
            Request::SaveLease(lease) => {
                let (leases, parameters) = (leases(), PostParams::default());
                let saved = match lease.metadata.resource_version {
                    Some(_) => {
                        within(
                            REQUEST_TIMEOUT,
                            leases.replace(Installation::LEASE, &parameters, &lease),
                        )
                        .await
                    }
                    None => within(REQUEST_TIMEOUT, leases.create(&parameters, &lease)).await,
                };
                Reply::Lease(saved.map(|lease| Some(lease.into())))
            }
            Request::ReadHistory => {
                Reply::History(self.get("configmaps", Record::CONFIG_MAP).await)
            }
            Request::SaveHistory(config_map) => {
                Reply::History(self.save(&config_maps, &config_map).await.map(Some))
            }
            Request::Patch(write) => {
                let read = |json: String| {
                    WatchReader::new(write.target.kind, fields).read(&json).map_err(ApiError::other)
                };
                let object = self.patch(&write).await.and_then(read);
                Reply::Patch(write, object)
            }
            Request::Probe(probe) => {
                let reply = self.probe(&probe).await;
                Reply::Probe(probe, reply)
            }
        }
    }

    pub(super) async fn patch(&self, write: &Write) -> Result<String, ApiError> {
        self.write(write, WriteMode::Store).await
    }

    pub(super) async fn probe(&self, Probe { target, patch, .. }: &Probe) -> Result<(), ApiError> {
        let part = if target.kind == Kind::NodeClaim { "/status" } else { "" };
        let path = format!("{}/{}{part}", Resource::path_of(target.kind), target.name);
        self.submit(Method::PATCH, &path, patch, MANAGER, WriteMode::DryRun).await.map(drop)
    }

    pub(super) async fn create(
        &self,
        collection: &str,
        object: &Value,
        mode: WriteMode,
    ) -> Result<Value, ApiError> {
        let stored = self.submit(Method::POST, collection, object, MANAGER, mode).await?;
        stored.parse().map_err(|error| ApiError::other(causes(&error)))
    }

    pub(super) async fn write(&self, write: &Write, mode: WriteMode) -> Result<String, ApiError> {
        let collection = Resource::path_of(write.target.kind);
        let (method, path) = match write.target.name.split_once('/') {
            _ if write.creates() => (Method::POST, collection),
            Some((namespace, pod)) => {
                (Method::PATCH, format!("/api/v1/namespaces/{namespace}/pods/{pod}"))
            }
            None => (Method::PATCH, format!("{collection}/{}", write.target.name)),
        };
        self.submit(method, &path, &write.patch(), write.manager(), mode).await
    }

    pub(super) async fn submit(
        &self,
        method: Method,
        path: &str,
        body: &Value,
        manager: &str,
        mode: WriteMode,
    ) -> Result<String, ApiError> {
        let media_type = match body {
            _ if method == Method::POST => "application/json",
            Value::Array(_) => "application/json-patch+json",
            _ => "application/merge-patch+json",
        };
        // With the timeout, the server gives up a write that we no longer wait for.
        let mut query = form_urlencoded::Serializer::new(String::new())
            .append_pair("fieldManager", manager)
            // An earlier release's CRD would otherwise drop the guard in silence.
            .append_pair("fieldValidation", "Strict")
            .append_pair("timeout", &format!("{}s", REQUEST_TIMEOUT.as_secs()))
            .finish();
        if mode == WriteMode::DryRun {
            query.push_str("&dryRun=All");
        }
        let request = hyper::Request::builder()
            .method(method)
            .uri(format!("{path}?{query}"))
            .header("content-type", media_type)
            .body(body.to_string().into_bytes())
            .map_err(|error| error_of_request(request::Error::BuildRequest(error)))?;
        within(REQUEST_TIMEOUT, self.client.request_text(request)).await
    }

    /// Gets an object of the core group from our namespace.
    pub(super) async fn get(&self, plural: &str, name: &str) -> Result<Option<Value>, ApiError> {
        let collection =
            request::Request::new(format!("/api/v1/namespaces/{}/{plural}", self.namespace));
        if_found(self.call(collection.get(name, &Default::default())).await)
    }

    pub(super) async fn get_at(&self, path: &str) -> Result<Option<Value>, ApiError> {
        let request = hyper::Request::get(path).body(Vec::new());
        if_found(self.call(request.map_err(request::Error::BuildRequest)).await)
    }

    /// Creates an object that has no `resourceVersion`, and else replaces that very version.
    pub(super) async fn save(&self, collection: &str, object: &Value) -> Result<Value, ApiError> {
        let collection = request::Request::new(collection);
        let body = object.to_string().into();
        let metadata = &object["metadata"];
        let request = match metadata["name"].as_str() {
            Some(name) if metadata["resourceVersion"].is_string() => {
                collection.replace(name, &PostParams::default(), body)
            }
            _ => collection.create(&PostParams::default(), body),
        };
        self.call(request).await
    }

    async fn call(
        &self,
        request: Result<hyper::Request<Vec<u8>>, request::Error>,
    ) -> Result<Value, ApiError> {
        within(REQUEST_TIMEOUT, self.client.request(request.map_err(error_of_request)?)).await
    }
}

pub(super) fn is_watch(uri: &hyper::Uri) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

/// Sends a request, and turns a refusal with `Retry-After` into an error that has that wait.
/// Priority and fairness says how long to wait only in a header, which kube-rs drops.
async fn with_retry_after(
    client: kube::Client,
    request: hyper::Request<Body>,
) -> Result<hyper::Response<Body>, ApiError> {
    let response = client.send(request).await.map_err(error_of_client)?;
    let seconds =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let seconds = match seconds {
        Some(seconds) if !response.status().is_success() => seconds,
        _ => return Ok(response),
    };
    let code = response.status().as_u16();
    let body = response.into_body().collect_bytes().await.map_err(error_of_client)?;
    Err(ApiError { retry_after: Some(Duration::from_secs(seconds)), ..error_of_reply(code, &body) })
}

fn if_found<T>(reply: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match reply {
        Err(ApiError { code: Some(404), .. }) => Ok(None),
        reply => reply.map(Some),
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(limit, call).await {
        Ok(answer) => answer.map_err(error_of_client),
        Err(_) => Err(ApiError::other(format!("no answer in {}s", limit.as_secs()))),
    }
}
