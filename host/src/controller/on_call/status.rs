//! Finds out what the controller is doing, pool by pool.

use anyhow::{Context, Result, bail};
use mortise_engine::cluster::{Cluster, ControllerNote, Installation, Node, PoolIndex};
use mortise_engine::plan::{self, NodePlan, Plan, Progress, Verdict, Warning};
use mortise_engine::report::FormatVersion;
use mortise_engine::rules::{Blocker, Preparation, Situation};
use mortise_engine::text::sha256;
use mortise_engine::threads::on_plugin_threads;
use mortise_engine::time::{Duration, Time, round_up};

use super::expected_end::{NoExpectedEnd, expected_ends};
use super::history::breaches_since;
use super::problems;
use super::status_json::{
    ConfigInForce, Controller, DisruptedNode, HeldNodes, PauseEntry, PauseInForce, Pool, Rollout,
    Status,
};
use crate::planner::Planner;

/// A breach needs attention for this long.
const BREACH_IS_RECENT: Duration = Duration::days(1);

impl Status {
    /// `enforced` is the planner with the config of the controller that is enforcing, or the error
    /// from fetching that config.
    ///
    /// # Errors
    /// If the cluster was read with no look at the controller's Lease, or there is no plan.
    pub fn of(
        enforced: Result<&Planner, &anyhow::Error>,
        cluster: &Cluster,
        at: Time,
    ) -> Result<Self> {
        let found = cluster.installation().context(Installation::UNKNOWN)?;
        if let Some(mistake) = found.wrong_namespace() {
            bail!(mistake);
        }
        let without_config = Planner::default();
        let planner = enforced.unwrap_or(&without_config);
        let plan = planner.plan(cluster, at)?;
        let situation = plan::checked_situation(
            cluster,
            &planner.loaded.settings,
            &planner.loaded.plugins,
            at,
        )?;
        let rollouts = on_plugin_threads(|| {
            plan::progress(&situation, &planner.loaded.settings, &planner.loaded.plugins)
        })??;

        let note = cluster.record().and_then(|record| record.controller.as_ref());
        // A note that an earlier leader has left says nothing of the config in force.
        let note = note.filter(|note| found.leader.as_deref() == Some(&note.identity));
        let lacks_config = enforced.err().map(|cause| {
            format!("The controller's config cannot be fetched, so what follows leaves out its plugins and budgets: {cause:#}")
        });
        let breaches = breaches_since(&plan, &situation, plan.at - BREACH_IS_RECENT);
        let problems = [
            Vec::from_iter(problems::of_history(cluster, found)),
            problems::of_controller(cluster, found, note, &plan),
            problems::of_breaches(&breaches),
            lacks_config.iter().cloned().collect(),
            problems::of_pools(&situation, &plan, &rollouts),
        ];
        let mut pools: Vec<_> = (0..plan.pools.len())
            .map(PoolIndex::new)
            .map(|pool_index| Pool::of(pool_index, &plan, &situation))
            .collect();
        let has_config = lacks_config.is_none();
        let mut predictable = Vec::new();
        for rollout in &rollouts {
            let Some(pool) = pools.iter_mut().find(|pool| pool.name == rollout.pool) else {
                continue;
            };
            let knows_plugins =
                has_config && planner.loaded.settings.unknown_plugin_in(Some(&pool.name)).is_none();
            match obstacle_to(rollout, pool) {
                Some(obstacle) => pool.rollout = Some(Rollout::new(rollout, Err(obstacle))),
                None if knows_plugins => predictable.push(rollout),
                None => {
                    pool.rollout = Some(Rollout::new(rollout, Err(NoExpectedEnd::UnknownPlugin)))
                }
            }
        }
        let ends = expected_ends(planner, &situation.cluster, &predictable, situation.now);
        for (rollout, end) in predictable.into_iter().zip(ends) {
            if let Some(pool) = pools.iter_mut().find(|pool| pool.name == rollout.pool) {
                pool.rollout = Some(Rollout::new(rollout, end));
            }
        }
        // The screen says these things in its own words.
        let is_redundant = |warning: &&Warning| {
            matches!(
                warning,
                Warning::Paused { .. }
                    | Warning::Gated { .. }
                    | Warning::NoConfig
                    | Warning::NoController { .. }
            )
        };
        Ok(Self {
            version: FormatVersion,
            at: plan.at,
            problems: problems.concat(),
            controller: Controller::of(found, note),
            pauses: PauseInForce::all(&situation),
            breaches,
            node_pools: pools,
            warnings: plan
                .warnings
                .iter()
                .filter(|warning| !is_redundant(warning))
                .map(Warning::to_string)
                .collect(),
        })
    }
}

impl Controller {
    fn of(found: &Installation, note: Option<&ControllerNote>) -> Self {
        let config = note.map(|note| {
            let parsed: serde_json::Value =
                note.config.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default();
            let plugins = parsed["plugins"].as_array().into_iter().flatten().map(|plugin| {
                let name = plugin["name"].as_str().map_or(plugin["name"].to_string(), String::from);
                if plugin["mode"] == "shadow" { format!("{name} (shadow)") } else { name }
            });
            ConfigInForce {
                digest: note.config.as_ref().map(|text| sha256(text.as_bytes())[..12].into()),
                loaded_at: note.config_loaded_at,
                plugins: plugins.collect(),
                budgets: parsed["budgets"].as_array().map_or(0, Vec::len),
                error: note.config_error.clone(),
            }
        });
        Self {
            state: found.state(),
            namespace: found.namespace.clone().or(found.looked_in.clone()),
            leader: found.leader.clone(),
            version: note.map(|note| note.version.clone()),
            last_seen_at: found.renewed_at,
            released: found.was_released,
            config,
        }
    }
}

