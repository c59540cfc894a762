//! What went, when and why.

use std::fmt::{self, Display, Formatter};

use anstyle::Style;
use foldhash::HashSet;
use serde::Serialize;

use crate::cluster::{Cluster, Details, PoolEvent, Record, Text};
use crate::controller::reconciler::cause_for_history;
use crate::input::Input;
use crate::plan::{self, PlanError};
use crate::planner::Planner;
use crate::report::columns::{Page, Row};
use crate::text::count;
use crate::time::{Time, format_duration, format_time};

/// What is left out of a history.
#[derive(Debug, Default)]
pub struct Filter {
    /// What had ended before.
    pub since: Option<Time>,
    /// Other pools than these, unless there is none.
    pub pools: Vec<String>,
    /// Other reasons than these, unless there is none.
    pub reasons: Vec<String>,
    /// All that has nothing to do with this Node or NodeClaim.
    pub node: Option<String>,
}

/// It serializes as the JSON of `mortise history`, and displays as its table.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    version: u32,
    known_since: Time,
    gap_until: Option<Time>,
    /// Otherwise only Events and the nodes that are leaving tell anything.
    has_record: bool,
    disruptions: Vec<Entry>,
    pool_events: Vec<PoolEvent>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    node: Text,
    node_claim: Option<Text>,
    pool: Option<Text>,
    reason: Option<Text>,
    plugin: Option<Text>,
    cause: Option<Text>,
    started_at: Time,
    ended_at: Option<Time>,
    under_way: bool,
    replacement: Option<Text>,
}

impl Filter {
    fn has_pool(&self, pool: Option<&str>) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|name| Some(name.as_str()) == pool)
    }

    fn keeps(&self, entry: &Entry) -> bool {
        let is_reason = |name: &String| {
            entry.reason.as_ref().is_some_and(|reason| reason.eq_ignore_ascii_case(name))
        };
        let names = [Some(&entry.node), entry.node_claim.as_ref(), entry.replacement.as_ref()];
        let is_node = |given: &String| {
            let given = given.rsplit('/').next().unwrap_or(given);
            names
                .iter()
                .flatten()
                .any(|name| ***name == *given || name.split('.').next() == Some(given))
        };
        (entry.under_way || Some(entry.ended_at.unwrap_or(entry.started_at)) >= self.since)
            && self.has_pool(entry.pool.as_deref())
            && (self.reasons.is_empty() || self.reasons.iter().any(is_reason))
            && self.node.as_ref().is_none_or(is_node)
    }

    fn keeps_event(&self, event: &PoolEvent) -> bool {
        self.node.is_none()
            && self.reasons.is_empty()
            && Some(event.at) >= self.since
            && self.has_pool(Some(&event.pool))
    }
}

impl History {
    /// For which the controller's ConfigMap alone is enough.
    pub fn input() -> Input {
        Planner::default().input().for_history()
    }

