//! The steps before a node goes, as `plan`, `explain`, `lint`, `cost` and `simulate` show them.

use crate::support::*;

const START_FIRST: &str = "mortise/start-first";

fn deployment(app: &str) -> Object {
    let template = json!({"metadata": {"labels": {START_FIRST: "true"}}});
    Object(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app, "namespace": "shop"}, "spec": {"replicas": 1, "template": template}}),
    )
}

fn replica(app: &str) -> Object {
    let owned = pod(app).set("metadata.ownerReferences.0.name", format!("{app}-h"));
    owned.label("pod-template-hash", "h").label(START_FIRST, "true").cpu("3")
}

/// As the controller leaves it, this many minutes after it began.
fn detached(app: &str, minutes: i64) -> Object {
    let labels = json!({"app": app, START_FIRST: "true", "mortise/detached": "h"});
    let note = json!({"since": ago(minutes), "readyPods": 1});
    replica(app)
        .set("metadata.labels", labels)
        .set("metadata.ownerReferences.0.controller", false)
        .annotate("mortise/move", &note.to_string())
}

fn begun(node: Node, minutes: i64) -> Node {
    let note = json!({"reason": "Drifted", "since": ago(minutes), "until": ago(minutes), "step": "", "message": ""});
    node.annotate("mortise/preparing", &note.to_string())
        .with_node(|node| node.set("spec.unschedulable", true))
}

fn job() -> Object {
    pod("job").owned_by("batch/v1", "Job").do_not_disrupt("true")
}

fn with(plugin: &str, scenario: Scenario) -> Scenario {
    scenario.with(pool("general").limit("1")).bundled(plugin, "{}")
}

fn steps(answer: &Answer, node: &str) -> String {
    let steps = answer.node(node)["steps"].as_array().into_iter().flatten();
    Vec::from_iter(steps.map(|step| {
        format!("{} {}", step["step"].as_str().unwrap(), step["state"].as_str().unwrap())
    }))
    .join(", ")
}

fn single_replica() -> Scenario {
    with("start-first", cluster![deployment("web"), node("a").drifted().pods([replica("web")])])
}

#[test]
fn a_successor_starts_in_the_drain_unless_a_pdb_keeps_karpenter_off() {
    let [free, guarded] =
        [single_replica(), single_replica().with(pdb("web", 0))].map(|scenario| scenario.plan());
    assert_eq!(
        [free.of("a"), steps(&free, "a"), free.note("a", "only-replica").into()],
        ["disrupt Drifted", "start-successor in-drain", ""]
    );
    assert_eq!(
        [guarded.of("a"), steps(&guarded, "a")],
        ["preparing Drifted", "cordon running, start-successor queued"]
    );
}

#[test]
fn a_pod_that_must_not_run_twice_is_refused_and_its_pdb_holds() {
    let [claim, volume] = bound_volume("data");
    let on_hash = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"selector": {"pod-template-hash": "h"}}});
    let web = || (deployment("web"), replica("web"));
    for ((owner, pod, more), cause) in [
        ((web().0.set("spec.strategy.type", "Recreate"), web().1, vec![]), "Recreate"),
        (
            (web().0.set("spec.strategy.rollingUpdate.maxSurge", "0%"), web().1, vec![]),
            "maxSurge: 0",
        ),
        ((web().0, web().1.owned_by("apps/v1", "StatefulSet"), vec![]), "StatefulSet"),
        (
            (
                web().0,
                web()
                    .1
                    .set("spec.volumes", json!([{"persistentVolumeClaim": {"claimName": "data"}}])),
                vec![claim, volume],
            ),
            "its volume data",
        ),
        (
            (
                web().0,
                web().1.set(
                    "spec.tolerations",
                    json!([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]),
                ),
                vec![],
            ),
            "tolerates",
        ),
        ((web().0, web().1, vec![Object(on_hash)]), "Service/web selects"),
        ((deployment("other"), web().1, vec![]), "was not read"),
    ] {
        let answer = with(
            "start-first",
            cluster![owner, pdb("web", 0), node("a").drifted().pods([pod])].with_all(more),
        )
        .plan();
        assert_eq!(answer.of("a"), "blocked Drifted: pdb shop/web", "{cause}");
        assert_has(&answer.node("a")["steps"].to_string(), &["refused", cause]);
    }
}

