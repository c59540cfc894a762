//! The flags that say which cluster, config and time a command is about.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use mortise::{Cluster, Config, Connection, Planner, Time};

use crate::{cache_folder, terminal};

const EXAMPLE_CLUSTER: &[u8] = include_bytes!("../../../assets/example/cluster.yaml");
const EXAMPLE_CONFIG: &str = include_str!("../../../assets/example/mortise.yaml");
const EXAMPLE_TIME: &str = "2027-03-10T12:00:00Z";

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A dump in YAML or JSON: a file, a folder, or - for standard input; may repeat [default: the live cluster]
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// Use the built-in example: a cluster, a config with plugins, and a time
    #[arg(long, conflicts_with = "files")]
    example: bool,

    /// The live cluster's kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "example"])]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["files", "example"])]
    context: Option<String>,

    /// The config; without it, no plugin is loaded
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The time to answer for, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Time>,
}

/// What a cluster is read for. Each asks a live one only for what it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Plan,
    Budgets,
    Timeline,
    Kubelets,
    Lint,
}

impl Arguments {
    /// Plugins load first: a mistake in the config should not wait for gigabytes of input, and
    /// they say which fields to keep of it.
    pub fn planner(&self) -> Result<Planner> {
        let config = match &self.config {
            Some(path) => Config::read(path)?,
            None if self.example => Config::parse("the example's config", EXAMPLE_CONFIG, ".")?,
            None => Config::default(),
        };
        Ok(Planner::new(&cache_folder().into_iter().fold(config, Config::with_cache))?)
    }

    pub fn time(&self) -> Result<Time> {
        Ok(match self.at {
            Some(at) => at,
            None if self.example => EXAMPLE_TIME.parse()?,
            None => chrono::Utc::now(),
        })
    }

    pub fn cluster(&self, planner: &Planner, reading: Reading) -> Result<Cluster> {
        let mut input = planner.input();
        if reading == Reading::Lint {
            input = input.for_lint();
        }
        if self.example {
            input = input.stream("the example's cluster", EXAMPLE_CLUSTER)?;
        } else if self.files.is_empty() {
            let mut connection = Connection::default();
            (connection.kubeconfig, connection.context) =
                (self.kubeconfig.clone(), self.context.clone());
            connection.only_machines = matches!(reading, Reading::Budgets | Reading::Kubelets);
            connection.node_classes =
                matches!(reading, Reading::Kubelets | Reading::Timeline | Reading::Lint);
            let mut progress = terminal::Progress::new();
            input = input.live(&connection, |resource, count| {
                progress.show(&format!("reading {resource}: {count}"))
            })?;
        }
        for path in &self.files {
            input = if path.as_os_str() == "-" {
                if std::io::stdin().is_terminal() {
                    terminal::warning("reading a dump from the terminal; end it with Ctrl-D");
                }
                input.stream("standard input", std::io::stdin().lock())?
            } else {
                input.path(path)?
            };
        }
        input.warnings().iter().for_each(|warning| terminal::warning(warning));
        let passed_over = input.without_objects().to_vec();
        let cluster = input.finish()?;
        if !passed_over.is_empty() {
            let (named, others) = passed_over.split_at(passed_over.len().min(5));
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            terminal::warning(&format!("found no Kubernetes object in {}{more}", named.join(", ")));
        }
        Ok(cluster)
    }
}

fn parse_time(text: &str) -> Result<Time, &'static str> {
    let time = chrono::DateTime::parse_from_rfc3339(text);
    time.map(|time| time.to_utc())
        .map_err(|_| "write a time with its zone, such as 2027-03-10T12:00:00Z")
}
