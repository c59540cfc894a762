//! Finds where JSON values end, by their brackets alone.

use std::marker::PhantomData;

use serde::de::IgnoredAny;

use super::brackets::Brackets;
use super::cursor::check_size;
use super::{Cutter, Stop, item_type};
use crate::input::piece::{Format, Gap, MOST_DEPTH, Piece, Role, too_deep};
use crate::input::{Fault, Position};

/// The length up to and including the bracket at which a scan stopped.
enum Scanned {
    Closed(usize),
    OpensItems(usize),
}

struct TooDeep;

impl Cutter<'_> {
    pub(super) fn json_document(&mut self) -> Result<(), Stop> {
        let start = self.cursor.position();
        if self.cursor.rest().starts_with(b"[") {
            self.cursor.skip(1);
            return self.json_items(&Role::Item(None)).and_then(|()| {
                // A bare array, as `jq .items` prints it, ends like a list with no type.
                let rest = br#"{"apiVersion":"v1","kind":"List"}"#.to_vec();
                self.emit(rest, Format::Json, start, Role::Document)
            });
        }
        let mut rest = match self.scan(0, true)? {
            Some(Scanned::OpensItems(length)) => self.cursor.take(length),
            Some(Scanned::Closed(length)) => {
                let document = self.cursor.take(length);
                return self.emit(document, Format::Json, start, Role::Document);
            }
            None => return Err(self.unclosed().into()),
        };
        let after_line = self.cursor.position().line;
        let item_type = item_type([&rest, &b"]}"[..]].concat(), Format::Json, start);
        self.json_items(&Role::Item(item_type))?;
        let gap = Gap { after_line, lines: self.cursor.position().line - after_line };
        let Some(Scanned::Closed(length)) = self.scan(1, false)? else {
            return Err(cut_off(self.cursor.position()).into());
        };
        rest.push(b']');
        rest.extend(self.cursor.take(length));
        check_size(rest.len(), start)?;
        self.emit(rest, Format::Json, start, Role::Rest(gap))
    }

    /// From after an array's opening bracket to after its closing one.
    fn json_items(&mut self, role: &Role) -> Result<(), Stop> {
        let mut more = self.cursor.skip_blanks()? != Some(b']');
        while more {
            self.expect(b"{", "an object as the list's next item")?;
            let start = self.cursor.position();
            let Some(Scanned::Closed(length)) = self.scan(0, false)? else {
                return Err(self.unclosed().into());
            };
            let item = self.cursor.take(length);
            self.emit(item, Format::Json, start, role.clone())?;
            more = self.expect(b",]", "`,` or `]` after an item")? == b',';
            self.cursor.skip(usize::from(more));
        }
        self.cursor.skip(1);
        Ok(())
    }

    fn scan(&mut self, depth: usize, stop_at_items: bool) -> Result<Option<Scanned>, Fault> {
        let scanned = self.cursor.measure(|bytes| scan(bytes, depth, stop_at_items))?;
        scanned.transpose().map_err(|TooDeep| Fault::at(self.cursor.position(), too_deep()))
    }

    fn expect(&mut self, bytes: &[u8], what: &str) -> Result<u8, Fault> {
        match self.cursor.skip_blanks()? {
            Some(byte) if bytes.contains(&byte) => Ok(byte),
            Some(_) => Err(Fault::at(self.cursor.position(), format!("expected {what}"))),
            None => Err(cut_off(self.cursor.position())),
        }
    }

    /// The parser knows best where a value that never closes went wrong.
    fn unclosed(&self) -> Fault {
        let start = self.cursor.position();
        let piece = Piece::new(self.cursor.rest().to_vec(), Format::Json, start, Role::Document);
        piece.parse(PhantomData::<IgnoredAny>).err().unwrap_or_else(|| cut_off(start))
    }
}

fn cut_off(position: Position) -> Fault {
    Fault::at(position, "the JSON stops in the middle of a list; was the file cut off?")
}

/// Runs until `depth` is back at 0 or, if asked to, until the outermost object opens `items`.
fn scan(bytes: &[u8], mut depth: usize, stop_at_items: bool) -> Option<Result<Scanned, TooDeep>> {
    for offset in Brackets::of(bytes) {
        match bytes[offset] {
            b'[' if stop_at_items && depth == 1 && ends_in_items_key(&bytes[..offset]) => {
                return Some(Ok(Scanned::OpensItems(offset + 1)));
            }
            b'{' | b'[' if depth >= MOST_DEPTH => return Some(Err(TooDeep)),
            b'{' | b'[' => depth += 1,
            _ if depth <= 1 => return Some(Ok(Scanned::Closed(offset + 1))),
            _ => depth -= 1,
        }
    }
    None
}

fn ends_in_items_key(bytes: &[u8]) -> bool {
    let key = bytes.trim_ascii_end().strip_suffix(b":").map(<[u8]>::trim_ascii_end);
    key.and_then(|key| key.strip_suffix(b"\"items\""))
        .is_some_and(|before| !before.ends_with(b"\\"))
}
