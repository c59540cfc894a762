//! Writes a catalog as the object that `raw::catalog` reads.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::catalog::{InstanceType, Offering};
use crate::cluster::{CapacityType, Catalog, Labels, Resources, Text};
use crate::input::kinds::API_VERSION;
use crate::time::Time;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    source: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sizing: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    includes_overlays: bool,
    zones: &'a [Text],
    types: BTreeMap<&'a str, Entry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    labels: &'a Labels,
    capacity: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead: Option<BTreeMap<&'a str, String>>,
    prices: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unavailable: BTreeMap<&'static str, Vec<&'a str>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    free_reservations: BTreeMap<&'a str, u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    estimated: Vec<&'static str>,
}

impl<'a> Document<'a> {
    pub(crate) fn of(catalog: &'a Catalog) -> Self {
        let entry = |instance_type: &'a InstanceType| {
            (&*instance_type.name, Entry::of(instance_type, &catalog.zones))
        };
        Self {
            api_version: API_VERSION,
            kind: "Catalog",
            metadata: json!({"name": catalog.info.name}),
            source: &catalog.info.source,
            observed_at: catalog.info.observed_at,
            currency: catalog.info.currency.as_deref(),
            sizing: if catalog.has_aws_sizes { Some("aws") } else { None },
            includes_overlays: catalog.includes_overlays,
            zones: &catalog.zones,
            types: catalog.types.iter().map(entry).collect(),
        }
    }
}

impl<'a> Entry<'a> {
    fn of(instance_type: &'a InstanceType, zones: &'a [Text]) -> Self {
        let mut entry = Self {
            labels: &instance_type.labels,
            capacity: quantities(&instance_type.capacity),
            overhead: instance_type.overhead.as_ref().map(quantities),
            prices: BTreeMap::new(),
            unavailable: BTreeMap::new(),
            free_reservations: BTreeMap::new(),
            estimated: Vec::new(),
        };
        let zone = |offering: &Offering| &*zones[offering.id.zone()];
        for capacity_type in CapacityType::ALL {
            let mut offerings = instance_type.offerings.clone();
            offerings.retain(|offering| offering.id.capacity_type() == capacity_type);
            let Some(first) = offerings.first() else { continue };
            // One number stands for the same price in every zone of the catalog.
            let is_uniform = offerings.len() == zones.len()
                && offerings.iter().all(|offering| offering.price == first.price);
            let by_zone = offerings.iter().map(|offering| (zone(offering), offering.price));
            let prices = if is_uniform { json!(first.price) } else { by_zone.collect() };
            entry.prices.insert(capacity_type.name(), prices);
            for offering in &offerings {
                if !offering.is_available {
                    entry.unavailable.entry(capacity_type.name()).or_default().push(zone(offering));
                }
                if let Some(free) = offering.free {
                    entry.free_reservations.insert(zone(offering), free);
                }
            }
        }
        if instance_type.has_estimated_labels {
            entry.estimated.push("labels");
        }
        if instance_type.has_estimated_pods {
            entry.estimated.push("pods");
        }
        entry
    }
}

/// Writes each amount as a Kubernetes quantity, in the largest unit that loses nothing.
fn quantities(resources: &Resources) -> BTreeMap<&str, String> {
    let quantity = |resource, amount: i64| match resource {
        "cpu" if amount % 1000 == 0 => (amount / 1000).to_string(),
        "cpu" => format!("{amount}m"),
        _ if amount % (1 << 30) == 0 => format!("{}Gi", amount >> 30),
        _ if amount % (1 << 20) == 0 => format!("{}Mi", amount >> 20),
        _ => amount.to_string(),
    };
    let given = resources.iter().filter(|(_, amount)| *amount > 0);
    given.map(|(resource, amount)| (resource, quantity(resource, amount))).collect()
}
