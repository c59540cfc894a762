//! The text of `mortise cost`, and the lines that its HTML page shows too.

use std::fmt::{Display, Formatter, Result};

use anstyle::Style;

use super::advice::fix_for;
use super::columns::{Page, Row};
use super::karpenter::rules_of;
use super::prices::{money, prices_from, rounded};
use crate::cost::{Blocked, Cost, Hindrance, Miss, Missed, Waste};
use crate::rules::{Blocker, Obstacle, RuledOut};
use crate::text::{count, some_of};
use crate::time::format_time;

// With this many rows, the text fits on one screen.
const MOST_BLOCKERS: usize = 5;
const MOST_MISSED_MOVES: usize = 3;

const BAR_CELLS: f64 = 12.0;

/// The hours of a month, as the clouds count them.
const HOURS_IN_MONTH: f64 = 730.0;

/// A [`Cost`] as text.
#[derive(Debug, Clone, Copy)]
pub struct CostTable<'a> {
    cost: &'a Cost,
    is_wide: bool,
}

/// One bar, with what is said beside it.
pub(super) struct Line<'a> {
    pub(super) kind: WasteKind,
    pub(super) amount: String,
    /// The bar's length, from 0 to 1.
    pub(super) length: f64,
    pub(super) title: String,
    pub(super) details: Vec<String>,
    pub(super) nodes: &'a [crate::cluster::Text],
}

#[derive(Clone, Copy)]
pub(super) enum WasteKind {
    WillSave,
    Blocked,
    Missed,
}

pub(super) struct Section<'a> {
    pub(super) kind: SectionKind,
    pub(super) lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SectionKind {
    /// One line for each kind of waste.
    Totals,
    Blockers,
    MissedMoves,
}

