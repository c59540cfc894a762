//! Upgrades pools in waves, each once the one before has soaked.

use mortise_sdk::{
    Duration, Error, Evaluation, Node, Policy, Pool, Registration, Result, Ruling, Timestamp, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// Karpenter looks at each node's drift every five minutes, so one change can reach a later wave first.
const DRIFT_SHOWS_WITHIN: i64 = 6 * 60;
/// Karpenter creates a replacement as it starts a disruption.
const LAUNCHED_WITHIN: i64 = 60;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"pools": [["dev"], ["staging"], ["prod-a", "prod-b"]], "soak": "1h"}]))]
struct Settings {
    /// The waves, in order. Each lists NodePools, which go together.
    pools: Vec<Vec<String>>,
    /// How long a wave's last new node must have been initialized, before the next wave.
    #[serde(default)]
    soak: Duration,
}

struct PoolOrder {
    settings: Settings,
    /// For each wave, what keeps the later ones waiting. It is worked out once in a pass.
    waits: Option<Vec<Option<Wait>>>,
}

#[derive(Clone)]
struct Wait {
    message: String,
    until: Option<Timestamp>,
}

impl Policy for PoolOrder {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        for (index, wave) in settings.pools.iter().enumerate() {
            let mut earlier = settings.pools[..index].iter().flatten();
            if let Some(pool) = earlier.find(|pool| wave.contains(pool)) {
                return Err(Error::setting(
                    format!("/pools/{index}"),
                    format!("{pool} is in an earlier wave too"),
                ));
            }
        }
        registration.veto("Drifted");
        registration.keep_no_notes();
        Ok(Self { settings, waits: None })
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        ruling: &Ruling,
    ) -> Result {
        // A veto for `Drifted` is also asked about plugins' reasons, which are no upgrade.
        if reason != "Drifted" {
            return Ok(());
        }
        let Some(pool) = node.pool() else { return Ok(()) };
        let (name, waves) = (pool.name(), &self.settings.pools);
        let Some(wave @ 1..) = waves.iter().position(|wave| wave.contains(&name)) else {
            return Ok(());
        };
        let waits = self.waits.get_or_insert_with(|| {
            waves.iter().map(|wave| wait_for(wave, self.settings.soak, evaluation)).collect()
        });
        for wait in waits[..wave].iter().flatten() {
            ruling.deny(&wait.message, wait.until);
        }
        if let Some(rollout) = pool.rollout()
            && let until = rollout.began_at() + DRIFT_SHOWS_WITHIN
            && evaluation.now() < until
        {
            ruling.deny(
                "it has only just drifted, and the earlier waves may be about to",
                Some(until),
            );
        }
        Ok(())
    }
}

/// Returns what the later waves have to wait for in this one.
fn wait_for(wave: &[String], soak: Duration, evaluation: &Evaluation) -> Option<Wait> {
    let mut pools = evaluation.pools();
    pools.retain(|pool| wave.contains(&pool.name()));
    for name in wave.iter().filter(|name| pools.iter().all(|pool| pool.name() != **name)) {
        warn(&format!("there is no NodePool {name}, so no wave waits for it"));
    }
    if let Some(pool) = pools.iter().find(|pool| pool.rollout().is_some()) {
        return Some(Wait {
            message: format!(
                "it waits for NodePool {}, which still has drifted nodes",
                pool.name()
            ),
            until: None,
        });
    }
    let last = evaluation.history().into_iter().rfind(|disruption| {
        disruption.reason().as_deref() == Some("Drifted")
            && disruption.pool_name().is_some_and(|pool| wave.contains(&pool))
    });
    let started_at = last.map(|disruption| disruption.started_at());
    // A gap in the history may hide the wave's last node, and any node from before its start may be a new one.
    let known_since = evaluation.history_known_since();
    let unrecorded =
        pools.iter().flat_map(Pool::nodes).filter(|node| node.created_at() <= Some(known_since));
    let newest = unrecorded.filter_map(|node| node.initialized_at()).max();
    let mut done_at = started_at.max(evaluation.history_gap_end()).max(newest)?;
    for node in pools.iter().flat_map(Pool::nodes).filter(|node| !node.is_leaving()) {
        let delay = node.created_at().zip(started_at).map(|(created, started)| created - started);
        if delay.is_some_and(|delay| delay.abs() <= LAUNCHED_WITHIN) {
            let Some(initialized_at) = node.initialized_at() else {
                return Some(Wait {
                    message: format!("it waits for the new node {} to be initialized", node.name()),
                    until: None,
                });
            };
            done_at = done_at.max(initialized_at);
        }
    }
    let until = done_at + soak.0;
    if until <= evaluation.now() {
        return None;
    }
    Some(Wait {
        message: format!("the wave of {} is soaking for {soak}", wave.join(", ")),
        until: Some(until),
    })
}

mortise_sdk::export!(PoolOrder);
