//! One plan of a cluster that is in memory, through the library.
//!
//! Pods are matched to PDBs and grouped by topology while a cluster is read, so these rows leave that
//! out. A fit check is the scheduler with no catalog, where every node is a candidate. A plugin's cost
//! is what it adds to a plan, with its start. OPA's is its own timer for the query, over only the
//! fields that the rule reads.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mortise::{Cluster, Config, Plan, Planner, Verdict};
use serde_json::{Value, json};

use crate::cluster::{AT, LARGEST, TENTH, pod};
use crate::measure::{Table, fastest};
use crate::support::{Object, ROOT, frozen_fact};
use crate::{PLUGINS, config, dumps};

const RULE: &str = r#"package bench
held contains pod.spec.nodeName if {
    some pod in data.pods
    pod.metadata.labels.team == "payments"
}"#;

fn planner(plugins: &[&str]) -> Result<Planner> {
    Ok(Planner::new(&Config::parse("the config", &config(plugins), ".")?)?)
}

/// The largest cluster, with newer copies of some of its objects.
fn changed(objects: impl Iterator<Item = Object>) -> Result<Cluster> {
    let newer = objects.map(|object| object.set("metadata.resourceVersion", "9000000").0);
    let input = Planner::default().input().path(dumps::json(LARGEST)?)?;
    Ok(input.stream("the changes", newer.collect::<Value>().to_string().as_bytes())?.finish()?)
}

fn without_fit_check() -> impl Iterator<Item = Object> {
    LARGEST.pools().map(|pool| Object(pool).set("spec.disruption.consolidationPolicy", "WhenEmpty"))
}

fn undrifted() -> impl Iterator<Item = Object> {
    LARGEST.claims().map(|claim| Object(claim).condition("Drifted", "False", 1))
}

fn plan(planner: &Planner, cluster: &Cluster) -> Result<Plan> {
    let plan = planner.plan(cluster, AT.parse()?)?;
    ensure!(!plan.is_degraded(), "a plugin failed: {:?}", plan.plugins);
    Ok(plan)
}

fn time(runs: usize, planner: &Planner, cluster: &Cluster) -> Result<f64> {
    fastest(runs, || plan(planner, cluster).map(drop))
}

pub fn bundled(table: &mut Table) -> Result<()> {
    let planner = planner(&PLUGINS)?;
    // A snapshot keeps the indexes that its first plan builds, so each run gets a new one.
    let runs = (0..3).map(|_| time(1, &planner, &changed(without_fit_check())?));
    let millis = runs.collect::<Result<Vec<_>>>()?.into_iter().fold(f64::MAX, f64::min) * 1e3;
    table.row(
        "One evaluation with nine plugins, without the fit check",
        format!("{millis:.0} ms"),
        "Under 150 ms",
        millis < 150.0,
    );
    Ok(())
}

