//! Facts that are lists of Kubernetes objects, each cut down as it arrives.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::{Canonical, Fact, ObjectQuery};
use crate::input::fields::cut_down;

/// An object of a fact's kind, in a file.
#[derive(Debug)]
pub(in crate::input) struct Sighting {
    /// The fact's place.
    pub(super) source: usize,
    version: Option<u64>,
    /// `None` if the fact does not select it, or is too big already.
    item: Option<Item>,
}

/// An object, cut down to the fact's fields.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Item {
    /// Its namespace and name.
    pub(crate) key: (String, String),
    json: Canonical,
}

#[derive(Default)]
pub(crate) struct ObjectList {
    /// By namespace and name.
    items: BTreeMap<(String, String), Canonical>,
    /// Each with its comma.
    bytes: usize,
}

impl Item {
    pub(crate) fn of(object: &Value) -> Self {
        Self { key: key_of_object(object), json: Canonical::of(object) }
    }
}

impl ObjectQuery {
    pub(crate) fn cut_down(&self, object: &Value) -> Item {
        let mut item = cut_down(object, &self.fields);
        if let Some(metadata) = item.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry("labels").or_insert(json!({}));
        }
        Item::of(&item)
    }

    pub(crate) fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        self.namespace
            .as_ref()
            .is_none_or(|name| name == metadata["namespace"].as_str().unwrap_or("default"))
            && self
                .selector
                .0
                .iter()
                .all(|each| each.accepts(metadata["labels"][&*each.key].as_str()))
    }
}

impl Sighting {
    /// `kept_bytes` counts what its decoder has kept for this fact.
    pub(in crate::input) fn new(
        source: usize,
        query: &ObjectQuery,
        object: &Value,
        kept_bytes: &mut usize,
    ) -> Self {
        let item = (*kept_bytes <= Fact::MOST_BYTES && query.selects(object))
            .then(|| query.cut_down(object));
        *kept_bytes += item.as_ref().map_or(0, |item| item.json.as_str().len());
        let version =
            object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        Self { source, version, item }
    }
}

/// Of two copies, the one with the higher `resourceVersion` counts.
pub(super) fn settle(sightings: Vec<Sighting>) -> Result<Canonical, String> {
    let mut items =
        Vec::from_iter(sightings.into_iter().filter_map(|each| Some((each.version, each.item?))));
    if items.iter().map(|(_, item)| item.json.as_str().len()).sum::<usize>() > Fact::MOST_BYTES {
        return Err(Fact::too_big());
    }
    items.sort_by(|a, b| (&a.1.key, a.0).cmp(&(&b.1.key, b.0)));
    for [(version, item), (next_version, next)] in items.array_windows() {
        if item.key == next.key && item != next && (version.is_none() || version == next_version) {
            return Err(format!(
                "the input has two copies of {} that differ, and no resourceVersion says which is newer",
                item.key.1
            ));
        }
    }
    let mut list = ObjectList::default();
    items.into_iter().try_for_each(|(_, item)| list.put(item).map(drop))?;
    Ok(list.to_json())
}

impl ObjectList {
    /// Says whether that is a change. The error is that the list has grown too big.
    pub(crate) fn put(&mut self, Item { key, json }: Item) -> Result<bool, String> {
        if self.items.get(&key) == Some(&json) {
            return Ok(false);
        }
        self.remove(&key);
        self.bytes += json.as_str().len() + 1;
        self.items.insert(key, json);
        if self.bytes < Fact::MOST_BYTES { Ok(true) } else { Err(Fact::too_big()) }
    }

    pub(crate) fn get(&self, key: &(String, String)) -> Option<&Canonical> {
        self.items.get(key)
    }

    pub(crate) fn remove(&mut self, key: &(String, String)) {
        self.bytes -= self.items.remove(key).map_or(0, |json| json.as_str().len() + 1);
    }

    pub(crate) fn to_json(&self) -> Canonical {
        Canonical::list(self.items.values())
    }
}

fn key_of_object(object: &Value) -> (String, String) {
    let text = |key| object["metadata"][key].as_str().unwrap_or_default().into();
    (text("namespace"), text("name"))
}
