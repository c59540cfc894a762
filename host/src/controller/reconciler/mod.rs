//! The controller as a state machine, with no I/O and no clock.
//!
//! Its driver hands in what happens with [`Reconciler::handle`], carries out what
//! [`Reconciler::poll`] returns until that is `None`, and polls again by [`Reconciler::wake_at`].

mod attempts;
mod details;
mod election;
mod facts;
mod history;
mod messages;
mod pacing;
mod pool_events;
mod queue;
mod round;
mod self_report;
mod source;
mod stopping;
mod store;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::SubsecRound;
pub(super) use details::cause as cause_for_history;
pub(super) use election::{Election, Holder, Wish};
use facts::Facts;
use history::History;
#[cfg(test)]
pub(super) use messages::WatchId;
pub(super) use messages::{
    FactNews, Input, Now, Observation, Output, REQUEST_TIMEOUT, Reply, Report, Request,
};
use pacing::{LONGEST_REST, Pacing};
use queue::Queue;
pub(super) use round::Round;
use round::{Findings, Job, Screening, Snapshot};
pub(super) use source::Source;
use stopping::Stopping;
use store::{Changes, Store};

use super::RunOptions;
use super::options::real;
use super::standstills::Standstills;
use super::write::{Action, Write};
use crate::cluster::{ControllerNote, Kind, Node, Objects};
use crate::plan::{Baseline, Urgency};
use crate::planner::Planner;

/// A stop has several times to keep, and is short.
const STOP_TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum State {
    /// Keeps its store current, and waits for the Lease.
    StandingBy,
    /// Waits until the store is current and the history is read. It writes nothing.
    Syncing,
    Enforcing,
    /// Plans, without `--enforce`.
    Observing,
    /// `release` has run, so it does nothing until it is restarted.
    Released,
    Stopping(Stopping),
    /// It is not clean if something may be left open.
    Stopped {
        is_clean: bool,
    },
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::StandingBy => "standing-by",
            Self::Syncing => "syncing",
            Self::Enforcing => "enforcing",
            Self::Observing => "observing",
            Self::Released => "released",
            Self::Stopping(_) | Self::Stopped { .. } => "stopping",
        }
    }
}

pub(super) struct Reconciler {
    options: RunOptions,
    planner: Planner,
    state: State,
    /// `None` only observes.
    election: Option<Election>,
    /// When the term began that the history was read for.
    term: Option<Instant>,
    store: Store,
    facts: Facts,
    history: History,
    note: ControllerNote,
    queue: Queue,
    standstills: Standstills,
    pacing: Pacing,
    /// Of the last plan, if that is being carried out.
    baseline: Option<Arc<Baseline>>,
    /// As the last look of a stop found.
    has_leftovers: bool,
    out: VecDeque<Output>,
}

impl Reconciler {
    /// `identity` is its name in the Lease.
    pub(super) fn new(options: RunOptions, identity: String, planner: Planner, now: Now) -> Self {
        let at = now.instant;
        let mut note = ControllerNote::new(&identity);
        note.note_config(Ok(&planner), now.time.trunc_subsecs(0));
        let mut reconciler = Self {
            note,
            facts: Facts::default(),
            state: if options.enforce { State::StandingBy } else { State::Syncing },
            election: options
                .enforce
                .then(|| Election::new(identity, real(options.lease_duration))),
            term: None,
            store: Store::new(planner.fields()),
            history: History::new(now.time.trunc_subsecs(0)),
            queue: Queue::new(&options, at),
            standstills: Standstills::default(),
            pacing: Pacing::new(at),
            baseline: None,
            has_leftovers: false,
            out: VecDeque::new(),
            options,
            planner,
        };
        reconciler.heed_planner();
        reconciler
    }

    fn heed_planner(&mut self) {
        self.facts.follow(&self.planner.facts, &mut self.out);
        self.options
            .lacking_gates(&self.planner)
            .into_iter()
            .for_each(|warning| self.warn(warning));
    }

