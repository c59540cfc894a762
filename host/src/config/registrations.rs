//! Checks the reasons and the facts that the loaded plugins register, against each other and the config.
//!
//! Without this check, a veto or a budget with a misspelt reason would silently hold nothing.

use std::fmt::Display;

use mortise_engine::cluster::Reason;
use mortise_engine::plan::Plugin;
use mortise_engine::spelling::unknown;

use super::facts::find_fact;
use super::{Config, ConfigError, Location};

#[derive(Debug, thiserror::Error)]
enum ReasonError {
    #[error("it registers the reason {:?}, which is one of Karpenter's own", .0.name())]
    Reserved(Reason),
    #[error(
        "it registers the reason {:?}, which is not up to 63 letters and digits from a capital on",
        .0.name()
    )]
    Malformed(Reason),
    #[error(
        "\"Unhealthy\" is Karpenter's repair, which no plugin and no budget of the config can hold back"
    )]
    Repair,
    #[error("{:?} is forceful, so nothing can hold it back", .0.name())]
    Forceful(Reason),
    #[error("{}", unknown("reason", .reason.name(), .known))]
    Unknown { reason: Reason, known: Vec<String> },
}

/// `plugins` starts with those of the config, in its order. Any others were added in Rust.
pub(super) fn check_registrations(config: &Config, plugins: &[Plugin]) -> Result<(), ConfigError> {
    let known = KnownReasons::new(config, plugins);
    let nowhere = Location::default();
    for (plugin_index, plugin) in plugins.iter().enumerate() {
        let entry = config.plugins.get(plugin_index).map_or(&nowhere, |own| &own.location);
        let error = |location: &Location, cause: &dyn Display| {
            location.error(format_args!("plugin {:?}: {cause}", plugin.name))
        };
        // A reason or a fact usually comes from a setting, whose line helps more than the entry's.
        let error_about = |name: &str, cause: &dyn Display| {
            error(entry.find_text(|text| text == name).as_ref().unwrap_or(entry), cause)
        };

        if plugins[..plugin_index].iter().any(|earlier| earlier.name == plugin.name) {
            return Err(error(entry, &"an earlier plugin has the same name"));
        }
        if let Some(cause) = &plugin.registration.fault {
            return Err(error(entry, cause));
        }
        for name in &plugin.registration.facts {
            find_fact(name, &config.settings.facts).map_err(|cause| error_about(name, &cause))?;
        }
        for reason in &plugin.registration.proposes {
            check_proposed(reason).map_err(|cause| error_about(reason.name(), &cause))?;
        }
        for reason in plugin.registration.vetoes.iter().chain(&plugin.registration.prepares) {
            known.check_held(reason).map_err(|cause| error_about(reason.name(), &cause))?;
        }
    }
    for named in &config.budget_reasons {
        known.check_held(&named.reason).map_err(|cause| named.location.error(cause))?;
    }
    Ok(())
}

fn check_proposed(reason: &Reason) -> Result<(), ReasonError> {
    if reason.is_reserved() {
        Err(ReasonError::Reserved(reason.clone()))
    } else if !reason.is_well_formed() {
        Err(ReasonError::Malformed(reason.clone()))
    } else {
        Ok(())
    }
}

/// The reasons that a veto or a budget can name.
struct KnownReasons {
    names: Vec<String>,
    /// Some plugin is missing, and any other name may be one of its reasons.
    is_incomplete: bool,
}

impl KnownReasons {
    fn new(config: &Config, plugins: &[Plugin]) -> Self {
        let proposed = plugins.iter().flat_map(|plugin| &plugin.registration.proposes);
        let built_in = [&Reason::BUDGETED[..], &[Reason::requested()]].concat();
        let mut names: Vec<String> =
            built_in.iter().chain(proposed).map(|reason| reason.name().into()).collect();
        names.sort_unstable();
        names.dedup();
        let has_stand_in = plugins.iter().any(|plugin| plugin.load_error.is_some());
        Self { names, is_incomplete: config.has_lost_plugins || has_stand_in }
    }

    /// Checks that the reason exists, and can be held back.
    fn check_held(&self, reason: &Reason) -> Result<(), ReasonError> {
        if *reason == Reason::Unhealthy {
            Err(ReasonError::Repair)
        } else if !reason.is_steerable() {
            Err(ReasonError::Forceful(reason.clone()))
        } else if self.is_incomplete || self.names.iter().any(|name| name == reason.name()) {
            Ok(())
        } else {
            Err(ReasonError::Unknown { reason: reason.clone(), known: self.names.clone() })
        }
    }
}
