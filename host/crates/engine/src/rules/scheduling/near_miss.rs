//! Explains why no cheaper node can replace some nodes: which type comes closest, and what rules it
//! out.

use super::limits::size_of;
use super::node_claim::{ClaimRequirements, NodeClaim, NodeClaimIndex, TypeScope};
use super::pools::NodeClaimTemplate;
use super::requirements::{Filter, alternatives, in_words};
use super::{Results, Scheduler};
use crate::cluster::catalog::{OfferingSet, PricedType, TypeRow, TypeSet};
use crate::cluster::{CapacityType, Pod, PoolIndex, Resources};
use crate::rules::{Alternative, RuledOut, Unconsolidatable};

impl<'a> Scheduler<'a> {
    /// Explains results that have one new node, all of whose types cost `price` or more.
    ///
    /// It lifts one restriction after another, from the narrowest on, and blames the first without
    /// which a cheaper type would do.
    pub(crate) fn near_miss(&self, results: &Results<'a>, price: f64) -> Unconsolidatable {
        let claim = &results.claims[NodeClaimIndex::new(0)];
        let pool = self.pools.get(claim.pool);
        let found = |pool: &NodeClaimTemplate<'a>, priced: PricedType, but| {
            let instance_type = pool.table.rows[priced.type_index].name.clone();
            let would = Some(Alternative { instance_type, saving: price - priced.cheapest });
            Unconsolidatable { would, but }
        };
        if let Some(priced) =
            cheapest(pool, &claim.requirements.types, claim.requirements.offerings, price)
        {
            return found(pool, priced, RuledOut::DearestZone { price: priced.worst });
        }
        if let Some((other, priced)) = self.cheaper_pool(claim, price) {
            let (first, later) = (pool.pool.name.clone(), other.pool.name.clone());
            return found(other, priced, RuledOut::EarlierPool { first, later });
        }

        // A cheaper type may suit the pods and hold them, so that only a limit or a daemon is in
        // the way.
        let suited = self
            .suited(pool, claim)
            .map_or_else(|| pool.table.none(), |requirements| requirements.types);
        let mut fitting = suited.clone();
        pool.table.keep_fitting(&claim.requirements.requests, &mut fitting);
        if let Some(priced) = last_cheaper(pool, &fitting, claim.requirements.offerings, price) {
            let row = &pool.table.rows[priced.type_index];
            let but = self
                .limit_against(pool, results, row)
                .or_else(|| self.daemon_against(pool, claim, priced));
            if let Some(but) = but {
                return found(pool, priced, but);
            }
        }
        // A cheaper type may hold the pods, and not meet one pod's constraints.
        let mut unconstrained = ClaimRequirements::of(pool, TypeScope::Known);
        unconstrained.request(pool, &claim.requirements.requests);
        if let Some(priced) = cheapest(pool, &unconstrained.types, pool.offerings, price)
            && let Some(but) = self.pod_against(pool, claim, priced, price)
        {
            return found(pool, priced, but);
        }
        // A cheaper type may suit the pods, and be too small.
        if let Some(priced) = last_cheaper(pool, &suited, claim.requirements.offerings, price)
            && let Some(but) = requests_against(claim, &pool.table.rows[priced.type_index])
        {
            return found(pool, priced, but);
        }
        Unconsolidatable { would: None, but: RuledOut::Cheapest { pool: pool.pool.name.clone() } }
    }

    /// Returns what the requirements of a NodeClaim's pods leave of a pool, whatever the pods
    /// request.
    fn suited(
        &self,
        pool: &NodeClaimTemplate<'a>,
        claim: &NodeClaim<'a>,
    ) -> Option<ClaimRequirements<'a>> {
        let mut requirements = ClaimRequirements::of(pool, TypeScope::Known);
        for binding in &claim.pods {
            if !requirements
                .require(pool, self.pools.filters(pool.index, binding.pod, &[]).first()?)
            {
                return None;
            }
        }
        Some(requirements)
    }

    /// Finds a later pool with a cheaper type for the pods. Karpenter never gets to a pool that
    /// comes after one that can take them.
    fn cheaper_pool(
        &self,
        claim: &NodeClaim<'a>,
        price: f64,
    ) -> Option<(&NodeClaimTemplate<'a>, PricedType)> {
        let first = claim.pods.first()?.pod;
        let later = self.pools.by_weight.iter().skip_while(|pool| **pool != claim.pool).skip(1);
        later.filter(|pool| !self.pools.filters(**pool, first, &[]).is_empty()).find_map(|index| {
            let pool = self.pools.get(*index);
            let mut requirements = self.suited(pool, claim)?;
            requirements.request(pool, &claim.requirements.requests);
            let priced = cheapest(pool, &requirements.types, requirements.offerings, price)?;
            if priced.worst < price { Some((pool, priced)) } else { None }
        })
    }

    /// Finds a limit of the pool that has too little left for this type.
    fn limit_against(
        &self,
        pool: &NodeClaimTemplate<'a>,
        results: &Results<'a>,
        row: &TypeRow,
    ) -> Option<RuledOut> {
        let mut all = self.limits.headroom(pool.index, &results.nodes).into_iter();
        let headroom = all.find(|headroom| size_of(row, headroom.resource) > headroom.left)?;
        let obstacle = headroom.obstacle(size_of(row, headroom.resource), self.situation);
        Some(RuledOut::Pool { pool: pool.pool.name.clone(), obstacle })
    }

    /// Blames the largest DaemonSet, if the pods do not fit on this type beside the daemons.
    fn daemon_against(
        &self,
        pool: &NodeClaimTemplate<'a>,
        claim: &NodeClaim<'a>,
        priced: PricedType,
    ) -> Option<RuledOut> {
        let group =
            pool.daemon_groups.iter().find(|group| group.types.contains(priced.type_index))?;
        let mut needed = claim.requirements.requests.clone();
        needed.add(&group.requests);
        let (resource, short) = shortage(&needed, &pool.table.rows[priced.type_index].allocatable)?;
        let daemons =
            group.daemons.iter().map(|daemon_index| &self.pools.daemons()[*daemon_index].set);
        let largest = daemons.max_by_key(|set| set.requests.get(resource))?;
        Some(RuledOut::DaemonSet {
            daemon_set: largest.full_name(),
            resource: resource.into(),
            requests: largest.requests.get(resource),
            of_all: group.requests.get(resource),
            short,
        })
    }

    /// Finds the first pod whose constraints leave no offering of this type that is cheap enough.
    fn pod_against(
        &self,
        pool: &NodeClaimTemplate<'a>,
        claim: &NodeClaim<'a>,
        priced: PricedType,
        price: f64,
    ) -> Option<RuledOut> {
        let row = &pool.table.rows[priced.type_index];
        let cheap =
            row.available(pool.offerings).filter(|it| it.price.is_some_and(|it| it < price));
        let cheap: OfferingSet = cheap.map(|offering| offering.id).collect();
        let rules_out = |filter: &Filter<'_>| {
            (filter.offerings & cheap).is_empty()
                || filter.types.as_ref().is_some_and(|it| !it.contains(priced.type_index))
        };
        for pod in claim.pods.iter().map(|binding| binding.pod) {
            let preferences = self.preferences(pod);
            if !self.pools.filters(pool.index, pod, preferences).iter().all(rules_out) {
                continue;
            }
            let sets =
                alternatives(&self.situation.cluster, pod, pod.placement.node_terms(preferences));
            let mut needs = sets.into_iter().next().unwrap_or_default();
            needs.retain(|need| {
                rules_out(&Filter::of(self.situation, &pool.table, pool.template, &[need]))
            });
            if !needs.is_empty() {
                return Some(RuledOut::Pod {
                    pod: pod.full_name(),
                    needs: in_words(needs.into_iter()),
                });
            }
        }
        Some(RuledOut::Topology { pod: claim.requirements.narrowed_by?.full_name() })
    }

    /// Returns the lowest price of a new node of a pool that can hold these requests, whatever else
    /// its pods need.
    pub(crate) fn least_price_for(&self, pool: PoolIndex, requests: &Resources) -> Option<f64> {
        let pool = self.pools.get(pool);
        let mut requirements = ClaimRequirements::of(pool, TypeScope::Known);
        requirements.request(pool, requests);
        Some(cheapest(pool, &requirements.types, pool.offerings, f64::INFINITY)?.cheapest)
    }
}

