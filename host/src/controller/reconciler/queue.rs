//! Decides which write to send next. The Gate comes first, and each pool makes its own progress.
//!
//! No order of writes and no wait here is needed for safety under the gate; `steps/turns.rs` says why.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::attempts::{Attempts, Failure, REVERTS_LAST};
use super::messages::{DOUBT_LASTS, Now, Output, Report};
use super::store::Store;
use crate::cluster::{Kind, Text};
use crate::controller::RunOptions;
use crate::controller::failure::{ApiError, Backoff};
use crate::controller::options::real;
use crate::controller::steps::Steps;
use crate::controller::write::{Action, Order, Target, Write};

/// Writes at leisure use one part in so many of the rate.
const LEISURE: u32 = 4;
/// So many reverts are no accident.
const CONTESTED_FROM: usize = 3;

pub(super) struct Queue {
    options: RunOptions,
    /// By the names of their pools. The Gate's writes are under the empty one.
    lanes: BTreeMap<Text, Lane>,
    pub(super) attempts: Attempts,
    /// The time between two writes.
    interval: Duration,
    next_write: Instant,
    next_at_leisure: Instant,
    /// For when the server asks for fewer requests.
    backoff: Backoff,
    /// Until then, a write that got no answer may yet be made.
    pub(super) doubt_until: Option<Instant>,
    /// Until then, Karpenter may take a node whose turn has ended with no gate behind it.
    settled_at: Option<Instant>,
    /// When it is next worth looking for a write.
    pub(super) wake_at: Option<Instant>,
    /// A write has been made or has failed, so the plan has to be made again.
    pub(super) needs_plan: bool,
}

#[derive(Default)]
struct Lane {
    /// In their order.
    writes: VecDeque<Write>,
    /// A lane has one write on its way at a time.
    in_flight: Option<Target>,
    /// Since when each write at leisure has been called for.
    wanted_since: BTreeMap<Target, Instant>,
    /// For when one object after another fails.
    backoff: Backoff,
    /// For the writes to objects of that kind.
    resumes_at: Option<(Kind, Instant)>,
    served_at: Option<Instant>,
    /// When writes of ours were undone.
    reverts: VecDeque<Instant>,
}

impl Lane {
    fn is_contested(&self) -> bool {
        self.reverts.len() >= CONTESTED_FROM
    }

    fn forget_old_reverts(&mut self, now: Instant) {
        self.reverts.retain(|time| now - *time < REVERTS_LAST);
    }
}

impl Queue {
    pub(super) fn new(options: &RunOptions, now: Instant) -> Self {
        Self {
            options: options.clone(),
            lanes: BTreeMap::new(),
            attempts: Attempts::default(),
            interval: Duration::from_secs_f64(1.0 / options.write_rate),
            next_write: now,
            next_at_leisure: now,
            backoff: Backoff::default(),
            doubt_until: None,
            settled_at: None,
            wake_at: None,
            needs_plan: false,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.lanes.values().all(|lane| lane.in_flight.is_none())
    }

    pub(super) fn is_writing(&self, target: &Target) -> bool {
        self.lanes.values().any(|lane| lane.in_flight.as_ref() == Some(target))
    }

    pub(super) fn contested(&self) -> impl Iterator<Item = &Text> {
        self.lanes.iter().filter(|(_, lane)| lane.is_contested()).map(|(name, _)| name)
    }

    /// Drops the other writes that have not been sent. A revocation is right whatever has changed.
    pub(super) fn keep_revocations(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.writes.retain(|write| write.action == Action::Revoke);
        }
    }

    fn clear(&mut self) {
        self.lanes.values_mut().for_each(|lane| lane.writes.clear());
    }

