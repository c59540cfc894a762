//! Deployments and the like. Only `lint` reads them, for a GitOps folder that has no pods.

use serde::Deserialize;

use super::metadata::Metadata;
use crate::cluster::{Origin, Text, Workload};
use crate::input::interner::Interner;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawWorkload<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Option<Spec<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Spec<'a> {
    /// Text where a deployment tool has yet to fill it in.
    replicas: Option<serde_json::Value>,
    template: Option<Template<'a>>,
    /// A CronJob's.
    job_template: Option<Box<Template<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Template<'a> {
    metadata: Option<Metadata<'a>>,
    spec: Option<Box<Spec<'a>>>,
}

impl RawWorkload<'_> {
    pub(super) fn convert(self, kind: &str, name: Text, interner: &mut Interner) -> Workload {
        let own = self.spec.as_ref();
        let of_job = own.and_then(|spec| spec.job_template.as_ref()?.spec.as_deref());
        let pods = of_job.or(own).and_then(|spec| spec.template.as_ref()?.metadata.as_ref());
        Workload {
            kind: interner.text(kind),
            namespace: self.metadata.namespace(interner),
            name,
            replicas: own.and_then(|spec| spec.replicas.as_ref()?.as_u64()?.try_into().ok()),
            labels: pods.map(|each| each.labels(interner)).unwrap_or_default(),
            annotations: pods.map(|each| each.annotations(interner)).unwrap_or_default(),
            origin: Origin::default(),
        }
    }
}
