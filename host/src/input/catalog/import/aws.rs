//! What AWS's CLI and its price list print, read as Karpenter's provider reads it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, de};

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
    /// By region and instance type, with the currency.
    list_prices: BTreeMap<(String, String), (f64, String)>,
}

/// Of `describe-instance-types`.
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

/// Of `describe-instance-type-offerings`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Location {
    instance_type: String,
    location_type: String,
    location: String,
}

/// Of `describe-spot-price-history`.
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

/// Of `pricing get-products`, which has each one as JSON within a string.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Listing(ListedProduct);

#[derive(Deserialize)]
struct ListedProduct {
    product: Product,
    terms: Terms<Offers>,
}

impl TryFrom<String> for Listing {
    type Error = String;

    fn try_from(json: String) -> Result<Self, String> {
        serde_json::from_str(&json).map(Self).map_err(|error| format!("in this product: {error}"))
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

pub(super) type Offers = BTreeMap<String, Offer>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offer {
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
        let it = &self.attributes;
        let is_machine = matches!(
            (&*self.product_family, &*it.tenancy),
            ("Compute Instance", "Shared") | ("Compute Instance (bare metal)", "Dedicated")
        );
        is_machine
            && [&it.operating_system, &it.pre_installed_sw, &it.capacitystatus]
                == ["Linux", "NA", "Used"]
            && it.marketoption.as_ref().is_none_or(|market| market == "OnDemand")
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
        terms: &Terms<BTreeMap<String, Offers>>,
    ) {
        for (sku, product) in products {
            self.add_product(product, terms.on_demand.as_ref().and_then(|all| all.get(&sku)));
        }
    }

    fn add_product(&mut self, product: Product, offers: Option<&Offers>) {
        let dimensions =
            offers.iter().flat_map(|it| it.values()).flat_map(|it| it.price_dimensions.values());
        let mut amounts = dimensions.flat_map(|each| &each.price_per_unit);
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
    ) -> Result<Origin, String> {
        if self.descriptions.is_empty() {
            return Err(
                "the sizes are missing; add what `aws ec2 describe-instance-types` prints".into()
            );
        }
        let region = choose_region(region, self.list_prices.keys().map(|(region, _)| &**region))?;
        let is_in_region = |zone: &str| region.is_none_or(|region| zone.starts_with(region));
        let mut zones: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for each in &self.locations {
            if each.location_type == "availability-zone" && is_in_region(&each.location) {
                zones.entry(&each.instance_type).or_default().insert(&each.location);
            }
        }
        if zones.is_empty() && !(self.list_prices.is_empty() && self.spot_prices.is_empty()) {
            return Err(format!(
                "the zones of {} are missing; add what `aws ec2 describe-instance-type-offerings --location-type availability-zone` prints there",
                region.unwrap_or("the region")
            ));
        }
        self.spot_prices.retain(|each| each.product_description.starts_with("Linux/UNIX"));
        self.spot_prices.sort_by_key(|each| each.timestamp);
        let newest = self.spot_prices.iter();
        let spot_prices = BTreeMap::from_iter(
            newest.map(|it| ((&*it.instance_type, &*it.availability_zone), it.spot_price.0)),
        );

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
    /// `None` for a processor that Karpenter does not run, such as a Mac's.
    fn instance_type(&self) -> Option<InstanceType> {
        let architectures = &self.processor_info.supported_architectures;
        let architecture = architectures.iter().find(|it| matches!(&***it, "x86_64" | "arm64"))?;
        let network = &self.network_info;
        let card = network.network_cards.get(network.default_network_card_index);
        let interfaces =
            card.map_or(network.maximum_network_interfaces, |it| it.maximum_network_interfaces);
        let ec2 = Ec2Type {
            name: &self.instance_type,
            cpus: self.v_cpu_info.default_v_cpus.into(),
            memory_mib: self.memory_info.mib.into(),
            is_arm: architecture == "arm64",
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
        let speeds = network.network_cards.iter().filter_map(|it| it.baseline_bandwidth_in_gbps);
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
            labels.extend(gpu.memory_info.as_ref().map(|it| ("gpu-memory", it.mib.to_string())));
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
