//! The rows of a report that are about nodes.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use chrono::{Datelike, Timelike};

use super::columns::Row;
use crate::cluster::{Class, Reason};
use crate::plan::{Change, NodePlan, Note, Verdict};
use crate::rules::{Blocker, BudgetState, Drain};
use crate::text::{count, some_of};
use crate::time::{Duration, Time};

/// Above this many rows, nodes that fare alike share one.
const MOST_ROWS: usize = 60;
const MOST_KEPT_ROWS: usize = 3;

/// The most blockers that are listed for a node. One with a hundred protected pods has as many.
const MOST_BLOCKERS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct NodeRows {
    pub(super) now: Time,
    /// Leave nothing out, and group nothing.
    pub(super) is_wide: bool,
}

impl NodeRows {
    pub(super) const TITLES: [&str; 5] = ["NODE", "POOL", "VERDICT", "REASON", "WHY"];
    pub(super) const CHANGE_TITLES: [&str; 4] = ["NODE", "IS", "WOULD BE", "WHY"];

    /// The rows, and whether any stands for several nodes.
    pub(super) fn of(self, nodes: &[NodePlan]) -> (Vec<Row>, bool) {
        let has_something_to_say = |node: &&NodePlan| {
            !matches!(node.verdict, Verdict::Keep | Verdict::Unmanaged)
                || node.notes.iter().any(is_news)
        };
        let mut nodes: Vec<_> =
            nodes.iter().filter(|node| self.is_wide || has_something_to_say(node)).collect();
        nodes.sort_by_key(|node| (node.verdict, &node.reason, &node.pool));
        // The picks are what an operator looks for, so a few of them keep their own rows.
        let are_few =
            nodes.iter().filter(|node| node.verdict == Verdict::Disrupt).count() <= MOST_ROWS / 3;
        // Most nodes of a pool stay in the same way, so several of those share a row at once.
        let (kept, nodes): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|node| node.verdict == Verdict::Keep && !self.is_wide);
        let kept = self.group(kept, MOST_KEPT_ROWS, |node| (&node.pool, holds(node)));
        let mut groups = self.group(nodes, MOST_ROWS, |node| {
            let own_row = (are_few && node.verdict == Verdict::Disrupt).then_some(&node.name);
            (node.verdict, &node.reason, &node.pool, own_row, holds(node))
        });
        groups.extend(kept);
        let rows = groups.iter().map(|group| {
            let node = group[0];
            let (name, prose) = self.describe(group.iter().copied());
            let is_forceful = node.class == Some(Class::Forceful);
            let cells = vec![
                (name, Style::new()),
                (node.pool.as_deref().unwrap_or("-").into(), Style::new()),
                (node.verdict.to_string(), style_of(node.verdict)),
                (
                    node.reason.as_ref().map_or("-", Reason::name).into(),
                    if is_forceful { Style::new().bold() } else { Style::new() },
                ),
            ];
            Row { cells, prose }
        });
        (rows.collect(), groups.iter().any(|group| group.len() > 1))
    }

    pub(super) fn of_changes(self, changes: &[Change]) -> Vec<Row> {
        let outcome = |node: &NodePlan| match &node.reason {
            Some(reason) => (format!("{} {reason}", node.verdict), style_of(node.verdict)),
            None => (node.verdict.to_string(), style_of(node.verdict)),
        };
        let groups =
            self.group(changes.iter().collect(), MOST_ROWS, |Change { actual, would_be }| {
                (
                    would_be.verdict,
                    &would_be.reason,
                    actual.verdict,
                    &actual.reason,
                    holds(would_be),
                )
            });
        let rows = groups.iter().map(|group| {
            let (name, prose) = self.describe(group.iter().map(|change| &change.would_be));
            Row {
                cells: vec![
                    (name, Style::new()),
                    outcome(&group[0].actual),
                    outcome(&group[0].would_be),
                ],
                prose,
            }
        });
        rows.collect()
    }

    /// Short on the day of the plan. The report's first line says that times are in UTC.
    fn short(self, time: Time) -> String {
        let day = match time {
            _ if time.date_naive() == self.now.date_naive() => "",
            _ if time.year() == self.now.year() => "%b %-d ",
            _ => "%b %-d %Y ",
        };
        let clock = if time.second() == 0 { "%H:%M" } else { "%H:%M:%S" };
        format!("{}{}", time.format(day), time.format(clock))
    }

    fn group<T: Copy, K: Ord>(
        self,
        items: Vec<T>,
        most: usize,
        key: impl Fn(T) -> K,
    ) -> Vec<Vec<T>> {
        if self.is_wide || items.len() <= most {
            return items.into_iter().map(|item| vec![item]).collect();
        }
        let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
        for item in items {
            groups.entry(key(item)).or_default().push(item);
        }
        groups.into_values().collect()
    }

    fn describe<'a>(
        self,
        group: impl ExactSizeIterator<Item = &'a NodePlan> + Clone,
    ) -> (String, Vec<String>) {
        let Some(first) = group.clone().next() else { return Default::default() };
        let mut prose = self.why(first);
        if group.len() == 1 {
            return (first.name.to_string(), prose);
        }
        let are_alike = group.clone().all(|node| self.why(node) == prose);
        let names = some_of(group.clone().map(|node| &node.name), 2);
        prose.insert(
            0,
            format!("{names}; {} of them:", if are_alike { "each" } else { "the first" }),
        );
        (count(group.len(), "node"), prose)
    }

    fn why(self, node: &NodePlan) -> Vec<String> {
        let (mut prose, mut move_line) = (Vec::new(), None);
        if let Some(cause) =
            node.cause.as_ref().filter(|_| self.is_wide || node.blockers.is_empty())
        {
            let is_forceful = node.class == Some(Class::Forceful);
            prose.push(format!("{}{cause}", if is_forceful { "forceful: " } else { "" }));
        }
        if let Some(command) = node.command.as_ref().filter(|it| it.price.is_some()) {
            let start = if node.verdict == Verdict::Disrupt { "" } else { "if nothing held it: " };
            move_line = Some(format!("{start}{command}"));
        }
        let most = if self.is_wide { usize::MAX } else { MOST_BLOCKERS };
        prose.extend(node.blockers.iter().take(most).map(|blocker| match blocker.until() {
            // A slot may well come free before the limit rises.
            Some(time) if is_used_up(blocker) => {
                format!(
                    "{blocker}; this node waits for a free slot, and the limit rises at {}",
                    self.short(time)
                )
            }
            Some(time) => format!("{blocker}, until {}", self.short(time)),
            None => blocker.to_string(),
        }));
        if node.blockers.len() > most {
            prose.push(format!(
                "and {} (see -o wide)",
                count(node.blockers.len() - most, "more blocker")
            ));
        }
        prose.extend(move_line);
        if let (Some(first), true) = (prose.first_mut(), node.score != 0) {
            *first += &format!(" (score {})", node.score);
        }
        prose.extend(
            node.notes
                .iter()
                .filter(|note| self.is_wide || is_news(note))
                .filter(|note| !note.is_contradiction())
                .map(Note::to_string),
        );
        prose.splice(
            ..0,
            node.notes.iter().filter(|note| note.is_contradiction()).map(Note::to_string),
        );
        let drain = node.drain.as_ref().filter(|drain| {
            self.is_wide
                || drain.length() != Some(Duration::zero())
                || drain.cut_short().next().is_some()
        });
        prose.extend(drain.map(Drain::to_string));
        prose
    }
}

