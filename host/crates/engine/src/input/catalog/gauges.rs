//! The prices that Karpenter's leader publishes on AWS, made into a catalog with what the nodes tell.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::draft::{Draft, DraftError, Quotes};
use super::ec2::{self, Ec2Type};
use crate::cluster::catalog::InstanceType;
use crate::cluster::{CapacityType, Catalog, CatalogInfo, NodeClaim, Objects, Text};
use crate::karpenter::Replica;
use crate::karpenter::labels::{INSTANCE_TYPE, OS, is_of_instance_type};
use crate::time::Time;

#[doc(hidden)]
pub const PREFIX: &str = "karpenter_cloudprovider_instance_type_";

/// All sizes of a family agree in these labels.
const OF_FAMILY: [&str; 3] = ["cpu-manufacturer", "gpu-name", "gpu-manufacturer"];

/// What one replica has published at one time.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Gauges {
    replica: Replica,
    at: Time,
    types: BTreeMap<Text, Published>,
}

#[derive(Debug, Clone, Default)]
struct Published {
    cpus: i64,
    memory_mib: i64,
    quotes: Quotes,
}

/// A line of the metrics is refused.
#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum GaugeError {
    #[error("the line {PREFIX}{line:.200} cannot be read")]
    Syntax { line: String },
    #[error("it has over {} instance types", Catalog::MOST_TYPES)]
    TooManyTypes,
}

impl Gauges {
    pub fn new(replica: &Replica, at: Time) -> Self {
        Self { replica: replica.clone(), at, types: BTreeMap::new() }
    }

    /// Takes one line of Prometheus's text format, after [`PREFIX`]. No label here has a comma or a quote in it.
    pub fn read(&mut self, line: &str) -> Result<(), GaugeError> {
        let fault = || GaugeError::Syntax { line: line.into() };
        let (name, rest) = line.split_once('{').ok_or_else(fault)?;
        let (labels, rest) = rest.rsplit_once('}').ok_or_else(fault)?;
        let value = rest.split_whitespace().next().and_then(|text| text.parse::<f64>().ok());
        let value = value.ok_or_else(fault)?;
        let label = |wanted: &str| {
            let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == wanted).map(|(_, value)| value.trim_matches('"'))
        };
        if self.types.len() > Catalog::MOST_TYPES {
            return Err(GaugeError::TooManyTypes);
        }
        let Some(instance_type) = label("instance_type") else { return Ok(()) };
        let published = self.types.entry(instance_type.into()).or_default();
        let offering = label("zone").zip(label("capacity_type").and_then(CapacityType::named));
        let offering = offering.map(|(zone, capacity_type)| (zone.into(), capacity_type));
        match (name, offering) {
            ("cpu_cores", _) => published.cpus = value as i64,
            ("memory_bytes", _) => published.memory_mib = value as i64 >> 20,
            ("offering_price_estimate", Some(offering)) => {
                published.quotes.entry(offering).or_default().price = value;
            }
            ("offering_available", Some(offering)) => {
                published.quotes.entry(offering).or_default().is_available = value > 0.0;
            }
            _ => {}
        }
        Ok(())
    }

    /// Of Karpenter's replicas, only the leader publishes prices.
    pub fn has_prices(&self) -> bool {
        let mut quotes = self.types.values().flat_map(|published| published.quotes.values());
        quotes.any(|quote| quote.price > 0.0)
    }

    /// The gauges give only a type's CPUs, memory and prices. The rest comes from `shapes`, a catalog
    /// with no prices, or else is estimated from the type's name and corrected by its NodeClaims.
    pub fn catalog(
        &self,
        objects: &Objects,
        shapes: Option<&Catalog>,
    ) -> Result<Catalog, DraftError> {
        let mut claims: HashMap<&str, Vec<&NodeClaim>> = HashMap::default();
        let mut families: HashMap<&str, &NodeClaim> = HashMap::default();
        for claim in objects.claims.iter().filter(|claim| claim.machine.capacity.cpu > 0) {
            let Some(name) = claim.machine.labels.get(INSTANCE_TYPE) else { continue };
            claims.entry(name).or_default().push(claim);
            families.entry(family(name)).or_insert(claim);
        }
        let mut least_memory: HashMap<&str, i64> = HashMap::default();
        for machine in objects.nodes.iter().map(|node| &node.machine) {
            if let Some(name) = machine.labels.get(INSTANCE_TYPE)
                && machine.capacity.memory > 0
                && claims.contains_key(name)
            {
                let least = least_memory.entry(name).or_insert(i64::MAX);
                *least = machine.capacity.memory.min(*least);
            }
        }

        let mut draft = Draft::default();
        for (name, published) in self.types.iter().filter(|(_, published)| published.cpus > 0) {
            let given =
                shapes.and_then(|shapes| shapes.types.iter().find(|given| given.name == *name));
            let mut instance_type = match given {
                Some(given) => given.clone(),
                None => self.estimate(name, published, families.get(family(name)).copied()),
            };
            for claim in claims.get(&**name).into_iter().flatten() {
                learn_from(claim, objects, &mut instance_type);
            }
            // Karpenter too goes by the smallest node that it has seen of a type.
            if let Some(memory) = least_memory.get(&**name) {
                instance_type.capacity.memory = *memory;
            }
            let mut quotes = published.quotes.clone();
            quotes.retain(|_, quote| quote.is_available || quote.price > 0.0);
            draft.add(instance_type, quotes);
        }
        let catalog = draft.finish(CatalogInfo {
            name: "karpenter".into(),
            source: format!("the metrics of {}", self.replica.pod).into(),
            observed_at: Some(self.at),
            currency: None,
            types: 0,
        })?;
        Ok(Catalog { has_aws_sizes: true, includes_overlays: true, ..catalog })
    }

    /// `same_family` is a NodeClaim of any size in the family of this type.
    fn estimate(
        &self,
        name: &str,
        size: &Published,
        same_family: Option<&NodeClaim>,
    ) -> InstanceType {
        let mut ec2 = Ec2Type::estimated(name, size.cpus, size.memory_mib);
        for key in OF_FAMILY {
            let label = format!("{}{key}", ec2::PREFIX);
            if let Some(value) = same_family.and_then(|claim| claim.machine.labels.get(&label)) {
                ec2.more_labels.push((key, value.into()));
            }
        }
        InstanceType {
            has_estimated_labels: true,
            has_estimated_pods: true,
            ..ec2.instance_type(self.replica.memory_overhead.unwrap_or(ec2::MEMORY_OVERHEAD))
        }
    }
}

