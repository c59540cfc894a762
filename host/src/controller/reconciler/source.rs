//! The lists that the controller watches: one for each kind, and one for each reason of Events.

use crate::cluster::Kind;
use crate::input::Resource;

/// Of all Events, only these change a verdict or the history.
const EVENT_SELECTORS: [&str; 5] = [
    "reason=SpotInterrupted",
    "reason=TerminatingOnInterruption",
    "reason=DisruptionTerminating",
    "reason=ZonalShiftActive",
    "reason=ZonalShiftCleared",
];

index_vec::define_index_type! {
    /// The position of a source in [`Source::all`].
    pub(in crate::controller) struct SourceIndex = usize;
}

#[derive(Debug, Clone, Copy)]
pub(in crate::controller) struct Source {
    pub(in crate::controller) resource: &'static Resource,
    /// A field selector.
    pub(in crate::controller) selector: &'static str,
}

impl Source {
    pub(in crate::controller) fn all() -> impl Iterator<Item = Self> {
        Resource::ALL.iter().flat_map(|resource| {
            let selectors = if resource.kind == Kind::Event { &EVENT_SELECTORS[..] } else { &[""] };
            selectors.iter().map(move |selector| Self { resource, selector })
        })
    }
}
