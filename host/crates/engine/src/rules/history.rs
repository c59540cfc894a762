//! The disruptions that a snapshot still tells of: those of leaving nodes, and those of gone nodes
//! by Events or the controller's record.
//!
//! One disruption can leave three traces: an entry in the record, Events on its Node, and Events on
//! its NodeClaim. Rate limits count the history, so the traces are matched up to count it once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::forceful;
use crate::cluster::{
    Cluster, Kind, Labels, Node, NodeIndex, Notice, Reason, Recorded, Tally, Text,
};
use crate::karpenter::Karpenter;
use crate::karpenter::labels::ZONE;
use crate::time::{Duration, Time};

/// How far apart the two Events of one disruption, on its Node and its NodeClaim, can be.
const PAIRED_EVENTS_WITHIN: Duration = Duration::seconds(5);

/// Node names are used again, so an Event much later than a record is of another node.
const SAME_NODE_WITHIN: Duration = Duration::hours(2);

/// A disruption that has begun, or that a plan has picked.
#[derive(Debug, Clone)]
pub struct Disruption {
    #[doc(hidden)]
    pub node_name: Text,
    /// The index of the node, while that exists.
    #[doc(hidden)]
    pub node: Option<NodeIndex>,
    #[doc(hidden)]
    pub pool_name: Option<Text>,
    pub(crate) reason: Option<Reason>,
    #[doc(hidden)]
    pub started_at: Time,
    labels: Labels,
    recorded_workloads: Option<Arc<[Text]>>,
}

impl Disruption {
    pub(crate) fn of(node: &Node, reason: Option<Reason>, started_at: Time) -> Self {
        Self {
            node_name: node.name.clone(),
            node: Some(node.index),
            pool_name: node.pool_name.clone(),
            reason,
            started_at,
            labels: node.labels.clone(),
            recorded_workloads: None,
        }
    }

    fn recorded(entry: &Recorded) -> Self {
        Self {
            node_name: entry.node.clone(),
            node: None,
            pool_name: entry.pool.clone(),
            reason: entry.parsed_reason(),
            started_at: entry.started_at,
            labels: entry.labels.clone(),
            recorded_workloads: entry.workloads.clone(),
        }
    }

    /// Makes one of the disruptions that the record only counts.
    fn tallied(tally: &Tally) -> Self {
        Self {
            node_name: Text::default(),
            node: None,
            pool_name: tally.pool.clone(),
            reason: tally.parsed_reason(),
            started_at: tally.until,
            labels: Labels::new(Vec::from_iter(tally.zone.clone().map(|zone| (ZONE.into(), zone)))),
            recorded_workloads: None,
        }
    }

    /// Makes a disruption that only an Event tells of.
    fn told(cluster: &Cluster, kind: Kind, name: &Text, reason: &Reason, started_at: Time) -> Self {
        Self {
            node_name: name.clone(),
            node: None,
            pool_name: if kind == Kind::NodeClaim {
                pool_by_claim_name(cluster, name)
            } else {
                None
            },
            reason: Some(reason.clone()),
            started_at,
            labels: Labels::default(),
            recorded_workloads: None,
        }
    }

    /// The name of its node, or of the NodeClaim where only that is known. It is empty where the
    /// history only counts it.
    pub fn node_name(&self) -> &str {
        &self.node_name
    }

    /// The name of the node's NodePool, where known.
    pub fn pool_name(&self) -> Option<&str> {
        self.pool_name.as_deref()
    }

    /// Its reason, where known.
    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
    }

    /// When it began. For a pick, the time of the plan.
    pub fn started_at(&self) -> Time {
        self.started_at
    }

    /// One of the node's labels, where known.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// The [workloads](crate::cluster::Pod::workload) that had pods to move, where known. `cluster` is the
    /// one that it was found in.
    pub fn workloads(&self, cluster: &Cluster) -> Option<Vec<Arc<str>>> {
        let recorded = self.recorded_workloads.as_deref();
        match self.node.and_then(|node_index| cluster.nodes().get(node_index.index())) {
            Some(node) => Some(node.workloads_and(recorded.unwrap_or_default())),
            None => recorded.map(Vec::from),
        }
    }
}

