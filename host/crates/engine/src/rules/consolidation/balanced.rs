//! The policy `Balanced`: a move must save at least half as large a share of its pool's price as it
//! disrupts of its pool's pods.

use super::decision::Proposal;
use super::{RuledOut, weight};
use crate::cluster::{ConsolidationPolicy, Node, PerPool};
use crate::rules::Situation;

/// The least ratio of the share of the price that is saved to the share of the weight that is
/// disrupted.
const THRESHOLD: f64 = 0.5;

/// The totals of each pool whose policy is `Balanced`, by the pool's index.
pub(super) struct PoolTotals(PerPool<Option<Total>>);

/// The sums over all nodes of one pool.
#[derive(Clone, Copy, Default)]
struct Total {
    price: f64,
    weight: f64,
}

impl PoolTotals {
    pub(super) fn of(situation: &Situation) -> Self {
        let pools = situation.cluster.pools();
        let mut totals = situation.cluster.per_pool(None::<Total>);
        if !situation.has_prices() {
            return Self(totals);
        }
        for node in situation.cluster.nodes() {
            let Some(pool_index) = node.pool else { continue };
            if pools[pool_index].consolidation_policy == ConsolidationPolicy::Balanced {
                let total = totals[pool_index].get_or_insert_default();
                total.price += situation.price(node).unwrap_or(0.0);
                total.weight += weight(situation, node);
            }
        }
        Self(totals)
    }

    /// Finds a `Balanced` pool for which a proposal saves too little. Across pools, the saving is
    /// shared out by the nodes' prices, and each such pool must agree.
    pub(super) fn objection(
        &self,
        situation: &Situation,
        proposal: &Proposal<'_>,
    ) -> Option<RuledOut> {
        let nodes = &proposal.results.nodes;
        for pool in nodes.iter().filter_map(|node| node.pool) {
            let Some(total) = self.0[pool] else { continue };
            let (saving, price) = proposal.saving(situation).zip(situation.price_of_all(nodes))?;
            let own: Vec<&Node> =
                nodes.iter().copied().filter(|node| node.pool == Some(pool)).collect();
            let share =
                if own.len() == nodes.len() { 1.0 } else { situation.price_of_all(&own)? / price };
            let disrupted =
                own.iter().map(|node| weight(situation, node)).sum::<f64>() / total.weight;
            let score = saving * share / total.price / disrupted;
            if score.is_nan() || score < THRESHOLD {
                let needed = THRESHOLD * disrupted * total.price / share;
                return Some(RuledOut::Balanced {
                    pool: situation.cluster.pools()[pool].name.clone(),
                    needed,
                });
            }
        }
        None
    }
}
