//! `EC2NodeClass`es.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use crate::cluster::{NodeClass, Origin, Text};
use crate::input::interner::Interner;
use crate::input::shutdown;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawNodeClass<'a> {
    pub(super) metadata: Metadata<'a>,
    /// Of any shape, since an error about a type would quote the user data.
    #[serde(default)]
    spec: Value,
}

impl RawNodeClass<'_> {
    pub(super) fn convert(self, name: Text, interner: &mut Interner) -> NodeClass {
        NodeClass {
            name,
            annotations: self.metadata.annotations(interner),
            is_stored: self.metadata.resource_version().is_some(),
            declaration: shutdown::of_node_class(&self.spec),
            origin: Origin::default(),
        }
    }
}
