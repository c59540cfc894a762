//! The operator's config: which plugins to load, extra budgets, and the safety limits.
//!
//! A config is read in three steps, and each can refuse it with a file and a line:
//!
//! 1. `document` parses the YAML, and `decode` makes a [`ConfigSpec`] of it.
//! 2. Each `…Spec` has a `check` method, which makes the types that the rules take. A plugin's entry,
//!    a budget and a fact can each be decoded and checked by itself.
//! 3. `loading` loads the plugins, and checks what only they can tell, such as their settings.

mod allow;
mod budgets;
mod decode;
mod document;
mod endpoint;
mod error;
mod excerpt;
mod facts;
mod invalid;
mod karpenter;
mod limits;
mod loading;
mod plugins;
mod pools;
mod registrations;
mod schema;
mod selector;
mod sharing;
mod source;
mod spec;
pub(crate) mod stand_in;
pub(crate) mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use allow::Allowed;
pub(crate) use budgets::BudgetSpec;
pub(crate) use document::{Location, MOST_BYTES, parse_documents, read_text};
pub use error::ConfigError;
pub(crate) use facts::{add_fact, parse_fact_name};
pub(crate) use invalid::{Invalid, Within};
pub(crate) use karpenter::KarpenterSpec;
pub(crate) use limits::LimitsSpec;
pub(crate) use loading::load_plugins;
pub(crate) use plugins::{OnErrorSpec, PluginConfig, PluginSpec};
pub(crate) use pools::NodePools;
pub(crate) use schema::schema_of;
pub(crate) use source::Source;
pub(crate) use spec::{ConfigSpec, SafetySpec};

use mortise_engine::cluster::{FactSource, Reason};
use mortise_engine::karpenter::Stated;
use mortise_engine::plan::Mode;
use mortise_engine::rules::Settings;
use mortise_sandbox::cache::Cache;
use plugins::NameError;

/// A config that has been read and checked, as far as that can be done without its plugins.
///
/// The default has no plugins and no budgets, which leaves Karpenter's own rules.
#[derive(Debug, Clone, Default)]
pub struct Config {
    plugins: Vec<PluginConfig>,
    pub(crate) settings: Settings,
    /// The reasons that budgets name, which are checked once the plugins have registered theirs.
    budget_reasons: Vec<BudgetReason>,
    /// Some plugins were left out, so the config may name reasons that none of the others proposes.
    has_lost_plugins: bool,
    /// A plugin that cannot be loaded gets a stand-in, and is no error.
    pub(crate) allows_stand_ins: bool,
    pub(crate) cache: Cache,
    pub(crate) catalog: Option<PathBuf>,
}

#[derive(Debug, Clone)]
struct BudgetReason {
    reason: Reason,
    location: Location,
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
        let documents = parse_documents(name, text)?;
        if let Some(second) = documents.get(1) {
            return Err(second.error("a second YAML document starts here, and only one is read"));
        }
        let root = &documents[0];
        Self::check(&root.decode()?, root, folder.as_ref()).map_err(|invalid| root.locate(invalid))
    }

    /// Keeps compiled plugins, and those pulled from registries, in this folder. That saves
    /// compiling them each time, and lets `oci://` work offline. By default nothing is kept.
    #[must_use]
    pub fn with_cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Cache::new(Some(folder.into())), ..self }
    }

    fn check(spec: &ConfigSpec, root: &Location, folder: &Path) -> Result<Self, Invalid> {
        spec.check_version()?;
        let mut facts = Vec::new();
        for (index, fact) in spec.facts.iter().enumerate() {
            let added = fact.check(folder).and_then(|fact| {
                add_fact(&mut facts, fact).map_err(|cause| Invalid::at("name", cause))
            });
            added.within(index).within("facts")?;
        }
        let mut plugins: Vec<PluginConfig> = Vec::new();
        for (index, plugin) in spec.plugins.iter().enumerate() {
            let plugin = plugin.check(folder, &facts).within(index).within("plugins")?;
            if plugins.iter().any(|earlier| earlier.name == plugin.name) {
                let duplicate = Invalid::at("name", NameError::Duplicate(plugin.name));
                return Err(duplicate.within(index).within("plugins"));
            }
            plugins.push(PluginConfig { location: root.at("plugins").at(index), ..plugin });
        }
        let catalog = spec.catalog.as_ref().map(|path| folder.join(&path.value));
        Ok(Self { catalog, ..Self::assemble(spec, root, facts, plugins)? })
    }

    /// Adds the budgets, the safety limits and Karpenter's settings of `spec`, which was written at
    /// `root`, to facts and plugins that are already checked.
    pub(crate) fn assemble(
        spec: &ConfigSpec,
        root: &Location,
        facts: Vec<Arc<FactSource>>,
        plugins: Vec<PluginConfig>,
    ) -> Result<Self, Invalid> {
        let mut budgets = Vec::new();
        let mut budget_reasons = Vec::new();
        for (budget_index, budget) in spec.budgets.iter().enumerate() {
            budgets.push(budget.check().within(budget_index).within("budgets")?);
            for (reason_index, name) in budget.reasons.iter().flatten().enumerate() {
                budget_reasons.push(BudgetReason {
                    reason: Reason::named(&name.value),
                    location: root.at("budgets").at(budget_index).at("reasons").at(reason_index),
                });
            }
        }
        let mut options = spec.karpenter.check().within("karpenter")?;
        if let Some(is_on) = spec.node_repair {
            karpenter::set_node_repair(&mut options, is_on).within("nodeRepair")?;
        }
        let settings = Settings {
            budgets,
            safety: spec.safety.to_safety(),
            karpenter: Stated {
                flag: None,
                config: options,
                user: spec.karpenter.user.as_ref().map(|user| user.value.as_str().into()),
            },
            facts,
            shareable_config: Some(sharing::without_urls(root.to_json())),
            ..Settings::default()
        };
        Ok(Self { plugins, settings, budget_reasons, ..Self::default() })
    }

    pub(crate) fn plugins(&self) -> &[PluginConfig] {
        &self.plugins
    }

    /// Returns whether any plugin may read the fact.
    pub(crate) fn grants(&self, fact: &Arc<FactSource>) -> bool {
        self.plugins.iter().any(|plugin| plugin.options.granted_facts.contains(fact))
    }

    /// Returns the files that loading this config reads: its plugins and its catalog.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let plugins = self.plugins.iter().filter_map(|plugin| plugin.source.file());
        plugins.chain(self.catalog.clone()).collect()
    }

    /// Returns this config with only that plugin, which is enforced and has the weight 1.
    pub(crate) fn with_only(&self, plugin: &PluginConfig) -> Self {
        let plugins = vec![PluginConfig { mode: Mode::Enforce, weight: 1, ..plugin.clone() }];
        Self { plugins, has_lost_plugins: true, ..self.clone() }
    }
}
