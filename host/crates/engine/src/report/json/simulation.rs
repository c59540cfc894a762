//! The JSON of `mortise simulate`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::plan::{BlockerEntry, PodEntry};
use super::sources::{CatalogEntry, KarpenterEntry};
use super::values::{FormatVersion, Timestamp, serialize_with_sorted_keys};
use crate::cluster::{Class, Reason};
use crate::report::prices::rounded;
use crate::report::simulation::{NamedRun, SimulationReport, count_of_class};
use crate::simulate::{SimulatedDisruption, Simulation};

impl Serialize for SimulationReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let calendar = &self.first().calendar;
        let document = SimulationDocument {
            version: FormatVersion,
            from: Timestamp(calendar.from),
            to: Timestamp(calendar.to),
            assumptions: self.assumptions(),
            run: RunEntry::new(self.runs[0]),
            against: self.runs.get(1).copied().map(RunEntry::new),
        };
        serialize_with_sorted_keys(&document, serializer)
    }
}

/// How a span of time plays out. Amounts are in the catalog's currency.
#[derive(Serialize, JsonSchema)]
pub(in crate::report) struct SimulationDocument<'a> {
    version: FormatVersion,
    /// The span's first instant.
    from: Timestamp,
    /// The first instant after the span.
    to: Timestamp,
    /// What the simulation takes for granted, for people.
    assumptions: Vec<String>,
    #[serde(flatten)]
    run: RunEntry<'a>,
    /// The same span under the config of --against. Null without that flag.
    against: Option<RunEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RunEntry<'a> {
    /// The name of the config.
    config: &'a str,
    karpenter: KarpenterEntry,
    /// Null with no prices.
    catalog: Option<CatalogEntry<'a>>,
    /// What the nodes cost over time. Empty with no prices.
    costs: Vec<CostEntry>,
    /// The disruptions that start in the span, in that order.
    disruptions: Vec<DisruptionEntry<'a>>,
    /// The disruptions that were under way at its start.
    under_way: Vec<DisruptionEntry<'a>>,
    /// The first failure of each plugin that failed.
    plugin_failures: Vec<FailureEntry<'a>>,
    /// The warnings on the input and the budgets, for people.
    warnings: Vec<String>,
    summary: SummaryEntry<'a>,
}

#[derive(Serialize, JsonSchema)]
struct CostEntry {
    /// The time from which this cost holds.
    at: Timestamp,
    /// What all nodes cost an hour.
    hourly: f64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DisruptionEntry<'a> {
    /// The node's name.
    name: &'a str,
    node_pool: Option<&'a str>,
    /// Null where the objects of a node that was leaving do not tell.
    reason: Option<&'a str>,
    /// `graceful` or `forceful`. Null where the reason is.
    class: Option<String>,
    /// Why the reason applied, for people.
    cause: &'a str,
    /// When the node takes its slot.
    start: Timestamp,
    /// When the node is gone, which may be after the span. Null if its drain is stuck.
    end: Option<Timestamp>,
    /// The node that is launched for its pods. Null if none is.
    replacement: Option<&'a str>,
    /// The instance type of that node, where a catalog tells it.
    replacement_type: Option<&'a str>,
    /// The pods that the drain cuts short.
    cut_short: Vec<PodEntry<'a>>,
    /// The protected pods that the drain waits for without end.
    stuck: Vec<PodEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct FailureEntry<'a> {
    /// The plugin's name in the config.
    name: &'a str,
    /// The simulated time of the failure.
    at: Timestamp,
    /// The failure in words, for people.
    error: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SummaryEntry<'a> {
    /// The number of disruptions that start in the span.
    disruptions: usize,
    /// That number for each reason.
    by_reason: BTreeMap<&'a str, usize>,
    by_class: ClassesEntry,
    peak: PeakEntry,
    /// Null if no node was drifted at the start.
    rollout: Option<RolloutEntry>,
    /// The nodes that reached their expiry before they could go gracefully.
    forced_expiries: Vec<ExpiryEntry<'a>>,
    /// Null with no prices.
    hourly: Option<HourlyEntry>,
    /// The cost over the whole span. Null with no prices.
    cost: Option<f64>,
    /// The number of pods that drains cut short.
    pods_cut_short: usize,
    /// The workloads that are left with no ready pod for a while, the longest first.
    outages: Vec<OutageEntry<'a>>,
    /// The nodes whose drains never end.
    stuck: Vec<&'a str>,
    /// The nodes that have a reason to go at the end, and are still held.
    held: Vec<HeldEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct OutageEntry<'a> {
    /// The workload, as namespace/Kind/name.
    workload: &'a str,
    /// The seconds in which it has no ready pod.
    seconds: i64,
    /// How often that happens.
    times: usize,
}

/// The number of disruptions of each class.
#[derive(Serialize, JsonSchema)]
struct ClassesEntry {
    graceful: usize,
    forceful: usize,
}

/// The most nodes that are disrupted at once.
#[derive(Serialize, JsonSchema)]
struct PeakEntry {
    nodes: usize,
    /// When that is. Null with no disruption.
    at: Option<Timestamp>,
}

