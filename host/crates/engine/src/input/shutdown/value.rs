//! The value that a setting is given, or why it cannot be read.

use serde_json::Value as Json;

use super::look_alikes::shown;
use crate::kubelet::{Assignment, Key, UnreadableValue, Value};

/// Why a value cannot be read. Each message ends a sentence that begins with the setting's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidValue {
    #[error("must be a duration such as 90s or 2m30s, and {} is not", shown(.0))]
    GoDuration(Json),
    #[error("must be a string such as \"90s\" or \"2m30s\", and {} is not", shown(.0))]
    BottlerocketDuration(Json),
    #[error("is neither true nor false")]
    Switch,
    #[error("must be a list")]
    List,
    #[error("has an entry [{entry_index}] that is no map")]
    Entry { entry_index: usize },
    #[error("has an entry [{entry_index}] whose {key} is no whole number in range")]
    Number { entry_index: usize, key: &'static str },
}

/// An assignment keeps only the message, since it is written into dumps, which must hold no secret.
pub(super) fn assignment(
    key: Key,
    value: Result<Value, InvalidValue>,
    location: &str,
) -> Assignment {
    Assignment { key, value: value.map_err(UnreadableValue::new), location: location.into() }
}
