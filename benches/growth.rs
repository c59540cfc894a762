//! Inputs that tempt an algorithm to be quadratic, at a usual size and at ten times that.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cluster::AT;
use crate::commands::mortise;
use crate::measure::{Cost, Table, ending_with};
use crate::support::{Object, Scenario, cluster, node, pdb, pod, pool};
use crate::{dumps, rollouts};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// What it is, its command, and its input at a multiple of the usual size.
pub type Case = (&'static str, &'static str, fn(usize) -> Scenario);

const CASES: [Case; 10] = [
    ("one anti-affine pod on each of 500 nodes", "plan", |times| {
        with_pods(500 * times, 1, |_| avoiding(pod("web"), json!({"matchLabels": {"app": "web"}})))
    }),
    ("2,000 pods whose anti-affinity is `app NotIn [own]`", "plan", |times| {
        with_pods(200 * times, 10, |app| avoiding(pod(app), expression("app", "NotIn", &[app])))
    }),
    ("2,000 pods that each have their own spread and affinity", "plan", |times| {
        with_pods(200 * times, 10, |app| {
            let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": app}}});
            let spread =
                Object(term.clone()).set("maxSkew", 1).set("whenUnsatisfiable", "DoNotSchedule");
            let nodes = json!({"nodeSelectorTerms": [expression("reserved-for", "NotIn", &[app])]});
            pod(app).set("spec.topologySpreadConstraints", json!([spread.0])).set(
                "spec.affinity",
                json!({"podAffinity": {REQUIRED: [term]}, "nodeAffinity": {REQUIRED: nodes}}),
            )
        })
    }),
    ("2,000 PDBs by `Exists`", "plan", |times| {
        let by_key =
            |app: String| pdb(&app, 1).set("spec.selector", expression(&app, "Exists", &[]));
        with_pods(200 * times, 10, |app| pod(app).label(app, "yes"))
            .with_all(apps(2000 * times).map(by_key))
    }),
    ("200 PDBs with an empty selector, on 2,000 pods", "plan", |times| {
        with_pods(200 * times, 10, pod)
            .with_all(apps(200 * times).map(|app| pdb(&app, 1).set("spec.selector", json!({}))))
    }),
    ("1,000 Deployments with PDBs in one namespace", "lint", |times| {
        cluster![pool("general")]
            .with_all(apps(1000 * times).map(deployment))
            .with_all(apps(1000 * times).map(|app| pdb(&app, 1)))
    }),
    ("2,000 pods that start first, with a Service on each one's hash", "lint", |times| {
        let service = |app: String| {
            let spec = json!({"selector": {"app": app, "pod-template-hash": app}});
            deployment(app).set("apiVersion", "v1").set("kind", "Service").set("spec", spec)
        };
        let pods = with_pods(200 * times, 10, |app| {
            let owned = pod(app).set("metadata.ownerReferences.0.name", format!("{app}-{app}"));
            owned.label("pod-template-hash", app).label("mortise/start-first", "true")
        });
        pods.with_all(apps(2000 * times).map(deployment)).with_all(apps(2000 * times).map(service))
    }),
    ("five hourly budgets", "lint", |times| {
        cluster![budgets(5 * times, |number| format!("{number} * * * *"))]
    }),
    ("five budgets at `*/2 * * * *`", "lint", |times| {
        cluster![budgets(5 * times, |_| "*/2 * * * *".into())]
    }),
    ("a week of ten nodes under a budget of `* * * * *` for `1m`", "simulate", |times| {
        let always = json!([{"nodes": "0", "schedule": "* * * * *", "duration": "1m"}]);
        cluster![pool("general").budgets(always)]
            .with_all(apps(10 * times).map(|name| node(&name).drifted()))
    }),
];

fn deployment(app: String) -> Object {
    let spec = json!({"replicas": 3, "template": {"metadata": {"labels": {"app": app}}}});
    let metadata = json!({"name": app, "namespace": "shop"});
    Object(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    )
}

fn apps(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("app-{number}"))
}

fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

