//! The things that hold a node.

use std::sync::Arc;

use super::{Allowance, BudgetRef, Obstacle};
use crate::cluster::Pause;
use crate::time::{Duration, Time};

/// Something that holds a node back from a disruption. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Blocker {
    /// The node has not finished starting, or only its NodeClaim is left.
    #[non_exhaustive]
    NotInitialized { node: Arc<str>, has_lost_its_node: bool },
    /// Its NodePool is missing, or it names none.
    #[non_exhaustive]
    NoNodePool { pool: Option<Arc<str>> },
    /// The Node has `karpenter.sh/do-not-disrupt: "true"`.
    #[non_exhaustive]
    NodeDoNotDisrupt { node: Arc<str> },
    /// The Node or its NodeClaim has `karpenter.sh/do-not-repair: "true"`.
    #[non_exhaustive]
    NodeDoNotRepair { node: Arc<str> },
    /// Karpenter is rebooting it.
    #[non_exhaustive]
    Rebooting { node: Arc<str> },
    /// This release of Karpenter passes over a drifted node that has no pod to move.
    #[non_exhaustive]
    DriftSkipsEmpty { node: Arc<str> },
    /// A pod fits on no other node, nor on a new one of any pool, each for its own obstacle. If
    /// it is of another node that is leaving, it fails Karpenter's simulation for every node.
    #[non_exhaustive]
    NoReplacement { pod: String, obstacles: Vec<(Arc<str>, Obstacle)>, leaving: Option<Arc<str>> },
    /// A pod has a resource claim, and Karpenter schedules no such pod while `IGNORE_DRA_REQUESTS`
    /// is on. If it is of another node that is leaving, it fails the simulation for every node.
    #[non_exhaustive]
    IgnoredResourceClaim { pod: String, leaving: Option<Arc<str>> },
    /// AWS has shifted away from the node's zone, where Karpenter then terminates no machine.
    #[non_exhaustive]
    ZonalShift { zone: Arc<str>, since: Time },
    /// A pool's `limits` or `replicas` do not allow a replacement.
    #[non_exhaustive]
    PoolLimit { pool: Arc<str>, obstacle: Obstacle },
    /// Karpenter plans no move while no pool can launch a node.
    #[non_exhaustive]
    PoolNotReady { pool: Arc<str>, obstacle: Obstacle },
    /// A NodeClaim has had no machine for over a minute, which stops every pool. Karpenter deletes
    /// it when it times out, and may well make another.
    #[non_exhaustive]
    UnlaunchedClaim { claim: Arc<str>, since: Time, times_out: Time, error: Option<Arc<str>> },
    /// A pod, as `namespace/name`, has `karpenter.sh/do-not-disrupt`.
    #[non_exhaustive]
    PodDoNotDisrupt { pod: String, until: Option<Time> },
    /// A PDB, as `namespace/name`, allows no eviction of `pod` and of `more_pods` others here.
    #[non_exhaustive]
    Pdb { pdb: String, pod: String, more_pods: usize },
    /// Several PDBs select a pod, which the eviction API refuses whatever they allow.
    #[non_exhaustive]
    MultiplePdbs { pod: String, pdbs: Vec<Arc<str>> },
    /// The pool's `consolidateAfter` has not passed since pods last came or went.
    #[non_exhaustive]
    ConsolidateAfter { pool: Arc<str>, wait: Duration, until: Time },
    /// Repair has stopped, because `unhealthy` of `nodes` nodes is more than the `limit`.
    #[non_exhaustive]
    RepairLimit { pool: Option<Arc<str>>, unhealthy: u32, nodes: u32, limit: u32 },
    /// The node is younger than the config's `safety.minNodeAge`.
    #[non_exhaustive]
    MinNodeAge { pool: Option<Arc<str>>, age: Duration, until: Option<Time> },
    /// The pool has reached the config's `safety.maxPerDay`.
    #[non_exhaustive]
    MaxPerDay { pool: Arc<str>, limit: u32, until: Option<Time> },
    /// The controller's history has a gap within the last day, which counts as `safety.maxPerDay`
    /// spent.
    #[non_exhaustive]
    HistoryGap { pool: Arc<str>, until: Time },
    /// Karpenter did not take the node when the controller offered it, so others go first.
    #[non_exhaustive]
    PassedOver { node: Arc<str>, until: Time },
    /// A step of the node's preparation has failed or timed out, for this cause. Once the controller
    /// has undone the steps, `until` is when it tries again.
    #[non_exhaustive]
    NotPrepared { node: Arc<str>, cause: String, until: Option<Time> },
    /// A plugin's reason works by changing the NodeClaim's hash, which this cause rules out.
    #[non_exhaustive]
    Unmarkable { node: Arc<str>, cause: &'static str },
    /// The API server has refused the controller's writes to the node for a whole turn. Only the
    /// controller's own plans have this.
    #[non_exhaustive]
    Unwritable { node: Arc<str>, until: Time },
    /// A person has paused its pool.
    #[non_exhaustive]
    Paused { pool: Arc<str>, pause: Arc<Pause> },
    /// No controller is enforcing, so a hold of mortise's stays, no permit is given, or a request
    /// is not carried out. `by` is the node or the pool. Only a live cluster shows this.
    /// With `is_stalled`, one runs and lets no node go, since it cannot read or save its history.
    #[non_exhaustive]
    NoController { by: Arc<str>, undone: Undone, is_stalled: bool },
    /// A plugin denied it.
    #[non_exhaustive]
    PluginVeto { plugin: Arc<str>, message: String, until: Option<Time> },
    /// A plugin's veto failed, and its `onError` is `block`. `fact` is the one that it lacked, if
    /// any. Only a team's policy has an `until`, at which its `maxHold` ends.
    #[non_exhaustive]
    PluginError { plugin: Arc<str>, message: String, fact: Option<Arc<str>>, until: Option<Time> },
    /// No budget is left, counting the picks before this node.
    #[non_exhaustive]
    Budget { pool: Arc<str>, allowance: Allowance },
}

