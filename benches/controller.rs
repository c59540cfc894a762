//! `mortise run --enforce` on a real API server, with no Karpenter to answer it.
//!
//! It enforces ten plugins on 2,000 nodes and 20,000 pods, 1,020 of which are guarded.
//! The change is a Job's pod on a node with
//! a permit, and the write revokes that permit. The window is closed by pausing `calendar`. The cost of
//! the admission policies is by the API server's own metric, over 500 dry runs of each kind.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cluster::{Shape, pod};
use crate::measure::{Table, peak_megabytes, process};
use crate::support::api::{Api, CLAIMS, EVENTS, GATE, NODES, POOLS, Watch, name};
use crate::support::api_server::ApiServer;
use crate::support::{Object, Server, eventually};
use crate::{PLUGINS, config, growth};

const SHAPE: Shape = Shape { nodes: 2000, pods: 20_000, namespaces: 40 };
const CHANGES: usize = 10;
const GATES: &str = "/apis/policy.mortise/v1/gates";
/// With no Karpenter to use them, permits would lapse before they are measured.
pub const LONG_PERMITS: &str = "--lead 1h --turn 1h";
/// Longer than the controller's longest rest.
const QUIET: Duration = Duration::from_secs(35);

/// Every change to what the controller can write, apart from its Lease and the renewals of the guard.
struct Writes {
    seen: Arc<Mutex<Vec<(Instant, Value)>>>,
    _watches: Vec<Watch>,
}

impl Writes {
    fn watch(api: &Api) -> Self {
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let watch = |path| {
            let seen = seen.clone();
            let last_spec = Mutex::new(api.get(GATE)["spec"].take());
            let list = api.get(&format!("{path}?limit=1"));
            let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default();
            api.watch_after(version.into(), path, move |kind, object| {
                assert_ne!(kind, "RESET", "the watch of {path} broke: {object}");
                if object["kind"] != "Gate"
                    || std::mem::replace(&mut *last_spec.lock().unwrap(), object["spec"].clone())
                        != object["spec"]
                {
                    seen.lock().unwrap().push((Instant::now(), object.clone()));
                }
            })
        };
        let paths = [NODES, CLAIMS, POOLS, GATES, EVENTS, "/api/v1/namespaces/default/configmaps"];
        Self { _watches: paths.map(watch).into(), seen }
    }

    fn since(&self, start: Instant, is_counted: impl Fn(&Value) -> bool) -> Vec<Instant> {
        let seen = self.seen.lock().unwrap();
        seen.iter()
            .filter(|(time, object)| *time >= start && is_counted(object))
            .map(|(time, _)| *time)
            .collect()
    }

    /// Until the Gate is so.
    fn seconds_until(&self, start: Instant, is_so: impl Fn(&Value) -> bool) -> f64 {
        let times = || self.since(start, |object| object["kind"] == "Gate" && is_so(object));
        eventually("the write to the Gate", || !times().is_empty());
        (times()[0] - start).as_secs_f64()
    }

    fn await_rest(&self, rest: Duration, is_counted: impl Fn(&Value) -> bool) {
        std::thread::sleep(rest);
        eventually("a rest", || self.since(Instant::now() - rest, &is_counted).is_empty());
    }
}

fn is_lever(object: &Value) -> bool {
    object["kind"] != "Event" && object["kind"] != "ConfigMap"
}

/// Without what would hold every node from the start: `minAge`, as the server sets the creation
/// times, and a rate that the first picks use up.
pub fn plugins(is_closed: bool) -> String {
    config(&[&PLUGINS[..], &["{name: start-first, use: 'builtin:start-first'}"]].concat())
        .replace("minAge: 2h, ", "")
        .replace("max: 200", "max: 2000")
        .replace("allow: [{schedule: 0 6 * * *, duration: 14h}]", &format!("paused: {is_closed}"))
}

pub fn start(server: &ApiServer, config: &str, flags: &str) -> Server {
    server.folder.write("mortise.yaml", config);
    let arguments = format!(
        "run --enforce --kubeconfig kubeconfig --config mortise.yaml --listen 127.0.0.1:0 {flags}"
    );
    let log = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-controller.log");
    Server::of(&mut server.folder.command(&arguments), log)
}

