//! What the AWS provider makes of an instance type's name, CPUs and memory.

use std::collections::BTreeMap;

use super::draft::labels_of;
use crate::cluster::Resources;
use crate::cluster::catalog::InstanceType;
use crate::cluster::catalog::aws::memory_capacity;
use crate::karpenter::labels::{ARCH, OS};

pub(super) const PREFIX: &str = "karpenter.k8s.aws/instance-";

/// The default of `VM_MEMORY_OVERHEAD_PERCENT`.
pub(super) const MEMORY_OVERHEAD: f64 = 0.075;

/// An instance type as EC2 describes it.
pub(super) struct Ec2Type<'a> {
    pub(super) name: &'a str,
    pub(super) cpus: i64,
    pub(super) memory_mib: i64,
    pub(super) is_arm: bool,
    /// As many pods as its network interfaces have addresses for.
    pub(super) pods: i64,
    /// Further labels, each by its key after [`PREFIX`].
    pub(super) more_labels: Vec<(&'a str, String)>,
}

/// `m7i-flex` is of the category `m` and the generation 7, and has the options `i`.
struct Family<'a> {
    category: &'a str,
    generation: &'a str,
    options: &'a str,
}

impl<'a> Family<'a> {
    fn of(name: &'a str) -> Self {
        let family = name.split('.').next().unwrap_or(name);
        let split_leading = |text: &'a str, is_in: fn(char) -> bool| {
            text.split_at(text.find(|character| !is_in(character)).unwrap_or(text.len()))
        };
        let (category, rest) = split_leading(family, |character| character.is_ascii_lowercase());
        // The types with most memory have its size before their generation, as in `u-6tb1`.
        let after_size = rest.strip_prefix('-').and_then(|rest| rest.split_once("tb"));
        let rest = after_size.map_or(rest, |(_, rest)| rest);
        let (generation, rest) = split_leading(rest, |character| character.is_ascii_digit());
        Self {
            category,
            generation,
            options: split_leading(rest, |character| character.is_ascii_lowercase()).0,
        }
    }
}

impl<'a> Ec2Type<'a> {
    /// The architecture follows from AWS's naming scheme, and the pods from a rule of thumb.
    pub(super) fn estimated(name: &'a str, cpus: i64, memory_mib: i64) -> Self {
        let Family { category, generation, options } = Family::of(name);
        let pods = match (category, cpus, memory_mib) {
            ("t", _, ..=1024) => 4,
            ("t", _, ..=2048) => 11,
            ("t", _, ..=4096) => 17,
            ("t", _, ..=8192) => 35,
            (_, ..=1, _) => 8,
            (_, 2, _) => 29,
            (_, ..=15, _) => 58,
            (_, ..=63, _) => 234,
            _ => 737,
        };
        let is_arm = category == "a" || options.starts_with('g');
        // The newest generations have twice as many addresses for each interface.
        let is_newest =
            generation.parse::<u32>().is_ok_and(|number| number >= if is_arm { 9 } else { 8 });
        let pods = if is_newest { 2 * pods } else { pods };
        Self { name, cpus, memory_mib, is_arm, pods, more_labels: Vec::new() }
    }

    pub(super) fn instance_type(self, memory_overhead: f64) -> InstanceType {
        let Family { category, generation, .. } = Family::of(self.name);
        let (family, size) = self.name.split_once('.').unwrap_or((self.name, ""));
        let of_name = [
            ("category", category.into()),
            ("generation", generation.into()),
            ("family", family.into()),
            ("size", size.into()),
            ("capability-flex", family.contains("-flex").to_string()),
            ("cpu", self.cpus.to_string()),
            ("memory", self.memory_mib.to_string()),
        ];
        let mut labels = BTreeMap::from([
            (ARCH.into(), if self.is_arm { "arm64" } else { "amd64" }.into()),
            (OS.into(), "linux".into()),
        ]);
        for (key, value) in of_name.into_iter().chain(self.more_labels) {
            if !value.is_empty() {
                labels.insert(format!("{PREFIX}{key}"), value);
            }
        }
        let mut capacity = Resources::default();
        capacity.cpu = self.cpus.saturating_mul(1000);
        capacity.memory = memory_capacity(self.memory_mib, self.is_arm, memory_overhead);
        capacity.pods = self.pods;
        InstanceType {
            name: self.name.into(),
            labels: labels_of(labels),
            capacity,
            ..InstanceType::default()
        }
    }
}
