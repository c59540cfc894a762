//! What the shell does for a reconciler, over a network that the seed decides.

use std::time::Duration;

use mortise_engine::cluster::Kind;
use mortise_engine::input::Watched;

use super::faults::Fault;
use super::server::status;
use super::{LEAD, SECOND, TURN, World, trace};
use crate::failure::ApiError;
use crate::options::{GatedPools, Options};
use crate::reconciler::{
    Input, Observation, Output, REQUEST_TIMEOUT, Reconciler, Reply, Report, Request, State, WatchId,
};

const TIMEOUT: u64 = REQUEST_TIMEOUT.as_millis() as u64;

#[derive(Default)]
pub(super) struct Replica {
    /// The reconciler is `None` while the replica is down.
    pub(super) reconciler: Option<Reconciler>,
    /// Counts its starts, so that nothing reaches a later process.
    life: u32,
    watches: Vec<Watch>,
    wake_at: u64,
    pub(super) plans: u32,
    /// How many requests it has sent about the Lease, the history, other objects, and as probes.
    pub(super) requests: [u32; 4],
    /// What its last plan had to say.
    remarks: String,
    /// The process is frozen until then.
    pub(super) resumes_at: u64,
    /// The server has asked it to write nothing until then.
    throttled_until: u64,
}

struct Watch {
    id: WatchId,
    kind: Kind,
    /// When it gets the latest change.
    caught_up_at: u64,
}

/// Returns the options of an enforcing controller, with shorter times than the defaults.
pub(crate) fn options(is_gated: bool) -> Options {
    let duration = |time: u64| mortise_engine::time::Duration::milliseconds(time as i64);
    Options {
        enforce: true,
        gated_pools: if is_gated { GatedPools::All } else { GatedPools::Only([].into()) },
        turn: duration(TURN),
        retry_after: duration(60 * SECOND),
        lead: duration(LEAD),
        min_hold: duration(10 * SECOND),
        settle: duration(15 * SECOND),
        lease_duration: duration(15 * SECOND),
        stop_timeout: duration(25 * SECOND),
        write_rate: 20.0,
    }
}

fn failing(request: &Request, error: ApiError) -> Reply {
    match request {
        Request::ReadLease | Request::SaveLease(_) => Reply::Lease(Err(error)),
        Request::ReadHistory | Request::SaveHistory(_) => Reply::History(Err(error)),
        Request::Patch(write) => Reply::Patch(write.clone(), Err(error)),
        Request::Probe(probe) => Reply::Probe(probe.clone(), Err(error)),
    }
}

fn in_words(state: State) -> String {
    match state {
        State::Stopped { is_clean: true } => "has stopped".into(),
        State::Stopped { is_clean: false } => "has stopped, with status 1".into(),
        state => format!("is {}", state.name()),
    }
}

impl World {
    pub(super) fn start_replica(&mut self, replica_index: usize) {
        self.start_replica_with(replica_index, options(self.is_gated));
    }

    pub(super) fn start_replica_with(&mut self, replica_index: usize, options: Options) {
        let life = self.replicas[replica_index].life + 1;
        let reconciler = Reconciler::new(
            options,
            "mortise",
            format!("{replica_index}-{life}"),
            self.policies.config(),
            self.now(),
        );
        self.replicas[replica_index] =
            Replica { reconciler: Some(reconciler), life, ..Replica::default() };
        self.drive(replica_index, life, None);
    }

    /// Ends a replica. It comes back after a while, except in a story.
    pub(super) fn end_replica(&mut self, replica_index: usize) {
        if self.replicas[replica_index].reconciler.take().is_some() {
            self.replicas[replica_index].watches.clear();
            if !self.is_steady {
                self.after(SECOND..30 * SECOND, move |world| world.start_replica(replica_index));
            }
        }
    }

    pub(super) fn state_of(&self, replica_index: usize) -> Option<State> {
        self.replicas[replica_index].reconciler.as_ref().map(Reconciler::state)
    }

    pub(super) fn deliver(&mut self, replica_index: usize, time: u64, input: Input) {
        let life = self.replicas[replica_index].life;
        self.at(time, move |world| world.drive(replica_index, life, Some(input)));
    }

