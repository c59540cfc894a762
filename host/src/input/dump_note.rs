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
    /// Every kind was listed from an API server, so one with no object has none.
    pub(super) is_whole: bool,
    /// The extra fields that its objects have.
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

    /// The objects show the others again.
    pub(super) fn named_version(&self) -> Option<(Version, Source)> {
        let NamedKarpenter { version, source } = self.karpenter.as_ref()?;
        Some((version.parse().ok()?, SOURCES[..2].iter().find(|(name, _)| name == source)?.1))
    }
}
