//! What the controller is doing, pool by pool.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::expected_end::expected_ends;
use super::history::{Breached, breaches_since};
use super::problems;
use crate::cluster::{
    Cluster, ControllerNote, ControllerState, GateReason, Installation, Pause, Text,
};
use crate::plan::{self, NodePlan, Plan, Progress, Verdict, Warning};
use crate::planner::Planner;
use crate::rules::{Blocker, Situation};
use crate::text::sha256;
use crate::threads::on_plugin_threads;
use crate::time::{Duration, Time, round_up};

/// For so long, a breach needs attention.
const BREACH_IS_RECENT: Duration = Duration::days(1);

/// It serializes as the JSON of `mortise status`, and displays as its screen.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    version: u32,
    pub(super) at: Time,
    pub(super) problems: Vec<String>,
    pub(super) controller: Controller,
    /// Those that are in force.
    pub(super) pauses: Vec<PauseInForce>,
    breaches: Vec<Breached>,
    pub(super) node_pools: Vec<Pool>,
    /// On the answer itself, as sentences.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Controller {
    pub(super) state: ControllerState,
    pub(super) namespace: Option<Text>,
    pub(super) leader: Option<Text>,
    pub(super) version: Option<String>,
    pub(super) last_seen_at: Option<Time>,
    pub(super) released: bool,
    /// `None` unless a leader has published it.
    pub(super) config: Option<ConfigInForce>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConfigInForce {
    pub(super) digest: Option<String>,
    pub(super) loaded_at: Option<Time>,
    pub(super) plugins: Vec<String>,
    pub(super) budgets: usize,
    /// Why the latest one did not load.
    pub(super) error: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct PauseInForce {
    pub(super) id: Text,
    #[serde(flatten)]
    pub(super) pause: Pause,
    /// Those that it covers now.
    pub(super) pools: Vec<Text>,
}

#[derive(Debug, Serialize)]
pub(super) struct Pool {
    pub(super) name: Text,
    pub(super) nodes: u32,
    pub(super) paused: bool,
    /// The one that lasts longest.
    pause: Option<Pause>,
    /// The reasons that need a permit.
    pub(super) gated: Vec<GateReason>,
    /// The nodes that have one.
    pub(super) permitted: Vec<Text>,
    pub(super) rollout: Option<Rollout>,
    pub(super) leaving: Vec<Going>,
    pub(super) next: Vec<Going>,
    pub(super) held: Vec<Held>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    pub(super) began_at: Time,
    pub(super) done: usize,
    pub(super) total: usize,
    pub(super) step: Option<String>,
    pub(super) halted: bool,
    pub(super) expected_end: Option<Time>,
    pub(super) why_no_end: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Going {
    pub(super) node: Text,
    pub(super) reason: Option<String>,
    pub(super) since: Option<Time>,
    pub(super) waits_for: Option<String>,
}

/// The nodes that have a reason to go, and the same first blocker. `message` and `until` are the first's.
#[derive(Debug, Serialize)]
pub(super) struct Held {
    kind: &'static str,
    by: String,
    pub(super) nodes: Vec<Text>,
    pub(super) message: String,
    pub(super) until: Option<Time>,
}

impl Status {
    /// `enforced` is the planner of a controller that is enforcing, or why that cannot be had.
    ///
    /// # Errors
    /// If the cluster was read with no look at the controller's Lease, or there is no plan.
    pub fn of(enforced: Result<&Planner, String>, cluster: &Cluster, at: Time) -> Result<Self> {
        let found = cluster.installation().context(Installation::UNKNOWN)?;
        if let Some(slip) = found.wrong_namespace() {
            bail!(slip);
        }
        let without_config = Planner::default();
        let planner = enforced.as_ref().copied().unwrap_or(&without_config);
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
        let note = note.filter(|note| found.leader.as_deref() == Some(&note.identity));
        let lacks_config = enforced.as_ref().err().map(|cause| {
            format!("The controller's config cannot be fetched, so what follows leaves out its plugins and budgets: {cause}")
        });
        let breaches = breaches_since(&plan, &situation, plan.at - BREACH_IS_RECENT);
        let problems = [
            Vec::from_iter(problems::of_history(cluster, found)),
            problems::of_controller(cluster, found, note, &plan),
            problems::of_breaches(&breaches),
            lacks_config.iter().cloned().collect(),
            problems::of_pools(&situation, &plan, &rollouts),
        ];
        let mut pools: Vec<_> =
            (0..plan.pools.len()).map(|place| Pool::of(place, &plan, &situation)).collect();
        add_rollouts(&mut pools, &rollouts, (planner, lacks_config.is_some()), &situation);
        let is_told = |warning: &&Warning| {
            matches!(
                warning,
                Warning::Paused { .. }
                    | Warning::Gated { .. }
                    | Warning::NoConfig
                    | Warning::NoController { .. }
            )
        };
        Ok(Self {
            version: 1,
            at: plan.at,
            problems: problems.concat(),
            controller: Controller::of(found, note),
            pauses: PauseInForce::all(&situation),
            breaches,
            node_pools: pools,
            warnings: plan
                .warnings
                .iter()
                .filter(|each| !is_told(each))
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
            // An earlier release wrote a pause of all pools on each of them.
            let is_copy =
                all.iter().any(|known| known.pause == record.pause && known.pools == pools);
            if !record.pause.is_over(*now) && !is_copy {
                all.push(Self { id, pause: record.pause, pools });
            }
        }
        all.sort_by_key(|each| each.pause.request.since);
        all
    }
}

impl Pool {
    fn of(place: usize, plan: &Plan, situation: &Situation) -> Self {
        let (pause, gate) = (situation.pauses[place].as_deref().cloned(), situation.cluster.gate());
        let gated = gate.into_iter().flat_map(|gate| gate.gated_in(&plan.pools[place].name));
        let mut pool = Self {
            name: plan.pools[place].name.clone(),
            nodes: plan.pools[place].nodes,
            paused: pause.is_some(),
            pause,
            gated: gated.collect(),
            permitted: Vec::new(),
            rollout: None,
            leaving: Vec::new(),
            next: Vec::new(),
            held: Vec::new(),
        };
        let nodes = situation.cluster.nodes().iter().zip(&plan.nodes);
        for (node, planned) in nodes.filter(|(node, _)| node.pool == Some(place)) {
            let permit = gate.and_then(|gate| gate.permit_of(node));
            if permit.is_some_and(|permit| plan.at < permit.until) && !node.is_leaving() {
                pool.permitted.push(node.name.clone());
            }
            let going = || Going {
                node: node.name.clone(),
                reason: planned.reason.as_ref().map(ToString::to_string),
                since: node.leaving_since(),
                waits_for: node
                    .is_leaving()
                    .then(|| {
                        situation.wait(node, &situation.drain_for(node, planned.reason.as_ref()))
                    })
                    .flatten()
                    .map(|wait| wait.to_string()),
            };
            match (planned.verdict, planned.blockers.first()) {
                (Verdict::Leaving, _) => pool.leaving.push(going()),
                (Verdict::Disrupt, _) => pool.next.push(going()),
                (_, Some(blocker)) if planned.reason.is_some() || blocker.is_policy() => {
                    pool.add_held(planned, blocker)
                }
                _ => {}
            }
        }
        pool.held.sort_by_key(|held| std::cmp::Reverse(held.nodes.len()));
        pool
    }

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
            None => self.held.push(Held {
                kind,
                by: by.into(),
                nodes: vec![plan.name.clone()],
                message: blocker.to_string(),
                until: blocker.until().map(round_up),
            }),
        }
    }
}

fn add_rollouts(
    pools: &mut [Pool],
    rollouts: &[Progress],
    (planner, lacks_config): (&Planner, bool),
    situation: &Arc<Situation>,
) {
    let obstacle = |rollout: &Progress| {
        let pool = pools.iter().find(|pool| pool.name == rollout.pool)?;
        Some(match () {
            () if pool.pause.as_ref().is_some_and(|pause| pause.until.is_none()) => {
                "the pool is paused"
            }
            () if rollout.is_halted => "it is halted",
            () if pool.held.iter().any(|held| held.kind == "no-controller") => {
                "no controller is enforcing"
            }
            () if lacks_config
                || planner.loaded.settings.unknown_plugin_in(Some(&pool.name)).is_some() =>
            {
                "what a plugin will say is unknown"
            }
            () => return None,
        })
    };
    let obstacles: Vec<_> = rollouts.iter().map(obstacle).collect();
    let free: Vec<_> = rollouts
        .iter()
        .zip(&obstacles)
        .filter(|(_, each)| each.is_none())
        .map(|(rollout, _)| rollout)
        .collect();
    let mut ends = expected_ends(planner, &situation.cluster, &free, situation.now).into_iter();
    for (rollout, obstacle) in rollouts.iter().zip(obstacles) {
        let end = obstacle.map(|words| Err(words.into())).or_else(|| ends.next());
        let Some((pool, end)) = pools.iter_mut().find(|pool| pool.name == rollout.pool).zip(end)
        else {
            continue;
        };
        pool.rollout = Some(Rollout {
            began_at: rollout.began_at,
            done: rollout.done,
            total: rollout.total(),
            step: rollout.step.clone(),
            halted: rollout.is_halted,
            expected_end: end.clone().ok(),
            why_no_end: end.err(),
        });
    }
}
