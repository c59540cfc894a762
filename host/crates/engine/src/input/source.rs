//! Finds files, and reads them as UTF-8 even if they are compressed or in UTF-16.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use ignore::WalkBuilder;

use super::{Fault, InputError};

const EXTENSIONS: [&str; 6] = [".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".toml"];

/// The manifests in a folder and below it, in name order.
#[doc(hidden)]
pub fn files_below(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let found = walk(WalkBuilder::new(folder).standard_filters(false), folder, is_manifest);
    let within = |(path, fault): (PathBuf, Fault)| fault.within(&path.display().to_string());
    found.map(|file| file.map_err(within)).collect()
}

/// The wanted files in name order, and what could not be looked at. Hidden entries are left out:
/// `.git` holds no manifest, and a mounted ConfigMap's `..data` holds each one a second time.
pub(super) fn walk(
    builder: &mut WalkBuilder,
    folder: &Path,
    is_wanted: fn(&Path) -> bool,
) -> impl Iterator<Item = Result<PathBuf, (PathBuf, Fault)>> + use<> {
    let folder = folder.to_owned();
    let entries = builder.hidden(true).follow_links(true).sort_by_file_name(Ord::cmp).build();
    entries.filter_map(move |entry| match entry {
        Ok(entry) => {
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
            if is_file && is_wanted(entry.path()) { Some(Ok(entry.into_path())) } else { None }
        }
        Err(error) => {
            let path = path_of(&error).unwrap_or(&folder).to_owned();
            // The errors that are not of I/O are loops of links, and bad lines of a .gitignore.
            let cause = error.into_io_error()?;
            // A broken link matters only if it has the name of a wanted file.
            if cause.kind() == io::ErrorKind::NotFound && !is_wanted(&path) {
                return None;
            }
            Some(Err((path, io::Error::from(cause.kind()).into())))
        }
    })
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}

pub(super) fn is_manifest(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

/// Undoes gzip and UTF-16, and drops a byte-order mark.
#[doc(hidden)]
pub fn as_utf8<'a>(stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (start, stream) = peek(stream)?;
    let (start, stream) = match start[..] {
        [0x1f, 0x8b, ..] => {
            peek(Inflating { gzip: MultiGzDecoder::new(stream.take(u64::MAX)), produced: 0 })?
        }
        _ => (start, stream),
    };
    // The decoder knows UTF-16 only by its mark, which `iconv` leaves out.
    let encoding = match start[..] {
        [1..=0x7f, 0, 1..=0x7f, 0] => Some(UTF_16LE),
        [0, 1..=0x7f, 0, 1..=0x7f] => Some(UTF_16BE),
        _ => None,
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).build(stream)))
}

/// The first bytes of a stream, and the whole of it.
fn peek<'a>(mut stream: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

/// Dumps shrink about 20 times, and a few thousand copies of one pod about 200 times.
const MOST_INFLATION: u64 = 500;
const ALWAYS_INFLATED: u64 = 64 << 20;

/// Unpacks gzip, and fails on a small file that would unpack without end.
struct Inflating<R> {
    /// `Take` counts the bytes that go in.
    gzip: MultiGzDecoder<io::Take<R>>,
    produced: u64,
}

impl<R: Read> Read for Inflating<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.gzip.read(buffer)?;
        self.produced += length as u64;
        let consumed = u64::MAX - self.gzip.get_ref().limit();
        if self.produced > ALWAYS_INFLATED.max(consumed.saturating_mul(MOST_INFLATION)) {
            let cause = format!(
                "it unpacks to more than the limit of {MOST_INFLATION} times its size; if it is a dump, unpack it first"
            );
            return Err(io::Error::other(cause));
        }
        Ok(length)
    }
}
