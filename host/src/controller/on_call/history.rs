//! Finds out which nodes went, when and why. `mortise schema history` prints the doc comments of
//! [`History`] and its parts.

use std::collections::BTreeSet;

use foldhash::HashSet;
use mortise_engine::cluster::{Cluster, Details, PoolEvent, PoolEventKind, Record, Tally, Text};
use mortise_engine::input::Input;
use mortise_engine::plan::{self, Plan, PlanError};
use mortise_engine::report::FormatVersion;
use mortise_engine::report::circumstances::SHORT_LIFE;
use mortise_engine::report::circumstances::against_churn;
use mortise_engine::rules::{Breach, Situation};
use mortise_engine::spelling::Suggestion;
use mortise_engine::time::Time;
use mortise_engine::time::format_duration;
use mortise_reconciler::reconciler::cause_for_history;
use schemars::JsonSchema;
use serde::Serialize;

use super::status_json::BreachEntry;
use crate::planner::Planner;

/// Which part of a history to show.
#[derive(Debug, Default)]
pub struct Filter {
    /// Leaves out what had ended before this time.
    pub since: Option<Time>,
    /// Keeps only these NodePools. An empty list keeps all.
    pub pools: Vec<String>,
    /// Keeps only these reasons. An empty list keeps all.
    pub reasons: Vec<String>,
    /// Keeps only what involves this Node or NodeClaim.
    pub node: Option<String>,
    /// Keeps only the disruptions that moved pods of this `namespace/name` or `namespace/Kind/name`.
    pub workload: Option<String>,
}

/// Which nodes went, when and why, with the pauses and rollouts between.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    version: FormatVersion,
    /// How far back the history goes.
    pub(super) known_since: Time,
    /// The end of its latest gap, in which no controller was watching.
    pub(super) gap_until: Option<Time>,
    /// Whether a controller keeps a history. If not, only Events and leaving nodes tell anything.
    pub(super) has_record: bool,
    /// Whether the controller's history cannot be read.
    pub(super) is_damaged: bool,
    /// The disruptions, the oldest first.
    pub(super) disruptions: Vec<DisruptionEntry>,
    /// For each pool in which several nodes were consolidated within an hour of their launch, a line for people.
    pub(super) churn: Vec<String>,
    /// How many older disruptions there were, of which only the number is kept.
    pub(super) only_counted: u32,
    /// The pauses, rollouts and steps of preparations. Only a controller that is enforcing notes them.
    pub(super) pool_events: Vec<PoolEventEntry>,
    /// The last 50 times that no controller was enforcing for over 10 seconds.
    pub(super) downtimes: Vec<DowntimeEntry>,
    /// A warning for each name in the filter that nothing in the history has.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// One disruption. What no controller saw is null.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct DisruptionEntry {
    pub(super) node: Text,
    node_claim: Option<Text>,
    pub(super) pool: Option<Text>,
    /// The reason for which the node went.
    pub(super) reason: Option<Text>,
    /// The plugin that proposed that reason.
    pub(super) plugin: Option<Text>,
    /// Why the reason applied, for people.
    pub(super) cause: Option<Text>,
    /// The workloads that had pods to move, as namespace/Kind/name. They are kept for a week.
    pub(super) workloads: Option<Vec<Text>>,
    /// When the node was created.
    pub(super) created_at: Option<Time>,
    /// When the disruption began.
    pub(super) started_at: Time,
    /// When the node was gone.
    pub(super) ended_at: Option<Time>,
    /// Whether the node is still leaving.
    pub(super) under_way: bool,
    /// Its likely replacement: the NodeClaim that was created closest to the start, within 30 seconds.
    pub(super) replacement: Option<Text>,
    /// Whether a veto, a budget of the config or a pause was against the disruption.
    breach: bool,
    /// What was against it, for people.
    pub(super) against: Option<Text>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct PoolEventEntry {
    pub(super) at: Time,
    pub(super) pool: Text,
    /// The node, for a step of its preparation.
    pub(super) node: Option<Text>,
    /// `Paused`, `Resumed`, `RolloutStarted`, `RolloutHalted`, `RolloutContinued`, `RolloutEnded`,
    /// `Preparing` or `NotPrepared`.
    /// `Other` is a kind that a later release has noted.
    pub(super) kind: &'static str,
    /// What happened, for people.
    pub(super) message: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct DowntimeEntry {
    pub(super) from: Time,
    /// Null while the downtime lasts.
    pub(super) until: Option<Time>,
}

fn name_of(kind: PoolEventKind) -> &'static str {
    match kind {
        PoolEventKind::Paused => "Paused",
        PoolEventKind::Resumed => "Resumed",
        PoolEventKind::RolloutStarted => "RolloutStarted",
        PoolEventKind::RolloutHalted => "RolloutHalted",
        PoolEventKind::RolloutContinued => "RolloutContinued",
        PoolEventKind::RolloutEnded => "RolloutEnded",
        PoolEventKind::Preparing => "Preparing",
        PoolEventKind::NotPrepared => "NotPrepared",
        PoolEventKind::Other => "Other",
    }
}

