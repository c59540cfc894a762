//! A small catalog, and nodes of its types.

use super::{Node, Object, Scenario, Value, cluster, json, node, pod, pool};

pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// The types `c1` to `c8` have as many CPUs, and cost 0.1 for each on demand and 0.04 as spot.
pub fn catalog() -> Object {
    let entry = |cpus: u32| {
        let prices = json!({"on-demand": f64::from(cpus) / 10.0, "spot": f64::from(cpus) / 25.0});
        (format!("c{cpus}"), json!({"capacity": size(cpus), "prices": prices}))
    };
    Object(json!({
        "apiVersion": "mortise/v1", "kind": "Catalog", "metadata": {"name": "test"},
        "observedAt": super::ago(180), "zones": ["a", "b"],
        "types": Value::from_iter([1, 2, 4, 8].map(entry)),
    }))
}

fn size(cpus: u32) -> Value {
    json!({"cpu": cpus, "memory": format!("{}Gi", 4 * cpus), "pods": 30})
}

/// It consolidates with no limit, and launches on demand.
pub fn priced_pool(name: &str) -> Object {
    pool(name).consolidating().requiring(CAPACITY_TYPE, &["on-demand"])
}

/// On demand in the zone `a`, with one pod of the app `web` for each of these requests of CPU.
pub fn priced(name: &str, cpus: u32, requests: &[&str]) -> Node {
    let pods = requests.iter().enumerate();
    let sized =
        |it: Object| it.set("status.allocatable", size(cpus)).set("status.capacity", size(cpus));
    node(name)
        .with_node(sized)
        .label(INSTANCE_TYPE, &format!("c{cpus}"))
        .label(CAPACITY_TYPE, "on-demand")
        .label("topology.kubernetes.io/zone", "a")
        .pods(
            pods.map(|(number, cpu)| {
                pod("web").cpu(cpu).set("metadata.name", format!("web{number}"))
            }),
        )
}

/// The catalog and the pool `general`, with no node yet.
pub fn priced_cluster() -> Scenario {
    cluster![catalog(), priced_pool("general")]
}

/// The node `n`, a `c8` whose pod would fit on a `c2`.
pub fn oversized() -> Node {
    priced("n", 8, &["1500m"])
}

/// Each command as `nodes > type`, with its saving.
pub fn moves(scenario: &Scenario) -> Vec<String> {
    let answer = scenario.plan();
    let words = |command: &Value| {
        let nodes = command["nodes"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let new = command["launches"][0]["instanceType"].as_str().unwrap_or("none");
        format!("{} > {new}: {}", Vec::from_iter(nodes).join(" "), command["saving"])
    };
    answer.json["commands"].as_array().unwrap().iter().map(words).collect()
}

/// Two nodes of the type `c8`, whose pods would fit on one `c4`.
pub fn mergeable_pair() -> [Node; 2] {
    ["a", "b"].map(|name| priced(name, 8, &["1500m"]))
}

/// The pool buys these capacity types, and the catalog has one free reservation of a `c4`.
pub fn with_one_reservation(capacity_types: &[&str]) -> Scenario {
    let reserved = catalog().set("types.c4.prices.reserved", json!({"a": 0.0}));
    cluster![reserved, pool("general").consolidating().requiring(CAPACITY_TYPE, capacity_types)]
}

/// Three nodes of the type `c4` with no CPU to spare.
pub fn three_full_nodes() -> [Node; 3] {
    ["a", "b", "c"].map(|name| priced(name, 4, &["4"]))
}
