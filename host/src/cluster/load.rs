//! What every plan asks of a node's pods, which would otherwise have to go through them all.

use std::cmp::Reverse;

use super::pod::{DELETION_COST, DISRUPTION_COST};
use super::{Pod, Resources, Text};

#[derive(Debug, Clone, Default)]
pub(crate) struct Load {
    /// By those that are not finished.
    pub(crate) requested: Resources,
    /// The CPU and the place of each that is reschedulable, the largest first.
    pub(crate) reschedulable: Vec<(i64, usize)>,
    /// The place of each pod of a DaemonSet that has not finished.
    pub(crate) daemons: Vec<usize>,
    /// What the first reschedulable pod requests.
    pub(crate) largest: Resources,
    /// What it costs to move them. `None` where one has an annotation that not every Karpenter reads.
    pub(crate) eviction_cost: Option<f64>,
    /// The pod group of each pod.
    pub(crate) pod_groups: Vec<u32>,
    /// The same for those that are active and ready.
    pub(super) ready_pod_groups: Vec<u32>,
    pub(crate) has_inactive_pod: bool,
    /// Each once, like the next.
    annotation_keys: Vec<Text>,
    owner_kinds: Vec<Text>,
    /// Whether one of them runs Karpenter.
    pub(super) has_karpenter: bool,
    /// Whether a pod has a claim, or a constraint that the scheduler does not model.
    pub(crate) may_be_unchecked: bool,
}

impl Load {
    pub(super) fn of(pods: &[Pod]) -> Self {
        let pod_groups = pods.iter().map(|pod| pod.pod_group).collect();
        let ready = pods.iter().filter(|pod| pod.is_active() && pod.is_ready());
        let ready_pod_groups = ready.map(|pod| pod.pod_group).collect();
        let mut load =
            Self { pod_groups, ready_pod_groups, eviction_cost: Some(0.0), ..Self::default() };
        for (place, pod) in pods.iter().enumerate() {
            if !pod.is_finished {
                load.requested.add(&pod.requests);
                if pod.is_daemon() {
                    load.daemons.push(place);
                }
            }
            if pod.is_reschedulable() {
                load.reschedulable.push((pod.requests.cpu, place));
                let is_plain = [DELETION_COST, DISRUPTION_COST]
                    .iter()
                    .all(|key| pod.annotation(key).is_none());
                let cost = load.eviction_cost.filter(|_| is_plain);
                load.eviction_cost = cost.map(|cost| cost + pod.cost_with(0.0).max(0.0));
            }
            load.has_karpenter |= pod.replica.is_some();
            load.has_inactive_pod |= !pod.is_active();
            pod.annotations.keys().for_each(|key| add(&mut load.annotation_keys, key));
            pod.owner().into_iter().for_each(|owner| add(&mut load.owner_kinds, &owner.kind));
            load.may_be_unchecked |=
                pod.placement.unchecked.is_some() || !pod.volume_claims.is_empty();
        }
        load.reschedulable.sort_by_key(|(_, place)| pods[*place].size_order());
        if let Some((_, place)) = load.reschedulable.first() {
            load.largest = pods[*place].requests.clone();
        }
        load
    }

    /// Whether every pod is active and ready.
    pub(crate) fn are_all_ready(&self) -> bool {
        self.ready_pod_groups.len() == self.pod_groups.len()
    }

    /// Whether any of its pods has it, with any value.
    pub(crate) fn has_annotation(&self, key: &str) -> bool {
        self.annotation_keys.iter().any(|each| **each == *key)
    }

    pub(crate) fn has_owner_of_kind(&self, kind: &Text) -> bool {
        self.owner_kinds.contains(kind)
    }
}

fn add(texts: &mut Vec<Text>, text: &Text) {
    texts.extend((!texts.contains(text)).then(|| text.clone()));
}

impl Pod {
    /// The largest first, and then the oldest, as Karpenter schedules them.
    pub(crate) fn size_order(&self) -> (Reverse<(i64, i64)>, u32) {
        (Reverse((self.requests.cpu, self.requests.memory)), self.created_at)
    }
}