impl Filter {
    fn has_pool(&self, pool: Option<&str>) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|name| Some(name.as_str()) == pool)
    }

    fn has_reason(&self, reason: Option<&str>) -> bool {
        let is_named = |reason| self.reasons.iter().any(|name| name.eq_ignore_ascii_case(reason));
        self.reasons.is_empty() || reason.is_some_and(is_named)
    }

    fn keeps(&self, entry: &DisruptionEntry) -> bool {
        let names = [Some(&entry.node), entry.node_claim.as_ref(), entry.replacement.as_ref()];
        (entry.under_way || Some(entry.ended_at.unwrap_or(entry.started_at)) >= self.since)
            && self.has_pool(entry.pool.as_deref())
            && self.has_reason(entry.reason.as_deref())
            && self.has_node(&names)
            && self.has_workload(entry)
    }

    fn has_workload(&self, entry: &DisruptionEntry) -> bool {
        let Some(given) = &self.workload else { return true };
        let is_meant = |workload: &Text| match Vec::from_iter(workload.splitn(3, '/'))[..] {
            [namespace, _, name] => {
                workload.eq_ignore_ascii_case(given) || *given == format!("{namespace}/{name}")
            }
            _ => false,
        };
        entry.workloads.iter().flatten().any(is_meant)
    }

    /// A person may write `node/NAME`, as kubectl prints it, or only the first label of a DNS name.
    fn has_node(&self, names: &[Option<&Text>]) -> bool {
        let Some(given) = self.node.as_deref().and_then(|given| given.rsplit('/').next()) else {
            return true;
        };
        names
            .iter()
            .flatten()
            .any(|name| ***name == *given || name.split('.').next() == Some(given))
    }

    fn keeps_tally(&self, tally: &Tally) -> bool {
        self.node.is_none()
            && self.workload.is_none()
            && Some(tally.until) >= self.since
            && self.has_pool(tally.pool.as_deref())
            && self.has_reason(tally.reason.as_deref())
    }

    fn keeps_event(&self, event: &PoolEvent) -> bool {
        self.workload.is_none()
            && self.has_node(&[event.node.as_ref()])
            && self.has_reason(Some(name_of(event.kind)))
            && Some(event.at) >= self.since
            && self.has_pool(Some(&event.pool))
    }

    /// Warns of each name that matches nothing, since a typo would otherwise read as "nothing happened".
    fn unknown_names(
        &self,
        cluster: &Cluster,
        entries: &[DisruptionEntry],
        events: &[PoolEvent],
    ) -> Vec<String> {
        let mut pools =
            BTreeSet::from_iter(cluster.pools().iter().map(|pool| pool.name.to_string()));
        let mut reasons =
            BTreeSet::from_iter(events.iter().map(|event| name_of(event.kind).to_owned()));
        for entry in entries {
            pools.extend(entry.pool.as_deref().map(String::from));
            reasons.extend(entry.reason.as_deref().map(String::from));
        }

        let mut warnings = Vec::new();
        for name in &self.pools {
            if !pools.contains(name) {
                let suggestion = Suggestion::near(name, &pools);
                warnings
                    .push(format!("nothing in the history has the NodePool {name:?}{suggestion}"));
            }
        }
        for name in &self.reasons {
            if !reasons.iter().any(|reason| reason.eq_ignore_ascii_case(name)) {
                let suggestion = Suggestion::near(name, &reasons);
                warnings
                    .push(format!("nothing in the history has the reason {name:?}{suggestion}"));
            }
        }
        let by_workload_alone = Self { workload: self.workload.clone(), ..Self::default() };
        if let Some(name) = &self.workload
            && !entries.iter().any(|entry| by_workload_alone.keeps(entry))
        {
            warnings.push(format!("no disruption is known to have moved {name:?}; write NAMESPACE/NAME, and note that only a controller knows the workloads of nodes that are gone"));
        }
        let by_node_alone = Self { node: self.node.clone(), ..Self::default() };
        if let Some(name) = &self.node
            && plan::find_node(cluster, name).is_err()
            && !entries.iter().any(|entry| by_node_alone.keeps(entry))
        {
            warnings.push(format!("neither the history nor the cluster has a node {name:?}"));
        }
        warnings
    }
}