/// Two nodes whose pods fit on a third, under a budget of one. The second was prepared for drift.
fn prepared_beside_another(change: fn(Node) -> Node) -> Answer {
    let small = |name| node(name).pods([pod("web").cpu("100m")]);
    let host =
        node("host").pods([pod("web").cpu("100m").do_not_disrupt("true").grace(1)]).unmanaged();
    cluster![
        pool("general").consolidating().limit("1"),
        small("a"),
        change(begun(small("b"), 5)),
        host
    ]
    .bundled("finish-jobs", "{}")
    .plan()
}

#[test]
fn a_node_that_is_prepared_is_consolidated_before_one_that_is_not() {
    assert_eq!(prepared_beside_another(|node| node).picked(), ["b"]);
}

#[test]
fn a_preparation_whose_turn_came_to_nothing_is_not_kept_for_another_reason() {
    let answer = prepared_beside_another(|node| {
        let attempt = format!("Drifted passed-over-until {}", ago(-30));
        node.with_claim(|claim| claim.annotate("mortise/attempt", &attempt))
    });
    assert_eq!(answer.picked(), ["a"]);
    assert_has(answer.why("b"), &["Karpenter did not take it for Drifted"]);
}

#[test]
fn lint_says_where_the_label_does_nothing() {
    let findings =
        |deployment| cluster![pool("general").limit("1"), deployment].ask("lint -o json").stdout;
    assert_has(
        &findings(deployment("web").set("spec.strategy.type", "Recreate")),
        &["cannot-start-first", "Recreate"],
    );
    assert!(!findings(deployment("web")).contains("cannot-start-first"));
}

#[test]
fn a_service_on_the_hash_counts_only_for_the_pods_that_it_selects() {
    for (app, is_refused) in [("web", true), ("other", false)] {
        let selector = json!({"app": app, "pod-template-hash": "h"});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front", "namespace": "shop"}, "spec": {"selector": selector}});
        let scenario = single_replica().with(Object(service));
        let said =
            [scenario.plan().node("a")["steps"].to_string(), scenario.ask("lint -o json").stdout];
        assert_eq!(said.map(|text| text.contains("Service/front selects")), [is_refused; 2]);
    }
}

#[test]
fn lint_says_where_the_label_is_not_read() {
    let findings = |metadata: Value| {
        let deployment = deployment("web").set("spec.template.metadata", metadata);
        cluster![pool("general").limit("1"), deployment].ask("lint -o json").stdout
    };
    for key in ["mortise/start-first", "mortise/ask-first"] {
        let as_annotation = findings(json!({"annotations": {key: "true"}}));
        assert_has(&as_annotation, &["ignored-label", key, "only a label is read"]);
        assert_has(&findings(json!({"labels": {key: "True"}})), &["ignored-label", "True"]);
        for value in ["true", "false"] {
            assert!(!findings(json!({"labels": {key: value}})).contains("ignored-label"));
        }
    }
}

#[test]
fn a_detached_pod_is_retired_once_its_successor_has_been_ready_for_the_overlap() {
    let state = |successor: Object| {
        let old = begun(node("a").drifted().pods([detached("web", 2)]), 2);
        steps(
            &with(
                "start-first",
                cluster![deployment("web"), pdb("web", 0), old, node("b").pods([successor])],
            )
            .plan(),
            "a",
        )
    };
    let states = [("False", 1), ("True", 0), ("True", 1)]
        .map(|(status, minutes)| state(replica("web").condition("Ready", status, minutes)));
    assert_eq!(
        states,
        ["running", "running", "retiring"]
            .map(|state| format!("cordon done, start-successor {state}"))
    );
}

#[test]
fn a_step_that_times_out_gives_the_slot_to_the_next_node() {
    let verdicts = |minutes| {
        let first = begun(node("a").drifted_for(300).pods([job()]), minutes);
        let answer = with("finish-jobs", cluster![first, node("b").drifted()]).plan();
        [answer.of("a"), answer.of("b")]
    };
    assert_eq!(verdicts(119), ["preparing Drifted", "wait Drifted: budget general"]);
    assert_eq!(
        verdicts(120),
        ["blocked Drifted: pod-do-not-disrupt shop/job-a, not-prepared a", "disrupt Drifted"]
    );
}

