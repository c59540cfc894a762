//! How Karpenter's releases differ. A new release is a few rows here, and `docs/versions.md` shows
//! those that users notice most.
//!
//! Rows up to 1.14 were read in the source at the tags. `DuePodsLeaveTheirTier` and
//! `OptionalConsolidateAfter` were read in the source between 1.14.1 and 1.15. All other rows of 1.15
//! and later rest on Karpenter's documentation.
//!
//! The numbers are those of Karpenter's core. [`Provider`](super::Provider) translates an image's.

use super::version::{Release, Version};

/// The version whose rules hold if nothing tells the version.
pub(super) const ASSUMED: Version = Version::minor(1, 14);
pub(crate) const NEWEST: Version = Version::minor(1, 16);

/// The releases from the first to the last, both included.
type Span = (Release, Release);

const LAST: u16 = u16::MAX;

const fn since(minor: u16, patch: u16) -> Span {
    ((1, minor, patch), (LAST, LAST, LAST))
}

const fn before(minor: u16) -> Span {
    ((1, 0, 0), (1, minor - 1, LAST))
}

/// Some patches of one minor.
const fn patches(minor: u16, first: u16, last: u16) -> Span {
    ((1, minor, first), (1, minor, last))
}

macro_rules! behaviours {
    ($($(#[$doc:meta])* $name:ident: $spans:expr,)*) => {
        /// Something that some releases do and others do not.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Behaviour {
            $($(#[$doc])* $name,)*
        }

        const TABLE: &[(Behaviour, &[Span])] = &[$((Behaviour::$name, &$spans),)*];
    };
}

behaviours! {
    /// A node whose machine is being terminated neither counts in budgets nor uses them.
    BudgetsSkipTerminatingInstances: [since(0, 4)],
    /// Drift is tried before emptiness.
    DriftComesFirst: [before(5)],
    /// Drift passes over a node that has no pod to move.
    DriftSkipsEmptyNodes: [patches(5, 0, 3), patches(6, 0, 1)],
    /// A node is tried again if the API server refuses its condition `DisruptionReason`.
    RetriesRefusedStart: [since(6, 0)],
    /// Several PDBs on one pod keep a disruption from starting.
    SeveralPdbsBlock: [since(7, 0)],
    /// `do-not-disrupt` on a pod may be a duration.
    TimedDoNotDisrupt: [since(12, 0)],
    /// `IGNORE_DRA_REQUESTS` is read, and on by default.
    IgnoreDraRequests: [since(7, 0)],
    /// A resource claim counts for that setting even if no container uses it.
    UnusedClaimsAreDraRequests: [since(14, 0)],
    /// A node is empty if its pods cost nothing to evict, and not only if it has none.
    EmptyByCost: [since(14, 0)],
    /// `karpenter.sh/disruption-cost` comes before `pod-deletion-cost`.
    DisruptionCost: [since(15, 0)],
    /// Consolidation is ordered by price, and not by eviction cost times remaining life.
    ConsolidationByPrice: [since(14, 0)],
    /// A node within `consolidateAfter` offers no room to a consolidation.
    NoRoomWithinConsolidateAfter: [since(14, 0)],
    /// Room is kept for the pods of a leaving node that can never be evicted.
    RoomForPinnedPods: [patches(0, 0, 6), patches(1, 0, 2), patches(2, 0, 2), patches(3, 0, 2)],
    /// `PREFERENCE_POLICY` is read.
    PreferencePolicy: [since(4, 0)],
    /// A pod gives up its soft constraints at once, and does not queue again after each.
    RelaxesAtOnce: [since(4, 0)],
    /// Pools take turns when single nodes are consolidated.
    PoolsTakeTurns: [since(4, 0)],
    /// Capacity reservations can be used, behind the gate `ReservedCapacity`.
    ReservedCapacity: [since(3, 0)],
    /// That gate is on by default.
    ReservedCapacityByDefault: [since(6, 0)],
    /// `MIN_VALUES_POLICY` is read.
    MinValuesPolicy: [since(6, 0)],
    /// A NodeClaim keeps its 600 cheapest instance types, and not 60.
    LongTypeLists: [since(7, 0)],
    /// NodeOverlays can be used, behind the gate `NodeOverlay`.
    NodeOverlays: [since(7, 0)],
    /// A DaemonSet takes room only on the instance types that it selects, and not on all of its pool.
    DaemonsByType: [since(14, 0)],
    /// `limits.nodes` is read.
    NodeLimit: [since(4, 0)],
    /// A node's share of its pool's limits is freed before its replacement is held against them.
    ShareFreedBeforeLaunch: [((1, 2, 0), (1, 5, LAST))],
    /// A launch is held against the NodePool's status, which trails what its nodes use.
    LimitsUseStatus: [before(4)],
    /// A NodeClaim that gets no machine is deleted after 5 minutes, and not after 15.
    LaunchTimeout: [since(7, 0)],
    /// A NodePool may have `replicas`.
    StaticPools: [since(8, 0)],
    /// Unhealthy nodes can be repaired.
    Repair: [since(1, 0)],
    /// Repair replaces first, within budgets, heeds `do-not-repair`, and may reboot.
    GracefulRepair: [since(15, 0)],
    /// A budget that has no `reasons` binds repair too.
    AllBudgetsBindRepair: [patches(15, 0, LAST)],
    /// `nvidia.com/gpu.present` is a label that the provider sets.
    GpuPresentLabel: [since(16, 0)],
    /// A node may be deleted before it is replaced, where there is no room for both.
    TerminateFirst: [since(15, 0)],
    /// A drain's tier waits only for the pods that can still be evicted.
    TiersSkipUnevictablePods: [before(1)],
    /// A pod that is due for deletion no longer holds its tier.
    DuePodsLeaveTheirTier: [since(15, 0)],
    /// A terminating pod is deleted again if its grace would pass the deadline.
    DeadlineCutsTerminatingPods: [since(6, 0)],
    /// A pod that is deleted for the deadline gets at least a second.
    OneSecondOfGrace: [
        patches(0, 9, LAST), patches(1, 5, LAST), patches(2, 5, LAST), patches(3, 5, LAST),
        patches(4, 2, LAST), patches(5, 5, LAST), patches(6, 4, LAST), patches(7, 2, LAST),
        patches(8, 3, LAST), patches(9, 1, LAST), patches(10, 1, LAST), patches(11, 2, LAST),
        since(12, 1),
    ],
    /// An `EC2NodeClass` may have shutdown settings in `spec.kubelet`.
    ShutdownInNodeClass: [since(15, 0)],
    /// A requirement may have the operators `Gte` and `Lte`.
    InclusiveBounds: [since(9, 0)],
    /// A budget may not list a reason twice.
    UniqueBudgetReasons: [since(13, 0)],
    /// The `consolidationPolicy` may be `Balanced`.
    BalancedPolicy: [since(14, 0)],
    /// A budget may list the reason `Unhealthy`.
    UnhealthyBudgets: [since(15, 0)],
    /// A `disruption` block may lack `consolidateAfter`.
    OptionalConsolidateAfter: [since(15, 0)],
}

impl Behaviour {
    fn spans(self) -> &'static [Span] {
        TABLE[self as usize].1
    }

    pub(super) fn is_in(self, release: Release) -> bool {
        self.spans().iter().any(|(first, last)| (*first..=*last).contains(&release))
    }

    /// The first minor release that has this behaviour.
    pub(crate) fn introduced(self) -> Version {
        let ((major, minor, _), _) = self.spans()[0];
        Version::minor(major, minor)
    }
}

#[test]
fn each_row_of_the_manual_has_the_releases_of_the_table() {
    let name = |(major, minor, patch): Release, implied_patch| {
        if patch == implied_patch {
            format!("{major}.{minor}")
        } else {
            format!("{major}.{minor}.{patch}")
        }
    };
    let span = |&(first, last): &Span| match last {
        (LAST, ..) => format!("{}+", name(first, 0)),
        _ if name(first, 0) == name(last, LAST) => name(first, 0),
        (major, minor, LAST) if first.1 == minor => format!("{}–{major}.{minor}.x", name(first, 0)),
        _ => format!("{}–{}", name(first, if last.2 == LAST { 0 } else { LAST }), name(last, LAST)),
    };
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/versions.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let rows = Vec::from_iter(TABLE.iter().map(|(behaviour, spans)| {
        format!("| `{behaviour:?}` | {} |", spans.iter().map(span).collect::<Vec<_>>().join(", "))
    }));
    let shown = Vec::from_iter(manual.lines().filter(|line| line.starts_with("| `")));
    assert!(!shown.is_empty());
    for line in shown {
        assert!(rows.iter().any(|row| line.starts_with(row)), "{line}");
    }
}
