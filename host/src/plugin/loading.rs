//! Tries a plugin's settings, and checks what it registers against what the operator has granted.

use std::sync::Arc;

use serde_json::Value;

use super::component::Compiled;
use super::engine::Runtime;
use super::error::LoadError;
use super::hooks::{Hooks, LoadedPlugin, WasmPolicy};
use super::instance::Instance;
use super::limits::Limits;
use super::options::PluginOptions;
use super::schema;
use super::state::Description;
use crate::cluster::{FactSource, Field};
use crate::plan::{Plugin, Registration};

/// An instance that sees no cluster, on which settings are tried.
pub(super) struct Trial {
    pub(super) compiled: Arc<Compiled>,
    pub(super) instance: Instance,
    pub(super) description: Description,
}

impl Runtime {
    pub(crate) fn load(
        &mut self,
        name: &str,
        bytes: &[u8],
        options: &PluginOptions,
    ) -> Result<Plugin, LoadError> {
        let mut trial = Trial::new(self, bytes, options.limits)?;
        let registration = trial.configure(&options.settings, &options.granted_facts)?;
        if let Some(name) = registration
            .facts
            .iter()
            .find(|name| options.granted_facts.iter().all(|fact| fact.name != **name))
        {
            return Err(LoadError::FactNotGranted(name.clone()));
        }
        let is_granted = |field: &&Field| options.granted.iter().any(|grant| grant.covers(field));
        let missing: Vec<_> =
            registration.fields.iter().filter(|field| !is_granted(field)).cloned().collect();
        if !missing.is_empty() {
            return Err(LoadError::NotGranted(missing));
        }
        let loaded = Arc::new(LoadedPlugin {
            compiled: trial.compiled,
            options: options.clone(),
            registration: registration.clone(),
            setup_log: trial.instance.usage().log,
        });
        let plugin = Plugin::of(name, registration, move |evaluation| {
            Box::new(WasmPolicy::new(loaded.clone(), evaluation))
        });
        Ok(Plugin { pools: options.pools.clone(), ..plugin })
    }
}

impl Trial {
    pub(super) fn new(
        runtime: &mut Runtime,
        bytes: &[u8],
        limits: Limits,
    ) -> Result<Self, LoadError> {
        let compiled = runtime.compile(bytes).map_err(LoadError::File)?;
        let mut instance = Instance::new(&compiled, limits.for_loading(), None)?;
        Hooks::of(&compiled, &mut instance).map_err(LoadError::File)?;
        Ok(Self { description: instance.describe()?, compiled, instance })
    }

    pub(super) fn configure(
        &mut self,
        settings: &Value,
        facts: &[Arc<FactSource>],
    ) -> Result<Registration, LoadError> {
        if let Some(schema) = &self.description.schema {
            schema::check(schema, settings)?;
        }
        let registration = self.instance.configure(settings, facts)??;
        self.compiled.check_hooks(&registration).map_err(LoadError::File)?;
        Ok(registration)
    }
}
