//! The operator's config: which plugins to load, extra budgets, and the safety limits.

mod budgets;
mod entry;
mod error;
mod loading;
mod plugins;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub use error::ConfigError;
pub(crate) use loading::load_plugins;

use crate::cluster::Limit;
use crate::input::as_utf8;
use crate::rules::{Safety, Settings};
use entry::Entry;
use plugins::PluginConfig;

/// Far above any real config, and low enough to refuse a dump that was passed in its place.
const MOST_BYTES: u64 = 4 << 20;

/// A config that has been read and checked, as far as that can be done without its plugins.
///
/// The default has no plugins and no budgets, which leaves Karpenter's own rules.
#[derive(Debug, Clone, Default)]
pub struct Config {
    plugins: Vec<PluginConfig>,
    pub(crate) settings: Settings,
    /// The reasons that budgets name, which are checked once the plugins have registered theirs.
    named_reasons: Vec<Entry>,
}

impl Config {
    /// Reads a YAML or JSON file. The paths of plugins are relative to its folder.
    ///
    /// # Errors
    /// If it cannot be read, or has an unknown key or a refused value.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| as_utf8(file)?.take(MOST_BYTES).read_to_end(&mut bytes));
        match read {
            Err(cause) => {
                Err(ConfigError::in_file(&name, None, format!("cannot be read: {cause}")))
            }
            Ok(length) if length as u64 == MOST_BYTES => {
                Err(ConfigError::in_file(&name, None, "is too large for a config; is it a dump?"))
            }
            Ok(_) => {
                Self::parse(&name, &String::from_utf8_lossy(&bytes), path.parent().unwrap_or(path))
            }
        }
    }

    /// Reads a text, which errors call `name`. The paths of plugins are relative to `folder`.
    ///
    /// # Errors
    /// If it has an unknown key or a refused value.
    pub fn parse(name: &str, text: &str, folder: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let root = Entry::parse(&Arc::from(name), text)?;
        let [version, plugins, budgets, safety, node_repair] =
            root.keys(["version", "plugins", "budgets", "safety", "nodeRepair"])?;
        let version = version.ok_or_else(|| root.error("a config starts with `version: 1`"))?;
        if version.text()? != "1" {
            return Err(version.refuse("is not a version that this mortise reads; it reads 1"));
        }

        let mut config = Self::default();
        for entry in entry::items(plugins)? {
            config.plugins.push(PluginConfig::read(entry, folder.as_ref(), &config.plugins)?);
        }
        for entry in entry::items(budgets)? {
            config.settings.budgets.push(budgets::read(entry, &mut config.named_reasons)?);
        }
        config.settings.safety = safety.map_or(Ok(Safety::default()), read_safety)?;
        config.settings.node_repair = node_repair.map_or(Ok(false), Entry::flag)?;
        Ok(config)
    }
}

fn read_safety(entry: &Entry) -> Result<Safety, ConfigError> {
    let [min_node_age, max_per_day] = entry.keys(["minNodeAge", "maxPerDay"])?;
    let default = Safety::default();
    Ok(Safety {
        min_node_age: min_node_age.map_or(Ok(default.min_node_age), Entry::duration)?,
        max_per_day: max_per_day
            .map_or(Ok(default.max_per_day), |each| each.parsed(Limit::parse))?,
    })
}
