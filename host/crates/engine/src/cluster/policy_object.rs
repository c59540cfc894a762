//! A ClusterDisruptionPolicy or a DisruptionPolicy, as a cluster or a dump has it.
//!
//! No input ever loads a plugin. These are kept for `dump` and `lint`, and so that a plan can say
//! which of them its config lacks.

use serde_json::{Value, json};

/// The two kinds of policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub enum PolicyKind {
    Cluster,
    Team,
}

impl PolicyKind {
    pub const ALL: [Self; 2] = [Self::Cluster, Self::Team];
    pub const API_VERSION: &str = "policy.mortise/v1";

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "ClusterDisruptionPolicy",
            Self::Team => "DisruptionPolicy",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Cluster => "clusterdisruptionpolicies",
            Self::Team => "disruptionpolicies",
        }
    }

    /// Returns where an API server lists them, in all namespaces.
    pub fn path(self) -> String {
        format!("/apis/{}/{}", Self::API_VERSION, self.plural())
    }
}

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct PolicyObject {
    pub kind: PolicyKind,
    /// This is empty for a ClusterDisruptionPolicy.
    pub namespace: String,
    pub name: String,
    pub spec: Value,
}

impl PolicyObject {
    pub fn of(kind: PolicyKind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let namespace = match kind {
            PolicyKind::Cluster => "",
            PolicyKind::Team => metadata["namespace"].as_str().unwrap_or_default(),
        };
        let name = metadata["name"].as_str().unwrap_or_default().into();
        Self { kind, namespace: namespace.into(), name, spec: object["spec"].clone() }
    }

    /// Returns the name by which plans show it, which for a team's is `namespace/name`.
    pub fn plugin_name(&self) -> String {
        match self.kind {
            PolicyKind::Cluster => self.name.clone(),
            PolicyKind::Team => format!("{}/{}", self.namespace, self.name),
        }
    }

    pub fn manifest(&self) -> Value {
        let mut metadata = json!({"name": self.name});
        if self.kind == PolicyKind::Team {
            metadata["namespace"] = self.namespace.as_str().into();
        }
        json!({"apiVersion": PolicyKind::API_VERSION, "kind": self.kind.name(), "metadata": metadata, "spec": self.spec})
    }

    /// Returns the manifest as others may see it.
    pub fn shareable_manifest(&self) -> Value {
        let mut manifest = self.manifest();
        withhold_urls(&mut manifest["spec"]);
        manifest
    }
}

/// Replaces the URLs of the `facts` of a config or of a plugin's entry, since a URL may hold a key.
#[doc(hidden)]
pub fn withhold_urls(owner: &mut Value) {
    for fact in owner.get_mut("facts").and_then(Value::as_array_mut).into_iter().flatten() {
        for pointer in ["/prometheus/url", "/http/url"] {
            if let Some(url) = fact.pointer_mut(pointer) {
                *url = "https://withheld.invalid".into();
            }
        }
    }
}
