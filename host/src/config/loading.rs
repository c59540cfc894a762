//! Loads the plugins that a config enables.

use std::sync::Arc;

use mortise_engine::cluster::Reason;
use mortise_engine::cluster::{FactSource, Text};
use mortise_engine::plan::Mode;
use mortise_engine::plan::Plugin;
use mortise_engine::rules::Settings;
use mortise_engine::text::sha256;
use mortise_sandbox::{LoadError, Runtime};
use serde_json::Value;

use super::facts::{FactError, find_fact};
use super::registrations::check_registrations;
use super::signers;
use super::{Allowed, Config, ConfigError, Location, PluginConfig, stand_in};

/// Why a plugin may not run with what its entry pins or grants.
#[derive(Debug, thiserror::Error)]
enum TrustError {
    #[error("the sha256 of {plugin} is {found}, and not the pinned {pinned}")]
    WrongDigest { plugin: String, found: String, pinned: String },
    #[error("it reads fields that are not granted; to trust it with them, add allowFields: {0:?}")]
    FieldsNotGranted(Vec<Text>),
    #[error(
        "it reads the fact {0:?}, which is not granted; to trust it with that, add {0} to its allowFacts"
    )]
    FactNotGranted(Text),
    #[error("{0}\na plugin reads only those that its allowFacts lists")]
    NoSuchFact(FactError),
    #[error("it registers a hook that its entry does not allow; to trust it with that, set allow: [{}]", .0.join(", "))]
    NotAllowed(Vec<&'static str>),
    #[error(
        "{0} is the digest of its manifest, and sha256 takes that of the .wasm; remove this key, and pin it with `use: {1}`"
    )]
    DigestOfManifest(String, String),
    #[error("a team's policy can only veto, and with these settings this plugin would do more")]
    BeyondTeam,
    #[error("a team's policy cannot read facts or extra fields")]
    ReadsBeyondTeam,
}

/// A plugin that is loaded, and what it was loaded from.
#[derive(Debug, Clone)]
pub(crate) struct LoadedPlugin {
    pub(crate) plugin: Plugin,
    /// For one from a registry, the reference that can never mean anything else.
    pub(crate) pinned: Option<String>,
}

/// Returns the config's plugins, followed by the `added` ones.
///
/// The runtime is started only if the config has a plugin.
pub(crate) fn load_plugins(
    config: &Config,
    added: Vec<Plugin>,
    runtime: &mut Option<Runtime>,
) -> Result<Vec<Plugin>, ConfigError> {
    let mut plugins = Vec::new();
    for entry in &config.plugins {
        plugins.push(config.load_entry(entry, runtime)?.plugin);
    }
    plugins.extend(added);
    check_registrations(config, &plugins)?;
    Ok(plugins)
}

impl Config {
    /// Loads every plugin now, and keeps it, so that this config and its copies never load it again.
    pub(crate) fn preload(&mut self, runtime: &mut Option<Runtime>) -> Result<(), ConfigError> {
        for plugin_index in 0..self.plugins.len() {
            self.plugins[plugin_index].loaded =
                Some(self.load_entry(&self.plugins[plugin_index], runtime)?);
        }
        Ok(())
    }

    pub(crate) fn load_entry(
        &self,
        entry: &PluginConfig,
        runtime: &mut Option<Runtime>,
    ) -> Result<LoadedPlugin, ConfigError> {
        if let Some(loaded) = &entry.loaded {
            return Ok(loaded.clone());
        }
        let runtime = match runtime {
            Some(runtime) => runtime,
            None => runtime.insert(Runtime::new(self.cache.clone()).map_err(ConfigError::nowhere)?),
        };
        match entry.load(self, runtime) {
            Err(error) if self.allows_stand_ins => {
                Ok(LoadedPlugin { plugin: stand_in::for_plugin(entry, &error), pinned: None })
            }
            loaded => loaded,
        }
    }

    /// Returns the settings to plan with. A shadowed plugin changes no verdict, so its budgets stay only where
    /// they limit nothing but reasons that no enforced plugin proposes.
    pub(crate) fn settings_for(&self, plugins: &[Plugin]) -> Settings {
        let mut settings = self.settings.clone();
        settings.shareable_config = settings.shareable_config.or_else(|| self.shareable());
        let in_mode = |mode: Mode| plugins.iter().filter(move |plugin| plugin.mode == mode);
        let is_only_shadowed = |reason: &Reason| {
            let proposes = |plugin: &Plugin| plugin.registration.proposes.contains(reason);
            in_mode(Mode::Shadow).any(proposes) && !in_mode(Mode::Enforce).any(proposes)
        };
        settings.budgets.retain(|entry| {
            in_mode(Mode::Shadow).all(|plugin| Some(&plugin.name) != entry.policy.as_ref())
                || entry
                    .budget
                    .reasons
                    .as_ref()
                    .is_some_and(|reasons| reasons.iter().all(is_only_shadowed))
        });
        settings
    }
}

