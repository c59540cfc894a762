//! mortise's own Gate.

use serde::Deserialize;

use super::ObjectError;
use super::metadata::Metadata;
use crate::cluster::{EvictionGuard, Gate, GateObject, Origin};
use crate::time::is_supported;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawGate<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Option<Gate>,
    guard: Option<EvictionGuard>,
}

impl RawGate<'_> {
    pub(super) fn convert(self, name: &str) -> Result<GateObject, ObjectError> {
        if name != Gate::NAME {
            return Err(ObjectError::OtherGate { name: name.into() });
        }
        let mut spec = self.spec.unwrap_or_default();
        // A time that no plan can be made for must not open anything.
        spec.permits.retain(|_, permit| is_supported(permit.since) && is_supported(permit.until));
        for record in spec.pauses.values_mut() {
            record.pause.until.take_if(|until| !is_supported(*until));
            record.pause.request.since.take_if(|since| !is_supported(*since));
        }
        Ok(GateObject { origin: Origin::default(), spec, guard: self.guard })
    }
}
