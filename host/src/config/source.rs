//! Where a plugin's bytes come from.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::cache::Cache;
use crate::plugin::{MOST_FILE_BYTES, bundled};
use crate::spelling::unknown;

/// The value of `use`.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    /// As it was written.
    pub(crate) text: String,
    place: Place,
}

#[derive(Debug, Clone)]
enum Place {
    InMemory(Cow<'static, [u8]>),
    File(PathBuf),
    #[cfg(feature = "oci")]
    Registry(crate::registry::Reference),
}

pub(crate) struct Fetched {
    pub(crate) bytes: Cow<'static, [u8]>,
    /// That other bytes may come next time.
    pub(crate) warning: Option<String>,
}

impl Source {
    pub(crate) fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        let place = if let Some(name) = text.strip_prefix("builtin:") {
            let bytes = bundled::bytes(name)
                .ok_or_else(|| unknown("bundled plugin", name, &bundled::names()))?;
            Place::InMemory(bytes.into())
        } else if text.starts_with("oci:") {
            registry(text)?
        } else if text.contains("://") {
            return Err(format!(
                "{text:?} is none of builtin:NAME, oci://HOST/REPOSITORY and the path of a .wasm file"
            ));
        } else if bundled::bytes(text).is_some() && !folder.join(text).is_file() {
            return Err(format!("there is no file {text:?}; did you mean \"builtin:{text}\"?"));
        } else {
            Place::File(folder.join(text.strip_prefix("./").unwrap_or(text)))
        };
        Ok(Self { text: text.into(), place })
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        if let Place::File(path) = &self.place { Some(path.clone()) } else { None }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.place, Place::InMemory(_))
    }

    /// One that always gives these bytes.
    pub(crate) fn fixed(text: &str, bytes: Cow<'static, [u8]>) -> Self {
        Self { text: text.into(), place: Place::InMemory(bytes) }
    }

    #[cfg_attr(not(feature = "oci"), expect(unused_variables, reason = "only registries use it"))]
    pub(crate) fn fetch(&self, cache: &Cache) -> Result<Fetched, String> {
        match &self.place {
            Place::InMemory(bytes) => Ok(Fetched { bytes: bytes.clone(), warning: None }),
            Place::File(path) => Ok(Fetched { bytes: read_file(path)?.into(), warning: None }),
            #[cfg(feature = "oci")]
            Place::Registry(reference) => {
                let pulled = reference.pull(cache)?;
                let pinned = pulled.pinned;
                let warning = match pulled.offline {
                    Some(cause) => Some(format!(
                        "the registry cannot be reached ({cause}), so the tag is taken to be still {pinned}"
                    )),
                    None => (!reference.is_pinned())
                        .then(|| format!("a tag can be moved; pin it with `use: {pinned}`")),
                };
                Ok(Fetched { bytes: pulled.bytes.into(), warning })
            }
        }
    }
}

#[cfg(feature = "oci")]
fn registry(text: &str) -> Result<Place, String> {
    crate::registry::Reference::parse(text).map(Place::Registry)
}

#[cfg(not(feature = "oci"))]
fn registry(text: &str) -> Result<Place, String> {
    Err(format!("{text:?} needs the feature `oci`, and this program was built without it"))
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length as u64 > MOST_FILE_BYTES => Err(format!(
            "{} is larger than a plugin may be ({} MiB)",
            path.display(),
            MOST_FILE_BYTES >> 20
        )),
        Ok(_) => Ok(bytes),
        Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
    }
}