    pub(super) fn state(&self) -> State {
        self.state
    }

    pub(super) fn is_current(&self) -> bool {
        self.store.is_current()
    }

    /// Whether a plan has taken far longer than all its plugins may.
    pub(super) fn is_hung(&self, now: Instant) -> bool {
        self.pacing.is_hung(now)
    }

    pub(super) fn handle(&mut self, now: Now, input: Input) {
        let (at, whole) = (now.instant, Now { time: now.time.trunc_subsecs(0), ..now });
        match input {
            Input::Watched(id, observation) => {
                let target = self.store.observe(at, id, observation, &mut self.out);
                if let Some(target) = target.filter(|_| self.state == State::Enforcing) {
                    self.queue.note_object(at, &target, &self.store, &mut self.out);
                }
            }
            Input::Replied(Reply::Lease(reply)) => {
                match self.election.as_mut().map(|election| election.handle(now, reply)) {
                    Some(Ok(request)) => self.out.extend(request.map(Output::Send)),
                    Some(Err(error)) => {
                        self.warn(format!("cannot take or renew the Lease: {error}"))
                    }
                    None => {}
                }
            }
            Input::Replied(Reply::History(reply)) => {
                let was_loaded = self.history.is_loaded;
                self.history
                    .handle(whole, reply)
                    .into_iter()
                    .for_each(|warning| self.warn(warning));
                if was_loaded != self.history.is_loaded {
                    self.plan_anew(at);
                }
                self.queue.wake_at = Some(at);
            }
            Input::Replied(Reply::Patch(write, reply)) => {
                let reply = reply.map(|object| self.store.put_reply(write.target.kind, object));
                self.queue.handle(whole, *write, reply, &self.store, &mut self.out);
            }
            Input::Fact(source, news) => self.facts.handle(whole, &source, news),
            Input::Planned(round) => self.adopt(now, round),
            Input::Screened(findings) => self.heed_screening(at, findings),
            Input::Reconfigured(Err(error)) => {
                self.note.note_config(Err(&error), whole.time);
                self.pacing.want_plan(Urgency::Normal, at);
            }
            Input::Reconfigured(Ok(planner)) => {
                self.note.note_config(Ok(&planner), whole.time);
                self.store.keep_fields(planner.fields());
                self.planner = planner;
                self.heed_planner();
                self.plan_anew(at);
            }
            Input::Stop if matches!(self.state, State::Stopping(_) | State::Stopped { .. }) => {}
            Input::Stop => {
                self.history.check_now();
                self.enter(at, State::Stopping(Stopping::new(at, self.state == State::Enforcing)));
            }
        }
    }

    pub(super) fn poll(&mut self, now: Now) -> Option<Output> {
        if self.out.is_empty() {
            self.advance(now);
        }
        self.out.pop_front()
    }

    pub(super) fn wake_at(&self, now: Instant) -> Instant {
        let is_planning = matches!(self.state, State::Enforcing | State::Observing);
        let times = [
            self.store.wake_at(),
            self.facts.wake_at(),
            self.election.as_ref().and_then(|election| election.wake_at(now)),
            self.history.wake_at(),
            self.queue.wake_at,
            self.pacing.wake_at().filter(|_| is_planning),
            matches!(self.state, State::Stopping(_)).then_some(now + STOP_TICK),
        ];
        times
            .into_iter()
            .flatten()
            .filter(|time| *time > now)
            .fold(now + LONGEST_REST, Instant::min)
    }

    fn warn(&mut self, warning: String) {
        self.out.push_back(Report::Warning(warning).into());
    }

