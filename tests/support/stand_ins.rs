//! Small stand-ins for the kubelet and for Karpenter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::api::*;
use super::site::HOLD;
use super::{Node, Object, Repeating, Value, json, node, pool};

const HASH: &str = "karpenter.sh/nodepool-hash";

/// A pod with this annotation takes so many seconds to be ready.
pub const READY_AFTER: &str = "example.com/ready-after";
/// A pod with this annotation succeeds after so many seconds.
pub const RUNS_FOR: &str = "example.com/runs-for";

/// Makes Nodes ready, starts the pods that are bound, and ends those that are deleted.
pub fn kubelet(api: &Api) -> Repeating {
    // Lists in a loop would leave the server little time for anything else.
    let (api, (sender, changes)) = (api.clone(), std::sync::mpsc::channel());
    let watches = [NODES, PODS].map(|path| {
        let sender = sender.clone();
        api.watch(path, move |change, object| {
            (!["DELETED", "RESET"].contains(&change)).then(|| sender.send(object.clone()));
        })
    });
    let (mut later, mut addresses) = (Vec::<(Instant, String, Value)>::new(), 0u16);
    Repeating::start(move || {
        let _ = &watches;
        for (_, path, mut status) in later.extract_if(.., |(time, ..)| *time <= Instant::now()) {
            status["conditions"][0]["lastTransitionTime"] = now().into();
            api.call("PATCH", &path, &json!({"status": status})).ok();
        }
        let ready = json!({"type": "Ready", "status": "True", "reason": "Started", "lastTransitionTime": now()});
        let (nodes, pods): (Vec<_>, Vec<_>) =
            changes.try_iter().partition(|object| object["kind"] == "Node");
        for node in nodes.iter().filter(|node| node["status"]["conditions"].is_null()) {
            api.call(
                "PATCH",
                &format!("{NODES}/{}/status", name(node)),
                &json!({"status": {"conditions": [ready]}}),
            )
            .ok();
        }
        for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}",
                pod["metadata"]["namespace"].as_str().unwrap(),
                name(pod)
            );
            if is_deleted(pod) {
                api.call("DELETE", &path, &json!({"gracePeriodSeconds": 0})).ok();
            } else if pod["status"]["phase"] == "Pending" {
                let mut status =
                    json!({"phase": "Running", "startTime": now(), "conditions": [ready]});
                let unready =
                    json!([{"type": "Ready", "status": "False", "lastTransitionTime": now()}]);
                let time = |key| {
                    Some(
                        Instant::now()
                            + Duration::from_secs(annotation(pod, key)?.parse().unwrap()),
                    )
                };
                if let Some(time) = time(READY_AFTER) {
                    addresses += 1;
                    later.push((time, format!("{path}/status"), json!({"conditions": [ready]})));
                    (status["conditions"], status["podIP"]) =
                        (unready, format!("10.1.{}.{}", addresses / 256, addresses % 256).into());
                } else if let Some(time) = time(RUNS_FOR) {
                    later.push((
                        time,
                        format!("{path}/status"),
                        json!({"phase": "Succeeded", "conditions": unready}),
                    ));
                }
                api.call("PATCH", &format!("{path}/status"), &json!({"status": status})).ok();
            }
        }
    })
}

/// Karpenter's reactions to the levers. It follows the hash, and while `is_taking` it replaces
/// drifted nodes that have no hold, within the pool's plain budgets, unless the gate refuses that.
pub fn karpenter(api: &Api, is_taking: &Arc<AtomicBool>) -> Repeating {
    let (api, is_taking) = (api.clone(), is_taking.clone());
    Repeating::start(move || {
        // The pool and the Nodes are read last, so that a gate or a hold is never older than a drift.
        let (claims, nodes, pools) = (api.list(CLAIMS), api.list(NODES), api.list(POOLS));
        let Some(pool) = pools.first() else { return };
        let budgets = pool["spec"]["disruption"]["budgets"].as_array().unwrap().iter();
        let binding = budgets.filter(|budget| {
            budget["reasons"].as_array().is_none_or(|all| all.contains(&json!("Drifted")))
        });
        let allowed = binding
            .map(|budget| budget["nodes"].as_str().unwrap().parse().unwrap())
            .min()
            .unwrap_or(usize::MAX);
        let mut room =
            allowed.saturating_sub(claims.iter().filter(|claim| is_under_way(claim)).count());
        for claim in &claims {
            let node = nodes
                .iter()
                .find(|node| node["spec"]["providerID"] == claim["status"]["providerID"]);
            if has_condition(claim, "DisruptionReason") {
                replace(&api, claim, pool);
            } else if has_condition(claim, "Drifted")
                != (annotation(claim, HASH) != annotation(pool, HASH))
            {
                set_condition(
                    &api,
                    claim,
                    "Drifted",
                    (!has_condition(claim, "Drifted")).then_some("NodePoolDrifted"),
                );
            } else if has_condition(claim, "Drifted")
                && room > 0
                && is_taking.load(Ordering::SeqCst)
                && node.is_some_and(|node| annotation(node, HOLD) != Some("true"))
            {
                room -=
                    usize::from(set_condition(&api, claim, "DisruptionReason", Some("Drifted")));
            }
        }
    })
}

