//! The flags that say which cluster, config and time a command is about.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use mortise::input::{Connection, Progress};
use mortise::karpenter::Version;
use mortise::{Cluster, Config, Input, Planner, Time, example, printable};

use crate::{cache_folder, terminal};

/// YAML that is larger than this takes over a second to read.
const SLOW_YAML_BYTES: u64 = 30_000_000;

/// Up to this age, a dump is taken to show the cluster as it is now.
const FRESH_DUMP: chrono::TimeDelta = chrono::TimeDelta::minutes(10);

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A dump in YAML or JSON: a file, a folder, or - for standard input; may repeat [default: the live cluster]
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with_all = LIVE)]
    pub files: Vec<PathBuf>,

    /// Use the built-in example: a cluster, a config with plugins, and a time. --config and --at replace the last two
    #[arg(long, conflicts_with = "files", conflicts_with_all = LIVE)]
    example: bool,

    #[command(flatten)]
    pub live: Live,

    /// A config, manifests of policies, or a folder of them; may repeat. Without it, no plugin is loaded
    #[arg(long, value_name = "PATH")]
    pub config: Vec<PathBuf>,

    /// Use the config that the live cluster's controller runs with, and its facts and plugins
    #[arg(long, conflicts_with_all = ["config", "files", "example"])]
    pub controller_config: bool,

    /// Instance types and prices, as `mortise catalog` makes them [default: the config's, the dump's, or on AWS Karpenter's own]
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,

    /// The release whose rules to follow, such as 1.8 or 1.8.2 [default: the config's, or that of Karpenter's Pod]
    #[arg(long, value_name = "VERSION")]
    pub karpenter_version: Option<Version>,

    /// The time to answer for, in RFC 3339 and in a year from 1971 to 2090 [default: now, by a live cluster's own clock]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub at: Option<Time>,
}

const LIVE: [&str; 3] = ["kubeconfig", "context", "namespace"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Live {
    /// The live cluster's kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The controller's namespace, which has its Lease and its history. It never filters objects [default: the one that the Gate names, or else all are searched]
    #[arg(short, long, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,
}

impl Live {
    pub fn connection(&self) -> Connection {
        let mut connection = Connection::default();
        connection.kubeconfig.clone_from(&self.kubeconfig);
        connection.context.clone_from(&self.context);
        connection.namespace.clone_from(&self.namespace);
        connection
    }
}

/// What a cluster is read for. That decides which objects a live cluster is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Plan,
    Explanation,
    Pods,
    Budgets,
    Timeline,
    Kubelets,
    Lint,
    Dump,
    History,
}

impl Arguments {
    /// Loads the config and its plugins. Do this before reading the cluster: a mistake in the config
    /// should not wait for gigabytes of input, and the plugins say which fields to keep of it.
    pub fn planner(&self) -> Result<Planner> {
        if self.controller_config {
            let planner = mortise::controller::controller_config(
                &self.live.connection(),
                cache_folder(),
                false,
            )?;
            return self.with_flags(planner.unwrap_or_default());
        }
        let config = if self.example && self.config.is_empty() {
            Config::parse("the example's config", example::CONFIG, ".")?
        } else {
            Config::read_all(&self.config)?
        };
        self.load(config)
    }

    pub fn load(&self, config: Config) -> Result<Planner> {
        self.with_flags(Planner::new(&with_cache(config))?)
    }

    fn with_flags(&self, mut planner: Planner) -> Result<Planner> {
        if let Some(path) = &self.catalog {
            planner = planner.catalog(path)?;
        }
        if let Some(version) = self.karpenter_version {
            planner = planner.karpenter_version(version);
        }
        Ok(planner)
    }

    /// Returns what a report calls the config, or `None` if there is no config.
    pub fn config_name(&self) -> Option<String> {
        match &self.config[..] {
            [] if self.example => Some("the example".into()),
            [] if self.controller_config => Some("the controller's config".into()),
            [] => None,
            paths => Some(name_of(paths)),
        }
    }

    /// Loads the config that `--against` names, and returns it with what a report calls it.
    pub fn other_planner(
        &self,
        against: &[PathBuf],
        own: &Planner,
    ) -> Result<Option<(String, Planner)>> {
        Ok(match against {
            [] => None,
            [word] if word.as_os_str() == "none" => Some((NO_CONFIG.into(), own.karpenter_alone())),
            paths => Some((name_of(paths), self.load(Config::read_all(paths)?)?)),
        })
    }

    pub fn is_live(&self) -> bool {
        !self.example && self.files.is_empty()
    }

    /// Returns the time to answer for. `read_at` is the API server's time, for a live cluster.
    pub fn time(&self, read_at: Option<Time>) -> Result<Time> {
        Ok(match self.at {
            Some(at) => at,
            None if self.example => example::TIME.parse()?,
            None => read_at.unwrap_or_else(chrono::Utc::now),
        })
    }

