//! The history's ConfigMap.
//!
//! `history.json` has the whole of a small history, as version 1. A large one is of version 2: its
//! older entries are in `older.json.gz`, which is packed seldom, so that a save stays quick.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ControllerNote, Record, Recorded, Tally, Text};
use crate::time::{Time, is_supported};

const KEY: &str = "history.json";
const OLDER_KEY: &str = "older.json.gz";
const CONTROLLER_KEY: &str = "controller.json";

/// Far above what a controller writes, like the next.
const MOST_UNPACKED_BYTES: u64 = 128 << 20;
const MOST_TALLIED: u64 = 5_000_000;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Older {
    disruptions: Vec<Recorded>,
    tallies: Vec<Tally>,
    #[serde(default)]
    moved_at: BTreeMap<Text, Time>,
}

/// The first entries of a history and its tallies, as they are stored.
#[derive(Debug, Default)]
pub(crate) struct Packed {
    older: Older,
    bytes: Vec<u8>,
}

impl Packed {
    pub(crate) fn of(record: &Record, entries: usize) -> Self {
        let older = Older {
            disruptions: record.disruptions[..entries].into(),
            tallies: record.tallies.clone(),
            moved_at: record.moved_at.clone(),
        };
        let (json, mut bytes) = (serde_json::to_vec(&older).unwrap_or_default(), Vec::new());
        // Nothing can fail in memory.
        _ = flate2::read::GzEncoder::new(&json[..], flate2::Compression::default())
            .read_to_end(&mut bytes);
        Self { older, bytes }
    }

    pub(crate) fn entries(&self) -> usize {
        self.older.disruptions.len()
    }

    /// In bytes.
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn is_start_of(&self, record: &Record) -> bool {
        let Older { disruptions, tallies, moved_at } = &self.older;
        *tallies == record.tallies
            && *moved_at == record.moved_at
            && record.disruptions.starts_with(disruptions)
    }

    /// `history.json` of a record that this is the start of.
    pub(crate) fn rest_of(&self, record: &Record) -> String {
        let rest = Record {
            known_since: record.known_since,
            gap_until: record.gap_until,
            disruptions: record.disruptions[self.entries()..].into(),
            pool_events: record.pool_events.clone(),
            downtimes: record.downtimes.clone(),
            memory: record.memory.clone(),
            ..Record::new(record.known_since)
        };
        let version = if self.bytes.is_empty() { 1 } else { 2 };
        serde_json::to_string(&Versioned { version, record: rest }).unwrap_or_default()
    }

    /// Writes the record into the ConfigMap. `rest` is what [`Self::rest_of`] returned for it.
    pub(crate) fn write(&self, record: &Record, rest: String, config_map: &mut Value) {
        config_map["data"][KEY] = rest.into();
        if let Some(note) = &record.controller {
            config_map["data"][CONTROLLER_KEY] = json!(note).to_string().into();
        }
        if !self.bytes.is_empty() {
            config_map["binaryData"][OLDER_KEY] = BASE64_STANDARD.encode(&self.bytes).into();
        } else if let Some(Value::Object(binary_data)) = config_map.get_mut("binaryData") {
            binary_data.remove(OLDER_KEY);
        }
    }
}

impl ControllerNote {
    /// The next leader writes it anew, so one that cannot be read is no loss.
    pub(crate) fn of_config_map(config_map: &Value) -> Option<Self> {
        serde_json::from_str(config_map["data"][CONTROLLER_KEY].as_str()?).ok()
    }
}

impl Record {
    /// For a command, which answers as well as it can without a history that is damaged.
    pub(crate) fn of_any_config_map(config_map: &Value) -> Self {
        Self::of_config_map(config_map).unwrap_or_else(|damage| Self {
            damage: Some(damage),
            controller: ControllerNote::of_config_map(config_map),
            ..Self::new(Time::MAX_UTC)
        })
    }

    /// The error says how to mend it.
    pub(crate) fn of_config_map(config_map: &Value) -> Result<Self, String> {
        let name = Self::CONFIG_MAP;
        let damaged = |key: &str, cause: String| {
            format!(
                "the ConfigMap {name} is damaged ({key}: {cause}), so earlier disruptions are unknown, and a controller lets no node go; \
                 repair it with `kubectl edit configmap {name}` in the controller's namespace, or keep a copy and delete it, and the controller writes what it still knows"
            )
        };
        let text =
            config_map["data"][KEY].as_str().ok_or_else(|| damaged(KEY, "it is missing".into()))?;
        let Versioned { version, record: serde::de::IgnoredAny } =
            serde_json::from_str(text).map_err(|error| damaged(KEY, error.to_string()))?;
        if !(1..=2).contains(&version) {
            return Err(format!(
                "the ConfigMap {name} is of version {version}, and this mortise reads 1 and 2, so earlier disruptions are unknown; use the release that wrote it"
            ));
        }
        let mut record: Self =
            serde_json::from_str(text).map_err(|error| damaged(KEY, error.to_string()))?;
        if version == 2 {
            let older = unpack(&config_map["binaryData"][OLDER_KEY])
                .map_err(|cause| damaged(OLDER_KEY, cause))?;
            record.disruptions.splice(..0, older.disruptions);
            (record.tallies, record.moved_at) = (older.tallies, older.moved_at);
        }
        record.disruptions.retain(|each| is_supported(each.started_at));
        record.tallies.retain(|each| is_supported(each.until));
        record.moved_at.retain(|_, time| is_supported(*time));
        record.gap_until = record.gap_until.filter(|time| is_supported(*time));
        record.pool_events.retain(|each| is_supported(each.at));
        record.memory.drop_unsupported_times();
        record.controller = ControllerNote::of_config_map(config_map);
        Ok(record)
    }
}

fn unpack(stored: &Value) -> Result<Older, String> {
    let bytes = BASE64_STANDARD
        .decode(stored.as_str().ok_or("it is missing")?)
        .map_err(|error| error.to_string())?;
    let mut json = Vec::new();
    let unpacked =
        flate2::read::GzDecoder::new(&bytes[..]).take(MOST_UNPACKED_BYTES).read_to_end(&mut json);
    unpacked.map_err(|error| error.to_string())?;
    let older: Older = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
    if older.tallies.iter().map(|tally| u64::from(tally.count)).sum::<u64>() > MOST_TALLIED {
        return Err(format!("it counts over {MOST_TALLIED} disruptions"));
    }
    Ok(older)
}

#[test]
fn a_stored_history_is_written_back_with_all_its_keys() {
    for folder in ["frozen", "frozen/0.1.1"] {
        let path = format!("{}/../tests/{folder}/cluster.yaml", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let stored: Value = serde_saphyr::from_str(text.rsplit("\n---\n").next().unwrap()).unwrap();
        let mut written = json!({});
        let (record, packed) = (Record::of_config_map(&stored).unwrap(), Packed::default());
        packed.write(&record, packed.rest_of(&record), &mut written);
        for key in [KEY, CONTROLLER_KEY] {
            let [stored, written] = [&stored, &written].map(|config_map| {
                config_map["data"][key].as_str().unwrap_or("null").parse::<Value>().unwrap()
            });
            assert_eq!(written, stored);
        }
    }
}
