//! Measures mortise at Kubernetes' largest size, and prints each figure beside its target.
//!
//! Run it with `scripts/bench`, which gets the tools, and takes the names of groups.

mod baseline;
mod beside_karpenter;
mod churn;
mod cluster;
mod commands;
mod controller;
mod dumps;
mod evaluation;
mod feed;
mod growth;
mod measure;
mod prices;
mod rollouts;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../tests/support/mod.rs"]
mod support;
mod teams;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use measure::Table;

type Group = (&'static str, fn(&mut Table) -> Result<()>);

const GROUPS: [Group; 21] = [
    ("json", commands::json),
    ("dump", commands::dump),
    ("yaml", commands::yaml),
    ("scaling", commands::scaling),
    ("growth", growth::run),
    ("example", commands::example),
    ("simulate", commands::simulate),
    ("rollouts", rollouts::run),
    ("prices", prices::run),
    ("live", controller::live_plan),
    ("status", controller::status),
    ("controller", controller::run),
    ("churn", churn::run),
    ("karpenter", beside_karpenter::cost),
    ("search", beside_karpenter::search),
    ("stall", beside_karpenter::stall),
    // Last, since they leave this process large, and a child's peak memory starts at its parent's.
    ("teams", teams::run),
    ("evaluation", evaluation::bundled),
    ("calls", evaluation::calls),
    ("join", evaluation::join),
    ("fit", evaluation::fit),
];

/// The bundled plugins that need no expression or rollout. The first five are the simulation's.
const PLUGINS: [&str; 9] = [
    "{name: max-age, use: 'builtin:max-age', settings: {age: 7d, jitter: 1d}}",
    "{name: churn-guard, use: 'builtin:churn-guard', settings: {minAge: 2h, maxUtilization: 90%}}",
    "{name: prefer, use: 'builtin:prefer', settings: {rules: [{matchLabels: {karpenter.sh/capacity-type: spot}, score: 30}]}}",
    "{name: zone-rollout, use: 'builtin:zone-rollout'}",
    "{name: calendar, use: 'builtin:calendar', settings: {allow: [{schedule: 0 6 * * *, duration: 14h}]}}",
    "{name: node-signal, use: 'builtin:node-signal', settings: {annotation: example.com/replace, conditions: [{type: KernelDeadlock}]}}",
    "{name: pod-window, use: 'builtin:pod-window'}",
    "{name: workload-guard, use: 'builtin:workload-guard', settings: {runningJobs: true, lastReadyReplica: true}}",
    "{name: pace, use: 'builtin:pace', settings: {max: 200, per: 1h}}",
];

fn config(plugins: &[&str]) -> String {
    format!("{{version: 1, plugins: [{}]}}", plugins.join(", "))
}

fn main() -> Result<ExitCode> {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [flag, case, times] = &wanted[..]
        && flag == growth::WRITE_INPUT
    {
        return growth::write_input(case, times.parse()?).map(|()| ExitCode::SUCCESS);
    }
    let names = GROUPS.map(|(name, _)| name);
    ensure!(
        wanted.iter().all(|word| names.contains(&&**word)),
        "the groups are {}",
        names.join(", ")
    );
    let mut table = Table::start(std::env::var_os("BENCH_BASELINE").map(Into::into));
    for (name, run) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            // The other groups' figures are worth having all the same.
            if let Err(error) = table.start_group(name).and_then(|()| run(&mut table)) {
                eprintln!("Error: the group `{name}` failed: {error:#}");
                table.fail();
            }
        }
    }
    Ok(table.status())
}
