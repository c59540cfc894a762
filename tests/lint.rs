//! `mortise lint`.

use mortise::Planner;
use mortise::lint::{LintFinding, Severity};

use crate::support::random::scheduled_budgets;
use crate::support::*;

fn lint_text(text: &str) -> Vec<LintFinding> {
    let planner = Planner::default();
    let cluster =
        planner.input().for_lint().stream("file", text.as_bytes()).unwrap().finish().unwrap();
    planner.lint(&cluster, NOW.parse().unwrap()).unwrap().findings
}

fn codes(scenario: &Scenario) -> Vec<&'static str> {
    lint_text(&scenario.json()).iter().map(|finding| finding.code).collect()
}

fn lint_disruption(disruption: &Value) -> Vec<LintFinding> {
    lint_text(&cluster![pool("general").set("spec.disruption", disruption.clone())].yaml())
}

/// Pastes a fix where its comment says.
fn mended(disruption: &Value, fix: &str) -> Value {
    let (pasted, mut disruption) =
        (serde_saphyr::from_str::<Value>(fix).unwrap(), disruption.clone());
    if fix.starts_with("# Add to") {
        disruption["budgets"].as_array_mut().unwrap().extend(pasted.as_array().unwrap().clone());
    } else if fix.starts_with("# Replace spec.disruption.budgets") {
        disruption["budgets"] = pasted;
    } else {
        disruption = pasted["disruption"].clone();
    }
    disruption
}

fn sound() -> Scenario {
    cluster![pool("general").limit("10%")]
}

#[test]
fn it_refuses_what_the_api_server_refuses_and_its_fix_is_taken() {
    for line in include_str!("data/nodepool-admission.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let findings = lint_disruption(&case["disruption"]);
        assert_eq!(
            findings
                .iter()
                .all(|each| !["rejected-nodepool", "misplaced-field"].contains(&each.code)),
            case["accepted"],
            "{line}"
        );
        for finding in findings.iter().filter(|each| each.severity == Severity::Error) {
            let left = lint_disruption(&mended(&case["disruption"], &finding.fix));
            assert!(left.iter().all(|each| each.code != finding.code), "{line}: {left:?}");
        }
    }
}

#[test]
fn a_fix_clears_its_finding_on_random_budgets() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..40 {
        let disruption = json!({"consolidateAfter": "0s", "budgets": scheduled_budgets(&mut fastrand::Rng::with_seed(seed))});
        let before = lint_disruption(&disruption);
        for finding in &before {
            let after = lint_disruption(&mended(&disruption, &finding.fix));
            let alike = |findings: &[LintFinding]| {
                findings.iter().filter(|each| each.code == finding.code).count()
            };
            assert!(alike(&after) < alike(&before), "seed {seed}: {finding:?} leaves {after:?}");
            assert!(
                after.iter().all(|each| each.severity < Severity::Error),
                "seed {seed}: {after:?}"
            );
            seen.insert(finding.code);
        }
    }
    assert_eq!(Vec::from_iter(seen), ["always-blocked", "redundant-budget", "unlimited-reason"]);
}

#[test]
fn only_then_is_closed_with_budgets_of_zero() {
    insta::assert_snapshot!(in_narrow_terminal(&format!(
        "lint -f docs/examples/office-hours.yaml --at {NOW}"
    )));
}

#[test]
fn each_code_on_protection_is_found_and_a_sound_cluster_has_none() {
    let job = || [pod("job").do_not_disrupt("true")];
    let lasting = |node: Node| node.with_claim(|claim| claim.set("spec.expireAfter", "Never"));
    let with_period =
        pool("general").limit("10%").set("spec.template.spec.terminationGracePeriod", "2h");
    let second = pdb("web", 1).set("metadata.name", "twin");
    for (scenario, expected) in [
        (sound().with(node("a")).with(pdb("web", 1)).with(lasting(node("b").pods(job()))), &[][..]),
        (sound().with(node("a").pods(job())), &["drain-without-deadline"]),
        (sound().with(node("a").grace_period().pods(job())), &["drift-overrides-protection"]),
        (cluster![with_period, node("a")], &["grace-period-mismatch"]),
        (sound().with(lasting(node("a"))).with(pdb("web", 1)).with(second), &["overlapping-pdbs"]),
        (sound().with(pdb("db", 0).set("status.expectedPods", 1)), &["blocking-pdb"]),
        (
            sound().with(node("a").annotate("karpenter.sh/do-not-disrupt", "1h")),
            &["ignored-annotation"],
        ),
        (
            sound().with(node("a").with_claim(|claim| claim.do_not_disrupt("true"))),
            &["ignored-annotation"],
        ),
        (
            sound()
                .with_all((0..1000).map(|index| pod(&format!("p{index}")).do_not_disrupt("True"))),
            &["ignored-annotation"],
        ),
    ] {
        assert_eq!(codes(&scenario), expected);
    }
}

