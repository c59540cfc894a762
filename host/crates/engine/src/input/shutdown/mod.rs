//! Finds the kubelet's shutdown settings in node classes, user data and files of their own.
//!
//! User data can hold secrets. It ends here: a message names a location in it, a key that looks like
//! a shutdown setting or a value that looks like a duration, and never quotes anything else.

mod bottlerocket;
mod encoding;
mod file;
mod kubelet;
mod look_alikes;
mod node_class;
mod nodeadm;
mod value;

pub(super) use file::{MOST_FILE_BYTES, of_document, of_user_data};
pub(super) use node_class::{of_node_class, of_node_pool};

use super::variables::{has_template_tags, stands_for_shutdown_setting};
use crate::kubelet::Declaration;

/// What the text of a manifest declares is unknown if a variable stands for a setting, or may be
/// why the text cannot be parsed. A variable in a script beside the settings changes nothing.
pub(super) fn allowing_for_variables(declaration: Declaration, text: &str) -> Declaration {
    let may_parse_later =
        declaration.is_unparsed && (text.contains("${") || has_template_tags(text));
    if !may_parse_later && !stands_for_shutdown_setting(text) {
        return declaration;
    }
    let hidden = Some("the settings have variables that are yet to be filled in".into());
    Declaration { hidden, has_variables: true, format: declaration.format, ..Default::default() }
}

/// `spec.userData` and `part 2` make `spec.userData, part 2`.
fn within(location: &str, part: &str) -> String {
    if location.is_empty() { part.into() } else { format!("{location}, {part}") }
}

/// Names a location in a sentence. The empty location is a whole file.
fn named(location: &str) -> &str {
    if location.is_empty() { "the file" } else { location }
}
