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

pub use catalog::{
    CatalogImport, Document as CatalogDocument, GaugeError, Gauges, ImportedCatalog, PREFIX,
    parse_catalog, read_catalog, replicas_with_prices,
};
pub use dump::Dump;
pub use error::{DUMP_COMMAND, Fault, InputError, LiveFailure, Location, Position, causes};
pub(crate) use facts::Item;
pub use facts::{FrozenFact, ObjectList, thaw};
pub(crate) use fields::values_at;
pub use kinds::Resource;
pub use live_cluster::LiveCluster;
pub use outline::{Content, Outline};
pub use piece::{yaml_fault, yaml_options};
pub use progress::Progress;
pub use raw::{KARPENTER_LABEL, parse_quantity};
pub use reader::{Input, unreadable};
pub(crate) use repository::{Comment, Dialect, KARPENTERS, Obstacle, Part, Unread};
pub use repository::{ConfigFile, Repository, RepositoryInput};
pub use source::{as_utf8, files_below};
pub(crate) use variables::has_variable;
pub use watched::{WatchReader, Watched};
