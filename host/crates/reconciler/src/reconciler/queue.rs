//! Decides which write to send next. The Gate comes first, and each pool makes its own progress.
//!
//! The invariant: each pool has at most one write in flight, and every write that waits is from the
//! latest plan or is a revocation. Every write but a revocation names the `resourceVersion` that
//! was read, so the API server refuses it if the object has changed since. Its reply counts at
//! once, before the watch shows it.
//!
//! Under the gate, safety rests on no order and no delay here; `steps/turns.rs` says why. The order
//! keeps Karpenter from being refused, and makes restrictions take effect soon:
//!
//! 1. What narrows the gate is sent first.
//! 2. Then come the ends of turns and marks, the holds that Karpenter needs now, and the openings.
//!    A pool sends them in that order, and the pools take turns.
//! 3. Holds that Karpenter may need later follow, and updates of a hold's cause come last.
//!
//! An opening also waits in these cases:
//!
//! - The Gate is behind the config, or has a write waiting or in flight.
//! - A plan is being made, or the history does not have the pick yet. The caller checks these two.
//! - A turn has ended with no proven gate behind it, less than `--settle` ago. Without the gate,
//!   this wait is all that keeps two nodes from going on one slot.
//!
//! A write that has to wait does not block those behind it. A write that fails is dropped, and the
//! next plan calls for it again. [`Attempts`] says how long its object then has to wait.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use mortise_engine::cluster::{Kind, Text};

use super::attempts::{Attempts, Failure, REVERTS_LAST};
use super::messages::{DOUBT_LASTS, Now, Output, Report};
use super::store::Store;
use crate::failure::{ApiError, Backoff};
use crate::options::{Options, std_duration};
use crate::steps::Steps;
use crate::write::{Action, Order, Target, Write};

/// Deferred writes use at most one part in this many of `--write-rate`.
const DEFERRED_SHARE: u32 = 4;
/// A pool is contested once this many of our writes in it were reverted within [`REVERTS_LAST`].
const CONTESTED_FROM: usize = 3;

pub(super) struct Queue {
    options: Options,
    /// The queue of each pool, by its name. The Gate's writes are under the empty name.
    pools: BTreeMap<Text, PoolQueue>,
    pub(super) attempts: Attempts,
    /// The time between two writes.
    interval: Duration,
    /// No write is sent before this time.
    next_write: Instant,
    /// No deferred write is sent before this time.
    next_deferred: Instant,
    /// Grows while the server asks for fewer requests.
    backoff: Backoff,
    /// Until then, a write that got no answer may yet be made.
    pub(super) doubt_until: Option<Instant>,
    /// Until then, Karpenter may take a node whose turn has ended with no gate behind it.
    settled_at: Option<Instant>,
    /// When it is next worth looking for a write.
    pub(super) wake_at: Option<Instant>,
    /// Whether a write has been made or has failed, so that the plan has to be made again.
    pub(super) needs_plan: bool,
}

#[derive(Default)]
struct PoolQueue {
    /// The writes that wait, sorted by their [`Order`].
    writes: VecDeque<Write>,
    /// The object of the one write that has no reply yet.
    in_flight: Option<Target>,
    /// Since when plans have called for each deferred write.
    wanted_since: BTreeMap<Target, Instant>,
    /// Grows while one object after another gets no answer or a server error.
    backoff: Backoff,
    /// The pool's writes to objects of this kind wait until this time.
    resumes_at: Option<(Kind, Instant)>,
    /// When the pool last sent a write.
    served_at: Option<Instant>,
    /// When writes of ours were undone.
    reverts: VecDeque<Instant>,
}

impl PoolQueue {
    fn is_contested(&self) -> bool {
        self.reverts.len() >= CONTESTED_FROM
    }

    fn forget_old_reverts(&mut self, now: Instant) {
        self.reverts.retain(|time| now - *time < REVERTS_LAST);
    }
}

