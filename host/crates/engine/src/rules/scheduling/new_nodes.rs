//! Finds a new node for a pod: Karpenter's `addToInflightNode` and `addToNewNodeClaim`.

use super::claim_topology::{ClaimTopology, TieBreak, TopologyFit};
use super::is_movable;
use super::limits::{Headroom, NODES, least_size, size_of};
use super::node_claim::{ClaimRequirements, NodeClaim, NodeClaimIndex, TypeScope};
use super::pools::NodeClaimTemplate;
use super::topology::{PodBinding, TopologyRequirements};
use super::{Attempt, Goal, Obstacle, PodError, Results, Scheduler};
use crate::cluster::catalog::{OfferingId, OfferingSet};
use crate::cluster::{Node, Pod, PoolIndex, Preference};
use crate::karpenter::labels::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use crate::rules::prices::capacity_type;

/// A NodeClaim that can take a pod, as it would be with the pod on it.
pub(super) struct ClaimMatch<'a> {
    /// The NodeClaim that the pod joins. It is `None` if the pod needs a new one.
    claim_index: Option<NodeClaimIndex>,
    pool: PoolIndex,
    requirements: ClaimRequirements<'a>,
    fit: TopologyFit,
}

impl ClaimMatch<'_> {
    pub(super) fn is_new(&self) -> bool {
        self.claim_index.is_none()
    }
}

/// One pod's search for a new node.
struct Search<'s, 'a> {
    attempt: &'s Attempt<'a>,
    topology: &'s TopologyRequirements,
    scope: TypeScope,
    tie_break: TieBreak,
}

/// Why a NodeClaim does not take a pod. It is `None` where the pool's template rules the pod out.
/// That is common and costly to put into words, so `Pools::obstacle` does so only on demand.
type Refusal = Option<Obstacle>;

