//! Turns a NodeClaim into a launch: the instance types that are left, and the one that the cloud
//! picks.

use std::sync::Arc;

use super::node_claim::{NodeClaim, NodeClaimIndex, types_for_min_values};
use super::pools::NodeClaimTemplate;
use super::{Obstacle, Results, Scheduler};
use crate::cluster::catalog::aws::{ACCELERATORS, CATEGORY};
use crate::cluster::catalog::{
    InstanceTypeIndex, Offering, OfferingSet, PricedType, TypeRow, TypeSet, TypeTable,
};
use crate::cluster::{CapacityType, Labels, PoolIndex, Text, listed_values, on_key};
use crate::karpenter::labels::{INSTANCE_TYPE, is_of_instance_type};
use crate::karpenter::{Behaviour, Provider};
use crate::rules::Launch;
use crate::rules::command::TypeList;

/// How many types the AWS provider hands to EC2 Fleet.
const FLEET_TYPES: usize = 60;

/// The instance types of one new node, which a consolidation goes on to filter by price.
#[derive(Clone)]
pub(in crate::rules) struct InstanceTypeOptions {
    pub(in crate::rules) claim_index: NodeClaimIndex,
    pub(in crate::rules) pool: PoolIndex,
    pub(in crate::rules) table: Arc<TypeTable>,
    /// The types that are left, the cheapest first.
    pub(in crate::rules) types: Vec<PricedType>,
    pub(in crate::rules) offerings: OfferingSet,
}

impl InstanceTypeOptions {
    pub(in crate::rules) fn keep_capacity_type(&mut self, capacity_type: CapacityType) {
        self.offerings = self.offerings & OfferingSet::of_capacity_type(capacity_type);
        let (rows, offerings) = (&self.table.rows, self.offerings);
        self.types.retain(|priced| rows[priced.type_index].launched_as(offerings).is_some());
    }

    pub(in crate::rules) fn name(&self, priced: &PricedType) -> Text {
        self.table.rows[priced.type_index].name.clone()
    }
}

impl<'a> Scheduler<'a> {
    /// Karpenter's `FinalizeScheduling` and `TruncateInstanceTypes`, for each new node.
    pub(in crate::rules) fn options(&self, results: &Results<'a>) -> Vec<InstanceTypeOptions> {
        let most = if self.situation.karpenter.does(Behaviour::LongTypeLists) { 600 } else { 60 };
        let (mut all, mut taken) = (Vec::new(), Vec::new());
        for (claim_index, claim) in results.claims.iter_enumerated() {
            let table = self.pools.get(claim.pool).table.clone();
            let (offerings, reserved_types) = self.with_reservation(&table, claim, &mut taken);
            let mut prices = table.price_list(offerings);
            // With no catalog, a zone that no node shows has no offerings, yet may have these
            // types.
            if !self.situation.has_prices() && prices.by_price.is_empty() {
                prices = table.price_list(OfferingSet::ALL);
            }
            let left = prices
                .by_price
                .iter()
                .filter(|priced| claim.requirements.types.contains(priced.type_index));
            let types = left
                .filter(|it| reserved_types.as_ref().is_none_or(|all| all.contains(it.type_index)))
                .take(most);
            all.push(InstanceTypeOptions {
                claim_index,
                pool: claim.pool,
                types: types.copied().collect(),
                table,
                offerings,
            });
        }
        all
    }

    /// Returns a NodeClaim's offerings and, if it can have a free reservation, the types that have
    /// one. Karpenter pins such a NodeClaim to its reservations.
    ///
    /// `taken` has the reserved machines of the NodeClaims before it, and gets this one's cheapest.
    fn with_reservation(
        &self,
        table: &TypeTable,
        claim: &NodeClaim<'a>,
        taken: &mut Vec<(InstanceTypeIndex, Offering)>,
    ) -> (OfferingSet, Option<TypeSet>) {
        let reserved =
            claim.requirements.offerings & OfferingSet::of_capacity_type(CapacityType::Reserved);
        if !self.situation.has_prices() || (reserved & table.available).is_empty() {
            return (claim.requirements.offerings, None);
        }
        let mut free = Vec::new();
        for PricedType { type_index, .. } in &table.price_list(reserved).by_price {
            if !claim.requirements.types.contains(*type_index) {
                continue;
            }
            let row = &table.rows[*type_index];
            for offering in row.available(reserved) {
                let taken_here =
                    taken.iter().filter(|machine| **machine == (*type_index, *offering)).count()
                        as u32;
                if taken_here < self.free_machines(row, offering) {
                    free.push((*type_index, *offering));
                }
            }
        }
        let Some(cheapest) = free.first() else {
            return (claim.requirements.offerings & !reserved, None);
        };
        taken.push(*cheapest);
        let mut types = table.none();
        types.extend(free.iter().map(|(type_index, _)| *type_index));
        (free.iter().map(|(_, offering)| offering.id).collect(), Some(types))
    }