impl PluginConfig {
    fn load(&self, config: &Config, runtime: &mut Runtime) -> Result<LoadedPlugin, ConfigError> {
        let fetched =
            self.source.fetch(&config.cache).map_err(|cause| self.error_at("/use", cause))?;
        signers::verify(&config.signers, &self.source, &fetched, &config.cache)
            .map_err(|cause| self.error_at("/use", cause))?;
        let reference = fetched.pinned();
        // A bundled plugin is part of the binary, so only a pin and a policy's status need its digest.
        let digest = if self.source.is_in_memory() && self.object.is_none() {
            None
        } else {
            Some(sha256(&fetched.bytes))
        };
        let mut warning = fetched.warning;
        if let Some(pinned) = &self.sha256 {
            let found = digest.clone().unwrap_or_else(|| sha256(&fetched.bytes));
            if let Some(reference) =
                reference.as_ref().filter(|reference| reference.ends_with(pinned))
            {
                return Err(self.error_at(
                    "/sha256",
                    TrustError::DigestOfManifest(pinned.clone(), reference.clone()),
                ));
            }
            if found != *pinned {
                let plugin = self.source.text.clone();
                let cause = TrustError::WrongDigest { plugin, found, pinned: pinned.clone() };
                return Err(self.error_at("/sha256", cause));
            }
            // The bytes are the pinned ones, so it does not matter where they came from.
            warning = None;
        }
        let plugin = runtime
            .load(&self.name, &fetched.bytes, &self.options)
            .map_err(|error| self.locate(error, &config.settings.facts))?;
        let goes_beyond_vetoes = || {
            Allowed::needed_beyond(&self.allow, &plugin.registration).is_some()
                || plugin.registration.troubles_after.is_some()
        };
        if plugin.team.is_some() && goes_beyond_vetoes() {
            return Err(self.error_at("/use", TrustError::BeyondTeam));
        }
        if let Some(hooks) = Allowed::needed_beyond(&self.allow, &plugin.registration) {
            return Err(self.error_at("/allow", TrustError::NotAllowed(hooks)));
        }
        let may_stop = self.allow.contains(&Allowed::Stop);
        let mut named_in_settings = Vec::new();
        collect_possible_keys(&self.options.settings, &mut named_in_settings);
        let plugin = Plugin {
            warning,
            digest,
            named_in_settings,
            max_hold: self.max_hold,
            may_stop,
            ..plugin
        };
        Ok(LoadedPlugin {
            plugin: plugin.mode(self.mode).on_error(self.on_error).weight(self.weight),
            pinned: reference,
        })
    }

    /// Points an error at the key of this entry that the operator has to change.
    fn locate(&self, error: LoadError, facts: &[Arc<FactSource>]) -> ConfigError {
        match error {
            LoadError::File(cause) => {
                self.error_at("/use", format_args!("cannot use {}: {cause}", self.source.text))
            }
            LoadError::Setting { pointer, message } => {
                self.error_at(&format!("/settings{pointer}"), message)
            }
            LoadError::NotGranted(_) | LoadError::FactNotGranted(_)
                if self.options.team.is_some() =>
            {
                self.error_at("/settings", TrustError::ReadsBeyondTeam)
            }
            LoadError::NotGranted(fields) => {
                let fields = fields.into_iter().map(|field| field.text).collect();
                self.error_at("/allowFields", TrustError::FieldsNotGranted(fields))
            }
            LoadError::FactNotGranted(fact) => {
                let location =
                    self.setting_that_reads(&fact).unwrap_or(self.location.at("allowFacts"));
                let cause = match find_fact(&fact, facts) {
                    Ok(_) => TrustError::FactNotGranted(fact),
                    Err(unknown) => TrustError::NoSuchFact(unknown),
                };
                location.error(format_args!("plugin {:?}: {cause}", self.name))
            }
        }
    }

    /// Guesses the setting: first one that has `facts.NAME`, as CEL does, and then any with the name.
    fn setting_that_reads(&self, fact: &str) -> Option<Location> {
        let settings = self.location.get("settings")?;
        let as_in_cel = format!("facts.{fact}");
        settings
            .find_text(|text| text.contains(&as_in_cel))
            .or_else(|| settings.find_text(|text| text.contains(fact)))
    }

    fn error_at(&self, pointer: &str, cause: impl std::fmt::Display) -> ConfigError {
        self.location.at_pointer(pointer).error(format_args!("plugin {:?}: {cause}", self.name))
    }
}

/// Collects all that may be the key of an annotation, so that a dump keeps those annotations.
///
/// That is each text and, as in a CEL rule, each part of one that is in quotes or follows `annotations.`.
fn collect_possible_keys(setting: &Value, keys: &mut Vec<String>) {
    match setting {
        Value::String(text) => {
            keys.extend(text.split(['"', '\'']).map(String::from));
            for rest in text.split("annotations.").skip(1) {
                let rest = rest.trim_start_matches('?');
                keys.push(rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect());
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_possible_keys(item, keys);
            }
        }
        Value::Object(members) => {
            for member in members.values() {
                collect_possible_keys(member, keys);
            }
        }
        _ => {}
    }
}
