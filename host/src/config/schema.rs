//! Derives the JSON Schema of a config or of a scenario from its type.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(refuse_null))
        .with_transform(RecursiveTransform(unwrap_description))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// schemars lets every `Option` be null, but the decoder refuses a key with no value.
fn refuse_null(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if keywords.get("default") == Some(&Value::Null) {
        keywords.remove("default");
    }
    if let Some(Value::Array(choices)) = keywords.get("anyOf")
        && let [Value::Object(inner), null] = &choices[..]
        && *null == json!({"type": "null"})
    {
        let inner = inner.clone();
        keywords.remove("anyOf");
        keywords.extend(inner);
    }
}

/// A doc comment is wrapped to the width of the source, which means nothing in an editor's tooltip.
fn unwrap_description(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