impl Queue {
    pub(super) fn new(options: &Options, now: Instant) -> Self {
        Self {
            options: options.clone(),
            pools: BTreeMap::new(),
            attempts: Attempts::default(),
            interval: Duration::from_secs_f64(1.0 / options.write_rate),
            next_write: now,
            next_deferred: now,
            backoff: Backoff::default(),
            doubt_until: None,
            settled_at: None,
            wake_at: None,
            needs_plan: false,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pools.values().all(|pool| pool.in_flight.is_none())
    }

    pub(super) fn is_writing(&self, target: &Target) -> bool {
        self.pools.values().any(|pool| pool.in_flight.as_ref() == Some(target))
    }

    pub(super) fn contested(&self) -> impl Iterator<Item = &Text> {
        self.pools.iter().filter(|(_, pool)| pool.is_contested()).map(|(name, _)| name)
    }

    /// Drops the writes that wait, except revocations. A revocation is right whatever has changed.
    pub(super) fn keep_revocations(&mut self) {
        for pool in self.pools.values_mut() {
            pool.writes.retain(|write| write.action == Action::Revoke);
        }
    }

    fn clear(&mut self) {
        for pool in self.pools.values_mut() {
            pool.writes.clear();
        }
    }

    /// Drops the writes that wait and lifts the rate limit, for a stop. Only a pause that the
    /// server has asked for still counts.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.clear();
        self.interval = Duration::ZERO;
        self.needs_plan = true;
        self.attempts.forget_waits(now);
        for pool in self.pools.values_mut() {
            (pool.backoff, pool.resumes_at) = (Backoff::default(), None);
        }
    }

    /// Replaces the writes of the last plan with those of a new one.
    pub(super) fn adopt(&mut self, now: Instant, steps: &Steps) {
        self.clear();
        for write in &steps.writes {
            if !(steps.is_gate_behind && write.order == Order::Opening) {
                self.pools.entry(write.pool.clone()).or_default().writes.push_back(write.clone());
            }
        }
        self.pools.retain(|_, pool| {
            pool.forget_old_reverts(now);
            !pool.writes.is_empty() || pool.in_flight.is_some() || !pool.reverts.is_empty()
        });
        for pool in self.pools.values_mut() {
            let waiting = pool.writes.iter().filter(|write| write.order == Order::Deferred);
            let since =
                |write: &Write| pool.wanted_since.get(&write.target).copied().unwrap_or(now);
            pool.wanted_since = waiting.map(|write| (write.target.clone(), since(write))).collect();
        }
        self.wake_at = Some(now);
    }

    /// Puts a write that needs no plan at the head of its queue.
    pub(super) fn push_first(&mut self, now: Instant, write: Write) {
        self.pools.entry(write.pool.clone()).or_default().writes.push_front(write);
        self.wake_at = Some(now);
    }

    /// Returns the write to send now, if any. `may_open` is asked about each opening.
    pub(super) fn next(
        &mut self,
        now: Now,
        store: &Store,
        may_open: impl Fn(&Write) -> bool,
        out: &mut VecDeque<Output>,
    ) -> Option<Write> {
        loop {
            if self.wake_at.is_none_or(|time| time > now.instant) {
                return None;
            }
            if now.instant < self.next_write {
                self.wake_at = Some(self.next_write);
                return None;
            }
            let (name, write_index) = self.choose(now.instant, &may_open)?;
            let pool = self.pools.get_mut(&name)?;
            let mut write = pool.writes.remove(write_index)?;
            self.wake_at = Some(now.instant);
            if write.version.is_some() {
                // A heartbeat changes the version and nothing that a plan reads, so the write
                // follows it. Any other change is a conflict, and needs no request to show that.
                let Some(version) = store.version_after(&write.target, write.version) else {
                    let error =
                        ApiError { code: Some(409), ..ApiError::other("it keeps changing") };
                    self.fail(now, write, error, out);
                    continue;
                };
                write.version = Some(version);
            }
            (pool.in_flight, pool.served_at) = (Some(write.target.clone()), Some(now.instant));
            self.next_write = now.instant + self.interval;
            if write.order == Order::Deferred {
                self.next_deferred = now.instant + self.interval * DEFERRED_SHARE;
            }
            self.attempts.note_sent(&write);
            return Some(write);
        }
    }