/// Returns the record's latest entry for each leaving node, by the name of its NodeClaim.
pub(super) fn entries_of_leaving(cluster: &Cluster) -> HashMap<&str, Option<&Recorded>> {
    let leaving = cluster.nodes().iter().filter(|node| node.is_leaving());
    let mut entries =
        HashMap::from_iter(leaving.filter_map(Node::claim_name).map(|name| (name, None)));
    if let Some(record) = cluster.record()
        && !entries.is_empty()
    {
        for entry in &record.disruptions {
            if let Some(latest) = entries.get_mut(&*entry.claim) {
                *latest = Some(entry);
            }
        }
    }
    entries
}

/// Works out the disruption of a leaving node from what the objects and its entry in the record tell.
pub(super) fn under_way(
    cluster: &Cluster,
    karpenter: &Karpenter,
    node: &Node,
    entry: Option<&Recorded>,
    now: Time,
) -> Disruption {
    // Karpenter states no reason for a forceful disruption: it just deletes the NodeClaim.
    let forced = || {
        let at = node.deleted_at().unwrap_or(now);
        let applies =
            |reason: &&Reason| forceful::cause(cluster, karpenter, node, reason, at).is_ok();
        forceful::reasons(karpenter).iter().find(applies).cloned()
    };
    let announced = || cluster.notices_of(node).map(|notice| notice.reason.clone()).min();

    // Karpenter may have taken the node just as its mark was undone, so the record is asked too.
    let recorded = || entry?.parsed_reason().filter(Reason::is_plugins);
    let ours = || node.mark().or_else(recorded);
    let reason = match node.stated_reason().or_else(forced).or_else(announced) {
        Some(Reason::Drifted) => ours().or(Some(Reason::Drifted)),
        // Before 1.2, Karpenter states no reason.
        None => ours().or_else(|| Reason::parse(node.turn()?.subject)),
        other => other,
    };
    let recorded_workloads = entry.and_then(|entry| entry.workloads.clone());
    Disruption {
        recorded_workloads,
        ..Disruption::of(node, reason, node.leaving_since().unwrap_or(now))
    }
}

/// Returns the disruptions of nodes that no longer exist. The controller's record knows more of
/// each than Events do, and they fill in what it missed.
pub(super) fn finished(cluster: &Cluster) -> Vec<Disruption> {
    let mut disruptions = unrecorded(cluster);
    let Some(record) = cluster.record() else { return disruptions };
    let existing: HashSet<&str> = cluster.nodes().iter().filter_map(Node::claim_name).collect();
    disruptions.extend(
        record
            .disruptions
            .iter()
            .filter(|entry| !existing.contains(&*entry.claim))
            .map(Disruption::recorded),
    );
    for tally in &record.tallies {
        disruptions.extend(std::iter::repeat_n(Disruption::tallied(tally), tally.count as usize));
    }
    disruptions
}

/// Returns the disruptions of gone nodes that only Events tell of.
#[doc(hidden)]
pub fn unrecorded(cluster: &Cluster) -> Vec<Disruption> {
    let mut disruptions = told_by_events(cluster);
    if !disruptions.is_empty()
        && let Some(record) = cluster.record()
    {
        let names = record.disruptions.iter().flat_map(|entry| {
            [(&*entry.claim, entry.started_at), (&*entry.node, entry.started_at)]
        });
        let latest: HashMap<&str, Time> = names.collect();
        disruptions.retain(|told| {
            latest
                .get(told.node_name())
                .is_none_or(|time| (told.started_at - *time).abs() > SAME_NODE_WITHIN)
        });
    }
    disruptions
}

