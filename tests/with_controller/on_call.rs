//! `status`, `history`, `pause`, `resume`, `replace` and `--controller-config`, under the role for people on call.

use super::*;
use crate::support::site::*;

const POOL: &str = "/apis/karpenter.sh/v1/nodepools/general";
const PAUSE: &str = "pause --settle 1s --why night";

fn budgets(site: &Site) -> Vec<String> {
    let budgets = site.api.get(POOL)["spec"]["disruption"]["budgets"].take();
    budgets.as_array().unwrap().iter().map(|each| each["nodes"].as_str().unwrap().into()).collect()
}

fn status(site: &Site) -> Value {
    site.on_call("status -o json").json()
}

fn drift(site: &Site) {
    site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    eventually("all have drifted", || {
        site.api.list(CLAIMS).iter().all(|claim| has_condition(claim, "Drifted"))
    });
}

/// Of an account that may only list what mortise writes.
fn as_reader(stage: &Stage, arguments: &str) -> Run {
    let rules = json!([{"apiGroups": ["", "karpenter.sh"], "resources": ["nodes", "nodepools", "nodeclaims"], "verbs": ["list"]}]);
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
fn with_no_controller_a_pause_closes_the_pools_itself_and_a_resume_undoes_just_that() {
    let theirs = live_node("theirs").annotate(HOLD, "true");
    let ignored = live_node("ignored").annotate("mortise/ignore", "true");
    let stage = Stage::new([live_node("n00"), theirs, ignored], json!({"enforce": true}), "");
    let (site, before) = (&stage.site, stage.state());
    let own_budgets = budgets(site);

    assert_has(
        &site.on_call(&format!("{PAUSE} --dry-run")).ok(),
        &[
            "pause NodePool/general",
            "gate NodePool/general",
            "hold Node/n00",
            "Nothing was written",
        ],
    );
    for command in [PAUSE, "pause --why night --dry-run"] {
        assert_has(&as_reader(&stage, command).refused(), &["`patch` on nodepools.karpenter.sh"]);
    }
    assert_has(
        &as_reader(&stage, "replace n00 --why disk").refused(),
        &["`patch` on nodeclaims.karpenter.sh"],
    );
    assert_has(
        &site.on_call(&format!("{PAUSE} --pool generl")).refused(),
        &["did you mean \"general\""],
    );
    assert_eq!(stage.state(), before);

    let said = Run::of(
        site.command_on_call("pause --settle 1s --for 2h --why").arg("$(night) \u{1b}[2J\n\""),
    )
    .ok();
    assert_has(
        &said,
        &[
            "paused by system:serviceaccount:mortise:on-call",
            "$(night) \\u{1b}[2J\\n",
            "nothing will end the pause",
            "No disruption had begun",
            "expiry, interruption, repair",
        ],
    );
    assert_eq!(
        (site.held(), budgets(site).len()),
        (vec!["ignored".into(), "n00".into()], own_budgets.len() + 3)
    );
    let (screen, status) = (site.on_call("status").ok(), status(site));
    assert!(!screen.contains('\u{1b}'), "{screen}");
    assert_eq!(
        json!([
            status["controller"]["state"],
            status["nodePools"][0]["paused"],
            status["problems"]
        ]),
        json!(["absent", true, []])
    );
    assert_has(
        &site.on_call(&format!("{PAUSE} --for 1h")).ok(),
        &["general stays paused", "$(night)"],
    );

    assert_has(&site.on_call("resume").ok(), &["No longer paused: general"]);
    assert_eq!((site.held(), budgets(site)), (vec![], own_budgets));
    assert_eq!(annotation(&site.api.get(&format!("{NODES}/theirs")), HOLD), Some("true"));
    assert_has(&site.on_call("resume").ok(), &["No NodePool is paused"]);

    site.on_call(PAUSE).ok();
    assert_has(&site.on_call("replace n00 --why disk").ok(), &["waits for a controller"]);
    site.on_call("resume --pool general").ok();
    site.on_call(PAUSE).ok();
    site.release(&[]).ok();
    assert!(!json!(stage.state()).to_string().replace("mortise/ignore", "").contains("mortise/"));
    assert_eq!(site.held(), [""; 0]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_that_something_undoes_is_no_success() {
    let stage = Stage::enforcing(1, "");
    let (api, own) = (stage.site.api.clone(), stage.site.api.get(POOL)["spec"].take());
    let _tool = Repeating::start(move || drop(api.patch(POOL, &json!({"spec": own}))));
    let run = stage.site.on_call("pause --settle 2s --why night");
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, &["the pause is not complete", "general", "GitOps"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_outlives_a_restart_covers_what_is_added_and_ends_by_itself() {
    let stage = Stage::enforcing(2, &with_budget(EVERY_NODE, 1));
    let (site, mut first) = (&stage.site, stage.site.start(&[]));
    let own_budgets = budgets(site);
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
    assert!(stand_ins::create(&site.api, live_node("n02").in_pool("later")));
    eventually("the new node is held", || site.held().len() == 3);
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
        site.events_on("general").iter().filter(|each| each.starts_with("MortisePaused")).count(),
        1
    );
    eventually("the gate's Event has the cause", || {
        site.events_on("later")
            .concat()
            .contains("0 for Drifted, 0 for Underutilized, because the pool is paused")
    });

    site.reconfigure("");
    site.on_call("resume --pool later").ok();
    eventually("only that pool opens", || site.held() == ["n00", "n01"]);
    site.on_call("resume").ok();
    site.on_call("pause --settle 0s --for 6s --pool general --why short").ok();
    eventually("it ends", || {
        site.held().is_empty()
            && budgets(site) == own_budgets
            && annotation(&site.api.get(POOL), "mortise/paused").is_none()
    });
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
    eventually("the gate is shut", || controller.metric("gate") == Some(0.0));
    // A node is new only if it is younger than the rollout.
    std::thread::sleep(std::time::Duration::from_secs(2));
    drift(site);
    stage.let_karpenter_take();
    eventually("one is done", || status(site)["nodePools"][0]["rollout"]["done"] == 1);
    let initialized = json!([{"type": "Initialized", "status": "True", "reason": "Initialized", "message": "", "lastTransitionTime": now()}]);
    site.api.patch(
        &format!("{CLAIMS}/claim-n00-r/status"),
        &json!({"status": {"conditions": initialized}}),
    );
    let (status, screen) = (status(site), site.on_call("status").ok());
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
    assert_has(
        &without_config.stdout,
        &[
            "mortise holds it: canary: halted",
            "mortise's gate on its NodePool allows 0 for Drifted",
        ],
    );
    let with_config = site.on_call("explain n02 --controller-config");
    assert!(
        with_config.stdout.starts_with("n02: blocked Drifted")
            && !with_config.stderr.contains("no config"),
        "{with_config:?}"
    );

    controller.stop();
    let plan = site.on_call("plan");
    assert_has(&plan.stdout, &["2 blocked", "no controller is enforcing"]);
    assert_has(
        &site.on_call("status").ok(),
        &["2 holds and the gates of 1 NodePool are left behind", "No controller is running"],
    );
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
    drift(site);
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
fn a_pause_outlives_a_return_to_observing_and_the_resume_of_the_pool_that_it_was_written_on() {
    let stage = Stage::new(numbered(1), json!({"enforce": true, "gate": true}), PAUSED);
    let (site, own_budgets) = (&stage.site, budgets(&stage.site));
    let controller = site.start(&[]);
    eventually("the veto holds it", || site.held() == ["n00"]);
    site.on_call(PAUSE).ok();
    assert_has(&site.release(&["--keep-pauses"]).ok(), &["but for pauses"]);
    drop(controller);
    assert_eq!((site.held().len(), &status(site)["nodePools"][0]["paused"]), (1, &json!(true)));

    stage.server.load(&[pool("later").0]);
    assert_has(&as_reader(&stage, "resume").refused(), &["nothing is resumed", "-n"]);
    site.on_call("resume --pool general").ok();
    assert_eq!((site.held(), budgets(site)), (vec![], own_budgets));
    let status = status(site);
    assert_eq!(
        json!([status["nodePools"][0]["paused"], status["nodePools"][1]["paused"]]),
        json!([false, true])
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_leader_that_knows_no_pauses_or_one_of_two_is_not_taken_at_its_word() {
    let stage = Stage::enforcing(1, "");
    let site = &stage.site;
    let lead_in = |namespace: &str| {
        let spec = json!({"holderIdentity": "old_run_1", "leaseDurationSeconds": 900, "renewTime": now().replace('Z', ".000000Z")});
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
        site.api
            .call("POST", &leases, &json!({"metadata": {"name": "mortise"}, "spec": spec}))
            .unwrap();
    };
    lead_in("mortise");
    let run = site.on_call(PAUSE);
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, &["may not stay so", "old_run_1"]);
    assert_has(&site.on_call("replace n00 --why disk").ok(), &["older release"]);

    lead_in("default");
    assert_has(&site.on_call("status").refused(), &["several namespaces", "-n"]);
    assert_eq!(
        site.on_call("status -n mortise -o json").json()["controller"]["state"],
        "enforcing"
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_by_hand_shuts_the_gate_also_where_there_is_no_plan() {
    let stage = Stage::enforcing(1, "");
    let site = &stage.site;
    stage.server.load(&[karpenter_pod("0.37.0", "").0]);
    let _controller = site.start(&[]);
    site.api.annotate(POOLS, "general", "mortise/paused", Some("night"));
    eventually("the gate is shut", || budgets(site).ends_with(&["0000"; 3].map(String::from)));
    eventually("it has no plan", || site.api.get(HISTORY).to_string().contains("cannot plan"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_controller_that_has_just_crashed_is_not_left_to_resume_or_to_undo_a_mark() {
    let stage = Stage::enforcing(2, "");
    let (site, own_budgets) = (&stage.site, budgets(&stage.site));
    let controller = site.start(&[]);
    site.on_call("replace n00 --why slip").ok();
    eventually("it has its turn", || site.marked() == ["claim-n00"]);
    site.folder.write("admin", stage.server.kubeconfig(|_| ()));
    for (command, status) in [("status", 2), ("release", 2), ("history", 0)] {
        let run = site.folder.run(&format!("{command} -n default --kubeconfig admin"));
        assert_has(&run.stderr, &["one is enforcing in mortise"]);
        assert_eq!(run.status, status);
    }
    drop(controller);
    assert_has(&site.on_call("replace n00 --cancel").ok(), &["is withdrawn"]);
    assert_eq!(site.marked(), [""; 0]);

    site.on_call(PAUSE).ok();
    let controller = site.start(&[]);
    eventually("it notes the pause", || site.on_call("history").ok().contains("Paused"));
    assert_has(&site.on_call("resume --pool general --dry-run").ok(), &["the pause is over"]);
    drop(controller);
    assert_has(&site.on_call("resume").ok(), &["night", "No controller is enforcing"]);
    assert_eq!((site.held(), budgets(site)), (vec![], own_budgets));
    assert_has(&site.on_call("history").ok(), &["No controller has been enforcing since"]);
    let slips = site.on_call("history n7 --pool genral --reason paused").stderr;
    assert_has(&slips, &["\"genral\"; did you mean \"general\"", "a node \"n7\""]);
    assert!(!slips.contains("reason"), "{slips}");

    // A shorter downtime counts as a change of leader.
    std::thread::sleep(std::time::Duration::from_secs(4));
    let _controller = site.start(&[]);
    eventually("the history says that it did not see the end", || {
        site.on_call("history --reason Resumed").ok().contains("The pause ended before this")
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_tells_of_a_node_that_goes_while_it_waits_and_is_not_narrowed_by_the_next() {
    let stage = Stage::enforcing(2, "");
    let site = &stage.site;
    let said = std::thread::scope(|scope| {
        let pausing = scope.spawn(|| site.on_call("pause --settle 4s --why night").ok());
        eventually("it has closed the pool", || site.held().len() == 2);
        for path in [format!("{CLAIMS}/claim-n00"), format!("{NODES}/n00")] {
            site.api.patch(&path, &json!({"metadata": {"finalizers": null}}));
            site.api.call("DELETE", &path, &json!({})).ok();
        }
        pausing.join().unwrap()
    });
    assert_has(&said, &["Already begun, and gone by now: n00."]);
    assert_has(&site.on_call(&format!("{PAUSE}2 --pool general")).ok(), &["general stays paused"]);
    assert_has(&site.on_call("resume --pool general").ok(), &["The pause of all pools has ended"]);
}
