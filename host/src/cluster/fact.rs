//! Data from outside the snapshot's own objects, as it stood when the snapshot was taken.

use std::sync::Arc;

use super::{Canonical, FactSource, FactValue};
use crate::time::Time;

#[derive(Debug, Clone)]
pub(crate) struct Fact {
    pub(crate) source: Arc<FactSource>,
    pub(crate) observed_at: Option<Time>,
    /// Or why there is none.
    pub(crate) value: Result<Arc<FactValue>, String>,
    /// Why its source fails, while its last value stands in. Nothing new may open on that value.
    pub(crate) stale: Option<String>,
}

impl Fact {
    /// Of its JSON.
    pub(crate) const MOST_BYTES: usize = 16 << 20;

    pub(crate) fn too_big() -> String {
        format!(
            "it is over the limit of {} MiB; narrow its query, its selector or its fields",
            Self::MOST_BYTES >> 20
        )
    }

    pub(crate) fn failed(source: &Arc<FactSource>, cause: impl Into<String>) -> Self {
        Self { source: source.clone(), observed_at: None, value: Err(cause.into()), stale: None }
    }

    pub(crate) fn of(
        source: &Arc<FactSource>,
        observed_at: Option<Time>,
        json: Result<Canonical, String>,
    ) -> Self {
        let observed_at = observed_at.filter(|_| json.is_ok());
        Self { source: source.clone(), observed_at, value: json.map(FactValue::new), stale: None }
    }

    /// The error is a sentence that names the fact.
    pub(crate) fn read(&self) -> Result<&FactValue, String> {
        let name = &self.source.name;
        self.value
            .as_deref()
            .map_err(|cause| format!("the fact {name:?} is not available: {cause}"))
    }
}
