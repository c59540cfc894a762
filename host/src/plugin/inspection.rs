//! What can be learnt of a plugin without a cluster.

use serde_json::{Value, json};

use super::engine::Runtime;
use super::error::{FileError, RefusedSettings};
use super::limits::Limits;
use super::loading::Trial;
use super::state::Description;
use crate::plan::Registration;

pub(crate) struct Inspection {
    pub(crate) description: Description,
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
    pub(crate) interface_version: String,
    /// The settings that the plugin was tried with.
    pub(crate) settings: Value,
    pub(crate) registration: Result<Registration, RefusedSettings>,
}

impl Runtime {
    /// What a plugin registers depends on its settings. With none given, it is tried with the first
    /// example in its schema.
    pub(crate) fn inspect(
        &mut self,
        bytes: &[u8],
        settings: Option<Value>,
    ) -> Result<Inspection, FileError> {
        let mut trial = Trial::new(self, bytes, Limits::default())?;
        let example = || trial.description.schema.as_ref()?["examples"].get(0).cloned();
        let settings = settings.or_else(example).unwrap_or(json!({}));
        let registration = trial.configure(&settings, &[])?;
        let names = trial.compiled.names.clone();
        Ok(Inspection {
            interface_version: names.interface_version().into(),
            description: trial.description,
            imports: names.imports,
            exports: names.exports,
            settings,
            registration,
        })
    }
}
