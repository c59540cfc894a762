//! Why a plugin cannot be enabled.

use crate::cluster::{Field, Text};
use crate::plan::Failure;

#[derive(Debug)]
pub(crate) enum LoadError {
    /// The file is at fault.
    File(String),
    /// The settings are, at this JSON pointer.
    Setting {
        pointer: String,
        message: String,
    },
    /// It reads fields that the operator has not granted.
    NotGranted(Vec<Field>),
    FactNotGranted(Text),
}

impl From<Failure> for LoadError {
    fn from(failure: Failure) -> Self {
        let cause = match failure {
            Failure::Node(message) | Failure::Crash(message) => message,
            Failure::OutOfTime(limit) => {
                format!("it ran for more than {}", crate::time::format_duration(limit))
            }
        };
        Self::File(format!("it failed while loading: {cause}"))
    }
}
