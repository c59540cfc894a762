//! Files that are kept between runs: compiled plugins, and what was pulled from registries.
//!
//! The cache is only ever a shortcut. An entry that is missing, damaged or someone else's is a
//! miss, and one that cannot be written is not kept.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mortise_engine::text::sha256;
use sha2::{Digest, Sha256};

/// A compiled plugin is removed after this long without use. Each rebuild of a plugin leaves an entry
/// behind, which takes 30 MB and more for one in Python.
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Each file starts with a checksum of this length.
const CHECKSUM_BYTES: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct Cache {
    /// Without a folder, nothing is kept.
    root: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheKind {
    Compiled,
    /// These entries are never removed, since offline there is no other copy.
    Pulled,
}

impl Cache {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self { root }
    }

    /// Returns exactly the bytes that this user stored under the key.
    pub fn get(&self, kind: CacheKind, key: &str) -> Option<Vec<u8>> {
        let path = self.folder(kind)?.join(sha256(key.as_bytes()));
        // Opening a named pipe would block.
        if !path.is_file() {
            return None;
        }
        let mut file = File::open(path).ok()?;
        if !is_private(&file.metadata().ok()?) {
            return None;
        }
        let mut stored_checksum = [0; CHECKSUM_BYTES];
        let mut content = Vec::new();
        file.read_exact(&mut stored_checksum).ok()?;
        file.read_to_end(&mut content).ok()?;
        // The time marks the entry as used. A read-only cache refuses that, and is still good to read.
        let _ = file.set_modified(SystemTime::now());
        if stored_checksum == checksum(key, &content) { Some(content) } else { None }
    }

    /// Stores the content under the key, and returns whether that worked.
    pub fn put(&self, kind: CacheKind, key: &str, content: &[u8]) -> bool {
        let Some(folder) = self.folder(kind) else { return false };
        if kind == CacheKind::Compiled {
            remove_unused(&folder);
        }
        write(&folder, key, content).is_ok()
    }

    fn folder(&self, kind: CacheKind) -> Option<PathBuf> {
        Some(self.root.as_ref()?.join(match kind {
            CacheKind::Compiled => "compiled",
            CacheKind::Pulled => "pulled",
        }))
    }
}

/// The checksum covers the key, so that one entry cannot be passed off as another.
fn checksum(key: &str, content: &[u8]) -> [u8; CHECKSUM_BYTES] {
    Sha256::new().chain_update(Sha256::digest(key)).chain_update(content).finalize().into()
}

/// Writes by renaming, so that another process sees the whole entry or none. Only the user can open it.
fn write(folder: &Path, key: &str, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&checksum(key, content))?;
    file.write_all(content)?;
    file.persist(folder.join(sha256(key.as_bytes())))?;
    Ok(())
}

fn remove_unused(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = name.starts_with(".tmp")
            || name.len() == 64 && name.bytes().all(|digit| digit.is_ascii_hexdigit());
        let idle = entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if is_ours && idle.is_some_and(|idle| idle > UNUSED_FOR) {
            // Another process may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// A compiled plugin is native code, so nobody else may have been able to write it.
#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// On other systems, a user's cache folder is private by default.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}