    fn drive(&mut self, replica_index: usize, life: u32, input: Option<Input>) {
        let (now, replica) = (self.now(), &mut self.replicas[replica_index]);
        if replica.life != life {
            return;
        }
        let Some(reconciler) = &mut replica.reconciler else { return };
        if self.clock < replica.resumes_at {
            let time = replica.resumes_at;
            return self.at(time, move |world| world.drive(replica_index, life, input));
        }
        if let Some(Input::Replied(Reply::Patch(_, Err(error)))) = &input {
            let asked = error.retry_after.map_or(0, |time| self.clock + time.as_millis() as u64);
            replica.throttled_until = replica.throttled_until.max(asked);
        }
        let before = reconciler.state();
        if let Some(input) = input {
            reconciler.handle(now, input);
        }
        let outputs = Vec::from_iter(std::iter::from_fn(|| reconciler.poll(now)));
        let (state, rest) = (reconciler.state(), reconciler.wake_at(now.instant) - now.instant);
        let wake_at = self.clock + rest.as_micros().div_ceil(1000) as u64;
        if replica.wake_at <= self.clock || wake_at < replica.wake_at {
            replica.wake_at = wake_at;
            self.at(wake_at, move |world| {
                if world.replicas[replica_index].wake_at == wake_at {
                    world.drive(replica_index, life, None);
                }
            });
        }
        if in_words(state) != in_words(before) {
            trace!(self, "replica {replica_index} {}", in_words(state));
        }
        for output in outputs {
            self.carry_out(replica_index, output);
        }
        if let State::Stopped { is_clean } = state {
            self.end_replica(replica_index);
            self.check_stop(&format!("{replica_index}-{life}"), is_clean);
        }
    }

    fn carry_out(&mut self, replica_index: usize, output: Output) {
        match output {
            Output::Watch(id, source, _) => self.list(replica_index, id, source.resource.kind),
            Output::FollowFacts(_) | Output::Scrape(_) => {}
            Output::Send(request) => self.send(replica_index, request),
            Output::Plan(job) => {
                self.replicas[replica_index].plans += 1;
                let time = self.clock + self.time_for_plan();
                self.deliver(replica_index, time, Input::Planned(job.run().into()));
            }

            Output::Report(report) => {
                if self.transcript.is_some() {
                    self.transcribe(replica_index, &report);
                }
                self.check_report(&report);
            }
        }
    }

    fn transcribe(&mut self, replica_index: usize, report: &Report) {
        let words = match report {
            Report::Wrote(write) => write.to_string(),
            Report::WriteFailed(write, error) => {
                format!("cannot {} {}: {error}", write.action.name(), write.target)
            }
            Report::GaveUp(write, _) => format!("gives {} up", write.target),
            Report::Reverted(write, is_contested) => {
                format!("{} was reverted; contested: {is_contested}", write.target)
            }
            Report::Warning(warning) => format!("warns: {warning}"),
            Report::Progress(words) => (*words).into(),
            Report::WatchFailed(source, _, wait) => {
                format!("lists {:?} again in {wait:?}", source.resource.kind)
            }
            Report::PoolEvent(event, uid) => {
                format!("{}: {}", uid.as_deref().unwrap_or("?"), event.message)
            }
            Report::Disruption(entry) => {
                format!("sees {} go for {:?}; breach: {:?}", entry.node, entry.reason, entry.breach)
            }
            Report::Planned { round, contested, is_gate_proven, .. } => {
                let mut remarks = Vec::new();
                if let Err(cause) = &round.planned {
                    remarks.push(format!("no plan: {cause}"));
                }
                if *is_gate_proven == Some(false) {
                    remarks.push("the gate is open".into());
                }
                if round.is_backing_off {
                    remarks.push("Karpenter backs off".into());
                }
                if let Some(pool) = contested.first() {
                    remarks.push(format!("{pool} is contested"));
                }
                if round.steps.given_up > 0 {
                    remarks.push("it has given up".into());
                }
                remarks.extend(round.steps.warnings.clone());
                let remarks = remarks.join("; ");
                if std::mem::replace(&mut self.replicas[replica_index].remarks, remarks.clone())
                    == remarks
                {
                    return;
                }
                format!("notes [{remarks}]")
            }
        };
        trace!(self, "replica {replica_index}: {words}");
    }

    fn time_for_plan(&mut self) -> u64 {
        let range = if self.has(&Fault::Lag) { 1..3 * SECOND } else { self.plan_time.clone() };
        self.delay(range)
    }

    fn lag(&mut self) -> u64 {
        let longest = if self.has(&Fault::Lag) { 3 * SECOND } else { 40 };
        self.delay(1..longest)
    }