/// Returns one disruption for each gone node that has Events, at the time of its first.
fn told_by_events(cluster: &Cluster) -> Vec<Disruption> {
    if cluster.notices().next().is_none() {
        return Vec::new();
    }
    let of_existing = cluster.nodes().iter().flat_map(|node| cluster.notices_of(node));
    let of_existing: HashSet<*const Notice> = of_existing.map(std::ptr::from_ref).collect();
    // A NodeClaim outlives its Node for a moment, and is counted as leaving.
    let claims = cluster.nodes().iter().filter(|node| node.object.is_none());
    let still_claimed: HashSet<&Text> =
        claims.filter_map(|node| node.claim.as_ref()?.node_name.as_ref()).collect();

    let mut first_events = BTreeMap::new();
    for notice in cluster.notices() {
        let is_gone = !of_existing.contains(&std::ptr::from_ref(notice))
            && !still_claimed.contains(&notice.about.name);
        if is_gone && let Some(time) = notice.first_seen {
            let event = (time, &notice.reason);
            let first = first_events
                .entry((notice.about.kind, &notice.about.name, &notice.about.uid))
                .or_insert(event);
            *first = event.min(*first);
        }
    }

    // Nothing links a gone Node to its NodeClaim but the time and reason of their Events. The sort
    // puts the NodeClaims first, and each Node then pairs off with at most one of them.
    let mut events: Vec<_> =
        first_events.into_iter().map(|((kind, name, _), event)| (kind, event, name)).collect();
    events.sort();
    let mut unpaired_claims = BTreeSet::new();
    let mut disruptions = Vec::new();
    for (number, (kind, (started_at, reason), name)) in events.into_iter().enumerate() {
        let around = |offset, number| (reason, started_at + offset, number);
        if kind == Kind::NodeClaim {
            unpaired_claims.insert(around(Duration::zero(), number));
        } else if let Some(&claim_event) = unpaired_claims
            .range(around(-PAIRED_EVENTS_WITHIN, 0)..=around(PAIRED_EVENTS_WITHIN, number))
            .next()
        {
            unpaired_claims.remove(&claim_event);
            continue;
        }
        disruptions.push(Disruption::told(cluster, kind, name, reason, started_at));
    }
    disruptions
}

/// Finds a NodeClaim's pool by its name, which is the pool's with a random suffix.
fn pool_by_claim_name(cluster: &Cluster, claim: &str) -> Option<Text> {
    let (prefix, _) = claim.rsplit_once('-')?;
    cluster.pools().iter().find(|pool| pool.name() == prefix).map(|pool| pool.name.clone())
}

/// Finds the latest disruption of a Node or NodeClaim of this name that no longer exists.
pub(crate) fn of_gone(cluster: &Cluster, name: &str) -> Option<Disruption> {
    let entries = cluster.record().into_iter().flat_map(|record| &record.disruptions);
    let recorded = entries.filter(|entry| &*entry.node == name || &*entry.claim == name);
    let recorded = recorded.map(Disruption::recorded).max_by_key(|entry| entry.started_at);
    let notices = cluster.notices().filter(|notice| &*notice.about.name == name);
    let notices: Vec<_> = notices.filter_map(|notice| Some((notice.first_seen?, notice))).collect();
    let latest = notices.iter().map(|(time, _)| *time).max();
    let of_last_node = notices.iter().filter(|(time, _)| Some(*time + SAME_NODE_WITHIN) >= latest);
    let told = of_last_node.min_by_key(|(time, _)| *time).map(|(started_at, notice)| {
        Disruption::told(
            cluster,
            notice.about.kind,
            &notice.about.name,
            &notice.reason,
            *started_at,
        )
    });
    let is_of_a_later_node = |told: &Disruption| {
        recorded.as_ref().is_none_or(|known| told.started_at - known.started_at > SAME_NODE_WITHIN)
    };
    told.filter(is_of_a_later_node).or(recorded)
}
