//! An exception, by which a person lifts some policies from one node for a while.

use super::Node;
use crate::time::Time;

/// The annotation of a Node that holds its exception, as `NAME,NAME until TIME`.
pub(crate) const EXCEPT: &str = "mortise/except";

#[derive(Debug, Clone, Copy)]
pub(crate) struct Exception<'a> {
    names: &'a str,
    pub(crate) until: Time,
}

impl<'a> Exception<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (names, until) = text.rsplit_once(" until ")?;
        let exception = Self { names, until: until.trim().parse().ok()? };
        if exception.policies().any(str::is_empty) { None } else { Some(exception) }
    }

    /// Returns the names of the plugins and policies that it lifts.
    pub(crate) fn policies(self) -> impl Iterator<Item = &'a str> {
        self.names.split(',').map(str::trim)
    }
}

impl Node {
    /// Returns the exception that is in force. One that cannot be read lifts nothing.
    pub(crate) fn exception(&self, now: Time) -> Option<Exception<'_>> {
        if !self.state().has_exception {
            return None;
        }
        Exception::parse(self.annotation(EXCEPT)?).filter(|exception| now < exception.until)
    }
}
