//! Picks fields out of a whole object: those that plugins read, and those that facts and dumps keep.

use serde_json::Value;

use super::interner::Interner;
use super::raw::LAST_APPLIED;
use crate::cluster::{Field, FieldValues, Kind, Pointer, Step};

/// Collects the values of the extra fields that plugins read of this kind, each as JSON.
pub(super) fn extract(
    object: &Value,
    kind: Kind,
    fields: &[Field],
    interner: &mut Interner,
) -> FieldValues {
    let mut values = Vec::new();
    for field in fields.iter().filter(|field| field.kind == kind) {
        values_at(object, &field.pointer.0, &mut |value| {
            values.push((field.text.clone(), interner.text(&redacted(value).to_string())));
        });
    }
    interner.field_values(values)
}

/// Calls `found` with each value that the steps lead to. The step `*` matches every key or index.
pub(crate) fn values_at(value: &Value, steps: &[Step], found: &mut impl FnMut(&Value)) {
    match (value, steps) {
        (Value::Null, _) => {}
        (_, []) => found(value),
        (Value::Object(members), [step, rest @ ..]) => {
            for (key, member) in members {
                if step.matches(key) && key != LAST_APPLIED {
                    values_at(member, rest, found);
                }
            }
        }
        (Value::Array(items), [step, rest @ ..]) => {
            for (index, item) in items.iter().enumerate() {
                if step.matches(&index.to_string()) {
                    values_at(item, rest, found);
                }
            }
        }
        _ => {}
    }
}

/// The object with only what lies on and below the pointers.
pub(super) fn cut_down<'a>(
    object: &Value,
    pointers: impl IntoIterator<Item = &'a Pointer>,
) -> Value {
    keep(object, &Vec::from_iter(pointers.into_iter().map(|pointer| &pointer.0[..])))
}

/// An item that is left out becomes `null`, so that the others keep their indexes.
fn keep(value: &Value, paths: &[&[Step]]) -> Value {
    if paths.iter().any(|path| path.is_empty()) {
        return redacted(value);
    }
    let below = |key: &str, member| {
        let rests = paths.iter().filter(|path| path[0].matches(key)).map(|path| &path[1..]);
        keep(member, &Vec::from_iter(rests))
    };
    match value {
        _ if paths.is_empty() => Value::Null,
        Value::Object(members) => (members.iter())
            .filter(|(key, _)| *key != LAST_APPLIED)
            .map(|(key, member)| (key, below(key, member)))
            .filter(|(_, kept)| !kept.is_null())
            .map(|(key, kept)| (key.clone(), kept))
            .collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| below(&index.to_string(), item)).collect()
        }
        _ => Value::Null,
    }
}

/// Copies a value without kubectl's last-applied annotation, which holds the whole spec and so would
/// carry secrets past any narrower grant.
fn redacted(value: &Value) -> Value {
    match value {
        Value::Object(members) => (members.iter())
            .filter(|(key, _)| *key != LAST_APPLIED)
            .map(|(key, member)| (key.clone(), redacted(member)))
            .collect(),
        other => other.clone(),
    }
}
