//! The text of `mortise plan`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};

use super::columns::{Page, Row};
use super::karpenter::rules_of;
use super::nodes::NodeRows;
use super::prices::{money, prices_from};
use super::words::pool_heading;
use crate::plan::{Change, Note, Plan, PoolPlan, Shadow, Verdict};
use crate::rules::BudgetState;
use crate::text::{count, some_of};
use crate::time::format_time;

const PLAIN: Style = Style::new();

/// Displays a [`Plan`] as `mortise plan` does: each pool's budgets, then the nodes that go, are
/// held or have a note. Warnings and plugin logs are not part of it.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Table<'a> {
    plan: &'a Plan,
    page: Page,
    is_wide: bool,
}

impl Plan {
    /// Returns the plan as text for people.
    pub fn table(&self) -> Table<'_> {
        Table { plan: self, page: Page::default(), is_wide: false }
    }
}

impl Table<'_> {
    /// Lists every node with all that is known of it, and what each plugin used.
    pub fn wide(self, is_wide: bool) -> Self {
        Self { is_wide, ..self }
    }

    fn rows(&self) -> NodeRows {
        NodeRows { now: self.plan.at, is_wide: self.is_wide }
    }

    fn most_names(&self) -> usize {
        if self.is_wide { usize::MAX } else { 5 }
    }

    fn summary(&self, f: &mut Formatter<'_>) -> Result {
        let mut totals = Vec::new();
        for verdict in Verdict::ALL {
            let nodes = self.plan.nodes.iter().filter(|node| node.verdict == verdict).count();
            if nodes > 0 || verdict == Verdict::Disrupt {
                totals.push(format!("{nodes} {verdict}"));
            }
        }
        let heading = format!("Plan for {}: {}", format_time(self.plan.at), totals.join(", "));
        self.page.heading(f, &heading)?;
        self.page.plain(f, 0, &rules_of(&self.plan.karpenter))?;
        self.page.plain(f, 0, &prices_from(self.plan.catalog.as_ref(), self.plan.at))?;
        self.page.plain(f, 0, &format!("Read {}", self.plan.read))
    }

    fn pool(&self, f: &mut Formatter<'_>, pool: &PoolPlan) -> Result {
        writeln!(f)?;
        let heading = pool_heading(&pool.name, pool.nodes, &self.plan.warnings);
        self.page.heading(f, &heading)?;
        let rows = pool.budgets.iter().map(|(reason, allowance)| {
            let number = |number: Option<u32>| {
                (number.map_or("-".into(), |number| number.to_string()), PLAIN)
            };
            let style = match allowance.state {
                BudgetState::Open | BudgetState::Unlimited => PLAIN,
                BudgetState::Zero | BudgetState::UsedUp => AnsiColor::Yellow.on_default(),
                BudgetState::Invalid => AnsiColor::Red.on_default(),
            };
            let cells = vec![
                (reason.to_string(), PLAIN),
                number(allowance.allowed),
                number(allowance.remaining),
                (allowance.state.to_string(), style),
            ];
            Row { cells, prose: allowance.tightest.iter().map(ToString::to_string).collect() }
        });
        self.page.table(
            f,
            2,
            &["REASON", "LIMIT", "LEFT", "STATE", "TIGHTEST BUDGET"],
            &rows.collect::<Vec<_>>(),
        )?;
        if pool.consumers.is_empty() {
            return Ok(());
        }
        let consumers =
            pool.consumers.iter().map(|consumer| format!("{} ({})", consumer.name, consumer.why));
        let text = format!(
            "Each of these uses a slot, whatever the reason{}: {}",
            if self.plan.karpenter.repairs_gracefully() {
                " (for Unhealthy, only if it is leaving or rebooting)"
            } else {
                ""
            },
            some_of(consumers, self.most_names())
        );
        self.page.plain(f, 2, &text)
    }

    fn nodes(&self, f: &mut Formatter<'_>) -> Result {
        let (rows, is_grouped) = self.rows().of(&self.plan.nodes);
        if !rows.is_empty() {
            writeln!(f)?;
            self.page.table(f, 0, &NodeRows::TITLES, &rows)?;
        }
        let with_note = |test: fn(&Note) -> bool| -> Vec<_> {
            let nodes = self.plan.nodes.iter().filter(|node| node.notes.iter().any(test));
            nodes.map(|node| &node.name).collect()
        };
        let unchecked = with_note(|note| matches!(note, Note::FitNotChecked { .. }));
        let crowded =
            with_note(|note| matches!(note, Note::NoRoom { .. } | Note::TooManyPods { .. }));
        let kept_out = with_note(|note| matches!(note, Note::KeptOut { .. }));
        let commands =
            self.plan.commands.iter().filter(|command| command.reason.is_consolidation());
        let saving = commands.filter_map(|command| command.saving()).reduce(|sum, more| sum + more);
        let mut remarks = Vec::new();
        if let Some(saving) = saving {
            remarks.push(format!(
                "These consolidations save up to {} an hour. `mortise cost` shows what more could be saved.",
                money(saving)
            ));
        }
        if is_grouped {
            remarks.push(
                "Nodes with the same verdict and cause share a row; -o wide lists each one.".into(),
            );
        }
        if !unchecked.is_empty() && !self.is_wide {
            remarks.push(format!(
                "Not checked for Underutilized, as a pod has a volume, a device or an affinity that the input does not resolve: {}",
                some_of(unchecked.iter(), 3)
            ));
        }
        if !crowded.is_empty() {
            remarks.push(format!(
                "{} cannot be consolidated now, because other nodes have no room for the pods.",
                count(crowded.len(), "node")
            ));
        }
        if !kept_out.is_empty() && !self.is_wide {
            remarks.push(format!(
                "{} cannot be consolidated now although other nodes have room; -o wide says what keeps the pods from them.",
                count(kept_out.len(), "node")
            ));
        }
        if !remarks.is_empty() {
            writeln!(f)?;
        }
        for remark in remarks {
            self.page.plain(f, 0, &remark)?;
        }
        Ok(())
    }

    fn shadow(&self, f: &mut Formatter<'_>, shadow: &Shadow) -> Result {
        let plugins = some_of(shadow.plugins.iter(), usize::MAX);
        let together = if shadow.plugins.len() > 1 { " together" } else { "" };

        let failed = match &shadow.failed[..] {
            [] => String::new(),
            failed => format!(", but {} failed in that trial", some_of(failed.iter(), usize::MAX)),
        };
        self.changes(f, &format!("In shadow mode, {plugins}{together}"), &shadow.changes, &failed)
    }

    fn changes(
        &self,
        f: &mut Formatter<'_>,
        subject: &str,
        changes: &[Change],
        remark: &str,
    ) -> Result {
        let verdicts =
            if changes.is_empty() { "no verdict".into() } else { count(changes.len(), "verdict") };
        writeln!(f)?;
        self.page.heading(f, &format!("{subject} would change {verdicts}{remark}"))?;
        if changes.is_empty() {
            return Ok(());
        }
        self.page.table(f, 2, &NodeRows::CHANGE_TITLES, &self.rows().of_changes(changes))
    }

    fn plugins(&self, f: &mut Formatter<'_>) -> Result {
        let shown =
            self.plan.plugins.iter().filter(|plugin| self.is_wide || plugin.failure.is_some());
        let rows = shown.map(|plugin| {
            let cells = [
                plugin.name.to_string(),
                plugin.mode.to_string(),
                plugin.usage.fuel.to_string(),
                format!("{}Ki", plugin.usage.memory.div_ceil(1024)),
            ];
            Row {
                cells: cells.map(|cell| (cell, PLAIN)).into(),
                prose: plugin.failure.iter().map(ToString::to_string).collect(),
            }
        });
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(f)?;
        self.page.table(f, 0, &["PLUGIN", "MODE", "FUEL", "MEMORY", "ERROR"], &rows)
    }
}

impl Display for Table<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Self { page: Page::of(f), ..*self }.write(f)
    }
}

impl Table<'_> {
    fn write(&self, f: &mut Formatter<'_>) -> Result {
        self.summary(f)?;
        for pool in &self.plan.pools {
            self.pool(f, pool)?;
        }
        self.nodes(f)?;
        for shadow in &self.plan.shadows {
            self.shadow(f, shadow)?;
        }
        if let Some(comparison) = &self.plan.comparison {
            self.changes(f, &comparison.config, &comparison.changes, "")?;
        }
        self.plugins(f)
    }
}
