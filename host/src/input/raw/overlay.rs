//! NodeOverlays.

use serde::Deserialize;
use serde_json::Value;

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
    pub(super) fn convert(self, name: Text) -> Result<NodeOverlay, String> {
        let mut price = None;
        for (field, is_adjustment) in [("priceAdjustment", true), ("price", false)] {
            if let Some(given) = text(&self.spec[field]) {
                let fault = || format!("NodeOverlay {name}: spec.{field} {given:?} is no amount");
                price = Some(price_change(&given, is_adjustment).ok_or_else(fault)?);
            }
        }
        let validation =
            items(&self.status["conditions"]).find(|each| each["type"] == "ValidationSucceeded");
        Ok(NodeOverlay {
            weight: text(&self.spec["weight"]).and_then(|it| it.parse().ok()).unwrap_or(0),
            requirements: requirements(&self.spec["requirements"]).collect(),
            price,
            capacity: amounts(&self.spec["capacity"]),
            is_valid: validation
                .and_then(|each| text(&each["status"])?.to_lowercase().parse().ok()),
            name,
        })
    }
}

fn price_change(text: &str, is_adjustment: bool) -> Option<PriceChange> {
    let number = text.trim_end_matches('%').parse::<f64>().ok().filter(|it| it.is_finite())?;
    match (is_adjustment, text.ends_with('%')) {
        (true, true) => Some(PriceChange::Percent(number)),
        (true, false) => Some(PriceChange::Add(number)),
        (false, false) if number >= 0.0 => Some(PriceChange::Set(number)),
        (false, _) => None,
    }
}
