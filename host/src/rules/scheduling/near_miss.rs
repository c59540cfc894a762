//! For nodes that no cheaper one can replace: which type comes closest, and what rules it out.

use super::claim::{Claim, Terms};
use super::limits::size_of;
use super::pools::PoolTemplate;
use super::requirements::{Filter, alternatives, in_words};
use super::{Results, Scheduler};
use crate::cluster::catalog::{OfferingSet, PricedType, TypeRow, TypeSet};
use crate::cluster::{CapacityType, Pod, Resources};
use crate::rules::{Alternative, RuledOut, Unconsolidatable};

impl<'a> Scheduler<'a> {
    /// `results` has one new node, all of whose types cost `price` or more.
    pub(crate) fn near_miss(&self, results: &Results<'a>, price: f64) -> Unconsolidatable {
        let claim = &results.claims[0];
        let pool = self.pools.get(claim.pool);
        let found = |pool: &PoolTemplate<'a>, priced: PricedType, but| {
            let instance_type = pool.table.rows[priced.id].name.clone();
            let would = Some(Alternative { instance_type, saving: price - priced.cheapest });
            Unconsolidatable { would, but }
        };
        if let Some(priced) = cheapest(pool, &claim.terms.types, claim.terms.offerings, price) {
            return found(pool, priced, RuledOut::DearestZone { price: priced.worst });
        }
        if let Some((other, priced)) = self.cheaper_pool(claim, price) {
            let (first, later) = (pool.pool.name.clone(), other.pool.name.clone());
            return found(other, priced, RuledOut::EarlierPool { first, later });
        }

        // From the closest call on: the pods suit the type and fit, so that only something else is in the way.
        let suited =
            self.suited(pool, claim).map_or_else(|| pool.table.none(), |terms| terms.types);
        let mut roomy = suited.clone();
        pool.table.keep_fitting(&claim.terms.requests, &mut roomy);
        if let Some(priced) = last_cheaper(pool, &roomy, claim.terms.offerings, price) {
            let row = &pool.table.rows[priced.id];
            let but = self
                .limit_against(pool, results, row)
                .or_else(|| self.daemon_against(pool, claim, priced));
            if let Some(but) = but {
                return found(pool, priced, but);
            }
        }
        let mut unconstrained = Terms::of(pool, false);
        unconstrained.request(pool, &claim.terms.requests);
        if let Some(priced) = cheapest(pool, &unconstrained.types, pool.offerings, price)
            && let Some(but) = self.pod_against(pool, claim, priced, price)
        {
            return found(pool, priced, but);
        }
        if let Some(priced) = last_cheaper(pool, &suited, claim.terms.offerings, price)
            && let Some(but) = requests_against(claim, &pool.table.rows[priced.id])
        {
            return found(pool, priced, but);
        }
        Unconsolidatable { would: None, but: RuledOut::Cheapest { pool: pool.pool.name.clone() } }
    }

    /// What the requirements of a claim's pods leave of a pool, whatever they request.
    fn suited(&self, pool: &PoolTemplate<'a>, claim: &Claim<'a>) -> Option<Terms<'a>> {
        let mut terms = Terms::of(pool, false);
        for resident in &claim.pods {
            if !terms.require(pool, self.pools.filters(pool.index, resident.pod, &[]).first()?) {
                return None;
            }
        }
        Some(terms)
    }

    /// Karpenter never gets to a pool that comes after one that can take the pods.
    fn cheaper_pool(
        &self,
        claim: &Claim<'a>,
        price: f64,
    ) -> Option<(&PoolTemplate<'a>, PricedType)> {
        let first = claim.pods.first()?.pod;
        let later = self.pools.by_weight.iter().skip_while(|pool| **pool != claim.pool).skip(1);
        later.filter(|pool| !self.pools.filters(**pool, first, &[]).is_empty()).find_map(|index| {
            let pool = self.pools.get(*index);
            let mut terms = self.suited(pool, claim)?;
            terms.request(pool, &claim.terms.requests);
            let priced = cheapest(pool, &terms.types, terms.offerings, price)?;
            (priced.worst < price).then_some((pool, priced))
        })
    }

    fn limit_against(
        &self,
        pool: &PoolTemplate<'a>,
        results: &Results<'a>,
        row: &TypeRow,
    ) -> Option<RuledOut> {
        let mut all = self.limits.headroom(pool.index, &results.nodes).into_iter();
        let headroom = all.find(|each| size_of(row, each.resource) > each.left)?;
        let obstacle = headroom.obstacle(size_of(row, headroom.resource), self.situation);
        Some(RuledOut::Pool { pool: pool.pool.name.clone(), obstacle })
    }

    fn daemon_against(
        &self,
        pool: &PoolTemplate<'a>,
        claim: &Claim<'a>,
        priced: PricedType,
    ) -> Option<RuledOut> {
        let group = pool.daemon_groups.iter().find(|group| group.types.contains(priced.id))?;
        let mut needed = claim.terms.requests.clone();
        needed.add(&group.requests);
        let (resource, short) = shortage(&needed, &pool.table.rows[priced.id].allocatable)?;
        let daemons = group.daemons.iter().map(|place| &self.pools.daemons()[*place].set);
        let largest = daemons.max_by_key(|set| set.requests.get(resource))?;
        Some(RuledOut::DaemonSet {
            daemon_set: largest.full_name(),
            resource: resource.into(),
            requests: largest.requests.get(resource),
            of_all: group.requests.get(resource),
            short,
        })
    }

    /// The first pod whose constraints leave no offering of the type that is cheap enough.
    fn pod_against(
        &self,
        pool: &PoolTemplate<'a>,
        claim: &Claim<'a>,
        priced: PricedType,
        price: f64,
    ) -> Option<RuledOut> {
        let row = &pool.table.rows[priced.id];
        let cheap =
            row.available(pool.offerings).filter(|it| it.price.is_some_and(|it| it < price));
        let cheap: OfferingSet = cheap.map(|offering| offering.id).collect();
        let rules_out = |filter: &Filter<'_>| {
            (filter.offerings & cheap).is_empty()
                || filter.types.as_ref().is_some_and(|it| !it.contains(priced.id))
        };
        for pod in claim.pods.iter().map(|resident| resident.pod) {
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
        Some(RuledOut::Topology { pod: claim.terms.narrowed_by?.full_name() })
    }

    /// The least that one new node of a pool costs which has room for these requests, whatever else its pods need.
    pub(crate) fn least_price_for(&self, pool: usize, requests: &Resources) -> Option<f64> {
        let pool = self.pools.get(pool);
        let mut terms = Terms::of(pool, false);
        terms.request(pool, requests);
        Some(cheapest(pool, &terms.types, pool.offerings, f64::INFINITY)?.cheapest)
    }
}

