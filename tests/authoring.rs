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

const OUT_OF_FUEL: &str =
    "limits: {fuel: 10}\nnodes: [{name: a, drifted: true, expect: blocked}]\n";

#[test]
fn a_plugin_that_fails_fails_a_scenario_that_did_not_expect_it() {
    let run = testing(OUT_OF_FUEL);
    assert_eq!(run.status, 1);
    assert_has(&run.stdout, &["expected none", "used up its fuel"]);
}

#[test]
fn a_plugin_that_fails_passes_a_scenario_that_expects_it() {
    assert_has(&testing(&format!("{OUT_OF_FUEL}error: fuel")).ok(), &["1 passed, 0 failed"]);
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
}

#[test]
fn a_folder_without_scenarios_is_refused() {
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
fn a_scenario_can_set_any_field_and_expect_of_any_node() {
    let folder = Folder::new();
    let when = r#"node.field("node:/status/nodeInfo/kubeletVersion") == ["v1.30.0"]
        && node.field("node:/status/allocatable/cpu") == ["64"]
        && node.field("nodeclaim:/status/imageID") == ["ami-1"]
        && node.pods.all(p, p.field("pod:/status/qosClass") == ["Guaranteed"])"#;
    let scenario = json!({
        "settings": {"reasons": [{"reason": "Old", "when": when}]},
        "allowFields": ["node:/status", "nodeclaim:/status", "pod:/status"],
        "nodes": [{
            "name": "short",
            "allocatable": {"cpu": "64"},
            "node": {"status": {"nodeInfo": {"kubeletVersion": "v1.30.0"}}},
            "nodeClaim": {"status": {"imageID": "ami-1"}},
            "pods": [{"name": "p", "pod": {"status": {"qosClass": "Guaranteed"}}}],
        }],
        "objects": serde_json::from_str::<Value>(&cluster![pool("general"), node("raw").drifted()].json()).unwrap()["items"],
        "expect": {"short": "disrupt Old", "raw": "disrupt Drifted"},
    });
    let test = |scenario: String| {
        folder.write("tests/a.json", scenario);
        Run::of(&mut folder.cached("plugin test --plugin builtin:cel"))
    };
    test(scenario.to_string()).ok();
    assert_eq!(test(scenario.to_string().replace("disrupt Drifted", "keep")).status, 1);
}

#[test]
fn a_forecast_fails_a_plugin_that_passes_only_when_small() {
    let folder = Folder::new();
    let burn = Guest::vetoing("(memory.fill (i32.const 500000) (i32.const 0) (i32.const 400000))");
    folder.write("plugin.wasm", burn.build());
    folder.write(
        "tests/a.yaml",
        "limits: {fuel: 10M}\nnodes: [{name: a, drifted: true, expect: disrupt}]",
    );
    let forecast = &folder.run("plugin test --nodes 20 -o json").json()["forecast"];
    assert_eq!(
        (&forecast["pods"], forecast["fuel"].as_u64().unwrap() / 400_000),
        (&json!(600), 20)
    );
    folder.write("tests/b.yaml", "nodes: [{name: a, pods: [], drifted: true, expect: disrupt}, {name: b, pods: [], drifted: true}]");
    let large = folder.run("plugin test --nodes 30 --pods 30");
    assert_eq!(large.status, 1);
    assert_has(&large.stdout, &["2 passed", "With 30 nodes and 30 pods", "fuel"]);
}

#[test]
fn a_recording_passes_as_it_is_printed_and_has_only_what_matters() {
    let config = r#"
facts: [{name: spared, http: {url: "http://127.0.0.1:9"}}]
plugins:
  - {name: other, use: "builtin:cel", allowFields: ["pod:/spec/hostname"], settings: {scores: [{value: 'size(node.pods[0].field("pod:/spec/hostname"))'}]}}
  - name: rules
    use: builtin:cel
    allowFacts: [spared]
    settings: {vetoes: [{when: "node.pods.exists(p, p.labels.app in facts.spared)", message: "it's: spared"}]}"#;
    let folder = cluster![
        pool("general").limit("1"),
        pool("unrelated"),
        pdb("db", 0),
        frozen_fact("spared", json!(["kafka"])),
        node("broker").drifted().pods([pod("kafka").set("spec.hostname", "unrelated")]),
        node("database").drifted().pods([pod("db")]),
        node("first").drifted_for(90),
        node("second").drifted()
    ]
    .config(config)
    .folder();
    let record = |arguments: &str| {
        let command =
            format!("plugin record {arguments} -f cluster.json --config mortise.yaml --at {NOW}");
        Run::of(&mut folder.cached(&command))
    };
    let replayed = |nodes: &str| {
        let text = record(&format!("{nodes} --plugin rules")).ok();
        folder.write("tests/recorded.yaml", &text);
        Run::of(&mut folder.cached("plugin test --plugin builtin:cel")).ok();
        text
    };
    let small = replayed("broker claim-database");
    assert_has(&small, &["it's: spared", "kafka", "PodDisruptionBudget", "verdict: blocked"]);
    assert!(!small.contains("first") && !small.contains("unrelated"), "{small}");
    // It waits only because of another node.
    assert_has(&replayed("second"), &["verdict: wait", "claim-first"]);

    assert_has(&record("brokr --plugin rules").refused(), &["did you mean \"broker\""]);
}

#[test]
fn an_upgrade_replaces_the_sdk_and_none_of_the_authors_files() {
    for (language, source, wit) in [
        ("rust", "src/lib.rs", "mortise-sdk/wit/time.wit"),
        ("go", "policy.go", "wit/time.wit"),
        ("python", "policy.py", "wit/time.wit"),
        ("ts", "policy.ts", "wit/time.wit"),
    ] {
        let folder = Folder::new();
        folder.run(&format!("plugin new . --lang {language}")).ok();
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let current = read(wit);
        folder.write(source, "mine");
        folder.write(wit, "older");
        assert_has(&folder.run("plugin upgrade").ok(), &[wit]);
        assert_eq!([read(source), read(wit)], ["mine", &current]);
        assert!(!folder.run("plugin upgrade").ok().contains(wit));
    }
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
        ("go", "https://go.dev/dl"),
        ("ts", "npm install"),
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

#[test]
fn inspect_takes_no_hooks_from_the_exports_of_a_plugin_that_refuses_its_settings() {
    let folder = Folder::new();
    let describe = r#"(call $schema (local.get $description) «{"required": ["label"]}»)"#;
    folder.write("plugin.wasm", Guest { describe, ..Guest::vetoing("") }.build());
    assert_eq!(folder.run("plugin inspect -o json").json()["hooks"], json!([]));
}
