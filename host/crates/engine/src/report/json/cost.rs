//! The JSON of `mortise cost`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::sources::{CatalogEntry, KarpenterEntry};
use super::values::{FormatVersion, Timestamp, serialize_with_sorted_keys};
use crate::cost::{Blocked, Cost, Hindrance, Miss, Missed, Waste};
use crate::report::prices::rounded;

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_with_sorted_keys(&CostDocument::new(self), serializer)
    }
}

/// What a cluster costs, and how much of that is waste. Amounts are for an hour, in the catalog's
/// currency, and null where no catalog tells them.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::report) struct CostDocument<'a> {
    version: FormatVersion,
    /// The time of the answer.
    at: Timestamp,
    karpenter: KarpenterEntry,
    /// The warnings on the input and the budgets, for people.
    warnings: Vec<String>,
    /// Null with no prices.
    catalog: Option<CatalogEntry<'a>>,
    /// The price of all nodes, also of those that Karpenter does not manage.
    hourly: Option<f64>,
    /// The sum of `willSave`, `blockedTotal` and `missedTotal`.
    waste: Option<f64>,
    /// What Karpenter will save by itself.
    will_save: Option<f64>,
    /// The nodes on which it will save that.
    will_save_on: &'a [Arc<str>],
    /// What Karpenter would save beyond that with no blocker at all.
    blocked_total: Option<f64>,
    /// What would be left to save even then, because Karpenter's search misses it.
    missed_total: Option<f64>,
    /// What lifting each blocker would save. These do not add up to `blockedTotal`.
    blocked: Vec<BlockedEntry<'a>>,
    /// The moves that Karpenter's search misses.
    missed: Vec<MissedEntry<'a>>,
    /// The nodes that have no price.
    unpriced: &'a [Arc<str>],
}

#[derive(Serialize, JsonSchema)]
struct BlockedEntry<'a> {
    #[serde(flatten)]
    blocker: BlockerEntry<'a>,
    /// The other blockers that must be lifted too.
    with: Vec<BlockerEntry<'a>>,
    #[serde(flatten)]
    waste: WasteEntry<'a>,
}

#[derive(Serialize, JsonSchema)]
struct BlockerEntry<'a> {
    /// The rule that prevents the saving, such as `pdb`.
    kind: &'static str,
    /// The object or plugin behind it.
    by: &'a str,
    /// The blocker in words, for people.
    message: String,
    /// When the clock alone lifts it. Null if it does not.
    until: Option<Timestamp>,
    /// Whose it is: a workload, a NodePool, a plugin, or the person who has paused the pool.
    owner: String,
    /// How to lift it, for people.
    fix: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MissedEntry<'a> {
    /// `search`: Karpenter never tries these nodes together. `budget`: the budgets allow fewer nodes
    /// at once. `rule`: one of Karpenter's rules is against the move.
    kind: &'static str,
    /// Why Karpenter misses the move, for people.
    why: String,
    /// How to get the saving, for people. Null if no way is known.
    fix: Option<&'static str>,
    /// The instance type that could replace the nodes. Null if they need no replacement.
    instance_type: Option<&'a str>,
    #[serde(flatten)]
    waste: WasteEntry<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WasteEntry<'a> {
    /// What could be saved.
    saving: Option<f64>,
    /// The nodes that would go.
    nodes: &'a [Arc<str>],
    /// Their idle CPU, in cores.
    idle_cpu: f64,
    /// Their idle memory, in bytes.
    idle_memory: i64,
}

impl<'a> CostDocument<'a> {
    fn new(cost: &'a Cost) -> Self {
        let blocked = cost.blocked.iter().filter_map(|blocked| BlockedEntry::new(cost, blocked));
        Self {
            version: FormatVersion,
            at: Timestamp(cost.at),
            karpenter: KarpenterEntry::new(&cost.karpenter),
            warnings: cost.warnings.iter().map(ToString::to_string).collect(),
            catalog: cost.catalog.as_ref().map(CatalogEntry::new),
            hourly: cost.hourly.map(rounded),
            waste: cost.waste().map(rounded),
            will_save: cost.will_save.saving.map(rounded),
            will_save_on: &cost.will_save.nodes,
            blocked_total: cost.all_blocked.saving.map(rounded),
            missed_total: cost.missed_saving().map(rounded),
            blocked: blocked.collect(),
            missed: cost.missed.iter().map(MissedEntry::new).collect(),
            unpriced: &cost.unpriced,
        }
    }
}

impl<'a> BlockedEntry<'a> {
    fn new(cost: &Cost, blocked: &'a Blocked) -> Option<Self> {
        let (first, others) = blocked.by.split_first()?;
        Some(Self {
            blocker: BlockerEntry::new(cost, first),
            with: others.iter().map(|other| BlockerEntry::new(cost, other)).collect(),
            waste: WasteEntry::new(&blocked.waste),
        })
    }
}

impl<'a> BlockerEntry<'a> {
    fn new(cost: &Cost, hindrance: &'a Hindrance) -> Self {
        Self {
            kind: hindrance.kind(),
            by: hindrance.by(),
            message: hindrance.to_string(),
            until: hindrance.until().map(Timestamp),
            owner: cost.owner(hindrance),
            fix: cost.fix(hindrance),
        }
    }
}

impl<'a> MissedEntry<'a> {
    fn new(missed: &'a Missed) -> Self {
        let kind = match missed.why {
            Miss::Bisection | Miss::NotFirst(_) => "search",
            Miss::Budget(_) => "budget",
            Miss::Rule(_) => "rule",
        };
        Self {
            kind,
            why: missed.why.to_string(),
            fix: missed.why.fix(),
            instance_type: missed.instance_type.as_deref(),
            waste: WasteEntry::new(&missed.waste),
        }
    }
}

impl<'a> WasteEntry<'a> {
    fn new(waste: &'a Waste) -> Self {
        Self {
            saving: waste.saving.map(rounded),
            nodes: &waste.nodes,
            idle_cpu: waste.idle_cpu as f64 / 1000.0,
            idle_memory: waste.idle_memory,
        }
    }
}
