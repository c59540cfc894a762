//! A small catalog, and nodes of its types.

use super::{Node, Object, Value, json, node, pod, pool};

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
