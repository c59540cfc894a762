//! The controller as a state machine, with no I/O and no clock.
//!
//! Observations, replies, finished plans and the time go in. Requests, plans to make, reports and
//! the next wake-up come out; `messages` lists them all. The driver hands in what happens with
//! [`Reconciler::handle`], carries out what [`Reconciler::poll`] returns until that is `None`, and
//! polls again by [`Reconciler::wake_at`].
//!
//! The invariant: a write is sent only during a term of the Lease, and an opening only from a plan
//! that was begun in the present state with the present config. Any change of state voids the last
//! plan. A change of the config also revokes every permit, before any plan. A team's policy counts as
//! a part of the cluster, and not of the config.
//!
//! | From | To | When |
//! |---|---|---|
//! | The start | `StandingBy` | With `--enforce` |
//! | The start | `Syncing` | Without `--enforce` |
//! | `StandingBy` | `Syncing` | It takes the Lease |
//! | `Syncing` | `Enforcing`, or `Observing` without `--enforce` | The lists are current, and the history has been read or has failed |
//! | `Enforcing`, `Observing` | `Syncing` | A watch fails |
//! | `Enforcing`, `Syncing` | `StandingBy` | It loses the Lease, or gives it up |
//! | `StandingBy`, `Syncing`, `Enforcing` | `Released` | `mortise release` has run |
//! | Any state | `Stopping`, and then `Stopped` | SIGTERM or Ctrl-C |

mod asks;
mod attempts;
mod details;
mod election;
mod facts;
mod history;
mod history_size;
mod messages;
mod pacing;
mod planning;
mod pool_events;
mod preparation_events;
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
use std::time::{Duration, Instant};

use asks::Asks;
pub use details::cause as cause_for_history;
pub use election::{Election, Holder, LeaseGoal};
use facts::Facts;
use history::History;
#[cfg(test)]
pub(crate) use messages::WatchId;
pub use messages::{
    FactNews, Input, Now, Observation, Output, REQUEST_TIMEOUT, Reply, Report, Request,
};
use mortise_engine::cluster::{Kind, Permit, Text};
use mortise_engine::loaded_config::LoadedConfig;
use pacing::{LONGEST_REST, Pacing, Urgency};
use prices::{PriceNews, Prices};
use proof::Proof;
use queue::Queue;
pub use round::Round;
use self_report::SelfReport;
pub use source::{Source, SourceIndex};
use stopping::Stopping;
use store::Store;

use crate::failure::ApiError;
use crate::levers::GateLever;
use crate::options::{Options, std_duration};
use crate::probe::Probe;
use crate::standstills::Standstills;
use crate::write::{Order, Target, Write};

/// A stop is short and has several deadlines, so it is simply polled this often.
const STOP_TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// Keeps its store current, and waits for the Lease.
    StandingBy,
    /// Waits until the store is current and the history is read. It writes nothing.
    Syncing,
    Enforcing,
    /// Plans, without `--enforce`.
    Observing,
    /// `release` has run, so the controller does nothing until it is restarted.
    Released,
    Stopping(Stopping),
    /// A stop is not clean if something may be left open.
    Stopped {
        is_clean: bool,
    },
}

impl State {
    pub fn name(self) -> &'static str {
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

pub struct Reconciler {
    options: Options,
    /// The namespace of the Lease and the history.
    namespace: Text,
    config: LoadedConfig,
    state: State,
    /// An observer has no election.
    election: Option<Election>,
    /// When the term began that the history was read for.
    term: Option<Instant>,
    store: Store,
    facts: Facts,
    prices: Prices,
    history: History,
    self_report: SelfReport,
    queue: Queue,
    asks: Asks,
    proof: Proof,
    standstills: Standstills,
    pacing: Pacing,
    /// Whether a stop found anything left to undo when it last looked.
    has_leftovers: bool,
    out: VecDeque<Output>,
}

impl Reconciler {
    /// `identity` is this replica's name in the Lease.
    pub fn new(
        options: Options,
        namespace: &str,
        identity: String,
        config: LoadedConfig,
        now: Now,
    ) -> Self {
        let at = now.instant;
        let mut self_report = SelfReport::new(&identity);
        self_report.note_config(&config, now.in_whole_seconds().time);
        let election = if options.enforce {
            Some(Election::new(identity, std_duration(options.lease_duration)))
        } else {
            None
        };
        let mut reconciler = Self {
            self_report,
            namespace: namespace.into(),
            asks: Asks::default(),
            proof: Proof::default(),
            facts: Facts::default(),
            prices: Prices::default(),
            state: if options.enforce { State::StandingBy } else { State::Syncing },
            election,
            term: None,
            store: Store::new(config.fields()),
            history: History::new(now.in_whole_seconds().time),
            queue: Queue::new(&options, at),
            standstills: Standstills::default(),
            pacing: Pacing::new(at),
            has_leftovers: false,
            out: VecDeque::new(),
            options,
            config: config.keeping_answers(),
        };
        reconciler.follow_config();
        reconciler
    }

