//! Reads `kubectl` dumps and manifests into a [`Cluster`].

// A dump can be larger than memory, so it is never parsed as a whole: `cut` slices the stream into
// one piece for each object, `workers` hands the pieces to `decode`, and `merge` settles the
// objects that were given twice.

mod catalog;
mod cut;
mod decode;
mod diagnosis;
mod dump;
mod dump_note;
mod error;
mod facts;
mod fields;
mod header;
mod interner;
mod kinds;
mod left_out;
mod live_cluster;
mod merge;
mod outline;
mod piece;
mod progress;
mod raw;
mod reader;
mod repository;
mod shutdown;
mod source;
mod variables;
mod watched;
mod workers;

pub(crate) use catalog::read_catalog;
pub use catalog::{CatalogImport, ImportedCatalog};
pub(crate) use catalog::{
    Document as CatalogDocument, GaugeError, Gauges, PREFIX, parse_catalog, replicas_with_prices,
};
pub use dump::Dump;
pub(crate) use error::causes;
pub use error::{DUMP_COMMAND, InputError, LiveFailure};
pub(crate) use error::{Fault, Location, Position};
pub(crate) use facts::{FrozenFact, thaw};
pub(crate) use facts::{Item, ObjectList};
pub(crate) use fields::values_at;
pub(crate) use kinds::Resource;
pub use live_cluster::LiveCluster;
pub(crate) use outline::{Content, Outline};
pub(crate) use piece::{yaml_fault, yaml_options};
pub use progress::Progress;
pub(crate) use raw::KARPENTER_LABEL;
pub(crate) use raw::parse_quantity;
pub use reader::Input;
pub(crate) use reader::unreadable;
pub(crate) use repository::{Comment, KARPENTERS, Obstacle, Part, Unread};
pub use repository::{Repository, RepositoryInput};
pub(crate) use source::{as_utf8, files_below};
pub(crate) use variables::has_variable;
pub(crate) use watched::{WatchReader, Watched};

#[cfg(feature = "kubernetes")]
pub use crate::live::Connection;