/// Calls `pick` with the types that cost less than `price`, the cheapest first. Reservations are
/// left out, since they say nothing of a type's price.
fn cheaper<T>(
    pool: &NodeClaimTemplate<'_>,
    offerings: OfferingSet,
    price: f64,
    pick: impl FnOnce(&[PricedType]) -> T,
) -> T {
    let list =
        pool.table.price_list(offerings & !OfferingSet::of_capacity_type(CapacityType::Reserved));
    pick(&list.by_price[..list.by_price.partition_point(|priced| priced.cheapest < price)])
}

fn cheapest(
    pool: &NodeClaimTemplate<'_>,
    types: &TypeSet,
    offerings: OfferingSet,
    price: f64,
) -> Option<PricedType> {
    cheaper(pool, offerings, price, |list| {
        list.iter().find(|priced| types.contains(priced.type_index)).copied()
    })
}

/// Finds the dearest of the cheaper types, which is the likeliest to be nearly large enough.
fn last_cheaper(
    pool: &NodeClaimTemplate<'_>,
    types: &TypeSet,
    offerings: OfferingSet,
    price: f64,
) -> Option<PricedType> {
    cheaper(pool, offerings, price, |list| {
        list.iter().rfind(|priced| types.contains(priced.type_index)).copied()
    })
}

/// Finds the first resource of which there is too little, and by how much.
fn shortage<'r>(needed: &'r Resources, allocatable: &Resources) -> Option<(&'r str, i64)> {
    let lacking =
        needed.iter().map(|(resource, amount)| (resource, amount - allocatable.get(resource)));
    lacking.into_iter().find(|(_, short)| *short > 0)
}

/// Blames the pod that requests most of a resource, if the pods together do not fit on this type.
fn requests_against(claim: &NodeClaim<'_>, row: &TypeRow) -> Option<RuledOut> {
    let (resource, _) = shortage(&claim.requirements.requests, &row.allocatable)?;
    let pods = claim.pods.iter().map(|binding| binding.pod);
    let largest: &Pod = pods.rev().max_by_key(|pod| pod.requests.get(resource))?;
    Some(RuledOut::Requests {
        pod: largest.full_name(),
        more_pods: claim.pods.len() - 1,
        resource: resource.into(),
        requested: claim.requirements.requests.get(resource),
        allocatable: row.allocatable.get(resource),
    })
}
