//! Stores once what many objects have in common.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use crate::cluster::{FieldValues, Labels, Owner, Placement, Text};

#[derive(Debug, Default)]
pub(super) struct Interner {
    texts: HashSet<Text>,
    labels: HashSet<Labels>,
    owners: HashSet<Arc<[Owner]>>,
    placements: HashSet<Arc<Placement>>,
    field_values: HashSet<FieldValues>,
}

impl Interner {
    pub(super) fn text(&mut self, text: &str) -> Text {
        match self.texts.get(text) {
            Some(known) => known.clone(),
            None => share(&mut self.texts, text.into()),
        }
    }

    pub(super) fn labels<'a>(&mut self, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Labels {
        let pairs = pairs.map(|(key, value)| (self.text(key), self.text(value))).collect();
        share(&mut self.labels, Labels::new(pairs))
    }

    pub(super) fn owners(&mut self, owners: Vec<Owner>) -> Arc<[Owner]> {
        share(&mut self.owners, owners.into())
    }

    pub(super) fn placement(&mut self, placement: Placement) -> Arc<Placement> {
        share(&mut self.placements, Arc::new(placement))
    }

    pub(super) fn field_values(&mut self, values: Vec<(Text, Text)>) -> FieldValues {
        share(&mut self.field_values, FieldValues(values.into()))
    }
}

fn share<T: Clone + Eq + Hash>(known: &mut HashSet<T>, value: T) -> T {
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value
    })
}
