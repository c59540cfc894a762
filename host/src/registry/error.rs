//! Why a plugin cannot be pulled or pushed.
//!
//! Each message includes its cause, since it ends up in the one sentence of a `ConfigError`.

use docker_credential::CredentialRetrievalError;

use super::Reference;
use super::artifact::ArtifactError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error(
        "{0:?} is not oci://HOST/REPOSITORY in lower case, with an optional :TAG or @sha256:DIGEST"
    )]
    MalformedReference(String),
    #[error("cannot pull {reference}: {cause}")]
    Pull { reference: Box<Reference>, cause: TransferError },
    #[cfg(feature = "cli")]
    #[error("cannot push to {reference}: {cause}")]
    Push { reference: Box<Reference>, cause: TransferError },
    #[cfg(feature = "cli")]
    #[error("cannot push to {0}: name a tag, since the digest follows from the content")]
    PushToDigest(Box<Reference>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TransferError {
    /// This is the only failure after which the cache's copy of a tag may be used.
    #[error("the registry cannot be reached: {0}")]
    Unreachable(Outage),
    #[error("Docker's credentials for {registry} cannot be read: {cause}")]
    ReadCredentials { registry: String, cause: CredentialRetrievalError },
    #[error(
        "the registry gave no token ({answer}); if it is not down, run `docker login {registry}`"
    )]
    NoToken { registry: String, answer: String },
    #[error(
        "the registry asks for credentials, and Docker's config has none for it; run `docker login {registry}`"
    )]
    NoCredentials { registry: String },
    #[error(
        "the registry refuses the credentials in Docker's config; run `docker login {registry}`"
    )]
    CredentialsRefused { registry: String },
    #[error("the registry says: {}", .messages.join("; "))]
    Refused { messages: Vec<String>, is_missing: bool },
    #[error(
        "that is the digest of the .wasm, and a reference takes that of its manifest; give this one as the entry's sha256, or pull the tag with `mortise plugin pull` to see the other"
    )]
    DigestOfLayer,
    #[cfg(feature = "cli")]
    #[error(
        "the tag already names another plugin ({0}), and whoever uses the tag would get this one; push to a new tag, or add --force"
    )]
    TagExists(String),
    #[error("the registry sent {found} in place of {expected}")]
    WrongDigest { found: String, expected: String },
    #[error(transparent)]
    Artifact(#[from] ArtifactError),
    /// The client has failed in some other way.
    #[error("{}", root_cause(.0.as_ref()))]
    Client(Box<dyn std::error::Error + Send + Sync>),
}

/// Why a registry cannot be reached.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Outage {
    #[error("{cause}")]
    NoAnswer { cause: String },
    #[error("it answers with status {0}")]
    Status(u16),
    #[error("it is limiting requests")]
    RateLimited,
}

/// Returns the message of the innermost error. The outer ones only say that a request failed.
pub(super) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
