//! The history's ConfigMap when it is large, refused or damaged.

use super::*;

const CONFIG_MAP: &str = "/api/v1/namespaces/mortise/configmaps/mortise-history";

fn first_problem(site: &Site) -> String {
    site.on_call("status -o json").json()["problems"][0].as_str().unwrap_or_default().into()
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_history_that_outgrows_its_plain_form_is_packed_with_no_gap() {
    let stage = Stage::outdated(1, "budgets: [{nodes: '1'}]");
    let started_at =
        chrono::SubsecRound::trunc_subsecs(chrono::Utc::now(), 0) - chrono::TimeDelta::hours(5);
    let entries = Value::from_iter((0..8000).map(|number| {
        json!({"node": format!("n{number}"), "claim": format!("c{number}"), "reason": "Empty", "startedAt": started_at})
    }));
    let stored = history(json!({"knownSince": started_at, "disruptions": entries}));
    stage.site.api.call("POST", "/api/v1/namespaces/mortise/configmaps", &stored.0).unwrap();
    let _controller = stage.site.start(&[]);
    eventually("it is packed, and the node may go", || {
        stage.site.history()["version"] == 2
            && stage.site.gate()["permits"]["claim-n00"].is_object()
    });

    let dump = stage.site.folder.run("dump --kubeconfig admin").ok();
    stage.site.folder.write("dump.json", dump);
    for source in ["--kubeconfig admin", "-f dump.json"] {
        let told = stage.site.folder.run(&format!("history {source} -o json")).json();
        assert_eq!(
            (told["disruptions"].as_array().unwrap().len(), &told["gapUntil"]),
            (8000, &Value::Null)
        );
    }
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_history_whose_updates_are_refused_comes_first_in_status() {
    let stage = Stage::enforcing(1, "budgets: [{nodes: '1'}]");
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    site.api.patch(CONFIG_MAP, &json!({"immutable": true}));
    site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    eventually("status tells of it", || first_problem(site).contains("cannot save its history"));
    assert_has(&site.on_call("explain n00").ok(), &["the controller cannot keep its history"]);

    site.api.call("DELETE", CONFIG_MAP, &Value::Null).unwrap();
    eventually("it is over", || {
        site.may_drift("claim-n00") && !first_problem(site).contains("history")
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_damaged_history_is_told_of_and_never_overwritten() {
    let stage = Stage::enforcing(1, "budgets: [{nodes: '1'}]");
    let (site, mut controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    controller.stop();
    let cut_off = r#"{"version":1,"kno"#;
    site.api.patch(CONFIG_MAP, &json!({"data": {"history.json": cut_off}}));
    assert_has(&first_problem(site), &["damaged", "kubectl edit"]);

    let controller = site.start(&[]);
    controller.wait_for_log("is damaged");
    site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    throughout(3, "it is left as it is, and nothing goes", || {
        site.api.get(CONFIG_MAP)["data"]["history.json"] == cut_off && !site.may_drift("claim-n00")
    });
    assert_has(&first_problem(site), &["damaged"]);
    site.api.call("DELETE", CONFIG_MAP, &Value::Null).unwrap();
    eventually("it may go", || site.may_drift("claim-n00"));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_simulation_is_not_held_by_a_history_that_cannot_be_saved_today() {
    let stage = Stage::enforcing(1, "budgets: [{nodes: '1'}]");
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    site.api.patch(CONFIG_MAP, &json!({"immutable": true}));
    site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    eventually("status tells of it", || first_problem(site).contains("cannot save its history"));
    let simulation = site.on_call("simulate --for 1h --drift general -o json").json();
    assert_eq!(simulation["summary"]["disruptions"], 1);
}
