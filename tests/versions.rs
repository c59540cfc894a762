//! Which Karpenter an answer follows, and what its release changes.

use crate::support::*;

fn followed(scenario: &Scenario, flags: &str) -> String {
    let karpenter =
        &scenario.ask(&format!("plan -o json --config mortise.yaml {flags}")).json()["karpenter"];
    format!("{} {}", karpenter["version"].as_str().unwrap(), karpenter["source"].as_str().unwrap())
}

fn stored(pool: Object) -> Object {
    pool.set("metadata.resourceVersion", "7").set("metadata.uid", "pool")
}

#[test]
fn the_flag_comes_before_the_config_and_that_before_the_pod() {
    let bare = cluster![pool("general"), node("n")];
    let running = bare.clone().with(karpenter_pod("1.8.2@sha256:abc", ""));
    assert_eq!(followed(&bare, ""), "1.14 assumed");
    assert_eq!(followed(&running, ""), "1.8.2 pod");
    assert_eq!(followed(&running.under("1.9"), ""), "1.9 config");
    assert_eq!(followed(&running.under("1.9"), "--karpenter-version v1.10.1"), "1.10.1 flag");
}

#[test]
fn a_config_that_differs_from_the_pod_gets_a_warning() {
    let bare = cluster![pool("general"), node("n")];
    let running = bare.clone().with(karpenter_pod("1.8.2@sha256:abc", ""));
    assert_has(&running.under("1.9").plan().warnings(), &["its Pod runs 1.8.2"]);
}

#[test]
fn a_tag_that_is_no_release_is_passed_over() {
    let bare = cluster![pool("general"), node("n")];
    for tag in ["latest", "0.0.0-abc123"] {
        assert_eq!(followed(&bare.clone().with(karpenter_pod(tag, "")), ""), "1.14 assumed");
    }
}

#[test]
fn every_answer_says_which_version_it_follows() {
    let scenario = cluster![pool("general"), node("n"), karpenter_pod("1.8.2", "")];
    for command in ["plan", "explain n", "timeline n", "budgets", "lint", "simulate --for 1h"] {
        assert_has(
            &scenario.ask(command).ok(),
            &["Karpenter 1.8.2, as the image of the Pod kube-system/"],
        );
        let json = scenario.ask(&format!("{command} -o json")).json();
        assert_eq!(json["karpenter"], json!({"version": "1.8.2", "source": "pod"}), "{command}");
    }
}

#[test]
fn a_version_older_than_the_table_is_an_error() {
    let scenario = cluster![pool("general"), node("n")];
    assert_has(&scenario.under("0.37").error(), &["0.37 is too old"]);
    assert_has(&scenario.clone().with(karpenter_pod("0.37.7", "")).error(), &["0.37.7 is too old"]);
}

#[test]
fn a_version_without_quotes_is_an_error() {
    let scenario = cluster![pool("general"), node("n")];
    assert_has(&scenario.config("karpenter: {version: 1.10}").error(), &["in quotes"]);
}

#[test]
fn a_version_newer_than_the_table_gets_a_warning_and_the_newest_rules() {
    let scenario = cluster![pool("general"), node("n")];
    let newer = scenario.under("1.19").plan();
    assert_has(&newer.warnings(), &["1.19 is newer", "1.16"]);
    assert_eq!(newer.budget("general", "Unhealthy"), "null of null, unlimited");
}

#[test]
fn during_an_upgrade_the_oldest_pod_leads_and_what_the_other_would_change_is_in_doubt() {
    let timed = node("timed").drifted().pods([pod("job").do_not_disrupt("3h")]);
    let new = karpenter_pod("1.12.1", "").set("status.startTime", ago(1));
    let scenario = cluster![pool("general"), timed, node("plain").drifted(), new];
    let plan = scenario.clone().with(karpenter_pod("1.11.0", "")).plan();
    assert_has(&plan.warnings(), &["1.11.0 and 1.12.1 both run"]);
    assert_eq!(plan.picked(), ["plain", "timed"]);
    assert_has(plan.note("timed", "in-doubt"), &["1.12.1"]);
    assert_eq!(plan.note("plain", "in-doubt"), "");
    assert_eq!(scenario.with(karpenter_pod("1.11.0", "").deleted(0)).plan().picked(), ["plain"]);
}

