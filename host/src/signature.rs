//! Verifies Sigstore bundles, as cosign 3 makes them. It asks none of Sigstore's services.

use std::path::{Path, PathBuf};

use mortise_engine::text::sha256;
use mortise_sandbox::cache::{Cache, CacheKind};
use sigstore_verify::crypto::VerificationKey;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};
use sigstore_verify::types::{
    Artifact, Bundle, DerPublicKey, Sha256Hash, SignatureContent, Statement,
};
use sigstore_verify::{PublicKeyVerificationPolicy, VerificationPolicy, Verifier};

use crate::config::read_text;
use crate::config::signers::{Key, Proof, Signer, matches};
use crate::registry::{Reference, RegistryError};

/// What the statement in a bundle of `cosign sign` says that it is.
const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Debug, thiserror::Error)]
pub(crate) enum SignatureError {
    #[error(
        "it is not signed; sign it with cosign 3, whose signatures are Sigstore bundles: cosign sign {0}"
    )]
    Unsigned(String),
    #[error("it is not signed; sign it with: cosign sign-blob --bundle {} {}", .bundle.display(), .file.display())]
    NoBundle { file: PathBuf, bundle: PathBuf },
    #[error("no signer of the config has signed it: {}", .0.join("; "))]
    Refused(Vec<String>),
    #[error("a signer of the config cannot be used: {0}")]
    Signer(String),
    #[error("its signature cannot be read: {0}")]
    Unreadable(String),
    #[error(transparent)]
    Registry(#[from] RegistryError),
}

/// Verifies the bundle beside a file.
pub(crate) fn verify_file(
    signers: &[&Signer],
    file: &Path,
    bytes: &[u8],
) -> Result<(), SignatureError> {
    let bundle = file.with_added_extension("sigstore.json");
    if !bundle.exists() {
        return Err(SignatureError::NoBundle { file: file.into(), bundle });
    }
    let text = read_text(&bundle).map_err(|error| SignatureError::Unreadable(error.to_string()))?;
    first_trusted(signers, &sha256(bytes), &[text]).map(drop)
}

/// Verifies the bundles that refer to a pinned artifact. The one that passes is kept, and is verified
/// anew each time, so that a pinned plugin still loads offline.
pub(crate) fn verify_artifact(
    signers: &[&Signer],
    pinned: &Reference,
    cache: &Cache,
) -> Result<(), SignatureError> {
    let digest = pinned.digits_of_digest();
    let key = format!("the signature of {digest}");
    if let Some(kept) =
        cache.get(CacheKind::Pulled, &key).and_then(|bytes| String::from_utf8(bytes).ok())
        && first_trusted(signers, digest, &[kept]).is_ok()
    {
        return Ok(());
    }
    let bundles = pinned.bundles()?;
    if bundles.is_empty() {
        return Err(SignatureError::Unsigned(pinned.to_string().replace("oci://", "")));
    }
    cache.put(CacheKind::Pulled, &key, first_trusted(signers, digest, &bundles)?.as_bytes());
    Ok(())
}

/// Returns the first bundle in which one of the signers has signed what has this SHA-256 digest.
fn first_trusted<'a>(
    signers: &[&Signer],
    digest: &str,
    bundles: &'a [String],
) -> Result<&'a str, SignatureError> {
    let digest = Sha256Hash::from_hex(digest)
        .map_err(|error| SignatureError::Unreadable(error.to_string()))?;
    let mut refusals = Vec::new();
    for signer in signers {
        let trust = Trust::of(signer).map_err(|error| SignatureError::Signer(error.to_string()))?;
        for bundle in bundles {
            match trust.verify(digest, bundle) {
                Ok(()) => return Ok(bundle),
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
    }
    refusals.sort();
    refusals.dedup();
    refusals.truncate(3);
    Err(SignatureError::Refused(refusals))
}

type AnyError = Box<dyn std::error::Error>;

/// A signer whose files have been read.
struct Trust<'a> {
    verifier: Verifier,
    policy: Policy<'a>,
}

enum Policy<'a> {
    LoggedKey(PublicKeyVerificationPolicy),
    KeyAlone(VerificationKey),
    Identity { pattern: &'a str, issuer: &'a str },
}

impl<'a> Trust<'a> {
    fn of(signer: &'a Signer) -> Result<Self, AnyError> {
        let root = signer.trusted_root.as_deref().map(read_text).transpose()?;
        let verifier = Verifier::new(&TrustedRoot::from_json(
            root.as_deref().unwrap_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT),
        )?)?;
        let policy = match &signer.proof {
            Proof::Identity { pattern, issuer } => Policy::Identity { pattern, issuer },
            Proof::Key { key, needs_log } => {
                let pem = match key {
                    Key::Pem(text) => text.clone(),
                    Key::File(path) => read_text(path)?,
                };
                let key = DerPublicKey::from_pem(&pem)?;
                if *needs_log {
                    Policy::LoggedKey(PublicKeyVerificationPolicy::new(key))
                } else {
                    Policy::KeyAlone(VerificationKey::from_spki(&key)?)
                }
            }
        };
        Ok(Self { verifier, policy })
    }

    fn verify(&self, digest: Sha256Hash, bundle: &str) -> Result<(), AnyError> {
        let bundle = Bundle::from_json(bundle)?;
        // The same signer may attest anything about a plugin, also that it has failed a review.
        if let SignatureContent::DsseEnvelope(envelope) = &bundle.content {
            let statement: serde_json::Value = serde_json::from_slice(envelope.payload.as_bytes())?;
            if statement["predicateType"] != SIGNATURE {
                return Err("a bundle is an attestation, and no signature".into());
            }
        }
        let artifact = Artifact::from_digest(digest);
        match &self.policy {
            Policy::KeyAlone(key) => verify_by_key_alone(key, &digest, &bundle.content),
            Policy::LoggedKey(_) if bundle.verification_material.tlog_entries.is_empty() => {
Err("a signature is in no transparency log; to take it all the same, set the signer's transparencyLog to false".into())
}
Policy::LoggedKey(policy) => {
                Ok(self.verifier.verify(artifact, &bundle, policy).map(drop)?)
            }
            Policy::Identity { pattern, issuer } => {
                let verified = self.verifier.verify(
                    artifact,
                    &bundle,
                    &VerificationPolicy::any_identity().require_issuer(*issuer),
                )?;
                match verified.identity().map(|identity| identity.as_str()) {
                    Some(identity) if matches(pattern, identity) => Ok(()),
                    identity => Err(format!(
                        "it is signed by {}, and not by {pattern}",
                        identity.unwrap_or("nobody")
                    )
                    .into()),
                }
            }
        }
    }
}

/// The verifier refuses a bundle that has neither a log's entry nor a timestamp, as cosign makes it offline.
fn verify_by_key_alone(
    key: &VerificationKey,
    digest: &Sha256Hash,
    content: &SignatureContent,
) -> Result<(), AnyError> {
    match content {
        SignatureContent::MessageSignature(message) => {
            Ok(key.verify_prehashed(digest.as_bytes(), &message.signature)?)
        }
        SignatureContent::DsseEnvelope(envelope) => {
            key.verify(envelope.pae(), &envelope.signature.sig)?;
            let statement: Statement = serde_json::from_slice(envelope.payload.as_bytes())?;
            if statement.matches_sha256(digest) {
                Ok(())
            } else {
                Err("a bundle is about another artifact".into())
            }
        }
        _ => Err("a bundle has a signature of an unknown kind".into()),
    }
}
