//! What a list of budgets does over a span of time, and the list that it was probably meant as.

use std::ops::Range;

use foldhash::HashSet;

use super::closing::closing_budgets;
use crate::cluster::{Budget, Limit, Reason};
use crate::karpenter::Behaviour;
use crate::karpenter::Karpenter;
use crate::rules::{Stretch, each_change, stretches};
use crate::time::Time;

#[derive(Clone)]
pub(super) struct BudgetList<'a> {
    pub(super) budgets: Vec<Budget>,
    /// The reasons that can apply in the pool.
    pub(super) possible: &'a [Reason],
    pub(super) span: &'a Range<Time>,
    /// Whether a budget without `reasons` binds repair too. No fix may block repair.
    pub(super) binds_repair: bool,
}

/// The times at which some reasons have no limit.
pub(super) struct Gaps {
    pub(super) reasons: Vec<Reason>,
    pub(super) times: Vec<Range<Time>>,
    /// Whether the reasons have a limit above 0 at some other time.
    has_window: bool,
}

impl<'a> BudgetList<'a> {
    pub(super) fn new(
        karpenter: &Karpenter,
        mut budgets: Vec<Budget>,
        possible: &'a [Reason],
        span: &'a Range<Time>,
    ) -> Self {
        let all_bind_repair = karpenter.does(Behaviour::AllBudgetsBindRepair);
        let names_repair = budgets.iter().any(|budget| budget.names(&Reason::Unhealthy));
        if names_repair && !all_bind_repair {
            // Next to a budget that names repair, the others have to say that they leave repair out.
            for budget in &mut budgets {
                budget.reasons.get_or_insert_with(|| Reason::BUDGETED.into());
            }
        }
        let binds_repair = names_repair || all_bind_repair && karpenter.repairs_gracefully();
        Self { budgets, possible, span, binds_repair }
    }

    /// The list after the fixes of all its findings, so that it has none.
    pub(super) fn settled(&self) -> Vec<Budget> {
        let mut list = self.repaired();
        list.close_gaps(self.possible.iter());
        list.without(&list.redundant())
    }

    /// Adds budgets for the times at which these reasons have no limit.
    fn close_gaps<'b>(&mut self, reasons: impl Iterator<Item = &'b Reason>) {
        for gaps in gaps(reasons.map(|reason| (reason, self.calendar(reason)))) {
            let added = self.closing(&gaps).unwrap_or_else(|| vec![constant_limit(&gaps.reasons)]);
            self.budgets.extend(added);
        }
    }

    /// The reasons that a budget without `reasons` binds.
    fn bindable_reasons(&self) -> Vec<Reason> {
        let mut reasons = Reason::BUDGETED.to_vec();
        if self.binds_repair {
            reasons.push(Reason::Unhealthy);
        }
        reasons
    }

    /// The field `reasons` of a budget for these reasons. It is left out if they are all that a
    /// budget can bind.
    fn reasons_field(&self, reasons: &[Reason]) -> Option<Vec<Reason>> {
        if reasons.len() < self.bindable_reasons().len() { Some(reasons.to_vec()) } else { None }
    }

    /// The possible reasons that have a limit of 0 throughout.
    pub(super) fn blocked(&self) -> Vec<Reason> {
        self.possible.iter().filter(|reason| is_closed(&self.calendar(reason))).cloned().collect()
    }

    /// The indexes of the budgets that change nothing, in rising order.
    ///
    /// Invariant: removing all of them together leaves every limit as it is. That holds because each
    /// budget is compared only with those that are not yet found redundant. The search goes from the
    /// last to the first, so of two equal budgets the first stays.
    pub(super) fn redundant(&self) -> Vec<usize> {
        let combinations = self.active_combinations();
        let bindable_reasons = self.bindable_reasons();
        let mut redundant = Vec::new();
        for (budget_index, budget) in self.budgets.iter().enumerate().rev() {
            let is_ever_smallest = |reason: &Reason| {
                let mut stricter_indexes = Vec::new();
                for (other_index, other) in self.budgets.iter().enumerate() {
                    if other_index != budget_index
                        && !redundant.contains(&other_index)
                        && other.binds(reason)
                        && is_never_above(other.limit, budget.limit)
                    {
                        stricter_indexes.push(other_index);
                    }
                }
                combinations.iter().any(|is_active| {
                    is_active[budget_index]
                        && stricter_indexes.iter().all(|index| !is_active[*index])
                })
            };
            // A budget that first opens beyond the span, as on 29 February, cannot be judged.
            let opens_at = budget.window.as_ref().and_then(|window| window.opens(self.span.start));
            let opens_later = opens_at.is_some_and(|time| time >= self.span.end);
            let is_needed = bindable_reasons
                .iter()
                .any(|reason| budget.binds(reason) && (opens_later || is_ever_smallest(reason)));
            if !is_needed {
                redundant.insert(0, budget_index);
            }
        }
        redundant
    }

    /// Each combination of active budgets that occurs within the span, as one flag for each budget.
    fn active_combinations(&self) -> HashSet<Vec<bool>> {
        let windows: Vec<_> = self.budgets.iter().map(|budget| budget.window.as_ref()).collect();
        let mut combinations: HashSet<Vec<bool>> = HashSet::default();
        each_change(&windows, self.span, |_, is_active| {
            // Looking first spares an allocation for each of the many repeats.
            if !combinations.contains(is_active) {
                combinations.insert(is_active.into());
            }
        });
        combinations
    }

    /// The list without schedules that never fire, and without limits of 0 that block a reason at
    /// all times. A reason that this frees keeps its windows, and gets a limit for the other hours.
    pub(super) fn repaired(&self) -> Self {
        let mut list = self.clone();
        list.budgets.retain(|budget| !never_fires(budget));
        let blocked = list.blocked();
        list.budgets.retain_mut(|budget| {
            if !is_zero(budget) || !blocked.iter().any(|reason| budget.binds(reason)) {
                return true;
            }
            // This budget of 0 stays only for the reasons that it does not block for good.
            let mut kept = self.possible.to_vec();
            if budget.names(&Reason::Unhealthy) {
                kept.push(Reason::Unhealthy);
            }
            kept.retain(|reason| budget.binds(reason) && !blocked.contains(reason));
            let is_still_needed = !kept.is_empty();
            budget.reasons = Some(kept);
            is_still_needed
        });
        let is_freed = |reason: &&Reason| {
            self.budgets.iter().any(|budget| budget.binds(reason) && !list.budgets.contains(budget))
        };
        let freed = Vec::from_iter(self.possible.iter().filter(is_freed));
        list.close_gaps(freed.into_iter());
        list
    }

    pub(super) fn without(&self, budget_indexes: &[usize]) -> Vec<Budget> {
        self.budgets
            .iter()
            .enumerate()
            .filter(|(index, _)| !budget_indexes.contains(index))
            .map(|(_, budget)| budget.clone())
            .collect()
    }

    /// Budgets of 0 for the gaps, if the gaps seem to have been meant as closed. They do if the other
    /// hours allow something, and not if those are a freeze. Also returns `None` if no schedule
    /// matches the gaps, or if the list would grow too long.
    pub(super) fn closing(&self, gaps: &Gaps) -> Option<Vec<Budget>> {
        if !gaps.has_window {
            return None;
        }
        let added = closing_budgets(&gaps.times, self.span, self.reasons_field(&gaps.reasons))?;
        if self.budgets.len() + added.len() <= Budget::MOST { Some(added) } else { None }
    }

    /// A reason's limit over the span. Only 0 and "no limit" matter here, so the pool counts as one
    /// node.
    fn calendar(&self, reason: &Reason) -> Vec<Stretch> {
        let binding = self.budgets.iter().filter(|budget| budget.binds(reason));
        stretches(binding.map(|budget| (budget.limit.of(1), budget.window.as_ref())), self.span)
    }
}

