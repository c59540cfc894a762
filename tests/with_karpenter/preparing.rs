//! A single replica has no outage when its node goes, Jobs finish, and owners are asked.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::support::api::*;
use crate::support::api_server::ApiServer;
use crate::support::karpenter::*;
use crate::support::site::*;
use crate::support::stand_ins::{READY_AFTER, RUNS_FOR};
use crate::support::*;

const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
const APPS: [&str; 2] = ["shop", "wiki"];

fn with_cluster(test: impl FnOnce(&Karpenter)) {
    ready_for_karpenter(|| {
        let mut server = ApiServer::start();
        server.start_whole_control_plane();
        let kubelet = stand_ins::kubelet(&server.api());
        test(&Karpenter::start(server, Some(kubelet)));
    });
}

/// A watch of its own on the EndpointSlices, which notes each Service that is left with no ready endpoint.
struct Outages {
    down: Arc<Mutex<BTreeSet<String>>>,
    _watch: Watch,
}

impl Outages {
    fn watch(api: &Api) -> Self {
        let is_ready = |slice: &Value| {
            slice["endpoints"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|endpoint| endpoint["conditions"]["ready"] == true)
        };
        eventually("every Service is up", || {
            api.list(SLICES).iter().filter(|slice| is_ready(slice)).count() >= APPS.len()
        });
        let (down, slices) = (Arc::new(Mutex::new(BTreeSet::new())), Mutex::new(BTreeMap::new()));
        let noting = down.clone();
        let watch = api.watch_after("0".into(), SLICES, move |change, slice| {
            // A watch that has missed anything proves nothing.
            if change == "RESET" {
                noting.lock().unwrap().insert(format!("the watch has failed: {slice}"));
                return;
            }
            let service = slice["metadata"]["labels"]["kubernetes.io/service-name"]
                .as_str()
                .unwrap()
                .to_string();
            let mut slices = slices.lock().unwrap();
            slices.insert(
                (service.clone(), name(slice).to_string()),
                change != "DELETED" && is_ready(slice),
            );
            if APPS.contains(&&*service)
                && !slices.iter().any(|((other, _), is_ready)| *other == service && *is_ready)
            {
                noting.lock().unwrap().insert(service);
            }
        });
        Self { down, _watch: watch }
    }

    fn services(&self) -> Vec<String> {
        self.down.lock().unwrap().iter().cloned().collect()
    }
}

/// Two Deployments of one replica that takes a while to be ready, with their Services and perhaps PDBs.
fn apps(has_pdb: bool) -> Vec<Object> {
    let mut objects = Vec::new();
    for app in APPS {
        let metadata = json!({"labels": {"app": app, "mortise/start-first": "true"}, "annotations": {READY_AFTER: "8"}});
        objects.push(Karpenter::deployment(app, 1, "300m").set("spec.template.metadata", metadata));
        let named = json!({"name": app, "namespace": "default"});
        objects.push(Object(json!({"apiVersion": "v1", "kind": "Service", "metadata": named, "spec": {"selector": {"app": app}, "ports": [{"port": 80}]}})));
        if has_pdb {
            let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}});
            objects.push(Object(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": named, "spec": spec})));
        }
    }
    objects
}

fn general(cpus: &[&str]) -> Object {
    Karpenter::pool("general", cpus, json!([{"nodes": "1"}]))
}

fn install(karpenter: &Karpenter, plugin: &str) -> Site {
    karpenter.server.folder.write("catalog.json", kwok_catalog().to_string());
    let catalog = karpenter.server.folder.path().join("catalog.json");
    let config = format!(
        "plugins: [{{name: {plugin}, use: 'builtin:{plugin}'}}]\nkarpenter: {{user: admin}}\ncatalog: {}",
        catalog.display()
    );
    Site::install(&karpenter.server, json!({"enforce": true}), &config)
}

