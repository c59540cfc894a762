//! Persistent volumes, as far as they tie a pod to some nodes.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Labels, NodeTerm, Pod, Requirement, Selector, Text};
use crate::karpenter::labels::HOSTNAME;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct VolumeClaim {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    /// `None` unless it is bound, and is not being deleted.
    pub(crate) volume: Option<Text>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Volume {
    pub(crate) name: Text,
    /// One of the terms must match.
    pub(crate) node_affinity: Option<Vec<NodeTerm>>,
    /// From its zone and region labels.
    pub(crate) zones: Selector,
    /// It is `local` or `hostPath`, whose hostname Karpenter passes over.
    pub(crate) is_local: bool,
}

impl Volume {
    /// The scheduler holds it against a node's labels, and not its name.
    pub(crate) fn reaches(&self, labels: &Labels) -> bool {
        let matches = |terms: &Vec<NodeTerm>| {
            terms.iter().any(|term| term.name.is_empty() && term.matches("", labels))
        };
        self.zones.matches(labels) && self.node_affinity.as_ref().is_none_or(matches)
    }

    /// The sets of requirements of which a new node must meet one.
    pub(crate) fn alternatives(&self) -> Vec<Vec<&Requirement>> {
        let zones = || self.zones.0.iter();
        match &self.node_affinity {
            Some(terms) => terms
                .iter()
                .map(|term| {
                    zones()
                        .chain(&term.labels.0)
                        .filter(|each| !(self.is_local && &*each.key == HOSTNAME))
                        .collect()
                })
                .collect(),
            None => vec![zones().collect()],
        }
    }
}

/// By the namespace and name of the claim that each is bound to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Volumes(HashMap<(Text, Text), Arc<Volume>>);

impl Volumes {
    pub(crate) fn new(claims: Vec<VolumeClaim>, volumes: Vec<Arc<Volume>>) -> Self {
        let mut by_name: HashMap<_, _> =
            volumes.into_iter().map(|volume| (volume.name.clone(), volume)).collect();
        Self(
            claims
                .into_iter()
                .filter_map(|claim| {
                    Some(((claim.namespace, claim.name), by_name.remove(&claim.volume?)?))
                })
                .collect(),
        )
    }

    /// `None` for each that the input lacks.
    pub(crate) fn of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Option<&'a Volume>> {
        pod.volume_claims
            .iter()
            .map(|claim| self.0.get(&(pod.namespace.clone(), claim.clone())).map(Arc::as_ref))
    }
}