impl History {
    /// Returns an input for which the controller's ConfigMap alone is enough.
    pub fn input() -> Input {
        Planner::default().input().for_history()
    }

    /// Puts the controller's history together with what Events and leaving nodes tell.
    ///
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
        let warnings = filter.unknown_names(cluster, &disruptions, &record.pool_events);
        disruptions.retain(|entry| filter.keeps(entry));
        let only_counted = record
            .tallies
            .iter()
            .filter(|tally| filter.keeps_tally(tally))
            .map(|tally| tally.count)
            .sum();
        let recorded = record.downtimes.iter();
        let mut downtimes = Vec::from_iter(
            recorded.map(|downtime| DowntimeEntry { from: downtime.from, until: downtime.until }),
        );
        // Only the next leader can record a downtime that still lasts.
        if let Some(found) = cluster.installation()
            && found.leader.is_none()
            && let Some(from) = found.watched_until.or(found.renewed_at)
        {
            downtimes.push(DowntimeEntry { from, until: None });
        }
        downtimes.retain(|downtime| downtime.until.or(Some(at)) >= filter.since);
        let pool_events = record.pool_events.iter().filter(|event| filter.keeps_event(event));
        let pool_events = pool_events.map(|event| PoolEventEntry {
            at: event.at,
            pool: event.pool.clone(),
            node: event.node.clone(),
            kind: name_of(event.kind),
            message: event.message.clone(),
        });
        Ok(Self {
            version: FormatVersion,
            known_since: situation.history_known_since(),
            gap_until: situation.history_gap_end(),
            churn: churn(cluster, &disruptions),
            only_counted,
            has_record: cluster.record().is_some(),
            is_damaged: record.damage.is_some(),
            disruptions,
            downtimes,
            warnings,
            pool_events: pool_events.collect(),
        })
    }
}

