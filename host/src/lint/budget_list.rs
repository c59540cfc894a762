//! What a list of budgets does over a span of time, and the list that it was probably meant as.

use std::ops::Range;

use foldhash::HashSet;

use super::closing::closing_budgets;
use crate::cluster::{Budget, Limit, Reason};
use crate::rules::{Stretch, each_change, stretches};
use crate::time::Time;

#[derive(Clone)]
pub(super) struct BudgetList<'a> {
    pub(super) budgets: Vec<Budget>,
    /// The reasons that can apply in the pool.
    pub(super) possible: &'a [Reason],
    pub(super) span: &'a Range<Time>,
    /// A budget without `reasons` binds repair too, which no fix may close.
    pub(super) binds_repair: bool,
}

/// When some reasons have no limit.
pub(super) struct Gaps {
    pub(super) reasons: Vec<Reason>,
    pub(super) times: Vec<Range<Time>>,
    /// At other times they have a limit above 0.
    has_window: bool,
}

impl BudgetList<'_> {
    fn bound(&self) -> impl Iterator<Item = Reason> {
        Reason::BUDGETED.into_iter().chain(self.binds_repair.then_some(Reason::Unhealthy))
    }

    /// `None` where they are all that a budget can bind.
    fn named(&self, reasons: &[Reason]) -> Option<Vec<Reason>> {
        (reasons.len() < self.bound().count()).then(|| reasons.to_vec())
    }

    /// The possible reasons that have a limit of 0 throughout.
    pub(super) fn blocked(&self) -> Vec<Reason> {
        self.possible.iter().filter(|reason| is_closed(&self.calendar(reason))).cloned().collect()
    }

    /// The places of those that change nothing. It goes from the last one back, and against those
    /// that remain, so that of two twins one stays.
    pub(super) fn redundant(&self) -> Vec<usize> {
        let windows: Vec<_> = self.budgets.iter().map(|budget| budget.window.as_ref()).collect();
        let mut combinations: HashSet<Vec<bool>> = HashSet::default();
        each_change(&windows, self.span, |_, is_active| {
            if !combinations.contains(is_active) {
                combinations.insert(is_active.into());
            }
        });
        let mut redundant = Vec::new();
        for (index, budget) in self.budgets.iter().enumerate().rev() {
            let is_ever_smallest = |reason: &Reason| {
                let is_rival = |(place, other): &(usize, &Budget)| {
                    *place != index
                        && !redundant.contains(place)
                        && other.binds(reason)
                        && is_never_above(other.limit, budget.limit)
                };
                let rivals: Vec<_> = self.budgets.iter().enumerate().filter(is_rival).collect();
                combinations.iter().any(|is_active| {
                    is_active[index] && rivals.iter().all(|(place, _)| !is_active[*place])
                })
            };
            // One that first opens beyond the span, as on 29 February, cannot be judged.
            let opens_later =
                budget.window.as_ref().and_then(|window| window.opens(self.span.start))
                    >= Some(self.span.end);
            if !self
                .bound()
                .any(|reason| budget.binds(&reason) && (opens_later || is_ever_smallest(&reason)))
            {
                redundant.insert(0, index);
            }
        }
        redundant
    }

    /// With nothing that never fires or always blocks. Reasons that this frees keep their windows,
    /// and get limits for the other hours.
    pub(super) fn repaired(&self) -> Self {
        let mut list = self.clone();
        list.budgets.retain(|budget| !never_fires(budget));
        let blocked = list.blocked();
        list.budgets.retain_mut(|budget| {
            if !is_zero(budget) || !blocked.iter().any(|reason| budget.binds(reason)) {
                return true;
            }
            let repair = budget.names(&Reason::Unhealthy).then_some(&Reason::Unhealthy);
            let kept: Vec<_> = self
                .possible
                .iter()
                .chain(repair)
                .filter(|reason| budget.binds(reason) && !blocked.contains(reason))
                .cloned()
                .collect();
            !budget.reasons.insert(kept).is_empty()
        });
        let is_freed = |reason: &&Reason| {
            self.budgets.iter().any(|budget| budget.binds(reason) && !list.budgets.contains(budget))
        };
        for gaps in gaps(
            self.possible.iter().filter(is_freed).map(|reason| (reason, list.calendar(reason))),
        ) {
            let added = list.closing(&gaps).unwrap_or_else(|| vec![constant_limit(&gaps.reasons)]);
            list.budgets.extend(added);
        }
        list
    }

    pub(super) fn without(&self, places: &[usize]) -> Vec<Budget> {
        self.budgets
            .iter()
            .enumerate()
            .filter(|(index, _)| !places.contains(index))
            .map(|(_, budget)| budget.clone())
            .collect()
    }

    /// Around hours that allow something the rest were meant to be closed. Around a freeze they were not.
    pub(super) fn closing(&self, gaps: &Gaps) -> Option<Vec<Budget>> {
        let added = gaps
            .has_window
            .then(|| closing_budgets(&gaps.times, self.span, self.named(&gaps.reasons)))??;
        (self.budgets.len() + added.len() <= Budget::MOST).then_some(added)
    }

    fn calendar(&self, reason: &Reason) -> Vec<Stretch> {
        let binding = self.budgets.iter().filter(|budget| budget.binds(reason));
        stretches(binding.map(|budget| (budget.limit.of(1), budget.window.as_ref())), self.span)
    }
}

/// Reasons that have the same gaps are put together.
pub(super) fn gaps<'a>(calendars: impl Iterator<Item = (&'a Reason, Vec<Stretch>)>) -> Vec<Gaps> {
    let mut groups: Vec<Gaps> = Vec::new();
    for (reason, calendar) in calendars {
        let times: Vec<_> = calendar
            .iter()
            .filter(|each| each.allowed.is_none())
            .map(|each| each.from..each.to)
            .collect();
        let has_window = calendar.iter().any(|each| each.allowed > Some(0));
        match groups.iter_mut().find(|each| each.times == times && each.has_window == has_window) {
            Some(group) => group.reasons.push(reason.clone()),
            None if times.is_empty() => {}
            None => groups.push(Gaps { reasons: vec![reason.clone()], times, has_window }),
        }
    }
    groups
}

pub(super) fn constant_limit(reasons: &[Reason]) -> Budget {
    Budget {
        reasons: (reasons.len() < Reason::BUDGETED.len()).then(|| reasons.to_vec()),
        ..Budget::DEFAULT
    }
}

pub(super) fn is_closed(calendar: &[Stretch]) -> bool {
    calendar.iter().all(|each| each.allowed == Some(0))
}

pub(super) fn is_zero(budget: &Budget) -> bool {
    budget.limit.of(1) == 0
}

pub(super) fn never_fires(budget: &Budget) -> bool {
    budget.window.as_ref().is_some_and(|window| window.schedule.never_fires())
}

/// For a pool of any size.
fn is_never_above(limit: Limit, other: Limit) -> bool {
    match (limit, other) {
        (Limit::Nodes(limit), Limit::Nodes(other)) => limit <= other,
        (Limit::Percent(limit), Limit::Percent(other)) => limit <= other,
        (Limit::Nodes(1), Limit::Percent(1..)) => true,
        _ => limit.of(1) == 0,
    }
}
