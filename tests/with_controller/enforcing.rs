//! What the controller promises.

use super::*;
use crate::support::site::*;

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_plugin_that_proposes_every_node_keeps_to_its_budget_and_is_stopped_across_a_restart() {
    let stage = Stage::enforcing(6, &with_budget(EVERY_NODE, 2));
    let (site, mut controller) = (&stage.site, stage.site.start(&[]));
    stage.let_karpenter_take();
    eventually("six are replaced", || {
        stage.witness.seen().taken.len() == 6 && site.marked().is_empty()
    });
    controller.stop();

    let controller = site.start(&[]);
    let all_blocked = "nodes{pool=\"general\",verdict=\"blocked\",reason=\"MaxAge\"}";
    eventually("the daily limit holds the replacements", || {
        controller.metric(all_blocked) == Some(6.0)
    });
    throughout(3, "nothing more is marked", || site.marked().is_empty());
    let seen = stage.witness.seen();
    assert_eq!((seen.taken.len(), seen.most_under_way), (6, 2));

    assert_eq!(
        site.history()["disruptions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["reason"] == "MaxAge")
            .count(),
        6
    );
    let plan =
        site.folder.run("plan --kubeconfig admin --config config/mortise.yaml -o json").json();
    assert_eq!(plan["nodes"][0]["blockers"][0]["kind"], "safety-limit");
    let events = site.api.list(EVENTS);
    let marked = events
        .iter()
        .filter(|event| event["reason"] == "MortiseMarked")
        .min_by_key(|event| event["involvedObject"]["name"].as_str())
        .unwrap();
    assert_eq!(
        (&marked["involvedObject"]["kind"], &marked["involvedObject"]["name"]),
        (&json!("Node"), &json!("n00"))
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_persons_hold_is_never_lifted_and_release_leaves_the_objects_as_they_were() {
    let nodes = [
        outdated_node("false").annotate(HOLD, "false"),
        live_node("old").label("first", "yes"),
        outdated_node("taken-over"),
        live_node("theirs").annotate(HOLD, "true"),
        outdated_node("waiting"),
    ];
    let stage = Stage::new(nodes, json!({"enforce": true, "gate": true}), PAUSED);
    let (site, api) = (&stage.site, &stage.site.api);
    eventually("three drift", || {
        api.list(CLAIMS).iter().filter(|claim| has_condition(claim, "Drifted")).count() == 3
    });
    api.annotate(NODES, "taken-over", HOLD, Some("true"));
    let before = stage.state();
    api.annotate(NODES, "taken-over", HOLD, None);

    let mut controller = site.start(&[]);
    eventually("the others are held", || site.held() == ["false", "taken-over", "waiting"]);
    api.annotate(NODES, "taken-over", "mortise/hold", None);
    controller.stop();

    let prefer = "{name: p, use: 'builtin:prefer', settings: {rules: [{matchLabels: {first: 'yes'}, score: 9}]}}";
    site.reconfigure(&with_budget(
        &EVERY_NODE.replace("plugins: [", &format!("plugins: [{prefer}, ")),
        1,
    ));
    let controller = site.start(&["--min-hold=1h"]);
    eventually("one is marked and drifts", || {
        site.marked() == ["claim-old"]
            && has_condition(&api.get(&format!("{CLAIMS}/claim-old")), "Drifted")
    });
    eventually("it has a permit", || controller.metric("gate") == Some(1.0));

    let enforced = stage.state();
    assert_has(
        &site.release(&["--dry-run"]).ok(),
        &["unmark NodeClaim/claim-old", "lift Node/false", "gate Gate/mortise"],
    );
    assert_eq!(stage.state(), enforced);

    let writes = site.release(&["--output=json"]).json()["writes"].clone();
    assert_eq!(
        writes
            .as_array()
            .unwrap()
            .iter()
            // The controller may not yet have tidied the cause away.
            .filter(|write| write["object"] != "Node/taken-over")
            .map(|write| write["action"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["unmark", "tidy", "gate", "lift", "lift"]
    );
    controller.wait_for_log("nothing is enforced until this process is restarted");
    throughout(3, "the controller writes nothing again", || stage.state() == before);
    assert_has(&site.release(&[]).ok(), &["nothing to write"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn observing_logs_the_writes_that_enforcing_makes_and_warns_of_leftovers() {
    let config = format!(
        "{EVERY_NODE}\nbudgets: [{{nodes: '1', reasons: [MaxAge]}}, {{nodes: '2', reasons: [Drifted]}}]"
    );
    let nodes = [
        live_node("a").hashed("0"),
        live_node("b"),
        live_node("c"),
        live_node("d").hashed("0").condition("Ready", "True", 1),
    ];
    let stage = Stage::new(nodes, json!({}), &config.replace("'2'", "'3'"));
    let api = &stage.site.api;
    eventually("two drift", || {
        api.list(CLAIMS).iter().filter(|claim| has_condition(claim, "Drifted")).count() == 2
    });
    let (before, observer) = (stage.state(), stage.site.start(&[]));
    eventually("it has planned", || observer.logged("would write").len() == 4);
    let foreseen = observer.logged("would write");
    assert_eq!(stage.state(), before);
    assert!(
        api.call("GET", LEASE, &Value::Null).is_err()
            && api.call("GET", HISTORY, &Value::Null).is_err()
    );
    assert!(!observer.process.log().contains("WARN"), "{}", observer.process.log());

    let enforcer = stage.site.start(&["--enforce", "--kubeconfig=admin"]);
    eventually("it has written", || enforcer.logged("wrote").len() >= 4);
    enforcer.wait_until_done();
    let time = regex::Regex::new(r"20\d\d-[-\d]+T[:\d]+Z").unwrap();
    let but_for_times = |lines: Vec<Value>| -> Vec<String> {
        let of_nodes = lines.iter().filter(|line| line["object"] != "Gate/mortise");
        of_nodes
            .map(|line| {
                time.replace_all(
                    &format!("{} {} {}", line["action"], line["object"], line["patch"]),
                    "",
                )
                .into()
            })
            .collect()
    };
    assert_eq!(but_for_times(foreseen), but_for_times(enforcer.logged("wrote")));
    observer.wait_for_log("take them back with `mortise release`");
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn no_turn_runs_out_while_there_is_no_controller() {
    let stage = Stage::enforcing(2, &with_budget(EVERY_NODE, 1));
    let controller = stage.site.start(&["--turn=20s"]);
    eventually("one is marked", || stage.site.marked().len() == 1);
    let marked = stage.site.marked();
    throughout(3, "it stays marked", || stage.site.marked() == marked);
    drop(controller);
    throughout(20, "it stays marked", || stage.site.marked() == marked);
    let controller = stage.site.start(&["--turn=20s"]);
    controller.wait_until_done();
    assert_eq!((stage.site.marked(), controller.node_writes()), (marked, Vec::new()));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_clock_alone_ends_a_turn_and_writes_keep_to_their_rate_and_then_cease() {
    let stage = Stage::enforcing(2, &with_budget(EVERY_NODE, 1));
    let controller = stage.site.start(&["--turn=2s", "--write-rate=1"]);
    eventually("both are passed over", || controller.node_writes().len() == 4);
    assert_eq!(controller.node_writes(), ["mark", "pass-over", "mark", "pass-over"]);
    assert_eq!(stage.witness.seen().most_under_way, 1);

    eventually("the attempts leave the history", || {
        stage.site.history()["disruptions"] == json!([])
    });
    controller.wait_until_done();
    let versions = || (stage.state(), stage.site.api.get(HISTORY), stage.site.gate());
    let at_rest = versions();
    throughout(3, "nothing is written", || versions() == at_rest);

    stage.site.reconfigure(PAUSED);
    eventually("drift is gated", || stage.site.gate()["bound"].to_string().contains("Drifted"));
    for index in 0..6 {
        assert!(stand_ins::create(&stage.site.api, outdated_node(&format!("m{index}"))));
    }
    let holds = || {
        controller
            .logged("wrote")
            .into_iter()
            .filter(|write| write["action"] == "hold")
            .collect::<Vec<_>>()
    };
    eventually("all are held", || holds().len() == 6);
    let time =
        |write: &Value| write["timestamp"].as_str().unwrap().parse::<mortise::Time>().unwrap();
    assert!(
        (time(&holds()[5]) - time(&holds()[0])).num_seconds() >= 3,
        "six writes at one a second"
    );
}
