//! `mortise dump`.

use std::process::ExitCode;

use anyhow::Result;

use crate::cluster_args::{self, Reading};
use crate::terminal;

pub const EXAMPLES: &str = "\
Examples:
  mortise dump > dump.json
  mortise dump --config mortise.yaml > dump.json   # with facts and extra fields
  mortise dump -f kubectl.json > dump.json         # cuts down another dump";

pub fn run(cluster_args: &cluster_args::Arguments) -> Result<ExitCode> {
    let planner = cluster_args.planner()?;
    let dump = planner
        .dump(cluster_args.read(planner.input_for_dump(), Reading::Dump)?, cluster_args.time()?)?;
    dump.warnings().iter().for_each(|warning| terminal::warning(warning));
    terminal::print(&dump.to_string()).map(|()| ExitCode::SUCCESS)
}
