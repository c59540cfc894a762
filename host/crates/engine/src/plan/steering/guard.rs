//! The pods that Karpenter may not evict yet.
//!
//! Expiry and spot notices come without warning, so a labelled pod is guarded from its start. Once its
//! node is drained, it stays guarded only while it has a step left.

use crate::cluster::preparation::{ASK_FIRST, START_FIRST};
use crate::cluster::{Cluster, Pod};
use crate::plan::{Plan, Plugin};

/// Returns the pods as `namespace/name`. Those of leaving nodes come first, since they need it soonest.
pub(super) fn guarded_pods(cluster: &Cluster, plugins: &[&Plugin], whole: &Plan) -> Vec<String> {
    let (mut urgent, mut others) = (Vec::new(), Vec::new());
    for node in cluster.nodes().iter().filter(|node| node.is_managed()) {
        let plan = &whole.nodes[node.index];
        let has_step = |pod_index| {
            let mut steps = plan.preparation.iter().flat_map(|preparation| &preparation.steps);
            steps.any(|step| step.pod_index == Some(pod_index) && step.is_open())
        };
        for (pod_index, pod) in node.opted_in_pods() {
            let is_guarded = if node.deleted_at().is_some() {
                has_step(pod_index)
            } else {
                plugins
                    .iter()
                    .any(|plugin| may_take_a_step(plugin, pod) && plugin.applies_to(node, whole.at))
            };
            if is_guarded {
                let list = if node.is_leaving() || plan.verdict.is_picked() {
                    &mut urgent
                } else {
                    &mut others
                };
                list.push(pod.full_name());
            }
        }
    }
    urgent.append(&mut others);
    urgent
}

fn may_take_a_step(plugin: &Plugin, pod: &Pod) -> bool {
    let registration = &plugin.registration;
    registration.starts_successors && pod.opts_into(START_FIRST)
        || registration.asks_owners && pod.opts_into(ASK_FIRST)
}
