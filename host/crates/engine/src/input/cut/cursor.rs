//! A window on a stream that knows its line and column.

use std::io::{ErrorKind, Read};

use crate::input::{Fault, Position};

const READ_SIZE: usize = 256 << 10;

/// The most that is held of one object, or of a list that cannot be cut into items. etcd stores
/// no object above 1.5 MiB.
const MOST_BYTES: usize = 64 << 20;

pub(super) struct Cursor<'a> {
    stream: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    /// The end of what has been read. The buffer beyond it is kept, so that it is zeroed only once.
    end: usize,
    position: Position,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(stream: &'a mut dyn Read) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            position: Position { line: 1, column: 1 },
        }
    }

    pub(super) fn position(&self) -> Position {
        self.position
    }

    /// What has been read and not yet passed.
    pub(super) fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Reads on until `find` succeeds on the rest. `None` means that the stream ended first.
    pub(super) fn read_until<T>(
        &mut self,
        find: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        loop {
            if let Some(found) = find(self.rest()) {
                return Ok(Some(found));
            }
            if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    /// The rest, which is shorter than `length` only at the end of the stream.
    pub(super) fn at_least(&mut self, length: usize) -> Result<&[u8], Fault> {
        while self.rest().len() < length && self.read_more()? {}
        Ok(self.rest())
    }

    /// The length of the line at `offset`, with its line break. It is 0 at the end of the stream.
    pub(super) fn line_length(&mut self, offset: usize) -> Result<usize, Fault> {
        let length = self.read_until(|bytes| {
            let line = &bytes[offset..];
            let end = memchr::memchr2(b'\n', b'\r', line)?;
            // After a CR, only the next byte tells whether the line break is over.
            let is_crlf = line[end] == b'\r' && *line.get(end + 1)? == b'\n';
            Some(if is_crlf { end + 2 } else { end + 1 })
        })?;
        Ok(length.unwrap_or(self.rest().len() - offset))
    }

    /// Moves to the next line that is not blank, and returns its indentation.
    pub(super) fn skip_blank_lines(&mut self) -> Result<Option<usize>, Fault> {
        let Some(blank) = self.blank_length()? else { return Ok(None) };
        let lines = memchr::memrchr2(b'\n', b'\r', &self.rest()[..blank]).map_or(0, |end| end + 1);
        self.skip(lines);
        Ok(Some(blank - lines))
    }

    /// Moves to the next byte that is not blank, and returns it.
    pub(super) fn skip_blanks(&mut self) -> Result<Option<u8>, Fault> {
        let blank = self.blank_length()?.unwrap_or(self.rest().len());
        self.skip(blank);
        Ok(self.rest().first().copied())
    }

    pub(super) fn take(&mut self, length: usize) -> Vec<u8> {
        let bytes = self.rest()[..length].to_vec();
        self.skip(length);
        bytes
    }

    pub(super) fn skip(&mut self, length: usize) {
        let passed = &self.buffer[self.start..self.end][..length];
        match memchr::memrchr(b'\n', passed) {
            Some(last) => {
                self.position.line += memchr::memchr_iter(b'\n', passed).count() as u64;
                self.position.column = (length - last) as u64;
            }
            None => self.position.column += length as u64,
        }
        self.discard(length);
    }

    /// Passes bytes without counting them as columns, as an editor does a byte-order mark.
    pub(super) fn discard(&mut self, length: usize) {
        self.start += length;
    }

    fn blank_length(&mut self) -> Result<Option<usize>, Fault> {
        self.read_until(|bytes| bytes.iter().position(|byte| !byte.is_ascii_whitespace()))
    }

    /// Returns false at the end of the stream.
    fn read_more(&mut self) -> Result<bool, Fault> {
        check_size(self.rest().len(), self.position)?;
        self.buffer.copy_within(self.start..self.end, 0);
        let kept = self.end - self.start;
        self.start = 0;
        self.end = kept;
        // `read_until` searches from the start after each read. Doubling keeps that linear in time.
        let wanted = kept + READ_SIZE.max(kept);
        self.buffer.resize(wanted.max(self.buffer.len()), 0);
        while self.end < wanted {
            match self.stream.read(&mut self.buffer[self.end..wanted]) {
                Ok(0) => break,
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(self.end > kept)
    }
}

pub(super) fn check_size(length: usize, start: Position) -> Result<(), Fault> {
    if length < MOST_BYTES {
        return Ok(());
    }
    let cause = format!(
        "the object that starts here is larger than {} MiB, or is never closed",
        MOST_BYTES >> 20
    );
    Err(Fault::at(start, cause))
}
