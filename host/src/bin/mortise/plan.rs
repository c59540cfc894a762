//! `mortise plan`.

use std::process::ExitCode;

use anyhow::Result;
use mortise::{LogLine, Plan};

use crate::{FAILED, scene, terminal};

pub const EXAMPLES: &str = "\
Examples:
  mortise plan --example
  kubectl get nodepools,nodeclaims,nodes,pods,pdb,events -A -o json | mortise plan -f -
  mortise plan -f dump.yaml --config mortise.yaml --at 2027-03-10T12:00:00Z -o json

Exit status: 0 for a plan, 1 for a plan made while an enforced plugin failed, 2 for no plan.";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scene: scene::Arguments,

    /// The format; wide lists every node
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    /// Also show the plugins' debug logs
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Wide,
    Json,
    Yaml,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let scene = arguments.scene.load()?;
    let plan = scene.planner.plan(&scene.cluster, scene.at)?;
    report_on_the_side(&plan, arguments.verbose);
    terminal::print(&match arguments.output {
        Format::Table | Format::Wide => {
            let table = plan.table().wide(arguments.output == Format::Wide);
            table.width(terminal::width()).colour(true).to_string()
        }
        Format::Json => plan.to_json() + "\n",
        Format::Yaml => plan.to_yaml(),
    })?;
    Ok(if plan.is_degraded() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
}

fn report_on_the_side(plan: &Plan, verbose: bool) {
    for warning in &plan.warnings {
        terminal::warning(&warning.to_string());
    }
    for plugin in &plan.plugins {
        for line in &plugin.usage.log {
            match line {
                LogLine::Warning(text) => {
                    terminal::warning(&format!("plugin {:?}: {text}", plugin.name))
                }
                LogLine::Debug(text) if verbose => {
                    terminal::debug(&format!("plugin {:?}: {text}", plugin.name))
                }
                _ => {}
            }
        }
        if let Some(failure) = &plugin.failure {
            terminal::warning(&format!("plugin {:?}: {failure}", plugin.name));
        }
    }
}
