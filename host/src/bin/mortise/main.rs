//! The `mortise` command.

mod catalog;
mod cluster_args;
mod controller;
mod dump;
mod kubelet;
mod lint;
mod on_call;
mod output;
mod page;
mod plugin;
mod read_only;
mod schema;
mod simulate;
mod terminal;
mod test;
mod tooling;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use etcetera::BaseStrategy;

/// Karpenter's disruption rules, exactly, with sandboxed WebAssembly plugins on top
#[derive(Parser)]
#[command(
    name = "mortise",
    version,
    arg_required_else_help = true,
    after_help = "\
Examples:
  mortise plan --example               # needs no cluster
  mortise plan --config mortise.yaml   # kubectl's current cluster, read-only
  mortise explain ip-10-0-2-31 -f dump.json
  mortise cost                         # what is wasted, and what to fix first
  mortise simulate --drift general --for 3d
  mortise status                       # what the controller is doing
  mortise pause --why 'incident 4711'
  mortise plugin new my-policy"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Question(read_only::Question),
    /// Play the cluster forward, to see what a policy would do
    #[command(after_help = simulate::EXAMPLES)]
    Simulate(simulate::Arguments),
    /// Run scenarios against a whole config, as it will be deployed
    #[command(after_help = test::EXAMPLES)]
    Test(test::Arguments),
    /// Make a catalog of instance types and prices from what a cloud's tools print
    #[command(after_help = catalog::EXAMPLES)]
    Catalog(catalog::Arguments),
    /// Print all that the other commands read of a cluster, and nothing else, for their -f
    #[command(after_help = dump::EXAMPLES)]
    Dump(dump::Command),
    /// Show and write the kubelet's graceful-shutdown settings
    #[command(
        subcommand,
        after_help = "Examples:\n  mortise kubelet show --example\n  mortise kubelet render --help"
    )]
    Kubelet(kubelet::Command),
    #[command(flatten)]
    OnCall(on_call::Command),
    #[command(flatten)]
    Controller(controller::Command),
    /// Write, test, inspect and ship plugins
    #[command(after_help = plugin::EXAMPLES)]
    Plugin(plugin::Arguments),
    #[command(flatten)]
    Tooling(tooling::Command),
}

/// The exit status for an answer that comes with a failure, such as a plan made while a plugin failed.
const FAILED: u8 = 1;

/// The exit status for bad usage, input or config, as clap has it too.
const NO_ANSWER: u8 = 2;

fn main() -> ExitCode {
    mortise::compile_plugins_apart();
    let result = match Arguments::parse().command {
        Command::Question(question) => question.answer(),
        Command::OnCall(command) => command.run(),
        Command::Controller(command) => command.run(),
        Command::Simulate(arguments) => arguments.run(),
        Command::Test(arguments) => arguments.run(),
        Command::Catalog(arguments) => arguments.run(),
        Command::Dump(command) => command.run(),
        Command::Kubelet(command) => command.run(),
        Command::Tooling(command) => command.run(),
        Command::Plugin(arguments) => plugin::run(&arguments),
    };
    result.unwrap_or_else(|error| {
        // anyhow does not pass `{:#}` on to the error inside, and only that form shows a config's line.
        let outermost: &(dyn std::error::Error + 'static) = error.as_ref();
        match outermost.downcast_ref::<mortise::ConfigError>() {
            Some(config_error) => terminal::error(&format!("{config_error:#}")),
            None => terminal::error(&format!("{error:#}")),
        }
        ExitCode::from(NO_ANSWER)
    })
}

/// Returns where compiled and pulled plugins are kept. An empty `MORTISE_CACHE_DIR` keeps nothing.
fn cache_folder() -> Option<PathBuf> {
    match std::env::var_os("MORTISE_CACHE_DIR") {
        Some(folder) if folder.is_empty() => None,
        Some(folder) => Some(folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("mortise")),
    }
}
