//! A new node while the scheduler fills it: Karpenter's `scheduling.NodeClaim`.
//!
//! Invariant: a NodeClaim's instance types all suit every pod on it, and have the capacity for all
//! of them together. Each pod narrows the types and offerings, and none widens them.

use std::sync::Arc;

use super::Obstacle;
use super::daemons::Daemons;
use super::domain_counts::PodCounts;
use super::pools::NodeClaimTemplate;
use super::requirements::Filter;
use super::topology::{CountChange, PodBinding};
use crate::cluster::catalog::{InstanceTypeIndex, OfferingSet, TypeRow, TypeSet};
use crate::cluster::{
    CapacityType, Pod, PoolIndex, Requirement, Resources, Text, TopologyGroupIndex, can_all_hold,
    on_key,
};
use crate::karpenter::labels::{CAPACITY_TYPE, ZONE};

index_vec::define_index_type! {
    /// An index into the NodeClaims of one simulation's results.
    pub(in crate::rules) struct NodeClaimIndex = usize;
}

/// Which instance types a new node may be of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TypeScope {
    /// The types in the catalog or, with no catalog, those that running nodes show.
    Known,
    /// Any other type that the cloud might have, in any domain that it might have.
    Unseen,
}

#[derive(Clone)]
pub(super) struct NodeClaim<'a> {
    pub(super) pool: PoolIndex,
    pub(super) requirements: ClaimRequirements<'a>,
    pub(super) pods: Vec<PodBinding<'a>>,
    /// The types that suited the first pod. Karpenter charges the pool's limits for the largest of
    /// them.
    pub(super) first_types: TypeSet,
    /// The counts of this NodeClaim's pods, for each topology group by hostname.
    pub(super) own_counts: Vec<(TopologyGroupIndex, PodCounts)>,
    /// What this NodeClaim's pods have added to the topology.
    pub(super) count_changes: Vec<CountChange>,
}

/// What a NodeClaim may still become, given its pool and its pods.
#[derive(Clone)]
pub(super) struct ClaimRequirements<'a> {
    pub(super) types: TypeSet,
    /// The node is of a type that the table lacks, and which may not exist. `types` is then empty.
    pub(super) is_unseen: bool,
    /// The types that pass a requirement only because one of their labels is not known.
    pub(super) unsure: Option<TypeSet>,
    pub(super) offerings: OfferingSet,
    /// What the pods request together, without the daemons.
    pub(super) requests: Resources,
    /// The pods' requirements on labels that neither the instance type nor the offering decides.
    pub(super) custom: Vec<&'a Requirement>,
    /// For each such label that is a topology key, the values that affinity and spread have left.
    pub(super) domains: Vec<(Text, Vec<Text>)>,
    /// The first pod whose affinity or spread has narrowed the domains.
    pub(super) narrowed_by: Option<&'a Pod>,
    pub(super) min_values: Arc<[(Text, usize)]>,
}

