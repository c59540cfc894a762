//! What `az vm list-skus` and Azure's retail price list print, read as Karpenter's provider reads it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::error::JoinError;
use super::{Origin, choose_region};
use crate::cluster::catalog::InstanceType;
use crate::cluster::{CapacityType, Resources};
use crate::input::catalog::draft::{Draft, Quote, Quotes, labels_of};
use crate::karpenter::labels::{ARCH, OS};

const MIB: f64 = (1 << 20) as f64;
const MEMORY_OVERHEAD: f64 = 0.075;
const EVICTION_MIB: f64 = 750.0;

/// An `AKSNodeClass` allows this many pods by default, with the overlay network.
const PODS: i64 = 250;

/// The zone label of a machine that is in no zone.
const NO_ZONE: &str = "0";

/// Kubernetes gets a share of each tier of a machine. A tier is its upper end, in GiB or cores, and
/// that share.
const RESERVED_MEMORY: [(f64, f64); 5] =
    [(4.0, 0.25), (8.0, 0.2), (16.0, 0.1), (128.0, 0.06), (f64::MAX, 0.02)];
const RESERVED_CPU: [(f64, f64); 4] = [(1.0, 0.06), (2.0, 0.04), (4.0, 0.02), (f64::MAX, 0.01)];

#[derive(Debug, Default)]
pub(super) struct Gathered {
    pub(super) skus: Vec<Sku>,
    pub(super) prices: Vec<Price>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sku {
    #[serde(skip)]
    pub(super) name: String,
    pub(super) resource_type: Option<String>,
    pub(super) location_info: Option<Vec<Location>>,
    pub(super) capabilities: Option<Vec<Capability>>,
    pub(super) restrictions: Option<Vec<Restriction>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Location {
    location: String,
    zones: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Capability {
    name: String,
    value: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Restriction {
    r#type: String,
    restriction_info: RestrictedZones,
}

#[derive(Debug, Deserialize)]
struct RestrictedZones {
    zones: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Price {
    arm_region_name: String,
    arm_sku_name: String,
    service_name: String,
    product_name: String,
    sku_name: String,
    meter_name: String,
    r#type: String,
    retail_price: f64,
    currency_code: String,
}

impl Price {
    /// The list also has Windows, reservations, and the same sizes for other services.
    fn is_of_a_linux_machine(&self) -> bool {
        self.service_name == "Virtual Machines"
            && self.r#type == "Consumption"
            && !self.product_name.ends_with(" Windows")
            && !self.product_name.replace(' ', "").contains("CloudServices")
            && !self.meter_name.ends_with(" Low Priority")
    }
}

fn reserved(amount: f64, tiers: &[(f64, f64)]) -> f64 {
    let (mut sum, mut from) = (0.0, 0.0);
    for &(to, share) in tiers {
        sum += (amount.clamp(from, to) - from) * share;
        from = to;
    }
    sum
}

impl Gathered {
    pub(super) fn is_empty(&self) -> bool {
        self.skus.is_empty() && self.prices.is_empty()
    }

    pub(super) fn add_to(
        mut self,
        draft: &mut Draft,
        region: Option<&str>,
    ) -> Result<Origin, JoinError> {
        self.prices.retain(Price::is_of_a_linux_machine);
        let region =
            choose_region(region, self.prices.iter().map(|price| &*price.arm_region_name))?;
        let (Some(region), false) = (region, self.prices.is_empty()) else {
            return Err(JoinError::NoAzurePrices);
        };
        let (mut prices, mut currency) = (BTreeMap::new(), None);
        for price in self.prices.iter().filter(|price| price.arm_region_name == region) {
            let is_spot = price.sku_name.ends_with(" Spot");
            let capacity_type = if is_spot { CapacityType::Spot } else { CapacityType::OnDemand };
            prices.insert((&*price.arm_sku_name, capacity_type), price.retail_price);
            currency = Some(price.currency_code.clone());
        }
        let mut has_sizes = false;
        for sku in &self.skus {
            let mut locations = sku.location_info.iter().flatten();
            let location = locations.find(|info| info.location.eq_ignore_ascii_case(region));
            let Some((location, instance_type)) = location.zip(sku.instance_type()) else {
                continue;
            };
            let mut quotes = Quotes::new();
            for capacity_type in [CapacityType::Spot, CapacityType::OnDemand] {
                let Some(&price) = prices.get(&(&*sku.name, capacity_type)) else { continue };
                let numbers = location.zones.as_deref().unwrap_or_default();
                let quote =
                    |number| Quote { price, is_available: sku.is_open_in(number), free: None };
                for number in numbers {
                    let zone = format!("{region}-{number}");
                    quotes.insert((zone.into(), capacity_type), quote(Some(number)));
                }
                if numbers.is_empty() {
                    quotes.insert((NO_ZONE.into(), capacity_type), quote(None));
                }
            }
            draft.add(instance_type, quotes);
            has_sizes = true;
        }
        if !has_sizes {
            return Err(JoinError::NoAzureSizes { region: region.into() });
        }
        Ok(Origin { name: region.into(), source: "Azure's retail price list", currency })
    }
}

impl Sku {
    fn capability(&self, name: &str) -> Option<&str> {
        self.capabilities
            .iter()
            .flatten()
            .find(|capability| capability.name == name)
            .map(|capability| &*capability.value)
    }

    fn is_open_in(&self, zone: Option<&String>) -> bool {
        !self.restrictions.iter().flatten().any(|restriction| {
            let mut zones = restriction.restriction_info.zones.iter().flatten();
            restriction.r#type == "Location" || zones.any(|closed| Some(closed) == zone)
        })
    }

    /// Returns `None` for what Karpenter never launches: small, constrained and confidential sizes.
    fn instance_type(&self) -> Option<InstanceType> {
        let size = self.name.strip_prefix("Standard_")?;
        let number = |name| self.capability(name).and_then(|text| text.parse::<f64>().ok());
        let (cpus, gib) = (number("vCPUs")?, number("MemoryGB")?);
        let is_confidential = size.starts_with("DC") || size.starts_with("EC");
        if self.resource_type.as_deref() != Some("virtualMachines")
            || cpus < 2.0
            || gib < 3.5
            || size.contains('-')
            || is_confidential
        {
            return None;
        }
        let is_arm = self.capability("CpuArchitectureType") == Some("Arm64");
        let mut labels = BTreeMap::from([
            (ARCH.into(), if is_arm { "arm64" } else { "amd64" }.into()),
            (OS.into(), "linux".into()),
        ]);
        let flag = |name| (self.capability(name) == Some("True")).to_string();
        let gpus = number("GPUs").unwrap_or(0.0);
        for (key, value) in [
            ("name", self.name.clone()),
            ("family", size.chars().take(1).collect()),
            (
                "version",
                size.split('_')
                    .skip(1)
                    .find_map(|part| part.strip_prefix('v'))
                    .unwrap_or("1")
                    .into(),
            ),
            ("cpu", cpus.to_string()),
            ("memory", (gib * 1024.0).floor().to_string()),
            ("gpu-count", gpus.to_string()),
            ("storage-premium-capable", flag("PremiumIO")),
            ("networking-accelerated", flag("AcceleratedNetworkingEnabled")),
        ] {
            labels.insert(format!("karpenter.azure.com/sku-{key}"), value);
        }

        let (mut capacity, mut overhead) = (Resources::default(), Resources::default());
        let bytes = gib.floor() * 1024.0 * MIB;
        capacity.cpu = (cpus * 1000.0) as i64;
        capacity.memory = (bytes - (bytes * MEMORY_OVERHEAD).ceil()) as i64;
        capacity.pods = PODS;
        // The list names no maker, and these are the series with AMD's.
        let is_amd = ["V620", "V710", "MI300X"].iter().any(|series| size.contains(series))
            || size.starts_with("NV") && size.ends_with("as_v4");
        capacity.set(if is_amd { "amd.com/gpu" } else { "nvidia.com/gpu" }.into(), gpus as i64);
        overhead.cpu = (1000.0 * reserved(cpus, &RESERVED_CPU)) as i64;
        let reserved_mib = (1024.0 * reserved(gib, &RESERVED_MEMORY)).floor();
        overhead.memory = ((reserved_mib + EVICTION_MIB) * MIB) as i64;
        Some(InstanceType {
            name: self.name.as_str().into(),
            labels: labels_of(labels),
            capacity,
            overhead: Some(overhead),
            has_estimated_labels: true,
            ..InstanceType::default()
        })
    }
}
