//! Deployments and the like. `lint` reads them all, for a GitOps folder that has no pods. A plan
//! reads the DaemonSets.

use serde::Deserialize;
use serde_json::Value;

use super::ObjectError;
use super::metadata::Metadata;
use crate::cluster::{DaemonSet, Origin, Text, Workload};
use crate::input::interner::Interner;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawWorkload<'a> {
    pub(super) metadata: Metadata<'a>,
    #[serde(default)]
    spec: Value,
}

impl RawWorkload<'_> {
    pub(super) fn into_daemon_set(
        self,
        name: Text,
        interner: &mut Interner,
    ) -> Result<DaemonSet, ObjectError> {
        let namespace = self.metadata.namespace(interner);
        let (requests, placement) =
            match super::pod::of_template(&self.spec["template"]["spec"], &namespace, interner) {
                Ok(read) => read,
                // A manifest may be a patch, or have variables that a deployment tool fills in.
                Err(_) if !self.metadata.is_stored() => Default::default(),
                Err(error) => return Err(ObjectError::PodTemplate { namespace, name, error }),
            };
        Ok(DaemonSet { namespace, name, requests, placement: interner.placement(placement) })
    }

    pub(super) fn convert(self, kind: &str, name: Text, interner: &mut Interner) -> Workload {
        let spec = self.spec.pointer("/jobTemplate/spec").unwrap_or(&self.spec);
        let pods = &spec["template"]["metadata"];
        let annotations = pods["annotations"].as_object().into_iter().flatten();
        Workload {
            kind: interner.text(kind),
            namespace: self.metadata.namespace(interner),
            name,
            // The number is text where a deployment tool has yet to fill it in.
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
