//! The JSON plan. Scripts rely on it, so a key is only ever added.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use super::prices::{CatalogEntry, catalog_entry, rounded};
use crate::cluster::{CapacityType, Class, Counts, Reason};
use crate::karpenter::Karpenter;
use crate::plan::{Mode, NodePlan, Note, Plan, PluginFailure, PoolPlan, Verdict, Warning};
use crate::rules::{
    Allowance, Blocker, BudgetRef, BudgetState, Cause, Command, Consumption, Doubt, Drain,
    DrainedPod,
};
use crate::text::to_json;
use crate::time::{Time, format_time, round_up};

impl Plan {
    /// As `mortise plan -o json` prints it.
    pub fn to_json(&self) -> String {
        to_json(self)
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let plugins = self.plugins.iter().map(|plugin| Plugin {
            name: &plugin.name,
            mode: Words(&plugin.mode),
            error: plugin.failure.as_ref().map(Words),
        });
        let shadows = self.shadows.iter().map(|shadow| Shadow {
            plugins: shadow.plugins.iter().map(|name| &**name).collect(),
            failed: shadow.failed.iter().map(|name| &**name).collect(),
            changes: shadow.changes.iter().map(|change| node(&change.would_be)).collect(),
        });
        let document = Document {
            version: 1,
            at: format_time(self.at),
            karpenter: &self.karpenter,
            read: self.read,
            catalog: self.catalog.as_ref().map(catalog_entry),
            commands: self.commands.iter().map(|each| command(each)).collect(),
            warnings: self.warnings.iter().map(Words).collect(),
            node_pools: self.pools.iter().map(pool).collect(),
            nodes: self.nodes.iter().map(node).collect(),
            plugins: plugins.collect(),
            shadow: shadows.collect(),
        };
        document.serialize(serializer)
    }
}

/// A value as the string that it displays as.
struct Words<'a, T>(&'a T);

impl<T: Display> Serialize for Words<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    at: String,
    karpenter: &'a Karpenter,
    #[serde(with = "Read")]
    read: Counts,
    catalog: Option<CatalogEntry<'a>>,
    commands: Vec<CommandEntry<'a>>,
    warnings: Vec<Words<'a, Warning>>,
    node_pools: Vec<Pool<'a>>,
    nodes: Vec<Node<'a>>,
    plugins: Vec<Plugin<'a>>,
    shadow: Vec<Shadow<'a>>,
}

#[derive(Serialize)]
#[serde(remote = "Counts", rename_all = "camelCase")]
struct Read {
    node_pools: usize,
    node_claims: usize,
    nodes: usize,
    pods: usize,
    #[serde(rename = "podDisruptionBudgets")]
    pdbs: usize,
    events: usize,
    volumes: usize,
    node_classes: usize,
    settings_files: usize,
    others: usize,
}

#[derive(Serialize)]
struct Pool<'a> {
    name: &'a str,
    nodes: u32,
    consumers: Vec<Consumer<'a>>,
    #[serde(serialize_with = "budgets")]
    budgets: &'a [(Reason, Allowance)],
}

#[derive(Serialize)]
struct Consumer<'a> {
    name: &'a str,
    why: Words<'a, Consumption>,
}

#[derive(Serialize)]
struct Budget<'a> {
    allowed: Option<u32>,
    remaining: Option<u32>,
    state: Words<'a, BudgetState>,
    tightest: Option<Words<'a, BudgetRef>>,
    until: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Node<'a> {
    name: &'a str,
    node_claim: Option<&'a str>,
    node_pool: Option<&'a str>,
    verdict: Words<'a, Verdict>,
    reason: Option<&'a str>,
    class: Option<String>,
    cause: Option<Words<'a, Cause>>,
    score: i64,
    price: Option<f64>,
    /// Of its command, which may take other nodes too.
    saving: Option<f64>,
    blockers: Vec<Held<'a>>,
    notes: Vec<Remark<'a>>,
    drain: Option<Summary<'a>>,
}

#[derive(Serialize)]
pub(super) struct Held<'a> {
    kind: &'static str,
    by: &'a str,
    until: Option<String>,
    message: Words<'a, Blocker>,
}

#[derive(Serialize)]
struct Remark<'a> {
    kind: &'static str,
    message: Words<'a, Note>,
}

#[derive(Serialize)]
struct Plugin<'a> {
    name: &'a str,
    mode: Words<'a, Mode>,
    error: Option<Words<'a, PluginFailure>>,
}

