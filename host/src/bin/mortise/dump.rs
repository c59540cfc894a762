//! `mortise dump`.

use std::process::ExitCode;

use anyhow::Result;
use mortise::input::Dump;
use mortise::{Planner, Time};

use crate::cluster_args::{self, Reading};
use crate::terminal;

pub const EXAMPLES: &str = "\
Examples:
  mortise dump > dump.json
  mortise dump --config mortise.yaml > dump.json   # with what its plugins read
  mortise dump -f kubectl.json > dump.json         # cuts down another dump";

#[derive(clap::Args)]
#[group(skip)]
pub struct Command {
    #[command(flatten)]
    arguments: Arguments,

    /// Also freeze the config's facts that no plugin is granted
    #[arg(long)]
    all_facts: bool,
}

// `plugin record` takes these flags too.
#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    pub cluster_args: cluster_args::Arguments,

    /// Also keep the values of these annotations; a key may end in * [default: those that the rules or the config's plugins read]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    pub keep_annotations: Vec<String>,
}

impl Arguments {
    /// Returns the dump, and the time that it is for.
    pub fn dump(&self, planner: Planner) -> Result<(Dump, Time)> {
        let planner = planner.keep_annotations(&self.keep_annotations);
        let input = self.cluster_args.read(planner.input_for_dump(), Reading::Dump)?;
        let at = self.cluster_args.time(input.read_at())?;
        let dump = planner.dump(input, at)?;
        terminal::warnings(dump.warnings());
        Ok((dump, at))
    }
}

impl Command {
    pub fn run(&self) -> Result<ExitCode> {
        let mut planner = self.arguments.cluster_args.planner()?;
        if self.all_facts {
            planner = planner.with_all_facts();
        }
        let (dump, _) = self.arguments.dump(planner)?;
        terminal::print(&dump.to_string())?;
        Ok(ExitCode::SUCCESS)
    }
}
