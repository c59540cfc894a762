//! `mortise kubelet`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use mortise::Duration;
use mortise::kubelet::{KubeletVersion, PriorityGroup, SettingsFormat, Wanted};

use crate::cluster_args::{self, Reading};
use crate::output::{Format, Versioned};
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the priority groups in force, and where each value came from
    #[command(after_help = "\
Examples:
  mortise kubelet show   # every node class of the live cluster
  mortise kubelet show ip-10-0-2-31 --example
  mortise kubelet show -f nodeclass.yaml --kubelet-version 1.34")]
    Show {
        /// The name of a Node or a NodeClaim [default: all, and every node class]
        node: Option<String>,
        #[command(flatten)]
        cluster_args: cluster_args::Arguments,
        /// The version for AL2023's defaults [default: each node's own, or else every one]
        #[arg(long, value_name = "VERSION")]
        kubelet_version: Option<KubeletVersion>,
        /// The format of the result
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
    /// Write valid settings for the kubelet, nodeadm or Bottlerocket
    #[command(after_help = "\
Examples:
  mortise kubelet render --target bottlerocket --total 2m --critical 30s
  mortise kubelet render --target nodeadm --group 0=90s --group 1000=45s")]
    Render(Render),
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("times").args(["total", "group"]).required(true))]
pub struct Render {
    /// The program that reads the settings
    #[arg(long, value_enum, default_value_t)]
    target: Target,
    /// The time for all pods: shutdownGracePeriod
    #[arg(long, value_name = "DURATION", value_parser = mortise::time::parse_duration)]
    total: Option<Duration>,
    /// The part of it for critical pods: shutdownGracePeriodCriticalPods
    #[arg(long, value_name = "DURATION", value_parser = mortise::time::parse_duration, default_value = "0s")]
    critical: Duration,
    /// The time for pods from a priority up, in place of the two periods; may repeat
    #[arg(long, value_name = "PRIORITY=DURATION", value_parser = parse_group, value_delimiter = ',', allow_hyphen_values = true, conflicts_with_all = ["total", "critical"])]
    group: Vec<PriorityGroup>,
    /// json and yaml describe the settings; the default prints them
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Target {
    /// The kubelet's own configuration file
    #[default]
    Kubelet,
    /// The user data of AL2023
    Nodeadm,
    /// The user data of Bottlerocket
    Bottlerocket,
}

impl Target {
    fn format(self) -> SettingsFormat {
        match self {
            Self::Kubelet => SettingsFormat::Kubelet,
            Self::Nodeadm => SettingsFormat::Nodeadm,
            Self::Bottlerocket => SettingsFormat::Bottlerocket,
        }
    }
}

impl Command {
    pub fn run(&self) -> Result<ExitCode> {
        match self {
            Self::Show { node, cluster_args, kubelet_version, output } => {
                let planner = cluster_args.planner()?;
                let (cluster, _) = cluster_args.cluster(&planner, Reading::Kubelets)?;
                let kubelets = planner.kubelets(&cluster, node.as_deref(), *kubelet_version)?;
                ensure!(
                    !kubelets.groups.is_empty(),
                    "the input has no node, EC2NodeClass or file of kubelet settings"
                );
                output.print(&kubelets, &kubelets)?;
            }
            Self::Render(Render { target, total, critical, group, output }) => {
                let wanted = match *total {
                    Some(total) => Wanted::Periods { total, critical: *critical },
                    None => Wanted::Groups(group.clone()),
                };
                let rendered = wanted.render(target.format())?;
                terminal::warnings(&rendered.warnings);
                output.print(&Versioned::new(&rendered), format_args!("{}", rendered.text))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_group(text: &str) -> Result<PriorityGroup> {
    let (priority, time) =
        text.split_once('=').context("write a priority and a duration, such as 1000=45s")?;
    let priority = match priority {
        "system-cluster-critical" => 2_000_000_000,
        "system-node-critical" => 2_000_001_000,
        number => number.parse().with_context(|| {
            format!("{number:?} is neither a 32-bit priority nor one of the two system classes")
        })?,
    };
    let time = mortise::time::parse_duration(time)?;
    ensure!(time.subsec_nanos() == 0, "the kubelet takes whole seconds here");
    Ok(PriorityGroup::new(priority, time.num_seconds()))
}
