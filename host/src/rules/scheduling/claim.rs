//! A new node while the scheduler fills it: Karpenter's `NodeClaim` of the simulation.
//!
//! It is a set of requirements and a list of instance types. Each pod narrows both, and never widens them.

use std::sync::Arc;

use super::Obstacle;
use super::daemons::Daemon;
use super::pools::PoolTemplate;
use super::requirements::Filter;
use super::tallies::Tally;
use super::topology::{Counted, Resident};
use crate::cluster::catalog::{OfferingSet, TypeId, TypeRow, TypeSet};
use crate::cluster::{CapacityType, Pod, Requirement, Resources, Text, can_all_hold, on_key};
use crate::karpenter::labels::{CAPACITY_TYPE, ZONE};

#[derive(Clone)]
pub(super) struct Claim<'a> {
    pub(super) pool: usize,
    pub(super) terms: Terms<'a>,
    pub(super) pods: Vec<Resident<'a>>,
    /// The types that it had with its first pod, of which Karpenter charges the limits for the largest.
    pub(super) first_types: TypeSet,
    /// Its pods, in each topology group by hostname that they count in.
    pub(super) own_counts: Vec<(usize, Tally)>,
    /// What its pods add to the counts of all other groups.
    pub(super) counted: Vec<Counted>,
}

/// What a claim's pods leave open.
#[derive(Clone)]
pub(super) struct Terms<'a> {
    pub(super) types: TypeSet,
    /// It is of a type that the table lacks, and which may not exist. `types` is then empty.
    pub(super) is_unseen: bool,
    pub(super) unsure: Option<TypeSet>,
    pub(super) offerings: OfferingSet,
    /// Without the daemons.
    pub(super) requests: Resources,
    pub(super) custom: Vec<&'a Requirement>,
    /// The values that affinity and spread have left of the pool's own labels.
    pub(super) domains: Vec<(Text, Vec<Text>)>,
    /// The first pod whose affinity or spread has narrowed it.
    pub(super) narrowed_by: Option<&'a Pod>,
    pub(super) min_values: Arc<[(Text, usize)]>,
}

impl<'a> Terms<'a> {
    pub(super) fn of(pool: &PoolTemplate<'a>, is_unseen: bool) -> Self {
        Self {
            types: if is_unseen { pool.table.none() } else { pool.types.clone() },
            is_unseen,
            unsure: pool.unsure.clone(),
            offerings: pool.offerings,
            requests: Resources::default(),
            custom: Vec::new(),
            domains: Vec::new(),
            narrowed_by: None,
            min_values: Arc::default(),
        }
    }

    /// Adds a pod's requirements. It is false if they contradict those of the pods before.
    pub(super) fn require(&mut self, pool: &PoolTemplate<'a>, filter: &Filter<'a>) -> bool {
        if let Some(types) = &filter.types {
            self.types.intersect_with(types);
        }
        if let Some(unsure) = &filter.unsure {
            self.unsure.get_or_insert_with(|| pool.table.none()).union_with(unsure);
        }
        self.keep_offerings(pool, filter.offerings);
        for requirement in &filter.custom {
            if self.custom.contains(requirement) {
                continue;
            }
            self.custom.push(requirement);
            let all = on_key(self.custom.iter().copied(), &requirement.key);
            if !can_all_hold(all.chain(pool.template.on(&requirement.key))) {
                return false;
            }
            for (_, values) in self.domains.iter_mut().filter(|(key, _)| *key == requirement.key) {
                values.retain(|value| requirement.accepts(Some(value)));
                if values.is_empty() {
                    return false;
                }
            }
        }
        !self.offerings.is_empty()
    }

    pub(super) fn keep_offerings(&mut self, pool: &PoolTemplate<'a>, kept: OfferingSet) {
        if self.offerings & kept != self.offerings {
            self.offerings = self.offerings & kept;
            self.types.intersect_with(&pool.table.price_list(self.offerings).types);
        }
    }

