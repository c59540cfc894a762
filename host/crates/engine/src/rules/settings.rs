//! What the config adds to Karpenter's rules.

use std::sync::Arc;

use crate::cluster::{Budget, FactSource, Limit, Text};
use crate::karpenter::Stated;
use crate::time::Duration;

/// The config's settings that the rules read. The default is Karpenter's own behaviour.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Settings {
    pub budgets: Vec<ConfigBudget>,
    pub safety: Safety,
    pub karpenter: Stated,
    pub facts: Vec<Arc<FactSource>>,
    /// The config as others may see it. `None` where there is none.
    pub shareable_config: Option<Text>,
    pub unknown_plugins: Vec<UnknownPlugin>,
    /// Whether the config turns teams' policies on.
    pub has_teams: bool,
    /// The teams' policies that came with the config, and do nothing since it does not turn them on.
    pub idle_policies: Vec<Text>,
}

/// A plugin that the controller enforces, and that cannot be run here.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct UnknownPlugin {
    pub name: Text,
    pub pools: PoolSet,
    pub cause: String,
}

impl Settings {
    pub fn unknown_plugin_in(&self, pool: Option<&str>) -> Option<&UnknownPlugin> {
        self.unknown_plugins.iter().find(|plugin| plugin.pools.contains(pool))
    }
}

/// A budget of the config's, with the pools that it binds.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct ConfigBudget {
    pub budget: Budget,
    pub pools: PoolSet,
    pub scope: Scope,
    /// The plugin or the policy whose entry has it. `None` for one at the config's top level.
    pub policy: Option<Text>,
    /// Its index in the list in which it is written.
    pub index: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[doc(hidden)]
pub enum Scope {
    /// Each pool has its own count.
    #[default]
    NodePool,
    /// The pools share one count.
    Cluster,
}

/// The NodePools that a budget or a plugin applies to.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub enum PoolSet {
    #[default]
    All,
    Only(Vec<Text>),
}

impl PoolSet {
    pub fn contains(&self, pool: Option<&str>) -> bool {
        matches!(self, Self::All) || self.names().iter().any(|name| Some(&**name) == pool)
    }

    pub(crate) fn names(&self) -> &[Text] {
        match self {
            Self::All => &[],
            Self::Only(names) => names,
        }
    }
}

/// Brakes on plugin reasons. Budgets cap how many nodes go at once, so without these a plugin
/// could replace its own replacements for ever.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct Safety {
    pub min_node_age: Duration,
    pub max_per_day: Limit,
}

impl Default for Safety {
    fn default() -> Self {
        Self { min_node_age: Duration::hours(1), max_per_day: Limit::Percent(100) }
    }
}
