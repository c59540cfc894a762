//! The JSON Schema of the config, with the settings of the bundled plugins.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::PluginCommands;
use crate::config::{ConfigSpec, schema_of};

/// Returns the config's schema, in which each bundled plugin has the schema of its own settings.
pub fn config_schema(commands: &PluginCommands) -> Result<Value> {
    let mut schema = schema_of::<ConfigSpec>();
    let bundled = serde_json::to_value(commands.list()?)?;
    let mut sources = Vec::new();
    let mut cases = Vec::new();
    for plugin in bundled["plugins"].as_array().into_iter().flatten() {
        let name = plugin["name"].as_str().unwrap_or_default();
        let source = format!("builtin:{name}");
        let reference = format!("#/$defs/{name}");
        let mut settings = embedded_at(&plugin["settingsSchema"], &reference)?;
        let mut case = json!({
            "if": {"required": ["use"], "properties": {"use": {"const": source}}},
            "then": {"properties": {"settings": {"$ref": reference}}},
        });
        if settings.contains_key("required") {
            case["then"]["required"] = json!(["settings"]);
        } else {
            // A plugin that needs no setting may have a blank `settings:`.
            settings.insert("type".into(), json!(["object", "null"]));
        }
        schema["$defs"][name] = settings.into();
        sources.push(source);
        cases.push(case);
    }
    let plugin = &mut schema["$defs"]["PluginSpec"];
    plugin["properties"]["use"]["anyOf"] =
        json!([{"enum": sources}, {"not": {"type": "string", "pattern": "^builtin:"}}]);
    plugin["allOf"] = cases.into();
    Ok(schema)
}

/// Returns a schema whose own references still work once it stands at `reference` in another.
fn embedded_at(schema: &Value, reference: &str) -> Result<Map<String, Value>> {
    let text = schema.to_string().replace("\"$ref\":\"#", &format!("\"$ref\":\"{reference}"));
    let mut embedded: Map<String, Value> = serde_json::from_str(&text)?;
    embedded.remove("$schema");
    Ok(embedded)
}
