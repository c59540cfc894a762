//! A summary of a node's pods, which spares every plan from going through them all.

use std::cmp::Reverse;

use super::pod::{DELETION_COST, DISRUPTION_COST};
use super::{Pod, PodGroupIndex, Resources, Text};

#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Load {
    /// The sum of the requests of the pods that have not finished.
    pub(crate) requested: Resources,
    /// The CPU request and the index of each reschedulable pod, the largest first.
    pub reschedulable: Vec<(i64, usize)>,
    /// The index of each DaemonSet pod that has not finished.
    pub(crate) daemons: Vec<usize>,
    /// The index of each active pod that mortise may write to.
    pub(super) opted_in: Vec<usize>,
    /// The requests of the largest reschedulable pod.
    pub(crate) largest: Resources,
    /// What it costs to evict the reschedulable pods. It is `None` if one of them has a cost
    /// annotation, because the sum then depends on Karpenter's release.
    pub(crate) eviction_cost: Option<f64>,
    /// The pod group of each pod.
    pub pod_groups: Vec<PodGroupIndex>,
    /// The pod group of each pod that is active and ready.
    pub(super) ready_pod_groups: Vec<PodGroupIndex>,
    pub(crate) has_inactive_pod: bool,
    /// The distinct keys of the pods' annotations.
    annotation_keys: Vec<Text>,
    /// The distinct kinds of the pods' owners.
    owner_kinds: Vec<Text>,
    /// Whether one of the pods runs Karpenter.
    pub(super) has_karpenter: bool,
    /// Whether a pod has a volume claim, or a constraint that the scheduler does not model.
    pub(crate) may_be_unchecked: bool,
}

impl Load {
    pub(super) fn of(pods: &[Pod]) -> Self {
        let pod_groups = pods.iter().map(|pod| pod.pod_group).collect();
        let ready = pods.iter().filter(|pod| pod.is_active() && pod.is_ready());
        let ready_pod_groups = ready.map(|pod| pod.pod_group).collect();
        let mut load =
            Self { pod_groups, ready_pod_groups, eviction_cost: Some(0.0), ..Self::default() };
        for (pod_index, pod) in pods.iter().enumerate() {
            if !pod.is_finished {
                load.requested.add(&pod.requests);
                if pod.is_daemon() {
                    load.daemons.push(pod_index);
                }
            }
            if pod.is_reschedulable() {
                load.reschedulable.push((pod.requests.cpu, pod_index));
                if pod.annotation(DELETION_COST).or(pod.annotation(DISRUPTION_COST)).is_some() {
                    load.eviction_cost = None;
                } else if let Some(cost) = &mut load.eviction_cost {
                    *cost += pod.cost_with(0.0).max(0.0);
                }
            }
            if pod.opted_in.is_some() && pod.is_active() {
                load.opted_in.push(pod_index);
            }
            load.has_karpenter |= pod.replica.is_some();
            load.has_inactive_pod |= !pod.is_active();
            for key in pod.annotations.keys() {
                push_if_new(&mut load.annotation_keys, key);
            }
            if let Some(owner) = pod.owner() {
                push_if_new(&mut load.owner_kinds, &owner.kind);
            }
            load.may_be_unchecked |=
                pod.placement.unchecked.is_some() || !pod.volume_claims.is_empty();
        }
        load.reschedulable.sort_by_key(|(_, pod_index)| pods[*pod_index].size_order());
        if let Some((_, pod_index)) = load.reschedulable.first() {
            load.largest = pods[*pod_index].requests.clone();
        }
        load
    }

    /// Whether every pod is active and ready.
    pub(crate) fn are_all_ready(&self) -> bool {
        self.ready_pod_groups.len() == self.pod_groups.len()
    }

    /// Whether any of the pods has this annotation, with any value.
    pub fn has_annotation(&self, key: &str) -> bool {
        self.annotation_keys.iter().any(|known| **known == *key)
    }

    pub fn has_owner_of_kind(&self, kind: &Text) -> bool {
        self.owner_kinds.contains(kind)
    }
}

fn push_if_new(texts: &mut Vec<Text>, text: &Text) {
    if !texts.contains(text) {
        texts.push(text.clone());
    }
}

impl Pod {
    /// A sort key that puts the largest pod first, and then the oldest, as Karpenter schedules
    /// them.
    pub(crate) fn size_order(&self) -> (Reverse<(i64, i64)>, u32) {
        (Reverse((self.requests.cpu, self.requests.memory)), self.created_at)
    }
}
