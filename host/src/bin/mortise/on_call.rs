//! `mortise status`, `history`, `pause`, `resume` and `replace`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use mortise::controller::on_call::{Filter, History, RequestState, Status};
use mortise::controller::{self, Outcome, PauseOptions, RequestOptions, ResumeOptions};
use mortise::input::Connection;
use mortise::time::parse_duration;
use mortise::{Cluster, Duration, Planner, Time, printable};

use crate::cluster_args::{self, Reading};
use crate::controller::{line, summary};
use crate::output::{Format, Versioned};
use crate::{FAILED, cache_folder, terminal};

const SHORTEST_POLL_INTERVAL: std::time::Duration = std::time::Duration::from_secs(3);
const LONGEST_POLL_INTERVAL: std::time::Duration = std::time::Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what the controller is doing, how far each rollout is, and what is stuck
    #[command(after_help = "Examples:\n  mortise status\n  mortise status --watch")]
    Status {
        /// Renew the screen every few seconds, or less often on a large cluster
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Show which nodes went, when and why, with the pauses and rollouts between
    #[command(
        after_help = "Examples:\n  mortise history --since 12h\n  mortise history --pool general --reason Drifted\n  mortise history ip-10-0-2-31"
    )]
    History {
        /// Only this Node or NodeClaim, also as another's replacement
        node: Option<String>,
        /// Only from this long ago, such as 12h, or from this time in RFC 3339 [default: all that is kept]
        #[arg(long, value_name = "DURATION|TIME", value_parser = parse_since)]
        since: Option<Since>,
        /// Only this NodePool; may repeat
        #[arg(long = "pool", value_name = "NAME", value_delimiter = ',')]
        pools: Vec<String>,
        /// Only this reason; may repeat
        #[arg(long = "reason", value_name = "NAME", value_delimiter = ',')]
        reasons: Vec<String>,
        /// Only the nodes that had pods of this workload
        #[arg(long, value_name = "NAMESPACE/NAME")]
        workload: Option<String>,
        #[command(flatten)]
        cluster_args: cluster_args::Arguments,
        /// The format of the result
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
    /// Stop all graceful disruption that can be stopped, in all pools or some
    #[command(after_help = "\
Examples:
  mortise pause --why 'incident 4711'
  mortise pause --pool general --for 2h --why 'load test'

The API server enforces it, so it needs no controller. Each pause is a record of its own.")]
    Pause {
        #[command(flatten)]
        options: PauseOptions,
        #[command(flatten)]
        common: Common,
    },
    /// End pauses and, for a named pool, a canary's halt
    #[command(
        after_help = "Examples:\n  mortise resume\n  mortise resume --pool general\n  mortise resume --id 5f0c1e2a"
    )]
    Resume {
        #[command(flatten)]
        options: ResumeOptions,
        #[command(flatten)]
        common: Common,
    },
    /// Have one node replaced gracefully, within budgets, PDBs, vetoes and pauses
    #[command(after_help = "\
Examples:
  mortise replace ip-10-0-2-31 --why 'bad disk' --wait
  mortise replace ip-10-0-2-31 --cancel

Exit status with --wait: 0 once the node is gone, 1 if the request is withdrawn or the time is up.")]
    Replace {
        #[command(flatten)]
        options: RequestOptions,
        /// Show what the node waits for until it is gone
        #[arg(long, conflicts_with_all = ["cancel", "dry_run"])]
        wait: bool,
        /// Stop waiting after this time. The request stays
        #[arg(long, value_name = "DURATION", requires = "wait", value_parser = parse_duration)]
        timeout: Option<Duration>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    live: cluster_args::Live,
    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy)]
pub enum Since {
    Ago(Duration),
    At(Time),
}

