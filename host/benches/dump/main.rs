//! Times `mortise plan` on a generated dump, side by side with `jq`, and a simulated week of it.
//!
//! Run it with `cargo bench --bench dump`, or pass a number of nodes after `--`.

mod cluster;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use wait4::Wait4;

const CONFIG: &str = "
version: 1
plugins:
  - {name: max-age, use: 'builtin:max-age', settings: {age: 7d, jitter: 1d}}
  - {name: churn-guard, use: 'builtin:churn-guard', settings: {minAge: 2h, maxUtilization: 90%}}
  - {name: prefer, use: 'builtin:prefer', settings: {rules: [{matchLabels: {karpenter.sh/capacity-type: spot}, score: 30}]}}
";

/// With those above, five plugins.
const MORE_PLUGINS: &str = "\
  - {name: zone-rollout, use: 'builtin:zone-rollout'}
  - {name: calendar, use: 'builtin:calendar', settings: {allow: [{schedule: 0 6 * * *, duration: 14h}]}}
";

const RUNS: usize = 3;

fn main() -> Result<()> {
    let nodes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(500);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    write_dumps(nodes, folder)?;
    std::fs::write(folder.join("mortise.yaml"), CONFIG)?;

    println!("{nodes} nodes; the fastest of {RUNS} runs, and the highest peak of memory");
    let jq = measure(
        "jq '.items | length'",
        "dump.json",
        folder,
        Command::new("jq").arg(".items | length"),
    )?;
    let cache = folder.join("cache");
    for (name, dump, cache) in [
        ("mortise plan, no cache", "dump.json", Path::new("")),
        ("mortise plan, cached plugins", "dump.json", &cache),
        ("mortise plan, no cache", "dump.yaml", Path::new("")),
    ] {
        let mut plan = Command::new(env!("CARGO_BIN_EXE_mortise"));
        plan.args(["plan", "--config", "mortise.yaml", "--at", cluster::AT, "-f"]);
        let seconds = measure(name, dump, folder, plan.env("MORTISE_CACHE_DIR", cache))?;
        println!("{:32}{:.1} times as fast as jq", "", jq / seconds);
    }
    std::fs::write(folder.join("five.yaml"), format!("{CONFIG}  {MORE_PLUGINS}"))?;
    let mut simulate = Command::new(env!("CARGO_BIN_EXE_mortise"));
    simulate.args(["simulate", "--for", "7d", "--config", "five.yaml", "--at", cluster::AT, "-f"]);
    measure(
        "mortise simulate, no cache",
        "dump.json",
        folder,
        simulate.env("MORTISE_CACHE_DIR", ""),
    )?;
    Ok(())
}

/// Lists as kubectl prints them: sorted keys, and four spaces in JSON.
fn write_dumps(nodes: usize, folder: &Path) -> Result<()> {
    let mut json = BufWriter::new(File::create(folder.join("dump.json"))?);
    let mut yaml = BufWriter::new(File::create(folder.join("dump.yaml"))?);
    write!(json, "{{\n    \"apiVersion\": \"v1\",\n    \"items\": [")?;
    writeln!(yaml, "apiVersion: v1\nitems:")?;
    for (number, object) in cluster::objects(nodes).enumerate() {
        let mut text = Vec::new();
        object.serialize(&mut Serializer::with_formatter(
            &mut text,
            PrettyFormatter::with_indent(b"    "),
        ))?;
        let separator = if number == 0 { "" } else { "," };
        write!(
            json,
            "{separator}\n        {}",
            String::from_utf8(text)?.replace('\n', "\n        ")
        )?;
        writeln!(yaml, "- {}", serde_saphyr::to_string(&object)?.trim_end().replace('\n', "\n  "))?;
    }
    writeln!(json, "\n    ],\n    \"kind\": \"List\"\n}}")?;
    writeln!(yaml, "kind: List")?;
    Ok(json.flush().and(yaml.flush())?)
}

fn measure(name: &str, dump: &str, folder: &Path, command: &mut Command) -> Result<f64> {
    command.arg(dump).current_dir(folder).env("KUBECONFIG", "no-cluster").stdout(Stdio::null());
    let (mut seconds, mut peak) = (f64::MAX, 0);
    for _ in 0..RUNS {
        let start = Instant::now();
        let ended = command.spawn().with_context(|| format!("cannot run {name}"))?.wait4()?;
        ensure!(ended.status.success(), "{name} failed");
        seconds = seconds.min(start.elapsed().as_secs_f64());
        peak = peak.max(ended.rusage.maxrss);
    }
    let size = folder.join(dump).metadata()?.len();
    println!("{name:32}{dump} of {} MB: {seconds:.2} s, {} MB", size / 1_000_000, peak / 1_000_000);
    Ok(seconds)
}
