//! Loads the plugins that a config enables, and checks them against each other.

use std::sync::Arc;

use super::plugins::find_fact;
use super::{Config, ConfigError, Entry, PluginConfig, stand_in};
use crate::cache::Cache;
use crate::cluster::{FactSource, Reason};
use crate::plan::Plugin;
use crate::plugin::{LoadError, Runtime};
use crate::spelling::unknown;
use crate::text::sha256;

/// The config's plugins, and then the `added` ones.
pub(crate) fn load_plugins(
    config: &Config,
    added: Vec<Plugin>,
    runtime: &mut Option<Runtime>,
) -> Result<Vec<Plugin>, ConfigError> {
    let mut plugins = Vec::new();
    for plugin in &config.plugins {
        let runtime = match runtime {
            Some(runtime) => runtime,
            None => runtime.insert(
                Runtime::new(config.cache.clone())
                    .map_err(|error| ConfigError::nowhere(error.to_string()))?,
            ),
        };
        plugins.push(match load(plugin, &config.settings.facts, runtime, &config.cache) {
            Err(error) if config.allows_stand_ins => stand_in::for_plugin(plugin, &error),
            loaded => loaded?,
        });
    }
    plugins.extend(added);
    check_registrations(config, &plugins)?;
    Ok(plugins)
}

fn load(
    config: &PluginConfig,
    facts: &[Arc<FactSource>],
    runtime: &mut Runtime,
    cache: &Cache,
) -> Result<Plugin, ConfigError> {
    let PluginConfig { entry, name, source, options, .. } = config;
    let fault = |pointer: &str, cause: String| {
        entry.nearest(pointer).error(format_args!("plugin {name:?}: {cause}"))
    };
    let fetched = source.fetch(cache).map_err(|cause| fault("/use", cause))?;
    let digest = (!source.is_in_memory()).then(|| sha256(&fetched.bytes));
    let source = &source.text;
    if let Some(pinned) = &config.sha256 {
        let found = digest.clone().unwrap_or_else(|| sha256(&fetched.bytes));
        if found != *pinned {
            return Err(fault(
                "/sha256",
                format!("the sha256 of {source} is {found}, and not the pinned {pinned}"),
            ));
        }
    }
    let plugin = runtime.load(name, &fetched.bytes, options).map_err(|error| match error {
        LoadError::File(cause) => fault("/use", format!("cannot use {source}: {cause}")),
        LoadError::Setting { pointer, message } => fault(&format!("/settings{pointer}"), message),
        LoadError::FactNotGranted(fact) => {
            let cause = match find_fact(&fact, facts) {
                Ok(_) => format!("it reads the fact {fact:?}, which is not granted; to trust it with that, add {fact} to its allowFacts"),
                Err(unknown) => format!("{unknown}\na plugin reads only those that its allowFacts lists"),
            };
            let mentioning = |text: String| entry.get("settings")?.find(&|each| each.contains(&text));
            let mention = mentioning(format!("facts.{fact}")).or_else(|| mentioning(fact.to_string()));
            mention.unwrap_or(entry.nearest("/allowFacts")).error(format_args!("plugin {name:?}: {cause}"))
        }
        LoadError::NotGranted(fields) => {
            let fields: Vec<&str> = fields.iter().map(|field| &*field.text).collect();
            let grant = format!("allowFields: {fields:?}");
            fault(
                "/allowFields",
                format!("it reads fields that are not granted; to trust it with them, add {grant}"),
            )
        }
    })?;
    // With its own pin, it does not matter where the bytes came from.
    let warning = fetched.warning.filter(|_| config.sha256.is_none());
    let named_in_settings = entry.get("settings").map(possible_keys).unwrap_or_default();
    Ok(Plugin { warning, digest, named_in_settings, max_hold: config.max_hold, ..plugin }
        .mode(config.mode)
        .on_error(config.on_error)
        .weight(config.weight))
}

/// Each text and, as in a CEL rule, each part of one that is in quotes or follows `annotations.`.
fn possible_keys(settings: &Entry) -> Vec<String> {
    let mut keys = Vec::new();
    for (_, text) in settings.texts() {
        keys.extend(text.split(['"', '\'']).map(String::from));
        for rest in text.split("annotations.").skip(1) {
            let name = rest
                .trim_start_matches('?')
                .chars()
                .take_while(|c| c.is_alphanumeric() || *c == '_');
            keys.push(name.collect());
        }
    }
    keys
}

/// A misspelt reason in a veto or a budget would hold nothing, in silence.
fn check_registrations(config: &Config, plugins: &[Plugin]) -> Result<(), ConfigError> {
    let proposed = plugins.iter().flat_map(|plugin| &plugin.registration.proposes);
    let built_in = [&Reason::BUDGETED[..], &[Reason::requested()]].concat();
    let mut known: Vec<&str> = built_in.iter().chain(proposed).map(Reason::name).collect();
    known.sort_unstable();
    known.dedup();
    let has_lost_plugins =
        config.has_lost_plugins || plugins.iter().any(|plugin| plugin.load_error.is_some());
    let check_bound = |reason: &Reason| {
        if *reason == Reason::Unhealthy {
            Err("\"Unhealthy\" is Karpenter's repair, which no plugin and no budget of the config can hold back".into())
        } else if !reason.is_steerable() {
            Err(format!("{:?} is forceful, so nothing can hold it back", reason.name()))
        } else if known.contains(&reason.name()) || has_lost_plugins {
            Ok(())
        } else {
            Err(unknown("reason", reason.name(), &known))
        }
    };

    for (place, plugin) in plugins.iter().enumerate() {
        let fault = |text: &str, cause: String| {
            let cause = format!("plugin {:?}: {cause}", plugin.name);
            match config.plugins.get(place) {
                Some(own) => {
                    own.entry.find(&|each| each == text).unwrap_or(&own.entry).error(cause)
                }
                None => ConfigError::nowhere(cause),
            }
        };
        if plugins[..place].iter().any(|earlier| earlier.name == plugin.name) {
            return Err(fault("", "an earlier plugin has the same name".into()));
        }
        if let Some(cause) = &plugin.registration.fault {
            return Err(fault("", cause.clone()));
        }
        for name in &plugin.registration.facts {
            find_fact(name, &config.settings.facts).map_err(|cause| fault(name, cause))?;
        }
        for reason in &plugin.registration.proposes {
            check_proposed(reason).map_err(|cause| fault(reason.name(), cause))?;
        }
        for reason in &plugin.registration.vetoes {
            check_bound(reason).map_err(|cause| fault(reason.name(), cause))?;
        }
    }
    config
        .named_reasons
        .iter()
        .try_for_each(|entry| entry.parsed(|name| check_bound(&Reason::named(name))))
}

fn check_proposed(reason: &Reason) -> Result<(), String> {
    let complaint = match reason {
        _ if reason.is_reserved() => "is one of Karpenter's own",
        _ if !reason.is_well_formed() => "is not up to 63 letters and digits from a capital on",
        _ => return Ok(()),
    };
    Err(format!("it registers the reason {:?}, which {complaint}", reason.name()))
}
