//! Karpenter's feature gates and settings, as its Pod or our config gives them.

use std::sync::Arc;

use super::Version;

/// The feature gates that bear on disruption.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum FeatureGate {
    NodeRepair,
    StaticCapacity,
    SpotToSpotConsolidation,
    TerminateFirstDrift,
    TerminateFirstRepair,
    PodDeletionCostManagement,
    RebootForRepair,
    NodeOverlay,
    ReservedCapacity,
}

impl FeatureGate {
    pub const ALL: [Self; 9] = [
        Self::NodeRepair,
        Self::StaticCapacity,
        Self::SpotToSpotConsolidation,
        Self::TerminateFirstDrift,
        Self::TerminateFirstRepair,
        Self::PodDeletionCostManagement,
        Self::RebootForRepair,
        Self::NodeOverlay,
        Self::ReservedCapacity,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

/// Karpenter's settings as one source gives them. A field is `None` if that source does not tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Options {
    pub version: Option<Version>,
    /// The feature gates, in the order of [`FeatureGate::ALL`].
    pub gates: [Option<bool>; FeatureGate::ALL.len()],
    /// Whether `PREFERENCE_POLICY` is `Ignore`.
    pub ignores_preferences: Option<bool>,
    /// Whether `MIN_VALUES_POLICY` is `BestEffort`.
    pub relaxes_min_values: Option<bool>,
    pub legacy_node_repair: Option<bool>,
    pub ignore_dra_requests: Option<bool>,
}

impl Options {
    pub fn gate(&self, gate: FeatureGate) -> Option<bool> {
        self.gates[gate as usize]
    }

    /// Fills in from `other` what these options do not tell.
    pub fn or(self, other: Self) -> Self {
        Self {
            version: self.version.or(other.version),
            gates: std::array::from_fn(|gate| self.gates[gate].or(other.gates[gate])),
            ignores_preferences: self.ignores_preferences.or(other.ignores_preferences),
            relaxes_min_values: self.relaxes_min_values.or(other.relaxes_min_values),
            legacy_node_repair: self.legacy_node_repair.or(other.legacy_node_repair),
            ignore_dra_requests: self.ignore_dra_requests.or(other.ignore_dra_requests),
        }
    }
}

/// A Pod that runs Karpenter.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Replica {
    /// The Pod's `namespace/name`.
    pub pod: Arc<str>,
    pub(crate) image: Arc<str>,
    pub(crate) options: Options,
    pub metrics_port: u16,
    /// The name of its ServiceAccount. A dump leaves it out.
    pub(crate) account: Option<Arc<str>>,
    /// The setting `VM_MEMORY_OVERHEAD_PERCENT`, which despite its name is a share of 1.
    pub(crate) memory_overhead: Option<f64>,
}