#[test]
fn each_rule_changes_with_the_release_that_changed_it() {
    let one = |node: Node| cluster![pool("general"), node];
    let free = || pod("free").annotate("controller.kubernetes.io/pod-deletion-cost", "-2147483647");
    let twice_guarded = one(node("n").drifted())
        .with(pdb("web", 1))
        .with(pdb("web", 1).set("metadata.name", "other"));
    let terminating =
        node("t").with_claim(|claim| claim.condition("InstanceTerminating", "True", 1));
    let settling =
        node("host").empty().annotate("karpenter.sh/do-not-disrupt", "true").last_pod_event(1);
    let claiming = pod("gpu").set("spec.resourceClaims", json!([{"name": "gpu"}]));
    let cases = [
        (
            cluster![pool("general").limit("1"), node("n").drifted(), terminating],
            ["1.0.3", "wait"],
            ["1.0.4", "disrupt"],
        ),
        (
            cluster![pool("general").limit("1"), node("n").drifted(), node("e").empty()],
            ["1.4", "disrupt"],
            ["1.5", "wait"],
        ),
        (
            cluster![pool("general").consolidate_after("Never"), node("n").drifted().empty()],
            ["1.6.1", "blocked"],
            ["1.6.2", "disrupt"],
        ),
        (twice_guarded, ["1.6", "disrupt"], ["1.7", "blocked"]),
        (
            one(node("n").drifted().pods([pod("job").do_not_disrupt("3h")])),
            ["1.11", "disrupt"],
            ["1.12", "blocked"],
        ),
        (one(node("n").pods([free()])), ["1.13", "keep"], ["1.14", "disrupt"]),
        (
            cluster![pool("general").consolidating().consolidate_after("5m"), node("n"), settling],
            ["1.13", "disrupt"],
            ["1.14", "keep"],
        ),
        (
            one(node("n").pods([free().annotate("karpenter.sh/disruption-cost", "5")])),
            ["1.14", "disrupt"],
            ["1.15", "keep"],
        ),
        (
            one(node("n").drifted().pods([claiming
                .clone()
                .set("spec.containers", json!([{"resources": {"claims": [{"name": "gpu"}]}}]))])),
            ["1.6", "disrupt"],
            ["1.7", "blocked"],
        ),
        (one(node("n").drifted().pods([claiming])), ["1.13", "disrupt"], ["1.14", "blocked"]),
        (
            one(node("n").drifted().pods([
                pod("gpu").set("spec.nodeSelector", json!({"nvidia.com/gpu.present": "true"}))
            ])),
            ["1.15", "blocked"],
            ["1.16", "disrupt"],
        ),
    ];
    for (scenario, before, after) in cases {
        for [version, verdict] in [before, after] {
            assert_eq!(scenario.under(version).plan().node("n")["verdict"], verdict, "{version}");
        }
    }
}

#[test]
fn older_releases_consolidate_first_what_expires_soonest() {
    let old = node("old").aged(719 * 60).pods([pod("a").cpu("100m"), pod("b").cpu("100m")]);
    let scenario =
        cluster![pool("general").consolidating().limit("1"), old, node("new").pods([pod("c")])];
    assert_eq!(scenario.under("1.13").plan().picked(), ["old"]);
    assert_eq!(scenario.under("1.14").plan().picked(), ["new"]);
}

#[test]
fn a_providers_patch_number_is_not_the_cores() {
    let terminating =
        node("t").with_claim(|claim| claim.condition("InstanceTerminating", "True", 1));
    let scenario = cluster![
        pool("general").limit("1"),
        node("n").drifted().of_provider("karpenter.k8s.aws"),
        terminating
    ];
    assert_eq!(scenario.under("1.0.5").plan().node("n")["verdict"], "wait");
    assert_eq!(scenario.under("1.0.6").plan().node("n")["verdict"], "disrupt");
}

