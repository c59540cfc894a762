//! The error of a hook, or of refused settings.

use std::fmt::Display;

/// The result of a hook.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// A message for the operator. Anything that displays converts into one, so `?` works.
#[derive(Debug)]
pub struct Error {
    pub(crate) message: String,
    pub(crate) setting: Option<String>,
}

impl Error {
    /// Refuses the setting at a JSON pointer, such as `/rules/0/score`. The operator is shown
    /// its line in the config.
    pub fn setting(pointer: impl Into<String>, message: impl Display) -> Self {
        Self { message: message.to_string(), setting: Some(pointer.into()) }
    }
}

impl<T: Display> From<T> for Error {
    fn from(message: T) -> Self {
        Self { message: message.to_string(), setting: None }
    }
}