/// What becomes of the nodes that are drifted at the start.
#[derive(Serialize, JsonSchema)]
struct RolloutEntry {
    /// How many they are.
    nodes: usize,
    /// How many of them are still there at the end.
    left: usize,
    /// When the last is gone. Null if that is not within the span.
    end: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ExpiryEntry<'a> {
    /// The node's name.
    name: &'a str,
    /// When it expired.
    at: Timestamp,
    /// The last graceful reason that it had. Null if it had none.
    reason: Option<&'a str>,
    /// All that kept it from going sooner.
    held_by: Vec<BlockerEntry<'a>>,
}

/// What all nodes cost an hour, at the start and at the end of the span.
#[derive(Serialize, JsonSchema)]
struct HourlyEntry {
    start: f64,
    end: f64,
}

#[derive(Serialize, JsonSchema)]
struct HeldEntry<'a> {
    /// The node's name.
    name: &'a str,
    /// Its reason to go.
    reason: Option<&'a str>,
    /// Since when it has been held.
    since: Timestamp,
    /// What holds it at the end.
    blockers: Vec<BlockerEntry<'a>>,
}

impl<'a> RunEntry<'a> {
    fn new(NamedRun { config, run }: NamedRun<'a>) -> Self {
        let disruption = |disruption| DisruptionEntry::new(run, disruption);
        let costs = run
            .costs
            .iter()
            .map(|&(time, hourly)| CostEntry { at: Timestamp(time), hourly: rounded(hourly) });
        let failures = run.failures.iter().map(|failure| FailureEntry {
            name: &failure.plugin,
            at: Timestamp(failure.at),
            error: failure.what.to_string(),
        });
        Self {
            config,
            karpenter: KarpenterEntry::new(&run.calendar.karpenter),
            catalog: run.catalog.as_ref().map(CatalogEntry::new),
            costs: costs.collect(),
            disruptions: run.disruptions.iter().map(disruption).collect(),
            under_way: run.under_way.iter().map(disruption).collect(),
            plugin_failures: failures.collect(),
            warnings: run.warnings.iter().map(ToString::to_string).collect(),
            summary: SummaryEntry::new(run),
        }
    }
}

impl<'a> DisruptionEntry<'a> {
    fn new(run: &Simulation, disruption: &'a SimulatedDisruption) -> Self {
        let reason = disruption.reason.as_ref();
        Self {
            name: &disruption.name,
            node_pool: disruption.pool.as_deref(),
            reason: reason.map(Reason::name),
            class: reason.map(|reason| reason.class_in(&run.calendar.karpenter).to_string()),
            cause: &disruption.why,
            start: Timestamp(disruption.start),
            end: disruption.end.map(Timestamp),
            replacement: disruption.replacement.as_deref(),
            replacement_type: disruption.replacement_type.as_deref(),
            cut_short: disruption.cut_short.iter().map(PodEntry::new).collect(),
            stuck: disruption.stuck.iter().map(PodEntry::new).collect(),
        }
    }
}

impl<'a> SummaryEntry<'a> {
    fn new(run: &'a Simulation) -> Self {
        let by_reason = run.by_reason().into_iter().map(|(reason, count)| (reason.name(), count));
        let expiries = run.forced_expiries().into_iter().map(|expiry| ExpiryEntry {
            name: &expiry.disruption.name,
            at: Timestamp(expiry.disruption.start),
            reason: expiry.held.last().map(|period| period.reason.name()),
            held_by: expiry.held_by().into_iter().map(BlockerEntry::new).collect(),
        });
        let held = run.held.iter().map(|node| HeldEntry {
            name: &node.plan.name,
            reason: node.plan.reason.as_ref().map(Reason::name),
            since: Timestamp(node.since),
            blockers: node.plan.blockers.iter().map(BlockerEntry::new).collect(),
        });
        Self {
            disruptions: run.disruptions.len(),
            by_reason: by_reason.collect(),
            by_class: ClassesEntry {
                graceful: count_of_class(run, Class::Graceful),
                forceful: count_of_class(run, Class::Forceful),
            },
            peak: match run.peak() {
                Some((nodes, time)) => PeakEntry { nodes, at: Some(Timestamp(time)) },
                None => PeakEntry { nodes: 0, at: None },
            },
            rollout: run.rollout.map(|rollout| RolloutEntry {
                nodes: rollout.nodes,
                left: rollout.left,
                end: rollout.end.map(Timestamp),
            }),
            forced_expiries: expiries.collect(),
            hourly: run
                .hourly()
                .map(|(start, end)| HourlyEntry { start: rounded(start), end: rounded(end) }),
            cost: run.total_cost().map(rounded),
            pods_cut_short: run.cut_short().count(),
            outages: run
                .outages
                .iter()
                .map(|outage| OutageEntry {
                    workload: &outage.workload,
                    seconds: outage.length.num_seconds(),
                    times: outage.times,
                })
                .collect(),
            stuck: run.stuck().map(|disruption| &*disruption.name).collect(),
            held: held.collect(),
        }
    }
}
