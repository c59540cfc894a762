//! Talks to one repository, with Docker's credentials.

use std::net::IpAddr;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use oci_client::{Reference, RegistryOperation};

use super::artifact::MANIFEST_TYPE;
use super::error::{Outage, TransferError, root_cause};

/// These types are asked for too, so that an image or an index is refused as such and not as "not found".
const OTHER_MANIFEST_TYPES: [&str; 2] = [
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.oci.image.index.v1+json",
];

pub(super) struct Client {
    client: oci_client::Client,
    reference: Reference,
    credentials: RegistryAuth,
    runtime: tokio::runtime::Runtime,
}

impl Client {
    pub(super) fn new(reference: &Reference) -> Result<Self, TransferError> {
        crate::tls::choose_provider();
        let config = ClientConfig {
            protocol: if is_loopback(reference.registry()) {
                ClientProtocol::Http
            } else {
                ClientProtocol::Https
            },
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(Duration::from_secs(60)),
            use_monolithic_push: true,
            user_agent: concat!("mortise/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            client: oci_client::Client::try_from(config)
                .map_err(|error| TransferError::Client(error.into()))?,
            credentials: credentials(reference.registry())?,
            reference: reference.clone(),
            runtime: runtime.map_err(|error| TransferError::Client(error.into()))?,
        })
    }

    pub(super) fn manifest(&self) -> Result<Vec<u8>, TransferError> {
        let types = [&[MANIFEST_TYPE][..], &OTHER_MANIFEST_TYPES].concat();
        let (manifest, _) =
            self.run(self.client.pull_manifest_raw(&self.reference, &self.credentials, &types))?;
        Ok(manifest.into())
    }

    /// Returns the digests of the manifests that refer to this one, as signatures do.
    #[cfg(feature = "signatures")]
    pub(super) fn referrers(&self) -> Result<Vec<String>, TransferError> {
        let index = self.run(async {
            self.client.auth(&self.reference, &self.credentials, RegistryOperation::Pull).await?;
            self.client.pull_referrers(&self.reference, None).await
        })?;
        Ok(index.manifests.into_iter().map(|entry| entry.digest).collect())
    }

    /// Returns another manifest of the same repository.
    #[cfg(feature = "signatures")]
    pub(super) fn manifest_with(&self, digest: &str) -> Result<Vec<u8>, TransferError> {
        let reference = self.reference.clone_with_digest(digest.into());
        Ok(self
            .run(self.client.pull_manifest_raw(&reference, &self.credentials, &[MANIFEST_TYPE]))?
            .0
            .into())
    }

    /// Fetches a blob by its digest alone, since a manifest's `urls` could send the client anywhere.
    pub(super) fn blob(&self, digest: &str, size: u64) -> Result<Vec<u8>, TransferError> {
        self.run(async {
            self.client.auth(&self.reference, &self.credentials, RegistryOperation::Pull).await?;
            let mut stream = self.client.pull_blob_stream(&self.reference, digest).await?;
            let mut bytes = Vec::new();
            // A blob that is longer than it should be is cut off, and then fails the check of its digest.
            while bytes.len() as u64 <= size
                && let Some(chunk) = stream.next().await
            {
                bytes.extend(chunk?);
            }
            Ok(bytes)
        })
    }

    #[cfg(feature = "cli")]
    pub(super) fn push(&self, blobs: &[&[u8]], manifest: &[u8]) -> Result<(), TransferError> {
        let content_type =
            MANIFEST_TYPE.parse().map_err(|error| TransferError::Client(Box::new(error)))?;
        self.run(async {
            self.client.auth(&self.reference, &self.credentials, RegistryOperation::Push).await?;
            for blob in blobs {
                self.client
                    .push_blob(&self.reference, blob.to_vec(), &super::digest_of(blob))
                    .await?;
            }
            self.client
                .push_manifest_raw(&self.reference, manifest.to_vec(), content_type)
                .await
                .map(drop)
        })
    }

    fn run<T>(
        &self,
        request: impl Future<Output = Result<T, OciDistributionError>>,
    ) -> Result<T, TransferError> {
        self.runtime.block_on(request).map_err(|error| self.classify(error))
    }

    /// Tells an outage, which the cache can bridge, from a refusal, which it must not hide.
    fn classify(&self, error: OciDistributionError) -> TransferError {
        use OciDistributionError::{
            AuthenticationFailure, RegistryError, RequestError, ServerError, UnauthorizedError,
        };
        let registry = self.reference.registry().to_owned();
        match &error {
            RequestError(cause) if cause.status().is_none() => {
                TransferError::Unreachable(Outage::NoAnswer { cause: root_cause(&error) })
            }
            ServerError { code: code @ (429 | 500..), .. } => {
                TransferError::Unreachable(Outage::Status(*code))
            }
            AuthenticationFailure(answer) => {
                let answer = answer.trim().lines().next().unwrap_or("with no reason").into();
                TransferError::NoToken { registry, answer }
            }
            UnauthorizedError { .. } | ServerError { code: 401 | 403, .. } => {
                match self.credentials {
                    RegistryAuth::Anonymous => TransferError::NoCredentials { registry },
                    _ => TransferError::CredentialsRefused { registry },
                }
            }
            RegistryError { envelope, .. } => {
                if envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests) {
                    return TransferError::Unreachable(Outage::RateLimited);
                }
                let is_unknown = |code: &OciErrorCode| {
                    matches!(
                        code,
                        OciErrorCode::ManifestUnknown
                            | OciErrorCode::NameUnknown
                            | OciErrorCode::NotFound
                    )
                };
                let is_missing = envelope.errors.iter().any(|error| is_unknown(&error.code));
                let messages = envelope.errors.iter().map(|error| error.message.clone()).collect();
                TransferError::Refused { messages, is_missing }
            }
            _ => TransferError::Client(error.into()),
        }
    }
}

/// A registry on loopback is spoken to in plain HTTP, as Docker does it.
fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn credentials(registry: &str) -> Result<RegistryAuth, TransferError> {
    use CredentialRetrievalError::{ConfigNotFound, HelperFailure, NoCredentialConfigured};
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        // Identity tokens come from Azure, which takes one as the password of a user of all zeros.
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
        // A helper also fails when it just has nothing for this registry.
        Err(ConfigNotFound | NoCredentialConfigured | HelperFailure { .. }) => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(CredentialRetrievalError::ConfigReadError) if !has_docker_config() => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(cause) => Err(TransferError::ReadCredentials { registry: registry.into(), cause }),
    }
}

fn has_docker_config() -> bool {
    let folder = std::env::var_os("DOCKER_CONFIG").map(std::path::PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".docker")));
    folder.is_some_and(|folder| folder.join("config.json").exists())
}
