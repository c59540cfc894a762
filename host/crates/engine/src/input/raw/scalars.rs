//! Strings, maps, times and durations as Kubernetes writes them.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::time::{Duration, Time, parse_go_duration};

/// A string, borrowed where the parser can lend it. An unquoted YAML scalar stays as it was
/// written, so the label `1.10` does not become `1.1`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(transparent)]
pub(in crate::input) struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Kubernetes makes no difference between an empty string and a missing one.
pub(super) fn non_empty<'a>(text: &'a Option<Str<'_>>) -> Option<&'a str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// A map, as the list of its members.
#[derive(Debug)]
pub(super) struct Map<'a, V>(pub(super) Vec<(Str<'a>, V)>);

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Map<'a, V> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        struct Reader<'a, V>(PhantomData<(Str<'a>, V)>);
        impl<'de: 'a, 'a, V: Deserialize<'de>> Visitor<'de> for Reader<'a, V> {
            type Value = Map<'a, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Map)
            }
        }
        parser.deserialize_map(Reader(PhantomData))
    }
}

pub(super) type StringMap<'a> = Option<Map<'a, Option<Str<'a>>>>;

pub(super) fn pairs<'a>(map: &'a StringMap<'_>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let members = map.iter().flat_map(|map| &map.0);
    members.map(|(key, value)| (&**key, value.as_deref().unwrap_or_default()))
}

/// Reads a string through `parse`, inside the parser's call so that an error has its position.
pub(super) fn parsed<'de, D: Deserializer<'de>, T, Invalid: fmt::Display>(
    parser: D,
    parse: fn(&str) -> Result<T, Invalid>,
) -> Result<T, D::Error> {
    struct Reader<T, Invalid>(fn(&str) -> Result<T, Invalid>);
    impl<T, Invalid: fmt::Display> Visitor<'_> for Reader<T, Invalid> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }
    parser.deserialize_str(Reader(parse))
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Timestamp(Time);

/// The time in a field that may be missing.
pub(super) fn time(timestamp: Option<Timestamp>) -> Option<Time> {
    timestamp.map(|timestamp| timestamp.0)
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parsed(parser, |text| match chrono::DateTime::parse_from_rfc3339(text) {
            Ok(time) => Ok(Self(time.to_utc())),
            Err(_) => Err(format!("{text:?} is not a time such as 2027-03-10T12:00:00Z")),
        })
    }
}

/// A Go duration, or `Never`.
#[derive(Debug, Clone, Copy)]
pub(super) struct DurationOrNever(pub(super) Option<Duration>);

impl<'de> Deserialize<'de> for DurationOrNever {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parsed(parser, |text| match text {
            "Never" => Ok(Self(None)),
            _ => parse_go_duration(text).map(|duration| Self(Some(duration))),
        })
    }
}

/// A condition's status. `None` is `Unknown`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Status(pub(super) Option<bool>);

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        // YAML tools write an unquoted `True` back as `true`.
        parsed(parser, |text| Ok::<_, Infallible>(Self(text.to_ascii_lowercase().parse().ok())))
    }
}

/// Returns any value but `null` as text, so that `nodes: 5` reads like `nodes: "5"`.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// The items of a list that may be missing.
pub(super) fn elements<T>(list: &Option<Vec<T>>) -> std::slice::Iter<'_, T> {
    list.as_deref().unwrap_or_default().iter()
}
