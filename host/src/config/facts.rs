//! The config's `facts`.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::endpoint::{check_keys, read_endpoint};
use super::{ConfigError, Entry, entry};
use crate::cluster::{
    FactOrigin, FactSource, ObjectQuery, Operator, Pointer, Requirement, Selector, Text,
};
use crate::time::{Duration, format_duration};

/// A plan keeps one bit for each.
const MOST_FACTS: usize = 64;

const KEPT_OF_EVERY_OBJECT: [&str; 3] =
    ["/metadata/name", "/metadata/namespace", "/metadata/labels"];

pub(super) fn read_all(
    list: Option<&Entry>,
    folder: &Path,
) -> Result<Vec<Arc<FactSource>>, ConfigError> {
    let mut facts = Vec::new();
    for entry in entry::items(list)? {
        let [name, kubernetes, prometheus, http, ..] = entry.keys([
            "name",
            "kubernetes",
            "prometheus",
            "http",
            "every",
            "maxAge",
            "timeout",
        ])?;
        let origin = match (kubernetes, prometheus, http) {
            (Some(objects), None, None) => FactOrigin::Kubernetes(read_objects(objects)?),
            (None, Some(server), None) => {
                check_keys(server, &["query"], "{url: URL, query: QUERY}")?;
                let query = server.require("query", server.get("query"))?.text()?;
                FactOrigin::Prometheus { endpoint: read_endpoint(server, folder)?, query }
            }
            (None, None, Some(server)) => {
                check_keys(server, &[], "{url: URL}")?;
                FactOrigin::Http(read_endpoint(server, folder)?)
            }
            _ => {
                return Err(entry.error(
                    "a fact needs exactly one of the keys kubernetes, prometheus and http",
                ));
            }
        };
        let name = entry.require("name", name)?.parsed(|name| check_name(name, &facts))?;
        facts.push(with_times(entry, name, origin)?.into());
    }
    Ok(facts)
}

pub(crate) fn check_name(name: &str, earlier: &[Arc<FactSource>]) -> Result<Text, String> {
    let is_well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match () {
        () if !is_well_formed => {
            Err(format!("{name:?} is not a name of letters, digits, - and _ from a letter on"))
        }
        () if earlier.iter().any(|other| &*other.name == name) => {
            Err(format!("an earlier fact is named {name:?} too"))
        }
        () if earlier.len() == MOST_FACTS => {
            Err(format!("a config can have no more than {MOST_FACTS} facts"))
        }
        () => Ok(name.into()),
    }
}

fn with_times(entry: &Entry, name: Text, origin: FactOrigin) -> Result<FactSource, ConfigError> {
    let time = |key| {
        let checked = |given: &Entry| match given.duration()? {
            time if (Duration::milliseconds(100)..=Duration::days(7)).contains(&time) => Ok(time),
            _ => Err(given.refuse("is not from 100ms to 7d")),
        };
        entry.get(key).map(checked).transpose()
    };
    let is_watched = matches!(origin, FactOrigin::Kubernetes(_));
    if let Some(every) = entry.get("every").filter(|_| is_watched) {
        return Err(
            every.error("Kubernetes objects are watched and not polled, so remove this key")
        );
    }
    let given_max_age = time("maxAge")?;
    let every = time("every")?
        .unwrap_or(given_max_age.map_or(FactSource::EVERY, |most| FactSource::EVERY.min(most / 4)));
    let max_age = given_max_age.unwrap_or(FactSource::MAX_AGE.max(every * 4));
    if max_age <= every {
        let every = format_duration(every);
        return Err(entry
            .nearest("/maxAge")
            .refuse(&format!("would run out between two fetches, which are {every} apart")));
    }
    Ok(FactSource {
        name,
        origin,
        every,
        max_age,
        timeout: time("timeout")?.unwrap_or(FactSource::TIMEOUT),
    })
}

