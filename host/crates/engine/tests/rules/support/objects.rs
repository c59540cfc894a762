//! Kubernetes objects with the least that makes them valid, and a method for each variation.
//!
//! At the end are the small clusters that several files of tests plan.

use mortise_engine::time::{Duration, Time};
use serde_json::{Value, json};

use super::Scenario;
use super::prices::INSTANCE_TYPE;

/// A Wednesday.
pub const NOW: &str = "2027-03-10T12:00:00Z";

/// A [`Scenario`] of these objects and nodes.
macro_rules! cluster {
    ($($part:expr),* $(,)?) => {
        $crate::support::Scenario::default()$(.with($part))*
    };
}
pub(crate) use cluster;

pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The objects as `kubectl get` lists them.
pub fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": objects, "kind": "List", "metadata": {"resourceVersion": ""}})
}

/// A time this many minutes before [`NOW`].
pub fn ago(minutes: i64) -> String {
    let time = NOW.parse::<Time>().unwrap() - Duration::minutes(minutes);
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

#[derive(Debug, Clone)]
pub struct Object(pub Value);

/// A Node, its NodeClaim and its pods.
#[derive(Debug, Clone)]
pub struct Node {
    node: Option<Object>,
    claim: Option<Object>,
    pods: Vec<Object>,
}

fn object(api_version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

fn claim_spec() -> Value {
    json!({"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "default"}, "requirements": []})
}

/// With no budget, and consolidating only empty nodes.
pub fn pool(name: &str) -> Object {
    let disruption =
        json!({"budgets": [], "consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty"});
    object("karpenter.sh/v1", "NodePool", name)
        .set("spec", json!({"disruption": disruption, "template": {"spec": claim_spec()}}))
}

/// Running and ready in the namespace `shop`, with the label `app`, and requesting one CPU.
pub fn pod(app: &str) -> Object {
    object("v1", "Pod", app)
        .set("metadata.namespace", "shop")
        .label("app", app)
        .owned_by("apps/v1", "ReplicaSet")
        .set("spec.containers", json!([{"name": "main", "image": "example.com/app"}]))
        .cpu("1")
        .set("status", json!({"phase": "Running", "startTime": ago(60)}))
        .condition("Ready", "True", 60)
}

/// Karpenter's own, which no scheduler places.
pub fn karpenter_pod(tag: &str, feature_gates: &str) -> Object {
    let env = json!([{"name": "FEATURE_GATES", "value": feature_gates}]);
    let container =
        json!({"name": "controller", "image": format!("example.com/karpenter:{tag}"), "env": env});
    pod(&format!("karpenter-{}", tag.split('@').next().unwrap()))
        .label("app.kubernetes.io/name", "karpenter")
        .set("metadata.namespace", "kube-system")
        .set("metadata.ownerReferences", Value::Null)
        .set("spec", json!({"schedulingGates": [{"name": "example.com/elsewhere"}], "containers": [container]}))
}

/// Selecting the pods of `app`.
pub fn pdb(app: &str, disruptions_allowed: u32) -> Object {
    object("policy/v1", "PodDisruptionBudget", app)
        .set("metadata.namespace", "shop")
        .set("spec", json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}))
        .set("status.disruptionsAllowed", disruptions_allowed)
}

/// The `EC2NodeClass` named `default`, of an AMI family such as `al2023`.
pub fn node_class(family: &str, user_data: &str) -> Object {
    let spec =
        json!({"amiSelectorTerms": [{"alias": format!("{family}@latest")}], "userData": user_data});
    object("karpenter.k8s.aws/v1", "EC2NodeClass", "default").set("spec", spec)
}

/// A PersistentVolumeClaim in the namespace `shop`, and the volume that it is bound to.
pub fn bound_volume(name: &str) -> [Object; 2] {
    let (modes, size, volume) =
        (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}), format!("pv-{name}"));
    let claim = object("v1", "PersistentVolumeClaim", name)
        .set("metadata.namespace", "shop")
        .annotate("pv.kubernetes.io/bind-completed", "yes");
    let spec = json!({"accessModes": modes, "capacity": size, "csi": {"driver": "example.com", "volumeHandle": volume}});
    [
        claim.set(
            "spec",
            json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": volume}),
        ),
        object("v1", "PersistentVolume", &volume).set("spec", spec),
    ]
}

/// As observed a minute ago.
pub fn frozen_fact(name: &str, value: Value) -> Object {
    object("mortise/v1", "Fact", name).set("observedAt", ago(1)).set("value", value)
}

