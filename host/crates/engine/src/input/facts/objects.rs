//! Facts that are lists of Kubernetes objects, each cut down as it arrives.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{FactError, FactIndex};
use crate::cluster::{Canonical, Fact, FactTooBig, ObjectQuery};
use crate::input::fields::cut_down;

/// An object of a fact's kind, in a file.
#[derive(Debug)]
pub(in crate::input) struct FactObject {
    pub(super) fact_index: FactIndex,
    version: Option<u64>,
    /// This is `None` if the fact does not select the object, or is too big already.
    item: Option<Item>,
}

/// An object, cut down to the fact's fields.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Item {
    /// The object's namespace and name.
    pub key: (String, String),
    json: Canonical,
}

/// The value of a fact that lists objects.
#[derive(Default)]
#[doc(hidden)]
pub struct ObjectList {
    /// The objects, by namespace and name.
    items: BTreeMap<(String, String), Canonical>,
    /// The length of all items, each with its comma.
    bytes: usize,
}

impl Item {
    pub(crate) fn of(object: &Value) -> Self {
        Self { key: key_of_object(object), json: Canonical::of(object) }
    }
}

impl ObjectQuery {
    pub fn cut_down(&self, object: &Value) -> Item {
        let mut item = cut_down(object, &self.fields);
        if let Some(metadata) = item.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry("labels").or_insert(json!({}));
        }
        Item::of(&item)
    }

    pub fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        self.namespace
            .as_ref()
            .is_none_or(|name| name == metadata["namespace"].as_str().unwrap_or("default"))
            && self.selector.0.iter().all(|requirement| {
                requirement.accepts(metadata["labels"][&*requirement.key].as_str())
            })
    }
}

impl FactObject {
    /// `kept_bytes` counts what the decoder has kept for this fact.
    pub(in crate::input) fn new(
        fact_index: FactIndex,
        query: &ObjectQuery,
        object: &Value,
        kept_bytes: &mut usize,
    ) -> Self {
        let version =
            object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        // Past the limit the fact fails anyway, so to keep more would only take memory.
        if *kept_bytes > Fact::MOST_BYTES || !query.selects(object) {
            return Self { fact_index, version, item: None };
        }
        let item = query.cut_down(object);
        *kept_bytes += item.json.as_str().len();
        Self { fact_index, version, item: Some(item) }
    }
}

/// Joins the objects of one fact. Of two copies, the one with the higher `resourceVersion` counts.
pub(super) fn settle(objects: Vec<FactObject>) -> Result<Canonical, FactError> {
    let mut items = Vec::from_iter(
        objects.into_iter().filter_map(|object| Some((object.version, object.item?))),
    );
    if items.iter().map(|(_, item)| item.json.as_str().len()).sum::<usize>() > Fact::MOST_BYTES {
        return Err(FactTooBig.into());
    }
    // The newest copy comes last, so that it replaces the others in the list.
    items.sort_by(|(a_version, a), (b_version, b)| (&a.key, a_version).cmp(&(&b.key, b_version)));
    for [(version, item), (next_version, next)] in items.array_windows() {
        if item.key == next.key && item != next && (version.is_none() || version == next_version) {
            return Err(FactError::ObjectConflict { name: item.key.1.clone() });
        }
    }
    let mut list = ObjectList::default();
    for (_, item) in items {
        list.put(item)?;
    }
    Ok(list.to_json())
}

impl ObjectList {
    /// Adds or replaces an item, and returns whether the list has changed.
    pub fn put(&mut self, Item { key, json }: Item) -> Result<bool, FactTooBig> {
        if self.items.get(&key) == Some(&json) {
            return Ok(false);
        }
        self.remove(&key);
        self.bytes += json.as_str().len() + 1;
        self.items.insert(key, json);
        if self.bytes < Fact::MOST_BYTES { Ok(true) } else { Err(FactTooBig) }
    }

    pub(crate) fn get(&self, key: &(String, String)) -> Option<&Canonical> {
        self.items.get(key)
    }

    pub fn remove(&mut self, key: &(String, String)) {
        self.bytes -= self.items.remove(key).map_or(0, |json| json.as_str().len() + 1);
    }

    pub fn to_json(&self) -> Canonical {
        Canonical::list(self.items.values())
    }
}

fn key_of_object(object: &Value) -> (String, String) {
    let text = |key| object["metadata"][key].as_str().unwrap_or_default().into();
    (text("namespace"), text("name"))
}
