//! The shutdown settings in force, for people and for scripts.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use serde::{Serialize, Serializer};
use serde_json::json;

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

impl Serialize for Kubelets {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let entries = self.groups.iter().map(|KubeletGroup { source, versions, nodes, settings }| {
            json!({
                "source": source, "versions": versions, "nodes": nodes, "state": settings.state, "causes": settings.causes,
                "groups": settings.groups, "values": settings.values, "inhibitDelayMaxSec": settings.inhibit_delay(),
                "warnings": settings.warnings,
            })
        });
        json!({"version": 1, "settings": entries.collect::<Vec<_>>()}).serialize(serializer)
    }
}

impl Display for Kubelets {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = Page::of(f);
        for (index, group) in self.groups.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            show(f, page, group)?;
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

fn show(
    f: &mut Formatter<'_>,
    page: Page,
    KubeletGroup { source, versions, nodes, settings }: &KubeletGroup,
) -> Result {
    let title = [
        source.clone(),
        versions.map(|versions| format!("with {versions}")),
        (!nodes.is_empty())
            .then(|| format!("{}: {}", count(nodes.len(), "node"), some_of(nodes.iter(), 3))),
    ];
    page.paragraph(
        f,
        0,
        &title.into_iter().flatten().collect::<Vec<_>>().join(", "),
        Style::new().bold(),
    )?;
    let colour = match settings.state {
        ShutdownState::On => AnsiColor::Green,
        ShutdownState::Invalid => AnsiColor::Red,
        ShutdownState::Off | ShutdownState::Unknown => AnsiColor::Yellow,
    };
    page.paragraph(f, 2, &state_in_words(settings), colour.on_default())?;
    let plain = |text: String| (text, Style::new());
    if let Some(delay) = settings.inhibit_delay() {
        page.paragraph(
            f,
            2,
            &format!("It needs systemd-logind's InhibitDelayMaxSec to be at least {delay}"),
            Style::new(),
        )?;
        let rows = settings.groups.iter().enumerate().map(|(index, group)| Row {
            cells: vec![plain(group.priority.to_string()), plain(seconds(group.seconds))],
            prose: vec![members(&settings.groups, index)],
        });
        writeln!(f)?;
        page.table(f, 2, &["PRIORITY", "GRACE", "PODS"], &rows.collect::<Vec<_>>())?;
    }
    if !settings.values.is_empty() {
        let rows = settings.values.iter().map(|each| match each.value.starts_with('[') {
            true => Row {
                cells: vec![plain(each.key.into()), plain("a list".into())],
                prose: vec![each.source.clone(), each.value.clone()],
            },
            false => Row {
                cells: vec![plain(each.key.into()), plain(each.value.clone())],
                prose: vec![each.source.clone()],
            },
        });
        writeln!(f)?;
        page.table(f, 2, &["SETTING", "VALUE", "FROM"], &rows.collect::<Vec<_>>())?;
    }
    settings.warnings.iter().try_for_each(|warning| {
        page.paragraph(f, 2, &format!("Note: {warning}"), AnsiColor::Yellow.on_default())
    })
}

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
