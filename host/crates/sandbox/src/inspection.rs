//! What can be learnt of a plugin without a cluster.

use mortise_engine::plan::Registration;
use serde_json::{Value, json};

use crate::engine::Runtime;
use crate::error::{FileError, RefusedSettings};
use crate::limits::Limits;
use crate::loading::Trial;
use crate::state::Description;

pub struct Inspection {
    pub description: Description,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    pub interface_version: String,
    /// The settings that the plugin was tried with.
    pub settings: Value,
    pub registration: Result<Registration, RefusedSettings>,
}

impl Runtime {
    /// What a plugin registers depends on its settings. With none given, it is tried with the first
    /// example in its schema.
    pub fn inspect(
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
