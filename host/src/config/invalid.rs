//! A refused value and the path to it, before the file and the line are known.

use std::error::Error;
use std::fmt;

/// One step from a map or a list to a value in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PathStep {
    Key(String),
    Index(usize),
}

impl From<&str> for PathStep {
    fn from(key: &str) -> Self {
        Self::Key(key.into())
    }
}

impl From<usize> for PathStep {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// Says why a value is refused, and where it is within the part that was decoded or checked.
///
/// The path grows from the inside out: each caller adds its own step with [`Within::within`]. So a
/// part of the config is checked without knowing what it is a part of.
#[derive(Debug)]
pub(crate) struct Invalid {
    pub(super) path: Vec<PathStep>,
    pub(super) cause: Box<dyn Error + Send + Sync>,
}

impl Invalid {
    /// Refuses the part as a whole.
    pub(crate) fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { path: Vec::new(), cause: cause.into() }
    }

    /// Refuses the value of one key, or one item, of the part.
    pub(crate) fn at(
        step: impl Into<PathStep>,
        cause: impl Into<Box<dyn Error + Send + Sync>>,
    ) -> Self {
        Self { path: vec![step.into()], cause: cause.into() }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_path(&self.path, &self.cause))
    }
}

impl Error for Invalid {}

/// Adds an outer step to the path of an [`Invalid`].
pub(crate) trait Within {
    /// Says that the refused value lies within this key or item.
    fn within(self, step: impl Into<PathStep>) -> Self;
}

impl Within for Invalid {
    fn within(mut self, step: impl Into<PathStep>) -> Self {
        self.path.insert(0, step.into());
        self
    }
}

impl<T> Within for Result<T, Invalid> {
    fn within(self, step: impl Into<PathStep>) -> Self {
        self.map_err(|invalid| invalid.within(step))
    }
}

/// Returns a message such as `plugins[0].use: CAUSE`, or only the cause if the path is empty.
pub(super) fn with_path(path: &[PathStep], cause: impl fmt::Display) -> String {
    let mut text = String::new();
    for step in path {
        match step {
            PathStep::Key(key) if text.is_empty() => text += key,
            PathStep::Key(key) => text += &format!(".{key}"),
            PathStep::Index(index) => text += &format!("[{index}]"),
        }
    }
    if text.is_empty() { cause.to_string() } else { format!("{text}: {cause}") }
}
