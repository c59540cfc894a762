//! Decides which write is safe to send next. Each pool makes its own progress, and waits only for
//! those that it shares a budget with.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::attempts::{Attempts, Failure, REVERTS_LAST};
use super::messages::{LONGEST_WRITE, Now, Output, REQUEST_TIMEOUT, Report};
use super::store::Store;
use crate::cluster::{Kind, Text};
use crate::controller::failure::{ApiError, Backoff};
use crate::controller::options::real;
use crate::controller::steps::Steps;
use crate::controller::write::{Order, Target, Write};
use crate::controller::{RunOptions, gate};

/// Karpenter's steps take a moment. One that takes this long is stuck, and is waited for no more.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// Where nodes keep drifting, a pool never settles. After so many lulls that were too short, a lull will do.
const MOST_LULLS: u32 = 4;
/// A lull is at least one part in so many of `--settle`. The holds for a new image leave none.
const LULL: u32 = 5;
/// How long a pool's urgent writes go before other pools' writes.
const HEAD_START: Duration = Duration::from_secs(1);
/// Writes at leisure use one part in so many of the rate.
const LEISURE: u32 = 4;
/// So many reverts are no accident.
const CONTESTED_FROM: usize = 3;

pub(super) struct Queue {
    options: RunOptions,
    pools: BTreeMap<Text, Pool>,
    pub(super) attempts: Attempts,
    /// The time between two writes.
    interval: Duration,
    next_write: Instant,
    next_at_leisure: Instant,
    /// For when the server asks for fewer requests.
    backoff: Backoff,
    /// Until then, a write that got no answer may yet be made.
    pub(super) doubt_until: Option<Instant>,
    /// No pool opens anything before this.
    opens_at: Instant,
    /// When it is next worth looking for a write.
    pub(super) wake_at: Option<Instant>,
    /// A write has failed, so the plan has to be made again.
    pub(super) needs_plan: bool,
}

#[derive(Default)]
struct Pool {
    /// In their order.
    writes: VecDeque<Write>,
    /// `None` shares no budget.
    group: Option<usize>,
    /// A pool has one write on its way at a time. This is its order, and whether it is awaited.
    in_flight: Option<(Order, bool)>,
    /// The plan that is being made may not know of an opening.
    has_unseen_opening: bool,
    /// The last plan does not know how a write went, so its openings are void.
    is_plan_outdated: bool,
    /// What Karpenter has yet to do before anything opens, and since when.
    waits: BTreeMap<String, Instant>,
    /// Until then Karpenter may still act on what it saw before a node was closed.
    settled_at: Option<Instant>,
    /// Nothing opens before this: an opening may have been made, one was taken back, or openings are being reverted.
    opens_at: Option<Instant>,
    /// The last `settled_at` among the pools that it shares a budget with, and the lulls in a row before it.
    lulls: Option<(Instant, u32)>,
    /// Since when each write at leisure has been called for.
    wanted_since: BTreeMap<Target, Instant>,
    /// For when one object after another fails.
    backoff: Backoff,
    /// For the writes to objects of that kind.
    resumes_at: Option<(Kind, Instant)>,
    served_at: Option<Instant>,
    /// When writes of ours were undone, and whether each had opened.
    reverts: VecDeque<(Instant, bool)>,
}

/// When pools that share a budget may open something.
#[derive(Clone, Copy, Default)]
struct Clearance {
    is_blocked: bool,
    opens_at: Option<Instant>,
    settled_at: Option<Instant>,
}

impl Pool {
    fn insert(&mut self, write: Write) {
        self.writes.insert(self.writes.partition_point(|each| each.order <= write.order), write);
    }

    fn awaits(&self, latest: Order) -> bool {
        self.in_flight.is_some_and(|(order, is_awaited)| is_awaited && order <= latest)
            || self.writes.iter().take_while(|write| write.order <= latest).any(Write::is_awaited)
    }

