//! `mortise plugin`, as far as it needs no toolchain and no registry.

use crate::support::*;

fn testing(scenarios: &str) -> Run {
    let folder = Folder::new();
    let veto = "(call $debug «looking») (call $deny_until (local.get $answer) «not now» (i32.const 1) (i64.const 1804683600))";
    folder.write("plugin.wasm", Guest::vetoing(veto).build());
    folder.write("tests/a.yaml", scenarios);
    folder.run("plugin test")
}

#[test]
fn a_failed_scenario_shows_the_difference_the_log_and_the_cost() {
    let run = testing(
        "name: sound
nodes: [{name: a, drifted: true, expect: {verdict: blocked, until: 2027-03-10T13:00:00Z}}]
---
name: mistaken
nodes:
  - {name: a, drifted: true, expect: disrupt Drifted}
  - {name: b, drifted: true, expect: {message: not yet}}
  - {name: c, drifted: true, expect: {until: never}}
  - {name: d, pods: [], expect: {reason: Empty, score: 1}}
---
error: refused
warning: careful
",
    );
    assert_eq!(run.status, 1);
    let lines = run.stdout.lines().map(|line| {
        if line.starts_with("     fuel ") && line.ends_with("Ki") {
            "     fuel and memory"
        } else {
            line
        }
    });
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_plugin_that_fails_fails_a_scenario_that_did_not_expect_it() {
    let held = "limits: {fuel: 10}\nnodes: [{name: a, drifted: true, expect: blocked}]\n";
    let run = testing(held);
    assert_eq!(run.status, 1);
    assert_has(&run.stdout, &["expected none", "used up its fuel"]);
    assert_has(&testing(&format!("{held}error: fuel")).ok(), &["1 passed, 0 failed"]);
}

#[test]
fn a_mistake_in_a_scenario_is_an_error_with_its_line() {
    for (scenario, expected) in [
        ("nodes: [{name: a}]", "tests/a.yaml:1:1: this scenario expects nothing"),
        (
            "nodes:\n- {name: a, expect: disrupted}",
            "tests/a.yaml:2:13: nodes[0].expect: unknown verdict \"disrupted\"; did you mean \"disrupt\"?",
        ),
        ("nodes: [{name: a, drift: true}]", "did you mean \"drifted\"?"),
        ("nodes: [{name: a, age: old}]", "\"old\" is not a duration"),
        ("nodes: [{name: a}, {name: a}]", "an earlier node is named \"a\" too"),
        ("nodes: [{name: a, pods: [{name: p, owner: web}]}]", "such as ReplicaSet/web"),
        ("nodes: [{name: a, labels: {k: 5.10}}]", "put it in quotes"),
        ("", "is empty"),
    ] {
        assert_has(&testing(scenario).refused(), &[expected]);
    }
    assert_has(
        &Folder::new().run("plugin test --plugin builtin:pace").refused(),
        &["no scenarios in"],
    );
}

#[test]
fn a_scenario_can_add_whole_objects() {
    let scenario = "
nodes: [{name: a, pods: [{name: db, labels: {app: db}, owner: DaemonSet/db}], expect: {reason: Empty, message: PDB default/db}}]
objects:
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}}}}
";
    assert_has(&testing(scenario).ok(), &["1 passed"]);
}

#[test]
fn inspect_shows_what_an_operator_needs_to_trust_a_plugin() {
    let folder = Folder::new();
    let configure = "(call $register_reason (local.get $registration) «Stale») (call $register_field (local.get $registration) «pod:/spec»)";
    folder.write("plugin.wasm", Guest { configure, ..Guest::default() }.build());
    let profile = folder.run("plugin inspect -o json").json();
    assert_eq!(
        [&profile["hooks"], &profile["reasons"], &profile["fields"]],
        [&json!(["reasons"]), &json!(["Stale"]), &json!(["pod:/spec"])]
    );
    assert_eq!(profile["interfaceVersion"], "0.1.0");

    let digest = profile["digest"].as_str().unwrap();
    let config = format!(
        "version: 1\nplugins: [{{name: p, use: plugin.wasm, sha256: '{digest}', allowFields: ['pod:/spec']}}]"
    );
    folder.write("mortise.yaml", config);
    assert_has(&folder.run("plan --example --config mortise.yaml").ok(), &["Stale"]);

    assert_has(
        &folder.run("plugin inspect max-age").ok(),
        &["Proposes   MaxAge", "age      duration  Required."],
    );
    let paused =
        Run::of(folder.command("plugin inspect builtin:calendar --settings").arg("paused: true"))
            .ok();
    assert_has(&paused, &["Vetoes     Drifted, Underutilized, Empty", "freezes[].from"]);
    assert_has(
        &folder.run("plugin inspect builtin:max-age --settings {}").refused(),
        &["\"age\" is missing"],
    );
}

#[test]
fn new_overwrites_nothing_and_build_says_what_to_install() {
    let folder = Folder::new();
    for (language, advice) in [
        ("rust", "https://rustup.rs"),
        ("python", "pip install -r requirements.txt"),
        ("js", "npm install"),
    ] {
        let new = format!("plugin new 1st.{language} --lang {language}");
        assert_has(&folder.run(&new).ok(), &["mortise plugin test"]);
        let read = |file| {
            std::fs::read_to_string(folder.path().join(format!("1st.{language}/{file}"))).unwrap()
        };
        assert!(
            read("README.md").starts_with(&format!("# policy-1st-{language}\n"))
                && !read("README.md").contains("{{")
        );
        assert_has(&folder.run(&new).refused(), &["is not empty"]);
        assert_has(
            &folder.run(&format!("plugin inspect 1st.{language}")).refused(),
            &["not built yet"],
        );
        let build = Run::of(
            folder.command(&format!("plugin build 1st.{language}")).env("PATH", folder.path()),
        );
        assert_has(&build.refused(), &["is not installed", advice]);
    }
    assert_has(&folder.run("plugin build").refused(), &["mortise plugin new"]);
}

#[test]
fn a_reference_has_to_name_its_registry() {
    for reference in [
        "oci://policy:v1",
        "oci://team/policy:v1",
        "oci://127.0.0.1:1/Policy",
        "127.0.0.1:1/policy",
    ] {
        assert_has(
            &Folder::new().run(&format!("plugin pull {reference}")).refused(),
            &["is not oci://HOST/REPOSITORY"],
        );
    }
}
