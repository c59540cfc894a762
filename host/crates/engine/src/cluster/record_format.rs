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

/// This limit and [`MOST_TALLIED`] are far above what a controller writes. They bound what a
/// damaged ConfigMap can cost.
const MOST_UNPACKED_BYTES: u64 = 128 << 20;
const MOST_TALLIED: u64 = 5_000_000;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// The content of `older.json.gz`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Older {
    disruptions: Vec<Recorded>,
    tallies: Vec<Tally>,
    #[serde(default)]
    moved_at: BTreeMap<Text, Time>,
}

/// Why the history's ConfigMap cannot be read. The message says how to mend it, and includes its cause.
#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum RecordError {
    #[error(
        "the ConfigMap {name} is damaged ({key}: {damage}), so earlier disruptions are unknown, and a controller lets no node go; \
         repair it with `kubectl edit configmap {name}` in the controller's namespace, or keep a copy and delete it, and the controller writes what it still knows",
        name = Record::CONFIG_MAP
    )]
    Damaged { key: &'static str, damage: Damage },
    #[error(
        "the ConfigMap {name} is of version {version}, and this mortise reads 1 and 2, so earlier disruptions are unknown; use the release that wrote it",
        name = Record::CONFIG_MAP
    )]
    UnknownVersion { version: u32 },
}

/// The step at which one key of the ConfigMap could not be read.
#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum Damage {
    #[error("it is missing")]
    Missing,
    #[error(transparent)]
    Decode(#[from] base64::DecodeError),
    #[error(transparent)]
    Decompress(#[from] std::io::Error),
    #[error(transparent)]
    Parse(#[from] serde_json::Error),
    #[error("it counts over {MOST_TALLIED} disruptions")]
    TooManyTallied,
}

/// The first entries of a history and its tallies, as they are stored.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Packed {
    older: Older,
    bytes: Vec<u8>,
}

impl Packed {
    /// Packs the record's tallies, and as many of its first disruptions as `entries` says.
    pub fn of(record: &Record, entries: usize) -> Self {
        let older = Older {
            disruptions: record.disruptions[..entries].into(),
            tallies: record.tallies.clone(),
            moved_at: record.moved_at.clone(),
        };
        let (json, mut bytes) = (serde_json::to_vec(&older).unwrap_or_default(), Vec::new());
        // Compressing from memory into memory cannot fail.
        _ = flate2::read::GzEncoder::new(&json[..], flate2::Compression::default())
            .read_to_end(&mut bytes);
        Self { older, bytes }
    }

    pub fn entries(&self) -> usize {
        self.older.disruptions.len()
    }

    /// The packed size in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the record still begins with what is packed here, so that it need not be packed
    /// again.
    pub fn is_start_of(&self, record: &Record) -> bool {
        let Older { disruptions, tallies, moved_at } = &self.older;
        *tallies == record.tallies
            && *moved_at == record.moved_at
            && record.disruptions.starts_with(disruptions)
    }

    /// The text of `history.json`, which has all of the record that is not packed. The record must
    /// begin with what is packed here.
    pub fn rest_of(&self, record: &Record) -> String {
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
    pub fn write(&self, record: &Record, rest: String, config_map: &mut Value) {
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
    /// Returns `None` for a note that cannot be read. That is no loss, because the next leader
    /// writes it anew.
    pub fn of_config_map(config_map: &Value) -> Option<Self> {
        serde_json::from_str(config_map["data"][CONTROLLER_KEY].as_str()?).ok()
    }
}

impl Record {
    /// Reads a history, and notes in [`Self::damage`] if that fails. A command then answers as well
    /// as it can without the history.
    pub(crate) fn of_any_config_map(config_map: &Value) -> Self {
        Self::of_config_map(config_map).unwrap_or_else(|error| Self {
            damage: Some(error.to_string()),
            controller: ControllerNote::of_config_map(config_map),
            ..Self::new(Time::MAX_UTC)
        })
    }

    pub fn of_config_map(config_map: &Value) -> Result<Self, RecordError> {
        let damaged = |damage: Damage| RecordError::Damaged { key: KEY, damage };
        let text = config_map["data"][KEY].as_str().ok_or_else(|| damaged(Damage::Missing))?;
        // The version is read first, so that a later release's format is not taken for damage.
        let Versioned { version, record: serde::de::IgnoredAny } =
            serde_json::from_str(text).map_err(|error| damaged(error.into()))?;
        if !(1..=2).contains(&version) {
            return Err(RecordError::UnknownVersion { version });
        }
        let mut record: Self = serde_json::from_str(text).map_err(|error| damaged(error.into()))?;
        if version == 2 {
            let older = unpack(&config_map["binaryData"][OLDER_KEY])
                .map_err(|damage| RecordError::Damaged { key: OLDER_KEY, damage })?;
            record.disruptions.splice(..0, older.disruptions);
            record.tallies = older.tallies;
            record.moved_at = older.moved_at;
        }
        record.drop_unsupported_times();
        record.controller = ControllerNote::of_config_map(config_map);
        Ok(record)
    }

    fn drop_unsupported_times(&mut self) {
        self.disruptions.retain(|entry| is_supported(entry.started_at));
        self.tallies.retain(|tally| is_supported(tally.until));
        self.moved_at.retain(|_, time| is_supported(*time));
        self.gap_until = self.gap_until.filter(|time| is_supported(*time));
        self.pool_events.retain(|event| is_supported(event.at));
        self.memory.drop_unsupported_times();
    }
}

fn unpack(stored: &Value) -> Result<Older, Damage> {
    let bytes = BASE64_STANDARD.decode(stored.as_str().ok_or(Damage::Missing)?)?;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&bytes[..]).take(MOST_UNPACKED_BYTES).read_to_end(&mut json)?;
    let older: Older = serde_json::from_slice(&json)?;
    if older.tallies.iter().map(|tally| u64::from(tally.count)).sum::<u64>() > MOST_TALLIED {
        return Err(Damage::TooManyTallied);
    }
    Ok(older)
}

#[test]
fn a_stored_history_is_written_back_with_all_its_keys() {
    for folder in ["frozen", "frozen/0.1.1"] {
        let path = format!("{}/../../../tests/{folder}/cluster.yaml", env!("CARGO_MANIFEST_DIR"));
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
