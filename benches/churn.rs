//! The controller on the largest cluster, whose pods never rest.
//!
//! Each replaced pod is five events, and also changes its PDB and its NodeClaim. The change that is
//! timed is a Job's pod, and the write revokes its node's permit.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cluster::{LARGEST, REPLICAS, Shape, claim, pdb, pod};
use crate::controller::{LONG_PERMITS, job_on, permitted, plugins};
use crate::feed::Feed;
use crate::measure::{Table, cpu_share, peak_megabytes};
use crate::support::api::name;
use crate::support::{Folder, Object, Repeating, Server, eventually};

const PODS_A_SECOND: f64 = 50.0;
const CHANGES: usize = 20;

/// With hashes, and with its times in the past whatever the date is.
fn as_of_today((number, object): (usize, Value)) -> Value {
    let days_ago = |days| chrono::Utc::now() - mortise::Duration::days(days);
    let object =
        Object(object).set("metadata.creationTimestamp", json!(days_ago(1 + number as i64 % 9)));
    match object.0["kind"].as_str() {
        Some("NodeClaim") => {
            object.hashed("1").set("status.lastPodEventTime", json!(days_ago(1))).0
        }
        Some("NodePool") => object.hashed("1").0,
        _ => object.0,
    }
}

/// As a rollout does: the new pod is created, bound and ready, and the old one ends. Its PDB and its
/// NodeClaim change too.
fn replace_pod(feed: &Feed, turn: usize) {
    // A step that shares no factor with the count reaches each pod once.
    let number = turn * 7919 % LARGEST.pods;
    let mut old = pod(number, LARGEST);
    let new = Object(old.clone()).set("metadata.name", format!("{}-{turn}", name(&old)));
    let pending = new.clone().set("status", json!({"phase": "Pending"}));
    let mut state = feed.state();
    state.tell("pods", "ADDED", &mut pending.clone().set("spec.nodeName", Value::Null).0);
    state.tell("pods", "MODIFIED", &mut { pending }.0);
    state.tell("pods", "MODIFIED", &mut { new }.0);
    old["metadata"]["deletionTimestamp"] = json!(chrono::Utc::now());
    state.tell("pods", "MODIFIED", &mut old);
    state.tell("pods", "DELETED", &mut old);

    let mut budget = pdb(number / REPLICAS, LARGEST);
    let mut spent = Object(budget.clone()).set("status.disruptionsAllowed", 0).0;
    state.tell("poddisruptionbudgets", "MODIFIED", &mut spent);
    state.tell("poddisruptionbudgets", "MODIFIED", &mut budget);
    // Karpenter notes each pod's coming and going.
    let key = ("nodeclaims".into(), name(&claim(number % LARGEST.nodes)).into());
    let mut claim = state.objects.remove(&key).unwrap();
    claim["status"]["lastPodEventTime"] = json!(chrono::Utc::now());
    state.tell("nodeclaims", "MODIFIED", &mut claim);
    state.objects.insert(key, claim);
}

/// Until the Gate is so.
fn seconds_until(feed: &Feed, start: Instant, is_so: impl Fn(&Value) -> bool) -> f64 {
    let time = || {
        let state = feed.state();
        state.gates.iter().find(|(time, gate)| *time > start && is_so(gate)).map(|(time, _)| *time)
    };
    eventually("the write to the Gate", || time().is_some());
    time().map_or(f64::MAX, |time| (time - start).as_secs_f64())
}

/// Starts the controller on a cluster of that shape with further objects, and waits for its first writes.
pub fn start_controller(
    shape: Shape,
    more: impl Iterator<Item = Value>,
    config: &str,
) -> Result<(Feed, Folder, Server)> {
    let machines = shape.pools().chain(shape.claims()).chain(shape.nodes());
    let objects =
        machines.enumerate().map(as_of_today).chain(shape.pdbs()).chain(shape.deployments());
    let (feed, kubeconfig) = Feed::start(shape, objects.chain(more))?;
    let folder = Folder::new();
    folder.write("kubeconfig", kubeconfig);
    folder.write("mortise.yaml", config);
    let arguments = "run --enforce --kubeconfig kubeconfig --config mortise.yaml --listen 127.0.0.1:0 --write-rate 500";
    let log = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-churn.log");
    let controller = Server::of(&mut folder.command(&format!("{arguments} {LONG_PERMITS}")), log);
    eventually("its first writes are made", || {
        feed.state().written_at.is_some_and(|time| time.elapsed() > Duration::from_secs(20))
    });
    Ok((feed, folder, controller))
}

pub fn run(table: &mut Table) -> Result<()> {
    let (feed, folder, controller) =
        start_controller(LARGEST, std::iter::empty(), &plugins(false))?;
    let (churning, start, mut turn) = (feed.clone(), Instant::now(), 0);
    let _churn = Repeating::start(move || {
        while (turn as f64) < start.elapsed().as_secs_f64() * PODS_A_SECOND {
            replace_pod(&churning, turn);
            turn += 1;
        }
    });
    // The first plans ask the plugins about every node.
    std::thread::sleep(Duration::from_secs(20));
    let [share] = cpu_share([controller.id()], Duration::from_secs(90))?;
    table.row(
        "The controller at that size, with 50 pods replaced a second: CPU",
        format!("{:.0}% of a core", share * 100.0),
        "Under 25%",
        share < 0.25,
    );

    let mut slowest: f64 = 0.0;
    for _ in 0..CHANGES {
        std::thread::sleep(Duration::from_millis(fastrand::u64(..2000)));
        let node = feed.state().gates.last().and_then(|(_, gate)| permitted(gate).pop());
        let (node, start) = (node.context("no node has a permit")?, Instant::now());
        feed.state().tell("pods", "ADDED", &mut job_on(&node));
        slowest = slowest.max(seconds_until(&feed, start, |gate| !permitted(gate).contains(&node)));
    }
    table.row(
        "There, from a change to its write",
        format!("{slowest:.2} s, the slowest of {CHANGES}"),
        "Under 1 s",
        slowest < 1.0,
    );
    let start = Instant::now();
    folder.write("mortise.yaml", plugins(true));
    let seconds = seconds_until(&feed, start, |gate| gate["spec"]["permits"] == json!({}));
    table.row("There, closing a window", format!("{seconds:.2} s"), "Under 2 s", seconds < 2.0);
    let megabytes = peak_megabytes(controller.id())?;
    table.row(
        "There, its peak memory",
        format!("{megabytes:.0} MB"),
        "Under 400 MB",
        megabytes < 400.0,
    );
    Ok(())
}
