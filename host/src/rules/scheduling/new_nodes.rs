//! Finds a new node for a pod: Karpenter's `addToInflightNode` and `addToNewNodeClaim`.

use super::claim::{Claim, Terms};
use super::domains::{Domains, Meets, TieBreak};
use super::existing::Query;
use super::limits::{Headroom, least_size, size_of};
use super::pools::PoolTemplate;
use super::topology::{Demands, Resident};
use super::{Goal, Misfit, Obstacle, Results, Scheduler};
use crate::cluster::catalog::{OfferingId, OfferingSet};
use crate::cluster::{Node, Pod};
use crate::karpenter::labels::{INSTANCE_TYPE, ZONE};
use crate::rules::prices::capacity_type;

/// Which instance types a new node may be of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Known,
    /// Any that the cloud might have, in any domain that it might have.
    Unseen,
}

/// A new node that takes a pod, as it would be with the pod on it.
pub(super) struct Found<'a> {
    /// Its place among the claims, unless the pod opens it.
    claim: Option<usize>,
    pool: usize,
    terms: Terms<'a>,
    meets: Meets,
}

impl Found<'_> {
    pub(super) fn is_new(&self) -> bool {
        self.claim.is_none()
    }
}

/// One pod that looks for a new node.
struct Search<'q, 'a> {
    query: &'q Query<'a>,
    demands: &'q Demands,
    reach: Reach,
    tie_break: TieBreak,
}

/// Why a new node does not take a pod. `None` is something in its pool's own terms.
type Refusal = Option<Obstacle>;

