//! The sandbox: turns a `.wasm` file and its settings into a [`Policy`](crate::Policy).

mod bindings;
pub(crate) mod bundled;
mod component;
mod engine;
mod imports;
mod instance;
mod limits;
mod log;
mod schema;
mod state;
mod wasi;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use component::MOST_FILE_BYTES;
pub(crate) use engine::Runtime;
pub(crate) use limits::Limits;

use crate::cluster::Field;
use crate::plan::{Failure, Plugin};
use component::Compiled;
use instance::{Blueprint, Instance, WasmPolicy};

/// Why a plugin cannot be enabled.
#[derive(Debug)]
pub(crate) enum LoadError {
    /// The file is at fault.
    File(String),
    /// The settings are, at this JSON pointer.
    Setting { pointer: String, message: String },
    /// It reads fields that the operator has not granted.
    NotGranted(Vec<Field>),
}

/// What the operator's config says of one plugin.
pub(crate) struct Terms<'a> {
    pub(crate) name: &'a str,
    pub(crate) settings: &'a Value,
    pub(crate) granted: &'a [Field],
    pub(crate) limits: Limits,
}

impl Runtime {
    /// Compiles a plugin, and tries its settings on an instance that sees no cluster.
    pub(crate) fn load(&self, bytes: &[u8], terms: &Terms<'_>) -> Result<Plugin, LoadError> {
        let compiled = Compiled::new(self, bytes).map_err(LoadError::File)?;
        let at_load =
            |failure| LoadError::File(format!("it failed while loading: {}", describe(failure)));
        let mut instance =
            Instance::new(&compiled, terms.limits.for_loading(), None).map_err(at_load)?;
        let description = instance.describe().map_err(at_load)?;
        if let Some(schema) = &description.schema {
            schema::check(schema, terms.settings)?;
        }

        let settings = terms.settings.to_string();
        let registration = instance.configure(&settings).map_err(at_load)??;
        compiled.check_hooks(&registration).map_err(LoadError::File)?;
        let is_granted = |field: &&Field| terms.granted.iter().any(|grant| grant.covers(field));
        let missing: Vec<_> =
            registration.fields.iter().filter(|field| !is_granted(field)).cloned().collect();
        if !missing.is_empty() {
            return Err(LoadError::NotGranted(missing));
        }

        let setup_log = instance.usage().log;
        let blueprint = Arc::new(Blueprint {
            compiled,
            settings,
            limits: terms.limits,
            registration,
            setup_log,
        });
        let registration = blueprint.registration.clone();
        Ok(Plugin::of(terms.name, registration, move || {
            Box::new(WasmPolicy::new(blueprint.clone()))
        }))
    }
}

fn describe(failure: Failure) -> String {
    match failure {
        Failure::Node(message) | Failure::Crash(message) => message,
        Failure::OutOfTime(limit) => {
            format!("it ran for more than {}", crate::time::format_duration(limit))
        }
    }
}