/// The controller's ConfigMap, with these keys in place of those of an empty history.
pub fn history(keys: Value) -> Object {
    let mut record = json!({"version": 1, "knownSince": ago(50_000), "disruptions": []});
    json_patch::merge(&mut record, &keys);
    let config_map =
        object("v1", "ConfigMap", "mortise-history").set("metadata.namespace", "mortise");
    config_map.set("data", json!({"history.json": record.to_string()}))
}

pub fn event(reason: &str, kind: &str, name: &str, minutes_ago: i64) -> Object {
    object("v1", "Event", &format!("{name}.{minutes_ago}"))
        .set("metadata.namespace", "default")
        .set("involvedObject", json!({"kind": kind, "name": name}))
        .set("reason", reason)
        .set("lastTimestamp", ago(minutes_ago))
}

/// Two days old and ready in the pool `general`, with four CPUs and one pod that takes three.
pub fn node(name: &str) -> Node {
    let provider_id = format!("test://{name}");
    let node = object("v1", "Node", name)
        .label("karpenter.sh/initialized", "true")
        .set("spec.providerID", &*provider_id)
        .set("status.allocatable", json!({"cpu": "4", "memory": "16Gi", "pods": "10"}))
        .condition("Ready", "True", 2880);
    let claim = object("karpenter.sh/v1", "NodeClaim", &format!("claim-{name}"))
        .set("spec", claim_spec())
        .set("status.providerID", provider_id)
        .condition("Initialized", "True", 2880);
    Node { node: Some(node), claim: Some(claim), pods: vec![pod("web").cpu("3")] }
        .in_pool("general")
        .aged(2880)
}

