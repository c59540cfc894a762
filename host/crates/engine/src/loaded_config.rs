//! What a plan needs of a config, once its plugins and its catalog are loaded.

use std::sync::Arc;

use crate::cluster::{Catalog, Cluster, FactSource, Field};
use crate::plan::{self, Plan, PlanError, Plugin};
use crate::rules::Settings;
use crate::threads::on_plugin_threads;
use crate::time::Time;

/// The settings, plugins, facts and catalog of a config. The default follows Karpenter's own rules.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct LoadedConfig {
    pub settings: Settings,
    pub plugins: Vec<Plugin>,
    /// The config's facts that a plugin may read. No other fact is fetched.
    pub facts: Vec<Arc<FactSource>>,
    /// This catalog comes before one that the input has.
    pub catalog: Option<Arc<Catalog>>,
}

impl LoadedConfig {
    /// Has the plugins' answers kept from one plan to the next.
    pub fn keeping_answers(self) -> Self {
        Self { plugins: self.plugins.into_iter().map(Plugin::keeping_answers).collect(), ..self }
    }

    pub fn shareable_config(&self) -> &str {
        self.settings.shareable_config.as_deref().unwrap_or(r#"{"version":1}"#)
    }

    pub fn fields(&self) -> Vec<Field> {
        let mut fields: Vec<_> =
            self.plugins.iter().flat_map(|plugin| plugin.registration.fields.clone()).collect();
        fields.sort();
        fields.dedup();
        fields
    }

    pub fn starts_successors(&self) -> bool {
        self.plugins.iter().any(|plugin| plugin.registration.starts_successors)
    }

    pub fn plan(&self, cluster: &Cluster, at: Time) -> Result<Plan, PlanError> {
        on_plugin_threads(|| plan::plan(cluster, &self.settings, &self.plugins, at))
            .map_err(PlanError::NoThread)?
    }

    /// Returns a plan and its steering. While Karpenter is stalled, the plan shows that, and the
    /// steering is for when the stall is over.
    pub fn steer(
        &self,
        cluster: &Cluster,
        at: Time,
        options: &plan::SteeringOptions,
    ) -> Result<(Plan, plan::Steering), PlanError> {
        let (plan, steering) =
            on_plugin_threads(|| plan::steer(cluster, &self.settings, &self.plugins, at, options))
                .map_err(PlanError::NoThread)??;
        let mut plan =
            if steering.situation.stall().is_some() { self.plan(cluster, at)? } else { plan };
        // A failure in any pass holds nodes, so it is the plan's.
        for later in &steering.plugins {
            for own in plan.plugins.iter_mut().filter(|own| own.name == later.name) {
                own.failure = own.failure.take().or_else(|| later.failure.clone());
            }
        }
        Ok((plan, steering))
    }

    pub fn bound(&self) -> crate::cluster::Bound {
        plan::bound_by(&self.settings, &self.plugins)
    }

    /// Returns the disruptions that have begun against a policy, by the names of their nodes.
    pub fn breaches(
        &self,
        situation: &crate::rules::Situation,
    ) -> Result<foldhash::HashMap<crate::cluster::Text, crate::rules::Breach>, PlanError> {
        on_plugin_threads(|| plan::breaches(situation, &self.settings, &self.plugins))
            .map_err(PlanError::NoThread)?
    }
}
