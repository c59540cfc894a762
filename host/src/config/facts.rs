//! The config's `facts`.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use mortise_engine::cluster::{FactOrigin, FactSource, ObjectQuery, Pointer, Selector, Text};
use mortise_engine::spelling::unknown;
use mortise_engine::time::{Duration, format_duration};
use regex::Regex;
use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::decode::DecodeError;
use super::endpoint::{EndpointSpec, decode_endpoint};
use super::invalid::{Invalid, Within};
use super::selector::SelectorSpec;
use super::values::{FromText, Malformed, MayBeBlank, Scalar};

/// A plan keeps one bit for each fact in a `u64`.
pub(super) const MOST_FACTS: usize = 64;

const KEPT_OF_EVERY_OBJECT: [&str; 3] =
    ["/metadata/name", "/metadata/namespace", "/metadata/labels"];

/// Data from outside the nodes and their pods. It has exactly one source.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("oneOf" = [
    {"required": ["kubernetes"]}, {"required": ["prometheus"]}, {"required": ["http"]}
]))]
pub(crate) struct FactSpec {
    /// The unique name by which plugins read it.
    name: Scalar<FactName>,
    /// Kubernetes objects, which a plugin sees as a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    kubernetes: Option<ObjectsSpec>,
    /// A Prometheus query, which a plugin sees as a list of labels and values.
    #[serde(default, deserialize_with = "prometheus", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("required" = ["query"]))]
    prometheus: Option<EndpointSpec>,
    /// A JSON document that is fetched over HTTP.
    #[serde(default, deserialize_with = "http", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("not" = {"required": ["query"]}))]
    http: Option<EndpointSpec>,
    /// How often the controller fetches it. The default is 30s, or a quarter of a shorter `maxAge`.
    /// Kubernetes objects are watched instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    every: Option<Scalar<Duration>>,
    /// How long its last value is used while its source fails. The default is 2m, or four times a
    /// longer `every`.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_age: Option<Scalar<Duration>>,
    /// How long one request may take. The default is 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Scalar<Duration>>,
}

fn prometheus<'de, D: Deserializer<'de>>(value: D) -> Result<Option<EndpointSpec>, D::Error> {
    decode_endpoint(value, "{url: URL, query: QUERY}").map(Some)
}

fn http<'de, D: Deserializer<'de>>(value: D) -> Result<Option<EndpointSpec>, D::Error> {
    decode_endpoint(value, "{url: URL}").map(Some)
}

/// The objects of one kind. Each has its name, its namespace, its labels and the listed fields.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ObjectsSpec {
    /// The group and the version, such as `v1` or `apps/v1`.
    api_version: Scalar,
    /// The kind, such as `Deployment`. Secrets are refused.
    kind: Scalar,
    /// The only namespace to read. By default all are read.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<Scalar>,
    /// A selector on labels, as `kubectl --selector` takes it or as a manifest has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<SelectorSpec>,
    /// The further fields to keep, as JSON pointers in which `*` is every key or index.
    #[serde(default)]
    fields: MayBeBlank<Vec<Scalar<Pointer>>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FactError {
    #[error("{0:?} is not a name of letters, digits, - and _ from a letter on")]
    MalformedName(String),
    #[error("an earlier fact is named {0:?} too")]
    DuplicateName(Text),
    #[error("a config can have no more than {MOST_FACTS} facts")]
    TooMany,
    #[error("there is no fact {0:?}; give its source under the config's `facts`")]
    NoFacts(String),
    #[error("{}", unknown("fact", .name, .known))]
    Unknown { name: String, known: Vec<Text> },
    #[error("a fact needs exactly one of the keys kubernetes, prometheus and http")]
    NotOneSource,
    #[error("only a fact from prometheus takes a query")]
    QueryWithoutPrometheus,
    #[error("Secrets cannot be a fact, since plugins and dumps would get their data")]
    Secrets,
    #[error("Kubernetes objects are watched and not polled, so remove this key")]
    PolledObjects,
    #[error("{0} is not from 100ms to 7d")]
    DurationOutOfRange(Value),
    #[error("{max_age} would run out between two fetches, which are {} apart", format_duration(*.every))]
    MaxAgeTooShort { max_age: Value, every: Duration },
}

impl FactSpec {
    /// The paths of files are relative to `folder`.
    pub(crate) fn check(&self, folder: &Path) -> Result<FactSource, Invalid> {
        let origin = self.origin(folder)?;
        if self.kubernetes.is_some() && self.every.is_some() {
            return Err(Invalid::at("every", FactError::PolledObjects));
        }
        // The defaults of `every` and `maxAge` follow each other, so that a value outlasts four fetches.
        let given_max_age = in_range(&self.max_age).within("maxAge")?;
        let every = match (in_range(&self.every).within("every")?, given_max_age) {
            (Some(every), _) => every,
            (None, Some(max_age)) => FactSource::EVERY.min(max_age / 4),
            (None, None) => FactSource::EVERY,
        };
        if let Some(max_age) = &self.max_age
            && max_age.value <= every
        {
            let max_age = max_age.written().clone();
            return Err(Invalid::at("maxAge", FactError::MaxAgeTooShort { max_age, every }));
        }
        Ok(FactSource {
            name: self.name.value.0.clone(),
            origin,
            every,
            max_age: given_max_age.unwrap_or(FactSource::MAX_AGE.max(every * 4)),
            timeout: in_range(&self.timeout).within("timeout")?.unwrap_or(FactSource::TIMEOUT),
        })
    }

