//! Repair by release and by provider, and the clouds' interruptions.

use crate::support::*;

impl Scenario {
    /// Repair is graceful, and may begin with a reboot.
    fn with_graceful_repair(&self) -> Self {
        self.under("1.15")
            .feature_gate(FeatureGate::NodeRepair, true)
            .feature_gate(FeatureGate::RebootForRepair, true)
    }
}

#[test]
fn graceful_repair_takes_the_longest_overdue_within_a_count_of_its_own() {
    let plan = two_sick_and_one_drifted().with_graceful_repair().plan();
    assert_eq!(
        [plan.of("worse"), plan.of("bad")],
        ["disrupt Unhealthy", "wait Unhealthy: budget general"]
    );
    assert_eq!(
        [plan.budget("general", "Unhealthy"), plan.budget("general", "Drifted")],
        ["1 of 1, open", "0 of 1, used-up"]
    );
    assert_eq!(plan.node("worse")["class"], "graceful");
}

#[test]
fn legacy_repair_is_forceful() {
    let legacy = two_sick_and_one_drifted()
        .under("1.15")
        .feature_gate(FeatureGate::NodeRepair, true)
        .karpenter(|options| options.legacy_node_repair = Some(true))
        .plan();
    assert_eq!(
        (legacy.picked(), &legacy.node("bad")["class"]),
        (vec!["bad", "worse"], &json!("forceful"))
    );
}

fn repair_past_a_pdb(pool: Object, node: Node) -> Answer {
    among_healthy(pool).with(node).with(pdb("web", 0)).with_graceful_repair().plan()
}

#[test]
fn neither_do_not_disrupt_nor_a_pdb_holds_a_graceful_repair() {
    let held = repair_past_a_pdb(
        pool("general"),
        sick("n", 40).annotate("karpenter.sh/do-not-disrupt", "true"),
    );
    assert_eq!(
        (held.of("n"), &held.node("n")["drain"]["seconds"]),
        ("disrupt Unhealthy".into(), &json!(600))
    );
}

#[test]
fn do_not_repair_holds_a_graceful_repair() {
    let opted_out =
        sick("n", 40).with_claim(|claim| claim.annotate("karpenter.sh/do-not-repair", "true"));
    assert_eq!(
        repair_past_a_pdb(pool("general"), opted_out).of("n"),
        "blocked Unhealthy: node-do-not-repair n"
    );
}

#[test]
fn want_of_a_replacement_holds_a_graceful_repair() {
    assert_eq!(
        repair_past_a_pdb(pool("general").set("spec.limits.cpu", 8), sick("n", 40)).of("n"),
        "blocked Unhealthy: pool-limit general"
    );
}

fn repair_with_one_slot(node: Node) -> Answer {
    among_healthy(pool("general").limit("1")).with(node).with_graceful_repair().plan()
}

#[test]
fn some_gpu_errors_begin_with_a_reboot() {
    let failing = |xid: &str| {
        node("n").with_node(|node| {
            node.condition_with_reason("AcceleratedHardwareReady", "False", xid, 15)
        })
    };
    assert_has(
        repair_with_one_slot(failing("NvidiaXID48Error")).note("n", "reboots-first"),
        &["reboots"],
    );
    assert_eq!(repair_with_one_slot(failing("NvidiaXID79Error")).note("n", "reboots-first"), "");
    assert_eq!(repair_with_one_slot(failing("Other")).of("n"), "keep");
}

#[test]
fn a_rebooting_node_uses_a_slot_of_repair() {
    let rebooting = repair_with_one_slot(node("n").taint("karpenter.sh/rebooting", "NoSchedule"));
    assert_eq!(
        [rebooting.of("n"), rebooting.budget("general", "Unhealthy")],
        ["blocked: rebooting n", "0 of 1, used-up"]
    );
}

fn plan_with_gates(node: Node, gates: &str) -> Answer {
    among_healthy(pool("general")).with(node).with(karpenter_pod("1.14.0", gates)).plan()
}

