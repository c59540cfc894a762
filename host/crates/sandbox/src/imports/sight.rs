//! What a team's policy may see of pods.
//!
//! Invariant: a team gets no handle to a pod of another namespace, and no text that names one. Every
//! import that hands out pods or workloads goes through here. Sums over a node, such as what its pods
//! request, are not hidden.

use std::ops::Range;

use mortise_engine::cluster::Node;
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::cluster as wit;
use crate::state::State;

impl State {
    /// Returns the indexes of the node's pods that the plugin may see.
    pub(super) fn visible_pods(&self, node: &Node) -> Range<usize> {
        self.team.as_ref().map_or(0..node.pods().len(), |team| node.pods_in(team))
    }

    /// Returns handles to those that the plugin may see of the pods with these numbers.
    pub(super) fn pod_handles(
        &self,
        numbers: impl Iterator<Item = usize>,
    ) -> Result<Vec<Resource<wit::Pod>>> {
        let cluster = self.evaluation()?.cluster_unwatched();
        let is_visible = |number: &usize| {
            self.team.as_ref().is_none_or(|team| {
                cluster.pod(*number).is_some_and(|(_, pod)| pod.namespace == *team)
            })
        };
        Ok(self.handles(numbers.filter(is_visible)))
    }

    /// Whether the plugin may see a workload or a pod, whose name starts with `namespace/`.
    pub(super) fn sees_workload(&self, workload: &str) -> bool {
        self.team.as_deref().is_none_or(|team| workload.split('/').next() == Some(team))
    }

    /// Whether the plugin may see an annotation. mortise's own notes on a node name the pods on it.
    pub(super) fn sees_annotation_of_node(&self, key: &str) -> bool {
        self.team.is_none() || !key.starts_with("mortise/")
    }
}
