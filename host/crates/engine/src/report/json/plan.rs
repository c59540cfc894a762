//! The JSON of `mortise plan`. Other commands use its nodes, blockers, commands and pods too.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::sources::{CatalogEntry, KarpenterEntry};
use super::values::{ByReason, FormatVersion, Timestamp};
use crate::cluster::{CapacityType, Class, Counts, Reason};
use crate::plan::{NodePlan, Plan, PoolPlan};
use crate::report::prices::rounded;
use crate::rules::{Allowance, Blocker, Command, Drain, DrainedPod, Launch, PreparationStep, Wait};
use crate::text::to_json;

impl Plan {
    /// Returns what `mortise plan -o json` prints.
    pub fn to_json(&self) -> String {
        to_json(self)
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        PlanDocument::new(self).serialize(serializer)
    }
}

/// What may be disrupted at one time, for which reason, and what holds the rest. Amounts are for an
/// hour, in the catalog's currency, and null where no catalog tells them. Later releases add no
/// value to `class`, and one to `verdict` only for a config that asks for it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::report) struct PlanDocument<'a> {
    version: FormatVersion,
    /// The time of the plan.
    at: Timestamp,
    karpenter: KarpenterEntry,
    read: CountsEntry,
    /// Null with no prices.
    catalog: Option<CatalogEntry<'a>>,
    /// The graceful picks, in Karpenter's order.
    commands: Vec<CommandEntry<'a>>,
    /// The warnings on the input and the budgets, for people.
    warnings: Vec<String>,
    /// Each NodePool with its budgets.
    node_pools: Vec<PoolEntry<'a>>,
    /// Every Node, and every NodeClaim that has no Node.
    nodes: Vec<NodeEntry<'a>>,
    /// The plugins of the config.
    plugins: Vec<PluginEntry<'a>>,
    /// What the plugins in shadow mode would change.
    shadow: Vec<ShadowEntry<'a>>,
    /// What the config of `--against` would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<ComparisonEntry<'a>>,
}

/// The number of objects of each kind that were read.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CountsEntry {
    node_pools: usize,
    node_claims: usize,
    nodes: usize,
    pods: usize,
    pod_disruption_budgets: usize,
    events: usize,
    /// PersistentVolumes and their claims.
    volumes: usize,
    node_classes: usize,
    /// Files with the kubelet's settings.
    settings_files: usize,
    /// Objects of other kinds, which are ignored.
    others: usize,
}

#[derive(Serialize, JsonSchema)]
struct PoolEntry<'a> {
    name: &'a str,
    /// The number of nodes that percentages are of.
    nodes: u32,
    /// The nodes that use up its budgets.
    consumers: Vec<ConsumerEntry<'a>>,
    /// What its budgets allow for each reason, before the plan's own picks.
    budgets: ByReason<'a, AllowanceEntry>,
}

#[derive(Serialize, JsonSchema)]
struct ConsumerEntry<'a> {
    /// The node's name.
    name: &'a str,
    /// Why it uses a slot: `leaving`, `not-ready` or `rebooting`.
    why: String,
}

