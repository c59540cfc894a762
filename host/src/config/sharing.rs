//! The controller's config, on its way to someone else's machine.

use super::Entry;
use crate::cluster::Text;

/// A fact's URL may hold a key, and only the controller needs it.
pub(super) fn without_urls(root: &Entry) -> Text {
    let mut config = root.to_json();
    for fact in config.get_mut("facts").and_then(|facts| facts.as_array_mut()).into_iter().flatten()
    {
        for pointer in ["/prometheus/url", "/http/url"] {
            fact.pointer_mut(pointer)
                .into_iter()
                .for_each(|url| *url = "https://withheld.invalid".into());
        }
    }
    config.to_string().into()
}

impl super::Config {
    /// The places of the plugins that come from a file or a registry.
    pub(crate) fn plugins_from_outside(&self) -> Vec<usize> {
        (0..self.plugins.len())
            .filter(|place| !self.plugins[*place].source.is_in_memory())
            .collect()
    }

    /// Reads such a plugin again. It blocks.
    pub(crate) fn plugin_bytes(&self, place: usize) -> Result<Vec<u8>, String> {
        let plugin = self.plugins.get(place).ok_or("the config has no such plugin")?;
        Ok(plugin.source.fetch(&self.cache)?.bytes.into_owned())
    }

    /// Afterwards, loading it reads no file and asks no registry. `bytes` is for each of
    /// [`Self::plugins_from_outside`]. A plugin that lacks them, or a fact, becomes unknown.
    pub(crate) fn supply(
        &mut self,
        mut bytes: impl FnMut(usize) -> Result<Vec<u8>, String>,
        facts: Result<(), String>,
    ) {
        for (place, mut plugin) in std::mem::take(&mut self.plugins).into_iter().enumerate() {
            let mut supply = || {
                if !plugin.options.granted_facts.is_empty() {
                    facts.clone().map_err(|cause| format!("it reads facts, and {cause}"))?;
                }
                if !plugin.source.is_in_memory() {
                    let text = &plugin.source.text;
                    let bytes =
                        bytes(place).map_err(|cause| format!("it is {text}, and {cause}"))?;
                    plugin.source = super::Source::fixed(text, bytes.into());
                }
                Ok(())
            };
            match supply() {
                Ok(()) => self.plugins.push(plugin),
                Err(_) if plugin.mode == crate::plan::Mode::Shadow => self.has_lost_plugins = true,
                Err(cause) => {
                    let (name, pools) = (plugin.name.into(), plugin.options.pools);
                    self.settings.unknown_plugins.push(crate::rules::UnknownPlugin {
                        name,
                        pools,
                        cause,
                    });
                    self.has_lost_plugins = true;
                }
            }
        }
    }
}
