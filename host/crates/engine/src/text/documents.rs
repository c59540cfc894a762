//! JSON and YAML that are safe to print.

use serde::Serialize;

use super::acts_on_terminals;

/// Writes a result as JSON that is safe to print. Its keys must all be strings, so that it cannot
/// fail to serialize.
pub fn to_json(result: &impl Serialize) -> String {
    escape(&serde_json::to_string_pretty(result).unwrap_or_default())
}

/// Does the same as [`to_json`], with no white space.
#[doc(hidden)]
pub fn to_json_line(result: &impl Serialize) -> String {
    escape(&serde_json::to_string(result).unwrap_or_default())
}

/// Does the same as [`to_json`], in YAML.
pub fn to_yaml(result: &impl Serialize) -> String {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.prefer_block_scalars = false;
    escape(&serde_saphyr::to_string_with_options(result, options).unwrap_or_default())
}

/// Escapes the characters that act on a terminal, some of which both formats let through. They can
/// only be in strings.
fn escape(document: &str) -> String {
    let mut safe = String::with_capacity(document.len());
    for c in document.chars() {
        if c != '\n' && acts_on_terminals(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
