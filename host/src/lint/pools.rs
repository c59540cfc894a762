//! The findings on NodePools' budgets.

use super::budget_list::{BudgetList, Gaps, constant_limit, gaps, is_closed, is_zero, never_fires};
use super::codes::{
    ALWAYS_BLOCKED, INVALID_SCHEDULE, MISPLACED_FIELD, NEEDS_NEWER_KARPENTER, REDUNDANT_BUDGET,
    REJECTED_NODEPOOL, SCHEDULE_NEVER_FIRES, UNLIMITED_REASON,
};
use super::{LintFinding, Subject};
use crate::cluster::{Budget, Flaw, FlawKind, NodePool, Reason, StrayField};
use crate::karpenter::{Behaviour, Karpenter};
use crate::rules::{Ledger, Settings, Situation};
use crate::text::printable;
use crate::time::{Duration, Window, format_duration, format_minutes, format_time};

/// Long enough for a yearly schedule to show.
const HORIZON: Duration = Duration::weeks(53);

/// Enough for schedules that repeat weekly, and much quicker on those that fire often.
const SHORT_HORIZON: Duration = Duration::weeks(3);

const BUDGETS: &str = "spec.disruption.budgets";

const REFUSED_OR_DROPPED: &str = "With kubectl apply the API server refuses this key, and with a client that skips validation it drops it without a word";