fn on_azure(node: Node) -> Node {
    node.of_provider("karpenter.azure.com")
}

#[test]
fn each_provider_repairs_by_its_own_policies() {
    assert_eq!(plan_with_gates(sick("n", 15), "NodeRepair=true").of("n"), "keep");
    assert_eq!(
        plan_with_gates(on_azure(sick("n", 15)), "NodeRepair=true").of("n"),
        "disrupt Unhealthy"
    );
    assert_eq!(plan_with_gates(sick("n", 40), "NodeRepair=false").of("n"), "keep");
    assert_eq!(
        plan_with_gates(sick("n", 40).of_provider("eks.amazonaws.com"), "").of("n"),
        "disrupt Unhealthy"
    );
}

#[test]
fn on_azure_only_repair_takes_a_preempted_node() {
    let preempted = || on_azure(node("n").condition("PreemptionScheduled", "True", 0));
    assert_eq!(plan_with_gates(preempted(), "NodeRepair=true").of("n"), "disrupt Unhealthy");
    let unrepaired = plan_with_gates(preempted(), "");
    assert_eq!(unrepaired.of("n"), "keep");
    assert_has(unrepaired.note("n", "preempted"), &["Azure"]);
}

#[test]
fn auto_mode_gives_a_deadline_so_pods_never_block_its_drift() {
    let node = node("n").of_provider("eks.amazonaws.com").drifted();
    let plan = cluster![pool("general"), pdb("web", 0), node].plan();
    assert_eq!(
        (plan.of("n"), &plan.node("n")["drain"]["seconds"]),
        ("disrupt Drifted".into(), &json!(86400))
    );
}

fn plan_after_event(reason: &str) -> Answer {
    cluster![pool("general"), pdb("web", 0), node("n"), event(reason, "Node", "n", 0)].plan()
}

#[test]
fn an_interruption_other_than_spot_takes_the_node_with_no_deadline() {
    for reason in [
        "InstanceUnhealthy",
        "InstanceStopping",
        "InstanceTerminating",
        "CapacityReservationInstanceInterrupted",
        "TerminatingOnInterruption",
    ] {
        let plan = plan_after_event(reason);
        assert_eq!(
            (plan.of("n"), &plan.node("n")["drain"]["seconds"]),
            ("disrupt Interrupted".into(), &Value::Null),
            "{reason}"
        );
    }
}

#[test]
fn a_spot_notice_ends_the_node_in_two_minutes() {
    assert_eq!(plan_after_event("SpotInterrupted").node("n")["drain"]["seconds"], 120);
}

#[test]
fn a_rebalance_recommendation_takes_no_node() {
    assert_eq!(plan_after_event("SpotRebalanceRecommendation").of("n"), "keep");
}

#[test]
fn from_1_16_only_a_budget_that_names_repair_binds_it() {
    let of = |version: &str, budgets: Value| {
        let scenario = among_healthy(pool("general").set("spec.disruption.budgets", budgets))
            .with(sick("bad", 40));
        scenario.with_graceful_repair().under(version).plan().of("bad")
    };
    let (bare, naming) =
        (json!([{"nodes": "0"}]), json!([{"nodes": "0", "reasons": ["Unhealthy"]}]));
    assert_eq!(of("1.15", bare.clone()), "wait Unhealthy: budget general");
    assert_eq!(of("1.16", bare), "disrupt Unhealthy");
    assert_eq!(of("1.16", naming), "wait Unhealthy: budget general");
}

#[test]
fn from_1_16_a_failed_status_check_is_repaired() {
    let scenario =
        among_healthy(pool("general")).with(node("bad").condition("EC2StatusImpaired", "True", 3));
    let of = |version| scenario.with_graceful_repair().under(version).plan().of("bad");
    assert_eq!(["1.15", "1.16"].map(of), ["keep", "disrupt Unhealthy"]);
}
