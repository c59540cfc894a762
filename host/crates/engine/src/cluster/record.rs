//! The controller's record of disruptions, which `record_format` keeps in a ConfigMap.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Labels, Memory, Node, Reason, Text};
use crate::karpenter::labels::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use crate::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub struct Record {
    pub known_since: Time,
    /// The end of the latest stretch in which no controller was watching.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_until: Option<Time>,
    /// The disruptions, oldest first.
    pub disruptions: Vec<Recorded>,
    /// Counts of the oldest disruptions, for whose entries the ConfigMap had no space. They are
    /// stored with the packed entries.
    #[serde(skip)]
    pub tallies: Vec<Tally>,
    /// When each workload was last moved, by the entries that have lost their `workloads` for lack
    /// of space. It is stored with the packed entries.
    #[serde(skip)]
    pub moved_at: BTreeMap<Text, Time>,
    /// Pauses, rollouts and the steps of preparations, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool_events: Vec<PoolEvent>,
    /// The latest stretches with no leader, however short, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub downtimes: Vec<Downtime>,
    #[serde(flatten)]
    pub memory: Memory,
    /// The leader's note. It has a key of its own in the ConfigMap, which dumps leave out.
    #[serde(skip)]
    pub controller: Option<ControllerNote>,
    /// Why the ConfigMap cannot be read, and how to mend it. If this is set, nothing is known of
    /// any time.
    #[serde(skip)]
    pub damage: Option<String>,
}

/// Disruptions of which only the number is kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Tally {
    pub pool: Option<Text>,
    pub reason: Option<Text>,
    pub zone: Option<Text>,
    /// When the last of them began. All count as having begun then, so that no rate is exceeded.
    pub until: Time,
    pub count: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Downtime {
    pub from: Time,
    /// This is `None` while the downtime lasts.
    pub until: Option<Time>,
}

/// What the leader says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
pub struct ControllerNote {
    /// The leader's name in the Lease.
    pub identity: String,
    pub version: String,
    /// The config in force, without its facts' URLs, or `None` if it is too large.
    pub config: Option<String>,
    pub config_loaded_at: Option<Time>,
    /// Why the latest config is not the one in force.
    pub config_error: Option<String>,
    /// The value of the leader's `--karpenter-version`.
    pub karpenter_version: Option<String>,
    /// The problems that only the leader can know of, such as writes that are refused.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct PoolEvent {
    pub at: Time,
    pub pool: Text,
    pub kind: PoolEventKind,
    pub message: String,
    /// The node, for an event of its preparation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    /// Tells the events of one node apart, by its preparation and the kind of the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub enum PoolEventKind {
    Paused,
    Resumed,
    RolloutStarted,
    RolloutHalted,
    RolloutContinued,
    RolloutEnded,
    Preparing,
    NotPrepared,
    /// A kind that only a later release knows.
    #[serde(other)]
    Other,
}

/// What the history keeps of a disruption for people, and not for the rules. A field is `None` if
/// it is not known, or no longer kept.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[doc(hidden)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// When the node's NodeClaim was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// The name of the replacement's Node, or of its NodeClaim while it has no Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Text>,
    /// Whether the node still existed when it was last looked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub under_way: bool,
}

/// One disruption in the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub struct Recorded {
    pub node: Text,
    pub claim: Text,
    pub pool: Option<Text>,
    pub reason: Option<Text>,
    pub started_at: Time,
    /// Whether the entry was written ahead of a mark or a permit, and the node has not been seen
    /// leaving.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    #[serde(default)]
    pub labels: Labels,
    /// The workloads that had pods to move, or `None` if that is not known, or no longer kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Arc<[Text]>>,
    /// What should have kept the node, if it went all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breach: Option<Text>,
    #[serde(flatten)]
    pub details: Details,
}

impl Tally {
    /// The stored reason, unless its name is malformed.
    pub(crate) fn parsed_reason(&self) -> Option<Reason> {
        Reason::parse_shared(self.reason.as_ref()?)
    }
}

impl Recorded {
    /// The stored reason, unless its name is malformed.
    pub(crate) fn parsed_reason(&self) -> Option<Reason> {
        Reason::parse_shared(self.reason.as_ref()?)
    }

    pub fn may_change(&self) -> bool {
        self.pending || self.details.under_way
    }

    pub fn of(node: &Node, reason: Option<&Reason>, started_at: Time) -> Self {
        let kept = [ZONE, CAPACITY_TYPE, INSTANCE_TYPE];
        Self {
            node: node.name.clone(),
            claim: node.claim_name().unwrap_or_default().into(),
            pool: node.pool_name.clone(),
            reason: reason.map(|reason| reason.name().into()),
            started_at,
            pending: false,
            breach: None,
            details: Details::default(),
            workloads: Some(node.workloads_and(&[]).into()),
            labels: Labels::new(
                kept.into_iter()
                    .filter_map(|key| Some((key.into(), node.label(key)?.into())))
                    .collect(),
            ),
        }
    }
}

impl Record {
    pub const CONFIG_MAP: &str = "mortise-history";

    pub fn new(known_since: Time) -> Self {
        Self {
            known_since,
            gap_until: None,
            disruptions: Vec::new(),
            tallies: Vec::new(),
            moved_at: BTreeMap::new(),
            pool_events: Vec::new(),
            downtimes: Vec::new(),
            memory: Memory::default(),
            controller: None,
            damage: None,
        }
    }

    /// The time up to which entries have become tallies, apart from those that could still change.
    fn tallied_until(&self) -> Option<Time> {
        self.tallies.iter().map(|tally| tally.until).max()
    }

    pub fn note_move(&mut self, workload: Text, time: Time) {
        let latest = self.moved_at.entry(workload).or_insert(time);
        *latest = time.max(*latest);
    }

    /// Joins the records of two installations, or two copies of one record.
    ///
    /// Invariant: no disruption counts twice. A NodeClaim keeps one entry, and the entries of one
    /// copy go if the other copy has tallied them.
    pub fn merge(mut self, mut other: Self) -> Self {
        self.known_since = self.known_since.min(other.known_since);
        self.gap_until = self.gap_until.max(other.gap_until);
        // One copy may be from before the other's oldest entries became tallies.
        let (own, others) = (self.tallied_until(), other.tallied_until());
        let is_untallied =
            |entry: &Recorded| entry.may_change() || Some(entry.started_at) > own.max(others);
        if own < others {
            self.disruptions.retain(is_untallied);
            self.tallies = other.tallies;
        } else if others < own {
            other.disruptions.retain(is_untallied);
        }
        for (workload, time) in other.moved_at {
            self.note_move(workload, time);
        }
        self.damage = self.damage.or(other.damage);
        self.memory.merge(other.memory);
        self.controller = other.controller.or(self.controller);
        for event in other.pool_events {
            if !self.pool_events.contains(&event) {
                self.pool_events.push(event);
            }
        }
        self.pool_events.sort_by_key(|event| event.at);
        self.downtimes.extend(other.downtimes);
        self.downtimes.sort_unstable();
        self.downtimes.dedup();
        self.disruptions.extend(other.disruptions);
        // Of a NodeClaim's entries the first in this order stays: a confirmed one before a pending
        // one, then the earliest, then one that has ended.
        self.disruptions.sort_by(|a, b| {
            let progress =
                |entry: &Recorded| (entry.pending, entry.started_at, entry.details.under_way);
            (&a.claim, progress(a)).cmp(&(&b.claim, progress(b)))
        });
        self.disruptions.dedup_by(|later, earlier| later.claim == earlier.claim);
        self.disruptions.sort_by_key(|entry| entry.started_at);
        self
    }
}
