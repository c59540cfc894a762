//! The `metadata` of every kind.

use std::sync::Arc;

use serde::Deserialize;

use super::scalars::{Str, StringMap, Timestamp, elements, non_empty, pairs};
use crate::cluster::{Labels, Owner, Text};
use crate::input::interner::Interner;

/// This annotation repeats the whole spec, secrets included, and is dropped on input.
pub(in crate::input) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
pub(super) struct Metadata<'a> {
    name: Option<Str<'a>>,
    namespace: Option<Str<'a>>,
    pub(super) uid: Option<Str<'a>>,
    resource_version: Option<Str<'a>>,
    labels: StringMap<'a>,
    annotations: StringMap<'a>,
    owner_references: Option<Vec<OwnerReference<'a>>>,
    pub(super) creation_timestamp: Option<Timestamp>,
    pub(super) deletion_timestamp: Option<Timestamp>,
    pub(super) deletion_grace_period_seconds: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct OwnerReference<'a> {
    api_version: Option<Str<'a>>,
    kind: Option<Str<'a>>,
    name: Option<Str<'a>>,
    uid: Option<Str<'a>>,
    controller: Option<bool>,
}

impl Metadata<'_> {
    pub(super) fn name(&self) -> Option<Text> {
        non_empty(&self.name).map(Text::from)
    }

    pub(super) fn namespace(&self, interner: &mut Interner) -> Text {
        interner.text(non_empty(&self.namespace).unwrap_or("default"))
    }

    pub(super) fn resource_version(&self) -> Option<u64> {
        self.resource_version.as_ref()?.parse().ok()
    }

    pub(super) fn is_stored(&self) -> bool {
        non_empty(&self.resource_version).or(non_empty(&self.uid)).is_some()
    }

    pub(super) fn has_label(&self, label: (&str, &str)) -> bool {
        pairs(&self.labels).any(|pair| pair == label)
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        pairs(&self.annotations).find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub(super) fn labels(&self, interner: &mut Interner) -> Labels {
        interner.labels(pairs(&self.labels))
    }

    pub(super) fn annotations(&self, interner: &mut Interner) -> Labels {
        interner.labels(pairs(&self.annotations).filter(|(key, _)| *key != LAST_APPLIED))
    }

    pub(super) fn first_owner_uid(&self) -> Option<Text> {
        non_empty(&elements(&self.owner_references).next()?.uid).map(Text::from)
    }

    /// Returns the owners, with the controlling one first.
    pub(super) fn owners(&self, interner: &mut Interner) -> Arc<[Owner]> {
        let mut references: Vec<_> = elements(&self.owner_references).collect();
        references.sort_by_key(|reference| reference.controller != Some(true));
        let owners = references.into_iter().map(|reference| Owner {
            api_version: interner.or_empty(&reference.api_version),
            kind: interner.or_empty(&reference.kind),
            name: interner.or_empty(&reference.name),
        });
        let owners = owners.collect();
        interner.owners(owners)
    }
}

impl Interner {
    pub(super) fn labels_of(&mut self, map: &serde_json::Value) -> Labels {
        let members = map.as_object().into_iter().flatten();
        let pairs: Vec<_> = members
            .map(|(key, value)| (key, super::scalars::text(value).unwrap_or_default()))
            .collect();
        self.labels(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    pub(super) fn or_empty(&mut self, text: &Option<Str<'_>>) -> Text {
        self.text(text.as_deref().unwrap_or_default())
    }
}
