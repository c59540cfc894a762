//! Derives the CRDs of the two kinds of policy from the type of a plugin's entry.
//!
//! Their schemas only describe. The API server would drop a misspelt key in silence, so it keeps
//! everything, and the one loader refuses what is wrong.

use mortise_engine::cluster::{Gate, PolicyKind};
use serde_json::{Map, Value, json};

use super::policy::KEYS_OF_TEAM;
use super::{PluginSpec, schema_of};

pub(crate) fn policy_crds() -> [Value; 2] {
    PolicyKind::ALL.map(crd)
}

fn crd(kind: PolicyKind) -> Value {
    let root = schema_of::<PluginSpec>();
    let mut spec = structural(&root, &root);
    spec["required"] = json!(["use"]);
    if let Some(keys) = spec["properties"].as_object_mut() {
        keys.retain(|key, _| {
            key != "name" && (kind == PolicyKind::Cluster || KEYS_OF_TEAM.contains(&key.as_str()))
        });
    }
    let (scope, short_name, description) = match kind {
        PolicyKind::Cluster => {
            ("Cluster", "cdp", "A plugin of mortise, with its budgets and its facts.")
        }
        PolicyKind::Team => {
            ("Namespaced", "dp", "A team's veto on the disruption of the nodes that run its pods.")
        }
    };
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let mut columns = vec![
        column("Use", "string", ".spec.use"),
        column("Loaded", "string", ".status.conditions[?(@.type==\"Loaded\")].status"),
        column("Mode", "string", ".status.mode"),
        column("Version", "string", ".status.version"),
        column("Digest", "string", ".status.shortDigest"),
        column("Holds", "integer", ".status.holds"),
    ];
    if kind == PolicyKind::Cluster {
        columns.push(column("Proposes", "integer", ".status.proposes"));
    }
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let status = json!({"type": "object", "description": "What an enforcing controller has made of it.", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", kind.plural(), Gate::GROUP),
            "labels": {"app.kubernetes.io/name": "mortise"},
            // Deleting a CRD deletes its objects, which are the users' own.
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": Gate::GROUP,
            "scope": scope,
            "names": {"kind": kind.name(), "plural": kind.plural(), "singular": kind.name().to_lowercase(), "shortNames": [short_name]},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {"type": "object", "description": description, "required": ["spec"], "properties": {"spec": spec, "status": status}}},
            }],
        },
    })
}

/// Returns what a CRD can say of a JSON Schema: its description, and the keys or the items within it.
fn structural(root: &Value, given: &Value) -> Value {
    let mut schema = given["anyOf"].get(0).unwrap_or(given);
    if let Some(target) =
        schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?))
    {
        schema = target;
    }
    // A key with no value has to reach the loader too.
    let mut result = json!({"x-kubernetes-preserve-unknown-fields": true, "nullable": true});
    if let Some(description) = given.get("description") {
        result["description"] = description.clone();
    }
    if let Some(keys) = schema["properties"].as_object() {
        result["type"] = "object".into();
        result["properties"] =
            Map::from_iter(keys.iter().map(|(key, inner)| (key.clone(), structural(root, inner))))
                .into();
    } else if let Some(items) = schema.get("items") {
        result["type"] = "array".into();
        result["items"] = structural(root, items);
    }
    result
}
