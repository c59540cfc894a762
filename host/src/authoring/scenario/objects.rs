//! Expands a scenario's short nodes and pods into Kubernetes objects, which are then read as any
//! dump is.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::config::ConfigError;
use crate::config::entry::{Entry, items};
use crate::input::parse_quantity;
use crate::time::{Duration, Time, format_time};

const DEFAULT_POOL: &str = "default";
const NODE_AGE: Duration = Duration::days(2);
const RECENTLY: Duration = Duration::hours(1);

/// The label of the node that takes the pods of underutilized ones. Those pods select it.
const SPARE: &str = "mortise/spare";

type Result<T> = std::result::Result<T, ConfigError>;

struct Objects {
    now: Time,
    list: Vec<Value>,
    pools: BTreeSet<String>,
    names: BTreeSet<String>,
    needs_spare: bool,
}

pub(super) fn expand(scenario: &Entry, now: Time) -> Result<Vec<Value>> {
    let mut objects = Objects {
        now,
        list: Vec::new(),
        pools: BTreeSet::new(),
        names: BTreeSet::new(),
        needs_spare: false,
    };
    items(scenario.get("nodes"))?.iter().try_for_each(|node| objects.add_node(node))?;
    items(scenario.get("history"))?.iter().try_for_each(|each| objects.add_disruption(each))?;
    for pod in items(scenario.get("pendingPods"))? {
        objects.add_pod(pod, json!({}))?;
    }
    for (key, part) in [("facts", "value"), ("failedFacts", "error")] {
        for (name, given) in scenario.get(key).map_or(Ok(&[][..]), Entry::members)? {
            let given = if part == "error" { given.text()?.into() } else { given.to_json() };
            objects.list.push(json!({"apiVersion": "mortise/v1", "kind": "Fact", "metadata": {"name": name}, "observedAt": now, part: given}));
        }
    }
    let given: Vec<Value> = items(scenario.get("objects"))?.iter().map(Entry::to_json).collect();
    let is_given = |pool: &String| {
        given.iter().any(|each| each["kind"] == "NodePool" && each["metadata"]["name"] == *pool)
    };
    let policy = if objects.needs_spare { "WhenEmptyOrUnderutilized" } else { "WhenEmpty" };
    for pool in objects.pools.iter().filter(|pool| !is_given(pool)) {
        let spec = json!({"disruption": {"budgets": [], "consolidationPolicy": policy}});
        objects.list.push(json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": pool}, "spec": spec}));
    }
    if objects.needs_spare {
        objects.list.push(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "(spare)", "labels": {SPARE: "true"}},
            "status": {"allocatable": {"cpu": "1M", "memory": "1Ei", "pods": "1M"}, "conditions": [{"type": "Ready", "status": "True"}]},
        }));
    }
    // A dump without any pod counts as partial, and no node in it as empty. No plugin sees this one.
    objects.list.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "(done)"}, "spec": {}, "status": {"phase": "Succeeded"}}));
    Ok(objects.list.into_iter().chain(given).collect())
}

fn text_or(entry: Option<&Entry>, default: &str) -> Result<String> {
    entry.map_or(Ok(default.into()), Entry::text)
}

fn texts(entry: Option<&Entry>) -> Result<Map<String, Value>> {
    let members = entry.map_or(Ok(&[][..]), Entry::members)?;
    // Read as a number, 5.10 would turn into 5.1.
    let text = |value: &Entry| {
        Some(value.to_json())
            .filter(Value::is_string)
            .ok_or_else(|| value.refuse("is not a string; put it in quotes"))
    };
    members.iter().map(|(key, value)| Ok((key.clone(), text(value)?))).collect()
}

fn quantity(entry: Option<&Entry>, default: &str) -> Result<String> {
    let check = |text: &str| {
        parse_quantity(text).map(|_| text.into()).ok_or(format!("{text:?} is not a quantity"))
    };
    entry.map_or(Ok(default.into()), |entry| entry.parsed(check))
}

fn condition(name: &str, status: &str, reason: &str, since: &str) -> Value {
    json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": since})
}

impl Objects {
    fn ago(&self, entry: Option<&Entry>, default: Duration) -> Result<String> {
        Ok(format_time(self.now - entry.map_or(Ok(default), Entry::duration)?))
    }

