//! Reads Karpenter's version, gates and settings from its own Pod.

use serde_json::Value;

use crate::cluster::Text;
use crate::karpenter::{FeatureGate, Options, Replica, Version};

/// The chart's label. Its value can be overridden, so the image is looked at too.
#[doc(hidden)]
pub const LABEL: (&str, &str) = ("app.kubernetes.io/name", "karpenter");

pub(super) fn is_karpenters_image(image: &str) -> bool {
    image.contains("karpenter/controller")
}

const VARIABLES: [&str; 8] = [
    "FEATURE_GATES",
    "AWS_FEATURE_GATES",
    "PREFERENCE_POLICY",
    "LEGACY_NODE_REPAIR",
    "IGNORE_DRA_REQUESTS",
    "MIN_VALUES_POLICY",
    "METRICS_PORT",
    "VM_MEMORY_OVERHEAD_PERCENT",
];

fn image_of(container: &Value) -> &str {
    container["image"].as_str().unwrap_or_default()
}

fn controller(pod: &Value) -> Option<&Value> {
    let containers = || pod["spec"]["containers"].as_array().into_iter().flatten();
    containers()
        .find(|container| is_karpenters_image(image_of(container)))
        .or_else(|| containers().find(|container| container["name"] == "controller"))
        .or_else(|| containers().find(|container| image_of(container).contains("karpenter")))
}

/// Returns a map from each of [`VARIABLES`] to its [`setting`]. A dump has this map instead of the
/// container's flags and variables.
pub(in crate::input) fn karpenters_settings(pod: &Value) -> Value {
    let container = controller(pod).unwrap_or(&Value::Null);
    let read =
        || VARIABLES.into_iter().map(|variable| (variable, setting(container, variable))).collect();
    pod[super::DERIVED].get("settings").cloned().unwrap_or_else(read)
}

/// Returns `None` for a Pod that only has the label, such as one of the chart's hooks.
pub(super) fn of_pod(name: Text, pod: &Value) -> Option<Replica> {
    let image = image_of(controller(pod)?);
    let settings = karpenters_settings(pod);
    let tagged =
        image.split('@').next().and_then(|named| named.rsplit('/').next()?.split_once(':'));
    let gate = |gate: FeatureGate| {
        let variable = match gate {
            FeatureGate::RebootForRepair => "AWS_FEATURE_GATES",
            _ => "FEATURE_GATES",
        };
        let list = settings[variable].as_str()?;
        let mut pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        let given = pairs.rfind(|(name, _)| name.trim() == gate.name());
        match given {
            Some((_, value)) => Some(is_true(value)),
            // Its default depends on the release.
            None if gate == FeatureGate::ReservedCapacity => None,
            None => Some(false),
        }
    };
    let options = Options {
        version: tagged
            .and_then(|(_, tag)| Version::of_tag(tag).filter(|version| !version.is_placeholder())),
        gates: FeatureGate::ALL.map(gate),
        ignores_preferences: settings["PREFERENCE_POLICY"]
            .as_str()
            .map(|policy| policy == "Ignore"),
        relaxes_min_values: settings["MIN_VALUES_POLICY"]
            .as_str()
            .map(|policy| policy == "BestEffort"),
        legacy_node_repair: settings["LEGACY_NODE_REPAIR"].as_str().map(is_true),
        // This one is on where it is not set.
        ignore_dra_requests: settings["IGNORE_DRA_REQUESTS"]
            .as_str()
            .filter(|text| !text.is_empty())
            .map(is_true),
    };
    let text = |variable: &str| settings[variable].as_str().unwrap_or_default();
    let account = pod["spec"]["serviceAccountName"].as_str().map(Text::from);
    Some(Replica {
        account,
        pod: name,
        image: image.into(),
        options,
        metrics_port: text("METRICS_PORT").parse().unwrap_or(8080),
        memory_overhead: text("VM_MEMORY_OVERHEAD_PERCENT").parse().ok(),
    })
}

/// Reads a boolean as Go does.
fn is_true(text: &str) -> bool {
    ["1", "t", "true"].contains(&&*text.trim().to_lowercase())
}

/// Reads a setting from its flag, or else from its variable. It is empty if it is not set, and `None`
/// if a ConfigMap or a Secret may set it.
fn setting(container: &Value, variable: &str) -> Option<String> {
    let list = |key: &str| container[key].as_array().into_iter().flatten();
    let flag = variable.to_lowercase().replace('_', "-");
    let words: Vec<_> = list("command").chain(list("args")).filter_map(Value::as_str).collect();
    let of_flag = words.iter().enumerate().rev().find_map(|(index, word)| {
        match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(&flag)? {
            "" => Some(
                words
                    .get(index + 1)
                    .filter(|next| !next.starts_with('-'))
                    .map_or("true", |next| next),
            ),
            rest => rest.strip_prefix('='),
        }
    });
    match (of_flag, list("env").rfind(|entry| entry["name"] == variable)) {
        (Some(value), _) => Some(value.into()),
        (None, Some(entry)) if entry["valueFrom"].is_object() => None,
        (None, Some(entry)) => Some(super::scalars::text(&entry["value"]).unwrap_or_default()),
        (None, None) if list("envFrom").next().is_some() => None,
        (None, None) => Some(String::new()),
    }
}
