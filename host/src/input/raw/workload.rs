//! Deployments and the like. Only `lint` reads them, for a GitOps folder that has no pods.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use crate::cluster::{Origin, Text, Workload};
use crate::input::interner::Interner;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawWorkload<'a> {
    pub(super) metadata: Metadata<'a>,
    #[serde(default)]
    spec: Value,
}

impl RawWorkload<'_> {
    pub(super) fn convert(self, kind: &str, name: Text, interner: &mut Interner) -> Workload {
        let spec = self.spec.pointer("/jobTemplate/spec").unwrap_or(&self.spec);
        let pods = &spec["template"]["metadata"];
        let annotations = pods["annotations"].as_object().into_iter().flatten();
        Workload {
            kind: interner.text(kind),
            namespace: self.metadata.namespace(interner),
            name,
            // Text where a deployment tool has yet to fill it in.
            replicas: spec["replicas"].as_u64().and_then(|replicas| replicas.try_into().ok()),
            labels: interner.labels_of(&pods["labels"]),
            annotations: interner.labels_of(&pods["annotations"]),
            unquoted: annotations
                .filter(|(_, value)| value.is_boolean())
                .map(|(key, _)| interner.text(key))
                .collect(),
            own_annotations: self.metadata.annotations(interner),
            origin: Origin::default(),
        }
    }
}
