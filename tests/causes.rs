//! An answer names the thing behind it, wherever the input holds that, and its advice works.

use crate::support::*;

/// On one line, however it was wrapped.
fn explained(scenario: &Scenario, name: &str) -> String {
    scenario
        .ask(&format!("explain {name} --config mortise.yaml"))
        .ok()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn said(reason: &str, name: &str, minutes_ago: i64, message: &str) -> Object {
    event(reason, "Node", name, minutes_ago).set("message", message)
}

#[test]
fn it_names_the_pod_the_requirement_and_the_stale_expiry() {
    let pool =
        pool("general").requiring(ZONE, &["b"]).set("spec.template.spec.expireAfter", "Never");
    let scenario = cluster![
        pool,
        node("n").drifted().label(ZONE, "a").pods([pod("agent").daemon(), pod("relay")])
    ];
    assert_has(
        &explained(&scenario, "n"),
        &[
            "kept from being empty by shop/relay-n",
            "requires topology.kubernetes.io/zone In [b], and it has a",
            "expireAfter that it was made with, 30d, although its NodePool now has Never",
        ],
    );
}

#[test]
fn it_says_why_a_node_never_initialized() {
    let startup = json!([{"key": "cni/not-ready", "effect": "NoSchedule"}]);
    let tainted = node("n")
        .uninitialized()
        .taint("cni/not-ready", "NoSchedule")
        .with_claim(|claim| claim.set("spec.startupTaints", startup));
    for (node, name, words) in [
        (tainted, "n", "still has the startup taint cni/not-ready"),
        (
            node("n").launching().aged(5),
            "claim-n",
            "has not joined the cluster, and times out at 2027-03-10T12:10:00Z",
        ),
        (node("n").unlaunched(2), "claim-n", "no machine yet (the quota is used up)"),
    ] {
        assert_has(&explained(&cluster![pool("general"), node], name), &[words]);
    }
}

#[test]
fn a_claim_that_outlives_its_node_is_not_said_to_be_starting() {
    let scenario = cluster![pool("general"), node("n").without_its_node()];
    assert_has(scenario.plan().why("claim-n"), &["was initialized, and its Node is gone"]);
    let explanation = explained(&scenario, "claim-n");
    assert_has(&explanation, &["the NodeClaim stays: kubectl delete nodeclaim claim-n"]);
    assert!(!explanation.contains("not initialized"), "{explanation}");
}

#[test]
fn for_a_leaving_node_it_and_the_timeline_say_what_is_waited_for() {
    let deleted = || node("n").drifted().leaving("Drifted").with_claim(|claim| claim.deleted(1));
    let detaching = |node: Node| {
        node.pods([]).with_claim(|claim| claim.condition("VolumesDetached", "Unknown", 30))
    };
    let base = || cluster![pool("general").limit("1"), pdb("web", 0), node("next").empty()];
    let volume = said(
        "AwaitingVolumeDetachment",
        "n",
        1,
        "Awaiting deletion of bound volumeattachments (csi-7)",
    );
    for (scenario, kind, until, words) in [
        (
            base().with(node("n").leaving("Drifted")).with(node("new").launching().aged(2)),
            "replacement",
            json!("2027-03-10T12:08:00Z"),
            "claim-new, which has a machine that has not joined",
        ),
        (base().with(deleted()), "pods", Value::Null, "shop/web-n (held by PDB shop/web)"),
        (
            base().with(deleted().grace_period()),
            "pods",
            json!("2027-03-10T12:59:00Z"),
            "until it is deleted at 2027-03-10T12:58:30Z",
        ),
        (base().with(detaching(deleted())).with(volume), "volumes", Value::Null, "csi-7"),
        (
            base().with(detaching(deleted().grace_period())),
            "volumes",
            json!("2027-03-10T12:59:00Z"),
            "volumes to detach",
        ),
        (base().with(deleted().pods([])), "machine", Value::Null, "end its machine"),
    ] {
        assert_has(&explained(&scenario, "n"), &[words, "Waiting for a slot: next"]);
        let [explanation, timeline] = ["explain", "timeline"]
            .map(|command| scenario.ask(&format!("{command} n -o json")).json());
        assert_eq!(
            (&explanation["waitsFor"]["kind"], &explanation["waitsFor"]["until"]),
            (&json!(kind), &until)
        );
        assert_eq!(explanation["waitsFor"], timeline["waitsFor"]);
        assert!(!["pods", "volumes"].contains(&kind) || timeline["end"] == until, "{timeline}");
    }
}

fn with_gone_nodes() -> Scenario {
    let entry = json!({"node": "aged", "claim": "general-x", "pool": "general", "reason": "MaxAge", "startedAt": ago(3000)});
    let history =
        json!({"version": 1, "knownSince": ago(9000), "disruptions": [entry]}).to_string();
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mortise-history", "namespace": "mortise"}, "data": {"history.json": history}});
    cluster![
        pool("general"),
        node("gone2"),
        Object(config_map),
        said("DisruptionTerminating", "gone1", 25, "Disrupting Node: Empty")
    ]
}

#[test]
fn a_node_that_is_gone_is_explained_from_events() {
    assert_has(
        &explained(&with_gone_nodes(), "gone1"),
        &["gone1: gone Empty", "began at 2027-03-10T11:35:00Z"],
    );
}

#[test]
fn a_node_that_is_gone_is_explained_from_the_history() {
    assert_has(
        &explained(&with_gone_nodes(), "nodeclaim/general-x"),
        &["gone MaxAge", "NodePool general", "2027-03-08T10:00:00Z"],
    );
}

#[test]
fn a_node_that_nothing_tells_of_is_not_explained() {
    assert_eq!(with_gone_nodes().ask("explain gone3").status, 2);
}

#[test]
fn a_node_that_is_gone_has_no_timeline() {
    assert_has(&with_gone_nodes().ask("timeline gone1").refused(), &["gone1 no longer exists"]);
}

#[test]
fn an_event_of_a_drain_is_enough_to_explain_a_node_that_is_gone() {
    let expired = with_gone_nodes().with(said(
        "FailedDraining",
        "gone3",
        30,
        "1 pods are waiting to be evicted",
    ));
    assert_has(&explained(&expired, "gone3"), &["was draining it at 2027-03-10T11:30:00Z"]);
}

#[test]
fn events_that_bear_on_the_answer_are_shown_once_and_routine_ones_are_not() {
    let cheaper = "Can't replace with a cheaper node";
    let scenario = cluster![
        pool("general").consolidating(),
        node("n"),
        said("Unconsolidatable", "n", 3, cheaper),
        event("Unconsolidatable", "NodeClaim", "claim-n", 3).set("message", cheaper),
        said("FailedDraining", "n", 4, "1 pods are waiting to be evicted"),
    ];
    let events = scenario.ask("explain n -o json").json()["events"].clone();
    assert_eq!((events.as_array().unwrap().len(), &events[0]["message"]), (1, &json!(cheaper)));
}

fn said_to_be_blocked(node: Node, minutes: i64, message: &str) -> Scenario {
    cluster![pool("general"), node, said("DisruptionBlocked", "n", minutes, message)]
}

#[test]
fn a_recent_event_that_contradicts_the_verdict_comes_first() {
    let refusal = "Not all pods would schedule";
    let scenario = said_to_be_blocked(node("n").drifted(), 2, refusal);
    assert_eq!(scenario.plan().node("n")["notes"][0]["kind"], "karpenter-disagrees");
    assert_has(scenario.ask("explain n").ok().lines().nth(1).unwrap(), &[refusal]);
    assert_has(
        scenario.ask("plan").ok().lines().find(|line| line.starts_with("n ")).unwrap(),
        &["said otherwise"],
    );
}

#[test]
fn an_old_event_or_one_that_the_verdict_explains_is_no_contradiction() {
    let refusal = "Not all pods would schedule";
    for quiet in [
        said_to_be_blocked(node("n").drifted(), 30, refusal),
        said_to_be_blocked(node("n").drifted().grace_period(), 2, "Pdb prevents pod evictions"),
    ] {
        assert_eq!(quiet.plan().note("n", "karpenter-disagrees"), "");
    }
}

#[test]
fn a_pick_says_which_workload_it_takes_down() {
    let note = |others: Vec<Object>, own: Vec<Object>| {
        cluster![pool("general"), node("n").drifted().pods(own), node("m").pods(others)]
            .plan()
            .note("n", "only-replica")
            .to_owned()
    };
    let of_revision = |hash: &str| pod(&format!("api-{hash}")).label("pod-template-hash", hash);
    assert_has(
        &note(vec![pod("web")], vec![pod("db"), pod("web")]),
        &[": shop/db-n;", "start-first"],
    );
    assert_has(
        &note(vec![pod("db").condition("Ready", "False", 1)], vec![pod("db")]),
        &["shop/db-n"],
    );
    assert_eq!(
        note(
            vec![of_revision("new")],
            vec![of_revision("old"), pod("job").owned_by("batch/v1", "Job")]
        ),
        ""
    );
}

#[test]
fn a_note_says_where_prices_decide_the_order() {
    let of_type =
        |name, instance| node(name).empty().label("node.kubernetes.io/instance-type", instance);
    let scenario =
        cluster![pool("general").limit("1"), of_type("a", "small"), of_type("b", "large")];
    assert_has(scenario.plan().note("a", "price-order"), &["may take b instead"]);
    assert_eq!(scenario.under("1.13").plan().note("a", "price-order"), "");
}

#[test]
fn a_row_says_where_a_cheaper_type_may_replace_the_node() {
    let full = cluster![
        pool("general").consolidating(),
        node("n").label("karpenter.sh/capacity-type", "spot")
    ];
    assert_has(
        &full.ask("plan").ok(),
        &["it stays unless Karpenter finds a cheaper instance type"],
    );
    assert_eq!(full.with(karpenter_pod("1.14.1", "")).plan().note("n", "may-be-swapped"), "");
}

fn advice(scenario: Scenario) -> String {
    scenario.ask("explain n --config mortise.yaml -o json").json()["advice"].to_string()
}

#[test]
fn advice_is_never_to_wait_for_a_node_that_uses_up_its_own_slot() {
    let dead = advice(cluster![
        pool("general").limit("1"),
        node("n").drifted().condition("Ready", "Unknown", 600)
    ]);
    assert!(
        dead.contains("uses up a slot itself")
            && dead.contains("delete nodeclaim claim-n")
            && !dead.contains("Wait"),
        "{dead}"
    );
}

#[test]
fn advice_is_to_free_a_stuck_node_that_uses_the_slot() {
    let stuck = node("stuck").leaving("Drifted").with_claim(|claim| claim.deleted(600));
    assert_has(
        &advice(cluster![pool("general").limit("1"), pdb("web", 0), stuck, node("n").empty()]),
        &["Free stuck", "PDB shop/web"],
    );
}

#[test]
fn advice_is_to_add_replicas_only_where_that_helps() {
    let under = |pdb| advice(cluster![pool("general"), pdb, node("n").drifted()]);
    assert_has(&under(pdb("web", 0)), &["Add ready replicas"]);
    assert_has(
        &under(pdb("web", 0).set("spec.minAvailable", "100%")),
        &["More replicas will not help"],
    );
}

#[test]
fn advice_is_never_to_cancel_the_reason() {
    let plugins = "plugins: [{name: age, use: 'builtin:max-age', settings: {age: 1d}}, {name: stop, use: 'builtin:calendar', settings: {paused: true}}]";
    assert!(
        !advice(cluster![pool("general"), node("n")].config(plugins)).contains("mortise/except")
    );
    assert_has(
        &advice(cluster![pool("general"), node("n").drifted()].config(plugins)),
        &["mortise/except"],
    );
}

#[test]
fn an_expiry_within_a_day_is_in_the_heading_of_a_node_that_stays() {
    let held = |minutes_left: i64| {
        let node = node("n").drifted().aged(30 * 24 * 60 - minutes_left);
        explained(&cluster![pool("general"), pdb("web", 0), node], "n")
    };
    assert_has(
        &held(60),
        &["It expires in 1h, at 2027-03-10T13:00:00Z.", "At 2027-03-10T13:00:00Z, it expires."],
    );
    assert!(!held(25 * 60).contains("It expires in"));
}

#[test]
fn advice_on_a_forceful_drain_that_will_hang_names_what_holds_it() {
    let under = |node| explained(&cluster![pool("general"), pdb("web", 0), node], "n");
    assert_has(
        &under(node("n").expired()),
        &["Its drain will not end", "kubectl describe pdb web -n shop"],
    );
    assert!(!under(node("n").expired().grace_period()).contains("will not end"));
}

#[test]
fn the_next_change_of_a_claim_with_no_node_is_its_timeout() {
    let config = "plugins: [{name: age, use: 'builtin:max-age', settings: {age: 7d}}]";
    let scenario = cluster![pool("general"), node("n").launching().aged(5)].config(config);
    assert_has(
        &explained(&scenario, "claim-n"),
        &["At 2027-03-10T12:10:00Z, Karpenter deletes its NodeClaim"],
    );
}

#[test]
fn a_used_up_budget_says_whether_its_node_is_leaving_or_not_ready() {
    let behind = |other| cluster![pool("general").limit("1"), other, node("n").drifted()].plan();
    assert_has(behind(node("a").leaving("Drifted")).why("n"), &["and a is leaving"]);
    assert_has(behind(node("a").condition("Ready", "False", 9)).why("n"), &["and a is not ready"]);
}
