//! Plans from what a real kubectl prints of a real API server.

use crate::support::api_server::ApiServer;
use crate::support::*;

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
fn real_kubectl_output_gives_the_right_plan_in_both_formats() {
    let script = "until ready && true; do echo 'a: [b' &\ndone\n---\n- \"end\"\n";
    let long =
        "a line that is long enough for kubectl to fold it, with a colon: and a - dash ".repeat(4);
    let job = pod("job")
        .do_not_disrupt("true")
        .annotate("note", &long)
        .set("spec.containers.0.args", json!([script]));
    let budgets = json!([{"nodes": "50%"}, {"nodes": "0", "reasons": ["Underutilized"]}]);
    let namespace =
        Object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let lasting = |object: Object| object.set("spec.expireAfter", "Never");
    let agent = pod("agent").cpu("2").owned_by("apps/v1", "DaemonSet");
    let scenario = cluster![
        namespace,
        pool("general").consolidating().budgets(budgets),
        pool("defaults").set("spec.disruption", Value::Null),
        pdb("db", 0).set("status", json!({"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1})),
        node("empty").empty().taint("ci", "NoSchedule").with_claim(lasting),
        node("guarded").drifted().pods([pod("db").cpu("3")]).with_claim(lasting),
        node("held").drifted().pods([job.cpu("3")]).with_claim(lasting),
        node("overridden").drifted_for(90).grace_period().pods([pod("db").cpu("3")]).with_claim(lasting),
        node("waiting").drifted().with_claim(lasting),
        node("going").leaving("Drifted").with_claim(lasting),
        node("spot").with_claim(lasting),
        node("light").pods([pod("api").cpu("100m"), agent]).with_claim(lasting),
        node("aging").in_pool("defaults").taint("ci", "NoSchedule"),
        node("static").unmanaged().pods([pod("dns").set("metadata.namespace", "kube-system").cpu("4")]),
    ];
    let server = ApiServer::start();
    server.load(&scenario.objects);
    // The server sets the creation times, so the plan's time has to follow the real clock.
    let now = chrono::Utc::now() + mortise::Duration::seconds(5);
    let notice = event("SpotInterrupted", "Node", "spot", 0)
        .set("lastTimestamp", now.format("%FT%TZ").to_string());
    server.load(&[notice.0]);
    let scenario = scenario.at(&(now + mortise::Duration::hours(720)).to_rfc3339());

    let [from_yaml, from_json] = ["yaml", "json"].map(|format| {
        let get = format!("get nodepools,nodeclaims,nodes,pods,pdb,events -A -o {format}");
        let dump = Run::of(&mut server.kubectl(&get)).ok();
        assert_has(&dump, &["last-applied-configuration", "resourceVersion"]);
        scenario.plan_from(dump.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
    });
    assert_eq!(from_yaml.json, from_json.json);
    assert_eq!(from_json.warnings(), "");
    assert_eq!(from_json.budget("general", "Drifted"), "3 of 4, open");
    assert_eq!(from_json.budget("defaults", "Drifted"), "1 of 1, open");
    for (name, expected) in [
        ("spot", "disrupt Interrupted"),
        ("aging", "disrupt Expired"),
        ("empty", "disrupt Empty"),
        ("overridden", "disrupt Drifted"),
        ("guarded", "blocked Drifted: pdb shop/db, budget general"),
        ("held", "blocked Drifted: pod-do-not-disrupt shop/job-held, budget general"),
        ("waiting", "wait Drifted: budget general"),
        ("light", "wait Underutilized: budget general"),
        ("going", "leaving Drifted"),
        ("static", "unmanaged"),
    ] {
        assert_eq!(from_json.of(name), expected, "{name}");
    }
}