    fn add(&mut self, patch: Option<&Entry>, mut object: Value) -> Result<()> {
        if let Some(patch) = patch {
            // It has to be a map, and these are all the keys that such an object has.
            patch.keys(["metadata", "spec", "status"])?;
            json_patch::merge(&mut object, &patch.to_json());
        }
        self.list.push(object);
        Ok(())
    }

    fn claim_name(&mut self, kind: &str, name: &str, entry: &Entry) -> Result<()> {
        if self.names.insert(format!("{kind} {name}")) {
            return Ok(());
        }
        Err(entry.error(format_args!("an earlier {kind} is named {name:?} too")))
    }

    fn add_node(&mut self, entry: &Entry) -> Result<()> {
        let [
            name,
            pool,
            zone,
            age,
            labels,
            annotations,
            conditions,
            drifted,
            underutilized,
            leaving,
            grace_period,
            pods,
            allocatable,
            node_patch,
            claim_patch,
            _,
        ] = entry.keys([
            "name",
            "pool",
            "zone",
            "age",
            "labels",
            "annotations",
            "conditions",
            "drifted",
            "underutilized",
            "leaving",
            "terminationGracePeriod",
            "pods",
            "allocatable",
            "node",
            "nodeClaim",
            "expect",
        ])?;
        let (name, pool) = (entry.require("name", name)?.text()?, text_or(pool, DEFAULT_POOL)?);
        self.claim_name("node", &name, entry)?;
        let created = self.ago(age, NODE_AGE)?;
        let mut all_labels = Map::from_iter([
            ("karpenter.sh/nodepool".into(), json!(pool)),
            ("karpenter.sh/initialized".into(), json!("true")),
            ("kubernetes.io/hostname".into(), json!(name)),
        ]);
        all_labels.extend(
            zone.map(Entry::text)
                .transpose()?
                .map(|zone| ("topology.kubernetes.io/zone".into(), zone.into())),
        );
        all_labels.extend(texts(labels)?);
        let metadata = json!({"name": name, "creationTimestamp": created, "labels": all_labels, "annotations": texts(annotations)?});

        // The first of a type is the one that counts, so a scenario can override `Ready`.
        let mut conditions = items(conditions)?
            .iter()
            .map(|each| self.condition(each))
            .collect::<Result<Vec<_>>>()?;
        conditions.push(condition("Ready", "True", "", &created));
        let mut resources = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
        for (resource, amount) in allocatable.map_or(Ok(&[][..]), Entry::members)? {
            resources[resource] = quantity(Some(amount), "")?.into();
        }
        self.add(node_patch, json!({
            "apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"providerID": name},
            "status": {"allocatable": resources, "conditions": conditions},
        }))?;
        let grace_period = grace_period
            .map(Entry::duration)
            .transpose()?
            .map(|each| format!("{}s", each.num_seconds()));
        self.add(claim_patch, json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
            "metadata": {"name": name, "creationTimestamp": created, "labels": all_labels},
            "spec": {"terminationGracePeriod": grace_period},
            "status": {"providerID": name, "conditions": self.claim_conditions(drifted, leaving)?},
        }))?;

        let is_underutilized = underutilized.map_or(Ok(false), Entry::flag)?;
        self.needs_spare |= is_underutilized;
        let selector = if is_underutilized {
            json!({SPARE: "true"})
        } else {
            json!({"kubernetes.io/hostname": name})
        };
        let spec = json!({"nodeName": name, "nodeSelector": selector});
        match pods {
            Some(pods) => pods.items()?.iter().try_for_each(|pod| self.add_pod(pod, spec.clone()))?,
            None => self.list.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("on-{name}")}, "spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}})),
        }
        self.pools.insert(pool);
        Ok(())
    }

    fn condition(&self, entry: &Entry) -> Result<Value> {
        let [name, status, reason, lasted] = entry.keys(["type", "status", "reason", "for"])?;
        let status = match status.map(|status| (status.flag(), status)) {
            Some((Ok(flag), _)) => flag.to_string(),
            Some((Err(_), word)) => {
                word.choice(&["True", "False", "Unknown"].map(|each| (each, each)))?.into()
            }
            None => "True".into(),
        };
        let since = self.ago(lasted, Duration::zero())?;
        Ok(condition(&entry.require("type", name)?.text()?, &status, &text_or(reason, "")?, &since))
    }

    fn claim_conditions(
        &self,
        drifted: Option<&Entry>,
        leaving: Option<&Entry>,
    ) -> Result<Vec<Value>> {
        let mut conditions = Vec::new();
        if let Some(drifted) = drifted.filter(|each| each.flag() != Ok(false)) {
            let since = self.ago(drifted.flag().is_err().then_some(drifted), RECENTLY)?;
            conditions.push(condition("Drifted", "True", "NodePoolDrifted", &since));
        }
        if let Some(leaving) = leaving {
            let [reason, lasted] = leaving.keys(["reason", "for"])?;
            let since = self.ago(lasted, Duration::zero())?;
            conditions.push(condition(
                "DisruptionReason",
                "True",
                &text_or(reason, "Drifted")?,
                &since,
            ));
        }
        Ok(conditions)
    }

    fn add_pod(&mut self, entry: &Entry, mut spec: Value) -> Result<()> {
        let [
            name,
            namespace,
            labels,
            annotations,
            owner,
            phase,
            ready,
            age,
            cpu,
            memory,
            priority,
            extra,
            patch,
        ] = entry.keys([
            "name",
            "namespace",
            "labels",
            "annotations",
            "owner",
            "phase",
            "ready",
            "age",
            "cpu",
            "memory",
            "priority",
            "spec",
            "pod",
        ])?;
        let (name, namespace) =
            (entry.require("name", name)?.text()?, text_or(namespace, "default")?);
        self.claim_name("pod", &format!("{namespace}/{name}"), entry)?;
        let owner = owner.map(|owner| {
            owner.parsed(|text| match text.split_once('/') {
                Some((kind, name)) => {
                    let api_version = match kind {
                        "Job" => "batch/v1",
                        "Node" => "v1",
                        _ => "apps/v1",
                    };
                    Ok(json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]))
                }
                None => Err(format!("{text:?} is not a kind and a name such as ReplicaSet/web")),
            })
        });
        spec["priority"] = priority.map_or(Ok(0), Entry::whole_number)?.into();
        spec["containers"] = json!([{"name": "main", "resources": {"requests": {"cpu": quantity(cpu, "0")?, "memory": quantity(memory, "0")?}}}]);
        for (key, value) in extra.map_or(Ok(&[][..]), Entry::members)? {
            spec[key] = value.to_json();
        }
        let phases = ["Running", "Pending", "Succeeded", "Failed"].map(|each| (each, each));
        let usual = if spec.get("nodeName").is_some() { "Running" } else { "Pending" };
        let phase = phase.map_or(Ok(usual), |phase| phase.choice(&phases))?;
        let is_ready = ready.map_or(Ok(phase == "Running"), Entry::flag)?;
        self.add(patch, json!({
            "apiVersion": "v1", "kind": "Pod", "spec": spec,
            "metadata": {"name": name, "namespace": namespace, "labels": texts(labels)?, "annotations": texts(annotations)?, "ownerReferences": owner.transpose()?},
            "status": {"phase": phase, "startTime": self.ago(age, RECENTLY)?, "conditions": [{"type": "Ready", "status": is_ready.to_string()}]},
        }))
    }

    /// As the Event that Karpenter leaves behind.
    fn add_disruption(&mut self, entry: &Entry) -> Result<()> {
        let [reason, ago, pool] = entry.keys(["reason", "ago", "pool"])?;
        let reasons = ["Drifted", "Empty", "Underutilized", "Interrupted"].map(|each| (each, each));
        let reason = reason.map_or(Ok("Drifted"), |reason| reason.choice(&reasons))?;
        let pool = text_or(pool, DEFAULT_POOL)?;
        let claim = format!("{pool}-gone{}", self.list.len());
        self.list.push(json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": claim}, "involvedObject": {"kind": "NodeClaim", "name": claim},
            "reason": if reason == "Interrupted" { "SpotInterrupted" } else { "DisruptionTerminating" },
            "message": format!("Disrupting NodeClaim: {reason}"),
            "lastTimestamp": self.ago(Some(entry.require("ago", ago)?), Duration::zero())?,
        }));
        self.pools.insert(pool);
        Ok(())
    }
}
