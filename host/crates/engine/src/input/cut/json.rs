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

/// What a scan starts at, which decides where it stops.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scan {
    /// The scan stops at the document's end, or where its `items` open.
    Document,
    /// The scan stops at the item's end.
    Item,
    /// The scan starts inside a list, after its items, and stops at the list's end.
    RestOfList,
}

struct TooDeep;

impl Cutter<'_> {
    pub(super) fn json_document(&mut self) -> Result<(), Stop> {
        let start = self.cursor.position();
        if self.cursor.rest().starts_with(b"[") {
            self.cursor.skip(1);
            self.json_items(&Role::Item(None))?;
            // A bare array, as `jq .items` prints it, ends like a list with no type.
            let rest = br#"{"apiVersion":"v1","kind":"List"}"#.to_vec();
            return self.emit(rest, Format::Json, start, Role::Document);
        }
        let mut rest = match self.scan(Scan::Document)? {
            Some(Scanned::OpensItems(length)) => self.cursor.take(length),
            Some(Scanned::Closed(length)) => {
                let document = self.cursor.take(length);
                return self.emit(document, Format::Json, start, Role::Document);
            }
            None => return Err(self.unclosed().into()),
        };
        let after_line = self.cursor.position().line;
        // The part before the items is closed off, so that it parses as a list with none.
        let item_type = item_type([&rest, &b"]}"[..]].concat(), Format::Json, start);
        self.json_items(&Role::Item(item_type))?;
        let gap = Gap { after_line, lines: self.cursor.position().line - after_line };
        let Some(Scanned::Closed(length)) = self.scan(Scan::RestOfList)? else {
            return Err(cut_off(self.cursor.position()).into());
        };
        rest.push(b']');
        rest.extend(self.cursor.take(length));
        check_size(rest.len(), start)?;
        self.emit(rest, Format::Json, start, Role::Rest(gap))
    }

    /// Emits an array's items. The cursor moves from after its opening bracket to after its closing
    /// one.
    fn json_items(&mut self, role: &Role) -> Result<(), Stop> {
        let mut more = self.cursor.skip_blanks()? != Some(b']');
        while more {
            self.expect(b"{", "an object as the list's next item")?;
            let start = self.cursor.position();
            let Some(Scanned::Closed(length)) = self.scan(Scan::Item)? else {
                return Err(self.unclosed().into());
            };
            let item = self.cursor.take(length);
            self.emit(item, Format::Json, start, role.clone())?;
            more = self.expect(b",]", "`,` or `]` after an item")? == b',';
            if more {
                self.cursor.skip(1);
            }
        }
        self.cursor.skip(1);
        Ok(())
    }

    fn scan(&mut self, what: Scan) -> Result<Option<Scanned>, Fault> {
        let scanned = self.cursor.read_until(|bytes| scan(bytes, what))?;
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

/// Returns `None` if the bytes end before the scan does.
fn scan(bytes: &[u8], what: Scan) -> Option<Result<Scanned, TooDeep>> {
    let mut depth = if what == Scan::RestOfList { 1 } else { 0 };
    for offset in Brackets::of(bytes) {
        match bytes[offset] {
            b'[' if what == Scan::Document && depth == 1 && ends_in_items_key(&bytes[..offset]) => {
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