impl PauseInForce {
    fn all(Situation { cluster, now, .. }: &Situation) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for (id, record) in cluster.pause_records() {
            let names = cluster.pools().iter().map(|pool| pool.name.clone());
            let pools = Vec::from_iter(names.filter(|name| record.covers(name)));
            let pause = PauseEntry::new(&record.pause);
            // An earlier release wrote a pause of all pools on each of them.
            let is_copy = all.iter().any(|known| known.pause == pause && known.pools == pools);
            if !record.pause.is_over(*now) && !is_copy {
                all.push(Self { id, pause, pools, in_words: record.pause.in_full() });
            }
        }
        all.sort_by_key(|in_force| in_force.pause.since);
        all
    }
}

impl Pool {
    fn of(pool_index: PoolIndex, plan: &Plan, situation: &Situation) -> Self {
        let pause = situation.pauses[pool_index].as_deref().map(PauseEntry::new);
        let gate = situation.cluster.gate();
        let gated = gate.into_iter().flat_map(|gate| gate.gated_in(&plan.pools[pool_index].name));
        let mut pool = Self {
            name: plan.pools[pool_index].name.clone(),
            nodes: plan.pools[pool_index].nodes,
            paused: pause.is_some(),
            pause,
            gated: gated.collect(),
            permitted: Vec::new(),
            holds: Vec::new(),
            rollout: None,
            leaving: Vec::new(),
            preparing: Vec::new(),
            next: Vec::new(),
            held: Vec::new(),
        };
        let nodes = situation.cluster.nodes().iter().zip(&plan.nodes);
        for (node, planned) in nodes.filter(|(node, _)| node.pool == Some(pool_index)) {
            let permit = gate.and_then(|gate| gate.permit_of(node));
            if permit.is_some_and(|permit| plan.at < permit.until) && !node.is_leaving() {
                pool.permitted.push(node.name.clone());
            }
            if node.has_hold() && !node.is_leaving() {
                pool.holds.push(node.name.clone());
            }
            match (planned.verdict, planned.blockers.first()) {
                (Verdict::Leaving, _) => {
                    pool.leaving.push(DisruptedNode::new(node, planned, situation))
                }
                (Verdict::Preparing, _) => {
                    pool.preparing.push(DisruptedNode::new(node, planned, situation))
                }
                (Verdict::Disrupt, _) => {
                    pool.next.push(DisruptedNode::new(node, planned, situation))
                }
                (_, Some(blocker)) if planned.reason.is_some() || blocker.is_policy() => {
                    pool.add_held(planned, blocker)
                }
                _ => {}
            }
        }
        pool.held.sort_by_key(|held| std::cmp::Reverse(held.nodes.len()));
        pool
    }

    /// Adds a node to those with the same kind of blocker. Each plugin's vetoes are kept apart.
    fn add_held(&mut self, plan: &NodePlan, blocker: &Blocker) {
        let (kind, by) = (blocker.kind(), blocker.by());
        let is_by_plugin =
            matches!(blocker, Blocker::PluginVeto { .. } | Blocker::PluginError { .. });
        match self
            .held
            .iter_mut()
            .find(|held| held.kind == kind && (!is_by_plugin || held.by == by))
        {
            Some(held) => held.nodes.push(plan.name.clone()),
            None => self.held.push(HeldNodes {
                kind,
                by: by.into(),
                nodes: vec![plan.name.clone()],
                message: blocker.to_string(),
                until: blocker.until().map(round_up),
                lacks_controller: matches!(blocker, Blocker::NoController { .. }),
            }),
        }
    }
}

impl DisruptedNode {
    fn new(node: &Node, planned: &NodePlan, situation: &Situation) -> Self {
        let wait = if node.is_leaving() {
            situation.wait(node, &situation.drain_for(node, planned.reason.as_ref()))
        } else {
            None
        };
        let preparation = planned.preparation.as_deref();
        let step = preparation.and_then(Preparation::waits_for);
        let since = node.preparation_note().map(|note| note.since);
        Self {
            node: node.name.clone(),
            reason: planned.reason.as_ref().map(ToString::to_string),
            since: node.leaving_since().or(since),
            waits_for: step
                .map(|step| format!("{}.", step.with_deadline()))
                .or(wait.map(|wait| wait.to_string())),
            step: step.map(|step| step.task.kind()),
            until: step.and_then(|step| step.until),
        }
    }
}

impl Rollout {
    fn new(progress: &Progress, end: Result<Time, NoExpectedEnd>) -> Self {
        Self {
            began_at: progress.began_at,
            done: progress.done,
            total: progress.total(),
            step: progress.step.clone(),
            halted: progress.is_halted,
            expected_end: end.ok(),
            why_no_end: end.err().map(|why| why.to_string()),
        }
    }
}

/// Finds what stops a rollout until a person acts, which no simulation could foresee.
fn obstacle_to(rollout: &Progress, pool: &Pool) -> Option<NoExpectedEnd> {
    if pool.pause.as_ref().is_some_and(|pause| pause.until.is_none()) {
        Some(NoExpectedEnd::Paused)
    } else if rollout.is_halted {
        Some(NoExpectedEnd::Halted)
    } else if pool.held.iter().any(|held| held.lacks_controller) {
        Some(NoExpectedEnd::NoController)
    } else {
        None
    }
}
