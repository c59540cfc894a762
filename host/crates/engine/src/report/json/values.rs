//! The small values that the JSON documents have in common.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::ser::Error;
use serde::{Serialize, Serializer};

use crate::time::{Time, format_time, round_up};

/// The `version` of a JSON document, which is 1 for as long as keys are only added.
#[derive(Debug, Clone, Copy)]
pub struct FormatVersion;

impl Serialize for FormatVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(1)
    }
}

impl JsonSchema for FormatVersion {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "FormatVersion".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "The version of this format.", "const": 1})
    }
}

/// A time that is written in RFC 3339, in UTC and to the second.
pub(super) struct Timestamp(pub(super) Time);

impl Timestamp {
    /// Rounds the end of a wait up, so that a plan for the time shown no longer has the blocker.
    pub(super) fn end_of_wait(time: Time) -> Self {
        Self(round_up(time))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format_time(self.0))
    }
}

impl JsonSchema for Timestamp {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Time::json_schema(generator)
    }
}

/// An object whose keys are the names of reasons, in the order given.
pub(super) struct ByReason<'a, T>(pub(super) Vec<(&'a str, T)>);

impl<T: Serialize> Serialize for ByReason<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(reason, value)| (reason, value)))
    }
}

impl<T: JsonSchema> JsonSchema for ByReason<'_, T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        BTreeMap::<String, T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, T>::json_schema(generator)
    }
}

/// Writes the keys of every object in alphabetical order, as some commands print them.
pub(super) fn serialize_with_sorted_keys<S: Serializer>(
    document: &impl Serialize,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut value = serde_json::to_value(document).map_err(S::Error::custom)?;
    value.sort_all_objects();
    value.serialize(serializer)
}