    /// # Errors
    /// If the time is out of range, or the cluster's Karpenter is not supported.
    pub fn of(cluster: &Cluster, at: Time, filter: &Filter) -> Result<Self, PlanError> {
        let planner = Planner::default();
        let (plan, situation) = (
            planner.plan(cluster, at)?,
            plan::checked_situation(cluster, &planner.settings, &[], at)?,
        );
        let none = Record::new(at);
        let record = cluster.record().unwrap_or(&none);
        let living: HashSet<_> =
            cluster.nodes().iter().filter_map(|node| node.claim_name()).collect();
        let gone = record.disruptions.iter().filter(|each| !living.contains(&*each.claim));
        let gone = gone.map(|each| {
            let Details { plugin, cause, ended_at, replacement, .. } = each.details.clone();
            let (node, pool, reason) = (each.node.clone(), each.pool.clone(), each.reason.clone());
            Entry {
                node,
                node_claim: Some(each.claim.clone()),
                pool,
                reason,
                plugin,
                cause,
                started_at: each.started_at,
                ended_at,
                under_way: false,
                replacement,
            }
        });
        let leaving = situation.history.iter().filter(|each| each.node.is_some()).cloned();
        let others = leaving.chain(crate::rules::unrecorded(cluster)).map(|each| {
            let node = each.node.map(|place| &cluster.nodes()[place]);
            let claim = node.and_then(|node| node.claim_name());
            let known = record.disruptions.iter().rfind(|entry| Some(&*entry.claim) == claim);
            let Details { plugin, cause, replacement, .. } =
                known.map(|entry| entry.details.clone()).unwrap_or_default();
            Entry {
                node: each.node_name.clone(),
                node_claim: claim.map(Text::from),
                pool: each.pool_name.clone(),
                reason: each.reason().map(|reason| reason.name().into()),
                plugin,
                cause: cause
                    .or_else(|| cause_for_history(&situation, node?, &plan.nodes[node?.index]).1),
                started_at: each.started_at,
                ended_at: None,
                under_way: node.is_some(),
                replacement,
            }
        });
        let mut disruptions: Vec<_> =
            gone.chain(others).filter(|entry| filter.keeps(entry)).collect();
        disruptions.sort_by_key(|entry| entry.started_at);
        Ok(Self {
            version: 1,
            known_since: situation.history_known_since(),
            gap_until: record.gap_until,
            has_record: cluster.record().is_some(),
            disruptions,
            pool_events: record
                .pool_events
                .iter()
                .filter(|event| filter.keeps_event(event))
                .cloned()
                .collect(),
        })
    }
}

impl Entry {
    fn row(&self) -> Row {
        let or_dash = |text: &Option<Text>| text.as_deref().unwrap_or("-").to_owned();
        let cause = [self.plugin.as_deref(), self.cause.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ");
        let end = match self.ended_at {
            _ if self.under_way => Some("It is still leaving".into()),
            end => end.map(|end| {
                format!(
                    "Gone at {}, after {}",
                    format_time(end),
                    format_duration(end - self.started_at)
                )
            }),
        };
        let replacement =
            self.replacement.as_ref().map(|name| format!("Its replacement is {name}"));
        let parts = [(!cause.is_empty()).then_some(cause), end, replacement];
        let words: Vec<_> = parts.into_iter().flatten().map(|part| part + ".").collect();
        row(
            [
                format_time(self.started_at),
                or_dash(&self.pool),
                self.node.to_string(),
                or_dash(&self.reason),
            ],
            words.join(" "),
        )
    }
}

fn row(cells: [String; 4], words: String) -> Row {
    Row {
        cells: cells.map(|cell| (cell, Style::new())).into(),
        prose: Vec::from_iter((!words.is_empty()).then_some(words)),
    }
}

/// At the formatter's width if that has one.
impl Display for History {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let page = Page::of(f);
        let events = self.pool_events.iter().map(|event| {
            let cells = [
                format_time(event.at),
                event.pool.to_string(),
                "-".into(),
                format!("{:?}", event.kind),
            ];
            (event.at, row(cells, event.message.clone()))
        });
        let mut rows: Vec<_> = events
            .chain(self.disruptions.iter().map(|entry| (entry.started_at, entry.row())))
            .collect();
        rows.sort_by_key(|(time, _)| *time);
        if !rows.is_empty() {
            let rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
            page.table(f, 0, &["STARTED", "POOL", "NODE", "REASON", "WHAT HAPPENED"], &rows)?;
            writeln!(f)?;
        }
        let source = match self.has_record {
            true => format!("The history goes back to {}.", format_time(self.known_since)),
            false => "No controller keeps a history here, so this has only what Karpenter's Events still tell, which is about an hour.".into(),
        };
        let gap = self.gap_until.map(|end| {
            format!(
                " No controller was watching for a while before {}, so some may be missing.",
                format_time(end)
            )
        });
        page.paragraph(
            f,
            0,
            &format!(
                "{}. {source}{}",
                count(self.disruptions.len(), "disruption"),
                gap.unwrap_or_default()
            ),
            Style::new(),
        )
    }
}
