//! What tries a whole config before it is deployed: `mortise test`, `plugin record` and `plan --against`.

use crate::support::*;

const CONFIG: &str = "\
plugins:
  - {name: old, use: 'builtin:max-age', settings: {age: 1d}}
  - {name: pay, use: 'builtin:cel', settings: {vetoes: [{when: '\"pay\" in node.labels'}]}}
budgets: [{nodes: '1', reasons: [MaxAge]}]";

const SCENARIO: &str = "\
name: one old node at a time, and none that pays
nodes:
  - {name: a, age: 5d, labels: {pay: 'yes'}, expect: blocked MaxAge}
  - {name: b, age: 4d, expect: disrupt MaxAge}
  - {name: c, age: 3d, expect: wait MaxAge}";

fn workplace() -> Folder {
    cluster![pool("general"), node("a").label("pay", "yes"), node("b"), node("c")]
        .config(CONFIG)
        .folder()
}

fn run(folder: &Folder, arguments: &str) -> Run {
    Run::of(&mut folder.cached(arguments))
}

#[test]
fn scenarios_run_against_all_the_plugins_and_budgets_of_the_config() {
    let folder = workplace();
    folder.write("tests/old.yaml", SCENARIO);
    assert_fits_schema("test", &run(&folder, "test . -o json").json());
    folder.write(
        "looser.yaml",
        format!("version: 1\n{}", CONFIG.replace("nodes: '1'", "nodes: '2'")),
    );
    let failed = run(&folder, "test tests --config looser.yaml");
    assert_eq!(failed.status, 1);
    assert_has(&failed.stdout, &["one old node at a time", "disrupt"]);
}

#[test]
fn a_scenario_cannot_bring_its_own_copy_of_the_config() {
    let folder = workplace();
    folder.write("tests/old.yaml", format!("{SCENARIO}\nsettings: {{age: 1h}}"));
    assert_has(&run(&folder, "test .").refused(), &["old.yaml:6", "the config has this"]);
}

#[test]
fn a_folder_with_no_scenario_does_not_pass() {
    assert_has(&run(&workplace(), "test .").refused(), &["no scenarios"]);
}

#[test]
fn a_fact_has_only_the_fields_that_the_config_would_fetch() {
    let config = |fields: &str| {
        format!("version: 1
facts: [{{name: apps, kubernetes: {{apiVersion: apps/v1, kind: Deployment, fields: [{fields}]}}}}]
plugins: [{{name: busy, use: 'builtin:cel', allowFacts: [apps], settings: {{vetoes: [{{when: 'facts.apps.exists(d, d.?spec.paused.orValue(false))'}}]}}}}]")
    };
    let folder = Folder::new();
    folder.write("scenario.yaml", "facts: {apps: [{metadata: {name: a, namespace: shop}, spec: {paused: true}}]}\nnodes: [{name: m, drifted: true, expect: blocked}]");
    let run_with = |fields| {
        folder.write("mortise.yaml", config(fields));
        run(&folder, "test")
    };
    run_with("/spec/paused").ok();
    assert_has(&run_with("/spec/replicas").refused(), &["paused"]);
}

#[test]
fn a_recording_of_a_config_with_several_plugins_passes_and_catches_a_change() {
    let folder = workplace();
    let recording = run(
        &folder,
        &format!("plugin record a b c -f cluster.json --config mortise.yaml --at {NOW}"),
    );
    folder.write("tests/recorded.yaml", recording.ok());
    run(&folder, "test tests --config mortise.yaml").ok();
    folder.write(
        "mortise.yaml",
        format!("version: 1\n{}", CONFIG.replace("\"pay\" in", "\"paid\" in")),
    );
    assert_eq!(run(&folder, "test tests --config mortise.yaml").status, 1);
}

#[test]
fn against_shows_the_nodes_that_a_looser_config_would_let_go() {
    let folder = workplace();
    folder.write(
        "looser.yaml",
        format!("version: 1\n{}", CONFIG.replace("nodes: '1'", "nodes: '2'")),
    );
    let plan = |more: &str| {
        run(&folder, &format!("plan -f cluster.json --config mortise.yaml --at {NOW} {more}"))
    };
    let compared = plan("--against looser.yaml -o json").json();
    assert_fits_schema("plan", &compared);
    let changes = compared["against"]["changes"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(changes.iter().map(|node| (&node["name"], &node["verdict"]))),
        [(&json!("c"), &json!("disrupt"))]
    );
    assert_eq!(compared["nodes"], plan("-o json").json()["nodes"]);
    assert_has(&plan("--against looser.yaml").ok(), &["looser.yaml"]);
    assert_eq!(plan("--against mortise.yaml -o json").json()["against"]["changes"], json!([]));
}
