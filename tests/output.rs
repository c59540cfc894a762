//! What `mortise plan` prints.

use std::process::Stdio;

use crate::support::*;

fn plan_at(time: &str) -> Run {
    let folder = cluster![pool("general")].folder();
    folder.run(&format!("plan -f cluster.json -o json --at {time}"))
}

fn example(arguments: &str, columns: &str) -> String {
    Run::of(Folder::new().command(&format!("plan --example {arguments}")).env("COLUMNS", columns))
        .ok()
}

#[test]
fn the_example_shows_every_verdict_and_every_hook() {
    let run = Folder::new().run("plan --example -o json");
    assert_eq!(run.stderr, "");
    let verdicts = ["disrupt", "wait", "blocked", "keep", "leaving", "unmanaged"]
        .map(|verdict| format!("\"verdict\":\"{verdict}\""));
    let plan = run.json().to_string();
    assert_has(&plan, &verdicts.each_ref().map(String::as_str));
    assert_has(
        &plan,
        &[
            "\"reason\":\"MaxAge\"",
            "\"kind\":\"plugin-veto\"",
            "\"score\":30",
            "\"class\":\"forceful\"",
        ],
    );
}

#[test]
fn the_table_fits_a_narrow_terminal() {
    let table = example("", "80");
    assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
    insta::assert_snapshot!(table);
}

#[test]
fn getting_started_shows_real_output() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/getting-started.md")).unwrap();
    let shown = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let table = example("", "120");
    assert!(shown.lines().count() > 10);
    assert_has(&table, &shown.split("...\n").collect::<Vec<_>>());
}

#[test]
fn wide_lists_every_node() {
    let plan: Value = serde_json::from_str(&example("-o json", "")).unwrap();
    let names: Vec<_> = plan["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| node["name"].as_str().unwrap())
        .collect();
    assert_has(&example("-o wide", ""), &names);
}

#[test]
fn the_yaml_is_the_same_as_the_json() {
    let plan: Value = serde_json::from_str(&example("-o json", "")).unwrap();
    assert_eq!(serde_saphyr::from_str::<Value>(&example("-o yaml", "")).unwrap(), plan);
}

#[test]
fn thousands_of_nodes_are_grouped() {
    let nodes = (0..2000).map(|number| node(&format!("n{number:04}")).drifted());
    let plan =
        cluster![pool("general").limit("1%"), pdb("db", 0), node("db").drifted().pods([pod("db")])]
            .with_all(nodes)
            .plan();
    insta::assert_snapshot!(format!("{:100}", plan.plan.table()));
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let folder = cluster![pool("general"), node("n").drifted()].folder();
    let arguments = format!("plan -f cluster.json --at {NOW}");
    let piped = folder.run(&arguments);
    assert!(!piped.stdout.contains('\u{1b}') && !piped.stderr.contains('\u{1b}'));
    assert_has(
        &Run::of(folder.command(&arguments).env("CLICOLOR_FORCE", "1")).ok(),
        &["\u{1b}[32mdisrupt"],
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Run::of(Folder::new().command("plan --example").stdout(Stdio::from(writer)));
    assert_eq!((run.status, &*run.stderr), (0, ""));
}

#[test]
fn a_time_is_shown_in_utc_to_the_second() {
    assert_eq!(plan_at("2027-03-10T13:00:00.9+01:00").json()["at"], NOW);
}

#[test]
fn a_time_with_no_zone_is_refused() {
    assert_has(&plan_at("2027-03-10").refused(), &["such as 2027-03-10T12:00:00Z"]);
}

#[test]
fn a_time_in_the_far_future_is_refused() {
    assert_has(&plan_at("2200-01-01T00:00:00Z").refused(), &["from 1971 to 2090"]);
}
