//! Plugins in OCI registries, as Wasm artifacts.

mod artifact;
mod client;

use std::fmt;

use client::{Client, Fault};

use crate::cache::{Cache, CacheKind};
use crate::text::sha256;

/// `oci://HOST/REPOSITORY`, with a tag (`latest` by default), a digest or both.
#[derive(Debug, Clone)]
pub(crate) struct Reference(oci_client::Reference);

/// A plugin's bytes, and how sure it is that they are the ones meant.
pub(crate) struct Pulled {
    pub(crate) bytes: Vec<u8>,
    /// The reference with the manifest's digest, which can never mean anything else.
    pub(crate) pinned: Reference,
    /// Why a tag was taken from the cache, and not looked up.
    pub(crate) offline: Option<String>,
    /// Whether it will work offline.
    pub(crate) is_kept: bool,
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let malformed = || {
            format!(
                "{text:?} is not oci://HOST/REPOSITORY in lower case, with an optional :TAG or @sha256:DIGEST"
            )
        };
        let rest = text.strip_prefix("oci://").ok_or_else(malformed)?;
        // Without a host, the library would make it Docker Hub.
        let (host, _) = rest.split_once('/').ok_or_else(malformed)?;
        let reference: oci_client::Reference = rest.parse().map_err(|_| malformed())?;
        let is_sha256 = reference.digest().is_none_or(|digest| digest.starts_with("sha256:"));
        if !is_sha256 || !(host.contains(['.', ':']) || host == "localhost") {
            return Err(malformed());
        }
        Ok(Self(reference))
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.0.digest().is_some()
    }

    /// A digest that is in the cache needs no network. A tag is looked up each time, unless the
    /// registry cannot be reached.
    pub(crate) fn pull(&self, cache: &Cache) -> Result<Pulled, String> {
        self.pull_through(cache).map_err(|fault| format!("cannot pull {self}: {fault}"))
    }

    /// Returns the pinned reference.
    #[cfg(feature = "cli")]
    pub(crate) fn push(
        &self,
        component: &[u8],
        contents: &crate::plugin::Inspection,
    ) -> Result<Self, String> {
        if self.is_pinned() {
            return Err(format!(
                "cannot push to {self}: name a tag, since the digest follows from the content"
            ));
        }
        let (config, manifest) = artifact::describe(component, contents);
        let pushed =
            Client::new(&self.0).and_then(|client| client.push(&[component, &config], &manifest));
        pushed
            .map(|()| self.pinned_to(&manifest))
            .map_err(|fault| format!("cannot push to {self}: {fault}"))
    }

    fn pull_through(&self, cache: &Cache) -> Result<Pulled, Fault> {
        // Connecting runs credential helpers, so it waits until the cache has missed.
        let mut connection = None;
        let mut fetch = |get: &dyn Fn(&Client) -> Result<Vec<u8>, Fault>| match &mut connection {
            Some(client) => get(client),
            slot => get(slot.insert(Client::new(&self.0)?)),
        };
        let mut offline = None;
        let manifest = match self.0.digest() {
            Some(digest) => by_digest(cache, digest, || fetch(&Client::manifest))?.0,
            None => fetch(&Client::manifest).or_else(|fault| {
                let Fault::Unreachable(cause) = &fault else { return Err(fault) };
                offline = Some(cause.clone());
                cache.get(CacheKind::Pulled, &self.to_string()).ok_or(fault)
            })?,
        };
        let layer = artifact::wasm_layer(&manifest).map_err(Fault::Refused)?;
        let (bytes, is_kept) = by_digest(cache, &layer.digest, || {
            fetch(&|client| client.blob(&layer.digest, layer.size))
        })?;
        // Only now, so that a pull that fails leaves the tag at what works offline.
        let keep = |key: &String| {
            cache.get(CacheKind::Pulled, key).as_ref() == Some(&manifest)
                || cache.put(CacheKind::Pulled, key, &manifest)
        };
        let is_kept = is_kept && [digest_of(&manifest), self.to_string()].iter().all(keep);
        Ok(Pulled { bytes, pinned: self.pinned_to(&manifest), offline, is_kept })
    }

    fn pinned_to(&self, manifest: &[u8]) -> Self {
        Self(self.0.clone_with_digest(digest_of(manifest)))
    }
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

/// The bytes, and whether the cache has them now.
fn by_digest(
    cache: &Cache,
    digest: &str,
    fetch: impl FnOnce() -> Result<Vec<u8>, Fault>,
) -> Result<(Vec<u8>, bool), Fault> {
    if let Some(bytes) = cache.get(CacheKind::Pulled, digest) {
        return Ok((bytes, true));
    }
    let bytes = fetch()?;
    if digest_of(&bytes) != digest {
        return Err(Fault::Refused(format!(
            "the registry sent {} in place of {digest}",
            digest_of(&bytes)
        )));
    }
    let is_kept = cache.put(CacheKind::Pulled, digest, &bytes);
    Ok((bytes, is_kept))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}", self.0)
    }
}
