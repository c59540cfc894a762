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
pub struct Arguments {
    #[command(flatten)]
    pub cluster_args: cluster_args::Arguments,

    /// Also keep the values of these annotations; a key may end in * [default: those that the rules or the config's plugins read]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    pub keep_annotations: Vec<String>,
}

impl Arguments {
    /// With the time that it is for.
    pub fn dump(&self, planner: Planner) -> Result<(Dump, Time)> {
        let planner = planner.keep_annotations(&self.keep_annotations);
        let input = self.cluster_args.read(planner.input_for_dump(), Reading::Dump)?;
        let at = self.cluster_args.time(input.read_at())?;
        let dump = planner.dump(input, at)?;
        dump.warnings().iter().for_each(|warning| terminal::warning(warning));
        Ok((dump, at))
    }
}

pub fn run(arguments: &Arguments, with_all_facts: bool) -> Result<ExitCode> {
    let planner = arguments.cluster_args.planner()?;
    let (dump, _) =
        arguments.dump(if with_all_facts { planner.with_all_facts() } else { planner })?;
    terminal::print(&dump.to_string()).map(|()| ExitCode::SUCCESS)
}
