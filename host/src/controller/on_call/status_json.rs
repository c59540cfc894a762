//! What `mortise status` has found. These types are its JSON, and `mortise schema status` prints
//! their doc comments.

use mortise_engine::cluster::{ControllerState, GateReason, Pause, Text};
use mortise_engine::report::FormatVersion;
use mortise_engine::time::Time;
use schemars::JsonSchema;
use serde::Serialize;

/// What the controller is doing, how far each rollout is, and what is stuck.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub(super) version: FormatVersion,
    /// The time of the answer.
    pub(super) at: Time,
    /// What needs attention, for people: a history that cannot be read or saved, breaches, a gate that
    /// is not in force, a config that did not load, refused or reverted writes, halted rollouts,
    /// failing plugins, a node that has been leaving for over ten minutes, and what a controller that
    /// is down has left behind.
    pub(super) problems: Vec<String>,
    pub(super) controller: Controller,
    /// The pauses that are in force.
    pub(super) pauses: Vec<PauseInForce>,
    /// The nodes that went against a policy within the last day.
    pub(super) breaches: Vec<BreachEntry>,
    /// Each NodePool.
    pub(super) node_pools: Vec<Pool>,
    /// The warnings on the answer itself, for people.
    pub warnings: Vec<String>,
}

/// The controller, as its Lease, its history and its Pods show it.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Controller {
    /// `enforcing`, `observing` or `absent`. One that has crashed is `enforcing` until its Lease lapses.
    #[schemars(with = "String")]
    pub(super) state: ControllerState,
    /// The controller's namespace.
    pub(super) namespace: Option<Text>,
    /// The replica that holds the Lease.
    pub(super) leader: Option<Text>,
    /// The leader's version of mortise.
    pub(super) version: Option<String>,
    /// When the Lease was last renewed.
    pub(super) last_seen_at: Option<Time>,
    /// Whether `mortise release` was the last to hold the Lease.
    pub(super) released: bool,
    /// The config in force. Null unless a leader has published it.
    pub(super) config: Option<ConfigInForce>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConfigInForce {
    /// The start of the config's SHA-256 digest.
    pub(super) digest: Option<String>,
    /// When the leader loaded it.
    pub(super) loaded_at: Option<Time>,
    /// The names of its plugins. One in shadow mode has " (shadow)" after its name.
    pub(super) plugins: Vec<String>,
    /// The number of its budgets.
    pub(super) budgets: usize,
    /// Why the latest config did not load. Null if it did.
    pub(super) error: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct PauseInForce {
    /// What `mortise resume --id` takes.
    pub(super) id: Text,
    #[serde(flatten)]
    pub(super) pause: PauseEntry,
    /// The NodePools that it covers now.
    pub(super) pools: Vec<Text>,
    /// The pause as the screen describes it.
    #[serde(skip)]
    pub(super) in_words: String,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PauseEntry {
    /// The user who paused. Empty where the annotation was set by hand.
    by: Text,
    /// Why, in that user's words.
    why: Text,
    /// When the pause was made.
    pub(super) since: Option<Time>,
    /// When it ends. Null if it lasts until `mortise resume`.
    pub(super) until: Option<Time>,
    /// Whether it is for all pools, also those that are added later.
    pub(super) all_pools: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct BreachEntry {
    pub(super) node: Text,
    pub(super) pool: Option<Text>,
    /// The reason for which the node went.
    pub(super) reason: Option<Text>,
    /// When its disruption began.
    pub(super) started_at: Time,
    /// The veto, budget or pause that was against it, for people.
    pub(super) against: Text,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Pool {
    pub(super) name: Text,
    /// The number of its nodes.
    pub(super) nodes: u32,
    pub(super) paused: bool,
    /// Of its pauses, the one that lasts longest.
    pub(super) pause: Option<PauseEntry>,
    /// The reasons for which a node needs a permit: `Empty`, `Drifted`, `Underutilized`, and `Marked`
    /// for drift that mortise has caused.
    #[schemars(with = "Vec<String>")]
    pub(super) gated: Vec<GateReason>,
    /// The nodes that have a permit.
    pub(super) permitted: Vec<Text>,
    /// The nodes that have a hold of mortise's, whether or not they have a reason to go.
    pub(super) holds: Vec<Text>,
    /// The replacement of its drifted nodes. Null if it has none.
    pub(super) rollout: Option<Rollout>,
    /// The nodes that are being disrupted.
    pub(super) leaving: Vec<DisruptedNode>,
    /// The nodes that have their slot, and are being prepared.
    pub(super) preparing: Vec<DisruptedNode>,
    /// The nodes that go next.
    pub(super) next: Vec<DisruptedNode>,
    /// The nodes that have a reason to go and are held, by their first blocker.
    pub(super) held: Vec<HeldNodes>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    /// When its first node drifted.
    pub(super) began_at: Time,
    /// The number of nodes that have gone for drift since then.
    pub(super) done: usize,
    /// That number, and the nodes that are still drifted.
    pub(super) total: usize,
    /// The step that a canary is at, for people.
    pub(super) step: Option<String>,
    /// Whether a canary has halted the rollout.
    pub(super) halted: bool,
    /// When it ends in `mortise simulate` with its defaults, which gets five seconds to look up to
    /// 14 days ahead.
    pub(super) expected_end: Option<Time>,
    /// Why `expectedEnd` is null, for people.
    pub(super) why_no_end: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct DisruptedNode {
    pub(super) node: Text,
    /// The reason for which it goes.
    pub(super) reason: Option<String>,
    /// When it began to leave, or else to be prepared.
    pub(super) since: Option<Time>,
    /// What it waits for, for people.
    pub(super) waits_for: Option<String>,
    /// The kind of the step that it waits for, as in a plan.
    pub(super) step: Option<&'static str>,
    /// That step's deadline.
    pub(super) until: Option<Time>,
}

/// Nodes whose first blocker is of the same kind.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct HeldNodes {
    /// The blocker's kind, as in a plan.
    pub(super) kind: &'static str,
    /// The object or plugin behind the first node's blocker.
    pub(super) by: String,
    pub(super) nodes: Vec<Text>,
    /// The first node's blocker in words, for people.
    pub(super) message: String,
    /// When the clock alone lifts the first node's blocker.
    pub(super) until: Option<Time>,
    /// Whether the nodes are held because no controller is enforcing.
    #[serde(skip)]
    pub(super) lacks_controller: bool,
}

impl PauseEntry {
    pub(super) fn new(pause: &Pause) -> Self {
        Self {
            by: pause.request.by.clone(),
            why: pause.request.why.clone(),
            since: pause.request.since,
            until: pause.until,
            all_pools: pause.all_pools,
        }
    }
}
