//! The controller and a real Karpenter on one cluster.
//!
//! There are 1,000 nodes and 8,000 pods, of which ten are replaced a second. Karpenter's budget is 0,
//! so it replaces nothing. After a new image every vetoed node needs its hold, so `--write-rate` sets
//! most of that row's time. The search is of 500 full nodes with 4,000 pods.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mortise::{NodePlan, Planner};
use serde_json::{Value, json};

use crate::cluster::{Shape, pod};
use crate::controller::{create, load, plugins, start};
use crate::measure::{Table, cpu_share, peak_megabytes};
use crate::prices;
use crate::support::api::{self, CLAIMS, PODS, POOLS, annotation, has_condition, name};
use crate::support::api_server::ApiServer;
use crate::support::karpenter::{
    Karpenter, has_own_network, launched, this_program_in_own_network,
};
use crate::support::{self, Folder, Object, Repeating, ZONE, eventually, node};

const SHAPE: Shape = Shape { nodes: 1000, pods: 8000, namespaces: 40 };
const PODS_A_SECOND: f64 = 10.0;

fn bound_pod(number: usize) -> Object {
    Object(pod(number, SHAPE)).set("spec.nodeName", format!("n{}", number % SHAPE.nodes))
}

/// Runs a group again in a network namespace, since Karpenter listens on every interface.
fn in_own_network(table: &mut Table, group: &str, run: fn(&mut Table) -> Result<()>) -> Result<()> {
    if std::env::var_os("KARPENTER_BIN").is_none() {
        table.row(
            &format!("The group `{group}`"),
            "Not measured, as KARPENTER_BIN is not set",
            "",
            true,
        );
        return Ok(());
    }
    if has_own_network() {
        return run(table);
    }
    let mut command = this_program_in_own_network();
    command.envs(std::env::var_os("BENCH_KARPENTER_CRDS").map(|it| ("KARPENTER_CRDS", it)));
    let output = command.arg(group).env_remove("BENCH_BASELINE").output()?;
    // Without the head of its own table.
    String::from_utf8_lossy(&output.stdout).lines().skip(2).for_each(|row| println!("{row}"));
    ensure!(
        output.status.success(),
        "a target beside Karpenter is missed. {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

pub fn cost(table: &mut Table) -> Result<()> {
    in_own_network(table, "karpenter", measure_cost)
}

pub fn stall(table: &mut Table) -> Result<()> {
    in_own_network(table, "stall", measure_stall)
}

pub fn search(table: &mut Table) -> Result<()> {
    in_own_network(table, "search", measure_search)
}

/// As kwok's `instance_types.json`. The nodes' own type is the cheapest for each CPU, so no move saves anything.
fn kwok_types() -> Value {
    let own = ("c-4x-amd64-linux".into(), 4, 8, 0.04);
    let entry = |(name, cpus, gib, price): (String, u32, u32, f64)| {
        let one = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
        let offering = |zone| {
            let requirements = [one("karpenter.sh/capacity-type", "on-demand"), one(ZONE, zone)];
            json!({"Price": price * f64::from(cpus), "Available": true, "Requirements": requirements})
        };
        json!({
            "name": name, "architecture": "amd64", "operatingSystems": ["linux"],
            "offerings": (["test-zone-a", "test-zone-b", "test-zone-c"].map(offering)),
            "resources": {"cpu": cpus.to_string(), "memory": format!("{gib}Gi"), "pods": "64"},
        })
    };
    prices::types().skip(1).chain([own]).map(entry).collect()
}

/// Both try every merge and every node of 500 full ones, and find nothing.
fn measure_search(table: &mut Table) -> Result<()> {
    const NODES: usize = 500;
    let (server, folder) = (ApiServer::start(), Folder::new());
    folder.write("types.json", kwok_types().to_string());
    let on_demand =
        json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]);
    let pool = Karpenter::pool("general", &[], json!([{"nodes": "0"}]))
        .consolidating()
        .consolidate_after("0s")
        .set("spec.template.spec.requirements", on_demand);
    let pods = (0..NODES * 8).map(|number| {
        let pod = support::pod(&format!("app-{}", number / 40)).cpu("480m");
        pod.set("metadata.name", format!("p{number}"))
            .set("metadata.namespace", SHAPE.namespace(0))
            .set("metadata.ownerReferences", Value::Null)
            .set("spec.nodeName", format!("n{}", number % NODES))
            .0
    });
    let machines = (0..NODES).flat_map(|number| machine(number, "general"));
    load(&server.api(), SHAPE, [pool.0].into_iter().chain(machines).chain(pods))?;
    let types = folder.path().join("types.json").display().to_string();
    let karpenter =
        Karpenter::start_with(server, None, "", &[("INSTANCE_TYPES_FILE_PATH", &types)]);
    eventually("every node can be consolidated", || {
        std::thread::sleep(Duration::from_secs(5));
        karpenter.api.list(CLAIMS).iter().all(|claim| has_condition(claim, "Consolidatable"))
    });

    // With the budget closed a search takes no time, so the first long one for single nodes is the whole.
    let seconds = || ["multi", "single"].map(|kind| karpenter.searches(kind)[1]);
    let before = seconds();
    karpenter.set_budget("general", "100%");
    let opened = Instant::now();
    while seconds()[1] < before[1] + 1.0 {
        ensure!(opened.elapsed() < Duration::from_mins(10), "Karpenter's search has not ended");
        std::thread::sleep(Duration::from_secs(5));
    }
    let theirs = seconds().iter().sum::<f64>() - before.iter().sum::<f64>();
    karpenter.process.signal("STOP");

    folder.write("catalog.json", folder.run("catalog -o json types.json").ok());
    let dump = [POOLS, CLAIMS, api::NODES, PODS]
        .map(|path| karpenter.api.get(path).to_string())
        .join("\n");
    let planner = Planner::default().catalog(folder.path().join("catalog.json"))?;
    let cluster = planner.input().stream("dump", dump.as_bytes())?.finish()?;
    let began = Instant::now();
    let plan = planner.plan(&cluster, chrono::Utc::now())?;
    let ours = began.elapsed().as_secs_f64();
    let is_tried = |node: &NodePlan| node.notes.iter().any(|note| note.kind() == "no-saving");
    ensure!(
        plan.nodes.iter().filter(|node| is_tried(node)).count() == NODES,
        "not every node was tried"
    );
    table.row(
        "The whole search of 500 nodes, with 1,300 instance types",
        format!(
            "{:.0} ms: {:.0} times as fast as Karpenter ({theirs:.0} s)",
            ours * 1e3,
            theirs / ours
        ),
        "At least 100 times",
        theirs / ours >= 100.0,
    );
    Ok(())
}

