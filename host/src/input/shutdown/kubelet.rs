//! The fields of a `KubeletConfiguration`, and the kubelet's flags.

use serde_json::Value as Json;

use super::look_alikes::{keys_in, meant_as, shown};
use super::{named, within};
use crate::kubelet::{Assignment, Declaration, Key, PriorityGroup, Value};
use crate::time::parse_go_duration;

const PRIORITY: &str = "priority";
const SECONDS: &str = "shutdownGracePeriodSeconds";

/// Reads the kubelet's fields at `path` in a document, and notes the look-alikes anywhere in it.
pub(super) fn read_fields(document: &Json, path: &[&str], place: &str, into: &mut Declaration) {
    let config = path.iter().fold(document, |value, key| &value[key]);
    for key in Key::FIELDS {
        if let Some(given) = config.get(key.name()) {
            let value =
                if key == Key::ByPriority { groups(given, place, into) } else { period(given) };
            into.assignments.push(Assignment { key, value, place: place.into() });
        }
    }
    for key in Key::GATES {
        if let Some(given) = config["featureGates"].get(key.name()) {
            let value =
                given.as_bool().map(Value::Switch).ok_or("is neither true nor false".into());
            into.assignments.push(Assignment { key, value, place: place.into() });
        }
    }
    for (found_at, key, meant) in keys_in(document) {
        let is_gate = Key::GATES.contains(&meant);
        let home = [path, if is_gate { &["featureGates"] } else { &[] }].concat();
        if is_gate && found_at == home {
            if key != meant.name() && key != "WindowsGracefulNodeShutdown" {
                into.faults
                    .push(format!("the kubelet has no gate {key}; did you mean {}?", meant.name()));
            }
        } else if found_at != home {
            let home = if home.is_empty() { "the top level".into() } else { home.join(".") };
            let cause = format!(
                "{key} in {} is not at {home}, so it never reaches the kubelet",
                named(place)
            );
            into.drop_setting(place, cause, format!("Move it to {home}, as {}.", meant.name()));
        } else if key != meant.name() {
            let cause =
                format!("the kubelet has no field {key}, and ignores it in {}", named(place));
            into.drop_setting(place, cause, format!("Rename it to {}.", meant.name()));
        }
    }
}

fn period(given: &Json) -> Result<Value, String> {
    if given.is_null() {
        return Ok(Value::Null);
    }
    let period = given.as_str().and_then(|text| parse_go_duration(text).ok());
    period.map(Value::Period).ok_or_else(|| {
        format!("must be a duration such as 90s or 2m30s, and {} is not", shown(given))
    })
}

fn groups(given: &Json, place: &str, into: &mut Declaration) -> Result<Value, String> {
    let entries = match given {
        Json::Null => &[][..],
        Json::Array(entries) => entries,
        _ => return Err("must be a list".into()),
    };
    let list = Key::ByPriority.name();
    let mut groups: Vec<PriorityGroup> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let members = entry.as_object().ok_or(format!("has an entry [{index}] that is no map"))?;
        let refusal =
            |key| format!("has an entry [{index}] whose {key} is no whole number in range");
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
                place,
                cause,
                format!("An entry has only the keys {PRIORITY} and {SECONDS}."),
            );
        } else if groups.iter().any(|earlier| earlier.priority == priority) {
            let cause = format!(
                "{list} has the priority {priority} twice, and the kubelet does not say which counts"
            );
            into.drop_setting(place, cause, format!("Keep one entry for the priority {priority}."));
        }
        groups.push(PriorityGroup::new(priority, number(SECONDS)?));
    }
    Ok(Value::Groups(groups))
}

/// Flags override every file, so they are read last.
pub(super) fn read_flags(flags: &[String], place: &str, into: &mut Declaration) {
    let mut words = flags.iter().flat_map(|flag| flag.split_whitespace());
    while let Some(word) = words.next() {
        let (name, value) =
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        match name {
            "--feature-gates" => {
                let gates =
                    value.or_else(|| words.next()).unwrap_or_default().trim_matches(['"', '\'']);
                read_gates(gates, &within(place, name), into);
            }
            "--config" | "--config-dir" => {
                into.hide(format!(
                    "{} gives the kubelet {name}, so its settings are in files on the machine",
                    named(place)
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

fn read_gates(gates: &str, place: &str, into: &mut Declaration) {
    for (name, state) in gates.split(',').filter_map(|gate| gate.split_once('=')) {
        if let Some(key) = Key::GATES.into_iter().find(|key| key.name() == name) {
            let value = match &*state.to_ascii_lowercase() {
                "true" | "t" | "1" => Ok(Value::Switch(true)),
                "false" | "f" | "0" => Ok(Value::Switch(false)),
                _ => Err("is neither true nor false".into()),
            };
            into.assignments.push(Assignment { key, value, place: place.into() });
        }
    }
}
