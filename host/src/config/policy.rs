//! A policy as a Kubernetes object. Its `spec` is a plugin's entry, with fewer rights.
//!
//! Invariant: whoever writes one need not be the operator. So a ClusterDisruptionPolicy reaches none of
//! the controller's files and variables, and a team's can do nothing but hold its own nodes for a while.

use std::path::Path;

use mortise_engine::cluster::{FactOrigin, Kind, Pointer, PolicyKind, PolicyObject};
use mortise_engine::spelling::unknown;
use mortise_engine::time::{Duration, format_duration};
use mortise_sandbox::Limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::values::Scalar;
use super::{Allowed, Config, ConfigError, Location, PluginConfig, PluginSpec};

/// The keys of a plugin's entry that a team may set.
pub(crate) const KEYS_OF_TEAM: [&str; 5] = ["use", "settings", "nodePools", "onError", "maxHold"];
/// Each policy costs every plan some time.
pub(crate) const MOST_OF_TEAM: usize = 10;

/// The keys of a fact's server that read a file or a variable.
const CREDENTIALS: [&str; 7] =
    ["tokenFile", "tokenEnv", "passwordFile", "passwordEnv", "headerFiles", "caFile", "caEnv"];
/// Where objects have a pod's spec.
const POD_SPECS: [&str; 3] =
    ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
/// This annotation has a copy of its whole object.
const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

/// Turns on the DisruptionPolicies of teams, and bounds them.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct TeamsSpec {
    /// The longest that a team's policy holds a node for one reason, also if it stops or fails.
    pub(super) max_hold: Scalar<Duration>,
}

/// What the ClusterDisruptionPolicies in the cluster may do.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ClusterPoliciesSpec {
    /// The servers that their own facts may ask, each with the start of a path. By default there are none.
    fact_urls: Vec<Scalar<Url>>,
}

#[derive(Debug, thiserror::Error)]
enum PolicyError {
    #[error("a policy has the apiVersion {}", PolicyKind::API_VERSION)]
    ApiVersion,
    #[error("{}", unknown("kind", .0, &PolicyKind::ALL.map(PolicyKind::name)))]
    Kind(String),
    #[error("a policy needs {0}")]
    Missing(&'static str),
    #[error("a policy has its name in its metadata, so remove this key")]
    NameInSpec,
    #[error(
        "a ClusterDisruptionPolicy binds the whole cluster, so it has no namespace; a team's is a DisruptionPolicy"
    )]
    Namespaced,
    #[error("a team's policy takes only the keys {}", KEYS_OF_TEAM.join(", "))]
    KeyOfTeam,
    #[error("a team's policy can use only a bundled plugin, such as builtin:calendar")]
    NotBundled,
    #[error(
        "teams' policies are off, so this one does nothing; the operator turns them on with `teams` in mortise's config"
    )]
    TeamsOff,
    #[error("the operator lets a team hold a node for at most {}", format_duration(*.0))]
    HoldTooLong(Duration),
    #[error("a policy can use only a file whose name ends in .wasm")]
    NotWasm,
    #[error(
        "a policy may not read the controller's files and variables; have the operator put this fact in the config, and name it in allowFacts"
    )]
    Credential,
    #[error("a policy may not read pods' variables, which may be secrets; name narrower fields")]
    Variables,
    #[error(
        "a policy's fact may ask only the servers that the operator lists in the config's clusterPolicies.factUrls"
    )]
    UrlNotListed,
}

/// Reads what a manifest says of itself.
pub(super) fn object_at(root: &Location) -> Result<PolicyObject, ConfigError> {
    let manifest = root.to_json();
    if manifest["apiVersion"] != PolicyKind::API_VERSION {
        return Err(root.at("apiVersion").error(PolicyError::ApiVersion));
    }
    let kind = manifest["kind"].as_str().unwrap_or_default();
    let kind = PolicyKind::named(kind)
        .ok_or_else(|| root.at("kind").error(PolicyError::Kind(kind.into())))?;
    let object = PolicyObject::of(kind, &manifest);
    if object.name.is_empty() {
        return Err(root.at("metadata").error(PolicyError::Missing("metadata.name")));
    }
    Ok(object)
}

pub(super) fn check_namespace(object: &PolicyObject, root: &Location) -> Result<(), ConfigError> {
    if object.kind == PolicyKind::Cluster
        && let Some(namespace) = root.at("metadata").get("namespace")
    {
        return Err(namespace.error(PolicyError::Namespaced));
    }
    if object.kind == PolicyKind::Team && object.namespace.is_empty() {
        return Err(root
            .at("metadata")
            .error(PolicyError::Missing("metadata.namespace, which tells whose it is")));
    }
    Ok(())
}

