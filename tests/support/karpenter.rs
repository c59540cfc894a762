//! A real Karpenter with its kwok provider, beside a real scheduler and real controllers.

use std::process::Command;

use super::api::*;
use super::api_server::ApiServer;
use super::server::free_ports;
use super::site::{http_get, metric_in};
use super::{Node, Object, Repeating, Run, Server, Value, ZONE, eventually, json, stand_ins};

const INSIDE: &str = "MORTISE_TEST_HAS_OWN_NETWORK";
const GATES: &str = "StaticCapacity=true";

pub struct Karpenter {
    pub process: Server,
    _kubelet: Option<Repeating>,
    pub api: Api,
    metrics_port: u16,
    pub server: ApiServer,
}

pub fn with_karpenter(test: impl FnOnce(&Karpenter)) {
    ready_for_karpenter(|| {
        let mut server = ApiServer::start();
        server.start_control_plane();
        let kubelet = stand_ins::kubelet(&server.api());
        test(&Karpenter::start(server, Some(kubelet)));
    });
}

/// On objects that nothing but Karpenter changes.
pub fn with_karpenter_on(objects: &[Value], test: impl FnOnce(&Karpenter)) {
    ready_for_karpenter(|| {
        let server = ApiServer::start();
        server.load(objects);
        test(&Karpenter::start(server, None));
    });
}

/// Karpenter listens on every interface.
pub fn ready_for_karpenter(test: impl FnOnce()) {
    for name in ["KARPENTER_BIN", "KARPENTER_CRDS", "KARPENTER_VERSION"] {
        assert!(std::env::var_os(name).is_some(), "{name} is not set; see docs/development.md");
    }
    in_own_network(test);
}

/// The calling test is run again in a network namespace that has only loopback, and `test` runs there.
pub fn in_own_network(test: impl FnOnce()) {
    if has_own_network() {
        return test();
    }
    let mut command = this_program_in_own_network();
    command.arg(std::thread::current().name().unwrap());
    let output = Run::of(command.args(["--exact", "--include-ignored", "--nocapture"])).ok();
    assert!(output.contains("1 passed"), "{output}");
    println!("{output}");
}

pub fn has_own_network() -> bool {
    std::env::var_os(INSIDE).is_some()
}

pub fn this_program_in_own_network() -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        "ip link set lo up && exec \"$@\"",
        "sh",
    ]);
    command.arg(std::env::current_exe().unwrap()).env(INSIDE, "true");
    command
}

impl Karpenter {
    pub fn start(server: ApiServer, kubelet: Option<Repeating>) -> Self {
        Self::start_with(server, kubelet, GATES, &[])
    }

    /// With these feature gates, and further variables. Several can run side by side.
    pub fn start_with(
        server: ApiServer,
        kubelet: Option<Repeating>,
        gates: &str,
        variables: &[(&str, &str)],
    ) -> Self {
        assert!(has_own_network());
        let class = json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}, "spec": {"nodeRegistrationDelay": "2s"}});
        // mortise tells the version and the gates from this, as it does in a real cluster.
        server.load(&[class, super::karpenter_pod(&version(), gates).0]);
        let mut command = Command::new(std::env::var_os("KARPENTER_BIN").unwrap());
        command.env_clear().env("KUBECONFIG", server.folder.path().join("kubeconfig")).envs([
            ("DISABLE_LEADER_ELECTION", "true"),
            ("BATCH_IDLE_DURATION", "500ms"),
            ("BATCH_MAX_DURATION", "2s"),
            ("FEATURE_GATES", gates),
        ]);
        let [metrics_port, probe_port] = free_ports();
        command
            .env("METRICS_PORT", metrics_port.to_string())
            .env("HEALTH_PROBE_PORT", probe_port.to_string());
        command.envs(variables.iter().copied());
        let process = Server::of(&mut command, server.folder.path().join("karpenter.log"));
        Self { process, _kubelet: kubelet, api: server.api(), metrics_port, server }
    }

    /// How many of its searches for a consolidation have ended, and the seconds that they have taken.
    /// The kind is `single` or `multi`.
    pub fn searches(&self, kind: &str) -> [f64; 2] {
        let metrics = self.metrics();
        ["count", "sum"].map(|part| {
            let start = format!(
                "karpenter_voluntary_disruption_decision_evaluation_duration_seconds_{part}{{consolidation_type=\"{kind}\""
            );
            metric_in(&metrics, &start).unwrap_or(0.0)
        })
    }

    pub fn metrics(&self) -> String {
        http_get(self.metrics_port, "/metrics")
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Of on-demand machines with these numbers of CPUs, that never consolidates.
    pub fn pool(name: &str, cpus: &[&str], budgets: Value) -> Object {
        let one_of =
            |key: &str, values: &[&str]| json!({"key": key, "operator": "In", "values": values});
        let spec = json!({
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
            "requirements": [
                one_of("karpenter.kwok.sh/instance-cpu", cpus), one_of("karpenter.kwok.sh/instance-family", &["c"]),
                one_of("karpenter.sh/capacity-type", &["on-demand"]), one_of("kubernetes.io/arch", &["amd64"]),
                one_of("kubernetes.io/os", &["linux"]),
            ],
        });
        super::pool(name)
            .budgets(budgets)
            .consolidate_after("Never")
            .set("spec.template.spec", spec)
    }

    /// In the namespace `default`, with one pod for each replica that requests this much CPU.
    pub fn deployment(app: &str, replicas: u32, cpu: &str) -> Object {
        let container = json!({"name": "main", "image": "example.com/app", "resources": {"requests": {"cpu": cpu}}});
        let template =
            json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}});
        Object(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app, "namespace": "default"},
            "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template},
        }))
    }

    /// Applies the objects, and waits until there are this many nodes and every pod runs.
    pub fn launch(&self, objects: impl IntoIterator<Item = Object>, nodes: usize) -> Vec<Value> {
        self.server.load(&objects.into_iter().map(|object| object.0).collect::<Vec<_>>());
        eventually(&format!("{nodes} nodes run all pods"), || {
            let claims = self.api.list(CLAIMS);
            claims.len() == nodes
                && claims.iter().all(|claim| has_condition(claim, "Initialized"))
                && self.api.list(PODS).iter().all(|pod| has_condition(pod, "Ready"))
        });
        self.api.list(CLAIMS)
    }

    pub fn set_budget(&self, pool: &str, nodes: &str) {
        self.api.patch(
            &format!("{POOLS}/{pool}"),
            &json!({"spec": {"disruption": {"budgets": [{"nodes": nodes}]}}}),
        );
    }

    /// Drifts every node of a pool, as a new image would.
    pub fn drift(&self, pool: &str) {
        let template = json!({"metadata": {"annotations": {"image": now()}}});
        self.api.patch(&format!("{POOLS}/{pool}"), &json!({"spec": {"template": template}}));
    }

    /// Waits until the NodeClaim has drifted, and that second is over. Karpenter orders drift by
    /// whole seconds, so a NodeClaim that drifts afterwards comes later.
    pub fn wait_until_drift_is_past(&self, claim: &Value) {
        eventually("the NodeClaim drifted in an earlier second", || {
            let Some(claim) = self.current(claim) else { return false };
            let mut conditions = claim["status"]["conditions"].as_array().into_iter().flatten();
            let drifted = conditions.find(|condition| condition["type"] == "Drifted");
            let since = drifted.and_then(|condition| condition["lastTransitionTime"].as_str());
            since.is_some_and(|since| *since < *now())
        });
    }

    /// The NodeClaim as it is now. `None` once it is gone.
    pub fn current(&self, claim: &Value) -> Option<Value> {
        self.api.call("GET", &format!("{CLAIMS}/{}", name(claim)), &Value::Null).ok()
    }

    pub fn is_untouched(&self, claim: &Value) -> bool {
        self.current(claim)
            .is_some_and(|claim| !is_deleted(&claim) && !has_condition(&claim, "DisruptionReason"))
    }
}

