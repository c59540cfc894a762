//! What can be learnt of a plugin without a cluster.

use serde_json::{Value, json};

use super::engine::Runtime;
use super::error::LoadError;
use super::limits::Limits;
use super::loading::Trial;
use super::state::Description;
use crate::plan::Registration;

pub(crate) struct Inspection {
    pub(crate) description: Description,
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
    pub(crate) interface_version: String,
    /// Those that it was tried with.
    pub(crate) settings: Value,
    /// Or why it refused them.
    pub(crate) registration: Result<Registration, String>,
}

impl Runtime {
    /// What it registers depends on its settings. With none given, those are its schema's first
    /// example.
    pub(crate) fn inspect(
        &mut self,
        bytes: &[u8],
        settings: Option<Value>,
    ) -> Result<Inspection, String> {
        let mut trial = Trial::new(self, bytes, Limits::default()).map_err(describe)?;
        let example = || trial.description.schema.as_ref()?["examples"].get(0).cloned();
        let settings = settings.or_else(example).unwrap_or(json!({}));
        let registration = match trial.configure(&settings, &[]) {
            Err(LoadError::File(cause)) => return Err(cause),
            other => other.map_err(describe),
        };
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

fn describe(error: LoadError) -> String {
    match error {
        LoadError::File(cause) => cause,
        LoadError::Setting { pointer, message } if pointer.is_empty() => message,
        LoadError::Setting { pointer, message } => format!("{pointer}: {message}"),
        LoadError::NotGranted(_) | LoadError::FactNotGranted(_) => {
            "it reads what is not granted".into()
        }
    }
}
