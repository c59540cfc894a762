//! Bottlerocket's user data, as Karpenter passes it on.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::look_alikes::{LookAlike, keys_in, mentions_shutdown};
use super::named;
use super::value::{InvalidValue, assignment};
use crate::input::{Fault, Position};
use crate::kubelet::{Declaration, Key, SettingsFormat, Value};
use crate::time::parse_go_duration;

/// The path of the table that has the shutdown settings.
const TABLE: [&str; 2] = ["settings", "kubernetes"];

/// Bottlerocket's durations are narrower than Go's: hours, minutes, seconds and milliseconds, in that order.
static DURATION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let parts = ["h", "m", "s", "ms"].map(|unit| format!(r"(([0-9]+\.)?[0-9]+{unit})?"));
    Regex::new(&format!("^{}$", parts.concat())).ok()
});

/// The parser's own message quotes the line, so only its position is kept.
pub(super) fn parse(text: &str) -> Result<Json, Fault> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let position = Position {
            line: before.matches('\n').count() as u64 + 1,
            column: before.rsplit('\n').next().unwrap_or_default().chars().count() as u64 + 1,
        };
        Fault::at(position, "this is not valid TOML, or repeats a key or a table")
    })
}

pub(super) fn read(document: &Json, location: &str) -> Declaration {
    let format = SettingsFormat::Bottlerocket;
    let mut into = Declaration::of(format);
    for LookAlike { path, key, meant } in keys_in(document) {
        // Bottlerocket takes no feature gates. Whoever wrote one wants the shutdown period.
        let meant = if Key::GATES.contains(&meant) { Key::Total } else { meant };
        let name = meant.name_in(format);
        if meant == Key::ByPriority {
            let cause = format!(
                "Bottlerocket has no setting {key}, and Karpenter drops it from {}",
                named(location)
            );
            into.drop_setting(
                location,
                cause,
                "Bottlerocket has only the two periods. A priority list needs AL2023.".into(),
            );
        } else if path != TABLE {
            let cause = format!(
                "{key} in {} is not under [settings.kubernetes], so it never reaches the kubelet",
                named(location)
            );
            into.drop_setting(
                location,
                cause,
                format!("Move it under [settings.kubernetes], as {name}."),
            );
        } else if key != name {
            let cause = format!(
                "Bottlerocket has no setting {key}, and Karpenter drops it from {}",
                named(location)
            );
            into.drop_setting(location, cause, format!("Rename it to {name}."));
        } else {
            let value = period(&document["settings"]["kubernetes"][key]);
            into.assignments.push(assignment(meant, value, location));
        }
    }
    for table in ["bootstrap-commands", "bootstrap-containers", "host-containers"] {
        if has_text(&document["settings"][table], mentions_shutdown) {
            into.hide(format!(
                "settings.{table} in {} names a shutdown setting, and mortise runs no commands",
                named(location)
            ));
        }
    }
    into
}

fn period(given: &Json) -> Result<Value, InvalidValue> {
    let text =
        given.as_str().filter(|text| DURATION.as_ref().is_some_and(|form| form.is_match(text)));
    let period = text.and_then(|text| parse_go_duration(text).ok());
    period.map(Value::Period).ok_or_else(|| InvalidValue::BottlerocketDuration(given.clone()))
}

fn has_text(value: &Json, test: fn(&str) -> bool) -> bool {
    match value {
        Json::String(text) => test(text),
        Json::Array(items) => items.iter().any(|item| has_text(item, test)),
        Json::Object(members) => members.values().any(|member| has_text(member, test)),
        _ => false,
    }
}