impl<'a> ClaimRequirements<'a> {
    pub(super) fn of(pool: &NodeClaimTemplate<'a>, scope: TypeScope) -> Self {
        let is_unseen = scope == TypeScope::Unseen;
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

    /// Adds a pod's requirements, and returns false if they contradict those of the pods before.
    pub(super) fn require(&mut self, pool: &NodeClaimTemplate<'a>, filter: &Filter<'a>) -> bool {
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

    /// Narrows the offerings, and drops the types that have none of those left.
    pub(super) fn keep_offerings(&mut self, pool: &NodeClaimTemplate<'a>, kept: OfferingSet) {
        if self.offerings & kept != self.offerings {
            self.offerings = self.offerings & kept;
            self.types.intersect_with(&pool.table.price_list(self.offerings).types);
        }
    }

    /// Adds a pod's requests, and keeps the types that can hold all requests beside their daemons.
    pub(super) fn request(&mut self, pool: &NodeClaimTemplate<'a>, requests: &Resources) {
        self.requests.add(requests);
        let with_daemons = |daemons: &Resources| {
            let mut total = self.requests.clone();
            total.add(daemons);
            total
        };
        if let [only] = &pool.daemon_groups[..] {
            pool.table.keep_fitting(&with_daemons(&only.requests), &mut self.types);
            return;
        }
        let mut fitting = pool.table.none();
        for group in &pool.daemon_groups {
            let mut types = group.types.clone();
            pool.table.keep_fitting(&with_daemons(&group.requests), &mut types);
            fitting.union_with(&types);
        }
        self.types.intersect_with(&fitting);
    }

    /// Checks that some instance type is left, and enough of them for `minValues`.
    pub(super) fn check(&self, pool: &NodeClaimTemplate<'a>) -> Result<(), Obstacle> {
        if self.is_unseen {
            return Ok(());
        }
        if self.types.is_empty() {
            return Err(Obstacle::NoInstanceType);
        }
        types_for_min_values(pool, &self.min_values, self.types.iter()).map(drop)
    }

    /// Lowers each `minValues` to what the types have, as `MIN_VALUES_POLICY=BestEffort` does.
    pub(super) fn relax_min_values(&mut self, pool: &NodeClaimTemplate<'a>) {
        let lowered = self.min_values.iter().map(|wanted| {
            match types_for_min_values(pool, std::slice::from_ref(wanted), self.types.iter()) {
                Err(Obstacle::MinValues { label, found, .. }) => (label, found),
                _ => wanted.clone(),
            }
        });
        self.min_values = lowered.collect();
    }
}

/// Counts how many of these types, from the first on, it takes to meet every `minValues`.
pub(super) fn types_for_min_values(
    pool: &NodeClaimTemplate<'_>,
    min_values: &[(Text, usize)],
    types: impl Iterator<Item = InstanceTypeIndex>,
) -> Result<usize, Obstacle> {
    if min_values.is_empty() {
        return Ok(0);
    }
    let mut found = vec![Vec::new(); min_values.len()];
    for (count, type_index) in (1..).zip(types) {
        for ((key, needed), found) in min_values.iter().zip(&mut found) {
            for value in values_of(pool, &pool.table.rows[type_index], key) {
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

fn values_of<'t>(pool: &'t NodeClaimTemplate<'_>, row: &'t TypeRow, key: &str) -> Vec<&'t str> {
    let ids = row.offerings.iter().map(|offering| offering.id);
    match key {
        ZONE => ids.map(|id| &*pool.table.zones[id.zone()]).collect(),
        CAPACITY_TYPE => ids.map(|id| CapacityType::name(id.capacity_type())).collect(),
        _ => Vec::from_iter(row.label(key)),
    }
}

impl<'a> NodeClaim<'a> {
    pub(super) fn new(pool: PoolIndex, requirements: ClaimRequirements<'a>) -> Self {
        let first_types = requirements.types.clone();
        Self {
            pool,
            requirements,
            pods: Vec::new(),
            first_types,
            own_counts: vec![],
            count_changes: vec![],
        }
    }

    pub(super) fn own_count(&self, group_index: TopologyGroupIndex) -> PodCounts {
        let found = self.own_counts.iter().find(|(counted, _)| *counted == group_index);
        found.map_or_else(PodCounts::default, |(_, counts)| *counts)
    }

    /// Whether a pod's host ports are free of this NodeClaim's other pods, and of any daemon that
    /// it may run.
    pub(super) fn has_ports_for(
        &self,
        pod: &Pod,
        pool: &NodeClaimTemplate<'_>,
        daemons: &Daemons,
    ) -> bool {
        let of_daemons = pool.daemon_groups.iter().flat_map(|group| &group.daemons);
        let others = (self.pods.iter().map(|other| &other.pod.placement))
            .chain(of_daemons.map(|daemon_index| &daemons[*daemon_index].set.placement));
        pod.placement.host_ports.iter().all(|wanted| {
            !others
                .clone()
                .flat_map(|other| &other.host_ports)
                .any(|port| port.clashes_with(wanted))
        })
    }
}
