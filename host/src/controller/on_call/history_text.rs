//! The table of `mortise history`.

use std::fmt::{Display, Formatter, Result};

use anstyle::Style;
use mortise_engine::report::columns::{Page, Row};
use mortise_engine::text::count;
use mortise_engine::text::some_of;
use mortise_engine::time::{Time, format_duration, format_time};

use super::history::{DisruptionEntry, DowntimeEntry, History, PoolEventEntry};

const TITLES: [&str; 5] = ["STARTED", "POOL", "NODE", "REASON", "WHAT HAPPENED"];

/// One row of the table.
struct Line<'a> {
    at: Time,
    pool: Option<&'a str>,
    node: Option<&'a str>,
    reason: Option<&'a str>,
    what_happened: String,
}

/// `{:100}` wraps the table at 100 columns.
impl Display for History {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = Page::of(f);
        let mut lines = Vec::from_iter(self.pool_events.iter().map(Line::of_event));
        lines.extend(self.downtimes.iter().map(Line::of_downtime));
        lines.extend(self.disruptions.iter().map(Line::of_disruption));
        lines.sort_by_key(|line| line.at);
        if !lines.is_empty() {
            page.table(f, 0, &TITLES, &Vec::from_iter(lines.into_iter().map(Line::into_row)))?;
            writeln!(f)?;
        }
        for line in &self.churn {
            page.plain(f, 0, line)?;
        }
        page.plain(f, 0, &self.footer())
    }
}

impl History {
    /// Counts the disruptions, and says how complete the list is.
    fn footer(&self) -> String {
        let mut text = count(self.disruptions.len(), "disruption");
        if self.only_counted > 0 {
            text += &format!(", and {} older ones whose details were not kept", self.only_counted);
        }
        text += ". ";
        if self.is_damaged {
            return text
                + "The controller's history is damaged, so this has only what Karpenter's Events still tell.";
        }
        if self.has_record {
            text += &format!("The history goes back to {}.", format_time(self.known_since));
        } else {
            text += "No controller keeps a history here, so this has only what Karpenter's Events still tell, which is about an hour.";
        }
        if let Some(end) = self.gap_until.map(format_time) {
            text += &format!(
                " No controller was watching for a while before {end}, so some may be missing."
            );
        }
        text
    }
}

impl<'a> Line<'a> {
    fn of_event(event: &'a PoolEventEntry) -> Self {
        Self {
            at: event.at,
            pool: Some(&event.pool),
            node: event.node.as_deref(),
            reason: Some(event.kind),
            what_happened: event.message.clone(),
        }
    }

    fn of_downtime(downtime: &DowntimeEntry) -> Self {
        let span = match downtime.until {
            Some(until) => format!("was enforcing until {}", format_time(until)),
            None => "has been enforcing since".into(),
        };
        let what_happened = format!(
            "No controller {span}, so a pause, its end or a disruption may be missing here."
        );
        Self { at: downtime.from, pool: None, node: None, reason: None, what_happened }
    }

    fn of_disruption(entry: &'a DisruptionEntry) -> Self {
        let mut sentences = Vec::new();
        if let Some(against) = &entry.against {
            sentences.push(format!("BREACH: a policy was against it: {against}."));
        }
        let cause = Vec::from_iter(entry.plugin.iter().chain(&entry.cause).cloned()).join(": ");
        if !cause.is_empty() {
            sentences.push(format!("{cause}."));
        }
        sentences.push(match entry.ended_at {
            _ if entry.under_way => "It is still leaving.".into(),
            None => "It is gone, and no controller noted when.".into(),
            Some(end) => {
                let length = format_duration(end - entry.started_at);
                format!("Gone at {}, after {length}.", format_time(end))
            }
        });
        if let Some(created) = entry.created_at {
            sentences
                .push(format!("It had lived for {}.", format_duration(entry.started_at - created)));
        }
        if let Some(workloads) = entry.workloads.as_ref().filter(|workloads| !workloads.is_empty())
        {
            sentences.push(format!("It had pods of {}.", some_of(workloads.iter(), 3)));
        }
        if let Some(name) = &entry.replacement {
            sentences.push(format!("Its replacement is {name}."));
        }
        Self {
            at: entry.started_at,
            pool: entry.pool.as_deref(),
            node: Some(&entry.node),
            reason: entry.reason.as_deref(),
            what_happened: sentences.join(" "),
        }
    }

    fn into_row(self) -> Row {
        let mut cells = vec![(format_time(self.at), Style::new())];
        for name in [self.pool, self.node, self.reason] {
            cells.push((name.unwrap_or("-").into(), Style::new()));
        }
        let prose =
            if self.what_happened.is_empty() { Vec::new() } else { vec![self.what_happened] };
        Row { cells, prose }
    }
}
