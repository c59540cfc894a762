//! The text of `mortise kubelet show`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};

use super::columns::{Page, Row};
use super::drain::seconds;
use crate::kubelet::{CRITICAL_PRIORITY, PriorityGroup, ShutdownSettings, ShutdownState};
use crate::plan::{KubeletGroup, Kubelets};
use crate::text::{count, some_of};

pub(super) const CONFIGZ_HINT: &str = "The node itself can tell: save `kubectl get --raw /api/v1/nodes/NODE/proxy/configz`, and add that file to a dump with -f";

pub(super) fn state_in_words(settings: &ShutdownSettings) -> String {
    let causes = settings.causes.join("; ");
    match settings.state {
        ShutdownState::On => "Graceful shutdown is on".into(),
        ShutdownState::Off => format!("Graceful shutdown is off: {causes}"),
        ShutdownState::Invalid => {
            format!("The settings are invalid, and no kubelet starts with them: {causes}")
        }
        ShutdownState::Unknown => format!("The settings are unknown: {causes}"),
    }
}

impl Display for Kubelets {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = Page::of(f);
        for (index, group) in self.groups.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            write_group(f, page, group)?;
        }
        if self
            .groups
            .iter()
            .any(|group| group.settings.state == ShutdownState::Unknown && !group.nodes.is_empty())
        {
            writeln!(f)?;
            page.paragraph(f, 0, CONFIGZ_HINT, Style::new().dimmed())?;
        }
        Ok(())
    }
}

fn write_group(f: &mut Formatter<'_>, page: Page, group: &KubeletGroup) -> Result {
    let KubeletGroup { source, versions, nodes, settings } = group;
    let mut title = Vec::from_iter(source.clone());
    if let Some(versions) = versions {
        title.push(format!("with {versions}"));
    }
    if !nodes.is_empty() {
        title.push(format!("{}: {}", count(nodes.len(), "node"), some_of(nodes.iter(), 3)));
    }
    page.heading(f, &title.join(", "))?;
    let colour = match settings.state {
        ShutdownState::On => AnsiColor::Green,
        ShutdownState::Invalid => AnsiColor::Red,
        ShutdownState::Off | ShutdownState::Unknown => AnsiColor::Yellow,
    };
    page.paragraph(f, 2, &state_in_words(settings), colour.on_default())?;
    let plain = |text: String| (text, Style::new());
    if let Some(delay) = settings.inhibit_delay() {
        page.plain(
            f,
            2,
            &format!("It needs systemd-logind's InhibitDelayMaxSec to be at least {delay}"),
        )?;
        let rows = settings.groups.iter().enumerate().map(|(index, group)| Row {
            cells: vec![plain(group.priority.to_string()), plain(seconds(group.seconds))],
            prose: vec![members(&settings.groups, index)],
        });
        writeln!(f)?;
        page.table(f, 2, &["PRIORITY", "GRACE", "PODS"], &rows.collect::<Vec<_>>())?;
    }
    if !settings.values.is_empty() {
        let rows = settings.values.iter().map(|setting| {
            let (key, source) = (plain(setting.key.into()), setting.source.clone());
            // A list is too long for a cell, so it goes into the column that wraps.
            if setting.value.starts_with('[') {
                Row {
                    cells: vec![key, plain("a list".into())],
                    prose: vec![source, setting.value.clone()],
                }
            } else {
                Row { cells: vec![key, plain(setting.value.clone())], prose: vec![source] }
            }
        });
        writeln!(f)?;
        page.table(f, 2, &["SETTING", "VALUE", "FROM"], &rows.collect::<Vec<_>>())?;
    }
    for warning in &settings.warnings {
        page.paragraph(f, 2, &format!("Note: {warning}"), AnsiColor::Yellow.on_default())?;
    }
    Ok(())
}

/// Says which pods are in a group, by their priorities.
fn members(groups: &[PriorityGroup], index: usize) -> String {
    match (index, groups[index].priority, groups.get(index + 1).map(|next| next.priority)) {
        (0, _, None) => "all".into(),
        (0, _, Some(CRITICAL_PRIORITY)) => "all but the critical ones".into(),
        (0, _, Some(next)) => format!("all below {next}"),
        (_, CRITICAL_PRIORITY, None) => "system-cluster-critical and system-node-critical".into(),
        (_, own, None) => format!("from {own} up"),
        (_, own, Some(next)) => format!("from {own}, and below {next}"),
    }
}
