//! Generates a cluster whose objects are as large as those of a real one.

use serde_json::{Value, json};

use crate::support::karpenter::Karpenter;

pub const AT: &str = "2027-03-10T12:00:00Z";
const EARLIER: &str = "2027-03-09T08:15:00Z";
pub const REPLICAS: usize = 30;
const NODES_PER_POOL: usize = 100;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub nodes: usize,
    pub pods: usize,
    pub namespaces: usize,
}

pub const LARGEST: Shape = Shape { nodes: 5000, pods: 150_000, namespaces: 40 };
pub const TENTH: Shape = Shape { nodes: 500, pods: 15_000, namespaces: 40 };

impl Shape {
    /// One PDB for each workload, and a third of the nodes drifted, in kubectl's order.
    pub fn objects(self) -> impl Iterator<Item = Value> {
        self.pools()
            .chain(self.claims())
            .chain(self.nodes())
            .chain((0..self.pods).map(move |number| pod(number, self)))
            .chain(self.pdbs())
    }

    pub fn pdbs(self) -> impl Iterator<Item = Value> {
        (0..self.pods.div_ceil(REPLICAS)).map(move |app| pdb(app, self))
    }

    /// The Deployments whose pods start first.
    pub fn deployments(self) -> impl Iterator<Item = Value> {
        (0..self.pods / REPLICAS).filter(|app| starts_first(*app)).map(move |app| {
            let deployment = Karpenter::deployment(&format!("app-{app}"), REPLICAS as u32, "1");
            deployment
                .set("metadata.namespace", self.namespace(app))
                .set("metadata.resourceVersion", "1")
                .0
        })
    }

    pub fn pools(self) -> impl Iterator<Item = Value> {
        (0..self.nodes.div_ceil(NODES_PER_POOL)).map(pool)
    }

    pub fn claims(self) -> impl Iterator<Item = Value> {
        (0..self.nodes).map(claim)
    }

    pub fn nodes(self) -> impl Iterator<Item = Value> {
        (0..self.nodes).map(node)
    }

    pub fn namespace(self, app: usize) -> String {
        format!("team-{}", app % self.namespaces)
    }
}

/// Whether a workload's pods have the label `mortise/start-first`. That makes 1,020 pods.
fn starts_first(app: usize) -> bool {
    (1..=38).contains(&app) && app % 10 != 5
}

fn noise(number: usize, salt: u64) -> u128 {
    fastrand::Rng::with_seed(number as u64 * 16 + salt).u128(..)
}

fn node_name(number: usize) -> String {
    format!("ip-10-{}-{}-17.eu-west-1.compute.internal", number / 250, number % 250)
}

fn metadata(name: String, number: usize, labels: Value) -> Value {
    json!({
        "name": name, "labels": labels, "uid": format!("{:032x}", noise(number, 0)),
        "resourceVersion": (1_000_000 + number).to_string(),
        "creationTimestamp": format!("2027-03-{:02}T06:00:00Z", 1 + number % 9),
    })
}

fn conditions(names: &[&str]) -> Value {
    let condition = |name| json!({"type": name, "status": "True", "reason": name, "lastProbeTime": null, "lastTransitionTime": EARLIER});
    names.iter().map(condition).collect()
}

fn node_labels(number: usize) -> Value {
    json!({
        "karpenter.sh/nodepool": format!("pool-{}", number / NODES_PER_POOL),
        "karpenter.sh/initialized": "true",
        "karpenter.sh/capacity-type": if number.is_multiple_of(2) { "spot" } else { "on-demand" },
        "topology.kubernetes.io/zone": format!("eu-west-1{}", ["a", "b", "c"][number / 3 % 3]),
        "kubernetes.io/hostname": node_name(number), "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m6i.4xlarge",
    })
}

fn pool(number: usize) -> Value {
    let budgets = json!([{"nodes": "50%"}, {"nodes": "10%", "reasons": ["Drifted"], "schedule": "0 9 * * mon-fri", "duration": "8h"}]);
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": metadata(format!("pool-{number}"), number, json!({})),
        "spec": {"disruption": {"budgets": budgets, "consolidateAfter": "5m", "consolidationPolicy": "WhenEmptyOrUnderutilized"}},
    })
}

pub fn claim(number: usize) -> Value {
    let states = ["Launched", "Registered", "Initialized", "Ready", "Drifted"];
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": metadata(format!("pool-{}-{number:05}", number / NODES_PER_POOL), number, node_labels(number)),
        "spec": {"expireAfter": "720h"},
        "status": {
            "conditions": conditions(&states[..if number.is_multiple_of(3) { 5 } else { 4 }]),
            "nodeName": node_name(number), "providerID": format!("aws:///i-{number}"), "lastPodEventTime": EARLIER,
        },
    })
}

