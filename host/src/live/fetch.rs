//! Asks Prometheus, or any server of JSON. No message has a secret, a URL's path or a reply's text.

use base64::Engine;
use mortise_engine::cluster::canonical::reserve;
use mortise_engine::cluster::{
    Authorization, Canonical, Credential, Endpoint, Fact, FactOrigin, FactSource, FactTooBig,
};
use mortise_engine::input::{as_utf8, causes};
use mortise_engine::time::{Duration, format_duration};
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};

use super::clock::{date_of, parse_http_date};
use super::prometheus::{QueryError, Reply};

/// A mistake on the server must not silence a fact for days.
const LONGEST_RETRY_AFTER: Duration = Duration::hours(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    /// An earlier value may stand in for a while.
    #[error("{cause}")]
    Failed {
        /// The text that plugins get and dumps store in place of the value.
        cause: String,
        /// The source has asked not to be asked again before this has passed.
        retry_after: Option<Duration>,
    },
    /// The source has answered, so an earlier value is known to be outdated.
    #[error("{}", FactTooBig)]
    TooBig,
}

/// Why no reply was received. `endpoint` is the server as messages may show it.
#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("it has no URL")]
    NoUrl,
    #[error("cannot read its {what} from {credential}: {error}")]
    Credential { what: String, credential: String, error: CredentialError },
    #[error("its {what} has no valid name")]
    HeaderName { what: String },
    #[error("its {what} has a line break, or another character that a header cannot hold")]
    HeaderValue { what: String },
    #[error("for its CA, {credential} has no certificate in PEM")]
    NoCertificate { credential: String },
    #[error("cannot set up TLS for {endpoint}: {}", causes(error))]
    Tls { endpoint: String, error: reqwest::Error },
    #[error("cannot fetch it from {endpoint}: {}", causes(error))]
    Transport { endpoint: String, error: reqwest::Error },
    #[error("{endpoint} gave no whole answer in {}", format_duration(*limit))]
    Timeout { endpoint: String, limit: Duration },
}

#[derive(Debug, thiserror::Error)]
enum CredentialError {
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("it is not set")]
    Unset,
    #[error("it is empty")]
    Empty,
}

/// Why a reply has no value. Each message follows the server's name.
#[derive(Debug, thiserror::Error)]
enum ReplyError {
    #[error("answers with status {0}, and no redirect is followed")]
    Redirect(StatusCode),
    #[error("answers with status {0}")]
    Status(StatusCode),
    #[error("does not answer with JSON: {cause}")]
    NotJson { cause: String },
    #[error(transparent)]
    Query(#[from] QueryError),
}

impl From<RequestError> for FetchError {
    fn from(error: RequestError) -> Self {
        Self::Failed { cause: error.to_string(), retry_after: None }
    }
}

/// A client for one fact, which keeps its connection from one fetch to the next.
#[derive(Default)]
pub(crate) struct Fetcher {
    /// The CA that the client trusts, in PEM, and the client.
    client: Option<(Option<String>, reqwest::Client)>,
}

struct Response {
    status: StatusCode,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Response {
    fn into_samples(self, secrets: &[String]) -> Result<Canonical, ReplyError> {
        if let Ok(reply) = serde_json::from_slice::<Reply>(&self.body) {
            // With these codes and an error, it is Prometheus that speaks, and not a gateway.
            let refuses_query = matches!(self.status.as_u16(), 400 | 422) && reply.error.is_some();
            if self.status.is_success() || refuses_query {
                let samples = reply.samples(secrets)?;
                // The body is freed first, so that it adds nothing to the memory that sorting takes.
                drop(self.body);
                return Ok(samples.sorted());
            }
        }
        self.check_status()?;
        Err(QueryError::NotPrometheus.into())
    }

    fn into_json(mut self) -> Result<Canonical, ReplyError> {
        self.check_status()?;
        let byte_order_mark = "\u{feff}".as_bytes();
        if self.body.starts_with(byte_order_mark) {
            self.body.drain(..byte_order_mark.len());
        }
        Canonical::parse(self.body)
            .map_err(|error| ReplyError::NotJson { cause: error.to_string() })
    }

    fn check_status(&self) -> Result<(), ReplyError> {
        if self.status.is_success() {
            Ok(())
        } else if self.status.is_redirection() {
            Err(ReplyError::Redirect(self.status))
        } else {
            Err(ReplyError::Status(self.status))
        }
    }
}

impl Fetcher {
    pub(crate) async fn fetch(&mut self, source: &FactSource) -> Result<Canonical, FetchError> {
        let (endpoint, query) = match &source.origin {
            FactOrigin::Prometheus { endpoint, query } => (endpoint, Some(query)),
            FactOrigin::Http(endpoint) => (endpoint, None),
            _ => return Err(RequestError::NoUrl.into()),
        };
        let mut url = endpoint.url.clone();
        if let Some(query) = query {
            url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
            url.query_pairs_mut().append_pair("query", query);
        }
        let (headers, secrets) = request_headers(endpoint)?;
        let late =
            |_| RequestError::Timeout { endpoint: endpoint.to_string(), limit: source.timeout };
        let limit = source.timeout.to_std().unwrap_or_default();
        let getting = self.get(endpoint, url, headers);
        let response = tokio::time::timeout(limit, getting).await.map_err(late)??;
        let retry_after = response.retry_after;
        let value =
            if query.is_some() { response.into_samples(&secrets) } else { response.into_json() };
        value.map_err(|cause| {
            let wait =
                retry_after.map(|wait| format!(", and asks to wait {}", format_duration(wait)));
            let cause = format!("{endpoint} {cause}{}", wait.unwrap_or_default());
            FetchError::Failed { cause, retry_after }
        })
    }

