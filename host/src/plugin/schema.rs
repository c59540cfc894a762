//! Checks the operator's settings against a plugin's JSON Schema.

use boon::{Compiler, ErrorKind, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::error::LoadError;
use crate::spelling::unknown;

const URL: &str = "mortise://plugin/settings";

/// Of a schema with its references written out. Validation runs outside the sandbox, and forty
/// levels of two references each would take it years.
const MOST_STEPS: usize = 50_000;
const MOST_DEPTH: usize = 200;

pub(super) fn check(schema: &Value, settings: &Value) -> Result<(), LoadError> {
    let invalid =
        |cause: String| LoadError::File(format!("its settings schema is not valid: {cause}"));
    Expansion { root: schema, steps_left: MOST_STEPS, path: Vec::new() }
        .visit(schema, 0)
        .map_err(invalid)?;
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // The default loader would follow a plugin's `$ref` into the host's files.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(URL, schema.clone()).map_err(|error| invalid(error.to_string()))?;
    let compiled =
        compiler.compile(URL, &mut schemas).map_err(|error| invalid(format!("{error:#}")))?;
    schemas.validate(settings, compiled).map_err(|error| {
        let mut faults = Vec::new();
        collect_leaves(&error, &mut faults);
        // Of a setting's alternatives, the one that got furthest was meant. And a misspelt key
        // also leaves the right one missing, so it comes first.
        let fault = faults.into_iter().min_by_key(|fault| {
            let is_unknown_key = matches!(fault.kind, ErrorKind::AdditionalProperties { .. });
            (std::cmp::Reverse(fault.instance_location.tokens.len()), !is_unknown_key)
        });
        explain(fault.unwrap_or(&error), schema, settings)
    })
}

struct Expansion<'a> {
    root: &'a Value,
    steps_left: usize,
    /// The references that are being followed.
    path: Vec<&'a str>,
}

impl<'a> Expansion<'a> {
    fn visit(&mut self, value: &'a Value, depth: usize) -> Result<(), String> {
        let steps_left = self.steps_left.checked_sub(1).filter(|_| depth < MOST_DEPTH);
        self.steps_left =
            steps_left.ok_or("it is too large once its references are written out")?;
        for item in value.as_array().into_iter().flatten() {
            self.visit(item, depth + 1)?;
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            match (&**key, member.as_str()) {
                // The work would then double with each level of the settings, which the plugin's
                // own example chooses.
                ("$ref", Some(target)) if self.path.contains(&target) => {
                    return Err(format!("its references to {target:?} form a cycle"));
                }
                ("$ref", Some(target)) => {
                    let pointer = target.strip_prefix('#').filter(|pointer| !pointer.contains('%'));
                    let found = pointer.and_then(|pointer| self.root.pointer(pointer));
                    self.path.push(target);
                    self.visit(
                        found.ok_or_else(|| {
                            format!("{target:?} is not a pointer into the schema itself")
                        })?,
                        depth + 1,
                    )?;
                    self.path.pop();
                }
                // These would change what a reference means.
                ("$dynamicRef" | "$recursiveRef", Some(_)) => {
                    return Err(format!("{key} is not supported"));
                }
                ("$id", Some(_)) if !std::ptr::eq(value, self.root) => {
                    return Err("a nested $id is not supported".into());
                }
                _ => self.visit(member, depth + 1)?,
            }
        }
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
    error.causes.iter().for_each(|cause| collect_leaves(cause, leaves));
}

fn explain(fault: &ValidationError<'_, '_>, schema: &Value, settings: &Value) -> LoadError {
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
                want.iter().map(|each| each.to_string()).filter(|each| each != "null").collect();
            let needs_quotes = wanted == ["string"] && (value.is_number() || value.is_boolean());
            let hint = if needs_quotes { "; put it in quotes" } else { "" };
            format!("{value} is not of the type {}{hint}", wanted.join(" or "))
        }
        other => format!("{value} is refused: {other}"),
    };
    LoadError::Setting { pointer, message }
}