fn node(number: usize) -> Value {
    let image = |each| json!({"names": [format!("registry.example.com/app-{each}@sha256:{:064x}", noise(each, 1))], "sizeBytes": 120_000_000});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": metadata(node_name(number), number, node_labels(number)),
        "spec": {"providerID": format!("aws:///i-{number}")},
        "status": {
            "allocatable": {"cpu": "15890m", "memory": "60Gi", "pods": "234", "ephemeral-storage": "95551679124"},
            "conditions": conditions(&["Ready"]), "images": (0..12).map(image).collect::<Value>(),
        },
    })
}

/// A quarter of the workloads spread over the zones, and a quarter keep one pod to a node. A tenth are
/// StatefulSets, whose pods each have a label of their own. A few are Jobs, or have a window.
pub fn pod(number: usize, shape: Shape) -> Value {
    let app = format!("app-{}", number / REPLICAS);
    let variable = |each| json!({"name": format!("SERVICE_SETTING_{each}"), "value": format!("https://{app}.example.com/v{each}")});
    let mount = |each| json!({"name": format!("volume-{each}"), "mountPath": format!("/etc/{app}/{each}"), "readOnly": true});
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "failureThreshold": 3});
    let container = |name| {
        json!({
            "name": name, "image": format!("registry.example.com/{app}:1.42.0"), "imagePullPolicy": "IfNotPresent",
            "env": (0..12).map(variable).collect::<Value>(), "volumeMounts": (0..3).map(mount).collect::<Value>(),
            "livenessProbe": probe, "readinessProbe": probe, "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": format!("{}m", 200 + number / REPLICAS % 5 * 20), "memory": "512Mi"}, "limits": {"memory": "1Gi"}},
        })
    };
    let status = |name| {
        json!({
            "name": name, "containerID": format!("containerd://{:064x}", noise(number, 2)), "ready": true, "restartCount": 0,
            "image": format!("registry.example.com/{app}:1.42.0"), "state": {"running": {"startedAt": EARLIER}},
        })
    };
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let volume = |each| json!({"name": format!("volume-{each}"), "configMap": {"name": format!("{app}-{each}"), "defaultMode": 420}});
    let team = if (number / REPLICAS).is_multiple_of(1000) { "payments" } else { "checkout" };
    let labels = json!({"app": app, "app.kubernetes.io/managed-by": "Helm", "pod-template-hash": "7d9f8b6c5d", "team": team});
    let mut metadata =
        metadata(format!("{app}-7d9f8b6c5d-{:05x}", number % REPLICAS), number, labels);
    metadata["namespace"] = shape.namespace(number / REPLICAS).into();
    metadata["annotations"] = json!({"prometheus.io/scrape": "true", "checksum/config": format!("{:064x}", noise(number / REPLICAS, 3))});
    metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true}]);
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": metadata,
        "spec": {
            "containers": [container("main"), container("proxy")], "nodeName": node_name(number % shape.nodes), "priority": 0,
            "tolerations": [toleration("node.kubernetes.io/not-ready"), toleration("node.kubernetes.io/unreachable")],
            "volumes": (0..3).map(volume).collect::<Value>(), "terminationGracePeriodSeconds": 30,
        },
        "status": {
            "phase": "Running", "startTime": EARLIER, "containerStatuses": [status("main"), status("proxy")],
            "conditions": conditions(&["Initialized", "Ready", "ContainersReady", "PodScheduled"]),
        },
    });
    let own = json!({"matchLabels": {"app": app}});
    match number / REPLICAS % 4 {
        1 => {
            pod["spec"]["topologySpreadConstraints"] = json!([{"maxSkew": 4, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}])
        }
        3 => {
            pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": own}])
        }
        _ => {}
    }
    let (metadata, owner) = (
        &mut pod["metadata"],
        |version, kind| json!([{"apiVersion": version, "kind": kind, "name": app, "uid": app, "controller": true}]),
    );
    match number / REPLICAS % 100 {
        kind if kind % 10 == 5 => {
            metadata["ownerReferences"] = owner("apps/v1", "StatefulSet");
            metadata["labels"]["statefulset.kubernetes.io/pod-name"] = metadata["name"].clone();
        }
        77 => {
            metadata["annotations"]["mortise/schedule"] = "0 8 * * *".into();
            metadata["annotations"]["mortise/duration"] = "10h".into();
        }
        99 => metadata["ownerReferences"] = owner("batch/v1", "Job"),
        _ if starts_first(number / REPLICAS) => {
            metadata["labels"]["mortise/start-first"] = "true".into();
            metadata["ownerReferences"][0]["name"] = format!("{app}-7d9f8b6c5d").into();
        }
        _ => {}
    }
    pod
}

pub fn pdb(number: usize, shape: Shape) -> Value {
    let mut metadata = metadata(format!("app-{number}"), number, json!({}));
    metadata["namespace"] = shape.namespace(number).into();
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata,
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": format!("app-{number}")}}},
        "status": {"disruptionsAllowed": u8::from(!number.is_multiple_of(200))},
    })
}
