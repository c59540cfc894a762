//! A stop: what is open is left to a successor, and closed if none comes.

use std::time::{Duration, Instant};

use super::election::{Holder, Wish};
use super::messages::{Now, Report};
use super::{Reconciler, State};
use crate::cluster::Kind;
use crate::controller::options::real;
use crate::controller::steps::{Context, Outcomes, Steps};

/// A watch that has gone silent is noticed within this time.
const LONGEST_LAG: Duration = Duration::from_secs(35);
const WHY: &str = "mortise is stopping, with no successor";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::controller) struct Stopping {
    began: Instant,
    /// It was enforcing, so the store had all that is open.
    was_current: bool,
    step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    /// Waits for the replies to what was sent, and saves the history.
    Finishing,
    /// Gives the Lease up, and from this time on waits for a successor.
    HandingOver(Option<Instant>),
    /// Takes the Lease back, lists anew at this time, and undoes the marks.
    Undoing(Option<Instant>),
    /// Saves the history.
    Recording,
    Resigning {
        since: Instant,
        is_clean: bool,
    },
}

impl Stopping {
    pub(super) fn new(now: Instant, was_current: bool) -> Self {
        Self { began: now, was_current, step: Step::Finishing }
    }

    pub(super) fn wish(&self) -> Wish {
        match self.step {
            Step::HandingOver(_) | Step::Resigning { .. } => Wish::Follow,
            _ => Wish::Lead,
        }
    }

    pub(super) fn is_undoing(&self) -> bool {
        matches!(self.step, Step::Undoing(Some(_)))
    }
}

impl Reconciler {
    /// The state that follows.
    pub(super) fn go_on_stopping(&mut self, now: Now, stopping: Stopping) -> State {
        let (at, timeout) = (now.instant, real(self.options.stop_timeout));
        let Some(election) = self.election.as_ref().filter(|election| election.was_last_leader)
        else {
            let has_led = matches!(stopping.step, Step::HandingOver(_) | Step::Undoing(_));
            self.out.extend(has_led.then(|| Report::Progress("a successor has taken over").into()));
            let is_clean = !matches!(stopping.step, Step::Resigning { is_clean: false, .. });
            return State::Stopped { is_clean };
        };
        let (holder, is_leader) = (election.holder, election.term(at).is_some());
        let patience = (election.period() * 2).min(timeout / 4);
        let has_used = |tenths: u32| at >= stopping.began + timeout * tenths / 10;
        let resigning = |is_clean| Step::Resigning { since: at, is_clean };
        let is_recorded = !is_leader || self.term.is_none() || self.history.is_at_rest();
        let step = match stopping.step {
            Step::Resigning { since, is_clean }
                if holder != Holder::Us || at >= since + timeout / 10 =>
            {
                return State::Stopped { is_clean };
            }
            Step::Recording if is_recorded || has_used(9) => resigning(true),
            Step::Finishing | Step::HandingOver(_) | Step::Undoing(_) if has_used(9) => {
                self.warn_of_leftovers(now);
                resigning(false)
            }
            Step::Finishing if self.queue.is_idle() && (is_recorded || has_used(2)) => {
                let has_doubt = self.doubt_until().is_some_and(|until| at < until + LONGEST_LAG);
                let left = self.retreat(now);
                match () {
                    () if stopping.was_current
                        && !has_doubt
                        && left.writes.is_empty()
                        && left.stuck_marks == 0 =>
                    {
                        Step::Recording
                    }
                    () if is_leader && !has_used(3) => {
                        self.out.push_back(
                            Report::Progress(
                                "waiting for a successor; with none, the permits and the marks are taken back",
                            )
                            .into(),
                        );
                        Step::HandingOver(None)
                    }
                    () => Step::Undoing(None),
                }
            }
            Step::HandingOver(since)
                if has_used(4) || since.is_some_and(|since| at >= since + patience) =>
            {
                Step::Undoing(None)
            }
            Step::HandingOver(None) if holder == Holder::Nobody => Step::HandingOver(Some(at)),
            Step::Undoing(listed_at) if is_leader => self.undo(now, listed_at),
            step => step,
        };
        State::Stopping(Stopping { step, ..stopping })
    }

    fn undo(&mut self, now: Now, listed_at: Option<Instant>) -> Step {
        let (at, kinds) = (now.instant, [Kind::NodePool, Kind::NodeClaim, Kind::Gate]);
        let is_current = kinds.into_iter().all(|kind| self.store.has_current(kind));
        if listed_at.is_some() && !self.queue.is_idle() {
            return Step::Undoing(listed_at);
        }
        // What is known is undone without waiting for the lists, which may fail.
        if listed_at.is_some() && (self.store.changes.urgency.is_some() || self.queue.needs_plan) {
            self.queue.needs_plan = false;
            let left = self.retreat(now);
            self.queue.adopt(at, &left);
            self.has_leftovers = !left.writes.is_empty() || left.stuck_marks > 0;
        }
        // Only a list that began after a write could last be made shows that it was not.
        let doubt_until = self.doubt_until().filter(|until| Some(*until) > listed_at);
        if listed_at.is_none() || doubt_until.is_some_and(|until| at >= until) {
            self.store.list_again(|kind| kinds.contains(&kind));
            self.queue.hurry(at);
            return Step::Undoing(Some(at));
        }
        if !is_current || self.has_leftovers || doubt_until.is_some() {
            return Step::Undoing(listed_at);
        }
        self.history.forget_undone_marks(&self.store.snapshot().assemble());
        Step::Recording
    }

    /// Until then, a write that got no answer may yet be made, by us or by the leader before.
    pub(super) fn doubt_until(&self) -> Option<Instant> {
        self.queue.doubt_until.max(self.election.as_ref().and_then(|election| election.doubt_until))
    }

    fn retreat(&mut self, now: Now) -> Steps {
        self.store.forget_changes();
        let context = Context {
            cluster: &self.store.snapshot().assemble(),
            options: &self.options,
            bound: &self.planner.bound(),
            namespace: Some(&self.namespace),
            outcomes: &Outcomes::default(),
            now: now.time,
        };
        context.retreat(WHY)
    }

    fn warn_of_leftovers(&mut self, now: Now) {
        let left = self.retreat(now);
        let names =
            crate::text::some_of(left.writes.iter().map(|write| write.target.to_string()), 5);
        let what = match (left.writes.len(), left.stuck_marks) {
            (0, 0) => "the API server has not confirmed that every mark is undone".into(),
            (0, count) => {
                let marks = crate::text::count(count, "mark");
                format!("{marks} cannot be undone in the middle of Karpenter's upgrade")
            }
            _ => format!("what mortise wrote to {names} is not undone"),
        };
        let warning = format!(
            "the stop was not clean: {what}, so Karpenter may still replace those nodes; start the controller again, or run `mortise release`"
        );
        self.out.push_back(Report::Warning(warning).into());
    }
}
