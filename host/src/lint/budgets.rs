//! The findings on NodePools' budgets.

use std::ops::Range;

use super::closing::closing_budgets;
use super::{
    ALWAYS_BLOCKED, INVALID_SCHEDULE, LintFinding, REDUNDANT_BUDGET, REJECTED_NODEPOOL,
    SCHEDULE_NEVER_FIRES, Subject, UNLIMITED_REASON,
};
use crate::cluster::{Budget, ConsolidationPolicy, FlawKind, Limit, NodePool, Reason};
use crate::rules::{Facts, Ledger, Settings, Stretch, stretches};
use crate::time::{Duration, Time, format_duration, format_minutes, format_time};

/// Long enough for a yearly schedule to show.
const HORIZON: Duration = Duration::weeks(53);

const BUDGETS: &str = "spec.disruption.budgets";
const MOST_BUDGETS: usize = 50;

pub(super) fn findings(facts: &Facts, settings: &Settings) -> Vec<LintFinding> {
    // Only 0 and "no limit" matter here, and a pool that has no node yet is not closed for that.
    let ledger = Ledger::sized(facts, &settings.budgets, |counted| counted.max(1));
    let span = facts.now..facts.now + HORIZON;
    let mut findings = Vec::new();
    for (place, pool) in facts.cluster.pools().iter().enumerate() {
        let subject =
            Subject { kind: "NodePool", namespace: None, name: &pool.name, origin: &pool.origin };
        findings.extend(flaws(subject, pool));
        let (Ok(budgets), None) = (&pool.budgets, &pool.spelling.unreadable) else { continue };
        let checker = Checker { subject, budgets, span: span.clone() };
        findings.extend(checker.never_firing());
        let reasons = possible_reasons(pool);
        findings.extend(checker.unlimited(
            reasons.iter().map(|reason| (reason, ledger.stretches(place, reason, &span))),
        ));
        findings.extend(checker.always_blocked(&reasons));
        findings.extend(checker.redundant());
    }
    findings
}

fn flaws<'a>(subject: Subject<'a>, pool: &'a NodePool) -> impl Iterator<Item = LintFinding> {
    pool.spelling.flaws.iter().map(move |flaw| {
        let (code, effect) = match flaw.kind {
            FlawKind::Rejected => (REJECTED_NODEPOOL, "The API server refuses this NodePool"),
            FlawKind::Unparsable => (
                INVALID_SCHEDULE,
                "The API server takes this, and Karpenter then allows no disruption in the pool",
            ),
        };
        let fix = format!(
            "# Replace spec.disruption with this, and check it. Schedules are in UTC.\n{}",
            pool.spelling.mended
        );
        subject.finding(code, &flaw.path, format!("{effect}: {}: {}", flaw.path, flaw.cause), fix)
    })
}

/// A reason that never applies needs no limit.
fn possible_reasons(pool: &NodePool) -> Vec<Reason> {
    let consolidates = !pool.is_static && pool.consolidate_after.is_some();
    let is_possible = |reason: &Reason| match reason {
        Reason::Drifted => true,
        Reason::Empty => consolidates,
        _ => consolidates && pool.consolidation_policy != ConsolidationPolicy::WhenEmpty,
    };
    Reason::BUDGETED.into_iter().filter(is_possible).collect()
}

struct Checker<'a> {
    subject: Subject<'a>,
    budgets: &'a [Budget],
    span: Range<Time>,
}