/// Finds the gaps in each reason's calendar. Reasons that have the same gaps share one value.
pub(super) fn gaps<'a>(calendars: impl Iterator<Item = (&'a Reason, Vec<Stretch>)>) -> Vec<Gaps> {
    let mut groups: Vec<Gaps> = Vec::new();
    for (reason, calendar) in calendars {
        let times: Vec<_> = calendar
            .iter()
            .filter(|stretch| stretch.allowed.is_none())
            .map(|stretch| stretch.from..stretch.to)
            .collect();
        let has_window = calendar.iter().any(|stretch| stretch.allowed > Some(0));
        match groups.iter_mut().find(|group| group.times == times && group.has_window == has_window)
        {
            Some(group) => group.reasons.push(reason.clone()),
            None if times.is_empty() => {}
            None => groups.push(Gaps { reasons: vec![reason.clone()], times, has_window }),
        }
    }
    groups
}

/// The default budget, for these reasons.
pub(super) fn constant_limit(reasons: &[Reason]) -> Budget {
    if reasons.len() < Reason::BUDGETED.len() {
        Budget { reasons: Some(reasons.to_vec()), ..Budget::DEFAULT }
    } else {
        Budget::DEFAULT
    }
}

pub(super) fn is_closed(calendar: &[Stretch]) -> bool {
    calendar.iter().all(|stretch| stretch.allowed == Some(0))
}

pub(super) fn is_zero(budget: &Budget) -> bool {
    budget.limit.of(1) == 0
}

pub(super) fn never_fires(budget: &Budget) -> bool {
    budget.window.as_ref().is_some_and(|window| window.schedule.never_fires())
}

/// Whether `limit` is at most `other` in a pool of any size.
fn is_never_above(limit: Limit, other: Limit) -> bool {
    match (limit, other) {
        (Limit::Nodes(limit), Limit::Nodes(other)) => limit <= other,
        (Limit::Percent(limit), Limit::Percent(other)) => limit <= other,
        (Limit::Nodes(1), Limit::Percent(1..)) => true,
        _ => limit.of(1) == 0,
    }
}
