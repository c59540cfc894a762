//! The commands that answer a question about a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use mortise::Duration;
use mortise::plan::EndCause;
use mortise::plan::PodsExplanation;

use crate::cluster_args::{self, Reading};
use crate::output::{Format, report_logs, report_on_the_side, warn_of};
use crate::{FAILED, page, terminal};

#[derive(clap::Subcommand)]
pub enum Question {
    /// Show what may be disrupted now, for which reason, and what holds the rest
    #[command(after_help = "\
Examples:
  mortise plan --example
  mortise plan --context staging --config mortise.yaml
  mortise plan --controller-config --against policies/
  mortise plan -f dump.json --at 2027-03-10T12:00:00Z -o json

Exit status: 0 for a plan, 1 for a plan made while an enforced plugin failed, 2 for no plan.")]
    Plan {
        #[command(flatten)]
        common: Common,
        /// Also show the nodes whose verdicts this config would change; may repeat. `none` is Karpenter alone
        #[arg(long, value_name = "PATH")]
        against: Vec<PathBuf>,
        /// Also show the plugins' debug logs
        #[arg(short, long)]
        verbose: bool,
    },
    /// Show why one node goes or stays, rule by rule, or why a pod has ended and when it will move
    #[command(
        after_help = "Examples:\n  mortise explain ip-10-0-2-31 --example\n  mortise explain shop/db-0 --example"
    )]
    Explain {
        /// A Node or a NodeClaim, or NAMESPACE/POD or NAMESPACE/WORKLOAD. It may be gone already
        #[arg(value_name = "NAME")]
        node: String,
        #[command(flatten)]
        common: Common,
        /// Also show the plugins' debug logs
        #[arg(short, long)]
        verbose: bool,
    },
    /// Show what the cluster costs, how much of that is waste, and what to fix first
    #[command(after_help = "\
Examples:
  mortise cost --example
  mortise cost -f dump.json --catalog catalog.yaml --html cost.html

Exit status: 0 for an answer, 1 if an enforced plugin failed in it, 2 for no answer.")]
    Cost {
        #[command(flatten)]
        common: Common,
        /// Also write an HTML page with nothing left out. It overwrites only an .html file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Show what the budgets allow over time
    #[command(
        after_help = "Examples:\n  mortise budgets --example\n  mortise budgets -f nodepool.yaml --nodes 40 --time-zone Europe/Berlin"
    )]
    Budgets {
        #[command(flatten)]
        common: Common,
        /// How far to look ahead, up to 366d
        #[arg(long = "for", value_name = "DURATION", default_value = "168h", value_parser = mortise::time::parse_duration)]
        length: Duration,
        /// The size of every pool [default: its own, or 100 where the input has no nodes]
        #[arg(long, value_name = "N")]
        nodes: Option<u32>,
        /// The IANA time zone of the table. Schedules keep their own
        #[arg(long, value_name = "ZONE", default_value = "UTC")]
        time_zone: String,
    },
    /// Show what happens to each pod if a node is ended now, and when
    #[command(after_help = "\
Examples:
  mortise timeline ip-10-0-3-19 --example
  mortise timeline NODE --cause power-off -f dump.json -f kubelet.yaml")]
    Timeline {
        /// The name of a Node or a NodeClaim
        node: String,
        #[command(flatten)]
        common: Common,
        /// What ends it [default: drain, or spot for a node that has a notice]
        #[arg(long, value_enum)]
        cause: Option<Cause>,
    },
    /// Find what in a repository or a cluster does not do what it seems to
    #[command(after_help = "\
Examples:
  mortise lint -f .
  mortise lint -f . --render --exclude vendor/ --fail-on warning -o github
  helm template . -f production.yaml | mortise lint -f -

Exit status: 0 for a pass, 1 for a finding that reaches --fail-on, 2 if what was named cannot be read.")]
    Lint(crate::lint::Arguments),
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    cluster_args: cluster_args::Arguments,
    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

