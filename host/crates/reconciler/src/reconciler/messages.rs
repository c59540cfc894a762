//! All that goes into the reconciler, and all that comes out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::SubsecRound;
use k8s_openapi::api::coordination::v1::Lease;
use mortise_engine::cluster::{FactSource, FactValue, Field, PoolEvent, Recorded, Text};
use mortise_engine::input::{Gauges, Watched};
use mortise_engine::karpenter::Replica;
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::time::Time;
use serde_json::Value;

use super::round::{Job, Round};
use super::source::{Source, SourceIndex};
use crate::failure::ApiError;
use crate::probe::Probe;
use crate::write::Write;

/// Each request gets a reply within this time, if only that there is no answer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A write that gets no answer may still be made for this long after it was sent.
pub(super) const LONGEST_WRITE: Duration = REQUEST_TIMEOUT.saturating_mul(2);
/// A write that got no answer may still be made for this long after its request was given up.
pub(super) const DOUBT_LASTS: Duration = LONGEST_WRITE.saturating_sub(REQUEST_TIMEOUT);

#[derive(Debug, Clone, Copy)]
pub struct Now {
    /// The monotonic time, for waits and the Lease. No change of the system's clock may cut those
    /// short.
    pub instant: Instant,
    /// The API server's time, for plans and for what is written.
    pub time: Time,
}

impl Now {
    /// Kubernetes keeps times to the second, and so does all that mortise writes.
    pub(super) fn in_whole_seconds(self) -> Self {
        Self { instant: self.instant, time: self.time.trunc_subsecs(0) }
    }
}

/// A failure of the shell's own work, which the reconciler only passes on to people.
pub(crate) type ShellError = Box<dyn std::error::Error + Send + Sync>;

pub enum Input {
    Watched(WatchId, Observation),
    Replied(Reply),
    Fact(Arc<FactSource>, FactNews),
    Scraped(Result<Box<Gauges>, ShellError>),
    Planned(Box<Round>),
    /// A new config, or why the latest one cannot be loaded.
    Reconfigured(Result<LoadedConfig, ShellError>),
    /// A new config that differs only in teams' policies.
    TeamsChanged(LoadedConfig),
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WatchId {
    pub source: SourceIndex,
    /// Counts the source's watches, so that news from an earlier one is ignored.
    pub(super) serial: u32,
}

pub enum FactNews {
    /// The fact's value. If it has not changed, this is the same `Arc` as before.
    Value(Arc<FactValue>),
    Failed(String),
    /// The value is too big to keep, so the last one is known to be outdated.
    TooBig,
}

pub enum Observation<T = Watched> {
    Listed(T),
    ListEnded,
    Applied(T),
    Deleted(T),
    /// The watch is over.
    Failed(ApiError),
}

#[derive(Debug)]
pub enum Request {
    ReadLease,
    /// Creates the Lease if it has no `resourceVersion`, and else replaces that version.
    SaveLease(Box<Lease>),
    /// Creates the ConfigMap if it has no `resourceVersion`, and else replaces that version.
    SaveHistory(Value),
    ReadHistory,
    Patch(Box<Write>),
    Probe(Box<Probe>),
}

/// A read gives `None` if there is no such object.
pub enum Reply {
    Lease(Result<Option<Box<Lease>>, ApiError>),
    History(Result<Option<Value>, ApiError>),
    Patch(Box<Write>, Result<Watched, ApiError>),
    Probe(Box<Probe>, Result<(), ApiError>),
}

pub enum Output {
    /// List and then watch, in place of any earlier watch of that source.
    Watch(WatchId, Source, Vec<Field>),
    /// Keep handing in news of these facts, and of no others.
    FollowFacts(Vec<Arc<FactSource>>),
    Send(Request),
    /// Hand in the gauges of whichever of these replicas of Karpenter leads.
    Scrape(Vec<Replica>),
    /// Run this, which may take long, and hand in its round.
    Plan(Box<Job>),
    Report(Report),
}

/// What the shell turns into log lines, metrics and Events.
pub enum Report {
    Planned {
        round: Box<Round>,
        took: Duration,
        /// The pools in which someone keeps undoing our writes.
        contested: Vec<Text>,
        /// This is `None` while it is not known, or the gate has nothing to refuse.
        is_gate_proven: Option<bool>,
    },
    /// A pool's event, with the pool's UID. It is reported once, whichever replica leads.
    PoolEvent(PoolEvent, Option<Text>),
    /// A node has begun to leave. That is reported once, whichever replica leads.
    Disruption(Box<Recorded>),
    Wrote(Write),
    WriteFailed(Write, ApiError),
    /// The write has been refused for a whole turn.
    GaveUp(Write, ApiError),
    /// Someone else has undone the write. The flag says that this keeps happening in its pool.
    Reverted(Write, bool),
    /// A watch has failed, and its source is listed again after this time.
    WatchFailed(Source, ApiError, Duration),
    Warning(String),
    Progress(&'static str),
}

impl From<Report> for Output {
    fn from(report: Report) -> Self {
        Self::Report(report)
    }
}
