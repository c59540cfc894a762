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
        let declaration = match self.derived {
            Some(derived) => derived.shutdown,
            None if is_stored => shutdown::of_node_class(&self.spec),
            None => {
                let user_data = self.spec["userData"].as_str().unwrap_or_default();
                let written = format!("{}\n{user_data}", self.spec["kubelet"]);
                shutdown::allowing_for_variables(shutdown::of_node_class(&self.spec), &written)
            }
        };
        NodeClass {
            name,
            annotations: self.metadata.annotations(interner),
            is_stored,
            declaration,
            origin: Origin::default(),
        }
    }
}
