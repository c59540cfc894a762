//! Expands a scenario's short nodes and pods into Kubernetes objects, which are then read as any
//! dump is.

use std::collections::{BTreeMap, BTreeSet};

use mortise_engine::cluster::preparation::TEMPLATE_HASH;
use mortise_engine::time::{Duration, Time, format_time};
use serde_json::{Value, json};

use super::spec::{
    BoolOr, DisruptionReason, DisruptionSpec, MergePatch, NodeSpec, Owner, Phase, PodSpec,
    Quantity, ScenarioSpec,
};
use crate::config::values::Scalar;
use crate::config::{Invalid, Within};

/// The label of the spare node, which takes the pods of underutilized nodes. Those pods select it.
const SPARE_LABEL: &str = "mortise/spare";
/// The hash of every Deployment's template.
const HASH: &str = "5d8f7c";

#[derive(Debug, thiserror::Error)]
#[error("an earlier {kind} is named {name:?} too")]
struct DuplicateName {
    kind: &'static str,
    name: String,
}

pub(super) fn expand(scenario: &ScenarioSpec) -> Result<Vec<Value>, Invalid> {
    let mut objects = Objects { now: scenario.at.value, ..Objects::default() };
    for (index, node) in scenario.nodes.iter().enumerate() {
        objects.add_node(node).within(index).within("nodes")?;
    }
    for disruption in &scenario.history {
        objects.add_disruption(disruption);
    }
    for (index, pod) in scenario.pending_pods.iter().enumerate() {
        objects.add_pod(pod, json!({})).within(index).within("pendingPods")?;
    }
    for (name, value) in scenario.facts.iter() {
        objects.add_fact(name, "value", value.clone());
    }
    for (name, error) in scenario.failed_facts.iter() {
        objects.add_fact(name, "error", json!(error.value));
    }
    objects.add_missing_pools(&scenario.objects);
    objects.add_missing_deployments(&scenario.objects);
    if objects.needs_spare_node {
        objects.list.push(json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": "(spare)", "labels": {SPARE_LABEL: "true"}},
            "status": {
                "allocatable": {"cpu": "1M", "memory": "1Ei", "pods": "1M"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }));
    }
    // A dump without any pod counts as partial, and no node in it as empty. No plugin sees this pod.
    objects.list.push(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "(done)"},
        "spec": {}, "status": {"phase": "Succeeded"},
    }));
    objects.list.extend(scenario.objects.iter().cloned());
    Ok(objects.list)
}

#[derive(Default)]
struct Objects {
    now: Time,
    list: Vec<Value>,
    /// The pools that the nodes and the history name.
    pools: BTreeSet<String>,
    /// The kind and the name of each node and pod so far.
    names: BTreeSet<(&'static str, String)>,
    needs_spare_node: bool,
    /// How many pods name each Deployment, by its namespace and name.
    deployments: BTreeMap<(String, String), u32>,
}

impl Objects {
    fn ago(&self, duration: Duration) -> String {
        format_time(self.now - duration)
    }

    fn add_patched(&mut self, mut object: Value, patch: Option<&MergePatch>) {
        if let Some(patch) = patch {
            json_patch::merge(&mut object, &json!(patch));
        }
        self.list.push(object);
    }

    fn reserve_name(&mut self, kind: &'static str, name: String) -> Result<(), Invalid> {
        if self.names.insert((kind, name.clone())) {
            return Ok(());
        }
        Err(Invalid::new(DuplicateName { kind, name }))
    }

    fn add_node(&mut self, node: &NodeSpec) -> Result<(), Invalid> {
        let name = &node.name.value;
        self.reserve_name("node", name.clone())?;
        self.pools.insert(node.pool.value.clone());
        let created = self.ago(node.age.value);
        let labels = labels_of(node);

        let mut allocatable = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
        for (resource, amount) in node.allocatable.iter() {
            allocatable[resource] = json!(amount.value.0);
        }
        let object = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {
                "name": name, "creationTimestamp": created,
                "labels": labels, "annotations": node.annotations,
            },
            "spec": {"providerID": name},
            "status": {"allocatable": allocatable, "conditions": self.node_conditions(node)},
        });
        self.add_patched(object, node.node.as_ref());