impl<'a> Scheduler<'a> {
    /// Notes in `obstacles` why each pool whose terms suit the pod launches no node for it.
    pub(super) fn find_new_node(
        &mut self,
        query: &Query<'a>,
        reach: Reach,
        results: &mut Results<'a>,
        obstacles: &mut Vec<(usize, Obstacle)>,
    ) -> Option<Found<'a>> {
        let demands = self.topology.demands(query.pod, query.kept.clone(), &self.pools);
        let mut search = Search { query, demands: &demands, reach, tie_break: results.tie_break };
        let found = self.search(&mut search, results, obstacles);
        results.tie_break = search.tie_break;
        found
    }

    /// With no catalog: whether a pool that is over its limit comes before that of a new node, and may
    /// have a type for its first pod that no node shows. Karpenter would choose that, and fail to launch it.
    pub(in crate::rules) fn may_choose_exceeded_pool(
        &mut self,
        results: &Results<'a>,
        claim: usize,
    ) -> bool {
        let Some(pod) = results.first_pod_on(claim) else { return false };
        let claim = &results.claims[claim];
        let mut earlier = Vec::from_iter(
            self.pools.order_for(pod).into_iter().take_while(|it| *it != claim.pool),
        );
        earlier.retain(|pool| self.limits.exceeded(*pool, &results.nodes).is_some());
        if earlier.is_empty() {
            return false;
        }
        let given_up = self.preferences(pod).len();
        let query = Query { pod, kept: given_up..given_up, zone: None };
        let demands = self.topology.demands(pod, query.kept.clone(), &self.pools);
        let mut search = Search {
            query: &query,
            demands: &demands,
            reach: Reach::Unseen,
            tie_break: results.tie_break,
        };
        earlier.into_iter().any(|pool| self.try_opening(&mut search, pool, results).is_ok())
    }

    fn search(
        &mut self,
        search: &mut Search<'_, 'a>,
        results: &Results<'a>,
        obstacles: &mut Vec<(usize, Obstacle)>,
    ) -> Option<Found<'a>> {
        if search.reach == Reach::Known {
            let mut open = Vec::from_iter(results.claims.iter().enumerate());
            open.sort_by_key(|(_, claim)| claim.pods.len());
            for (index, claim) in open {
                if let Ok(found) = self.try_adding(search, claim.pool, Some(claim), &claim.terms) {
                    return Some(Found { claim: Some(index), ..found });
                }
            }
        }
        for pool in self.pools.order_for(search.query.pod) {
            match self.try_opening(search, pool, results) {
                Ok(found) => return Some(found),
                Err(Some(obstacle)) => {
                    obstacles.retain(|(each, _)| *each != pool);
                    obstacles.push((pool, obstacle));
                }
                Err(None) => {}
            }
        }
        None
    }

    fn try_opening(
        &mut self,
        search: &mut Search<'_, 'a>,
        index: usize,
        results: &Results<'a>,
    ) -> Result<Found<'a>, Refusal> {
        let Query { pod, kept, .. } = search.query;
        if self.pools.filters(index, pod, &pod.placement.preferences[kept.clone()]).is_empty() {
            return Err(None);
        }
        let pool = self.pools.get(index);
        if search.reach == Reach::Unseen && !pool.may_have_unseen {
            return Err(None);
        }
        let mut terms = Terms::of(pool, search.reach == Reach::Unseen);
        if !self.reserved.is_empty() {
            terms.keep_offerings(pool, self.offerings_left(&pool.table));
        }
        // With no catalog, nothing tells how many types the pool has.
        if self.situation.has_prices() && !pool.template.min_values.is_empty() {
            terms.min_values = pool.template.min_values[..].into();
        }
        let unlimited = terms.clone();
        let mut tightest = None;
        for headroom in self.headroom(pool, results) {
            let least =
                least_size(pool, headroom.resource).max(pod.requests.get(headroom.resource));
            if headroom.left < least {
                return Err(Some(headroom.obstacle(least, self.situation)));
            }
            if &**headroom.resource != "nodes"
                && pool.table.largest.get(headroom.resource) > headroom.left
            {
                for (id, row) in pool.table.rows.iter().enumerate() {
                    if terms.types.contains(id) && size_of(row, headroom.resource) > headroom.left {
                        terms.types.remove(id);
                        tightest = Some(headroom);
                    }
                }
            }
        }
        let refusal = match self.try_adding(search, index, None, &terms) {
            Ok(found) => return Ok(found),
            Err(refusal) => refusal,
        };
        // The limit is to blame if a type that it excludes would have done.
        let Some(headroom) = tightest else { return Err(refusal) };
        let Found { terms, .. } = self.try_adding(search, index, None, &unlimited)?;
        let sizes = terms
            .types
            .ones()
            .map(|id| size_of(&self.pools.get(index).table.rows[id], headroom.resource));
        Err(Some(headroom.obstacle(sizes.min().unwrap_or(0), self.situation)))
    }

    /// Less the new nodes so far, each as the largest type that it could have been.
    pub(super) fn headroom(
        &self,
        pool: &PoolTemplate<'a>,
        results: &Results<'a>,
    ) -> Vec<Headroom<'a>> {
        let mut all = self.limits.headroom(pool.index, &results.nodes);
        if !self.situation.has_prices() {
            return all;
        }
        for claim in results.claims.iter().filter(|claim| claim.pool == pool.index) {
            for headroom in &mut all {
                let rows = claim.first_types.ones().map(|id| &pool.table.rows[id]);
                let largest = rows.map(|row| row.capacity.get(headroom.resource)).max();
                headroom.left = headroom.left.saturating_sub(largest.unwrap_or(0));
            }
        }
        all
    }

    /// Karpenter's `NodeClaim.CanAdd`.
    fn try_adding(
        &mut self,
        search: &mut Search<'_, 'a>,
        index: usize,
        claim: Option<&Claim<'a>>,
        before: &Terms<'a>,
    ) -> Result<Found<'a>, Refusal> {
        let &Query { pod, ref kept, zone } = search.query;
        let (situation, pools) = (self.situation, &self.pools);
        let pool = pools.get(index);
        if !pod.placement.host_ports.is_empty() {
            let alone = Claim::new(index, before.clone());
            if !claim.unwrap_or(&alone).has_ports_for(pod, pool, pools.daemons()) {
                return Err(Some(Obstacle::HostPort));
            }
        }
        let mut refusal = None;
        for filter in &*pools.filters(index, pod, &pod.placement.preferences[kept.clone()]) {
            let mut terms = before.clone();
            if let Some(zone) = zone {
                let zone = pool.table.zone(zone).unwrap_or(OfferingSet::OTHER_ZONE);
                terms.keep_offerings(pool, OfferingSet::in_zone(zone));
            }
            if !terms.require(pool, filter) {
                refusal = refusal.or(Some(Obstacle::NoInstanceType));
                continue;
            }
            let mut domains = Domains { situation, pools, topology: &mut self.topology };
            let meets =
                domains.narrow(pool, claim, &mut terms, pod, search.demands, &mut search.tie_break);
            if meets == Meets::No || meets == Meets::Perhaps && search.reach == Reach::Known {
                refusal = Some(Obstacle::Topology);
                continue;
            }
            terms.request(pool, &pod.requests);
            if claim.is_none() && situation.karpenter.relaxes_min_values() {
                terms.relax_min_values(pool);
            }
            match terms.check(pool) {
                Ok(()) => return Ok(Found { claim: None, pool: index, terms, meets }),
                Err(obstacle) => refusal = Some(obstacle),
            }
        }
        Err(refusal)
    }

    pub(super) fn add_to_new_node(
        &mut self,
        resident: Resident<'a>,
        found: Found<'a>,
        results: &mut Results<'a>,
    ) {
        let index = match found.claim {
            Some(index) => {
                results.claims[index].terms = found.terms;
                index
            }
            None => {
                results.claims.push(Claim::new(found.pool, found.terms));
                results.claims.len() - 1
            }
        };
        if found.meets == Meets::Perhaps {
            results.has_unsure_domain = results.has_unsure_domain.or(Some(resident.pod));
        }
        let claim = &mut results.claims[index];
        claim.pods.push(resident);
        let (situation, pools) = (self.situation, &self.pools);
        Domains { situation, pools, topology: &mut self.topology }.count(
            pools.get(found.pool),
            claim,
            resident.pod,
        );
    }

    /// What keeps a pod off the one new node of a consolidation.
    pub(super) fn why_second_node(
        &mut self,
        query: Query<'a>,
        results: &Results<'a>,
    ) -> Misfit<'a> {
        let (pod, claim) = (query.pod, &results.claims[0]);
        let mut refusal = None;
        for given_up in query.kept.start..=query.kept.end {
            let query = Query { kept: given_up..query.kept.end, ..query.clone() };
            let demands = self.topology.demands(pod, query.kept.clone(), &self.pools);
            let (reach, tie_break) = (Reach::Known, results.tie_break);
            let mut search = Search { query: &query, demands: &demands, reach, tie_break };
            match self.try_adding(&mut search, claim.pool, Some(claim), &claim.terms) {
                Ok(_) => {
                    return Misfit::SecondNode(
                        pod,
                        None,
                        pod.placement.preferences.get(given_up.wrapping_sub(1)),
                    );
                }
                Err(found) => refusal = found,
            }
        }
        Misfit::SecondNode(pod, refusal.or_else(|| self.pools.obstacle(claim.pool, pod)), None)
    }

    /// Each pool's obstacle to a stranded pod, that of its own node first.
    pub(crate) fn all_obstacles(
        &self,
        pod: &'a Pod,
        found: &[(usize, Obstacle)],
        home: &Node,
    ) -> Vec<(usize, Obstacle)> {
        let mut pools = self.pools.by_weight.clone();
        pools.sort_by_key(|pool| (home.pool != Some(*pool), *pool));
        let obstacle = |pool: usize| match found.iter().find(|(each, _)| *each == pool) {
            Some((_, obstacle)) => obstacle.clone(),
            None => self.pools.obstacle(pool, pod).unwrap_or(Obstacle::NoInstanceType),
        };
        pools.into_iter().map(|pool| (pool, obstacle(pool))).collect()
    }

    /// `None` if a pod might have a new node to itself, leaving aside its affinity and spread.
    pub(crate) fn obstacles_alone(
        &mut self,
        pod: &'a Pod,
        home: &'a Node,
    ) -> Option<Vec<(usize, Obstacle)>> {
        let results = Results::new(&[home], Goal::Replace, 0);
        let all = self.preferences(pod);
        let terms =
            all.iter().take_while(|it| matches!(it, crate::cluster::Preference::RequiredTerm(_)));
        let (mut obstacles, demands) = (Vec::new(), Demands::default());
        for kept in (0..terms.count()).map(|term| term..term + 1).chain(std::iter::once(0..0)) {
            for reach in [Reach::Known, Reach::Unseen] {
                let query = Query { pod, kept: kept.clone(), zone: None };
                let mut search = Search {
                    query: &query,
                    demands: &demands,
                    reach,
                    tie_break: results.tie_break,
                };
                if self.search(&mut search, &results, &mut obstacles).is_some() {
                    return None;
                }
            }
        }
        Some(self.all_obstacles(pod, &obstacles, home))
    }

    /// Whether its pool can launch a node just like it, which suits all its pods. That spares most
    /// nodes a simulation where only a stranded pod would matter.
    pub(crate) fn may_be_like_for_like(&self, node: &'a Node) -> bool {
        let Some(index) = node.pool else { return false };
        let pool = self.pools.get(index);
        let zone = node.label(ZONE).and_then(|zone| pool.table.zone(zone));
        let offering = match node.label(crate::karpenter::labels::CAPACITY_TYPE) {
            Some(_) => OfferingSet::from_iter([OfferingId::new(
                zone.unwrap_or(OfferingSet::OTHER_ZONE),
                capacity_type(node),
            )]),
            None => zone.map_or(OfferingSet::ALL, OfferingSet::in_zone),
        };
        let Some(own) = pool.table.find(node.label(INSTANCE_TYPE).unwrap_or_default()) else {
            return false;
        };
        let is_within =
            |each: &Headroom<'_>| size_of(&pool.table.rows[own], each.resource) <= each.left;
        if pool.pool.unusable.is_some()
            || !pool.types.contains(own)
            || (pool.offerings & offering).is_empty()
            || !self.limits.headroom(index, &[node]).iter().all(is_within)
            || self.limits.exceeded(index, &[node]).is_some()
        {
            return false;
        }
        let groups = self.situation.cluster.topology_groups();
        let mut suited = None;
        super::movable_pods(self.situation, node).all(|pod| {
            let admission = Some(groups.rules_of(pod.pod_group).admission);
            if pod.volume_claims.is_empty()
                && std::mem::replace(&mut suited, admission) == admission
            {
                return true;
            }
            self.pools.filters(index, pod, &[]).iter().any(|filter| {
                filter.types.as_ref().is_none_or(|types| types.contains(own))
                    && !(filter.offerings & offering).is_empty()
            })
        })
    }
}