fn start_guarding(site: &Site) -> Controller {
    let controller = site.start(&[]);
    controller.wait_for_gate();
    eventually("the pods are guarded", || site.api.get(GATE)["guard"]["pods"].is_array());
    controller
}

fn is_any_gone(karpenter: &Karpenter, claims: &[Value]) -> bool {
    claims.iter().any(|claim| karpenter.current(claim).is_none())
}

/// Karpenter looks at consolidation again only after a change, so this keeps making one.
fn wait_for_consolidation(karpenter: &Karpenter, claims: &[Value]) {
    let (start, mut weight) = (Instant::now(), 1);
    eventually("a node is consolidated", || {
        if start.elapsed().as_secs() >= weight * 60 {
            weight += 1;
            karpenter.api.patch(&format!("{POOLS}/general"), &json!({"spec": {"weight": weight}}));
        }
        is_any_gone(karpenter, claims)
    });
}

/// Checks that there was no outage, that one node is left, and that nothing of a step is.
#[track_caller]
fn assert_moved_safely(karpenter: &Karpenter, outages: &Outages) {
    let pods = || karpenter.api.list("/api/v1/namespaces/default/pods");
    eventually("each app has one pod", || pods().len() == APPS.len());
    assert_eq!(outages.services(), [""; 0]);
    let nodes = karpenter.api.list(NODES);
    assert_eq!(karpenter.api.list(CLAIMS).len(), 1, "{:?}", Vec::from_iter(nodes.iter().map(name)));
    let left = json!([pods(), nodes]).to_string();
    for key in
        ["\"mortise/detached\"", "\"mortise/move\"", "\"mortise/preparing\"", "\"unschedulable\""]
    {
        assert!(!left.contains(key), "{key}");
    }
}

/// An autoscaler and a GitOps tool would each revert a change of `replicas` at once.
fn keep_replicas(karpenter: &Karpenter) -> Repeating {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": APPS[0]});
    let spec = json!({"minReplicas": 1, "maxReplicas": 1, "scaleTargetRef": target});
    karpenter.server.load(&[json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": APPS[0]}, "spec": spec})]);
    karpenter.server.folder.write("apps.json", json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(apps(false).into_iter().map(|object| object.0))}).to_string());
    let (mut apply, mut applied) = (
        karpenter.server.kubectl("apply --server-side --force-conflicts -f apps.json"),
        Instant::now(),
    );
    Repeating::start(move || {
        if applied.elapsed() > Duration::from_secs(3) {
            Run::of(&mut apply).ok();
            applied = Instant::now();
        }
    })
}

fn drift(has_pdb: bool) {
    with_cluster(|karpenter| {
        let claims = karpenter.launch(apps(has_pdb).into_iter().chain([general(&["2"])]), 1);
        let (site, outages) = (install(karpenter, "start-first"), Outages::watch(&karpenter.api));
        let (_controller, _keeping) = (start_guarding(&site), keep_replicas(karpenter));
        karpenter.drift("general");
        eventually("the node is replaced", || is_any_gone(karpenter, &claims));
        assert_moved_safely(karpenter, &outages);
        assert_has(&site.on_call("history").ok(), &["Preparing", "successor of default/shop"]);
        assert_has(
            &site.events_on(node_of(&claims[0])).join("\n"),
            &["MortiseDetached: Pod/default/wiki", "MortiseRetired"],
        );
    });
}

fn consolidation(has_pdb: bool) {
    with_cluster(|karpenter| {
        karpenter.launch([general(&["2"]), Karpenter::deployment("filler", 2, "1500m")], 2);
        // Each node has room for just one app beside its filler.
        let claims = karpenter.launch(apps(has_pdb), 2);
        let (site, outages) = (install(karpenter, "start-first"), Outages::watch(&karpenter.api));
        let _controller = start_guarding(&site);
        Run::of(&mut karpenter.server.kubectl("delete deployment filler")).ok();
        karpenter.server.load(&[general(&["2"]).consolidating().consolidate_after("0s").0]);
        wait_for_consolidation(karpenter, &claims);
        assert_moved_safely(karpenter, &outages);
    });
}

