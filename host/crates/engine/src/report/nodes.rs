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

/// Above this many rows, nodes with the same verdict and cause share one.
const MOST_ROWS: usize = 60;
/// The same limit for the nodes with the verdict `keep`.
const MOST_KEPT_ROWS: usize = 3;

/// The most blockers that are listed for a node. A node has one for each protected pod.
const MOST_BLOCKERS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct NodeRows {
    pub(super) now: Time,
    /// Whether to leave nothing out, and to group nothing.
    pub(super) is_wide: bool,
}

impl NodeRows {
    pub(super) const TITLES: [&str; 5] = ["NODE", "POOL", "VERDICT", "REASON", "WHY"];
    pub(super) const CHANGE_TITLES: [&str; 4] = ["NODE", "IS", "WOULD BE", "WHY"];

    /// Returns the rows, and whether any stands for several nodes.
    pub(super) fn of(self, nodes: &[NodePlan]) -> (Vec<Row>, bool) {
        let needs_a_row = |node: &&NodePlan| {
            !matches!(node.verdict, Verdict::Keep | Verdict::Unmanaged)
                || node.notes.iter().any(is_shown_in_row)
        };
        let mut nodes: Vec<_> =
            nodes.iter().filter(|node| self.is_wide || needs_a_row(node)).collect();
        nodes.sort_by_key(|node| (node.verdict, &node.reason, &node.pool));
        // The picks are what an operator looks for, so a few of them keep their own rows.
        let are_few = nodes.iter().filter(|node| node.verdict.is_picked()).count() <= MOST_ROWS / 3;
        // Most nodes of a pool stay in the same way, so several of those share a row at once.
        let (kept, nodes): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|node| node.verdict == Verdict::Keep && !self.is_wide);
        let kept = self.group(kept, MOST_KEPT_ROWS, |node| (&node.pool, grouping_key(node)));
        let mut groups = self.group(nodes, MOST_ROWS, |node| {
            let has_own_row = are_few && node.verdict.is_picked();
            let own_row = if has_own_row { Some(&node.name) } else { None };
            (node.verdict, &node.reason, &node.pool, own_row, grouping_key(node))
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
                    grouping_key(would_be),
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

    /// Formats a time without the parts of its date that are those of the plan.
    /// The report's first line says that times are in UTC.
    fn short(self, time: Time) -> String {
        let day = if time.date_naive() == self.now.date_naive() {
            ""
        } else if time.year() == self.now.year() {
            "%b %-d "
        } else {
            "%b %-d %Y "
        };
        let clock = if time.second() == 0 { "%H:%M" } else { "%H:%M:%S" };
        format!("{}{}", time.format(day), time.format(clock))
    }

    /// Groups the items by their key if there are more than `most`. Otherwise each is its own group.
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

    /// Returns the first cell and the prose of a group's row.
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

    /// Returns the paragraphs of the column WHY.
    fn why(self, node: &NodePlan) -> Vec<String> {
        let mut prose = Vec::new();
        if let Some(cause) = &node.cause
            && (self.is_wide || node.blockers.is_empty())
        {
            let is_forceful = node.class == Some(Class::Forceful);
            prose.push(format!("{}{cause}", if is_forceful { "forceful: " } else { "" }));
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
        if let Some(preparation) = &node.preparation {
            prose.extend(
                preparation
                    .lines(if self.is_wide { usize::MAX } else { 2 }, |time| self.short(time)),
            );
        }
        if let Some(command) = &node.command
            && command.price.is_some()
        {
            let start = if node.verdict.is_picked() { "" } else { "if nothing held it: " };
            prose.push(format!("{start}{command}"));
        }
        if node.score != 0
            && let Some(first) = prose.first_mut()
        {
            *first += &format!(" (score {})", node.score);
        }
        let mut contradictions = Vec::new();
        for note in &node.notes {
            if note.is_contradiction() {
                contradictions.push(note.to_string());
            } else if self.is_wide || is_shown_in_row(note) {
                prose.push(note.to_string());
            }
        }
        if let Some(drain) = &node.drain {
            let is_trivial =
                drain.length() == Some(Duration::zero()) && drain.cut_short().next().is_none();
            if self.is_wide || !is_trivial {
                prose.push(drain.to_string());
            }
        }
        // What Karpenter has said against the verdict comes first, since the rest may then be wrong.
        [contradictions, prose].concat()
    }
}

/// Whether the blocker is a budget that allows some nodes, and has no slot free.
pub(super) fn is_used_up(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::Budget { allowance, .. } if allowance.state == BudgetState::UsedUp)
}

/// The notes that a row leaves out are true of most nodes, or are summed up below the table.
fn is_shown_in_row(note: &Note) -> bool {
    !matches!(
        note,
        Note::NoRoom { .. }
            | Note::TooManyPods { .. }
            | Note::KeptOut { .. }
            | Note::FitNotChecked { .. }
            | Note::Ignored
    )
}

/// Returns the kinds of a node's blockers and notes, each with the plugin behind it if there is one.
/// Nodes that share a row have the same.
fn grouping_key(node: &NodePlan) -> Vec<(&'static str, &str)> {
    let blockers = node.blockers.iter().map(|blocker| match blocker {
        Blocker::PluginVeto { plugin, .. } | Blocker::PluginError { plugin, .. } => {
            (blocker.kind(), &**plugin)
        }
        _ => (blocker.kind(), ""),
    });
    let notes =
        node.notes.iter().filter(|note| is_shown_in_row(note)).map(|note| (note.kind(), ""));
    let cuts_short = node.drain.iter().flat_map(Drain::cut_short).map(|_| ("cut-short", ""));
    let steps = node.preparation.iter().flat_map(|preparation| &preparation.steps);
    let steps = steps.map(|step| (step.task.kind(), step.state.kind()));
    let mut key: Vec<_> = blockers.chain(notes).chain(cuts_short).chain(steps).collect();
    key.sort_unstable();
    key.dedup();
    key
}

fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Disrupt => AnsiColor::Green.on_default().bold(),
        Verdict::Preparing => AnsiColor::Green.on_default(),
        Verdict::Wait => AnsiColor::Yellow.on_default(),
        Verdict::Blocked => AnsiColor::Red.on_default(),
        Verdict::Leaving => AnsiColor::Cyan.on_default(),
        Verdict::Keep | Verdict::Unmanaged | Verdict::Gone => Style::new(),
    }
}
