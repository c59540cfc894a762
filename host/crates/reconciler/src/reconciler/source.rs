//! The lists that the controller watches: one for each kind, and one for each reason of Events.

use mortise_engine::cluster::Kind;
use mortise_engine::input::Resource;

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
    pub struct SourceIndex = usize;
}

#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub resource: &'static Resource,
    /// A field selector.
    pub selector: &'static str,
}

impl Source {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Resource::ALL.iter().flat_map(|resource| {
            let selectors = if resource.kind == Kind::Event { &EVENT_SELECTORS[..] } else { &[""] };
            selectors.iter().map(move |selector| Self { resource, selector })
        })
    }
}
