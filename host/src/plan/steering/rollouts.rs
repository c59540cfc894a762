//! How far each pool's rollout has come.

use std::sync::Arc;

use crate::cluster::{Node, Reason, Text, Trouble};
use crate::plan::pass::with_picker;
use crate::plan::{Mode, PlanError, Plugin, in_mode};
use crate::rules::{Blocker, Rollout, Settings, Situation};
use crate::time::Time;

#[derive(Debug, Clone)]
pub(crate) struct Progress {
    pub(crate) pool: Text,
    pub(crate) began_at: Time,
    /// The places of its drifted nodes, those that are leaving included.
    pub(crate) left: Vec<usize>,
    /// How many have gone for drift since it began, as far as the history tells.
    pub(crate) done: usize,
    /// What a plugin that follows rollouts says of the step that it is in, or of its halt.
    pub(crate) step: Option<String>,
    pub(crate) is_halted: bool,
}

impl Progress {
    pub(crate) fn total(&self) -> usize {
        self.done + self.left.len()
    }
}

/// For the pools that have one.
pub(crate) fn progress(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
) -> Result<Vec<Progress>, PlanError> {
    let (cluster, rollouts) = (&situation.cluster, situation.rollouts());
    let mut drifted = vec![Vec::new(); rollouts.len()];
    for node in cluster.nodes().iter().filter(|node| is_in_rollout(situation, node)) {
        node.pool.into_iter().for_each(|pool| drifted[pool].push(node.index));
    }
    let pools = cluster.pools().iter().zip(rollouts).zip(drifted);
    let all = pools.filter(|(_, left)| !left.is_empty()).filter_map(|((pool, rollout), left)| {
        let rollout = rollout.as_ref()?;
        let done = situation.replaced_since(pool.name(), rollout.began_at);
        let (pool, began_at) = (pool.name.clone(), rollout.began_at);
        Some((Progress { pool, began_at, left, done, step: None, is_halted: false }, rollout))
    });
    let mut all: Vec<_> = all.collect();

    let mut following = in_mode(plugins, Mode::Enforce);
    following.retain(|plugin| plugin.registration.troubles_after.is_some());
    if !following.is_empty() && !all.is_empty() {
        with_picker(situation, settings, &following, |mut picker| {
            picker.find_candidates(&following)?;
            for (progress, rollout) in &mut all {
                // A step says nothing until it is used up, so it is asked as if all were picked.
                let nodes = progress.left.iter().map(|place| &cluster.nodes()[*place]);
                let staying: Vec<_> = nodes.filter(|node| !node.is_leaving()).collect();
                for node in &staying {
                    if !picker.evaluation.is_picked(node) {
                        picker.count_as_picked(node, &Reason::Drifted);
                    }
                }
                let Some(node) = staying.iter().find(|node| !node.is_ignored()) else { continue };
                let vetoes =
                    picker.plugin_calls.vetoes_of(&picker.evaluation, node, &Reason::Drifted)?;
                let halt =
                    vetoes.iter().find(|veto| is_halt(veto, &following, rollout, situation.now));
                let step =
                    halt.or(vetoes.iter().find(|veto| matches!(veto, Blocker::PluginVeto { .. })));
                (progress.step, progress.is_halted) =
                    (step.map(Blocker::to_string), halt.is_some());
            }
            Ok(())
        })?;
    }
    Ok(all.into_iter().map(|(progress, _)| progress).collect())
}

fn is_in_rollout(situation: &Situation, node: &Node) -> bool {
    node.has_drifted() && node.mark().is_none() && !situation.cluster.has_stale_drift(node)
}

/// A veto with no end, by a plugin for which a trouble has lasted too long.
fn is_halt(veto: &Blocker, following: &[&Plugin], rollout: &Rollout, now: Time) -> bool {
    let Blocker::PluginVeto { plugin, until: None, .. } = veto else { return false };
    let patience = following.iter().find(|each| each.name == *plugin);
    let patience = patience.and_then(|plugin| plugin.registration.troubles_after);
    let is_too_long =
        |trouble: &Trouble| Some(trouble.until.unwrap_or(now) - trouble.since) >= patience;
    rollout.troubles.iter().any(is_too_long)
}
