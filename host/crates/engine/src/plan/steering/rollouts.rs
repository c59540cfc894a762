//! How far each pool's rollout has come.

use std::sync::Arc;

use crate::cluster::{Node, NodeIndex, Reason, Text, Trouble};
use crate::plan::pass::with_picker;
use crate::plan::{Mode, PlanError, Plugin, in_mode};
use crate::rules::{Blocker, Rollout, Settings, Situation};
use crate::time::Time;

#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Progress {
    #[doc(hidden)]
    pub pool: Text,
    #[doc(hidden)]
    pub began_at: Time,
    /// The indexes of the pool's drifted nodes, those that are leaving included.
    #[doc(hidden)]
    pub left: Vec<NodeIndex>,
    /// How many nodes have gone for drift since the rollout began, as far as the history tells.
    #[doc(hidden)]
    pub done: usize,
    /// What a plugin that follows rollouts says of the step that it is in, or of its halt.
    #[doc(hidden)]
    pub step: Option<String>,
    #[doc(hidden)]
    pub is_halted: bool,
}

impl Progress {
    #[doc(hidden)]
    pub fn total(&self) -> usize {
        self.done + self.left.len()
    }
}

/// Returns the progress of each pool that has a rollout.
#[doc(hidden)]
pub fn progress(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugins: &[Plugin],
) -> Result<Vec<Progress>, PlanError> {
    let (cluster, rollouts) = (&situation.cluster, situation.rollouts());
    let mut drifted = cluster.per_pool(Vec::new());
    for node in cluster.nodes().iter().filter(|node| is_in_rollout(situation, node)) {
        if let Some(pool_index) = node.pool {
            drifted[pool_index].push(node.index);
        }
    }
    let mut all = Vec::new();
    for ((pool, rollout), left) in cluster.pools().iter().zip(rollouts).zip(drifted) {
        if let Some(rollout) = rollout
            && !left.is_empty()
        {
            let done = situation.replaced_since(pool.name(), rollout.began_at);
            let (pool, began_at) = (pool.name.clone(), rollout.began_at);
            all.push((
                Progress { pool, began_at, left, done, step: None, is_halted: false },
                rollout,
            ));
        }
    }

    let mut following = in_mode(plugins, Mode::Enforce);
    following.retain(|plugin| plugin.registration.troubles_after.is_some());
    if !following.is_empty() && !all.is_empty() {
        with_picker(situation, settings, &following, |mut picker| {
            picker.find_candidates(&following)?;
            for (progress, rollout) in &mut all {
                // A plugin names its step only once the step is used up, so it is asked as if all
                // the nodes were picked.
                let nodes = progress.left.iter().map(|node_index| &cluster.nodes()[*node_index]);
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

/// Whether a veto halts the rollout. It does if it has no end, and a trouble has lasted longer than
/// its plugin allows.
fn is_halt(veto: &Blocker, following: &[&Plugin], rollout: &Rollout, now: Time) -> bool {
    let Blocker::PluginVeto { plugin, until: None, .. } = veto else { return false };
    let patience = following.iter().find(|other| other.name == *plugin);
    let patience = patience.and_then(|plugin| plugin.registration.troubles_after);
    let is_too_long =
        |trouble: &Trouble| Some(trouble.until.unwrap_or(now) - trouble.since) >= patience;
    rollout.troubles.iter().any(is_too_long)
}
