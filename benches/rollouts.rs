//! A week of `simulate`, on 500 nodes in one pool and on ten times that.
//!
//! Each node runs ten pods, which are spread over the nodes in workloads of 30 with a PDB each. The objects
//! have only the fields that are read, so that reading them takes little of the time.

use anyhow::Result;
use serde_json::json;

use crate::growth::{self, Case, HOSTNAME, ZONE};
use crate::measure::Table;
use crate::support::{Node, Scenario, bound_volume, cluster, node, pdb, pod, pool};
use crate::{PLUGINS, config, dumps};

const NODES: usize = 500;
const PODS_EACH: usize = 10;
const REPLICAS: usize = 30;
const CANARY: &str = "{name: canary, use: 'builtin:canary', settings: {steps: [{nodes: 1, soak: 30m}, {nodes: 50%, soak: 1h}]}}";

pub const CASES: [Case; 5] = [
    ("500 drifted nodes under a budget of 5", "simulate", |times| {
        rollout(times, "5", 0, Node::drifted)
    }),
    (
        "500 old nodes under `max-age` and a budget of 5",
        "simulate --config max-age.yaml",
        |times| rollout(times, "5", 0, |node| node.aged(8 * 24 * 60).hashed("1")),
    ),
    ("500 drifted nodes with 2,000 volumes, under a budget of 5", "simulate", |times| {
        rollout(times, "5", 4, Node::drifted)
    }),
    (
        "500 drifted nodes under `canary`, `zone-rollout` and 10%",
        "simulate --config canary.yaml",
        |times| rollout(times, "10%", 0, Node::drifted),
    ),
    ("500 drifted nodes under a budget of 10%", "simulate", |times| {
        rollout(times, "10%", 0, Node::drifted)
    }),
];

/// `volumes` is how many of each node's pods have one.
fn rollout(times: usize, budget: &str, volumes: usize, change: fn(Node) -> Node) -> Scenario {
    let count = NODES * times;
    let app = |number: usize| format!("app-{}", number / REPLICAS);
    let pod = |number: usize| {
        let pod = pod(&app(number)).cpu("350m");
        if number >= count * volumes {
            return pod;
        }
        let claim = json!({"claimName": format!("data-{number}")});
        pod.set("spec.volumes", json!([{"name": "data", "persistentVolumeClaim": claim}]))
    };
    let nodes = (0..count).map(|number| {
        let name = format!("node-{number}");
        let node = node(&name).label(HOSTNAME, &name).label(ZONE, ["a", "b", "c"][number % 3]);
        change(node.pods((0..PODS_EACH).map(|each| pod(each * count + number))))
    });
    cluster![pool("general").consolidating().consolidate_after("5m").limit(budget).hashed("1")]
        .with_all(nodes)
        .with_all((0..count * PODS_EACH).step_by(REPLICAS).map(|number| pdb(&app(number), 1)))
        .with_all((0..count * volumes).flat_map(|number| bound_volume(&format!("data-{number}"))))
}

pub fn run(table: &mut Table) -> Result<()> {
    let folder = dumps::folder()?;
    std::fs::write(folder.join("max-age.yaml"), config(&[PLUGINS[0]]))?;
    std::fs::write(folder.join("canary.yaml"), config(&[CANARY, PLUGINS[3]]))?;
    // This puts the plugins into the cache.
    crate::commands::mortise("--version", &[PLUGINS[0], PLUGINS[3], CANARY])?;
    CASES.into_iter().try_for_each(|case| growth::measure(table, case, 1))
}
