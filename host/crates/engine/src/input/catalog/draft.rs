//! A catalog while its types and prices are gathered, from sources that come in any order.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::catalog::{InstanceType, Offering, OfferingId};
use crate::cluster::{CapacityType, Catalog, CatalogInfo, Labels, Text};

/// One zone's price of an instance type.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Quote {
    pub(super) price: f64,
    pub(super) is_available: bool,
    /// How many reserved instances are still free.
    pub(super) free: Option<u32>,
}

pub(super) type Quotes = BTreeMap<(Text, CapacityType), Quote>;

#[derive(Debug, Default)]
pub(super) struct Draft {
    types: BTreeMap<Text, (InstanceType, Quotes)>,
}

/// What was gathered is beyond the limits of a catalog.
#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum DraftError {
    #[error("there are {found} zones, and the limit is {}", Catalog::MOST_ZONES)]
    TooManyZones { found: usize },
    #[error("there are {found} instance types, and a catalog has 1 to {}", Catalog::MOST_TYPES)]
    NumberOfTypes { found: usize },
    #[error("{instance_type} has no CPU or no memory")]
    NoCapacity { instance_type: Text },
    #[error("{instance_type} costs {price:?}, which is not a price")]
    InvalidPrice { instance_type: Text, price: f64 },
}

impl Quote {
    pub(super) fn available(price: f64) -> Self {
        Self { price, is_available: true, free: None }
    }
}

pub(super) fn labels_of(pairs: BTreeMap<String, String>) -> Labels {
    Labels::new(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

impl Draft {
    pub(super) fn add(&mut self, instance_type: InstanceType, quotes: Quotes) {
        self.types.insert(instance_type.name.clone(), (instance_type, quotes));
    }

    /// The result has the limits of a catalog that is read, so it can be written and read again.
    pub(super) fn finish(self, info: CatalogInfo) -> Result<Catalog, DraftError> {
        let quoted = self.types.values().flat_map(|(_, quotes)| quotes.keys());
        let zones = BTreeSet::from_iter(quoted.map(|(zone, _)| zone.clone()));
        if zones.len() > Catalog::MOST_ZONES {
            return Err(DraftError::TooManyZones { found: zones.len() });
        }
        if !(1..=Catalog::MOST_TYPES).contains(&self.types.len()) {
            return Err(DraftError::NumberOfTypes { found: self.types.len() });
        }
        let zones = Vec::from_iter(zones);
        let mut types = Vec::new();
        for (name, (mut instance_type, quotes)) in self.types {
            if instance_type.capacity.cpu <= 0 || instance_type.capacity.memory <= 0 {
                return Err(DraftError::NoCapacity { instance_type: name });
            }
            for ((zone, capacity_type), Quote { price, is_available, free }) in quotes {
                if !Offering::PRICES.contains(&price) {
                    return Err(DraftError::InvalidPrice { instance_type: name, price });
                }
                let id =
                    OfferingId::new(zones.partition_point(|other| *other < zone), capacity_type);
                instance_type.offerings.push(Offering {
                    id,
                    price: Some(price),
                    is_available,
                    free,
                });
            }
            types.push(instance_type);
        }
        Ok(Catalog {
            info: CatalogInfo { types: types.len(), ..info },
            zones,
            types,
            has_aws_sizes: false,
            includes_overlays: false,
            tables: Default::default(),
        })
    }
}
