//! Repair by release and by provider, and the clouds' interruptions.

use crate::support::*;

const GRACEFUL: &str =
    "karpenter: {version: '1.15', featureGates: {NodeRepair: true, RebootForRepair: true}}";

fn sick(name: &str, minutes: i64) -> Node {
    node(name).condition("Ready", "False", minutes)
}

/// With enough healthy nodes to stay under the limit of 20%.
fn among_healthy(pool: Object) -> Scenario {
    cluster![pool].with_all((0..10).map(|number| node(&format!("ok{number}"))))
}

#[test]
fn graceful_repair_takes_the_longest_overdue_within_a_count_of_its_own() {
    let scenario = among_healthy(pool("general").limit("1"))
        .with(sick("bad", 40))
        .with(sick("worse", 90))
        .with(node("old").drifted());
    let plan = scenario.config(GRACEFUL).plan();
    assert_eq!(
        [plan.of("worse"), plan.of("bad")],
        ["disrupt Unhealthy", "wait Unhealthy: budget general"]
    );
    assert_eq!(
        [plan.budget("general", "Unhealthy"), plan.budget("general", "Drifted")],
        ["1 of 1, open", "0 of 1, used-up"]
    );
    assert_eq!(plan.node("worse")["class"], "graceful");

    let legacy = scenario.config("karpenter: {version: '1.15', featureGates: {NodeRepair: true}, legacyNodeRepair: true}").plan();
    assert_eq!(
        (legacy.picked(), &legacy.node("bad")["class"]),
        (vec!["bad", "worse"], &json!("forceful"))
    );

    let played =
        scenario.config(GRACEFUL).ask("simulate --for 1h --config mortise.yaml -o json").json();
    assert_eq!(played["summary"]["byClass"], json!({"graceful": 3, "forceful": 0}));
    assert_eq!(played["summary"]["peak"]["nodes"], 1);
}

#[test]
fn only_do_not_repair_and_want_of_a_replacement_hold_a_graceful_repair() {
    let of = |pool: Object, node: Node| {
        among_healthy(pool).with(node).with(pdb("web", 0)).config(GRACEFUL).plan()
    };
    let held = of(pool("general"), sick("n", 40).annotate("karpenter.sh/do-not-disrupt", "true"));
    assert_eq!(
        (held.of("n"), &held.node("n")["drain"]["seconds"]),
        ("disrupt Unhealthy".into(), &json!(600))
    );
    let opted_out =
        sick("n", 40).with_claim(|claim| claim.annotate("karpenter.sh/do-not-repair", "true"));
    assert_eq!(of(pool("general"), opted_out).of("n"), "blocked Unhealthy: node-do-not-repair n");
    assert_eq!(
        of(pool("general").set("spec.limits.cpu", 8), sick("n", 40)).of("n"),
        "blocked Unhealthy: pool-limit general"
    );
}

#[test]
fn no_plugin_config_budget_hold_or_gate_binds_a_graceful_repair() {
    let config = format!(
        "{GRACEFUL}\nbudgets: [{{nodes: '0'}}]\nplugins: [{{name: stop, use: 'builtin:calendar', settings: {{paused: true}}}}]"
    );
    let scenario = among_healthy(pool("general").limit("1")).with(sick("n", 40)).config(&config);
    assert_eq!(scenario.plan().of("n"), "disrupt Unhealthy");
    let writes = scenario.ask("run --config mortise.yaml").ok();
    assert!(
        writes.contains("Gate/mortise")
            && !writes.contains("Unhealthy")
            && !writes.contains("Node/n"),
        "{writes}"
    );
    assert_has(
        &scenario.config("budgets: [{nodes: '0', reasons: [Unhealthy]}]").error(),
        &["Karpenter's repair"],
    );
}

#[test]
fn some_gpu_errors_begin_with_a_reboot_which_uses_every_budget() {
    let failing = |xid: &str| {
        node("n").with_node(|node| {
            node.condition_with_reason("AcceleratedHardwareReady", "False", xid, 15)
        })
    };
    let plan =
        |node: Node| among_healthy(pool("general").limit("1")).with(node).config(GRACEFUL).plan();
    assert_has(plan(failing("NvidiaXID48Error")).note("n", "reboots-first"), &["reboots"]);
    assert_eq!(plan(failing("NvidiaXID79Error")).note("n", "reboots-first"), "");
    assert_eq!(plan(failing("Other")).of("n"), "keep");
    let rebooting = plan(node("n").taint("karpenter.sh/rebooting", "NoSchedule"));
    assert_eq!(
        [rebooting.of("n"), rebooting.budget("general", "Unhealthy")],
        ["blocked: rebooting n", "0 of 1, used-up"]
    );
}

#[test]
fn each_provider_repairs_by_its_own_policies() {
    let of = |node: Node, gates: &str| {
        among_healthy(pool("general")).with(node).with(karpenter_pod("1.14.0", gates)).plan()
    };
    let azure = |node: Node| node.of_provider("karpenter.azure.com");
    assert_eq!(of(sick("n", 15), "NodeRepair=true").of("n"), "keep");
    assert_eq!(of(azure(sick("n", 15)), "NodeRepair=true").of("n"), "disrupt Unhealthy");
    assert_eq!(of(sick("n", 40), "NodeRepair=false").of("n"), "keep");
    assert_eq!(of(sick("n", 40).of_provider("eks.amazonaws.com"), "").of("n"), "disrupt Unhealthy");

    let preempted = || azure(node("n").condition("PreemptionScheduled", "True", 0));
    assert_eq!(of(preempted(), "NodeRepair=true").of("n"), "disrupt Unhealthy");
    let unrepaired = of(preempted(), "");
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

#[test]
fn every_interruption_takes_the_node_and_only_a_spot_notice_ends_it_in_two_minutes() {
    let with = |reason: &str| {
        cluster![pool("general"), pdb("web", 0), node("n"), event(reason, "Node", "n", 0)].plan()
    };
    for reason in [
        "InstanceUnhealthy",
        "InstanceStopping",
        "InstanceTerminating",
        "CapacityReservationInstanceInterrupted",
        "TerminatingOnInterruption",
    ] {
        let plan = with(reason);
        assert_eq!(
            (plan.of("n"), &plan.node("n")["drain"]["seconds"]),
            ("disrupt Interrupted".into(), &Value::Null),
            "{reason}"
        );
    }
    assert_eq!(with("SpotInterrupted").node("n")["drain"]["seconds"], 120);
    assert_eq!(with("SpotRebalanceRecommendation").of("n"), "keep");
}

#[test]
fn from_1_16_only_a_budget_that_names_repair_binds_it() {
    let of = |version: &str, budgets: Value| {
        let scenario = among_healthy(pool("general").set("spec.disruption.budgets", budgets))
            .with(sick("bad", 40));
        scenario.config(&GRACEFUL.replace("1.15", version)).plan().of("bad")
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
    let of = |version| scenario.config(&GRACEFUL.replace("1.15", version)).plan().of("bad");
    assert_eq!(["1.15", "1.16"].map(of), ["keep", "disrupt Unhealthy"]);
}
