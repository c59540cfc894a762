//! Tells the caller how far a large input has been read.

use std::fmt;

/// How far one file or stream has been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The name by which errors call the file or stream.
    pub name: &'a str,
    /// How many bytes of objects have been read, after any unpacking.
    pub bytes: u64,
    /// Whether the latest object was YAML, which takes many times as long as JSON.
    pub is_yaml: bool,
}

pub(super) struct Listener(pub(super) Box<dyn FnMut(Progress<'_>) + Send + Sync>);

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}
