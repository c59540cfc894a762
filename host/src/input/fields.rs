//! Picks the extra fields that plugins read out of a whole object.

use serde_json::Value;

use super::interner::Interner;
use super::raw::LAST_APPLIED;
use crate::cluster::{Field, FieldValues, Kind, Step};

pub(super) fn extract(
    object: &Value,
    kind: Kind,
    fields: &[Field],
    interner: &mut Interner,
) -> FieldValues {
    let mut values = Vec::new();
    for field in fields.iter().filter(|field| field.kind == kind) {
        walk(object, &field.steps, &mut |value| {
            values.push((field.text.clone(), interner.text(&redacted(value).to_string())));
        });
    }
    interner.field_values(values)
}

fn walk(value: &Value, steps: &[Step], found: &mut impl FnMut(&Value)) {
    match (value, steps) {
        (Value::Null, _) => {}
        (_, []) => found(value),
        (Value::Object(members), [step, rest @ ..]) => (members.iter())
            .filter(|(key, _)| step.matches(key) && *key != LAST_APPLIED)
            .for_each(|(_, member)| walk(member, rest, found)),
        (Value::Array(items), [step, rest @ ..]) => (items.iter().enumerate())
            .filter(|(index, _)| step.matches(&index.to_string()))
            .for_each(|(_, item)| walk(item, rest, found)),
        _ => {}
    }
}

/// The annotation holds the whole spec, so it would carry secrets past any narrower grant.
fn redacted(value: &Value) -> Value {
    match value {
        Value::Object(members) => (members.iter())
            .filter(|(key, _)| *key != LAST_APPLIED)
            .map(|(key, member)| (key.clone(), redacted(member)))
            .collect(),
        other => other.clone(),
    }
}
