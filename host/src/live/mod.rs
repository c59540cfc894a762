//! Lists a live cluster's objects, page by page. It only ever reads.

mod clock;
mod fetch;
mod installation;
mod prometheus;
mod scrape;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;

use crate::cluster::{Canonical, Fact, FactSource, Kind, ObjectQuery, Record};
use crate::input::{
    Input, InputError, KARPENTER_LABEL, LiveCluster, ObjectList, Resource, Source, causes,
    replicas_with_prices,
};
use crate::time::format_duration;
pub(crate) use clock::ServerClock;
pub(crate) use fetch::{FetchError, Fetcher};
pub(crate) use installation::{find_installation, is_gate_served};
pub(crate) use scrape::scrape_leader;

/// As kubectl has it.
const PAGE_SIZE: u32 = 500;

/// Which cluster to read. The default follows kubectl's rules.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// In place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// In place of the current context.
    pub context: Option<String>,
    /// Leave out PDBs, Events, volumes and all pods but Karpenter's, as the budgets' calendar can.
    pub only_machines: bool,
    /// Also read `EC2NodeClass`es, for the kubelet's shutdown settings.
    pub node_classes: bool,
    /// Do not ask Karpenter for its prices, as a question that plans nothing can.
    pub without_prices: bool,
    /// Look for no controller, and leave out its history.
    pub without_history: bool,
    /// Fetch no fact, as a question that runs no plugin can.
    pub without_facts: bool,
    /// The controller's namespace, for a cluster whose Gate names none.
    pub namespace: Option<String>,
}

#[derive(serde::Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(serde::Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

impl PageMetadata {
    fn next(self) -> Option<String> {
        self.r#continue.filter(|token| !token.is_empty())
    }
}

