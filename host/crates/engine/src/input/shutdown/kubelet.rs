//! The fields of a `KubeletConfiguration`, and the kubelet's flags.

use serde_json::Value as Json;

use super::look_alikes::{LookAlike, keys_in, meant_as};
use super::value::{InvalidValue, assignment};
use super::{named, within};
use crate::kubelet::{Declaration, Key, PriorityGroup, Value};
use crate::time::parse_go_duration;

const PRIORITY: &str = "priority";
const SECONDS: &str = "shutdownGracePeriodSeconds";

/// Reads the kubelet's fields at `path` in a document, and notes the look-alikes anywhere in it.
pub(super) fn read_fields(document: &Json, path: &[&str], location: &str, into: &mut Declaration) {
    let config = path.iter().fold(document, |value, key| &value[key]);
    for key in Key::FIELDS {
        if let Some(given) = config.get(key.name()) {
            let value =
                if key == Key::ByPriority { groups(given, location, into) } else { period(given) };
            into.assignments.push(assignment(key, value, location));
        }
    }
    for key in Key::GATES {
        if let Some(given) = config["featureGates"].get(key.name()) {
            let value = given.as_bool().map(Value::Switch).ok_or(InvalidValue::Switch);
            into.assignments.push(assignment(key, value, location));
        }
    }
    for LookAlike { path: found_at, key, meant } in keys_in(document) {
        let is_gate = Key::GATES.contains(&meant);
        let expected_at = [path, if is_gate { &["featureGates"] } else { &[] }].concat();
        if is_gate && found_at == expected_at {
            if key != meant.name() && key != "WindowsGracefulNodeShutdown" {
                into.faults
                    .push(format!("the kubelet has no gate {key}; did you mean {}?", meant.name()));
            }
        } else if found_at != expected_at {
            let expected_at =
                if expected_at.is_empty() { "the top level".into() } else { expected_at.join(".") };
            let cause = format!(
                "{key} in {} is not at {expected_at}, so it never reaches the kubelet",
                named(location)
            );
            into.drop_setting(
                location,
                cause,
                format!("Move it to {expected_at}, as {}.", meant.name()),
            );
        } else if key != meant.name() {
            let cause =
                format!("the kubelet has no field {key}, and ignores it in {}", named(location));
            into.drop_setting(location, cause, format!("Rename it to {}.", meant.name()));
        }
    }
}

fn period(given: &Json) -> Result<Value, InvalidValue> {
    if given.is_null() {
        return Ok(Value::Null);
    }
    let period = given.as_str().and_then(|text| parse_go_duration(text).ok());
    period.map(Value::Period).ok_or_else(|| InvalidValue::GoDuration(given.clone()))
}

fn groups(given: &Json, location: &str, into: &mut Declaration) -> Result<Value, InvalidValue> {
    let entries = match given {
        Json::Null => &[][..],
        Json::Array(entries) => entries,
        _ => return Err(InvalidValue::List),
    };
    let list = Key::ByPriority.name();
    let mut groups: Vec<PriorityGroup> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let members = entry.as_object().ok_or(InvalidValue::Entry { entry_index: index })?;
        let refusal = |key| InvalidValue::Number { entry_index: index, key };
        let number = |key| match &entry[key] {
            Json::Null => Ok(0),
            given => given.as_i64().ok_or_else(|| refusal(key)),
        };
        let priority = number(PRIORITY)?.try_into().map_err(|_| refusal(PRIORITY))?;
        if members.keys().any(|key| key != PRIORITY && key != SECONDS) {
            let cause = format!(
                "{list}[{index}] has a key that the kubelet ignores, and a missing one counts as 0"
            );
            into.drop_setting(
                location,
                cause,
                format!("An entry has only the keys {PRIORITY} and {SECONDS}."),
            );
        } else if groups.iter().any(|earlier| earlier.priority == priority) {
            let cause = format!(
                "{list} has the priority {priority} twice, and the kubelet does not say which counts"
            );
            into.drop_setting(
                location,
                cause,
                format!("Keep one entry for the priority {priority}."),
            );
        }
        groups.push(PriorityGroup::new(priority, number(SECONDS)?));
    }
    Ok(Value::Groups(groups))
}

/// Flags override every file, so they are read last.
pub(super) fn read_flags(flags: &[String], location: &str, into: &mut Declaration) {
    let mut words = flags.iter().flat_map(|flag| flag.split_whitespace());
    while let Some(word) = words.next() {
        let (name, value) =
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        match name {
            "--feature-gates" => {
                let gates =
                    value.or_else(|| words.next()).unwrap_or_default().trim_matches(['"', '\'']);
                read_gates(gates, &within(location, name), into);
            }
            "--config" | "--config-dir" => {
                into.hide(format!(
                    "{} gives the kubelet {name}, so its settings are in files on the machine",
                    named(location)
                ));
            }
            _ if name.starts_with("--") && meant_as(name).is_some() => {
                into.faults.push(format!(
                    "the kubelet has no flag {name}; set it under spec.kubelet.config"
                ));
            }
            _ => {}
        }
    }
}

fn read_gates(gates: &str, location: &str, into: &mut Declaration) {
    for (name, state) in gates.split(',').filter_map(|gate| gate.split_once('=')) {
        if let Some(key) = Key::GATES.into_iter().find(|key| key.name() == name) {
            let value = match &*state.to_ascii_lowercase() {
                "true" | "t" | "1" => Ok(Value::Switch(true)),
                "false" | "f" | "0" => Ok(Value::Switch(false)),
                _ => Err(InvalidValue::Switch),
            };
            into.assignments.push(assignment(key, value, location));
        }
    }
}