fn folder_with_warnings() -> Folder {
    let folder = Folder::new();
    let deployment = |replicas: &str| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: db}}\nspec:\n  replicas: {replicas}\n  template:\n    \
         metadata: {{labels: {{app: db}}, annotations: {{karpenter.sh/do-not-evict: 'true'}}}}\n"
        )
    };
    folder.write("repo/base/db.yaml", format!("# The database.\n---\n{}", deployment("1")));
    folder.write("repo/prod/db.yaml", deployment("${REPLICAS}"));
    folder
}

fn folder_with_errors() -> Folder {
    let folder = folder_with_warnings();
    folder.write(
        "repo/pool.yaml",
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a}\nspec:\n  disruption:\n    consolidateAfter: soon\n    budgets:\n      - nodes: 5\n",
    );
    folder
}

#[test]
fn a_warning_changes_the_exit_status_only_on_request() {
    let folder = folder_with_warnings();
    let status = |flags: &str| folder.run(&format!("lint -f repo {flags}")).status;
    assert_eq!([status(""), status("--fail-on warning")], [0, 1]);
}

#[test]
fn an_error_changes_the_exit_status() {
    assert_eq!(folder_with_errors().run("lint -f repo").status, 1);
}

#[test]
fn findings_in_a_gitops_folder_have_their_files_and_lines() {
    let failing = folder_with_errors();
    let lint = failing.run("lint -f repo --fail-on never -o json").json();
    let places: Vec<_> = lint["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| json!([each["code"], each["file"], each["line"]]))
        .collect();
    assert_eq!(
        json!(places),
        json!([
            ["rejected-nodepool", "repo/pool.yaml", 6],
            ["rejected-nodepool", "repo/pool.yaml", 8],
            ["ignored-annotation", "repo/base/db.yaml", 3],
            ["ignored-annotation", "repo/prod/db.yaml", 1]
        ])
    );
}

#[test]
fn findings_with_one_cause_share_the_fix_that_keeps_the_window() {
    let night = json!({"nodes": "5", "schedule": "0 2 * * *", "duration": "4h"});
    for culprit in
        [json!({"nodes": "0"}), json!({"nodes": "0", "schedule": "0 0 30 2 *", "duration": "1h"})]
    {
        let disruption = json!({"consolidateAfter": "0s", "budgets": [culprit, night]});
        let findings = lint_disruption(&disruption);
        assert!(findings.len() > 1);
        for finding in findings {
            let day = json!({"nodes": "0", "schedule": "0 6 * * *", "duration": "20h"});
            assert_eq!(mended(&disruption, &finding.fix)["budgets"], json!([night, day]));
        }
    }
}

#[test]
fn a_misplaced_key_has_one_fix_in_lint_and_a_warning_for_a_plan() {
    let block = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "3"}]});
    let bare = || pool("general").set("spec.disruption", Value::Null);
    for misplaced in [
        bare().set("spec.disruptions", block.clone()),
        bare().set("spec.template.spec.disruption", block.clone()),
        bare().set("spec.budgets", block["budgets"].clone()),
        bare()
            .set("spec.disruption", json!({"consolidateAfter": "0s", "budget": block["budgets"]})),
    ] {
        let scenario = cluster![misplaced];
        let [finding] = &lint_text(&scenario.yaml())[..] else { panic!("{}", scenario.yaml()) };
        assert_eq!(
            (finding.code, mended(&Value::Null, &finding.fix)),
            ("misplaced-field", block.clone())
        );
        assert_has(&scenario.plan().warnings(), &["is ignored"]);
    }
}

