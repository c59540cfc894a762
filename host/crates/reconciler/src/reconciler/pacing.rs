//! Decides when to plan, so that a cluster that never rests does not keep a core busy.
//!
//! A plan of 5,000 nodes takes over half a second, and their pods never rest. So each kind of
//! change may use only a share of the time for plans. On a small cluster nothing waits.
//!
//! | Urgency | A change to | Share |
//! |---|---|---|
//! | Routine | Pods, volumes, what a PDB allows, a NodeClaim's last pod event, or the end of a `consolidateAfter` | A sixteenth |
//! | Normal | Any other object, or a verdict by the clock | A tenth |
//! | Urgent | A pause, a taint that the gate may have refused, a fetched fact, or the failure of any fact | Two thirds |
//!
//! The invariant: at most one plan is being made, and no change waits for its share until more than
//! [`CREDIT`] after the last plan or screening has ended. Each plan is followed by a rest of half
//! its length, in which the openings are written. That rest is what limits urgent plans to two
//! thirds. With no change at all, a plan is due after [`LONGEST_REST`].
//!
//! With `--enforce`, screenings fill the waits. A screening asks the rules and plugins only about
//! the nodes that have a turn. A node that may no longer go loses its permit at once, and a plan
//! follows. Only plans open anything. Screenings get a sixteenth of the time, or more if they would
//! be over [`LONGEST_UNSCREENED`] apart.

use std::time::{Duration, Instant};

pub(super) const LONGEST_REST: Duration = Duration::from_secs(30);
/// A plan that takes longer than this has hung. A plugin may take a minute in each of its passes.
const LONGEST_PLAN: Duration = Duration::from_secs(600);
/// A plan waits this long after a change, since changes come in bursts, such as the pods of one
/// drain.
const GATHER_FOR: Duration = Duration::from_millis(100);
/// A share can save up this much quiet time, and can be this far in debt. That leaves room in the
/// 15 s after which Karpenter validates a consolidation.
const CREDIT: Duration = Duration::from_secs(10);

/// The longest wait between screenings, unless the last one took longer. Without it, one slow
/// screening would put off the next by sixteen times as much.
const LONGEST_UNSCREENED: Duration = Duration::from_millis(1400);

/// How soon a change calls for a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// Pods have come and gone, which they do all day.
    Routine,
    Normal,
    /// The gate may have to narrow, or Karpenter waits for an answer.
    Urgent,
}

/// Lets some work take one part in so many of the time.
struct Share {
    /// From when on the work is wanted, if it is.
    due: Option<Instant>,
    parts: u32,
    /// The work that was done has used the share up until this time.
    paid_until: Instant,
}

impl Share {
    /// Returns when the work is both wanted and within its share.
    fn ready_at(&self) -> Option<Instant> {
        Some(self.due?.max(self.paid_until))
    }

    /// Charges the share for work that ran from `started` until `now`.
    fn pay(&mut self, started: Instant, now: Instant) {
        let earliest = started.checked_sub(CREDIT).unwrap_or(started);
        self.paid_until =
            (self.paid_until.max(earliest) + (now - started) * self.parts).min(now + CREDIT);
    }
}

/// A plan or a screening that is being made.
#[derive(Clone, Copy)]
struct Running {
    since: Instant,
    is_wanted: bool,
}

pub(super) struct Pacing {
    plan: Option<Running>,
    screening: Option<Running>,
    /// For each urgency, from when on a plan is wanted, and the share of the time that it waits for.
    routine: Share,
    normal: Share,
    urgent: Share,
    screenings: Share,
    screened_at: Instant,
    rests_until: Instant,
}

impl Pacing {
    pub(super) fn new(now: Instant) -> Self {
        let share = |parts| Share { due: None, parts, paid_until: now };
        Self {
            plan: None,
            screening: None,
            routine: share(16),
            normal: Share { due: Some(now), ..share(10) },
            urgent: share(1),
            screenings: share(16),
            screened_at: now,
            rests_until: now,
        }
    }

    pub(super) fn is_planning(&self) -> bool {
        self.plan.is_some()
    }

