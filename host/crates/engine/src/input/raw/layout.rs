//! The keys that Karpenter's CRD gives a NodePool, and where a key that is elsewhere belongs.

use serde_json::Value;

use crate::input::variables::has_variable;
use crate::spelling::unknown;

pub(super) const DISRUPTION: &[&str] = &["budgets", "consolidateAfter", "consolidationPolicy"];
pub(super) const BUDGET: &[&str] = &["nodes", "reasons", "schedule", "duration"];
const TAINT: &[&str] = &["effect", "key", "timeAdded", "value"];

/// The path of each map in a NodePool, and its keys. `[]` stands for any item of a list.
const MAPS: [(&str, &[&str]); 12] = [
    ("", &["apiVersion", "kind", "metadata", "spec", "status"]),
    (
        "metadata",
        &[
            "annotations",
            "creationTimestamp",
            "deletionGracePeriodSeconds",
            "deletionTimestamp",
            "finalizers",
            "generateName",
            "generation",
            "labels",
            "managedFields",
            "name",
            "namespace",
            "ownerReferences",
            "resourceVersion",
            "selfLink",
            "uid",
        ],
    ),
    ("spec", &["disruption", "limits", "replicas", "template", "weight"]),
    ("spec.disruption", DISRUPTION),
    ("spec.disruption.budgets[]", BUDGET),
    ("spec.template", &["metadata", "spec"]),
    ("spec.template.metadata", &["annotations", "labels"]),
    (
        "spec.template.spec",
        &[
            "expireAfter",
            "nodeClassRef",
            "requirements",
            "startupTaints",
            "taints",
            "terminationGracePeriod",
        ],
    ),
    ("spec.template.spec.nodeClassRef", &["group", "kind", "name"]),
    ("spec.template.spec.requirements[]", &["key", "minValues", "operator", "values"]),
    ("spec.template.spec.taints[]", TAINT),
    ("spec.template.spec.startupTaints[]", TAINT),
];

/// These maps take any key, but only scalars. A map or a list in one was indented too far.
const FLAT_MAPS: [&str; 5] = [
    "metadata.annotations",
    "metadata.labels",
    "spec.limits",
    "spec.template.metadata.annotations",
    "spec.template.metadata.labels",
];

/// These keys end up in `spec.limits` when the line above them is lost.
const NO_RESOURCES: [&str; 5] =
    ["consolidateAfter", "consolidationPolicy", "expireAfter", "terminationGracePeriod", "weight"];

const OF_NODE_CLASS: [&str; 11] = [
    "amiFamily",
    "amiSelectorTerms",
    "blockDeviceMappings",
    "instanceProfile",
    "kubelet",
    "metadataOptions",
    "role",
    "securityGroupSelectorTerms",
    "subnetSelectorTerms",
    "tags",
    "userData",
];

/// The keys of earlier APIs, with what replaced them.
const RETIRED: [(&str, &str); 6] = [
    ("apiVersion", "the key group, without a version"),
    ("consolidation", "spec.disruption.consolidationPolicy"),
    ("kubeletConfiguration", "spec.kubelet of the node class"),
    ("providerRef", "spec.template.spec.nodeClassRef"),
    ("ttlSecondsAfterEmpty", "spec.disruption.consolidateAfter"),
    ("ttlSecondsUntilExpired", "spec.template.spec.expireAfter"),
];

/// A key that the map around it does not have.
pub(super) struct Stray<'a> {
    pub(super) path: String,
    /// The map around the key, as [`MAPS`] names it.
    around: String,
    pub(super) key: &'a str,
    pub(super) value: &'a Value,
}

impl Stray<'_> {
    /// Says what is wrong with the key, and what to do.
    pub(super) fn cause_and_advice(&self) -> (String, String) {
        let Self { path, key, .. } = self;
        let field = format!("unknown field {key:?}");
        // `apiVersion` was retired only from `nodeClassRef`.
        let is_retired_here =
            |key: &str| key != "apiVersion" || self.around.ends_with("nodeClassRef");
        if let Some((_, successor)) =
            RETIRED.iter().find(|(old, _)| old == key && is_retired_here(old))
        {
            let cause = format!("{field}; since Karpenter 1.0, {successor} takes its place");
            return (cause, format!("Remove {path}, and set {successor}."));
        }
        let home = if OF_NODE_CLASS.contains(key) {
            Some("the spec of the node class, such as an EC2NodeClass".into())
        } else {
            home_of(key, &self.around).map(|home| match home {
                "" => "the top level of the NodePool".into(),
                _ => home.replace("[]", "[…]"),
            })
        };
        match home {
            Some(home) => {
                (format!("{field}; it belongs in {home}"), format!("Move {path} to {home}."))
            }
            None => (
                unknown("field", key, keys_of(&self.around).unwrap_or_default()),
                format!("Rename or remove {path}."),
            ),
        }
    }
}

/// Finds the stray keys outside `spec.disruption`, which `admission` inspects by itself.
pub(super) fn strays(pool: &Value) -> Vec<Stray<'_>> {
    let mut strays = Vec::new();
    visit(pool, "", "", &mut strays);
    strays
}

/// Returns the map that has the key and is nearest to where the key was found.
pub(super) fn home_of(key: &str, found_in: &str) -> Option<&'static str> {
    let homes = MAPS.iter().rev().filter(|(_, keys)| keys.contains(&key)).map(|(home, _)| *home);
    // A taint's `operator` was never meant for a requirement.
    let is_plausible = |home: &&str| {
        home.starts_with(found_in) || !home.ends_with("[]") && !home.ends_with("nodeClassRef")
    };
    homes.filter(is_plausible).max_by_key(|home| {
        home.split('.').zip(found_in.split('.')).take_while(|(a, b)| a == b).count()
    })
}

fn keys_of(map: &str) -> Option<&'static [&'static str]> {
    MAPS.iter().find(|(path, _)| *path == map).map(|(_, keys)| *keys)
}

fn visit<'a>(value: &'a Value, path: &str, map: &str, strays: &mut Vec<Stray<'a>>) {
    if let Some(items) = value.as_array()
        && keys_of(&format!("{map}[]")).is_some()
    {
        for (index, item) in items.iter().enumerate() {
            visit(item, &format!("{path}[{index}]"), &format!("{map}[]"), strays);
        }
    }
    let keys = keys_of(map);
    if map == "spec.disruption" || keys.is_none() && !FLAT_MAPS.contains(&map) {
        return;
    }
    // Passing over keys with variables also leaves out kustomize's directives, such as `$patch`.
    for (key, value) in value.as_object().into_iter().flatten().filter(|(k, _)| !has_variable(k)) {
        let below = |above: &str| format!("{above}.{key}").trim_start_matches('.').to_owned();
        let is_block = value.is_object() || value.is_array();
        let is_no_resource = map == "spec.limits" && NO_RESOURCES.contains(&key.as_str());
        let belongs_here = match keys {
            Some(keys) => keys.contains(&key.as_str()),
            None => !is_block && !is_no_resource,
        };
        // A patch deletes a key with null.
        if belongs_here || value.is_null() {
            visit(value, &below(path), &below(map), strays);
        } else {
            strays.push(Stray { path: below(path), around: map.into(), key, value });
        }
    }
}
