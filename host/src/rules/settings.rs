//! What the config adds to Karpenter's rules.

use std::sync::Arc;

use crate::cluster::{Budget, FactSource, Limit, Text};
use crate::karpenter::Stated;
use crate::time::Duration;

/// The config's settings that the rules read. The default is Karpenter's own behaviour.
#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    pub(crate) budgets: Vec<ConfigBudget>,
    pub(crate) safety: Safety,
    pub(crate) karpenter: Stated,
    pub(crate) facts: Vec<Arc<FactSource>>,
    /// The config as others may see it. `None` where there is none.
    pub(crate) shareable_config: Option<Text>,
    pub(crate) unknown_plugins: Vec<UnknownPlugin>,
}

/// A plugin that the controller enforces, and that cannot be run here.
#[derive(Debug, Clone)]
pub(crate) struct UnknownPlugin {
    pub(crate) name: Text,
    pub(crate) pools: PoolSet,
    pub(crate) cause: String,
}

impl Settings {
    pub(crate) fn unknown_plugin_in(&self, pool: Option<&str>) -> Option<&UnknownPlugin> {
        self.unknown_plugins.iter().find(|plugin| plugin.pools.contains(pool))
    }
}

/// A budget of the config's, with the pools that it binds.
#[derive(Debug, Clone)]
pub(crate) struct ConfigBudget {
    pub(crate) budget: Budget,
    pub(crate) pools: PoolSet,
    pub(crate) scope: Scope,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Each pool has its own count.
    #[default]
    NodePool,
    /// The pools share one count.
    Cluster,
}

/// The NodePools that a budget or a plugin applies to.
#[derive(Debug, Clone, Default)]
pub(crate) enum PoolSet {
    #[default]
    All,
    Only(Vec<Text>),
}

impl PoolSet {
    pub(crate) fn contains(&self, pool: Option<&str>) -> bool {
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
pub(crate) struct Safety {
    pub(crate) min_node_age: Duration,
    pub(crate) max_per_day: Limit,
}

impl Default for Safety {
    fn default() -> Self {
        Self { min_node_age: Duration::hours(1), max_per_day: Limit::Percent(100) }
    }
}
