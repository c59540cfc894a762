//! A `Catalog`, as a file has it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::quantity::{ResourceMap, resources};
use super::scalars::{Map, Str, StringMap, Timestamp, non_empty, pairs, time};
use crate::cluster::catalog::{DEFAULT_PODS, InstanceType, Offering, OfferingId};
use crate::cluster::{CapacityType, Catalog, CatalogInfo, Text};
use crate::input::interner::Interner;
use crate::spelling::unknown;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawCatalog<'a> {
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "kind")]
    _kind: Option<IgnoredAny>,
    metadata: Option<super::metadata::Metadata<'a>>,
    source: Option<Str<'a>>,
    observed_at: Option<Timestamp>,
    currency: Option<Str<'a>>,
    sizing: Option<Sizing>,
    includes_overlays: Option<bool>,
    zones: Vec<Str<'a>>,
    types: Map<'a, RawType<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sizing {
    Aws,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
#[serde(expecting = "a map with capacity and prices")]
struct RawType<'a> {
    labels: StringMap<'a>,
    capacity: ResourceMap<'a>,
    overhead: ResourceMap<'a>,
    prices: Option<Map<'a, Prices>>,
    unavailable: Option<Map<'a, Vec<Str<'a>>>>,
    free_reservations: Option<BTreeMap<String, u32>>,
    estimated: Option<Vec<Estimated>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Estimated {
    Labels,
    Pods,
}

enum Prices {
    InEveryZone(f64),
    ByZone(BTreeMap<String, f64>),
}

impl<'de> Deserialize<'de> for Prices {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        struct Reader;
        impl<'de> Visitor<'de> for Reader {
            type Value = Prices;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a price such as 0.107, or one for each zone")
            }

            fn visit_f64<E: de::Error>(self, price: f64) -> Result<Prices, E> {
                Ok(Prices::InEveryZone(price))
            }

            fn visit_u64<E: de::Error>(self, price: u64) -> Result<Prices, E> {
                self.visit_f64(price as f64)
            }

            fn visit_i64<E: de::Error>(self, price: i64) -> Result<Prices, E> {
                self.visit_f64(price as f64)
            }

            fn visit_map<A: MapAccess<'de>>(self, zones: A) -> Result<Prices, A::Error> {
                BTreeMap::deserialize(MapAccessDeserializer::new(zones)).map(Prices::ByZone)
            }
        }
        parser.deserialize_any(Reader)
    }
}

/// What is wrong in a catalog that is well-formed.
pub(in crate::input) struct CatalogFault {
    /// The path of the faulty field, such as `types.m5.large.prices`.
    pub(in crate::input) path: String,
    pub(in crate::input) cause: String,
}

fn fault(path: &str, cause: impl Into<String>) -> CatalogFault {
    CatalogFault { path: path.into(), cause: cause.into() }
}

impl RawCatalog<'_> {
    /// The catalog's `source` is left empty if the file names none.
    pub(in crate::input) fn convert(
        self,
        interner: &mut Interner,
    ) -> Result<Catalog, CatalogFault> {
        let mut zones: Vec<Text> = self.zones.iter().map(|zone| Text::from(&**zone)).collect();
        zones.sort();
        zones.dedup();
        if zones.len() > Catalog::MOST_ZONES {
            return Err(fault("zones", format!("the limit is {} zones", Catalog::MOST_ZONES)));
        }
        if !(1..=Catalog::MOST_TYPES).contains(&self.types.0.len()) {
            let cause = format!("there must be from 1 to {} instance types", Catalog::MOST_TYPES);
            return Err(fault("types", cause));
        }
        let mut types = Vec::new();
        for (name, given) in &self.types.0 {
            let within =
                |CatalogFault { path, cause }| fault(&format!("types.{}{path}", &**name), cause);
            types.push(given.convert(name, &zones, interner).map_err(within)?);
        }
        types.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(twice) = types.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(fault(&format!("types.{}", twice[0].name), "it is given twice"));
        }
        let info = CatalogInfo {
            name: self
                .metadata
                .and_then(|metadata| metadata.name())
                .unwrap_or_else(|| "catalog".into()),
            source: non_empty(&self.source).unwrap_or_default().into(),
            observed_at: time(self.observed_at),
            currency: non_empty(&self.currency).map(Text::from),
            types: types.len(),
        };
        Ok(Catalog {
            info,
            zones,
            types,
            has_aws_sizes: self.sizing.is_some(),
            includes_overlays: self.includes_overlays == Some(true),
            tables: Default::default(),
        })
    }
}

