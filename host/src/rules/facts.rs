//! All that holds of a cluster at one time, whatever a plan goes on to pick.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use super::forceful::{self, Health};
use super::{Absence, Blocker, Disruption, Drain, Ending, consolidation, history, protection};
use crate::cluster::{Cluster, Condition, Node, Reason};
use crate::time::Time;

/// Why a reason applies to a node. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Cause {
    /// The cloud gave notice that it takes the machine back.
    #[non_exhaustive]
    Interrupted { noticed: Option<Time> },
    /// This condition has lasted longer than repair tolerates.
    #[non_exhaustive]
    Unhealthy { condition: Condition },
    /// The NodeClaim reached its `expireAfter` at this time.
    #[non_exhaustive]
    Expired { at: Time },
    /// No pod is worth moving. `free_pods` would be evicted, at no cost by Karpenter's measure.
    #[non_exhaustive]
    Empty { free_pods: usize },
    /// The NodeClaim has this `Drifted` condition.
    #[non_exhaustive]
    Drifted { condition: Condition },
    /// A plugin proposed it.
    #[non_exhaustive]
    Proposed { plugin: Arc<str>, message: String },
    /// mortise made the NodeClaim drift, for a reason that no plugin in this config has.
    Marked,
    /// Its pods fit on these nodes.
    #[non_exhaustive]
    Fits { pods: usize, on: Vec<Arc<str>> },
    /// The disruption has begun, at this time if the objects tell.
    #[non_exhaustive]
    UnderWay { since: Option<Time> },
}

/// Where a node stands before any pick.
#[derive(Debug)]
pub(crate) enum Standing {
    Unmanaged,
    Leaving(Disruption),
    Staying,
}

#[derive(Debug)]
pub(crate) struct Facts {
    pub(crate) cluster: Cluster,
    pub(crate) now: Time,
    /// Oldest first.
    pub(crate) history: Vec<Disruption>,
    nodes: Vec<NodeFacts>,
    /// `None` where repair is off.
    health: Option<Health>,
}

#[derive(Debug)]
struct NodeFacts {
    standing: Standing,
    /// On demand, since most nodes are no candidate for anything.
    pod_blockers: OnceLock<Vec<Blocker>>,
    drain: OnceLock<Drain>,
    is_serving: OnceLock<bool>,
}

impl Facts {
    pub(crate) fn new(cluster: &Cluster, node_repair: bool, now: Time) -> Self {
        let mut history = history::finished(cluster);
        let nodes = cluster.nodes().iter().map(|node| NodeFacts {
            standing: if !node.is_managed() {
                Standing::Unmanaged
            } else if node.is_leaving() {
                let disruption = history::under_way(cluster, node, node_repair, now);
                history.push(disruption.clone());
                Standing::Leaving(disruption)
            } else {
                Standing::Staying
            },
            pod_blockers: OnceLock::new(),
            drain: OnceLock::new(),
            is_serving: OnceLock::new(),
        });
        let nodes = nodes.collect();
        history.sort_by(|a, b| (a.started_at, &a.node_name).cmp(&(b.started_at, &b.node_name)));
        let health = node_repair.then(|| Health::of(cluster));
        Self { cluster: cluster.clone(), now, history, nodes, health }
    }

    pub(crate) fn standing(&self, node: &Node) -> &Standing {
        &self.nodes[node.index].standing
    }

    pub(crate) fn is_serving(&self, node: &Node) -> bool {
        *self.nodes[node.index].is_serving.get_or_init(|| node.is_ready() && !node.is_leaving())
    }

    /// The nodes that a plan can pick, in name order.
    pub(crate) fn staying(&self) -> impl Iterator<Item = &Node> {
        self.cluster.nodes().iter().filter(|node| matches!(self.standing(node), Standing::Staying))
    }

    /// Events expire, so without the controller's record only the oldest one shows how far back the
    /// history reaches.
    pub(crate) fn history_known_since(&self) -> Time {
        let recorded = self.cluster.record().map(|record| record.known_since);
        self.cluster.events_since().into_iter().chain(recorded).fold(self.now, Time::min)
    }

    pub(crate) fn history_gap_end(&self) -> Option<Time> {
        Some(self.cluster.record()?.gap_until?.min(self.now))
    }

    pub(crate) fn forceful_reasons(&self, node: &Node) -> [(Reason, Result<Cause, Absence>); 3] {
        forceful::reasons(&self.cluster, node, self.health.is_some(), self.now)
    }

