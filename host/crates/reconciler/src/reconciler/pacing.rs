//! Decides when to plan, so that a cluster that never rests does not keep a core busy.
//!
//! Each plan is followed by a rest, in which the openings are written. An urgent change ends the rest
//! after half the plan's length. Any other waits for the first of these that applies:
//!
//! | The plan took | The rest is | So that |
//! |---|---|---|
//! | Up to 17 ms | 50 times as long | Plans take a fiftieth of the time |
//! | Up to 128 ms | What two plans leave of [`ANSWER_WITHIN`] | Each change is answered in that time |
//! | Up to 1 s | 5 times as long, up to [`SHORT_REST`] | Plans take about a sixth of the time |
//! | Longer | 3 times as long, up to [`LONGEST_WAIT`] | A node's turn, which needs two plans, does not run out |
//!
//! A cluster that has been quiet has up to [`CREDIT`] of rest saved up, so the steps of one turn follow
//! each other at once.
//!
//! The invariant: at most one plan is being made, and no change waits for more than [`LONGEST_WAIT`]
//! after the last plan has ended. With no change at all, a plan is due after [`LONGEST_REST`].

use std::time::{Duration, Instant};

pub(super) const LONGEST_REST: Duration = Duration::from_secs(30);
/// A plan that takes longer than this has hung. A plugin may take a minute in each of its passes.
const LONGEST_PLAN: Duration = Duration::from_secs(600);
/// A plan waits this long after a change, since changes come in bursts, such as the pods of one
/// drain.
const GATHER_FOR: Duration = Duration::from_millis(100);
/// A change that one plan has just missed is to be answered by the next within this time.
const ANSWER_WITHIN: Duration = Duration::from_millis(900);
/// A rest of this length is no more than a small part of a node's turn.
const SHORT_REST: Duration = Duration::from_secs(3);
/// This leaves room in the 15 s after which Karpenter validates a consolidation.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// So much quiet time counts towards later rests.
const CREDIT: Duration = Duration::from_secs(10);

/// How soon a change calls for a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Normal,
    /// The gate may have to narrow, or Karpenter waits for an answer. That is so after a pause, a taint
    /// that the gate may have refused, a fetched fact, and the failure of any fact.
    Urgent,
}

/// The plans of one urgency.
struct Demand {
    /// From when on a plan is wanted, if one is.
    due: Option<Instant>,
    rests_until: Instant,
}

/// A plan that is being made.
#[derive(Clone, Copy)]
struct Running {
    since: Instant,
    is_wanted: bool,
}

pub(super) struct Pacing {
    plan: Option<Running>,
    normal: Demand,
    urgent: Demand,
    /// The plans so far, with their rests, have used up the time until then.
    paid_until: Instant,
}

