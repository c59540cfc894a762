//! The controller and a real Karpenter on one cluster.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cluster::{Shape, pod};
use crate::controller::{create, load, plugins, start};
use crate::measure::{Table, cpu_share, peak_megabytes};
use crate::support::api::{CLAIMS, annotation, has_condition, name};
use crate::support::api_server::ApiServer;
use crate::support::karpenter::{
    Karpenter, has_own_network, launched, this_program_in_own_network,
};
use crate::support::{Object, Repeating, eventually, node};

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
        "Under a quarter",
        ours < theirs / 4.0,
    );
    let (ours, theirs) = (peak_megabytes(processes[0])?, peak_megabytes(processes[1])?);
    table.row(
        "Beside Karpenter: peak memory",
        format!("{ours:.0} MB, and Karpenter {theirs:.0} MB"),
        "Under a quarter",
        ours < theirs / 4.0,
    );
    Ok(())
}
