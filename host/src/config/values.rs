//! The building blocks of the config's types, and of a scenario's.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use mortise_engine::cluster::Limit;
use mortise_engine::time::{Duration, format_duration, parse_duration};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A type that is written as one YAML scalar.
pub(crate) trait FromText: Sized {
    /// The name of its definition in the JSON Schema.
    const NAME: &'static str;

    fn from_text(text: &str) -> Result<Self, impl fmt::Display>;

    fn schema() -> Schema {
        json_schema!({"type": "string"})
    }
}

/// A parsed value, which is serialized again as it was written.
///
/// A number counts as its text, so that `nodes: 5` needs no quotes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scalar<T = String> {
    pub(crate) value: T,
    written: Value,
}

impl<T> Scalar<T> {
    /// Makes a value that no file has given, such as a default. `written` must parse to `value`.
    pub(crate) fn new(value: T, written: impl Into<Value>) -> Self {
        Self { value, written: written.into() }
    }

    /// Returns the scalar as it was written. It displays as JSON, for a message to quote.
    pub(crate) fn written(&self) -> &Value {
        &self.written
    }
}

impl<T: FromText> Scalar<T> {
    pub(crate) fn parse<E: Error>(written: Value) -> Result<Self, E> {
        let text = text_of(&written).map_err(E::custom)?;
        let value = T::from_text(&text).map_err(E::custom)?;
        Ok(Self { value, written })
    }
}

impl From<&str> for Scalar {
    fn from(text: &str) -> Self {
        Self::new(text.into(), text)
    }
}

impl From<Duration> for Scalar<Duration> {
    fn from(duration: Duration) -> Self {
        Self::new(duration, format_duration(duration))
    }
}

impl From<Limit> for Scalar<Limit> {
    fn from(limit: Limit) -> Self {
        Self::new(limit, limit.to_string())
    }
}

impl<'de, T: FromText> Deserialize<'de> for Scalar<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Value::deserialize(deserializer)?)
    }
}

impl<T> Serialize for Scalar<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl<T: FromText> JsonSchema for Scalar<T> {
    fn schema_name() -> Cow<'static, str> {
        T::NAME.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotAText {
    #[error("{0} is how YAML reads this word; put it in quotes")]
    Bool(bool),
    #[error("{0} stands where a single value is expected")]
    Other(String),
}

pub(super) fn text_of(value: &Value) -> Result<String, NotAText> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        Value::Bool(flag) => Err(NotAText::Bool(*flag)),
        other => Err(NotAText::Other(quote(other))),
    }
}

/// Returns a scalar as JSON, and only the kind of a list or a map.
pub(crate) fn quote(value: &Value) -> String {
    match value {
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        scalar => scalar.to_string(),
    }
}

/// A text that does not have the form that its key takes.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub(crate) struct Malformed {
    text: String,
    expected: &'static str,
}

impl Malformed {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.into(), expected }
    }
}

impl FromText for String {
    const NAME: &'static str = "Text";

    fn from_text(text: &str) -> Result<Self, impl fmt::Display> {
        Ok::<_, Infallible>(text.to_owned())
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

impl FromText for i32 {
    const NAME: &'static str = "WholeNumber";

    fn from_text(text: &str) -> Result<Self, impl fmt::Display> {
        text.parse()
            .map_err(|_| Malformed::new(text, "a whole number from -2147483648 to 2147483647"))
    }

    fn schema() -> Schema {
        json_schema!({
            "type": ["integer", "string"],
            "pattern": "^[-+]?[0-9]+$",
            "minimum": i32::MIN,
            "maximum": i32::MAX,
        })
    }
}

impl FromText for Duration {
    const NAME: &'static str = "Duration";

    fn from_text(text: &str) -> Result<Self, impl fmt::Display> {
        parse_duration(text)
    }

    fn schema() -> Schema {
        let pattern = r"^\+?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h|d))+)$";
        json_schema!({
            "anyOf": [{"const": 0}, {"type": "string", "pattern": pattern}],
            "examples": ["90m", "1d12h"],
        })
    }
}

impl FromText for Limit {
    const NAME: &'static str = "NodesOrPercent";

    fn from_text(text: &str) -> Result<Self, impl fmt::Display> {
        Self::parse(text)
    }

    fn schema() -> Schema {
        json_schema!({"anyOf": [
            {"type": "integer", "minimum": 0},
            {"type": "string", "pattern": "^([0-9]+|0*(100|[0-9]{1,2})%)$"},
        ]})
    }
}

/// A list or a section whose key may stand with no value, as in `budgets:`, and is then empty.
///
/// Every other key with no value is refused, also where its type is an `Option`.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct MayBeBlank<T>(pub(crate) T);

/// The name by which the decoder knows a [`MayBeBlank`].
pub(super) const MAY_BE_BLANK: &str = "MayBeBlank";

impl<T> Deref for MayBeBlank<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for MayBeBlank<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "MayBeBlank")]
        struct Nullable<T>(Option<T>);

        Ok(Self(Nullable::deserialize(deserializer)?.0.unwrap_or_default()))
    }
}

impl<T: JsonSchema> JsonSchema for MayBeBlank<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("BlankOr_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        // `schema_of` removes the `{"type": "null"}` of an `Option`, and leaves this spelling.
        json_schema!({"anyOf": [generator.subschema_for::<T>(), {"const": null}]})
    }
}

/// A map that keeps the order in which its keys were written.
#[derive(Debug, Clone)]
pub(crate) struct OrderedMap<V>(pub(crate) Vec<(String, V)>);

impl<V> OrderedMap<V> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

impl<V> Default for OrderedMap<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for OrderedMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OrderedMapVisitor(PhantomData))
    }
}

struct OrderedMapVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for OrderedMapVisitor<V> {
    type Value = OrderedMap<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(OrderedMap(members))
    }
}

impl<V: Serialize> Serialize for OrderedMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<V: JsonSchema> JsonSchema for OrderedMap<V> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("MapOf_{}", V::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "additionalProperties": generator.subschema_for::<V>()})
    }
}
