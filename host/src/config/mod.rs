//! The operator's config: which plugins to load, extra budgets, and the safety limits.

mod budgets;
mod endpoint;
pub(crate) mod entry;
mod error;
mod facts;
mod karpenter;
mod loading;
mod plugins;
mod sharing;
mod source;
pub(crate) mod stand_in;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::ConfigError;
pub(crate) use facts::check_name as check_fact_name;
pub(crate) use loading::load_plugins;
pub(crate) use plugins::PluginConfig;
pub(crate) use source::Source;

use crate::cache::Cache;
use crate::cluster::{FactSource, Limit};
use crate::input::as_utf8;
use crate::karpenter::Stated;
use crate::rules::{Safety, Settings};
use entry::Entry;

/// Far above any real config, and low enough to refuse a dump that was passed in its place.
pub(crate) const MOST_BYTES: u64 = 4 << 20;

/// A config that has been read and checked, as far as that can be done without its plugins.
///
/// The default has no plugins and no budgets, which leaves Karpenter's own rules.
#[derive(Debug, Clone, Default)]
pub struct Config {
    plugins: Vec<PluginConfig>,
    pub(crate) settings: Settings,
    /// The reasons that budgets name, which are checked once the plugins have registered theirs.
    named_reasons: Vec<Entry>,
    /// So it may name reasons that none of its plugins proposes.
    has_lost_plugins: bool,
    /// A plugin that cannot be loaded gets a stand-in, and is no error.
    pub(crate) allows_stand_ins: bool,
    pub(crate) cache: Cache,
    pub(crate) catalog: Option<PathBuf>,
}

impl Config {
    /// Reads a YAML or JSON file. The paths of plugins are relative to its folder.
    ///
    /// # Errors
    /// If it cannot be read, or has an unknown key or a refused value.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        Self::parse(&path.display().to_string(), &read_text(path)?, path.parent().unwrap_or(path))
    }

    /// Reads a text, which errors call `name`. The paths of plugins are relative to `folder`.
    ///
    /// # Errors
    /// If it has an unknown key or a refused value.
    pub fn parse(name: &str, text: &str, folder: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let documents = Entry::documents(name, text)?;
        if let Some(second) = documents.get(1) {
            return Err(second.error("a second YAML document starts here, and only one is read"));
        }
        let root = &documents[0];
        let [version, plugins, facts, ..] = root.keys([
            "version",
            "plugins",
            "facts",
            "budgets",
            "safety",
            "karpenter",
            "nodeRepair",
            "catalog",
        ])?;
        let version = version.ok_or_else(|| root.error("a config starts with `version: 1`"))?;
        if version.text()? != "1" {
            return Err(version.refuse("is not a version that this mortise reads; it reads 1"));
        }

        let facts = facts::read_all(facts, folder.as_ref())?;
        let mut enabled = Vec::new();
        for entry in entry::items(plugins)? {
            enabled.push(PluginConfig::read(entry, folder.as_ref(), &facts, &enabled)?);
        }
        let catalog = root.get("catalog").map(Entry::text).transpose()?;
        let catalog = catalog.map(|path| folder.as_ref().join(path));
        Ok(Self { catalog, ..Self::of(root, facts, enabled)? })
    }

    /// Keeps compiled plugins, and those pulled from registries, in this folder. That saves
    /// compiling them each time, and lets `oci://` work offline. By default nothing is kept.
    #[must_use]
    pub fn with_cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Cache::new(Some(folder.into())), ..self }
    }

    /// Whether any plugin may read it.
    pub(crate) fn grants(&self, fact: &Arc<FactSource>) -> bool {
        self.plugins.iter().any(|plugin| plugin.options.granted_facts.contains(fact))
    }

    /// Those that are read when it is loaded.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let plugins = self.plugins.iter().filter_map(|plugin| plugin.source.file());
        plugins.chain(self.catalog.clone()).collect()
    }

    /// With that plugin alone and enforced, and where it comes from.
    pub(crate) fn with_only(&self, name: &str) -> Option<(Self, Source)> {
        let plugin = self.plugins.iter().find(|plugin| plugin.name == name)?;
        let plugins =
            vec![PluginConfig { mode: crate::plan::Mode::Enforce, weight: 1, ..plugin.clone() }];
        Some((Self { plugins, has_lost_plugins: true, ..self.clone() }, plugin.source.clone()))
    }

    /// Reads all but the facts and the plugins, from a map whose keys have been checked.
    pub(crate) fn of(
        root: &Entry,
        facts: Vec<Arc<FactSource>>,
        plugins: Vec<PluginConfig>,
    ) -> Result<Self, ConfigError> {
        let mut named_reasons = Vec::new();
        let budgets = entry::items(root.get("budgets"))?
            .iter()
            .map(|entry| budgets::read(entry, &mut named_reasons));
        let settings = Settings {
            budgets: budgets.collect::<Result<_, _>>()?,
            safety: root.get("safety").map_or(Ok(Safety::default()), read_safety)?,
            karpenter: Stated { flag: None, config: karpenter::read(root)? },
            facts,
            shareable_config: Some(sharing::without_urls(root)),
            ..Settings::default()
        };
        Ok(Self { plugins, settings, named_reasons, ..Self::default() })
    }
}

/// However it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String, ConfigError> {
    let fault = |cause: String| ConfigError::in_file(&path.display().to_string(), None, cause);
    let mut bytes = Vec::new();
    match std::fs::File::open(path)
        .and_then(|file| as_utf8(file)?.take(MOST_BYTES).read_to_end(&mut bytes))
    {
        Err(cause) => Err(fault(format!("cannot be read: {cause}"))),
        Ok(length) if length as u64 == MOST_BYTES => {
            Err(fault("is too large; is it a dump?".into()))
        }
        Ok(_) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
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
