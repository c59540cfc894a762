//! Rolls drift out in steps that soak, and halts on a bad new node.

use std::collections::{BTreeMap, BTreeSet};

use mortise_sdk::{
    Duration, Error, Evaluation, Node, Policy, Pool, Registration, Result, Rollout, Ruling, Share,
    Timestamp, Trouble, format_duration, format_time, warn,
};
use schemars::JsonSchema;
use serde::Deserialize;

const UNREADY_FOR: Duration = Duration(10 * 60);
/// Karpenter deletes a NodeClaim whose node has not registered by then.
const REGISTRATION_TIMEOUT: Duration = Duration(15 * 60);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("examples" = [{"steps": [{"nodes": "1", "soak": "30m"}, {"nodes": "50%", "soak": "1h"}]}]))]
struct Settings {
    /// In order. After the last there is no limit.
    steps: Vec<Step>,
    /// It halts when a new node, or a pod on one, has not been ready for this long. The default is 10m.
    unready_for: Option<Duration>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Step {
    /// How many of the pool's nodes may be new by the end of this step: a number, or a percentage.
    nodes: Share,
    /// How long that many must have been initialized, before the next step.
    #[serde(default)]
    soak: Duration,
}

struct Canary {
    steps: Vec<Step>,
    unready_for: Duration,
    /// The progress of each rollout that has been looked at, by its pool's name.
    rollouts: BTreeMap<String, Progress>,
}

struct Progress {
    /// Why the rollout is halted, if it is.
    halt: Option<String>,
    /// When a trouble will have lasted too long, or the step will end.
    changes_at: Option<Timestamp>,
    /// This is `None` once the last step is over.
    step: Option<CurrentStep>,
    /// The names of the nodes that are new, leaving or picked.
    counted: BTreeSet<String>,
    picks_seen: u32,
}

/// How many nodes the current step allows, and what its veto says once they are used up.
struct CurrentStep {
    /// Steps are numbered from 1.
    number: usize,
    nodes: usize,
    message: String,
    until: Option<Timestamp>,
}

impl Policy for Canary {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        if let Some(index) = settings.steps.iter().position(|step| step.nodes.of(100) == 0) {
            return Err(Error::setting(
                format!("/steps/{index}/nodes"),
                "a step needs at least one node",
            ));
        }
        let unready_for = settings.unready_for.unwrap_or(UNREADY_FOR);
        if unready_for == Duration(0) {
            return Err(Error::setting(
                "/unreadyFor",
                "0 would halt on every node that is still starting",
            ));
        }
        if unready_for >= REGISTRATION_TIMEOUT {
            warn(
                "with an unreadyFor of 15m or more, Karpenter deletes a NodeClaim that never registers before that halts the rollout",
            );
        }
        registration.veto("Drifted");
        registration.keep_no_notes();
        registration.remember_troubles(unready_for.0);
        Ok(Self { steps: settings.steps, unready_for, rollouts: BTreeMap::new() })
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        ruling: &Ruling,
    ) -> Result {
        // A veto for `Drifted` is also asked about plugins' reasons, and about nodes that have not
        // drifted yet. Neither is a part of a rollout.
        if reason != "Drifted" || !node.reasons().iter().any(|reason| reason == "Drifted") {
            return Ok(());
        }
        let Some(pool) = node.pool() else { return Ok(()) };
        let name = pool.name();
        if !self.rollouts.contains_key(&name) {
            let rollout =
                pool.rollout().ok_or("its pool has no rollout, although it has drifted")?;
            self.rollouts.insert(name.clone(), self.progress(&pool, &rollout, evaluation.now()));
        }
        let Some(progress) = self.rollouts.get_mut(&name) else { return Ok(()) };
        if let Some(time) = progress.changes_at {
            ruling.ask_again_at(time);
        }
        if let Some(halt) = &progress.halt {
            ruling.stop(halt);
        } else if let Some(step) = &progress.step {
            for pick in pool.picks(progress.picks_seen) {
                progress.picks_seen += 1;
                progress.counted.insert(pick.node_name());
            }
            if progress.counted.len() >= step.nodes {
                ruling.deny(&step.message, step.until);
            }
        }
        Ok(())
    }
}

impl Canary {
    fn progress(&self, pool: &Pool, rollout: &Rollout, now: Timestamp) -> Progress {
        let (new, troubles) = (rollout.new_nodes(), rollout.troubles());
        let due = |trouble: &Trouble| trouble.since() + self.unready_for.0;
        let lasting =
            troubles.iter().filter(|trouble| due(trouble) <= trouble.until().unwrap_or(now));
        // A trouble whose node or pod is gone cannot end by itself, so the message prefers it.
        let halt = lasting.min_by_key(|trouble| trouble.until().is_none());
        let ongoing = troubles.iter().filter(|trouble| trouble.until().is_none());

        let step = self.current_step(&new, rollout.pool_size(), now);
        let stage = match &step {
            Some(step) => format!("in step {} of {}", step.number, self.steps.len()),
            None => "after the last step".into(),
        };
        let leaving = pool.nodes().into_iter().filter(Node::is_leaving);
        Progress {
            halt: halt.map(|trouble| format!("halted {stage}: {}", describe(trouble, pool, now))),
            changes_at: ongoing
                .map(due)
                .chain(step.as_ref().and_then(|step| step.until))
                .filter(|time| *time > now)
                .min(),
            step,
            picks_seen: 0,
            counted: new.into_iter().chain(leaving).map(|node| node.name()).collect(),
        }
    }

    /// Finds the first step whose nodes have not all been initialized and soaked.
    fn current_step(&self, new: &[Node], pool_size: u32, now: Timestamp) -> Option<CurrentStep> {
        let mut initialized: Vec<_> = new
            .iter()
            .filter(|node| !node.is_leaving())
            .filter_map(|node| Some((node.initialized_at()?, node.name())))
            .collect();
        initialized.sort();
        for (number, Step { nodes, soak }) in (1..).zip(&self.steps) {
            let nodes = nodes.of(pool_size).max(1) as usize;
            let (waits_for, until) = match initialized.get(nodes - 1) {
                Some((since, _)) if since + soak.0 <= now => continue,
                Some((since, last)) => {
                    (format!("the new node {last} is soaking for {soak}"), Some(since + soak.0))
                }
                None => {
                    let noun = if nodes == 1 { "node" } else { "nodes" };
                    let so_far = initialized.len();
                    let waits_for = format!(
                        "it waits for {nodes} new {noun} to be initialized ({so_far} so far), and to soak for {soak}"
                    );
                    (waits_for, None)
                }
            };
            let message = format!("step {number} of {}: {waits_for}", self.steps.len());
            return Some(CurrentStep { number, nodes, message, until });
        }
        None
    }
}

fn describe(trouble: &Trouble, pool: &Pool, now: Timestamp) -> String {
    let (node, since) = (trouble.node_name(), trouble.since());
    let (subject, state) = match trouble.pod_name() {
        Some(pod) => (format!("the pod {pod} on the new node {node}"), "ready"),
        None => (
            format!("the new node {node}"),
            if trouble.has_joined() { "ready" } else { "initialized" },
        ),
    };
    match trouble.until() {
        None => format!("{subject} has not been {state} since {}", format_time(since)),
        Some(until) => format!(
            "{subject} was not {state} for {} from {}, and was removed; change the template, or run `mortise resume --pool {}`",
            format_duration(until.min(now) - since),
            format_time(since),
            pool.name()
        ),
    }
}

mortise_sdk::export!(Canary);
