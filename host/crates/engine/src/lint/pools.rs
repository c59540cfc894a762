//! The findings on NodePools' budgets.

use super::budget_list::{BudgetList, Gaps, constant_limit, gaps, is_closed, is_zero, never_fires};
use super::codes::{ALWAYS_BLOCKED, REDUNDANT_BUDGET, SCHEDULE_NEVER_FIRES, UNLIMITED_REASON};
use super::{LintFinding, Subject, pool_flaws};
use crate::cluster::{Budget, NodePool, Reason};
use crate::karpenter::Karpenter;
use crate::rules::{Ledger, Settings, Situation};
use crate::time::Time;
use crate::time::{Duration, Window, format_duration, format_minutes, format_time};
use std::ops::Range;

/// How far ahead budgets are followed. It is long enough for a yearly schedule to show.
const HORIZON: Duration = Duration::weeks(53);

/// This is enough if all schedules repeat weekly, and is much quicker for those that fire often.
const SHORT_HORIZON: Duration = Duration::weeks(3);

const BUDGETS: &str = "spec.disruption.budgets";

pub(super) fn findings(situation: &Situation, settings: &Settings) -> Vec<LintFinding> {
    // Only 0 and "no limit" matter here, and a pool that has no node yet is not closed for that.
    let ledger = Ledger::sized(situation, &settings.budgets, |counted| counted.max(1));
    let mut findings = Vec::new();
    for (pool_index, pool) in situation.cluster.indexed_pools() {
        let subject = Subject::of_pool(pool);
        let corrected = pool
            .spelling
            .corrected
            .as_deref()
            .map(|correction| super::correction::as_yaml(situation, pool, correction));
        findings.extend(pool_flaws::findings(
            &situation.karpenter,
            pool,
            &corrected.unwrap_or_default(),
        ));
        if is_misread(&situation.karpenter, pool) {
            continue;
        }
        let Ok(budgets) = &pool.budgets else { continue };
        let span = span_for(
            situation,
            budgets.iter().chain(settings.budgets.iter().map(|configured| &configured.budget)),
        );
        // A reason that never applies needs no limit.
        let possible = pool.possible_reasons();
        let list = BudgetList::new(&situation.karpenter, budgets.clone(), &possible, &span);
        let calendars: Vec<_> = possible
            .iter()
            .map(|reason| (reason, ledger.stretches(pool_index, reason, &span)))
            .collect();
        let closed: Vec<Reason> = calendars
            .iter()
            .filter(|(_, calendar)| is_closed(calendar))
            .map(|(reason, _)| (*reason).clone())
            .collect();
        findings
            .extend(gaps(calendars.into_iter()).iter().map(|gaps| unlimited(subject, &list, gaps)));
        findings.extend(on_single_budgets(subject, &list, closed));
    }
    findings
}

pub(super) fn span_for<'a>(
    situation: &Situation,
    budgets: impl Iterator<Item = &'a Budget>,
) -> Range<Time> {
    let repeats = budgets.filter_map(|budget| budget.window.as_ref()).all(Window::repeats_weekly);
    situation.now..situation.now + if repeats { SHORT_HORIZON } else { HORIZON }
}

/// Whether what the pool does is not what was written, so that findings on its budgets would mislead.
fn is_misread(karpenter: &Karpenter, pool: &NodePool) -> bool {
    pool.spelling.unreadable.is_some()
        || pool.spelling.misspelt().is_some()
        || !pool.spelling.variables.is_empty()
        || !pool.unknown_values.is_empty()
        || pool.faulty_budget(karpenter).is_some()
}

fn unlimited(subject: Subject<'_>, list: &BudgetList<'_>, gaps: &Gaps) -> LintFinding {
    let (names, times) = (names(&gaps.reasons), &gaps.times);
    let message = if times[0] == *list.span {
        format!("No budget ever limits {names}, so every node can go at once")
    } else {
        // The first gap may have begun before now, so a later one is the better example.
        let gap = times.iter().find(|gap| gap.start > list.span.start).unwrap_or(&times[0]);
        let (length, start) = (format_duration(gap.end - gap.start), format_time(gap.start));
        format!(
            "A schedule does not mean \"only then\". Outside it nothing limits {names}, for example in the {length} from {start}"
        )
    };
    let fix = match list.closing(gaps) {
        Some(added) => format!("# Add to {BUDGETS}, to close the other hours:\n{}", yaml(&added)),
        None => format!(
            "# Add to {BUDGETS}, for a limit at all times:\n{}",
            yaml(&[constant_limit(&gaps.reasons)])
        ),
    };
    subject.finding(UNLIMITED_REASON, BUDGETS, message, fix)
}

