//! A node that went although a veto, a budget of the config or a pause was against it.

use super::{Blocker, Disruption};
use crate::cluster::{Cluster, Reason};
use crate::time::Duration;

/// A pause takes a moment to reach the API server, and Karpenter's times are whole seconds.
const PAUSE_IN_FORCE_AFTER: Duration = Duration::seconds(2);

/// How a disruption has broken a policy. It displays as words for people.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub enum Breach {
    /// This blocker was against the disruption when it began.
    Blocked(Box<Blocker>),
    /// A policy binds the disruption's reason, and no plan had judged the node.
    NoPermit(Reason),
}

impl Breach {
    /// Finds what the Gate alone tells of a disruption that no plan has seen begin.
    pub fn by_gate(cluster: &Cluster, disruption: &Disruption) -> Option<Self> {
        let reason = disruption.reason().filter(|reason| reason.is_steerable())?;
        let (gate, pool, start) =
            (cluster.gate()?, disruption.pool_name.as_ref()?, disruption.started_at);
        for record in gate.pauses.values().filter(|record| record.covers(pool)) {
            let since = record.pause.request.since;
            if since.is_some_and(|since| since + PAUSE_IN_FORCE_AFTER < start)
                && !record.pause.is_over(start)
            {
                let pause = record.pause.clone().into();
                return Some(Self::Blocked(Blocker::Paused { pool: pool.clone(), pause }.into()));
            }
        }
        let node = disruption.node.map(|node_index| &cluster.nodes()[node_index]);
        let had_permit = node.is_some_and(|node| gate.permits(node, reason, start));
        if had_permit || !gate.bound.binds(pool, reason) {
            return None;
        }
        Some(Self::NoPermit(reason.clone()))
    }
}
