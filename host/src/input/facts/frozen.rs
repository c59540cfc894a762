//! A fact as an object in a dump.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::{Fact, FactOrigin, FactSource};
use crate::input::kinds::API_VERSION;
use crate::time::Time;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FrozenFact {
    #[serde(default)]
    api_version: String,
    #[serde(default)]
    kind: String,
    metadata: Metadata,
    /// Its source's question, where `mortise dump` froze it.
    #[serde(skip_serializing_if = "Option::is_none")]
    query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    value: Option<Value>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Metadata {
    name: String,
}

/// A document may be just `null`.
fn even_null<'de, D: serde::Deserializer<'de>>(parser: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(parser).map(Some)
}

impl FrozenFact {
    pub(in crate::input) fn read(object: Value) -> Result<Self, String> {
        let fact: Self = serde_json::from_value(object)
            .map_err(|error| format!("this Fact cannot be read: {error}"))?;
        match (&fact.value, &fact.error) {
            (None, None) => {
                Err(format!("the Fact {} has neither a value nor an error", fact.name()))
            }
            _ => Ok(fact),
        }
    }

    pub(crate) fn of(fact: &Fact, now: Time) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: "Fact".into(),
            metadata: Metadata { name: fact.source.name.to_string() },
            query: fact.source.question(),
            observed_at: if fact.value.is_ok() { fact.observed_at } else { Some(now) },
            error: fact.value.as_ref().err().cloned(),
            value: fact.value.as_ref().ok().map(|value| value.json.clone()),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.metadata.name
    }

    fn value_for(&self, source: &FactSource) -> Result<Value, String> {
        if let Some(query) =
            self.query.as_ref().filter(|query| Some(*query) != source.question().as_ref())
        {
            return Err(format!(
                "it was frozen for another query than the config's ({query}); make the dump again"
            ));
        }
        let mut value =
            self.error.clone().map_or(Ok(self.value.clone().unwrap_or_default()), Err)?;
        if value.to_string().len() > Fact::MOST_BYTES {
            return Err(Fact::too_big());
        }
        if matches!(source.origin, FactOrigin::Prometheus { .. }) {
            let samples = value
                .as_array_mut()
                .ok_or("its frozen value is not a list of labels and values")?;
            // Someone who writes one by hand writes 1 for 1.0, or copies Prometheus' "1".
            for number in samples.iter_mut().filter_map(|sample| sample.get_mut("value")) {
                let parsed = number.as_f64().or_else(|| number.as_str()?.parse().ok());
                *number = parsed.map_or(number.take(), Value::from);
            }
        }
        Ok(value)
    }
}

/// Of several copies, the one that was observed last counts.
pub(crate) fn thaw(source: &Arc<FactSource>, copies: &[&FrozenFact]) -> Fact {
    let observed_at = copies.iter().map(|copy| copy.observed_at).max().flatten();
    let latest: Vec<_> = copies
        .iter()
        .filter(|copy| copy.observed_at.is_none() || copy.observed_at == observed_at)
        .collect();
    let value = match &latest[..] {
        [first, others @ ..] if others.iter().all(|other| other == first) => first.value_for(source),
        _ => Err("the input has two copies of it that differ, and observedAt does not say which is newer".into()),
    };
    Fact::of(source, observed_at, value)
}
