//! What a pod's or a pool's requirements leave of the instance types and their offerings.

use std::sync::Arc;

use super::Obstacle;
use crate::cluster::catalog::{OfferingSet, TypeSet, TypeTable};
use crate::cluster::{
    CapacityType, Cluster, NodeTerm, Operator, Pod, Requirement, Template, can_all_hold,
    listed_values, on_key,
};
use crate::karpenter::labels::{
    CAPACITY_TYPE, HOSTNAME, NODE_POOL, ZONE, ZONE_ID, is_of_instance_type, normalized,
};
use crate::rules::Situation;

/// The most combinations of the terms of a pod's volumes that are tried. A real volume has one or
/// two terms.
const MOST_ALTERNATIVES: usize = 64;

/// What some requirements leave of one pool's instance types and offerings.
#[derive(Clone)]
pub(super) struct Filter<'a> {
    /// The types that pass. It is `None` where no requirement is about the type.
    pub(super) types: Option<TypeSet>,
    /// The types that pass only because one of their labels is not known.
    pub(super) unsure: Option<TypeSet>,
    pub(super) offerings: OfferingSet,
    /// The requirements on other labels, for which the pool may have several values to choose from.
    pub(super) custom: Vec<&'a Requirement>,
}

impl<'a> Filter<'a> {
    pub(super) fn of(
        situation: &Situation,
        table: &TypeTable,
        template: &Template,
        requirements: &[&'a Requirement],
    ) -> Self {
        let mut filter =
            Self { types: None, unsure: None, offerings: OfferingSet::ALL, custom: Vec::new() };
        for &requirement in requirements {
            match normalized(&requirement.key) {
                ZONE => filter.offerings = filter.offerings & zones(table, requirement),
                ZONE_ID => {
                    filter.offerings = filter.offerings & zone_ids(situation, table, requirement)
                }
                CAPACITY_TYPE => filter.offerings = filter.offerings & capacity_types(requirement),
                key if is_of_instance_type(key) || table.has_label(key) => {
                    let matches = table.matching(requirement);
                    filter.types.get_or_insert_with(|| table.all()).intersect_with(&matches.types);
                    if !matches.unsure.is_empty() {
                        filter
                            .unsure
                            .get_or_insert_with(|| table.none())
                            .union_with(&matches.unsure);
                    }
                }
                // These labels have one value for the whole pool, which `clash` has checked.
                key if key == NODE_POOL || template.labels.get(key).is_some() => {}
                _ => filter.custom.push(requirement),
            }
        }
        filter
    }
}

/// Returns the offerings in the zones that a requirement accepts, which may include a zone that the
/// table lacks.
fn zones(table: &TypeTable, requirement: &Requirement) -> OfferingSet {
    let accepted = (0..table.zones.len())
        .filter(|zone_index| requirement.accepts(Some(&table.zones[*zone_index])));
    let accepts_others = match requirement.operator {
        Operator::In => requirement.values.iter().any(|zone| !table.zones.contains(zone)),
        operator => operator != Operator::DoesNotExist,
    };
    let others = if accepts_others { Some(OfferingSet::OTHER_ZONE) } else { None };
    accepted.chain(others).map(OfferingSet::in_zone).collect()
}

/// Like [`zones`], for a requirement on the zone's id. Only nodes tell which id a zone has, so a
/// zone with no node may have any id that no other has.
fn zone_ids(situation: &Situation, table: &TypeTable, requirement: &Requirement) -> OfferingSet {
    let ids = situation.zone_ids();
    let may_be_unseen = requirement.operator != Operator::In
        || requirement.values.iter().any(|wanted| ids.values().all(|id| id != wanted));
    let is_accepted = |zone: &usize| match table.zones.get(*zone).and_then(|name| ids.get(name)) {
        Some(id) => requirement.accepts(Some(id)),
        None => may_be_unseen,
    };
    let all = (0..table.zones.len()).chain([OfferingSet::OTHER_ZONE]);
    all.filter(is_accepted).map(OfferingSet::in_zone).collect()
}

fn capacity_types(requirement: &Requirement) -> OfferingSet {
    let accepted = CapacityType::ALL.into_iter().filter(|it| requirement.accepts(Some(it.name())));
    accepted.map(OfferingSet::of_capacity_type).collect()
}

/// Returns the sets of requirements of which a new node must meet one, for a pod and its volumes.
/// Every set includes all of `terms`.
pub(super) fn alternatives<'a>(
    cluster: &'a Cluster,
    pod: &'a Pod,
    terms: impl Iterator<Item = &'a NodeTerm>,
) -> Vec<Vec<&'a Requirement>> {
    let own = pod.placement.node_selector.0.iter().chain(terms.flat_map(|term| &term.labels.0));
    let mut sets = vec![Vec::from_iter(own)];
    for volume in cluster.volumes().of(pod).flatten() {
        let of_volume = volume.alternatives();
        let joined =
            sets.iter().flat_map(|set| of_volume.iter().map(|more| [&set[..], more].concat()));
        sets = joined.take(MOST_ALTERNATIVES).collect();
    }
    sets
}

/// Tells what in a pool's template rules these requirements out, whatever instance types the cloud
/// has.
pub(super) fn clash(
    situation: &Situation,
    table: &TypeTable,
    template: &Template,
    needs: &[&Requirement],
) -> Option<Obstacle> {
    for need in needs {
        let key = normalized(&need.key);
        let needed = || on_key(needs.iter().copied(), key);
        let is_set_by_provider = situation.karpenter.is_well_known(key) || table.has_label(key);
        let holds = match template.on(key).next() {
            // A new node gets a hostname that no pod can have named.
            _ if key == HOSTNAME => need.operator != Operator::In,
            None if !is_set_by_provider => need.accepts(None),
            _ => can_all_hold(needed().chain(template.on(key))),
        };
        if !holds {
            return Some(Obstacle::Label {
                needed: in_words(needed()),
                allowed: in_words(template.on(key)),
            });
        }
    }
    if situation.zonal_shifts.is_empty() {
        return None;
    }
    let zones = listed_values(on_key(needs.iter().copied(), ZONE).chain(template.on(ZONE)))?;
    if zones.iter().any(|zone| !situation.zonal_shifts.contains_key(*zone)) {
        return None;
    }
    Some(Obstacle::ZonalShift { zone: Arc::clone(zones.first()?) })
}

pub(super) fn in_words<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> String {
    requirements.map(ToString::to_string).collect::<Vec<_>>().join(" and ")
}
