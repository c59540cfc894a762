//! The commands that a person runs against a cluster, once.

mod controller_config;
mod handover;
mod pause;
mod release;
mod request;
mod resume;
mod writing;

use anyhow::{Context, Result, anyhow, ensure};
pub use controller_config::{controller_config, observed_history};
use kube::api::ListParams;
use mortise_engine::cluster::{Cluster, ControllerNote, Installation, Kind, Record, Request, Text};
use mortise_engine::input::{Resource, WatchReader, Watched};
use mortise_engine::spelling::unknown;
use mortise_reconciler::failure::ApiError;
pub use pause::pause;
pub use release::release;
pub use request::request;
pub use resume::resume;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::api::{Api, error_of_client};
use crate::controller::Write;
use crate::live::{Connection, PAGE_SIZE, Pager, find_installation};

/// What a command has written, or would write, and what it has told the user.
#[derive(Debug, Default, serde::Serialize, schemars::JsonSchema)]
pub struct Outcome {
    /// The writes, in the order in which they were made.
    pub writes: Vec<Write>,
    /// The messages, each of whole sentences.
    pub messages: Vec<String>,
}

/// One run of a command.
struct Session<'a> {
    api: Api,
    connection: &'a Connection,
    outcome: Outcome,
    /// The listener gets each message at once.
    listener: &'a dyn Fn(&str),
}

impl<'a> Session<'a> {
    fn run<T>(
        connection: &'a Connection,
        listener: &'a dyn Fn(&str),
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Outcome)> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let api = Api::connect(connection).await?;
            let mut session = Self { api, connection, outcome: Outcome::default(), listener };
            Ok((work(&mut session).await?, session.outcome))
        })
    }

    fn say(&mut self, message: String) {
        (self.listener)(&message);
        self.outcome.messages.push(message);
    }

    /// Looks for the controller, and points the API at its namespace. Returns `None` if the user may
    /// not find out whether there is one.
    async fn find_controller(&mut self) -> Result<Option<Installation>> {
        let found = find_installation(
            &self.api.client,
            &self.api.clock,
            self.connection.namespace.as_deref(),
        )
        .await;
        let (namespace, found) =
            found.map_err(error_of_client).context("cannot look for the controller")?;
        if let Some(mistake) = found.as_ref().and_then(Installation::wrong_namespace) {
            return Err(anyhow!(mistake));
        }
        if let Some(namespace) = namespace.or_else(|| found.as_ref()?.namespace.clone()) {
            self.api.namespace = namespace.to_string();
        }
        Ok(found)
    }

    /// Returns a request that is made now, in the name that the API server knows the user by.
    async fn request(&self, why: &str) -> Request {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let review =
            self.api.save("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await;
        let name = review
            .ok()
            .and_then(|review| review["status"]["userInfo"]["username"].as_str().map(Text::from));
        let since = chrono::SubsecRound::trunc_subsecs(self.api.now().time, 0);
        Request::new(name.unwrap_or("an unknown user".into()), why, since)
    }
}

async fn config_map(api: &Api, name: &str) -> Result<Option<Value>> {
    let config_map = api.get("configmaps", name).await;
    config_map.with_context(|| format!("cannot get the ConfigMap {}/{name}", api.namespace))
}

/// Returns what the leader has said of itself. With no leader, it is what the last one said.
async fn note_of(api: &Api, found: &Installation) -> Result<Option<ControllerNote>> {
    let history = config_map(api, Record::CONFIG_MAP).await?;
    let note = history.as_ref().and_then(ControllerNote::of_config_map);
    Ok(note.filter(|note| found.leader.as_deref().is_none_or(|leader| leader == note.identity)))
}

/// Whether pauses are kept on objects of this kind.
fn has_pauses(kind: Kind) -> bool {
    matches!(kind, Kind::NodePool | Kind::Gate)
}

/// Lists the wanted kinds once, with no watch. A kind whose CRD is gone has no objects.
async fn list(api: &Api, is_wanted: impl Fn(Kind) -> bool) -> Result<Cluster> {
    list_beside(api, is_wanted, Vec::new()).await
}

/// As [`list`], with these objects too.
async fn list_beside(
    api: &Api,
    is_wanted: impl Fn(Kind) -> bool,
    mut objects: Vec<Watched>,
) -> Result<Cluster> {
    for resource in Resource::ALL.iter().filter(|resource| is_wanted(resource.kind)) {
        match list_resource(api, resource.kind, "").await {
            Ok(listed) => objects.extend(listed),
            Err(error) if error.code == Some(404) && resource.kind != Kind::Node => {}
            Err(error) => {
                let hint = writing::lacking("list", resource.kind, &error);
                let path = resource.path();
                return Err(anyhow!("cannot list {path} at {}: {error}{hint}", api.server));
            }
        }
    }
    objects.sort_by_key(Watched::key);
    Ok(Watched::gather(&objects).assemble())
}

async fn list_resource(api: &Api, kind: Kind, selector: &str) -> Result<Vec<Watched>, ApiError> {
    // This client gives each request a timeout.
    let client = api.client_with(|_| Ok(()));
    let mut parameters = ListParams::default().limit(PAGE_SIZE);
    if !selector.is_empty() {
        parameters = parameters.labels(selector);
    }
    let mut pager = Pager::new(&client, Resource::path_of(kind), parameters);
    let mut reader = WatchReader::new(kind, &[]);
    let mut objects = Vec::new();
    while let Some(page) = pager.next_page::<Box<RawValue>>().await.map_err(error_of_client)? {
        for json in &page.items {
            objects.push(reader.read(json.get()).map_err(ApiError::other)?);
        }
    }
    Ok(objects)
}

/// The NodePools that were named, or all if none was.
struct ChosenPools<'a>(&'a [String]);

impl ChosenPools<'_> {
    fn check(&self, cluster: &Cluster) -> Result<()> {
        let names = Vec::from_iter(cluster.pools().iter().map(|pool| pool.name()));
        ensure!(!names.is_empty(), "the cluster has no NodePool; is it the right one?");
        match self.0.iter().find(|name| !names.contains(&name.as_str())) {
            Some(name) => Err(anyhow!(unknown("NodePool", name, &names))),
            None => Ok(()),
        }
    }

    fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    fn has(&self, pool: Option<&str>) -> bool {
        pool.is_some_and(|pool| self.is_all() || self.0.iter().any(|name| name == pool))
    }
}