impl Pacing {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            plan: None,
            normal: Demand { due: Some(now), rests_until: now },
            urgent: Demand { due: None, rests_until: now },
            paid_until: now.checked_sub(CREDIT).unwrap_or(now),
        }
    }

    pub(super) fn is_planning(&self) -> bool {
        self.plan.is_some()
    }

    pub(super) fn is_hung(&self, now: Instant) -> bool {
        self.plan.is_some_and(|running| now - running.since > LONGEST_PLAN)
    }

    pub(super) fn want_plan(&mut self, urgency: Urgency, time: Instant) {
        let demand = match urgency {
            Urgency::Normal => &mut self.normal,
            Urgency::Urgent => &mut self.urgent,
        };
        demand.due = Some(demand.due.map_or(time, |due| due.min(time)));
    }

    pub(super) fn note_change(&mut self, urgency: Urgency, now: Instant) {
        self.want_plan(urgency, now + GATHER_FOR);
    }

    /// Voids the plan that is being made, and calls for a new one.
    pub(super) fn start_over(&mut self, now: Instant) {
        self.want_plan(Urgency::Normal, now);
        if let Some(running) = &mut self.plan {
            running.is_wanted = false;
        }
    }

    /// Returns when the next plan starts, unless one is being made.
    pub(super) fn wake_at(&self) -> Option<Instant> {
        if self.is_planning() {
            return None;
        }
        let starts_at = |demand: &Demand| Some(demand.due?.max(demand.rests_until));
        [&self.normal, &self.urgent].into_iter().filter_map(starts_at).min()
    }

    /// Starts a plan if one is due, and returns whether it did.
    pub(super) fn start_plan(&mut self, now: Instant) -> bool {
        if self.wake_at().is_none_or(|time| time > now) {
            return false;
        }
        (self.normal.due, self.urgent.due) = (Some(now + LONGEST_REST), None);
        self.plan = Some(Running { since: now, is_wanted: true });
        true
    }

    /// Returns how long the plan took, or `None` if it is void.
    pub(super) fn end_plan(&mut self, now: Instant) -> Option<Duration> {
        let Running { since, is_wanted } = self.plan.take()?;
        let took = now - since;
        let least_rest = SHORT_REST.clamp(took * 3, took * 5);
        let rest = ANSWER_WITHIN.saturating_sub(took * 2).clamp(least_rest, took * 50);
        let unpaid_from = self.paid_until.max(since.checked_sub(CREDIT).unwrap_or(since));
        self.paid_until = (unpaid_from + took + rest).min(now + rest.min(LONGEST_WAIT));
        self.urgent.rests_until = now + (took / 2).min(LONGEST_WAIT);
        self.normal.rests_until = self.paid_until.max(self.urgent.rests_until);
        if is_wanted { Some(took) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the milliseconds from the start of each plan to that of the next, under endless changes.
    fn periods(urgency: Urgency, plan_millis: u64) -> impl Iterator<Item = u128> {
        let (mut start, took) = (Instant::now() + CREDIT, Duration::from_millis(plan_millis));
        let mut pacing = Pacing::new(start);
        std::iter::repeat_with(move || {
            assert!(pacing.start_plan(start));
            pacing.note_change(urgency, start);
            assert_eq!(pacing.wake_at(), None);
            assert_eq!(pacing.end_plan(start + took), Some(took));
            let before = std::mem::replace(&mut start, pacing.wake_at().unwrap());
            (start - before).as_millis()
        })
    }

    fn period(urgency: Urgency, plan_millis: u64) -> u128 {
        periods(urgency, plan_millis).nth(100).unwrap()
    }

    #[test]
    fn the_first_plans_after_a_quiet_time_need_no_rest() {
        assert_eq!(periods(Urgency::Normal, 10).take_while(|millis| *millis == 100).count(), 24);
    }

    #[test]
    fn the_rest_after_a_plan_depends_on_its_length() {
        let periods =
            [1, 10, 100, 128, 500, 800, 2000, 5000].map(|millis| period(Urgency::Normal, millis));
        assert_eq!(periods, [100, 510, 800, 772, 3000, 3800, 8000, 15_000]);
    }

    #[test]
    fn an_urgent_change_waits_for_half_a_plan() {
        assert_eq!([1, 100, 5000].map(|millis| period(Urgency::Urgent, millis)), [100, 150, 7500]);
    }

    #[test]
    fn it_is_planning_from_the_start_of_a_plan_to_its_end() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        assert!(pacing.start_plan(start) && pacing.is_planning());
        pacing.end_plan(start + GATHER_FOR);
        assert!(!pacing.is_planning());
        assert_eq!(pacing.wake_at(), Some(start + LONGEST_REST));
    }

    #[test]
    fn starting_over_voids_the_plan_that_is_being_made() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        assert!(pacing.start_plan(start));
        pacing.start_over(start);
        assert_eq!(pacing.end_plan(start + GATHER_FOR), None);
        assert!(pacing.start_plan(start + ANSWER_WITHIN));
    }
}
