//! `mortise plugin`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use mortise::authoring::Subject;
use mortise::authoring::{self, Language, PLUGIN_FILE, PluginCommands, Shipment, Size};
use mortise::{Config, printable};
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster_args::with_cache;
use crate::output::{Format, Versioned};
use crate::{FAILED, cache_folder, terminal};

pub const EXAMPLES: &str = "\
Examples:
  mortise plugin new my-policy --lang rust
  mortise plugin test my-policy
  mortise plugin push my-policy oci://registry.example.com/policies/my-policy:v1
  mortise plugin inspect builtin:calendar";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// The format of the result
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the bundled plugins
    #[command(after_help = "Examples:\n  mortise plugin list\n  mortise plugin list -o json")]
    List,
    /// Write a working policy, with a test and a README, into a new folder
    #[command(
        after_help = "Examples:\n  mortise plugin new my-policy\n  mortise plugin new my-policy --lang go"
    )]
    New {
        /// The policy's folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The language to write it in
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
    },
    /// Compile a policy into DIR/plugin.wasm
    #[command(after_help = "Examples:\n  mortise plugin build my-policy")]
    Build {
        /// The policy's folder
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Run the scenarios in DIR/tests, after a build if the sources have changed
    #[command(
        after_help = "Examples:\n  mortise plugin test my-policy\n  mortise plugin test my-policy --nodes 5000\n  mortise plugin test my-scenarios --plugin builtin:calendar"
    )]
    Test {
        /// The policy's folder
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        /// Test this file, builtin:NAME or oci:// reference in place of DIR/plugin.wasm
        #[arg(long)]
        plugin: Option<String>,
        /// Also grow the scenario that takes the most fuel to this many nodes, and show what it takes then
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=20_000))]
        nodes: Option<u32>,
        /// The pods on those nodes [default: 30 for each]
        #[arg(long, value_name = "N", requires = "nodes", value_parser = clap::value_parser!(u32).range(..=600_000))]
        pods: Option<u32>,
    },
    /// Print nodes of a real cluster as a scenario, with today's answers as its expectations
    #[command(
        after_help = "Examples:\n  mortise plugin record NODE -f dump.json --config mortise.yaml > tests/a.yaml"
    )]
    Record {
        /// The names of Nodes or NodeClaims
        #[arg(value_name = "NODE", required = true)]
        nodes: Vec<String>,
        /// Record for this plugin alone, with its settings, for `plugin test` [default: the config's only plugin]
        #[arg(long, value_name = "NAME")]
        plugin: Option<String>,
        /// Record for the whole config, for `mortise test` [default where it has several plugins]
        #[arg(long, conflicts_with = "plugin")]
        whole_config: bool,
        #[command(flatten)]
        arguments: Box<crate::dump::Arguments>,
    },
    /// Replace the SDK and the interface in DIR with this release's, and leave your code alone
    #[command(after_help = "Examples:\n  mortise plugin upgrade my-policy")]
    Upgrade {
        /// The policy's folder
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Show a plugin's hooks, reasons, settings, fields, interface version and digest
    #[command(
        after_help = "Examples:\n  mortise plugin inspect my-policy\n  mortise plugin inspect builtin:max-age --settings '{age: 7d}'"
    )]
    Inspect {
        /// A file, a plugin's folder, builtin:NAME or an oci:// reference
        #[arg(default_value = PLUGIN_FILE)]
        plugin: String,
        /// The settings to try it with, in YAML or JSON [default: its own example]
        #[arg(long)]
        settings: Option<String>,
    },
    /// Upload a plugin to an OCI registry, with Docker's credentials
    #[command(
        after_help = "Examples:\n  mortise plugin push my-policy oci://registry.example.com/policies/my-policy:v1"
    )]
    Push {
        /// A file, or a plugin's folder, which is built first if its sources have changed
        plugin: String,
        /// oci://HOST/REPOSITORY:TAG
        reference: String,
        /// Move the tag if it already names another plugin
        #[arg(long)]
        force: bool,
    },
    /// Download a plugin into the cache, from where it also works offline
    #[command(
        after_help = "Examples:\n  mortise plugin pull oci://registry.example.com/policies/my-policy:v1"
    )]
    Pull {
        /// oci://HOST/REPOSITORY, with a :TAG (latest by default) or @sha256:DIGEST
        reference: String,
        /// Also write it to this file
        file: Option<PathBuf>,
    },
}

/// The policy that was written.
#[derive(Serialize, JsonSchema)]
pub struct NewPolicy {
    /// Its folder.
    folder: String,
}