    fn advance(&mut self, now: Now) {
        let at = now.instant;
        let state = self.next_state(now);
        self.enter(at, state);
        self.store.start_watches(at, &mut self.out);
        if matches!(self.state, State::StandingBy | State::Syncing | State::Released) {
            self.store.forget_changes();
        }
        let wish = match self.state {
            State::Stopped { .. } | State::Released => return,
            State::Stopping(stopping) => stopping.wish(),
            State::StandingBy if self.store.is_current() => Wish::Lead,
            State::StandingBy
                if self.election.as_ref().is_none_or(|each| each.holder != Holder::Us) =>
            {
                Wish::Follow
            }
            _ if self.store.is_broken() => Wish::Follow,
            _ => Wish::Lead,
        };
        let mut is_leader = false;
        let is_settled = self.queue.is_idle() && self.doubt_until() <= Some(at);
        if let Some(election) = &mut self.election {
            election.is_settled = is_settled;
            election.wish(wish);
            if self.history.watched_until > election.watched_until && self.history.is_saved() {
                election.watched_until = self.history.watched_until;
            }
            self.out.extend(election.poll(at).map(Output::Send));
            is_leader = election.term(at).is_some();
        }
        if is_leader && self.term.is_some() || self.election.is_none() {
            self.out.extend(self.history.poll(at, is_leader).map(Output::Send));
        }
        if matches!(self.state, State::Enforcing | State::Observing) {
            self.plan_if_due(now);
            self.screen_if_due(now);
        }
        let is_undoing = matches!(self.state, State::Stopping(stopping) if stopping.is_undoing());
        if is_leader && (self.state == State::Enforcing || is_undoing) {
            // A plan that is being made would not know of an opening.
            let may_open = |write: &Write| {
                !self.pacing.is_planning()
                    && self.history.is_sound()
                    && self.history.has_stored_rollouts()
                    && (write.action != Action::Mark || self.history.has_stored(&write.target.name))
            };
            let whole = Now { time: now.time.trunc_subsecs(0), ..now };
            let write = self.queue.next(whole, &self.store, may_open, &mut self.out);
            self.out.extend(write.map(|write| Output::Send(Request::Patch(write.into()))));
        }
        let Changes { urgency, touched } = &self.store.changes;
        let of_writes = self.queue.needs_plan.then_some(Urgency::Normal);
        if let Some(urgency) = self.facts.urgency(at).max(*urgency).max(of_writes) {
            self.pacing.note_change(urgency, at, touched.is_some() && self.baseline.is_some());
        }
    }

    fn next_state(&mut self, now: Now) -> State {
        let term = self.election.as_ref().map(|election| election.term(now.instant));
        match (self.state, term) {
            (State::Stopping(stopping), _) => return self.go_on_stopping(now, stopping),
            (State::Stopped { .. }, _) => return self.state,
            _ if self.election.as_ref().is_some_and(|election| election.is_released) => {
                return State::Released;
            }
            (_, Some(None)) => return State::StandingBy,
            (state, Some(Some(term)))
                if state == State::StandingBy || self.term != Some(term.began) =>
            {
                // Our watches may be behind the last writes of the leader before.
                self.store.list_again(Kind::is_machine);
                self.queue.begin_term(now.instant, &self.store);
                if self.term.replace(term.began) != Some(term.began) {
                    let time = now.time.trunc_subsecs(0);
                    self.history.begin_term(time, term.watched_until);
                    term.watched_until
                        .into_iter()
                        .for_each(|since| self.standstills.add(since, time));
                }
            }
            _ => {}
        }
        match () {
            () if !self.store.is_current()
                || !self.history.is_loaded && !self.history.has_failed =>
            {
                State::Syncing
            }
            () if self.options.enforce => State::Enforcing,
            () => State::Observing,
        }
    }

    fn enter(&mut self, now: Instant, state: State) {
        if std::mem::replace(&mut self.state, state).name() != state.name() {
            self.plan_anew(now);
            if state == State::Enforcing {
                self.queue.note_lists(now);
            }
        }
    }

    /// No plan so far may be acted on.
    fn plan_anew(&mut self, now: Instant) {
        self.queue.clear(now);
        self.queue.needs_plan = true;
        self.baseline = None;
        self.pacing.start_over(now);
    }

