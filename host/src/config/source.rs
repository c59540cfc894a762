//! Where a plugin's bytes come from.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

#[cfg(feature = "oci")]
use crate::registry::{Reference, RegistryError};
use mortise_engine::spelling::unknown;
use mortise_sandbox::cache::Cache;
use mortise_sandbox::{MOST_FILE_BYTES, bundled};

/// The value of a plugin's `use`.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    /// The value as it was written.
    pub(crate) text: String,
    kind: SourceKind,
}

#[derive(Debug, Clone)]
enum SourceKind {
    InMemory(Cow<'static, [u8]>),
    File(PathBuf),
    #[cfg(feature = "oci")]
    Registry(Reference),
}

pub(crate) struct Fetched {
    pub(crate) bytes: Cow<'static, [u8]>,
    /// Tells the operator that other bytes may come next time.
    pub(crate) warning: Option<String>,
    /// For a plugin from a registry, its reference with the digest of its manifest.
    #[cfg(feature = "oci")]
    pub(super) reference: Option<Reference>,
}

impl Fetched {
    fn of(bytes: Cow<'static, [u8]>) -> Self {
        Self {
            bytes,
            warning: None,
            #[cfg(feature = "oci")]
            reference: None,
        }
    }

    /// Returns the `use` that can never mean anything else, for a plugin from a registry.
    pub(crate) fn pinned(&self) -> Option<String> {
        #[cfg(feature = "oci")]
        return self.reference.as_ref().map(Reference::to_string);
        #[cfg(not(feature = "oci"))]
        None
    }
}

/// Each message includes its cause, since it ends up in the one sentence of a `ConfigError`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SourceError {
    #[error("{}", unknown("bundled plugin", .0, &bundled::names()))]
    UnknownBundled(String),
    #[error("{0:?} is none of builtin:NAME, oci://HOST/REPOSITORY and the path of a .wasm file")]
    UnknownScheme(String),
    #[error("there is no file {0:?}; did you mean \"builtin:{0}\"?")]
    BundledWithoutPrefix(String),
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{} is larger than a plugin may be ({} MiB)", .0.display(), MOST_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("the config has no such plugin")]
    NoSuchPlugin,
    #[cfg(feature = "oci")]
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[cfg(not(feature = "oci"))]
    #[error("{0:?} needs the feature `oci`, and this program was built without it")]
    NoRegistrySupport(String),
}

impl Source {
    /// The path of a file is relative to `folder`.
    pub(crate) fn parse(text: &str, folder: &Path) -> Result<Self, SourceError> {
        let kind = if let Some(name) = text.strip_prefix("builtin:") {
            let bytes =
                bundled::bytes(name).ok_or_else(|| SourceError::UnknownBundled(name.into()))?;
            SourceKind::InMemory(bytes.into())
        } else if text.starts_with("oci:") {
            parse_reference(text)?
        } else if text.contains("://") {
            return Err(SourceError::UnknownScheme(text.into()));
        } else if bundled::bytes(text).is_some() && !folder.join(text).is_file() {
            return Err(SourceError::BundledWithoutPrefix(text.into()));
        } else {
            SourceKind::File(folder.join(text.strip_prefix("./").unwrap_or(text)))
        };
        Ok(Self { text: text.into(), kind })
    }

    /// Returns a source that always gives these bytes.
    pub(crate) fn fixed(text: &str, bytes: Cow<'static, [u8]>) -> Self {
        Self { text: text.into(), kind: SourceKind::InMemory(bytes) }
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        if let SourceKind::File(path) = &self.kind { Some(path.clone()) } else { None }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.kind, SourceKind::InMemory(_))
    }

    #[cfg_attr(not(feature = "oci"), expect(unused_variables, reason = "only registries use it"))]
    pub(crate) fn fetch(&self, cache: &Cache) -> Result<Fetched, SourceError> {
        match &self.kind {
            SourceKind::InMemory(bytes) => Ok(Fetched::of(bytes.clone())),
            SourceKind::File(path) => Ok(Fetched::of(read_file(path)?.into())),
            #[cfg(feature = "oci")]
            SourceKind::Registry(reference) => pull(reference, cache),
        }
    }
}

#[cfg(feature = "oci")]
fn parse_reference(text: &str) -> Result<SourceKind, SourceError> {
    Ok(SourceKind::Registry(Reference::parse(text)?))
}

#[cfg(not(feature = "oci"))]
fn parse_reference(text: &str) -> Result<SourceKind, SourceError> {
    Err(SourceError::NoRegistrySupport(text.into()))
}

#[cfg(feature = "oci")]
fn pull(reference: &Reference, cache: &Cache) -> Result<Fetched, SourceError> {
    let pulled = reference.pull(cache)?;
    let pinned = pulled.pinned;
    let warning = match pulled.offline {
        Some(cause) => Some(format!(
            "the registry cannot be reached ({cause}), so the tag is taken to be still {pinned}"
        )),
        None if reference.is_pinned() => None,
        None => Some(format!("a tag can be moved; pin it with `use: {pinned}`")),
    };
    Ok(Fetched { bytes: pulled.bytes.into(), warning, reference: Some(pinned) })
}

fn read_file(path: &Path) -> Result<Vec<u8>, SourceError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| SourceError::Read { path: path.into(), cause })?;
    if bytes.len() as u64 > MOST_FILE_BYTES {
        return Err(SourceError::TooLarge(path.into()));
    }
    Ok(bytes)
}
