//! How the AWS provider sizes an instance type, from its shape and the `EC2NodeClass`.

use serde::{Deserialize, Serialize};

use super::{InstanceType, TypeRow};
use crate::cluster::{Resources, Text};
use crate::karpenter::labels::{ARCH, OS};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const DISK: &str = "ephemeral-storage";
pub(crate) const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
const LOCAL_NVME: &str = "karpenter.k8s.aws/instance-local-nvme";

/// The resources for which the provider launches a type only if no plain one would do.
pub(crate) const ACCELERATORS: [&str; 5] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
];

/// What an `EC2NodeClass` says about the size and the zones of its nodes. Dumps store this type.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ClassSizing {
    pub(crate) family: Family,
    pub(crate) max_pods: Option<i64>,
    pub(crate) pods_per_core: Option<i64>,
    pub(crate) kube_reserved: Vec<(Text, i64)>,
    pub(crate) system_reserved: Vec<(Text, i64)>,
    pub(crate) memory_eviction: Option<Eviction>,
    pub(crate) disk_eviction: Option<Eviction>,
    pub(crate) disk: Option<i64>,
    pub(crate) uses_instance_store: bool,
    /// The zones of the class's subnets. The list is empty if its status does not tell.
    pub(crate) zones: Vec<Text>,
    /// The architectures of the class's images. The list is empty if its status does not tell.
    pub(crate) architectures: Vec<Text>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Family {
    #[default]
    Linux,
    Bottlerocket,
    Windows,
}

/// A threshold of `evictionHard`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Eviction {
    Bytes(i64),
    Percent(f64),
}

impl Eviction {
    fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            // The kubelet takes 100% to turn the threshold off.
            Self::Percent(100.0) => 0,
            Self::Percent(percent) => (capacity as f64 / 100.0 * percent).ceil() as i64,
        }
    }
}

/// Estimates the bytes of memory that a node will show, as Karpenter does until it has seen one.
pub(crate) fn memory_capacity(nominal_mib: i64, is_arm: bool, overhead_share: f64) -> i64 {
    let mib = nominal_mib - if is_arm { 64 } else { 0 };
    (mib - (mib as f64 * overhead_share).ceil() as i64).saturating_mul(MIB)
}

/// The CPU that is reserved for the kubelet: 6% of the first core, 1% of the second, 0.5% of the
/// next two and 0.25% of the rest.
fn reserved_cpu(millis: i64) -> i64 {
    let tiers = [(0, 1000, 0.06), (1000, 2000, 0.01), (2000, 4000, 0.005), (4000, 1 << 31, 0.0025)];
    let shares = tiers.map(|(from, to, share)| (millis.clamp(from, to) - from) as f64 * share);
    shares.into_iter().map(|share| share as i64).sum()
}

impl ClassSizing {
    /// Sizes `row` for this class, and makes its offerings unavailable where the class has no
    /// subnet or no image.
    pub(super) fn apply(&self, instance_type: &InstanceType, zones: &[Text], row: &mut TypeRow) {
        // The catalog has the number of pods that the type's network interfaces allow.
        let network_pods = instance_type.capacity.pods;
        row.capacity.pods = self.pods(network_pods, row.capacity.cpu);
        row.capacity.set(DISK.into(), self.disk_of(row));
        row.allocatable = row.capacity.clone();
        let overhead = self.overhead(&row.capacity, network_pods);
        row.allocatable.subtract(instance_type.overhead.as_ref().unwrap_or(&overhead));
        if instance_type.has_estimated_pods {
            // For the common categories, the rule of thumb is seldom off by more than a factor of three.
            let is_common = matches!(row.label(CATEGORY), Some("c" | "m" | "r" | "t"));
            let mut least = row.capacity.clone();
            least.subtract(&self.overhead(&row.capacity, network_pods.saturating_mul(3)));
            least.pods = self.pods(if is_common { network_pods / 3 } else { 8 }, row.capacity.cpu);
            row.least_allocatable = Some(least);
        }
        let arch = row.label(ARCH).unwrap_or("amd64");
        let is_windows = self.family == Family::Windows;
        let has_image = (!is_windows || arch == "amd64")
            && (self.architectures.is_empty()
                || self.architectures.iter().any(|known| **known == *arch));
        for offering in &mut row.offerings {
            let zone = &zones[offering.id.zone()];
            offering.is_available &=
                has_image && (self.zones.is_empty() || self.zones.contains(zone));
        }
        if is_windows {
            row.labels = row.labels.with(OS, Some("windows"));
        }
    }

    /// Whether the network interfaces alone decide how many pods a node takes.
    pub(crate) fn leaves_pods_to_the_network(&self) -> bool {
        self.max_pods.or(self.pods_per_core).is_none() && self.family != Family::Windows
    }

    fn pods(&self, network_pods: i64, cpu: i64) -> i64 {
        let default = if self.family == Family::Windows { 110 } else { network_pods };
        let pods = self.max_pods.unwrap_or(default);
        match self.pods_per_core {
            Some(per_core @ 1..) if self.family != Family::Bottlerocket => {
                pods.min(per_core.saturating_mul(cpu / 1000))
            }
            _ => pods,
        }
    }

    fn disk_of(&self, row: &TypeRow) -> i64 {
        let local = row.label(LOCAL_NVME).and_then(|gigabytes| gigabytes.parse::<i64>().ok());
        match local {
            Some(gigabytes) if self.uses_instance_store => gigabytes.saturating_mul(1_000_000_000),
            _ if self.family == Family::Windows => self.disk.unwrap_or(50 * GIB),
            _ => self.disk.unwrap_or(20 * GIB),
        }
    }

    /// What pods cannot have: the reservations for the kubelet and the system, and the eviction
    /// thresholds.
    fn overhead(&self, capacity: &Resources, network_pods: i64) -> Resources {
        let counted_pods = match self.family {
            Family::Linux => network_pods,
            Family::Bottlerocket | Family::Windows => self.pods(network_pods, capacity.cpu),
        };
        let mut overhead = Resources::default();
        overhead.cpu = reserved_cpu(capacity.cpu);
        overhead.memory = counted_pods.saturating_mul(11).saturating_add(255).saturating_mul(MIB);
        overhead.set(DISK.into(), GIB);
        for (resource, amount) in &self.kube_reserved {
            overhead.set(resource.clone(), *amount);
        }
        let mut thresholds = Resources::default();
        thresholds.memory =
            self.memory_eviction.map_or(100 * MIB, |threshold| threshold.of(capacity.memory));
        let disk_eviction = self.disk_eviction.unwrap_or(Eviction::Percent(10.0));
        thresholds.set(DISK.into(), disk_eviction.of(capacity.get(DISK)));
        overhead.add(&thresholds);
        overhead.add(&self.system_reserved.iter().cloned().collect());
        overhead
    }
}