fn parse_since(text: &str) -> Result<Since, &'static str> {
    let time = || cluster_args::parse_time(text).map(Since::At);
    parse_duration(text)
        .map(Since::Ago)
        .or_else(|_| time())
        .map_err(|_| "write a duration such as 12h, or a time such as 2027-03-10T12:00:00Z")
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Status { watch: false, common } => common.show(&common.status()?)?,
            Self::Status { watch: true, common } => common.watch()?,
            Self::History { node, since, pools, reasons, workload, cluster_args, output } => {
                let cluster = cluster_args.read(History::input(), Reading::History)?.finish()?;
                let at = cluster_args.time(cluster.read_at())?;
                terminal::warnings(cluster.omissions());
                let since = since.and_then(|since| match since {
                    Since::Ago(length) => at.checked_sub_signed(length),
                    Since::At(time) => Some(time),
                });
                let history =
                    History::of(&cluster, at, &Filter { since, pools, reasons, node, workload })?;
                terminal::warnings(&history.warnings);
                output.print(&history, &history)?;
            }
            Self::Pause { options, common } => {
                let outcome = controller::pause(&options, &common.live.connection(), &|text| {
                    common.say(text)
                })?;
                common.finish(&outcome, options.dry_run)?;
            }
            Self::Resume { options, common } => {
                let outcome = controller::resume(&options, &common.live.connection(), &|text| {
                    common.say(text)
                })?;
                common.finish(&outcome, options.dry_run)?;
            }
            Self::Replace { options, wait, timeout, common } => {
                let (claim, mut outcome) =
                    controller::request(&options, &common.live.connection(), &|text| {
                        common.say(text)
                    })?;
                // Without --wait, the request is looked at once.
                let timeout = if wait { timeout } else { Some(Duration::zero()) };
                let is_done = options.dry_run
                    || options.cancel
                    || common.follow(&claim, timeout, &mut outcome);
                common.finish(&outcome, options.dry_run)?;
                if wait && !is_done {
                    return Ok(ExitCode::from(FAILED));
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The live cluster at one moment.
struct Observation {
    /// The planner with the config of the controller that is enforcing, if that could be fetched.
    planner: Result<Planner>,
    cluster: Cluster,
}

fn observe(connection: &Connection) -> Result<Observation> {
    let planner = controller::controller_config(connection, cache_folder(), true);
    let planner = planner.map(Option::unwrap_or_default);
    let input = match &planner {
        Ok(planner) => planner.input(),
        Err(_) => Planner::default().input(),
    };
    let cluster = input.live(connection, |_, _| ())?.finish()?;
    Ok(Observation { planner, cluster })
}

fn time_of(cluster: &Cluster) -> Time {
    cluster.read_at().unwrap_or_else(chrono::Utc::now)
}

/// Sleeps after a poll that began at `start`. Each poll lists the whole cluster, so the sleep is
/// longer where that took long.
fn sleep_until_next_poll(start: Instant) {
    std::thread::sleep((start.elapsed() * 4).clamp(SHORTEST_POLL_INTERVAL, LONGEST_POLL_INTERVAL));
}

impl Common {
    fn say(&self, text: &str) {
        if self.output.is_for_people() {
            // A closed pipe is no reason to stop halfway.
            let _ = terminal::print(&format!("{}\n", printable(text)));
        }
    }

    /// Prints the outcome. A person has seen its messages already, and gets the writes only of a dry run.
    fn finish(&self, outcome: &Outcome, is_dry_run: bool) -> Result<()> {
        let mut text = String::new();
        if is_dry_run {
            text.extend(outcome.writes.iter().map(line));
            text += &summary(&outcome.writes);
        }
        self.output.print(&Versioned::new(outcome), text.as_str())
    }

    fn status(&self) -> Result<Status> {
        let Observation { planner, cluster } = observe(&self.live.connection())?;
        Status::of(planner.as_ref(), &cluster, time_of(&cluster))
    }

    fn show(&self, status: &Status) -> Result<()> {
        terminal::warnings(&status.warnings);
        self.output.print(status, status)
    }

    /// Shows the status again and again. Only the first poll must succeed: later errors are shown.
    fn watch(&self) -> Result<()> {
        let mut start = Instant::now();
        let mut status = Ok(self.status()?);
        loop {
            let is_screen = self.output.is_for_people() && std::io::stdout().is_terminal();
            match self.output {
                _ if is_screen => terminal::clear_screen(),
                Format::Yaml => terminal::print("---\n")?,
                _ => {}
            }
            match &status {
                Ok(status) => self.show(status)?,
                Err(error) => terminal::error(&format!("{error:#}")),
            }
            if !terminal::end_frame() {
                return Ok(());
            }
            sleep_until_next_poll(start);
            (start, status) = (Instant::now(), self.status());
        }
    }

    /// Tells what the node waits for, whenever that changes. Returns whether it is gone.
    fn follow(&self, claim: &str, timeout: Option<Duration>, outcome: &mut Outcome) -> bool {
        let deadline =
            timeout.and_then(|timeout| Instant::now().checked_add(timeout.to_std().ok()?));
        let mut last_warning = String::new();
        loop {
            let start = Instant::now();
            let mut warn = |warning: String| {
                if warning != last_warning {
                    terminal::warning(&warning);
                    last_warning = warning;
                }
            };
            let state =
                observe(&self.live.connection()).and_then(|Observation { planner, cluster }| {
                    let planner = planner.unwrap_or_else(|cause| {
                        warn(format!(
                            "this leaves out the controller's plugins and budgets: {cause:#}"
                        ));
                        Planner::default()
                    });
                    Ok(RequestState::of(&planner, &cluster, claim, time_of(&cluster))?)
                });
            match &state {
                Ok(
                    RequestState::Open(words)
                    | RequestState::Done(words)
                    | RequestState::Withdrawn(words),
                ) => {
                    if outcome.messages.last() != Some(words) {
                        self.say(words);
                        outcome.messages.push(words.clone());
                    }
                }
                Err(error) => warn(format!(
                    "the request stands, but what the node waits for cannot be told: {error:#}"
                )),
            }
            match state {
                Ok(RequestState::Done(_)) => return true,
                Ok(RequestState::Withdrawn(_)) => return false,
                _ if deadline.is_some_and(|deadline| Instant::now() >= deadline) => {
                    if timeout != Some(Duration::zero()) {
                        terminal::note("the time is up, and the request stays");
                    }
                    return false;
                }
                _ => sleep_until_next_poll(start),
            }
        }
    }
}
