//! Which field manager owns a NodePool's list of budgets, and a Node's `do-not-disrupt` and cordon.

use serde_json::{Value, json};

use super::LAST_APPLIED;
use crate::cluster::Cordon;
use crate::cluster::annotations::{BudgetsOwner, DO_NOT_DISRUPT, HOLD, MANAGER, MANAGER_FOR};
use crate::cluster::preparation::CORDON;

/// Where an entry of `managedFields` says that its manager owns the budgets.
const BUDGETS_PATH: [&str; 4] = ["fieldsV1", "f:spec", "f:disruption", "f:budgets"];

/// Whether someone else has also set `do-not-disrupt` on a Node that mortise holds.
///
/// An apply of the value that is there already leaves a trace: a second owner, or else the manifest
/// that kubectl keeps. One that has our marker too is a copy of our own hold, such as a restored
/// backup.
pub(super) fn is_hold_taken_over(metadata: &Value) -> bool {
    if metadata["annotations"][HOLD].is_null() {
        return false;
    }
    let is_theirs = |annotations: &Value, prefix: &str| {
        let has = |key| !annotations[format!("{prefix}{key}")].is_null();
        has(DO_NOT_DISRUPT) && !has(HOLD)
    };
    let entries = metadata["managedFields"].as_array().into_iter().flatten();
    let mut of_others = entries.filter(|entry| entry["manager"] != MANAGER);
    let applied = metadata["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
    let applied: Value = applied.parse().unwrap_or_default();
    let applied = &applied["metadata"]["annotations"];
    of_others.any(|entry| is_theirs(&entry["fieldsV1"]["f:metadata"]["f:annotations"], "f:"))
        || is_theirs(applied, "") && applied[DO_NOT_DISRUPT] == "true"
}

/// Whether someone else owns the cordon of a Node that mortise has cordoned. They have then lifted
/// ours and set their own, or applied one.
pub(super) fn is_cordon_taken_over(metadata: &Value) -> bool {
    let mut entries = metadata["managedFields"].as_array().into_iter().flatten();
    !metadata["annotations"][CORDON].is_null()
        && entries.any(|entry| manager(entry) != MANAGER && owns_cordon(entry))
}

pub(super) fn cordon(metadata: &Value) -> Option<Cordon> {
    let mut entries = metadata["managedFields"].as_array()?.iter();
    let entry = entries.find(|entry| owns_cordon(entry))?;
    Some(Cordon {
        by: manager(entry).into(),
        at: entry["time"].as_str().and_then(|time| time.parse().ok()),
    })
}

fn owns_cordon(entry: &Value) -> bool {
    !entry["fieldsV1"]["f:spec"]["f:unschedulable"].is_null()
}

/// Finds who applies the budgets, and what `managedFields` would be had mortise never written them.
pub(super) fn budgets_owner(managed_fields: &Value) -> BudgetsOwner {
    let entries = managed_fields.as_array().map_or(&[][..], Vec::as_slice);
    let owners = Vec::from_iter(entries.iter().filter(|entry| owns_budgets(entry)));
    let applier = match owners[..] {
        [only] if is_apply(only) => Some(manager(only)),
        // When mortise takes the list from an applier, it keeps that one's name in its own.
        [only] => manager(only).strip_prefix(MANAGER_FOR),
        _ => None,
    };
    let mut without_us = None;
    if entries.iter().any(is_our_ownership) {
        let mut others =
            Vec::from_iter(entries.iter().filter(|entry| !is_our_ownership(entry)).cloned());
        for entry in &mut others {
            if is_apply(entry) && Some(manager(entry)) == applier {
                give_budgets_to(entry);
            }
        }
        without_us = Some(Value::Array(others));
    }
    BudgetsOwner { without_us, applier: applier.map(String::from) }
}

fn manager(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

fn is_apply(entry: &Value) -> bool {
    entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn owns_budgets(entry: &Value) -> bool {
    !BUDGETS_PATH.iter().fold(entry, |value, key| &value[key]).is_null()
}

fn is_our_ownership(entry: &Value) -> bool {
    owns_budgets(entry) && (manager(entry) == MANAGER || manager(entry).starts_with(MANAGER_FOR))
}

fn give_budgets_to(entry: &mut Value) {
    let mut value = entry;
    for key in BUDGETS_PATH {
        // Indexing turns `null` into a map, and panics on any other value that is none.
        if !value.is_object() && !value.is_null() {
            return;
        }
        value = &mut value[key];
    }
    *value = json!({});
}
