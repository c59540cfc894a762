//! Turns a new node of a simulation into a launch: the instance types that are left, and the one that the cloud picks.

use std::sync::Arc;

use super::claim::{Claim, types_for_min_values};
use super::pools::PoolTemplate;
use super::{Obstacle, Results, Scheduler};
use crate::cluster::catalog::aws::{ACCELERATORS, CATEGORY};
use crate::cluster::catalog::{
    Offering, OfferingSet, PricedType, TypeId, TypeRow, TypeSet, TypeTable,
};
use crate::cluster::{CapacityType, Labels, Text, listed_values, on_key};
use crate::karpenter::labels::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE, is_of_instance_type};
use crate::karpenter::{Behaviour, Provider};
use crate::rules::command::TypeList;
use crate::rules::{Doubt, Launch};

/// How many types the AWS provider hands to EC2 Fleet.
const FLEET_TYPES: usize = 60;

/// The instance types of one new node, which a consolidation goes on to filter by price.
#[derive(Clone)]
pub(in crate::rules) struct Options {
    /// The place of the new node in the results.
    pub(in crate::rules) claim: usize,
    pub(in crate::rules) pool: usize,
    pub(in crate::rules) table: Arc<TypeTable>,
    /// The cheapest first.
    pub(in crate::rules) types: Vec<PricedType>,
    pub(in crate::rules) offerings: OfferingSet,
}

impl Options {
    pub(in crate::rules) fn keep_capacity_type(&mut self, capacity_type: CapacityType) {
        self.offerings = self.offerings & OfferingSet::of_capacity_type(capacity_type);
        let (rows, offerings) = (&self.table.rows, self.offerings);
        self.types.retain(|each| rows[each.id].launched_as(offerings).is_some());
    }

    pub(in crate::rules) fn name(&self, priced: &PricedType) -> Text {
        self.table.rows[priced.id].name.clone()
    }
}

impl<'a> Scheduler<'a> {
    /// Karpenter's `FinalizeScheduling` and `TruncateInstanceTypes`, for each new node.
    pub(in crate::rules) fn options(&self, results: &Results<'a>) -> Vec<Options> {
        let most = if self.situation.karpenter.does(Behaviour::LongTypeLists) { 600 } else { 60 };
        let (mut all, mut taken) = (Vec::new(), Vec::new());
        for (index, claim) in results.claims.iter().enumerate() {
            let table = self.pools.get(claim.pool).table.clone();
            let (offerings, reserved_types) = self.with_reservation(&table, claim, &mut taken);
            let mut prices = table.price_list(offerings);
            if !self.situation.has_prices() && prices.by_price.is_empty() {
                prices = table.price_list(OfferingSet::ALL);
            }
            let left = prices.by_price.iter().filter(|each| claim.terms.types.contains(each.id));
            let types = left
                .filter(|it| reserved_types.as_ref().is_none_or(|all| all.contains(it.id)))
                .take(most);
            all.push(Options {
                claim: index,
                pool: claim.pool,
                types: types.copied().collect(),
                table,
                offerings,
            });
        }
        all
    }

    /// A new node that can have a free reservation is pinned to those that it can have, and takes the cheapest. `taken` has those of the new nodes before it.
    fn with_reservation(
        &self,
        table: &TypeTable,
        claim: &Claim<'a>,
        taken: &mut Vec<(TypeId, Offering)>,
    ) -> (OfferingSet, Option<TypeSet>) {
        let reserved =
            claim.terms.offerings & OfferingSet::of_capacity_type(CapacityType::Reserved);
        if !self.situation.has_prices() || (reserved & table.available).is_empty() {
            return (claim.terms.offerings, None);
        }
        let mut free = Vec::new();
        for PricedType { id, .. } in &table.price_list(reserved).by_price {
            let row = &table.rows[*id];
            for offering in row.available(reserved).filter(|_| claim.terms.types.contains(*id)) {
                let here = taken.iter().filter(|each| **each == (*id, *offering)).count() as u32;
                if here < self.free_machines(row, offering) {
                    free.push((*id, *offering));
                }
            }
        }
        let Some(cheapest) = free.first() else { return (claim.terms.offerings & !reserved, None) };
        taken.push(*cheapest);
        let mut types = table.none();
        types.extend(free.iter().map(|(id, _)| *id));
        (free.iter().map(|(_, offering)| offering.id).collect(), Some(types))
    }

    /// Of a reservation that is available, which has one at the least.
    fn free_machines(&self, row: &TypeRow, offering: &Offering) -> u32 {
        let taken = self.reserved.get(&(row.name.clone(), offering.id)).copied().unwrap_or(0);
        offering.free.unwrap_or(1).saturating_sub(taken)
    }

