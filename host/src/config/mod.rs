//! The operator's config: which plugins to load, extra budgets, and the safety limits.
//!
//! A config is read in three steps, and each can refuse it with a file and a line:
//!
//! 1. `reading` finds the configs and the policies, `document` parses their YAML, and `decode` makes a [`ConfigSpec`] of it.
//! 2. Each `…Spec` has a `check` method, which makes the types that the rules take. A plugin's entry,
//!    a budget and a fact can each be decoded and checked by itself.
//! 3. `loading` loads the plugins, and checks what only they can tell, such as their settings.

mod allow;
mod budgets;
#[cfg(feature = "cli")]
mod crd;
mod decode;
mod document;
mod endpoint;
mod error;
mod excerpt;
mod facts;
mod invalid;
mod karpenter;
mod limits;
mod lint;
mod loading;
mod plugins;
pub(crate) mod policy;
mod pools;
mod reading;
mod registrations;
mod schema;
mod selector;
mod sharing;
pub(crate) mod signers;
mod source;
mod spec;
pub(crate) mod stand_in;
pub(crate) mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use allow::Allowed;
pub(crate) use budgets::BudgetSpec;
#[cfg(feature = "cli")]
pub(crate) use crd::policy_crds;
pub(crate) use document::{Location, MOST_BYTES, parse_documents, read_text};
pub use error::ConfigError;
pub(crate) use facts::{add_fact, parse_fact_name};
pub(crate) use invalid::{Invalid, Within};
pub(crate) use karpenter::KarpenterSpec;
pub(crate) use limits::LimitsSpec;
pub(crate) use lint::Linter;
pub(crate) use loading::{LoadedPlugin, load_plugins};
pub(crate) use plugins::{OnErrorSpec, PluginConfig, PluginSpec};
pub(crate) use pools::NodePools;
pub(crate) use reading::{Meant, documents_at};
pub(crate) use schema::schema_of;
pub(crate) use source::Source;
pub(crate) use spec::{ConfigSpec, SafetySpec};

use mortise_engine::cluster::{FactSource, PolicyKind};
use mortise_engine::plan::Mode;
use mortise_engine::rules::Settings;
use mortise_sandbox::cache::Cache;
use plugins::NameError;
use reading::Part;

/// Of several configs, only one may have the keys of each of these groups. Lists are joined.
const SET_ONCE: [&[&str]; 5] =
    [&["safety"], &["karpenter", "nodeRepair"], &["catalog"], &["teams"], &["clusterPolicies"]];

/// A config and the policies that come with it, checked as far as that can be done without their plugins.
///
/// The default has no plugins and no budgets, which leaves Karpenter's own rules.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// The configs' entries, then the cluster's policies and then the teams', each by name.
    plugins: Vec<PluginConfig>,
    pub(crate) settings: Settings,
    /// The budgets and the facts of the top level. `settings` also has those of the entries.
    budgets: budgets::Budgets,
    facts: Vec<Arc<FactSource>>,
    /// The top levels of all configs, joined.
    written: serde_json::Map<String, serde_json::Value>,
    teams: Option<policy::TeamsSpec>,
    cluster_policies: policy::ClusterPoliciesSpec,
    signers: Vec<signers::Signer>,
    /// Some plugins were left out, so the config may name reasons that none of the others proposes.
    has_lost_plugins: bool,
    /// A reason that is nearly a known one is then a slip, although a lost plugin could propose it.
    suspects_slips: bool,
    /// A plugin that cannot be loaded gets a stand-in, and is no error.
    pub(crate) allows_stand_ins: bool,
    pub(crate) cache: Cache,
    pub(crate) catalog: Option<PathBuf>,
}