    /// Counts the machines that earlier commands have left of a reservation. An available
    /// reservation that states no count has one.
    fn free_machines(&self, row: &TypeRow, offering: &Offering) -> u32 {
        let taken = self.reserved.get(&(row.name.clone(), offering.id)).copied().unwrap_or(0);
        offering.free.unwrap_or(1).saturating_sub(taken)
    }

    /// Returns all offerings but the reserved ones that earlier commands have used up.
    pub(super) fn offerings_left(&self, table: &TypeTable) -> OfferingSet {
        let reserved = OfferingSet::of_capacity_type(CapacityType::Reserved);
        let mut left = !reserved;
        for PricedType { type_index, .. } in &table.price_list(reserved).by_price {
            let row = &table.rows[*type_index];
            let free = row.available(reserved).filter(|it| self.free_machines(row, it) > 0);
            left = left | free.map(|offering| offering.id).collect();
        }
        left
    }

    /// Counts how many of the options, from the cheapest on, it takes to meet the pool's
    /// `minValues`.
    pub(in crate::rules) fn types_for_min_values(
        &self,
        results: &Results<'a>,
        options: &InstanceTypeOptions,
    ) -> Result<usize, Obstacle> {
        let min_values = &results.claims[options.claim_index].requirements.min_values;
        types_for_min_values(
            self.pools.get(options.pool),
            min_values,
            options.types.iter().map(|priced| priced.type_index),
        )
    }

    /// Finds a limit that the pool is over already, so that Karpenter's launch fails after its
    /// simulation has passed.
    pub(in crate::rules) fn exceeded_limit(
        &self,
        results: &Results<'a>,
        pool: PoolIndex,
    ) -> Option<Obstacle> {
        let headroom = self.limits.exceeded(pool, &results.nodes)?;
        let least = super::limits::least_size(self.pools.get(pool), headroom.resource);
        Some(headroom.obstacle(least, self.situation))
    }

    /// Predicts the node that the cloud launches for a NodeClaim with these options.
    pub(in crate::rules) fn launch(
        &self,
        results: &Results<'a>,
        options: &InstanceTypeOptions,
    ) -> Launch {
        let (claim, pool) = (&results.claims[options.claim_index], self.pools.get(options.pool));
        let mut launch = Launch::in_pool(pool.pool.name.clone());
        launch.options =
            TypeList::new(&pool.table, options.types.iter().map(|priced| priced.type_index));
        if !self.situation.has_prices() {
            // The size of the old node is the best guess of what the launch takes of the limits.
            let own =
                results.nodes.first().and_then(|node| pool.table.find(node.label(INSTANCE_TYPE)?));
            let model = options
                .types
                .iter()
                .find(|it| Some(it.type_index) == own)
                .or(options.types.first());
            launch.model =
                TypeList::new(&pool.table, model.into_iter().map(|priced| priced.type_index));
            return launch;
        }
        let choices = choose(pool, options);
        let Some(&(type_index, first)) = choices.first() else { return launch };
        let row = &pool.table.rows[type_index];
        let is_like_first = |(other_index, offering): &&(InstanceTypeIndex, Offering)| {
            *other_index == type_index && offering.price == first.price
        };
        let mut types = Vec::from_iter(choices.iter().map(|(type_index, _)| *type_index));
        // A type has a choice for each of its zones, and is listed at its cheapest.
        let mut is_listed = pool.table.none();
        types.retain(|type_index| is_listed.insert(*type_index));
        let daemons = pool.daemon_groups.iter().filter(|group| group.types.contains(type_index));
        let daemons =
            daemons.flat_map(|group| &group.daemons).map(|index| &self.pools.daemons()[*index].set);
        Launch {
            capacity_type: Some(first.id.capacity_type()),
            instance_type: Some(row.name.clone()),
            price: first.price,
            highest_price: choices
                .iter()
                .filter_map(|(_, offering)| offering.price)
                .reduce(f64::max),
            choices: TypeList::new(&pool.table, types.into_iter()),
            model: TypeList::new(&pool.table, std::iter::once(type_index)),
            offerings: choices
                .iter()
                .filter(is_like_first)
                .map(|(_, offering)| offering.id)
                .collect(),
            labels: chosen_labels(pool, claim),
            daemons: daemons.map(|set| (set.namespace.clone(), set.name.clone())).collect(),
            ..launch
        }
    }
}