    /// All but the reserved offerings that earlier commands have used up.
    pub(super) fn offerings_left(&self, table: &TypeTable) -> OfferingSet {
        let reserved = OfferingSet::of_capacity_type(CapacityType::Reserved);
        let mut left = !reserved;
        for PricedType { id, .. } in &table.price_list(reserved).by_price {
            let row = &table.rows[*id];
            let free = row.available(reserved).filter(|it| self.free_machines(row, it) > 0);
            left = left | free.map(|offering| offering.id).collect();
        }
        left
    }

    /// How many of its types, from the cheapest on, it takes to meet the pool's `minValues`.
    pub(in crate::rules) fn types_for_min_values(
        &self,
        results: &Results<'a>,
        options: &Options,
    ) -> Result<usize, Obstacle> {
        let min_values = &results.claims[options.claim].terms.min_values;
        types_for_min_values(
            self.pools.get(options.pool),
            min_values,
            options.types.iter().map(|it| it.id),
        )
    }

    /// A limit that the pool is over already, so that Karpenter's launch fails after its simulation has passed.
    pub(in crate::rules) fn exceeded_limit(
        &self,
        results: &Results<'a>,
        pool: usize,
    ) -> Option<Obstacle> {
        let headroom = self.limits.exceeded(pool, &results.nodes)?;
        let least = super::limits::least_size(self.pools.get(pool), headroom.resource);
        Some(headroom.obstacle(least, self.situation))
    }

    pub(in crate::rules) fn launch(&self, results: &Results<'a>, options: &Options) -> Launch {
        let (claim, pool) = (&results.claims[options.claim], self.pools.get(options.pool));
        let mut launch = Launch::in_pool(pool.pool.name.clone());
        launch.options = TypeList::new(&pool.table, options.types.iter().map(|each| each.id));
        if !self.situation.has_prices() {
            // The size of the old node is the best guess of what the launch takes of the limits.
            let own =
                results.nodes.first().and_then(|node| pool.table.find(node.label(INSTANCE_TYPE)?));
            let model =
                options.types.iter().find(|it| Some(it.id) == own).or(options.types.first());
            launch.model = TypeList::new(&pool.table, model.into_iter().map(|each| each.id));
            return launch;
        }
        let choices = choose(pool, options);
        let Some(&(id, first)) = choices.first() else { return launch };
        let row = &pool.table.rows[id];
        let is_like_first =
            |(each, offering): &&(TypeId, Offering)| *each == id && offering.price == first.price;
        let mut types = Vec::from_iter(choices.iter().map(|(id, _)| *id));
        let mut is_listed = pool.table.none();
        types.retain(|id| !is_listed.put(*id));
        let daemons = pool.daemon_groups.iter().filter(|group| group.types.contains(id));
        let daemons =
            daemons.flat_map(|group| &group.daemons).map(|it| &self.pools.daemons()[*it].set);
        Launch {
            capacity_type: Some(first.id.capacity_type()),
            instance_type: Some(row.name.clone()),
            price: first.price,
            highest_price: choices.iter().filter_map(|(_, each)| each.price).reduce(f64::max),
            choices: TypeList::new(&pool.table, types.into_iter()),
            model: TypeList::new(&pool.table, std::iter::once(id)),
            offerings: choices.iter().filter(is_like_first).map(|(_, each)| each.id).collect(),
            labels: chosen_labels(pool, claim),
            daemons: daemons.map(|set| (set.namespace.clone(), set.name.clone())).collect(),
            ..launch
        }
    }

