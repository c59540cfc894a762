//! Spares a loop over `node.pods` the pods that make no difference to it.
//!
//! Most of a loop's condition reads only what replicas have in common. That part is evaluated for one pod
//! of each class, and the loop gets only the pods that it has not ruled out. So the interpreter still
//! gives the result, and any error.

use std::sync::{Arc, Mutex};

use interpreter::Value;
use interpreter::common::ast::{Expr, IdedExpr, operators};
use interpreter::common::types::CelBool;
use mortise_sdk::Pod;

use crate::check::Reads;
use crate::expression::Call;
use crate::facts::locked;
use crate::memo::Memo;
use crate::objects::Object;
use crate::tree::{as_member, as_string, children, is_named};

pub struct PodFilter {
    /// The name of the loop's variable.
    pub pod: String,
    pub condition: IdedExpr,
    /// A pod for which the condition has this value is left out.
    pub idle: bool,
    /// What the condition reads of a pod, as the host names it.
    pub parts: Vec<String>,
    /// What it reads besides.
    pub reads: Reads,
    /// For each class by its number, whether its pods are left out.
    pub known: Mutex<Vec<Memo<bool>>>,
}

impl PodFilter {
    /// Returns the pods of the node that the loop has to see, in their order.
    pub fn pods(&self, call: Call<'_>) -> Vec<Arc<Pod>> {
        let (world, all_pods) = (call.world, &call.world.shared.all_pods);
        let (mut known, mut wanted) = (locked(&self.known), Vec::new());
        let (mut handles, mut context) = (None, None);
        let mut pod_at = |index: usize| -> Arc<Pod> {
            let all = handles.get_or_insert_with(|| {
                Vec::from_iter(call.node.pods(all_pods).into_iter().map(Arc::new))
            });
            all[index].clone()
        };
        for (pod_index, class) in
            call.node.pod_classes(all_pods, &self.parts).into_iter().enumerate()
        {
            // The loop may end at a pod that it sees, and then reads no fact for a later one.
            if self.reads.fact && !wanted.is_empty() {
                wanted.push(pod_at(pod_index));
                continue;
            }
            let class = class as usize;
            if known.len() <= class {
                known.resize_with(class + 1, Memo::default);
            }
            let is_left_out = known[class].get_or_find(world, self.reads, || {
                let context =
                    context.get_or_insert_with(|| call.context(call.variables(), self.reads));
                let mut scope = context.new_inner_scope();
                scope.add_variable_as_val(&self.pod, world.lazy(Object::Pod(pod_at(pod_index))));
                let value = Value::resolve_val(&self.condition, &scope);
                value.is_ok_and(|value| {
                    value.as_ref().downcast_ref::<CelBool>().map(CelBool::inner) == Some(&self.idle)
                })
            });
            if !is_left_out {
                wanted.push(pod_at(pod_index));
            }
        }
        wanted
    }
}

/// Adds to `parts` what a tree reads of the variable `pod`. Returns false if that is more than the host's
/// classes tell apart.
pub fn add_parts(tree: &mut IdedExpr, pod: &str, parts: &mut Vec<String>) -> bool {
    if let Some(part) = part_read(tree, pod) {
        if !parts.contains(&part) {
            parts.push(part);
        }
        return true;
    }
    !is_named(tree, pod)
        && children(&mut tree.expr).into_iter().all(|child| add_parts(child, pod, parts))
}

/// Names the part of `pod` that a tree such as `pod.ready` or `"app" in pod.labels` stands for.
fn part_read(tree: &mut IdedExpr, pod: &str) -> Option<String> {
    let (operand, key) = match &mut tree.expr {
        Expr::Call(call) if call.func_name == operators::IN => {
            let key = as_string(&call.args[0])?;
            (&mut call.args[1], key)
        }
        _ => as_member(&mut tree.expr)?,
    };
    if is_named(operand, pod) {
        return match &*key {
            "namespace" | "owner" | "workload" | "priority" => Some(key),
            "ready" | "active" | "reschedulable" => Some(format!("is-{key}")),
            _ => None,
        };
    }
    let Expr::Select(map) = &operand.expr else { return None };
    let kind = match &*map.field {
        _ if map.test || !is_named(&map.operand, pod) => return None,
        "labels" => "label",
        "annotations" => "annotation",
        "requests" => "requested",
        _ => return None,
    };
    Some(format!("{kind}:{key}"))
}
