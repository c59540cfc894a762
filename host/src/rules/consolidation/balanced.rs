//! The policy `Balanced`: a move must save at least half as large a share of its pool's price as it
//! disrupts of its pool's pods.

use super::decision::Proposal;
use super::{RuledOut, weight};
use crate::cluster::{ConsolidationPolicy, Node};
use crate::rules::Situation;

const THRESHOLD: f64 = 0.5;

/// For each pool that is `Balanced`, the price and the weight of all its nodes.
pub(super) struct PoolTotals(Vec<Option<(f64, f64)>>);

impl PoolTotals {
    pub(super) fn of(situation: &Situation) -> Self {
        let mut totals = vec![None; situation.cluster.pools().len()];
        for node in situation.cluster.nodes().iter().filter(|_| situation.has_prices()) {
            let Some(pool) = node.pool else { continue };
            if situation.cluster.pools()[pool].consolidation_policy == ConsolidationPolicy::Balanced
            {
                let (price, weights) = totals[pool].get_or_insert((0.0, 0.0));
                *price += situation.price(node).unwrap_or(0.0);
                *weights += weight(situation, node);
            }
        }
        Self(totals)
    }

    /// Across pools, the saving is shared out by the nodes' prices, and each `Balanced` pool must agree.
    pub(super) fn objection(
        &self,
        situation: &Situation,
        proposal: &Proposal<'_>,
    ) -> Option<RuledOut> {
        let nodes = &proposal.results.nodes;
        for pool in nodes.iter().filter_map(|node| node.pool) {
            let Some((total_price, total_weight)) = self.0[pool] else { continue };
            let (saving, price) = proposal.saving(situation).zip(situation.price_of_all(nodes))?;
            let own: Vec<&Node> =
                nodes.iter().copied().filter(|node| node.pool == Some(pool)).collect();
            let share =
                if own.len() == nodes.len() { 1.0 } else { situation.price_of_all(&own)? / price };
            let disrupted =
                own.iter().map(|node| weight(situation, node)).sum::<f64>() / total_weight;
            let score = saving * share / total_price / disrupted;
            if score.is_nan() || score < THRESHOLD {
                let needed = THRESHOLD * disrupted * total_price / share;
                return Some(RuledOut::Balanced {
                    pool: situation.cluster.pools()[pool].name.clone(),
                    needed,
                });
            }
        }
        None
    }
}