    fn plan_if_due(&mut self, now: Now) {
        if !self.pacing.start_plan(now.instant) {
            return;
        }
        let at = now.time.trunc_subsecs(0);
        self.history.note_absence(at).into_iter().for_each(|warning| self.warn(warning));
        self.queue.note_snapshot();
        self.store.forget_changes();
        self.facts.forget_changes(now.instant);
        let job = Job {
            snapshot: self.snapshot(now),
            standstills: self.standstills.clone(),
            unwritable: self.queue.attempts.unwritable(),
        };
        self.out.push_back(Output::Plan(job.into()));
    }

    fn screen_if_due(&mut self, now: Now) {
        let Some(baseline) =
            self.baseline.clone().filter(|_| self.pacing.start_screening(now.instant))
        else {
            return;
        };
        let touched = self.store.changes.touched.take().unwrap_or_default();
        let screening = Screening { snapshot: self.snapshot(now), baseline, touched };
        self.out.push_back(Output::Screen(screening.into()));
    }

    fn snapshot(&self, now: Now) -> Snapshot {
        let at = now.time.trunc_subsecs(0);
        let facts = self.facts.snapshot(Now { time: at, ..now });
        Snapshot {
            objects: Objects { facts, ..self.store.snapshot() },
            record: self.history.record.clone(),
            planner: self.planner.clone(),
            options: self.options.clone(),
            outcomes: self.queue.attempts.outcomes(now.instant),
            at,
        }
    }

    fn heed_screening(&mut self, now: Instant, Findings { screened, closed, holds }: Findings) {
        if !self.pacing.end_screening(now) {
            return;
        }
        if screened.has_lost_pick {
            self.plan_anew(now);
        }
        self.queue.close(now, &closed, holds);
        self.pacing.want_plan(screened.urgency, now);
    }

    fn adopt(&mut self, now: Now, round: Box<Round>) {
        let at = now.instant;
        let Some(took) = self.pacing.end_plan(at) else { return };
        let steering = round.planned.as_ref().ok().map(|(_, steering)| steering);
        let wait_ends_at = steering.and_then(|steering| steering.wait_ends_at);
        for (urgency, time) in
            [(Urgency::Normal, round.steps.changes_at), (Urgency::Routine, wait_ends_at)]
        {
            time.inspect(|time| self.pacing.want_plan(urgency, at + real(*time - now.time)));
        }
        self.baseline =
            steering.filter(|_| self.options.enforce).map(|steering| steering.baseline.clone());
        self.standstills = round.standstills.clone();
        if self.state == State::Enforcing {
            self.queue.adopt(at, &round.steps, &mut self.out);
        }
        let contested: Vec<_> = self.queue.contested(at).cloned().collect();
        let refused = self.queue.attempts.outcomes(at).refused;
        self.history.note_controller(self.note.with_problems(
            round.planned.as_ref().err(),
            &refused,
            &contested,
            &self.options.unknown_gated_pools(&round.cluster),
        ));
        self.record(at, &round);
        self.out.push_back(Report::Planned { round, took, contested }.into());
    }

    fn record(&mut self, now: Instant, round: &Round) {
        let Ok((plan, steering)) = &round.planned else { return };
        let marks = round
            .steps
            .writes
            .iter()
            .filter(|write| write.action == Action::Mark && self.options.enforce);
        let marks = marks.map(|write| &*write.target.name).collect();
        let is_settled =
            |node: &Node| self.queue.is_settled(now, node.pool_name().unwrap_or_default());
        let begun = self.history.note_plan((plan, steering), &marks, is_settled);
        // Without the stored history, all would seem new.
        if !self.options.enforce || !self.history.is_loaded {
            return;
        }
        self.out.extend(
            begun.into_iter().map(|each| Report::Disruption(each.pool, each.reason).into()),
        );
        for event in self.history.note_pool_events(steering) {
            let pool = round.cluster.pools().iter().find(|pool| pool.name == event.pool);
            self.out
                .push_back(Report::PoolEvent(event, pool.and_then(|pool| pool.uid.clone())).into());
        }
    }
}
