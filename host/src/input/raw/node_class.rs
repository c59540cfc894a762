//! `EC2NodeClass`es.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use crate::cluster::{NodeClass, Origin, Text};
use crate::input::interner::Interner;
use crate::input::shutdown;
use crate::kubelet::Declaration;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawNodeClass<'a> {
    pub(super) metadata: Metadata<'a>,
    /// Of any shape, since an error about a type would quote the user data.
    #[serde(default)]
    spec: Value,
    #[serde(rename = "mortise")]
    derived: Option<Derived>,
}

/// What a dump has in place of the spec.
#[derive(Deserialize)]
struct Derived {
    shutdown: Declaration,
}

impl RawNodeClass<'_> {
    pub(super) fn convert(self, name: Text, interner: &mut Interner) -> NodeClass {
        let is_stored = self.metadata.resource_version().is_some();
        let user_data = self.spec["userData"].as_str().unwrap_or_default();
        let written = format!("{}\n{user_data}", self.spec["kubelet"]);
        let unknown = (!is_stored).then(|| shutdown::behind_variables(&written)).flatten();
        NodeClass {
            name,
            annotations: self.metadata.annotations(interner),
            is_stored,
            declaration: (self.derived.map(|derived| derived.shutdown).or(unknown))
                .unwrap_or_else(|| shutdown::of_node_class(&self.spec)),
            origin: Origin::default(),
        }
    }
}