    /// Follows the facts of a new config, and warns if the flags leave some of it ungated.
    fn follow_config(&mut self) {
        self.facts.follow(&self.config.facts, &mut self.out);
        if self.config.starts_successors() {
            self.store.want_all();
        }
        if let Some(warning) = self.options.lacking_gate(&self.config.bound()) {
            self.warn(warning);
        }
    }

    /// Returns the history as it is in memory.
    pub fn history(&self) -> std::sync::Arc<mortise_engine::cluster::Record> {
        self.history.record.clone()
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_current(&self) -> bool {
        self.store.is_current()
    }

    /// Whether a plan has taken far longer than all its plugins may.
    pub fn is_hung(&self, now: Instant) -> bool {
        self.pacing.is_hung(now)
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        let at = now.instant;
        let whole = now.in_whole_seconds();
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
                let Some(election) = &mut self.election else { return };
                match election.handle(now, reply) {
                    Ok(request) => self.out.extend(request.map(Output::Send)),
                    Err(error) => self.warn(format!("cannot take or renew the Lease: {error}")),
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
            Input::Replied(Reply::Probe(probe, reply)) => self.handle_probe(whole, &probe, reply),
            Input::Fact(source, news) => {
                if let Some(warning) = self.facts.handle(whole, &source, news) {
                    self.warn(warning);
                }
            }
            Input::Scraped(gauges) => {
                let given = self.config.catalog.as_deref();
                match self.prices.handle(
                    at,
                    gauges.map(|gauges| *gauges),
                    given,
                    &self.store.snapshot(),
                ) {
                    PriceNews::Changed => self.pacing.want_plan(Urgency::Normal, at),
                    PriceNews::Nothing => {}
                    PriceNews::Warning(warning) => self.warn(warning),
                }
            }
            Input::Planned(round) => self.adopt(now, round),
            Input::Reconfigured(Err(error)) => {
                self.self_report.note_config_error(&error.to_string());
                self.pacing.want_plan(Urgency::Normal, at);
            }
            Input::Reconfigured(Ok(config)) => {
                self.self_report.note_config(&config, whole.time);
                self.store.keep_fields(config.fields());
                self.config = config.keeping_answers();
                self.follow_config();
                self.revoke_all(at, "the config has changed");
            }
            // This voids no plan and revokes no permit, or one team could stall all others by editing its
            // policy. The next plan heeds it, as it would a new pod.
            Input::TeamsChanged(config) => {
                self.self_report.note_config(&config, whole.time);
                self.config = config.keeping_answers();
                self.pacing.want_plan(Urgency::Normal, at);
            }
            Input::Stop if matches!(self.state, State::Stopping(_) | State::Stopped { .. }) => {}
            Input::Stop => {
                self.history.check_now();
                self.enter(at, State::Stopping(Stopping::new(at, self.state == State::Enforcing)));
            }
        }
    }

    pub fn poll(&mut self, now: Now) -> Option<Output> {
        if self.out.is_empty() {
            self.advance(now);
        }
        self.out.pop_front()
    }

    pub fn wake_at(&self, now: Instant) -> Instant {
        let is_planning = matches!(self.state, State::Enforcing | State::Observing);
        let is_stopping = matches!(self.state, State::Stopping(_));
        let times = [
            self.store.wake_at(),
            self.facts.wake_at(),
            self.prices.wake_at(),
            self.election.as_ref().and_then(|election| election.wake_at(now)),
            self.history.wake_at(),
            self.queue.wake_at,
            self.proof.wake_at(),
            if is_planning { self.pacing.wake_at() } else { None },
            if is_stopping { Some(now + STOP_TICK) } else { None },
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

    /// Moves to the next state, and lets each part add what it has to send.
    fn advance(&mut self, now: Now) {
        let at = now.instant;
        let state = self.next_state(now);
        self.enter(at, state);
        self.store.start_watches(at, &mut self.out);
        if matches!(self.state, State::StandingBy | State::Syncing | State::Released) {
            self.store.forget_changes();
        }
        let goal = match self.state {
            State::Stopped { .. } | State::Released => return,
            State::Stopping(stopping) => stopping.lease_goal(),
            // A replica that cannot see the cluster leaves the Lease to one that can.
            State::StandingBy if !self.store.is_current() => LeaseGoal::Follow,
            _ if self.store.is_broken() => LeaseGoal::Follow,
            _ => LeaseGoal::Lead,
        };
        let is_leader = self.poll_election_and_history(now, goal);
        if matches!(self.state, State::Enforcing | State::Observing) {
            self.poll_plans(now);
        }
        // While the controller syncs or stops, the queue has only writes that close something.
        if is_leader {
            self.poll_queue(now);
        }
        if self.state == State::Enforcing
            && let Some(probe) = self.proof.poll(at)
        {
            self.out.push_back(Output::Send(Request::Probe(probe.into())));
        }
        self.pace_changes(at);
    }

    /// Sends what is due for the Lease and the history, and returns whether this replica leads.
    fn poll_election_and_history(&mut self, now: Now, goal: LeaseGoal) -> bool {
        let at = now.instant;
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
            election.set_goal(goal);
            // The Lease may only claim to have watched what the stored history tells of.
            if self.history.is_saved() {
                election.watched_until = election.watched_until.max(self.history.watched_until);
            }
            self.out.extend(election.poll(at).map(Output::Send));
            is_leader = election.term(at).is_some();
        }
        if is_leader && self.term.is_some() || self.election.is_none() {
            self.out.extend(self.history.poll(at, is_leader).map(Output::Send));
        }
        is_leader
    }

    fn poll_plans(&mut self, now: Now) {
        let given = self.config.catalog.as_deref();
        if let Some(replicas) = self.prices.poll(now.instant, given, || self.store.snapshot()) {
            self.out.push_back(Output::Scrape(replicas));
        }
        if !self.prices.is_awaited() {
            self.plan_if_due(now);
        }
    }

    fn poll_queue(&mut self, now: Now) {
        let may_open = |write: &Write| {
            // A plan that is being made would not know of an opening.
            !self.pacing.is_planning() && self.history.allows(write, self.store.gate())
        };
        if let Some(write) =
            self.queue.next(now.in_whole_seconds(), &self.store, may_open, &mut self.out)
        {
            self.out.push_back(Output::Send(Request::Patch(write.into())));
        }
    }

    /// Calls for a plan if the objects or the facts have changed, or a write has had its reply.
    fn pace_changes(&mut self, at: Instant) {
        let mut urgency = self.facts.urgency(at).max(self.store.changes.urgency);
        if self.queue.needs_plan {
            urgency = urgency.max(Some(Urgency::Normal));
        }
        if let Some(urgency) = urgency {
            self.pacing.note_change(urgency, at);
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
        let awaits_history = !self.history.is_loaded && !self.history.has_failed;
        if !self.store.is_current() || awaits_history {
            State::Syncing
        } else if self.options.enforce {
            State::Enforcing
        } else {
            State::Observing
        }
    }

    fn enter(&mut self, now: Instant, state: State) {
        if std::mem::replace(&mut self.state, state).name() != state.name() {
            self.plan_anew(now);
        }
    }

    /// Voids every plan so far, with the writes that wait, and calls for a new one.
    fn plan_anew(&mut self, now: Instant) {
        self.queue.keep_revocations();
        self.queue.needs_plan = true;
        self.pacing.start_over(now);
    }

    /// Plans urgently if Karpenter has just tainted a node that the gate may refuse, since
    /// Karpenter gets no further until it has its answer.
    fn note_taint(&mut self, now: Now, target: &Target) {
        if target.kind != Kind::Node {
            return;
        }
        let Some(node) = self.store.get(target) else { return };
        if !self.asks.note(&target.name, node.is_asked_for(), now.time) {
            return;
        }
        let may_be_refused = self.store.gate().is_some_and(|gate| {
            let is_for_node =
                |permit: &Permit| permit.node == target.name && permit.lasts_at(now.time);
            !(gate.is_idle() || gate.permits.values().any(is_for_node))
        });
        if may_be_refused {
            self.pacing.want_plan(Urgency::Urgent, now.instant);
        }
    }

    fn handle_probe(&mut self, now: Now, probe: &Probe, reply: Result<(), ApiError>) {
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
        for warning in unproven.into_iter().chain(gap) {
            self.warn(warning);
        }
    }

    /// Revokes every permit without waiting for a plan. A plan follows at once.
    fn revoke_all(&mut self, now: Instant, why: &str) {
        self.plan_anew(now);
        self.pacing.want_plan(Urgency::Urgent, now);
        let Some(gate) = self.store.gate() else { return };
        let is_ours = self.options.enforce
            && matches!(self.state, State::Enforcing | State::Syncing)
            && gate.namespace.as_ref() == Some(&self.namespace);
        if !is_ours {
            return;
        }
        if let Some(write) = GateLever::revoke(gate.permits.keys().cloned().collect(), why) {
            self.queue.push_first(now, write);
        }
    }
}