    /// Reads the cluster, and returns it with the time to answer for.
    pub fn cluster(&self, planner: &Planner, reading: Reading) -> Result<(Cluster, Time)> {
        self.cluster_for(&[planner], reading)
    }

    /// Reads the cluster once, with all that any of the planners needs.
    pub fn cluster_for(&self, planners: &[&Planner], reading: Reading) -> Result<(Cluster, Time)> {
        let cluster = self.read(Planner::input_for_all(planners), reading)?.finish()?;
        let at = self.time(cluster.read_at())?;
        terminal::warnings(cluster.omissions());
        if let Some(made) = cluster.dumped_at()
            && self.at.is_none()
            && matches!(
                reading,
                Reading::Plan | Reading::Explanation | Reading::Pods | Reading::Timeline
            )
            && (at - made).abs() > FRESH_DUMP
        {
            let made = made.to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
            terminal::note(&format!(
                "the dump is from {made}, and this answer is for now; to see it as it was then, add --at {made}"
            ));
        }
        Ok((cluster, at))
    }

    pub fn read(&self, input: Input, reading: Reading) -> Result<Input> {
        let mut input = input.on_progress(show_reading());
        if reading == Reading::Lint {
            input = input.for_lint();
        }
        if self.example {
            input = input.stream("the example's cluster", example::CLUSTER.as_bytes())?;
        } else if self.files.is_empty() {
            let mut connection = self.live.connection();
            connection.without_history = !matches!(
                reading,
                Reading::Plan
                    | Reading::Explanation
                    | Reading::Pods
                    | Reading::Dump
                    | Reading::History
            );
            connection.without_facts = connection.without_history;
            connection.without_prices = connection.without_history;
            connection.only_machines =
                matches!(reading, Reading::Budgets | Reading::Kubelets | Reading::History);
            connection.node_classes = matches!(
                reading,
                Reading::Kubelets | Reading::Timeline | Reading::Lint | Reading::Dump
            );
            let mut progress = terminal::Progress::new();
            input = input
                .live(&connection, |resource, count| {
                    progress.show(&format!("reading {resource}: {count}"))
                })
                .map_err(|error| {
                    anyhow!("{error}\nwithout a cluster, name a dump with -f, or try --example")
                })?;
            if matches!(reading, Reading::History | Reading::Pods) {
                match mortise::controller::observed_history(&connection) {
                    Ok(Some(history)) => {
                        input = input.stream("the observing controller's history", &history[..])?
                    }
                    Ok(None) => {}
                    Err(error) => terminal::warning(&format!(
                        "the history that the observing controller keeps in memory is left out: {error:#}"
                    )),
                }
            }
        }
        for path in &self.files {
            input = match standard_input(path) {
                Some((name, stream)) => input.stream(name, stream)?,
                None => input.path(path)?,
            };
        }
        // Replacing the callback drops it, which clears its line of progress.
        Ok(input.on_progress(|_| ()))
    }
}

pub const NO_CONFIG: &str = "Karpenter alone";

fn name_of(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(" + ")
}

/// Lets the config keep compiled and pulled plugins in the user's cache.
pub fn with_cache(config: Config) -> Config {
    match cache_folder() {
        Some(folder) => config.with_cache(folder),
        None => config,
    }
}

/// Returns standard input and its name for messages, if the path is `-`.
pub fn standard_input(path: &Path) -> Option<(&'static str, impl Read)> {
    if path.as_os_str() != "-" {
        return None;
    }
    let stream = std::io::stdin();
    if stream.is_terminal() {
        terminal::warning("reading a dump from the terminal; end it with Ctrl-D");
    }
    Some(("standard input", stream.lock()))
}

/// Returns a callback that shows how far the reading of each file has got.
pub fn show_reading() -> impl FnMut(Progress<'_>) {
    let (mut line, mut has_hinted) = (terminal::Progress::new(), false);
    move |Progress { name, bytes, is_yaml, .. }| {
        if is_yaml && bytes > SLOW_YAML_BYTES && !has_hinted {
            has_hinted = true;
            line.clear();
            terminal::note(
                "YAML is slow to read; a dump made with -o json is about ten times as fast",
            );
        }
        let file = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
        line.show(&format!("reading {:.50}: {} MB", printable(&file), bytes / 1_000_000));
    }
}

pub fn parse_time(text: &str) -> Result<Time, &'static str> {
    let time = chrono::DateTime::parse_from_rfc3339(text);
    time.map(|time| time.to_utc())
        .map_err(|_| "write a time with its zone, such as 2027-03-10T12:00:00Z")
}

fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty()
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if is_valid {
        Ok(text.into())
    } else {
        Err("a namespace has only lower-case letters, digits and -")
    }
}