    async fn get(
        &mut self,
        endpoint: &Endpoint,
        url: url::Url,
        headers: HeaderMap,
    ) -> Result<Response, FetchError> {
        let failed = |error: reqwest::Error| RequestError::Transport {
            endpoint: endpoint.to_string(),
            error: error.without_url(),
        };
        let request = self.client(endpoint)?.get(url).headers(headers);
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        let announced = response.content_length().unwrap_or(0);
        while announced.max(body.len() as u64) <= Fact::MOST_BYTES as u64 {
            match response.chunk().await.map_err(failed)? {
                Some(chunk) => {
                    reserve(&mut body, chunk.len());
                    body.extend_from_slice(&chunk);
                }
                None => {
                    let retry_after = retry_after(response.headers());
                    return Ok(Response { status: response.status(), retry_after, body });
                }
            }
        }
        Err(FetchError::TooBig)
    }

    fn client(&mut self, endpoint: &Endpoint) -> Result<reqwest::Client, RequestError> {
        let ca = endpoint.ca.as_ref().map(|ca| read(ca, "CA")).transpose()?;
        if let Some((_, client)) = self.client.as_ref().filter(|(trusted, _)| *trusted == ca) {
            return Ok(client.clone());
        }
        crate::tls::choose_provider();
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("mortise/", env!("CARGO_PKG_VERSION")));
        if let Some((pem, credential)) = ca.as_ref().zip(endpoint.ca.as_ref()) {
            let certificates =
                reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
            if certificates.is_empty() {
                return Err(RequestError::NoCertificate { credential: credential.to_string() });
            }
            builder = builder.tls_certs_only(certificates);
        } else if endpoint.url.scheme() == "http" {
            // An image may have no certificates of its own, and loading none is an error.
            builder = builder.tls_certs_only([]);
        }
        let client = builder
            .build()
            .map_err(|error| RequestError::Tls { endpoint: endpoint.to_string(), error })?;
        Ok(self.client.insert((ca, client)).1.clone())
    }
}

/// Returns the headers, and the secrets that are in them.
fn request_headers(endpoint: &Endpoint) -> Result<(HeaderMap, Vec<String>), RequestError> {
    let mut headers = HeaderMap::new();
    let mut secrets = Vec::new();
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    let mut add = |name: HeaderName, value: String, what: &str| {
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| RequestError::HeaderValue { what: what.into() })?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok::<_, RequestError>(())
    };
    for (name, file) in &endpoint.header_files {
        let what = format!("header {name}");
        let value = read(file, &what)?;
        add(
            name.parse().map_err(|_| RequestError::HeaderName { what: what.clone() })?,
            value.clone(),
            &what,
        )?;
        secrets.push(value);
    }
    match &endpoint.authorization {
        Some(Authorization::Bearer(token)) => {
            let token = read(token, "token")?;
            add(AUTHORIZATION, format!("Bearer {token}"), "token")?;
            secrets.push(token);
        }
        Some(Authorization::Basic { username, password }) => {
            let password = read(password, "password")?;
            let encoded = base64::prelude::BASE64_STANDARD.encode(format!("{username}:{password}"));
            add(AUTHORIZATION, format!("Basic {encoded}"), "password")?;
            secrets.extend([encoded, password]);
        }
        None => {}
    }
    Ok((headers, secrets))
}

/// `Retry-After` is a number of seconds, or a time on the server's own clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse::<u32>() {
        Ok(seconds) => Duration::seconds(seconds.into()),
        Err(_) => parse_http_date(text)? - date_of(headers).unwrap_or_else(chrono::Utc::now),
    };
    if wait > Duration::zero() { Some(wait.min(LONGEST_RETRY_AFTER)) } else { None }
}

/// `what` is the credential's role, such as `token`, for the error.
fn read(credential: &Credential, what: &str) -> Result<String, RequestError> {
    read_trimmed(credential).map_err(|error| RequestError::Credential {
        what: what.into(),
        credential: credential.to_string(),
        error,
    })
}

fn read_trimmed(credential: &Credential) -> Result<String, CredentialError> {
    let text = match credential {
        Credential::File(path) => std::io::read_to_string(as_utf8(std::fs::File::open(path)?)?)?,
        Credential::Variable(name) => std::env::var(name).map_err(|_| CredentialError::Unset)?,
    };
    match text.trim() {
        "" => Err(CredentialError::Empty),
        trimmed => Ok(trimmed.into()),
    }
}