impl Config {
    /// Reads a YAML or JSON file, or all those in a folder. They may hold configs and the manifests of
    /// policies. The paths of plugins are relative to the folder of their file.
    ///
    /// # Errors
    /// If it cannot be read, or has an unknown key or a refused value.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read_all([path])
    }

    /// As [`Self::read`], for several paths. Their lists are joined.
    ///
    /// # Errors
    /// As for [`Self::read`], or if two configs set the same key.
    pub fn read_all(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self, ConfigError> {
        let mut parts = Vec::new();
        for path in paths {
            let path = path.as_ref();
            parts.extend(reading::parts_of(&path.display().to_string(), documents_at(path)?)?);
        }
        Self::of_parts(parts)
    }

    /// Reads a text, which errors call `name`. The paths of plugins are relative to `folder`.
    ///
    /// # Errors
    /// If it has an unknown key or a refused value.
    pub fn parse(name: &str, text: &str, folder: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let documents =
            parse_documents(name, text)?.into_iter().map(|root| (root, folder.as_ref().to_owned()));
        Self::of_parts(reading::parts_of(name, documents.collect())?)
    }

    /// Keeps compiled plugins, and those pulled from registries, in this folder. That saves
    /// compiling them each time, and lets `oci://` work offline. By default nothing is kept.
    #[must_use]
    pub fn with_cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Cache::new(Some(folder.into())), ..self }
    }

    fn of_parts(parts: Vec<Part>) -> Result<Self, ConfigError> {
        let (configs, manifests): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| Meant::of(&part.root) == Meant::Config);
        let mut config = Self::of_configs(&configs, false)?;
        let mut policies = Vec::new();
        for part in &manifests {
            let object = policy::object_at(&part.root)?;
            policy::check_namespace(&object, &part.root)?;
            policies.push((object, part));
        }
        // This is the order in which a controller has them, however they are spread over files.
        policies.sort_by_cached_key(|(object, _)| (object.kind, object.plugin_name()));
        for (object, Part { root, folder }) in policies {
            if object.kind == PolicyKind::Team && config.teams.is_none() {
                config.settings.idle_policies.push(object.plugin_name().into());
            } else {
                config.add(config.check_policy(&object, root, folder)?)?;
            }
        }
        Ok(config)
    }

    /// Joins configs. Those that are `in_values` of the chart need no version, since Helm adds it.
    fn of_configs(parts: &[Part], in_values: bool) -> Result<Self, ConfigError> {
        for keys in SET_ONCE {
            let mut setting =
                parts.iter().filter_map(|part| keys.iter().find_map(|key| part.root.get(*key)));
            if let (Some(first), Some(second)) = (setting.next(), setting.next()) {
                return Err(second.error(format_args!("{first} sets this too; keep one of them")));
            }
        }
        let (mut config, mut specs) = (Self::default(), Vec::new());
        for Part { root, folder } in parts {
            let spec: ConfigSpec = root.decode()?;
            let has_version =
                if in_values && spec.version.is_none() { Ok(()) } else { spec.check_version() };
            has_version
                .and_then(|()| config.add_top_level(&spec, root, folder))
                .map_err(|invalid| root.locate(invalid))?;
            specs.push(spec);
        }
        for (spec, Part { root, folder }) in specs.iter().zip(parts) {
            for (index, plugin) in spec.plugins.iter().enumerate() {
                config.add(plugin.check(
                    &root.at("plugins").at(index),
                    folder,
                    &config.facts,
                )?)?;
            }
        }
        Ok(config)
    }

    /// Returns the config of a scenario, which has one plugin and the facts that are given.
    pub(crate) fn of_scenario(
        spec: &ConfigSpec,
        root: &Location,
        facts: Vec<Arc<FactSource>>,
        plugin: PluginConfig,
    ) -> Result<Self, Invalid> {
        let mut config = Self { facts, plugins: vec![plugin], ..Self::default() };
        config.add_top_level(spec, root, Path::new(""))?;
        Ok(config)
    }

    /// Adds all but the plugins of the config that is written at `root`. No entry may have been added yet.
    fn add_top_level(
        &mut self,
        spec: &ConfigSpec,
        root: &Location,
        folder: &Path,
    ) -> Result<(), Invalid> {
        facts::add_facts(&mut self.facts, &spec.facts, folder)?;
        self.budgets.add(&spec.budgets, root, None)?;
        for (index, signer) in spec.signatures.iter().enumerate() {
            self.signers.push(signer.check(folder).within(index).within("signatures")?);
        }
        let has = |key| root.get(key).is_some();
        let settings = &mut self.settings;
        if has("karpenter") || has("nodeRepair") {
            settings.karpenter.config = spec.karpenter.check().within("karpenter")?;
            settings.karpenter.user =
                spec.karpenter.user.as_ref().map(|user| user.value.as_str().into());
        }
        if let Some(is_on) = spec.node_repair {
            karpenter::set_node_repair(&mut settings.karpenter.config, is_on)
                .within("nodeRepair")?;
        }
        if has("safety") {
            settings.safety = spec.safety.to_safety();
        }
        if has("clusterPolicies") {
            self.cluster_policies = spec.cluster_policies.clone();
        }
        self.teams = spec.teams.clone().or(self.teams.take());
        self.catalog =
            spec.catalog.as_ref().map(|path| folder.join(&path.value)).or(self.catalog.take());
        settings.has_teams = self.teams.is_some();
        settings.facts.clone_from(&self.facts);
        settings.budgets.clone_from(&self.budgets.all);
        sharing::join(&mut self.written, root.to_json());
        Ok(())
    }

    /// Adds a plugin's entry or a policy, with its budgets and its facts. After an error nothing has changed.
    pub(crate) fn add(&mut self, plugin: PluginConfig) -> Result<(), ConfigError> {
        if self.plugins.iter().any(|earlier| earlier.name == plugin.name) {
            return Err(plugin.location.at("name").error(NameError::Duplicate(plugin.name)));
        }
        if let Some(team) = &plugin.options.team
            && self
                .plugins
                .iter()
                .filter(|earlier| earlier.options.team.as_ref() == Some(team))
                .count()
                >= policy::MOST_OF_TEAM
        {
            return Err(plugin.location.error(format_args!(
                "a namespace can have no more than {} policies",
                policy::MOST_OF_TEAM
            )));
        }
        // Facts are known by their names, also in dumps. So two entries share a fact or a name is taken.
        let mut facts = self.settings.facts.clone();
        for (index, fact) in
            plugin.facts.iter().enumerate().filter(|(_, fact)| !self.settings.facts.contains(fact))
        {
            add_fact(&mut facts, FactSource::clone(fact))
                .map_err(|cause| plugin.location.at("facts").at(index).at("name").error(cause))?;
        }
        self.settings.facts = facts;
        self.settings.budgets.extend(plugin.budgets.all.iter().cloned());
        self.plugins.push(plugin);
        Ok(())
    }

    pub(crate) fn plugins(&self) -> &[PluginConfig] {
        &self.plugins
    }

    /// Returns the top levels of all configs, joined.
    pub(crate) fn written(&self) -> serde_json::Value {
        self.written.clone().into()
    }

    /// Returns whether any plugin may read the fact.
    pub(crate) fn grants(&self, fact: &Arc<FactSource>) -> bool {
        self.plugins.iter().any(|plugin| plugin.options.granted_facts.contains(fact))
    }

    /// Returns the files that loading this config reads: its plugins, its keys and its catalog.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let plugins = self.plugins.iter().filter_map(|plugin| plugin.source.file());
        let of_signers = self.signers.iter().flat_map(signers::Signer::files);
        plugins.chain(of_signers).chain(self.catalog.clone()).collect()
    }

    /// Returns this config with only that plugin, which is enforced and has the weight 1.
    pub(crate) fn with_only(&self, plugin: &PluginConfig) -> Self {
        let mut config = Self { has_lost_plugins: true, ..self.clone() };
        config.plugins = vec![PluginConfig { mode: Mode::Enforce, weight: 1, ..plugin.clone() }];
        config
            .settings
            .budgets
            .retain(|budget| budget.policy.as_deref().is_none_or(|name| name == plugin.name));
        config
    }
}
