//! Tries a plugin's settings, and checks what it registers against what the operator has granted.

use std::sync::Arc;

use mortise_engine::cluster::{FactSource, Field};
use mortise_engine::plan::{Plugin, Registration};
use serde_json::Value;

use crate::component::Compiled;
use crate::engine::Runtime;
use crate::error::{FileError, LoadError, RefusedSettings};
use crate::hooks::{Hooks, LoadedPlugin, WasmPolicy};
use crate::instance::Instance;
use crate::limits::Limits;
use crate::options::PluginOptions;
use crate::schema::SettingsSchema;
use crate::state::Description;

/// An instance that sees no cluster, on which settings are tried.
pub(crate) struct Trial {
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) instance: Instance,
    pub(crate) description: Description,
}

impl Runtime {
    pub fn load(
        &mut self,
        name: &str,
        bytes: &[u8],
        options: &PluginOptions,
    ) -> Result<Plugin, LoadError> {
        let mut trial = Trial::new(self, bytes, options.limits)?;
        let registration = trial.configure(&options.settings, &options.granted_facts)??;
        check_grants(&registration, options)?;
        let version = std::mem::take(&mut trial.description.version);
        let loaded = Arc::new(LoadedPlugin {
            compiled: trial.compiled,
            options: options.clone(),
            registration: registration.clone(),
            setup_log: trial.instance.usage().log,
        });
        let plugin = Plugin::of(name, registration, move |evaluation| {
            Box::new(WasmPolicy::new(loaded.clone(), evaluation))
        });
        Ok(Plugin { pools: options.pools.clone(), team: options.team.clone(), version, ..plugin })
    }
}

fn check_grants(registration: &Registration, options: &PluginOptions) -> Result<(), LoadError> {
    for name in &registration.facts {
        if !options.granted_facts.iter().any(|fact| fact.name == *name) {
            return Err(LoadError::FactNotGranted(name.clone()));
        }
    }
    let is_granted = |field: &Field| options.granted.iter().any(|grant| grant.covers(field));
    let missing: Vec<_> =
        registration.fields.iter().filter(|field| !is_granted(field)).cloned().collect();
    if missing.is_empty() { Ok(()) } else { Err(LoadError::NotGranted(missing)) }
}

impl Trial {
    pub(crate) fn new(
        runtime: &mut Runtime,
        bytes: &[u8],
        limits: Limits,
    ) -> Result<Self, FileError> {
        let compiled = runtime.compile(bytes)?;
        let mut instance = Instance::new(&compiled, limits.for_loading(), None)?;
        // A hook with the wrong signature should show now, and not in the first plan.
        Hooks::of(&compiled, &mut instance)?;
        Ok(Self { description: instance.describe()?, compiled, instance })
    }

    pub(crate) fn configure(
        &mut self,
        settings: &Value,
        facts: &[Arc<FactSource>],
    ) -> Result<Result<Registration, RefusedSettings>, FileError> {
        if let Some(schema) = &self.description.schema {
            let schema = SettingsSchema::compile(schema).map_err(FileError::Schema)?;
            if let Err(refusal) = schema.validate(settings) {
                return Ok(Err(refusal));
            }
        }
        let answer = self.instance.configure(settings, facts)?;
        if let Ok(registration) = &answer {
            self.compiled.check_hooks(registration)?;
        }
        Ok(answer)
    }
}
