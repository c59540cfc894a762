//! A pool's instance types, with indexes for the scheduler.
//!
//! A set of types is a bit set with one bit for each row. Every index holds such sets, so the
//! scheduler narrows its candidates by intersecting them, and need not visit each type.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;

use super::{
    CapacityType, InstanceType, InstanceTypeIndex, Offering, OfferingId, OfferingSet, TypeSet,
};
use crate::cluster::{Labels, Requirement, Resources, Text};
use crate::karpenter::labels::{INSTANCE_TYPE, is_on_every_node, normalized};

#[derive(Debug)]
pub(crate) struct TypeTable {
    pub(crate) zones: Vec<Text>,
    pub(crate) rows: IndexVec<InstanceTypeIndex, TypeRow>,
    /// The offerings that at least one type has available.
    pub(crate) available: OfferingSet,
    /// The most of each resource that any type counts for in a pool's limits.
    pub(crate) largest: Resources,
    /// The thresholds of each resource that some type has, by the resource's name.
    by_size: Vec<(Text, Thresholds)>,
    /// The keys of the labels that some type has.
    label_keys: HashSet<Text>,
    matches: Mutex<HashMap<Requirement, Arc<Matches>>>,
    price_lists: Mutex<HashMap<OfferingSet, Arc<PriceList>>>,
}

/// An instance type as one pool has it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TypeRow {
    pub(crate) name: Text,
    pub(crate) labels: Labels,
    pub(crate) has_estimated_labels: bool,
    pub(crate) capacity: Resources,
    pub(crate) allocatable: Resources,
    /// If `allocatable` is an estimate, what the type has at the least.
    pub(crate) least_allocatable: Option<Resources>,
    /// The offerings, in the order of their ids.
    pub(crate) offerings: Vec<Offering>,
    /// For each offering, its price before any overlay.
    pub(crate) list_prices: Vec<Option<f64>>,
}

/// The types that meet a requirement.
#[derive(Debug)]
pub(crate) struct Matches {
    pub(crate) types: TypeSet,
    /// The types among those that are only assumed to match, because their label is not known.
    pub(crate) unsure: TypeSet,
}

/// The types that have an available offering among some zones and capacity types.
#[derive(Debug)]
pub(crate) struct PriceList {
    pub(crate) types: TypeSet,
    /// The same types, the cheapest first and then by name.
    pub(crate) by_price: Vec<PricedType>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct PricedType {
    pub(crate) type_index: InstanceTypeIndex,
    /// The price of the cheapest offering. It is infinite if it is not known.
    pub(crate) cheapest: f64,
    /// The price of the dearest offering of the capacity type that Karpenter would launch. It is
    /// infinite if it is not known.
    pub(crate) worst: f64,
}

/// For each amount that some type has, in rising order, the types that have at least that much.
#[derive(Debug)]
struct Thresholds(Vec<(i64, TypeSet)>);

impl Thresholds {
    fn of(rows: &[TypeRow], resource: &str) -> Self {
        let amounts = rows.iter().map(|row| row.allocatable.get(resource));
        let mut amounts = Vec::from_iter(amounts.zip((0..).map(InstanceTypeIndex::new)));
        amounts.sort_unstable();
        let (mut larger, mut levels) = (TypeSet::none(rows.len()), Vec::new());
        // Going from the largest amount down, each level is the one above it and its own types.
        for same_amount in amounts.chunk_by(|a, b| a.0 == b.0).rev() {
            larger.extend(same_amount.iter().map(|(_, type_index)| *type_index));
            levels.push((same_amount[0].0, larger.clone()));
        }
        levels.reverse();
        Self(levels)
    }

