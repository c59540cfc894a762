//! Gives each fact its value. Only a live cluster's facts are fetched; those of files come from
//! the files alone.

mod frozen;
mod objects;

use std::sync::Arc;

pub use frozen::{FrozenFact, thaw};
pub(super) use objects::FactObject;
pub(crate) use objects::Item;
pub use objects::ObjectList;

use super::dump_note::DumpNote;
use super::kinds::cuts_down;
use crate::cluster::{Fact, FactFailure, FactSource, FactTooBig};

index_vec::define_index_type! {
    /// The index of a fact among those that the input is read for.
    pub(super) struct FactIndex = usize;
}

/// Why files give no value for a fact.
#[derive(Debug, thiserror::Error)]
enum FactError {
    #[error(transparent)]
    TooBig(#[from] FactTooBig),
    #[error(
        "the input has no {kind} of {api_version}; add them, or use `mortise dump` with this config"
    )]
    NoObjects { kind: String, api_version: String },
    #[error("the input does not have it; `mortise dump` with this config adds it")]
    Missing,
    #[error(
        "the input has two copies of {name} that differ, and no resourceVersion says which is newer"
    )]
    ObjectConflict { name: String },
    #[error(
        "the input has two copies of it that differ, and observedAt does not say which is newer"
    )]
    FrozenConflict,
    #[error("it was frozen for another query than the config's ({query}); make the dump again")]
    OtherQuery { query: String },
    #[error("its frozen value is not a list of labels and values")]
    NotSamples,
    /// The fact had failed when it was frozen, and the dump stores the message.
    #[error("{message}")]
    FrozenError { message: String },
}

/// All that has been found of the facts so far.
#[derive(Debug, Default)]
pub(super) struct Gathered {
    pub(super) sources: Vec<Arc<FactSource>>,
    pub(super) fetched: Vec<Fact>,
    pub(super) frozen: Vec<FrozenFact>,
    pub(super) objects: Vec<FactObject>,
}

impl Gathered {
    /// Gives each source its fact: the fetched one, else a frozen one, else one that is made of the
    /// input's objects.
    pub(super) fn settle(mut self, dumps: &[DumpNote]) -> Vec<Fact> {
        let mut facts = Vec::with_capacity(self.sources.len());
        for (index, source) in self.sources.iter().enumerate() {
            if let Some(fact) = self.fetched.iter().find(|fact| fact.source == *source) {
                facts.push(fact.clone());
                continue;
            }
            let frozen: Vec<_> =
                self.frozen.iter().filter(|fact| fact.name() == &*source.name).collect();
            if !frozen.is_empty() {
                facts.push(thaw(source, &frozen));
                continue;
            }
            let found: Vec<_> =
                self.objects.extract_if(.., |object| object.fact_index == index).collect();
            let value = match source.objects() {
                Some(query) if found.is_empty() => Err(FactError::NoObjects {
                    kind: query.kind.clone(),
                    api_version: query.api_version.clone(),
                }),
                // The objects in a dump may lack the very fields that the fact asks for.
                Some(query) if dumps.is_empty() || !cuts_down(query) => objects::settle(found),
                _ => Err(FactError::Missing),
            };
            facts.push(Fact::of(source, None, value.map_err(FactFailure::new)));
        }
        facts
    }
}
