//! PersistentVolumes and their claims.

use serde::Deserialize;

use super::metadata::Metadata;
use super::placement::NodeSelector;
use super::scalars::{Str, elements, non_empty};
use crate::cluster::{Operator, Requirement, Selector, Text, Volume, VolumeClaim};
use crate::input::interner::Interner;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawVolume<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Option<Spec<'a>>,
}

/// The spec of either kind. Only the first two fields are read of a claim.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Spec<'a> {
    volume_name: Option<Str<'a>>,
    access_modes: Option<Vec<Str<'a>>>,
    node_affinity: Option<NodeAffinity<'a>>,
    local: Option<serde::de::IgnoredAny>,
    host_path: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct NodeAffinity<'a> {
    required: Option<NodeSelector<'a>>,
}

impl RawVolume<'_> {
    pub(super) fn into_claim(self, name: Text, interner: &mut Interner) -> VolumeClaim {
        let volume = match &self.spec {
            Some(spec) if self.metadata.deletion_timestamp.is_none() => {
                non_empty(&spec.volume_name).map(Text::from)
            }
            _ => None,
        };
        let mut modes = self.spec.iter().flat_map(|spec| elements(&spec.access_modes));
        let is_shared = modes.any(|mode| matches!(&**mode, "ReadWriteMany" | "ReadOnlyMany"));
        VolumeClaim { namespace: self.metadata.namespace(interner), name, volume, is_shared }
    }

    pub(super) fn into_volume(self, name: Text, interner: &mut Interner) -> Volume {
        let labels = self.metadata.labels(interner);
        let mut zones = Selector(Vec::new());
        for (key, value) in labels.iter() {
            let level = key
                .strip_prefix("topology.kubernetes.io/")
                .or(key.strip_prefix("failure-domain.beta.kubernetes.io/"));
            if let Some(level @ ("zone" | "region")) = level {
                zones.0.push(Requirement {
                    key: interner.text(&format!("topology.kubernetes.io/{level}")),
                    operator: Operator::In,
                    // A volume that spans zones joins their names with two underscores.
                    values: value.split("__").map(|zone| interner.text(zone)).collect(),
                });
            }
        }
        let is_local =
            self.spec.as_ref().is_some_and(|spec| spec.local.or(spec.host_path).is_some());
        let required = self.spec.and_then(|spec| spec.node_affinity?.required);
        Volume {
            name,
            node_affinity: required.map(|selector| selector.terms(interner)),
            zones,
            is_local,
        }
    }
}
