//! A fact as an object in a dump.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FactError;
use crate::cluster::{Canonical, Fact, FactFailure, FactOrigin, FactSource, FactTooBig, FactValue};
use crate::input::kinds::API_VERSION;
use crate::time::Time;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub struct FrozenFact {
    #[serde(default)]
    api_version: String,
    #[serde(default)]
    kind: String,
    metadata: Metadata,
    /// What the source was asked, if `mortise dump` froze the fact.
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Why its source was failing, where the value was the last that it had given.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    value: Option<Canonical>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the Fact {name} has neither a value nor an error")]
pub(in crate::input) struct EmptyFact {
    name: String,
}

/// Keeps a value of `null` apart from a missing one, since a JSON document may be just `null`.
fn even_null<'de, D: serde::Deserializer<'de>>(parser: D) -> Result<Option<Canonical>, D::Error> {
    Canonical::deserialize(parser).map(Some)
}

impl FrozenFact {
    pub(in crate::input) fn checked(self) -> Result<Self, EmptyFact> {
        if self.value.is_none() && self.error.is_none() {
            return Err(EmptyFact { name: self.metadata.name });
        }
        Ok(self)
    }

    pub fn of(fact: &Fact, now: Time) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: "Fact".into(),
            metadata: Metadata { name: fact.source.name.to_string() },
            query: fact.source.question(),
            observed_at: if fact.value.is_ok() { fact.observed_at } else { Some(now) },
            error: fact.value.as_ref().err().map(FactFailure::to_string),
            value: fact.value.as_ref().ok().map(|value| value.json().clone()),
            stale: fact.stale.clone(),
        }
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    fn value_for(&self, source: &FactSource) -> Result<Canonical, FactError> {
        if let Some(query) = &self.query
            && Some(query) != source.question().as_ref()
        {
            return Err(FactError::OtherQuery { query: query.clone() });
        }
        let (None, Some(value)) = (&self.error, &self.value) else {
            return Err(FactError::FrozenError { message: self.error.clone().unwrap_or_default() });
        };
        let value = value.clone();
        if value.as_str().len() > Fact::MOST_BYTES {
            return Err(FactTooBig.into());
        }
        match source.origin {
            FactOrigin::Prometheus { .. } => with_numbers(value),
            _ => Ok(value),
        }
    }
}

/// Someone who writes samples by hand writes 1 for 1.0, or copies Prometheus' "1".
fn with_numbers(samples: Canonical) -> Result<Canonical, FactError> {
    if !samples.as_str().starts_with('[') {
        return Err(FactError::NotSamples);
    }
    let mut corrected = Vec::new();
    for sample in FactValue::new(samples).root().values() {
        let mut sample: Value = serde_json::from_str(sample.json()).unwrap_or_default();
        if let Some(number) = sample.get_mut("value") {
            let parsed = number.as_f64().or_else(|| number.as_str()?.parse().ok());
            *number = parsed.map_or(number.take(), Value::from);
        }
        corrected.push(Canonical::of(&sample));
    }
    Ok(Canonical::list(corrected.iter()))
}

/// Makes a fact from its frozen copies. Of several, the one that was observed last counts.
#[doc(hidden)]
pub fn thaw(source: &Arc<FactSource>, copies: &[&FrozenFact]) -> Fact {
    let observed_at = copies.iter().map(|copy| copy.observed_at).max().flatten();
    let latest: Vec<_> = copies
        .iter()
        .filter(|copy| copy.observed_at.is_none() || copy.observed_at == observed_at)
        .collect();
    let value = match &latest[..] {
        [first, others @ ..] if others.iter().all(|other| other == first) => {
            first.value_for(source)
        }
        _ => Err(FactError::FrozenConflict),
    };
    let stale = latest.first().and_then(|copy| copy.stale.clone());
    Fact { stale, ..Fact::of(source, observed_at, value.map_err(FactFailure::new)) }
}