    /// `Empty` and `Drifted`. Drift that mortise caused is judged by its own reason.
    pub(crate) fn graceful_reasons(&self, node: &Node) -> [(Reason, Result<Cause, Absence>); 2] {
        let empty = consolidation::empty(&self.cluster, node)
            .map(|()| Cause::Empty { free_pods: node.load.reschedulable.len() });
        let drifted = match (node.true_claim_condition("Drifted"), node.mark()) {
            (None, _) => Err(Absence::NotDrifted),
            (Some(_), Some(reason)) => Err(Absence::MarkedFor { reason }),
            (Some(condition), None) => Ok(Cause::Drifted { condition: condition.clone() }),
        };
        [(Reason::Empty, empty), (Reason::Drifted, drifted)]
    }

    /// Whether it is `Underutilized` if its pods fit elsewhere.
    pub(crate) fn may_be_underutilized(&self, node: &Node) -> Result<(), Absence> {
        consolidation::may_be_underutilized(&self.cluster, node)
    }

    /// Whether the Node's own annotation holds it.
    pub(crate) fn is_held(node: &Node) -> bool {
        protection::node_hold(node).is_some()
    }

    /// What holds a node even when no reason applies.
    pub(crate) fn standing_blockers(node: &Node) -> Vec<Blocker> {
        protection::unconsidered(node).collect()
    }

    /// Karpenter's own blockers for a reason, apart from budgets.
    pub(crate) fn blockers(&self, node: &Node, reason: &Reason) -> Vec<Blocker> {
        match reason {
            Reason::Interrupted | Reason::Expired => return Vec::new(),
            Reason::Unhealthy => {
                return self.health.iter().filter_map(|each| each.repair_limit(node)).collect();
            }
            _ => {}
        }
        let mut blockers = Self::standing_blockers(node);
        blockers.extend(protection::node_hold(node));
        let retry_at = node.retry_at(reason).filter(|time| *time > self.now && !node.is_ignored());
        blockers
            .extend(retry_at.map(|until| Blocker::PassedOver { node: node.name.clone(), until }));
        if !Self::passes_pod_blockers(node, reason) {
            blockers.extend_from_slice(self.pod_blockers(node));
        }
        if matches!(reason, Reason::Empty | Reason::Underutilized) {
            blockers.extend(self.waiting_time(node));
        }
        blockers
    }

    /// With a deadline on the NodeClaim, Karpenter starts on drift although pods are protected.
    /// A plugin's reason never does.
    pub(crate) fn passes_pod_blockers(node: &Node, reason: &Reason) -> bool {
        *reason == Reason::Drifted && node.termination_grace_period().is_some()
    }

    pub(crate) fn pod_blockers(&self, node: &Node) -> &[Blocker] {
        let blockers = &self.nodes[node.index].pod_blockers;
        blockers.get_or_init(|| match protection::may_have_pod_blockers(&self.cluster, node) {
            true => protection::pod_blockers(&self.cluster, node.pods().iter(), self.now),
            false => Vec::new(),
        })
    }

    /// Those of the pod blockers that also hold a drain.
    pub(crate) fn drain_blockers(&self, node: &Node) -> Vec<Blocker> {
        protection::pod_blockers(
            &self.cluster,
            node.pods().iter().filter(|pod| protection::is_drained(pod)),
            self.now,
        )
    }

    /// When the cloud gave notice for a node. A notice with no time, or a later one, counts from now.
    pub(crate) fn spot_notice(cluster: &Cluster, node: &Node, now: Time) -> Option<Time> {
        let Cause::Interrupted { noticed } = forceful::interruption(cluster, node)? else {
            return None;
        };
        Some(noticed.map_or(now, |noticed| noticed.min(now)))
    }

    /// The drain of a graceful disruption that starts now, or of the one that is under way.
    pub(crate) fn drain(&self, node: &Node) -> &Drain {
        self.nodes[node.index]
            .drain
            .get_or_init(|| Drain::of(&self.cluster, node, Ending::Delete, self.now))
    }

    pub(crate) fn drain_for(&self, node: &Node, reason: &Reason) -> Drain {
        match Ending::of(&self.cluster, node, Some(reason), self.now) {
            Ending::Delete => self.drain(node).clone(),
            ending => Drain::of(&self.cluster, node, ending, self.now),
        }
    }

    pub(crate) fn waiting_time(&self, node: &Node) -> Option<Blocker> {
        consolidation::waiting_time(&self.cluster, node, self.now)
    }

    /// Which of two candidates goes first, where scores do not decide.
    pub(crate) fn order(reason: &Reason, a: &Node, b: &Node) -> Ordering {
        let drifted_since = |node: &Node| node.claim_condition("Drifted")?.since;
        let by_reason = match reason {
            Reason::Drifted => {
                let key = |node: &Node| (!node.load.reschedulable.is_empty(), drifted_since(node));
                key(a).cmp(&key(b))
            }
            Reason::Plugin(_) => a.created_at().cmp(&b.created_at()),
            _ => a.load.eviction_cost.total_cmp(&b.load.eviction_cost),
        };
        by_reason.then(a.index.cmp(&b.index))
    }
}
