//! What the config says of Karpenter: `karpenter`, and the shorter `nodeRepair`.

use super::{ConfigError, Entry};
use crate::karpenter::{FeatureGate, Options, Version};
use crate::spelling::Suggestion;

pub(super) fn read(root: &Entry) -> Result<Options, ConfigError> {
    let mut options = Options::default();
    if let Some(karpenter) = root.get("karpenter") {
        let [version, gates, preferences, min_values, legacy, dra] = karpenter.keys([
            "version",
            "featureGates",
            "preferencePolicy",
            "minValuesPolicy",
            "legacyNodeRepair",
            "ignoreDRARequests",
        ])?;
        options.version = version.map(read_version).transpose()?;
        gates.into_iter().try_for_each(|gates| read_gates(gates, &mut options))?;
        let policies = [("Respect", false), ("Ignore", true)];
        options.ignores_preferences = preferences.map(|each| each.choice(&policies)).transpose()?;
        let policies = [("Strict", false), ("BestEffort", true)];
        options.relaxes_min_values = min_values.map(|each| each.choice(&policies)).transpose()?;
        options.legacy_node_repair = legacy.map(Entry::flag).transpose()?;
        options.ignore_dra_requests = dra.map(Entry::flag).transpose()?;
    }
    if let Some(entry) = root.get("nodeRepair") {
        let is_on = entry.flag()?;
        if options.gates[FeatureGate::NodeRepair as usize].replace(is_on) == Some(!is_on) {
            return Err(entry
                .error("karpenter.featureGates.NodeRepair says the opposite; keep one of them"));
        }
    }
    Ok(options)
}

fn read_version(entry: &Entry) -> Result<Version, ConfigError> {
    if entry.to_json().is_number() && entry.text()? == "1.1" {
        return Err(entry.error("YAML reads 1.1 and 1.10 as one number; put the version in quotes"));
    }
    entry.parsed(str::parse)
}

/// Karpenter's whole list may be pasted, so a gate that has no bearing on disruption is passed over.
fn read_gates(gates: &Entry, options: &mut Options) -> Result<(), ConfigError> {
    let known = FeatureGate::ALL.map(FeatureGate::name);
    for (name, entry) in gates.members()? {
        let is_on = entry.flag()?;
        // Its Helm chart spells them with a small first letter.
        match known.iter().position(|each| each.eq_ignore_ascii_case(name)) {
            Some(gate) => options.gates[gate] = Some(is_on),
            None => match known.iter().find(|each| strsim::osa_distance(each, name) <= 2) {
                Some(_) => {
                    let hint = Suggestion::near(name, &known);
                    return Err(entry.error(format!("unknown feature gate {name:?}{hint}")));
                }
                None => continue,
            },
        }
    }
    Ok(())
}
