//! Loads the plugins that a config enables, and checks them against each other.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::plugins::{PluginConfig, Source};
use super::{Config, ConfigError};
use crate::cluster::{Class, Reason};
use crate::plan::Plugin;
use crate::plugin::{LoadError, MOST_FILE_BYTES, Runtime, Terms};
use crate::spelling::unknown;

/// The config's plugins, and then the `added` ones.
pub(crate) fn load_plugins(
    config: &Config,
    added: Vec<Plugin>,
) -> Result<Vec<Plugin>, ConfigError> {
    let mut plugins = Vec::new();
    if !config.plugins.is_empty() {
        let runtime = Runtime::new().map_err(ConfigError::nowhere)?;
        for plugin in &config.plugins {
            plugins.push(load(plugin, &runtime)?);
        }
    }
    plugins.extend(added);
    check_reasons(config, &plugins)?;
    Ok(plugins)
}

fn load(config: &PluginConfig, runtime: &Runtime) -> Result<Plugin, ConfigError> {
    let PluginConfig { entry, name, settings, granted, limits, .. } = config;
    let fault = |pointer: &str, cause: String| {
        entry.nearest(pointer).error(format_args!("plugin {name:?}: {cause}"))
    };
    let source = entry.nearest("/use").text()?;
    let bytes = match &config.source {
        Source::Bundled(bytes) => Cow::Borrowed(*bytes),
        Source::File(path) => Cow::Owned(read_file(path).map_err(|cause| fault("/use", cause))?),
    };
    if let Some(pinned) = &config.sha256 {
        let found = format!("{:x}", Sha256::digest(&bytes));
        if found != *pinned {
            return Err(fault(
                "/sha256",
                format!("the sha256 of {source} is {found}, and not the pinned {pinned}"),
            ));
        }
    }
    let plugin = runtime.load(&bytes, &Terms { name, settings, granted, limits: *limits }).map_err(|error| match error {
        LoadError::File(cause) => fault("/use", format!("cannot use {source}: {cause}")),
        LoadError::Setting { pointer, message } => fault(&format!("/settings{pointer}"), message),
        LoadError::NotGranted(fields) => {
            let fields: Vec<&str> = fields.iter().map(|field| &*field.text).collect();
            fault("/allowFields", format!("it reads fields that are not granted; if you trust it with them, add them: allowFields: {fields:?}"))
        }
    })?;
    Ok(Plugin { pools: config.pools.clone(), ..plugin }
        .mode(config.mode)
        .on_error(config.on_error)
        .weight(config.weight))
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length as u64 > MOST_FILE_BYTES => Err(format!(
            "{} is larger than a plugin may be ({} MiB)",
            path.display(),
            MOST_FILE_BYTES >> 20
        )),
        Ok(_) => Ok(bytes),
        Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
    }
}

/// A misspelt reason in a veto or a budget would hold nothing, in silence.
fn check_reasons(config: &Config, plugins: &[Plugin]) -> Result<(), ConfigError> {
    let proposed = plugins.iter().flat_map(|plugin| &plugin.registration.proposes);
    let karpenters = Reason::BUDGETED;
    let mut known: Vec<&str> = karpenters.iter().chain(proposed).map(Reason::name).collect();
    known.sort_unstable();
    known.dedup();
    let check_bound = |reason: &Reason| match reason.class() {
        Class::Forceful => {
            Err(format!("{:?} is forceful, so nothing can hold it back", reason.name()))
        }
        Class::Graceful if known.contains(&reason.name()) => Ok(()),
        Class::Graceful => Err(unknown("reason", reason.name(), &known)),
    };

    for (place, plugin) in plugins.iter().enumerate() {
        let fault = |text: &str, cause: String| {
            let cause = format!("plugin {:?}: {cause}", plugin.name);
            match config.plugins.get(place) {
                Some(own) => own.entry.find(text).unwrap_or(&own.entry).error(cause),
                None => ConfigError::nowhere(cause),
            }
        };
        if plugins[..place].iter().any(|earlier| earlier.name == plugin.name) {
            return Err(fault("", "an earlier plugin has the same name".into()));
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
