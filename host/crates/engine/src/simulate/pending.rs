//! The successors that stay pending until their predecessors are gone.
//!
//! kube-scheduler counts a terminating pod for anti-affinity. So a pod that may share its zone with
//! no other replica, and has no other zone, is in its own successor's way.

use foldhash::HashSet;

use super::starting::{PodKey, key_of};
use crate::cluster::preparation::TEMPLATE_HASH;
use crate::cluster::{Labels, Node, Pod};
use crate::karpenter::labels::HOSTNAME;
use crate::plan::NodePlan;
use crate::rules::{Scheduler, Situation, Task};

pub(super) struct PendingSuccessors<'a> {
    situation: &'a Situation,
    /// It is built at the first pod that repels its successor, which most clusters do not have.
    scheduler: Option<Scheduler<'a>>,
}

impl<'a> PendingSuccessors<'a> {
    pub(super) fn new(situation: &'a Situation) -> Self {
        Self { situation, scheduler: None }
    }

    /// Marks the steps whose successors cannot start first, on the nodes that are `wanted`.
    pub(super) fn mark_steps(&mut self, plans: &mut [NodePlan], wanted: fn(&Node) -> bool) {
        for (node, plan) in self.situation.cluster.nodes().iter().zip(plans) {
            let Some(preparation) = &mut plan.preparation else { continue };
            if !wanted(node) {
                continue;
            }
            for step in preparation.steps.iter_mut().filter(|step| step.is_taken()) {
                if let (Task::StartSuccessor { .. }, Some(pod_index)) = (&step.task, step.pod_index)
                    && let pod = &node.pods()[pod_index]
                    && !pod.placement.anti_affinity.is_empty()
                {
                    // The step takes this label from the old pod.
                    let labels = pod.labels.with(TEMPLATE_HASH, None);
                    step.is_kept_pending = self.is_in_the_way(node, pod, &labels);
                }
            }
        }
    }

    /// Returns the pods of these nodes that are in their successors' way while they terminate.
    pub(super) fn in_the_way(&mut self, nodes: impl Iterator<Item = &'a Node>) -> HashSet<PodKey> {
        let mut found = HashSet::default();
        for node in nodes {
            for pod in node.reschedulable_pods().filter(|pod| pod.is_active()) {
                if self.is_in_the_way(node, pod, &pod.labels) {
                    found.insert(key_of(pod));
                }
            }
        }
        found
    }

    fn is_in_the_way(&mut self, node: &'a Node, pod: &'a Pod, labels: &Labels) -> bool {
        // The successor goes to another node in any case.
        let mut terms = pod.placement.anti_affinity.iter();
        if !terms
            .any(|term| &*term.topology_key != HOSTNAME && term.selects(&pod.namespace, labels))
        {
            return false;
        }
        let scheduler = self.scheduler.get_or_insert_with(|| Scheduler::as_bound(self.situation));
        scheduler.keeps_its_successor_out(node, pod)
    }
}
