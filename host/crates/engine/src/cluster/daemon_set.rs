//! DaemonSets, whose pods take a share of every new node.

use std::sync::Arc;

use super::{Placement, Pod, Resources, Text};

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct DaemonSet {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) requests: Resources,
    pub(crate) placement: Arc<Placement>,
}

impl DaemonSet {
    /// The namespace and the name of the DaemonSet that a pod belongs to.
    pub(crate) fn key_of(pod: &Pod) -> Option<(&Text, &Text)> {
        let owner = pod.owners.iter().find(|owner| &*owner.kind == "DaemonSet")?;
        Some((&pod.namespace, &owner.name))
    }

    /// Infers a DaemonSet from one of its pods. The pod's node affinity only names the pod's own
    /// node, so it is left out.
    pub(crate) fn of_pod(pod: &Pod) -> Option<Self> {
        let (namespace, name) = Self::key_of(pod)?;
        let placement = Placement { node_affinity: None, ..Placement::clone(&pod.placement) };
        Some(Self {
            namespace: namespace.clone(),
            name: name.clone(),
            requests: pod.requests.clone(),
            placement: placement.into(),
        })
    }

    /// Returns `namespace/name`.
    pub(crate) fn full_name(&self) -> String {
        [&self.namespace, "/", &self.name].concat()
    }
}