#[test]
fn a_node_that_is_being_prepared_keeps_its_slot_against_one_that_drifted_earlier() {
    let answer = with(
        "finish-jobs",
        cluster![begun(node("a").drifted_for(5).pods([job()]), 1), node("b").drifted_for(90)],
    )
    .plan();
    assert_eq!(
        [answer.of("a"), answer.of("b")],
        ["preparing Drifted", "wait Drifted: budget general"]
    );
}

#[test]
fn only_an_answer_to_this_question_counts() {
    let id = format!("{:x}", ago(2).parse::<mortise::Time>().unwrap().timestamp());
    let verdict = |answer: String| {
        let asked = pod("db")
            .label("mortise/ask-first", "true")
            .annotate("mortise/asked", &format!("{id} Drifted until {}", ago(-28)));
        with(
            "ask-first",
            cluster![begun(
                node("a").drifted().pods([asked.annotate("mortise/answer", &answer)]),
                2
            )],
        )
        .plan()
        .of("a")
    };
    let answers = [
        format!("{id} done"),
        format!("{id}0 done"),
        "done".into(),
        format!("{id} failed: a backup runs"),
    ];
    assert_eq!(
        answers.map(verdict),
        [
            "disrupt Drifted",
            "preparing Drifted",
            "preparing Drifted",
            "blocked Drifted: not-prepared a"
        ]
    );
}

#[test]
fn a_step_in_a_drain_leaves_the_pod_its_grace_before_the_deadline() {
    let deadline = |claim: Object| {
        claim.deleted(1).annotate("karpenter.sh/nodeclaim-termination-timestamp", &ago(-3))
    };
    let going = node("a")
        .pods([replica("web").grace(60)])
        .grace_period()
        .with_claim(deadline)
        .with_node(|node| node.deleted(1));
    let answer = with("start-first", cluster![deployment("web"), going]).plan();
    assert_eq!(answer.node("a")["steps"][0]["until"], ago(-2));
}

#[test]
fn a_plugin_that_is_not_bundled_prepares_only_if_it_is_allowed_to() {
    let guest = Guest {
        configure: "(call $register_prepare (local.get $registration) «Drifted»)",
        prepare: "(call $wait (local.get $answer) «a backup runs» (i64.const 60))",
        ..Guest::default()
    };
    let scenario = cluster![pool("general"), node("a").drifted()].guest(&guest);
    assert_has(
        &scenario.config("plugins: [{name: g, use: guest.wasm}]").error(),
        &["allow: [prepare]"],
    );
    let answer = scenario.config("plugins: [{name: g, use: guest.wasm, allow: [prepare]}]").plan();
    assert_eq!(
        json!([answer.of("a"), answer.node("a")["steps"][0]["until"]]),
        json!(["preparing Drifted", ago(-1)])
    );
}

#[test]
fn plan_and_explain_say_what_a_node_waits_for_and_until_when() {
    let scenario = with("finish-jobs", cluster![begun(node("a").drifted().pods([job()]), 30)]);
    insta::assert_snapshot!(
        ["plan", "explain a"]
            .map(|command| scenario.ask(&format!("{command} --config mortise.yaml")).ok())
            .join("\n")
    );
}

#[test]
fn a_dump_gives_the_same_steps() {
    let scenario = single_replica().with(pdb("web", 0));
    let dump = scenario.folder().run("dump -f cluster.json --config mortise.yaml").ok();
    assert_eq!(scenario.plan_from(dump.as_bytes()).unwrap().node("a"), scenario.plan().node("a"));
}

fn simulated(scenario: &Scenario, flags: &str) -> Value {
    scenario
        .ask(&format!("simulate --for 1d --config mortise.yaml --against none -o json {flags}"))
        .json()
}

#[test]
fn a_simulation_counts_the_seconds_with_no_ready_pod() {
    let expired = with(
        "start-first",
        cluster![deployment("web"), node("a").expired().pods([replica("web")])],
    );
    for (scenario, seconds) in [(single_replica(), 30), (expired, 150)] {
        let run = simulated(&scenario, "");
        let outage = json!({"workload": "shop/Deployment/web", "seconds": seconds, "times": 1});
        assert_eq!(
            json!([
                run["summary"]["disruptions"],
                run["summary"]["outages"],
                run["against"]["summary"]["outages"]
            ]),
            json!([1, [], [outage]])
        );
    }
}

