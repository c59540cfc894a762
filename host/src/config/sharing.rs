//! Hands the controller's config to a command on someone else's machine.

use std::fmt::Display;

use mortise_engine::cluster::Text;
use mortise_engine::cluster::withhold_urls;
use mortise_engine::plan::Mode;
use mortise_engine::rules::UnknownPlugin;
use mortise_engine::text::to_json_line;
use serde_json::Map;
use serde_json::Value;

use super::source::SourceError;
use super::{Config, PluginConfig, Source};

/// Adds a config's top level to those so far. Lists are joined.
pub(super) fn join(all: &mut Map<String, Value>, config: Value) {
    let Value::Object(members) = config else { return };
    for (key, value) in members {
        match (all.get_mut(&key), value) {
            (Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            (Some(_), Value::Null) => {}
            (_, value) => drop(all.insert(key, value)),
        }
    }
}

impl Config {
    /// Returns the config and its policies as others may see them, or `None` if there is neither.
    pub(crate) fn shareable(&self) -> Option<Text> {
        let objects =
            Vec::from_iter(self.plugins.iter().filter_map(|plugin| plugin.object.as_ref()));
        if self.written.is_empty() && objects.is_empty() {
            return None;
        }
        let mut config = Value::from(self.written.clone());
        config["version"] = 1.into();
        withhold_urls(&mut config);
        for entry in config.get_mut("plugins").and_then(Value::as_array_mut).into_iter().flatten() {
            withhold_urls(entry);
        }
        let documents =
            [config].into_iter().chain(objects.iter().map(|object| object.shareable_manifest()));
        Some(
            Vec::from_iter(documents.map(|document| to_json_line(&document)))
                .join("\n---\n")
                .into(),
        )
    }

    /// Returns the indexes of the plugins that come from a file or a registry.
    pub(crate) fn plugins_from_outside(&self) -> Vec<usize> {
        (0..self.plugins.len())
            .filter(|&plugin_index| !self.plugins[plugin_index].source.is_in_memory())
            .collect()
    }

    /// Reads a plugin from its source again, which blocks.
    pub(crate) fn plugin_bytes(&self, plugin_index: usize) -> Result<Vec<u8>, SourceError> {
        let plugin = self.plugins.get(plugin_index).ok_or(SourceError::NoSuchPlugin)?;
        Ok(plugin.source.fetch(&self.cache)?.bytes.into_owned())
    }

    /// Gives each plugin its bytes, so that loading the config reads no file and asks no registry.
    ///
    /// `bytes_of` is called with each index of [`Self::plugins_from_outside`]. `facts` says whether
    /// the controller's facts are at hand. A plugin that lacks its bytes or its facts is left out.
    pub(crate) fn supply<BytesError: Display>(
        &mut self,
        mut bytes_of: impl FnMut(usize) -> Result<Vec<u8>, BytesError>,
        facts: Result<(), impl Display>,
    ) {
        // The controller has checked the signatures, and the reasons that the config names.
        self.signers.clear();
        self.has_lost_plugins = true;
        for (plugin_index, mut plugin) in std::mem::take(&mut self.plugins).into_iter().enumerate()
        {
            if let Err(cause) = &facts
                && !plugin.options.granted_facts.is_empty()
            {
                self.leave_out(plugin, format!("it reads facts, and {cause}"));
                continue;
            }
            if !plugin.source.is_in_memory() {
                match bytes_of(plugin_index) {
                    Ok(bytes) => plugin.source = Source::fixed(&plugin.source.text, bytes.into()),
                    Err(cause) => {
                        let cause = format!("it is {}, and {cause}", plugin.source.text);
                        self.leave_out(plugin, cause);
                        continue;
                    }
                }
            }
            self.plugins.push(plugin);
        }
    }

    fn leave_out(&mut self, plugin: PluginConfig, cause: String) {
        // A plugin in shadow mode changes no verdict, so its absence puts none in doubt.
        if plugin.mode != Mode::Shadow {
            let (name, pools) = (plugin.name.into(), plugin.options.pools);
            self.settings.unknown_plugins.push(UnknownPlugin { name, pools, cause });
        }
    }
}
