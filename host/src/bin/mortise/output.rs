//! The `-o` flag, and what goes to standard error beside a result.

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use mortise::Plan;
use mortise::plan::{LogLine, PluginOutcome, Warning};
use mortise_engine::report::FormatVersion;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{FAILED, terminal};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Text for people
    #[default]
    Table,
    /// The text with nothing left out, such as every node and what each plugin used
    Wide,
    /// JSON, whose keys `mortise schema` describes
    Json,
    /// The same as YAML
    Yaml,
}

impl Format {
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Wide)
    }

    /// Prints `result` as JSON or YAML, or else `for_people` in colour and at the terminal's width.
    pub fn print(self, result: &impl Serialize, for_people: impl Display) -> Result<()> {
        let width = terminal::width().unwrap_or(0).min(u16::MAX.into());
        terminal::print(&match self {
            Self::Table | Self::Wide => format!("{for_people:#width$}"),
            Self::Json => mortise_engine::text::to_json(result) + "\n",
            Self::Yaml => mortise_engine::text::to_yaml(result),
        })
    }
}

// This adds `version` to a result that lacks it. A doc comment here would be in every schema.
#[derive(Serialize, JsonSchema)]
pub struct Versioned<T> {
    version: FormatVersion,
    #[serde(flatten)]
    result: T,
}

impl<T> Versioned<T> {
    pub fn new(result: T) -> Self {
        Self { version: FormatVersion, result }
    }
}

/// Prints the warnings, except the omissions, which every command prints once it has read the cluster.
pub fn warn_of<'a>(warnings: impl IntoIterator<Item = &'a Warning>) {
    for warning in warnings {
        if !matches!(warning, Warning::Omission { .. }) {
            terminal::warning(&warning.to_string());
        }
    }
}

/// Prints a plan's warnings and its plugins' logs, and returns the exit status that it calls for.
pub fn report_on_the_side(plan: &Plan, verbose: bool) -> ExitCode {
    warn_of(&plan.warnings);
    report_logs(&plan.plugins, verbose);
    if plan.is_degraded() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
}

/// Prints the plugins' warnings and failures, and with `verbose` their debug lines too.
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
        if let Some(failure) = &plugin.failure {
            terminal::warning(&of_plugin(failure));
        }
    }
}
