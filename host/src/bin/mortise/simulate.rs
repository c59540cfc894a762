//! `mortise simulate`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use mortise::plan::Warning;
use mortise::simulate::{Incident, Scenario, Simulation};
use mortise::time::parse_duration;
use mortise::{Cluster, Duration, Planner, Time};

use crate::cluster_args::{self, Reading};
use crate::output::{Format, warn_of};
use crate::{FAILED, terminal};

pub const EXAMPLES: &str = "\
Examples:
  mortise simulate --example --for 7d --against none --html week.html
  mortise simulate --for 3d --drift general --config mortise.yaml
  mortise simulate -f dump.json --for 14d --config new.yaml --against old.yaml

Exit status: 0 for a result, 1 if a plugin failed in it, 2 for no result.";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cluster_args: cluster_args::Arguments,
    /// How far to play the cluster forward, up to 366d. The last instant is left out
    #[arg(long = "for", value_name = "DURATION", default_value = "7d", value_parser = parse_duration)]
    length: Duration,
    /// Drift every node of this NodePool at the start, as a new image would; may repeat
    #[arg(long, value_name = "POOL", value_delimiter = ',')]
    drift: Vec<String>,
    /// Give every replacement this label, annotation or extra field, as in
    /// node:/status/nodeInfo/kubeletVersion=v1.35.0 or node:/metadata/labels/example.com~1kernel=6.12.
    /// The value is text, unless it is a JSON object, a JSON list or null. May repeat
    #[arg(long, value_name = "FIELD=VALUE", value_parser = parse_assignment)]
    new_nodes: Vec<(String, serde_json::Value)>,
    /// Also play this config, and compare. `none` is the same Karpenter with no plugin and none of the
    /// config's budgets. Both sides get the same prices, so configs with different catalogs are refused
    #[arg(long, value_name = "PATH")]
    against: Vec<PathBuf>,
    /// Also write an HTML page with a chart. It overwrites only an .html file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How often to plan between events, since a plugin can change its answer with time alone
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_duration)]
    step: Duration,
    /// How long a replacement takes to become ready, at least 1s
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    launch_time: Duration,
    /// How long every disruption holds its slot. No drain is then stuck [default: the launch time plus its drain]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "launch_time")]
    disruption_time: Option<Duration>,
    /// How long a Job's pod runs from its start [default: no Job ends]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    job_time: Option<Duration>,

    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

/// Parses `FIELD=VALUE`. A number stays text, since `6.10` may be a version.
fn parse_assignment(text: &str) -> Result<(String, serde_json::Value)> {
    let (field, value) = text.split_once('=').context("write a field, = and its value")?;
    let is_json = value.starts_with(['{', '[', '"']) || value == "null";
    Ok((field.into(), if is_json { serde_json::from_str(value)? } else { value.into() }))
}

impl Arguments {
    pub fn run(&self) -> Result<ExitCode> {
        if let Some(path) = &self.html {
            crate::page::check_path(path)?;
        }
        let planner = self.cluster_args.planner()?;
        let other = self.cluster_args.other_planner(&self.against, &planner)?;
        let planners: Vec<_> =
            [&planner].into_iter().chain(other.iter().map(|(_, planner)| planner)).collect();
        let (cluster, at) = self.cluster_args.cluster_for(&planners, Reading::Plan)?;

        let name = self.cluster_args.config_name().unwrap_or(cluster_args::NO_CONFIG.into());
        let simulation = self.play(&name, &planner, &cluster, at)?;
        warn_of(&simulation.warnings);
        let against = match &other {
            Some((name, planner)) => Some((name, self.play(name, planner, &cluster, at)?)),
            None => None,
        };
        let mut report = simulation.report(&name).wide(self.output == Format::Wide);
        if let Some((name, played)) = &against {
            // The user has chosen the other config, so it is no mistake if that is none.
            warn_of(played.warnings.iter().filter(|warning| {
                !simulation.warnings.contains(warning)
                    && !matches!(warning, Warning::NoConfig | Warning::PoliciesLeftOut { .. })
            }));
            report = report.against(name, played);
        }
        // The result is printed first, so that a full disk does not lose a long run.
        self.output.print(&report, &report)?;
        if let Some(path) = &self.html {
            crate::page::write(path, report.to_html())?;
        }
        let is_degraded =
            simulation.is_degraded() || against.is_some_and(|(_, played)| played.is_degraded());
        Ok(if is_degraded { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
    }

    fn play(
        &self,
        name: &str,
        planner: &Planner,
        cluster: &Cluster,
        at: Time,
    ) -> Result<Simulation> {
        let mut scenario = Scenario::lasting(self.length);
        scenario.step = self.step;
        scenario.launch_time = self.launch_time;
        scenario.disruption_time = self.disruption_time;
        scenario.job_time = self.job_time;
        scenario.drifting_pools.clone_from(&self.drift);
        scenario.new_nodes.clone_from(&self.new_nodes);
        let (mut progress, mut shown) = (terminal::Progress::new(), -1);
        let simulation = planner.simulate(cluster, at, &scenario, move |now| {
            let percent = (now - at).num_seconds() * 100 / self.length.num_seconds().max(1);
            if percent != shown {
                shown = percent;
                progress.show(&format!("simulating {}: {percent}%", mortise::printable(name)));
            }
            ControlFlow::Continue(())
        })?;
        for Incident { plugin, what: text, .. } in &simulation.plugin_warnings {
            terminal::warning(&format!("plugin {plugin:?}: {text}"));
        }
        for Incident { plugin, at: time, what: failure, .. } in &simulation.failures {
            terminal::warning(&format!(
                "plugin {plugin:?}, first at {}: {failure}",
                time.format("%FT%TZ")
            ));
        }
        Ok(simulation)
    }
}
