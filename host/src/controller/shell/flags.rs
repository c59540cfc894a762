//! The flags of the commands that write.

use std::net::SocketAddr;

use mortise_engine::time::{Duration, parse_duration, whole_seconds};
use mortise_reconciler::options::{GatedPools, Options};

/// The flags of `mortise run`.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct RunOptions {
    /// Write to the cluster. Without it, mortise writes nothing, and only logs what it would write
    #[arg(long)]
    pub enforce: bool,

    /// Have the API server enforce the policies only in these NodePools [default: in all]
    #[arg(long, value_name = "POOL,…", num_args = 0..=1, value_delimiter = ',')]
    gate: Option<Vec<String>>,

    /// Make the same writes, with no admission policy to enforce them
    #[arg(long, conflicts_with = "gate")]
    pub(super) no_gate: bool,

    /// Where to serve /metrics, /healthz (the loop runs), /readyz (the watches are current) and /access (for --controller-config)
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub(super) listen: SocketAddr,

    /// How long Karpenter gets to take a node, before the next node has its turn
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive, help_heading = TIMING)]
    turn: Duration,

    /// How long a node that Karpenter did not take is passed over
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = positive, help_heading = TIMING)]
    retry_after: Duration,

    /// How long a permit lasts, at least 10s. The last permit of a window is given this long before the window ends
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = length_of_permit, help_heading = TIMING)]
    lead: Duration,

    /// The least time that a hold stays on, and that an undone mark stays off, so that a veto that flaps causes few writes
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = bounded, help_heading = TIMING)]
    min_hold: Duration,

    /// Where no gate is in force, how long Karpenter may still take a node whose turn has ended. No other node is let go meanwhile
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = bounded, help_heading = TIMING)]
    settle: Duration,

    /// How long a leader that is gone keeps the Lease
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive, help_heading = TIMING)]
    lease_duration: Duration,

    /// How long a stop may take to undo the marks. Keep it under the pod's grace period, and at 15s or more, since a stop waits up to 10s for a write that got no answer
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = positive, help_heading = TIMING)]
    stop_timeout: Duration,

    /// The most writes that mortise sends in a second
    #[arg(long, value_name = "N", default_value = "20", value_parser = rate, help_heading = TIMING)]
    write_rate: f64,
}

/// The flags of `mortise release`.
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

/// The flags of `mortise pause`.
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

/// The flags of `mortise resume`.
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

/// The flags of `mortise replace`.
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
    /// Returns the flags that the reconciler goes by.
    pub(in crate::controller) fn for_reconciler(&self) -> Options {
        let gated_pools = match &self.gate {
            _ if self.no_gate => GatedPools::Only([].into()),
            Some(names) if !names.is_empty() => {
                GatedPools::Only(names.iter().map(|name| name.as_str().into()).collect())
            }
            _ => GatedPools::All,
        };
        Options {
            enforce: self.enforce,
            gated_pools,
            turn: self.turn,
            retry_after: self.retry_after,
            lead: self.lead,
            min_hold: self.min_hold,
            settle: self.settle,
            lease_duration: self.lease_duration,
            stop_timeout: self.stop_timeout,
            write_rate: self.write_rate,
        }
    }
}

/// Why a flag's value is refused.
#[derive(Debug, thiserror::Error)]
enum InvalidValue {
    #[error(transparent)]
    NoDuration(Box<dyn std::error::Error + Send + Sync>),
    #[error("the least is {seconds}s")]
    TooShort { seconds: i64 },
    #[error("the most is 24h")]
    TooLong,
    #[error("write a time from 1s to 366d")]
    LengthOfPause,
    #[error("say why, in a few words")]
    EmptyReason,
    #[error("the most is 500 characters")]
    LongReason,
    #[error("write a number from 0.01 to 10000")]
    Rate,
}

fn any_duration(text: &str) -> Result<Duration, InvalidValue> {
    parse_duration(text).map_err(|error| InvalidValue::NoDuration(error.into()))
}

fn bounded(text: &str) -> Result<Duration, InvalidValue> {
    let duration = any_duration(text)?;
    if duration > Duration::days(1) {
        return Err(InvalidValue::TooLong);
    }
    Ok(duration)
}

fn at_least(seconds: i64, text: &str) -> Result<Duration, InvalidValue> {
    let duration = bounded(text)?;
    if duration < Duration::seconds(seconds) {
        return Err(InvalidValue::TooShort { seconds });
    }
    Ok(duration)
}

fn positive(text: &str) -> Result<Duration, InvalidValue> {
    at_least(1, text)
}

/// Karpenter looks for nodes every 10 s, so it could miss a shorter permit.
fn length_of_permit(text: &str) -> Result<Duration, InvalidValue> {
    at_least(10, text)
}

fn length_of_pause(text: &str) -> Result<Duration, InvalidValue> {
    let length = any_duration(text)?;
    if !(Duration::seconds(1)..=Duration::days(366)).contains(&length) {
        return Err(InvalidValue::LengthOfPause);
    }
    Ok(Duration::seconds(whole_seconds(length)))
}

fn reason(text: &str) -> Result<String, InvalidValue> {
    match text.trim().chars().count() {
        0 => Err(InvalidValue::EmptyReason),
        1..=500 => Ok(text.trim().into()),
        _ => Err(InvalidValue::LongReason),
    }
}

fn rate(text: &str) -> Result<f64, InvalidValue> {
    match text.parse() {
        Ok(rate) if (0.01..=10_000.0).contains(&rate) => Ok(rate),
        _ => Err(InvalidValue::Rate),
    }
}
