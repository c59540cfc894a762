//! A plugin that is compiled apart from the host, and named only by its path.

use std::path::Path;
use std::process::Command;

use mortise::plan::LogLine;

use crate::support::*;

/// As a plain `cargo build` leaves it: a core module.
fn probe() -> Vec<u8> {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("guests");
    let path = std::env::var_os("GUEST_PATH").or(std::env::var_os("PATH")).unwrap();
    let arguments = "build --locked --package probe --target wasm32-unknown-unknown --profile plugin --target-dir";
    Run::of(
        Command::new("cargo")
            .args(arguments.split(' '))
            .arg(&target)
            .env("PATH", path)
            .current_dir(ROOT),
    )
    .ok();
    std::fs::read(target.join("wasm32-unknown-unknown/plugin/probe.wasm")).unwrap()
}

fn probing(settings: &str) -> Scenario {
    let pods = [
        pod("web").set("spec.priority", 7).annotate("team", "front"),
        pod("db").condition("Ready", "False", 1),
        pod("export")
            .owned_by("batch/v1", "Job")
            .annotate("team", "data")
            .set("status.phase", "Succeeded"),
        pod("agent")
            .cpu("100m")
            .owned_by("apps/v1", "DaemonSet")
            .set("metadata.namespace", "other"),
    ];
    let fields = "['pod:/spec/containers/*/image', 'nodeclaim:/spec', 'nodepool:/spec']";
    cluster![
        pool("general").label("tier", "gold"),
        pdb("db", 0),
        node("first").drifted_for(90),
        node("going").leaving("Empty").label("zone", "b"),
        node("probed")
            .drifted()
            .grace_period()
            .label("zone", "a")
            .annotate("team", "ops")
            .pods(pods),
        node("stays"),
        event("Pulled", "Pod", "web", 50),
    ]
    .file("probe.wasm", probe())
    .config(&format!(
        "plugins: [{{name: probe, use: ./probe.wasm, settings: {settings}, allowFields: {fields}}}]"
    ))
}

#[test]
#[ignore = "needs Rust for wasm32-unknown-unknown"]
fn a_plugin_named_by_its_path_changes_the_plan() {
    let folder = probing("{node: probed}").folder();
    let verdict = |config| {
        folder.run(&format!("plan -f cluster.json --at {NOW} -o json {config}")).json()["nodes"][2]
            ["verdict"]
            .clone()
    };
    assert_eq!([verdict(""), verdict("--config mortise.yaml")], ["disrupt", "blocked"]);
}

#[test]
#[ignore = "needs Rust for wasm32-unknown-unknown"]
fn every_function_of_the_interface_tells_the_truth() {
    let answer = probing("{node: probed}").plan();
    assert_eq!(
        answer.of("probed"),
        "blocked Drifted: plugin-veto probe until 2027-03-10T12:01:00Z"
    );
    let lines = answer.plan.plugins[0].usage.log.iter().map(|line| match line {
        LogLine::Debug(text) => format!("{text}\n"),
        other => panic!("{other:?}"),
    });
    insta::assert_snapshot!(lines.collect::<String>());
}

#[test]
#[ignore = "needs Rust for wasm32-unknown-unknown"]
fn a_panic_reaches_the_author_with_its_message_and_place() {
    assert_has(
        probing("{node: probed, panic: true}").plan().error_of("probe"),
        &["it was told to panic", "src/lib.rs:"],
    );
}