impl Config {
    /// Checks the policy whose manifest is at `root`, against this config's facts and bounds.
    pub(crate) fn check_policy(
        &self,
        object: &PolicyObject,
        root: &Location,
        folder: &Path,
    ) -> Result<PluginConfig, ConfigError> {
        let location =
            root.get("spec").ok_or_else(|| root.error(PolicyError::Missing("a spec")))?;
        if let Some(name) = location.get("name") {
            return Err(name.error(PolicyError::NameInSpec));
        }
        let spec =
            PluginSpec { name: Some(object.plugin_name().as_str().into()), ..location.decode()? };
        let entry = match object.kind {
            PolicyKind::Cluster => self.check_cluster_policy(&spec, &location, folder)?,
            PolicyKind::Team => self.check_team_policy(object, &spec, &location)?,
        };
        Ok(PluginConfig { object: Some(object.clone().into()), ..entry })
    }

    fn check_cluster_policy(
        &self,
        spec: &PluginSpec,
        location: &Location,
        folder: &Path,
    ) -> Result<PluginConfig, ConfigError> {
        let entry = spec.check(location, folder, &self.facts)?;
        // The error about a file's digest would tell of any other file's content.
        if entry.source.file().is_some_and(|path| path.extension().is_none_or(|end| end != "wasm"))
        {
            return Err(location.at("use").error(PolicyError::NotWasm));
        }
        for (index, field) in entry.options.granted.iter().enumerate() {
            if field.kind == Kind::Pod && reaches_variables(&field.pointer) {
                return Err(location.at("allowFields").at(index).error(PolicyError::Variables));
            }
        }
        for (index, fact) in entry.facts.iter().enumerate() {
            let written = location.at("facts").at(index);
            let servers = ["prometheus", "http"].into_iter().filter_map(|key| written.get(key));
            if let Some(key) =
                servers.flat_map(|server| CREDENTIALS.map(|key| server.get(key))).flatten().next()
            {
                return Err(key.error(PolicyError::Credential));
            }
            if fact.objects().is_some_and(|query| query.fields.iter().any(reaches_variables)) {
                return Err(written.at("kubernetes").at("fields").error(PolicyError::Variables));
            }
        }
        Ok(entry)
    }

    fn check_team_policy(
        &self,
        object: &PolicyObject,
        spec: &PluginSpec,
        location: &Location,
    ) -> Result<PluginConfig, ConfigError> {
        let most = self
            .teams
            .as_ref()
            .ok_or_else(|| location.error(PolicyError::TeamsOff))?
            .max_hold
            .value;
        let mut keys = object.spec.as_object().into_iter().flat_map(|members| members.keys());
        if let Some(key) = keys.find(|key| !KEYS_OF_TEAM.contains(&key.as_str())) {
            return Err(location.at(key.as_str()).error(PolicyError::KeyOfTeam));
        }
        if !spec.source.value.starts_with("builtin:") {
            return Err(location.at("use").error(PolicyError::NotBundled));
        }
        let mut entry = spec.check(location, Path::new(""), &[])?;
        if entry.max_hold > Some(most) {
            return Err(location.at("maxHold").error(PolicyError::HoldTooLong(most)));
        }
        entry.max_hold = entry.max_hold.or(Some(most));
        entry.allow = vec![Allowed::Veto];
        entry.options.team = Some(object.namespace.as_str().into());
        entry.options.limits = Limits::of_team();
        Ok(entry)
    }

    /// Checks that the operator lets the controller ask the servers of a policy's own facts. The
    /// controller's network may reach what hands out secrets to anyone who asks.
    pub(crate) fn check_fact_urls(&self, entry: &PluginConfig) -> Result<(), ConfigError> {
        for (index, fact) in entry.facts.iter().enumerate() {
            let (FactOrigin::Prometheus { endpoint, .. } | FactOrigin::Http(endpoint)) =
                &fact.origin
            else {
                continue;
            };
            if !self
                .cluster_policies
                .fact_urls
                .iter()
                .any(|listed| is_below(&endpoint.url, &listed.value))
            {
                return Err(entry.location.at("facts").at(index).error(PolicyError::UrlNotListed));
            }
        }
        Ok(())
    }
}

fn is_below(url: &Url, listed: &Url) -> bool {
    let rest = url.path().strip_prefix(listed.path().trim_end_matches('/'));
    // A server may decode an escaped slash or dot, and so leave the listed path.
    url.origin() == listed.origin()
        && rest
            .is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !rest.contains('%'))
}

fn reaches_variables(pointer: &Pointer) -> bool {
    let mut secret = vec![LAST_APPLIED.to_owned()];
    for spec in POD_SPECS {
        secret.extend(
            ["containers", "initContainers", "ephemeralContainers"]
                .map(|list| format!("{spec}/{list}/*/env")),
        );
    }
    secret.iter().filter_map(|text| Pointer::parse(text)).any(|secret| secret.overlaps(pointer))
}
