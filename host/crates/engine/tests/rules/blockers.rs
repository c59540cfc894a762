//! What holds a node, and what only seems to.

use crate::support::*;

/// The outcome for a drifted node with this pod.
fn with_pod(pod: Object, pdbs: &[Object]) -> String {
    cluster![pool("general"), node("n").drifted().pods([pod])]
        .with_all(pdbs.to_vec())
        .plan()
        .of("n")
}

const FREE: &str = "disrupt Drifted";

#[test]
fn only_the_nodes_own_annotation_with_exactly_true_holds_it() {
    let of = |node: Node| cluster![pool("general"), node.drifted().grace_period()].plan().of("n");
    let held = |value| node("n").with_node(|node| node.do_not_disrupt(value));
    assert_eq!(of(held("true")), "blocked Drifted: node-do-not-disrupt n");
    assert_eq!([of(held("True")), of(held("1h"))], [FREE; 2]);
    assert_eq!(of(node("n").with_claim(|claim| claim.do_not_disrupt("true"))), FREE);
    assert_eq!(of(held("true").annotate("mortise/hold", "calendar")), FREE);
}

#[test]
fn a_pods_annotation_holds_while_it_runs_and_its_time_has_not_passed() {
    let job = |value| pod("job").do_not_disrupt(value);
    let held = "blocked Drifted: pod-do-not-disrupt shop/job-n";
    assert_eq!(with_pod(job("true"), &[]), held);
    assert_eq!(with_pod(job("true").owned_by("v1", "Node"), &[]), held.replace("Drifted", "Empty"));
    assert_eq!(with_pod(job("61m"), &[]), format!("{held} until 2027-03-10T12:01:00Z"));
    assert_eq!(with_pod(job("1h0.5s"), &[]), format!("{held} until 2027-03-10T12:00:01Z"));
    assert_eq!(with_pod(job("1s").set("status.startTime", Value::Null), &[]), held);
    for value in ["1h", "True", "false", "0s", "-2h", "1d", ""] {
        assert_eq!(with_pod(job(value), &[]), FREE, "{value}");
    }
    assert_eq!(with_pod(job("true").set("status.phase", "Succeeded"), &[]), "disrupt Empty");
    assert_eq!(with_pod(job("true").deleted(0), &[]), "disrupt Empty");
}

#[test]
fn a_pdb_holds_the_evictable_pods_that_it_selects() {
    let held = "blocked Drifted: pdb shop/db";
    let selecting = |selector| [pdb("db", 0).set("spec.selector", selector)];
    assert_eq!(with_pod(pod("db"), &[pdb("db", 0)]), held);
    assert_eq!(with_pod(pod("db"), &[pdb("db", 1)]), FREE);
    assert_eq!(with_pod(pod("db").set("metadata.namespace", "other"), &[pdb("db", 0)]), FREE);
    assert_eq!(with_pod(pod("any"), &selecting(json!({}))), held);
    assert_eq!(with_pod(pod("db"), &selecting(Value::Null)), FREE);
    assert_eq!(
        with_pod(pod("db"), &selecting(json!({"matchLabels": {"app": "db", "tier": "1"}}))),
        FREE
    );
    for (key, operator, expected) in [
        ("app", "In", held),
        ("app", "NotIn", FREE),
        ("tier", "NotIn", held),
        ("tier", "Exists", FREE),
        ("tier", "DoesNotExist", held),
    ] {
        let expression = json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["db", "cache"]}]});
        assert_eq!(with_pod(pod("db"), &selecting(expression)), expected, "{key} {operator}");
    }
}

#[test]
fn a_pod_that_karpenter_does_not_evict_is_no_matter_for_its_pdb() {
    let tolerating = |toleration| {
        with_pod(pod("db").set("spec.tolerations", json!([toleration])), &[pdb("db", 0)])
    };
    assert_eq!(tolerating(json!({"operator": "Exists"})), FREE);
    assert_eq!(tolerating(json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"})), FREE);
    assert_eq!(
        tolerating(json!({"operator": "Exists", "effect": "NoExecute"})),
        "blocked Drifted: pdb shop/db"
    );
    assert_eq!(with_pod(pod("db").owned_by("v1", "Node"), &[pdb("db", 0)]), "disrupt Empty");
    assert_eq!(
        with_pod(pod("db").do_not_disrupt("true"), &[pdb("db", 0)]),
        "blocked Drifted: pod-do-not-disrupt shop/db-n"
    );
}

#[test]
fn always_allow_lets_a_pod_that_is_not_ready_past_its_one_pdb() {
    let lenient = pdb("db", 0).set("spec.unhealthyPodEvictionPolicy", "AlwaysAllow");
    let second = pdb("db", 5).set("metadata.name", "second");
    let db = |ready| pod("db").condition("Ready", ready, 1);
    assert_eq!(with_pod(db("False"), std::slice::from_ref(&lenient)), FREE);
    assert_eq!(
        with_pod(db("Unknown"), std::slice::from_ref(&lenient)),
        "blocked Drifted: pdb shop/db"
    );
    assert_eq!(
        with_pod(db("False"), &[lenient, second]),
        "blocked Drifted: multiple-pdbs shop/db-n"
    );
}

#[test]
fn a_grace_period_on_the_claim_lifts_pod_blockers_for_drift_alone() {
    let protected = [pod("db"), pod("job").do_not_disrupt("true")];
    let plan = cluster![
        pool("general").set("spec.template.spec.terminationGracePeriod", "1h"),
        pdb("db", 0),
        node("with").drifted().grace_period().pods(protected.clone()),
        node("without").drifted().pods(protected),
        node("empty").grace_period().pods([pod("db").owned_by("apps/v1", "DaemonSet")]),
    ]
    .plan();
    assert_eq!([plan.of("with"), plan.node("with")["class"].to_string()], [FREE, "\"graceful\""]);
    assert_has(
        &plan.node("with")["notes"].to_string(),
        &["PDB shop/db", "shop/job-with", "at most 1h"],
    );
    assert_eq!(
        plan.of("without"),
        "blocked Drifted: pdb shop/db, pod-do-not-disrupt shop/job-without"
    );
    assert_eq!(plan.of("empty"), "blocked Empty: pdb shop/db");
}

#[test]
fn a_node_that_karpenter_will_not_consider_is_blocked_unless_it_is_forced() {
    let plan = cluster![
        pool("general"),
        node("booting").uninitialized().empty(),
        node("orphan").in_pool("deleted").drifted(),
        node("expired").in_pool("deleted").uninitialized().expired(),
    ]
    .plan();
    assert_eq!(plan.of("booting"), "blocked: not-initialized booting");
    assert_eq!(plan.of("orphan"), "blocked Drifted: no-nodepool deleted");
    assert_eq!(plan.of("expired"), "disrupt Expired");
}

#[test]
fn every_blocker_is_listed_and_a_pdb_once() {
    let held = node("n")
        .drifted()
        .with_node(|node| node.do_not_disrupt("true"))
        .pods([pod("db"), pod("db")]);
    let plan = cluster![pool("general").limit("0"), pdb("db", 0), held].plan();
    assert_eq!(plan.of("n"), "blocked Drifted: node-do-not-disrupt n, pdb shop/db, budget general");
}
