//! The config's `signatures`: who may sign which plugins.

use std::path::{Path, PathBuf};

use mortise_sandbox::cache::Cache;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::Fetched;
use super::values::Scalar;
use super::{Invalid, Source};

/// Someone whose Sigstore signature is trusted. It has a `key`, or an `identity` and an `issuer`.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SignerSpec {
    /// The `use` of the plugins that they may sign, without a digest. It may end in `*`. The default is all.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    plugins: Option<Scalar>,
    /// A public key in PEM, or a file with one, relative to the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Scalar>,
    /// The email address or the URI in the signer's certificate. It may end in `*`.
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<Scalar>,
    /// The OIDC issuer that has vouched for the identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    issuer: Option<Scalar>,
    /// With `false`, a signature by a key need not be in a transparency log.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = true))]
    transparency_log: Option<bool>,
    /// A `trusted_root.json`, relative to the config. The default is a copy of that of Sigstore's public instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    trusted_root: Option<Scalar>,
}

#[derive(Debug, Clone)]
pub(crate) struct Signer {
    plugins: String,
    pub(crate) proof: Proof,
    pub(crate) trusted_root: Option<PathBuf>,
}

/// What a signature is checked against.
#[derive(Debug, Clone)]
pub(crate) enum Proof {
    Key { key: Key, needs_log: bool },
    Identity { pattern: String, issuer: String },
}

#[derive(Debug, Clone)]
pub(crate) enum Key {
    Pem(String),
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SignerError {
    #[error("a signer needs either a key, or an identity and an issuer")]
    NotOneProof,
    #[error("a signature by an identity is always checked against the transparency log")]
    IdentityWithoutLog,
    #[error("anyone can get a certificate for an identity that matches this; name more of it")]
    AnyIdentity,
    #[error("this is a private key; give the public one, and replace the pair")]
    PrivateKey,
    #[error("the config's signatures have no signer for {0}")]
    NoSigner(String),
    #[cfg(feature = "signatures")]
    #[error(transparent)]
    Signature(#[from] crate::signature::SignatureError),
    #[cfg(not(feature = "signatures"))]
    #[error(
        "checking a signature needs the feature `signatures`, and this program was built without it"
    )]
    NoSupport,
}

impl SignerSpec {
    pub(super) fn check(&self, folder: &Path) -> Result<Signer, Invalid> {
        let proof = match (&self.key, &self.identity, &self.issuer) {
            (Some(key), ..) if key.value.contains("PRIVATE KEY") => {
                return Err(Invalid::at("key", SignerError::PrivateKey));
            }
            (Some(key), None, None) => {
                let key = if key.value.contains("-----BEGIN") {
                    Key::Pem(key.value.clone())
                } else {
                    Key::File(folder.join(&key.value))
                };
                Proof::Key { key, needs_log: self.transparency_log != Some(false) }
            }
            (None, Some(_), Some(_)) if self.transparency_log == Some(false) => {
                return Err(Invalid::at("transparencyLog", SignerError::IdentityWithoutLog));
            }
            (None, Some(identity), Some(_)) if identity.value == "*" => {
                return Err(Invalid::at("identity", SignerError::AnyIdentity));
            }
            (None, Some(identity), Some(issuer)) => {
                Proof::Identity { pattern: identity.value.clone(), issuer: issuer.value.clone() }
            }
            _ => return Err(Invalid::new(SignerError::NotOneProof)),
        };
        Ok(Signer {
            plugins: self.plugins.as_ref().map_or("*".into(), |pattern| pattern.value.clone()),
            proof,
            trusted_root: self.trusted_root.as_ref().map(|path| folder.join(&path.value)),
        })
    }
}

impl Signer {
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.trusted_root.clone());
        if let Proof::Key { key: Key::File(path), .. } = &self.proof {
            files.push(path.clone());
        }
        files
    }
}

/// Whether a text is the pattern or, if that ends in `*`, starts like it.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

/// Checks a plugin's signature, if the config has any signer. A bundled plugin is part of this program.
#[cfg_attr(
    not(feature = "signatures"),
    expect(unused_variables, reason = "only the check uses them")
)]
pub(super) fn verify(
    signers: &[Signer],
    source: &Source,
    fetched: &Fetched,
    cache: &Cache,
) -> Result<(), SignerError> {
    if signers.is_empty() || source.is_in_memory() {
        return Ok(());
    }
    let name = source.text.split("@sha256:").next().unwrap_or_default();
    let signers = Vec::from_iter(signers.iter().filter(|signer| matches(&signer.plugins, name)));
    if signers.is_empty() {
        return Err(SignerError::NoSigner(name.into()));
    }
    #[cfg(feature = "signatures")]
    return Ok(match &fetched.reference {
        Some(reference) => crate::signature::verify_artifact(&signers, reference, cache),
        None => crate::signature::verify_file(
            &signers,
            &source.file().unwrap_or_default(),
            &fetched.bytes,
        ),
    }?);
    #[cfg(not(feature = "signatures"))]
    Err(SignerError::NoSupport)
}
