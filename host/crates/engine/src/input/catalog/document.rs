//! Writes a catalog as the object that `raw::catalog` reads.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::catalog::{InstanceType, Offering};
use crate::cluster::{CapacityType, Catalog, Labels, Resources, Text};
use crate::input::kinds::API_VERSION;
use crate::time::Time;

/// A catalog of instance types and prices, as mortise writes it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub struct Document<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Metadata<'a>,
    /// Where the prices are from.
    source: &'a str,
    /// When the prices were taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_at: Option<Time>,
    /// The currency of the prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<&'a str>,
    /// With `aws`, the overhead, the disk and the pods follow from each pool's EC2NodeClass. `pods` is
    /// then what the type's network interfaces allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    sizing: Option<&'static str>,
    /// Whether NodeOverlays are in the prices already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    includes_overlays: bool,
    /// The zones, up to 40.
    zones: &'a [Text],
    /// The instance types by name, up to 20,000.
    types: BTreeMap<&'a str, Entry<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    /// The labels of its nodes.
    #[schemars(with = "BTreeMap<String, String>")]
    labels: &'a Labels,
    /// Its resources. `cpu` and `memory` are required, and `pods` defaults to 110.
    capacity: BTreeMap<&'a str, String>,
    /// What pods cannot have of the capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead: Option<BTreeMap<&'a str, String>>,
    /// The price for an hour, by `on-demand`, `spot` or `reserved`.
    prices: BTreeMap<&'static str, Prices<'a>>,
    /// By capacity type, the zones in which it cannot be launched now. Running nodes keep their price.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unavailable: BTreeMap<&'static str, Vec<&'a str>>,
    /// By zone, how many reserved machines are free. The default is one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    free_reservations: BTreeMap<&'a str, u32>,
    /// `labels` if the type may have more labels, and `pods` if that limit is a guess.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    estimated: Vec<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Metadata<'a> {
    name: &'a str,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Prices<'a> {
    /// One price for every zone. Null if it is not known.
    Everywhere(Option<f64>),
    /// A price for each zone that has the type.
    ByZone(BTreeMap<&'a str, Option<f64>>),
}

impl<'a> Document<'a> {
    #[doc(hidden)]
    pub fn of(catalog: &'a Catalog) -> Self {
        let entry = |instance_type: &'a InstanceType| {
            (&*instance_type.name, Entry::of(instance_type, &catalog.zones))
        };
        Self {
            api_version: API_VERSION,
            kind: "Catalog",
            metadata: Metadata { name: &catalog.info.name },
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
            let prices = if is_uniform {
                Prices::Everywhere(first.price)
            } else {
                Prices::ByZone(by_zone.collect())
            };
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
