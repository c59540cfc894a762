//! The config's `safety` limits, which bind the reasons that plugins propose.

use super::{Blocker, Safety, Situation};
use crate::cluster::{Node, PerPool, Reason};
use crate::time::{Duration, Time};

const DAY: Duration = Duration::days(1);

pub(crate) struct SafetyLimits {
    min_node_age: Duration,
    now: Time,
    /// Until when a gap in the history is within the last day, and so counts as `maxPerDay` spent.
    spent_until: Option<Time>,
    pools: PerPool<DailyCount>,
}

struct DailyCount {
    limit: u32,
    /// The starts of the disruptions for plugins' reasons in the last day, the oldest first.
    starts: Vec<Time>,
}

impl SafetyLimits {
    pub(crate) fn new(situation: &Situation, safety: Safety, totals: &PerPool<u32>) -> Self {
        let recent: Vec<_> = (situation.history().iter())
            .filter(|disruption| {
                disruption.reason().is_some_and(Reason::is_plugins)
                    && disruption.started_at > situation.now - DAY
            })
            .collect();
        let surges = surges(situation);
        let pools = situation.cluster.pools().iter().zip(totals).zip(surges).map(
            |((pool, total), surge)| DailyCount {
                limit: safety.max_per_day.of(total.saturating_sub(surge)),
                starts: (recent.iter())
                    .filter(|disruption| disruption.pool_name() == Some(pool.name()))
                    .map(|disruption| disruption.started_at.min(situation.now))
                    .collect(),
            },
        );
        Self {
            min_node_age: safety.min_node_age,
            now: situation.now,
            spent_until: situation
                .history_gap_end()
                .map(|end| end + DAY)
                .filter(|until| *until > situation.now),
            pools: pools.collect(),
        }
    }

    pub(crate) fn blockers(&self, node: &Node) -> Vec<Blocker> {
        let gap = node
            .pool_name
            .clone()
            .zip(self.spent_until)
            .map(|(pool, until)| Blocker::HistoryGap { pool, until });
        self.too_young(node).into_iter().chain(self.too_many(node)).chain(gap).collect()
    }

    pub(crate) fn record_pick(&mut self, node: &Node) {
        if let Some(pool) = node.pool {
            self.pools[pool].starts.push(self.now);
        }
    }

    /// Applies `minNodeAge`. A node of unknown age may be brand new, and so is held.
    fn too_young(&self, node: &Node) -> Option<Blocker> {
        let until = node.created_at().map(|created| created + self.min_node_age);
        if self.min_node_age <= Duration::zero() || until.is_some_and(|until| until <= self.now) {
            return None;
        }
        Some(Blocker::MinNodeAge { pool: node.pool_name.clone(), age: self.min_node_age, until })
    }

    /// Applies `maxPerDay`, which holds until enough of the starts are a day old.
    fn too_many(&self, node: &Node) -> Option<Blocker> {
        let DailyCount { limit, starts } = &self.pools[node.pool?];
        let excess = starts.len().checked_sub(*limit as usize)?;
        let until = starts.get(excess).map(|start| *start + DAY);
        Some(Blocker::MaxPerDay { pool: node.pool_name.clone()?, limit: *limit, until })
    }
}

/// Counts, for each pool, the replacements that stand beside the nodes that they replace. If they
/// counted in the pool's size, each disruption would raise the limit for the next.
fn surges(situation: &Situation) -> Vec<u32> {
    let mut counted = situation.cluster.per_pool(Vec::new());
    let nodes = situation.cluster.nodes().iter();
    for node in nodes.filter(|node| node.is_initialized() && !node.is_instance_terminating()) {
        if let Some(pool_index) = node.pool {
            counted[pool_index].push(node);
        }
    }
    let surge = |nodes: Vec<&Node>| {
        let leaving = || nodes.iter().filter(|node| node.is_leaving());
        let Some(began) = leaving().filter_map(|node| node.leaving_since()).min() else { return 0 };
        let new =
            nodes.iter().filter(|node| !node.is_leaving() && node.created_at() >= Some(began));
        new.count().min(leaving().count()) as u32
    };
    counted.into_iter().map(surge).collect()
}