#[test]
fn a_reason_that_some_releases_put_in_the_message_is_no_plugins() {
    let leaving = node("n")
        .leaving("DisruptionReason")
        .with_claim(|claim| claim.set("status.conditions.1.message", "Underutilized"));
    assert_eq!(cluster![pool("general"), leaving].plan().of("n"), "leaving Underutilized");
}

fn pool_closed_for(reason: &str) -> Object {
    pool("general").budgets(json!([{"nodes": "0", "reasons": [reason]}, {"nodes": "2"}]))
}

#[test]
fn a_budget_reason_that_an_api_server_stored_never_invalidates_a_pool() {
    for reason in ["Unhealthy", "Rebalanced"] {
        let scenario = cluster![stored(pool_closed_for(reason)), node("n").drifted()];
        assert_eq!(scenario.under("1.14").plan().budget("general", "Drifted"), "2 of 2, open");
        assert_eq!(scenario.ask("lint -o json").json()["findings"], json!([]), "{reason}");
    }
}

#[test]
fn a_stored_budget_for_repair_implies_1_15() {
    assert_eq!(followed(&cluster![stored(pool_closed_for("Unhealthy"))], ""), "1.15 assumed");
}

#[test]
fn a_stored_budget_reason_that_is_unknown_gets_a_warning() {
    assert_has(
        &cluster![stored(pool_closed_for("Rebalanced"))].plan().warnings(),
        &["\"Rebalanced\""],
    );
}

#[test]
fn an_unknown_budget_reason_in_a_manifest_invalidates_its_pool() {
    assert_eq!(
        cluster![pool_closed_for("Rebalanced")].plan().budget("general", "Drifted"),
        "0 of 0, invalid"
    );
}

#[test]
fn lint_holds_a_manifest_against_the_version() {
    let codes = |pool: Object, flags: &str| {
        let run = cluster![pool].ask(&format!("lint -o json --fail-on never {flags}")).json();
        Vec::from_iter(
            run["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|each| each["code"].as_str().unwrap().to_owned()),
        )
        .join(" ")
    };
    let sound = || pool("general").limit("1");
    for (pool, last_without, first_with) in [
        (sound().set("spec.replicas", 1), "1.7", "1.8"),
        (sound().set("spec.disruption.consolidationPolicy", "Balanced"), "1.13", "1.14"),
        (
            sound().budgets(json!([{"nodes": "2"}, {"nodes": "1", "reasons": ["Unhealthy"]}])),
            "1.14",
            "1.15",
        ),
    ] {
        assert_eq!(codes(pool.clone(), ""), "needs-newer-karpenter");
        assert_eq!(
            codes(pool.clone(), &format!("--karpenter-version {last_without}")),
            "rejected-nodepool"
        );
        assert_eq!(codes(pool, &format!("--karpenter-version {first_with}")), "");
    }
}

#[test]
fn a_fix_never_closes_repair_with_the_other_hours() {
    let office = pool("general")
        .consolidating()
        .budgets(json!([{"nodes": "1", "schedule": "0 9 * * *", "duration": "8h"}]));
    let findings = cluster![office].ask("lint -o json --karpenter-version 1.15").json();
    assert_has(
        findings["findings"][0]["fix"].as_str().unwrap(),
        &["reasons: [Empty, Drifted, Underutilized]"],
    );
}

#[test]
fn no_release_reads_do_not_disrupt_on_a_nodeclaim() {
    let scenario = cluster![
        pool("general"),
        node("n").drifted().with_claim(|claim| claim.do_not_disrupt("true"))
    ];
    assert_eq!(
        ["1.14", "1.16"].map(|version| scenario.under(version).plan().of("n")),
        ["disrupt Drifted"; 2]
    );
}
