//! Each target takes any bytes, and must neither panic nor hang. Its inputs are in `inputs/NAME`.

use mortise::kubelet::KubeletVersion;
use mortise::{Cluster, Config, Duration, InputError, Planner, Time};
use serde_json::{Value, json};

/// One way in.
pub type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 4] =
    [("dump", dump), ("values", values), ("user-data", user_data), ("config", config)];

/// The target that has this name.
pub fn target(name: &str) -> Option<Target> {
    TARGETS.iter().find(|(each, _)| *each == name).map(|(_, target)| *target)
}

fn now() -> Time {
    mortise::example::TIME.parse().unwrap_or_default()
}

fn read(bytes: &[u8]) -> Result<Cluster, InputError> {
    Planner::default().input().stream("input", bytes)?.finish()
}

fn read_for_lint(bytes: &[u8]) -> Result<Cluster, InputError> {
    Planner::default().input().for_lint().stream("input", bytes)?.finish()
}

/// Values that were read only do harm once they are used.
fn ask(planner: &Planner, cluster: &Cluster) {
    if let Ok(plan) = planner.plan(cluster, now()) {
        drop((plan.to_json(), format!("{:80}", plan.table())));
    }
    for node in cluster.nodes().iter().take(2) {
        drop(planner.explain(cluster, now(), node.name()).map(|each| format!("{each:80}")));
        drop(planner.timeline(cluster, now(), node.name(), None).map(|each| format!("{each:80}")));
    }
    drop(
        planner
            .budgets(cluster, now(), Duration::hours(3), None)
            .map(|each| each.table().to_string()),
    );
}

/// The cutters. A JSON list must also give what its items do one by one, however it is spaced.
fn dump(bytes: &[u8]) {
    let cluster = read(bytes);
    if let Ok(cluster) = &cluster {
        ask(&Planner::default(), cluster);
    }
    if let (Ok(cluster), Ok(whole @ Value::Object(_))) = (cluster, serde_json::from_slice(bytes))
        && whole["kind"] == "List"
        && let Some(items) = whole["items"].as_array()
        && bytes.windows(5).filter(|word| word == b"items").count() == 1
        && let Ok(apart) =
            read(items.iter().map(|item| format!("{item:#}\n")).collect::<String>().as_bytes())
    {
        assert_eq!(cluster.counts(), apart.counts());
    }
}

/// Schedules, durations, quantities, limits, times and our own annotations: one on each line.
fn values(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.split('\n');
    let [schedule, duration, nodes, wait, quantity, hold, time, stamp, number, history] =
        [(); 10].map(|()| lines.next().unwrap_or_default());
    drop((mortise::time::parse_duration(duration), stamp.parse::<KubeletVersion>()));
    let number = number.parse::<i64>().unwrap_or(30);
    let time = if time.parse::<Time>().is_ok() { time } else { mortise::example::TIME };
    let labels = json!({"karpenter.sh/nodepool": "p", "karpenter.sh/initialized": "true"});
    let stamps = json!({"mortise/hold": stamp, "mortise/turn": stamp, "mortise/attempt": stamp, "karpenter.sh/nodeclaim-termination-timestamp": time});
    let metadata =
        json!({"name": "n", "labels": labels, "annotations": stamps, "creationTimestamp": time});
    let drifted = json!([{"type": "Drifted", "status": "True", "lastTransitionTime": time}]);
    let mut objects = vec![
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "p"},
            "spec": {"disruption": {"consolidateAfter": wait, "budgets": [{"nodes": nodes, "schedule": schedule, "duration": duration}]}}}),
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata,
            "spec": {"expireAfter": wait, "terminationGracePeriod": duration},
            "status": {"providerID": "n", "conditions": drifted, "lastPodEventTime": time}}),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"providerID": "n"},
            "status": {"allocatable": {"cpu": quantity, "memory": quantity}}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "annotations": {"karpenter.sh/do-not-disrupt": hold}},
            "spec": {"nodeName": "n", "terminationGracePeriodSeconds": number, "containers": [{"resources": {"requests": {"cpu": quantity}}}]},
            "status": {"startTime": time}}),
    ];
    objects.extend((!history.is_empty()).then(|| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mortise-history"}, "data": {"history.json": history}})
    }));
    let planner = Planner::default();
    if let Ok(cluster) = read(Value::from(&objects[..]).to_string().as_bytes()) {
        ask(&planner, &cluster);
    }
    // Lint mends what is refused. A sound schedule is left out, as it would be followed for a year.
    objects[0]["spec"]["disruption"]["budgets"][0]["schedule"] = format!("{schedule} x").into();
    if let Ok(cluster) = read_for_lint(Value::from(objects).to_string().as_bytes()) {
        drop(planner.lint(&cluster, now()).map(|lint| format!("{lint:80}")));
    }
}

/// MIME, base64, gzip, nodeadm's YAML, Bottlerocket's TOML and scripts, in a node class and alone.
fn user_data(bytes: &[u8]) {
    let class = |family| {
        let spec = json!({"amiSelectorTerms": [{"alias": format!("{family}@latest")}], "userData": String::from_utf8_lossy(bytes)});
        json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": family}, "spec": spec})
    };
    let (classes, planner) =
        (json!([class("al2023"), class("bottlerocket")]).to_string(), Planner::default());
    for dump in [classes.as_bytes(), bytes] {
        let Ok(cluster) = read_for_lint(dump) else { continue };
        drop(planner.kubelets(&cluster, None, None).map(|each| format!("{each:80}")));
        drop(planner.lint(&cluster, now()).map(|lint| lint.to_string()));
    }
}

/// Plugins are not loaded, since a config can name any file or registry.
fn config(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let config = Config::parse("config", &text, "/nowhere").map_err(|error| error.to_string());
    if let Ok(config) = config
        && !format!("{config:?}").contains("PluginConfig")
        && let Ok(planner) = Planner::new(&config)
        && let Ok(cluster) = read(
            b"{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: general}, spec: {}}",
        )
    {
        ask(&planner, &cluster);
    }
}

#[test]
fn every_kept_input_is_survived() -> std::io::Result<()> {
    for (name, target) in TARGETS {
        let files = std::fs::read_dir(format!("{}/inputs/{name}", env!("CARGO_MANIFEST_DIR")))?;
        let paths = files.map(|file| Ok(file?.path())).collect::<std::io::Result<Vec<_>>>()?;
        assert!(!paths.is_empty(), "{name} has no input");
        for path in paths {
            println!("{}", path.display());
            target(&std::fs::read(path)?);
        }
    }
    Ok(())
}
