//! What went, when and why.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use anstyle::Style;
use foldhash::HashSet;
use serde::Serialize;

use crate::cluster::{Cluster, Details, Downtime, PoolEvent, Record, Tally, Text};
use crate::controller::reconciler::cause_for_history;
use crate::input::Input;
use crate::plan::{self, Plan, PlanError};
use crate::planner::Planner;
use crate::report::columns::{Page, Row};
use crate::rules::{Breach, Situation};
use crate::spelling::Suggestion;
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
    is_damaged: bool,
    disruptions: Vec<Entry>,
    /// How many older ones there were, for whose entries the ConfigMap had no room.
    only_counted: u32,
    pool_events: Vec<PoolEvent>,
    downtimes: Vec<Downtime>,
    /// On filters that name what nothing in the history has.
    #[serde(skip)]
    pub warnings: Vec<String>,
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
    /// A veto, a budget of the config or a pause was against it.
    breach: bool,
    /// Which one, in words.
    against: Option<Text>,
}

/// A breach, as `status` tells of it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Breached {
    pub(super) node: Text,
    pool: Option<Text>,
    reason: Option<Text>,
    pub(super) started_at: Time,
    pub(super) against: Text,
}

impl Filter {
    fn has_pool(&self, pool: Option<&str>) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|name| Some(name.as_str()) == pool)
    }

    fn has_reason(&self, reason: Option<&str>) -> bool {
        let is_named = |reason| self.reasons.iter().any(|name| name.eq_ignore_ascii_case(reason));
        self.reasons.is_empty() || reason.is_some_and(is_named)
    }

    fn keeps(&self, entry: &Entry) -> bool {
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
            && self.has_reason(entry.reason.as_deref())
            && self.node.as_ref().is_none_or(is_node)
    }

    fn keeps_tally(&self, tally: &Tally) -> bool {
        self.node.is_none()
            && Some(tally.until) >= self.since
            && self.has_pool(tally.pool.as_deref())
            && self.has_reason(tally.reason.as_deref())
    }

    fn keeps_event(&self, event: &PoolEvent) -> bool {
        self.node.is_none()
            && self.has_reason(Some(&format!("{:?}", event.kind)))
            && Some(event.at) >= self.since
            && self.has_pool(Some(&event.pool))
    }

    /// A slip in a name would otherwise read as "nothing happened".
    fn slips(&self, cluster: &Cluster, entries: &[Entry], events: &[PoolEvent]) -> Vec<String> {
        let pools = cluster.pools().iter().map(|pool| pool.name.to_string());
        let pools =
            pools.chain(entries.iter().filter_map(|each| Some(each.pool.as_deref()?.into())));
        let reasons = entries.iter().filter_map(|each| Some(each.reason.as_deref()?.into()));
        let reasons = reasons.chain(events.iter().map(|event| format!("{:?}", event.kind)));
        let mut slips = Vec::new();
        for (what, given, known) in [
            ("NodePool", &self.pools, BTreeSet::from_iter(pools)),
            ("reason", &self.reasons, BTreeSet::from_iter(reasons)),
        ] {
            let is_same = |known: &String, name: &String| {
                known == name || what == "reason" && known.eq_ignore_ascii_case(name)
            };
            let unknown = given.iter().filter(|name| !known.iter().any(|each| is_same(each, name)));
            slips.extend(unknown.map(|name| {
                format!(
                    "nothing in the history has the {what} {name:?}{}",
                    Suggestion::near(name, &known)
                )
            }));
        }
        let of_node = Self { node: self.node.clone(), ..Self::default() };
        let node = self.node.iter().filter(|name| {
            plan::find_node(cluster, name).is_err()
                && !entries.iter().any(|each| of_node.keeps(each))
        });
        slips.extend(
            node.map(|name| format!("neither the history nor the cluster has a node {name:?}")),
        );
        slips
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
            plan::checked_situation(cluster, &planner.loaded.settings, &[], at)?,
        );
        let none = Record::new(at);
        let record = cluster.record().unwrap_or(&none);
        let mut disruptions = entries(&plan, &situation);
        let warnings = filter.slips(cluster, &disruptions, &record.pool_events);
        disruptions.retain(|entry| filter.keeps(entry));
        let only_counted = record
            .tallies
            .iter()
            .filter(|tally| filter.keeps_tally(tally))
            .map(|tally| tally.count)
            .sum();
        let unled = cluster.installation().filter(|found| found.leader.is_none());
        let lasting = unled.and_then(|found| {
            Some(Downtime { from: found.watched_until.or(found.renewed_at)?, until: None })
        });
        let downtimes = record.downtimes.iter().copied().chain(lasting);
        Ok(Self {
            version: 1,
            known_since: situation.history_known_since(),
            gap_until: situation.history_gap_end(),
            only_counted,
            has_record: cluster.record().is_some(),
            is_damaged: record.damage.is_some(),
            disruptions,
            downtimes: downtimes.filter(|each| each.until.or(Some(at)) >= filter.since).collect(),
            warnings,
            pool_events: record
                .pool_events
                .iter()
                .filter(|event| filter.keeps_event(event))
                .cloned()
                .collect(),
        })
    }
}