#[test]
fn a_simulation_moves_a_pod_past_its_pdb() {
    let run = simulated(&single_replica().with(pdb("web", 0)), "");
    assert_eq!(
        json!([
            run["summary"]["rollout"]["left"],
            run["summary"]["outages"],
            run["against"]["summary"]["rollout"]["left"]
        ]),
        json!([0, [], 1])
    );
}

#[test]
fn a_simulated_successor_that_is_too_late_for_its_pdb_leaves_the_node_as_it_is() {
    let scenario = single_replica().with(pdb("web", 0));
    let summary =
        |launch| simulated(&scenario, &format!("--launch-time {launch}"))["summary"].take();
    let [in_time, late] = ["9m30s", "9m31s"].map(summary);
    assert_eq!(
        json!([in_time["disruptions"], late["disruptions"], late["stuck"], late["outages"]]),
        json!([1, 0, [], []])
    );
    let held =
        scenario.ask("simulate --for 20m --launch-time 1h --config mortise.yaml -o json").json();
    assert_has(&held["summary"]["held"].to_string(), &["not-prepared", "2027-03-10T12:40"]);
}

/// A replica that shares its zone with no pod of this selector.
fn repelling(selector: Value) -> Object {
    let term = json!([{"topologyKey": ZONE, "labelSelector": {"matchLabels": selector}}]);
    replica("web")
        .set("spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", term)
}

/// One such replica in zone `a`, in a pool with these zones.
fn alone_on(node: Node, zones: &[&str], selector: Value) -> Scenario {
    let node = node.label(ZONE, "a").drifted().pods([repelling(selector)]);
    cluster![pool("general").limit("1").requiring(ZONE, zones), deployment("web"), node]
}

fn alone_in_its_zone(zones: &[&str], selector: Value) -> Scenario {
    alone_on(node("a"), zones, selector).bundled("start-first", "{}")
}

#[test]
fn a_simulated_successor_that_its_predecessor_keeps_pending_prevents_no_outage() {
    let summary = |scenario: Scenario| simulated(&scenario, "")["summary"].take();
    let (own, own_revision) =
        (json!({"app": "web"}), json!({"app": "web", "pod-template-hash": "h"}));
    let stuck = summary(alone_in_its_zone(&["a"], own.clone()));
    assert_eq!(
        json!([stuck["disruptions"], stuck["outages"]]),
        json!([1, [{"workload": "shop/Deployment/web", "seconds": 60, "times": 1}]])
    );
    let guarded = summary(alone_in_its_zone(&["a"], own.clone()).with(pdb("web", 0)));
    assert_eq!(json!([guarded["disruptions"], guarded["outages"]]), json!([0, []]));
    for free in [alone_in_its_zone(&["a", "b"], own), alone_in_its_zone(&["a"], own_revision)] {
        let free = summary(free);
        assert_eq!(json!([free["disruptions"], free["outages"]]), json!([1, []]));
    }
}

#[test]
fn with_no_plugin_a_successor_also_waits_for_the_end_of_a_pod_that_is_in_its_way() {
    let seconds = |zones: &[&str], selector: &Value, is_leaving: bool| {
        let node = if is_leaving { node("a").leaving("Drifted") } else { node("a") };
        let scenario = alone_on(node, zones, selector.clone());
        simulated(&scenario, "")["summary"]["outages"][0]["seconds"].take()
    };
    for selector in [json!({"app": "web"}), json!({"app": "web", "pod-template-hash": "h"})] {
        for is_leaving in [false, true] {
            assert_eq!(seconds(&["a"], &selector, is_leaving), 60, "{selector} {is_leaving}");
            assert_eq!(seconds(&["a", "b"], &selector, is_leaving), 30, "{selector} {is_leaving}");
        }
    }
}

