//! NodeOverlays.

use serde::Deserialize;
use serde_json::Value;

use super::ObjectError;
use super::metadata::Metadata;
use super::scalars::text;
use super::template::{amounts, items, requirements};
use crate::cluster::catalog::PriceChange;
use crate::cluster::{NodeOverlay, Text};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawOverlay<'a> {
    pub(super) metadata: Metadata<'a>,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl RawOverlay<'_> {
    pub(super) fn convert(self, name: Text) -> Result<NodeOverlay, ObjectError> {
        let read = |field: &'static str, parse: fn(&str) -> Option<PriceChange>| {
            let Some(given) = text(&self.spec[field]) else { return Ok(None) };
            match parse(&given) {
                Some(change) => Ok(Some(change)),
                None => Err(ObjectError::OverlayPrice { name: name.clone(), field, given }),
            }
        };
        let adjustment = read("priceAdjustment", parse_adjustment)?;
        let price = read("price", parse_price)?.or(adjustment);
        let validation = items(&self.status["conditions"])
            .find(|condition| condition["type"] == "ValidationSucceeded");
        Ok(NodeOverlay {
            weight: text(&self.spec["weight"]).and_then(|weight| weight.parse().ok()).unwrap_or(0),
            requirements: requirements(&self.spec["requirements"]).collect(),
            price,
            capacity: amounts(&self.spec["capacity"]),
            is_valid: validation
                .and_then(|condition| text(&condition["status"])?.to_lowercase().parse().ok()),
            name,
        })
    }
}

fn parse_adjustment(text: &str) -> Option<PriceChange> {
    let number = parse_finite(text.trim_end_matches('%'))?;
    Some(if text.ends_with('%') { PriceChange::Percent(number) } else { PriceChange::Add(number) })
}

fn parse_price(text: &str) -> Option<PriceChange> {
    parse_finite(text).filter(|price| *price >= 0.0).map(PriceChange::Set)
}

fn parse_finite(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite())
}