/// Oldest first.
fn entries(plan: &Plan, situation: &Situation) -> Vec<Entry> {
    let cluster = &situation.cluster;
    let recorded = cluster.record().map_or(&[][..], |record| &record.disruptions);
    let living: HashSet<_> = cluster.nodes().iter().filter_map(|node| node.claim_name()).collect();
    let gone = recorded.iter().filter(|each| !living.contains(&*each.claim));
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
            breach: each.breach.is_some(),
            against: each.breach.clone(),
        }
    });
    let leaving = situation.history().iter().filter(|each| each.node.is_some()).cloned();
    let others = leaving.chain(crate::rules::unrecorded(cluster)).map(|each| {
        let node = each.node.map(|place| &cluster.nodes()[place]);
        let claim = node.and_then(|node| node.claim_name());
        let known = recorded.iter().rfind(|entry| Some(&*entry.claim) == claim);
        let Details { plugin, cause, replacement, .. } =
            known.map(|entry| entry.details.clone()).unwrap_or_default();
        let against = match known.filter(|entry| !entry.pending) {
            Some(entry) => entry.breach.clone(),
            // A controller is about to judge it, and knows the config.
            None if cluster.installation().is_some_and(|found| found.leader.is_some()) => None,
            None => Breach::by_gate(cluster, &each).map(|breach| breach.to_string().into()),
        };
        Entry {
            breach: against.is_some(),
            against,
            node: each.node_name.clone(),
            node_claim: claim.map(Text::from),
            pool: each.pool_name.clone(),
            reason: each.reason().map(|reason| reason.name().into()),
            plugin,
            cause: cause
                .or_else(|| cause_for_history(situation, node?, &plan.nodes[node?.index]).1),
            started_at: each.started_at,
            ended_at: None,
            under_way: node.is_some(),
            replacement,
        }
    });
    let mut entries: Vec<_> = gone.chain(others).collect();
    entries.sort_by_key(|entry| entry.started_at);
    entries
}

/// Oldest first.
pub(super) fn breaches_since(plan: &Plan, situation: &Situation, since: Time) -> Vec<Breached> {
    let recent = entries(plan, situation).into_iter().filter(|entry| entry.started_at >= since);
    let breached = |Entry { node, pool, reason, started_at, against, .. }| {
        Some(Breached { node, pool, reason, started_at, against: against? })
    };
    recent.filter_map(breached).collect()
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
            None => Some("It is gone, and no controller noted when".into()),
            Some(end) => Some(format!(
                "Gone at {}, after {}",
                format_time(end),
                format_duration(end - self.started_at)
            )),
        };
        let replacement =
            self.replacement.as_ref().map(|name| format!("Its replacement is {name}"));
        let breach = self
            .against
            .as_ref()
            .map(|against| format!("BREACH: a policy was against it: {against}"));
        let parts = [breach, (!cause.is_empty()).then_some(cause), end, replacement];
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
        let downtimes = self.downtimes.iter().map(|Downtime { from, until }| {
            let span = until.map_or("has been enforcing since".into(), |until| {
                format!("was enforcing until {}", format_time(until))
            });
            let words = format!(
                "No controller {span}, so a pause, its end or a disruption may be missing here."
            );
            (*from, row([format_time(*from), "-".into(), "-".into(), "-".into()], words))
        });
        let mut rows: Vec<_> = events
            .chain(downtimes)
            .chain(self.disruptions.iter().map(|entry| (entry.started_at, entry.row())))
            .collect();
        rows.sort_by_key(|(time, _)| *time);
        if !rows.is_empty() {
            let rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
            page.table(f, 0, &["STARTED", "POOL", "NODE", "REASON", "WHAT HAPPENED"], &rows)?;
            writeln!(f)?;
        }
        let source = match self.has_record {
            _ if self.is_damaged => "The controller's history is damaged, so this has only what Karpenter's Events still tell.".into(),
            true => format!("The history goes back to {}.", format_time(self.known_since)),
            false => "No controller keeps a history here, so this has only what Karpenter's Events still tell, which is about an hour.".into(),
        };
        let gap = self.gap_until.filter(|_| !self.is_damaged).map(|end| {
            format!(
                " No controller was watching for a while before {}, so some may be missing.",
                format_time(end)
            )
        });
        let older = match self.only_counted {
            0 => String::new(),
            number => format!(", and {number} older ones that are only counted"),
        };
        page.paragraph(
            f,
            0,
            &format!(
                "{}{older}. {source}{}",
                count(self.disruptions.len(), "disruption"),
                gap.unwrap_or_default()
            ),
            Style::new(),
        )
    }
}
