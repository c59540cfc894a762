//! Works out the budgets of 0 that turn "in these hours" into "only in these hours".

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use chrono::{Datelike, Timelike};

use crate::cluster::{Budget, Limit, Reason};
use crate::rules::stretches;
use crate::time::{Duration, Schedule, Time, Window};

const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// Budgets of 0 that are active in exactly the gaps. Returns `None` if the gaps differ from week to
/// week, since only weekly schedules are tried.
pub(super) fn closing_budgets(
    gaps: &[Range<Time>],
    span: &Range<Time>,
    reasons: Option<Vec<Reason>>,
) -> Option<Vec<Budget>> {
    // The span's ends cut the first and the last gap short.
    let whole: Vec<_> =
        gaps.iter().filter(|gap| gap.start > span.start && gap.end < span.end).collect();
    // The windows are a guess, so they are checked against all the gaps.
    let is_exact = |windows: &Vec<Window>| {
        let closed = stretches(windows.iter().map(|window| (0, Some(window))), span);
        closed
            .iter()
            .filter(|stretch| stretch.allowed.is_some())
            .map(|stretch| stretch.from..stretch.to)
            .eq(gaps.iter().cloned())
    };
    let windows = windows(&whole).filter(is_exact)?;

    Some(
        windows
            .into_iter()
            .map(|window| Budget {
                limit: Limit::Nodes(0),
                reasons: reasons.clone(),
                window: Some(window),
            })
            .collect(),
    )
}

/// One window for all gaps that have the same length and start at the same minute on the same days.
fn windows(gaps: &[&Range<Time>]) -> Option<Vec<Window>> {
    // First the gaps are grouped by their length, minute and hour, which gives each group's
    // weekdays.
    let mut starts: BTreeMap<(Duration, u32, u32), Vec<Time>> = BTreeMap::new();
    for gap in gaps {
        starts
            .entry((gap.end - gap.start, gap.start.minute(), gap.start.hour()))
            .or_default()
            .push(gap.start);
    }
    // Then the groups that differ only in their hour are joined.
    let mut hours: BTreeMap<(Duration, u32, String), Vec<String>> = BTreeMap::new();
    for ((duration, minute, hour), starts) in starts {
        hours.entry((duration, minute, by_weekday(&starts))).or_default().push(hour.to_string());
    }
    let mut windows = Vec::new();
    for ((duration, minute, days), hours) in hours {
        let hours = if hours.len() == 24 { "*".into() } else { hours.join(",") };
        let schedule = Schedule::parse(&format!("{minute} {hours} {days}")).ok()?;
        windows.push(Window { schedule, duration, zone: chrono_tz::UTC });
    }
    Some(windows)
}

/// The last three fields of a schedule that fires on the weekdays of these times.
fn by_weekday(starts: &[Time]) -> String {
    let days: BTreeSet<_> =
        starts.iter().map(|start| start.weekday().num_days_from_sunday() as usize).collect();
    let names: Vec<_> = days.iter().map(|&day| WEEKDAYS[day]).collect();
    format!("* * {}", if names.len() == 7 { "*".into() } else { names.join(",") })
}