pub fn version() -> String {
    std::env::var("KARPENTER_VERSION").unwrap_or_default().trim_start_matches('v').into()
}

pub fn minor() -> u64 {
    version()
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse().ok())
        .expect("KARPENTER_VERSION is not set, or no version such as 1.14.1")
}

/// As kwok would have launched it, of a type that it knows.
pub fn launched(node: Node, name: &str, zone: &str) -> Node {
    let id = format!("kwok://{name}");
    let labels = [
        ("node.kubernetes.io/instance-type", "c-4x-amd64-linux"),
        ("karpenter.kwok.sh/instance-cpu", "4"),
        ("karpenter.kwok.sh/instance-family", "c"),
        ("karpenter.sh/capacity-type", "on-demand"),
        ("karpenter.sh/registered", "true"),
        ("kubernetes.io/arch", "amd64"),
        ("kubernetes.io/os", "linux"),
        (ZONE, zone),
    ];
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
    let sized = |object: Object| {
        let size = |cpu| json!({"cpu": cpu, "memory": "8Gi", "pods": "64"});
        let object =
            object.set("status.capacity", size("4")).set("status.allocatable", size("3900m"));
        labels.iter().fold(object, |object, (key, value)| object.label(key, value))
    };
    node.with_node(|node| {
        sized(node).label("kubernetes.io/hostname", name).set("spec.providerID", &*id)
    })
    .with_claim(|claim| {
        let claim = sized(claim)
            .set("spec.nodeClassRef", class)
            .set("status.providerID", &*id)
            .set("status.nodeName", name);
        ["Launched", "Registered", "Initialized"]
            .into_iter()
            .fold(claim, |claim, condition| claim.condition(condition, "True", 0))
    })
}

/// The instance types of the provider's source, made into a catalog by `mortise catalog`.
pub fn kwok_catalog() -> Value {
    let crds = std::env::var("KARPENTER_CRDS").unwrap();
    let types = format!("{crds}/../../cloudprovider/instance_types.json");
    super::Folder::new().run(&format!("catalog -o json {types}")).json()
}

/// As kwok would have launched it, of a type of this catalog.
pub fn launched_as(
    node: Node,
    name: &str,
    zone: &str,
    catalog: &Value,
    instance_type: &str,
) -> Node {
    let entry = &catalog["types"][instance_type];
    let number = |resource: &str, unit| {
        entry["capacity"][resource].as_str().unwrap().trim_end_matches(unit).parse::<u64>().unwrap()
    };
    let mut allocatable = entry["capacity"].clone();
    allocatable["cpu"] = json!(format!("{}m", number("cpu", "m") * 1000 - 100));
    allocatable["memory"] = json!(format!("{}Mi", number("memory", "Gi") * 1024 - 10));
    let sized = |object: Object| {
        let labels = entry["labels"].as_object().unwrap().iter();
        labels
            .fold(object, |object, (key, value)| object.label(key, value.as_str().unwrap()))
            .label("node.kubernetes.io/instance-type", instance_type)
            .set("status.capacity", entry["capacity"].clone())
            .set("status.allocatable", allocatable.clone())
    };
    launched(node, name, zone).with_node(sized).with_claim(sized)
}

pub fn node_of(claim: &Value) -> &str {
    claim["status"]["nodeName"].as_str().unwrap()
}

impl Drop for Karpenter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            let lines: Vec<_> =
                log.lines().map(|line| line.chars().take(400).collect::<String>()).collect();
            eprintln!(
                "Karpenter's log ends:\n{}",
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}
