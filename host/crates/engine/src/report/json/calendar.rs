//! The JSON of `mortise budgets`.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::sources::KarpenterEntry;
use super::values::{ByReason, FormatVersion, Timestamp};
use crate::plan::{Calendar, PoolCalendar};
use crate::rules::Stretch;

impl Serialize for Calendar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let document = CalendarDocument {
            version: FormatVersion,
            karpenter: KarpenterEntry::new(&self.karpenter),
            warnings: self.warnings.iter().map(ToString::to_string).collect(),
            node_pools: self.pools.iter().map(PoolEntry::new).collect(),
        };
        document.serialize(serializer)
    }
}

/// What the budgets allow over time.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::report) struct CalendarDocument<'a> {
    version: FormatVersion,
    karpenter: KarpenterEntry,
    /// The warnings on the input and the budgets, for people.
    warnings: Vec<String>,
    /// Each NodePool with its limits.
    node_pools: Vec<PoolEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct PoolEntry<'a> {
    name: &'a str,
    /// The number of nodes that percentages are of.
    nodes: u32,
    /// For each reason, the spans of time in which its limit stays the same, in order.
    reasons: ByReason<'a, Vec<SpanEntry>>,
}

#[derive(Serialize, JsonSchema)]
struct SpanEntry {
    /// The span's first instant.
    from: Timestamp,
    /// The first instant after the span.
    to: Timestamp,
    /// How many nodes may go at once. Null with no limit.
    allowed: Option<u32>,
}

impl<'a> PoolEntry<'a> {
    fn new(pool: &'a PoolCalendar) -> Self {
        let reasons = pool.reasons.iter().map(|(reason, stretches)| {
            (reason.name(), stretches.iter().map(SpanEntry::new).collect())
        });
        Self { name: &pool.name, nodes: pool.nodes, reasons: ByReason(reasons.collect()) }
    }
}

impl SpanEntry {
    fn new(stretch: &Stretch) -> Self {
        Self { from: Timestamp(stretch.from), to: Timestamp(stretch.to), allowed: stretch.allowed }
    }
}
