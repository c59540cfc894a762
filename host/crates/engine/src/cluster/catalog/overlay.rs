//! NodeOverlays, which change the prices and the extended resources that Karpenter goes by.

use super::TypeRow;
use crate::cluster::{Requirement, Template, Text};
use crate::karpenter::labels::{CAPACITY_TYPE, NODE_POOL, ZONE, normalized};

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct NodeOverlay {
    pub(crate) name: Text,
    pub(crate) weight: i64,
    pub(crate) requirements: Vec<Requirement>,
    pub(crate) price: Option<PriceChange>,
    pub(crate) capacity: Vec<(Text, i64)>,
    /// The status of the overlay's condition `ValidationSucceeded`.
    pub(crate) is_valid: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum PriceChange {
    Set(f64),
    Add(f64),
    Percent(f64),
}

impl PriceChange {
    fn applied_to(self, price: f64) -> f64 {
        match self {
            Self::Set(new) => new,
            Self::Add(amount) => (price + amount).max(0.0),
            Self::Percent(percent) => (price * (1.0 + percent / 100.0)).max(0.0),
        }
    }
}

impl NodeOverlay {
    /// The overlay as it applies to one pool, without its requirements on the pool's name and
    /// labels. Returns `None` if the pool fails one of those.
    pub(crate) fn within(&self, pool: &str, template: &Template) -> Option<Self> {
        let mut requirements = Vec::new();
        for requirement in &self.requirements {
            let key = &*requirement.key;
            let pools_value = if key == NODE_POOL { Some(pool) } else { template.labels.get(key) };
            match pools_value {
                Some(value) if requirement.accepts(Some(value)) => {}
                Some(_) => return None,
                None => requirements.push(requirement.clone()),
            }
        }
        Some(Self { requirements, ..self.clone() })
    }

    fn accepts(&self, row: &TypeRow, zone: &str, capacity_type: &str) -> bool {
        self.requirements.iter().all(|requirement| {
            requirement.accepts(match normalized(&requirement.key) {
                ZONE => Some(zone),
                CAPACITY_TYPE => Some(capacity_type),
                key => row.label(key),
            })
        })
    }
}

/// Applies `overlays`, of which the heaviest comes first. They do not stack: the heaviest that
/// matches sets a price or a resource.
pub(super) fn apply(overlays: &[NodeOverlay], zones: &[Text], row: &mut TypeRow) {
    // The heaviest is applied last, and starts from the list price, so it overwrites the others.
    for overlay in overlays.iter().rev() {
        for offering_index in 0..row.offerings.len() {
            let id = row.offerings[offering_index].id;
            if !overlay.accepts(row, &zones[id.zone()], id.capacity_type().name()) {
                continue;
            }
            if let Some(change) = overlay.price {
                row.offerings[offering_index].price =
                    row.list_prices[offering_index].map(|price| change.applied_to(price));
            }
            for (resource, amount) in &overlay.capacity {
                row.set_capacity(resource, *amount);
            }
        }
    }
}
