//! Facts that are lists of Kubernetes objects, each cut down as it arrives.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::{Fact, ObjectQuery, key_of_object};
use crate::input::fields::cut_down;

/// An object of a fact's kind, in a file.
#[derive(Debug)]
pub(in crate::input) struct Sighting {
    /// The fact's place.
    pub(super) source: usize,
    bytes: usize,
    version: Option<u64>,
    /// `None` if the fact does not select it, or is too big already.
    item: Option<Value>,
}

#[derive(Default)]
pub(crate) struct ObjectList {
    /// By namespace and name, each with the length of its JSON.
    items: BTreeMap<(String, String), (Value, usize)>,
    bytes: usize,
}

impl ObjectQuery {
    pub(crate) fn cut_down(&self, object: &Value) -> Value {
        let mut item = cut_down(object, &self.fields);
        if let Some(metadata) = item.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.entry("labels").or_insert(json!({}));
        }
        item
    }

    fn selects(&self, object: &Value) -> bool {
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
        let bytes = item.as_ref().map_or(0, |item| item.to_string().len());
        *kept_bytes += bytes;
        let version =
            object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        Self { source, bytes, version, item }
    }
}

/// Of two copies, the one with the higher `resourceVersion` counts.
pub(super) fn settle(sightings: Vec<Sighting>) -> Result<Value, String> {
    if sightings.iter().map(|each| each.bytes).sum::<usize>() > Fact::MOST_BYTES {
        return Err(Fact::too_big());
    }
    let items = sightings.into_iter().filter_map(|each| Some((each.version, each.item?)));
    let mut items: Vec<_> =
        items.map(|(version, item)| (key_of_object(&item), version, item)).collect();
    items.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    let is_conflict = |pair: &&[(_, Option<u64>, Value)]| {
        let [(key, version, item), (next_key, next_version, next)] = pair else { return false };
        key == next_key && item != next && (version.is_none() || version == next_version)
    };
    if let Some([((_, name), ..), ..]) = items.windows(2).find(is_conflict) {
        return Err(format!(
            "the input has two copies of {name} that differ, and no resourceVersion says which is newer"
        ));
    }
    let mut list = ObjectList::default();
    items.into_iter().try_for_each(|(_, _, item)| list.put(item).map(drop))?;
    Ok(list.to_json())
}

impl ObjectList {
    /// Says whether that is a change. The error is that the list has grown too big.
    pub(crate) fn put(&mut self, item: Value) -> Result<bool, String> {
        let key = key_of_object(&item);
        if self.items.get(&key).is_some_and(|(known, _)| *known == item) {
            return Ok(false);
        }
        // With its comma.
        let bytes = item.to_string().len() + 1;
        self.bytes += bytes;
        self.bytes -= self.items.insert(key, (item, bytes)).map_or(0, |(_, bytes)| bytes);
        if self.bytes < Fact::MOST_BYTES { Ok(true) } else { Err(Fact::too_big()) }
    }

    pub(crate) fn remove(&mut self, item: &Value) {
        self.bytes -= self.items.remove(&key_of_object(item)).map_or(0, |(_, bytes)| bytes);
    }

    pub(crate) fn to_json(&self) -> Value {
        self.items.values().map(|(item, _)| item.clone()).collect()
    }
}

/// Asks the API server what the kind's collection is called.
#[cfg(feature = "kubernetes")]
pub(crate) async fn discover(
    client: &kube::Client,
    query: &ObjectQuery,
) -> Result<kube::core::ApiResource, String> {
    let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
    let kind = kube::core::GroupVersionKind::gvk(group, version, &query.kind);
    let unserved = || format!("the cluster has no kind {} in {}", query.kind, query.api_version);
    match kube::discovery::pinned_kind(client, &kind).await {
        Ok((_, traits))
            if traits.scope == kube::discovery::Scope::Cluster && query.namespace.is_some() =>
        {
            Err(format!("a {} is in no namespace, so remove the fact's namespace", query.kind))
        }
        Ok((resource, _)) => Ok(resource),
        Err(kube::Error::Discovery(_)) => Err(unserved()),
        Err(kube::Error::Api(status)) if status.code == 404 => Err(unserved()),
        Err(error) => Err(format!(
            "the API server does not say where {} is: {}",
            query.kind,
            crate::input::causes(&error)
        )),
    }
}