    fn is_exposed(&self) -> bool {
        let closing = self.writes.iter().take_while(|write| write.order <= Order::Drifting);
        closing.into_iter().any(|write| write.order == Order::Drifting && write.is_awaited())
    }

    fn is_waiting(&self, now: Instant) -> bool {
        self.waits.values().any(|since| now - *since < LONGEST_WAIT)
    }

    fn count_lulls(&mut self, settled_at: Option<Instant>, settle: Duration) {
        self.lulls = settled_at.map(|time| match self.lulls {
            Some((before, count)) if time < before + settle => {
                (time, count + u32::from(time >= before + settle / LULL))
            }
            _ => (time, 0),
        });
    }

    fn clearance(&self, now: Instant) -> Clearance {
        let is_blocked = self.is_plan_outdated || self.is_waiting(now) || self.awaits(Order::Ahead);
        Clearance { is_blocked, opens_at: self.opens_at, settled_at: self.settled_at }
    }
}

impl Clearance {
    fn and(self, other: Self) -> Self {
        Self {
            is_blocked: self.is_blocked || other.is_blocked,
            opens_at: self.opens_at.max(other.opens_at),
            settled_at: self.settled_at.max(other.settled_at),
        }
    }
}

impl Queue {
    pub(super) fn new(options: &RunOptions, now: Instant) -> Self {
        Self {
            options: options.clone(),
            pools: BTreeMap::new(),
            attempts: Attempts::default(),
            interval: Duration::from_secs_f64(1.0 / options.write_rate),
            next_write: now,
            next_at_leisure: now,
            backoff: Backoff::default(),
            doubt_until: None,
            opens_at: now,
            wake_at: None,
            needs_plan: false,
        }
    }

    fn settle(&self) -> Duration {
        real(self.options.settle)
    }

    /// Karpenter may be behind the last writes of the leader before.
    pub(super) fn begin_term(&mut self, now: Instant, store: &Store) {
        self.opens_at = now + self.settle();
        self.attempts.forget_writes(|target| store.get(target).is_some());
    }

    /// A list is as old as its first page, and its watch has yet to catch up.
    pub(super) fn note_lists(&mut self, now: Instant) {
        self.opens_at = self.opens_at.max(now + self.settle() / LULL);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pools.values().all(|pool| pool.in_flight.is_none())
    }

    /// Whether Karpenter has had the time to see all that we have closed in a pool.
    pub(super) fn is_settled(&self, now: Instant, pool: &str) -> bool {
        self.opens_at <= now
            && self.pools.get(pool).is_none_or(|pool| {
                let clearance = pool.clearance(now);
                !clearance.is_blocked
                    && pool.in_flight.is_none()
                    && clearance.opens_at.max(clearance.settled_at) <= Some(now)
            })
    }

    pub(super) fn contested(&self, now: Instant) -> impl Iterator<Item = &Text> {
        let is_contested = move |pool: &Pool| {
            pool.reverts.len() >= CONTESTED_FROM
                && now - pool.reverts[pool.reverts.len() - CONTESTED_FROM].0 < REVERTS_LAST
        };
        self.pools.iter().filter(move |(_, pool)| is_contested(pool)).map(|(name, _)| name)
    }

    pub(super) fn note_snapshot(&mut self) {
        self.needs_plan = false;
        for pool in self.pools.values_mut() {
            pool.has_unseen_opening = matches!(pool.in_flight, Some((Order::Opening, _)));
        }
    }

    /// Drops the writes that have not been sent.
    pub(super) fn clear(&mut self, now: Instant) {
        let settled_at = Some(now + self.settle());
        for pool in self.pools.values_mut() {
            if pool.is_exposed() {
                pool.settled_at = settled_at;
            }
            pool.writes.clear();
        }
    }

