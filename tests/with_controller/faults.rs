//! Bad nights: refusals, stops at the wrong moment, a lost history and a rival.

use super::*;
use crate::support::site::*;

const THROUGH_PROXY: &str = "--kubeconfig=proxy";

/// Denies mortise's writes to the Node and the NodeClaim of this name.
fn deny_writes(stage: &Stage, node: &str) {
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["nodes", "nodeclaims"]});
    let expression = format!(
        "!object.metadata.name.endsWith('{node}') || !request.userInfo.username.contains('mortise') && !has(object.metadata.labels.probe)"
    );
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    stage.server.load(&[
        json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "deny"}, "spec": policy}),
        json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "deny"}, "spec": {"policyName": "deny", "validationActions": ["Deny"]}}),
    ]);
    let probe = json!({"metadata": {"labels": {"probe": "yes"}}});
    eventually("the policy is in force", || {
        stage.site.api.call("PATCH", &format!("{NODES}/{node}?dryRun=All"), &probe).is_err()
    });
}

fn events(stage: &Stage, reason: &str) -> Vec<Value> {
    stage.site.api.list(EVENTS).into_iter().filter(|event| event["reason"] == reason).collect()
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_node_whose_writes_are_denied_gives_its_slot_to_the_next_after_a_turn() {
    let stage = Stage::enforcing(4, &with_budget(EVERY_NODE, 1));
    deny_writes(&stage, "n00");
    let controller = stage.site.start(&["--turn=5s"]);
    stage.let_karpenter_take();
    eventually("the others go", || stage.witness.seen().taken.len() >= 3);
    let seen = stage.witness.seen();
    assert_eq!(
        (&seen.taken_names()[..3], seen.most_under_way),
        (&["claim-n01", "claim-n02", "claim-n03"][..], 1)
    );
    controller.wait_for_log("NodeClaim/claim-n00 for a whole turn");
    eventually("the Node has an Event", || events(&stage, "MortiseWriteRefused").len() == 1);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_hold_that_is_refused_lets_nothing_go_and_keeps_no_other_node_from_its_turn() {
    let busy =
        "{name: pause, use: 'builtin:calendar', nodePools: [general], settings: {paused: true}}";
    let plugins = EVERY_NODE.replace("plugins: [", &format!("plugins: [{busy}, "));
    let config = format!("{plugins}\nbudgets: [{{nodes: '1', reasons: [MaxAge], scope: cluster}}]");
    let nodes = [outdated_node("n00"), live_node("o00").in_pool("other")];
    let stage = Stage::new(nodes, json!({"enforce": true}), &config);
    stage.server.load(&[live_pool().set("metadata.name", "other").0]);
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("PATCH /api/v1/nodes/n00", [403; 1000]);
    let controller = site.start(&[THROUGH_PROXY]);
    controller.wait_for_log("cannot write Node/n00");
    controller.wait_for_gate();
    stage.let_karpenter_take();
    eventually("the other goes", || !stage.witness.seen().taken.is_empty());
    throughout(2, "that one stays", || !stage.witness.seen().taken_names().contains(&"claim-n00"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_stop_undoes_a_mark_whose_reply_is_lost_and_waits_out_a_silent_server() {
    let stage = Stage::enforcing(2, &with_budget(EVERY_NODE, 1));
    let (site, proxy) = (&stage.site, stage.proxy());
    // With its watches muted, it would never see a Gate that it creates.
    site.on_call("pause --why night").ok();
    site.on_call("resume").ok();
    proxy.mute_watches();
    proxy.lose_replies(Some("PATCH /apis/karpenter.sh"));
    let mut controller = site.start(&[THROUGH_PROXY]);
    eventually("one is marked", || site.marked().len() == 1);
    controller.process.signal("TERM");
    controller.wait_for_log("stopping");
    proxy.lose_replies(None);
    assert_eq!((controller.exit_status(), site.marked().len()), (0, 0));

    let mut controller = site.start(&[]);
    eventually("one is marked", || controller.metric("marks") == Some(1.0));
    stage.server.signal("STOP");
    controller.process.signal("TERM");
    controller.wait_for_log("no answer in 5s");
    stage.server.signal("CONT");
    assert_eq!((controller.exit_status(), site.marked().len()), (0, 0));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_stop_that_cannot_undo_one_mark_undoes_the_others_and_fails() {
    let stage = Stage::enforcing(3, &with_budget(EVERY_NODE, 3));
    let mut controller = stage.site.start(&["--stop-timeout=10s"]);
    eventually("all are marked", || stage.site.marked().len() == 3);
    deny_writes(&stage, "n00");
    controller.process.signal("TERM");
    assert_eq!((controller.exit_status(), stage.site.marked()), (1, vec!["claim-n00".into()]));
    assert_has(
        &controller.process.log(),
        &["the stop was not clean", "NodeClaim/claim-n00 is not undone", "mortise release"],
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_deleted_history_is_written_again_from_memory() {
    let stage = Stage::enforcing(1, &with_budget(EVERY_NODE, 1));
    let (site, mut controller) = (&stage.site, stage.site.start(&[]));
    stage.let_karpenter_take();
    eventually("it is replaced", || {
        stage.witness.seen().taken.len() == 1 && site.marked().is_empty()
    });
    eventually("it is gone", || site.history()["disruptions"][0]["endedAt"].is_string());
    controller.wait_until_done();
    let before = site.history();
    site.api.call("DELETE", HISTORY, &Value::Null).unwrap();
    eventually("it is back", || site.api.call("GET", HISTORY, &Value::Null).is_ok());
    controller.wait_for_log("written again from memory");

    site.api.call("DELETE", HISTORY, &Value::Null).unwrap();
    controller.stop();
    site.start(&[]).wait_until_done();
    assert_eq!(
        (site.history(), before["disruptions"][0]["node"].as_str()),
        (before.clone(), Some("n00"))
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_second_installation_writes_nothing_and_says_why() {
    let stage = Stage::outdated(2, PAUSED);
    let site = &stage.site;
    site.folder.write("nothing.yaml", "version: 1");
    let first = site.start(&[]);
    // Holds do not wait for the Gate, and the installation that creates it is the one that counts.
    first.wait_for_gate();
    eventually("both are held", || site.held().len() == 2);
    let mut second =
        site.start(&["--kubeconfig=admin", "--namespace=default", "--config=nothing.yaml"]);
    second.wait_for_log("belongs to the installation in the namespace mortise");
    throughout(2, "the holds stay", || site.held().len() == 2);
    second.stop();
    assert_eq!(second.logged("wrote"), [Value::Null; 0]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn writes_that_something_keeps_undoing_are_reported() {
    let stage = Stage::outdated(1, PAUSED);
    let (api, controller) = (stage.site.api.clone(), stage.site.start(&[]));
    let patch = json!({"metadata": {"annotations": {HOLD: null, "mortise/hold": null}}});
    let _tool = Repeating::start(move || drop(api.patch(&format!("{NODES}/n00"), &patch)));
    eventually("it alerts", || controller.metric("contested{pool=\"general\"}") == Some(1.0));
    eventually("the Node has an Event", || !events(&stage, "MortiseReverted").is_empty());
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn writes_go_on_while_events_cannot_be_watched_and_a_gate_shows_in_kubectl_describe() {
    let stage = Stage::new(numbered(1), json!({"enforce": true, "gate": true}), "");
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("/events?&watch=true", [410; 1000]);
    let controller = site.start(&[THROUGH_PROXY]);
    eventually("its lists are far apart", || {
        controller.metric("relists_total{kind=\"Event\"}") > Some(12.0)
    });
    assert_has(&controller.get("/readyz"), &["200 OK"]);
    site.reconfigure(PAUSED);
    eventually("the pool has the Event", || {
        Run::of(&mut stage.server.kubectl("describe nodepool general"))
            .ok()
            .contains("MortiseGated")
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn holds_do_not_wait_for_a_gate_that_is_refused() {
    let stage = Stage::outdated(2, PAUSED);
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("POST /apis/policy.mortise", [403; 1000]);
    let controller = site.start(&[THROUGH_PROXY]);
    eventually("both are held", || site.held().len() == 2);
    controller.wait_for_log("cannot write Gate/mortise");
    eventually("it alerts", || controller.metric("gate_in_force") == Some(0.0));
}