impl RawType<'_> {
    fn convert(
        &self,
        name: &str,
        zones: &[Text],
        interner: &mut Interner,
    ) -> Result<InstanceType, CatalogFault> {
        let mut capacity = resources(&self.capacity, interner);
        if capacity.cpu == 0 || capacity.memory == 0 {
            return Err(fault(".capacity", "it needs cpu and memory"));
        }
        if capacity.pods == 0 {
            capacity.pods = DEFAULT_PODS;
        }
        let overhead = self.overhead.as_ref().map(|_| resources(&self.overhead, interner));
        if overhead.as_ref().is_some_and(|overhead| {
            overhead.cpu > capacity.cpu || overhead.memory > capacity.memory
        }) {
            return Err(fault(".overhead", "it is more than the capacity"));
        }
        let is_estimated = |what| self.estimated.iter().flatten().any(|listed| *listed == what);
        Ok(InstanceType {
            name: name.into(),
            labels: interner.labels(pairs(&self.labels)),
            capacity,
            overhead,
            offerings: self.offerings(zones)?,
            has_estimated_labels: is_estimated(Estimated::Labels),
            has_estimated_pods: is_estimated(Estimated::Pods),
        })
    }

    fn offerings(&self, zones: &[Text]) -> Result<Vec<Offering>, CatalogFault> {
        let capacity_type = |path: &str, name: &str| {
            let known = CapacityType::ALL.map(CapacityType::name);
            CapacityType::named(name)
                .ok_or_else(|| fault(path, unknown("capacity type", name, &known)))
        };
        let zone = |path: &str, name: &str| {
            let zone_index = zones.iter().position(|zone| **zone == *name);
            zone_index.ok_or_else(|| fault(path, unknown("zone", name, zones)))
        };
        let mut offerings = BTreeMap::new();
        for (name, prices) in self.prices.iter().flat_map(|map| &map.0) {
            let bought_as = capacity_type(".prices", name)?;
            let by_zone = match prices {
                Prices::InEveryZone(_) if zones.is_empty() => {
                    return Err(fault(".prices", "the catalog has no zones for it"));
                }
                Prices::InEveryZone(price) => {
                    Vec::from_iter((0..zones.len()).map(|zone_index| (zone_index, *price)))
                }
                Prices::ByZone(prices) => (prices.iter())
                    .map(|(name, price)| Ok((zone(".prices", name)?, *price)))
                    .collect::<Result<_, _>>()?,
            };
            for (zone_index, price) in by_zone {
                if !Offering::PRICES.contains(&price) {
                    return Err(fault(".prices", format!("{price:?} is not a price")));
                }
                let id = OfferingId::new(zone_index, bought_as);
                offerings.insert(
                    id,
                    Offering { id, price: Some(price), is_available: true, free: None },
                );
            }
        }
        for (name, closed) in self.unavailable.iter().flat_map(|map| &map.0) {
            let bought_as = capacity_type(".unavailable", name)?;
            for name in closed {
                let id = OfferingId::new(zone(".unavailable", name)?, bought_as);
                offerings.entry(id).and_modify(|offering| offering.is_available = false);
            }
        }
        for (name, free) in self.free_reservations.iter().flatten() {
            let id = OfferingId::new(zone(".freeReservations", name)?, CapacityType::Reserved);
            let no_price = || fault(".freeReservations", format!("prices.reserved lacks {name}"));
            let offering = offerings.get_mut(&id).ok_or_else(no_price)?;
            offering.free = Some(*free);
            offering.is_available &= *free > 0;
        }
        Ok(offerings.into_values().collect())
    }
}
