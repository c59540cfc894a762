//! What is left of each pool's `limits`.

use std::cell::OnceCell;

use super::pools::NodeClaimTemplate;
use super::{Obstacle, seen_types};
use crate::cluster::catalog::{InstanceTypeIndex, TypeRow};
use crate::cluster::{Node, PerPool, PoolIndex, Resources, Text, listed_values, lower_bound};
use crate::karpenter::Behaviour;
use crate::karpenter::labels::{CPUS, INSTANCE_TYPE};
use crate::rules::Situation;

/// The limit on the number of a pool's nodes.
pub(super) const NODES: &str = "nodes";

/// Karpenter charges a pool's limits for the largest type that a new node could be. Where neither a
/// catalog nor the pool tells, that is taken to have this many cores.
const MOST_CORES: i64 = 192;

pub(super) struct Limits<'a> {
    situation: &'a Situation,
    /// For each pool, the capacity of its nodes that are not leaving.
    used: OnceCell<PerPool<Resources>>,
    /// For each pool, what the commands so far add to `used`.
    charged: PerPool<Resources>,
}

/// One limit of one pool, and how much of it is left.
#[derive(Clone, Copy)]
pub(super) struct Headroom<'a> {
    pub(super) resource: &'a Text,
    limit: i64,
    used: i64,
    /// What is left once the nodes that the simulation removes have gone.
    pub(super) left: i64,
}

/// Returns what a node with this capacity counts for in its pool's limits.
pub(super) fn limit_usage(capacity: Option<&Resources>) -> Resources {
    let mut usage = capacity.cloned().unwrap_or_default();
    usage.set(NODES.into(), 1);
    usage
}

/// Returns what a node of this type counts for in one limit.
pub(super) fn size_of(row: &TypeRow, resource: &str) -> i64 {
    if resource == NODES { 1 } else { row.capacity.get(resource) }
}

impl Headroom<'_> {
    /// Describes this limit as the obstacle to a new node that needs at least `least` of it.
    pub(super) fn obstacle(&self, least: i64, situation: &Situation) -> Obstacle {
        let with_new = self.limit.saturating_sub(self.left).saturating_add(least);
        let is_freed_first = situation.karpenter.does(Behaviour::ShareFreedBeforeLaunch);
        Obstacle::Limit {
            resource: self.resource.clone(),
            limit: self.limit,
            used: self.used,
            needed: if is_freed_first { with_new } else { with_new.max(self.used) },
        }
    }
}

impl<'a> Limits<'a> {
    pub(super) fn new(situation: &'a Situation) -> Self {
        let charged = situation.cluster.per_pool(Resources::default());
        Self { situation, used: OnceCell::new(), charged }
    }

    fn used(&self, pool: PoolIndex) -> &Resources {
        let count = || {
            let mut used = self.situation.cluster.per_pool((Resources::default(), 0));
            for node in self.situation.cluster.nodes().iter().filter(|node| !node.is_leaving()) {
                let Some(pool) = node.pool else { continue };
                used[pool].1 += 1;
                if let Some(capacity) = seen_types::capacity(node) {
                    used[pool].0.add(capacity);
                }
            }
            let with_count = |(mut resources, nodes): (Resources, i64)| {
                resources.set(NODES.into(), nodes);
                resources
            };
            used.into_iter().map(with_count).collect()
        };
        &self.used.get_or_init(count)[pool]
    }

    /// Returns what is left of each of a pool's limits without the `leaving` nodes. With no
    /// catalog, the sizes of earlier launches are guesses, so they count only in
    /// [`Self::is_tight`].
    pub(super) fn headroom(&self, pool: PoolIndex, leaving: &[&Node]) -> Vec<Headroom<'a>> {
        let situation = self.situation;
        let mut all = Vec::new();
        for (resource, limit) in &situation.cluster.pools()[pool].limits {
            if &**resource == NODES && !situation.karpenter.does(Behaviour::NodeLimit) {
                continue;
            }
            let mut used = self.used(pool).get(resource);
            if situation.has_prices() {
                used = used.saturating_add(self.charged[pool].get(resource));
            }
            let mut left = limit.saturating_sub(used);
            for node in leaving.iter().filter(|node| node.pool == Some(pool) && !node.is_leaving())
            {
                let own = seen_types::capacity(node).map_or(0, |capacity| capacity.get(resource));
                left = left.saturating_add(if &**resource == NODES { 1 } else { own });
            }
            all.push(Headroom { resource, limit: *limit, used, left });
        }
        all
    }

    /// Finds a limit that the pool is over already. Karpenter's simulation passes, and its launch
    /// then fails.
    pub(super) fn exceeded(&self, pool: PoolIndex, leaving: &[&Node]) -> Option<Headroom<'a>> {
        self.headroom(pool, leaving).into_iter().find(|headroom| headroom.used > headroom.limit)
    }

    /// Whether the limits may not allow so many new nodes, where no catalog tells their sizes. The
    /// last counts as `model`, and each before it as the largest type that it could be.
    pub(super) fn is_tight(
        &self,
        pool: &NodeClaimTemplate<'_>,
        leaving: &[&Node],
        model: &TypeRow,
        new_nodes: usize,
    ) -> bool {
        let template = pool.template;
        let own_cores = (model.capacity.cpu / 1000).max(1);
        let listed = CPUS.iter().filter_map(|key| listed_values(template.on(key))).flatten();
        let has_one_type =
            listed_values(template.on(INSTANCE_TYPE)).is_some_and(|it| it.len() == 1);
        let most_cores = listed.filter_map(|cores| cores.parse().ok()).max();
        let most_cores = most_cores.unwrap_or(if has_one_type { own_cores } else { MOST_CORES });
        self.headroom(pool.index, leaving).iter().any(|Headroom { resource, left, .. }| {
            let factor = if &***resource == NODES { 1 } else { (most_cores / own_cores).max(1) };
            let models = factor.saturating_mul(new_nodes as i64 - 1).saturating_add(1);
            left.saturating_sub(self.charged[pool.index].get(resource))
                < size_of(model, resource).saturating_mul(models)
        })
    }

    pub(super) fn charge(&mut self, pool: PoolIndex, usage: &Resources) {
        self.charged[pool].add(usage);
    }

    pub(super) fn release(&mut self, pool: PoolIndex, usage: &Resources) {
        self.charged[pool].subtract(usage);
    }
}

/// Returns the least that any type of a pool needs of a limit, as far as that is known.
pub(super) fn least_size(pool: &NodeClaimTemplate<'_>, resource: &str) -> i64 {
    let size = |type_index: InstanceTypeIndex| size_of(&pool.table.rows[type_index], resource);
    if !pool.may_have_unseen {
        return pool.types.iter().map(size).min().unwrap_or(0);
    }
    // An unseen type may be as small as any machine, unless the pool's requirements say more.
    let mut least = match resource {
        "cpu" => 1000,
        NODES | "memory" => 1,
        _ => 0,
    };
    if let Some(listed) = listed_values(pool.template.on(INSTANCE_TYPE)) {
        let sizes = listed.into_iter().map(|name| pool.table.find(name).map_or(0, size));
        least = least.max(sizes.min().unwrap_or(0));
    }
    if resource == "cpu" {
        for key in CPUS {
            let listed = listed_values(pool.template.on(key)).into_iter().flatten();
            let cores = listed.filter_map(|cores| cores.parse().ok()).min();
            let cores = cores.or(lower_bound(pool.template.on(key))).unwrap_or(0);
            least = least.max(cores.saturating_mul(1000));
        }
    }
    least
}