    /// The launch rests on something that the catalog, or the nodes in its place, do not tell.
    pub(in crate::rules) fn doubt_on_launch(
        &self,
        results: &Results<'a>,
        options: &Options,
        launch: &Launch,
    ) -> Option<Doubt> {
        let (claim, pool) = (&results.claims[options.claim], self.pools.get(options.pool));
        let (terms, table) = (&claim.terms, &pool.table);
        let pod = || claim.pods.first().map(|each| each.pod.full_name()).unwrap_or_default();
        let name = || pool.pool.name.clone();
        let is_sure = |id: TypeId| {
            let mut needed = terms.requests.clone();
            let groups = pool.daemon_groups.iter().filter(|group| group.types.contains(id));
            groups.for_each(|group| needed.add(&group.requests));
            terms.unsure.as_ref().is_none_or(|unsure| !unsure.contains(id))
                && table.rows[id]
                    .least_allocatable
                    .as_ref()
                    .is_none_or(|least| least.covers(&needed))
        };
        if let Some(instance_type) = &launch.instance_type {
            let is_estimate = !table.find(instance_type).is_some_and(is_sure);
            return is_estimate.then(|| Doubt::Estimate { instance_type: instance_type.clone() });
        }
        if terms.is_unseen
            && (terms.offerings & table.available).is_empty()
            && !table.rows.is_empty()
        {
            let has_zone = (0..table.zones.len())
                .any(|it| terms.offerings.has_zone(it) && table.available.has_zone(it));
            let label = if has_zone { CAPACITY_TYPE } else { ZONE };
            return Some(Doubt::Offering { pod: pod(), pool: name(), label: label.into() });
        }
        if pool.pool.template.is_some() && !options.types.iter().any(|each| is_sure(each.id)) {
            return Some(Doubt::InstanceType { pod: pod(), pool: name() });
        }
        // Pending pods may need a node of the pool as well.
        let is_pending = |(pod, home): &(&crate::cluster::Pod, Option<_>)| {
            home.is_none() && pod.placement.tolerates_all(&pool.template.taints)
        };
        let new_nodes = results.claims.iter().filter(|each| each.pool == claim.pool).count()
            + usize::from(self.unplaced.iter().any(is_pending));
        let (_, model) = launch.machine()?;
        self.limits
            .is_tight(pool, &results.nodes, model, new_nodes)
            .then(|| Doubt::Limits { pool: name() })
    }
}

/// The offerings that the cloud may pick, the cheapest first.
fn choose(pool: &PoolTemplate<'_>, options: &Options) -> Vec<(TypeId, Offering)> {
    let (rows, provider) = (&pool.table.rows, pool.pool.provider());
    let (mut types, mut among) = (&options.types[..], options.offerings);
    let plain: Vec<PricedType>;
    let is_ec2 = !matches!(provider, Provider::Kwok | Provider::Azure);
    if is_ec2 {
        let launched_as = types.iter().filter_map(|each| rows[each.id].launched_as(among)).min();
        among = launched_as.map_or(among, |it| among & OfferingSet::of_capacity_type(it));
        let is_launched = |each: &&PricedType| {
            let row = &rows[each.id];
            row.launched_as(among).is_some()
                && (!pool.template.min_values.is_empty() || !is_exotic(row))
        };
        plain = types.iter().filter(is_launched).take(FLEET_TYPES).copied().collect();
        types = if plain.is_empty() { &types[..types.len().min(FLEET_TYPES)] } else { &plain };
    }
    let mut choices = Vec::new();
    for PricedType { id, .. } in types {
        let offerings = rows[*id].offerings.iter().zip(&rows[*id].list_prices);
        for (offering, list_price) in
            offerings.filter(|(it, _)| it.is_available && among.contains(it.id))
        {
            // Karpenter's test provider knows nothing of overlays.
            let price = if provider == Provider::Kwok { *list_price } else { offering.price };
            choices.push((price.unwrap_or(f64::INFINITY), *id, *offering));
        }
    }
    // For spot, EC2 weighs the price against how much spare capacity it has.
    if !(is_ec2 && among.has_capacity_type(CapacityType::Spot)) {
        let lowest = choices.iter().map(|(price, ..)| *price).fold(f64::INFINITY, f64::min);
        choices.retain(|(price, ..)| *price == lowest);
    }
    choices.sort_by(|a, b| a.0.total_cmp(&b.0));
    choices.into_iter().map(|(_, id, offering)| (id, offering)).collect()
}

fn is_exotic(row: &TypeRow) -> bool {
    // Where the catalog has only the type's name, that tells whether it has accelerators.
    let category = row.label(CATEGORY).unwrap_or_default();
    let is_named_so = ["g", "gr", "p", "inf", "trn", "dl"].contains(&category);
    row.has_estimated_labels && is_named_so
        || row.name.contains(".metal")
        || ACCELERATORS.iter().any(|name| row.capacity.get(name) > 0)
}

/// For each label that the pool lists values for, the first that the pods allow.
fn chosen_labels(pool: &PoolTemplate<'_>, claim: &Claim<'_>) -> Labels {
    let all = || pool.template.requirements.iter().chain(claim.terms.custom.iter().copied());
    let mut labels: Vec<(Text, Text)> = Vec::new();
    for (key, values) in &claim.terms.domains {
        labels.extend(values.first().map(|value| (key.clone(), value.clone())));
    }
    for requirement in all() {
        let key = &requirement.key;
        if !is_of_instance_type(key)
            && labels.iter().all(|(each, _)| each != key)
            && let Some(value) =
                listed_values(on_key(all(), key)).and_then(|it| it.first().copied())
        {
            labels.push((key.clone(), value.clone()));
        }
    }
    Labels::new(labels)
}
