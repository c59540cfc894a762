//! Runs the picker to its end, whichever plugins crash on the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::explanation::Trace;
use super::picking::{Detail, Picker, Picks};
use super::plugin_calls::{Finished, MANY_NODES, PluginCalls};
use super::running_plugin::Halt;
use super::{NodePlan, PlanError, Plugin, Verdict};
use crate::rules::{Command, Prefetch, Settings, Situation};

/// The result of planning with some plugins enforced.
pub(crate) struct Pass {
    pub(crate) nodes: Vec<NodePlan>,
    pub(crate) commands: Vec<Arc<Command>>,
    pub(crate) plugins: Finished,
    pub(super) trace: Trace,
}

impl Pass {
    pub(super) fn run(
        situation: &Arc<Situation>,
        settings: &Settings,
        plugins: &[&Plugin],
        detail: Detail<'_>,
    ) -> Result<Self, PlanError> {
        let is_large = situation.cluster.nodes().len() >= MANY_NODES;
        let has_picked = AtomicBool::new(false);
        let pick = || {
            let picked =
                with_picker(situation, settings, plugins, |picker| picker.pick(plugins, detail));
            has_picked.store(true, Ordering::Relaxed);
            picked
        };
        let prepare = || {
            let nodes =
                if detail.is_only_verdicts() { Prefetch::DriftedNodes } else { Prefetch::AllNodes };
            situation.prefetch(nodes, || !has_picked.load(Ordering::Relaxed))
        };
        // In a large cluster, a spare thread fills the situation's lookups while the picker runs.
        let (Picks { mut nodes, commands, trace }, finished) =
            if is_large { rayon::join(pick, prepare).0 } else { pick() }?;
        if !detail.is_only_verdicts() {
            let all = nodes.par_iter_mut().zip(situation.cluster.nodes()).with_min_len(MANY_NODES);
            all.filter(|(plan, _)| plan.verdict == Verdict::Disrupt).for_each(|(plan, node)| {
                plan.drain = Some(situation.drain_for(node, plan.reason.as_ref()));
            });
        }
        Ok(Self { nodes, commands, plugins: finished, trace })
    }
}

/// Runs `work` with a fresh picker, again and again, until it gets through.
///
/// No result rests on an answer of a plugin that later crashed. The loop ends, because each crash
/// takes one plugin out, and `NeedsCommands` is raised at most once.
pub(super) fn with_picker<T>(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[&Plugin],
    mut work: impl FnMut(Picker<'_, '_>) -> Result<T, Halt>,
) -> Result<(T, Finished), PlanError> {
    let mut plugin_calls = PluginCalls::new(plugins);
    loop {
        match work(Picker::new(situation, settings, &mut plugin_calls)) {
            Ok(result) => return Ok((result, plugin_calls.finish())),
            Err(Halt::Crash) => plugin_calls.restart(),
            Err(Halt::NeedsCommands) => {
                // A plugin may have crashed only for want of the command.
                plugin_calls = PluginCalls::new(plugins);
                plugin_calls.reads_commands = true;
            }
            Err(Halt::NoPlan(error)) => return Err(error),
        }
    }
}