fn family(instance_type: &str) -> &str {
    instance_type.split('.').next().unwrap_or(instance_type)
}

/// A NodeClaim has the labels and the capacity that Karpenter knows of its type.
fn learn_from(claim: &NodeClaim, objects: &Objects, instance_type: &mut InstanceType) {
    let (labels, capacity) = (&claim.machine.labels, &claim.machine.capacity);
    if std::mem::take(&mut instance_type.has_estimated_labels) {
        // The node class decides the operating system.
        for (key, value) in labels.iter().filter(|(key, _)| is_of_instance_type(key) && *key != OS)
        {
            instance_type.labels = instance_type.labels.with(key, Some(value));
        }
        for (resource, amount) in capacity.iter().filter(|(name, _)| name.contains('/')) {
            instance_type.capacity.set(resource.into(), amount);
        }
    }
    let named = claim.class.as_ref().map(|class| &class.name);
    let class = objects.classes.iter().find(|class| Some(&class.name) == named);
    if instance_type.has_estimated_pods
        && capacity.pods > 0
        && class.is_none_or(|class| class.sizing.leaves_pods_to_the_network())
    {
        (instance_type.capacity.pods, instance_type.has_estimated_pods) = (capacity.pods, false);
    }
}

/// Lists Karpenter's replicas that may have the gauges, which only the AWS provider publishes.
#[doc(hidden)]
pub fn replicas_with_prices(objects: &Objects) -> Vec<Replica> {
    let mut classes =
        objects.pools.iter().filter_map(|pool| pool.template.as_ref()?.class.as_ref());
    if classes.any(|class| &*class.kind == "EC2NodeClass") {
        objects.replicas()
    } else {
        Vec::new()
    }
}
