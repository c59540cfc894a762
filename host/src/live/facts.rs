//! Fetches each fact once, for a command. The controller keeps its facts fresh by itself.

use std::sync::Arc;

use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::discovery::Scope;
use mortise_engine::cluster::{Canonical, Fact, FactFailure, FactSource, FactTooBig, ObjectQuery};
use mortise_engine::input::{Input, ObjectList, causes};
use mortise_engine::time::{Duration, format_duration};
use tokio::time::timeout;

use super::error::explain;
use super::pager::{PAGE_SIZE, Pager};
use super::{Fetcher, Server};

/// Why a fact that is a list of objects has no value.
#[derive(Debug, thiserror::Error)]
enum ObjectsError {
    #[error("the API server gave no answer in {}", format_duration(*.0))]
    Timeout(Duration),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error("status {}: {}", .0.code, .0.message)]
    Status(Box<kube::core::Status>),
    #[error("{}", explain(.0, ""))]
    Request(Box<kube::Error>),
    #[error(transparent)]
    TooBig(#[from] FactTooBig),
}

/// Why the collection of a fact's kind was not found.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DiscoveryError {
    #[error("a {kind} is in no namespace, so remove the fact's namespace")]
    NotNamespaced { kind: String },
    #[error("the cluster has no kind {kind} in {api_version}")]
    NotServed { kind: String, api_version: String },
    #[error("the API server does not say where {kind} is: {}", causes(error))]
    Request { kind: String, error: Box<kube::Error> },
}

/// A fact that fails is kept with its error, which then fails the hooks that read it.
pub(super) async fn read_facts(input: &mut Input, server: &Server) {
    let fetches = input.facts_to_fetch().map(|source| fetch(server, source));
    let facts = futures_util::future::join_all(fetches).await;
    input.add_facts(facts);
}

async fn fetch(server: &Server, source: &Arc<FactSource>) -> Fact {
    let value = match source.objects() {
        Some(query) => list_objects(&server.client, source, query).await.map_err(FactFailure::new),
        None => Fetcher::default().fetch(source).await.map_err(FactFailure::new),
    };
    Fact::of(source, Some(server.observed_at()), value)
}

/// The fact's timeout applies to each request, and not to the whole list.
async fn list_objects(
    client: &kube::Client,
    source: &FactSource,
    query: &ObjectQuery,
) -> Result<Canonical, ObjectsError> {
    let limit = source.timeout.to_std().unwrap_or_default();
    let late = |_| ObjectsError::Timeout(source.timeout);
    let resource = timeout(limit, discover(client, query)).await.map_err(late)??;
    let path = <DynamicObject as kube::Resource>::url_path(&resource, query.namespace.as_deref());
    let parameters = ListParams::default().limit(PAGE_SIZE).labels(&query.selector.to_query());
    let mut pager = Pager::new(client, path, parameters);
    let mut list = ObjectList::default();
    loop {
        match timeout(limit, pager.next_page::<serde_json::Value>()).await.map_err(late)? {
            Ok(Some(page)) => {
                for object in &page.items {
                    list.put(query.cut_down(object))?;
                }
            }
            Ok(None) => return Ok(list.to_json()),
            Err(kube::Error::Api(status)) => return Err(ObjectsError::Status(status)),
            Err(error) => return Err(ObjectsError::Request(error.into())),
        }
    }
}

/// Asks the API server what the kind's collection is called.
pub(crate) async fn discover(
    client: &kube::Client,
    query: &ObjectQuery,
) -> Result<ApiResource, DiscoveryError> {
    let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
    let kind = || query.kind.clone();
    let not_served =
        || DiscoveryError::NotServed { kind: kind(), api_version: query.api_version.clone() };
    let wanted = GroupVersionKind::gvk(group, version, &query.kind);
    match kube::discovery::pinned_kind(client, &wanted).await {
        Ok((_, traits)) if traits.scope == Scope::Cluster && query.namespace.is_some() => {
            Err(DiscoveryError::NotNamespaced { kind: kind() })
        }
        Ok((resource, _)) => Ok(resource),
        Err(kube::Error::Discovery(_)) => Err(not_served()),
        Err(kube::Error::Api(status)) if status.code == 404 => Err(not_served()),
        Err(error) => Err(DiscoveryError::Request { kind: kind(), error: error.into() }),
    }
}