impl Checker<'_> {
    fn never_firing(&self) -> impl Iterator<Item = LintFinding> {
        self.budgets.iter().enumerate().filter_map(|(index, budget)| {
            let schedule = &budget.window.as_ref().filter(|window| window.schedule.never_fires())?.schedule;
            let message = format!("The schedule {:?} never fires, and Karpenter takes such a budget to be active at all times", schedule.text());
            Some(self.subject.finding(SCHEDULE_NEVER_FIRES, &format!("{BUDGETS}[{index}].schedule"), message, self.without(index)))
        })
    }

    /// Reasons that have the same gaps share a finding.
    fn unlimited<'r>(
        &self,
        calendars: impl Iterator<Item = (&'r Reason, Vec<Stretch>)>,
    ) -> Vec<LintFinding> {
        let mut groups: Vec<(Gaps, Vec<Reason>)> = Vec::new();
        for (reason, calendar) in calendars {
            let gaps = Gaps {
                times: calendar
                    .iter()
                    .filter(|each| each.allowed.is_none())
                    .map(|each| each.from..each.to)
                    .collect(),
                has_window: calendar.iter().any(|each| each.allowed > Some(0)),
            };
            match groups.iter_mut().find(|(each, _)| *each == gaps) {
                Some((_, reasons)) => reasons.push(reason.clone()),
                None if gaps.times.is_empty() => {}
                None => groups.push((gaps, vec![reason.clone()])),
            }
        }
        groups.into_iter().map(|(gaps, reasons)| self.gap_finding(&gaps, reasons)).collect()
    }

    fn gap_finding(&self, Gaps { times, has_window }: &Gaps, reasons: Vec<Reason>) -> LintFinding {
        let names = names(&reasons);
        let message = if times[0] == self.span {
            format!("No budget ever limits {names}, so every node can go at once")
        } else {
            // The first may have begun before now.
            let gap = times.iter().find(|gap| gap.start > self.span.start).unwrap_or(&times[0]);
            let (length, start) = (format_duration(gap.end - gap.start), format_time(gap.start));
            format!(
                "Outside its schedule a budget is no limit at all, and not \"only then\": nothing limits {names} for {length} from {start}, for one"
            )
        };
        // Around hours that allow something the rest were meant to be closed. Around a freeze they were not.
        let closing = has_window.then(|| closing_budgets(times, &self.span, &reasons)).flatten();
        let fix = match closing.filter(|added| self.budgets.len() + added.len() <= MOST_BUDGETS) {
            Some(added) => {
                format!("# Add to {BUDGETS}, to close the other hours:\n{}", yaml(&added))
            }
            None => format!(
                "# Add to {BUDGETS}, for a limit at all times:\n{}",
                yaml(&[Budget { reasons: Some(reasons), ..Budget::DEFAULT }])
            ),
        };
        self.subject.finding(UNLIMITED_REASON, BUDGETS, message, fix)
    }

    fn always_blocked(&self, possible: &[Reason]) -> Option<LintFinding> {
        let is_zero = |budget: &Budget| budget.limit.of(1) == 0;
        let is_blocked = |reason: &&Reason| {
            let zeros =
                self.budgets.iter().filter(|budget| is_zero(budget) && budget.binds(reason));
            stretches(zeros.map(|budget| (0, budget.window.as_ref())), &self.span)
                .iter()
                .all(|each| each.allowed.is_some())
        };
        let blocked: Vec<Reason> = possible.iter().filter(is_blocked).cloned().collect();
        let culprit = self.budgets.iter().position(|budget| {
            is_zero(budget) && blocked.iter().any(|reason| budget.binds(reason))
        })?;
        let mut opened = Vec::new();
        for budget in self.budgets {
            let kept: Vec<_> = possible
                .iter()
                .filter(|reason| budget.binds(reason) && !blocked.contains(reason))
                .cloned()
                .collect();
            if !is_zero(budget) || !blocked.iter().any(|reason| budget.binds(reason)) {
                opened.push(budget.clone());
            } else if !kept.is_empty() {
                opened.push(Budget { reasons: Some(kept), ..budget.clone() });
            }
        }
        let is_limited = |reason: &Reason| {
            opened.iter().any(|budget| budget.window.is_none() && budget.binds(reason))
        };
        if !blocked.iter().all(is_limited) {
            opened.push(Budget { reasons: Some(blocked.clone()), ..Budget::DEFAULT });
        }
        let message = format!(
            "The limit for {} is 0 at all times, so such nodes stay until they expire by force",
            names(&blocked)
        );
        Some(self.subject.finding(
            ALWAYS_BLOCKED,
            &format!("{BUDGETS}[{culprit}]"),
            message,
            replacement(&opened),
        ))
    }

    /// From the last one back, and against those that remain, so that of two twins one stays.
    fn redundant(&self) -> Vec<LintFinding> {
        let mut needed: Vec<usize> = (0..self.budgets.len()).collect();
        let mut findings = Vec::new();
        for (index, budget) in self.budgets.iter().enumerate().rev() {
            let is_ever_smallest = |reason: &Reason| {
                let others = needed
                    .iter()
                    .filter(|other| **other != index)
                    .map(|&other| &self.budgets[other]);
                let rivals = others.filter(|other| {
                    other.binds(reason) && is_never_above(other.limit, budget.limit)
                });
                let limits = rivals
                    .map(|rival| (0, rival.window.as_ref()))
                    .chain([(1, budget.window.as_ref())]);
                stretches(limits, &self.span).iter().any(|each| each.allowed == Some(1))
            };
            // One that first opens beyond the horizon, as on 29 February, cannot be judged.
            let opens_later =
                budget.window.as_ref().and_then(|window| window.opens(self.span.start))
                    >= Some(self.span.end);
            let why = match &budget.reasons {
                Some(reasons) if reasons.is_empty() => "names no reason, so it binds none",
                _ if opens_later
                    || Reason::BUDGETED
                        .iter()
                        .filter(|reason| budget.binds(reason))
                        .any(is_ever_smallest) =>
                {
                    continue;
                }
                _ => {
                    "is never the smallest active one, whatever the pool's size, so it changes nothing"
                }
            };
            needed.retain(|each| *each != index);
            let message = format!("budgets[{index}] {why}");
            findings.insert(
                0,
                self.subject.finding(
                    REDUNDANT_BUDGET,
                    &format!("{BUDGETS}[{index}]"),
                    message,
                    self.without(index),
                ),
            );
        }
        findings
    }

    fn without(&self, index: usize) -> String {
        replacement(&[&self.budgets[..index], &self.budgets[index + 1..]].concat())
    }
}

/// When a reason has no limit.
#[derive(PartialEq)]
struct Gaps {
    times: Vec<Range<Time>>,
    /// At other times it has a limit above 0.
    has_window: bool,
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

fn names(reasons: &[Reason]) -> String {
    reasons.iter().map(Reason::name).collect::<Vec<_>>().join(", ")
}

/// An empty list would lift every limit, so it becomes the default.
fn replacement(budgets: &[Budget]) -> String {
    format!(
        "# Replace {BUDGETS} with:\n{}",
        if budgets.is_empty() { yaml(&[Budget::DEFAULT]) } else { yaml(budgets) }
    )
}

fn yaml(budgets: &[Budget]) -> String {
    let mut lines = Vec::new();
    for Budget { limit, reasons, window } in budgets {
        lines.push(format!("- nodes: \"{limit}\""));
        lines.extend(reasons.iter().map(|reasons| format!("  reasons: [{}]", names(reasons))));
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
