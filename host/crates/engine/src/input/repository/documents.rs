//! The documents of a file, and the comments that silence findings in them. Neither needs the
//! file to be valid YAML.

use std::ops::Range;

use crate::cluster::Text;

/// The text from one `---` to the next.
pub(super) struct Document<'a> {
    pub(super) text: &'a str,
    pub(super) lines: Range<u64>,
}

impl<'a> Document<'a> {
    pub(super) fn numbered(&self) -> impl Iterator<Item = (u64, &'a str)> + use<'a> {
        self.lines.clone().zip(self.text.lines())
    }
}

/// Splits a text at its `---` lines. Comments that stand alone belong to the document after them.
pub(super) fn documents(text: &str) -> Vec<Document<'_>> {
    let (mut documents, mut start, mut end, mut has_content) = (Vec::new(), 0, 0, false);
    let mut lines = 1..1;
    for line in text.split_inclusive('\n') {
        let is_marker = line.starts_with("---");
        if is_marker && has_content {
            documents.push(Document { text: &text[start..end], lines: lines.clone() });
            (start, lines.start, has_content) = (end, lines.end, false);
        }
        has_content |= !is_marker && line.trim_start().chars().next().is_some_and(|c| c != '#');
        (end, lines.end) = (end + line.len(), lines.end + 1);
    }
    documents.push(Document { text: &text[start..], lines });
    documents
}

/// A comment of the form `# mortise-ignore CODE: REASON`.
#[derive(Debug)]
pub(crate) struct Comment {
    pub(crate) file: Text,
    pub(crate) line: u64,
    /// The lines of the document that the comment is in.
    pub(crate) lines: Range<u64>,
    /// What follows [`Self::WORD`].
    pub(crate) text: String,
}

impl Comment {
    pub(crate) const WORD: &str = "mortise-ignore";
}

pub(super) fn comments(file: &Text, text: &str) -> Vec<Comment> {
    let mut comments = Vec::new();
    if !text.contains(Comment::WORD) {
        return comments;
    }
    for document in documents(text) {
        for (line, text) in document.numbered() {
            if let Some((before, text)) = text.split_once(Comment::WORD)
                && ["#", "//", "/*"].iter().any(|mark| before.trim_end().ends_with(mark))
            {
                let (file, lines) = (file.clone(), document.lines.clone());
                comments.push(Comment {
                    file,
                    line,
                    lines,
                    text: text.split("*/").next().unwrap_or(text).into(),
                });
            }
        }
    }
    comments
}
