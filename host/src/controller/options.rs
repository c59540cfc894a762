//! The flags of the commands that write.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use crate::cluster::{Bound, Cluster, Text};
use crate::plan::SteeringOptions;
use crate::text::some_of;
use crate::time::{Duration, parse_duration, whole_seconds};

/// How the controller acts.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct RunOptions {
    /// Write to the cluster. Without it, the writes are only logged
    #[arg(long)]
    pub enforce: bool,

    /// Have the API server enforce the policies only in these NodePools [default: in all]
    #[arg(long, value_name = "POOL,…", num_args = 0..=1, value_delimiter = ',')]
    gate: Option<Vec<String>>,

    /// Make the same writes, with no admission policy to enforce them
    #[arg(long, conflicts_with = "gate")]
    pub(super) no_gate: bool,

    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub(super) listen: SocketAddr,

    /// How long Karpenter gets to take a node, before the next has its turn
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive, help_heading = TIMING)]
    pub(super) turn: Duration,

    /// How long a node that Karpenter did not take is passed over
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = positive, help_heading = TIMING)]
    pub(super) retry_after: Duration,

    /// How long a permit lasts, and so how long before a window's end the last is given
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = length_of_permit, help_heading = TIMING)]
    pub(super) lead: Duration,

    /// The least time that a hold stays
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = bounded, help_heading = TIMING)]
    pub(super) min_hold: Duration,

    /// Where no gate is in force: how long Karpenter may still take a node whose turn has ended. Nothing opens meanwhile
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

    /// How long every API server gets to see the pause, before what has begun is listed
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = bounded)]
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

    /// Only the pause with this id, which `pause` and `status` print
    #[arg(long, value_name = "ID")]
    pub(super) id: Option<String>,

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
        SteeringOptions { lead: self.lead, turn: self.turn, ..SteeringOptions::default() }
    }

    /// `None` is all.
    pub(super) fn gated_pools(&self) -> Option<BTreeSet<Text>> {
        if self.no_gate {
            return Some(BTreeSet::new());
        }
        let names = self.gate.as_ref().filter(|names| !names.is_empty())?;
        Some(names.iter().map(|name| name.as_str().into()).collect())
    }

    pub(super) fn unknown_gated_pools(&self, cluster: &Cluster) -> Vec<String> {
        let names = self.gated_pools().into_iter().flatten();
        let unknown = names.filter(|name| cluster.pools().iter().all(|pool| pool.name != *name));
        unknown
            .map(|name| format!("--gate names the NodePool {name:?}, which does not exist"))
            .collect()
    }

    /// A warning, if the flags leave out a pool in which something is bound.
    pub(super) fn lacking_gate(&self, bound: &Bound) -> Option<String> {
        let gated = self.gated_pools()?;
        let open = Vec::from_iter(bound.pools.keys().filter(|pool| !gated.contains(*pool)));
        let pools = match (bound.all_pools.is_empty(), gated.is_empty()) {
            (true, _) if open.is_empty() => return None,
            (true, _) => format!("in {}", some_of(open.into_iter(), 10)),
            (false, true) => "in any pool".into(),
            (false, false) => format!("outside {}", some_of(gated.iter(), 10)),
        };
        Some(format!(
            "there is no gate {pools}, so Karpenter may take a node there that a veto or a budget of the config is against; \
             leave out --no-gate and --gate, or set `gate: true` in the chart"
        ))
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

/// Karpenter looks for nodes every 10 s.
fn length_of_permit(text: &str) -> Result<Duration, String> {
    let length = bounded(text)?;
    if length < Duration::seconds(10) { Err("the least is 10s".into()) } else { Ok(length) }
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