fn machine(number: usize, pool: &str) -> Vec<Value> {
    let (name, zone) = (format!("n{number}"), format!("test-zone-{}", ["a", "b", "c"][number % 3]));
    launched(node(&name).in_pool(pool).pods([]), &name, &zone).into()
}

/// Karpenter takes the nodes that drifted first, so the other pool's waits for every hold.
fn measure_stall(table: &mut Table) -> Result<()> {
    const VETOED: usize = 2000;
    let server = ApiServer::start();
    let pools =
        ["general", "other"].map(|name| Karpenter::pool(name, &["4"], json!([{"nodes": "10%"}])).0);
    let machines =
        (0..VETOED).flat_map(|number| machine(number, "general")).chain(machine(VETOED, "other"));
    load(&server.api(), SHAPE, pools.into_iter().chain(machines))?;
    let karpenter = Karpenter::start(server, None);
    let config = "{version: 1, plugins: [{name: freeze, use: 'builtin:calendar', nodePools: [general], settings: {paused: true}}]}";
    let _controller = start(&karpenter.server, config, "");
    let count = |is_counted: fn(&Value) -> bool| {
        std::thread::sleep(Duration::from_secs(5));
        karpenter.api.list(CLAIMS).iter().filter(|claim| is_counted(claim)).count()
    };
    eventually("every claim has its hash", || {
        count(|claim| annotation(claim, "karpenter.sh/nodepool-hash").is_some()) > VETOED
    });
    std::thread::sleep(Duration::from_secs(60));

    let began = Instant::now();
    karpenter.drift("general");
    eventually("all have drifted", || count(|claim| has_condition(claim, "Drifted")) == VETOED);
    let behind = Instant::now();
    karpenter.drift("other");
    let other = json!({"metadata": {"name": format!("claim-n{VETOED}")}});
    while karpenter.is_untouched(&other) && began.elapsed() < Duration::from_mins(20) {
        std::thread::sleep(Duration::from_secs(1));
    }
    let (since_image, waited) = (began.elapsed().as_secs(), behind.elapsed().as_secs());
    let kept = count(|claim| !has_condition(claim, "DisruptionReason"));
    ensure!(kept >= VETOED, "a vetoed node went");
    table.row(
        "A new image on 2,000 vetoed nodes: the wait of another pool's drift",
        format!("{waited} s, which ends {since_image} s after the new image"),
        "Under 300 s",
        since_image < 300,
    );
    Ok(())
}

fn measure_cost(table: &mut Table) -> Result<()> {
    let server = ApiServer::start();
    let api = server.api();
    // With no budget it replaces nothing, so it does the least that it can.
    let pool = Karpenter::pool("general", &["4"], json!([{"nodes": "0"}]))
        .consolidating()
        .consolidate_after("5m");
    let machines = (0..SHAPE.nodes).flat_map(|number| machine(number, "general"));
    load(
        &api,
        SHAPE,
        [pool.0]
            .into_iter()
            .chain(machines)
            .chain((0..SHAPE.pods).map(|number| bound_pod(number).0)),
    )?;
    let karpenter = Karpenter::start(server, None);
    let controller = start(&karpenter.server, &plugins(false), "--write-rate 100");
    let (began, mut turn) = (Instant::now(), 0);
    let _churn = Repeating::start(move || {
        if (turn as f64) < began.elapsed().as_secs_f64() * PODS_A_SECOND {
            for old in (turn..turn + 3).map(bound_pod) {
                let path = format!(
                    "/api/v1/namespaces/{}/pods/{}",
                    old.0["metadata"]["namespace"].as_str().unwrap(),
                    name(&old.0)
                );
                api.call("DELETE", &path, &json!({"gracePeriodSeconds": 0})).unwrap();
                create(&api, old.set("metadata.uid", Value::Null).0).unwrap();
            }
            turn += 3;
        }
    });
    // Karpenter begins with a write to every NodeClaim.
    std::thread::sleep(Duration::from_secs(90));
    let processes = [controller.id(), karpenter.process.id()];
    let [ours, theirs] = cpu_share(processes, Duration::from_secs(60))?.map(|share| share * 100.0);
    table.row(
        "Beside Karpenter: CPU",
        format!("{ours:.1}% of a core, and Karpenter {theirs:.1}%"),
        "Under a twentieth",
        ours < theirs / 20.0,
    );
    let (ours, theirs) = (peak_megabytes(processes[0])?, peak_megabytes(processes[1])?);
    table.row(
        "Beside Karpenter: peak memory",
        format!("{ours:.0} MB, and Karpenter {theirs:.0} MB"),
        "Under a tenth",
        ours < theirs / 10.0,
    );
    Ok(())
}