impl Cost {
    /// Returns the cost as the text of `mortise cost`.
    pub fn table(&self) -> CostTable<'_> {
        CostTable { cost: self, is_wide: false }
    }

    pub(super) fn headline(&self) -> String {
        let all = self.cluster.nodes().len();
        let (nodes, priced) = (count(all, "node"), all - self.unpriced.len());
        let Some((hourly, waste)) = self.hourly.zip(self.waste()) else {
            return format!(
                "The cluster has {nodes}. With no prices, waste is ranked by idle CPU and memory."
            );
        };
        if priced == 0 && all > 0 {
            return format!(
                "The cluster has {nodes}, and the catalog has a price for none of them."
            );
        }
        let nodes = if priced == all {
            nodes
        } else {
            format!("the {priced} of {nodes} that have a price")
        };
        let total = format!(
            "The cluster costs {} an hour for {nodes}, or {} a month.",
            money(hourly),
            money(hourly * HOURS_IN_MONTH)
        );
        if rounded(waste) == 0.0 {
            return format!("{total} No move was found that would save any of it.");
        }
        format!(
            "{total} Of that, {} an hour is waste ({:.0}%).",
            money(waste),
            waste / hourly * 100.0
        )
    }

    pub(super) fn footnotes(&self) -> Vec<String> {
        let mut notes = vec![format!(
            "{}. {}.",
            rules_of(&self.karpenter),
            prices_from(self.catalog.as_ref(), self.at)
        )];
        let separately =
            self.blocked.iter().filter_map(|blocked| blocked.waste.saving).sum::<f64>();
        if self.all_blocked.saving.is_some_and(|together| money(together) != money(separately)) {
            notes.push("Each blocker's saving is for lifting it alone. They share nodes and room, so they do not add up to the total.".into());
        }
        notes
    }

    pub(super) fn sections(&self) -> [Section<'_>; 3] {
        // With no prices, idle CPU stands in for the saving.
        let size = |waste: &Waste| waste.saving.unwrap_or(waste.idle_cpu as f64);
        let missed = self.missed_saving().unwrap_or(0.0);
        let all = [&self.will_save, &self.all_blocked]
            .into_iter()
            .chain(self.blocked.iter().map(|blocked| &blocked.waste));
        let longest = all.map(size).fold(missed, f64::max).max(f64::MIN_POSITIVE);
        let line = |kind: WasteKind, waste: &Waste, title: String| Line {
            kind,
            amount: amount(waste),
            length: size(waste) / longest,
            title,
            details: Vec::new(),
            nodes: &[],
        };
        let nodes_of = |waste: &Waste| count(waste.nodes.len(), "node");

        let title = format!("Karpenter will save this by itself, on {}", nodes_of(&self.will_save));
        let will_save = line(WasteKind::WillSave, &self.will_save, title);
        let mut totals = vec![Line { nodes: &self.will_save.nodes, ..will_save }];
        let title = format!("Blockers keep this, on {}", nodes_of(&self.all_blocked));
        totals.push(line(WasteKind::Blocked, &self.all_blocked, title));
        if self.hourly.is_some() {
            let title =
                format!("Karpenter's search misses this, in {}", count(self.missed.len(), "move"));
            let waste = Waste { saving: Some(missed), ..Waste::default() };
            totals.push(line(WasteKind::Missed, &waste, title));
        }
        let blockers = self.blocked.iter().map(|Blocked { by, waste }| {
            let title = by.iter().map(ToString::to_string).collect::<Vec<_>>().join(", and ");
            let details = by
                .iter()
                .map(|blocker| format!("Owner: {}. {}", self.owner(blocker), self.fix(blocker)));
            Line {
                nodes: &waste.nodes,
                details: details.collect(),
                ..line(WasteKind::Blocked, waste, title)
            }
        });
        let missed_moves = self.missed.iter().map(|missed| Line {
            nodes: &missed.waste.nodes,
            details: Vec::from_iter(missed.why.fix().map(String::from)),
            ..line(WasteKind::Missed, &missed.waste, missed.to_string())
        });
        [
            Section { kind: SectionKind::Totals, lines: totals },
            Section { kind: SectionKind::Blockers, lines: blockers.collect() },
            Section { kind: SectionKind::MissedMoves, lines: missed_moves.collect() },
        ]
    }

    /// Names whose blocker it is: a workload, a NodePool, a plugin, or the person who has paused.
    pub(super) fn owner(&self, hindrance: &Hindrance) -> String {
        let by = hindrance.by();
        let pool_of_node = || {
            format!(
                "NodePool {}",
                self.cluster.node(by).and_then(|node| node.pool_name()).unwrap_or(by)
            )
        };
        let Hindrance::Blocker(blocker) = hindrance else { return pool_of_node() };
        if let Some(pod) = blocker.pod() {
            return self.workloads.get(pod).map_or(pod, |workload| workload).into();
        }
        match blocker {
            Blocker::PluginVeto { .. } | Blocker::PluginError { .. } => {
                let plugin = self.plugins.iter().find(|plugin| &*plugin.name == by);
                match plugin.and_then(|plugin| plugin.team.as_ref()) {
                    Some(namespace) => format!("namespace {namespace}"),
                    None => format!("plugin {by}"),
                }
            }
            Blocker::Budget { allowance, .. }
                if let Some(policy) =
                    allowance.tightest.as_ref().and_then(|budget| budget.policy.as_ref()) =>
            {
                format!("policy {policy}")
            }
            Blocker::Paused { pause, .. } => pause.request.by.to_string(),
            Blocker::NoController { .. } => "mortise's controller".into(),
            Blocker::ZonalShift { .. } => format!("zone {by}"),
            Blocker::Budget { .. } if blocker.is_policy() => "mortise's config".into(),
            _ => pool_of_node(),
        }
    }

    pub(super) fn fix(&self, hindrance: &Hindrance) -> String {
        match hindrance {
            Hindrance::Blocker(blocker) => fix_for(&self.cluster, blocker),
            Hindrance::OnlyWhenEmpty(_) => {
                "Set its consolidationPolicy to WhenEmptyOrUnderutilized.".into()
            }
            Hindrance::ConsolidationOff(_) => {
                "Give its consolidateAfter a duration, such as 10m.".into()
            }
            Hindrance::AttachedVolumes(node) => {
                format!("See which volumes are still attached: mortise explain {node}")
            }
            Hindrance::UnreadableDeadline(_) => {
                "Set its annotation karpenter.sh/nodeclaim-termination-timestamp to an RFC 3339 time.".into()
            }
        }
    }
}

fn amount(waste: &Waste) -> String {
    let (cores, gib) =
        (waste.idle_cpu as f64 / 1000.0, waste.idle_memory as f64 / f64::from(1 << 30));
    waste
        .saving
        .map_or_else(|| format!("{cores:.1} CPU, {gib:.1}Gi"), |saving| money(rounded(saving)))
}

