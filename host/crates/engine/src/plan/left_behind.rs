//! Blockers that come from what the controller has written to the cluster.
//!
//! A plan leaves mortise's holds and the gate out, since the controller derives them from that same
//! plan. They count only where no controller works, or where one of its plugins cannot be run here.

use super::Evaluation;
use crate::cluster::annotations::HeldBy;
use crate::cluster::{Node, Reason};
use crate::rules::{Blocker, Cause, Ledger, Settings, Undone};

/// Returns what holds a node because no controller will mark it, give it a permit or lift its hold.
pub(super) fn without_controller(
    evaluation: &Evaluation,
    ledger: &Ledger<'_>,
    node: &Node,
    reason: &Reason,
    cause: &Cause,
) -> Option<Blocker> {
    let (pool_index, pool) = node.pool.zip(evaluation.cluster().pool_of(node))?;
    let is_used_up = |limit: u32| {
        let picks = evaluation.picks_unwatched().iter();
        let picks = picks.filter(|pick| pick.pool_name == node.pool_name).count();
        limit == 0 || limit <= ledger.consumers_in(pool_index) + picks as u32
    };
    let lacks_permit = evaluation.cluster().gate().is_some_and(|gate| {
        gate.gates(pool.name(), reason) && !gate.permits(node, reason, evaluation.now())
    });
    let (by, undone) = if matches!(cause, Cause::Requested { .. }) && node.mark().is_none() {
        (&node.name, Undone::Request)
    } else if lacks_permit || pool.entry_for(reason).is_some_and(is_used_up) {
        (&pool.name, Undone::Gate)
    } else if node.why_held().is_some() {
        (&node.name, Undone::Hold)
    } else {
        return None;
    };
    let is_stalled = evaluation.cluster().has_stalled_controller();
    Some(Blocker::NoController { by: by.clone(), undone, is_stalled })
}

/// Returns the veto of a plugin that cannot be run here, as the controller last wrote it on the node.
pub(super) fn of_unknown_plugin(settings: &Settings, node: &Node) -> Option<Blocker> {
    let HeldBy::Plugin(holder) = node.held_by()? else { return None };
    let plugin = &settings.unknown_plugins.iter().find(|plugin| plugin.name == holder)?.name;
    let why = node.why_held()?;
    let message = why.strip_prefix(&format!("{plugin}: ")).unwrap_or(why);
    Some(Blocker::PluginVeto {
        plugin: plugin.clone(),
        message: format!("{message} (as the controller last noted)"),
        until: node.hold_until(),
    })
}