impl Question {
    pub fn answer(&self) -> Result<ExitCode> {
        match self {
            Self::Plan { common: Common { cluster_args, output }, against, verbose } => {
                let planner = cluster_args.planner()?;
                let other = cluster_args.other_planner(against, &planner)?;
                let planners = Vec::from_iter(
                    [&planner].into_iter().chain(other.iter().map(|(_, planner)| planner)),
                );
                let (cluster, at) = cluster_args.cluster_for(&planners, Reading::Plan)?;
                let mut plan = planner.plan(&cluster, at)?;
                let mut status = report_on_the_side(&plan, *verbose);
                if let Some((name, planner)) = &other {
                    let other = planner.plan(&cluster, at)?;
                    report_logs(&other.plugins, false);
                    if other.is_degraded() {
                        status = ExitCode::from(FAILED);
                    }
                    plan = plan.against(name, other);
                }
                let table = plan.table().wide(*output == Format::Wide);
                output.print(&plan, table).map(|()| status)
            }
            Self::Explain { node: name, common: Common { cluster_args, output }, verbose }
                if PodsExplanation::takes(name) =>
            {
                let planner = cluster_args.planner()?;
                let (cluster, at) = cluster_args.cluster(&planner, Reading::Pods)?;
                let explanation = planner.explain_pods(&cluster, at, name)?;
                let status = report_on_the_side(&explanation.plan, *verbose);
                output.print(&explanation, &explanation).map(|()| status)
            }
            Self::Explain { node, common: Common { cluster_args, output }, verbose } => {
                let planner = cluster_args.planner()?;
                let (cluster, at) = cluster_args.cluster(&planner, Reading::Explanation)?;
                let explanation = planner.explain(&cluster, at, node)?;
                let status = report_on_the_side(&explanation.plan, *verbose);
                output.print(&explanation, &explanation).map(|()| status)
            }
            Self::Cost { common: Common { cluster_args, output }, html } => {
                if let Some(path) = html {
                    page::check_path(path)?;
                }
                let planner = cluster_args.planner()?;
                let (cluster, at) = cluster_args.cluster(&planner, Reading::Plan)?;
                let cost = planner.cost(&cluster, at)?;
                warn_of(&cost.warnings);
                report_logs(&cost.plugins, false);
                output.print(&cost, cost.table().wide(*output == Format::Wide))?;
                if let Some(path) = html {
                    page::write(path, cost.to_html())?;
                }
                Ok(if cost.is_degraded() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
            }
            Self::Budgets { common: Common { cluster_args, output }, length, nodes, time_zone } => {
                let planner = cluster_args.planner()?;
                let (cluster, at) = cluster_args.cluster(&planner, Reading::Budgets)?;
                let calendar = planner.budgets(&cluster, at, *length, *nodes)?;
                anyhow::ensure!(!calendar.pools.is_empty(), "the input has no NodePool");
                warn_of(&calendar.warnings);
                if calendar.assumes_size && !output.is_for_people() {
                    terminal::warning(
                        "the input has no nodes, so percentages are of 100; --nodes sets another size",
                    );
                }
                let table = calendar.table().time_zone(time_zone)?.wide(*output == Format::Wide);
                output.print(&calendar, table).map(|()| ExitCode::SUCCESS)
            }
            Self::Timeline { node, common: Common { cluster_args, output }, cause } => {
                let planner = cluster_args.planner()?;
                let (cluster, at) = cluster_args.cluster(&planner, Reading::Timeline)?;
                let timeline = planner.timeline(&cluster, at, node, cause.map(EndCause::from))?;
                warn_of(&timeline.warnings);
                output.print(&timeline, &timeline).map(|()| ExitCode::SUCCESS)
            }
            Self::Lint(arguments) => arguments.run(),
        }
    }
}

/// The values of `timeline --cause`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Cause {
    /// Karpenter drains it, and then ends the machine
    Drain,
    /// The same, but the machine goes two minutes after the notice
    Spot,
    /// The machine shuts down with no drain
    PowerOff,
}

impl From<Cause> for EndCause {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Drain => Self::Drain,
            Cause::Spot => Self::Spot,
            Cause::PowerOff => Self::PowerOff,
        }
    }
}
