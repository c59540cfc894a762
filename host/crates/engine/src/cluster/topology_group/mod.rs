//! Which pods count for which other pods' affinity, anti-affinity and spread.
//!
//! As in Karpenter, a topology group is a count of some pods in each domain of one topology key.
//! Each such constraint of a pod becomes a [`Rule`] on one group. This module says only who counts
//! in a group and whom it binds. The scheduler keeps the counts, since they change as pods move.

mod builder;

use std::sync::Arc;

use index_vec::IndexVec;

use super::{Node, Placement, PodGroupIndex, Selector, Template, Text, on_key};
use crate::karpenter::labels::HOSTNAME;

index_vec::define_index_type! {
    /// An index into [`TopologyGroups::all`].
    pub(crate) struct TopologyGroupIndex = usize;
}

/// The distinct counts that the pods' constraints call for.
#[derive(Debug, Default)]
pub(crate) struct TopologyGroups {
    pub(crate) all: IndexVec<TopologyGroupIndex, TopologyGroup>,
    pub(crate) topology_keys: Vec<Text>,
    pub(crate) scopes: Vec<Scope>,
    /// The number of distinct combinations of tolerations, node selector and node affinity.
    pub(crate) admissions: usize,
    of_pod_group: IndexVec<PodGroupIndex, PodGroupRules>,
    /// For each topology group, the pod groups that count in it.
    members: IndexVec<TopologyGroupIndex, Vec<PodGroupIndex>>,
}

/// A count of some pods in each domain of a topology key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TopologyGroup {
    /// The index of the key in [`TopologyGroups::topology_keys`].
    pub(crate) key: usize,
    /// The index of the group's scope in [`TopologyGroups::scopes`]. Without one, every node counts.
    pub(crate) scope: Option<usize>,
}

/// The nodes that count for a spread constraint.
#[derive(Debug)]
pub(crate) struct Scope {
    placement: Arc<Placement>,
    /// A node must have all of these labels.
    keys: Vec<Text>,
    honours_affinity: bool,
    honours_taints: bool,
}

/// What the pods of one pod group have to do with the topology groups.
#[derive(Debug, Default)]
pub(crate) struct PodGroupRules {
    /// The topology groups in which these pods count.
    pub(crate) counted_in: Vec<TopologyGroupIndex>,
    /// The hard rules that bind these pods, each with its topology group.
    pub(crate) rules: Vec<(TopologyGroupIndex, Rule)>,
    /// The soft rules, each after the index of its preference in [`Placement::preferences`].
    pub(crate) soft_rules: Vec<(usize, (TopologyGroupIndex, Rule))>,
    /// Pods with the same number here are admitted by the same nodes.
    pub(crate) admission: usize,
}

/// What a topology group means for where a pod may go.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rule {
    /// Anti-affinity: the pod must go to a domain that has none of the group's pods.
    Avoid,
    /// Affinity: the pod must go to a domain that has some of the group's pods.
    Join { counts_itself: bool },
    /// Spread: the pod's domain must stay within `max_skew` of the emptiest.
    Spread { max_skew: i64, min_domains: usize, counts_itself: bool },
}

impl TopologyGroups {
    /// The pod groups that count in a topology group.
    pub(crate) fn members(&self, group_index: TopologyGroupIndex) -> &[PodGroupIndex] {
        &self.members[group_index]
    }

    /// Whether each node is a domain of its own in a topology group.
    pub(crate) fn is_per_node(&self, group_index: TopologyGroupIndex) -> bool {
        &*self.topology_keys[self.all[group_index].key] == HOSTNAME
    }

    pub(crate) fn rules_of(&self, pod_group: PodGroupIndex) -> &PodGroupRules {
        &self.of_pod_group[pod_group]
    }
}

impl Scope {
    /// Whether Karpenter counts a domain in which a pool could launch a node. It judges the pod's
    /// node selector and node affinity by this one label alone.
    pub(crate) fn counts(&self, pool: &Template, key: &str, value: &str) -> bool {
        let Placement { node_selector, node_affinity, .. } = &*self.placement;
        let allows = |selector: &Selector| {
            on_key(selector.0.iter(), key).all(|requirement| requirement.accepts(Some(value)))
        };
        allows(node_selector)
            && node_affinity
                .as_ref()
                .is_none_or(|terms| terms.iter().any(|term| allows(&term.labels)))
            && (!self.honours_taints || self.placement.tolerates_all(&pool.taints))
    }

    /// Whether an existing node, and so the pods on it, count.
    pub(crate) fn has(&self, node: &Node) -> bool {
        let placement = &self.placement;
        node.object.is_some()
            && self.keys.iter().all(|key| node.label(key).is_some())
            && (!self.honours_affinity || placement.selects(node.name(), &node.labels))
            && (!self.honours_taints || placement.tolerates_all(node.taints()))
    }
}