impl<'a> Scheduler<'a> {
    /// Finds a NodeClaim for a pod, without adding the pod to it. For each pool whose template
    /// suits the pod and that launches no node all the same, it notes the cause in `obstacles`.
    pub(super) fn find_new_node(
        &mut self,
        attempt: &Attempt<'a>,
        scope: TypeScope,
        results: &mut Results<'a>,
        obstacles: &mut Vec<(PoolIndex, Obstacle)>,
    ) -> Option<ClaimMatch<'a>> {
        let topology = &self.topology.requirements(attempt, &self.pools);
        let mut search = Search { attempt, topology, scope, tie_break: results.tie_break };
        let found = self.search(&mut search, results, obstacles);
        results.tie_break = search.tie_break;
        found
    }

    /// Whether Karpenter may choose, for a NodeClaim's first pod, an earlier pool that is over its
    /// limit, and then fail to launch. With no catalog, such a pool may have a type that no node
    /// shows.
    pub(in crate::rules) fn may_choose_exceeded_pool(
        &mut self,
        results: &Results<'a>,
        claim_index: NodeClaimIndex,
    ) -> bool {
        let Some(pod) = results.first_pod_on(claim_index) else { return false };
        let chosen = results.claims[claim_index].pool;
        let order = self.pools.order_for(pod).into_iter();
        let mut earlier = Vec::from_iter(order.take_while(|pool_index| *pool_index != chosen));
        earlier.retain(|pool_index| self.limits.exceeded(*pool_index, &results.nodes).is_some());
        if earlier.is_empty() {
            return false;
        }
        let attempt = &Attempt { pod, unrelaxed: 0..0, zone: None };
        let topology = &self.topology.requirements(attempt, &self.pools);
        let mut search =
            Search { attempt, topology, scope: TypeScope::Unseen, tie_break: results.tie_break };
        earlier
            .into_iter()
            .any(|pool_index| self.try_new_claim(&mut search, pool_index, results).is_ok())
    }

    /// Tries the simulation's NodeClaims, the one with the fewest pods first, and then a new one of
    /// each pool.
    fn search(
        &mut self,
        search: &mut Search<'_, 'a>,
        results: &Results<'a>,
        obstacles: &mut Vec<(PoolIndex, Obstacle)>,
    ) -> Option<ClaimMatch<'a>> {
        // A search for an unseen type follows one for a known type, which has tried these already.
        if search.scope == TypeScope::Known {
            let mut claims = Vec::from_iter(results.claims.iter_enumerated());
            claims.sort_by_key(|(_, claim)| claim.pods.len());
            for (claim_index, claim) in claims {
                if let Ok(found) =
                    self.can_add(search, claim.pool, Some(claim), &claim.requirements)
                {
                    return Some(ClaimMatch { claim_index: Some(claim_index), ..found });
                }
            }
        }
        for pool_index in self.pools.order_for(search.attempt.pod) {
            match self.try_new_claim(search, pool_index, results) {
                Ok(found) => return Some(found),
                Err(Some(obstacle)) => {
                    obstacles.retain(|(noted, _)| *noted != pool_index);
                    obstacles.push((pool_index, obstacle));
                }
                Err(None) => {}
            }
        }
        None
    }

    /// Tries a pod on a new NodeClaim of one pool, with the types that the pool's limits still
    /// allow.
    fn try_new_claim(
        &mut self,
        search: &mut Search<'_, 'a>,
        pool_index: PoolIndex,
        results: &Results<'a>,
    ) -> Result<ClaimMatch<'a>, Refusal> {
        let pod = search.attempt.pod;
        if self.pools.filters(pool_index, pod, search.attempt.preferences()).is_empty() {
            return Err(None);
        }
        let pool = self.pools.get(pool_index);
        if search.scope == TypeScope::Unseen && !pool.may_have_unseen {
            return Err(None);
        }
        let mut requirements = ClaimRequirements::of(pool, search.scope);
        if !self.reserved.is_empty() {
            requirements.keep_offerings(pool, self.offerings_left(&pool.table));
        }
        // With no catalog, nothing tells how many types the pool has.
        if self.situation.has_prices() && !pool.template.min_values.is_empty() {
            requirements.min_values = pool.template.min_values[..].into();
        }
        let unlimited = requirements.clone();
        let mut tightest = None;
        // This is Karpenter's `filterByRemainingResources`.
        for headroom in self.headroom(pool, results) {
            let least =
                least_size(pool, headroom.resource).max(pod.requests.get(headroom.resource));
            if headroom.left < least {
                return Err(Some(headroom.obstacle(least, self.situation)));
            }
            if &**headroom.resource != NODES
                && pool.table.largest.get(headroom.resource) > headroom.left
            {
                for (type_index, row) in pool.table.rows.iter_enumerated() {
                    if requirements.types.contains(type_index)
                        && size_of(row, headroom.resource) > headroom.left
                    {
                        requirements.types.remove(type_index);
                        tightest = Some(headroom);
                    }
                }
            }
        }
        let refusal = match self.can_add(search, pool_index, None, &requirements) {
            Ok(found) => return Ok(found),
            Err(refusal) => refusal,
        };
        // The limit is to blame if a type that it excludes would have done.
        let Some(headroom) = tightest else { return Err(refusal) };
        let ClaimMatch { requirements, .. } = self.can_add(search, pool_index, None, &unlimited)?;
        let sizes = requirements.types.iter().map(|type_index| {
            size_of(&self.pools.get(pool_index).table.rows[type_index], headroom.resource)
        });
        Err(Some(headroom.obstacle(sizes.min().unwrap_or(0), self.situation)))
    }

    /// Returns what is left of a pool's limits after this simulation's NodeClaims. Each counts as
    /// the largest type that it could have been, as in Karpenter's `subtractMax`.
    pub(super) fn headroom(
        &self,
        pool: &NodeClaimTemplate<'a>,
        results: &Results<'a>,
    ) -> Vec<Headroom<'a>> {
        let mut all = self.limits.headroom(pool.index, &results.nodes);
        if !self.situation.has_prices() {
            return all;
        }
        for claim in results.claims.iter().filter(|claim| claim.pool == pool.index) {
            for headroom in &mut all {
                let rows = claim.first_types.iter().map(|type_index| &pool.table.rows[type_index]);
                let largest = rows.map(|row| row.capacity.get(headroom.resource)).max();
                headroom.left = headroom.left.saturating_sub(largest.unwrap_or(0));
            }
        }
        all
    }

    /// Karpenter's `NodeClaim.CanAdd`: narrows a copy of the requirements `before` by the pod's.
    /// `claim` is `None` for a NodeClaim that has no pod yet.
    fn can_add(
        &mut self,
        search: &mut Search<'_, 'a>,
        pool_index: PoolIndex,
        claim: Option<&NodeClaim<'a>>,
        before: &ClaimRequirements<'a>,
    ) -> Result<ClaimMatch<'a>, Refusal> {
        let &Attempt { pod, zone, .. } = search.attempt;
        let (situation, pools) = (self.situation, &self.pools);
        let pool = pools.get(pool_index);
        if !pod.placement.host_ports.is_empty() {
            let alone = NodeClaim::new(pool_index, before.clone());
            if !claim.unwrap_or(&alone).has_ports_for(pod, pool, pools.daemons()) {
                return Err(Some(Obstacle::HostPort));
            }
        }
        let mut refusal = None;
        // Each filter is one way to reach the pod's volumes, and the first that works is taken.
        for filter in &*pools.filters(pool_index, pod, search.attempt.preferences()) {
            let mut requirements = before.clone();
            if let Some(zone) = zone {
                let zone = pool.table.zone(zone).unwrap_or(OfferingSet::OTHER_ZONE);
                requirements.keep_offerings(pool, OfferingSet::in_zone(zone));
            }
            if !requirements.require(pool, filter) {
                refusal = refusal.or(Some(Obstacle::NoInstanceType));
                continue;
            }
            let mut topology = ClaimTopology { situation, pools, topology: &mut self.topology };
            let fit = topology.narrow(
                pool,
                claim,
                &mut requirements,
                pod,
                search.topology,
                &mut search.tie_break,
            );
            if fit == TopologyFit::No
                || fit == TopologyFit::Perhaps && search.scope == TypeScope::Known
            {
                refusal = Some(Obstacle::Topology);
                continue;
            }
            requirements.request(pool, &pod.requests);
            if claim.is_none() && situation.karpenter.relaxes_min_values() {
                requirements.relax_min_values(pool);
            }
            match requirements.check(pool) {
                Ok(()) => {
                    return Ok(ClaimMatch {
                        claim_index: None,
                        pool: pool_index,
                        requirements,
                        fit,
                    });
                }
                Err(obstacle) => refusal = Some(obstacle),
            }
        }
        Err(refusal)
    }

    /// Karpenter's `NodeClaim.Add`: puts a pod on the NodeClaim that was found for it.
    pub(super) fn add_to_new_node(
        &mut self,
        binding: PodBinding<'a>,
        found: ClaimMatch<'a>,
        results: &mut Results<'a>,
    ) {
        let claim_index = match found.claim_index {
            Some(claim_index) => {
                results.claims[claim_index].requirements = found.requirements;
                claim_index
            }
            None => results.claims.push(NodeClaim::new(found.pool, found.requirements)),
        };
        if found.fit == TopologyFit::Perhaps {
            results.pod_with_unsure_domain.get_or_insert(binding.pod);
        }
        let claim = &mut results.claims[claim_index];
        claim.pods.push(binding);
        let (situation, pools) = (self.situation, &self.pools);
        let mut topology = ClaimTopology { situation, pools, topology: &mut self.topology };
        topology.count(pools.get(found.pool), claim, binding.pod);
    }

    /// Tells what keeps a pod off the one NodeClaim of a consolidation. It relaxes the pod's
    /// preferences one by one, and blames the last that it had to relax.
    pub(super) fn why_second_node(
        &mut self,
        attempt: &Attempt<'a>,
        results: &Results<'a>,
    ) -> PodError<'a> {
        let (pod, claim) = (attempt.pod, &results.claims[NodeClaimIndex::new(0)]);
        let mut refusal = None;
        for relaxed_count in attempt.unrelaxed.start..=attempt.unrelaxed.end {
            let attempt = &Attempt { unrelaxed: relaxed_count..attempt.unrelaxed.end, ..*attempt };
            let topology = &self.topology.requirements(attempt, &self.pools);
            let mut search =
                Search { attempt, topology, scope: TypeScope::Known, tie_break: results.tie_break };
            match self.can_add(&mut search, claim.pool, Some(claim), &claim.requirements) {
                Ok(_) => {
                    let last_relaxed = pod.placement.preferences[..relaxed_count].last();
                    return PodError::SecondNode(pod, None, last_relaxed);
                }
                Err(found) => refusal = found,
            }
        }
        PodError::SecondNode(pod, refusal.or_else(|| self.pools.obstacle(claim.pool, pod)), None)
    }

    /// Lists each pool's obstacle to a pod that no node takes, with the pool of the pod's own node
    /// first. `found` has those that the search has noted.
    pub(crate) fn all_obstacles(
        &self,
        pod: &'a Pod,
        found: &[(PoolIndex, Obstacle)],
        node: &Node,
    ) -> Vec<(PoolIndex, Obstacle)> {
        let mut pools = self.pools.by_weight.clone();
        pools.sort_by_key(|pool| (node.pool != Some(*pool), *pool));
        let obstacle = |pool: PoolIndex| match found.iter().find(|(noted, _)| *noted == pool) {
            Some((_, obstacle)) => obstacle.clone(),
            None => self.pools.obstacle(pool, pod).unwrap_or(Obstacle::NoInstanceType),
        };
        pools.into_iter().map(|pool| (pool, obstacle(pool))).collect()
    }

    /// Lists each pool's obstacle to a new node for this pod alone, leaving aside its affinity and
    /// spread. It returns `None` if some pool might launch one.
    pub(crate) fn obstacles_alone(
        &mut self,
        pod: &'a Pod,
        node: &'a Node,
    ) -> Option<Vec<(PoolIndex, Obstacle)>> {
        let results = Results::new(&[node], Goal::Replace, 0);
        let is_term = |preference: &&Preference| matches!(preference, Preference::RequiredTerm(_));
        let term_count = self.preferences(pod).iter().take_while(is_term).count();
        let mut obstacles = Vec::new();
        // Any one term of a required node affinity will do. The last is no preference, so the empty
        // range tries it.
        let single_terms = (0..term_count).map(|term_index| term_index..term_index + 1);
        for unrelaxed in single_terms.chain(std::iter::once(0..0)) {
            let attempt = &Attempt { pod, unrelaxed, zone: None };
            for scope in [TypeScope::Known, TypeScope::Unseen] {
                let mut search =
                    Search { attempt, topology: &[], scope, tie_break: results.tie_break };
                if self.search(&mut search, &results, &mut obstacles).is_some() {
                    return None;
                }
            }
        }
        Some(self.all_obstacles(pod, &obstacles, node))
    }

    /// Whether a node's pool can launch one just like it, which suits all its pods. That spares
    /// most nodes a simulation where only a pod that fits nowhere would matter.
    pub(crate) fn may_be_like_for_like(&self, node: &'a Node) -> bool {
        let Some(pool_index) = node.pool else { return false };
        let pool = self.pools.get(pool_index);
        let zone = node.label(ZONE).and_then(|zone| pool.table.zone(zone));
        let offering = match node.label(CAPACITY_TYPE) {
            Some(_) => OfferingSet::from_iter([OfferingId::new(
                zone.unwrap_or(OfferingSet::OTHER_ZONE),
                capacity_type(node),
            )]),
            None => zone.map_or(OfferingSet::ALL, OfferingSet::in_zone),
        };
        let Some(own_type) = pool.table.find(node.label(INSTANCE_TYPE).unwrap_or_default()) else {
            return false;
        };
        let is_within = |headroom: &Headroom<'_>| {
            size_of(&pool.table.rows[own_type], headroom.resource) <= headroom.left
        };
        if pool.pool.unusable.is_some()
            || !pool.types.contains(own_type)
            || (pool.offerings & offering).is_empty()
            || !self.limits.headroom(pool_index, &[node]).iter().all(is_within)
            || self.limits.exceeded(pool_index, &[node]).is_some()
        {
            return false;
        }
        let groups = self.situation.cluster.topology_groups();
        let (mut last_admission, load) = (None, &node.load);
        load.reschedulable.iter().all(|&(_, pod_index)| {
            let (pod, pod_group) = (&node.pods[pod_index], load.pod_groups[pod_index]);
            let admission = Some(groups.rules_of(pod_group).admission);
            // Pods with the same admission have the same filters, so a run of them needs one check.
            // For most pods, the node's load tells that without a look at the pod.
            let has_volumes = load.may_be_unchecked && !pod.volume_claims.is_empty();
            if !has_volumes && last_admission == admission || !is_movable(self.situation, node, pod)
            {
                return true;
            }
            if !has_volumes {
                last_admission = admission;
            }
            self.pools.filters(pool_index, pod, &[]).iter().any(|filter| {
                filter.types.as_ref().is_none_or(|types| types.contains(own_type))
                    && !(filter.offerings & offering).is_empty()
            })
        })
    }
}
