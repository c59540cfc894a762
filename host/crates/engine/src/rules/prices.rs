//! Each pool's instance types by the catalog, and what a running node costs.

use std::sync::Arc;

use super::Situation;
use crate::cluster::catalog::{Adjustments, OfferingId, TypeTable};
use crate::cluster::{
    CapacityType, Catalog, Node, NodeOverlay, NodePool, PerPool, PoolIndex, Text,
};
use crate::karpenter::labels::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use crate::karpenter::{Behaviour, FeatureGate};

/// How the clouds mark a spot node that Karpenter has not launched.
const SPOT_LABELS: [&str; 2] =
    ["eks.amazonaws.com/capacityType", "kubernetes.azure.com/scalesetpriority"];

/// The table of instance types of each pool, and the one for nodes of no pool.
#[derive(Debug)]
pub(super) struct Tables {
    of_pools: PerPool<Arc<TypeTable>>,
    without_pool: Arc<TypeTable>,
}

impl Tables {
    pub(super) fn of(situation: &Situation, catalog: &Catalog) -> Self {
        let overlays = overlays_in_force(situation, catalog);
        let table = |pool| catalog.table(&adjustments(situation, catalog, &overlays, pool));
        Self {
            of_pools: situation.cluster.pools().iter().map(table).collect(),
            without_pool: catalog.table(&Adjustments::default()),
        }
    }

    pub(super) fn of_pool(&self, pool: Option<PoolIndex>) -> &Arc<TypeTable> {
        pool.map_or(&self.without_pool, |pool| &self.of_pools[pool])
    }

    /// Returns the instance type and the offering that a node's labels name.
    pub(super) fn offering_of(&self, node: &Node) -> Option<(Text, OfferingId)> {
        let zone = self.of_pool(node.pool).zone(node.label(ZONE)?)?;
        Some((node.labels.text(INSTANCE_TYPE)?.clone(), OfferingId::new(zone, capacity_type(node))))
    }

    /// Returns a node's hourly price. Karpenter goes by today's price, also for a node that was
    /// launched at another.
    pub(super) fn price(&self, node: &Node) -> Option<f64> {
        let (table, (instance_type, offering)) = (self.of_pool(node.pool), self.offering_of(node)?);
        table.rows[table.find(&instance_type)?].offering(offering)?.price
    }
}

pub(crate) fn capacity_type(node: &Node) -> CapacityType {
    let says_spot = |key| node.label(key).is_some_and(|it| it.eq_ignore_ascii_case("spot"));
    match node.label(CAPACITY_TYPE).and_then(CapacityType::named) {
        Some(labelled) => labelled,
        None if SPOT_LABELS.into_iter().any(says_spot) => CapacityType::Spot,
        None => CapacityType::OnDemand,
    }
}

/// Returns the NodeOverlays that apply, the highest weight first. Where nothing tells the feature
/// gate, an overlay that Karpenter has validated shows that it is on.
fn overlays_in_force<'a>(situation: &'a Situation, catalog: &Catalog) -> Vec<&'a NodeOverlay> {
    let gate = situation.karpenter.gate(FeatureGate::NodeOverlay);
    if !situation.karpenter.does(Behaviour::NodeOverlays) || gate == Some(false) {
        return Vec::new();
    }
    let mut overlays = Vec::from_iter(situation.cluster.overlays());
    overlays.retain(|overlay| overlay.is_valid.or(gate) == Some(true));
    overlays.retain(|overlay| !catalog.includes_overlays || !overlay.capacity.is_empty());
    overlays.sort_by(|a, b| (b.weight, &b.name).cmp(&(a.weight, &a.name)));
    overlays
}

fn adjustments(
    situation: &Situation,
    catalog: &Catalog,
    overlays: &[&NodeOverlay],
    pool: &NodePool,
) -> Adjustments {
    let Some(template) = &pool.template else { return Adjustments::default() };
    let mut adjustments = Adjustments::default();
    for mut overlay in overlays.iter().filter_map(|overlay| overlay.within(&pool.name, template)) {
        if catalog.includes_overlays {
            overlay.price = None;
        }
        adjustments.overlays.push(overlay);
    }
    if let Some(named) = &template.class
        && catalog.has_aws_sizes
    {
        let class = situation.cluster.classes().iter().find(|class| class.name == named.name);
        adjustments.class = class.map(|class| class.sizing.clone());
    }
    adjustments
}
