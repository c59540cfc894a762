//! Finds where YAML documents and the items of a block list end, by indentation alone.

use serde::de::IgnoredAny;

use super::cursor::check_size;
use super::{BYTE_ORDER_MARK, Cutter, Stop, item_type};
use crate::input::piece::{Format, Gap, Role, yaml_options};
use crate::input::{Fault, Position};

/// What a line means to the cutter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Line {
    /// Blank, or a comment.
    Empty,
    /// `---`, `...` or the end of the stream.
    End,
    /// `items:` at the margin, with its value on the lines below.
    ItemsKey,
    /// A list's dash, at this indentation.
    Dash(usize),
    /// Anything else, at this indentation.
    Content(usize),
}

impl Cutter<'_> {
    pub(super) fn yaml_document(&mut self) -> Result<(), Stop> {
        let start = self.cursor.position();
        let mut text = Vec::new();
        let mut role = Role::Document;
        let mut previous = Line::Empty;
        loop {
            let (line, length) = self.yaml_line(0)?;
            match (previous, line, &role) {
                // The caller saw no marker, so one at the very start is part of something else.
                (_, Line::End, _) if !text.is_empty() => break,
                (Line::ItemsKey, Line::Dash(indent), Role::Document) if !defines_anchor(&text) => {
                    role = Role::Rest(self.yaml_items(indent, &text, start)?);
                }
                _ => text.extend(self.cursor.take(length)),
            }
            if line != Line::Empty {
                previous = line;
            }
            check_size(text.len(), start)?;
        }
        self.emit(text, Format::Yaml, start, role)
    }

    /// Emits the items of a block list, and returns the gap that they leave in the document.
    ///
    /// It stops at an item that defines an anchor, which later items may use: from there on the
    /// list has to be parsed as a whole. kubectl prints no anchors.
    fn yaml_items(&mut self, indent: usize, head: &[u8], start: Position) -> Result<Gap, Stop> {
        let role = Role::Item(item_type(head.to_vec(), Format::Yaml, start));
        let first_line = self.cursor.position().line;
        while let (Line::Dash(found), mut length) = self.yaml_line(0)?
            && found == indent
        {
            loop {
                match self.yaml_line(length)? {
                    (Line::End | Line::ItemsKey, _) => break,
                    (Line::Dash(inner) | Line::Content(inner), _) if inner <= indent => break,
                    (_, more) => length += more,
                }
            }
            if defines_anchor(&self.cursor.rest()[..length]) {
                break;
            }
            let start = self.cursor.position();
            let mut item = self.cursor.take(length);
            // Without its dash the item is a document, and every column stays where it was.
            item[indent] = b' ';
            self.emit(item, Format::Yaml, start, role.clone())?;
        }
        Ok(Gap { after_line: first_line - 1, lines: self.cursor.position().line - first_line })
    }

    fn yaml_line(&mut self, offset: usize) -> Result<(Line, usize), Fault> {
        let length = self.cursor.line_length(offset)?;
        Ok((classify(&self.cursor.rest()[offset..][..length]), length))
    }
}

fn classify(line: &[u8]) -> Line {
    let is_empty = |text: &[u8]| matches!(text.trim_ascii_start(), [] | [b'#', ..]);
    let indent = line.iter().take_while(|byte| **byte == b' ').count();
    match &line[indent..] {
        _ if line.is_empty() => Line::End,
        _ if is_document_marker(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)) => Line::End,
        content if is_empty(content) => Line::Empty,
        [b'-', next @ ..] if next.first().is_none_or(u8::is_ascii_whitespace) => Line::Dash(indent),
        _ if line.strip_prefix(b"items:").is_some_and(is_empty) => Line::ItemsKey,
        _ => Line::Content(indent),
    }
}

pub(super) fn is_document_marker(line: &[u8]) -> bool {
    (line.starts_with(b"---") || line.starts_with(b"..."))
        && line.get(3).is_none_or(u8::is_ascii_whitespace)
}

fn defines_anchor(text: &[u8]) -> bool {
    let could_be_one = |offset: usize| {
        text[..offset].last().is_none_or(|before| b" \t\r\n[{,".contains(before))
            && text.get(offset + 1).is_some_and(|next| !b" \t\r\n&>".contains(next))
    };
    // Scripts in pod specs are full of ampersands, so the parser has the last word.
    memchr::memchr_iter(b'&', text).any(could_be_one) && {
        let mut options = yaml_options();
        options.budget.get_or_insert_default().max_anchors = 0;
        serde_saphyr::from_slice_with_options::<IgnoredAny>(text, options).is_err()
    }
}
