//! Expiry, spot interruption and repair, and the reasons of nodes that are already leaving.

use crate::support::*;

fn held_node_that_expires_now() -> Scenario {
    let held =
        node("old").aged(720 * 60).with_node(|node| node.do_not_disrupt("true")).pods([pod("db")]);
    cluster![
        pool("general").limit("1").set("spec.template.spec.expireAfter", "1h"),
        pdb("db", 0),
        held,
        node("immortal").aged(9999 * 60).with_claim(|claim| claim.set("spec.expireAfter", "Never")),
        node("drifted").drifted(),
    ]
}

#[test]
fn expiry_passes_every_blocker() {
    let plan = held_node_that_expires_now().plan();
    assert_eq!([plan.of("old"), plan.of("immortal")], ["disrupt Expired", "keep"]);
    assert_eq!(plan.node("old")["class"], "forceful");
}

#[test]
fn an_expired_node_takes_a_slot() {
    let plan = held_node_that_expires_now().plan();
    assert_eq!(plan.of("drifted"), "wait Drifted: budget general");
    assert_eq!(plan.budget("general", "Drifted"), "1 of 1, open");
}

#[test]
fn a_node_takes_no_slot_until_it_expires() {
    assert_eq!(
        held_node_that_expires_now().at("2027-03-10T11:59:59Z").plan().picked(),
        ["drifted"]
    );
}

#[test]
fn a_spot_notice_is_an_event_on_either_object_or_a_condition() {
    let newer_api = Object(json!({
        "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": "e"},
        "regarding": {"kind": "Node", "name": "c"}, "reason": "SpotInterrupted", "eventTime": "2027-03-10T11:59:00.000000Z",
    }));
    let plan = cluster![
        pool("general").limit("0"),
        node("a").expired(),
        event("SpotInterrupted", "Node", "a", 1),
        node("b"),
        event("SpotInterrupted", "NodeClaim", "claim-b", 1),
        node("c"),
        newer_api,
        node("d").condition("PreemptionScheduled", "True", 1),
        node("e"),
        event("SpotRebalanceRecommendation", "Node", "e", 1),
    ]
    .plan();
    assert_eq!(["a", "b", "c", "d"].map(|name| plan.of(name)), ["disrupt Interrupted"; 4]);
    assert_eq!(plan.of("e"), "keep");
}

#[test]
fn a_notice_for_an_earlier_node_of_the_same_name_is_not_this_ones() {
    let plan = cluster![
        pool("general"),
        node("newer").aged(10),
        event("SpotInterrupted", "Node", "newer", 20),
        node("other").with_node(|node| node.set("metadata.uid", "2")),
        event("SpotInterrupted", "Node", "other", 1).set("involvedObject.uid", "1"),
    ]
    .plan();
    assert_eq!([plan.of("newer"), plan.of("other")], ["keep"; 2]);
}

/// Each condition and status that Karpenter repairs, with the minutes for which it tolerates them.
const REPAIRED_AFTER: [(&str, &str, i64); 4] = [
    ("Ready", "False", 30),
    ("Ready", "Unknown", 30),
    ("AcceleratedHardwareReady", "False", 10),
    ("KernelReady", "False", 30),
];

fn unhealthy(condition: &str, status: &str, minutes: i64) -> Scenario {
    cluster![pool("general").limit("0"), node("n").condition(condition, status, minutes)]
}

#[test]
fn repair_needs_its_feature_gate() {
    for (condition, status, minutes) in REPAIRED_AFTER {
        assert_eq!(unhealthy(condition, status, minutes).plan().of("n"), "keep");
    }
}

#[test]
fn repair_waits_for_each_conditions_own_time() {
    for (condition, status, minutes) in REPAIRED_AFTER {
        let after = |minutes| unhealthy(condition, status, minutes);
        assert_eq!(
            after(minutes).feature_gate(FeatureGate::NodeRepair, true).plan().of("n"),
            "disrupt Unhealthy"
        );
        assert_eq!(
            after(minutes - 1).feature_gate(FeatureGate::NodeRepair, true).plan().of("n"),
            "keep"
        );
    }
}

#[test]
fn repair_stops_above_a_fifth_of_the_pool_however_briefly_unhealthy() {
    let sick = node("sick").condition("StorageReady", "False", 60);
    let with_healthy = |count: u32, sick: Node| {
        let healthy = (0..count).map(|number| node(&format!("n{number}")));
        cluster![pool("general"), sick, node("blip").uninitialized().condition("Ready", "False", 0)]
            .with_all(healthy)
            .feature_gate(FeatureGate::NodeRepair, true)
            .plan()
            .of("sick")
    };
    assert_eq!(with_healthy(3, sick.clone()), "blocked Unhealthy: repair-limit general");
    assert_eq!(with_healthy(4, sick.clone()), "disrupt Unhealthy");
    assert_eq!(with_healthy(3, sick.clone().expired()), "disrupt Expired");
    assert_eq!(with_healthy(3, sick.drifted()), "disrupt Drifted");
}

#[test]
fn a_leaving_node_shows_the_reason_that_the_objects_tell() {
    let deleted = |name| node(name).with_claim(|claim| claim.deleted(5));
    let expiring =
        |name, after| deleted(name).with_claim(|claim| claim.set("spec.expireAfter", after));
    let plan = cluster![
        pool("general"),
        node("queued").leaving("Underutilized"),
        node("marked").marked("MaxAge").leaving("Drifted"),
        expiring("expired", "47h"),
        expiring("by-hand", "47h59m"),
        deleted("reclaimed"),
        event("SpotInterrupted", "Node", "reclaimed", 5),
    ]
    .plan();
    assert_eq!(
        ["queued", "marked", "expired", "by-hand", "reclaimed"].map(|name| plan.of(name)),
        [
            "leaving Underutilized",
            "leaving MaxAge",
            "leaving Expired",
            "leaving",
            "leaving Interrupted"
        ]
    );
}
