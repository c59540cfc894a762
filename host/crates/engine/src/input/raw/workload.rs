//! Deployments and the like. `lint` reads them all, for a GitOps folder that has no pods. A plan
//! reads the DaemonSets, and a few fields of Deployments and Services.

use serde::Deserialize;
use serde_json::Value;

use super::ObjectError;
use super::metadata::Metadata;
use crate::cluster::preparation::TEMPLATE_HASH;
use crate::cluster::{DaemonSet, Deployment, Origin, Service, Strategy, Text, Workload};
use crate::input::interner::Interner;
use crate::time::Duration;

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

    pub(super) fn deployment(&self, name: Text, interner: &mut Interner) -> Deployment {
        let number =
            |key: &str| self.spec[key].as_u64().and_then(|number| u32::try_from(number).ok());
        let strategy = &self.spec["strategy"];
        let surge = &strategy["rollingUpdate"]["maxSurge"];
        Deployment {
            namespace: self.metadata.namespace(interner),
            name,
            replicas: number("replicas").unwrap_or(1),
            min_ready: Duration::seconds(number("minReadySeconds").unwrap_or(0).into()),
            strategy: if strategy["type"] == "Recreate" {
                Strategy::Recreate
            } else if *surge == 0 || *surge == "0%" || *surge == "0" {
                Strategy::NoSurge
            } else {
                Strategy::Surge
            },
        }
    }

    pub(super) fn service(&self, name: Text, interner: &mut Interner) -> Service {
        let selector = &self.spec["selector"];
        let selector_with_hash = selector.get(TEMPLATE_HASH).map(|_| interner.labels_of(selector));
        Service { namespace: self.metadata.namespace(interner), name, selector_with_hash }
    }

    pub(super) fn convert(self, kind: &str, name: Text, interner: &mut Interner) -> Workload {
        let spec = self.spec.pointer("/jobTemplate/spec").unwrap_or(&self.spec);
        let pods = &spec["template"]["metadata"];
        let annotations = pods["annotations"].as_object().into_iter().flatten();
        let volumes = spec["template"]["spec"]["volumes"].as_array().into_iter().flatten();
        let claims =
            volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        Workload {
            volume_claims: claims.map(Text::from).collect(),
            deployment: if kind == "Deployment" {
                Some(self.deployment(name.clone(), interner).into())
            } else {
                None
            },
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
