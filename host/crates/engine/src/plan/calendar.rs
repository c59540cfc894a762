//! What the budgets allow over time, for every pool and reason.

use std::sync::Arc;

use super::{PlanError, Plugin, Warning, check_time, checked_situation, picking, warning};
use crate::cluster::{Cluster, Reason};
use crate::karpenter::Karpenter;
use crate::rules::{Ledger, Settings, Stretch};
use crate::time::{Duration, Time};

/// The size of a pool in manifests that have no nodes, which makes a percentage read as itself.
const ASSUMED_NODES: u32 = 100;

/// What the budgets allow over a span of time. It serializes as the JSON of `mortise budgets`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Calendar {
    /// The start of the span.
    pub from: Time,
    /// The end of the span.
    pub to: Time,
    /// The Karpenter whose rules the calendar follows.
    pub karpenter: Karpenter,
    /// The pools, in name order.
    pub pools: Vec<PoolCalendar>,
    /// Whether the input had no nodes, so that percentages are of 100.
    pub assumes_size: bool,
    /// The warnings about the budgets.
    pub warnings: Vec<Warning>,
}

/// One pool's limits, before any node uses them up.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PoolCalendar {
    /// The NodePool's name.
    pub name: Arc<str>,
    /// The total that percentages are of.
    pub nodes: u32,
    /// Every graceful reason, in picking order.
    pub reasons: Vec<(Reason, Vec<Stretch>)>,
}

#[doc(hidden)]
pub fn calendar(
    cluster: &Cluster,
    settings: &Settings,
    plugins: &[Plugin],
    from: Time,
    length: Duration,
    nodes: Option<u32>,
) -> Result<Calendar, PlanError> {
    let from = check_time(from)?;
    if !(Duration::seconds(1)..=Duration::days(366)).contains(&length) {
        return Err(PlanError::UnsupportedSpan { length });
    }
    let to = chrono::SubsecRound::trunc_subsecs(from + length, 0);
    let situation = checked_situation(cluster, settings, &[], from)?;
    let assumes_size = nodes.is_none() && cluster.nodes().is_empty();
    let size = if assumes_size { Some(ASSUMED_NODES) } else { nodes };
    let ledger = Ledger::sized(&situation, &settings.budgets, |counted| size.unwrap_or(counted));
    let reasons = picking::graceful_reasons(&situation, plugins);
    let pools = cluster.indexed_pools().map(|(pool_index, pool)| PoolCalendar {
        name: pool.name.clone(),
        nodes: ledger.totals()[pool_index],
        reasons: reasons
            .iter()
            .map(|reason| (reason.clone(), ledger.stretches(pool_index, reason, &(from..to))))
            .collect(),
    });
    Ok(Calendar {
        from,
        to,
        karpenter: situation.karpenter.clone(),
        pools: pools.collect(),
        assumes_size,
        warnings: warning::on_budgets(&situation, settings, plugins),
    })
}
