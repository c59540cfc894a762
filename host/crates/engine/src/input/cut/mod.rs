//! Slices a stream into documents, and a list into its items, without parsing them.
//!
//! Only one piece is held at a time, so a list may be larger than memory. A list's items come first,
//! and then the rest of the list, which is still a valid document. Each piece knows where it
//! started, so that a parser's error can point into the file.

mod brackets;
mod cursor;
mod json;
mod yaml;

use std::io::Read;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::header::Header;
use super::kinds::TypeName;
use super::piece::{Format, Piece, Role};
use super::{Fault, Position};
use cursor::Cursor;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why cutting ended before the stream did.
enum Stop {
    Fault(Fault),
    /// The receiver wants no more pieces.
    Unwanted,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

struct Cutter<'a> {
    cursor: Cursor<'a>,
    receive: &'a mut dyn FnMut(Piece) -> ControlFlow<()>,
}

/// Hands each piece to `receive`, in order, until that breaks.
pub(super) fn cut(
    stream: &mut dyn Read,
    receive: &mut dyn FnMut(Piece) -> ControlFlow<()>,
) -> Result<(), Fault> {
    match (Cutter { cursor: Cursor::new(stream), receive }).documents() {
        Ok(()) | Err(Stop::Unwanted) => Ok(()),
        Err(Stop::Fault(fault)) => Err(fault),
    }
}

impl Cutter<'_> {
    /// The format is detected for each document, since `cat` joins files of both.
    fn documents(&mut self) -> Result<(), Stop> {
        while let Some(indent) = self.cursor.skip_blank_lines()? {
            let start = &self.cursor.at_least(indent + 4)?[indent..];
            if start.starts_with(BYTE_ORDER_MARK) {
                self.cursor.discard(indent + BYTE_ORDER_MARK.len());
            } else if indent == 0 && yaml::is_document_marker(start) {
                self.cursor.skip(3);
            } else if start.starts_with(b"#") || start.starts_with(b"%") {
                let length = self.cursor.line_length(0)?;
                self.cursor.skip(length);
            } else if self.is_at_json(indent)? {
                self.cursor.skip(indent);
                self.json_document()?;
            } else {
                self.yaml_document()?;
            }
        }
        Ok(())
    }

    /// A brace alone does not tell: `{kind: Pod}` is YAML.
    fn is_at_json(&mut self, indent: usize) -> Result<bool, Fault> {
        let first = self.cursor.rest()[indent];
        if !matches!(first, b'{' | b'[') {
            return Ok(false);
        }
        let second = self.cursor.read_until(|bytes| {
            bytes[indent + 1..].iter().copied().find(|byte| !byte.is_ascii_whitespace())
        })?;
        Ok(matches!(
            (first, second),
            (b'{', None | Some(b'"' | b'}')) | (b'[', None | Some(b'{' | b']'))
        ))
    }

    fn emit(
        &mut self,
        bytes: Vec<u8>,
        format: Format,
        start: Position,
        role: Role,
    ) -> Result<(), Stop> {
        let ends_stream = self.cursor.at_least(1)?.is_empty();
        match (self.receive)(Piece { ends_stream, ..Piece::new(bytes, format, start, role) }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Stop::Unwanted),
        }
    }
}

/// The type of a typed list's items, from the part of the list that comes before them. A fault
/// in that part is reported later, when the rest of the list is decoded.
fn item_type(head: Vec<u8>, format: Format, start: Position) -> Option<Arc<TypeName>> {
    let header = Header::of(&Piece::new(head, format, start, Role::Document)).ok()?;
    header.type_name()?.of_items().map(Arc::new)
}
