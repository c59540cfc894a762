//! The controller as a state machine, with no I/O and no clock.
//!
//! Its driver hands in what happens with [`Reconciler::handle`], carries out what
//! [`Reconciler::poll`] returns until that is `None`, and polls again by [`Reconciler::wake_at`].

mod asks;
mod attempts;
mod details;
mod election;
mod facts;
mod history;
mod history_size;
mod messages;
mod pacing;
mod pool_events;
mod prices;
mod proof;
mod queue;
mod recording;
mod round;
mod self_report;
mod source;
mod stopping;
mod store;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use asks::Asks;
pub(super) use details::cause as cause_for_history;
pub(super) use election::{Election, Holder, Wish};
use facts::Facts;
use history::History;
#[cfg(test)]
pub(super) use messages::WatchId;
pub(super) use messages::{
    FactNews, Input, Now, Observation, Output, REQUEST_TIMEOUT, Reply, Report, Request,
};
use pacing::{LONGEST_REST, Pacing, Urgency};
use prices::Prices;
use proof::Proof;
use queue::Queue;
pub(super) use round::Round;
use round::{Job, Screening, Snapshot};
pub(super) use source::Source;
use stopping::Stopping;
use store::{Changes, Store};

use super::RunOptions;
use super::failure::ApiError;
use super::levers::GateLever;
use super::options::real;
use super::probe::{Probe, Unproven};
use super::standstills::Standstills;
use super::steps::Outcomes;
use super::write::{Order, Target, Write};
use crate::cluster::annotations::{MARKED_FOR, TURN};
use crate::cluster::{ControllerNote, Kind, Objects, Permit, Text};
use crate::loaded_config::LoadedConfig;
use crate::plan::Baseline;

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
    /// Of its Lease and its history.
    namespace: Text,
    planner: LoadedConfig,
    state: State,
    /// `None` only observes.
    election: Option<Election>,
    /// When the term began that the history was read for.
    term: Option<Instant>,
    store: Store,
    facts: Facts,
    prices: Prices,
    history: History,
    note: ControllerNote,
    queue: Queue,
    asks: Asks,
    proof: Proof,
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
    pub(super) fn new(
        options: RunOptions,
        (namespace, identity): (&str, String),
        planner: LoadedConfig,
        now: Now,
    ) -> Self {
        let at = now.instant;
        let mut note = ControllerNote::new(&identity);
        note.note_config(Ok(&planner), now.in_whole_seconds().time);
        let mut reconciler = Self {
            note,
            namespace: namespace.into(),
            asks: Asks::default(),
            proof: Proof::default(),
            facts: Facts::default(),
            prices: Prices::default(),
            state: if options.enforce { State::StandingBy } else { State::Syncing },
            election: options
                .enforce
                .then(|| Election::new(identity, real(options.lease_duration))),
            term: None,
            store: Store::new(planner.fields()),
            history: History::new(now.in_whole_seconds().time),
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
        if let Some(warning) = self.options.lacking_gate(&self.planner.bound()) {
            self.warn(warning);
        }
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
        let (at, whole) = (now.instant, now.in_whole_seconds());
        match input {
            Input::Watched(id, observation) => {
                let target = self.store.observe(at, id, observation, &mut self.out);
                let Some(target) = target else { return };
                self.note_taint(whole, &target);
                if self.state == State::Enforcing {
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
                self.history.should_exist |=
                    self.store.gate().is_some_and(|gate| !gate.permits.is_empty());
                if let Some(warning) = self.history.handle(whole, reply) {
                    self.warn(warning);
                }
                if was_loaded != self.history.is_loaded {
                    self.plan_anew(at);
                }
                self.queue.wake_at = Some(at);
            }
            Input::Replied(Reply::Patch(write, reply)) => {
                let reply = reply.map(|object| self.store.put_reply(write.target.kind, object));
                if let Some((node, _)) = &write.subject
                    && write.order == Order::Withdrawal
                    && reply.is_ok()
                {
                    self.asks.forget(&node.name);
                }
                self.queue.handle(whole, *write, reply, &self.store, &mut self.out);
            }
            Input::Replied(Reply::Probe(probe, reply)) => self.heed_probe(whole, &probe, reply),
            Input::Fact(source, news) => {
                if let Some(warning) = self.facts.handle(whole, &source, news) {
                    self.warn(warning);
                }
            }
            Input::Scraped(gauges) => {
                let (given, objects) = (self.planner.catalog.as_deref(), self.store.snapshot());
                match self.prices.handle(at, gauges.map(|it| *it), given, &objects) {
                    Ok(true) => self.pacing.want_plan(Urgency::Routine, at),
                    Ok(false) => {}
                    Err(warning) => self.warn(warning),
                }
            }
            Input::Planned(round) => self.adopt(now, round),
            Input::Screened(lost) => self.heed_screening(at, lost),
            Input::Reconfigured(Err(error)) => {
                self.note.note_config(Err(&error), whole.time);
                self.pacing.want_plan(Urgency::Normal, at);
            }
            Input::Reconfigured(Ok(planner)) => {
                self.note.note_config(Ok(&planner), whole.time);
                self.store.keep_fields(planner.fields());
                self.planner = planner;
                self.heed_planner();
                let permitted =
                    self.store.gate().map(|gate| gate.permits.keys().cloned().collect());
                self.revoke(at, permitted.unwrap_or_default(), "the config has changed");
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
            self.prices.wake_at(),
            self.election.as_ref().and_then(|election| election.wake_at(now)),
            self.history.wake_at(),
            self.queue.wake_at,
            self.proof.wake_at(),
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
            State::StandingBy if !self.store.is_current() => Wish::Follow,
            _ if self.store.is_broken() => Wish::Follow,
            _ => Wish::Lead,
        };
        let mut is_leader = false;
        let is_settled = self.queue.is_idle() && !self.is_in_doubt(at, Duration::ZERO);
        let has_changes = self.store.changes.urgency.is_some()
            || self.queue.needs_plan
            || self.pacing.is_planning();
        if self.state == State::Enforcing && !has_changes {
            self.history.note_no_change(now.in_whole_seconds().time);
        }
        if let Some(election) = &mut self.election {
            election.is_settled = is_settled;
            election.problem.clone_from(&self.history.problem);
            election.wish(wish);
            if self.history.is_saved() {
                election.watched_until = election.watched_until.max(self.history.watched_until);
            }
            self.out.extend(election.poll(at).map(Output::Send));
            is_leader = election.term(at).is_some();
        }
        if is_leader && self.term.is_some() || self.election.is_none() {
            self.out.extend(self.history.poll(at, is_leader).map(Output::Send));
        }
        if matches!(self.state, State::Enforcing | State::Observing) {
            let given = self.planner.catalog.as_deref();
            self.out
                .extend(self.prices.poll(at, given, || self.store.snapshot()).map(Output::Scrape));
            if !self.prices.is_awaited() {
                self.plan_if_due(now);
                self.screen_if_due(now);
            }
        }
        // While it syncs or stops, the queue has only writes that close something.
        if is_leader {
            let may_open = |write: &Write| {
                // A plan that is being made would not know of an opening.
                !self.pacing.is_planning() && self.history.allows(write, self.store.gate())
            };
            let write =
                self.queue.next(now.in_whole_seconds(), &self.store, may_open, &mut self.out);
            self.out.extend(write.map(|write| Output::Send(Request::Patch(write.into()))));
        }
        if self.state == State::Enforcing {
            self.out.extend(
                self.proof.poll(at).map(|probe| Output::Send(Request::Probe(probe.into()))),
            );
        }
        let Changes { urgency, is_unscreened } = &self.store.changes;
        let of_writes = self.queue.needs_plan.then_some(Urgency::Normal);
        if let Some(urgency) = self.facts.urgency(at).max(*urgency).max(of_writes) {
            self.pacing.note_change(urgency, at, *is_unscreened && self.baseline.is_some());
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
                self.store.list_again(Kind::is_written);
                self.queue.attempts.forget_writes(|target| self.store.get(target).is_some());
                if self.term.replace(term.began) != Some(term.began) {
                    let time = now.in_whole_seconds().time;
                    self.history.begin_term(time, term.watched_until);
                    if let Some(since) = term.watched_until {
                        self.standstills.add(since, time);
                    }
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
        }
    }

    /// No plan so far may be acted on.
    fn plan_anew(&mut self, now: Instant) {
        self.queue.keep_revocations();
        self.queue.needs_plan = true;
        self.baseline = None;
        self.pacing.start_over(now);
    }

    /// Karpenter gets no further until it has its answer.
    fn note_taint(&mut self, now: Now, target: &Target) {
        let Some(node) = self.store.get(target).filter(|_| target.kind == Kind::Node) else {
            return;
        };
        if !self.asks.note(&target.name, node.is_asked_for(), now.time) {
            return;
        }
        let may_be_refused = self.store.gate().is_some_and(|gate| {
            let is_its = |permit: &Permit| permit.node == target.name && permit.lasts_at(now.time);
            !(gate.is_idle() || gate.permits.values().any(is_its))
        });
        if may_be_refused {
            self.pacing.want_plan(Urgency::Urgent, now.instant);
        }
    }

    fn heed_probe(&mut self, now: Now, probe: &Probe, reply: Result<(), ApiError>) {
        if !self.proof.handle(now.instant, probe, reply) {
            return;
        }
        self.pacing.want_plan(Urgency::Normal, now.instant);
        let unproven = self.proof.verdict.clone().and_then(Result::err);
        let unproven = unproven.as_ref().map(self_report::gate_is_open);
        let gap = self.history.note_proof(unproven.is_none(), now.time);
        if unproven.is_none() {
            self.out
                .push_back(Report::Progress("a dry run shows that the gate is in force").into());
        }
        unproven.into_iter().chain(gap).for_each(|warning| self.warn(warning));
    }

    /// It needs no plan, and one follows at once.
    fn revoke(&mut self, now: Instant, claims: Vec<Text>, why: &str) {
        self.plan_anew(now);
        self.pacing.want_plan(Urgency::Urgent, now);
        let Some(gate) = self.store.gate() else { return };
        let is_ours = self.options.enforce
            && matches!(self.state, State::Enforcing | State::Syncing)
            && gate.namespace.as_ref() == Some(&self.namespace);
        let permitted =
            claims.into_iter().filter(|claim| is_ours && gate.permits.contains_key(claim));
        if let Some(write) = GateLever::revoke(permitted.collect(), why) {
            self.queue.push_first(now, write);
        }
    }

    fn plan_if_due(&mut self, now: Now) {
        if !self.pacing.start_plan(now.instant) {
            return;
        }
        let (at, store) = (now.in_whole_seconds().time, &self.store);
        let exists = |kind, name: &Text| store.get(&Target { kind, name: name.clone() }).is_some();
        let gone = self.history.note_gone(at, store.gate(), |claim| exists(Kind::NodeClaim, claim));
        self.out.extend(gone.into_iter().map(|each| Report::Disruption(each.into()).into()));
        let asks =
            self.asks.snapshot(at, self.options.retry_after, |node| exists(Kind::Node, node));
        let was_gated =
            || store.gate().cloned().unwrap_or_default().gates_all_of(&self.planner.bound());
        if let Some(warning) = self.history.note_absence(at, was_gated) {
            self.warn(warning);
        }
        self.queue.needs_plan = false;
        self.store.forget_changes();
        self.facts.forget_changes(now.instant);
        let outcomes = self.queue.attempts.outcomes(now.instant);
        let job = Job {
            snapshot: self.snapshot(now),
            options: self.options.clone(),
            namespace: self.options.enforce.then(|| self.namespace.clone()),
            outcomes: Outcomes {
                is_gate_proven: self.proof.is_proven(),
                has_history_failed: self.history.has_failed,
                ..outcomes
            },
            asks,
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
        self.store.changes.is_unscreened = false;
        let screening = Screening { snapshot: self.snapshot(now), baseline };
        self.out.push_back(Output::Screen(screening.into()));
    }

    fn snapshot(&self, now: Now) -> Snapshot {
        let now = now.in_whole_seconds();
        let facts = self.facts.snapshot(now);
        Snapshot {
            objects: Objects {
                facts,
                catalog: self.prices.catalog(self.planner.catalog.as_ref()),
                ..self.store.snapshot()
            },
            record: self.history.record.clone(),
            planner: self.planner.clone(),
            at: now.time,
        }
    }

    fn heed_screening(&mut self, now: Instant, lost: Option<Vec<Text>>) {
        if !self.pacing.end_screening(now) {
            return;
        }
        match lost {
            None => self.pacing.want_plan(Urgency::Normal, now),
            Some(lost) if lost.is_empty() => {}
            Some(lost) => self.revoke(now, lost, "something is against it now"),
        }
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
        self.standstills = round.standstills.clone();
        if self.state == State::Enforcing {
            self.baseline = steering.and_then(|steering| steering.baseline.clone());
            self.queue.adopt(at, &round.steps);
            self.proof.adopt(round.steps.probe.clone());
        }
        let contested: Vec<_> = self.queue.contested().cloned().collect();
        let refused = self.queue.attempts.outcomes(at).refused;
        let is_unwritten = round.steps.is_gate_behind && refused.contains(&Target::of_gate());
        let verdict =
            if is_unwritten { Some(Err(Unproven::Unwritten)) } else { self.proof.verdict.clone() };
        self.history.note_controller(self.note.with_problems(
            round.planned.as_ref().err(),
            verdict.as_ref().and_then(|verdict| verdict.as_ref().err()),
            &refused,
            &contested,
            &self.options.unknown_gated_pools(&round.cluster),
        ));
        self.record(at, &round);
        let is_gate_proven = verdict.map(|verdict| verdict.is_ok());
        self.out.push_back(Report::Planned { round, took, contested, is_gate_proven }.into());
    }

    fn record(&mut self, now: Instant, round: &Round) {
        self.history.has_last_plan = round.planned.is_ok();
        let Ok((_, steering)) = &round.planned else { return };
        // The store knows of writes that the plan's snapshot does not. A claim that it no longer has
        // may have gone on its permit.
        let may_yet_go = |claim: &Text| {
            let target = Target { kind: Kind::NodeClaim, name: claim.clone() };
            let has =
                |key| self.store.get(&target).is_none_or(|claim| claim.annotation(key).is_some());
            has(TURN) || has(MARKED_FOR) || self.queue.is_writing(&target)
        };
        let is_in_doubt = self.is_in_doubt(now, Duration::ZERO);
        let begun = self
            .history
            .note_plan(round, self.options.enforce, |claim| is_in_doubt || may_yet_go(claim));
        // Without the stored history, all would seem new.
        if !self.options.enforce || !self.history.is_loaded {
            return;
        }
        // The next plan's metrics have it.
        if begun.iter().any(|each| each.breach.is_some()) {
            self.pacing.want_plan(Urgency::Normal, now);
        }
        self.out.extend(begun.into_iter().map(|each| Report::Disruption(each.into()).into()));
        for event in self.history.note_pool_events(steering) {
            let pool = round.cluster.pools().iter().find(|pool| pool.name == event.pool);
            self.out
                .push_back(Report::PoolEvent(event, pool.and_then(|pool| pool.uid.clone())).into());
        }
    }
}
