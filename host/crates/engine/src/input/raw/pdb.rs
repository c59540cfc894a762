//! PodDisruptionBudgets.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use super::placement::LabelSelector;
use super::scalars::Str;
use crate::cluster::{Limit, Origin, Pdb, Text};
use crate::input::interner::Interner;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawPdb<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Option<Spec<'a>>,
    status: Option<PdbStatus>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Spec<'a> {
    selector: Option<LabelSelector<'a>>,
    max_unavailable: Option<Value>,
    min_available: Option<Value>,
    unhealthy_pod_eviction_policy: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map")]
struct PdbStatus {
    disruptions_allowed: Option<i64>,
    expected_pods: Option<u32>,
    current_healthy: Option<i64>,
    desired_healthy: Option<i64>,
}

impl RawPdb<'_> {
    pub(super) fn convert(self, name: Text, interner: &mut Interner) -> Pdb {
        let spec = self.spec.unwrap_or_default();
        Pdb {
            namespace: self.metadata.namespace(interner),
            name,
            origin: Origin::default(),
            expected_pods: self.status.as_ref().and_then(|status| status.expected_pods),
            is_satisfied: self.status.as_ref().is_some_and(|status| {
                status.desired_healthy > Some(0) && status.current_healthy >= status.desired_healthy
            }),
            min_available: limit(spec.min_available.as_ref()),
            max_unavailable: limit(spec.max_unavailable.as_ref()),
            selector: spec.selector.map(|selector| selector.convert(interner)),
            disruptions_allowed: self
                .status
                .and_then(|status| status.disruptions_allowed)
                .unwrap_or(0),
            never_allows: spec.max_unavailable.is_some_and(|most| most == 0 || most == "0%")
                || spec.min_available.is_some_and(|least| least == "100%"),
            always_evicts_unready: spec.unhealthy_pod_eviction_policy.as_deref()
                == Some("AlwaysAllow"),
        }
    }
}

fn limit(given: Option<&Value>) -> Option<Limit> {
    Limit::parse(&super::scalars::text(given?)?).ok()
}