#[test]
fn a_fix_says_what_it_could_not_keep() {
    let freeze = |schedule: &str| json!({"budgets": [{"nodes": "0", "schedule": schedule, "duration": "8h"}]});
    for (disruption, said) in [
        (json!({"expireAfter": "Never"}), "set spec.template.spec.expireAfter to \"Never\""),
        (freeze("CRON_TZ=Asia/Tokyo 0 9 * * *"), "0 0 * * *"),
        (freeze("CRON_TZ=Europe/Berlin 0 9 * * *"), "winter time of Europe/Berlin"),
        (freeze("CRON_TZ=Asia/Tokyo 0 0 1 * *"), "not converted from \"Asia/Tokyo\""),
        (freeze("0 99 * * *"), "placeholder"),
        (json!({"budgets": [{"nodes": "0", "reasons": ["Expired"]}]}), "Expired is forceful"),
        (json!({"consolidateAfter": "9999999999h"}), "consolidateAfter: Never"),
    ] {
        let finding = &lint_disruption(&disruption)[0];
        assert_has(&format!("{} {}", finding.message, finding.fix), &[said]);
        assert_eq!(
            lint_disruption(&mended(&disruption, &finding.fix))
                .iter()
                .find(|each| each.code != "unlimited-reason"),
            None
        );
    }
}

#[test]
fn a_pod_that_the_drain_passes_over_does_not_hold_it() {
    let agent = || {
        [pod("agent")
            .do_not_disrupt("true")
            .set("spec.tolerations", json!([{"operator": "Exists"}]))]
    };
    let scenario = sound().with(node("a").expired().pods(agent()));
    assert_eq!(codes(&scenario), [""; 0]);
    assert_has(&scenario.plan().node("a")["notes"].to_string(), &["does not hold the drain"]);
}

#[test]
fn a_chart_is_checked_by_its_workloads() {
    let codes = |text: &str| lint_text(text).iter().map(|finding| finding.code).collect::<Vec<_>>();
    let job = |own: &str, pods: &str| {
        format!(
            "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: a, annotations: {{{own}}}}}\nspec: {{template: {{metadata: {{annotations: {{{pods}}}}}}}}}"
        )
    };
    let (quoted, unquoted) =
        ("karpenter.sh/do-not-disrupt: 'true'", "karpenter.sh/do-not-disrupt: true");
    assert_eq!(codes(&job(quoted, quoted)), [""; 0]);
    assert_eq!(codes(&job(quoted, "")), ["ignored-annotation"]);
    assert_eq!(codes(&job("", unquoted)), ["ignored-annotation"]);
    assert_eq!(codes("{apiVersion: v1, kind: Service, metadata: {name: a}}"), [""; 0]);
    assert_eq!(codes("{apiVersion: v1, kind: Service, metadata: {labels: 3}}"), [""; 0]);
    let broken = "{apiVersion: v1, kind: Service, metadata: {labels: 3, name: pod-template-hash}}";
    assert_eq!(codes(broken), [""; 0]);
    assert_eq!(codes(&format!("{{apiVersion: v1, kind: List, items: [{broken}]}}")), [""; 0]);
}

#[test]
fn a_config_budget_can_block_a_reason_at_all_times() {
    let folder = sound().config("budgets: [{nodes: '0', reasons: [Drifted]}]").folder();
    let lint = folder.run("lint -f cluster.json --config mortise.yaml -o json").json();
    assert_has(
        &lint["findings"].to_string(),
        &["always-blocked", "config's budgets, the limit for Drifted"],
    );
}

#[test]
fn a_cluster_is_either_read_for_lint_or_for_plans() {
    let (planner, at) = (Planner::default(), NOW.parse().unwrap());
    let [plain, for_lint] = [planner.input(), planner.input().for_lint()].map(|input| {
        input.stream("file", mortise::example::CLUSTER.as_bytes()).unwrap().finish().unwrap()
    });
    assert!(matches!(planner.lint(&plain, at), Err(mortise::PlanError::WrongInput)));
    assert!(matches!(planner.plan(&for_lint, at), Err(mortise::PlanError::WrongInput)));
}
