//! The `-o` flag, and what goes to standard error beside a result.

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use mortise::Plan;
use mortise::plan::{LogLine, PluginOutcome, Warning};
use serde::Serialize;

use crate::{FAILED, terminal};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    /// The table, with nothing left out
    Wide,
    Json,
    Yaml,
}

impl Format {
    /// `for_people` gets the terminal's width, and `{:#}` to ask for colour.
    pub fn print(self, result: &impl Serialize, for_people: impl Display) -> Result<()> {
        let width = terminal::width().unwrap_or(0).min(u16::MAX.into());
        terminal::print(&match self {
            Self::Table | Self::Wide => format!("{for_people:#width$}"),
            Self::Json => mortise::report::to_json(result) + "\n",
            Self::Yaml => mortise::report::to_yaml(result),
        })
    }
}

/// For a result that does not state its version itself.
#[derive(Serialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    result: T,
}

impl<T> Versioned<T> {
    pub fn new(result: T) -> Self {
        Self { version: 1, result }
    }
}

/// Omissions are left out, as every command tells them once it has read the cluster.
pub fn warn_of(warnings: &[Warning]) {
    warnings
        .iter()
        .filter(|warning| !matches!(warning, Warning::Omission { .. }))
        .for_each(|warning| terminal::warning(&warning.to_string()));
}

/// Prints a plan's warnings and its plugins' logs, and returns the exit status that it calls for.
pub fn report_on_the_side(plan: &Plan, verbose: bool) -> ExitCode {
    warn_of(&plan.warnings);
    report_logs(&plan.plugins, verbose);
    if plan.is_degraded() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
}

pub fn report_logs(plugins: &[PluginOutcome], verbose: bool) {
    for plugin in plugins {
        let of_plugin = |text: &dyn Display| format!("plugin {:?}: {text}", plugin.name);
        for line in &plugin.usage.log {
            match line {
                LogLine::Warning(text) => terminal::warning(&of_plugin(text)),
                LogLine::Debug(text) if verbose => terminal::debug(&of_plugin(text)),
                _ => {}
            }
        }
        plugin.failure.iter().for_each(|failure| terminal::warning(&of_plugin(failure)));
    }
}
