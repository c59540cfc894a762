//! Whole processes.
//!
//! `plan` has nine plugins in its cache: all the bundled ones but `cel` and `canary`. The dumps are
//! kept in `target/tmp/bench`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;

use crate::cluster::{AT, LARGEST, Shape, TENTH};
use crate::measure::{Cost, Table, fastest, process};
use crate::{PLUGINS, config, dumps};

const RUNS: usize = 5;

/// With its plugins in the cache.
pub fn mortise(arguments: &str, plugins: &[&str]) -> Result<Command> {
    let folder = dumps::folder()?;
    std::fs::write(folder.join("mortise.yaml"), config(plugins))?;
    let command = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mortise"));
        command.args(arguments.split(' ')).current_dir(&folder).env_clear();
        command.env("KUBECONFIG", "no-cluster").env("MORTISE_CACHE_DIR", folder.join("cache"));
        command
    };
    process(1, &mut command("plan --example --config mortise.yaml"), None)?;
    Ok(command(arguments))
}

fn planning() -> Result<Command> {
    mortise(&format!("plan --config mortise.yaml --at {AT} -f"), &PLUGINS)
}

fn plan(runs: usize, dump: &Path) -> Result<Cost> {
    process(runs, planning()?.arg(dump), None)
}

fn memory(table: &mut Table, format: &str, dump: &Path, from_file: Cost) -> Result<()> {
    let [file, pipe] =
        [from_file, process(1, planning()?.arg("-"), Some(dump))?].map(|cost| cost.megabytes);
    let measured = format!("{file:.0} MB from a file, {pipe:.0} MB from a pipe");
    table.row(&format!("Peak memory, {format}"), measured, "Under 400 MB", file.max(pipe) < 400.0);
    Ok(())
}

pub fn json(table: &mut Table) -> Result<()> {
    let tenth = dumps::json(TENTH)?;
    let jq = process(3, Command::new("jq").arg(".items | length").arg(&tenth), None)?;
    let ours = plan(RUNS, &tenth)?;
    let times = jq.seconds / ours.seconds;
    let what = format!("`plan` on a tenth, {} MB of JSON", tenth.metadata()?.len() / 1_000_000);
    table.row(
        &what,
        format!("{ours}: {times:.1} times as fast as `jq` ({jq})"),
        "At least 10 times",
        times >= 10.0,
    );

    let dump = dumps::json(LARGEST)?;
    let ours = plan(RUNS, &dump)?;
    let bytes = std::fs::read(&dump)?;
    let skip = fastest(RUNS, || Ok(serde_json::from_slice(&bytes).map(|IgnoredAny| ())?))?;
    let (what, times) =
        (format!("`plan` on {} MB of JSON", bytes.len() / 1_000_000), ours.seconds / skip);
    drop(bytes);
    let measured =
        format!("{:.2} s: {times:.1} times `serde_json`'s skip ({skip:.2} s)", ours.seconds);
    table.row(&what, measured, "At most 3 times", times <= 3.0);
    memory(table, "JSON", &dump, ours)
}

pub fn dump(table: &mut Table) -> Result<()> {
    let (whole, ours) = (dumps::json(LARGEST)?, dumps::folder()?.join("dumped.json"));
    let mut command = mortise("dump --config mortise.yaml -f", &PLUGINS)?;
    ensure!(
        command.arg(&whole).stdout(std::fs::File::create(&ours)?).status()?.success(),
        "cannot dump"
    );
    let verdicts = |dump: &Path| {
        Ok::<_, anyhow::Error>(planning()?.arg(dump).args(["-o", "json"]).output()?.stdout)
    };
    ensure!(verdicts(&whole)? == verdicts(&ours)?, "the dump gives another plan");
    let (size, times) =
        (ours.metadata()?.len(), whole.metadata()?.len() as f64 / ours.metadata()?.len() as f64);
    let measured = format!("{} MB: kubectl's JSON is {times:.1} times as large", size / 1_000_000);
    table.row("`dump`", measured, "At least 5 times", times >= 5.0);
    Ok(())
}

pub fn yaml(table: &mut Table) -> Result<()> {
    let dump = dumps::yaml(LARGEST)?;
    let ours = plan(1, &dump)?;
    let text = std::fs::read_to_string(&dump)?;
    let alone = fastest(1, || {
        let mut options = serde_saphyr::Options::default();
        (options.budget, options.with_snippet) = (None, false);
        Ok(serde_saphyr::from_str_with_options(&text, options).map(|IgnoredAny| ())?)
    })?;
    let what = format!("`plan` on {} MB of YAML", text.len() / 1_000_000);
    drop(text);
    let measured = format!("{:.1} s; `serde-saphyr` alone skips it in {alone:.1} s", ours.seconds);
    table.row(&what, measured, "No slower", ours.seconds <= alone);
    memory(table, "YAML", &dump, ours)
}

pub fn scaling(table: &mut Table) -> Result<()> {
    for (what, namespaces) in
        [("From 500 to 5,000 nodes", LARGEST.namespaces), ("The same, in one namespace", 1)]
    {
        let of = |shape| plan(RUNS, &dumps::json(Shape { namespaces, ..shape })?);
        let (small, large) = (of(TENTH)?, of(LARGEST)?);
        let (time, memory) = (large.seconds / small.seconds, large.megabytes / small.megabytes);
        let measured = format!("{time:.1} times the time, {memory:.1} times the memory");
        table.row(what, measured, "At most 12 times", time.max(memory) <= 12.0);
    }
    Ok(())
}

pub fn example(table: &mut Table) -> Result<()> {
    let millis = process(10, &mut mortise("plan --example", &PLUGINS)?, None)?.seconds * 1e3;
    table.row("`plan --example`, warm", format!("{millis:.0} ms"), "Under 100 ms", millis < 100.0);
    Ok(())
}

pub fn simulate(table: &mut Table) -> Result<()> {
    let mut command =
        mortise(&format!("simulate --for 7d --config mortise.yaml --at {AT} -f"), &PLUGINS[..5])?;
    let cost = process(1, command.arg(dumps::json(TENTH)?), None)?;
    table.row(
        "`simulate`: a week of 500 nodes, five plugins",
        cost,
        "Under 8 s",
        cost.seconds < 8.0,
    );
    Ok(())
}
