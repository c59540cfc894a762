//! The admission policies, and what the controller and the commands make of them.

use super::*;
use crate::support::site::*;

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/mortise-gate";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gates.policy.mortise";
const NO_PERMIT: &str = "mortise/no-permit";
const IS_PAUSED: &str = "mortise/paused";

/// Minutes from now.
fn soon(minutes: i64) -> String {
    (chrono::Utc::now() + mortise::Duration::minutes(minutes)).format("%FT%TZ").to_string()
}

fn set_gate(site: &Site, spec: Value) {
    if site.gate().is_null() {
        let gate = json!({"apiVersion": "policy.mortise/v1", "kind": "Gate", "metadata": {"name": "mortise"}});
        eventually("it exists", || {
            site.api.call("POST", GATE.trim_end_matches("/mortise"), &gate).is_ok()
        });
    }
    site.api.patch(GATE, &json!([{"op": "add", "path": "/spec", "value": spec}]));
}

#[track_caller]
fn wait_for(refusal: impl Fn() -> Option<String>, code: Option<&str>) {
    eventually(&format!("the answer is {code:?}"), || match (refusal(), code) {
        (Some(refusal), Some(code)) => refusal.contains(code),
        (refusal, code) => refusal.is_none() && code.is_none(),
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_start_needs_a_permit_for_its_claim_reason_turn_and_time_and_no_pause() {
    let nodes = [outdated_node("a"), outdated_node("b"), outdated_node("c").in_pool("other")];
    let stage = Stage::new(nodes, json!({"enforce": true}), "");
    stage.wait_for_drift();
    let site = &stage.site;
    let start = |claim, reason, minutes| refusal_of(&site.api, claim, reason, &soon(minutes));
    wait_for(|| start("claim-a", "Drifted", 0), None);

    let permit =
        json!({"node": "a", "reason": "Drifted", "turn": "ours", "since": now(), "until": soon(9)});
    let mut spec = json!({"bound": {"pools": {"general": ["Drifted", "Empty"]}}, "permits": {"claim-a": permit}});
    set_gate(site, spec.clone());
    wait_for(|| start("claim-a", "Drifted", 0), Some(NO_PERMIT));
    site.api.annotate(CLAIMS, "claim-a", "mortise/turn", Some("ours"));
    for (claim, reason, minutes, is_allowed) in [
        ("claim-a", "Drifted", 0, true),
        ("claim-a", "Drifted", 10, false),
        ("claim-a", "Empty", 0, false),
        ("claim-b", "Drifted", 0, false),
        ("claim-b", "Underutilized", 0, true),
        ("claim-b", "Unhealthy", 0, true),
        ("claim-c", "Drifted", 0, true),
    ] {
        let refusal = start(claim, reason, minutes);
        assert_eq!(refusal.is_none(), is_allowed, "{claim} {reason} {minutes}: {refusal:?}");
    }

    spec["pauses"] = json!({"x": {"allPools": true, "exceptPools": ["other"], "until": soon(5)}});
    set_gate(site, spec);
    wait_for(|| start("claim-a", "Drifted", 0), Some(IS_PAUSED));
    assert!(start("claim-b", "Underutilized", 0).is_some());
    assert_eq!(
        [
            start("claim-a", "Drifted", 6),
            start("claim-b", "Unhealthy", 0),
            start("claim-c", "Empty", 0)
        ],
        [None, None, None]
    );

    // What is forceful begins with a deletion.
    let claim = format!("{CLAIMS}/claim-b");
    site.api.patch(&claim, &json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}));
    site.api.call("DELETE", &claim, &Value::Null).unwrap();
    assert_eq!(start("claim-b", "Drifted", 0), None);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn for_a_karpenter_before_1_6_the_taint_needs_the_permit() {
    let stage = Stage::enforcing(2, "");
    let site = &stage.site;
    let taint = |node: &str| {
        let patch = json!({"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}});
        let reply = site.api.call("PATCH", &format!("{NODES}/{node}?dryRun=All"), &patch);
        reply.err().map(|error| error.to_string())
    };
    let permit = |node, until| json!({"node": node, "reason": "Drifted", "turn": "t", "since": soon(-9), "until": soon(until)});
    let permits = json!({"claim-n00": permit("n00", 9), "claim-n01": permit("n01", -1)});
    set_gate(
        site,
        json!({"byTaint": true, "bound": {"allPools": ["Drifted"]}, "permits": permits}),
    );
    wait_for(|| taint("n01"), Some(NO_PERMIT));
    assert_eq!(taint("n00"), None);

    let node = format!("{NODES}/n01");
    site.api.patch(&node, &json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}));
    site.api.call("DELETE", &node, &Value::Null).unwrap();
    assert_eq!(taint("n01"), None);
    set_gate(site, json!({"byTaint": true, "pauses": {"x": {"pools": ["general"]}}}));
    wait_for(|| taint("n00"), Some(IS_PAUSED));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_persons_do_not_disrupt_on_a_held_node_is_refused_with_the_command_or_kept() {
    let stage = Stage::outdated(3, PAUSED);
    let (site, _controller) = (&stage.site, stage.site.start(&[]));
    eventually("all are held", || site.held().len() == 3);
    let kubectl = |arguments: &str| Run::of(&mut stage.server.kubectl(arguments));
    let annotate = format!("annotate node n00 {HOLD}=true");
    eventually("it is refused", || kubectl(&annotate).status != 0);
    assert_ne!(kubectl(&format!("{annotate} --overwrite")).status, 0);
    assert_has(&kubectl(&format!("{annotate} why=disk")).stderr, &["Warning", "mortise/hold-"]);
    let refusal = kubectl(&annotate).stderr;
    kubectl(refusal.split_once("stays: kubectl ").unwrap().1).ok();

    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n01", "annotations": {HOLD: "true"}}});
    stage.server.folder.write("node.json", node.to_string());
    kubectl("apply --server-side -f node.json").ok();

    site.reconfigure("");
    stage.let_karpenter_take();
    eventually("the third goes", || {
        stage.witness.seen().taken.len() == 1 && site.held().is_empty()
    });
    site.release(&[]).ok();
    throughout(2, "the others stay", || stage.witness.seen().taken_names() == ["claim-n02"]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn with_the_controller_killed_nothing_goes_and_release_opens_everything() {
    let stage = Stage::enforcing(3, PAUSED);
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    assert_eq!(site.held(), [""; 0]);
    drop(controller);
    site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    stage.wait_for_drift();
    stage.let_karpenter_take();
    throughout(3, "nothing goes", || stage.witness.seen().taken.is_empty());
    eventually("status says so", || site.on_call("status").ok().contains("mortise release"));
    site.release(&[]).ok();
    eventually("all go", || stage.witness.seen().taken.len() == 3);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn release_opens_the_gate_of_an_installation_whose_namespace_is_gone_or_going() {
    let stage = Stage::outdated(1, "");
    let site = &stage.site;
    site.api.call("DELETE", "/api/v1/namespaces/mortise", &Value::Null).unwrap();
    for namespace in ["mortise", "gone"] {
        set_gate(site, json!({"namespace": namespace, "bound": {"allPools": ["Drifted"]}}));
        eventually("it is shut", || !site.may_drift("claim-n00"));
        site.folder.run("release --kubeconfig admin").ok();
        eventually("it is open", || site.may_drift("claim-n00"));
    }
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_new_config_revokes_the_permits_although_its_lists_fail() {
    let stage = Stage::outdated(1, "budgets: [{nodes: '1'}]");
    let (site, proxy) = (&stage.site, stage.proxy());
    let controller = site.start(&["--kubeconfig=proxy", "--lead=1h"]);
    eventually("it has a permit", || site.gate()["permits"]["claim-n00"].is_object());
    proxy.fail("GET /api/v1/pods", [500; 1000]);
    site.reconfigure(
        "plugins: [{name: rules, use: 'builtin:cel', allowFields: ['pod:/spec/hostname'], \
         settings: {vetoes: [{when: \"node.pods.all(p, size(p.field('pod:/spec/hostname')) > 0)\"}]}}]",
    );
    controller.wait_for_log("status 500");
    eventually("the permit is gone", || !site.may_drift("claim-n00"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_node_that_karpenter_asks_for_is_held_if_it_can_get_no_permit_or_the_plan_sees_another_reason()
{
    let nodes = [outdated_node("picked"), live_node("empty").in_pool("other")];
    let stage =
        Stage::new(nodes, json!({"enforce": true}), "budgets: [{nodes: '1', reasons: [Drifted]}]");
    stage.server.load(&[pool("other").consolidate_after("0s").hashed("1").0]);
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("POST /api/v1/namespaces/mortise/configmaps", [403; 1000]);
    let controller = site.start(&["--kubeconfig=proxy"]);
    controller.wait_for_gate();
    let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    for node in ["picked", "empty"] {
        site.api.patch(&format!("{NODES}/{node}"), &json!({"spec": {"taints": taints}}));
    }
    eventually("both are held", || site.held().len() == 2);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_gate_that_does_not_refuse_raises_an_alert_and_a_node_that_then_goes_is_a_breach() {
    let stage = Stage::outdated(2, PAUSED);
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    eventually("both are held", || site.held().len() == 2);
    assert_eq!(controller.metric("breaches_total"), Some(0.0));
    site.api.call("DELETE", BINDING, &Value::Null).unwrap();
    eventually("it alerts", || controller.metric("gate_in_force") == Some(0.0));
    eventually("status says so", || site.on_call("status").ok().contains("dry run"));

    let start = json!({"type": "DisruptionReason", "status": "True", "reason": "Drifted", "message": "Drifted", "lastTransitionTime": now()});
    site.api
        .patch(&format!("{CLAIMS}/claim-n00/status"), &json!({"status": {"conditions": [start]}}));
    eventually("it is counted", || controller.metric("breaches_total") == Some(1.0));
    eventually("it is on record", || {
        site.on_call("history -o json").json()["disruptions"][0]["breach"] == true
    });
    assert_eq!(site.on_call("status -o json").json()["breaches"][0]["node"], "n00");
    assert_has(&site.on_call("status").ok(), &["n00", "against"]);
    eventually("the alert has its time", || controller.metric("last_breach_timestamp") > Some(0.0));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn run_and_pause_install_what_is_missing_or_say_what_to_apply() {
    let stage = Stage::outdated(1, PAUSED);
    let (site, api) = (&stage.site, &stage.site.api);
    let uninstall = || {
        site.folder.write("gate.yaml", site.folder.run("manifests").ok());
        let mut deleting = stage.server.kubectl("delete --ignore-not-found -f");
        Run::of(deleting.arg(site.folder.path().join("gate.yaml"))).ok();
        assert!(api.list(POLICIES).is_empty() && api.call("GET", CRD, &Value::Null).is_err());
        eventually("nothing is refused", || site.may_drift("claim-n00"));
    };
    uninstall();
    assert_has(
        &site.on_call("pause --why night").refused(),
        &["nothing is paused", "mortise manifests"],
    );
    let mut controller = site.start(&[]);
    assert_eq!(controller.exit_status(), 2);
    assert_has(&controller.process.log(), &["mortise manifests"]);

    assert_has(&site.folder.run("pause --why night --kubeconfig admin").ok(), &["Installed"]);
    assert_has(&refusal_of(&site.api, "claim-n00", "Drifted", &now()).unwrap(), &[IS_PAUSED]);
    uninstall();
    let controller = site.start(&["--kubeconfig=admin"]);
    controller.wait_for_gate();
    assert_has(&refusal_of(&site.api, "claim-n00", "Drifted", &now()).unwrap(), &[NO_PERMIT]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_return_to_observing_and_an_uninstall_open_the_gate_without_the_hooks() {
    let server = ApiServer::start();
    let (api, folder) = (server.api(), Folder::new());
    folder.write("admin", server.kubeconfig(|_| ()));
    let admin = folder.path().join("admin").display().to_string();
    let helm = |command: &str, values| helm(&format!("{command} --no-hooks"), &values, &admin).ok();
    server.load(&[live_pool().0]);
    assert!(stand_ins::create(&api, live_node("a")));
    let start = || refusal_of(&api, "claim-a", "Drifted", &now());
    let gate = json!({"apiVersion": "policy.mortise/v1", "kind": "Gate", "metadata": {"name": "mortise"}, "spec": {"bound": {"allPools": ["Drifted"]}}});

    for _first_and_again in 0..2 {
        helm("install --create-namespace", json!({"enforce": true}));
        server.load(std::slice::from_ref(&gate));
        wait_for(start, Some(NO_PERMIT));
        helm("upgrade", json!({"enforce": false}));
        wait_for(start, None);
        helm("upgrade", json!({"enforce": true}));
        wait_for(start, Some(NO_PERMIT));
        helm("uninstall", Value::Null);
        wait_for(start, None);
        eventually("it is gone", || api.call("GET", CRD, &Value::Null).is_err());
        assert!(api.list(POLICIES).is_empty());
    }
}