fn read_objects(entry: &Entry) -> Result<ObjectQuery, ConfigError> {
    let [api_version, kind, namespace, selector, fields] =
        entry.keys(["apiVersion", "kind", "namespace", "selector", "fields"])?;
    let matching = |given: &Entry, pattern: &str, complaint: &str| {
        let text = given.text()?;
        let is_match = Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&text));
        if is_match { Ok(text) } else { Err(given.refuse(complaint)) }
    };
    let api_version = matching(
        entry.require("apiVersion", api_version)?,
        "^([a-z0-9][a-z0-9.-]*/)?v[a-z0-9]+$",
        "is not an apiVersion such as v1 or apps/v1",
    )?;
    let given_kind = entry.require("kind", kind)?;
    if !api_version.contains('/') && given_kind.text()?.to_lowercase().starts_with("secret") {
        return Err(given_kind
            .error("Secrets cannot be a fact, since plugins and dumps would get their data"));
    }
    let pointer = |field: &Entry| {
        Pointer::parse(&field.text()?)
            .ok_or_else(|| field.refuse("is not a JSON pointer such as /spec/replicas"))
    };
    let mut fields = entry::items(fields)?.iter().map(pointer).collect::<Result<Vec<_>, _>>()?;
    fields.extend(KEPT_OF_EVERY_OBJECT.into_iter().filter_map(Pointer::parse));
    fields.sort();
    fields.dedup();
    Ok(ObjectQuery {
        api_version,
        kind: matching(given_kind, "^[A-Z][A-Za-z0-9]*$", "is not a kind such as Deployment")?,
        namespace: namespace
            .map(|name| matching(name, "^[a-z0-9-]+$", "is not the name of a namespace"))
            .transpose()?,
        selector: selector.map_or(Ok(Selector::default()), read_selector)?,
        fields,
    })
}

/// As `kubectl --selector` takes it, as a manifest has it, or as a Service's plain map.
fn read_selector(entry: &Entry) -> Result<Selector, ConfigError> {
    let Ok(members) = entry.members() else { return entry.parsed(parse_selector) };
    let mut selector = Selector::default();
    let mut labels = members;
    if members.iter().any(|(key, _)| key.starts_with("match")) {
        let [match_labels, expressions] = entry.keys(["matchLabels", "matchExpressions"])?;
        labels = match_labels.map_or(Ok(&[][..]), Entry::members)?;
        for expression in entry::items(expressions)? {
            let [key, operator, values] = expression.keys(["key", "operator", "values"])?;
            let operators = [
                ("In", Operator::In),
                ("NotIn", Operator::NotIn),
                ("Exists", Operator::Exists),
                ("DoesNotExist", Operator::DoesNotExist),
            ];
            selector.0.push(Requirement {
                key: expression.require("key", key)?.text()?.into(),
                operator: expression.require("operator", operator)?.choice(&operators)?,
                values: entry::items(values)?
                    .iter()
                    .map(|value| value.text().map(Text::from))
                    .collect::<Result<_, _>>()?,
            });
        }
    }
    for (key, value) in labels {
        selector.0.push(Requirement {
            key: key.as_str().into(),
            operator: Operator::In,
            values: vec![value.text()?.into()],
        });
    }
    // The API server gets it as text, and must read the same from that.
    parse_selector(&selector.to_query()).map_err(|cause| entry.error(cause))
}

fn parse_selector(text: &str) -> Result<Selector, String> {
    static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^\s*(?:!\s*([\w./-]+)|([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w\s.,-]*)\))?)\s*(?:,|$)").ok()
    });
    let (mut selector, mut rest) = (Selector::default(), text.trim());
    while !rest.is_empty() {
        let term = TERM.as_ref().and_then(|term| term.captures(rest));
        let term = term.ok_or_else(|| {
            format!("{rest:?} is not a selector such as \"app=web,tier in (a,b),!canary\"")
        })?;
        let part = |either, or| term.get(either).or(term.get(or)).map(|part| part.as_str());
        let operator = match part(3, 5) {
            Some("!=" | "notin") => Operator::NotIn,
            Some(_) => Operator::In,
            None if term.get(1).is_some() => Operator::DoesNotExist,
            None => Operator::Exists,
        };
        let values = part(4, 6)
            .into_iter()
            .flat_map(|values| values.split(','))
            .map(|value| value.trim().into());
        selector.0.push(Requirement {
            key: part(1, 2).unwrap_or_default().into(),
            operator,
            values: values.collect(),
        });
        rest = &rest[term[0].len()..];
    }
    Ok(selector)
}