/// Lists the disruptions, the oldest first. The record tells of the nodes that are gone. The cluster
/// tells of those that are still leaving, and Events of those that no controller has recorded.
fn entries(plan: &Plan, situation: &Situation) -> Vec<DisruptionEntry> {
    let cluster = &situation.cluster;
    let recorded = cluster.record().map_or(&[][..], |record| &record.disruptions);
    let living: HashSet<_> = cluster.nodes().iter().filter_map(|node| node.claim_name()).collect();
    let gone = recorded.iter().filter(|entry| !living.contains(&*entry.claim));
    let gone = gone.map(|entry| {
        let Details { plugin, cause, ended_at, created_at, replacement, .. } =
            entry.details.clone();
        let (node, pool, reason) = (entry.node.clone(), entry.pool.clone(), entry.reason.clone());
        DisruptionEntry {
            node,
            node_claim: Some(entry.claim.clone()),
            pool,
            reason,
            plugin,
            cause,
            workloads: entry.workloads.as_deref().map(Vec::from),
            created_at,
            started_at: entry.started_at,
            ended_at,
            under_way: false,
            replacement,
            breach: entry.breach.is_some(),
            against: entry.breach.clone(),
        }
    });
    let leaving =
        situation.history().iter().filter(|disruption| disruption.node.is_some()).cloned();
    let others = leaving.chain(mortise_engine::rules::unrecorded(cluster)).map(|disruption| {
        let node = disruption.node.map(|node_index| &cluster.nodes()[node_index]);
        let claim = node.and_then(|node| node.claim_name());
        let known = recorded.iter().rfind(|entry| Some(&*entry.claim) == claim);
        let Details { plugin, cause, replacement, .. } =
            known.map(|entry| entry.details.clone()).unwrap_or_default();
        let against = match known.filter(|entry| !entry.pending) {
            Some(entry) => entry.breach.clone(),
            // A controller is about to judge it, and knows the config.
            None if cluster.installation().is_some_and(|found| found.leader.is_some()) => None,
            None => Breach::by_gate(cluster, &disruption).map(|breach| breach.to_string().into()),
        };
        DisruptionEntry {
            breach: against.is_some(),
            against,
            node: disruption.node_name.clone(),
            node_claim: claim.map(Text::from),
            pool: disruption.pool_name.clone(),
            reason: disruption.reason().map(|reason| reason.name().into()),
            plugin,
            cause: cause
                .or_else(|| cause_for_history(situation, node?, &plan.nodes[node?.index]).1),
            workloads: disruption.workloads(cluster),
            created_at: node.and_then(|node| node.created_at()),
            started_at: disruption.started_at,
            ended_at: None,
            under_way: node.is_some(),
            replacement,
        }
    });
    let mut entries: Vec<_> = gone.chain(others).collect();
    entries.sort_by_key(|entry| entry.started_at);
    entries
}

fn churn(cluster: &Cluster, entries: &[DisruptionEntry]) -> Vec<String> {
    const FEWEST: usize = 3;
    let is_consolidation = |entry: &&DisruptionEntry| {
        matches!(entry.reason.as_deref(), Some("Empty" | "Underutilized"))
    };
    let mut lines = Vec::new();
    for pool in cluster.pools() {
        let own = entries
            .iter()
            .filter(|entry| entry.pool.as_ref() == Some(&pool.name))
            .filter(is_consolidation);
        let mut lives = Vec::from_iter(
            own.filter_map(|entry| Some(entry.started_at - entry.created_at?))
                .filter(|life| *life < SHORT_LIFE),
        );
        lives.sort();
        if lives.len() >= FEWEST {
            let (median, advice) = (format_duration(lives[lives.len() / 2]), against_churn(pool));
            lines.push(format!("Churn: {} nodes of {} were consolidated within an hour of their launch, half of them within {median}. {advice}", lives.len(), pool.name));
        }
    }
    lines
}

/// Lists the breaches, the oldest first.
pub(super) fn breaches_since(plan: &Plan, situation: &Situation, since: Time) -> Vec<BreachEntry> {
    let recent = entries(plan, situation).into_iter().filter(|entry| entry.started_at >= since);
    let breached = |DisruptionEntry { node, pool, reason, started_at, against, .. }| {
        Some(BreachEntry { node, pool, reason, started_at, against: against? })
    };
    recent.filter_map(breached).collect()
}
