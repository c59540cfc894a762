//! The gate: entries of ours among a NodePool's budgets.
//!
//! An annotation states the same limits. Where the chart's admission policy is installed, that
//! derives the entries from it on every write to the pool, so we write only the annotation.

use serde_json::{Value, json};

use super::write::{Action, Change, Limits, Order, Write};
use crate::cluster::annotations::{GATE_PREFIX, MANAGER, MANAGER_FOR};
use crate::cluster::{NodePool, Reason};

/// Such as `Drifted=0,Empty=0`.
const STATED: &str = "mortise/gate";
/// The admission policy sets this whenever it has acted.
const KEPT: &str = "mortise/gate-kept";
const BUDGETS: &str = "/spec/disruption/budgets";

pub(super) const SHUT: Limits = [Some(0); 3];

pub(super) fn limits_of(pool: &NodePool) -> Limits {
    Reason::BUDGETED.map(|reason| {
        pool.gates.iter().filter(|gate| gate.reason == reason).map(|gate| gate.nodes).min()
    })
}

pub(super) fn for_drift(limits: Limits) -> Option<u32> {
    each(limits).find(|(reason, _)| *reason == Reason::Drifted).map(|(_, limit)| limit)
}

/// For when nobody is there to judge the nodes that a gate for drift lets through.
pub(super) fn shut_for_drift(limits: Limits) -> Limits {
    let is_drift = |slot: usize| Reason::BUDGETED[slot] == Reason::Drifted;
    std::array::from_fn(|slot| limits[slot].map(|limit| if is_drift(slot) { 0 } else { limit }))
}

/// Whether its gates outlast an apply.
pub(super) fn is_kept_by_policy(pool: &NodePool) -> bool {
    pool.annotation(KEPT).is_some()
}

/// Karpenter keeps only 32 signed bits of the number.
fn each(limits: Limits) -> impl Iterator<Item = (Reason, u32)> {
    let all = Reason::BUDGETED.into_iter().zip(limits);
    all.filter_map(|(reason, limit)| Some((reason, limit?.min(i32::MAX.cast_unsigned()))))
}

fn statement(limits: Limits) -> Option<String> {
    let parts: Vec<_> = each(limits).map(|(reason, limit)| format!("{reason}={limit}")).collect();
    (!parts.is_empty()).then(|| parts.join(","))
}

fn annotating(pool: &NodePool, key: &str, value: Option<&str>) -> Option<Value> {
    let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
    (pool.annotation(key) != value).then(|| match value {
        None => json!({"op": "remove", "path": path}),
        Some(_) if pool.has_annotations => json!({"op": "add", "path": path, "value": value}),
        Some(_) => json!({"op": "add", "path": "/metadata/annotations", "value": {key: value}}),
    })
}

/// `None` if they are so already.
pub(super) fn setting(pool: &NodePool, limits: Limits) -> Option<Write> {
    let (stated, is_kept) = (statement(limits), is_kept_by_policy(pool));
    let is_listed = each(limits).eq(each(limits_of(pool)));
    let is_stated = match pool.annotation(STATED) {
        None => !is_kept,
        now => now == stated.as_deref(),
    };
    if is_listed && is_stated {
        return None;
    }
    let stating = annotating(pool, STATED, stated.as_deref());
    let is_left_to_policy = is_kept && stating.is_some();
    let (mut operations, mut manager) = (Vec::new(), MANAGER.to_owned());
    if !is_listed && !is_left_to_policy {
        let removals = pool.gates.iter().rev();
        operations.extend(
            removals
                .map(|gate| json!({"op": "remove", "path": format!("{BUDGETS}/{}", gate.index)})),
        );
        operations.extend(each(limits).map(|(reason, limit)| {
            let entry =
                json!({"nodes": format!("{GATE_PREFIX}{limit}"), "reasons": [reason.name()]});
            json!({"op": "add", "path": format!("{BUDGETS}/-"), "value": entry})
        }));
        // The server allows 128 bytes.
        let applier = pool.budgets_owner.applier.as_ref().filter(|name| name.len() < 100);
        manager = applier.map_or(manager, |name| format!("{MANAGER_FOR}{name}"));
    }
    operations.extend(stating);
    // A policy that is still there sets it again. To one that finds neither annotation, the pool
    // looks replaced, so it would put the gates back.
    if stated.is_some() || !is_left_to_policy {
        operations.extend(annotating(pool, KEPT, None));
    }
    let words: Vec<_> =
        each(limits).map(|(reason, limit)| format!("{limit} for {reason}")).collect();
    let why = if words.is_empty() { "no limit of mortise's".into() } else { words.join(", ") };
    Some(Write::to_pool(pool, Action::Gate, why, Change::Pool { operations, manager, limits }))
}

/// Adds the cause to a write that leaves a limit.
pub(super) fn because(write: Write, cause: &str) -> Write {
    match write.change {
        Change::Pool { limits: [None, None, None], .. } => write,
        _ => Write { why: format!("{}, because {cause}", write.why), ..write },
    }
}

/// Whoever changes the list owns it, and then another's server-side apply fails. That takes a write
/// of its own to undo, which changes no generation. A gate that has no annotation gets it here.
pub(super) fn disowning(pool: &NodePool) -> Option<Write> {
    let (others, limits) = (pool.budgets_owner.without_us.as_ref()?, limits_of(pool));
    let mut operations =
        vec![json!({"op": "replace", "path": "/metadata/managedFields", "value": others})];
    let stated = statement(limits).filter(|_| pool.annotation(STATED).is_none());
    operations.extend(stated.and_then(|stated| annotating(pool, STATED, Some(&stated))));
    let change = Change::Pool { operations, manager: MANAGER.into(), limits };
    let why = "mortise gives up its ownership of the budgets, so that an apply does not conflict";
    Some(Write {
        order: Order::Ownership,
        ..Write::to_pool(pool, Action::Tidy, why.into(), change)
    })
}

/// The policy may have been removed since it left its annotation. If not, this changes nothing.
pub(super) fn probing_policy(pool: &NodePool) -> Option<Write> {
    let operations = vec![annotating(pool, KEPT, None)?];
    let change = Change::Pool { operations, manager: MANAGER.into(), limits: limits_of(pool) };
    let why = "mortise checks that the admission policy still keeps the gate";
    Some(Write {
        order: Order::Ownership,
        ..Write::to_pool(pool, Action::Tidy, why.into(), change)
    })
}
