//! The JSON Schema of the config, with the settings of the bundled plugins.

use anyhow::Result;
use serde_json::{Value, json};

use super::PluginCommands;

/// Each bundled plugin has the schema of its own settings.
pub fn config_schema(commands: &PluginCommands) -> Result<Value> {
    let mut schema: Value = serde_json::from_str(include_str!("../../assets/schemas/config.json"))?;
    let bundled = serde_json::to_value(commands.list()?)?;
    let (mut sources, mut cases) = (Vec::new(), Vec::new());
    for plugin in bundled["plugins"].as_array().into_iter().flatten() {
        let name = plugin["name"].as_str().unwrap_or_default();
        let (source, place) = (format!("builtin:{name}"), format!("#/$defs/{name}"));
        let rebased = plugin["settingsSchema"]
            .to_string()
            .replace("\"$ref\":\"#", &format!("\"$ref\":\"{place}"));
        let mut settings: serde_json::Map<_, _> = serde_json::from_str(&rebased)?;
        settings.remove("$schema");
        let required = settings.contains_key("required").then_some("settings");
        if required.is_none() {
            settings.insert("type".into(), json!(["object", "null"]));
        }
        cases.push(json!({
            "if": {"required": ["use"], "properties": {"use": {"const": source}}},
            "then": {"required": required.as_slice(), "properties": {"settings": {"$ref": place}}},
        }));
        schema["$defs"][name] = settings.into();
        sources.push(source);
    }
    let plugin = &mut schema["$defs"]["plugin"];
    plugin["properties"]["use"]["anyOf"] =
        json!([{"enum": sources}, {"not": {"pattern": "^builtin:"}}]);
    plugin["allOf"] = cases.into();
    Ok(schema)
}
