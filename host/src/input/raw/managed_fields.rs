//! Which field manager owns a NodePool's list of budgets.

use serde_json::{Value, json};

use crate::cluster::annotations::{BudgetsOwner, MANAGER, MANAGER_FOR};

const PATH: [&str; 4] = ["fieldsV1", "f:spec", "f:disruption", "f:budgets"];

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
