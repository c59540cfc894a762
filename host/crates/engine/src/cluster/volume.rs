//! Persistent volumes, as far as they tie a pod to some nodes.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Labels, NodeTerm, Pod, Requirement, Selector, Text};
use crate::karpenter::labels::HOSTNAME;

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct VolumeClaim {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    /// The name of the claim's volume, or `None` if the claim is not bound or is being deleted.
    pub(crate) volume: Option<Text>,
    /// Whether pods on several nodes may mount it at once.
    pub(crate) is_shared: bool,
}

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Volume {
    pub(crate) name: Text,
    /// A node must match one of these terms.
    pub(crate) node_affinity: Option<Vec<NodeTerm>>,
    /// The requirements that follow from the volume's zone and region labels.
    pub(crate) zones: Selector,
    /// Whether the volume is `local` or `hostPath`. Karpenter ignores the hostname that such a
    /// volume requires.
    pub(crate) is_local: bool,
}

impl Volume {
    /// Whether a node can use the volume. The scheduler matches a volume against the node's labels,
    /// and not against its name.
    pub(crate) fn reaches(&self, labels: &Labels) -> bool {
        let matches = |terms: &Vec<NodeTerm>| {
            terms.iter().any(|term| term.name.is_empty() && term.matches("", labels))
        };
        self.zones.matches(labels) && self.node_affinity.as_ref().is_none_or(matches)
    }

    /// The sets of requirements of which a new node must meet one.
    pub(crate) fn alternatives(&self) -> Vec<Vec<&Requirement>> {
        let Some(terms) = &self.node_affinity else {
            return vec![self.zones.0.iter().collect()];
        };
        let counts = |requirement: &&Requirement| !(self.is_local && &*requirement.key == HOSTNAME);
        terms
            .iter()
            .map(|term| self.zones.0.iter().chain(&term.labels.0).filter(counts).collect())
            .collect()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Volumes {
    /// The bound volumes, by the namespace and the name of their claims.
    by_claim: HashMap<(Text, Text), Arc<Volume>>,
    /// The claims, by namespace and name.
    claims: Vec<VolumeClaim>,
}

impl Volumes {
    pub(crate) fn new(claims: Vec<VolumeClaim>, volumes: Vec<Arc<Volume>>) -> Self {
        let mut by_name: HashMap<_, _> =
            volumes.into_iter().map(|volume| (volume.name.clone(), volume)).collect();
        let mut by_claim = HashMap::default();
        for claim in &claims {
            if let Some(volume) = claim.volume.as_ref().and_then(|name| by_name.remove(name)) {
                by_claim.insert((claim.namespace.clone(), claim.name.clone()), volume);
            }
        }
        Self { by_claim, claims }
    }

    pub(crate) fn claim(&self, namespace: &str, name: &str) -> Option<&VolumeClaim> {
        let found = self
            .claims
            .binary_search_by(|claim| (&*claim.namespace, &*claim.name).cmp(&(namespace, name)));
        Some(&self.claims[found.ok()?])
    }

    /// The volume of each of a pod's claims, or `None` for one that the input lacks.
    pub(crate) fn of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Option<&'a Volume>> {
        pod.volume_claims.iter().map(|claim| {
            self.by_claim.get(&(pod.namespace.clone(), claim.clone())).map(Arc::as_ref)
        })
    }
}
