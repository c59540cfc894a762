//! Text for people. What comes from clusters and plugins must not act on a terminal.

mod documents;

use std::borrow::Cow;

pub use documents::{to_json, to_json_line, to_yaml};

/// Writes out, as `\u{1b}`, every character that could move the cursor, recolour or reorder
/// what follows. Line breaks are among them.
///
/// Names and messages in a [`Plan`](crate::plan::Plan) and in errors are as the cluster and the plugins
/// gave them, so pass them through this before you print them. The [reports](crate::report) do.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminals) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if acts_on_terminals(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

fn acts_on_terminals(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes a text printable, and cuts it to `most` characters.
#[doc(hidden)]
pub fn clipped(text: &str, most: usize) -> String {
    let text = printable(text);
    text.char_indices().nth(most).map_or(text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}

/// Writes a number with its noun, as in `1 node` and `2 nodes`.
#[doc(hidden)]
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Lists the first `most` items, as in `a, b, c and 5 more`.
#[doc(hidden)]
pub fn some_of(items: impl ExactSizeIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let hidden = items.len().saturating_sub(most);
    let shown: Vec<_> = items.take(most).collect();
    let shown = shown.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if hidden == 0 { shown } else { format!("{shown} and {hidden} more") }
}

/// Makes an error's `Debug` its printable message, because `main` prints the `Debug` of an error
/// that it returns.
#[doc(hidden)]
#[macro_export]
macro_rules! debug_as_display {
    ($error:ty) => {
        impl std::fmt::Debug for $error {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let text = self.to_string();
                f.write_str(
                    &text.lines().map($crate::text::printable).collect::<Vec<_>>().join("\n"),
                )
            }
        }
    };
}

/// Returns the SHA-256 digest of the bytes, in hexadecimal.
#[doc(hidden)]
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(bytes))
}