#[test]
fn a_drain_that_is_under_way_takes_its_steps_too() {
    let outages = |scenario: Scenario| simulated(&scenario, "")["summary"]["outages"].take();
    let tainted = node("a").leaving("Drifted");
    let deleted = tainted.clone().with_claim(|claim| claim.deleted(0));
    for leaving in [tainted, deleted] {
        let [free, stuck] = [&["a", "b"][..], &["a"]]
            .map(|zones| alone_on(leaving.clone(), zones, json!({"app": "web"})));
        assert_eq!(outages(free.clone())[0]["times"], 1);
        assert_eq!(outages(free.bundled("start-first", "{}")), json!([]));
        assert_eq!(outages(stuck.bundled("start-first", "{}"))[0]["seconds"], 60);
    }
}

#[test]
fn a_pool_at_its_limit_does_not_change_whether_a_pod_is_in_its_successors_way() {
    for (zones, seconds) in [(&["a"][..], 60), (&["a", "b"], 30)] {
        for cpu in ["1", "3"] {
            let pod = repelling(json!({"app": "web"})).cpu(cpu);
            let node = node("a").label(ZONE, "a").drifted().pods([pod]);
            let pool = pool("general").requiring(ZONE, zones).set("spec.limits.cpu", "4");
            let summary = simulated(&cluster![pool, node], "")["summary"].take();
            assert_eq!(summary["outages"][0]["seconds"], seconds, "{zones:?} {cpu}");
        }
    }
}

#[test]
fn a_pdb_recovers_only_when_a_successor_that_had_to_wait_is_ready() {
    let in_zone =
        |zone| node(zone).label(ZONE, zone).drifted().pods([repelling(json!({"app": "web"}))]);
    let pool = pool("general").limit("2").requiring(ZONE, &["a", "b"]);
    let scenario = cluster![pool, in_zone("a"), in_zone("b"), pdb("web", 1)];
    let summary = simulated(&scenario, "")["summary"].take();
    assert_eq!(json!([summary["disruptions"], summary["outages"]]), json!([2, []]));
}

#[test]
fn a_zone_whose_replica_is_still_terminating_is_not_free_for_a_successor() {
    let own = json!({"app": "web"});
    let ending = node("b").unmanaged().label(ZONE, "b").pods([repelling(own.clone()).deleted(-4)]);
    let scenario = alone_on(node("a"), &["a", "b"], own).with(ending);
    assert_eq!(simulated(&scenario, "")["summary"]["outages"][0]["seconds"], 60);
}

#[test]
fn explaining_a_pod_tells_of_its_successor() {
    let explain = |scenario: Scenario| scenario.ask("explain shop/web --config mortise.yaml").ok();
    let moved = explain(single_replica().with(pdb("web", 0)));
    assert_has(&moved, &["will start the successor", "It ends once its successor is ready."]);
    assert!(!moved.contains("held by"), "{moved}");
    let unread = explain(with("start-first", cluster![node("a").drifted().pods([replica("web")])]));
    assert_has(&unread, &["will not start the successor", "The drain evicts it"]);
}

#[test]
fn a_simulated_job_ends_only_after_the_time_that_is_given() {
    let scenario = with("finish-jobs", cluster![node("a").drifted().pods([job(), pod("web")])]);
    let end = |flags| simulated(&scenario, flags)["summary"]["rollout"]["end"].take();
    assert_eq!([end("--job-time 90m"), end("")], [json!("2027-03-10T12:32:30Z"), Value::Null]);
}

#[test]
fn a_simulated_owner_answers() {
    let scenario = with(
        "ask-first",
        cluster![node("a").drifted().pods([pod("db").label("mortise/ask-first", "true")])],
    );
    assert_eq!(simulated(&scenario, "")["summary"]["rollout"]["end"], "2027-03-10T12:03:01Z");
}

#[test]
fn a_pdb_that_a_successor_gets_past_costs_nothing() {
    let oversized = prices::priced("a", 8, &[]).pods([replica("web").cpu("1500m")]);
    let scenario = prices::priced_cluster()
        .with(oversized)
        .with(deployment("web"))
        .with(pdb("web", 0))
        .bundled("start-first", "{}");
    let saving = |flags| scenario.ask(&format!("cost -o json {flags}")).json()["willSave"].take();
    assert_eq!([saving(""), saving("--config mortise.yaml")], [json!(0.0), json!(0.6)]);
}
