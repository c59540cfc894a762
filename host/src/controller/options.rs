//! The flags of the commands that write.

use std::net::SocketAddr;

use crate::plan::{Mode, Plugin, SteeringOptions, in_mode};
use crate::planner::Planner;
use crate::rules::PoolSet;
use crate::time::{Duration, parse_duration, whole_seconds};

/// How the controller acts.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct RunOptions {
    /// Write to the cluster. Without it, the writes are only logged
    #[arg(long)]
    pub enforce: bool,

    /// Also steer through a budget of ours on these NodePools, or on all if none is named
    #[arg(long, value_name = "POOL,…", num_args = 0..=1, value_delimiter = ',')]
    gate: Option<Vec<String>>,

    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub(super) listen: SocketAddr,

    /// How long Karpenter gets to take a node, before the next has its turn
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive, help_heading = TIMING)]
    pub(super) turn: Duration,

    /// How long a node that Karpenter did not take is passed over
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = positive, help_heading = TIMING)]
    pub(super) retry_after: Duration,

    /// How long before a window's end its holds are placed
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = bounded, help_heading = TIMING)]
    lead: Duration,

    /// The least time that a hold stays
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = bounded, help_heading = TIMING)]
    pub(super) min_hold: Duration,

    /// How long Karpenter may still take a drifted node after it is held; nothing opens meanwhile, unless nodes keep drifting
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = bounded, help_heading = TIMING)]
    pub(super) settle: Duration,

    /// How long a leader that is gone keeps the Lease
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive, help_heading = TIMING)]
    pub(super) lease_duration: Duration,

    /// How long a stop may take to undo the marks; keep it under the pod's grace period
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = positive, help_heading = TIMING)]
    pub(super) stop_timeout: Duration,

    /// The most writes in a second
    #[arg(long, value_name = "N", default_value = "20", value_parser = rate, help_heading = TIMING)]
    pub(super) write_rate: f64,
}

/// How everything is taken back.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct ReleaseOptions {
    /// Only print the writes
    #[arg(long)]
    pub dry_run: bool,

    /// Leave the pools that a person has paused closed
    #[arg(long)]
    pub keep_pauses: bool,

    /// The most holds that are lifted in a second
    #[arg(long, value_name = "N", default_value = "5", value_parser = rate)]
    pub(super) rate: f64,

    /// How long Karpenter gets to clear the drift of the marks that are undone
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = bounded)]
    pub(super) wait: Duration,
}

/// What is paused.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct PauseOptions {
    /// Why, for whoever finds the pause
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub(super) why: String,

    /// Only this NodePool; may repeat [default: all, and any that is added]
    #[arg(long = "pool", value_name = "NAME", value_delimiter = ',')]
    pub(super) pools: Vec<String>,

    /// End it after this time, such as 2h [default: at `mortise resume`]
    #[arg(long = "for", value_name = "DURATION", value_parser = length_of_pause)]
    pub(super) length: Option<Duration>,

    /// How long Karpenter may still act on what it saw before the pause
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = bounded)]
    pub(super) settle: Duration,

    /// Only print the writes
    #[arg(long)]
    pub dry_run: bool,
}

/// What is resumed.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct ResumeOptions {
    /// Only this NodePool, and also end a canary's halt there; may repeat [default: all]
    #[arg(long = "pool", value_name = "NAME", value_delimiter = ',')]
    pub(super) pools: Vec<String>,

    /// Only print the writes
    #[arg(long)]
    pub dry_run: bool,
}

/// Which node is to be replaced, or no longer.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct RequestOptions {
    /// The name of a Node or a NodeClaim
    pub(super) node: String,

    /// Why, for the history
    #[arg(long, value_name = "TEXT", value_parser = reason, required_unless_present = "cancel")]
    pub(super) why: Option<String>,

    /// Withdraw the request
    #[arg(long, conflicts_with = "why")]
    pub cancel: bool,

    /// Only print the write
    #[arg(long)]
    pub dry_run: bool,
}

const TIMING: &str = "Timing";

impl RunOptions {
    pub(super) fn steering_options(&self) -> SteeringOptions {
        let gated = self.gate.as_ref().map(|names| match names[..] {
            [] => PoolSet::All,
            _ => PoolSet::Only(names.iter().map(|name| name.as_str().into()).collect()),
        });
        SteeringOptions {
            lead: self.lead,
            turn: self.turn,
            gated,
            unsure_gates: Vec::new(),
            standstills: Vec::new(),
        }
    }

    pub(super) fn unknown_gated_pools(&self, cluster: &crate::cluster::Cluster) -> Vec<String> {
        let gated = self.steering_options().gated;
        let names = gated.iter().flat_map(|gated| gated.names());
        let unknown = names.filter(|name| cluster.pools().iter().all(|pool| pool.name != **name));
        unknown
            .map(|name| format!("--gate names the NodePool {name:?}, which does not exist"))
            .collect()
    }

    /// A warning for each plugin whose veto comes too late where there is no gate.
    pub(super) fn lacking_gates(&self, planner: &Planner) -> Vec<String> {
        let gated = self.steering_options().gated;
        let warning = |plugin: &Plugin| {
            let risk = match &plugin.registration {
                each if each.vetoes.is_empty() => return None,
                each if each.troubles_after.is_some() => {
                    "must act before the first node of a rollout goes"
                }
                each if !each.facts.is_empty() => "vetoes on facts, which change with no warning",
                _ => return None,
            };
            let pools = match (&gated, &plugin.pools) {
                (Some(PoolSet::All), _) => return None,
                (None, PoolSet::All) => "in any pool".into(),
                (Some(gated), PoolSet::All) => format!("outside {}", gated.names().join(", ")),
                (_, PoolSet::Only(own)) => {
                    let open = own.iter().filter(|name| {
                        !gated.as_ref().is_some_and(|gated| gated.contains(Some(name)))
                    });
                    format!(
                        "in {}",
                        Some(Vec::from_iter(open.cloned()))
                            .filter(|open| !open.is_empty())?
                            .join(", ")
                    )
                }
            };
            Some(format!(
                "the plugin {:?} {risk}, and has no gate {pools}, so Karpenter may take nodes there before they are held; \
                 pass --gate, or set `gate: true` in the chart",
                plugin.name
            ))
        };
        in_mode(&planner.plugins, Mode::Enforce).into_iter().filter_map(warning).collect()
    }
}

fn bounded(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    if duration > Duration::days(1) { Err("the most is 24h".into()) } else { Ok(duration) }
}

fn positive(text: &str) -> Result<Duration, String> {
    bounded(text).and_then(|duration| {
        if duration < Duration::seconds(1) { Err("the least is 1s".into()) } else { Ok(duration) }
    })
}

fn length_of_pause(text: &str) -> Result<Duration, String> {
    let length = parse_duration(text).map_err(|error| error.to_string())?;
    let is_sound = (Duration::seconds(1)..=Duration::days(366)).contains(&length);
    is_sound
        .then(|| Duration::seconds(whole_seconds(length)))
        .ok_or("write a time from 1s to 366d".into())
}

fn reason(text: &str) -> Result<String, &'static str> {
    match text.trim().chars().count() {
        0 => Err("say why, in a few words"),
        1..=500 => Ok(text.trim().into()),
        _ => Err("the most is 500 characters"),
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.01..=10_000.0).contains(rate))
        .ok_or("write a number from 0.01 to 10000")
}

/// The flags' durations are never negative.
pub(super) fn real(duration: Duration) -> std::time::Duration {
    duration.to_std().unwrap_or_default()
}
