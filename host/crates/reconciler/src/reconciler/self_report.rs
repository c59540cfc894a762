//! What the leader tells `mortise status` and `--controller-config` of itself.

use std::collections::BTreeSet;

use mortise_engine::cluster::{ControllerNote, Text};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::{Mode, Plugin};
use mortise_engine::text::{clipped, some_of};
use mortise_engine::time::Time;

use super::round::NoPlan;
use crate::probe::Unproven;
use crate::write::Target;

/// A larger config is left out. It shares a ConfigMap with the history, and escaping it as a JSON
/// string may double its size.
const MOST_CONFIG_BYTES: usize = 60_000;

pub(super) fn gate_is_open(cause: &Unproven) -> String {
    format!(
        "The gate is not known to be in force, so Karpenter may take nodes that a policy is against: {cause}. \
         Upgrade the chart again or, without the chart, run: mortise manifests | kubectl apply -f -"
    )
}

fn not_loaded(plugin: &Plugin) -> Option<String> {
    // A team's mistakes are for that team, whose policy's status has them.
    if plugin.team.is_some() {
        return None;
    }
    let error = plugin.load_error.as_ref()?;
    let effect = match plugin.mode {
        Mode::Shadow => "It is in shadow mode, so it holds nothing",
        _ => "No node that it could hold goes meanwhile",
    };
    Some(format!("The controller cannot load {}, and keeps trying. {effect}: {error}", plugin.name))
}

/// The note on the controller, without the problems that each plan finds anew.
pub(super) struct SelfReport {
    pub(super) note: ControllerNote,
}

/// What is in the controller's way, as of one plan.
pub(super) struct Problems<'a> {
    pub(super) no_plan: Option<&'a NoPlan>,
    pub(super) unproven: Option<&'a Unproven>,
    pub(super) refused: &'a BTreeSet<Target>,
    /// The pools in which someone keeps undoing our writes.
    pub(super) contested: &'a [Text],
    pub(super) flag_warnings: &'a [String],
}

impl SelfReport {
    pub(super) fn new(identity: &str) -> Self {
        let note = ControllerNote {
            identity: identity.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..ControllerNote::default()
        };
        Self { note }
    }

    pub(super) fn note_config(&mut self, config: &LoadedConfig, now: Time) {
        let text = config.shareable_config();
        let note = &mut self.note;
        note.config_error = None;
        note.config = if text.len() <= MOST_CONFIG_BYTES { Some(text.into()) } else { None };
        note.problems = config.plugins.iter().filter_map(not_loaded).collect();
        note.config_loaded_at = Some(now);
        note.karpenter_version = config.settings.karpenter.flag.map(|flag| flag.to_string());
    }

    pub(super) fn note_config_error(&mut self, error: &str) {
        self.note.config_error = Some(clipped(error, 1000));
    }

    pub(super) fn with_problems(&self, found: &Problems) -> ControllerNote {
        let mut problems = Vec::from_iter(self.note.problems.iter().take(5).cloned());
        if let Some(cause) = found.unproven {
            problems.push(gate_is_open(cause));
        }
        if let Some(cause) = found.no_plan {
            problems.push(format!(
                "The controller cannot plan, so it lets no further node go: {cause}"
            ));
        }
        if !found.refused.is_empty() {
            let names = some_of(found.refused.iter().map(Target::to_string), 5);
            problems.push(format!(
                "The controller's writes to {names} are refused or undone. Its log has the cause."
            ));
        }
        if !found.contested.is_empty() {
            let names = some_of(found.contested.iter(), 5);
            problems.push(format!("Something keeps reverting the controller's writes in {names}. Their managedFields name it."));
        }
        if let Some(warning) = found.flag_warnings.first() {
            problems.push(format!("The controller's flag {warning}."));
        }
        let problems = problems.iter().map(|problem| clipped(problem, 1000)).collect();
        ControllerNote { problems, ..self.note.clone() }
    }
}
