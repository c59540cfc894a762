//! Stops the controller. Permits, marks and preparations are left to a successor, or else undone.
//!
//! A leader's stop is clean only if a successor has the Lease, or the store shows that nothing is
//! left open and no write without an answer can still arrive. The steps share `--stop-timeout` in
//! tenths, and the last tenth is for giving the Lease up.

use std::time::{Duration, Instant};

use mortise_engine::cluster::Kind;

use super::election::{Holder, LeaseGoal};
use super::messages::{Now, Report};
use super::{Reconciler, State};
use crate::options::std_duration;
use crate::steps::{Context, Outcomes, Steps};

/// A watch that has gone silent is noticed within this time.
const LONGEST_LAG: Duration = Duration::from_secs(35);
/// The kinds that tell what is left to undo.
const UNDONE: [Kind; 3] = [Kind::NodePool, Kind::NodeClaim, Kind::Gate];
const WHY: &str = "mortise is stopping, with no successor";
const HANDING_OVER: &str =
    "waiting for a successor; with none, the permits and the marks are taken back";

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stopping {
    began: Instant,
    /// Whether the controller was enforcing, so that the store had all that is open.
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

    pub(super) fn lease_goal(&self) -> LeaseGoal {
        match self.step {
            Step::HandingOver(_) | Step::Resigning { .. } => LeaseGoal::Follow,
            _ => LeaseGoal::Lead,
        }
    }
}

impl Reconciler {
    /// Takes the stop as far as it can go now, and returns the state that follows.
    pub(super) fn go_on_stopping(&mut self, now: Now, stopping: Stopping) -> State {
        let at = now.instant;
        let timeout = std_duration(self.options.stop_timeout);
        let Some(election) = self.election.as_ref().filter(|election| election.was_last_leader)
        else {
            let has_led = matches!(stopping.step, Step::HandingOver(_) | Step::Undoing(_));
            if has_led {
                self.out.push_back(Report::Progress("a successor has taken over").into());
            }
            let is_clean = !matches!(stopping.step, Step::Resigning { is_clean: false, .. });
            return State::Stopped { is_clean };
        };
        let holder = election.holder;
        let is_leader = election.term(at).is_some();
        let patience = election.period() * 2;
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
                let has_doubt = self.is_in_doubt(at, LONGEST_LAG);
                let left = self.undo_permits_and_marks(now);
                let has_leftovers = !left.writes.is_empty() || left.stuck_marks > 0;
                if stopping.was_current && !has_doubt && !has_leftovers {
                    Step::Recording
                } else if is_leader && !has_used(3) {
                    self.out.push_back(Report::Progress(HANDING_OVER).into());
                    Step::HandingOver(None)
                } else {
                    Step::Undoing(None)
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
        let Some(listed_at) = listed_at else { return self.list_for_undoing(now.instant) };
        if !self.queue.is_idle() {
            return Step::Undoing(Some(listed_at));
        }
        // What is known is undone without waiting for the lists, which may fail.
        if self.store.changes.urgency.is_some() || self.queue.needs_plan {
            self.queue.needs_plan = false;
            let left = self.undo_permits_and_marks(now);
            self.queue.adopt(now.instant, &left);
            self.has_leftovers = !left.writes.is_empty() || left.stuck_marks > 0;
        }
        // Only a list that began after a write could last be made shows that it was not.
        let was_too_early = self.is_in_doubt(listed_at, Duration::ZERO);
        if was_too_early && !self.is_in_doubt(now.instant, Duration::ZERO) {
            return self.list_for_undoing(now.instant);
        }
        let is_current = UNDONE.into_iter().all(|kind| self.store.has_current(kind));
        if !is_current || self.has_leftovers || was_too_early {
            return Step::Undoing(Some(listed_at));
        }
        self.history.forget_undone_marks(&self.store.snapshot().assemble());
        Step::Recording
    }

    fn list_for_undoing(&mut self, now: Instant) -> Step {
        self.store.list_again(|kind| UNDONE.contains(&kind));
        self.queue.hurry(now);
        Step::Undoing(Some(now))
    }

    /// Whether a write that got no answer, ours or the last leader's, may be missing from a view of
    /// the cluster that was taken `at` that time and is up to `lag` behind.
    pub(super) fn is_in_doubt(&self, at: Instant, lag: Duration) -> bool {
        let of_election = self.election.as_ref().and_then(|election| election.doubt_until);
        self.queue.doubt_until.max(of_election).is_some_and(|until| at < until + lag)
    }

    fn undo_permits_and_marks(&mut self, now: Now) -> Steps {
        self.store.forget_changes();
        let context = Context {
            cluster: &self.store.snapshot().assemble(),
            options: &self.options,
            bound: &self.config.bound(),
            namespace: Some(&self.namespace),
            outcomes: &Outcomes::default(),
            now: now.time,
        };
        context.undo_permits_and_marks(WHY)
    }

    fn warn_of_leftovers(&mut self, now: Now) {
        let left = self.undo_permits_and_marks(now);
        let names = mortise_engine::text::some_of(
            left.writes.iter().map(|write| write.target.to_string()),
            5,
        );
        let what = match (left.writes.len(), left.stuck_marks) {
            (0, 0) => "the API server has not confirmed that every mark is undone".into(),
            (0, count) => {
                let marks = mortise_engine::text::count(count, "mark");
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