    /// Returns the pool with the most urgent write, and that write's index. Among equals, the pool
    /// that has waited longest wins. It also notes when the first write that it passed over is due.
    fn choose(&mut self, now: Instant, may_open: impl Fn(&Write) -> bool) -> Option<(Text, usize)> {
        let gate = Target::of_gate();
        let mut for_gate = self.pools.get("").into_iter().flat_map(|pool| &pool.writes);
        // A hold is lifted after its permit is there, so that Karpenter is not refused in between.
        let awaits_gate = self.is_writing(&gate) || for_gate.any(|write| write.target == gate);
        let mut best = None;
        let mut wake_at = None;
        for (name, pool) in self.pools.iter().filter(|(_, pool)| pool.in_flight.is_none()) {
            for (write_index, write) in pool.writes.iter().enumerate() {
                let due = self.due(pool, write).filter(|due| *due > now);
                let is_held_back = write.order == Order::Opening
                    && (awaits_gate && write.target != gate || !may_open(write));
                if due.is_none() && !is_held_back {
                    // A pool with thousands of holds to write must not keep another from opening.
                    let urgency = match write.order {
                        Order::Hold | Order::Opening => Order::Withdrawal,
                        order => order,
                    };
                    let candidate = (urgency, pool.served_at, name, write_index);
                    if best.is_none_or(|best| candidate < best) {
                        best = Some(candidate);
                    }
                    break;
                }
                wake_at = wake_at.into_iter().chain(due).min();
            }
        }
        self.wake_at = wake_at;
        best.map(|(.., name, write_index)| (name.clone(), write_index))
    }

    /// Returns the time before which the write must not be sent.
    fn due(&self, pool: &PoolQueue, write: &Write) -> Option<Instant> {
        let by_order = match write.order {
            Order::Opening => self.settled_at,
            Order::Deferred => {
                let wanted_since = pool.wanted_since.get(&write.target);
                let rested_at =
                    wanted_since.map(|since| *since + std_duration(self.options.min_hold));
                rested_at.max(Some(self.next_deferred))
            }
            _ => None,
        };
        let resumes_at =
            pool.resumes_at.filter(|(kind, _)| *kind == write.target.kind).map(|(_, time)| time);
        by_order.max(resumes_at).max(self.attempts.retry_at(write))
    }

    /// Takes the reply to a write. If that is `Ok`, the store already has the written object.
    pub(super) fn handle(
        &mut self,
        now: Now,
        write: Write,
        reply: Result<(), ApiError>,
        store: &Store,
        out: &mut VecDeque<Output>,
    ) {
        let pool = self.pools.entry(write.pool.clone()).or_default();
        (pool.in_flight, self.wake_at) = (None, Some(now.instant));
        // No plan rests on the guard. A failure calls for one all the same.
        self.needs_plan |= write.action != Action::Guard;
        // A write that got no answer may have ended the turn too.
        if write.needs_settling && reply.as_ref().err().is_none_or(ApiError::leaves_doubt) {
            self.settled_at = Some(now.instant + std_duration(self.options.settle));
        }
        if let Err(error) = reply {
            out.push_back(Report::WriteFailed(write.clone(), error.clone()).into());
            return self.fail(now, write, error, out);
        }
        (pool.backoff, self.backoff) = (Backoff::default(), Backoff::default());
        self.attempts.note_made(now.instant, &write);
        let target = write.target.clone();
        out.push_back(Report::Wrote(write).into());
        self.note_object(now.instant, &target, store, out);
    }

    fn fail(&mut self, now: Now, write: Write, error: ApiError, out: &mut VecDeque<Output>) {
        let at = now.instant;
        let pool = self.pools.entry(write.pool.clone()).or_default();
        self.needs_plan = true;
        if error.leaves_doubt() {
            self.doubt_until = Some(at + DOUBT_LASTS);
        }
        if error.is_throttled() {
            self.next_write = at + self.backoff.after(&error);
        }
        match self.attempts.note_failure(now, &write, &error, &self.options) {
            Failure::First if error.leaves_doubt() => {
                pool.resumes_at = Some((write.target.kind, at + pool.backoff.after(&error)))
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
        let pool = self.pools.entry(write.pool.clone()).or_default();
        pool.forget_old_reverts(now);
        pool.reverts.push_back(now);
        out.push_back(Report::Reverted(write, pool.is_contested()).into());
    }
}
