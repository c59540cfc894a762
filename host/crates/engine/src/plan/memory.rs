//! What must be remembered of one plan for the next, by the controller and in a simulation.

use super::{NodePlan, Plugin, PluginOutcome};
use crate::cluster::Node;
use crate::cluster::Text;
use crate::cluster::{Memory, NodePool, Reason, RememberedRollout, Trouble};
use crate::rules::Blocker;
use crate::rules::{Rollout, Situation};
use crate::time::{Duration, Time};
use std::collections::{BTreeSet, HashSet};

/// The memory is kept small, because it shares a ConfigMap with the history. One trouble is enough
/// to halt a rollout.
const MOST_TROUBLES: usize = 5;
const MOST_REASONS: usize = 6000;

/// `holder_of` names the plugin for which the controller holds a node, which its plan need not show.
pub(crate) fn remember(
    situation: &Situation,
    plugins: &[Plugin],
    nodes: &[NodePlan],
    outcomes: &[PluginOutcome],
    holder_of: impl Fn(&Node) -> Option<Text>,
) -> Memory {
    let mut memory = Memory { zonal_shifts: situation.zonal_shifts.clone(), ..Memory::default() };
    for (pool, rollout) in situation.cluster.pools().iter().zip(situation.rollouts()) {
        if let Some(rollout) = rollout {
            memory
                .rollouts
                .insert(pool.name.clone(), of_rollout(situation, pool, rollout, plugins));
        }
    }

    // A plugin that failed has not withdrawn its reasons, so their times are kept.
    let has_failed = |plugin: &&Plugin| {
        outcomes.iter().any(|outcome| outcome.name == plugin.name && outcome.failure.is_some())
    };
    let in_doubt: Vec<_> = plugins
        .iter()
        .filter(has_failed)
        .flat_map(|plugin| &plugin.registration.proposes)
        .collect();
    let mut reasons = Vec::new();
    let teams = Teams::of(plugins);
    for (node, planned) in situation.cluster.nodes().iter().zip(nodes) {
        let Some(claim) = node.claim_machine().map(|claim| &claim.name) else { continue };
        let since = |reason| situation.reason_since(node, reason);
        let applying = planned.reasons.iter().filter(|reason| **reason != Reason::Drifted);
        reasons
            .extend(applying.map(|reason| (since(reason).unwrap_or(situation.now), reason, claim)));
        if let Some(since) = teams.hold_on_consolidation(situation, node, planned, holder_of(node))
        {
            reasons.push((since, &Reason::Underutilized, claim));
        }
        reasons.extend(in_doubt.iter().filter_map(|reason| Some((since(reason)?, *reason, claim))));
    }
    // The bound on a team's holds rests on its entries, so those are cut last.
    reasons.sort_by_key(|entry| (*entry.1 != Reason::Underutilized, *entry));
    reasons.dedup();
    for (since, reason, claim) in reasons.into_iter().take(MOST_REASONS) {
        memory.reasons_since.entry(reason.name().into()).or_default().insert(claim.clone(), since);
    }
    memory
}

/// Returns what to remember of a rollout. A trouble is stored as having lasted just as long as a
/// plugin cares about, so the ConfigMap is not written again while the trouble goes on.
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
        // A trouble that is on record stays, even if a mistake in the config drops its plugin.
        let mut on_record = earlier.iter().flat_map(|rollout| &rollout.troubles);
        let until = match reached {
            Some(length) => trouble.since + *length,
            None if on_record.any(|known| known.is_same_as(trouble)) => trouble.until?,
            None => return None,
        };
        Some(Trouble { until: Some(until), ..trouble.clone() })
    };
    // The troubles of nodes that are gone come first, since no later plan can see them again.
    let mut troubles =
        Vec::from_iter(rollout.troubles.iter().filter(|trouble| lasting(trouble).is_some()));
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

/// The teams' policies. No object says since when a node has been underutilized, so that is remembered
/// for their `maxHold`.
struct Teams<'a> {
    names: HashSet<&'a str>,
    max_holds: BTreeSet<Duration>,
}

impl<'a> Teams<'a> {
    /// A hold that has lapsed stays lapsed for this long, so that Karpenter gets to take the node.
    const STAYS_LAPSED: Duration = Duration::days(1);

    fn of(plugins: &'a [Plugin]) -> Self {
        let policies = plugins.iter().filter(|plugin| plugin.team.is_some());
        Self {
            names: policies.clone().map(|plugin| &*plugin.name).collect(),
            max_holds: policies.filter_map(|plugin| plugin.max_hold).collect(),
        }
    }

    /// Returns since when a team has held the node against `Underutilized`, for as long as that counts.
    fn hold_on_consolidation(
        &self,
        situation: &Situation,
        node: &Node,
        planned: &NodePlan,
        holder: Option<Text>,
    ) -> Option<Time> {
        let is_of_team =
            |blocker: &Blocker| blocker.is_policy() && self.names.contains(blocker.by());
        let is_underutilized = planned.reason == Some(Reason::Underutilized);
        let is_held = (is_underutilized || planned.reason.is_none())
            && planned.blockers.iter().any(is_of_team)
            || holder.is_some_and(|name| self.names.contains(&*name));
        let Some(since) = situation.reason_since(node, &Reason::Underutilized) else {
            return if is_held { Some(situation.now) } else { None };
        };
        let lasted = situation.now - since;
        let has_just_lapsed =
            self.max_holds.range(lasted - Self::STAYS_LAPSED..=lasted).next().is_some();
        if is_held || is_underutilized || has_just_lapsed { Some(since) } else { None }
    }
}