impl Object {
    /// The path has dots between its keys and indexes.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        let place = path.split('.').fold(&mut self.0, |place, step| match step.parse::<usize>() {
            Ok(index) => &mut place[index],
            Err(_) => &mut place[step],
        });
        *place = value.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn do_not_disrupt(self, value: &str) -> Self {
        self.annotate("karpenter.sh/do-not-disrupt", value)
    }

    pub fn condition(self, name: &str, status: &str, minutes_ago: i64) -> Self {
        self.condition_with_reason(name, status, name, minutes_ago)
    }

    pub fn condition_with_reason(
        self,
        name: &str,
        status: &str,
        reason: &str,
        minutes_ago: i64,
    ) -> Self {
        let mut conditions = self.0["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions.retain(|condition| condition["type"] != name);
        conditions.push(json!({"type": name, "status": status, "reason": reason, "message": "", "lastTransitionTime": ago(minutes_ago)}));
        self.set("status.conditions", conditions)
    }

    pub fn deleted(self, minutes_ago: i64) -> Self {
        self.set("metadata.deletionTimestamp", ago(minutes_ago))
    }

    pub fn budgets(self, budgets: Value) -> Self {
        self.set("spec.disruption.budgets", budgets)
    }

    pub fn limit(self, nodes: &str) -> Self {
        self.budgets(json!([{"nodes": nodes}]))
    }

    /// A pool's new nodes have one of these values.
    pub fn requiring(self, key: &str, values: &[&str]) -> Self {
        let mut all = self.0["spec"]["template"]["spec"]["requirements"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        all.push(json!({"key": key, "operator": "In", "values": values}));
        self.set("spec.template.spec.requirements", all)
    }

    /// Paused by alice ten minutes ago, with these keys in place of that pause's own.
    pub fn paused(self, keys: Value) -> Self {
        let mut pause = json!({"by": "alice", "why": "night", "since": ago(10)});
        json_patch::merge(&mut pause, &keys);
        self.annotate("mortise/paused", &pause.to_string())
    }

    /// A pool's new nodes have the taint `dedicated`.
    pub fn dedicated(self) -> Self {
        self.set("spec.template.spec.taints", json!([{"key": "dedicated", "effect": "NoSchedule"}]))
    }

    pub fn consolidating(self) -> Self {
        self.set("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized")
    }

    pub fn consolidate_after(self, duration: &str) -> Self {
        self.set("spec.disruption.consolidateAfter", duration)
    }

    pub fn cpu(self, amount: &str) -> Self {
        self.set("spec.containers.0.resources.requests.cpu", amount)
    }

    pub fn hashed(self, hash: &str) -> Self {
        self.annotate("karpenter.sh/nodepool-hash", hash)
            .annotate("karpenter.sh/nodepool-hash-version", "v3")
    }

    pub fn grace(self, seconds: i64) -> Self {
        self.set("spec.terminationGracePeriodSeconds", seconds)
    }

    pub fn priority(self, priority: i32) -> Self {
        self.set("spec.priority", priority)
    }

    pub fn daemon(self) -> Self {
        self.owned_by("apps/v1", "DaemonSet")
    }

    pub fn owned_by(self, api_version: &str, kind: &str) -> Self {
        let name = self.0["metadata"]["name"].clone();
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
        self.set("metadata.ownerReferences", json!([owner]))
    }
}

impl Node {
    pub fn with_node(self, change: impl FnOnce(Object) -> Object) -> Self {
        Self { node: self.node.map(change), ..self }
    }

    pub fn with_claim(self, change: impl FnOnce(Object) -> Object) -> Self {
        Self { claim: self.claim.map(change), ..self }
    }

    pub fn pods(self, pods: impl IntoIterator<Item = Object>) -> Self {
        Self { pods: pods.into_iter().collect(), ..self }
    }

    pub fn empty(self) -> Self {
        self.pods([pod("agent").cpu("0").owned_by("apps/v1", "DaemonSet")])
    }

    pub fn unmanaged(self) -> Self {
        Self { claim: None, ..self }.with_node(|node| node.set("metadata.labels", json!({})))
    }

    /// With no NodeClaim, and with its labels.
    pub fn launched_by_hand(self) -> Self {
        Self { claim: None, ..self }
    }

    /// Only the NodeClaim exists, with the conditions that it had.
    pub fn without_its_node(self) -> Self {
        Self { node: None, pods: Vec::new(), ..self }
    }

    pub fn launching(self) -> Self {
        self.without_its_node().with_claim(|claim| claim.condition("Initialized", "Unknown", 0))
    }

    /// A NodeClaim of this age that the cloud has given no machine.
    pub fn unlaunched(self, minutes: i64) -> Self {
        let failed = json!({"type": "Launched", "status": "Unknown", "reason": "LaunchFailed", "message": "the quota is used up"});
        self.launching()
            .aged(minutes)
            .with_claim(|claim| claim.set("status", json!({"conditions": [failed]})))
    }

    /// Of the provider whose node classes have this API group.
    pub fn of_provider(self, group: &str) -> Self {
        self.with_claim(|claim| claim.set("spec.nodeClassRef.group", group))
    }

    pub fn uninitialized(self) -> Self {
        self.label("karpenter.sh/initialized", "false")
    }

    pub fn in_pool(self, pool: &str) -> Self {
        self.label("karpenter.sh/nodepool", pool)
            .with_claim(|claim| claim.label("karpenter.sh/nodepool", pool))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with_node(|node| node.label(key, value))
    }

    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.with_node(|node| node.annotate(key, value))
    }

    pub fn aged(self, minutes: i64) -> Self {
        let created = |object: Object| object.set("metadata.creationTimestamp", ago(minutes));
        self.with_node(created).with_claim(created)
    }

    pub fn condition(self, name: &str, status: &str, minutes_ago: i64) -> Self {
        self.with_node(|node| node.condition(name, status, minutes_ago))
    }

    pub fn taint(self, key: &str, effect: &str) -> Self {
        self.with_node(|node| node.set("spec.taints", json!([{"key": key, "effect": effect}])))
    }

    pub fn drifted(self) -> Self {
        self.drifted_for(60)
    }

    pub fn drifted_for(self, minutes: i64) -> Self {
        self.with_claim(|claim| claim.condition("Drifted", "True", minutes))
    }

    /// Drifted by mortise, for a plugin's reason.
    pub fn marked(self, reason: &str) -> Self {
        self.drifted().with_claim(|claim| claim.annotate("mortise/reason", reason))
    }

    /// Alice has asked for its replacement.
    pub fn requested(self) -> Self {
        let request = r#"{"by": "alice", "why": "bad disk"}"#;
        self.with_claim(|claim| claim.annotate("mortise/requested", request))
    }

    pub fn expired(self) -> Self {
        self.with_claim(|claim| claim.set("spec.expireAfter", "0s"))
    }

    pub fn grace_period(self) -> Self {
        self.with_claim(|claim| claim.set("spec.terminationGracePeriod", "1h"))
    }

    pub fn hashed(self, hash: &str) -> Self {
        self.with_claim(|claim| claim.hashed(hash))
    }

    /// Launched from [`node_class`].
    pub fn on_aws(self, kubelet_version: &str) -> Self {
        let class =
            json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        self.with_claim(|claim| claim.set("spec.nodeClassRef", class))
            .with_node(|node| node.set("status.nodeInfo.kubeletVersion", kubelet_version))
    }

    pub fn last_pod_event(self, minutes_ago: i64) -> Self {
        self.with_claim(|claim| claim.set("status.lastPodEventTime", ago(minutes_ago)))
    }

    pub fn leaving(self, reason: &str) -> Self {
        self.leaving_for(reason, 2)
    }

    pub fn leaving_for(self, reason: &str, minutes: i64) -> Self {
        self.taint("karpenter.sh/disrupted", "NoSchedule").with_claim(|claim| {
            claim.condition_with_reason("DisruptionReason", "True", reason, minutes)
        })
    }
}

