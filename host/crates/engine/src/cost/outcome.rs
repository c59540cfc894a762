//! What a cluster costs, and its waste.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{CatalogInfo, Cluster};
use crate::karpenter::Karpenter;
use crate::plan::{PluginOutcome, Warning};
use crate::rules::{Blocker, Launch, RuledOut};
use crate::time::Time;

/// A cluster's cost, and its waste in three parts that do not overlap.
///
/// Amounts are for an hour, in the catalog's currency, and `None` with no catalog.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cost {
    /// The time that it is for.
    pub at: Time,
    /// Whose rules it follows.
    pub karpenter: Karpenter,
    /// Where the prices are from.
    pub catalog: Option<CatalogInfo>,
    /// The price of all nodes that have one, also those that Karpenter does not manage.
    pub hourly: Option<f64>,
    /// The nodes whose type, zone or capacity type the catalog lacks. No sum has them.
    pub unpriced: Vec<Arc<str>>,
    /// What Karpenter will save by itself, once its budgets and waiting times have let it.
    pub will_save: Waste,
    /// What it would save beyond that with no blocker at all. Blockers compete for the same
    /// capacity, so this can be less than the sum of `blocked`.
    pub all_blocked: Waste,
    /// What each blocker costs by itself, the largest first.
    pub blocked: Vec<Blocked>,
    /// The moves that would save more still, and that Karpenter does not make. The largest comes
    /// first.
    pub missed: Vec<Missed>,
    /// How the enforced plugins have fared.
    pub plugins: Vec<PluginOutcome>,
    /// What may make the answer wrong.
    pub warnings: Vec<Warning>,
    pub(crate) cluster: Cluster,
    /// The workload of each pod that a blocker is about, by the pod's name.
    pub(crate) workloads: BTreeMap<String, String>,
}

/// Some nodes, and what could be saved on them.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Waste {
    /// What could be saved in an hour. It is `None` with no catalog.
    pub saving: Option<f64>,
    /// The names of the nodes, in order.
    pub nodes: Vec<Arc<str>>,
    /// The CPU that the nodes' pods do not request, in thousandths of a core.
    pub idle_cpu: i64,
    /// The memory that the nodes' pods do not request, in bytes.
    pub idle_memory: i64,
}

/// The difference that it makes to plan without a blocker.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Blocked {
    /// One hindrance, or several that hold the same nodes and so must all go.
    pub by: Vec<Hindrance>,
    /// What lifting them would save. With no catalog, this has all the nodes that they hold.
    pub waste: Waste,
}

/// What keeps Karpenter from consolidating a node. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Hindrance {
    /// A blocker that a plan would show too.
    Blocker(Blocker),
    /// This NodePool's `consolidationPolicy` is `WhenEmpty`.
    OnlyWhenEmpty(Arc<str>),
    /// This NodePool's `consolidateAfter` is `Never`.
    ConsolidationOff(Arc<str>),
    /// This node is drained, and Karpenter keeps it until its volumes detach.
    AttachedVolumes(Arc<str>),
    /// Karpenter cannot read the deadline on this node's NodeClaim, and so does not drain it.
    UnreadableDeadline(Arc<str>),
}

/// A move that Karpenter does not make, although nothing holds its nodes.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Missed {
    /// The nodes that would go.
    pub waste: Waste,
    /// The type that would replace them.
    pub instance_type: Option<Arc<str>>,
    /// Why Karpenter does not do that.
    pub why: Miss,
}

/// Why Karpenter misses a move. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Miss {
    /// Karpenter's search bisects its list, and gives up on larger merges where a smaller one saves
    /// nothing.
    Bisection,
    /// Karpenter only merges nodes that lead its list, and this node comes before them.
    NotFirst(Arc<str>),
    /// The budgets of this NodePool allow fewer nodes at once.
    Budget(Arc<str>),
    /// One of Karpenter's rules is against the move.
    Rule(RuledOut),
}

impl Cost {
    /// What all of `missed` would save together.
    pub fn missed_saving(&self) -> Option<f64> {
        let savings = self.missed.iter().filter_map(|missed| missed.waste.saving);
        self.hourly.map(|_| savings.fold(0.0, |sum, saving| sum + saving))
    }

    /// The three parts together.
    pub fn waste(&self) -> Option<f64> {
        Some(self.will_save.saving? + self.all_blocked.saving? + self.missed_saving()?)
    }

    /// Whether an enforced plugin has failed.
    pub fn is_degraded(&self) -> bool {
        self.plugins.iter().any(|plugin| plugin.failure.is_some())
    }
}

impl Hindrance {
    /// Returns the hindrance's `kind` in the JSON, like [`Blocker::kind`].
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Blocker(blocker) => blocker.kind(),
            Self::OnlyWhenEmpty(_) => "consolidation-policy",
            Self::ConsolidationOff(_) => "consolidate-after",
            Self::AttachedVolumes(_) | Self::UnreadableDeadline(_) => "stuck-drain",
        }
    }

    /// Returns the name of the object or plugin behind the hindrance, like [`Blocker::by`].
    pub fn by(&self) -> &str {
        match self {
            Self::Blocker(blocker) => blocker.by(),
            Self::OnlyWhenEmpty(pool) | Self::ConsolidationOff(pool) => pool,
            Self::AttachedVolumes(node) | Self::UnreadableDeadline(node) => node,
        }
    }

    /// Returns when the clock alone lifts the hindrance, like [`Blocker::until`].
    pub fn until(&self) -> Option<Time> {
        if let Self::Blocker(blocker) = self { blocker.until() } else { None }
    }

    /// Returns what identifies a hindrance. Two with the same key are lifted by the same step.
    pub(super) fn key(&self) -> (&'static str, &str) {
        (self.kind(), self.by())
    }
}

/// Sorts hindrances by their keys, and keeps one of each.
pub(super) fn sort_and_dedup(hindrances: &mut Vec<Hindrance>) {
    hindrances.sort_by(|a, b| a.key().cmp(&b.key()));
    hindrances.dedup_by(|a, b| a.key() == b.key());
}

impl Missed {
    pub(super) fn of(waste: Waste, launches: &[Launch], why: Miss) -> Self {
        Self { waste, instance_type: launches.first().and_then(|it| it.instance_type.clone()), why }
    }
}