#[derive(Serialize, JsonSchema)]
struct AllowanceEntry {
    /// How many nodes may go at once. Null with no limit.
    allowed: Option<u32>,
    /// How many of those slots are free. Null with no limit.
    remaining: Option<u32>,
    /// `open`: a slot is free. `unlimited`: no active budget applies to the reason. `zero`: a budget
    /// says 0. `used-up`: nodes that are leaving or not ready use every slot. `invalid`: a budget of
    /// the NodePool is faulty, so Karpenter allows 0 for every reason.
    state: String,
    /// The budget that allows least, for people.
    tightest: Option<String>,
    /// When the clock alone frees a slot. Null if it does not.
    until: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeEntry<'a> {
    /// The name of the Node, or of a NodeClaim that has none.
    name: &'a str,
    node_claim: Option<&'a str>,
    node_pool: Option<&'a str>,
    /// `disrupt`: Karpenter will start on it, unless a note says that this is in doubt. `wait`: it has
    /// a reason, and only a budget or `consolidateAfter` holds it. `blocked`: something else holds it.
    /// `preparing`: it has its slot, and Karpenter may not take it yet.
    /// `leaving`: it is being disrupted. `keep`: no reason applies. `unmanaged`: it has no NodeClaim.
    /// `gone`, only from `explain`: it no longer exists.
    #[schemars(extend("enum" = ["disrupt", "preparing", "wait", "blocked", "leaving", "keep", "unmanaged", "gone"]))]
    verdict: String,
    /// The reason that the node is picked for. If it is not picked, the first reason that applies.
    reason: Option<&'a str>,
    /// The class of that reason.
    #[schemars(extend("enum" = ["graceful", "forceful", null]))]
    class: Option<String>,
    /// Why that reason applies, for people.
    cause: Option<String>,
    /// The sum of the plugins' weighted scores.
    score: i64,
    /// What the node costs.
    price: Option<f64>,
    /// What its command saves, also where the node is held. The command may take other nodes too.
    saving: Option<f64>,
    /// Everything that holds that reason. Of the budgets, only the tightest is listed.
    blockers: Vec<BlockerEntry<'a>>,
    /// What else is worth knowing of the node.
    notes: Vec<NoteEntry>,
    /// The drain of a pick, at the worst. Null for other nodes.
    drain: Option<DrainEntry<'a>>,
    /// The steps that plugins want before it goes, in their order. Left out where there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    steps: Vec<StepEntry<'a>>,
}

/// One step of a node's preparation.
#[derive(Serialize, JsonSchema)]
struct StepEntry<'a> {
    /// `cordon`, `wait`, `wait-for`, `ask`, `start-successor`, or `outlast` for a blocker that a prepared node waits out.
    step: &'static str,
    /// `queued`, `running`, `retiring` (the successor is ready), `in-drain` (it is taken once the node is
    /// drained), `done`, `refused`, `timed-out` or `failed`.
    state: &'static str,
    /// The plugin that wants it. Null for `outlast`.
    plugin: Option<&'a str>,
    /// The pod that it is about, as namespace/name.
    pod: Option<&'a str>,
    /// The deadline of a step that has begun.
    until: Option<Timestamp>,
    /// The step in words, for people.
    message: String,
}

impl<'a> StepEntry<'a> {
    fn new(step: &'a PreparationStep) -> Self {
        Self {
            step: step.task.kind(),
            state: step.state.kind(),
            plugin: step.plugin.as_deref(),
            pod: step.task.pod(),
            until: step.until.map(Timestamp),
            message: step.to_string(),
        }
    }
}

/// Something that holds a node.
#[derive(Serialize, JsonSchema)]
pub(super) struct BlockerEntry<'a> {
    /// The rule that holds it, such as `budget`, `pdb` or `plugin-veto`. `by` lists every kind.
    /// `passed-over` means that Karpenter did not take the node when mortise let it go.
    kind: &'static str,
    /// The object behind it. The NodePool for `budget`, `consolidate-after`, `no-nodepool`,
    /// `nodepool-not-ready`, `paused`, `pool-limit`, `repair-limit` and `safety-limit`. The node for
    /// `not-initialized`, `node-do-not-disrupt`, `node-do-not-repair`, `rebooting`,
    /// `drift-skips-empty`, `unmarkable`, `not-prepared` and `passed-over`. The pod, as namespace/name, for
    /// `pod-do-not-disrupt`, `multiple-pdbs` and `no-replacement`. The PDB, as namespace/name, for
    /// `pdb`. The NodeClaim for `unlaunched-claim`. The zone for `zonal-shift`. The plugin's name in
    /// the config for `plugin-veto` and `plugin-error`. For `no-controller`, the node that has a hold
    /// or a request, or the NodePool that is gated.
    by: &'a str,
    /// When the clock alone lifts it. Null if it does not.
    until: Option<Timestamp>,
    /// The blocker in words, for people.
    message: String,
}

