//! The `selector` of a fact that lists Kubernetes objects.

use std::fmt;
use std::sync::LazyLock;

use mortise_engine::cluster::{Operator, Requirement, Selector};
use regex::Regex;
use schemars::JsonSchema;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::invalid::Invalid;
use super::values::{Malformed, OrderedMap, Scalar};

/// A selector on labels, in one of three forms.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum SelectorSpec {
    /// The text that `kubectl --selector` takes.
    Query(Scalar),
    /// The `matchLabels` and `matchExpressions` of a manifest.
    Manifest(LabelSelector),
    /// The labels that must all be there, as a Service has them.
    Labels(OrderedMap<Scalar>),
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct LabelSelector {
    match_labels: OrderedMap<Scalar>,
    match_expressions: Vec<LabelExpression>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LabelExpression {
    key: Scalar,
    operator: LabelOperator,
    #[serde(default)]
    values: Vec<Scalar>,
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl SelectorSpec {
    pub(super) fn check(&self) -> Result<Selector, Invalid> {
        // The API server gets every form as text, so each is checked by parsing that text.
        let query = match self {
            Self::Query(query) => query.value.clone(),
            Self::Manifest(selector) => {
                to_query(&selector.match_expressions, &selector.match_labels)
            }
            Self::Labels(labels) => to_query(&[], labels),
        };
        parse_query(&query).map_err(Invalid::new)
    }
}

fn to_query(expressions: &[LabelExpression], labels: &OrderedMap<Scalar>) -> String {
    let mut requirements = Vec::new();
    for expression in expressions {
        requirements.push(Requirement {
            key: expression.key.value.as_str().into(),
            operator: match expression.operator {
                LabelOperator::In => Operator::In,
                LabelOperator::NotIn => Operator::NotIn,
                LabelOperator::Exists => Operator::Exists,
                LabelOperator::DoesNotExist => Operator::DoesNotExist,
            },
            values: expression.values.iter().map(|value| value.value.as_str().into()).collect(),
        });
    }
    for (key, value) in labels.iter() {
        let values = vec![value.value.as_str().into()];
        requirements.push(Requirement { key: key.into(), operator: Operator::In, values });
    }
    Selector(requirements).to_query()
}

/// Matches the first term of a query, with the comma after it.
static TERM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?x) ^\s*
        (?: !\s* (?<absent_key>[\w./-]+)
          | (?<key>[\w./-]+)
            (?: \s* (?<sign>==?|!=) \s* (?<value>[\w.-]*)
              | \s+ (?<word>in|notin) \s* \( (?<values>[\w\s.,-]*) \)
            )?
        )
        \s* (?:,|$)",
    )
    .ok()
});

fn parse_query(text: &str) -> Result<Selector, Malformed> {
    let mut requirements = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let Some(term) = TERM.as_ref().and_then(|term| term.captures(rest)) else {
            return Err(Malformed::new(
                rest,
                "a selector such as \"app=web,tier in (a,b),!canary\"",
            ));
        };
        let group = |name| term.name(name).map(|group| group.as_str());
        let operator = match group("sign").or(group("word")) {
            Some("!=" | "notin") => Operator::NotIn,
            Some(_) => Operator::In,
            None if group("absent_key").is_some() => Operator::DoesNotExist,
            None => Operator::Exists,
        };
        let values = match group("value").or(group("values")) {
            Some(values) => values.split(',').map(|value| value.trim().into()).collect(),
            None => Vec::new(),
        };
        let key = group("absent_key").or(group("key")).unwrap_or_default().into();
        requirements.push(Requirement { key, operator, values });
        rest = &rest[term[0].len()..];
    }
    Ok(Selector(requirements))
}

// A derived untagged enum would only say that no form matches, and not what is wrong or where.
impl<'de> Deserialize<'de> for SelectorSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SelectorVisitor)
    }
}

struct SelectorVisitor;

impl<'de> Visitor<'de> for SelectorVisitor {
    type Value = SelectorSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a selector")
    }

    fn visit_str<E: Error>(self, query: &str) -> Result<SelectorSpec, E> {
        Ok(SelectorSpec::Query(query.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<SelectorSpec, E> {
        Scalar::parse(number.into()).map(SelectorSpec::Query)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<SelectorSpec, E> {
        Scalar::parse(number.into()).map(SelectorSpec::Query)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<SelectorSpec, E> {
        Scalar::parse(number.into()).map(SelectorSpec::Query)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SelectorSpec, A::Error> {
        const KEYS: &[&str] = &["matchLabels", "matchExpressions"];
        let mut manifest: Option<LabelSelector> = None;
        let mut labels = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "matchLabels" => {
                    manifest.get_or_insert_default().match_labels = map.next_value()?
                }
                "matchExpressions" => {
                    manifest.get_or_insert_default().match_expressions = map.next_value()?;
                }
                // Taken for a label, a misspelt `matchLabels` would silently select nothing.
                _ if key.starts_with("match") => return Err(Error::unknown_field(&key, KEYS)),
                _ => labels.push((key, map.next_value()?)),
            }
        }
        match (manifest, labels.first()) {
            (Some(_), Some((key, _))) => Err(Error::unknown_field(key, KEYS)),
            (Some(manifest), None) => Ok(SelectorSpec::Manifest(manifest)),
            (None, _) => Ok(SelectorSpec::Labels(OrderedMap(labels))),
        }
    }
}
