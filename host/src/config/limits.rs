//! The `limits` of a plugin.

use std::fmt::Display;

use mortise_engine::input::parse_quantity;
use mortise_engine::time::Duration;
use mortise_sandbox::Limits;
use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize};

use super::invalid::Invalid;
use super::values::{FromText, Malformed, Scalar};

/// What one plugin may use in one planning pass.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LimitsSpec {
    /// The plugin crashes if it needs more memory than this.
    memory: Scalar<Bytes>,
    /// The plugin crashes if it needs more fuel than this. A unit is about one instruction. The
    /// default is 500M, plus 4M for each node and 250k for each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    fuel: Option<Scalar<Fuel>>,
    /// There is no plan if the plugin takes longer than this, so a busy machine never changes a verdict.
    time: Scalar<Duration>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} leaves no time at all")]
struct NoTime(serde_json::Value);

impl Default for LimitsSpec {
    fn default() -> Self {
        let Limits { memory, time, .. } = Limits::default();
        Self {
            memory: Scalar::new(Bytes(memory), format!("{}Mi", memory >> 20)),
            fuel: None,
            time: time.into(),
        }
    }
}

impl LimitsSpec {
    pub(super) fn check(&self) -> Result<Limits, Invalid> {
        if self.time.value.is_zero() {
            return Err(Invalid::at("time", NoTime(self.time.written().clone())));
        }
        Ok(Limits {
            memory: self.memory.value.0,
            fuel: self.fuel.as_ref().map(|fuel| fuel.value.0),
            time: self.time.value,
            ..Limits::default()
        })
    }
}

#[derive(Debug, Clone)]
struct Bytes(u64);

impl FromText for Bytes {
    const NAME: &'static str = "Bytes";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        let amount = parse_amount(text).map(Self);
        amount.ok_or_else(|| Malformed::new(text, "an amount above 0 such as 64Mi"))
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number"], "exclusiveMinimum": 0, "examples": ["64Mi"]})
    }
}

#[derive(Debug, Clone)]
struct Fuel(u64);

impl FromText for Fuel {
    const NAME: &'static str = "Fuel";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        let amount = parse_amount(text).map(Self);
        amount.ok_or_else(|| Malformed::new(text, "an amount above 0 such as 500M"))
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number"], "exclusiveMinimum": 0, "examples": ["500M"]})
    }
}

/// Parses a Kubernetes quantity above 0. `64MiB` is taken too.
fn parse_amount(text: &str) -> Option<u64> {
    // To Kubernetes `64m` is 0.064, which can only be a slip for `64M`.
    if text.ends_with('m') {
        return None;
    }
    let thousandths = parse_quantity(text.strip_suffix('B').unwrap_or(text))?;
    u64::try_from(thousandths / 1000).ok().filter(|amount| *amount > 0)
}