#[derive(Serialize)]
struct Shadow<'a> {
    plugins: Vec<&'a str>,
    failed: Vec<&'a str>,
    changes: Vec<Node<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommandEntry<'a> {
    reason: &'a str,
    decision: String,
    nodes: &'a [std::sync::Arc<str>],
    price: Option<f64>,
    saving: Option<f64>,
    least_saving: Option<f64>,
    pods: usize,
    launches: Vec<LaunchEntry<'a>>,
    ties: &'a [std::sync::Arc<str>],
    doubt: Option<Words<'a, Doubt>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LaunchEntry<'a> {
    node_pool: &'a str,
    capacity_type: Option<&'static str>,
    instance_type: Option<&'a str>,
    price: Option<f64>,
    possible_types: Vec<&'a str>,
    instance_types: Vec<&'a str>,
}

pub(super) fn command(command: &Command) -> CommandEntry<'_> {
    let launches = command.launches.iter().map(|launch| LaunchEntry {
        node_pool: &launch.pool,
        capacity_type: launch.capacity_type.map(CapacityType::name),
        instance_type: launch.instance_type.as_deref(),
        price: launch.price.map(rounded),
        possible_types: launch.possible_types().collect(),
        instance_types: launch.instance_types().collect(),
    });
    CommandEntry {
        reason: command.reason.name(),
        decision: command.decision().to_string(),
        nodes: &command.nodes,
        price: command.price.map(rounded),
        saving: command.saving().map(rounded),
        least_saving: command.least_saving().map(rounded),
        pods: command.moves.len(),
        launches: launches.collect(),
        ties: &command.ties,
        doubt: command.doubt.as_ref().map(Words),
    }
}

fn pool(pool: &PoolPlan) -> Pool<'_> {
    let consumers =
        pool.consumers.iter().map(|each| Consumer { name: &each.name, why: Words(&each.why) });
    Pool {
        name: &pool.name,
        nodes: pool.nodes,
        consumers: consumers.collect(),
        budgets: &pool.budgets,
    }
}

fn budgets<S: Serializer>(
    budgets: &[(Reason, Allowance)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(budgets.iter().map(|(reason, allowance)| {
        let budget = Budget {
            allowed: allowance.allowed,
            remaining: allowance.remaining,
            state: Words(&allowance.state),
            tightest: allowance.tightest.as_ref().map(Words),
            until: allowance.reopens.map(end_of_wait),
        };
        (reason.name(), budget)
    }))
}

pub(super) fn held(blocker: &Blocker) -> Held<'_> {
    Held {
        kind: blocker.kind(),
        by: blocker.by(),
        until: blocker.until().map(end_of_wait),
        message: Words(blocker),
    }
}

pub(super) fn node(node: &NodePlan) -> Node<'_> {
    Node {
        name: &node.name,
        node_claim: node.claim.as_deref(),
        node_pool: node.pool.as_deref(),
        verdict: Words(&node.verdict),
        reason: node.reason.as_ref().map(Reason::name),
        class: node.class.as_ref().map(Class::to_string),
        cause: node.cause.as_ref().map(Words),
        score: node.score,
        price: node.price.map(rounded),
        saving: node.command.as_ref().and_then(|command| command.saving()).map(rounded),
        drain: node.drain.as_ref().map(summary),
        blockers: node.blockers.iter().map(held).collect(),
        notes: node
            .notes
            .iter()
            .map(|note| Remark { kind: note.kind(), message: Words(note) })
            .collect(),
    }
}

/// Rounded up, so that a plan for the time shown no longer has the blocker.
pub(super) fn end_of_wait(time: Time) -> String {
    format_time(round_up(time))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodEntry<'a> {
    pod: &'a str,
    tier: u8,
    how: String,
    at: Option<String>,
    grace: Option<i64>,
    asked: i64,
    cut_short: bool,
    protection: Option<Held<'a>>,
}

/// What a plan says of a pick's drain.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary<'a> {
    seconds: Option<i64>,
    cut_short: Vec<PodEntry<'a>>,
}

pub(super) fn pod_entry(pod: &DrainedPod) -> PodEntry<'_> {
    PodEntry {
        pod: &pod.pod,
        tier: pod.tier as u8 + 1,
        how: pod.how.to_string(),
        at: pod.at.map(format_time),
        grace: pod.grace,
        asked: pod.asked,
        cut_short: pod.is_cut_short(),
        protection: pod.protection.as_ref().map(held),
    }
}

pub(super) fn summary(drain: &Drain) -> Summary<'_> {
    Summary {
        seconds: drain.length().map(|length| length.num_seconds()),
        cut_short: drain.cut_short().map(pod_entry).collect(),
    }
}