    /// Adds a pod's requests, and leaves the types that have room for all of them beside their daemons.
    pub(super) fn request(&mut self, pool: &PoolTemplate<'a>, requests: &Resources) {
        self.requests.add(requests);
        let with_daemons = |daemons: &Resources| {
            let mut total = self.requests.clone();
            total.add(daemons);
            total
        };
        if let [only] = &pool.daemon_groups[..] {
            return pool.table.keep_fitting(&with_daemons(&only.requests), &mut self.types);
        }
        let mut fitting = pool.table.none();
        for group in &pool.daemon_groups {
            let mut types = group.types.clone();
            pool.table.keep_fitting(&with_daemons(&group.requests), &mut types);
            fitting.union_with(&types);
        }
        self.types.intersect_with(&fitting);
    }

    /// Whether some instance type is left, or enough of them for `minValues`.
    pub(super) fn check(&self, pool: &PoolTemplate<'a>) -> Result<(), Obstacle> {
        if self.is_unseen {
            return Ok(());
        }
        if self.types.is_clear() {
            return Err(Obstacle::NoInstanceType);
        }
        types_for_min_values(pool, &self.min_values, self.types.ones()).map(drop)
    }

    /// Lowers each of its `minValues` to what its types have, as `MIN_VALUES_POLICY=BestEffort` does.
    pub(super) fn relax_min_values(&mut self, pool: &PoolTemplate<'a>) {
        let lowered = self.min_values.iter().map(|wanted| {
            match types_for_min_values(pool, std::slice::from_ref(wanted), self.types.ones()) {
                Err(Obstacle::MinValues { label, found, .. }) => (label, found),
                _ => wanted.clone(),
            }
        });
        self.min_values = lowered.collect();
    }
}

/// How many of these types, from the first on, it takes to meet every `minValues`.
pub(super) fn types_for_min_values(
    pool: &PoolTemplate<'_>,
    min_values: &[(Text, usize)],
    types: impl Iterator<Item = TypeId>,
) -> Result<usize, Obstacle> {
    if min_values.is_empty() {
        return Ok(0);
    }
    let mut found = vec![Vec::new(); min_values.len()];
    for (count, id) in (1..).zip(types) {
        for ((key, needed), found) in min_values.iter().zip(&mut found) {
            for value in values_of(pool, &pool.table.rows[id], key) {
                if found.len() < *needed && !found.contains(&value) {
                    found.push(value);
                }
            }
        }
        if min_values.iter().zip(&found).all(|((_, needed), found)| found.len() >= *needed) {
            return Ok(count);
        }
    }
    let mut counts = min_values.iter().zip(&found);
    match counts.find(|((_, needed), found)| found.len() < *needed) {
        Some(((label, needed), found)) => {
            Err(Obstacle::MinValues { label: label.clone(), needed: *needed, found: found.len() })
        }
        None => Ok(0),
    }
}

fn values_of<'t>(pool: &'t PoolTemplate<'_>, row: &'t TypeRow, key: &str) -> Vec<&'t str> {
    let ids = row.offerings.iter().map(|offering| offering.id);
    match key {
        ZONE => ids.map(|id| &*pool.table.zones[id.zone()]).collect(),
        CAPACITY_TYPE => ids.map(|id| CapacityType::name(id.capacity_type())).collect(),
        _ => Vec::from_iter(row.label(key)),
    }
}

impl<'a> Claim<'a> {
    pub(super) fn new(pool: usize, terms: Terms<'a>) -> Self {
        let first_types = terms.types.clone();
        Self { pool, terms, pods: Vec::new(), first_types, own_counts: vec![], counted: vec![] }
    }

    pub(super) fn own_count(&self, group: usize) -> Tally {
        let found = self.own_counts.iter().find(|(each, _)| *each == group);
        found.map_or_else(Tally::default, |(_, tally)| *tally)
    }

    pub(super) fn has_ports_for(
        &self,
        pod: &Pod,
        pool: &PoolTemplate<'_>,
        daemons: &[Daemon],
    ) -> bool {
        let of_daemons = pool.daemon_groups.iter().flat_map(|group| &group.daemons);
        let others = (self.pods.iter().map(|other| &other.pod.placement))
            .chain(of_daemons.map(|place| &daemons[*place].set.placement));
        pod.placement.host_ports.iter().all(|wanted| {
            !others.clone().flat_map(|other| &other.host_ports).any(|it| it.clashes_with(wanted))
        })
    }
}
