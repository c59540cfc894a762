//! The JSON Schema of a scenario.

use anyhow::Result;
use serde_json::Value;

use crate::authoring::assets::asset;

/// The keys that a scenario shares with a config are described once, in the config's schema.
pub fn scenario_schema() -> Result<Value> {
    let config: Value = serde_json::from_str(asset!("schemas/config.json"))?;
    let mut schema: Value = serde_json::from_str(asset!("schemas/scenario.json"))?;
    let plugin = &config["$defs"]["plugin"];
    for (owner, keys) in [(plugin, &super::OF_PLUGIN[..]), (&config, &super::OF_CONFIG[..])] {
        for key in keys {
            schema["properties"][key] = owner["properties"][key].clone();
        }
    }
    for name in ["budget", "pools", "limit", "amount", "duration"] {
        schema["$defs"][name] = config["$defs"][name].clone();
    }
    Ok(schema)
}