/// What a plugin adds to a plan, its start included.
pub fn calls(table: &mut Table) -> Result<()> {
    let (cluster, guest) = (changed(without_fit_check().chain(undrifted()))?, build_guest()?);
    let reading = |reads| {
        planner(&[&format!("{{name: reader, use: '{guest}', settings: {{reads: {reads}}}}}")])
    };
    let cel = |test| {
        let rule = format!("{{reason: Found, when: 'node.pods.exists(p, {test})'}}");
        planner(&[&format!("{{name: cel, use: 'builtin:cel', settings: {{reasons: [{rule}]}}}}")])
    };
    let planners = [
        planner(&[])?,
        reading("Node")?,
        reading("PodLabels")?,
        reading("EachPod")?,
        cel(r#"p.labels["team"] == "payments""#)?,
        cel(r#"p.labels["team"] == "payments" && p.ready"#)?,
        cel(r#"p.labels["app"].endsWith("000") && p.ready || p.workload.name == "app-0""#)?,
        cel(r#"p.name.contains("000-") || p.name.startsWith("app-0-")"#)?,
    ];
    // In turns, so that all see the same machine.
    let mut best = [f64::MAX; 8];
    for (place, planner) in planners.iter().enumerate().cycle().take(160) {
        best[place] = best[place].min(time(1, planner, &cluster)?);
    }
    let (opa, held) = ask_opa(&dumps::folder()?)?;
    for (planner, expected) in planners.iter().zip([0, 100, held, held, held, held, held, held]) {
        let proposed =
            plan(planner, &cluster)?.nodes.iter().filter(|node| node.reason.is_some()).count();
        ensure!(proposed == expected, "a plugin found {proposed} nodes, and not {expected}");
    }
    let [none, nodes, pods, handles, cel, cel_parts, cel_workloads, cel_names] =
        best.map(|seconds| seconds * 1e6);
    let call = (nodes - none) / LARGEST.nodes as f64;
    table.row(
        "A plugin that reads a label of each node",
        format!("{call:.2} µs a call"),
        "Under 2 µs",
        call < 2.0,
    );

    let (pod, times) = ((pods - none) / LARGEST.pods as f64, opa / (pods - none));
    let measured =
        format!("{pod:.3} µs a pod: {times:.0} times as fast as OPA ({:.0} ms)", opa / 1e3);
    table.row(
        "A plugin that reads a label of every pod, with `pod-labels`",
        measured,
        "Under 0.3 µs, and at least 10 times",
        pod < 0.3 && times >= 10.0,
    );
    for (what, micros, least) in [
        ("The same, with a handle for each pod", handles, 1.0),
        ("The same rule in `cel`", cel, 2.0),
        ("A rule in `cel` that reads more of a pod than one label", cel_parts, 2.0),
        ("One that reads what differs from workload to workload", cel_workloads, 2.0),
        ("One that reads nothing but each pod's name", cel_names, 2.0),
    ] {
        let (pod, times) = ((micros - none) / LARGEST.pods as f64, opa / (micros - none));
        let measured = format!("{pod:.2} µs a pod: {times:.1} times as fast as OPA");
        table.row(what, measured, &format!("At least {least} times"), times >= least);
    }
    Ok(())
}

/// Each pod is looked for among a fact's items by its own name, so no two pods share the work.
pub fn join(table: &mut Table) -> Result<()> {
    let rule = "node.pods.exists(p, facts.pinned.exists(i, i.namespace == p.namespace && i.name == p.name))";
    let plugin = json!({"name": "cel", "use": "builtin:cel", "allowFacts": ["pinned"], "settings": {"reasons": [{"reason": "Found", "when": rule}]}});
    let facts = json!([{"name": "pinned", "http": {"url": "http://127.0.0.1:9"}}]);
    let config = json!({"version": 1, "facts": facts, "plugins": [plugin]});
    let planner = Planner::new(&Config::parse("the config", &config.to_string(), ".")?)?;
    let pinned = (0..200).map(|number| {
        let metadata = pod(TENTH.pods - 1 - number, TENTH)["metadata"].take();
        json!({"namespace": metadata["namespace"], "name": metadata["name"]})
    });
    let fact = frozen_fact("pinned", pinned.collect()).0.to_string();
    let input = planner.input().path(dumps::json(TENTH)?)?;
    let cluster = input.stream("the fact", fact.as_bytes())?.finish()?;
    let (seconds, plan) = (time(3, &planner, &cluster)?, plan(&planner, &cluster)?);
    let found = plan.nodes.iter().filter(|node| node.reason.is_some()).count();
    ensure!(found >= 200, "the rule found only {found} nodes");
    table.row(
        "A CEL `exists` over 15,000 pods and a fact of 200 items",
        format!(
            "{:.0} ms, and {} million fuel",
            seconds * 1e3,
            plan.plugins[0].usage.fuel / 1_000_000
        ),
        "Within the default limits",
        true,
    );
    Ok(())
}

fn build_guest() -> Result<String> {
    let (target, path) =
        (format!("{ROOT}/target/guests"), std::env::var("GUEST_PATH").or(std::env::var("PATH"))?);
    let arguments = "build --quiet --locked --package label-reader --target wasm32-unknown-unknown --profile plugin --target-dir";
    let status =
        Command::new("cargo").args(arguments.split(' ')).arg(&target).env("PATH", path).status()?;
    ensure!(status.success(), "cannot build the guest");
    Ok(format!("{target}/wasm32-unknown-unknown/plugin/label_reader.wasm"))
}

/// The microseconds of the rule's evaluation alone, and how many nodes it finds. OPA gets only
/// the parts of the pods that it reads.
fn ask_opa(folder: &Path) -> Result<(f64, usize)> {
    let pods = LARGEST.objects().filter(|object| object["kind"] == "Pod").map(|pod| {
        json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": {"nodeName": pod["spec"]["nodeName"]}})
    });
    std::fs::write(folder.join("pods.json"), json!({"pods": pods.collect::<Value>()}).to_string())?;
    std::fs::write(folder.join("rule.rego"), RULE)?;
    let arguments = "eval --metrics --optimize-store-for-read-speed -d pods.json -d rule.rego count(data.bench.held)";
    let answers = (0..3).map(|_| {
        let output = Command::new("opa").args(arguments.split(' ')).current_dir(folder).output();
        let answer: Value = serde_json::from_slice(&output.context("cannot run opa")?.stdout)?;
        let figures = [
            &answer["metrics"]["timer_rego_query_eval_ns"],
            &answer["result"][0]["expressions"][0]["value"],
        ];
        figures[0].as_u64().zip(figures[1].as_u64()).context("OPA gave no result")
    });
    let (nanos, held) = answers.collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or_default();
    Ok((nanos as f64 / 1e3, held as usize))
}

/// What a node before the last 29 has free, by its number: CPU in thousandths and memory in GiB,
/// and whether it is tainted. The last 29 have room for all but one of a node's pods.
type Spare = fn(usize) -> (i64, i64, bool);

pub fn fit(table: &mut Table) -> Result<()> {
    let cases: [(&str, Spare); 4] = [
        ("room for one pod on each node", |_| (600, 1, false)),
        ("room for 29 pods, on the last nodes", |_| (0, 0, false)),
        ("the same, and CPU or memory free on all others", |number| {
            if number % 2 == 0 { (4000, 0, false) } else { (0, 16, false) }
        }),
        ("the same, and room behind a taint on all others", |_| (4000, 16, true)),
    ];
    let full = changed(std::iter::empty())?;
    let requested = |node: &Value| {
        let node = full.node(node["metadata"]["name"].as_str()?)?;
        Some((node.requested("cpu"), node.requested("memory")))
    };
    for (case, spare) in cases {
        let nodes = LARGEST.nodes().enumerate().map(|(number, node)| {
            let (cpu, memory) = requested(&node).unwrap_or_default();
            let (more_cpu, more_memory, is_tainted) = if number < LARGEST.nodes - 29 { spare(number) } else { (600, 1, false) };
            let taints = Vec::from_iter(is_tainted.then(|| json!({"key": "reserved", "effect": "NoSchedule"})));
            let offered = json!({"cpu": format!("{}m", cpu + more_cpu), "memory": memory + (more_memory << 30), "pods": 234});
            Object(node).set("status.allocatable", offered).set("spec.taints", taints)
        });
        let pools = LARGEST.pools().map(|pool| Object(pool).limit("100%"));
        let (cluster, planner) =
            (changed(nodes.chain(pools).chain(undrifted()))?, Planner::default());
        let millis = time(1, &planner, &cluster)? * 1e3;
        let nodes = plan(&planner, &cluster)?.nodes;
        let misfits = nodes
            .iter()
            .filter(|node| node.notes.iter().any(|note| note.kind() == "no-room"))
            .count();
        ensure!(
            misfits == nodes.iter().filter(|node| node.verdict == Verdict::Keep).count(),
            "not every node is a candidate"
        );

        table.row(
            &format!("The fit check: {case}"),
            format!("{millis:.0} ms, with no room for {misfits} nodes"),
            "Under 1 s",
            millis < 1000.0,
        );
    }
    Ok(())
}