pub(super) fn is_used_up(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::Budget { allowance, .. } if allowance.state == BudgetState::UsedUp)
}

/// The other notes are true of most nodes, or are summed up below the table.
fn is_news(note: &Note) -> bool {
    !matches!(
        note,
        Note::NoRoom { .. }
            | Note::TooManyPods { .. }
            | Note::KeptOut { .. }
            | Note::FitNotChecked { .. }
            | Note::Ignored
    )
}

/// The kinds of what holds a node or is said of it, with plugins told apart.
fn holds(node: &NodePlan) -> Vec<(&'static str, &str)> {
    let blockers = node.blockers.iter().map(|blocker| match blocker {
        Blocker::PluginVeto { plugin, .. } | Blocker::PluginError { plugin, .. } => {
            (blocker.kind(), &**plugin)
        }
        _ => (blocker.kind(), ""),
    });
    let notes = node.notes.iter().filter(|note| is_news(note)).map(|note| (note.kind(), ""));
    let cuts_short = node.drain.iter().flat_map(Drain::cut_short).map(|_| ("cut-short", ""));
    let mut holds: Vec<_> = blockers.chain(notes).chain(cuts_short).collect();
    holds.sort_unstable();
    holds.dedup();
    holds
}

fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Disrupt => AnsiColor::Green.on_default().bold(),
        Verdict::Wait => AnsiColor::Yellow.on_default(),
        Verdict::Blocked => AnsiColor::Red.on_default(),
        Verdict::Leaving => AnsiColor::Cyan.on_default(),
        Verdict::Keep | Verdict::Unmanaged | Verdict::Gone => Style::new(),
    }
}