    /// For a stop. Only the server's own wish for a pause still counts.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.clear();
        (self.interval, self.needs_plan) = (Duration::ZERO, true);
        self.attempts.forget_waits(now);
        for lane in self.lanes.values_mut() {
            (lane.backoff, lane.resumes_at) = (Backoff::default(), None);
        }
    }

    /// In place of the writes of the last plan.
    pub(super) fn adopt(&mut self, now: Instant, steps: &Steps) {
        self.clear();
        for write in &steps.writes {
            if !(steps.is_gate_behind && write.order == Order::Opening) {
                self.lanes.entry(write.pool.clone()).or_default().writes.push_back(write.clone());
            }
        }
        self.lanes.retain(|_, lane| {
            lane.forget_old_reverts(now);
            !lane.writes.is_empty() || lane.in_flight.is_some() || !lane.reverts.is_empty()
        });
        for lane in self.lanes.values_mut() {
            let waiting = lane.writes.iter().filter(|write| write.order == Order::AtLeisure);
            let since =
                |write: &Write| lane.wanted_since.get(&write.target).copied().unwrap_or(now);
            lane.wanted_since = waiting.map(|write| (write.target.clone(), since(write))).collect();
        }
        self.wake_at = Some(now);
    }

    /// For a write that needs no plan.
    pub(super) fn push_first(&mut self, now: Instant, write: Write) {
        self.lanes.entry(write.pool.clone()).or_default().writes.push_front(write);
        self.wake_at = Some(now);
    }

    /// `may_open` is asked of each opening that is otherwise due.
    pub(super) fn next(
        &mut self,
        now: Now,
        store: &Store,
        may_open: impl Fn(&Write) -> bool,
        out: &mut VecDeque<Output>,
    ) -> Option<Write> {
        loop {
            self.wake_at.filter(|time| *time <= now.instant)?;
            if now.instant < self.next_write {
                self.wake_at = Some(self.next_write);
                return None;
            }
            let (name, place) = self.choose(now.instant, &may_open)?;
            let lane = self.lanes.get_mut(&name)?;
            let mut write = lane.writes.remove(place)?;
            self.wake_at = Some(now.instant);
            if write.version.is_some() {
                let Some(version) = store.version_after(&write.target, write.version) else {
                    let error =
                        ApiError { code: Some(409), ..ApiError::other("it keeps changing") };
                    self.fail(now, write, error, out);
                    continue;
                };
                write.version = Some(version);
            }
            (lane.in_flight, lane.served_at) = (Some(write.target.clone()), Some(now.instant));
            self.next_write = now.instant + self.interval;
            if write.order == Order::AtLeisure {
                self.next_at_leisure = now.instant + self.interval * LEISURE;
            }
            self.attempts.note_sent(&write);
            return Some(write);
        }
    }

    /// The lane that has waited longest among those with the most urgent write, and that write's place.
    fn choose(&mut self, now: Instant, may_open: impl Fn(&Write) -> bool) -> Option<(Text, usize)> {
        let gate = Target::of_gate();
        let mut for_gate = self.lanes.get("").into_iter().flat_map(|lane| &lane.writes);
        // A hold is lifted after its permit is there, so that Karpenter is not refused in between.
        let awaits_gate = self.is_writing(&gate) || for_gate.any(|write| write.target == gate);
        let (mut best, mut wake_at) = (None, None);
        for (name, lane) in self.lanes.iter().filter(|(_, lane)| lane.in_flight.is_none()) {
            for (place, write) in lane.writes.iter().enumerate() {
                let due = self.due(lane, write).filter(|due| *due > now);
                let is_held_back = write.order == Order::Opening
                    && (awaits_gate && write.target != gate || !may_open(write));
                if due.is_none() && !is_held_back {
                    // A pool with thousands of holds to write must not keep another from opening.
                    let urgency = match write.order {
                        Order::Hold | Order::Opening => Order::Withdrawal,
                        order => order,
                    };
                    best = best.into_iter().chain([(urgency, lane.served_at, name, place)]).min();
                    break;
                }
                wake_at = wake_at.into_iter().chain(due).min();
            }
        }
        self.wake_at = wake_at;
        best.map(|(.., name, place)| (name.clone(), place))
    }

    fn due(&self, lane: &Lane, write: &Write) -> Option<Instant> {
        let by_order = match write.order {
            Order::Opening => self.settled_at,
            Order::AtLeisure => {
                let wanted_since = lane.wanted_since.get(&write.target);
                let rested_at = wanted_since.map(|since| *since + real(self.options.min_hold));
                rested_at.max(Some(self.next_at_leisure))
            }
            _ => None,
        };
        let resumes_at =
            lane.resumes_at.filter(|(kind, _)| *kind == write.target.kind).map(|(_, time)| time);
        by_order.max(resumes_at).max(self.attempts.retry_at(write))
    }

    /// The store has the object of a reply that is `Ok`.
    pub(super) fn handle(
        &mut self,
        now: Now,
        write: Write,
        reply: Result<(), ApiError>,
        store: &Store,
        out: &mut VecDeque<Output>,
    ) {
        let lane = self.lanes.entry(write.pool.clone()).or_default();
        (lane.in_flight, self.wake_at, self.needs_plan) = (None, Some(now.instant), true);
        if write.needs_settling && reply.as_ref().err().is_none_or(ApiError::leaves_doubt) {
            self.settled_at = Some(now.instant + real(self.options.settle));
        }
        if let Err(error) = reply {
            out.push_back(Report::WriteFailed(write.clone(), error.clone()).into());
            return self.fail(now, write, error, out);
        }
        (lane.backoff, self.backoff) = (Backoff::default(), Backoff::default());
        self.attempts.note_made(now.instant, &write);
        let target = write.target.clone();
        out.push_back(Report::Wrote(write).into());
        self.note_object(now.instant, &target, store, out);
    }

    fn fail(&mut self, now: Now, write: Write, error: ApiError, out: &mut VecDeque<Output>) {
        let (at, lane) = (now.instant, self.lanes.entry(write.pool.clone()).or_default());
        self.needs_plan = true;
        if error.leaves_doubt() {
            self.doubt_until = Some(at + DOUBT_LASTS);
        }
        if error.is_throttled() {
            self.next_write = at + self.backoff.after(&error);
        }
        match self.attempts.note_failure(now, &write, &error, &self.options) {
            Failure::First if error.leaves_doubt() => {
                lane.resumes_at = Some((write.target.kind, at + lane.backoff.after(&error)))
            }
            Failure::Last => out.push_back(Report::GaveUp(write, error).into()),
            _ => {}
        }
    }

    /// Notices that someone has undone a write of ours.
    pub(super) fn note_object(
        &mut self,
        now: Instant,
        target: &Target,
        store: &Store,
        out: &mut VecDeque<Output>,
    ) {
        let Some(write) = self.attempts.note_object(now, target, store.get(target)) else { return };
        let lane = self.lanes.entry(write.pool.clone()).or_default();
        lane.forget_old_reverts(now);
        lane.reverts.push_back(now);
        out.push_back(Report::Reverted(write, lane.is_contested()).into());
    }
}
