//! Which field manager owns a NodePool's list of budgets, and a held Node's `do-not-disrupt`.

use serde_json::{Value, json};

use super::LAST_APPLIED;
use crate::cluster::annotations::{BudgetsOwner, DO_NOT_DISRUPT, HOLD, MANAGER, MANAGER_FOR};

const PATH: [&str; 4] = ["fieldsV1", "f:spec", "f:disruption", "f:budgets"];

/// An apply of the value that is there already leaves a trace: a second owner, or else the manifest
/// that kubectl keeps. One that has our marker too is a copy of our own hold, such as a restored backup.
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

pub(super) fn budgets_owner(managed_fields: &Value) -> BudgetsOwner {
    let entries = managed_fields.as_array().map_or(&[][..], Vec::as_slice);
    let name = |entry: &Value| entry["manager"].as_str().unwrap_or_default().to_owned();
    let owns = |entry: &&Value| !PATH.iter().fold(*entry, |value, key| &value[key]).is_null();
    let is_ours = |entry: &&Value| {
        owns(entry) && (name(entry) == MANAGER || name(entry).starts_with(MANAGER_FOR))
    };
    let is_applier =
        |entry: &Value| entry["operation"] == "Apply" && entry["subresource"].is_null();
    let applier = match entries.iter().filter(owns).collect::<Vec<_>>()[..] {
        [only] if is_applier(only) => Some(name(only)),
        [only] => name(only).strip_prefix(MANAGER_FOR).map(String::from),
        _ => None,
    };
    let give_back = |entry: &Value| {
        let mut entry = entry.clone();
        if is_applier(&entry) && Some(name(&entry)) == applier {
            let is_open = |value: &&mut Value| value.is_object() || value.is_null();
            let place = PATH
                .iter()
                .try_fold(&mut entry, |value, key| Some(&mut Some(value).filter(is_open)?[key]));
            place.into_iter().for_each(|place| *place = json!({}));
        }
        entry
    };
    let others = || entries.iter().filter(|entry| !is_ours(entry)).map(give_back).collect();
    BudgetsOwner { without_us: entries.iter().any(|entry| is_ours(&entry)).then(others), applier }
}