    /// For a stop. Only the server's own wish for a pause still counts.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.clear(now);
        (self.interval, self.needs_plan) = (Duration::ZERO, true);
        self.attempts.forget_waits(now);
        self.pools
            .values_mut()
            .for_each(|pool| (pool.backoff, pool.resumes_at) = (Backoff::default(), None));
    }

    /// In place of the writes of the last plan.
    pub(super) fn adopt(&mut self, now: Instant, steps: &Steps, out: &mut VecDeque<Output>) {
        self.clear(now);
        let mut before = std::mem::take(&mut self.pools);
        let named = steps
            .groups
            .iter()
            .map(|(name, _)| name)
            .chain(steps.writes.iter().map(|write| &write.pool))
            .chain(steps.unsettled.iter().map(|(name, _)| name));
        for name in named.collect::<BTreeSet<_>>() {
            self.pools.insert(name.clone(), before.remove(name).unwrap_or_default());
        }
        self.pools.extend(before.into_iter().filter(|(_, pool)| {
            pool.in_flight.is_some() || pool.settled_at.max(pool.opens_at) > Some(now)
        }));
        for write in &steps.writes {
            self.pools.entry(write.pool.clone()).or_default().writes.push_back(write.clone());
        }
        for (name, pool) in &mut self.pools {
            pool.group =
                steps.groups.iter().find(|(each, _)| each == name).map(|(_, group)| *group);
            pool.is_plan_outdated = pool.has_unseen_opening;
            let waiting = pool.writes.iter().filter(|write| write.order == Order::AtLeisure);
            let since =
                |write: &Write| pool.wanted_since.get(&write.target).copied().unwrap_or(now);
            pool.wanted_since = waiting.map(|write| (write.target.clone(), since(write))).collect();
            let causes = steps.unsettled.iter().filter(|(each, _)| each == name);
            pool.waits = causes
                .map(|(_, cause)| (cause.clone(), pool.waits.get(cause).copied().unwrap_or(now)))
                .collect();
            for (cause, _) in pool.waits.iter().filter(|(_, since)| now - **since >= LONGEST_WAIT) {
                let warning =
                    format!("no longer waiting, after {}s: {cause}", LONGEST_WAIT.as_secs());
                out.push_back(Report::Warning(warning).into());
            }
        }
        self.wake_at = Some(now);
    }

    /// Adds holds to the writes of the last plan, in place of those that it had for these nodes.
    pub(super) fn close(&mut self, now: Instant, nodes: &[Text], holds: Vec<Write>) {
        for pool in self.pools.values_mut() {
            pool.writes.retain(|write| {
                write.target.kind != Kind::Node || !nodes.contains(&write.target.name)
            });
        }
        for hold in holds {
            self.pools.entry(hold.pool.clone()).or_default().insert(hold);
            self.wake_at = Some(now);
        }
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
            let pool = self.pools.get_mut(&name)?;
            let mut write = pool.writes.remove(place)?;
            self.wake_at = Some(now.instant);
            let Some(version) = store.version_after(&write.target, write.version) else {
                let error = ApiError { code: Some(409), ..ApiError::other("it keeps changing") };
                self.fail(now, write, error, out);
                continue;
            };
            write.version = Some(version);
            (pool.in_flight, pool.served_at) =
                (Some((write.order, write.is_awaited())), Some(now.instant));
            self.next_write = now.instant + self.interval;
            if write.order == Order::AtLeisure {
                self.next_at_leisure = now.instant + self.interval * LEISURE;
            }
            self.attempts.note_sent(&write);
            return Some(write);
        }
    }

    /// The pool that has waited longest, and the place of its first write that is due.
    fn choose(&mut self, now: Instant, may_open: impl Fn(&Write) -> bool) -> Option<(Text, usize)> {
        let mut groups = BTreeMap::<usize, Clearance>::new();
        for (group, pool) in self.pools.values().filter_map(|pool| Some((pool.group?, pool))) {
            let shared = groups.entry(group).or_default();
            *shared = shared.and(pool.clearance(now));
        }
        let clearance_of = |pool: &Pool| {
            pool.group
                .and_then(|group| groups.get(&group).copied())
                .unwrap_or_else(|| pool.clearance(now))
        };
        let settle = self.settle();
        for pool in self.pools.values_mut() {
            pool.count_lulls(clearance_of(pool).settled_at, settle);
        }
        let (mut best, mut wake_at) = (None, None);
        for (name, pool) in self.pools.iter().filter(|(_, pool)| pool.in_flight.is_none()) {
            let clearance = clearance_of(pool);
            let mut passed = None;
            for (place, write) in pool.writes.iter().enumerate() {
                // A node whose mark has to wait keeps its hold.
                let is_next = write.order != Order::Opening || passed != Some(&write.subject);
                let due = self.due(pool, write, clearance, now).filter(|_| is_next);
                if due.is_some_and(|due| due <= now)
                    && (write.order != Order::Opening || may_open(write))
                {
                    let head_start =
                        if write.order <= Order::Drifting { Duration::ZERO } else { HEAD_START };
                    let rank = (
                        write.order == Order::AtLeisure,
                        pool.served_at.unwrap_or(self.opens_at.min(now)) + head_start,
                        write.order,
                        name,
                        place,
                    );
                    best = best.into_iter().chain([rank]).min();
                    break;
                }
                passed = (write.order == Order::Opening).then_some(&write.subject);
                wake_at = wake_at.into_iter().chain(due.filter(|due| *due > now)).min();
            }
        }
        self.wake_at = wake_at;
        best.map(|(.., name, place)| (name.clone(), place))
    }

    /// `None` if it waits for more than time.
    fn due(
        &self,
        pool: &Pool,
        write: &Write,
        clearance: Clearance,
        now: Instant,
    ) -> Option<Instant> {
        let by_order = match write.order {
            Order::Opening if clearance.is_blocked => return None,
            Order::Opening => {
                let is_restless = pool.lulls.is_some_and(|(_, count)| count >= MOST_LULLS);
                let spared =
                    if is_restless { self.settle() - self.settle() / LULL } else { Duration::ZERO };
                let settled_at = clearance.settled_at.map(|time| time - spared);
                settled_at.max(clearance.opens_at).max(Some(self.opens_at))
            }
            Order::AtLeisure => {
                let wanted_since = pool.wanted_since.get(&write.target).copied().unwrap_or(now);
                Some(self.next_at_leisure.max(wanted_since + real(self.options.min_hold)))
            }
            _ => None,
        };
        let resumes_at =
            pool.resumes_at.filter(|(kind, _)| *kind == write.target.kind).map(|(_, time)| time);
        by_order.max(resumes_at).max(self.attempts.retry_at(write)).max(Some(now))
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
        let settled_at = Some(now.instant + self.settle());
        let pool = self.pools.entry(write.pool.clone()).or_default();
        (pool.in_flight, self.wake_at) = (None, Some(now.instant));
        if let Err(error) = reply {
            out.push_back(Report::WriteFailed(write.clone(), error.clone()).into());
            return self.fail(now, write, error, out);
        }
        (pool.backoff, self.backoff, self.needs_plan) =
            (Backoff::default(), Backoff::default(), true);
        if write.order == Order::Drifting {
            pool.settled_at = settled_at;
        }
        // Its slot goes to the next node, so no lull will do.
        pool.opens_at = pool.opens_at.max(settled_at.filter(|_| write.ends_invitation));
        // At once, as an apply fails for as long as we own the list.
        if let Some(object) = store.get(&write.target).filter(|_| write.order != Order::Ownership) {
            let disowning = object.pool().and_then(gate::disowning);
            let disowning =
                disowning.map(|write| Write { version: Some(object.version()), ..write });
            disowning.into_iter().for_each(|write| {
                pool.insert(Write { order: Order::Pool, is_optional: true, ..write })
            });
        }
        self.attempts.note_made(now.instant, &write);
        let target = write.target.clone();
        out.push_back(Report::Wrote(write).into());
        self.note_object(now.instant, &target, store, out);
    }

    fn fail(&mut self, now: Now, write: Write, error: ApiError, out: &mut VecDeque<Output>) {
        let (at, settled_at) = (now.instant, Some(now.instant + self.settle()));
        let pool = self.pools.entry(write.pool.clone()).or_default();
        self.needs_plan = true;
        if write.is_awaited() || write.order == Order::Opening {
            (pool.is_plan_outdated, pool.has_unseen_opening) =
                (true, pool.has_unseen_opening || write.order == Order::Opening);
        }
        if write.order == Order::Drifting && write.is_awaited() {
            pool.settled_at = settled_at;
        }
        if error.leaves_doubt() {
            self.doubt_until = Some(at + (LONGEST_WRITE - REQUEST_TIMEOUT));
            // If it was made after all, the watch shows that before anything else opens.
            pool.opens_at = pool.opens_at.max(settled_at.filter(|_| {
                write.order == Order::Opening || write.ends_invitation && write.is_awaited()
            }));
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

    /// What is closed again and again is only slowed. What is opened again and again may be
    /// closed for a reason, so the pool opens nothing for a turn.
    pub(super) fn note_object(
        &mut self,
        now: Instant,
        target: &Target,
        store: &Store,
        out: &mut VecDeque<Output>,
    ) {
        let is_paused = |name: &Text| {
            let pool = store.get(&Target { kind: Kind::NodePool, name: name.clone() });
            pool.and_then(|pool| pool.pool()?.own_pause()).is_some()
        };
        let Some(write) = self.attempts.note_object(now, target, store.get(target), is_paused)
        else {
            return;
        };
        let pool = self.pools.entry(write.pool.clone()).or_default();
        pool.reverts.retain(|(time, _)| now - *time < REVERTS_LAST);
        pool.reverts.push_back((now, write.order == Order::Opening));
        if write.order == Order::Opening
            && pool.reverts.iter().filter(|(_, has_opened)| *has_opened).count() >= CONTESTED_FROM
        {
            pool.opens_at = pool.opens_at.max(Some(now + real(self.options.turn)));
        }
        out.push_back(Report::Reverted(write, pool.reverts.len() >= CONTESTED_FROM).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::simulation::options;
    use crate::controller::write::{Action, Change};

    fn write(order: Order, ends_invitation: bool) -> Write {
        Write {
            action: Action::Hold,
            target: Target { kind: Kind::Node, name: "node".into() },
            version: None,
            why: String::new(),
            change: Change::Annotations(Vec::new()),
            order,
            is_optional: false,
            ends_invitation,
            pool: "pool".into(),
            subject: None,
        }
    }

    fn wait_to_open(queue: &mut Queue, now: Instant) -> Duration {
        queue.pools.entry("pool".into()).or_default().writes =
            [write(Order::Opening, false)].into();
        assert_eq!(queue.choose(now, |_| true), None);
        queue.wake_at.unwrap() - now
    }

    #[test]
    fn where_nodes_keep_drifting_a_lull_will_do_but_not_after_an_invitation_is_taken_back() {
        let (start, store) = (Instant::now(), Store::new(Vec::new()));
        let mut queue = Queue::new(&options(false), start);
        let settle = queue.settle();
        let waits = (0..7).map(|step| {
            let now = Now { instant: start + settle / 2 * step, time: Default::default() };
            let closing = write(Order::Drifting, step == 6);
            queue.handle(now, closing, Ok(()), &store, &mut VecDeque::new());
            wait_to_open(&mut queue, now.instant)
        });
        let lull = settle / LULL;
        assert_eq!(Vec::from_iter(waits), [settle, settle, settle, settle, lull, lull, settle]);
    }

    #[test]
    fn nothing_opens_right_after_a_list() {
        let start = Instant::now();
        let (mut queue, later) = (Queue::new(&options(false), start), start + LONGEST_WAIT);
        queue.note_lists(later);
        assert_eq!(wait_to_open(&mut queue, later), queue.settle() / LULL);
    }
}
