//! What AWS's CLI and its price list print, read as Karpenter's provider reads it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, de};

use super::error::JoinError;
use super::{Origin, choose_region};
use crate::cluster::CapacityType;
use crate::cluster::catalog::InstanceType;
use crate::input::catalog::draft::{Draft, Quote, Quotes};
use crate::input::catalog::ec2::{Ec2Type, MEMORY_OVERHEAD};

#[derive(Debug, Default)]
pub(super) struct Gathered {
    pub(super) descriptions: Vec<Description>,
    pub(super) locations: Vec<Location>,
    pub(super) spot_prices: Vec<SpotPrice>,
    /// Each on-demand price with its currency, by region and instance type.
    list_prices: BTreeMap<(String, String), (f64, String)>,
}

/// One item of what `describe-instance-types` prints.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Description {
    instance_type: String,
    supported_usage_classes: Vec<String>,
    hypervisor: Option<String>,
    processor_info: Processor,
    v_cpu_info: Cpus,
    memory_info: Memory,
    network_info: Network,
    instance_storage_info: Option<Storage>,
    ebs_info: Option<Ebs>,
    #[serde(default)]
    gpu_info: Devices,
    #[serde(default)]
    neuron_info: Devices,
    #[serde(default)]
    inference_accelerator_info: Devices,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Processor {
    supported_architectures: Vec<String>,
    sustained_clock_speed_in_ghz: Option<f64>,
    manufacturer: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Cpus {
    default_v_cpus: u32,
}

#[derive(Debug, Deserialize)]
struct Memory {
    #[serde(rename = "SizeInMiB")]
    mib: u32,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Network {
    maximum_network_interfaces: u16,
    #[serde(default)]
    network_cards: Vec<NetworkCard>,
    #[serde(default)]
    default_network_card_index: usize,
    ipv4_addresses_per_interface: u16,
    #[serde(default)]
    encryption_in_transit_supported: bool,
    efa_info: Option<Efa>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NetworkCard {
    maximum_network_interfaces: u16,
    baseline_bandwidth_in_gbps: Option<f64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Efa {
    maximum_efa_interfaces: u16,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Storage {
    #[serde(rename = "TotalSizeInGB")]
    gigabytes: Option<u32>,
    nvme_support: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Ebs {
    ebs_optimized_support: String,
    ebs_optimized_info: Option<EbsSpeed>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EbsSpeed {
    maximum_bandwidth_in_mbps: u32,
}

#[derive(Debug, Default, Deserialize)]
struct Devices {
    #[serde(default, rename = "Gpus", alias = "NeuronDevices", alias = "Accelerators")]
    all: Vec<Device>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Device {
    #[serde(default)]
    name: String,
    manufacturer: Option<String>,
    #[serde(default)]
    count: u16,
    memory_info: Option<Memory>,
    core_info: Option<Cores>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Cores {
    count: u16,
}

/// One item of what `describe-instance-type-offerings` prints.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Location {
    instance_type: String,
    location_type: String,
    location: String,
}

/// One item of what `describe-spot-price-history` prints.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct SpotPrice {
    instance_type: String,
    availability_zone: String,
    product_description: String,
    spot_price: Amount,
    timestamp: chrono::DateTime<chrono::FixedOffset>,
}

/// AWS writes a price as a string.
#[derive(Debug, Clone, Copy)]
struct Amount(f64);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let text = String::deserialize(parser)?;
        text.parse().map(Self).map_err(|_| de::Error::custom(format!("{text:?} is not a price")))
    }
}

/// One item of what `pricing get-products` prints, which is JSON within a string.
pub(super) struct Listing(ListedProduct);

#[derive(Deserialize)]
struct ListedProduct {
    product: Product,
    terms: Terms<PriceTerms>,
}

impl<'de> Deserialize<'de> for Listing {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let product = serde_json::from_str(&String::deserialize(parser)?);
        product.map(Self).map_err(|error| de::Error::custom(format!("in this product: {error}")))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Product {
    #[serde(default)]
    product_family: String,
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Attributes {
    instance_type: String,
    region_code: String,
    operating_system: String,
    pre_installed_sw: String,
    capacitystatus: String,
    marketoption: Option<String>,
    tenancy: String,
}

#[derive(Deserialize)]
pub(super) struct Terms<T> {
    #[serde(rename = "OnDemand")]
    on_demand: Option<T>,
}

pub(super) type PriceTerms = BTreeMap<String, PriceTerm>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PriceTerm {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    price_per_unit: BTreeMap<String, Amount>,
}

impl Product {
    /// Karpenter prices every machine as plain Linux, and bare metal as a dedicated one.
    fn is_what_karpenter_asks_for(&self) -> bool {
        let attributes = &self.attributes;
        let is_machine = matches!(
            (&*self.product_family, &*attributes.tenancy),
            ("Compute Instance", "Shared") | ("Compute Instance (bare metal)", "Dedicated")
        );
        is_machine
            && [
                &attributes.operating_system,
                &attributes.pre_installed_sw,
                &attributes.capacitystatus,
            ] == ["Linux", "NA", "Used"]
            && attributes.marketoption.as_ref().is_none_or(|market| market == "OnDemand")
    }
}

impl Gathered {
    pub(super) fn is_empty(&self) -> bool {
        self.descriptions.is_empty()
            && self.locations.is_empty()
            && self.spot_prices.is_empty()
            && self.list_prices.is_empty()
    }

    pub(super) fn add_listing(&mut self, Listing(ListedProduct { product, terms }): Listing) {
        self.add_product(product, terms.on_demand.as_ref());
    }

    pub(super) fn add_price_list(
        &mut self,
        products: BTreeMap<String, Product>,
        terms: &Terms<BTreeMap<String, PriceTerms>>,
    ) {
        for (sku, product) in products {
            self.add_product(product, terms.on_demand.as_ref().and_then(|all| all.get(&sku)));
        }
    }

    fn add_product(&mut self, product: Product, terms: Option<&PriceTerms>) {
        let dimensions = terms
            .iter()
            .flat_map(|terms| terms.values())
            .flat_map(|term| term.price_dimensions.values());
        let mut amounts = dimensions.flat_map(|dimension| &dimension.price_per_unit);
        if let Some((currency, Amount(price))) = amounts.find(|(_, amount)| amount.0 > 0.0)
            && product.is_what_karpenter_asks_for()
        {
            let Attributes { region_code, instance_type, .. } = product.attributes;
            self.list_prices.insert((region_code, instance_type), (*price, currency.clone()));
        }
    }

    pub(super) fn add_to(
        mut self,
        draft: &mut Draft,
        region: Option<&str>,
    ) -> Result<Origin, JoinError> {
        if self.descriptions.is_empty() {
            return Err(JoinError::NoAwsSizes);
        }
        let region = choose_region(region, self.list_prices.keys().map(|(region, _)| &**region))?;
        let is_in_region = |zone: &str| region.is_none_or(|region| zone.starts_with(region));
        let mut zones: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for offering in &self.locations {
            if offering.location_type == "availability-zone" && is_in_region(&offering.location) {
                zones.entry(&offering.instance_type).or_default().insert(&offering.location);
            }
        }
        if zones.is_empty() && !(self.list_prices.is_empty() && self.spot_prices.is_empty()) {
            return Err(JoinError::NoAwsZones { region: region.map(String::from) });
        }
        self.spot_prices.retain(|price| price.product_description.starts_with("Linux/UNIX"));
        // The history has many prices for one offering, of which the newest is inserted last.
        self.spot_prices.sort_by_key(|price| price.timestamp);
        let mut spot_prices = BTreeMap::new();
        for price in &self.spot_prices {
            spot_prices
                .insert((&*price.instance_type, &*price.availability_zone), price.spot_price.0);
        }

        let mut currency = None;
        for description in &self.descriptions {
            let Some(instance_type) = description.instance_type() else { continue };
            let name = &description.instance_type;
            let listed = self.list_prices.get(&(region.unwrap_or_default().into(), name.clone()));
            currency = listed.map(|(_, currency)| currency.clone()).or(currency);
            let mut quotes = Quotes::new();
            for zone in zones.get(&**name).into_iter().flatten() {
                for (capacity_type, price) in [
                    (CapacityType::OnDemand, listed.map(|(price, _)| price)),
                    (CapacityType::Spot, spot_prices.get(&(&**name, *zone))),
                ] {
                    let classes = &description.supported_usage_classes;
                    if let Some(price) = price
                        && classes.iter().any(|class| class == capacity_type.name())
                    {
                        quotes.insert(((*zone).into(), capacity_type), Quote::available(*price));
                    }
                }
            }
            draft.add(instance_type, quotes);
        }
        let source = if zones.is_empty() { "EC2's instance types" } else { "AWS's price list" };
        Ok(Origin { name: region.unwrap_or("aws").into(), source, currency })
    }
}

fn kebab(name: &str) -> String {
    name.to_lowercase().replace(' ', "-")
}

impl Description {
    /// Returns `None` for a processor that Karpenter does not run, such as a Mac's.
    fn instance_type(&self) -> Option<InstanceType> {
        let architectures = &self.processor_info.supported_architectures;
        let architecture =
            architectures.iter().find(|name| matches!(name.as_str(), "x86_64" | "arm64"))?;
        let network = &self.network_info;
        let card = network.network_cards.get(network.default_network_card_index);
        let interfaces =
            card.map_or(network.maximum_network_interfaces, |card| card.maximum_network_interfaces);
        let ec2 = Ec2Type {
            name: &self.instance_type,
            cpus: self.v_cpu_info.default_v_cpus.into(),
            memory_mib: self.memory_info.mib.into(),
            is_arm: architecture == "arm64",
            // Each interface keeps one address for itself, and two pods use the host's network.
            pods: i64::from(interfaces) * (i64::from(network.ipv4_addresses_per_interface) - 1) + 2,
            more_labels: self.labels(),
        };
        let mut instance_type = ec2.instance_type(MEMORY_OVERHEAD);
        let mut add = |resource: &str, more: i64| {
            let amount = instance_type.capacity.get(resource) + more;
            instance_type.capacity.set(resource.into(), amount);
        };
        for gpu in &self.gpu_info.all {
            match gpu.manufacturer.as_deref() {
                Some("NVIDIA") => add("nvidia.com/gpu", gpu.count.into()),
                Some("AMD") => add("amd.com/gpu", gpu.count.into()),
                Some("Habana") => add("habana.ai/gaudi", gpu.count.into()),
                _ => {}
            }
        }
        for device in &self.neuron_info.all {
            let cores = device.core_info.as_ref().map_or(0, |cores| cores.count);
            add("aws.amazon.com/neuron", device.count.into());
            add("aws.amazon.com/neuroncore", i64::from(device.count) * i64::from(cores));
        }
        if let Some(efa) = &network.efa_info {
            add("vpc.amazonaws.com/efa", efa.maximum_efa_interfaces.into());
        }
        Some(instance_type)
    }

    fn labels(&self) -> Vec<(&'static str, String)> {
        let (processor, network) = (&self.processor_info, &self.network_info);
        let thousandths = |value: f64| (value * 1000.0).round().to_string();
        let mut labels = vec![
            ("hypervisor", self.hypervisor.clone().unwrap_or_default()),
            (
                "encryption-in-transit-supported",
                network.encryption_in_transit_supported.to_string(),
            ),
            ("cpu-manufacturer", kebab(processor.manufacturer.as_deref().unwrap_or_default())),
            (
                "cpu-sustained-clock-speed-mhz",
                thousandths(processor.sustained_clock_speed_in_ghz.unwrap_or(0.0)),
            ),
        ];
        let speeds =
            network.network_cards.iter().filter_map(|card| card.baseline_bandwidth_in_gbps);
        if let Some(gigabits) = speeds.reduce(|sum, more| sum + more) {
            labels.push(("network-bandwidth", thousandths(gigabits)));
        }
        if let Some(Storage { gigabytes: Some(size), nvme_support }) = &self.instance_storage_info
            && nvme_support.as_deref() != Some("unsupported")
        {
            labels.push(("local-nvme", size.to_string()));
        }
        if let Some(Ebs { ebs_optimized_support, ebs_optimized_info: Some(speed) }) = &self.ebs_info
            && ebs_optimized_support == "default"
        {
            labels.push(("ebs-bandwidth", speed.maximum_bandwidth_in_mbps.to_string()));
        }
        if let [gpu] = &self.gpu_info.all[..] {
            labels.push(("gpu-name", kebab(&gpu.name)));
            labels
                .push(("gpu-manufacturer", kebab(gpu.manufacturer.as_deref().unwrap_or_default())));
            labels.push(("gpu-count", gpu.count.to_string()));
            if let Some(memory) = &gpu.memory_info {
                labels.push(("gpu-memory", memory.mib.to_string()));
            }
        }
        if let ([device], _) | ([], [device]) =
            (&self.neuron_info.all[..], &self.inference_accelerator_info.all[..])
        {
            labels.push(("accelerator-name", kebab(&device.name)));
            labels.push((
                "accelerator-manufacturer",
                kebab(device.manufacturer.as_deref().unwrap_or("aws")),
            ));
            labels.push(("accelerator-count", device.count.to_string()));
        }
        labels
    }
}
