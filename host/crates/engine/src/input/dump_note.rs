//! What a dump says of itself.

use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, Field};
use crate::karpenter::{Karpenter, Source, Stated, Version};
use crate::time::Time;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct DumpNote {
    pub(super) made_at: Option<Time>,
    made_by: String,
    karpenter: Option<NamedKarpenter>,
    /// Whether every kind was listed from an API server, so that a missing kind has no objects.
    pub(super) is_whole: bool,
    /// The extra fields that the dump's objects have.
    fields: Vec<String>,
    pub(super) omissions: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct NamedKarpenter {
    version: String,
    source: String,
}

const SOURCES: [(&str, Source); 4] = [
    ("flag", Source::Flag),
    ("config", Source::Config),
    ("pod", Source::Pod),
    ("assumed", Source::Assumed),
];

impl DumpNote {
    pub(super) fn of(cluster: &Cluster, fields: Vec<String>, stated: &Stated, at: Time) -> Self {
        let karpenter =
            Karpenter::of(stated, cluster.evidence()).ok().map(|karpenter| NamedKarpenter {
                version: karpenter.version.to_string(),
                source: SOURCES
                    .iter()
                    .filter(|(_, source)| *source == karpenter.source)
                    .map(|(name, _)| *name)
                    .collect(),
            });
        Self {
            made_at: Some(chrono::SubsecRound::trunc_subsecs(at, 0)),
            made_by: concat!("mortise ", env!("CARGO_PKG_VERSION")).into(),
            karpenter,
            is_whole: cluster.is_live(),
            fields,
            omissions: cluster.omissions().into(),
        }
    }

    pub(super) fn has_field(&self, field: &Field) -> bool {
        self.fields.iter().any(|kept| Field::parse(kept).is_ok_and(|kept| kept.covers(field)))
    }

    /// The version, if a flag or a config named it. Any other is found again from the objects.
    pub(super) fn named_version(&self) -> Option<(Version, Source)> {
        let NamedKarpenter { version, source } = self.karpenter.as_ref()?;
        let (_, source) = SOURCES.into_iter().find(|(name, _)| name == source)?;
        match source {
            Source::Flag | Source::Config => Some((version.parse().ok()?, source)),
            _ => None,
        }
    }
}