#[derive(Serialize, JsonSchema)]
struct NoteEntry {
    /// `karpenter-disagrees`, which comes first: a recent Event of Karpenter's goes against the verdict.
    /// `in-doubt`: Karpenter may pass over this pick.
    /// `only-replica`: a workload other than a Job has no ready pod elsewhere, so it is down while its pod moves.
    /// `passes-protection`: the disruption starts although a PDB or do-not-disrupt protects a pod.
    /// `no-room`, `no-saving`, `soft-constraint` and `fit-not-checked`: why the node is not Underutilized.
    /// `may-be-swapped`: no prices are known, and the node stays unless Karpenter finds a cheaper instance type.
    /// `price-order` and `balanced-may-decline`: no prices are known, and they decide whether this node goes.
    /// `may-go-first`: what Karpenter does with this node if it takes this pool first.
    /// `waiting`: a leaving node waits for a replacement, or for something with no deadline.
    /// `reboots-first`: Karpenter tries a reboot before it replaces the node.
    /// `terminates-first`: the node is deleted before its replacement starts.
    /// `preempted`: Azure is taking the spot machine back.
    /// `mark-lapsed`: mortise made the node drift for a reason that no plugin proposes now.
    /// `ignored`: the node has mortise/ignore, so no plugin applies.
    kind: &'static str,
    /// The note in words, for people.
    message: String,
}

#[derive(Serialize, JsonSchema)]
struct PluginEntry<'a> {
    /// Its name in the config.
    name: &'a str,
    /// `enforce` or `shadow`.
    mode: String,
    /// Its first failure, for people. Null if it did not fail.
    error: Option<String>,
}

/// The plan of another config, where it differs.
#[derive(Serialize, JsonSchema)]
struct ComparisonEntry<'a> {
    /// The other config's name.
    config: &'a str,
    /// The nodes that would change, as they would then be.
    changes: Vec<NodeEntry<'a>>,
}

/// A trial of what the plan would be if some plugins in shadow mode were enforced.
#[derive(Serialize, JsonSchema)]
struct ShadowEntry<'a> {
    /// The plugins that the trial enforces.
    plugins: &'a [Arc<str>],
    /// The plugins that failed only in this trial.
    failed: &'a [Arc<str>],
    /// The nodes that would change, as they would then be.
    changes: Vec<NodeEntry<'a>>,
}

/// One move of Karpenter's: the nodes that go together, and the nodes that are launched for them.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommandEntry<'a> {
    reason: &'a str,
    /// `delete` or `replace`.
    decision: String,
    /// The nodes that go.
    nodes: &'a [Arc<str>],
    /// What those nodes cost together.
    price: Option<f64>,
    /// The saving with the cheapest launches.
    saving: Option<f64>,
    /// The saving with the most expensive launches that the cloud may choose.
    least_saving: Option<f64>,
    /// The number of pods that move.
    pods: usize,
    /// The nodes that are launched.
    launches: Vec<LaunchEntry<'a>>,
    /// Other nodes that Karpenter may take instead, to the same effect.
    ties: &'a [Arc<str>],
    /// Why Karpenter may do something else, for people.
    doubt: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LaunchEntry<'a> {
    node_pool: &'a str,
    /// `on-demand`, `spot` or `reserved`.
    capacity_type: Option<&'static str>,
    /// The cheapest instance type that the cloud may launch.
    instance_type: Option<&'a str>,
    /// The price of that type.
    price: Option<f64>,
    /// All instance types that the cloud may launch.
    possible_types: Vec<&'a str>,
    /// All instance types that the NodeClaim allows, the cheapest first.
    instance_types: Vec<&'a str>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DrainEntry<'a> {
    /// How long the drain takes. Null with no deadline.
    seconds: Option<i64>,
    /// The pods that it cuts short.
    cut_short: Vec<PodEntry<'a>>,
}