pub fn live_plan(table: &mut Table) -> Result<()> {
    let server = ApiServer::start_with("", None);
    load(&server.api(), SHAPE, SHAPE.objects())?;
    let ours = process(3, &mut server.folder.command("plan --kubeconfig kubeconfig"), None)?;
    let listing = mortise::input::DUMP_COMMAND.trim_start_matches("kubectl ");
    let kubectl = process(3, &mut server.kubectl(listing), None)?;
    let (times, share) = (kubectl.seconds / ours.seconds, ours.megabytes / kubectl.megabytes);
    table.row(
        "A live `plan` of 2,000 nodes and 20,000 pods",
        format!("{ours}: {times:.1} times as fast as `kubectl get` ({kubectl})"),
        "At least 3 times, with a tenth of its memory",
        times >= 3.0 && share <= 0.1,
    );
    Ok(())
}

/// A third of the nodes have drifted, so `status` simulates each pool's rollout.
pub fn status(table: &mut Table) -> Result<()> {
    let cost = |nodes| {
        let shape = Shape { nodes, pods: 5 * nodes, ..SHAPE };
        let server = ApiServer::start_with("", None);
        load(&server.api(), shape, shape.objects())?;
        let mut command = server.folder.command("status --kubeconfig kubeconfig");
        let text = String::from_utf8(command.output()?.stdout)?;
        ensure!(text.contains("should end at"), "no rollout has an expected end: {text}");
        process(3, &mut command, None)
    };
    growth::row(table, "A live `status` of 200 nodes", cost(200)?, cost(2000)?, "");
    Ok(())
}

pub fn run(table: &mut Table) -> Result<()> {
    let server = ApiServer::start_with("", None);
    let api = server.api();
    load(&api, SHAPE, SHAPE.objects().chain(SHAPE.deployments()))?;
    let controller = start(&server, &plugins(false), LONG_PERMITS);
    eventually("there is a Gate", || !api.list(GATES).is_empty());
    let writes = Writes::watch(&api);
    writes.await_rest(Duration::from_secs(20), |_| true);

    let resting = Instant::now();
    std::thread::sleep(QUIET);
    let idle = writes.since(resting, |_| true).len();
    table.row(
        "The controller: writes while nothing changes",
        format!("{idle} in {} s, apart from renewing its Lease and the guard", QUIET.as_secs()),
        "None",
        idle == 0,
    );

    let delays = (0..CHANGES).map(|_| delay(&api, &writes)).collect::<Result<Vec<_>>>()?;
    let slowest = delays.into_iter().fold(0.0, f64::max);
    table.row(
        "From a change to its write",
        format!("{slowest:.2} s, the slowest of {CHANGES}"),
        "Under 1 s",
        slowest < 1.0,
    );

    let (of_node, of_claim) = cost_of_policies(&api)?;
    table.row(
        "What the admission policies add to a write",
        format!("{of_node:.2} ms for a Node, {of_claim:.2} ms for a NodeClaim's status"),
        "Under 1 ms",
        of_node.max(of_claim) < 1.0,
    );

    let (seconds, count) = close(&server, &writes)?;
    table.row(
        "Closing a window on every node",
        format!("{seconds:.2} s with one write; {count} more follow, for Karpenter's progress"),
        "Under 2 s",
        seconds < 2.0,
    );
    let megabytes = peak_megabytes(controller.id())?;
    table.row("Its peak memory", format!("{megabytes:.0} MB"), "Under 200 MB", megabytes < 200.0);
    Ok(())
}

/// The Nodes that have a permit for drift.
pub fn permitted(gate: &Value) -> Vec<String> {
    let permits = gate["spec"]["permits"].as_object().into_iter().flat_map(|each| each.values());
    let for_drift = permits.filter(|permit| permit["reason"] == "Drifted");
    for_drift.filter_map(|permit| Some(permit["node"].as_str()?.into())).collect()
}