fn is_under_way(claim: &Value) -> bool {
    has_condition(claim, "DisruptionReason") && !has_condition(claim, "InstanceTerminating")
}

/// Says whether the server took it.
fn set_condition(api: &Api, claim: &Value, kind: &str, reason: Option<&str>) -> bool {
    let mut conditions = claim["status"]["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != kind);
    conditions.extend(reason.map(|reason| json!({"type": kind, "status": "True", "reason": reason, "message": reason, "lastTransitionTime": now()})));
    let patch = json!({"metadata": {"resourceVersion": claim["metadata"]["resourceVersion"]}, "status": {"conditions": conditions}});
    api.call("PATCH", &format!("{CLAIMS}/{}/status", name(claim)), &patch).is_ok()
}

/// The successor of `a` is `a-r`.
fn replace(api: &Api, claim: &Value, pool: &Value) {
    let old = name(claim).trim_start_matches("claim-");
    if !has_condition(claim, "InstanceTerminating") {
        let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
        api.call("PATCH", &format!("{NODES}/{old}"), &json!({"spec": {"taints": taints}})).ok();
        if create(api, live_node(&format!("{old}-r")).hashed(annotation(pool, HASH).unwrap())) {
            set_condition(api, claim, "InstanceTerminating", Some("InstanceTerminating"));
        }
        return;
    }
    let is_gone = |path: String| {
        api.call("DELETE", &path, &Value::Null).map_or_else(|error| code(&error) == 404, |_| true)
    };
    if is_gone(format!("{NODES}/{old}")) {
        is_gone(format!("{CLAIMS}/{}", name(claim)));
    }
}

fn code(error: &kube::Error) -> u16 {
    if let kube::Error::Api(status) = error { status.code } else { 0 }
}

/// What the AWS provider's leader publishes, for types with their CPUs, GiB and price on demand in two zones.
///
/// Its metrics controller also gives every zone a reserved offering that costs 0 and is not available.
pub fn aws_metrics(types: &[(&str, u32, u32, f64)]) -> String {
    let mut gauges = std::collections::BTreeMap::<&str, Vec<String>>::new();
    for (name, cpus, gib, price) in types {
        let mut set = |gauge, labels: String, value: f64| {
            gauges.entry(gauge).or_default().push(format!("{{{labels}}} {value:e}"));
        };
        set("cpu_cores", format!("instance_type={name:?}"), f64::from(*cpus));
        set("memory_bytes", format!("instance_type={name:?}"), f64::from(*gib) * 2f64.powi(30));
        for (bought_as, price) in [("on-demand", *price), ("reserved", 0.0), ("spot", price / 2.0)]
        {
            for zone in ["a", "b"] {
                let labels =
                    format!("capacity_type={bought_as:?},instance_type={name:?},zone={zone:?}");
                set("offering_available", labels.clone(), f64::from(u8::from(price > 0.0)));
                set("offering_price_estimate", labels, price);
            }
        }
    }
    let mut page = String::from("# TYPE go_goroutines gauge\ngo_goroutines 412\n");
    for (gauge, samples) in gauges {
        let name = format!("karpenter_cloudprovider_instance_type_{gauge}");
        page += &format!("# HELP {name} A gauge.\n# TYPE {name} gauge\n");
        page.extend(samples.iter().map(|sample| format!("{name}{sample}\n")));
    }
    page + "karpenter_cluster_state_synced 1\n"
}

/// With no pod, and the hash of [`live_pool`].
pub fn live_node(name: &str) -> Node {
    node(name).pods([]).hashed("1")
}

/// It has drifted as soon as Karpenter looks.
pub fn outdated_node(name: &str) -> Node {
    live_node(name).hashed("0")
}

/// It never consolidates, so its nodes need no pods.
pub fn live_pool() -> Object {
    pool("general").consolidate_after("Never").hashed("1")
}

/// Says whether all of it exists now.
pub fn create(api: &Api, node: Node) -> bool {
    Vec::from(node).iter().all(|object| {
        let path = if object["kind"] == "Node" { NODES } else { CLAIMS };
        api.call("POST", path, object).map_or_else(|error| code(&error) == 409, |_| true)
            && api
                .call(
                    "PATCH",
                    &format!("{path}/{}/status", name(object)),
                    &json!({"status": object["status"]}),
                )
                .is_ok()
    })
}
