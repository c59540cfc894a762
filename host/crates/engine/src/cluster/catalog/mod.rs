//! The instance types that a cloud offers, and their prices.

pub(crate) mod aws;
mod offerings;
mod overlay;
mod table;
mod type_set;

use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use offerings::{OfferingId, OfferingSet};
pub(crate) use overlay::{NodeOverlay, PriceChange};
pub(crate) use table::{PricedType, TypeRow, TypeTable};
pub(crate) use type_set::{InstanceTypeIndex, TypeSet};

use super::{Labels, Resources, Text};
use crate::time::Time;

/// How a machine is bought. Karpenter prefers them in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CapacityType {
    /// From a capacity reservation.
    Reserved,
    /// The cloud may take it back.
    Spot,
    /// At the list price.
    OnDemand,
}

impl CapacityType {
    pub(crate) const ALL: [Self; 3] = [Self::Reserved, Self::Spot, Self::OnDemand];

    /// The value of the label `karpenter.sh/capacity-type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }
}

/// Which catalog an answer's prices are from. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CatalogInfo {
    /// Its `metadata.name`.
    pub name: Arc<str>,
    /// Where its prices were taken from, or else the file that it was read from.
    pub source: Arc<str>,
    /// When the prices were taken.
    pub observed_at: Option<Time>,
    /// Such as `USD`.
    pub currency: Option<Arc<str>>,
    /// How many instance types it has.
    pub types: usize,
}

/// The kubelet's own limit, which holds for an instance type that states none.
pub(crate) const DEFAULT_PODS: i64 = 110;

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Catalog {
    pub(crate) info: CatalogInfo,
    pub(crate) zones: Vec<Text>,
    /// The instance types, in name order.
    pub(crate) types: Vec<InstanceType>,
    /// Whether sizes follow from each pool's `EC2NodeClass`, by the AWS provider's formula.
    pub has_aws_sizes: bool,
    /// The prices are Karpenter's own, to which it has applied the NodeOverlays already.
    pub includes_overlays: bool,
    pub tables: TableCache,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct InstanceType {
    pub(crate) name: Text,
    pub(crate) labels: Labels,
    pub(crate) capacity: Resources,
    pub(crate) overhead: Option<Resources>,
    pub(crate) offerings: Vec<Offering>,
    /// Whether the type may have more labels and extended resources than the catalog shows.
    pub(crate) has_estimated_labels: bool,
    /// Whether the type's limit on pods is a rule of thumb.
    pub(crate) has_estimated_pods: bool,
}

/// One way to buy an instance type.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Offering {
    pub(crate) id: OfferingId,
    /// The price for an hour. It is `None` for a type that is known only from a node.
    pub(crate) price: Option<f64>,
    pub(crate) is_available: bool,
    /// For a capacity reservation, how many of its machines are not in use.
    pub(crate) free: Option<u32>,
}

impl Offering {
    pub(crate) const PRICES: std::ops::Range<f64> = 0.0..1e12;
}

/// What makes one pool's instance types differ from the catalog's.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Adjustments {
    /// The overlays that match the pool, the heaviest first, without their requirements on the
    /// pool.
    pub(crate) overlays: Vec<NodeOverlay>,
    pub(crate) class: Option<Arc<aws::ClassSizing>>,
}

/// The tables that have been built from a catalog. They outlive a snapshot, because the simulation
/// and the controller plan often.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct TableCache(Arc<Mutex<Vec<CachedTable>>>);

type CachedTable = (Adjustments, Arc<TypeTable>);

/// A cache has no bearing on whether two catalogs are equal.
impl PartialEq for TableCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Catalog {
    /// Whether both have the same instance types at the same prices, wherever they are from.
    pub fn has_same_types_as(&self, other: &Self) -> bool {
        self.zones == other.zones && self.types == other.types
    }

    pub(crate) const MOST_TYPES: usize = 20_000;
    pub(crate) const MOST_ZONES: usize = 40;

    /// Without this limit, a controller would keep a table for every overlay that it has ever seen.
    const MOST_TABLES: usize = 128;

    pub fn has_prices(&self) -> bool {
        self.types.iter().any(|instance_type| !instance_type.offerings.is_empty())
    }

    /// The instance types as a pool with these adjustments has them.
    pub(crate) fn table(&self, adjustments: &Adjustments) -> Arc<TypeTable> {
        let mut tables = self.tables.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = tables.iter().find(|(known, _)| known == adjustments) {
            return table.clone();
        }
        if tables.len() == Self::MOST_TABLES {
            tables.clear();
        }
        let rows = self.types.iter().map(|instance_type| self.row(instance_type, adjustments));
        let table = Arc::new(TypeTable::new(self.zones.clone(), rows.collect()));
        tables.push((adjustments.clone(), table.clone()));
        table
    }

    fn row(&self, instance_type: &InstanceType, adjustments: &Adjustments) -> TypeRow {
        let mut row = TypeRow::of(instance_type);
        if self.has_aws_sizes {
            let class = adjustments.class.clone().unwrap_or_default();
            class.apply(instance_type, &self.zones, &mut row);
        }
        overlay::apply(&adjustments.overlays, &self.zones, &mut row);
        row
    }
}
