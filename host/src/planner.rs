//! The library's front door.

use crate::cluster::Cluster;
use crate::config::{Config, ConfigError, load_plugins};
use crate::input::Input;
use crate::plan::{self, Plan, PlanError, Plugin};
use crate::plugin::{Runtime, on_plugin_thread};
use crate::rules::Settings;
use crate::time::Time;

/// A config with its plugins loaded, ready to plan any number of times and from any thread.
///
/// The default has no plugins, and follows Karpenter's own rules.
#[derive(Debug, Clone, Default)]
pub struct Planner {
    settings: Settings,
    plugins: Vec<Plugin>,
}

impl Planner {
    /// Compiles the config's plugins, and gives them their settings.
    ///
    /// # Errors
    /// If a plugin cannot be loaded or refuses its settings, or the config names a reason that
    /// nothing proposes.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Self::with_plugins(config, [])
    }

    /// As [`Self::new`], with policies in plain Rust after the config's. The config's budgets and
    /// vetoes may name their reasons.
    ///
    /// # Errors
    /// As for [`Self::new`].
    pub fn with_plugins(
        config: &Config,
        plugins: impl IntoIterator<Item = Plugin>,
    ) -> Result<Self, ConfigError> {
        Self::load(config, plugins.into_iter().collect(), &mut None)
    }

    /// The runtime is started if it is needed, and keeps what it compiles for the next call.
    pub(crate) fn load(
        config: &Config,
        added: Vec<Plugin>,
        runtime: &mut Option<Runtime>,
    ) -> Result<Self, ConfigError> {
        let plugins = on_plugin_thread(|| load_plugins(config, added, runtime))
            .map_err(|cause| ConfigError::nowhere(PlanError::NoThread(cause).to_string()))??;
        Ok(Self { settings: config.settings.clone(), plugins })
    }

    /// An empty input, which keeps the extra fields that these plugins read.
    pub fn input(&self) -> Input {
        let mut fields: Vec<_> =
            self.plugins.iter().flat_map(|plugin| plugin.registration.fields.clone()).collect();
        fields.sort();
        fields.dedup();
        Input::new(fields)
    }

    /// What may be disrupted at a time. The same cluster and time always give the same plan.
    ///
    /// A plugin that fails is no error: the plan tells of it, and [`Plan::is_degraded`] says so.
    ///
    /// # Errors
    /// If a plugin runs into its wall-clock limit, the year is out of range, or the cluster was
    /// read without a field that a plugin needs.
    pub fn plan(&self, cluster: &Cluster, at: Time) -> Result<Plan, PlanError> {
        on_plugin_thread(|| plan::plan(cluster, &self.settings, &self.plugins, at))
            .map_err(PlanError::NoThread)?
    }
}