/// The nodes that were recorded.
#[derive(Serialize, JsonSchema)]
pub struct RecordedScenario<'a> {
    /// The scenario, as YAML.
    scenario: &'a str,
}

/// The result of an upgrade of a policy's SDK and interface.
#[derive(Serialize, JsonSchema)]
pub struct UpgradedFiles<'a> {
    /// What was written. Empty if all was up to date.
    changed: &'a [String],
}

pub fn run(Arguments { command, output }: &Arguments) -> Result<ExitCode> {
    let authoring = PluginCommands::new(cache_folder(), terminal::warning);
    match command {
        Command::List => output.show(&authoring.list()?)?,
        Command::New { folder, lang } => {
            authoring::scaffold(folder, *lang)?;
            let folder = folder.display().to_string();
            let is_one_word = folder.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
            let quoted = if is_one_word {
                folder.clone()
            } else {
                format!("'{}'", folder.replace('\'', r"'\''"))
            };
            let next =
                format!("  cd {}\n  {}\n  mortise plugin test", printable(&quoted), lang.setup());
            output.say(
                &NewPolicy { folder },
                &format!("Wrote a policy and its test. Next:\n{next}\n"),
            )?;
        }
        Command::Build { folder } => {
            let path = authoring::build(folder)?.display().to_string();
            let profile = authoring.inspect(&path, None)?;
            output.say(
                &profile,
                &format!("Built {}: {}\n", printable(&path), printable(&profile.brief())),
            )?;
        }
        Command::Record { nodes, plugin, whole_config, arguments } => {
            let cluster_args = &arguments.cluster_args;
            anyhow::ensure!(
                !cluster_args.config.is_empty(),
                "name the config that has the plugin, with --config"
            );
            let config = with_cache(Config::read_all(&cluster_args.config)?);
            let subject = if *whole_config {
                Subject::WholeConfig
            } else {
                plugin.as_deref().map_or(Subject::Default, Subject::Plugin)
            };
            let (dump, at) = arguments.dump(cluster_args.load(config.clone())?)?;
            let kept = &arguments.keep_annotations;
            let recording = authoring::record(&config, subject, &dump, nodes, kept, at)?;
            terminal::warnings(&recording.warnings);
            output.say(&RecordedScenario { scenario: &recording.text }, &recording.text)?;
        }
        Command::Upgrade { folder } => {
            let changed = authoring::upgrade(folder)?;
            let text = match &changed[..] {
                [] => "The SDK and the interface are those of this release already.\n".into(),
                _ => format!("Wrote {}. Run `mortise plugin test` next.\n", changed.join(", ")),
            };
            output.say(&UpgradedFiles { changed: &changed }, &text)?;
        }
        Command::Test { folder, plugin, nodes, pods } => {
            let size = nodes.map(|nodes| Size { nodes, pods: pods.unwrap_or(30 * nodes) });
            let plugin = match plugin {
                Some(plugin) => plugin.clone(),
                None => fresh_build(folder)?,
            };
            let report = authoring.test(folder, &plugin, size)?;
            output.show(&report)?;
            if !report.has_passed() {
                return Ok(ExitCode::from(FAILED));
            }
        }
        Command::Inspect { plugin, settings } => {
            output.show(&authoring.inspect(plugin, settings.as_deref())?)?
        }
        Command::Push { plugin, reference, force } => {
            let folder = Path::new(plugin);
            let plugin =
                if authoring::needs_build(folder) { fresh_build(folder)? } else { plugin.clone() };
            output.shipped(&authoring.push(&plugin, reference, *force)?)?;
        }
        Command::Pull { reference, file } => {
            output.shipped(&authoring.pull(reference, file.as_deref())?)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Builds the policy if its sources have changed, and returns the path of its component.
fn fresh_build(folder: &Path) -> Result<String> {
    let path = if authoring::needs_build(folder) {
        authoring::build(folder)?
    } else {
        folder.join(PLUGIN_FILE)
    };
    Ok(path.display().to_string())
}

impl Format {
    fn show(self, result: &(impl Serialize + Display)) -> Result<()> {
        self.print(&Versioned::new(result), result)
    }

    /// Prints the reference alone, so that a script can put it in a config.
    fn shipped(self, shipment: &Shipment) -> Result<()> {
        if self.is_for_people() {
            terminal::note(&format!("its entry for a config's plugins is: {}", shipment.entry));
        }
        self.say(shipment, &format!("{}\n", shipment.reference))
    }

    fn say(self, result: &impl Serialize, for_people: &str) -> Result<()> {
        self.print(&Versioned::new(result), format_args!("{for_people}"))
    }
}
