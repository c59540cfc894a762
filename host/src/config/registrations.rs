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
    // A policy can be deleted at any time, so the config may not depend on one.
    let is_policy = |plugin_index: usize| {
        config.plugins.get(plugin_index).is_some_and(|entry| entry.object.is_some())
    };
    let of_config =
        plugins.iter().enumerate().filter(|(plugin_index, _)| !is_policy(*plugin_index));
    let to_config = KnownReasons::new(config, of_config.map(|(_, plugin)| plugin));
    let to_policies = KnownReasons::new(config, plugins.iter());
    let any = KnownReasons { names: Vec::new(), is_incomplete: true, suspects_slips: false };
    let (nowhere, mut names) = (Location::default(), foldhash::HashSet::default());
    for (plugin_index, plugin) in plugins.iter().enumerate() {
        let entry = config.plugins.get(plugin_index).map_or(&nowhere, |own| &own.location);
        let known = match config.plugins.get(plugin_index) {
            Some(own) if own.may_name_unknown_reasons => &any,
            _ if is_policy(plugin_index) => &to_policies,
            _ => &to_config,
        };
        let error = |location: &Location, cause: &dyn Display| {
            location.error(format_args!("plugin {:?}: {cause}", plugin.name))
        };
        // A reason or a fact usually comes from a setting, whose line helps more than the entry's.
        let error_about = |name: &str, cause: &dyn Display| {
            error(entry.find_text(|text| text == name).as_ref().unwrap_or(entry), cause)
        };

        if !names.insert(&plugin.name) {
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
        if let Some(own) = config.plugins.get(plugin_index) {
            known.check_budgets(&own.budgets)?;
        }
    }
    to_config.check_budgets(&config.budgets)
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
    suspects_slips: bool,
}

impl KnownReasons {
    fn new<'a>(config: &Config, mut plugins: impl Iterator<Item = &'a Plugin> + Clone) -> Self {
        let proposed = plugins.clone().flat_map(|plugin| &plugin.registration.proposes);
        let built_in = [&Reason::BUDGETED[..], &[Reason::requested()]].concat();
        let mut names: Vec<String> =
            built_in.iter().chain(proposed).map(|reason| reason.name().into()).collect();
        names.sort_unstable();
        names.dedup();
        let has_stand_in =
            plugins.any(|plugin| plugin.load_error.is_some() && plugin.team.is_none());
        Self {
            names,
            is_incomplete: config.has_lost_plugins || has_stand_in,
            suspects_slips: config.suspects_slips,
        }
    }

    fn is_slip(&self, name: &str) -> bool {
        let is_cut_short = |known: &String| known.to_lowercase().starts_with(&name.to_lowercase());
        self.suspects_slips && self.names.iter().any(is_cut_short)
    }

    fn check_budgets(&self, budgets: &super::budgets::Budgets) -> Result<(), ConfigError> {
        for (reason, location) in &budgets.reasons {
            self.check_held(reason).map_err(|cause| location.error(cause))?;
        }
        Ok(())
    }

    /// Checks that the reason exists, and can be held back.
    fn check_held(&self, reason: &Reason) -> Result<(), ReasonError> {
        if *reason == Reason::Unhealthy {
            Err(ReasonError::Repair)
        } else if !reason.is_steerable() {
            Err(ReasonError::Forceful(reason.clone()))
        } else if self.is_incomplete && !self.is_slip(reason.name())
            || self.names.iter().any(|name| name == reason.name())
        {
            Ok(())
        } else {
            Err(ReasonError::Unknown { reason: reason.clone(), known: self.names.clone() })
        }
    }
}
