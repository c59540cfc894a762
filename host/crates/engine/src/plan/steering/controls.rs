//! Who has a say in which pool. Where nobody has, Karpenter is left to itself.

use std::collections::BTreeSet;

use crate::cluster::{Bound, Cluster, GateReason, Node, PerPool, PoolIndex, Reason};
use crate::plan::{Mode, NodePlan, Plugin, in_mode};
use crate::rules::{Blocker, PoolSet, Scope, Settings, Situation};

/// Returns the reasons that a budget of the config, or an enforced veto or preparation, binds.
pub(crate) fn bound_by(settings: &Settings, plugins: &[Plugin]) -> Bound {
    let every_reason = Reason::BUDGETED;
    let enforced = in_mode(plugins, Mode::Enforce).into_iter();
    // What a team writes must neither grow the Gate nor keep changing it, since no permit is given while it is behind.
    let (all, of_teams) = (PoolSet::All, [Reason::Drifted, Reason::Underutilized]);
    let for_teams = settings.has_teams.then_some((&all, &of_teams[..]));
    let of_plugins = enforced.flat_map(|Plugin { pools, registration, team, .. }| {
        let pools = if team.is_some() { &all } else { pools };
        [(pools, &registration.vetoes[..]), (pools, &registration.prepares[..])]
    });

    let of_budgets = (settings.budgets.iter())
        .map(|entry| (&entry.pools, entry.budget.reasons.as_deref().unwrap_or(&every_reason)));
    let mut bound = Bound::default();
    for (pools, reasons) in of_plugins.chain(of_budgets).chain(for_teams) {
        for reason in reasons.iter().filter_map(GateReason::of) {
            if let PoolSet::All = pools {
                bound.all_pools.insert(reason);
            }
            for pool in pools.names() {
                bound.pools.entry(pool.clone()).or_default().insert(reason);
            }
        }
    }
    bound
}

/// What mortise has a say in, in one pool.
pub(super) struct PoolControls {
    /// The reasons that need a permit in this pool.
    bound: BTreeSet<GateReason>,
    /// The order of the pool's nodes is mortise's to set, because a plugin scores them or a person
    /// has asked for one.
    sets_order: bool,
}

impl PoolControls {
    /// Returns the controls of each pool, by its index.
    pub(super) fn of(
        situation: &Situation,
        settings: &Settings,
        plugins: &[Plugin],
    ) -> PerPool<Self> {
        let bound = bound_by(settings, plugins);
        let mut scoring = in_mode(plugins, Mode::Enforce);
        scoring.retain(|plugin| plugin.registration.scores);
        let mut all = PerPool::new();
        for (pool, pause) in situation.cluster.pools().iter().zip(&situation.pauses) {
            let mut bound =
                bound.needing_permits(pool.name(), situation.karpenter.is_gated_by_taint());
            if pause.is_some() {
                bound.extend(Reason::BUDGETED.iter().filter_map(GateReason::of));
            }
            let sets_order = scoring.iter().any(|plugin| plugin.pools.contains(Some(pool.name())));
            all.push(Self { bound, sets_order });
        }
        for node in situation.staying().filter(|node| node.is_requested()) {
            if let Some(pool) = node.pool {
                all[pool].sets_order = true;
            }
        }
        all
    }

    /// Whether a node needs a permit to go for this reason, which is one of Karpenter's own.
    pub(super) fn binds(&self, reason: &Reason) -> bool {
        GateReason::of(reason).is_some_and(|reason| self.bound.contains(&reason))
    }

    pub(super) fn sets_order_of(&self, node: &Node) -> bool {
        self.sets_order && !node.is_ignored()
    }

    /// Returns the reason for which Karpenter would take the node out of turn, unless it is held.
    pub(super) fn reason_to_hold<'p>(
        &self,
        situation: &Situation,
        node: &Node,
        planned: &'p NodePlan,
    ) -> Option<&'p Reason> {
        let waits_for_budget =
            || planned.blockers.iter().any(|blocker| matches!(blocker, Blocker::Budget { .. }));
        planned.reasons.iter().find(|reason| match reason {
            Reason::Drifted => self.binds(reason) || self.sets_order_of(node),
            // Every new node is empty at first, and Karpenter leaves it for `consolidateAfter`.
            Reason::Empty if situation.waiting_time(node).is_some() => false,
            Reason::Empty => self.binds(reason) || self.sets_order_of(node) && waits_for_budget(),
            _ => false,
        })
    }

    pub(super) fn binds_any(&self) -> bool {
        !self.bound.is_empty()
    }
}

/// Returns each pool's group, by the pool's index. Two pools are in one group if a chain of shared
/// budgets or rate limits joins them.
pub(super) fn sharing_budgets<'a>(
    cluster: &Cluster,
    settings: &'a Settings,
    rate_limits: impl Iterator<Item = &'a Plugin>,
) -> PerPool<PoolIndex> {
    let mut groups = PerPool::from_iter(cluster.pool_indexes());
    let budgets = settings
        .budgets
        .iter()
        .filter(|entry| entry.scope == Scope::Cluster)
        .map(|budget| &budget.pools);
    for counted in budgets.chain(rate_limits.map(|plugin| &plugin.pools)) {
        let pools = cluster.pools().iter().zip(&groups);
        let sharing = pools.filter(|(pool, _)| counted.contains(Some(pool.name())));
        let joined: Vec<_> = sharing.map(|(_, group)| *group).collect();
        for group in &mut groups {
            if joined.contains(group) {
                *group = joined[0];
            }
        }
    }
    groups
}
