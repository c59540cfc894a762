//! `mortise lint`.

use mortise::{LintFinding, Planner, Severity};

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
            findings.iter().all(|each| each.code != "rejected-nodepool"),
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
        let disruption = json!({"budgets": scheduled_budgets(&mut fastrand::Rng::with_seed(seed))});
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
    let twin = pdb("web", 1).set("metadata.name", "twin");
    for (scenario, expected) in [
        (sound().with(node("a")).with(pdb("web", 1)).with(lasting(node("b").pods(job()))), &[][..]),
        (sound().with(node("a").pods(job())), &["drain-without-deadline"]),
        (sound().with(node("a").grace_period().pods(job())), &["drift-overrides-protection"]),
        (cluster![with_period, node("a")], &["grace-period-mismatch"]),
        (sound().with(lasting(node("a"))).with(pdb("web", 1)).with(twin), &["overlapping-pdbs"]),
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

#[test]
fn a_gitops_folder_gets_files_lines_and_an_exit_status() {
    let folder = Folder::new();
    let deployment = |replicas: &str| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: db}}\nspec:\n  replicas: {replicas}\n  template:\n    \
         metadata: {{labels: {{app: db}}, annotations: {{karpenter.sh/do-not-evict: 'true'}}}}\n"
        )
    };
    folder.write("repo/base/db.yaml", format!("# The database.\n---\n{}", deployment("1")));
    folder.write("repo/prod/db.yaml", deployment("${REPLICAS}"));
    let status = |flags: &str| folder.run(&format!("lint -f repo {flags}")).status;
    assert_eq!([status(""), status("--fail-on warning")], [0, 1]);
    folder.write(
        "repo/pool.yaml",
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a}\nspec:\n  disruption:\n    consolidateAfter: soon\n    budgets:\n      - nodes: 5\n",
    );
    assert_eq!(status(""), 1);
    let lint = folder.run("lint -f repo --fail-on never -o json").json();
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
            ["ignored-annotation", "repo/base/db.yaml", 3]
        ])
    );
}
