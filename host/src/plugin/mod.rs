//! The sandbox: turns a `.wasm` file and its settings into a [`Policy`](crate::Policy).

mod bindings;
pub(crate) mod bundled;
mod compiler;
mod component;
mod engine;
mod hooks;
mod imports;
#[cfg(feature = "cli")]
mod inspection;
mod instance;
mod limits;
mod log;
mod meter;
mod resources;
mod schema;
mod state;
mod wasi;

use std::sync::Arc;

use serde_json::Value;

pub use compiler::compile_plugins_apart;
pub(crate) use component::MOST_FILE_BYTES;
#[cfg(feature = "cli")]
pub(crate) use component::as_component;
pub(crate) use engine::{Runtime, on_plugin_thread};
#[cfg(feature = "cli")]
pub(crate) use inspection::Inspection;
pub(crate) use limits::Limits;

use crate::cluster::{FactSource, Field, Text};
use crate::plan::{Failure, Plugin, Registration};
use crate::rules::PoolSet;
use component::Compiled;
use hooks::{Blueprint, Hooks, WasmPolicy};
use instance::Instance;
use state::Description;

/// Why a plugin cannot be enabled.
#[derive(Debug)]
pub(crate) enum LoadError {
    /// The file is at fault.
    File(String),
    /// The settings are, at this JSON pointer.
    Setting {
        pointer: String,
        message: String,
    },
    /// It reads fields that the operator has not granted.
    NotGranted(Vec<Field>),
    FactNotGranted(Text),
}

/// What the operator's config says of one plugin.
#[derive(Debug, Clone)]
pub(crate) struct Terms {
    pub(crate) settings: Value,
    pub(crate) pools: PoolSet,
    pub(crate) granted: Vec<Field>,
    pub(crate) granted_facts: Vec<Arc<FactSource>>,
    pub(crate) limits: Limits,
}

/// An instance that sees no cluster, on which settings are tried.
struct Trial {
    compiled: Arc<Compiled>,
    instance: Instance,
    description: Description,
}

impl Runtime {
    pub(crate) fn load(
        &mut self,
        name: &str,
        bytes: &[u8],
        terms: &Terms,
    ) -> Result<Plugin, LoadError> {
        let mut trial = Trial::new(self, bytes, terms.limits)?;
        let registration = trial.configure(&terms.settings, &terms.granted_facts)?;
        if let Some(name) = registration
            .facts
            .iter()
            .find(|name| terms.granted_facts.iter().all(|fact| fact.name != **name))
        {
            return Err(LoadError::FactNotGranted(name.clone()));
        }
        let is_granted = |field: &&Field| terms.granted.iter().any(|grant| grant.covers(field));
        let missing: Vec<_> =
            registration.fields.iter().filter(|field| !is_granted(field)).cloned().collect();
        if !missing.is_empty() {
            return Err(LoadError::NotGranted(missing));
        }
        let blueprint = Arc::new(Blueprint {
            compiled: trial.compiled,
            terms: terms.clone(),
            registration: registration.clone(),
            setup_log: trial.instance.usage().log,
        });
        let plugin =
            Plugin::of(name, registration, move || Box::new(WasmPolicy::new(blueprint.clone())));
        Ok(Plugin { pools: terms.pools.clone(), ..plugin })
    }
}

impl Trial {
    fn new(runtime: &mut Runtime, bytes: &[u8], limits: Limits) -> Result<Self, LoadError> {
        let compiled = runtime.compile(bytes).map_err(LoadError::File)?;
        let mut instance = Instance::new(&compiled, limits.for_loading(), None)?;
        Hooks::of(&compiled, &mut instance).map_err(LoadError::File)?;
        Ok(Self { description: instance.describe()?, compiled, instance })
    }

    fn configure(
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

impl From<Failure> for LoadError {
    fn from(failure: Failure) -> Self {
        let cause = match failure {
            Failure::Node(message) | Failure::Crash(message) => message,
            Failure::OutOfTime(limit) => {
                format!("it ran for more than {}", crate::time::format_duration(limit))
            }
        };
        Self::File(format!("it failed while loading: {cause}"))
    }
}