fn avoiding(pod: Object, selector: Value) -> Object {
    pod.set(
        "spec.affinity.podAntiAffinity",
        json!({REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": selector}]}),
    )
}

/// Nodes that are half empty, in a pool that consolidates.
fn with_pods(nodes: usize, each: usize, make: fn(&str) -> Object) -> Scenario {
    let mut pods = apps(nodes * each).map(|app| make(&app).cpu("100m"));
    let nodes = (0..nodes).map(|number| {
        let name = format!("node-{number}");
        let roomy = node(&name).with_node(|node| node.set("status.allocatable.pods", "20"));
        roomy
            .label(HOSTNAME, &name)
            .label(ZONE, ["a", "b", "c"][number % 3])
            .pods(pods.by_ref().take(each))
    });
    cluster![pool("general").consolidating().limit("10%")].with_all(nodes)
}

fn budgets(count: usize, schedule: fn(usize) -> String) -> Object {
    let budget = |number: usize| json!({"nodes": (number + 1).to_string(), "schedule": schedule(number), "duration": "1m"});
    pool("general").budgets((0..count).map(budget).collect())
}

pub const WRITE_INPUT: &str = "--write-growth-input";

pub fn write_input(what: &str, times: usize) -> Result<()> {
    let case = CASES.iter().chain(&rollouts::CASES).find(|case| case.0 == what);
    let (.., make) = case.context("there is no such case")?;
    Ok(std::fs::write(dumps::folder()?.join("growth.json"), make(times).json())?)
}

pub fn run(table: &mut Table) -> Result<()> {
    for case in CASES {
        measure(table, case, 3)?;
    }
    let cost = |overlays| ending_with(&[0, 1], 3, &mut lint_of(overlays)?, None);
    row(table, "`lint`, 100 overlays of a base with 50 workloads", cost(100)?, cost(1000)?, "");
    Ok(())
}

pub fn measure(table: &mut Table, (what, arguments, _): Case, runs: usize) -> Result<()> {
    let cost = |times: &str| -> Result<(Cost, bool)> {
        // A child's peak of memory starts at its parent's size, so another process makes the input.
        let mut writer = Command::new(std::env::current_exe()?);
        ensure!(writer.args([WRITE_INPUT, what, times]).status()?.success(), "cannot write {what}");
        let mut command = mortise(&format!("{arguments} -f growth.json --at {AT}"), &[])?;
        let is_refused = arguments == "plan"
            && String::from_utf8(command.output()?.stderr)?.contains("pairs with pods");
        let statuses: &[_] = if is_refused { &[2] } else { &[0, 1] };
        Ok((ending_with(statuses, runs, &mut command, None)?, is_refused))
    };
    let ((usual, _), (large, is_refused)) = (cost("1")?, cost("10")?);
    let command = arguments.split(' ').next().unwrap_or_default();
    let remark = if is_refused { ", and is refused" } else { "" };
    row(table, &format!("`{command}`, {what}"), usual, large, remark);
    Ok(())
}

pub fn row(table: &mut Table, what: &str, usual: Cost, large: Cost, remark: &str) {
    let times = (large.seconds / usual.seconds).max(large.megabytes / usual.megabytes);
    let measured = format!("{usual}. Ten times takes {large}{remark}: {times:.0} times");
    table.row(what, measured, "At most 15 times", times <= 15.0);
}

/// Writes a repository in which each overlay patches the base, adds a pool, and silences a finding.
fn lint_of(overlays: usize) -> Result<Command> {
    let root = dumps::folder()?.join(format!("overlays-{overlays}"));
    let write = |folder: &str, name: &str, text: String| {
        std::fs::create_dir_all(root.join(folder))?;
        std::fs::write(root.join(folder).join(name), text)
    };
    let pdbs = apps(50).map(|app| pdb(&app, 1));
    let base = cluster![pool("general")].with_all(apps(50).map(deployment)).with_all(pdbs);
    write("base", "all.yaml", base.yaml())?;
    write("base", "kustomization.yaml", "resources: [all.yaml]".into())?;
    for number in 0..overlays {
        let folder = format!("overlays/team-{number}");
        let kustomization = "resources: [../../base, pool.yaml]\npatches: [{path: patch.yaml}]";
        write(&folder, "kustomization.yaml", kustomization.into())?;
        write(&folder, "patch.yaml", cluster![pool("general").limit("3")].yaml())?;
        let own = cluster![pool(&format!("team-{number}")).limit("0")].yaml();
        write(&folder, "pool.yaml", format!("# mortise-ignore always-blocked: frozen\n{own}"))?;
    }
    mortise(&format!("lint -f overlays-{overlays}"), &[])
}
