//! `mortise run`, `release` and `manifests`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use mortise::controller::on_call::Aftermath;
use mortise::controller::{self, ConfigSource, ReleaseOptions, RunOptions, Write};
use mortise::printable;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster_args::{self, Reading};
use crate::output::{Format, Versioned, report_on_the_side};
use crate::{cache_folder, terminal};

#[derive(clap::Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    /// Make Karpenter follow the plugins, as a controller. It only observes without --enforce
    #[command(after_help = "\
Examples:
  mortise run --config mortise.yaml   # logs what it would write
  mortise run --config mortise.yaml --enforce -n mortise
  mortise run --example               # the first writes for a dump, once")]
    #[command(mut_arg("namespace", |namespace| namespace.help(
        "The namespace of the Lease and the history [default: the pod's, or the context's]"
    )))]
    Run {
        #[command(flatten)]
        cluster_args: cluster_args::Arguments,
        /// The format of the writes for a dump
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
        /// The format of the log, which goes to standard error
        #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
        log_format: LogFormat,
        /// Only check the flags, and load the config with its plugins. It needs no cluster
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        options: RunOptions,
    },
    /// Open the gate, and take back every hold, mark, pause and request of mortise's
    #[command(
        after_help = "Examples:\n  mortise release --dry-run\n  mortise release -n mortise --rate 1"
    )]
    Release {
        #[command(flatten)]
        live: cluster_args::Live,
        /// The format of the result
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
        #[command(flatten)]
        options: ReleaseOptions,
    },
    /// Print the CRDs and the admission policies, for a cluster that does not get them from the chart
    #[command(after_help = "Examples:\n  mortise manifests | kubectl apply -f -")]
    Manifests,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Json,
    Text,
}

/// The writes that were made, or would be made.
#[derive(Serialize, JsonSchema)]
pub struct Writes<'a> {
    /// The writes, in their order.
    writes: &'a [Write],
    /// What Karpenter would do next. Only `release --dry-run` has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    then: Option<Aftermath>,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run { cluster_args, .. } if cluster_args.controller_config => {
                bail!(
                    "a controller needs a config of its own, so use --config and not --controller-config"
                )
            }
            Self::Run { cluster_args, check: true, .. } => {
                cluster_args.planner()?;
                terminal::print("The flags are valid, and the config loads.\n")?;
            }
            Self::Run { cluster_args, output, options, .. } if !cluster_args.is_live() => {
                ensure!(
                    !options.enforce,
                    "--enforce needs a live cluster, so leave out -f and --example"
                );
                let planner = cluster_args.planner()?;
                let (cluster, at) = cluster_args.cluster(&planner, Reading::Plan)?;
                let (plan, writes, warnings) =
                    controller::preview(&planner, &cluster, at, &options)?;
                let status = report_on_the_side(&plan, false);
                terminal::warnings(&warnings);
                let lines: String = writes.iter().map(line).collect();
                output.print(
                    &Versioned::new(Writes { writes: &writes, then: None }),
                    format_args!("{lines}{}", summary(&writes)),
                )?;
                return Ok(status);
            }
            Self::Run { cluster_args, log_format, options, .. } => {
                ensure!(
                    cluster_args.at.is_none(),
                    "--at needs a dump; a controller follows the real clock"
                );
                log_format.start();
                let config = ConfigSource {
                    paths: cluster_args.config.clone(),
                    catalog: cluster_args.catalog.clone(),
                    cache: cache_folder(),
                    karpenter_version: cluster_args.karpenter_version,
                };
                if !controller::run(options, &cluster_args.live.connection(), config, told_to_stop)?
                {
                    return Ok(ExitCode::FAILURE);
                }
            }
            Self::Manifests => terminal::print(&format!(
                "{}---\n{}",
                controller::MANIFESTS,
                controller::policy_manifests()
            ))?,
            Self::Release { live, output, options } => {
                let mut writes = Vec::new();
                let made = |write: &Write| {
                    if output.is_for_people() {
                        // A closed pipe is no reason to stop halfway.
                        let _ = terminal::print(&line(write));
                    }
                    writes.push(write.clone());
                };
                controller::release(&options, &live.connection(), made, terminal::warning)?;
                let kept = if options.keep_pauses { ", but for pauses" } else { "" };
                let summary = match writes.len() {
                    count if count > 0 && !options.dry_run => format!(
                        "Writes made: {count}. The gate is open, and nothing of mortise's is left on any node or pool{kept}.\n"
                    ),
                    _ => summary(&writes),
                };
                let mut then = None;
                if options.dry_run && !writes.is_empty() {
                    match Aftermath::of(&live.connection(), &writes) {
                        Ok(aftermath) => then = Some(aftermath),
                        Err(error) => terminal::warning(&format!(
                            "which nodes would then go cannot be told: {error:#}"
                        )),
                    }
                }
                let text = summary + &then.as_ref().map(Aftermath::to_string).unwrap_or_default();
                output.print(&Versioned::new(Writes { writes: &writes, then }), text.as_str())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn line(write: &Write) -> String {
    format!("{}\n", printable(&write.to_string()))
}

/// Sums up writes that were not made.
pub fn summary(writes: &[Write]) -> String {
    match writes.len() {
        0 => "There is nothing to write.\n".into(),
        count => format!("Writes that would be made: {count}. Nothing was written.\n"),
    }
}

impl LogFormat {
    fn start(self) {
        use tracing_subscriber::prelude::*;
        // The libraries' own log lines would repeat mortise's, on every retry.
        let ours =
            tracing_subscriber::filter::Targets::new().with_target("mortise", tracing::Level::INFO);
        let layer =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        match self {
            Self::Json => tracing_subscriber::registry()
                .with(ours)
                .with(layer.json().flatten_event(true))
                .init(),
            Self::Text => tracing_subscriber::registry().with(ours).with(layer).init(),
        }
    }
}

async fn told_to_stop() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        };
    }
    let _ = tokio::signal::ctrl_c().await;
}
