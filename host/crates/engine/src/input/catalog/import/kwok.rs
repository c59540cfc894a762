//! The `instance_types.json` of Karpenter's test provider.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Origin;
use super::error::JoinError;
use crate::cluster::catalog::{DEFAULT_PODS, InstanceType};
use crate::cluster::{CapacityType, Resources};
use crate::input::catalog::draft::{Draft, Quote, Quotes, labels_of};
use crate::input::raw::{amount, parse_quantity};
use crate::karpenter::labels::{ARCH, CAPACITY_TYPE, OS, ZONE};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct KwokType {
    #[serde(skip)]
    pub(super) name: String,
    pub(super) offerings: Option<Vec<KwokOffering>>,
    pub(super) architecture: Option<String>,
    #[serde(default)]
    pub(super) operating_systems: Vec<String>,
    #[serde(default)]
    pub(super) resources: BTreeMap<String, String>,
}

/// The provider makes every offering available, whatever the file says.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct KwokOffering {
    #[serde(alias = "price")]
    price: f64,
    #[serde(alias = "requirements")]
    requirements: Vec<KwokRequirement>,
    reservation_capacity: Option<u32>,
}

#[derive(Debug, Deserialize)]
struct KwokRequirement {
    key: String,
    #[serde(default)]
    values: Vec<String>,
}

pub(super) fn add_to(draft: &mut Draft, types: Vec<KwokType>) -> Result<Origin, JoinError> {
    for kwok_type in types {
        let mut quotes = Quotes::new();
        for offering in kwok_type.offerings.iter().flatten() {
            let value = |key| {
                offering
                    .requirements
                    .iter()
                    .find(|requirement| requirement.key == key)?
                    .values
                    .first()
            };
            let capacity_type = value(CAPACITY_TYPE).and_then(|name| CapacityType::named(name));
            let lacking =
                || JoinError::IncompleteOffering { instance_type: kwok_type.name.clone() };
            let (zone, capacity_type) = value(ZONE).zip(capacity_type).ok_or_else(lacking)?;
            let mut quote = Quote::available(offering.price);
            if capacity_type == CapacityType::Reserved {
                quote.free = offering.reservation_capacity;
            }
            quotes.insert((zone.as_str().into(), capacity_type), quote);
        }
        draft.add(kwok_type.instance_type()?, quotes);
    }
    Ok(Origin { name: "kwok".into(), source: "the instance types of kwok", currency: None })
}

impl KwokType {
    fn instance_type(&self) -> Result<InstanceType, JoinError> {
        let (mut capacity, mut overhead) = (Resources::default(), Resources::default());
        capacity.pods = DEFAULT_PODS;
        for (resource, text) in &self.resources {
            let fault = || JoinError::InvalidQuantity {
                instance_type: self.name.clone(),
                resource: resource.clone(),
                text: text.clone(),
            };
            let thousandths = parse_quantity(text).ok_or_else(fault)?;
            capacity.set(resource.as_str().into(), amount(resource, thousandths));
        }
        (overhead.cpu, overhead.memory) = (100, 10 << 20);

        let given = |resource: &str| self.resources.get(resource).cloned().unwrap_or_default();
        let first_letter = || self.name.chars().take(1).collect();
        let family =
            self.name.split_once(['.', '-']).map_or_else(first_letter, |(family, _)| family.into());
        let is_aws_size = |size: &&str| {
            ["nano", "micro", "small", "medium", "large", "xlarge", "metal"]
                .contains(&size.trim_start_matches(|character: char| character.is_ascii_digit()))
        };
        let size = self.name.split_once('.').map(|(_, size)| size).filter(is_aws_size);
        let mut labels = BTreeMap::new();
        for (key, value) in [
            ("family", family),
            ("size", size.map_or_else(|| given("cpu"), String::from)),
            ("cpu", given("cpu")),
            ("memory", given("memory")),
        ] {
            labels.insert(format!("karpenter.kwok.sh/instance-{key}"), value);
        }
        if let Some(architecture) = &self.architecture {
            labels.insert(ARCH.into(), architecture.clone());
        }
        if let [os] = &self.operating_systems[..] {
            labels.insert(OS.into(), os.clone());
        }
        Ok(InstanceType {
            name: self.name.as_str().into(),
            labels: labels_of(labels),
            capacity,
            overhead: Some(overhead),
            ..InstanceType::default()
        })
    }
}
