//! What shells and editors need: completions and JSON Schemas.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, ValueHint};
use mortise::authoring::PluginCommands;

use crate::{Arguments, cache_folder, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(mortise completions bash)
  mortise completions zsh > \"${fpath[1]}/_mortise\"
  mortise completions fish > ~/.config/fish/completions/mortise.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of the config, the plan or a plugin's test
    #[command(after_help = "\
Examples:
  mortise schema config > mortise.schema.json
  mortise schema plan > plan.schema.json")]
    Schema {
        /// Which one
        document: Document,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Document {
    /// The file of --config, with the settings of the bundled plugins
    Config,
    /// The output of `plan -o json`
    Plan,
    /// A test of `mortise plugin test`
    Scenario,
}

impl Command {
    pub fn run(&self) -> Result<ExitCode> {
        let text = match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    *shell,
                    &mut without_files(Arguments::command()),
                    "mortise",
                    &mut script,
                );
                String::from_utf8(script)?
            }
            Self::Schema { document: Document::Config } => {
                mortise::report::to_json(&mortise::authoring::config_schema(&PluginCommands::new(
                    cache_folder(),
                    terminal::warning,
                ))?) + "\n"
            }
            Self::Schema { document: Document::Scenario } => {
                mortise::report::to_json(&mortise::authoring::scenario_schema()?) + "\n"
            }
            Self::Schema { document: Document::Plan } => {
                include_str!("../../../assets/schemas/plan.json").into()
            }
        };
        terminal::print(&text).map(|()| ExitCode::SUCCESS)
    }
}

/// Shells offer files for any value, unless they are told that it is no path.
fn without_files(command: clap::Command) -> clap::Command {
    let is_text = |flag: &clap::Arg| {
        let is_named = flag.get_value_names().is_some_and(|names| names != ["PLUGIN"]);
        is_named
            && flag.get_action().takes_values()
            && !flag.is_positional()
            && flag.get_value_hint() == ValueHint::Unknown
    };
    command
        .mut_args(|flag| if is_text(&flag) { flag.value_hint(ValueHint::Other) } else { flag })
        .mut_subcommands(without_files)
}
