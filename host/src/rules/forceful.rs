//! The reasons that no budget holds: interruption, expiry and, in most releases, repair.

use super::{Absence, Cause, repair};
use crate::cluster::{Cluster, Interruption, Node, Reason};
use crate::karpenter::{Karpenter, PREEMPTION, Provider};
use crate::time::Time;

/// Why each applies to a node or does not, in the plan's order.
pub(super) fn reasons(
    cluster: &Cluster,
    karpenter: &Karpenter,
    node: &Node,
    now: Time,
) -> impl Iterator<Item = (Reason, Result<Cause, Absence>)> + use<> {
    let expired = match node.expires_at() {
        Some(at) if at <= now => Ok(Cause::Expired { at }),
        at => Err(Absence::NotExpired { at }),
    };
    let repair = (!karpenter.repairs_gracefully())
        .then(|| (Reason::Unhealthy, repair::cause(karpenter, node, now)));
    let interrupted = (Reason::Interrupted, interruption(cluster, node).ok_or(Absence::NoNotice));
    [interrupted].into_iter().chain(repair).chain([(Reason::Expired, expired)])
}

/// AWS's are Events. Azure's provider has none, and sees its spot notice as a cause for repair.
pub(super) fn interruption(cluster: &Cluster, node: &Node) -> Option<Cause> {
    let events =
        cluster.notices_of(node).filter_map(|each| Some((each.interruption?, each.first_seen)));
    let is_preempted = node.is_preempted() && node.provider() != Provider::Azure;
    let condition = is_preempted.then(|| node.condition(PREEMPTION)).flatten();
    let notices = events.chain(condition.map(|each| (Interruption::Spot, each.since)));
    notices.min().map(|(kind, noticed)| Cause::Interrupted { noticed, kind })
}

/// When the cloud gave notice that it takes a spot machine. One with no time, or a later one,
/// counts from now.
pub(super) fn spot_notice(cluster: &Cluster, node: &Node, now: Time) -> Option<Time> {
    let Cause::Interrupted { noticed, kind: Interruption::Spot } = interruption(cluster, node)?
    else {
        return None;
    };
    Some(noticed.map_or(now, |noticed| noticed.min(now)))
}
