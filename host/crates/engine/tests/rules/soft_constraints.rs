//! Karpenter tries a soft constraint as a hard one, also on a new node, before it gives it up.

use crate::support::*;

const HOSTNAME: &str = "kubernetes.io/hostname";

fn term(key: &str, app: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}})
}

fn spread(key: &str, when: &str) -> Object {
    let mut constraint = term(key, "web");
    (constraint["maxSkew"], constraint["whenUnsatisfiable"]) = (json!(1), json!(when));
    pod("web").set("spec.topologySpreadConstraints", json!([constraint]))
}

fn preferring(kind: &str, term: Value) -> Object {
    let key = if kind == "nodeAffinity" { "preference" } else { "podAffinityTerm" };
    pod("web").set(
        &format!("spec.affinity.{kind}.preferredDuringSchedulingIgnoredDuringExecution"),
        json!([{"weight": 1, key: term}]),
    )
}

/// Two nodes in the zone `a` with this pod each, in a pool that has these zones.
fn two(pod: &Object, zones: &[&str]) -> Scenario {
    let node = |name| node(name).label(HOSTNAME, name).label(ZONE, "a").pods([pod.clone()]);
    let pool = pool("general").consolidating();
    cluster![
        if zones.is_empty() { pool } else { pool.requiring(ZONE, zones) },
        node("m"),
        node("n")
    ]
}

#[test]
fn a_preference_that_a_new_node_could_meet_keeps_the_node_unless_the_policy_ignores_it() {
    let in_b = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]});
    for (pod, words) in [
        (spread(HOSTNAME, "ScheduleAnyway"), "ScheduleAnyway spread over kubernetes.io/hostname"),
        (spread(ZONE, "ScheduleAnyway"), "ScheduleAnyway spread over topology.kubernetes.io/zone"),
        (preferring("podAntiAffinity", term(ZONE, "web")), "preferred pod anti-affinity"),
        (preferring("nodeAffinity", in_b), "preferred node affinity"),
    ] {
        let scenario = two(&pod, &["a", "b"]);
        let plan = scenario.plan();
        assert_eq!(plan.picked(), [""; 0], "{words}");
        assert_has(plan.note("m", "soft-constraint"), &[words]);
        assert_has(plan.note("m", "may-be-swapped"), &["cheaper"]);
        let ignoring = scenario.karpenter(|options| options.ignores_preferences = Some(true));
        assert_eq!(ignoring.plan().picked(), ["m"]);
        assert_eq!(ignoring.under("1.3").plan().picked(), [""; 0]);
    }
}

#[test]
fn one_that_no_new_node_could_meet_is_given_up() {
    let in_b = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]});
    for pod in [
        preferring("nodeAffinity", in_b),
        preferring("podAntiAffinity", term(ZONE, "web")),
        preferring("podAffinity", term(HOSTNAME, "cache")),
    ] {
        assert_eq!(two(&pod, &["a"]).plan().picked(), ["m"]);
    }
}

#[test]
fn spread_counts_the_zones_that_a_pool_has_no_node_in() {
    let pod = spread(ZONE, "DoNotSchedule");
    assert_eq!(two(&pod, &["a", "b"]).plan().picked(), [""; 0]);
    let listed = two(&pod, &["a"]).plan();
    assert_eq!((listed.picked(), listed.note("m", "in-doubt")), (vec!["m"], ""));
    assert_has(two(&pod, &[]).plan().note("m", "in-doubt"), &["spreads over zones"]);
}
