//! What a controller runs with while its config, or a plugin of it, cannot be loaded.

use mortise_engine::cluster::{Node, Reason};
use mortise_engine::plan::{Evaluation, Failure, Mode, Plugin, Policy, Registration, Ruling};
use serde_json::json;

use super::{Config, ConfigError, PluginConfig};

pub(crate) const MESSAGE: &str = "the controller cannot load it; `mortise status` says why";

/// The name of the stand-in for a whole config.
pub(crate) const OF_CONFIG: &str = "the config";

/// Vetoes every reason that the missing plugin could have vetoed.
#[derive(Clone)]
struct StandIn;

impl Policy for StandIn {
    fn registration(&self) -> Registration {
        Reason::BUDGETED.iter().fold(Registration::new(), |all, reason| all.veto(reason.name()))
    }

    fn veto(
        &mut self,
        _: &Evaluation,
        _: &Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        ruling.deny(MESSAGE, None);
        Ok(())
    }
}

fn stand_in(name: &str, error: &ConfigError) -> Plugin {
    Plugin { load_error: Some(error.to_string()), ..Plugin::new(name, StandIn) }
}

/// Returns the stand-in for one plugin. In shadow mode it holds nothing, since the plugin would not.
pub(super) fn for_plugin(config: &PluginConfig, error: &ConfigError) -> Plugin {
    let mut plugin = stand_in(&config.name, error).mode(config.mode);
    plugin.pools = config.options.pools.clone();
    if config.mode == Mode::Shadow {
        plugin.registration = Registration::new();
    }
    plugin
}

/// Returns an empty config, and the stand-in to run it with.
pub(crate) fn for_config(error: &ConfigError) -> (Config, Plugin) {
    let mut config = Config::default();
    // A command that asks the controller for its config gets one that has the same effect.
    let mut plugin = as_entry(MESSAGE);
    plugin["name"] = "config-not-loaded".into();
    config.settings.shareable_config =
        Some(json!({"version": 1, "plugins": [plugin]}).to_string().into());
    (config, stand_in(OF_CONFIG, error))
}

/// Returns a plugin's entry, without a name, that does what a stand-in does.
pub(crate) fn as_entry(message: &str) -> serde_json::Value {
    let reasons = Reason::BUDGETED.map(|reason| reason.to_string());
    json!({"use": "builtin:cel", "settings": {"vetoes": [{"when": "true", "reasons": reasons, "message": message}]}})
}
