//! Emptiness, drift, and the order in which candidates get their turn.

use crate::support::*;

#[test]
fn a_node_is_empty_when_no_pod_costs_anything_to_move() {
    let cost = |value| pod("a").annotate("controller.kubernetes.io/pod-deletion-cost", value);
    for (pod, expected) in [
        (pod("a"), "keep"),
        (pod("a").owned_by("apps/v1", "DaemonSet"), "disrupt Empty"),
        (pod("a").owned_by("apps.kruise.io/v1alpha1", "DaemonSet"), "keep"),
        (pod("a").owned_by("v1", "Node"), "disrupt Empty"),
        (pod("a").set("status.phase", "Failed"), "disrupt Empty"),
        (pod("a").deleted(0), "disrupt Empty"),
        (pod("a").owned_by("apps/v1", "StatefulSet").deleted(0), "keep"),
        (cost("-134217728"), "disrupt Empty"),
        (cost("-134217727"), "keep"),
        (cost("free"), "keep"),
        (pod("a").set("spec.priority", -33_554_432), "disrupt Empty"),
    ] {
        assert_eq!(
            cluster![pool("general"), node("n").pods([pod.clone()])].plan().of("n"),
            expected,
            "{pod:?}"
        );
    }
}

#[test]
fn consolidate_after_runs_from_the_last_pod_event_or_else_from_initialization() {
    let started =
        node("started").empty().with_claim(|claim| claim.condition("Initialized", "True", 5));
    let scenario = cluster![
        pool("general").consolidate_after("30m"),
        node("quiet").empty().last_pod_event(10),
        started
    ];
    assert_eq!(
        scenario.plan().of("quiet"),
        "wait Empty: consolidate-after general until 2027-03-10T12:20:00Z"
    );
    assert_eq!(
        scenario.plan().of("started"),
        "wait Empty: consolidate-after general until 2027-03-10T12:25:00Z"
    );
    assert_eq!(scenario.at("2027-03-10T12:20:00Z").plan().picked(), ["quiet"]);
}

#[test]
fn with_a_consolidate_after_of_zero_a_pod_event_in_the_future_holds_nothing() {
    assert_eq!(
        cluster![pool("general"), node("n").empty().last_pod_event(-5)].plan().of("n"),
        "disrupt Empty"
    );
}

#[test]
fn never_and_a_fixed_size_turn_off_consolidation_but_not_drift() {
    for pool in
        [pool("general").consolidate_after("Never"), pool("general").set("spec.replicas", 3)]
    {
        let plan = cluster![
            pool.consolidating(),
            node("a").empty(),
            node("b"),
            node("c").empty().drifted()
        ]
        .plan();
        assert_eq!([plan.of("a"), plan.of("b"), plan.of("c")], ["keep", "keep", "disrupt Drifted"]);
    }
}

#[test]
fn drift_takes_nodes_with_nothing_to_move_first_and_then_the_longest_drifted() {
    let picked = |limit| {
        let nodes = [
            node("a").drifted_for(10),
            node("b").drifted_for(30),
            node("c").drifted_for(1).empty(),
            node("d").drifted_for(30),
        ];
        cluster![pool("general").consolidate_after("Never").limit(limit)]
            .with_all(nodes)
            .plan()
            .picked()
            .join("")
    };
    assert_eq!(["1", "2", "3"].map(picked), ["c", "bc", "bcd"]);
}

#[test]
fn a_node_goes_for_a_later_reason_that_has_room_and_else_shows_its_first() {
    let with = |budgets| {
        cluster![pool("general").budgets(budgets), node("n").empty().drifted()].plan().of("n")
    };
    assert_eq!(with(json!([])), "disrupt Empty");
    assert_eq!(with(json!([{"nodes": "0", "reasons": ["Empty"]}])), "disrupt Drifted");
    assert_eq!(with(json!([{"nodes": "0"}])), "wait Empty: budget general");
}

#[test]
fn a_node_and_its_claim_are_paired_by_provider_id_alone() {
    let stranger = node("n").drifted().with_claim(|claim| {
        claim.set("status.providerID", "test://other").set("status.nodeName", "n")
    });
    let plan = cluster![pool("general"), stranger].plan();
    assert_eq!(
        [plan.of("n"), plan.of("claim-n")],
        ["unmanaged", "blocked Drifted: not-initialized claim-n"]
    );
}
