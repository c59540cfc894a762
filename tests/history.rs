//! `mortise history`, from a dump.

use crate::support::*;

fn night() -> Scenario {
    let old = json!({"node": "old", "claim": "claim-old", "pool": "batch", "reason": "Empty", "startedAt": ago(3000)});
    let aged = json!({
        "node": "aged.ec2.internal", "claim": "claim-aged", "pool": "general", "reason": "MaxAge", "startedAt": ago(65),
        "plugin": "weekly", "cause": "8d old \u{1b}[2J", "endedAt": ago(55), "replacement": "a",
    });
    let marked = json!({"node": "a", "claim": "claim-a", "pool": "general", "reason": "MaxAge", "startedAt": ago(1), "pending": true});
    let events = json!([
        {"at": ago(30), "pool": "general", "kind": "Paused", "message": "The pool is paused."},
        {"at": ago(20), "pool": "general", "kind": "OfALaterRelease", "message": "Something else."},
    ]);
    let record = history(json!({"disruptions": [old, aged, marked], "poolEvents": events}));
    cluster![
        pool("general"),
        node("a").marked("MaxAge"),
        node("b").drifted().leaving("Drifted"),
        record
    ]
}

#[test]
fn it_has_what_went_and_what_is_leaving_with_the_pools_events_between() {
    let table = night().ask("history").ok();
    let lines = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let lines: Vec<_> = lines.collect();
    assert_eq!(
        lines[2],
        "2027-03-10T10:55:00Z general aged.ec2.internal MaxAge weekly: 8d old \\u{1b}[2J. Gone at 2027-03-10T11:05:00Z, after 10m. Its replacement is a."
    );
    assert_has(&lines[3], &["Paused The pool is paused."]);
    assert_has(&lines[5], &["b Drifted", "since", "It is still leaving."]);
    assert_has(&table, &["3 disruptions."]);
}

#[test]
fn filters_narrow_it_down() {
    let nodes = |filter: &str| {
        let history = night().ask(&format!("history -o json {filter}")).json();
        Vec::from_iter(
            history["disruptions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|each| each["node"].as_str().unwrap().to_owned()),
        )
        .join(" ")
    };
    assert_eq!(nodes("--since 1h"), "aged.ec2.internal b");
    assert_eq!(nodes("--since 2027-03-10T11:30:00Z"), "b");
    assert_eq!(nodes("--pool batch"), "old");
    assert_eq!(nodes("--reason empty,Drifted"), "old b");
    for name in ["aged", "nodeclaim/claim-aged", "a"] {
        assert_eq!(nodes(name), "aged.ec2.internal");
    }
}

#[test]
fn a_since_that_is_no_time_is_refused() {
    assert_has(&night().ask("history --since yesterday").refused(), &["such as 12h"]);
}

#[test]
fn the_released_history_opens_with_the_cluster_or_alone() {
    let (folder, frozen) = (Folder::new(), format!("{ROOT}/tests/frozen/cluster.yaml"));
    let text = std::fs::read_to_string(&frozen).unwrap();
    folder.write(
        "alone.yaml",
        text.split("\n---\n").find(|each| each.contains("mortise-history")).unwrap(),
    );
    for file in [&*frozen, "alone.yaml"] {
        let history = folder.run(&format!("history -f {file} --at {NOW} -o json gone")).json();
        let entry = &history["disruptions"][0];
        assert_eq!(
            json!([
                entry["pool"],
                entry["reason"],
                entry["startedAt"],
                entry["endedAt"],
                history["gapUntil"]
            ]),
            json!(["general", "Frozen", "2027-03-10T11:30:00Z", null, "2027-03-02T00:00:00Z"])
        );
    }
}

fn with_cut_off_history() -> Scenario {
    let cut_off = history(json!({})).set("data", json!({"history.json": r#"{"version":1,"kno"#}));
    cluster![pool("general"), node("n").drifted(), cut_off]
}

#[test]
fn every_command_answers_beside_a_history_that_is_cut_off_and_says_how_to_mend_it() {
    let scenario = with_cut_off_history();
    for command in ["plan", "history", "explain n", "dump"] {
        let run = scenario.ask(command);
        assert_eq!(run.status, 0, "{run:?}");
        assert_has(&run.stderr, &["mortise-history is damaged", "kubectl edit configmap"]);
    }
}

#[test]
fn a_rate_picks_nothing_beside_a_history_that_is_cut_off() {
    let paced = with_cut_off_history().bundled("pace", "{max: 5, per: 1h}").plan();
    assert!(paced.picked().is_empty(), "a rate cannot count on it");
}

#[test]
fn a_history_of_a_later_release_is_not_called_damaged() {
    let plan = cluster![pool("general"), history(json!({"version": 3}))].plan();
    assert_has(&plan.warnings(), &["version 3", "use the release that wrote it"]);
}