    fn keep_at_least(&self, amount: i64, types: &mut TypeSet) {
        match self.0.partition_point(|(level, _)| *level < amount) {
            // Even the smallest type has enough.
            0 => {}
            level_index if level_index == self.0.len() => types.clear(),
            level_index => types.intersect_with(&self.0[level_index].1),
        }
    }
}

impl TypeRow {
    pub(crate) fn of(instance_type: &InstanceType) -> Self {
        let InstanceType { name, labels, capacity, overhead, offerings, .. } = instance_type;
        let mut allocatable = capacity.clone();
        if let Some(overhead) = overhead {
            allocatable.subtract(overhead);
        }
        for (resource, amount) in capacity.iter() {
            allocatable.memory -= huge_page_bytes(resource, amount);
        }
        Self {
            name: name.clone(),
            labels: labels.clone(),
            has_estimated_labels: instance_type.has_estimated_labels,
            capacity: capacity.clone(),
            allocatable,
            least_allocatable: None,
            list_prices: offerings.iter().map(|offering| offering.price).collect(),
            offerings: offerings.clone(),
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        if key == INSTANCE_TYPE && !self.name.is_empty() {
            return Some(&self.name);
        }
        self.labels.get(key)
    }

    pub(crate) fn offering(&self, id: OfferingId) -> Option<&Offering> {
        self.offerings.iter().find(|offering| offering.id == id)
    }

    pub(crate) fn available(&self, among: OfferingSet) -> impl Iterator<Item = &Offering> + Clone {
        self.offerings
            .iter()
            .filter(move |offering| offering.is_available && among.contains(offering.id))
    }

    /// The capacity type that Karpenter would launch: the one that it prefers among those
    /// available.
    pub(crate) fn launched_as(&self, among: OfferingSet) -> Option<CapacityType> {
        self.available(among).map(|offering| offering.id.capacity_type()).min()
    }

    pub(super) fn set_capacity(&mut self, resource: &Text, amount: i64) {
        let more = amount - self.capacity.get(resource);
        self.capacity.set(resource.clone(), amount);
        for allocatable in self.least_allocatable.iter_mut().chain([&mut self.allocatable]) {
            allocatable.set(resource.clone(), allocatable.get(resource).saturating_add(more));
            allocatable.memory -= huge_page_bytes(resource, more);
        }
    }

    fn priced(&self, type_index: InstanceTypeIndex, among: OfferingSet) -> Option<PricedType> {
        let launched = OfferingSet::of_capacity_type(self.launched_as(among)?);
        let prices =
            |among| self.available(among).map(|offering| offering.price.unwrap_or(f64::INFINITY));
        let cheapest = prices(among).fold(f64::INFINITY, f64::min);
        Some(PricedType {
            type_index,
            cheapest,
            worst: prices(among & launched).fold(0.0, f64::max),
        })
    }
}

/// How much of a resource is huge pages, which come off the memory that pods can have.
fn huge_page_bytes(resource: &str, amount: i64) -> i64 {
    if resource.starts_with("hugepages-") { amount } else { 0 }
}

fn cached<K: Clone + Eq + Hash, V>(
    cache: &Mutex<HashMap<K, Arc<V>>>,
    key: &K,
    make: impl FnOnce() -> V,
) -> Arc<V> {
    /// A controller meets new requirements for as long as it runs, so the cache needs a limit.
    const MOST_ENTRIES: usize = 4096;
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache.get(key) {
        return known.clone();
    }
    if cache.len() == MOST_ENTRIES {
        cache.clear();
    }
    cache.entry(key.clone()).or_insert(Arc::new(make())).clone()
}

impl TypeTable {
    pub(crate) fn new(zones: Vec<Text>, rows: Vec<TypeRow>) -> Self {
        let (mut largest, mut resources) = (Resources::default(), Resources::default());
        for row in &rows {
            largest.raise_to(&row.capacity);
            resources.raise_to(&row.allocatable);
        }
        let by_size = resources.iter().map(|(name, _)| (name.into(), Thresholds::of(&rows, name)));
        let available = rows.iter().flat_map(|row| row.available(OfferingSet::ALL));
        Self {
            zones,
            available: available.map(|offering| offering.id).collect(),
            largest,
            by_size: by_size.collect(),
            label_keys: rows.iter().flat_map(|row| row.labels.keys()).cloned().collect(),
            rows: rows.into(),
            matches: Mutex::default(),
            price_lists: Mutex::default(),
        }
    }

    pub(crate) fn none(&self) -> TypeSet {
        TypeSet::none(self.rows.len())
    }

    pub(crate) fn all(&self) -> TypeSet {
        TypeSet::all(self.rows.len())
    }

    /// Finds a type by its name. The rows must be in name order.
    pub(crate) fn find(&self, name: &str) -> Option<InstanceTypeIndex> {
        self.rows.binary_search_by(|row| (*row.name).cmp(name)).ok()
    }

    pub(crate) fn has_label(&self, key: &str) -> bool {
        self.label_keys.contains(key)
    }

    pub(crate) fn zone(&self, name: &str) -> Option<usize> {
        self.zones.iter().position(|zone| **zone == *name)
    }

    /// Removes from `types` those that are too small for `requests`.
    pub(crate) fn keep_fitting(&self, requests: &Resources, types: &mut TypeSet) {
        for (resource, amount) in requests.iter() {
            match self.by_size.iter().find(|(name, _)| **name == *resource) {
                Some((_, thresholds)) => thresholds.keep_at_least(amount, types),
                // Every machine has a disk, also where its catalog does not say how large.
                None if amount <= 0 || resource == "ephemeral-storage" => {}
                None => types.clear(),
            }
        }
    }

    /// The types that meet a requirement on a label that the instance type decides.
    pub(crate) fn matching(&self, requirement: &Requirement) -> Arc<Matches> {
        cached(&self.matches, requirement, || {
            let key = normalized(&requirement.key);
            // A label that no type has was most likely left out of the catalog.
            let is_unstated = !self.has_label(key) && !requirement.accepts(None);
            let mut matches = Matches { types: self.none(), unsure: self.none() };
            for (type_index, row) in self.rows.iter_enumerated() {
                let value = row.label(key);
                let is_left_out = value.is_none() && is_on_every_node(key);
                let is_unknown = row.has_estimated_labels || is_unstated;
                let is_unsure = value.is_none() && !is_left_out && is_unknown;
                matches
                    .types
                    .set(type_index, is_left_out || is_unsure || requirement.accepts(value));
                matches.unsure.set(type_index, is_unsure);
            }
            matches
        })
    }

    pub(crate) fn price_list(&self, among: OfferingSet) -> Arc<PriceList> {
        cached(&self.price_lists, &(among & self.available), || {
            let priced = self
                .rows
                .iter_enumerated()
                .filter_map(|(type_index, row)| row.priced(type_index, among));
            let mut by_price = Vec::from_iter(priced);
            by_price.sort_by(|a, b| a.cheapest.total_cmp(&b.cheapest));
            let mut types = self.none();
            types.extend(by_price.iter().map(|priced| priced.type_index));
            PriceList { types, by_price }
        })
    }
}
