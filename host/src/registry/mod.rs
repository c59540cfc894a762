//! Plugins in OCI registries, as Wasm artifacts.

mod artifact;
mod client;
mod error;

use std::fmt;

use client::Client;
pub(crate) use error::RegistryError;
use error::{Outage, TransferError};
use mortise_engine::text::sha256;
use mortise_sandbox::cache::{Cache, CacheKind};

/// `oci://HOST/REPOSITORY`, with a tag (`latest` by default), a digest or both.
#[derive(Debug, Clone)]
pub(crate) struct Reference(oci_client::Reference);

/// A plugin's bytes, and how sure it is that they are the ones meant.
pub(crate) struct Pulled {
    pub(crate) bytes: Vec<u8>,
    /// The reference with the manifest's digest, which can never mean anything else.
    pub(crate) pinned: Reference,
    /// Why a tag was taken from the cache, and not looked up.
    pub(crate) offline: Option<Outage>,
    /// The cache has all of it, so the same pull will work offline.
    pub(crate) is_kept: bool,
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self, RegistryError> {
        let malformed = || RegistryError::MalformedReference(text.into());
        let rest = text.strip_prefix("oci://").ok_or_else(malformed)?;
        // The OCI library takes a reference without a host for one at Docker Hub, so a host is required.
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
    pub(crate) fn pull(&self, cache: &Cache) -> Result<Pulled, RegistryError> {
        self.pull_through(cache)
            .map_err(|cause| RegistryError::Pull { reference: self.clone().into(), cause })
    }

    #[cfg(feature = "signatures")]
    pub(crate) fn digits_of_digest(&self) -> &str {
        self.0.digest().unwrap_or_default().trim_start_matches("sha256:")
    }

    /// Returns the Sigstore bundles that refer to this pinned artifact.
    #[cfg(feature = "signatures")]
    pub(crate) fn bundles(&self) -> Result<Vec<String>, RegistryError> {
        const MOST_REFERRERS: usize = 100;
        let fetch = || {
            let (client, mut bundles) = (Client::new(&self.0)?, Vec::new());
            for digest in client
                .referrers()?
                .iter()
                .filter(|digest| artifact::is_sha256(digest))
                .take(MOST_REFERRERS)
            {
                if let Some(layer) = artifact::bundle_layer(&client.manifest_with(digest)?) {
                    bundles.push(
                        String::from_utf8_lossy(&client.blob(&layer.digest, layer.size)?)
                            .into_owned(),
                    );
                }
            }
            Ok(bundles)
        };
        fetch().map_err(|cause| RegistryError::Pull { reference: self.clone().into(), cause })
    }

    /// Returns the pinned reference. Without `may_move_tag`, a tag that names anything else is an error.
    #[cfg(feature = "cli")]
    pub(crate) fn push(
        &self,
        component: &[u8],
        contents: &mortise_sandbox::Inspection,
        may_move_tag: bool,
    ) -> Result<Self, RegistryError> {
        if self.is_pinned() {
            return Err(RegistryError::PushToDigest(self.clone().into()));
        }
        let artifact::Metadata { config, manifest } = artifact::describe(component, contents);
        let push = |client: Client| {
            match client.manifest() {
                _ if may_move_tag => {}
                Ok(present) if present != manifest => {
                    return Err(TransferError::TagExists(digest_of(&present)));
                }
                Ok(_) | Err(TransferError::Refused { is_missing: true, .. }) => {}
                Err(error) => return Err(error),
            }
            client.push(&[component, &config], &manifest)
        };
        Client::new(&self.0)
            .and_then(push)
            .map_err(|cause| RegistryError::Push { reference: self.clone().into(), cause })?;
        Ok(self.pinned_to(&manifest))
    }

    fn pull_through(&self, cache: &Cache) -> Result<Pulled, TransferError> {
        let mut client = LazyClient { reference: &self.0, client: None };
        let mut offline = None;
        let manifest = match self.0.digest() {
            Some(digest) => {
                let manifest = by_digest(cache, digest, || {
                    let client = client.get()?;
                    // Registries answer in many ways when they are asked for a layer as a manifest.
                    client.manifest().map_err(|error| match error {
                        TransferError::Unreachable(Outage::NoAnswer { .. }) => error,
                        _ if client.blob(digest, 4).is_ok_and(|bytes| is_wasm(&bytes)) => {
                            TransferError::DigestOfLayer
                        }
                        _ => error,
                    })
                })?;
                if is_wasm(&manifest.bytes) {
                    return Err(TransferError::DigestOfLayer);
                }
                manifest.bytes
            }
            None => match client.get()?.manifest() {
                Err(TransferError::Unreachable(outage)) => {
                    offline = Some(outage.clone());
                    let last_pulled = cache.get(CacheKind::Pulled, &self.to_string());
                    last_pulled.ok_or(TransferError::Unreachable(outage))?
                }
                manifest => manifest?,
            },
        };
        let layer = artifact::wasm_layer(&manifest)?;
        let blob =
            by_digest(cache, &layer.digest, || client.get()?.blob(&layer.digest, layer.size))?;
        // The manifest is kept only after its layer, so that a pull that fails leaves the tag at a
        // version that works offline.
        let keep_manifest = |key: &str| {
            cache.get(CacheKind::Pulled, key).as_ref() == Some(&manifest)
                || cache.put(CacheKind::Pulled, key, &manifest)
        };
        let is_kept = blob.is_kept
            && keep_manifest(&digest_of(&manifest))
            && keep_manifest(&self.to_string());
        Ok(Pulled { bytes: blob.bytes, pinned: self.pinned_to(&manifest), offline, is_kept })
    }

    fn pinned_to(&self, manifest: &[u8]) -> Self {
        Self(self.0.clone_with_digest(digest_of(manifest)))
    }
}

fn is_wasm(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\0asm")
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

/// Makes the client only once the cache has missed, since making it runs credential helpers.
struct LazyClient<'a> {
    reference: &'a oci_client::Reference,
    client: Option<Client>,
}

impl LazyClient<'_> {
    fn get(&mut self) -> Result<&Client, TransferError> {
        match &mut self.client {
            Some(client) => Ok(client),
            empty => Ok(empty.insert(Client::new(self.reference)?)),
        }
    }
}

struct Blob {
    bytes: Vec<u8>,
    /// The cache has these bytes now.
    is_kept: bool,
}

/// Takes the bytes with that digest from the cache, or else fetches, checks and keeps them.
fn by_digest(
    cache: &Cache,
    digest: &str,
    fetch: impl FnOnce() -> Result<Vec<u8>, TransferError>,
) -> Result<Blob, TransferError> {
    if let Some(bytes) = cache.get(CacheKind::Pulled, digest) {
        return Ok(Blob { bytes, is_kept: true });
    }
    let bytes = fetch()?;
    let found = digest_of(&bytes);
    if found != digest {
        return Err(TransferError::WrongDigest { found, expected: digest.into() });
    }
    let is_kept = cache.put(CacheKind::Pulled, digest, &bytes);
    Ok(Blob { bytes, is_kept })
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}", self.0)
    }
}
