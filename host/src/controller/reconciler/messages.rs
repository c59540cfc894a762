//! All that goes into the reconciler, and all that comes out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::SubsecRound;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::Value;

use super::round::{Job, Round, Screening};
use super::source::Source;
use crate::cluster::{FactSource, FactValue, Field, PoolEvent, Recorded, Text};
use crate::controller::failure::ApiError;
use crate::controller::probe::Probe;
use crate::controller::write::Write;
use crate::input::{Gauges, Watched};
use crate::karpenter::Replica;
use crate::loaded_config::LoadedConfig;
use crate::time::Time;

/// Each request gets a reply within this time, if only that there is no answer.
pub(in crate::controller) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// From when a write is sent, it may yet be made for so long, although it got no answer.
pub(super) const LONGEST_WRITE: Duration = REQUEST_TIMEOUT.saturating_mul(2);
/// The same, from when the request is given up.
pub(super) const DOUBT_LASTS: Duration = LONGEST_WRITE.saturating_sub(REQUEST_TIMEOUT);

#[derive(Debug, Clone, Copy)]
pub(in crate::controller) struct Now {
    /// For waits and the Lease, which no change of the system's clock may cut short.
    pub(in crate::controller) instant: Instant,
    /// For plans, and for what is written.
    pub(in crate::controller) time: Time,
}

impl Now {
    /// Kubernetes keeps times to the second, and so does all that mortise writes.
    pub(super) fn in_whole_seconds(self) -> Self {
        Self { instant: self.instant, time: self.time.trunc_subsecs(0) }
    }
}

pub(in crate::controller) enum Input {
    Watched(WatchId, Observation),
    Replied(Reply),
    Fact(Arc<FactSource>, FactNews),
    Scraped(Result<Box<Gauges>, String>),
    Planned(Box<Round>),
    /// The NodeClaims of the picks that may no longer go, or `None` if that cannot be told.
    Screened(Option<Vec<Text>>),
    /// Or why the latest config cannot be loaded.
    Reconfigured(Result<LoadedConfig, String>),
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::controller) struct WatchId {
    /// Its source's place.
    pub(in crate::controller) source: usize,
    pub(super) serial: u32,
}

pub(in crate::controller) enum FactNews {
    /// The very same one as before, if it has not changed.
    Value(Arc<FactValue>),
    Failed(String),
    /// So the last value is known to be outdated.
    TooBig,
}

pub(in crate::controller) enum Observation<T = Watched> {
    Listed(T),
    ListEnded,
    Applied(T),
    Deleted(T),
    /// The watch is over.
    Failed(ApiError),
}

#[derive(Debug)]
pub(in crate::controller) enum Request {
    ReadLease,
    /// Like the next, it is created if it has no `resourceVersion`, and else replaces that version.
    SaveLease(Box<Lease>),
    SaveHistory(Value),
    ReadHistory,
    Patch(Box<Write>),
    Probe(Box<Probe>),
}

/// A read gives `None` if there is no such object.
pub(in crate::controller) enum Reply {
    Lease(Result<Option<Box<Lease>>, ApiError>),
    History(Result<Option<Value>, ApiError>),
    Patch(Box<Write>, Result<Watched, ApiError>),
    Probe(Box<Probe>, Result<(), ApiError>),
}

pub(in crate::controller) enum Output {
    /// List and then watch, in place of any earlier watch of that source.
    Watch(WatchId, Source, Vec<Field>),
    /// Keep handing in news of these facts, and of no others.
    FollowFacts(Vec<Arc<FactSource>>),
    Send(Request),
    /// Hand in the gauges of whichever of these leads.
    Scrape(Vec<Replica>),
    /// Run this, which may take long, and hand in its round.
    Plan(Box<Job>),
    /// Run this, and hand in what it finds.
    Screen(Box<Screening>),
    Report(Report),
}

/// For the log, the metrics and Events.
pub(in crate::controller) enum Report {
    Planned {
        round: Box<Round>,
        took: Duration,
        /// The pools in which someone keeps undoing our writes.
        contested: Vec<Text>,
        /// `None` while it is not known, or the gate has nothing to refuse.
        is_gate_proven: Option<bool>,
    },
    /// With its pool's UID. Like the next, it is told once, whichever replica leads.
    PoolEvent(PoolEvent, Option<Text>),
    /// A node has begun to leave.
    Disruption(Box<Recorded>),
    Wrote(Write),
    WriteFailed(Write, ApiError),
    /// It has been refused for a whole turn.
    GaveUp(Write, ApiError),
    /// Someone else has undone it. The flag says that this keeps happening in its pool.
    Reverted(Write, bool),
    WatchFailed(Source, ApiError, Duration),
    Warning(String),
    Progress(&'static str),
}

impl From<Report> for Output {
    fn from(report: Report) -> Self {
        Self::Report(report)
    }
}