        let grace_period = node.termination_grace_period.as_ref();
        let grace_period = grace_period.map(|period| format!("{}s", period.value.num_seconds()));
        let claim = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
            "metadata": {"name": name, "creationTimestamp": created, "labels": labels},
            "spec": {"terminationGracePeriod": grace_period},
            "status": {"providerID": name, "conditions": self.claim_conditions(node)},
        });
        self.add_patched(claim, node.node_claim.as_ref());
        self.add_pods_of(node)
    }

    fn node_conditions(&self, node: &NodeSpec) -> Vec<Value> {
        let mut conditions = Vec::new();
        for given in &node.conditions {
            let status = match &given.status {
                Some(BoolOr::Bool(flag)) => flag.to_string(),
                Some(BoolOr::Text(status)) => status.value.0.into(),
                None => "True".into(),
            };
            let reason = given.reason.as_ref().map_or("", |reason| &reason.value);
            let since = self.ago(or_zero(given.lasted.as_ref()));
            conditions.push(condition(&given.kind.value, &status, reason, &since));
        }
        // The first condition of a type is the one that counts, so a scenario can override `Ready`.
        conditions.push(condition("Ready", "True", "", &self.ago(node.age.value)));
        conditions
    }

    fn claim_conditions(&self, node: &NodeSpec) -> Vec<Value> {
        let mut conditions = Vec::new();
        let drifted_for = match &node.drifted {
            None | Some(BoolOr::Bool(false)) => None,
            Some(BoolOr::Bool(true)) => Some(Duration::hours(1)),
            Some(BoolOr::Text(duration)) => Some(duration.value),
        };
        if let Some(duration) = drifted_for {
            conditions.push(condition("Drifted", "True", "NodePoolDrifted", &self.ago(duration)));
        }
        if let Some(leaving) = &node.leaving {
            let reason = leaving.reason.as_ref().map_or("Drifted", |reason| &reason.value);
            let since = self.ago(or_zero(leaving.lasted.as_ref()));
            conditions.push(condition("DisruptionReason", "True", reason, &since));
        }
        conditions
    }

    fn add_pods_of(&mut self, node: &NodeSpec) -> Result<(), Invalid> {
        let name = &node.name.value;
        // A pod that selects its own node fits nowhere else, so that node is never underutilized.
        let selector = if node.underutilized {
            self.needs_spare_node = true;
            json!({SPARE_LABEL: "true"})
        } else {
            json!({"kubernetes.io/hostname": name})
        };
        let spec = json!({"nodeName": name, "nodeSelector": selector});
        let Some(pods) = &node.pods else {
            self.list.push(json!({
                "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("on-{name}")},
                "spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]},
            }));
            return Ok(());
        };
        for (index, pod) in pods.iter().enumerate() {
            self.add_pod(pod, spec.clone()).within(index).within("pods")?;
        }
        Ok(())
    }

    /// `spec` has the keys that bind the pod to its node, if it has one.
    fn add_pod(&mut self, pod: &PodSpec, mut spec: Value) -> Result<(), Invalid> {
        let (name, namespace) = (&pod.name.value, &pod.namespace.value);
        self.reserve_name("pod", format!("{namespace}/{name}"))?;

        let request =
            |amount: Option<&Scalar<Quantity>>| json!(amount.map_or("0", |amount| &amount.value.0));
        let requests =
            json!({"cpu": request(pod.cpu.as_ref()), "memory": request(pod.memory.as_ref())});
        spec["containers"] = json!([{"name": "main", "resources": {"requests": requests}}]);
        spec["priority"] = pod.priority.as_ref().map_or(0, |priority| priority.value).into();
        for (key, value) in pod.spec.iter() {
            spec[key] = value.clone();
        }

        let is_bound = spec.get("nodeName").is_some();
        let phase = pod.phase.unwrap_or(if is_bound { Phase::Running } else { Phase::Pending });
        let is_ready = pod.ready.unwrap_or(phase == Phase::Running);
        let mut labels = json!(pod.labels);
        let owners = match pod.owner.as_ref().map(|owner| &owner.value) {
            Some(Owner { kind, name }) if kind == "Deployment" => {
                labels[TEMPLATE_HASH] = HASH.into();
                self.deployments
                    .entry((namespace.clone(), name.clone()))
                    .and_modify(|replicas| *replicas += 1)
                    .or_insert(1);
                Some([owner_reference(&Owner {
                    kind: "ReplicaSet".into(),
                    name: format!("{name}-{HASH}"),
                })])
            }
            owner => owner.map(|owner| [owner_reference(owner)]),
        };
        let object = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": name, "namespace": namespace, "ownerReferences": owners,
                "labels": labels, "annotations": pod.annotations,
            },
            "spec": spec,
            "status": {
                "phase": phase, "startTime": self.ago(pod.age.value),
                "conditions": [{"type": "Ready", "status": is_ready.to_string()}],
            },
        });
        self.add_patched(object, pod.pod.as_ref());
        Ok(())
    }

    /// Adds the Event that Karpenter leaves behind for a disruption.
    fn add_disruption(&mut self, disruption: &DisruptionSpec) {
        let pool = &disruption.pool.value;
        let claim = format!("{pool}-gone{}", self.list.len());
        let event_reason = match disruption.reason {
            DisruptionReason::Interrupted => "SpotInterrupted",
            _ => "DisruptionTerminating",
        };
        self.list.push(json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": claim},
            "involvedObject": {"kind": "NodeClaim", "name": claim},
            "reason": event_reason,
            "message": format!("Disrupting NodeClaim: {:?}", disruption.reason),
            "lastTimestamp": self.ago(disruption.ago.value),
        }));
        self.pools.insert(pool.clone());
    }

    /// Adds a frozen fact, whose `key` is `value` or `error`.
    fn add_fact(&mut self, name: &str, key: &str, content: Value) {
        self.list.push(json!({
            "apiVersion": "mortise/v1", "kind": "Fact", "metadata": {"name": name},
            "observedAt": self.now, key: content,
        }));
    }

    fn add_missing_deployments(&mut self, given: &[Value]) {
        for ((namespace, name), replicas) in &self.deployments {
            let is_this = |object: &Value| {
                let metadata = &object["metadata"];
                object["kind"] == "Deployment"
                    && metadata["name"] == *name
                    && metadata["namespace"].as_str().unwrap_or("default") == namespace
            };
            if !given.iter().any(is_this) {
                self.list.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": namespace}, "spec": {"replicas": replicas}}));
            }
        }
    }

    /// Adds a NodePool with no budget for each pool that is named, and is not among `given`.
    fn add_missing_pools(&mut self, given: &[Value]) {
        let policy = if self.needs_spare_node { "WhenEmptyOrUnderutilized" } else { "WhenEmpty" };
        for pool in &self.pools {
            let is_this_pool = |object: &Value| {
                object["kind"] == "NodePool" && object["metadata"]["name"] == *pool
            };
            if !given.iter().any(is_this_pool) {
                self.list.push(json!({
                    "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": pool},
                    "spec": {"disruption": {"budgets": [], "consolidationPolicy": policy}},
                }));
            }
        }
    }
}

fn labels_of(node: &NodeSpec) -> Value {
    let mut labels = json!({
        "karpenter.sh/nodepool": node.pool.value,
        "karpenter.sh/initialized": "true",
        "kubernetes.io/hostname": node.name.value,
    });
    if let Some(zone) = &node.zone {
        labels["topology.kubernetes.io/zone"] = json!(zone.value);
    }
    for (key, value) in node.labels.iter() {
        labels[key] = json!(value);
    }
    labels
}

fn owner_reference(Owner { kind, name }: &Owner) -> Value {
    let api_version = match kind.as_str() {
        "Job" => "batch/v1",
        "Node" => "v1",
        _ => "apps/v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true})
}

fn condition(kind: &str, status: &str, reason: &str, since: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": since})
}

fn or_zero(duration: Option<&Scalar<Duration>>) -> Duration {
    duration.map_or(Duration::zero(), |duration| duration.value)
}
