//! `status`, `history`, `pause`, `resume`, `replace` and `--controller-config`, under the role for people on call.

use super::*;
use crate::support::site::*;

const PAUSE: &str = "pause --why night";

fn status(site: &Site) -> Value {
    site.on_call("status -o json").json()
}

fn seconds_since(time: &str) -> i64 {
    (chrono::Utc::now() - time.parse::<mortise::Time>().unwrap()).num_seconds()
}

fn drift(stage: &Stage) {
    stage.site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    stage.wait_for_drift();
}

/// Of an account that may only list what mortise writes.
fn as_reader(stage: &Stage, arguments: &str) -> Run {
    let rules = json!([{"apiGroups": ["", "karpenter.sh", "policy.mortise"], "resources": ["nodes", "nodepools", "nodeclaims", "gates"], "verbs": ["list"]}]);
    let object = |kind: &str| {
        Object(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "reader"}}),
        )
    };
    let binding =
        object("ClusterRoleBinding").set("subjects", json!([{"kind": "User", "name": "reader"}]));
    let binding = binding.set(
        "roleRef",
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"}),
    );
    stage.server.load(&[object("ClusterRole").set("rules", rules).0, binding.0]);
    stage.site.folder.write("reader", stage.server.kubeconfig(|user| user["as"] = "reader".into()));
    stage.site.folder.run(&format!("{arguments} --kubeconfig reader"))
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn with_no_controller_each_pause_is_one_write_and_a_record_of_its_own() {
    let ignored = live_node("n00").annotate("mortise/ignore", "true");
    let stage = Stage::new([ignored, live_node("n01")], json!({"enforce": true}), "");
    let (site, before) = (&stage.site, stage.state());

    assert_has(
        &site.on_call(&format!("{PAUSE} --dry-run")).ok(),
        &["pause Gate/mortise", "Nothing was written"],
    );
    for command in [PAUSE, "pause --why night --dry-run"] {
        assert_has(&as_reader(&stage, command).refused(), &["on gates.policy.mortise"]);
    }
    assert_has(
        &as_reader(&stage, "replace n01 --why disk").refused(),
        &["`patch` on nodeclaims.karpenter.sh"],
    );
    assert_has(
        &site.on_call(&format!("{PAUSE} --pool generl")).refused(),
        &["did you mean \"general\""],
    );
    assert_eq!(site.gate(), Value::Null);

    let said =
        Run::of(site.command_on_call("pause --for 2h --why").arg("$(day) \u{1b}[2J\n\"")).ok();
    assert_has(
        &said,
        &[
            "paused by system:serviceaccount:mortise:on-call",
            "$(day) \\u{1b}[2J\\n",
            "No disruption is under way",
            "expiry, interruption, repair",
        ],
    );
    assert_eq!((site.may_drift("claim-n00"), stage.state()), (false, before));
    let (screen, status) = (site.on_call("status").ok(), status(site));
    assert!(!screen.contains('\u{1b}'), "{screen}");
    assert_eq!(
        json!([status["controller"]["state"], status["nodePools"][0]["paused"]]),
        json!(["absent", true])
    );

    let second = site.on_call(&format!("{PAUSE} --pool general")).ok();
    assert_has(&second, &["Another pause", "$(day)"]);
    let id = second.split_once("--id ").unwrap().1.lines().next().unwrap();
    assert_has(
        &site.on_call(&format!("resume --id {id}")).ok(),
        &["Ended the pause of general", "Another pause still covers general"],
    );
    assert!(!site.may_drift("claim-n00"));
    site.on_call(PAUSE).ok();
    assert_has(&site.on_call("resume").ok(), &["night", "$(day)"]);
    eventually("it is open", || site.may_drift("claim-n00"));
    assert_has(&site.on_call("resume").ok(), &["No NodePool is paused"]);

    site.on_call(PAUSE).ok();
    assert_has(&site.on_call("replace n01 --why disk").ok(), &["waits for a controller"]);
    site.release(&[]).ok();
    assert!(!json!(stage.state()).to_string().replace("mortise/ignore", "").contains("mortise/"));
    eventually("it is open", || site.may_drift("claim-n00"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_json_of_each_command_fits_its_schema() {
    let stage = Stage::enforcing(2, "");
    let site = &stage.site;
    for command in [PAUSE, "replace n01 --why disk", "status", "history", "resume"] {
        let name = command.split(' ').next().unwrap();
        assert_fits_schema(name, &site.on_call(&format!("{command} -o json")).json());
    }
    assert_fits_schema("release", &site.release(&["-o", "json"]).json());
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_needs_no_write_to_its_pool_and_outlives_it() {
    let stage = Stage::enforcing(1, "");
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("PATCH /apis/karpenter.sh/v1/nodepools", [403; 1000]);
    site.folder.run("pause --why night --pool general --kubeconfig proxy").ok();
    site.api.call("DELETE", &format!("{POOLS}/general"), &Value::Null).unwrap();
    let controller = site.start(&[]);
    controller.wait_until_done();
    stage.server.load(&[live_pool().0]);
    eventually("it is still paused", || controller.metric("paused") == Some(1.0));
    assert!(!site.may_drift("claim-n00"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_that_the_server_does_not_enforce_is_no_success() {
    let stage = Stage::enforcing(1, "");
    let binding =
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/mortise-gate";
    stage.site.api.patch(binding, &json!({"spec": {"validationActions": ["Audit"]}}));
    let run = stage.site.on_call("pause --settle 2s --why night");
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, &["Karpenter may still start", "allowed a dry run"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_outlives_a_restart_covers_what_is_added_and_ends_by_itself() {
    let stage = Stage::enforcing(2, &with_budget(EVERY_NODE, 1));
    let (site, mut first) = (&stage.site, stage.site.start(&[]));
    eventually("one is marked", || site.marked() == ["claim-n00"]);
    site.on_call(PAUSE).ok();
    eventually("the mark is undone", || {
        site.marked().is_empty() && first.metric("paused") == Some(1.0)
    });
    assert_eq!(first.metric("reverts_total"), None);
    eventually("the pool has its Event", || {
        site.events_on("general").concat().contains("MortisePaused")
    });
    first.stop();

    let second = site.start(&[]);
    stage.let_karpenter_take();
    stage.server.load(&[pool("later").consolidate_after("Never").hashed("1").0]);
    assert!(stand_ins::create(&site.api, outdated_node("n02").in_pool("later")));
    eventually("the new node is held", || site.held() == ["n02"]);
    let node = site.api.get(&format!("{NODES}/n02"));
    assert_has(annotation(&node, "mortise/hold-cause").unwrap(), &["paused by", "night"]);
    let plan = site.on_call("plan --controller-config -o json").json();
    assert!(
        plan["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .all(|node| node["blockers"][0]["kind"] == "paused"),
        "{plan}"
    );
    throughout(3, "nothing goes", || stage.witness.seen().taken.is_empty());
    assert_eq!(
        site.events_on("general").iter().filter(|event| event.starts_with("MortisePaused")).count(),
        1
    );

    site.reconfigure("");
    site.on_call("resume --pool later").ok();
    eventually("only that pool opens", || stage.witness.seen().taken_names() == ["claim-n02"]);
    assert!(!site.may_drift("claim-n00"));
    site.on_call("resume").ok();
    site.on_call("pause --settle 0s --for 6s --pool general --why short").ok();
    eventually("it ends", || site.gate()["pauses"] == json!({}));
    eventually("the history has it", || {
        site.on_call("history --pool general")
            .ok()
            .trim()
            .lines()
            .rev()
            .nth(2)
            .is_some_and(|line| line.contains("Resumed"))
    });

    site.release(&[]).ok();
    eventually("it says that it no longer enforces", || second.metric("enforcing") == Some(0.0));
    assert_has(
        &site.on_call("status").ok(),
        &["No controller is running", "`mortise release` ran at"],
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_request_waits_for_a_veto_can_be_withdrawn_and_needs_no_plugin() {
    let stage = Stage::enforcing(3, PAUSED);
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_until_done();
    stage.let_karpenter_take();
    assert_has(
        &site.on_call("replace n1 --why disk").refused(),
        &["no Node or NodeClaim is named"],
    );
    assert_has(
        &site.on_call("replace n01 --why disk --dry-run").ok(),
        &["request NodeClaim/claim-n01"],
    );
    assert_has(&site.on_call("replace n01 --why disk").ok(), &["n01 waits: pause:"]);
    assert_eq!(site.on_call("replace n01 --why disk --wait --timeout 1s").status, 1);
    assert_has(&site.on_call("replace n01 --cancel").ok(), &["is withdrawn"]);

    site.reconfigure("");
    eventually("the holds go", || site.held().is_empty());
    assert_has(&site.on_call("replace node/n02 --why disk --wait").ok(), &["n02 is gone"]);
    assert_eq!(stage.witness.seen().taken_names(), ["claim-n02"]);
    let entry = || site.on_call("history n02 --since 1h -o json").json()["disruptions"][0].take();
    eventually("its end is on record", || entry()["endedAt"].is_string());
    assert_eq!(json!([entry()["reason"], entry()["pool"]]), json!(["Requested", "general"]));
    assert_has(entry()["cause"].as_str().unwrap(), &["on-call", "disk"]);
    assert_eq!(controller.metric("disruptions_total"), Some(1.0));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn status_tells_of_the_leader_its_config_a_rollout_and_what_is_left_when_it_is_down() {
    let canary = "plugins: [{name: canary, use: 'builtin:canary', settings: {steps: [{nodes: 1, soak: 1h}]}}]";
    let stage = Stage::new(numbered(3), json!({"enforce": true, "gate": true}), canary);
    let (site, mut controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    // A node is new only if it is younger than the rollout.
    eventually("every node is older than a rollout that begins now", || {
        let mut objects = [NODES, CLAIMS].into_iter().flat_map(|path| site.api.list(path));
        objects.all(|object| {
            seconds_since(object["metadata"]["creationTimestamp"].as_str().unwrap()) >= 2
        })
    });
    drift(&stage);
    stage.let_karpenter_take();
    eventually("one is done", || status(site)["nodePools"][0]["rollout"]["done"] == 1);
    let initialized = json!([{"type": "Initialized", "status": "True", "reason": "Initialized", "message": "", "lastTransitionTime": now()}]);
    site.api.patch(
        &format!("{CLAIMS}/claim-n00-r/status"),
        &json!({"status": {"conditions": initialized}}),
    );
    let (status, screen) = (status(site), site.on_call("status").ok());
    assert_fits_schema("status", &status);
    assert_eq!(
        json!([
            status["controller"]["state"],
            status["controller"]["config"]["plugins"],
            status["nodePools"][0]["paused"]
        ]),
        json!(["enforcing", ["canary"], false])
    );
    let end: mortise::Time =
        status["nodePools"][0]["rollout"]["expectedEnd"].as_str().expect(&screen).parse().unwrap();
    assert!((55..70).contains(&(end - chrono::Utc::now()).num_minutes()), "{status}");
    assert_has(
        &screen,
        &[
            "The controller is enforcing in the namespace mortise",
            "Rollout: 1 of 3 nodes done",
            "canary: step 1 of 1",
            "Held: 2 nodes",
        ],
    );
    let watching = Server::of(
        &mut site.command_on_call("status --watch"),
        site.folder.path().join("watch.log"),
    );

    let unready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": now()}]);
    site.api.patch(&format!("{NODES}/n00-r/status"), &json!({"status": {"conditions": unready}}));
    site.reconfigure(&canary.replace("steps:", "unreadyFor: 1s, steps:"));
    eventually("it halts", || controller.metric("rollout_halted") == Some(1.0));
    eventually("a held node says so", || {
        site.api.get(&format!("{NODES}/n02"))["metadata"]["annotations"]["mortise/hold-cause"]
            .to_string()
            .contains("halted")
    });
    site.reconfigure("plugins: [{name: canary, use: 'builtin:canery'}]");
    eventually("the watch shows both", || {
        watching.log().contains("The latest config did not load")
            && watching.log().contains("The rollout in general has stopped")
    });
    assert!(site.on_call("status").ok().starts_with("Needs attention"));
    eventually("the pool has its Events", || {
        let events = site.events_on("general").concat();
        events.matches("MortiseRolloutStarted").count() == 1
            && events.contains("MortiseRolloutHalted")
    });

    let without_config = site.on_call("explain n02");
    assert_has(&without_config.stderr, &["--controller-config"]);
    assert_has(&without_config.stdout, &["mortise holds it: canary: halted", "permit"]);
    let with_config = site.on_call("explain n02 --controller-config");
    assert!(
        with_config.stdout.starts_with("n02: blocked Drifted")
            && !with_config.stderr.contains("no config"),
        "{with_config:?}"
    );

    controller.stop();
    let plan = site.on_call("plan");
    assert_has(&plan.stdout, &["2 blocked", "no controller is enforcing"]);
    assert_has(&site.on_call("status").ok(), &["No controller is running", "mortise release"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_config_from_the_cluster_fetches_and_reads_nothing_and_what_is_missing_is_unknown() {
    let source = Source::start();
    source.serve("/secret-path", &json!(true));
    let config = format!(
        "facts: [{{name: freeze, http: {{url: '{}/secret-path'}}, every: 1h}}]
plugins:
  - {{name: freeze, use: 'builtin:cel', allowFacts: [freeze], settings: {{vetoes: [{{when: facts.freeze && node.name == 'n00', message: frozen}}]}}}}
  - {{name: own, use: own.wasm, settings: {{age: 99d}}}}
budgets: [{{nodes: '1', reasons: [MaxAge]}}]",
        source.url
    );
    let stage = Stage::enforcing(2, &config);
    let site = &stage.site;
    site.folder.write(
        "config/own.wasm",
        std::fs::read(format!("{ROOT}/host/assets/plugins/max-age.wasm")).unwrap(),
    );
    let controller = site.start(&[]);
    controller.wait_for_gate();
    drift(&stage);
    eventually("the veto holds one", || {
        site.held() == ["n00"]
            && site.api.get(&format!("{NODES}/n00")).to_string().contains("frozen")
    });

    let fetched = source.requests();
    let run = site.on_call("plan --controller-config -o json");
    assert_has(&run.stderr, &["\"freeze\" says is unknown", "\"own\" says is unknown"]);
    let plan = run.json();
    assert_has(&plan["nodes"][0]["blockers"].to_string(), &["plugin-veto", "frozen"]);
    assert_has(&plan["nodes"][1]["notes"].to_string(), &["in-doubt"]);
    let dump = site.on_call("dump --controller-config").ok();
    assert_eq!(source.requests(), fetched);
    assert!(
        !dump.contains("own.wasm") && !site.api.get(HISTORY).to_string().contains("secret-path")
    );
    assert_has(&controller.get("/access/state"), &["403 Forbidden"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn an_observer_shows_by_its_pod_and_its_config_is_the_charts() {
    let stage = Stage::new(numbered(1), json!({}), EVERY_NODE);
    let site = &stage.site;
    assert_has(&site.on_call("plan --controller-config").refused(), &["no controller"]);
    assert_eq!(site.on_call("plan").stderr, "");
    site.add_pod("127.0.0.1");
    assert_eq!(status(site)["controller"]["state"], "observing");
    assert_has(&site.on_call("plan").stderr, &["--controller-config"]);
    assert_eq!(
        site.on_call("plan --controller-config -o json").json()["nodes"][0]["reason"],
        "MaxAge"
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_of_all_pools_outlives_a_return_to_observing_and_the_resume_of_one() {
    let stage = Stage::outdated(1, PAUSED);
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    eventually("the veto holds it", || site.held() == ["n00"]);
    site.on_call(PAUSE).ok();
    assert_has(&site.release(&["--keep-pauses"]).ok(), &["but for pauses"]);
    drop(controller);
    assert_eq!((site.held().len(), &status(site)["nodePools"][0]["paused"]), (1, &json!(true)));

    stage.server.load(&[pool("later").0]);
    assert_has(&as_reader(&stage, "resume").refused(), &["on gates.policy.mortise"]);
    site.on_call("resume --pool general").ok();
    assert_eq!(site.held(), [""; 0]);
    let status = status(site);
    assert_eq!(
        json!([status["nodePools"][0]["paused"], status["nodePools"][1]["paused"]]),
        json!([false, true])
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_lease_or_a_history_in_another_namespace_counts_for_nothing() {
    let stage = Stage::enforcing(1, "");
    let site = &stage.site;
    let spec = json!({"holderIdentity": "other_run_1", "leaseDurationSeconds": 900, "renewTime": now().replace('Z', ".000000Z")});
    let lease = json!({"metadata": {"name": "mortise"}, "spec": spec});
    site.api
        .call("POST", "/apis/coordination.k8s.io/v1/namespaces/default/leases", &lease)
        .unwrap();
    let history =
        json!({"metadata": {"name": "mortise-history"}, "data": {"history.json": "junk"}});
    site.api.call("POST", "/api/v1/namespaces/default/configmaps", &history).unwrap();
    let state = || {
        site.folder.run("status -o json --kubeconfig admin").json()["controller"]["state"].take()
    };
    assert_eq!(state(), "absent");

    let mut controller = site.start(&[]);
    eventually("it is found", || state() == "enforcing");
    controller.stop();
    assert_eq!(state(), "absent");
    for command in ["plan", "history", "dump", "explain n00"] {
        site.folder.run(&format!("{command} --kubeconfig admin")).ok();
    }
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_by_hand_shuts_the_gate_also_where_there_is_no_plan() {
    let stage = Stage::enforcing(1, "");
    let site = &stage.site;
    stage.server.load(&[karpenter_pod("0.37.0", "").0]);
    let _controller = site.start(&[]);
    site.api.annotate(POOLS, "general", "mortise/paused", Some("night"));
    eventually("the gate has it", || site.gate()["pauses"].to_string().contains("night"));
    eventually("it has no plan", || site.api.get(HISTORY).to_string().contains("cannot plan"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_controller_that_has_just_crashed_is_not_left_to_resume_or_to_undo_a_mark() {
    let stage = Stage::new([live_node("n00"), outdated_node("n01")], json!({"enforce": true}), "");
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    site.on_call("replace n00 --why slip").ok();
    eventually("it has its turn", || site.marked() == ["claim-n00"]);
    site.folder.write("admin", stage.server.kubeconfig(|_| ()));
    for (command, status) in [("status", 2), ("release", 2), ("history", 0)] {
        let run = site.folder.run(&format!("{command} -n default --kubeconfig admin"));
        assert_has(&run.stderr, &["the Gate says is in mortise"]);
        assert_eq!(run.status, status);
    }
    drop(controller);
    assert_has(&site.on_call("replace n00 --cancel").ok(), &["is withdrawn"]);
    assert_eq!(site.marked(), [""; 0]);

    site.on_call(PAUSE).ok();
    let controller = site.start(&[]);
    eventually("it notes the pause", || site.on_call("history").ok().contains("Paused"));
    eventually("it holds the drifted node", || site.held() == ["n01"]);
    eventually("the Lease says until when it has watched", || {
        annotation(&site.api.get(LEASE), "mortise/watched-until").is_some()
    });
    assert_has(&site.on_call("resume --pool general --dry-run").ok(), &["the pause is over"]);
    drop(controller);
    assert_has(&site.on_call("resume").ok(), &["night", "No controller is enforcing"]);
    assert_eq!(site.held(), [""; 0]);
    assert_has(&site.on_call("history").ok(), &["No controller has been enforcing since"]);
    let slips = site.on_call("history n7 --pool genral --reason paused").stderr;
    assert_has(&slips, &["\"genral\"; did you mean \"general\"", "a node \"n7\""]);
    assert!(!slips.contains("reason"), "{slips}");

    // A shorter downtime counts as a change of leader.
    eventually("no controller has watched for over ten seconds", || {
        seconds_since(annotation(&site.api.get(LEASE), "mortise/watched-until").unwrap()) > 10
    });
    let _controller = site.start(&[]);
    eventually("the history says who ended the pause meanwhile", || {
        site.on_call("history --reason Resumed -o json").ok().contains("on-call has resumed it")
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_tells_of_a_node_that_has_begun_to_go() {
    let stage = Stage::enforcing(2, "");
    let (site, claim) = (&stage.site, format!("{CLAIMS}/claim-n00"));
    site.api.patch(&claim, &json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}));
    site.api.call("DELETE", &claim, &Value::Null).unwrap();
    assert_has(&site.on_call(PAUSE).ok(), &["Already begun, and going on: n00."]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_history_says_who_resumed() {
    let stage = Stage::enforcing(1, "");
    let controller = stage.site.start(&[]);
    controller.wait_until_done();
    let history = || stage.site.on_call("history -o json").json()["poolEvents"].to_string();
    stage.site.on_call("pause --why test").ok();
    eventually("the pause is on record", || history().contains("Paused"));
    stage.site.on_call("resume").ok();
    eventually("its end is on record", || history().contains("Resumed"));
    assert_has(&history(), &["mortise:on-call has resumed it"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn status_names_the_holds_and_a_dry_release_says_what_would_then_go() {
    let stage = Stage::outdated(2, PAUSED);
    let only = pod("db").set("metadata.namespace", "default").set("spec.nodeName", "n00");
    stage.server.load(&[only.set("status.conditions.0.lastTransitionTime", now()).0]);
    let controller = stage.site.start(&[]);
    eventually("both are held", || stage.site.held().len() == 2);
    controller.wait_until_done();
    assert_eq!(
        stage.site.on_call("status -o json").json()["nodePools"][0]["holds"],
        json!(["n00", "n01"])
    );
    let before = stage.state();
    let answer = stage.site.on_call("release --dry-run -o json").json();
    let going = ["goNow", "goLater"].iter().flat_map(|key| answer["then"][key].as_array().unwrap());
    assert_eq!(
        (going.count(), &answer["then"]["down"]),
        (2, &json!(["default/ReplicaSet/db"])),
        "{answer}"
    );
    assert_eq!(stage.state(), before);
}
