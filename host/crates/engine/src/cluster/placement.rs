//! What decides where a pod may run, apart from its requests.

use super::labels::compare_numbers;
use super::{Labels, Requirement, Selector, Text};

/// The key of the taint that Karpenter puts on a node that it is about to drain.
#[doc(hidden)]
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";

/// A pod's scheduling constraints. The replicas of a workload share one value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Placement {
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) node_selector: Selector,
    /// Required node affinity: one of the terms must match.
    pub(crate) node_affinity: Option<Vec<NodeTerm>>,
    /// Required anti-affinity, which also keeps other pods away from this one.
    pub(crate) anti_affinity: Vec<PodTerm>,
    pub(crate) affinity: Vec<PodTerm>,
    /// The topology spread constraints that are `DoNotSchedule`.
    pub(crate) spread: Vec<Spread>,
    /// The soft constraints, in the order in which Karpenter gives them up.
    pub(crate) preferences: Vec<Preference>,
    pub(crate) host_ports: Vec<HostPort>,
    /// Whether one of the pod's containers names a resource claim.
    pub(crate) uses_resource_claim: bool,
    /// The first of the pod's hard constraints that the scheduler does not model. A resource claim
    /// comes before the others.
    pub(crate) unchecked: Option<Constraint>,
}

/// A soft constraint. Karpenter tries it as a hard one, also on a new node, before it gives it up.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Preference {
    /// A term of a required node affinity, other than the last. Karpenter tries the terms one by
    /// one.
    RequiredTerm(NodeTerm),
    Affinity(PodTerm),
    AntiAffinity(PodTerm),
    Node(NodeTerm),
    Spread(Spread),
}

/// Names the preference as a pod's spec does.
impl std::fmt::Display for Preference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::RequiredTerm(_) => f.write_str("first term of required node affinity"),
            Self::Affinity(term) => write!(f, "preferred pod affinity by {}", term.topology_key),
            Self::AntiAffinity(term) => {
                write!(f, "preferred pod anti-affinity by {}", term.topology_key)
            }
            Self::Node(_) => f.write_str("preferred node affinity"),
            Self::Spread(spread) => {
                write!(f, "ScheduleAnyway spread over {}", spread.term.topology_key)
            }
        }
    }
}

/// A hard scheduling constraint that the scheduler does not model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// Required affinity to pods in the namespaces that a selector picks.
    PodAffinity,
    /// An ephemeral volume, or a claim whose bound volume is not in the input.
    VolumeClaim,
    /// A claim on a device, through dynamic resource allocation.
    ResourceClaim,
}

impl Placement {
    pub(crate) fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(key, value, effect))
    }

    /// Whether taints, the node selector and node affinity let the pod onto a node.
    pub(crate) fn admits(&self, name: &str, labels: &Labels, taints: &[Taint]) -> bool {
        self.tolerates_all(taints) && self.selects(name, labels)
    }

    pub(crate) fn tolerates_all(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| {
            taint.effect == Effect::PreferNoSchedule
                || self.tolerates(&taint.key, &taint.value, taint.effect)
        })
    }

    /// The terms that a node must match while these preferences stand: one of the required ones,
    /// and the heaviest of the preferred.
    pub(crate) fn node_terms<'a>(
        &'a self,
        preferences: &'a [Preference],
    ) -> impl Iterator<Item = &'a NodeTerm> + Clone {
        let required = match preferences.first() {
            Some(Preference::RequiredTerm(term)) => Some(term),
            _ => self.node_affinity.as_ref().and_then(|terms| terms.last()),
        };
        required.into_iter().chain(preferences.iter().find_map(|preference| match preference {
            Preference::Node(term) => Some(term),
            _ => None,
        }))
    }

    /// The first of these taints that keeps the pod off a node.
    pub(crate) fn untolerated<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints.iter().find(|taint| !self.tolerates_all(std::slice::from_ref(taint)))
    }

    /// Whether the node selector and the required node affinity allow a node.
    pub(crate) fn selects(&self, name: &str, labels: &Labels) -> bool {
        self.node_selector.matches(labels)
            && (self.node_affinity.as_ref())
                .is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub(crate) term: PodTerm,
    pub(crate) max_skew: i64,
    pub(crate) min_domains: usize,
    /// Whether only the nodes that the pod selects count as domains.
    pub(crate) honours_affinity: bool,
    /// Whether only the nodes whose taints the pod tolerates count as domains.
    pub(crate) honours_taints: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    /// `None` stands for every address.
    pub(crate) address: Option<Text>,
    pub(crate) protocol: Text,
    pub(crate) port: i64,
}

impl HostPort {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && self
                .address
                .as_ref()
                .zip(other.address.as_ref())
                .is_none_or(|(own, others)| own == others)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeTerm {
    pub(crate) labels: Selector,
    /// The requirements of `matchFields`, whose only key is `metadata.name`.
    pub(crate) name: Vec<Requirement>,
}

impl NodeTerm {
    /// Unlike an empty label selector, an empty term matches nothing.
    pub(crate) fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.matches(labels)
            && self.name.iter().all(|requirement| requirement.accepts(Some(name)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct PodTerm {
    pub(crate) selector: Selector,
    /// `None` stands for a `namespaceSelector`. A dump has no Namespaces to match it against,
    /// so it counts as all of them.
    pub(crate) namespaces: Option<Vec<Text>>,
    pub(crate) topology_key: Text,
}

impl PodTerm {
    pub(crate) fn selects(&self, namespace: &Text, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
            && self.selector.matches(labels)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Taint {
    pub(crate) key: Text,
    pub(crate) value: Text,
    pub(crate) effect: Effect,
}

/// Writes the taint as kubectl does.
impl std::fmt::Display for Taint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Toleration {
    /// An empty key matches every key.
    pub(crate) key: Text,
    pub(crate) operator: TolerationOperator,
    pub(crate) value: Text,
    /// `None` matches every effect.
    pub(crate) effect: Option<Effect>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Deserialize)]
pub(crate) enum TolerationOperator {
    #[default]
    #[serde(alias = "")]
    Equal,
    Exists,
    Gt,
    Lt,
}

impl Toleration {
    fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        let ordering = || compare_numbers(value, &self.value);
        self.effect.is_none_or(|own| own == effect)
            && (self.key.is_empty() || &*self.key == key)
            && match self.operator {
                TolerationOperator::Equal => &*self.value == value,
                TolerationOperator::Exists => true,
                TolerationOperator::Gt => ordering().is_some_and(|ordering| ordering.is_gt()),
                TolerationOperator::Lt => ordering().is_some_and(|ordering| ordering.is_lt()),
            }
    }
}
