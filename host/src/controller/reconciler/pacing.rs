//! When to plan, so that a cluster that never rests does not keep a core busy.

use std::time::{Duration, Instant};

pub(super) const LONGEST_REST: Duration = Duration::from_secs(30);
/// A plugin may take a minute, in each of its passes.
const LONGEST_PLAN: Duration = Duration::from_secs(600);
/// Changes come in bursts, such as the pods of one drain.
const GATHER_FOR: Duration = Duration::from_millis(100);
/// So much of a quiet time can be spent in quick succession, and nothing waits longer for its share.
/// It leaves room in the 15 s after which Karpenter validates a consolidation.
const CREDIT: Duration = Duration::from_secs(10);

/// So that one slow screening does not put off the next by sixteen times as much.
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
    parts: u32,
    paid_until: Instant,
}

impl Share {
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
    plans: [(Option<Instant>, Share); 3],
    screenings: (Option<Instant>, Share),
    screened_at: Instant,
    rests_until: Instant,
}

impl Pacing {
    pub(super) fn new(now: Instant) -> Self {
        let share = |parts| Share { parts, paid_until: now };
        Self {
            plan: None,
            screening: None,
            plans: [(None, share(16)), (Some(now), share(10)), (None, share(1))],
            screenings: (None, share(16)),
            screened_at: now,
            rests_until: now,
        }
    }

    pub(super) fn is_planning(&self) -> bool {
        self.plan.is_some()
    }

    pub(super) fn is_hung(&self, now: Instant) -> bool {
        self.plan.iter().chain(&self.screening).any(|each| now - each.since > LONGEST_PLAN)
    }

    pub(super) fn want_plan(&mut self, urgency: Urgency, time: Instant) {
        let (due, _) = &mut self.plans[urgency as usize];
        *due = Some(due.map_or(time, |due| due.min(time)));
    }

    /// A screening shows whether it is more urgent than it seems.
    pub(super) fn note_change(&mut self, urgency: Urgency, now: Instant, can_screen: bool) {
        self.want_plan(urgency, now + GATHER_FOR);
        self.screenings.0 = can_screen.then(|| self.screenings.0.unwrap_or(now + GATHER_FOR));
    }

    /// Nothing that is being made is wanted any more.
    pub(super) fn start_over(&mut self, now: Instant) {
        self.want_plan(Urgency::Normal, now);
        self.screenings.0 = None;
        self.plan.iter_mut().chain(&mut self.screening).for_each(|each| each.is_wanted = false);
    }

    fn next_plan_at(&self) -> Option<Instant> {
        let times = self
            .plans
            .each_ref()
            .map(|(due, share)| Some((*due)?.max(share.paid_until).max(self.rests_until)));
        // Or a change that has waited for a screening would wait for the whole plan too.
        let is_clear = |time: &Instant| {
            self.screening.is_none()
                && (self.screened_at >= *time || self.screenings.0.is_none_or(|due| due >= *time))
        };
        let urgent = times[Urgency::Urgent as usize];
        times
            .into_iter()
            .flatten()
            .filter(is_clear)
            .chain(urgent)
            .min()
            .filter(|_| self.plan.is_none())
    }

    fn next_screening_at(&self) -> Option<Instant> {
        let (due, share) = &self.screenings;
        Some((*due)?.max(share.paid_until)).filter(|_| self.plan.or(self.screening).is_none())
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.next_plan_at().into_iter().chain(self.next_screening_at()).min()
    }

    /// Says whether one is due.
    pub(super) fn start_plan(&mut self, now: Instant) -> bool {
        if self.next_plan_at().is_none_or(|time| time > now) {
            return false;
        }
        self.plans.iter_mut().for_each(|(due, _)| *due = None);
        self.want_plan(Urgency::Normal, now + LONGEST_REST);
        self.screenings.0 = None;
        self.screening.iter_mut().for_each(|screening| screening.is_wanted = false);
        self.plan = Some(Running { since: now, is_wanted: true });
        true
    }

    /// Says whether one is due.
    pub(super) fn start_screening(&mut self, now: Instant) -> bool {
        if self.next_screening_at().is_none_or(|time| time > now) {
            return false;
        }
        (self.screenings.0, self.screening) = (None, Some(Running { since: now, is_wanted: true }));
        true
    }

    /// Returns how long it took, if it is still wanted.
    pub(super) fn end_plan(&mut self, now: Instant) -> Option<Duration> {
        let Running { since, is_wanted } = self.plan.take()?;
        self.plans.iter_mut().for_each(|(_, share)| share.pay(since, now));
        // Openings are made between plans.
        self.rests_until = now + ((now - since) / 2).min(CREDIT);
        is_wanted.then(|| now - since)
    }

    /// Says whether it is still wanted.
    pub(super) fn end_screening(&mut self, now: Instant) -> bool {
        self.screened_at = now;
        let Some(Running { since, is_wanted }) = self.screening.take() else { return false };
        let (_, share) = &mut self.screenings;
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
            pacing.plans[Urgency::Normal as usize].0 = Some(start + PLAN);
            pacing.screenings.0 = Some(start + screening_due);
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
