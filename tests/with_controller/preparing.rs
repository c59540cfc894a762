//! The guard, the rights on pods and their limits, and the undoing of steps.

use super::*;
use crate::support::site::render;

const START_FIRST: &str =
    "plugins: [{name: first, use: 'builtin:start-first'}]\nkarpenter: {user: admin}";
const WEB: &str = "/api/v1/namespaces/default/pods/web";

/// The drifted node `n00` has a labelled pod under a PDB that allows nothing, and a pod with no label.
fn staged() -> Stage {
    let stage = Stage::outdated(1, START_FIRST);
    let placed =
        |app: &str| pod(app).set("metadata.namespace", "default").set("spec.nodeName", "n00");
    let web = placed("web")
        .set("metadata.ownerReferences.0.name", "web-h")
        .label("pod-template-hash", "h")
        .label("mortise/start-first", "true");
    let deployment = karpenter::Karpenter::deployment("web", 1, "1");
    stage.server.load(&[
        deployment.0,
        web.0,
        placed("plain").0,
        pdb("web", 0).set("metadata.namespace", "default").0,
    ]);
    stage
}

fn wait_until_detached(stage: &Stage) {
    eventually("the pod is detached", || {
        stage.site.api.get(WEB)["metadata"]["labels"]["mortise/detached"] == "h"
    });
}

fn as_controller(stage: &Stage) -> Api {
    Api::new(&std::fs::read_to_string(stage.site.folder.path().join("mortise")).unwrap())
}

#[test]
#[ignore = "needs helm"]
fn the_chart_grants_rights_on_pods_only_where_a_plugin_needs_them() {
    let may_patch = |enforce: bool, plugin: Value| {
        let objects =
            render(&json!({"enforce": enforce, "config": {"version": 1, "plugins": [plugin]}}));
        let mut rules =
            objects.iter().flat_map(|object| object["rules"].as_array().into_iter().flatten());
        let may_patch = rules.any(|rule| {
            rule["resources"] == json!(["pods"]) && rule["verbs"].to_string().contains("patch")
        });
        assert_eq!(objects.iter().any(|object| name(object) == "mortise-pod-writes"), may_patch);
        may_patch
    };
    let bundled = |name: &str| json!({"name": "p", "use": format!("builtin:{name}")});
    assert!(may_patch(true, bundled("start-first")) && may_patch(true, bundled("ask-first")));
    assert!(may_patch(true, json!({"name": "p", "use": "/plugins/p.wasm", "allow": ["prepare"]})));
    assert!(!may_patch(true, bundled("finish-jobs")) && !may_patch(false, bundled("start-first")));
    assert!(!may_patch(true, json!({"name": "p", "use": "/plugins/p.wasm"})));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_controllers_account_can_change_nothing_of_a_pod_but_what_a_step_does() {
    let stage = staged();
    let api = as_controller(&stage);
    let refusal = |path: &str, patch: Value| {
        api.call("PATCH", &format!("{path}?dryRun=All"), &patch)
            .err()
            .map(|error| error.to_string())
    };
    let asked = json!({"metadata": {"annotations": {"mortise/asked": "1"}}});
    eventually("the policy is in force", || {
        refusal("/api/v1/namespaces/default/pods/plain", asked.clone()).is_some()
    });
    assert_eq!(refusal(WEB, asked), None);
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "gone"});
    for patch in [
        json!({"spec": {"activeDeadlineSeconds": 1}}),
        json!({"metadata": {"labels": {"app": null}}}),
        json!({"metadata": {"labels": {"admin": "true"}}}),
        json!({"metadata": {"labels": {"pod-template-hash": "other"}}}),
        json!({"metadata": {"labels": {"pod-template-hash": null}}}),
        json!({"metadata": {"annotations": {"mortise/answer": "1 done"}}}),
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ] {
        assert_has(&refusal(WEB, patch.clone()).unwrap_or(patch.to_string()), &["mortise may"]);
    }
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_guard_refuses_only_karpenters_evictions_of_labelled_pods_until_it_lapses() {
    let stage = staged();
    let api = &stage.site.api;
    api.call("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web", &Value::Null)
        .unwrap();
    let is_refused = |pod: &str| {
        let path = format!("/api/v1/namespaces/default/pods/{pod}");
        let options =
            json!({"dryRun": ["All"], "preconditions": {"uid": api.get(&path)["metadata"]["uid"]}});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}, "deleteOptions": options});
        api.call("POST", &format!("{path}/eviction"), &eviction)
            .is_err_and(|error| error.to_string().contains("mortise/guard"))
    };
    let controller = stage.site.start(&[]);
    eventually("the labelled pod is guarded", || is_refused("web"));
    assert!(!is_refused("plain"));
    drop(controller);
    api.patch(GATE, &json!({"guard": {"user": "another"}}));
    eventually("another user evicts it", || !is_refused("web"));
    api.patch(GATE, &json!({"guard": {"user": "admin"}}));
    eventually("it is guarded again", || is_refused("web"));
    api.patch(GATE, &json!({"guard": {"until": now()}}));
    eventually("the guard has lapsed", || !is_refused("web"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_and_a_release_each_leave_the_pod_and_the_node_as_they_were() {
    let stage = staged();
    let state = || {
        let (pod, node) = (stage.site.api.get(WEB), stage.site.api.get(&format!("{NODES}/n00")));
        let (metadata, owner) = (&pod["metadata"], &pod["metadata"]["ownerReferences"][0]);
        json!([
            metadata["labels"],
            metadata["annotations"],
            owner["controller"],
            node["spec"],
            annotation(&node, "mortise/preparing")
        ])
    };
    let before = state();
    let controller = stage.site.start(&[]);
    wait_until_detached(&stage);
    assert_has(
        &stage.site.on_call("status").ok(),
        &["Preparing: n00 (Drifted)", "successor of default/web"],
    );
    stage.site.on_call("pause --why incident").ok();
    eventually("the steps are undone", || state() == before);
    stage.site.on_call("resume").ok();
    wait_until_detached(&stage);
    drop(controller);
    stage.site.release(&[]).ok();
    assert_eq!((state(), &stage.site.api.get(GATE)["guard"]), (before, &Value::Null));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_cordon_that_a_person_has_set_anew_stays() {
    let stage = staged();
    let controller = stage.site.start(&[]);
    wait_until_detached(&stage);
    drop(controller);
    for command in ["uncordon n00", "cordon n00"] {
        Run::of(&mut stage.server.kubectl(command)).ok();
    }
    stage.site.release(&[]).ok();
    let node = stage.site.api.get(&format!("{NODES}/n00"));
    assert_eq!(
        json!([node["spec"]["unschedulable"], annotation(&node, "mortise/cordon")]),
        json!([true, null])
    );
}