/// What is left undone for want of a controller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Undone {
    /// Lifting the node's hold.
    Hold,
    /// Letting it through the gate.
    Gate,
    /// Carrying out `mortise replace`.
    Request,
}

impl Blocker {
    /// Returns the blocker's `kind` in the JSON plan, such as `pdb`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NotInitialized { .. } => "not-initialized",
            Self::NoNodePool { .. } => "no-nodepool",
            Self::NodeDoNotDisrupt { .. } => "node-do-not-disrupt",
            Self::NodeDoNotRepair { .. } => "node-do-not-repair",
            Self::Rebooting { .. } => "rebooting",
            Self::DriftSkipsEmpty { .. } => "drift-skips-empty",
            Self::NoReplacement { .. } | Self::IgnoredResourceClaim { .. } => "no-replacement",
            Self::ZonalShift { .. } => "zonal-shift",
            Self::PoolLimit { .. } => "pool-limit",
            Self::PoolNotReady { .. } => "nodepool-not-ready",
            Self::UnlaunchedClaim { .. } => "unlaunched-claim",
            Self::PodDoNotDisrupt { .. } => "pod-do-not-disrupt",
            Self::Pdb { .. } => "pdb",
            Self::MultiplePdbs { .. } => "multiple-pdbs",
            Self::ConsolidateAfter { .. } => "consolidate-after",
            Self::RepairLimit { .. } => "repair-limit",
            Self::MinNodeAge { .. } | Self::MaxPerDay { .. } | Self::HistoryGap { .. } => {
                "safety-limit"
            }
            Self::PassedOver { .. } => "passed-over",
            Self::Unmarkable { .. } => "unmarkable",
            Self::Unwritable { .. } => "unwritable",
            Self::Paused { .. } => "paused",
            Self::NoController { .. } => "no-controller",
            Self::PluginVeto { .. } => "plugin-veto",
            Self::PluginError { .. } => "plugin-error",
            Self::NotPrepared { .. } => "not-prepared",
            Self::Budget { .. } => "budget",
        }
    }

    /// Returns the name of the object or plugin behind the blocker. It is empty for a NodeClaim
    /// that names no pool.
    pub fn by(&self) -> &str {
        match self {
            Self::NotInitialized { node, .. }
            | Self::NodeDoNotDisrupt { node, .. }
            | Self::NodeDoNotRepair { node }
            | Self::Rebooting { node }
            | Self::DriftSkipsEmpty { node }
            | Self::Unmarkable { node, .. }
            | Self::Unwritable { node, .. }
            | Self::NotPrepared { node, .. }
            | Self::PassedOver { node, .. } => node,
            Self::UnlaunchedClaim { claim, .. } => claim,
            Self::NoNodePool { pool }
            | Self::RepairLimit { pool, .. }
            | Self::MinNodeAge { pool, .. } => pool.as_deref().unwrap_or_default(),
            Self::PodDoNotDisrupt { pod, .. }
            | Self::MultiplePdbs { pod, .. }
            | Self::IgnoredResourceClaim { pod, .. }
            | Self::NoReplacement { pod, .. } => pod,
            Self::ZonalShift { zone, .. } => zone,
            Self::Pdb { pdb, .. } => pdb,
            Self::ConsolidateAfter { pool, .. }
            | Self::MaxPerDay { pool, .. }
            | Self::HistoryGap { pool, .. }
            | Self::PoolLimit { pool, .. }
            | Self::PoolNotReady { pool, .. }
            | Self::Paused { pool, .. }
            | Self::Budget { pool, .. } => pool,
            Self::NoController { by, .. } => by,
            Self::PluginVeto { plugin, .. } | Self::PluginError { plugin, .. } => plugin,
        }
    }

    /// Returns the pod that the blocker is about, as `namespace/name`.
    pub(crate) fn pod(&self) -> Option<&str> {
        match self {
            Self::Pdb { pod, .. }
            | Self::PodDoNotDisrupt { pod, .. }
            | Self::MultiplePdbs { pod, .. }
            | Self::NoReplacement { pod, .. }
            | Self::IgnoredResourceClaim { pod, .. } => Some(pod),
            _ => None,
        }
    }

    /// Returns when the clock alone lifts the blocker.
    pub fn until(&self) -> Option<Time> {
        match self {
            Self::PodDoNotDisrupt { until, .. }
            | Self::MinNodeAge { until, .. }
            | Self::MaxPerDay { until, .. }
            | Self::NotPrepared { until, .. }
            | Self::PluginError { until, .. }
            | Self::PluginVeto { until, .. } => *until,
            Self::ConsolidateAfter { until, .. }
            | Self::HistoryGap { until, .. }
            | Self::Unwritable { until, .. }
            | Self::PassedOver { until, .. } => Some(*until),
            Self::Budget { allowance, .. } => allowance.reopens,
            Self::Paused { pause, .. } => pause.until,
            _ => None,
        }
    }

    /// Whether it is the controller that cannot act on the node, rather than Karpenter.
    pub(crate) fn is_ours(&self) -> bool {
        matches!(self, Self::Unmarkable { .. } | Self::Unwritable { .. } | Self::Paused { .. })
    }

    pub(crate) fn is_passed_over(&self) -> bool {
        matches!(self, Self::PassedOver { .. } | Self::NotPrepared { .. })
    }

    /// Whether it is the protection of a pod, which ends with that pod.
    pub(crate) fn is_of_pod(&self) -> bool {
        matches!(self, Self::Pdb { .. } | Self::PodDoNotDisrupt { .. } | Self::MultiplePdbs { .. })
    }

    /// Whether it is a veto, a budget of the config or a pause.
    #[doc(hidden)]
    pub fn is_policy(&self) -> bool {
        match self {
            Self::PluginVeto { .. } | Self::PluginError { .. } | Self::Paused { .. } => true,
            Self::Budget { allowance, .. } => {
                allowance.tightest.as_ref().is_some_and(BudgetRef::is_in_config)
            }
            _ => false,
        }
    }

    /// Whether a node that nothing else holds is merely waiting for its turn.
    pub(crate) fn is_a_wait(&self) -> bool {
        matches!(self, Self::Budget { .. } | Self::ConsolidateAfter { .. })
    }
}
