//! What earlier releases left on the NodePools.

use super::*;
use crate::support::site::*;

const POOL: &str = "/apis/karpenter.sh/v1/nodepools/general";

fn budgets(site: &Site) -> Vec<String> {
    let budgets = site.api.get(POOL)["spec"]["disruption"]["budgets"].take();
    budgets
        .as_array()
        .unwrap()
        .iter()
        .map(|budget| budget["nodes"].as_str().unwrap().into())
        .collect()
}

/// As a pause or a gate of theirs shut it.
fn shut_by_entries(site: &Site, mut annotations: Value) {
    let entry = json!({"nodes": "0000", "reasons": ["Drifted"]});
    site.api.patch(
        &format!("{POOL}?fieldManager=mortise"),
        &json!([{"op": "add", "path": "/spec/disruption/budgets/-", "value": entry}]),
    );
    annotations["mortise/gate"] = "Drifted=0".into();
    site.api.patch(POOL, &json!({"metadata": {"annotations": annotations}}));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn budget_entries_go_only_once_the_gate_is_proven_to_do_their_work() {
    let stage = Stage::outdated(2, PAUSED);
    let (site, own, proxy) = (&stage.site, budgets(&stage.site), stage.proxy());
    shut_by_entries(site, json!({}));
    stage.let_karpenter_take();
    proxy.fail("dryRun=All", [503; 3]);
    let controller = site.start(&["--kubeconfig=proxy"]);
    eventually("they are gone", || budgets(site) == own);
    let (probes, writes) =
        (proxy.times_of("dryRun=All"), proxy.times_of("PATCH /apis/karpenter.sh/v1/nodepools"));
    assert!(probes[3] < writes[0]);
    controller.wait_until_done();
    assert!(!site.api.get(POOL)["metadata"]["annotations"].to_string().contains("mortise/"));
    assert_eq!(stage.witness.seen().taken_names(), [""; 0]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_pause_on_a_pool_stays_in_force_until_it_is_resumed() {
    let stage = Stage::outdated(1, "");
    let (site, own) = (&stage.site, budgets(&stage.site));
    let pause = json!({"by": "alice", "why": "night", "since": now()}).to_string();
    shut_by_entries(site, json!({"mortise/paused": pause}));
    stage.let_karpenter_take();
    let controller = site.start(&[]);
    eventually("the entry is gone", || budgets(site) == own);
    drop(controller);
    assert!(!site.may_drift("claim-n00"));
    assert_has(&site.on_call("resume").ok(), &["Ended the pause of general", "alice"]);
    eventually("it goes", || stage.witness.seen().taken.len() == 1);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn release_and_resume_take_entries_back_with_no_controller() {
    let stage = Stage::enforcing(1, "");
    let (site, before) = (&stage.site, stage.state());
    shut_by_entries(site, json!({}));
    site.release(&[]).ok();
    assert_eq!(stage.state(), before);
    shut_by_entries(site, json!({"mortise/paused": json!({"why": "night"}).to_string()}));
    site.on_call("resume").ok();
    assert_eq!(stage.state(), before);
}
