//! `mortise test`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use mortise::Config;

use crate::cluster_args::with_cache;
use crate::output::{Format, Versioned};
use crate::{FAILED, terminal};

pub const EXAMPLES: &str = "\
Examples:
  mortise test policies/   # a folder with configs, policies and scenarios
  mortise test tests/ --config mortise.yaml --config policies/

Exit status: 0 if all pass, 1 if one fails, 2 if the config or a scenario cannot be read.";

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A file of scenarios, or a folder with some in it or below it
    #[arg(default_value = ".")]
    path: PathBuf,
    /// A config, manifests of policies, or a folder of them; may repeat [default: those in PATH]
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

impl Arguments {
    pub fn run(&self) -> Result<ExitCode> {
        ensure!(self.path.exists(), "there is no file or folder {}", self.path.display());
        let config = match &self.config[..] {
            [] => Config::read(&self.path)?,
            paths => Config::read_all(paths)?,
        };
        let report =
            mortise::authoring::test_config(&self.path, with_cache(config), terminal::warning)?;
        self.output.print(&Versioned::new(&report), &report)?;
        Ok(if report.has_passed() { ExitCode::SUCCESS } else { ExitCode::from(FAILED) })
    }
}