    fn origin(&self, folder: &Path) -> Result<FactOrigin, Invalid> {
        match (&self.kubernetes, &self.prometheus, &self.http) {
            (Some(objects), None, None) => {
                objects.check().map(FactOrigin::Kubernetes).within("kubernetes")
            }
            (None, Some(server), None) => {
                let Some(query) = &server.query else {
                    return Err(Invalid::at("prometheus", DecodeError::MissingKey("query")));
                };
                let endpoint = server.check(folder).within("prometheus")?;
                Ok(FactOrigin::Prometheus { endpoint, query: query.value.clone() })
            }
            (None, None, Some(server)) if server.query.is_some() => {
                Err(Invalid::at("query", FactError::QueryWithoutPrometheus).within("http"))
            }
            (None, None, Some(server)) => server.check(folder).map(FactOrigin::Http).within("http"),
            _ => Err(Invalid::new(FactError::NotOneSource)),
        }
    }
}

fn in_range(duration: &Option<Scalar<Duration>>) -> Result<Option<Duration>, Invalid> {
    let Some(duration) = duration else { return Ok(None) };
    if !(Duration::milliseconds(100)..=Duration::days(7)).contains(&duration.value) {
        return Err(Invalid::new(FactError::DurationOutOfRange(duration.written().clone())));
    }
    Ok(Some(duration.value))
}

impl ObjectsSpec {
    fn check(&self) -> Result<ObjectQuery, Invalid> {
        // The group, the kind and the namespace go into a URL's path, so their forms are strict.
        let api_version = matching(
            &self.api_version,
            "^([a-z0-9][a-z0-9.-]*/)?v[a-z0-9]+$",
            "an apiVersion such as v1 or apps/v1",
        )
        .within("apiVersion")?;
        if !api_version.contains('/') && self.kind.value.to_lowercase().starts_with("secret") {
            return Err(Invalid::at("kind", FactError::Secrets));
        }
        let kind = matching(&self.kind, "^[A-Z][A-Za-z0-9]*$", "a kind such as Deployment")
            .within("kind")?;
        let namespace = match &self.namespace {
            Some(name) => Some(
                matching(name, "^[a-z0-9-]+$", "the name of a namespace").within("namespace")?,
            ),
            None => None,
        };
        let selector = match &self.selector {
            Some(selector) => selector.check().within("selector")?,
            None => Selector::default(),
        };
        let mut fields: Vec<_> = self.fields.iter().map(|field| field.value.clone()).collect();
        fields.extend(KEPT_OF_EVERY_OBJECT.into_iter().filter_map(Pointer::parse));
        fields.sort();
        fields.dedup();
        Ok(ObjectQuery { api_version, kind, namespace, selector, fields })
    }
}

fn matching(text: &Scalar, pattern: &str, expected: &'static str) -> Result<String, Invalid> {
    if Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&text.value)) {
        return Ok(text.value.clone());
    }
    Err(Invalid::new(Malformed::new(&text.value, expected)))
}

/// Checks the `facts` of a config or of a plugin's entry, and adds them to the list.
pub(super) fn add_facts(
    facts: &mut Vec<Arc<FactSource>>,
    specs: &[FactSpec],
    folder: &Path,
) -> Result<(), Invalid> {
    for (index, spec) in specs.iter().enumerate() {
        let added = spec
            .check(folder)
            .and_then(|fact| add_fact(facts, fact).map_err(|cause| Invalid::at("name", cause)));
        added.within(index).within("facts")?;
    }
    Ok(())
}

/// Adds a fact to the list, unless its name is taken or the list is full.
pub(crate) fn add_fact(
    facts: &mut Vec<Arc<FactSource>>,
    fact: FactSource,
) -> Result<(), FactError> {
    if facts.iter().any(|earlier| earlier.name == fact.name) {
        return Err(FactError::DuplicateName(fact.name));
    }
    if facts.len() == MOST_FACTS {
        return Err(FactError::TooMany);
    }
    facts.push(Arc::new(fact));
    Ok(())
}

pub(super) fn find_fact<'a>(
    name: &str,
    facts: &'a [Arc<FactSource>],
) -> Result<&'a Arc<FactSource>, FactError> {
    if facts.is_empty() {
        return Err(FactError::NoFacts(name.into()));
    }
    facts.iter().find(|fact| &*fact.name == name).ok_or_else(|| FactError::Unknown {
        name: name.into(),
        known: facts.iter().map(|fact| fact.name.clone()).collect(),
    })
}

pub(crate) fn parse_fact_name(name: &str) -> Result<Text, FactError> {
    let is_well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_well_formed { Ok(name.into()) } else { Err(FactError::MalformedName(name.into())) }
}

#[derive(Debug, Clone)]
struct FactName(Text);

impl FromText for FactName {
    const NAME: &'static str = "FactName";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        parse_fact_name(text).map(Self)
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_-]*$"})
    }
}

impl FromText for Pointer {
    const NAME: &'static str = "JsonPointer";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        Self::parse(text)
            .ok_or_else(|| Malformed::new(text, "a JSON pointer such as /spec/replicas"))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^(/[^/]+)+$", "examples": ["/spec/replicas"]})
    }
}
