//! The config as it is written.
//!
//! The doc comments of the `…Spec` types are read by users: they become the descriptions in
//! `mortise schema config`, and the tables of keys in `docs/config.md`.

use mortise_engine::cluster::Limit;
use mortise_engine::rules::Safety;
use mortise_engine::time::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budgets::BudgetSpec;
use super::facts::FactSpec;
use super::invalid::Invalid;
use super::karpenter::KarpenterSpec;
use super::plugins::PluginSpec;
use super::values::{MayBeBlank, Scalar};

/// The plugins, facts, budgets and limits that mortise adds to Karpenter's own rules.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "mortise config")]
pub(crate) struct ConfigSpec {
    /// The version of this format, which is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(required, extend("enum" = [1, "1"]))]
    pub(crate) version: Option<Scalar>,
    /// The plugins to load. They are asked in this order.
    #[serde(default)]
    pub(crate) plugins: MayBeBlank<Vec<PluginSpec>>,
    /// The sources of outside data that plugins can read.
    #[serde(default)]
    #[schemars(extend("maxItems" = super::facts::MOST_FACTS))]
    pub(crate) facts: MayBeBlank<Vec<FactSpec>>,
    /// Budgets that hold on top of each NodePool's own.
    #[serde(default)]
    pub(crate) budgets: MayBeBlank<Vec<BudgetSpec>>,
    /// Limits on the reasons of all plugins.
    #[serde(default)]
    pub(crate) safety: MayBeBlank<SafetySpec>,
    /// The version and the settings that Karpenter runs with.
    #[serde(default)]
    pub(crate) karpenter: KarpenterSpec,
    /// Short for `karpenter.featureGates.NodeRepair`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node_repair: Option<bool>,
    /// A file with instance types and prices, as `mortise catalog` makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) catalog: Option<Scalar>,
    /// Turns on teams' DisruptionPolicies, and bounds them. Without it they do nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) teams: Option<super::policy::TeamsSpec>,
    /// What the ClusterDisruptionPolicies in the cluster may do.
    #[serde(default)]
    pub(crate) cluster_policies: super::policy::ClusterPoliciesSpec,
    /// Who may sign plugins. With any, each plugin that is not bundled needs a signature of one of them.
    #[serde(default)]
    pub(crate) signatures: MayBeBlank<Vec<super::signers::SignerSpec>>,
}

#[derive(Debug, thiserror::Error)]
enum VersionError {
    #[error("a config starts with `version: 1`")]
    Missing,
    #[error("{0} is not a version that this mortise reads; it reads 1")]
    Unknown(serde_json::Value),
}

impl ConfigSpec {
    pub(super) fn check_version(&self) -> Result<(), Invalid> {
        match &self.version {
            None => Err(Invalid::new(VersionError::Missing)),
            Some(version) if version.value == "1" => Ok(()),
            Some(other) => {
                Err(Invalid::at("version", VersionError::Unknown(other.written().clone())))
            }
        }
    }
}

/// Limits on the reasons of all plugins, which no plugin can lift.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SafetySpec {
    /// A NodeClaim that is younger than this is not picked.
    min_node_age: Scalar<Duration>,
    /// How many of a pool's nodes may go in any 24 hours, for all plugin reasons together.
    /// Replacements do not add to the pool's size.
    max_per_day: Scalar<Limit>,
}

impl Default for SafetySpec {
    fn default() -> Self {
        let Safety { min_node_age, max_per_day } = Safety::default();
        Self { min_node_age: min_node_age.into(), max_per_day: max_per_day.into() }
    }
}

impl SafetySpec {
    pub(super) fn to_safety(&self) -> Safety {
        Safety { min_node_age: self.min_node_age.value, max_per_day: self.max_per_day.value }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{from_value, json, to_value};

    use super::*;
    use crate::config::Config;

    #[test]
    fn a_budget_is_decoded_and_checked_by_itself() {
        let budget: BudgetSpec = from_value(json!({"nodes": 5, "schedule": "@daily"})).unwrap();
        let error = budget.check(None, 0).unwrap_err();
        assert_eq!(error.to_string(), "schedule: \"@daily\" needs a duration beside it");
    }

    #[test]
    fn a_fact_is_decoded_and_checked_by_itself() {
        let fact = json!({"name": "a", "http": {"url": "http://127.0.0.1", "username": "me"}});
        let error = from_value::<FactSpec>(fact).unwrap().check(Path::new("")).unwrap_err();
        assert!(error.to_string().starts_with("http: basic auth needs both"), "{error}");
    }

    #[test]
    fn a_plugin_is_checked_against_the_facts_of_its_config() {
        let plugin = json!({"name": "a", "use": "builtin:cel", "allowFacts": ["alerts"]});
        let error =
            Config::parse("c.json", &json!({"version": 1, "plugins": [plugin]}).to_string(), "");
        let error = error.unwrap_err().to_string();
        assert!(error.contains("allowFacts[0]: there is no fact"), "{error}");
    }

    #[test]
    fn a_serialized_config_loads_again() {
        let written = json!({
            "version": 1,
            "plugins": [{"name": "a", "use": "builtin:cel", "nodePools": ["general"]}],
            "budgets": [{"nodes": 5}],
            "facts": [
                {"name": "a", "http": {"url": "http://127.0.0.1"}},
                {"name": "b", "kubernetes": {"apiVersion": "v1", "kind": "Pod", "selector": {"matchLabels": {"a": "b"}}}},
            ],
        });
        let serialized = to_value(from_value::<ConfigSpec>(written).unwrap()).unwrap();
        Config::parse("serialized", &serialized.to_string(), "").unwrap();
    }
}
