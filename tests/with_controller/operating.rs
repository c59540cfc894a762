//! Leaders, stops, reloads, probes, and a server that misbehaves.

use super::*;
use crate::support::site::*;

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_clean_stop_leaves_marks_to_a_successor_and_undoes_them_without_one() {
    let stage = Stage::enforcing(2, &with_budget(EVERY_NODE, 1));
    let site = &stage.site;
    let mut first = site.start(&[]);
    eventually("one is marked", || site.marked() == ["claim-n00"]);
    let mut second = site.start(&[]);
    eventually("the second is ready", || second.get("/readyz").contains("200 OK"));
    assert!(first.is_leader() && !second.is_leader());

    first.stop();
    eventually("the second leads", || second.metric("marks") == Some(1.0));
    assert_eq!(first.node_writes().len() + second.node_writes().len(), 1);
    second.stop();
    assert_eq!(site.marked(), [""; 0]);
    assert_eq!(site.api.get(LEASE)["spec"]["holderIdentity"], "");
    assert_eq!(site.gate()["permits"], json!({}));

    let long_ago =
        (chrono::Utc::now() - mortise::Duration::hours(1)).format("%FT%T.000000Z").to_string();
    site.api
        .patch(LEASE, &json!({"metadata": {"annotations": {"mortise/watched-until": long_ago}}}));
    let mut third = site.start(&[]);
    eventually("an absence behind the gate is no gap", || site.marked().len() == 1);
    assert_eq!(site.history()["gapUntil"], Value::Null);
    third.stop();

    site.api.call("DELETE", GATE, &Value::Null).unwrap();
    site.api
        .patch(LEASE, &json!({"metadata": {"annotations": {"mortise/watched-until": long_ago}}}));
    let fourth = site.start(&[]);
    eventually("one with no gate is", || site.history()["gapUntil"].is_string());
    fourth.wait_until_done();
    assert_eq!(site.marked(), [""; 0]);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_swapped_config_is_loaded_a_broken_one_is_not_and_the_metrics_tell() {
    let stage = Stage::outdated(2, &format!("{PAUSED}\nbudgets: [{{nodes: '2'}}]"));
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    eventually("both are held", || {
        controller.metric("holds{pool=\"general\",by=\"pause\"}") == Some(2.0)
    });
    assert_eq!(
        controller.metric("budget_remaining{pool=\"general\",reason=\"Drifted\"}"),
        Some(2.0)
    );
    for total in [
        "plugin_fuel_total{plugin=\"pause\"}",
        "plugin_seconds_total",
        "writes_total{action=\"hold\",result=\"ok\"}",
    ] {
        assert!(controller.metric(total) > Some(0.0), "{total}");
    }
    assert_has(&controller.get("/healthz"), &["200 OK"]);

    site.api.annotate(CLAIMS, "claim-n00", "mortise/requested", Some("by hand"));
    eventually("the request counts", || controller.metric("replacements_requested") == Some(1.0));
    site.api.annotate(CLAIMS, "claim-n00", "mortise/requested", None);
    let metrics = controller.get("/metrics");
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/controller.md")).unwrap();
    for name in
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE mortise_")?.split(' ').next())
    {
        assert_has(&manual, &[name]);
    }

    site.reconfigure("plugins: [{name: pause, use: 'builtin:calender'}]");
    eventually("it refuses that", || controller.metric("config_valid") == Some(0.0));
    controller.wait_for_log("did you mean");
    throughout(2, "the holds stay", || site.held().len() == 2);
    site.reconfigure("");
    eventually("the holds go", || {
        site.held().is_empty() && controller.metric("config_valid") == Some(1.0)
    });
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn nothing_is_written_from_an_incomplete_cache_and_nothing_opens_without_the_history() {
    let stage = Stage::enforcing(1, EVERY_NODE);
    let (site, role) = (&stage.site, "/apis/rbac.authorization.k8s.io/v1/clusterroles/mortise");
    let rules = site.api.get(role)["rules"].clone();
    let without_pdbs: Vec<_> =
        rules.as_array().unwrap().iter().filter(|rule| rule["apiGroups"][0] != "policy").collect();
    site.api.patch(role, &json!({"rules": without_pdbs}));
    let unreadable = json!({"metadata": {"name": "mortise-history"}, "data": {"history.json": "{\"version\": 7}"}});
    site.api.call("POST", "/api/v1/namespaces/mortise/configmaps", &unreadable).unwrap();

    let controller = site.start(&[]);
    controller.wait_for_log("poddisruptionbudgets.policy is forbidden");
    throughout(3, "it waits", || {
        site.marked().is_empty() && controller.get("/readyz").contains("503")
    });
    site.api.patch(role, &json!({"rules": rules}));
    controller.wait_for_log("is of version 7");
    throughout(3, "it waits", || {
        site.marked().is_empty() && site.history() == json!({"version": 7})
    });
    site.api.call("DELETE", HISTORY, &Value::Null).unwrap();
    eventually("it marks", || site.marked().len() == 1);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn failures_are_waited_out_and_a_write_from_an_outdated_watch_is_refused() {
    let stage = Stage::outdated(2, "");
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("watch=true", [410]);
    let controller = site.start(&["--kubeconfig=proxy"]);
    controller.wait_for_log("is listed again");
    controller.wait_until_done();

    proxy.fail("PATCH /api/v1/nodes", [429, 503, 500]);
    site.reconfigure(PAUSED);
    eventually("both are held", || site.held().len() == 2);
    assert_eq!(controller.metric("writes_total{action=\"hold\",result=\"error\"}"), Some(3.0));
    let tries = proxy.times_of("PATCH /api/v1/nodes");
    assert!(
        tries[1] - tries[0] >= std::time::Duration::from_secs(1),
        "the server asked for a second"
    );

    // It does not hear that a person takes the hold over, and its own lifting counts all the same.
    proxy.mute_watches();
    site.api.annotate(NODES, "n01", "mortise/hold", None);
    site.reconfigure("");
    eventually("the lifting is refused", || {
        controller.metric("writes_total{action=\"lift\",result=\"conflict\"}") > Some(1.0)
    });
    assert_eq!(annotation(&site.api.get(&format!("{NODES}/n01")), HOLD), Some("true"));
    assert_eq!(controller.metric("writes_total{action=\"lift\",result=\"ok\"}"), Some(1.0));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_node_that_cannot_be_written_does_not_keep_the_others_from_their_holds() {
    let stage = Stage::outdated(3, PAUSED);
    let (site, proxy) = (&stage.site, stage.proxy());
    proxy.fail("PATCH /api/v1/nodes/n00", [500; 1000]);
    let told = event("DisruptionTerminating", "NodeClaim", "general-gone", 0)
        .set("message", "Disrupting NodeClaim: Empty");
    stage.server.load(&[told.set("lastTimestamp", now()).0]);
    let _controller = site.start(&["--kubeconfig=proxy"]);
    eventually("the others are held", || site.held() == ["n01", "n02"]);
    eventually("what only an Event told is on record", || {
        site.history()["disruptions"][0]["claim"] == "general-gone"
    });
}

#[test]
#[ignore = "needs a test cluster"]
fn a_hold_that_is_left_behind_puts_no_pick_in_doubt_during_an_upgrade_of_karpenter() {
    let (server, folder) = (ApiServer::start(), Folder::new());
    let held = node("held")
        .drifted_for(90)
        .pods([])
        .annotate(HOLD, "true")
        .annotate("mortise/hold", "queue");
    let general = pool("general").limit("1").consolidate_after("Never");
    let pods = ["1.13.0", "1.14.1"].map(|tag| karpenter_pod(tag, ""));
    server.load(&cluster![general, held, node("next").drifted().pods([])].with_all(pods).objects);
    folder.write("admin", server.kubeconfig(|_| ()));
    let plan = folder.run("plan --kubeconfig admin -o json").json();
    assert_has(&plan["warnings"].to_string(), &["both run"]);
    let [held, next] = &plan["nodes"].as_array().unwrap()[..] else { panic!("{plan}") };
    assert_eq!(
        (&held["blockers"][0]["kind"], &next["verdict"]),
        (&json!("no-controller"), &json!("disrupt"))
    );
    assert!(!next["notes"].to_string().contains("in-doubt"), "{next}");
}