impl LiveCluster for Connection {
    fn read_into(
        &self,
        input: &mut Input,
        progress: impl FnMut(&str, usize) + Send,
    ) -> Result<(), InputError> {
        let read = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime
                .map_err(|error| live(error.to_string()))?
                .block_on(list_all(input, self, progress))
        };
        std::thread::scope(|scope| {
            scope.spawn(read).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

async fn list_all(
    input: &mut Input,
    connection: &Connection,
    mut progress: impl FnMut(&str, usize),
) -> Result<(), InputError> {
    let config = connection.config().await.map_err(live)?;
    let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
    let (client, clock) = ServerClock::connect(config)
        .map_err(|error| live(format!("cannot connect to {server}: {}", causes(&error))))?;
    input.given.push(server.clone());
    input.lacks_pods = connection.only_machines;
    let is_for_history = input.is_for_history;
    let wants_prices = !connection.without_prices && !connection.only_machines;
    let mut denied = Vec::new();
    let is_wanted = |resource: &&Resource| match resource.kind {
        Kind::EC2NodeClass => connection.node_classes || wants_prices,
        Kind::Event if is_for_history => true,
        kind => !connection.only_machines || kind.is_written() || kind == Kind::Pod,
    };
    for listed in Resource::ALL.iter().filter(is_wanted) {
        let resource = listed.plural;
        let failed = |cause: String| live(format!("cannot list {resource} at {server}: {cause}"));
        let (mut parameters, mut count) = (ListParams::default().limit(PAGE_SIZE), 0);
        let is_for_version = connection.only_machines && listed.kind == Kind::Pod;
        if is_for_version {
            parameters = parameters.labels(&format!("{}={}", KARPENTER_LABEL.0, KARPENTER_LABEL.1));
        }
        loop {
            let request = Request::new(listed.path())
                .list(&parameters)
                .map_err(|error| failed(error.to_string()))?;
            let text = match client.request_text(request).await {
                Ok(text) => text,
                Err(kube::Error::Api(status))
                    if (listed.kind.is_volume() || is_for_version)
                        && count == 0
                        && status.code == 403 =>
                {
                    break;
                }
                Err(kube::Error::Api(status))
                    if listed.kind == Kind::Gate && matches!(status.code, 403 | 404) =>
                {
                    if status.code == 403 && is_gate_served(&client).await {
                        input.warnings.push(format!(
                                "may not list {resource}.{} at {server}, so pauses are missing from this answer; grant `list` on them",
                                listed.group
                            ));
                    }
                    break;
                }
                Err(kube::Error::Api(status))
                    if listed.kind.may_be_unserved() && count == 0 && status.code == 404 =>
                {
                    break;
                }
                Err(kube::Error::Api(status))
                    if listed.kind.is_for_launches() && count == 0 && status.code == 403 =>
                {
                    if listed.kind == Kind::EC2NodeClass && connection.node_classes {
                        input.warnings.push(format!(
                                "may not list {resource} at {server}, so the kubelet's shutdown settings are unknown"
                            ));
                    }
                    denied.push(listed);
                    break;
                }
                Err(error) => return Err(failed(explain(&error, listed.group))),
            };
            let page: Page<serde::de::IgnoredAny> = serde_json::from_str(&text)
                .map_err(|error| failed(format!("the reply is no list: {error}")))?;
            input
                .read(&server, text.as_bytes(), Source::Live)
                .map_err(|fault| failed(fault.cause))?;
            count += page.items.map_or(0, |items| items.len());
            progress(resource, count);
            parameters.continue_token = page.metadata.next();
            if parameters.continue_token.is_none() {
                break;
            }
        }
    }
    if wants_prices {
        read_prices(input, &client, &clock, &denied).await;
    }
    if !connection.without_history {
        let found = find_installation(&client, &clock, connection.namespace.as_deref()).await;
        let (namespace, found) = found.map_err(|error| {
            live(format!("cannot look for the controller at {server}: {}", explain(&error, "")))
        })?;
        input.warnings.extend(found.iter().filter_map(|it| it.wrong_namespace()));
        input.installation = found;
        if let Some(namespace) = namespace {
            read_history(input, &client, &server, &namespace).await?;
        }
    }
    let is_due = |source: &&Arc<FactSource>| {
        !connection.without_facts && input.facts.fetched.iter().all(|fact| fact.source != **source)
    };
    let fetches =
        input.facts.sources.iter().filter(is_due).map(|source| fetch(&client, &clock, source));
    let fetched = futures_util::future::join_all(fetches).await;
    input.facts.fetched.extend(fetched);
    input.read_at = Some(clock.now());
    Ok(())
}

/// A catalog with prices of its own comes before Karpenter's. `denied` could not be listed.
async fn read_prices(
    input: &mut Input,
    client: &kube::Client,
    clock: &ServerClock,
    denied: &[&Resource],
) {
    if !input.catalog.as_ref().is_some_and(|catalog| catalog.has_prices()) {
        let objects = input.object_set.machines();
        let replicas = replicas_with_prices(&objects);
        if !replicas.is_empty() {
            let at = chrono::SubsecRound::trunc_subsecs(clock.now(), 0);
            let gauges = scrape_leader(client, &replicas, at).await;
            match gauges.and_then(|it| it.catalog(&objects, input.catalog.as_deref())) {
                Ok(catalog) => input.catalog = Some(catalog.into()),
                Err(cause) => input.warnings.push(cause),
            }
        }
    }
    let Some(catalog) = &input.catalog else { return };
    for Resource { kind, plural, group } in denied {
        let matters = match kind {
            Kind::EC2NodeClass => catalog.has_aws_sizes,
            Kind::NodeOverlay => !catalog.includes_overlays,
            _ => true,
        };
        if matters {
            input.warnings.push(format!(
                    "may not list {plural}.{group}, so a new node's size or price may be off; grant `list` on them"
                ));
        }
    }
}

/// Events tell the last hour without it, so a missing permission is only a warning.
async fn read_history(
    input: &mut Input,
    client: &kube::Client,
    server: &str,
    namespace: &str,
) -> Result<(), InputError> {
    let failed = |cause: String| live(format!("cannot read the history at {server}: {cause}"));
    let parameters = ListParams::default().fields(&format!("metadata.name={}", Record::CONFIG_MAP));
    let request = Request::new(format!("/api/v1/namespaces/{namespace}/configmaps"))
        .list(&parameters)
        .map_err(|error| failed(error.to_string()))?;
    match client.request_text(request).await {
            Ok(text) => input.read(server, text.as_bytes(), Source::Live).map_err(|fault| failed(fault.cause))?,
            Err(kube::Error::Api(status)) if status.code == 403 && input.is_for_history => {
                return Err(failed(format!("{}\ngrant `list` on the ConfigMap {}", status.message, Record::CONFIG_MAP)));
            }
            Err(kube::Error::Api(status)) if status.code == 403 && !input.needs_history => {}
            Err(kube::Error::Api(status)) if status.code == 403 => input.warnings.push(format!(
                "may not list the ConfigMap {}, so rate limits may miss earlier disruptions; grant `list` on it",
                Record::CONFIG_MAP
            )),
            Err(error) => return Err(failed(explain(&error, ""))),
        }
    Ok(())
}

impl Connection {
    /// The pod's service account is used only where there is no kubeconfig at all, so that a broken
    /// one never leads to another cluster.
    pub(crate) async fn config(&self) -> Result<kube::Config, String> {
        let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let mut paths: Vec<PathBuf> = match (&self.kubeconfig, &listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(paths)) => std::env::split_paths(paths).collect(),
            (None, None) => {
                std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect()
            }
        };
        paths.retain(|path| self.kubeconfig.is_some() || path.exists());
        let mut merged = Kubeconfig::default();
        for path in &paths {
            std::fs::metadata(path).map_err(|error| {
                format!("the kubeconfig {} cannot be read: {error}", path.display())
            })?;
            let next = Kubeconfig::read_from(path).and_then(|next| merged.merge(next));
            merged = next.map_err(|error| {
                format!("the kubeconfig {} cannot be used: {}", path.display(), causes(&error))
            })?;
        }
        let in_pod = paths.is_empty()
            && listed.is_none()
            && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let context = self
            .context
            .as_ref()
            .or(merged.current_context.as_ref())
            .filter(|name| !name.is_empty())
            .cloned();
        let mut config = match context {
            None if in_pod => kube::Config::incluster().map_err(|error| causes(&error))?,
            None => {
                return Err(
                    "no cluster is configured: choose one with KUBECONFIG or --context".into()
                );
            }
            Some(name) if merged.contexts.iter().all(|each| each.name != name) => {
                let known: Vec<_> = merged.contexts.iter().map(|each| &each.name).collect();
                return Err(crate::spelling::unknown("context", &name, &known));
            }
            context => {
                let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
                kube::Config::from_custom_kubeconfig(merged, &options)
                    .await
                    .map_err(|error| causes(&error))?
            }
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_secs(120));
        Ok(config)
    }
}

async fn fetch(client: &kube::Client, clock: &ServerClock, source: &Arc<FactSource>) -> Fact {
    let value = match source.objects() {
        Some(query) => list_objects(client, source, query).await,
        None => Fetcher::default().fetch(source).await.map_err(String::from),
    };
    Fact::of(source, Some(chrono::SubsecRound::trunc_subsecs(clock.now(), 0)), value)
}

async fn list_objects(
    client: &kube::Client,
    source: &FactSource,
    query: &ObjectQuery,
) -> Result<Canonical, String> {
    let limit = source.timeout.to_std().unwrap_or_default();
    let late = |_| format!("the API server gave no answer in {}", format_duration(source.timeout));
    let resource = tokio::time::timeout(limit, discover(client, query)).await.map_err(late)??;
    let path = <kube::core::DynamicObject as kube::Resource>::url_path(
        &resource,
        query.namespace.as_deref(),
    );
    let mut parameters = ListParams::default().limit(PAGE_SIZE).labels(&query.selector.to_query());
    let mut list = ObjectList::default();
    loop {
        let request = Request::new(&path).list(&parameters).map_err(|error| error.to_string())?;
        let page = tokio::time::timeout(limit, client.request::<Page<serde_json::Value>>(request))
            .await
            .map_err(late)?;
        let page = page.map_err(|error| match error {
            kube::Error::Api(status) => format!("status {}: {}", status.code, status.message),
            other => explain(&other, ""),
        })?;
        page.items
            .iter()
            .flatten()
            .try_for_each(|object| list.put(query.cut_down(object)).map(drop))?;
        parameters.continue_token = page.metadata.next();
        if parameters.continue_token.is_none() {
            return Ok(list.to_json());
        }
    }
}

fn live(cause: String) -> InputError {
    InputError::Live { cause }
}

fn explain(error: &kube::Error, group: &str) -> String {
    let status = match error {
        kube::Error::Api(status) => status,
        kube::Error::Service(cause) => return causes(&**cause),
        other => return causes(other),
    };
    match status.code {
        401 => "the server refuses the kubeconfig's credentials".into(),
        403 => format!(
            "{}\ngrant `list` on it in all namespaces; without these objects the answer would be wrong",
            status.message
        ),
        404 if group.contains("karpenter") => {
            "its CRD is not installed, or does not serve karpenter.sh/v1 (Karpenter 1.0 and later)"
                .into()
        }
        410 => "the list changed too much between two pages; try again".into(),
        code => format!("status {code}: {}", status.message),
    }
}

/// Asks the API server what the kind's collection is called.
pub(crate) async fn discover(
    client: &kube::Client,
    query: &ObjectQuery,
) -> Result<kube::core::ApiResource, String> {
    let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
    let kind = kube::core::GroupVersionKind::gvk(group, version, &query.kind);
    let unserved = || format!("the cluster has no kind {} in {}", query.kind, query.api_version);
    match kube::discovery::pinned_kind(client, &kind).await {
        Ok((_, traits))
            if traits.scope == kube::discovery::Scope::Cluster && query.namespace.is_some() =>
        {
            Err(format!("a {} is in no namespace, so remove the fact's namespace", query.kind))
        }
        Ok((resource, _)) => Ok(resource),
        Err(kube::Error::Discovery(_)) => Err(unserved()),
        Err(kube::Error::Api(status)) if status.code == 404 => Err(unserved()),
        Err(error) => Err(format!(
            "the API server does not say where {} is: {}",
            query.kind,
            crate::input::causes(&error)
        )),
    }
}