/// Those that cost less than `price`, the cheapest first. A reservation says nothing of a type's price.
fn cheaper<T>(
    pool: &PoolTemplate<'_>,
    offerings: OfferingSet,
    price: f64,
    pick: impl FnOnce(&[PricedType]) -> T,
) -> T {
    let list =
        pool.table.price_list(offerings & !OfferingSet::of_capacity_type(CapacityType::Reserved));
    pick(&list.by_price[..list.by_price.partition_point(|each| each.cheapest < price)])
}

fn cheapest(
    pool: &PoolTemplate<'_>,
    types: &TypeSet,
    offerings: OfferingSet,
    price: f64,
) -> Option<PricedType> {
    cheaper(pool, offerings, price, |list| {
        list.iter().find(|each| types.contains(each.id)).copied()
    })
}

/// The dearest of the cheaper types is the likeliest to be nearly large enough.
fn last_cheaper(
    pool: &PoolTemplate<'_>,
    types: &TypeSet,
    offerings: OfferingSet,
    price: f64,
) -> Option<PricedType> {
    cheaper(pool, offerings, price, |list| {
        list.iter().rfind(|each| types.contains(each.id)).copied()
    })
}

/// The first resource of which there is too little, and by how much.
fn shortage<'r>(needed: &'r Resources, allocatable: &Resources) -> Option<(&'r str, i64)> {
    let lacking =
        needed.iter().map(|(resource, amount)| (resource, amount - allocatable.get(resource)));
    lacking.into_iter().find(|(_, short)| *short > 0)
}

fn requests_against(claim: &Claim<'_>, row: &TypeRow) -> Option<RuledOut> {
    let (resource, _) = shortage(&claim.terms.requests, &row.allocatable)?;
    let pods = claim.pods.iter().map(|resident| resident.pod);
    let largest: &Pod = pods.rev().max_by_key(|pod| pod.requests.get(resource))?;
    Some(RuledOut::Requests {
        pod: largest.full_name(),
        more_pods: claim.pods.len() - 1,
        resource: resource.into(),
        requested: claim.terms.requests.get(resource),
        allocatable: row.allocatable.get(resource),
    })
}
