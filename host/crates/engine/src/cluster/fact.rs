//! Data from outside the snapshot's own objects, as it stood when the snapshot was taken.

use std::sync::Arc;

use super::{Canonical, FactSource, FactValue, Text};
use crate::time::Time;

#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Fact {
    pub source: Arc<FactSource>,
    pub observed_at: Option<Time>,
    pub value: Result<Arc<FactValue>, FactFailure>,
    /// Why the source fails, while its last value stands in. No further node may go on that value.
    pub stale: Option<String>,
}

/// Why a fact has no value. Each kind of source has its own error type, and only its message is
/// kept here, because that is all that a dump stores.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
#[doc(hidden)]
pub struct FactFailure(String);

/// A fact was read that has no value. The message includes the failure.
#[derive(Debug, thiserror::Error)]
#[error("the fact {name:?} is not available: {failure}")]
#[doc(hidden)]
pub struct FactUnavailable {
    name: Text,
    failure: FactFailure,
}

/// A fact's value is larger than [`Fact::MOST_BYTES`].
#[derive(Debug, thiserror::Error)]
#[error(
    "it is over the limit of {} MiB; narrow its query, its selector or its fields",
    Fact::MOST_BYTES >> 20
)]
#[doc(hidden)]
pub struct FactTooBig;

impl FactFailure {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl Fact {
    /// The limit on the size of a fact's JSON.
    pub const MOST_BYTES: usize = 16 << 20;

    pub fn failed(source: &Arc<FactSource>, cause: impl ToString) -> Self {
        Self::of(source, None, Err(FactFailure::new(cause)))
    }

    pub fn of(
        source: &Arc<FactSource>,
        observed_at: Option<Time>,
        json: Result<Canonical, FactFailure>,
    ) -> Self {
        let observed_at = if json.is_ok() { observed_at } else { None };
        Self { source: source.clone(), observed_at, value: json.map(FactValue::new), stale: None }
    }

    /// Whether a plugin reads the same of both. Their values are not compared, but must be shared.
    pub(crate) fn reads_the_same_as(&self, other: &Self) -> bool {
        self.source == other.source
            && match (&self.value, &other.value) {
                (Ok(own), Ok(others)) => Arc::ptr_eq(own, others),
                (Err(own), Err(others)) => own == others,
                _ => false,
            }
    }

    pub fn read(&self) -> Result<&FactValue, FactUnavailable> {
        self.value.as_deref().map_err(|failure| FactUnavailable {
            name: self.source.name.clone(),
            failure: failure.clone(),
        })
    }
}
