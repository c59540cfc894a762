//! Why a NodePool launches no node for a pod.

use std::sync::Arc;

/// Why a NodePool launches no node for a pod. It displays as words that follow the pool's name.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Obstacle {
    /// It is not ready, or is being deleted, in these words.
    #[non_exhaustive]
    Unusable { state: Arc<str> },
    /// The pod does not tolerate this taint of its template.
    #[non_exhaustive]
    Taint { taint: String },
    /// What it allows of a label is not what the pod or its volume needs.
    #[non_exhaustive]
    Label { needed: String, allowed: String },
    /// Its nodes use so much of a limit that no new one fits, even without the one that would go.
    /// A limit of `needed` is the least that might do. CPU is in thousandths of a core.
    #[non_exhaustive]
    Limit { resource: Arc<str>, limit: i64, used: i64, needed: i64 },
    /// None of its instance types in the catalog suits the pod and can hold it beside the
    /// DaemonSets.
    NoInstanceType,
    /// Those that would do have fewer values of this label than its `minValues`.
    #[non_exhaustive]
    MinValues { label: Arc<str>, needed: usize, found: usize },
    /// A DaemonSet, or another pod on the new node, has one of the pod's host ports.
    HostPort,
    /// No new node of it meets the affinity or spread of the pod.
    Topology,
    /// All zones that suit the pod are shifted away from. This is the first of them.
    #[non_exhaustive]
    ZonalShift { zone: Arc<str> },
    /// It is static, and has more nodes than `replicas`.
    #[non_exhaustive]
    OverReplicas { nodes: usize, replicas: u32 },
}