/// The findings that point at one budget. Those that have the same cause share one fix, so that no
/// fix undoes another.
///
/// `closed` has the reasons whose limit is always 0 once the config's budgets count too.
fn on_single_budgets(
    subject: Subject<'_>,
    list: &BudgetList<'_>,
    mut closed: Vec<Reason>,
) -> Vec<LintFinding> {
    let repaired = list.repaired();
    let repaired = repaired.without(&repaired.redundant());
    let on_budget = |code, index: usize, message, budgets: &[Budget]| {
        subject.finding(code, &format!("{BUDGETS}[{index}]"), message, replacement(budgets))
    };
    let mut findings = Vec::new();
    for (index, _) in list.budgets.iter().enumerate().filter(|(_, budget)| never_fires(budget)) {
        let message = format!(
            "The schedule of budgets[{index}] never fires, and Karpenter takes such a budget to be active at all times"
        );
        findings.push(on_budget(SCHEDULE_NEVER_FIRES, index, message, &repaired));
    }
    let blocked = list.blocked();
    let never_go = |reasons: &[Reason]| {
        format!("{} is 0 at all times, so such nodes never go gracefully", names(reasons))
    };
    if let Some(index) = list
        .budgets
        .iter()
        .position(|budget| is_zero(budget) && blocked.iter().any(|reason| budget.binds(reason)))
    {
        findings.push(on_budget(
            ALWAYS_BLOCKED,
            index,
            format!("The limit for {}", never_go(&blocked)),
            &repaired,
        ));
    }
    closed.retain(|reason| !blocked.contains(reason));
    if !closed.is_empty() {
        let fix = "# In the config, on a budget of 0 that binds this pool:\nnodes: \"1\"".into();
        findings.push(subject.finding(
            ALWAYS_BLOCKED,
            BUDGETS,
            format!("With the config's budgets, the limit for {}", never_go(&closed)),
            fix,
        ));
    }
    for index in list.redundant() {
        let budget = &list.budgets[index];
        let why = match &budget.reasons {
            Some(reasons) if reasons.is_empty() => "names no reason, so it binds none",
            _ => {
                "is never the smallest active one, whatever the pool's size, so it changes nothing"
            }
        };
        let rest = list.without(&[index]);
        let is_needed_once_repaired = repaired.contains(budget) && !rest.contains(budget);
        findings.push(on_budget(
            REDUNDANT_BUDGET,
            index,
            format!("budgets[{index}] {why}"),
            if is_needed_once_repaired { &repaired } else { &rest },
        ));
    }
    findings
}

fn names(reasons: &[Reason]) -> String {
    reasons.iter().map(Reason::name).collect::<Vec<_>>().join(", ")
}

/// A fix that replaces the whole list. An empty list would lift every limit, so it becomes the
/// default.
fn replacement(budgets: &[Budget]) -> String {
    format!(
        "# Replace {BUDGETS} with:\n{}",
        if budgets.is_empty() { yaml(&[Budget::DEFAULT]) } else { yaml(budgets) }
    )
}

pub(super) fn yaml(budgets: &[Budget]) -> String {
    let mut lines = Vec::new();
    for Budget { limit, reasons, window } in budgets {
        lines.push(format!("- nodes: \"{limit}\""));
        if let Some(reasons) = reasons {
            lines.push(format!("  reasons: [{}]", names(reasons)));
        }
        if let Some(window) = window {
            lines.push(format!(
                "  schedule: {:?}\n  duration: {}",
                window.schedule.text(),
                format_minutes(window.duration)
            ));
        }
    }
    lines.join("\n")
}