impl Display for Hindrance {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Blocker(blocker) => match blocker.until() {
                Some(until) => write!(f, "{blocker} until {}", format_time(until)),
                None => blocker.fmt(f),
            },
            Self::OnlyWhenEmpty(pool) => {
                write!(f, "the NodePool {pool} consolidates only empty nodes")
            }
            Self::ConsolidationOff(pool) => {
                write!(f, "the NodePool {pool} has consolidateAfter: Never")
            }
            Self::AttachedVolumes(node) => {
                write!(f, "{node} is drained, and stays until its volumes detach")
            }
            Self::UnreadableDeadline(node) => {
                write!(
                    f,
                    "Karpenter cannot read the deadline on the NodeClaim of {node}, and drains nothing"
                )
            }
        }
    }
}

impl Miss {
    /// Says how to get the saving, if a way is known.
    pub(super) fn fix(&self) -> Option<&'static str> {
        Some(match self {
            Self::Budget(_) => "Raise its budgets for Underutilized.",
            Self::Rule(RuledOut::SpotToSpotOff) => {
                "Turn that gate on in Karpenter's FEATURE_GATES."
            }
            Self::Rule(RuledOut::FewSpotTypes { .. }) => {
                "Allow more instance types in the NodePool."
            }
            Self::Rule(RuledOut::EarlierPool { .. }) => {
                "Give the cheaper NodePool the higher weight."
            }
            Self::Rule(RuledOut::Balanced { .. }) => {
                "The policy WhenEmptyOrUnderutilized takes any saving."
            }
            Self::Rule(RuledOut::Pool { obstacle: Obstacle::Limit { .. }, .. }) => {
                "Raise the NodePool's limits."
            }
            Self::Rule(RuledOut::Pool { .. }) => {
                "Lower its minValues, or allow more instance types."
            }
            Self::Bisection | Self::NotFirst(_) | Self::Rule(RuledOut::SameType) => {
                "Delete their NodeClaims at once, and Karpenter packs their pods anew."
            }
            Self::Rule(_) => return None,
        })
    }
}

impl Display for Miss {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Bisection => f.write_str(
                "Karpenter first tries some of them, finds no saving, and so never tries them all",
            ),
            Self::NotFirst(node) => write!(
                f,
                "Karpenter merges only the first nodes of its list, and {node} comes before them"
            ),
            Self::Budget(pool) => {
                write!(f, "the budgets of the NodePool {pool} allow fewer nodes at once")
            }
            Self::Rule(rule) => rule.fmt(f),
        }
    }
}

impl Display for Missed {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let nodes = count(self.waste.nodes.len(), "node");
        match &self.instance_type {
            Some(instance_type) => {
                write!(f, "one {instance_type} could replace {nodes}, but {}", self.why)
            }
            None => write!(f, "{nodes} could go, but {}", self.why),
        }
    }
}

impl CostTable<'_> {
    /// Leaves out no blocker, move or node.
    #[must_use]
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }
}

impl Display for CostTable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (page, cost, plain) = (Page::of(f), self.cost, Style::new());
        let at_most = |most| if self.is_wide { usize::MAX } else { most };
        page.paragraph(f, 0, &cost.headline(), plain.bold())?;
        let unit = if cost.hourly.is_some() { "AN HOUR" } else { "IDLE" };
        for Section { kind, lines } in cost.sections() {
            let (title, most) = match kind {
                SectionKind::Totals => ("WASTE", usize::MAX),
                SectionKind::Blockers => ("BLOCKED BY", at_most(MOST_BLOCKERS)),
                SectionKind::MissedMoves => ("MISSED", at_most(MOST_MISSED_MOVES)),
            };
            if lines.is_empty() {
                continue;
            }
            let row = |line: &Line<'_>| {
                let bar = "█".repeat((line.length * BAR_CELLS).ceil() as usize);
                let mut prose = vec![line.title.clone()];
                if !line.nodes.is_empty() && (self.is_wide || kind != SectionKind::Totals) {
                    prose[0] += &format!(" ({})", some_of(line.nodes.iter(), at_most(1)));
                }
                prose.extend(line.details.iter().cloned());
                let bar = format!("{bar:width$}", width = BAR_CELLS as usize);
                Row { cells: vec![(line.amount.clone(), plain.bold()), (bar, plain)], prose }
            };
            writeln!(f)?;
            page.table(
                f,
                0,
                &[unit, "", title],
                &Vec::from_iter(lines.iter().take(most).map(row)),
            )?;
            if lines.len() > most {
                let hint = format!("-o wide shows {} more.", lines.len() - most);
                page.paragraph(f, 0, &hint, plain.dimmed())?;
            }
        }
        writeln!(f)?;
        for note in cost.footnotes() {
            page.paragraph(f, 0, &note, plain.dimmed())?;
        }
        Ok(())
    }
}
