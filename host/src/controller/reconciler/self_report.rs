//! What the leader tells `mortise status` and `--controller-config` of itself.

use std::collections::BTreeSet;

use crate::cluster::{ControllerNote, Text};
use crate::controller::probe::Unproven;
use crate::controller::write::Target;
use crate::loaded_config::LoadedConfig;
use crate::plan::{Mode, Plugin};
use crate::text::{clipped, some_of};
use crate::time::Time;

/// It shares a ConfigMap with the history, and is a string in JSON, which may double it.
const MOST_CONFIG_BYTES: usize = 60_000;

pub(super) fn gate_is_open(cause: &Unproven) -> String {
    format!(
        "The gate is not known to be in force, so Karpenter may take nodes that a policy is against: {cause}. \
         Upgrade the chart again or, without the chart, run: mortise manifests | kubectl apply -f -"
    )
}

fn not_loaded(plugin: &Plugin) -> Option<String> {
    let error = plugin.load_error.as_ref()?;
    let effect = match plugin.mode {
        Mode::Shadow => "It is in shadow mode, so it holds nothing",
        _ => "No node that it could hold goes meanwhile",
    };
    Some(format!("The controller cannot load {}, and keeps trying. {effect}: {error}", plugin.name))
}

impl ControllerNote {
    pub(super) fn new(identity: &str) -> Self {
        let (identity, version) = (identity.into(), env!("CARGO_PKG_VERSION").into());
        Self { identity, version, ..Self::default() }
    }

    pub(super) fn note_config(&mut self, loaded: Result<&LoadedConfig, &str>, now: Time) {
        self.config_error = loaded.err().map(|error| clipped(error, 1000));
        if let Ok(planner) = loaded {
            let config = planner.shareable_config();
            self.config = (config.len() <= MOST_CONFIG_BYTES).then(|| config.into());
            self.problems = planner.plugins.iter().filter_map(not_loaded).collect();
            self.config_loaded_at = Some(now);
            self.karpenter_version = planner.settings.karpenter.flag.map(|flag| flag.to_string());
        }
    }

    pub(super) fn with_problems(
        &self,
        no_plan: Option<&String>,
        unproven: Option<&Unproven>,
        refused: &BTreeSet<Target>,
        contested: &[Text],
        of_flags: &[String],
    ) -> Self {
        let refused =
            (!refused.is_empty()).then(|| some_of(refused.iter().map(Target::to_string), 5));
        let contested = (!contested.is_empty()).then(|| some_of(contested.iter(), 5));
        let problems = [
            unproven.map(gate_is_open),
            no_plan.map(|cause| format!("The controller cannot plan, so it lets no further node go: {cause}")),
            refused.map(|names| format!("The controller's writes to {names} are refused or undone. Its log has the cause.")),
            contested.map(|names| format!("Something keeps reverting the controller's writes in {names}. Their managedFields name it.")),
            of_flags.first().map(|slip| format!("The controller's flag {slip}.")),
        ];
        Self {
            problems: self
                .problems
                .iter()
                .take(5)
                .chain(problems.iter().flatten())
                .map(|each| clipped(each, 1000))
                .collect(),
            ..self.clone()
        }
    }
}