/// One pod in a drain.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodEntry<'a> {
    /// The pod, as namespace/name.
    pod: &'a str,
    /// Its step of the drain: 1 for ordinary pods, 2 for DaemonSet pods, 3 for critical pods, and 4
    /// for critical DaemonSet pods.
    #[schemars(range(min = 1, max = 4))]
    tier: u8,
    /// `evicted`, `deleted`, `stuck` or `left`.
    how: String,
    /// When it is told to stop.
    at: Option<Timestamp>,
    /// The seconds that it then gets.
    grace: Option<i64>,
    /// The seconds that it asks for.
    asked: i64,
    /// Whether it gets less time than it asks for, or is stopped despite its protection.
    cut_short: bool,
    /// The PDB or do-not-disrupt that protects it.
    protection: Option<BlockerEntry<'a>>,
}

/// What a leaving node waits for.
#[derive(Serialize, JsonSchema)]
pub(super) struct WaitEntry {
    /// `replacement`, `deletion`, `pods`, `volumes` or `machine`.
    kind: &'static str,
    /// When the wait ends at the latest. Null with no deadline.
    until: Option<Timestamp>,
    /// The wait in words, for people.
    message: String,
}

impl<'a> PlanDocument<'a> {
    fn new(plan: &'a Plan) -> Self {
        let plugins = plan.plugins.iter().map(|plugin| PluginEntry {
            name: &plugin.name,
            mode: plugin.mode.to_string(),
            error: plugin.failure.as_ref().map(ToString::to_string),
        });
        let shadows = plan.shadows.iter().map(|shadow| ShadowEntry {
            plugins: &shadow.plugins,
            failed: &shadow.failed,
            changes: shadow.changes.iter().map(|change| NodeEntry::new(&change.would_be)).collect(),
        });
        Self {
            version: FormatVersion,
            at: Timestamp(plan.at),
            karpenter: KarpenterEntry::new(&plan.karpenter),
            read: CountsEntry::new(&plan.read),
            catalog: plan.catalog.as_ref().map(CatalogEntry::new),
            commands: plan.commands.iter().map(|command| CommandEntry::new(command)).collect(),
            warnings: plan.warnings.iter().map(ToString::to_string).collect(),
            node_pools: plan.pools.iter().map(PoolEntry::new).collect(),
            nodes: plan.nodes.iter().map(NodeEntry::new).collect(),
            plugins: plugins.collect(),
            shadow: shadows.collect(),
            against: plan.comparison.as_ref().map(|comparison| ComparisonEntry {
                config: &comparison.config,
                changes: comparison
                    .changes
                    .iter()
                    .map(|change| NodeEntry::new(&change.would_be))
                    .collect(),
            }),
        }
    }
}

impl CountsEntry {
    fn new(counts: &Counts) -> Self {
        Self {
            node_pools: counts.node_pools,
            node_claims: counts.node_claims,
            nodes: counts.nodes,
            pods: counts.pods,
            pod_disruption_budgets: counts.pdbs,
            events: counts.events,
            volumes: counts.volumes,
            node_classes: counts.node_classes,
            settings_files: counts.settings_files,
            others: counts.others,
        }
    }
}

impl<'a> PoolEntry<'a> {
    fn new(pool: &'a PoolPlan) -> Self {
        let consumers = pool
            .consumers
            .iter()
            .map(|consumer| ConsumerEntry { name: &consumer.name, why: consumer.why.to_string() });
        let budgets = pool
            .budgets
            .iter()
            .map(|(reason, allowance)| (reason.name(), AllowanceEntry::new(allowance)));
        Self {
            name: &pool.name,
            nodes: pool.nodes,
            consumers: consumers.collect(),
            budgets: ByReason(budgets.collect()),
        }
    }
}

