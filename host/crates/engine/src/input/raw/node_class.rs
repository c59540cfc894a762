//! `EC2NodeClass`es.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use super::scalars::text;
use super::template::{amounts, items};
use crate::cluster::ClassImages;
use crate::cluster::catalog::aws::{ClassSizing, Eviction, Family};
use crate::cluster::{NodeClass, Origin, Text};
use crate::input::interner::Interner;
use crate::input::shutdown;
use crate::karpenter::labels::ARCH;
use crate::kubelet::Declaration;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawNodeClass<'a> {
    pub(super) metadata: Metadata<'a>,
    /// The spec may have any shape, since an error about a type would quote the user data.
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
    #[serde(rename = "mortise")]
    derived: Option<Derived>,
}

/// What a dump has in place of the spec.
#[derive(Deserialize)]
struct Derived {
    shutdown: Declaration,
    #[serde(default)]
    sizing: ClassSizing,
    #[serde(default)]
    images: ClassImages,
}

impl RawNodeClass<'_> {
    pub(super) fn convert(self, name: Text, interner: &mut Interner) -> NodeClass {
        let is_stored = self.metadata.resource_version().is_some();
        let sizing = match &self.derived {
            Some(derived) => derived.sizing.clone(),
            None => sizing(&self.spec, &self.status),
        };
        let images = match &self.derived {
            Some(derived) => derived.images.clone(),
            None => images(&self.spec, &self.status),
        };
        let declaration = match self.derived {
            Some(derived) => derived.shutdown,
            None if is_stored => shutdown::of_node_class(&self.spec),
            None => {
                let user_data = self.spec["userData"].as_str().unwrap_or_default();
                let written = format!("{}\n{user_data}", self.spec["kubelet"]);
                shutdown::allowing_for_variables(shutdown::of_node_class(&self.spec), &written)
            }
        };
        NodeClass {
            name,
            annotations: self.metadata.annotations(interner),
            is_stored,
            declaration,
            sizing: sizing.into(),
            images,
            origin: Origin::default(),
        }
    }
}

fn images(spec: &Value, status: &Value) -> ClassImages {
    let in_words = |term: &Value| {
        let keys = term.as_object().into_iter().flatten();
        Vec::from_iter(keys.map(|(key, value)| {
            format!("{key} {}", text(value).unwrap_or_else(|| value.to_string()))
        }))
        .join(" and ")
    };
    ClassImages {
        selectors: items(&spec["amiSelectorTerms"]).map(in_words).collect(),
        resolved: distinct(items(&status["amis"]).map(|image| &image["id"])),
    }
}

fn sizing(spec: &Value, status: &Value) -> ClassSizing {
    let kubelet = &spec["kubelet"];
    let number = |value: &Value| text(value)?.parse().ok();
    let bytes = |value: &Value| (super::parse_quantity(&text(value)?)? / 1000).try_into().ok();
    let eviction = |signal: &str| {
        let threshold = &kubelet["evictionHard"][signal];
        match text(threshold)?.strip_suffix('%') {
            Some(percent) => {
                Some(Eviction::Percent(percent.parse::<f64>().ok()?.clamp(0.0, 100.0)))
            }
            None => bytes(threshold).map(Eviction::Bytes),
        }
    };
    let alias = items(&spec["amiSelectorTerms"]).find_map(|term| term["alias"].as_str());
    let named = spec["amiFamily"].as_str().or(alias).unwrap_or_default().to_lowercase();
    let (family, device) = if named.starts_with("bottlerocket") {
        (Family::Bottlerocket, "/dev/xvdb")
    } else if named.starts_with("windows") {
        (Family::Windows, "/dev/sda1")
    } else {
        (Family::Linux, "/dev/xvda")
    };
    let devices = || items(&spec["blockDeviceMappings"]);
    let root = devices().find(|mapping| mapping["rootVolume"] == true).or_else(|| match &*named {
        "custom" => devices().last(),
        _ => devices().find(|mapping| mapping["deviceName"] == device),
    });
    let of_images = items(&status["amis"]).flat_map(|image| items(&image["requirements"]));
    let architectures = of_images
        .filter(|requirement| requirement["key"] == ARCH)
        .flat_map(|requirement| items(&requirement["values"]));
    ClassSizing {
        family,
        max_pods: number(&kubelet["maxPods"]),
        pods_per_core: number(&kubelet["podsPerCore"]),
        kube_reserved: amounts(&kubelet["kubeReserved"]),
        system_reserved: amounts(&kubelet["systemReserved"]),
        memory_eviction: eviction("memory.available"),
        disk_eviction: eviction("nodefs.available"),
        disk: root.and_then(|root| bytes(&root["ebs"]["volumeSize"])),
        uses_instance_store: spec["instanceStorePolicy"] == "RAID0",
        zones: distinct(items(&status["subnets"]).map(|subnet| &subnet["zone"])),
        architectures: distinct(architectures),
    }
}

fn distinct<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<Text> {
    let texts: std::collections::BTreeSet<_> = values.filter_map(Value::as_str).collect();
    texts.into_iter().map(Text::from).collect()
}
