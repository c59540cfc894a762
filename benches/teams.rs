//! The largest cluster, spread over 500 namespaces that each have a DisruptionPolicy.
//!
//! One policy in five is in CEL, and the others are calendars, half of which are closed. Each node runs
//! pods of about 30 teams. The plans have the nine bundled plugins too.

use std::time::Duration;

use anyhow::{Result, ensure};
use mortise::{Config, Planner};
use serde_json::{Value, json};

use crate::churn::start_controller;
use crate::cluster::{AT, LARGEST, Shape};
use crate::measure::{Table, fastest, peak_megabytes, process};
use crate::support::eventually;
use crate::{PLUGINS, commands, config, controller, dumps};

const SHAPE: Shape = Shape { namespaces: 500, ..LARGEST };
const TEAMS: &str = "teams: {maxHold: 7d}";

fn policy(team: usize) -> Value {
    let hours = |first: usize| json!([{"schedule": format!("{} {first} * * *", team % 60), "duration": "8h"}]);
    let rule = json!({"when": "node.pods.exists(p, p.labels.?critical.orValue('') == 'true' && !p.ready)"});
    let spec = match team % 10 {
        0 | 5 => json!({"use": "builtin:cel", "settings": {"vetoes": [rule]}}),
        1..=4 => json!({"use": "builtin:calendar", "settings": {"allow": hours(20)}}),
        _ => json!({"use": "builtin:calendar", "settings": {"allow": hours(8)}}),
    };
    let name = format!("rule-{team}");
    let metadata =
        json!({"name": name, "namespace": SHAPE.namespace(team), "uid": name, "generation": 1});
    json!({"apiVersion": "policy.mortise/v1", "kind": "DisruptionPolicy", "metadata": metadata, "spec": spec})
}

fn policies() -> impl Iterator<Item = Value> {
    (0..SHAPE.namespaces).map(policy)
}

pub fn run(table: &mut Table) -> Result<()> {
    let with_teams = controller::plugins(false).replacen('{', &format!("{{{TEAMS}, "), 1);
    let (feed, _folder, running) = start_controller(SHAPE, policies(), &with_teams)?;
    eventually("every policy has a status", || {
        let state = feed.state();
        let mut stored =
            state.objects.iter().filter(|((resource, _), _)| resource == "disruptionpolicies");
        stored.all(|(_, policy)| policy["status"]["conditions"][0]["reason"] == "Loaded")
    });
    std::thread::sleep(Duration::from_secs(35));
    let megabytes = peak_megabytes(running.id())?;
    table.row(
        "The controller with 500 teams' policies: peak memory",
        format!("{megabytes:.0} MB"),
        "Under 400 MB",
        megabytes < 400.0,
    );
    drop(running);

    let manifests = policies().map(|policy| format!("\n---\n{policy}"));
    let teams = format!("version: 1\n{TEAMS}{}", String::from_iter(manifests));
    std::fs::write(dumps::folder()?.join("teams.yaml"), &teams)?;
    let dump = dumps::json(SHAPE)?;
    let command = |more: &str| {
        let mut plan =
            commands::mortise(&format!("plan --at {AT} --config mortise.yaml {more}-f"), &PLUGINS)?;
        process(3, plan.arg(&dump), None)
    };
    let (plain, with_teams) = (command("")?, command("--config teams.yaml ")?);
    let times = with_teams.seconds / plain.seconds;
    table.row(
        "`plan` with them",
        format!("{with_teams}: {times:.2} times as long"),
        "At most 2 times",
        times <= 2.0,
    );

    let evaluation = |text: &str| {
        let planner = Planner::new(&Config::parse("the config", text, ".")?)?;
        let cluster = planner.input().path(&dump)?.finish()?;
        fastest(10, || {
            ensure!(!planner.plan(&cluster, AT.parse()?)?.is_degraded(), "a plugin failed");
            Ok(())
        })
    };
    let plain = evaluation(&config(&PLUGINS))?;
    let with_teams = evaluation(&format!("{}\n---\n{teams}", config(&PLUGINS)))?;
    let times = with_teams / plain;
    table.row(
        "One evaluation with them",
        format!("{:.0} ms: {times:.2} times as long", with_teams * 1e3),
        "At most 2 times",
        times <= 2.0,
    );
    Ok(())
}