/// Returns the offerings that the cloud may pick, the cheapest first.
fn choose(
    pool: &NodeClaimTemplate<'_>,
    options: &InstanceTypeOptions,
) -> Vec<(InstanceTypeIndex, Offering)> {
    let (rows, provider) = (&pool.table.rows, pool.pool.provider());
    let (mut types, mut among) = (&options.types[..], options.offerings);
    let ordinary: Vec<PricedType>;
    let is_ec2 = !matches!(provider, Provider::Kwok | Provider::Azure);
    if is_ec2 {
        // The AWS provider asks for one capacity type, the first of reserved, spot and on-demand.
        let launched_as =
            types.iter().filter_map(|priced| rows[priced.type_index].launched_as(among)).min();
        among = launched_as.map_or(among, |it| among & OfferingSet::of_capacity_type(it));
        let is_launched = |priced: &&PricedType| {
            let row = &rows[priced.type_index];
            row.launched_as(among).is_some()
                && (!pool.template.min_values.is_empty() || !is_exotic(row))
        };
        ordinary = types.iter().filter(is_launched).take(FLEET_TYPES).copied().collect();
        types =
            if ordinary.is_empty() { &types[..types.len().min(FLEET_TYPES)] } else { &ordinary };
    }
    let mut choices = Vec::new();
    for PricedType { type_index, .. } in types {
        let offerings = rows[*type_index].offerings.iter().zip(&rows[*type_index].list_prices);
        for (offering, list_price) in
            offerings.filter(|(offering, _)| offering.is_available && among.contains(offering.id))
        {
            // Karpenter's test provider knows nothing of overlays.
            let price = if provider == Provider::Kwok { *list_price } else { offering.price };
            choices.push((price.unwrap_or(f64::INFINITY), *type_index, *offering));
        }
    }
    // For spot, EC2 weighs the price against how much spare capacity it has.
    if !(is_ec2 && among.has_capacity_type(CapacityType::Spot)) {
        let lowest = choices.iter().map(|(price, ..)| *price).fold(f64::INFINITY, f64::min);
        choices.retain(|(price, ..)| *price == lowest);
    }
    choices.sort_by(|a, b| a.0.total_cmp(&b.0));
    choices.into_iter().map(|(_, type_index, offering)| (type_index, offering)).collect()
}

/// Whether the AWS provider launches this type only where no other is left: bare metal, or with
/// accelerators.
fn is_exotic(row: &TypeRow) -> bool {
    // Where the catalog has only the type's name, that tells whether it has accelerators.
    let category = row.label(CATEGORY).unwrap_or_default();
    let is_named_so = ["g", "gr", "p", "inf", "trn", "dl"].contains(&category);
    row.has_estimated_labels && is_named_so
        || row.name.contains(".metal")
        || ACCELERATORS.iter().any(|name| row.capacity.get(name) > 0)
}

/// Chooses, for each label that the pool lists values for, the first value that the pods allow.
fn chosen_labels(pool: &NodeClaimTemplate<'_>, claim: &NodeClaim<'_>) -> Labels {
    let all = || pool.template.requirements.iter().chain(claim.requirements.custom.iter().copied());
    let mut labels: Vec<(Text, Text)> = Vec::new();
    for (key, values) in &claim.requirements.domains {
        labels.extend(values.first().map(|value| (key.clone(), value.clone())));
    }
    for requirement in all() {
        let key = &requirement.key;
        if !is_of_instance_type(key)
            && labels.iter().all(|(chosen_key, _)| chosen_key != key)
            && let Some(value) =
                listed_values(on_key(all(), key)).and_then(|it| it.first().copied())
        {
            labels.push((key.clone(), value.clone()));
        }
    }
    Labels::new(labels)
}