    pub(super) fn is_hung(&self, now: Instant) -> bool {
        self.plan.iter().chain(&self.screening).any(|running| now - running.since > LONGEST_PLAN)
    }

    pub(super) fn want_plan(&mut self, urgency: Urgency, time: Instant) {
        let share = match urgency {
            Urgency::Routine => &mut self.routine,
            Urgency::Normal => &mut self.normal,
            Urgency::Urgent => &mut self.urgent,
        };
        share.due = Some(share.due.map_or(time, |due| due.min(time)));
    }

    /// Calls for a plan. With `can_screen` it also calls for a screening, which shows whether the
    /// change is more urgent than it seems.
    pub(super) fn note_change(&mut self, urgency: Urgency, now: Instant, can_screen: bool) {
        self.want_plan(urgency, now + GATHER_FOR);
        if can_screen {
            self.screenings.due.get_or_insert(now + GATHER_FOR);
        } else {
            self.screenings.due = None;
        }
    }

    /// Voids the plan and the screening that are being made, and calls for a new plan.
    pub(super) fn start_over(&mut self, now: Instant) {
        self.want_plan(Urgency::Normal, now);
        self.screenings.due = None;
        for running in self.plan.iter_mut().chain(&mut self.screening) {
            running.is_wanted = false;
        }
    }

    fn plan_shares(&mut self) -> [&mut Share; 3] {
        [&mut self.routine, &mut self.normal, &mut self.urgent]
    }

    fn next_plan_at(&self) -> Option<Instant> {
        if self.plan.is_some() {
            return None;
        }
        let ready_at = |share: &Share| Some(share.ready_at()?.max(self.rests_until));
        // A screening that was due first goes first. Otherwise a change that has waited for the
        // screening would wait for the whole plan too. Only an urgent plan overtakes it.
        let is_clear = |time: &Instant| {
            self.screening.is_none()
                && (self.screened_at >= *time || self.screenings.due.is_none_or(|due| due >= *time))
        };
        let others = [&self.routine, &self.normal].into_iter().filter_map(ready_at);
        others.filter(is_clear).chain(ready_at(&self.urgent)).min()
    }

    fn next_screening_at(&self) -> Option<Instant> {
        if self.plan.is_some() || self.screening.is_some() {
            return None;
        }
        self.screenings.ready_at()
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.next_plan_at().into_iter().chain(self.next_screening_at()).min()
    }

    /// Starts a plan if one is due, and returns whether it did.
    pub(super) fn start_plan(&mut self, now: Instant) -> bool {
        if self.next_plan_at().is_none_or(|time| time > now) {
            return false;
        }
        for share in self.plan_shares() {
            share.due = None;
        }
        self.want_plan(Urgency::Normal, now + LONGEST_REST);
        self.screenings.due = None;
        if let Some(screening) = &mut self.screening {
            screening.is_wanted = false;
        }
        self.plan = Some(Running { since: now, is_wanted: true });
        true
    }

    /// Starts a screening if one is due, and returns whether it did.
    pub(super) fn start_screening(&mut self, now: Instant) -> bool {
        if self.next_screening_at().is_none_or(|time| time > now) {
            return false;
        }
        (self.screenings.due, self.screening) =
            (None, Some(Running { since: now, is_wanted: true }));
        true
    }

    /// Returns how long the plan took, or `None` if it is void.
    pub(super) fn end_plan(&mut self, now: Instant) -> Option<Duration> {
        let Running { since, is_wanted } = self.plan.take()?;
        // A plan serves changes of every urgency, so every share pays for it.
        for share in self.plan_shares() {
            share.pay(since, now);
        }
        // Openings are made between plans.
        self.rests_until = now + ((now - since) / 2).min(CREDIT);
        if is_wanted { Some(now - since) } else { None }
    }

