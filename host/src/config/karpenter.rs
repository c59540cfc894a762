//! What the config says of Karpenter: `karpenter`, and the shorter `nodeRepair`.

use std::fmt::Display;

use mortise_engine::karpenter::{FeatureGate, Options, Version};
use mortise_engine::spelling::Suggestion;
use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, Within};
use super::values::{FromText, OrderedMap, Scalar};

/// What Karpenter runs with. Each key overrides what its Pod shows.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct KarpenterSpec {
    /// Karpenter's release. Put it in quotes, since YAML reads 1.10 as 1.1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "1.14"))]
    version: Option<Scalar<Version>>,
    /// Gates that override the release's defaults. mortise reads `NodeRepair`, `StaticCapacity`,
    /// `SpotToSpotConsolidation`, `NodeOverlay`, `ReservedCapacity`, `TerminateFirstDrift`,
    /// `TerminateFirstRepair`, `PodDeletionCostManagement` and `RebootForRepair`. With neither a Pod
    /// nor this key, a pool with `replicas` implies `StaticCapacity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    feature_gates: Option<OrderedMap<bool>>,
    /// With `Ignore`, Karpenter passes over pods' soft scheduling constraints.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Respect"))]
    preference_policy: Option<PreferencePolicy>,
    /// With `BestEffort`, Karpenter relaxes a `minValues` that it cannot meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Strict"))]
    min_values_policy: Option<MinValuesPolicy>,
    /// With `true`, repair stays forceful from Karpenter 1.15 on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = false))]
    legacy_node_repair: Option<bool>,
    /// Set it to `false` if Karpenter schedules pods that have resource claims.
    #[serde(rename = "ignoreDRARequests", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = true))]
    ignore_dra_requests: Option<bool>,
    /// The user whose evictions the guard refuses. The default is the account of Karpenter's Pod, or else
    /// `system:serviceaccount:kube-system:karpenter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) user: Option<Scalar>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
enum PreferencePolicy {
    Respect,
    Ignore,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
enum MinValuesPolicy {
    Strict,
    BestEffort,
}

#[derive(Debug, thiserror::Error)]
enum KarpenterError {
    #[error("YAML reads 1.1 and 1.10 as one number; put the version in quotes")]
    AmbiguousVersion,
    #[error("unknown feature gate {name:?}{suggestion}")]
    MisspeltGate { name: String, suggestion: Suggestion },
    #[error("karpenter.featureGates.NodeRepair says the opposite; keep one of them")]
    NodeRepairDiffers,
    #[error("a user's name cannot be empty")]
    EmptyUser,
}

impl KarpenterSpec {
    pub(crate) fn check(&self) -> Result<Options, Invalid> {
        if self.version.as_ref().is_some_and(|version| *version.written() == 1.1) {
            return Err(Invalid::at("version", KarpenterError::AmbiguousVersion));
        }
        if self.user.as_ref().is_some_and(|user| user.value.is_empty()) {
            return Err(Invalid::at("user", KarpenterError::EmptyUser));
        }
        let mut options = Options {
            version: self.version.as_ref().map(|version| version.value),
            ignores_preferences: self
                .preference_policy
                .map(|policy| policy == PreferencePolicy::Ignore),
            relaxes_min_values: self
                .min_values_policy
                .map(|policy| policy == MinValuesPolicy::BestEffort),
            legacy_node_repair: self.legacy_node_repair,
            ignore_dra_requests: self.ignore_dra_requests,
            ..Options::default()
        };
        for (name, is_on) in self.feature_gates.iter().flat_map(OrderedMap::iter) {
            if let Some(gate) = find_gate(name).within("featureGates")? {
                options.gates[gate as usize] = Some(*is_on);
            }
        }
        Ok(options)
    }
}

/// Applies the top-level key `nodeRepair`.
pub(super) fn set_node_repair(options: &mut Options, is_on: bool) -> Result<(), Invalid> {
    if options.gate(FeatureGate::NodeRepair) == Some(!is_on) {
        return Err(Invalid::new(KarpenterError::NodeRepairDiffers));
    }
    options.gates[FeatureGate::NodeRepair as usize] = Some(is_on);
    Ok(())
}

/// Returns `None` for a gate that has no bearing on disruption, so that Karpenter's whole list can be
/// pasted. A name that is close to that of a known gate is taken for a slip.
fn find_gate(name: &str) -> Result<Option<FeatureGate>, Invalid> {
    // Karpenter's Helm chart spells the gates with a small first letter.
    let gate = FeatureGate::ALL.into_iter().find(|gate| gate.name().eq_ignore_ascii_case(name));
    let known = FeatureGate::ALL.map(FeatureGate::name);
    if gate.is_none() && known.iter().any(|known| strsim::osa_distance(known, name) <= 2) {
        let suggestion = Suggestion::near(name, &known);
        return Err(Invalid::at(
            name,
            KarpenterError::MisspeltGate { name: name.into(), suggestion },
        ));
    }
    Ok(gate)
}

impl FromText for Version {
    const NAME: &'static str = "KarpenterVersion";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        text.parse::<Self>()
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number"], "examples": ["1.8", "1.8.2"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_reaches_its_option() {
        let keys = "{featureGates: {nodeOverlay: true}, preferencePolicy: Ignore, \
            minValuesPolicy: BestEffort, legacyNodeRepair: true, ignoreDRARequests: false}";
        let spec: KarpenterSpec = serde_saphyr::from_str(keys).unwrap();
        let mut expected = Options {
            ignores_preferences: Some(true),
            relaxes_min_values: Some(true),
            legacy_node_repair: Some(true),
            ignore_dra_requests: Some(false),
            ..Options::default()
        };
        expected.gates[FeatureGate::NodeOverlay as usize] = Some(true);
        assert_eq!(spec.check().ok(), Some(expected));
    }
}