/// In milliseconds, by the API server's own stopwatch around all validating policies.
fn cost_of_policies(api: &Api) -> Result<(f64, f64)> {
    const WRITES: usize = 500;
    let spent = || {
        let mut seconds = 0.0;
        api.each_line("/metrics", |line| {
            if line.starts_with("apiserver_admission_controller_admission_duration_seconds_sum")
                && line.contains("\"ValidatingAdmissionPolicy\",operation=\"UPDATE\"")
            {
                seconds += line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
            }
            true
        });
        seconds
    };
    let cost = |path: &str, part: &str, patch: Value| -> Result<f64> {
        let (objects, before) = (api.list(path), spent());
        for object in objects.iter().take(WRITES) {
            api.call("PATCH", &format!("{path}/{}{part}?dryRun=All", name(object)), &patch)?;
        }
        ensure!(spent() > before, "the API server has no metric for the policies");
        Ok((spent() - before) * 1e3 / WRITES as f64)
    };
    Ok((
        cost(NODES, "", json!({"metadata": {"labels": {"measured": "true"}}}))?,
        cost(CLAIMS, "/status", json!({"status": {"lastPodEventTime": "2020-01-02T00:00:00Z"}}))?,
    ))
}

/// `workload-guard` vetoes its node for it.
pub fn job_on(node: &str) -> Value {
    let job = Object(pod(0, SHAPE)).set("metadata.name", format!("job-on-{node}"));
    job.set("spec.nodeName", node).owned_by("batch/v1", "Job").0
}

/// From before a Job's pod is created until a watch shows that its node's permit is gone.
fn delay(api: &Api, writes: &Writes) -> Result<f64> {
    writes.await_rest(Duration::from_secs(2), is_lever);
    let node = permitted(&api.get(GATE)).pop().context("no node has a permit")?;
    let start = Instant::now();
    create(api, job_on(&node))?;
    Ok(writes.seconds_until(start, |gate| !permitted(gate).contains(&node)))
}

/// The seconds from the new config until no permit is left, and the writes that follow.
fn close(server: &ApiServer, writes: &Writes) -> Result<(f64, usize)> {
    ensure!(!permitted(&server.api().get(GATE)).is_empty(), "the window is closed already");
    let start = Instant::now();
    server.folder.write("mortise.yaml", plugins(true));
    let seconds = writes.seconds_until(start, |gate| gate["spec"]["permits"] == json!({}));
    writes.await_rest(Duration::from_secs(10), is_lever);
    Ok((seconds, writes.since(start, is_lever).len() - 1))
}

pub fn load(api: &Api, shape: Shape, objects: impl Iterator<Item = Value> + Send) -> Result<()> {
    for app in 0..shape.namespaces {
        api.call(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": shape.namespace(app)}}),
        )?;
    }
    let objects = Mutex::new(objects);
    let next = || objects.lock().ok()?.next();
    std::thread::scope(|scope| {
        let loaders = [(); 4].map(|()| {
            scope.spawn(|| std::iter::from_fn(next).try_for_each(|object| create(api, object)))
        });
        loaders.into_iter().try_for_each(|loader| loader.join().unwrap())
    })
}

/// With its status. The last pod event is put in the past, whatever the date is.
pub fn create(api: &Api, mut object: Value) -> Result<()> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let path = match object["kind"].as_str().unwrap_or_default() {
        "NodePool" => POOLS.into(),
        "NodeClaim" => CLAIMS.into(),
        "Node" => NODES.into(),
        "Deployment" => format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
        "Pod" => format!("/api/v1/namespaces/{namespace}/pods"),
        _ => format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"),
    };
    object["metadata"]["resourceVersion"].take();
    if object["kind"] == "NodeClaim" {
        object["status"]["lastPodEventTime"] = "2020-01-01T00:00:00Z".into();
    }
    let mut created = api.call("POST", &path, &object)?;
    if object["status"].is_object() && object["kind"] != "Node" {
        created["status"] = object["status"].take();
        api.call("PUT", &format!("{path}/{}/status", name(&created)), &created)?;
    }
    Ok(())
}
