//! Facts: from their sources for a live cluster, and else from the input alone.

mod frozen;
mod objects;

use std::sync::Arc;

pub(crate) use frozen::{FrozenFact, thaw};
pub(super) use objects::Sighting;
pub(crate) use objects::{Item, ObjectList};

use super::dump_note::DumpNote;
use super::kinds::cuts_down;
use crate::cluster::{Fact, FactSource};

/// All that has been found of the facts so far.
#[derive(Debug, Default)]
pub(crate) struct Gathered {
    pub(crate) sources: Vec<Arc<FactSource>>,
    pub(crate) fetched: Vec<Fact>,
    pub(crate) frozen: Vec<FrozenFact>,
    pub(super) sightings: Vec<Sighting>,
}

impl Gathered {
    pub(super) fn settle(mut self, dumps: &[DumpNote]) -> Vec<Fact> {
        let settle = |(place, source): (usize, &Arc<FactSource>)| {
            if let Some(fact) = self.fetched.iter().find(|fact| fact.source == *source) {
                return fact.clone();
            }
            let frozen: Vec<_> =
                self.frozen.iter().filter(|each| each.name() == &*source.name).collect();
            let sightings: Vec<_> =
                self.sightings.extract_if(.., |each| each.source == place).collect();
            match source.objects() {
                _ if !frozen.is_empty() => thaw(source, &frozen),
                Some(query) if sightings.is_empty() => Fact::failed(
                    source,
                    format!(
                        "the input has no {} of {}; add them, or use `mortise dump` with this config",
                        query.kind, query.api_version
                    ),
                ),
                Some(query) if dumps.is_empty() || !cuts_down(query) => {
                    Fact::of(source, None, objects::settle(sightings))
                }
                _ => Fact::failed(
                    source,
                    "the input does not have it; `mortise dump` with this config adds it",
                ),
            }
        };
        self.sources.iter().enumerate().map(settle).collect()
    }
}