fn swap(has_pdb: bool) {
    with_cluster(|karpenter| {
        let claims = karpenter.launch(apps(has_pdb).into_iter().chain([general(&["8"])]), 1);
        let (site, outages) = (install(karpenter, "start-first"), Outages::watch(&karpenter.api));
        let _controller = start_guarding(&site);
        karpenter.server.load(&[general(&["1", "8"]).consolidating().consolidate_after("0s").0]);
        wait_for_consolidation(karpenter, &claims);
        // Before 1.12 Karpenter may also launch a node for the detached pods, which it then consolidates.
        if let claims @ [_, _] = &karpenter.api.list(CLAIMS)[..]
            && crate::support::karpenter::minor() < 12
        {
            wait_for_consolidation(karpenter, claims);
        }
        assert_moved_safely(karpenter, &outages);
        assert_eq!(
            karpenter.api.list(CLAIMS)[0]["metadata"]["labels"]["karpenter.kwok.sh/instance-cpu"],
            "1"
        );
    });
}

/// The first node is deleted, and the one that replaces it expires.
fn deletion_and_expiry(has_pdb: bool) {
    with_cluster(|karpenter| {
        let pool = general(&["2"])
            .set("spec.template.spec.expireAfter", "80s")
            .set("spec.template.spec.terminationGracePeriod", "10m");
        let claims = karpenter.launch(apps(has_pdb).into_iter().chain([pool]), 1);
        let (site, outages) = (install(karpenter, "start-first"), Outages::watch(&karpenter.api));
        let _controller = start_guarding(&site);
        karpenter
            .api
            .call("DELETE", &format!("{CLAIMS}/{}", name(&claims[0])), &Value::Null)
            .unwrap();
        eventually("the node is gone", || is_any_gone(karpenter, &claims));
        assert_moved_safely(karpenter, &outages);
        let claims = karpenter.api.list(CLAIMS);
        eventually("its replacement has expired", || is_any_gone(karpenter, &claims));
        assert_moved_safely(karpenter, &outages);
    });
}

fn killed_after_each_step(has_pdb: bool) {
    with_cluster(|karpenter| {
        let claims = karpenter.launch(apps(has_pdb).into_iter().chain([general(&["2"])]), 1);
        let (site, outages) = (install(karpenter, "start-first"), Outages::watch(&karpenter.api));
        let (mut controller, mut steps) = (start_guarding(&site), BTreeSet::new());
        karpenter.drift("general");
        eventually("the node is replaced", || {
            let writes = controller.node_writes();
            if !writes.is_empty() {
                steps.extend(writes);
                controller.process.signal("KILL");
                controller = site.start(&[]);
            }
            is_any_gone(karpenter, &claims)
        });
        assert_moved_safely(karpenter, &outages);
        assert!(
            steps.contains("detach")
                && steps.contains("offer")
                && steps.contains("prepare") == has_pdb,
            "{steps:?}"
        );
    });
}

macro_rules! with_and_without_a_pdb {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            #[ignore = "needs KARPENTER_BIN"]
            fn causes_no_outage() {
                super::$test(false);
            }

            #[test]
            #[ignore = "needs KARPENTER_BIN"]
            fn causes_no_outage_under_a_pdb_that_allows_nothing() {
                super::$test(true);
            }
        }
    )*};
}

with_and_without_a_pdb!(drift, consolidation, swap, deletion_and_expiry, killed_after_each_step);

