//! The pods that are bound to another node, and are not ready there yet.
//!
//! A pod is bound early, so that the same capacity is not given away twice. It is ready only once
//! its predecessor has been evicted or, in a StatefulSet, has ended.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::machines;
use crate::cluster::{Cluster, Pod, Text};
use crate::time::Time;

/// A pod's namespace and name.
pub(super) type PodKey = (Text, Text);

pub(super) fn key_of(pod: &Pod) -> PodKey {
    (pod.namespace.clone(), pod.name.clone())
}

#[derive(Default)]
pub(super) struct Starting {
    /// When the successor of each pod of a leaving node will be ready.
    expected: HashMap<PodKey, Time>,
    /// The pods that have arrived, each with the time at which it will be ready.
    arrived: HashMap<PodKey, Time>,
    /// The nodes of the arrived pods, by the time at which those will be ready.
    nodes: BTreeMap<Time, HashSet<Text>>,
}

impl Starting {
    pub(super) fn expect(&mut self, successors: Vec<(PodKey, Time)>) {
        self.expected.extend(successors);
    }

    /// Returns the pod's successor, as it is on arrival at this node.
    pub(super) fn arrive(&mut self, mut pod: Pod, node: &Text, now: Time) -> Pod {
        let key = key_of(&pod);
        // A pod that has to move on before it was ready is not broken.
        if self.arrived.remove(&key).is_some() {
            pod.ready = Some(true);
        }
        let ready_at = self.expected.remove(&key).unwrap_or(now);
        let mut pod = machines::restarted(pod, now);
        if pod.is_ready() && ready_at > now {
            // `unready_since` stays unset, since this wait is no trouble of the new node.
            pod.ready = None;
            self.arrived.insert(key, ready_at);
            self.nodes.entry(ready_at).or_default().insert(node.clone());
        }
        pod
    }

    pub(super) fn next_ready(&self) -> Option<Time> {
        Some(*self.nodes.first_key_value()?.0)
    }

    /// Makes the pods ready that are due.
    pub(super) fn advance_to(&mut self, cluster: &mut Cluster, now: Time) {
        let due = self.nodes.extract_if(..=now, |_, _| true).flat_map(|(_, nodes)| nodes);
        let node_indexes = Vec::from_iter(due.filter_map(|name| Some(cluster.node(&name)?.index)));
        if node_indexes.is_empty() {
            return;
        }
        cluster.edit_pods(|nodes| {
            for node_index in node_indexes {
                let is_due =
                    |pod: &mut Pod| self.arrived.get(&key_of(pod)).is_some_and(|time| *time <= now);
                let mut pods = nodes[node_index].take_pods(is_due);
                for pod in &mut pods {
                    self.arrived.remove(&key_of(pod));
                    pod.ready = Some(true);
                }
                nodes[node_index].add_pods(pods);
            }
        });
    }
}
