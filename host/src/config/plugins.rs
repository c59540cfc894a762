//! The config's `plugins`.

use std::path::Path;
use std::sync::Arc;

use super::budgets::read_pools;
use super::{ConfigError, Entry, Source, entry};
use crate::cluster::{FactSource, Field};
use crate::plan::{Mode, OnError};
use crate::plugin::{Limits, PluginOptions};
use crate::spelling::unknown;
use crate::time::Duration;

#[derive(Debug, Clone)]
pub(crate) struct PluginConfig {
    /// The whole of it, for errors that turn up when it is loaded.
    pub(super) entry: Entry,
    pub(super) name: String,
    pub(super) source: Source,
    pub(super) sha256: Option<String>,
    pub(super) mode: Mode,
    pub(super) on_error: OnError,
    pub(super) weight: i32,
    pub(super) max_hold: Option<Duration>,
    pub(crate) options: PluginOptions,
}

impl PluginConfig {
    pub(super) fn read(
        entry: &Entry,
        folder: &Path,
        facts: &[Arc<FactSource>],
        earlier: &[Self],
    ) -> Result<Self, ConfigError> {
        let [name, source, ..] = entry.keys([
            "name",
            "use",
            "settings",
            "sha256",
            "nodePools",
            "mode",
            "onError",
            "weight",
            "maxHold",
            "allowFields",
            "allowFacts",
            "limits",
        ])?;
        let name = entry.require("name", name)?.parsed(|name| match name {
            "" => Err("a name cannot be empty".into()),
            _ if earlier.iter().any(|other| other.name == name) => {
                Err(format!("an earlier plugin is named {name:?} too"))
            }
            _ => Ok(name.to_owned()),
        })?;
        Self::of(
            entry,
            name,
            entry.require("use", source)?.parsed(|text| Source::parse(text, folder))?,
            facts,
        )
    }

    /// Reads the optional keys, from a map whose keys have been checked.
    pub(crate) fn of(
        entry: &Entry,
        name: String,
        source: Source,
        facts: &[Arc<FactSource>],
    ) -> Result<Self, ConfigError> {
        let settings = entry.get("settings");
        settings.map(Entry::members).transpose()?;
        let granted =
            entry::items(entry.get("allowFields"))?.iter().map(|each| each.parsed(Field::parse));
        let granted_facts = entry::items(entry.get("allowFacts"))?
            .iter()
            .map(|each| each.parsed(|name| find_fact(name, facts).cloned()));
        let modes = [("enforce", Mode::Enforce), ("shadow", Mode::Shadow)];
        let reactions = [("block", OnError::Block), ("ignore", OnError::Ignore)];
        Ok(Self {
            entry: entry.clone(),
            name,
            source,
            sha256: entry.get("sha256").map(|each| each.parsed(parse_digest)).transpose()?,
            mode: entry.get("mode").map_or(Ok(Mode::default()), |each| each.choice(&modes))?,
            on_error: entry
                .get("onError")
                .map_or(Ok(OnError::default()), |each| each.choice(&reactions))?,
            weight: entry.get("weight").map_or(Ok(1), Entry::whole_number)?,
            max_hold: entry.get("maxHold").map(Entry::duration).transpose()?,
            options: PluginOptions {
                settings: settings.map_or_else(|| serde_json::json!({}), Entry::to_json),
                pools: read_pools(entry.get("nodePools"))?,
                granted: granted.collect::<Result<_, _>>()?,
                granted_facts: granted_facts.collect::<Result<_, _>>()?,
                limits: entry.get("limits").map_or(Ok(Limits::default()), read_limits)?,
            },
        })
    }
}

pub(super) fn find_fact<'a>(
    name: &str,
    facts: &'a [Arc<FactSource>],
) -> Result<&'a Arc<FactSource>, String> {
    facts.iter().find(|fact| &*fact.name == name).ok_or_else(|| match facts {
        [] => format!("there is no fact {name:?}; give its source under the config's `facts`"),
        _ => unknown("fact", name, &Vec::from_iter(facts.iter().map(|fact| &fact.name))),
    })
}

fn parse_digest(text: &str) -> Result<String, String> {
    let digits = text.strip_prefix("sha256:").unwrap_or(text);
    if digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(digits.to_ascii_lowercase());
    }
    Err(format!("{text:?} is not a sha256 digest of 64 hexadecimal digits"))
}

fn read_limits(entry: &Entry) -> Result<Limits, ConfigError> {
    let [memory, fuel, time] = entry.keys(["memory", "fuel", "time"])?;
    let default = Limits::default();
    let amount = |entry: &Entry, example: &str| {
        entry.parsed(|text| {
            parse_amount(text)
                .ok_or_else(|| format!("{text:?} is not an amount above 0 such as {example}"))
        })
    };
    let duration = |entry: &Entry| match entry.duration()? {
        duration if duration == Duration::zero() => Err(entry.refuse("leaves no time at all")),
        duration => Ok(duration),
    };
    Ok(Limits {
        memory: memory.map_or(Ok(default.memory), |each| amount(each, "64Mi"))?,
        fuel: fuel.map(|each| amount(each, "500M")).transpose()?,
        time: time.map_or(Ok(default.time), duration)?,
    })
}

/// A Kubernetes quantity. `64MiB` is taken too, but `64m` is a slip and not a part of a byte.
fn parse_amount(text: &str) -> Option<u64> {
    let thousandths = crate::input::parse_quantity(text.strip_suffix('B').unwrap_or(text))?;
    (thousandths / 1000).try_into().ok().filter(|amount| *amount > 0 && !text.ends_with('m'))
}
