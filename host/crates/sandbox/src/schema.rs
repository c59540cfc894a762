//! Checks the operator's settings against a plugin's JSON Schema.

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use mortise_engine::spelling::unknown;
use serde_json::Value;

use crate::error::RefusedSettings;

const URL: &str = "mortise://plugin/settings";

/// The limit on the size of a schema with its references written out. Validation runs outside the
/// sandbox, and forty levels of two references each would take it years.
const MOST_STEPS: usize = 50_000;
const MOST_DEPTH: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("it is too large once its references are written out")]
    TooLarge,
    #[error("its references to {target:?} form a cycle")]
    Cycle { target: String },
    #[error("{target:?} is not a pointer into the schema itself")]
    ForeignReference { target: String },
    #[error("{keyword} is not supported")]
    UnsupportedKeyword { keyword: String },
    #[error("a nested $id is not supported")]
    NestedId,
    /// The cause is text, since boon's error cannot leave its thread.
    #[error("{cause}")]
    Compile { cause: String },
}

pub(crate) struct SettingsSchema<'a> {
    json: &'a Value,
    schemas: Schemas,
    root_index: SchemaIndex,
}

impl<'a> SettingsSchema<'a> {
    pub(crate) fn compile(json: &'a Value) -> Result<Self, SchemaError> {
        Expansion { root: json, steps_left: MOST_STEPS, path: Vec::new() }.visit(json, 0)?;
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default loader would follow a plugin's `$ref` into the host's files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler
            .add_resource(URL, json.clone())
            .map_err(|error| SchemaError::Compile { cause: error.to_string() })?;
        let root_index = compiler
            .compile(URL, &mut schemas)
            .map_err(|error| SchemaError::Compile { cause: format!("{error:#}") })?;
        Ok(Self { json, schemas, root_index })
    }

    pub(crate) fn validate(&self, settings: &Value) -> Result<(), RefusedSettings> {
        let Err(error) = self.schemas.validate(settings, self.root_index) else { return Ok(()) };
        let mut faults = Vec::new();
        collect_leaves(&error, &mut faults);
        // Of a setting's alternatives, the one that got furthest was meant. And a misspelt key
        // also leaves the right one missing, so it comes first.
        let fault = faults.into_iter().min_by_key(|fault| {
            let is_unknown_key = matches!(fault.kind, ErrorKind::AdditionalProperties { .. });
            (std::cmp::Reverse(fault.instance_location.tokens.len()), !is_unknown_key)
        });
        Err(explain(fault.unwrap_or(&error), self.json, settings))
    }
}

/// Walks a schema as if its references were written out. If the walk ends within its limits, so
/// does validation, since that follows no reference which the walk has not followed.
struct Expansion<'a> {
    root: &'a Value,
    steps_left: usize,
    /// The references that are being followed.
    path: Vec<&'a str>,
}

impl<'a> Expansion<'a> {
    fn visit(&mut self, value: &'a Value, depth: usize) -> Result<(), SchemaError> {
        if self.steps_left == 0 || depth >= MOST_DEPTH {
            return Err(SchemaError::TooLarge);
        }
        self.steps_left -= 1;
        for item in value.as_array().into_iter().flatten() {
            self.visit(item, depth + 1)?;
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            match (&**key, member.as_str()) {
                ("$ref", Some(target)) => self.follow(target, depth)?,
                // These keywords would change what a reference means.
                ("$dynamicRef" | "$recursiveRef", Some(_)) => {
                    return Err(SchemaError::UnsupportedKeyword { keyword: key.clone() });
                }
                ("$id", Some(_)) if !std::ptr::eq(value, self.root) => {
                    return Err(SchemaError::NestedId);
                }
                _ => self.visit(member, depth + 1)?,
            }
        }
        Ok(())
    }

    fn follow(&mut self, target: &'a str, depth: usize) -> Result<(), SchemaError> {
        // With a cycle the work could double with each level of the settings, which the plugin's
        // own example chooses.
        if self.path.contains(&target) {
            return Err(SchemaError::Cycle { target: target.into() });
        }
        // The validator would decode a `%`, and so could reach another value than this walk does.
        let pointer = target.strip_prefix('#').filter(|pointer| !pointer.contains('%'));
        let Some(referenced) = pointer.and_then(|pointer| self.root.pointer(pointer)) else {
            return Err(SchemaError::ForeignReference { target: target.into() });
        };
        self.path.push(target);
        self.visit(referenced, depth + 1)?;
        self.path.pop();
        Ok(())
    }
}

fn collect_leaves<'e, 's, 'v>(
    error: &'e ValidationError<'s, 'v>,
    leaves: &mut Vec<&'e ValidationError<'s, 'v>>,
) {
    if error.causes.is_empty() {
        leaves.push(error);
    }
    for cause in &error.causes {
        collect_leaves(cause, leaves);
    }
}

fn explain(fault: &ValidationError<'_, '_>, schema: &Value, settings: &Value) -> RefusedSettings {
    let mut pointer = fault.instance_location.to_string();
    let value = settings.pointer(&pointer).unwrap_or(&Value::Null);
    let message = match &fault.kind {
        ErrorKind::AdditionalProperties { got } => {
            let key = got.first().map_or("", |key| key);
            let holder =
                fault.schema_url.split_once('#').and_then(|(_, within)| schema.pointer(within));
            let known = holder.and_then(|holder| holder["properties"].as_object());
            pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
            unknown(
                "setting",
                key,
                &known.into_iter().flat_map(|known| known.keys()).collect::<Vec<_>>(),
            )
        }
        ErrorKind::Required { want } => {
            format!("the setting {:?} is missing", want.first().unwrap_or(&""))
        }
        ErrorKind::Enum { want } if value.is_string() => {
            let known: Vec<_> = want.iter().filter_map(Value::as_str).collect();
            unknown("value", value.as_str().unwrap_or_default(), &known)
        }
        ErrorKind::Type { want, .. } => {
            let wanted: Vec<_> =
                want.iter().map(|kind| kind.to_string()).filter(|name| name != "null").collect();
            let needs_quotes = wanted == ["string"] && (value.is_number() || value.is_boolean());
            let hint = if needs_quotes { "; put it in quotes" } else { "" };
            format!("{value} is not of the type {}{hint}", wanted.join(" or "))
        }
        other => format!("{value} is refused: {other}"),
    };
    RefusedSettings { pointer, message }
}
