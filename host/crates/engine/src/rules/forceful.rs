//! The reasons that no budget holds: interruption, expiry and, in most releases, repair.

use super::{Absence, Cause, repair};
use crate::cluster::{Cluster, Interruption, Node, Reason};
use crate::karpenter::{Karpenter, PREEMPTION, Provider};
use crate::time::Time;

/// Returns the forceful reasons of a release, in the plan's order.
pub(super) fn reasons(karpenter: &Karpenter) -> &'static [Reason] {
    static WITH_REPAIR: [Reason; 3] = [Reason::Interrupted, Reason::Unhealthy, Reason::Expired];
    static WITHOUT_REPAIR: [Reason; 2] = [Reason::Interrupted, Reason::Expired];
    if karpenter.repairs_gracefully() { &WITHOUT_REPAIR } else { &WITH_REPAIR }
}

/// Tells why one of the [`reasons`] applies to a node, or why it does not.
#[inline]
pub(super) fn cause(
    cluster: &Cluster,
    karpenter: &Karpenter,
    node: &Node,
    reason: &Reason,
    now: Time,
) -> Result<Cause, Absence> {
    match (reason, node.expires_at()) {
        (Reason::Interrupted, _) => interruption(cluster, node).ok_or(Absence::NoNotice),
        (Reason::Unhealthy, _) => repair::cause(karpenter, node, now),
        (_, Some(at)) if at <= now => Ok(Cause::Expired { at }),
        (_, at) => Err(Absence::NotExpired { at }),
    }
}

/// Finds the cloud's notice that it takes a machine back. AWS's notices are Events. Azure's
/// provider has none, and sees its spot notice as a cause for repair.
pub(super) fn interruption(cluster: &Cluster, node: &Node) -> Option<Cause> {
    if !node.is_preempted() && cluster.notices().next().is_none() {
        return None;
    }
    let events = cluster
        .notices_of(node)
        .filter_map(|notice| Some((notice.interruption?, notice.first_seen)));
    let is_preempted = node.is_preempted() && node.provider() != Provider::Azure;
    let condition = if is_preempted { node.condition(PREEMPTION) } else { None };
    let notices = events.chain(condition.map(|condition| (Interruption::Spot, condition.since)));
    notices.min().map(|(kind, noticed)| Cause::Interrupted { noticed, kind })
}

/// Returns when the cloud gave notice that it takes a spot machine. A notice with no time, or with
/// a later one, counts from now.
pub(super) fn spot_notice(cluster: &Cluster, node: &Node, now: Time) -> Option<Time> {
    let Cause::Interrupted { noticed, kind: Interruption::Spot } = interruption(cluster, node)?
    else {
        return None;
    };
    Some(noticed.map_or(now, |noticed| noticed.min(now)))
}