impl AllowanceEntry {
    fn new(allowance: &Allowance) -> Self {
        Self {
            allowed: allowance.allowed,
            remaining: allowance.remaining,
            state: allowance.state.to_string(),
            tightest: allowance.tightest.as_ref().map(ToString::to_string),
            until: allowance.reopens.map(Timestamp::end_of_wait),
        }
    }
}

impl<'a> NodeEntry<'a> {
    pub(super) fn new(node: &'a NodePlan) -> Self {
        let notes = node
            .notes
            .iter()
            .map(|note| NoteEntry { kind: note.kind(), message: note.to_string() });
        Self {
            name: &node.name,
            node_claim: node.claim.as_deref(),
            node_pool: node.pool.as_deref(),
            verdict: node.verdict.to_string(),
            reason: node.reason.as_ref().map(Reason::name),
            class: node.class.as_ref().map(Class::to_string),
            cause: node.cause.as_ref().map(ToString::to_string),
            score: node.score,
            price: node.price.map(rounded),
            saving: node.command.as_ref().and_then(|command| command.saving()).map(rounded),
            blockers: node.blockers.iter().map(BlockerEntry::new).collect(),
            notes: notes.collect(),
            drain: node.drain.as_ref().map(DrainEntry::new),
            steps: node
                .preparation
                .iter()
                .flat_map(|preparation| &preparation.steps)
                .map(StepEntry::new)
                .collect(),
        }
    }
}

impl<'a> BlockerEntry<'a> {
    pub(super) fn new(blocker: &'a Blocker) -> Self {
        Self {
            kind: blocker.kind(),
            by: blocker.by(),
            until: blocker.until().map(Timestamp::end_of_wait),
            message: blocker.to_string(),
        }
    }
}

impl<'a> CommandEntry<'a> {
    pub(super) fn new(command: &'a Command) -> Self {
        Self {
            reason: command.reason.name(),
            decision: command.decision().to_string(),
            nodes: &command.nodes,
            price: command.price.map(rounded),
            saving: command.saving().map(rounded),
            least_saving: command.least_saving().map(rounded),
            pods: command.moves.len(),
            launches: command.launches.iter().map(LaunchEntry::new).collect(),
            ties: &command.ties,
            doubt: command.doubt.as_ref().map(ToString::to_string),
        }
    }
}

impl<'a> LaunchEntry<'a> {
    fn new(launch: &'a Launch) -> Self {
        Self {
            node_pool: &launch.pool,
            capacity_type: launch.capacity_type.map(CapacityType::name),
            instance_type: launch.instance_type.as_deref(),
            price: launch.price.map(rounded),
            possible_types: launch.possible_types().collect(),
            instance_types: launch.instance_types().collect(),
        }
    }
}

impl<'a> DrainEntry<'a> {
    fn new(drain: &'a Drain) -> Self {
        Self {
            seconds: drain.length().map(|length| length.num_seconds()),
            cut_short: drain.cut_short().map(PodEntry::new).collect(),
        }
    }
}

impl<'a> PodEntry<'a> {
    pub(super) fn new(pod: &'a DrainedPod) -> Self {
        Self {
            pod: &pod.pod,
            tier: pod.tier as u8 + 1,
            how: pod.how.to_string(),
            at: pod.at.map(Timestamp),
            grace: pod.grace,
            asked: pod.asked,
            cut_short: pod.is_cut_short(),
            protection: pod.protection.as_ref().map(BlockerEntry::new),
        }
    }
}

impl WaitEntry {
    pub(super) fn new(wait: &Wait) -> Self {
        let kind = match wait {
            Wait::Replacements { .. } => "replacement",
            Wait::Deletion => "deletion",
            Wait::Pods { .. } => "pods",
            Wait::Volumes { .. } => "volumes",
            Wait::Machine => "machine",
        };
        Self { kind, until: wait.until().map(Timestamp), message: wait.to_string() }
    }
}
