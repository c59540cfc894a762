//! The config's brakes on plugin reasons.

use super::{Blocker, Safety, Situation};
use crate::cluster::{Node, Reason};
use crate::time::{Duration, Time};

const DAY: Duration = Duration::days(1);

pub(crate) struct SafetyLimits {
    min_node_age: Duration,
    now: Time,
    /// Until when a gap in the history is within the last day.
    spent_until: Option<Time>,
    pools: Vec<DailyCount>,
}

struct DailyCount {
    limit: u32,
    /// Of the disruptions for plugin reasons in the last day, oldest first.
    starts: Vec<Time>,
}

impl SafetyLimits {
    pub(crate) fn new(situation: &Situation, safety: Safety, totals: &[u32]) -> Self {
        let recent: Vec<_> = (situation.history().iter())
            .filter(|each| {
                each.reason().is_some_and(Reason::is_plugins)
                    && each.started_at > situation.now - DAY
            })
            .collect();
        let surges = surges(situation);
        let pools = situation.cluster.pools().iter().zip(totals).zip(surges).map(
            |((pool, total), surge)| DailyCount {
                limit: safety.max_per_day.of(total.saturating_sub(surge)),
                starts: (recent.iter())
                    .filter(|each| each.pool_name() == Some(pool.name()))
                    .map(|each| each.started_at.min(situation.now))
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

    /// A node of unknown age may be brand new.
    fn too_young(&self, node: &Node) -> Option<Blocker> {
        let until = node.created_at().map(|created| created + self.min_node_age);
        let holds =
            self.min_node_age > Duration::zero() && until.is_none_or(|until| self.now < until);
        holds.then(|| Blocker::MinNodeAge {
            pool: node.pool_name.clone(),
            age: self.min_node_age,
            until,
        })
    }

    fn too_many(&self, node: &Node) -> Option<Blocker> {
        let DailyCount { limit, starts } = &self.pools[node.pool?];
        let excess = starts.len().checked_sub(*limit as usize)?;
        let until = starts.get(excess).map(|start| *start + DAY);
        Some(Blocker::MaxPerDay { pool: node.pool_name.clone()?, limit: *limit, until })
    }
}

/// For each pool, how many replacements stand beside the nodes that they replace. If they counted,
/// each disruption would make room for another.
fn surges(situation: &Situation) -> Vec<u32> {
    let mut counted = vec![Vec::new(); situation.cluster.pools().len()];
    let nodes = situation.cluster.nodes().iter();
    for node in nodes.filter(|node| node.is_initialized() && !node.is_instance_terminating()) {
        node.pool.into_iter().for_each(|pool| counted[pool].push(node));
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