impl From<Object> for Vec<Value> {
    fn from(object: Object) -> Self {
        vec![object.0]
    }
}

/// A pod is named after its app and its node, and numbered if that is not enough.
impl From<Node> for Vec<Value> {
    fn from(Node { node, claim, pods }: Node) -> Self {
        let node_name =
            node.as_ref().map_or(Value::Null, |node| node.0["metadata"]["name"].clone());
        let mut names = Vec::new();
        let pods = pods.into_iter().map(|pod| {
            let mut name = format!(
                "{}-{}",
                pod.0["metadata"]["name"].as_str().unwrap(),
                node_name.as_str().unwrap()
            );
            if names.contains(&name) {
                name = format!("{name}-{}", names.len());
            }
            names.push(name.clone());
            pod.set("metadata.name", name).set("spec.nodeName", node_name.clone())
        });
        claim.into_iter().chain(node).chain(pods).map(|object| object.0).collect()
    }
}

/// A paused pool, where `a` has drifted, `b` is empty, `c` has expired and `d` has no reason to go.
pub fn paused_for_an_hour() -> Scenario {
    let general = pool("general").paused(json!({"until": ago(-60)}));
    cluster![general, node("a").drifted(), node("b").empty(), node("c").expired(), node("d")]
}

/// A node that has not been ready for this long.
pub fn sick(name: &str, minutes: i64) -> Node {
    node(name).condition("Ready", "False", minutes)
}

/// The pool, with enough healthy nodes to stay under repair's limit of 20%.
pub fn among_healthy(pool: Object) -> Scenario {
    cluster![pool].with_all((0..10).map(|number| node(&format!("ok{number}"))))
}

/// The pool has one slot, and `worse` has been sick for longer than `bad`.
pub fn two_sick_and_one_drifted() -> Scenario {
    among_healthy(pool("general").limit("1"))
        .with(sick("bad", 40))
        .with(sick("worse", 90))
        .with(node("old").drifted())
}

/// The node `a`, whose replacement is requested, has a pod of `db` and a grace period.
pub fn requested_in(pool: Object) -> Scenario {
    cluster![pool, node("a").pods([pod("db")]).grace_period().requested()]
}

/// The drifted node `n`, of the type `large` in the zone `a`.
pub fn large_drifted() -> Node {
    node("n").drifted().label(ZONE, "a").label(INSTANCE_TYPE, "large")
}

/// Karpenter's event about a shift away from the zone `a`.
pub fn zonal_shift(reason: &str, minutes_ago: i64) -> Object {
    event(reason, "NodePool", "general", minutes_ago)
        .set("message", "Zonal shift: offerings in zone a (euw1-az1) are changed for this NodePool")
}

/// `n` is first in line for the only slot, but only the pod of `next` tolerates a new node.
pub fn unreplaceable_ahead_of_next() -> Scenario {
    let tolerations = json!([{"key": "dedicated", "operator": "Exists"}]);
    let job = pod("job").cpu("3").set("spec.tolerations", tolerations);
    let next = node("next").drifted_for(5).pods([job]);
    cluster![pool("general").limit("1").dedicated(), large_drifted(), next]
}

/// The pool has two replicas, and may have this many nodes.
pub fn static_pool_of_two_drifted(limit: u32) -> Scenario {
    cluster![
        pool("general").set("spec.replicas", 2).set("spec.limits.nodes", limit),
        large_drifted(),
        node("m").drifted_for(5)
    ]
}

/// The budget is zero, `idle` is empty, and `held` and the pod of `job` have `do-not-disrupt`.
pub fn static_pool_of_three(replicas: u32) -> Scenario {
    let held = node("held").annotate("karpenter.sh/do-not-disrupt", "true");
    cluster![
        pool("general").limit("0").set("spec.replicas", replicas),
        held,
        node("idle").empty(),
        node("job").pods([pod("job").do_not_disrupt("true")])
    ]
}

/// `n` has drifted in the shifted zone, and `other` in the zone `b`.
pub fn shifted_away_from_zone_a() -> Scenario {
    let scenario =
        cluster![pool("general"), large_drifted(), node("other").drifted().label(ZONE, "b")];
    scenario.with(zonal_shift("ZonalShiftActive", 30))
}
