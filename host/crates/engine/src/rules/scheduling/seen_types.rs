//! The instance types that running nodes show, which stand in for a catalog where there is none.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::catalog::{
    InstanceType, Offering, OfferingId, OfferingSet, TypeRow, TypeTable,
};
use crate::cluster::{
    CapacityType, Catalog, Cluster, Labels, Node, Resources, Text, listed_values,
};
use crate::karpenter::labels::{CAPACITY_TYPE, CPUS, INSTANCE_TYPE, ZONE, is_of_instance_type};

/// Returns the capacity that a node counts for in its pool's limits, or else its allocatable.
pub(super) fn capacity(node: &Node) -> Option<&Resources> {
    let stated = node.machines().map(|machine| &machine.capacity);
    stated
        .chain(node.machines().map(|machine| &machine.allocatable))
        .find(|resources| resources.cpu > 0)
}

/// Makes a table of the types that nodes show. Every type is taken to be offered in each zone and
/// capacity type that any node has. The table also has the zones that pools list, with no offering
/// there.
pub(super) fn table(cluster: &Cluster) -> Arc<TypeTable> {
    let (mut zones, mut capacity_types) = (BTreeSet::new(), BTreeSet::new());
    let (mut rows, mut row_indexes) = (Vec::new(), HashMap::default());
    for node in cluster.nodes() {
        zones.extend(node.labels.text(ZONE));
        capacity_types.extend(node.label(CAPACITY_TYPE).and_then(CapacityType::named));
        if !node.is_managed() {
            continue;
        }
        // Nodes that name no type are told apart by their size.
        let name = node.label(INSTANCE_TYPE).unwrap_or_default();
        let size =
            if name.is_empty() { capacity(node).map(|it| (it.cpu, it.memory)) } else { None };
        let row_index = *row_indexes.entry((name, size)).or_insert_with(|| {
            rows.push(row(node, name));
            rows.len() - 1
        });
        // Whatever its allocatable says, a node shows that its type can hold what it holds.
        rows[row_index].allocatable.raise_to(&node.load.requested);
    }

    let mut zones: Vec<Text> = zones.into_iter().take(Catalog::MOST_ZONES).cloned().collect();
    let seen_zones = zones.len();
    for template in cluster.pools().iter().filter_map(|pool| pool.template.as_ref()) {
        for zone in listed_values(template.on(ZONE)).unwrap_or_default() {
            if !zones.contains(zone) && zones.len() < Catalog::MOST_ZONES {
                zones.push(zone.clone());
            }
        }
    }
    let offerings = offerings(seen_zones, zones.len(), capacity_types);
    for row in &mut rows {
        (row.offerings, row.list_prices) = (offerings.clone(), vec![None; offerings.len()]);
    }
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    Arc::new(TypeTable::new(zones, rows))
}

/// Lists the offerings of every type. Where no node has a zone or a capacity type, the input has
/// left those labels out, and all count as seen.
fn offerings(seen_zones: usize, zones: usize, mut seen: BTreeSet<CapacityType>) -> Vec<Offering> {
    if seen.is_empty() {
        seen.extend([CapacityType::Spot, CapacityType::OnDemand]);
    }
    let zones = match seen_zones {
        0 => Vec::from_iter((0..zones).chain([OfferingSet::OTHER_ZONE])),
        _ => Vec::from_iter(0..seen_zones),
    };
    let ids =
        zones.into_iter().flat_map(|zone| seen.iter().map(move |it| OfferingId::new(zone, *it)));
    ids.map(|id| Offering { id, price: None, is_available: true, free: None }).collect()
}

fn row(node: &Node, name: &str) -> TypeRow {
    let labels = node.labels.iter().filter(|(key, _)| is_of_instance_type(key));
    let labels = Labels::new(labels.map(|(key, value)| (key.into(), value.into())).collect());
    let mut capacity = capacity(node).cloned().unwrap_or_default();
    // Kwok's nodes show less than their type has.
    let cores = CPUS.iter().find_map(|key| node.label(key)?.parse::<i64>().ok());
    capacity.cpu = capacity.cpu.max(cores.unwrap_or(0).saturating_mul(1000));
    let mut row =
        TypeRow::of(&InstanceType { name: name.into(), labels, capacity, ..Default::default() });
    let allocatable = node.machines().map(|machine| &machine.allocatable).find(|it| it.cpu > 0);
    row.allocatable = allocatable.cloned().unwrap_or_default();
    row
}
