//! Finds the kubelet's shutdown settings in the places where they travel.
//!
//! User data can hold secrets. It ends here: a message names a place in it, a key that looks like
//! a shutdown setting or a value that looks like a duration, and never quotes anything else.

mod bottlerocket;
mod encoding;
mod file;
mod kubelet;
mod look_alikes;
mod node_class;
mod nodeadm;

pub(super) use file::{MOST_FILE_BYTES, of_document, of_user_data};
pub(super) use node_class::{of_node_class, of_node_pool};

use super::variables::hides_shutdown_settings;
use crate::kubelet::Declaration;

/// For settings in a manifest, in place of what their text would seem to say.
pub(super) fn behind_variables(text: &str) -> Option<Declaration> {
    let hidden =
        || Declaration { hidden: Some(Declaration::VARIABLES.into()), ..Default::default() };
    hides_shutdown_settings(text).then(hidden)
}

/// `spec.userData` and `part 2` make `spec.userData, part 2`.
fn within(place: &str, part: &str) -> String {
    if place.is_empty() { part.into() } else { format!("{place}, {part}") }
}

/// For the start of a sentence.
fn named(place: &str) -> &str {
    if place.is_empty() { "the file" } else { place }
}
