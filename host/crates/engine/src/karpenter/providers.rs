//! What each cloud adds to Karpenter's core: its own patch numbers, labels and repair policies.

use super::version::{Release, Version};
use crate::time::Duration;

/// The cloud provider that launches a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Provider {
    Aws,
    /// EKS Auto Mode, which AWS hosts.
    AutoMode,
    Azure,
    /// Karpenter's own provider for tests.
    Kwok,
    /// Any other provider, which is taken to behave as AWS does.
    #[default]
    Unknown,
}

/// What EKS Auto Mode gives a NodeClaim whose pool says nothing.
pub(crate) const AUTO_MODE_EXPIRE_AFTER: Duration = Duration::hours(336);
pub(crate) const AUTO_MODE_GRACE_PERIOD: Duration = Duration::hours(24);

/// Pairs of a release of the AWS provider and the core release that it is the first to be built on.
/// Only the core releases at which a behaviour changes are listed.
const AWS_CORES: [(Release, Release); 22] = [
    ((1, 0, 6), (1, 0, 4)),
    ((1, 0, 10), (1, 0, 7)),
    ((1, 0, 14), (1, 0, 9)),
    ((1, 1, 6), (1, 1, 3)),
    ((1, 1, 10), (1, 1, 5)),
    ((1, 2, 4), (1, 2, 3)),
    ((1, 2, 8), (1, 2, 5)),
    ((1, 3, 4), (1, 3, 3)),
    ((1, 3, 8), (1, 3, 5)),
    ((1, 4, 4), (1, 4, 2)),
    ((1, 5, 0), (1, 4, 1)),
    ((1, 5, 1), (1, 5, 1)),
    ((1, 5, 4), (1, 5, 4)),
    ((1, 5, 8), (1, 5, 5)),
    ((1, 6, 3), (1, 6, 2)),
    ((1, 6, 8), (1, 6, 4)),
    ((1, 7, 6), (1, 7, 2)),
    ((1, 8, 8), (1, 8, 3)),
    ((1, 9, 2), (1, 9, 1)),
    ((1, 10, 2), (1, 10, 1)),
    ((1, 11, 3), (1, 11, 2)),
    ((1, 12, 2), (1, 12, 1)),
];
const AZURE_CORES: [(Release, Release); 2] = [((0, 7, 0), (1, 0, 4)), ((1, 6, 2), (1, 6, 2))];

/// Azure's notice that it takes a spot machine back.
pub(crate) const PREEMPTION: &str = "PreemptionScheduled";

/// A condition of a Node that repair acts on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RepairPolicy {
    pub(crate) condition: &'static str,
    /// The status that counts as unhealthy, where `None` stands for `Unknown`.
    pub(crate) status: Option<bool>,
    pub(crate) tolerated: Duration,
    /// How long a graceful repair may drain, where the provider says.
    pub(crate) drain_limit: Option<Duration>,
    /// Whether the node is rebooted instead of replaced, if the gate `RebootForRepair` is on.
    pub(crate) reboots: bool,
    /// The condition's reason must name one of these GPU errors. Empty matches any reason.
    xids: &'static [u16],
    /// The first and the last minor release that have this policy.
    minors: (u16, u16),
}

const ONWARDS: u16 = u16::MAX;

const fn policy(
    condition: &'static str,
    status: Option<bool>,
    minutes: i64,
    minors: (u16, u16),
) -> RepairPolicy {
    let tolerated = Duration::minutes(minutes);
    RepairPolicy {
        condition,
        status,
        tolerated,
        drain_limit: None,
        reboots: false,
        xids: &[],
        minors,
    }
}

impl RepairPolicy {
    const fn draining(self, minutes: i64) -> Self {
        Self { drain_limit: Some(Duration::minutes(minutes)), ..self }
    }

    pub(crate) fn matches_reason(&self, reason: &str) -> bool {
        self.xids.is_empty() || self.xids.iter().any(|xid| reason.contains(&format!("XID{xid}")))
    }
}

const GPU: &str = "AcceleratedHardwareReady";

/// For each condition, the first policy that matches counts.
const AWS_REPAIR: [RepairPolicy; 11] = [
    policy("Ready", Some(false), 30, (1, ONWARDS)).draining(10),
    policy("Ready", None, 30, (2, ONWARDS)).draining(10),
    policy(GPU, Some(false), 10, (2, 14)),
    RepairPolicy {
        xids: &[64, 74, 79, 119, 120],
        ..policy(GPU, Some(false), 10, (15, ONWARDS)).draining(5)
    },
    RepairPolicy {
        xids: &[46, 48, 54, 62, 63, 95, 109, 110, 136, 140, 143, 155, 156, 158],
        reboots: true,
        ..policy(GPU, Some(false), 10, (15, ONWARDS)).draining(5)
    },
    policy(GPU, Some(false), 30, (15, ONWARDS)).draining(10),
    policy("StorageReady", Some(false), 30, (2, ONWARDS)).draining(10),
    policy("NetworkingReady", Some(false), 30, (2, ONWARDS)).draining(10),
    policy("KernelReady", Some(false), 30, (2, ONWARDS)).draining(10),
    policy("ContainerRuntimeReady", Some(false), 30, (2, ONWARDS)).draining(10),
    policy("EC2StatusImpaired", Some(true), 2, (16, ONWARDS)).draining(5),
];

const AZURE_REPAIR: [RepairPolicy; 4] = [
    policy("Ready", Some(false), 10, (4, ONWARDS)),
    policy("Ready", None, 10, (4, ONWARDS)),
    policy("kubernetes.azure.com/NodeHealthy", Some(false), 0, (10, ONWARDS)),
    policy(PREEMPTION, Some(true), 0, (13, ONWARDS)),
];

const KWOK_REPAIR: [RepairPolicy; 2] =
    [policy("Ready", Some(false), 10, (1, ONWARDS)), policy("Ready", None, 10, (1, ONWARDS))];

impl Provider {
    /// Tells the provider from the API group of a `nodeClassRef`.
    pub(crate) fn of_group(group: &str) -> Self {
        match group {
            "karpenter.k8s.aws" => Self::Aws,
            "eks.amazonaws.com" => Self::AutoMode,
            "karpenter.azure.com" => Self::Azure,
            "karpenter.kwok.sh" => Self::Kwok,
            _ => Self::Unknown,
        }
    }

    /// The release of Karpenter's core that a release of this provider is built on. The two have
    /// the same minor, but their patch numbers differ.
    pub(super) fn core_of(self, version: Version) -> Release {
        let release @ (major, minor, _) = version.release();
        let cores: &[_] = match self {
            Self::Aws => &AWS_CORES,
            Self::Azure => &AZURE_CORES,
            _ => return release,
        };
        let reached =
            cores.iter().rfind(|(first, _)| ((major, minor, 0)..=release).contains(first));
        reached.map_or((major, minor, 0), |(_, core)| *core)
    }

    pub(super) fn repair_policies(self, minor: u16) -> impl Iterator<Item = &'static RepairPolicy> {
        let policies: &[_] = match self {
            Self::Azure => &AZURE_REPAIR,
            Self::Kwok => &KWOK_REPAIR,
            Self::Aws | Self::AutoMode | Self::Unknown => &AWS_REPAIR,
        };
        policies.iter().filter(move |policy| (policy.minors.0..=policy.minors.1).contains(&minor))
    }
}
