//! Types for the settings that many policies have.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error, Visitor};

use crate::bindings::mortise::plugin::cluster::is_bound_by;
use crate::{Registration, Seconds};

/// A setting such as `90m` or `7d`: Go's units, plus `d`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub Seconds);

/// A setting such as `70%`, from 0 to 100.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percent(pub u8);

/// A setting such as `3` or `25%`, for a number of a pool's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// A fixed number of nodes.
    Nodes(u32),
    /// A percentage of the pool's nodes.
    Percent(Percent),
}

impl Share {
    /// Returns how many nodes this is in a pool of `nodes`. A percentage rounds up.
    pub fn of(self, nodes: u32) -> u32 {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(Percent(percent)) => (nodes * u32::from(percent)).div_ceil(100),
        }
    }
}

/// The setting that names the reasons to which a veto or a preparation applies.
///
/// The default is every graceful reason but `Empty`, so that a veto does not keep idle machines
/// running.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reasons(Vec<String>);

impl Reasons {
    /// Makes a setting that names exactly these reasons.
    pub fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|&name| name.into()).collect())
    }

    /// Registers the veto for each of these reasons.
    pub fn register(&self, registration: &Registration) {
        for reason in &self.0 {
            registration.veto(reason);
        }
    }

    /// Registers the preparation for each of these reasons.
    pub fn register_prepare(&self, registration: &Registration) {
        for reason in &self.0 {
            registration.prepare(reason);
        }
    }

    /// Whether these reasons cover `reason`. `Drifted` covers every plugin reason, as it does in the host.
    pub fn cover(&self, reason: &str) -> bool {
        self.0.iter().any(|name| name == reason) || is_bound_by(reason, &self.0)
    }

    /// Whether one of these reasons is a plugin's. The history may show such a reason as `Drifted`.
    pub fn names_a_plugins(&self) -> bool {
        self.0.iter().any(|name| name != "Drifted" && is_bound_by(name, &["Drifted".into()]))
    }
}

impl Default for Reasons {
    fn default() -> Self {
        Self::of(&["Drifted", "Underutilized"])
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::format_duration(self.0))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(Text("a duration such as 30m"))?;
        crate::parse_duration(&text).map(Self).map_err(Error::custom)
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(Text("a percentage such as 70%"))?;
        match text.strip_suffix('%').map(str::parse) {
            Some(Ok(percent @ 0..=100)) => Ok(Self(percent)),
            _ => Err(Error::custom(format!("{text:?} is not a whole percentage such as 70%"))),
        }
    }
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(Text("a number of nodes, or a percentage"))?;
        match (text.parse(), text.strip_suffix('%').map(str::parse)) {
            (Ok(count), _) => Ok(Self::Nodes(count)),
            (_, Some(Ok(percent @ 0..=100))) => Ok(Self::Percent(Percent(percent))),
            _ => Err(Error::custom(format!(
                "{text:?} is neither a number of nodes nor a percentage such as 25%"
            ))),
        }
    }
}

impl<'de> Deserialize<'de> for Reasons {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self)
    }
}

/// Takes a number as its text, so that `0` is a duration and `70` gets the error for `"70"`.
struct Text(&'static str);

impl Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema!(Duration, { "type": ["string", "number"], "format": "go-duration" });
schema!(Percent, { "type": ["string", "number"], "format": "percentage" });
schema!(Share, { "type": ["string", "number"] });
schema!(Reasons, { "type": "array", "items": { "type": "string" } });
