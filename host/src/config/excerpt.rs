//! The offending line of a config, as the command line shows it below an error.
//!
//! Invariant: an excerpt has no text of the file that the error's message does not have, apart from
//! YAML's punctuation. Anything else on the line may be a secret, and is shown as `…`.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use mortise_engine::input::Position;
use mortise_engine::text::printable;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Excerpt {
    line_number: usize,
    text: String,
    /// The bytes of `text` that are underlined.
    underlined: Range<usize>,
}

impl Excerpt {
    /// Shows the key and the value that stand at the position, and hides the rest of their line.
    ///
    /// Returns `None` if neither is written there, as with an alias.
    pub(super) fn new(
        file_text: &str,
        position: Position,
        key: Option<&str>,
        value: Option<&str>,
    ) -> Option<Self> {
        let line_number = usize::try_from(position.line).ok()?;
        let line = file_text.lines().nth(line_number.checked_sub(1)?)?;
        let column = usize::try_from(position.column).ok()?;
        let (start, _) = line.char_indices().nth(column.checked_sub(1)?)?;
        let (before, rest) = line.split_at(start);

        let mut after = rest;
        if let Some(key) = key {
            after = strip_scalar(after, key)?.trim_start_matches([':', ' ']);
        }
        if let Some(value) = value {
            after = strip_scalar(after, value).unwrap_or(after);
        }
        let shown = rest[..rest.len() - after.len()].trim_end();
        if shown.is_empty() {
            return None;
        }

        let before = if before.chars().all(|c| " -[{".contains(c)) { before } else { "… " };
        let after =
            if after.chars().all(|c| " ,]}".contains(c)) { after.trim_end() } else { " …" };
        let shown = printable(shown);
        Some(Self {
            line_number,
            text: format!("{before}{shown}{after}"),
            underlined: before.len()..before.len() + shown.len(),
        })
    }
}

/// Returns what follows the scalar, if the text starts with it, in quotes or without.
fn strip_scalar<'a>(text: &'a str, scalar: &str) -> Option<&'a str> {
    ["\"", "'", ""]
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_prefix(scalar)?.strip_prefix(quote))
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snippet = Snippet::source(self.text.as_str())
            .line_start(self.line_number)
            .annotation(AnnotationKind::Primary.span(self.underlined.clone()));
        f.write_str(&Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]))
    }
}