/// This also shows that the watch sees an outage.
#[test]
#[ignore = "needs KARPENTER_BIN"]
fn with_mortise_dead_the_guard_lapses_and_the_drain_goes_on() {
    with_cluster(|karpenter| {
        let claims = karpenter.launch(apps(false).into_iter().chain([general(&["2"])]), 1);
        let (site, outages) = (install(karpenter, "start-first"), Outages::watch(&karpenter.api));
        drop(start_guarding(&site));
        karpenter
            .api
            .call("DELETE", &format!("{CLAIMS}/{}", name(&claims[0])), &Value::Null)
            .unwrap();
        throughout(20, "the guard holds", || outages.services().is_empty());
        eventually("the node is gone", || is_any_gone(karpenter, &claims));
        assert_has(&karpenter.log(), &["mortise/guard"]);
        assert_eq!(outages.services(), APPS);
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_node_that_gets_a_job_every_ten_seconds_is_replaced_and_none_is_cut_short() {
    with_cluster(|karpenter| {
        let claims =
            karpenter.launch([general(&["2"]), Karpenter::deployment("web", 1, "100m")], 1);
        let site = install(karpenter, "finish-jobs");
        let controller = site.start(&[]);
        controller.wait_for_gate();
        let cut_short = Arc::new(Mutex::new(Vec::new()));
        let noting = cut_short.clone();
        let _watch = karpenter.api.watch(PODS, move |_, pod| {
            if name(pod).starts_with("job-")
                && is_deleted(pod)
                && pod["status"]["phase"] != "Succeeded"
            {
                noting.lock().unwrap().push(name(pod).to_string());
            }
        });
        let jobs = "/apis/batch/v1/namespaces/default/jobs";
        let (api, mut next) = (karpenter.api.clone(), Instant::now());
        let _jobs = Repeating::start(move || {
            if Instant::now() >= next {
                next += Duration::from_secs(10);
                let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/job"}]});
                let template = json!({"metadata": {"annotations": {RUNS_FOR: "25"}}, "spec": spec});
                api.call(
                    "POST",
                    jobs,
                    &json!({"metadata": {"generateName": "job-"}, "spec": {"template": template}}),
                )
                .unwrap();
            }
        });
        eventually("two Jobs run", || karpenter.api.list(jobs).len() >= 2);
        karpenter.drift("general");
        eventually("the node waits", || {
            controller
                .metric("steps{pool=\"general\",step=\"wait-for\",state=\"running\"")
                .is_some()
        });
        assert_has(
            &site.on_call("status").ok(),
            &["Preparing:", "finish-jobs waits for default/job-"],
        );
        eventually("the node is replaced", || is_any_gone(karpenter, &claims));
        assert_eq!(*cut_short.lock().unwrap(), [""; 0]);
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_node_stays_while_the_example_responder_fails_and_goes_once_it_is_done() {
    with_cluster(|karpenter| {
        let labels = json!({"app": "db", "mortise/ask-first": "true"});
        let claims = karpenter.launch(
            [
                general(&["2"]),
                Karpenter::deployment("db", 1, "100m").set("spec.template.metadata.labels", labels),
            ],
            1,
        );
        let site = install(karpenter, "ask-first");
        let _controller = start_guarding(&site);
        let folder = karpenter.server.folder.path();
        let mut responder = Command::new(format!("{ROOT}/docs/examples/responder.sh"));
        responder
            .args(["default", "sh", "-c", "test -e may-go && echo \"$0 $1\" > switched"])
            .current_dir(folder);
        responder
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", folder)
            .env("KUBECONFIG", folder.join("kubeconfig"));
        let _responder = Server::of(&mut responder, folder.join("responder.log"));
        karpenter.drift("general");
        let node = node_of(&claims[0]);
        eventually("it is passed over", || {
            site.events_on(node).iter().any(|event| event.starts_with("MortiseNotPrepared"))
        });
        assert_has(
            &site.on_call(&format!("explain {node} --controller-config")).ok(),
            &["ended with the status 1"],
        );
        throughout(15, "it stays", || karpenter.is_untouched(&claims[0]));
        karpenter.server.folder.write("may-go", "");
        karpenter.api.annotate(NODES, node, "mortise/attempt", None);
        eventually("the node is replaced", || is_any_gone(karpenter, &claims));
        assert_has(&std::fs::read_to_string(folder.join("switched")).unwrap(), &["db-", "Drifted"]);
    });
}
