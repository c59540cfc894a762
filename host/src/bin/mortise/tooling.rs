//! What shells and editors need: completions and JSON Schemas.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, ValueHint};

use crate::schema::Document;
use crate::{Arguments, terminal};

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
    /// Print the JSON Schema of the config, of a plugin's test, or of a command's -o json
    #[command(after_help = "\
Examples:
  mortise schema config > mortise.schema.json
  mortise schema plan > plan.schema.json")]
    Schema {
        /// The file, or the command whose output to describe
        document: Document,
    },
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
            Self::Schema { document } => document.schema_as_json()? + "\n",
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