pub(super) fn findings(situation: &Situation, settings: &Settings) -> Vec<LintFinding> {
    // Only 0 and "no limit" matter here, and a pool that has no node yet is not closed for that.
    let ledger = Ledger::sized(situation, &settings.budgets, |counted| counted.max(1));
    let mut findings = Vec::new();
    for (place, pool) in situation.cluster.pools().iter().enumerate() {
        let subject = Subject::of_pool(pool);
        findings.extend(flaws(&situation.karpenter, subject, pool));
        findings.extend(pool.spelling.strays.iter().map(|StrayField { path, cause, advice }| {
            let fix = format!("# {}", printable(advice));
            subject.finding(
                MISPLACED_FIELD,
                path,
                format!("{REFUSED_OR_DROPPED}: {path}: {cause}"),
                fix,
            )
        }));
        // What such a pool does is not what was written, so more findings would mislead.
        let is_misread = pool.spelling.unreadable.is_some()
            || pool.spelling.misspelt().is_some()
            || !pool.spelling.variables.is_empty()
            || !pool.unknown_values.is_empty()
            || pool.faulty_budget(&situation.karpenter).is_some();
        let Some(budgets) = pool.budgets.as_ref().ok().filter(|_| !is_misread) else { continue };
        let all = budgets.iter().chain(settings.budgets.iter().map(|each| &each.budget));
        let repeats = all.filter_map(|budget| budget.window.as_ref()).all(Window::repeats_weekly);
        let span = situation.now..situation.now + if repeats { SHORT_HORIZON } else { HORIZON };
        // A reason that never applies needs no limit.
        let possible = pool.possible_reasons();
        let karpenter = &situation.karpenter;
        let all_bind_repair = karpenter.does(Behaviour::AllBudgetsBindRepair);
        let names_repair = pool.names_in_budgets(&Reason::Unhealthy);
        let mut budgets = budgets.clone();
        if names_repair && !all_bind_repair {
            // Beside one that names repair, the others have to say that they leave it out.
            for budget in &mut budgets {
                budget.reasons.get_or_insert_with(|| Reason::BUDGETED.into());
            }
        }
        let binds_repair = names_repair || all_bind_repair && karpenter.repairs_gracefully();
        let list = BudgetList { binds_repair, budgets, possible: &possible, span: &span };
        let calendars: Vec<_> = possible
            .iter()
            .map(|reason| (reason, ledger.stretches(place, reason, &span)))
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

fn flaws<'a>(
    karpenter: &'a Karpenter,
    subject: Subject<'a>,
    pool: &'a NodePool,
) -> impl Iterator<Item = LintFinding> {
    pool.spelling.flaws.iter().filter_map(move |flaw| {
        let (code, effect) = match flaw.kind {
            // The key may be the one that is misspelt, and that finding's fix has it.
            FlawKind::Needs(Behaviour::OptionalConsolidateAfter)
                if pool.spelling.misspelt().is_some() =>
            {
                return None;
            }
            FlawKind::Needs(behaviour) => return too_new(karpenter, subject, flaw, behaviour),
            FlawKind::RejectedWith(behaviour) if !karpenter.does(behaviour) => return None,
            FlawKind::Misspelt | FlawKind::UnknownKey => (MISPLACED_FIELD, REFUSED_OR_DROPPED),
            FlawKind::Rejected | FlawKind::RejectedWith(_) => {
                (REJECTED_NODEPOOL, "The API server refuses this NodePool")
            }
            FlawKind::Unparsable => (
                INVALID_SCHEDULE,
                "The API server takes this, and Karpenter then allows no disruption in the pool",
            ),
        };
        let fix = format!(
            "# Replace spec.disruption with this, and check it. Schedules are in UTC.\n{}",
            pool.spelling.corrected
        );
        Some(subject.finding(
            code,
            &flaw.path,
            format!("{effect}: {}: {}", flaw.path, flaw.cause),
            fix,
        ))
    })
}

fn too_new(
    karpenter: &Karpenter,
    subject: Subject<'_>,
    Flaw { path, cause, .. }: &Flaw,
    behaviour: Behaviour,
) -> Option<LintFinding> {
    let (since, version) = (behaviour.introduced(), karpenter.version);
    let (code, message) = match karpenter.is_assumed() {
        true => (
            NEEDS_NEWER_KARPENTER,
            format!(
                "Only Karpenter {since} and later take {cause} ({path}), and nothing tells which version this is for"
            ),
        ),
        false if karpenter.does(behaviour) => return None,
        false => (
            REJECTED_NODEPOOL,
            format!(
                "With Karpenter {version}, the API server refuses this NodePool: {path}: only {since} and later take {cause}"
            ),
        ),
    };
    let fix = match behaviour {
        Behaviour::OptionalConsolidateAfter => {
            "# Add to spec.disruption, which every version takes:\nconsolidateAfter: 0s".into()
        }
        _ if karpenter.is_assumed() => format!(
            "# Name your version with --karpenter-version, or in the config:\nkarpenter: {{version: \"{since}\"}}"
        ),
        _ => format!("# Upgrade Karpenter and its CRDs to {since} first, or do without {cause}."),
    };
    Some(subject.finding(code, path, message, fix))
}

fn unlimited(subject: Subject<'_>, list: &BudgetList<'_>, gaps: &Gaps) -> LintFinding {
    let (names, times) = (names(&gaps.reasons), &gaps.times);
    let message = if times[0] == *list.span {
        format!("No budget ever limits {names}, so every node can go at once")
    } else {
        // The first may have begun before now.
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

/// Findings that have one cause share one fix, so that no fix undoes another. `closed` counts the
/// config's budgets too.
fn on_single_budgets(
    subject: Subject<'_>,
    list: &BudgetList<'_>,
    mut closed: Vec<Reason>,
) -> Vec<LintFinding> {
    let repaired = list.repaired();
    let repaired = repaired.without(&repaired.redundant());
    let at = |code, index: usize, message, budgets: &[Budget]| {
        subject.finding(code, &format!("{BUDGETS}[{index}]"), message, replacement(budgets))
    };
    let mut findings = Vec::new();
    for (index, _) in list.budgets.iter().enumerate().filter(|(_, budget)| never_fires(budget)) {
        let message = format!(
            "The schedule of budgets[{index}] never fires, and Karpenter takes such a budget to be active at all times"
        );
        findings.push(at(SCHEDULE_NEVER_FIRES, index, message, &repaired));
    }
    let blocked = list.blocked();
    let stay = |reasons: &[Reason]| {
        format!("{} is 0 at all times, so such nodes never go gracefully", names(reasons))
    };
    if let Some(index) = list
        .budgets
        .iter()
        .position(|budget| is_zero(budget) && blocked.iter().any(|reason| budget.binds(reason)))
    {
        findings.push(at(
            ALWAYS_BLOCKED,
            index,
            format!("The limit for {}", stay(&blocked)),
            &repaired,
        ));
    }
    closed.retain(|reason| !blocked.contains(reason));
    if !closed.is_empty() {
        let fix = "# In the config, on a budget of 0 that binds this pool:\nnodes: \"1\"".into();
        findings.push(subject.finding(
            ALWAYS_BLOCKED,
            BUDGETS,
            format!("With the config's budgets, the limit for {}", stay(&closed)),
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
        findings.push(at(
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