    /// A request that gets no answer may still arrive, until twice the timeout has passed.
    fn send(&mut self, replica_index: usize, request: Request) {
        self.replicas[replica_index].requests[match request {
            Request::ReadLease | Request::SaveLease(_) => 0,
            Request::ReadHistory | Request::SaveHistory(_) => 1,
            Request::Patch(_) => 2,
            Request::Probe(_) => 3,
        }] += 1;
        let (sent, life, is_patch) =
            (self.clock, self.replicas[replica_index].life, matches!(request, Request::Patch(_)));
        if is_patch && sent < self.replicas[replica_index].throttled_until {
            self.fail("a write was sent before the time that Retry-After gave".into());
        }
        if is_patch && self.has(&Fault::Throttling) {
            let error = ApiError { retry_after: Some(Duration::from_secs(3)), ..status(429) };
            return self.deliver(replica_index, sent + 5, Input::Replied(failing(&request, error)));
        }
        let is_cut_off = self.has(&Fault::Silence(replica_index));
        let (there, back) =
            (if is_cut_off { self.delay(0..4 * TIMEOUT) } else { self.lag() }, self.lag());
        let is_lost = is_cut_off
            || there + back >= TIMEOUT
            || self.has(&Fault::LostReplies) && (self.is_steady || self.is_one_in(3));
        if is_lost {
            let error = if is_cut_off || !self.is_one_in(2) {
                ApiError::other("no answer")
            } else {
                status(503)
            };
            let time =
                sent + if error.code.is_some() { (there + back).min(TIMEOUT) } else { TIMEOUT };
            self.deliver(replica_index, time, Input::Replied(failing(&request, error)));
        }
        if there < 2 * TIMEOUT {
            self.at(sent + there, move |world| {
                let reply = world.serve(request);
                if !is_lost {
                    world.at(sent + there + back, move |world| {
                        world.drive(replica_index, life, Some(Input::Replied(reply)))
                    });
                }
            });
        }
    }

    fn list(&mut self, replica_index: usize, id: WatchId, kind: Kind) {
        self.replicas[replica_index].watches.retain(|watch| watch.id.source != id.source);
        if self.has(&Fault::Silence(replica_index)) || self.has(&Fault::FailingLists(kind)) {
            return self.deliver(
                replica_index,
                self.clock + TIMEOUT,
                Input::Watched(id, Observation::Failed(ApiError::other("no answer"))),
            );
        }
        let is_slow = self.has(&Fault::SlowLists(kind));
        let time = self.clock + if is_slow { 130 * SECOND } else { self.lag() };
        for observation in self
            .server
            .list(kind)
            .into_iter()
            .map(Observation::Listed)
            .chain([Observation::ListEnded])
        {
            self.deliver(replica_index, time, Input::Watched(id, observation));
        }
        self.replicas[replica_index].watches.push(Watch { id, kind, caught_up_at: time });
    }

    /// Each watch keeps its own order, and none with the others or with replies.
    pub(super) fn tell_replicas(
        &mut self,
        kind: Kind,
        object: &Watched,
        observed: fn(Watched) -> Observation,
    ) {
        for replica_index in 0..self.replicas.len() {
            let ends = [Fault::Silence(replica_index), Fault::SlowWatch(replica_index, kind)]
                .map(|fault| self.end_of(&fault));
            let time = ends.into_iter().fold(self.clock + self.lag(), u64::max);
            if let Some(watch) =
                self.replicas[replica_index].watches.iter_mut().find(|watch| watch.kind == kind)
            {
                watch.caught_up_at = watch.caught_up_at.max(time);
                let (id, time) = (watch.id, watch.caught_up_at);
                self.deliver(replica_index, time, Input::Watched(id, observed(object.clone())));
            }
        }
    }

    pub(super) fn expire_watches(&mut self, replica_index: usize, kind: Kind) {
        self.end_watches(replica_index, kind, 410);
    }

    pub(super) fn end_watches(&mut self, replica_index: usize, kind: Kind, code: u16) {
        let expired = Vec::from_iter(
            self.replicas[replica_index].watches.extract_if(.., |watch| watch.kind == kind),
        );
        for watch in expired {
            self.deliver(
                replica_index,
                watch.caught_up_at,
                Input::Watched(watch.id, Observation::Failed(status(code))),
            );
        }
    }
}