    /// Returns whether the screening's result is still wanted.
    pub(super) fn end_screening(&mut self, now: Instant) -> bool {
        self.screened_at = now;
        let Some(Running { since, is_wanted }) = self.screening.take() else { return false };
        let share = &mut self.screenings;
        share.pay(since, now);
        share.paid_until = share.paid_until.min(now + LONGEST_UNSCREENED.max(now - since));
        is_wanted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(10);
    const PLAN: Duration = Duration::from_millis(500);
    const SCREENING: Duration = Duration::from_millis(50);

    /// The times at which plans start in 1000 s of endless changes, and the count of screenings.
    fn run(urgency: Urgency, finds: impl Fn(Duration) -> Urgency) -> (Vec<Duration>, u32) {
        let start = Instant::now();
        let (mut pacing, mut now, mut plans, mut screenings) =
            (Pacing::new(start), start, Vec::new(), 0);
        while now - start < Duration::from_secs(1000) {
            pacing.note_change(urgency, now, true);
            if pacing.start_plan(now) {
                plans.push(now - start);
                now += PLAN;
                assert_eq!(pacing.end_plan(now), Some(PLAN));
            } else if pacing.start_screening(now) {
                let found = finds(now - start);
                (now, screenings) = (now + SCREENING, screenings + 1);
                assert!(pacing.end_screening(now));
                pacing.want_plan(found, now);
            } else {
                assert!(pacing.wake_at() > Some(now));
                now += TICK;
            }
        }
        (plans, screenings)
    }

    #[test]
    fn endless_changes_get_plans_for_the_share_of_their_urgency() {
        let plans = |urgency| run(urgency, |_| Urgency::Routine).0.len();
        assert_eq!(
            [Urgency::Routine, Urgency::Normal, Urgency::Urgent].map(plans),
            [125, 200, 1334]
        );
        let (_, screenings) = run(Urgency::Routine, |_| Urgency::Routine);
        assert!((1150..=1250).contains(&screenings), "{screenings}");
    }

    #[test]
    fn what_a_screening_finds_urgent_is_planned_before_the_next_routine_plan() {
        for change in (0..30).map(|step| Duration::from_millis(100_000 + 310 * step)) {
            let finds = |time| if time >= change { Urgency::Urgent } else { Urgency::Routine };
            let (plans, _) = run(Urgency::Routine, finds);
            let next = plans.into_iter().find(|time| *time >= change).unwrap();
            assert!(next - change < LONGEST_UNSCREENED, "{change:?}: {next:?}");
        }
    }

    #[test]
    fn a_plan_waits_for_a_screening_that_was_due_before_it_but_only_for_one() {
        let starts = |screening_due, screened_at| {
            let start = Instant::now();
            let mut pacing = Pacing::new(start);
            pacing.normal.due = Some(start + PLAN);
            pacing.screenings.due = Some(start + screening_due);
            pacing.screened_at = start + screened_at;
            pacing.start_plan(start + PLAN * 2)
        };
        let zero = Duration::ZERO;
        assert_eq!(
            [starts(zero, zero), starts(PLAN, zero), starts(zero, PLAN)],
            [false, true, true]
        );
    }

    #[test]
    fn it_is_planning_from_the_start_of_a_plan_to_its_end() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        pacing.want_plan(Urgency::Urgent, start);
        assert!(pacing.start_plan(start + PLAN) && pacing.is_planning());
        pacing.end_plan(start + PLAN * 2);
        assert!(!pacing.is_planning());
    }

    #[test]
    fn only_an_urgent_plan_overtakes_a_screening_which_is_then_void() {
        let start = Instant::now();
        let mut pacing = Pacing::new(start);
        assert!(pacing.start_plan(start));
        pacing.end_plan(start + PLAN);
        pacing.note_change(Urgency::Normal, start + PLAN, true);
        assert!(pacing.start_screening(start + PLAN * 2));
        assert!(!pacing.start_plan(start + PLAN * 5));
        pacing.want_plan(Urgency::Urgent, start + PLAN * 5);
        assert!(pacing.start_plan(start + PLAN * 5));
        assert!(!pacing.end_screening(start + PLAN * 6));
        pacing.end_plan(start + PLAN * 6);
        assert_eq!(pacing.wake_at(), Some(start + PLAN * 5 + LONGEST_REST));
    }
}
