//! The JSON Schemas that `mortise schema` prints, derived from the types that write the JSON.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, RestrictFormats};
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::json;

const COMPATIBILITY: &str = "Later releases only add keys and values. Times are in RFC 3339, in UTC. \
    The wording of text that is for people may change.";

/// Derives the schema of the JSON that `T` writes.
pub fn of<T: JsonSchema>() -> Schema {
    let mut schema = SchemaSettings::draft2020_12()
        .for_serialize()
        // Strict validators refuse formats that are not in the standard, such as `uint32`.
        .with_transform(RestrictFormats::default())
        .with_transform(RecursiveTransform(join_lines_of_description))
        .into_generator()
        .into_root_schema_for::<T>();
    let description = match schema.get("description").and_then(Value::as_str) {
        Some(own) => format!("{own} {COMPATIBILITY}"),
        None => COMPATIBILITY.into(),
    };
    schema.insert("description".into(), description.into());
    schema
}

/// A description is a doc comment, whose line breaks mean nothing.
fn join_lines_of_description(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// Returns the schema of a [`Plan`](crate::plan::Plan).
pub fn plan() -> Schema {
    of::<json::plan::PlanDocument<'_>>()
}

/// Returns the schema of an [`Explanation`](crate::plan::Explanation).
pub fn explanation() -> Schema {
    of::<json::explanation::ExplanationDocument<'_>>()
}

/// Returns the schema of a [`PodsExplanation`](crate::plan::PodsExplanation).
pub fn pods_explanation() -> Schema {
    of::<json::pods::PodsDocument<'_>>()
}

/// Returns the schema of a [`Calendar`](crate::plan::Calendar).
pub fn calendar() -> Schema {
    of::<json::calendar::CalendarDocument<'_>>()
}

/// Returns the schema of a [`Cost`](crate::cost::Cost).
pub fn cost() -> Schema {
    of::<json::cost::CostDocument<'_>>()
}

/// Returns the schema of a [`SimulationReport`](super::SimulationReport).
pub fn simulation() -> Schema {
    of::<json::simulation::SimulationDocument<'_>>()
}

/// Returns the schema of a [`Lint`](crate::lint::Lint).
pub fn lint() -> Schema {
    of::<json::lint::LintDocument<'_>>()
}

/// Returns the schema of a [`Timeline`](crate::plan::Timeline).
pub fn timeline() -> Schema {
    of::<json::timeline::TimelineDocument<'_>>()
}

/// Returns the schema of [`Kubelets`](crate::plan::Kubelets).
pub fn kubelets() -> Schema {
    of::<json::kubelets::KubeletsDocument<'_>>()
}

/// Returns the schema of what `mortise catalog` writes.
pub fn catalog() -> Schema {
    of::<crate::input::CatalogDocument<'_>>()
}
