//! Runs the picker to its end, whichever plugins crash on the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::explanation::Trace;
use super::picking::Picker;
use super::plugin_calls::{Finished, MANY_NODES, PluginCalls};
use super::running_plugin::Halt;
use super::{NodePlan, PlanError, Plugin, Verdict};
use crate::cluster::Node;
use crate::rules::{Settings, Situation};

/// The result of planning with some plugins enforced.
pub(super) struct Pass {
    pub(super) nodes: Vec<NodePlan>,
    pub(super) plugins: Finished,
    pub(super) trace: Trace,
}

/// How much a pass tells.
#[derive(Clone, Copy)]
pub(super) enum Detail<'a> {
    /// No drains, and no notes on why a node has no reason.
    Verdicts,
    Plan,
    /// Also each step for this node.
    Explanation(&'a Node),
}

impl Pass {
    pub(super) fn run(
        situation: &Arc<Situation>,
        settings: &Settings,
        plugins: &[&Plugin],
        detail: Detail<'_>,
    ) -> Result<Self, PlanError> {
        let followed = if let Detail::Explanation(node) = detail { Some(node) } else { None };
        let is_full = !matches!(detail, Detail::Verdicts);
        let (is_large, is_done) =
            (situation.cluster.nodes().len() >= MANY_NODES, AtomicBool::new(false));
        let pick = || {
            let picked = with_picker(situation, settings, plugins, |picker| {
                picker.pick(plugins, Trace::of(followed), is_full)
            });
            is_done.store(true, Ordering::Relaxed);
            picked
        };
        let prepare = || situation.prepare(is_full, || !is_done.load(Ordering::Relaxed));
        let ((mut nodes, trace), finished) =
            if is_large { rayon::join(pick, prepare).0 } else { pick() }?;
        if is_full {
            let all = nodes.par_iter_mut().zip(situation.cluster.nodes()).with_min_len(MANY_NODES);
            all.filter(|(plan, _)| plan.verdict == Verdict::Disrupt).for_each(|(plan, node)| {
                plan.drain = Some(situation.drain_for(node, plan.reason.as_ref()));
            });
        }
        Ok(Self { nodes, plugins: finished, trace })
    }
}

/// Each crash takes one plugin out, and the work starts again.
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
            Err(Halt::NoPlan(error)) => return Err(error),
        }
    }
}
