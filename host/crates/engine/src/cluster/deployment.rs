//! Deployments and Services, as far as they decide whether a pod's successor can start first.

use super::preparation::TEMPLATE_HASH;
use super::{Cluster, Labels, Pod, Text};
use crate::time::Duration;

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Deployment {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) replicas: u32,
    /// Its `minReadySeconds`.
    pub(crate) min_ready: Duration,
    pub(crate) strategy: Strategy,
}

/// Whether a Deployment's own rollouts ever run more pods than its `replicas`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strategy {
    Surge,
    /// It is `RollingUpdate`, with a `maxSurge` of 0.
    NoSurge,
    Recreate,
}

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Service {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    /// Its selector, if that has a `pod-template-hash`, as `kubectl expose pod` copies it there.
    pub(crate) selector_with_hash: Option<Labels>,
}

impl Service {
    /// Its namespace and the hash that it selects on, by which a snapshot's Services are sorted.
    pub(super) fn key(&self) -> (&str, Option<&str>) {
        let selector = self.selector_with_hash.as_ref();
        (&self.namespace, selector.and_then(|selector| selector.get(TEMPLATE_HASH)))
    }
}

impl Cluster {
    pub(crate) fn deployment_of(&self, pod: &Pod) -> Option<&Deployment> {
        let (all, key) = (&self.0.deployments, (pod.namespace(), pod.deployment_name()?));
        let found = all.binary_search_by(|other| (&*other.namespace, &*other.name).cmp(&key));
        Some(&all[found.ok()?])
    }

    /// Returns a Service that would lose this pod if the pod lost its `pod-template-hash`.
    pub(crate) fn service_on_hash_of(&self, pod: &Pod) -> Option<&Service> {
        let label = |key| if key == TEMPLATE_HASH { pod.template_hash() } else { pod.label(key) };
        let (all, key) = (&self.0.services_on_hash, (pod.namespace(), pod.template_hash()));
        let from_key = all[all.partition_point(|service| service.key() < key)..].iter();
        let mut on_hash =
            from_key.map(|service| &**service).take_while(|service| service.key() == key);
        on_hash.find(|service| {
            let mut wanted = service.selector_with_hash.iter().flat_map(Labels::iter);
            wanted.all(|(key, value)| label(key) == Some(value))
        })
    }
}
