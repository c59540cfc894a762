//! What must be remembered of one plan for the next, by the controller and in a simulation.

use super::{NodePlan, Plugin, PluginOutcome};
use crate::cluster::{Memory, NodePool, Reason, RememberedRollout, Trouble};
use crate::rules::{Rollout, Situation};

/// It shares a ConfigMap with the history. One trouble is enough for a halt.
const MOST_TROUBLES: usize = 5;
const MOST_REASONS: usize = 6000;

pub(crate) fn remember(
    situation: &Situation,
    plugins: &[Plugin],
    nodes: &[NodePlan],
    outcomes: &[PluginOutcome],
) -> Memory {
    let mut memory = Memory { zonal_shifts: situation.zonal_shifts.clone(), ..Memory::default() };
    for (pool, rollout) in situation.cluster.pools().iter().zip(situation.rollouts()) {
        let remembered =
            rollout.as_ref().map(|rollout| of_rollout(situation, pool, rollout, plugins));
        memory.rollouts.extend(remembered.map(|rollout| (pool.name.clone(), rollout)));
    }

    // A plugin that failed has not changed its mind.
    let has_failed = |plugin: &&Plugin| {
        outcomes.iter().any(|each| each.name == plugin.name && each.failure.is_some())
    };
    let in_doubt: Vec<_> = plugins
        .iter()
        .filter(has_failed)
        .flat_map(|plugin| &plugin.registration.proposes)
        .collect();
    let mut reasons = Vec::new();
    for (node, planned) in situation.cluster.nodes().iter().zip(nodes) {
        let Some(claim) = node.claim_machine().map(|claim| &claim.name) else { continue };
        let since = |reason| situation.reason_since(node, reason);
        let applying = planned.reasons.iter().filter(|reason| **reason != Reason::Drifted);
        reasons
            .extend(applying.map(|reason| (since(reason).unwrap_or(situation.now), reason, claim)));
        reasons.extend(in_doubt.iter().filter_map(|reason| Some((since(reason)?, *reason, claim))));
    }
    reasons.sort();
    reasons.dedup();
    for (since, reason, claim) in reasons.into_iter().take(MOST_REASONS) {
        memory.reasons_since.entry(reason.name().into()).or_default().insert(claim.clone(), since);
    }
    memory
}

/// A trouble is kept as having lasted just as long as a plugin cares about, so that it is written once.
fn of_rollout(
    situation: &Situation,
    pool: &NodePool,
    rollout: &Rollout,
    plugins: &[Plugin],
) -> RememberedRollout {
    let (now, record) = (situation.now, situation.cluster.record());
    let earlier = record.and_then(|record| record.memory.rollouts.get(&pool.name));
    let following = plugins.iter().filter(|plugin| plugin.pools.contains(Some(pool.name())));
    let lengths: Vec<_> =
        following.filter_map(|plugin| plugin.registration.troubles_after).collect();
    let lasting = |trouble: &Trouble| {
        let reached = lengths
            .iter()
            .filter(|length| **length <= trouble.until.unwrap_or(now) - trouble.since)
            .max();
        // One that is on record already outlives a slip in the config.
        let is_kept =
            earlier.iter().flat_map(|each| &each.troubles).any(|each| each.is_same_as(trouble));
        let until =
            reached.map(|length| trouble.since + *length).or(trouble.until.filter(|_| is_kept))?;
        Some(Trouble { until: Some(until), ..trouble.clone() })
    };
    // What has gone cannot be seen again, nor recover.
    let mut troubles =
        Vec::from_iter(rollout.troubles.iter().filter(|each| lasting(each).is_some()));
    troubles.sort_by_cached_key(|trouble| {
        let stays = situation.staying().any(|node| node.claim_name() == Some(&trouble.claim));
        (stays, trouble.until.is_none())
    });
    RememberedRollout {
        began_at: rollout.began_at,
        template: rollout.template.clone(),
        troubles: troubles.into_iter().filter_map(lasting).take(MOST_TROUBLES).collect(),
    }
}
