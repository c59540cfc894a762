//! Asks Prometheus, or any server of JSON. No message has a secret, a URL's path or a reply's text.

use base64::Engine;
use reqwest::StatusCode;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, DATE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER,
};

use super::prometheus::{NOT_PROMETHEUS, Reply};
use crate::cluster::canonical::{UnsortedList, reserve};
use crate::cluster::{
    Authorization, Canonical, Credential, Endpoint, Fact, FactOrigin, FactSource,
};
use crate::input::causes;
use crate::time::{Duration, format_duration};

/// A slip on the server must not silence a fact for days.
const LONGEST_RETRY_AFTER: Duration = Duration::hours(1);

pub(crate) enum FetchError {
    /// An earlier value may stand in for a while.
    Failed {
        cause: String,
        /// The source has asked not to be asked again before this has passed.
        retry_after: Option<Duration>,
    },
    /// The source has answered, so an earlier value is known to be outdated.
    TooBig,
}

/// Keeps its connection from one fetch to the next.
#[derive(Default)]
pub(crate) struct Fetcher {
    /// With the CA that it trusts.
    client: Option<(Option<String>, reqwest::Client)>,
}

impl From<String> for FetchError {
    fn from(cause: String) -> Self {
        Self::Failed { cause, retry_after: None }
    }
}

impl From<FetchError> for String {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Failed { cause, .. } => cause,
            FetchError::TooBig => Fact::too_big(),
        }
    }
}

impl Fetcher {
    pub(crate) async fn fetch(&mut self, source: &FactSource) -> Result<Canonical, FetchError> {
        let (endpoint, query) = match &source.origin {
            FactOrigin::Prometheus { endpoint, query } => (endpoint, Some(query)),
            FactOrigin::Http(endpoint) => (endpoint, None),
            _ => return Err(String::from("it has no URL").into()),
        };
        let mut url = endpoint.url.clone();
        if let Some(query) = query {
            url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
            url.query_pairs_mut().append_pair("query", query);
        }
        let (headers, secrets) = request_headers(endpoint)?;
        let late =
            || format!("{endpoint} gave no whole answer in {}", format_duration(source.timeout));
        let getting = self.get(endpoint, url, headers);
        let (status, retry_after, mut body) =
            tokio::time::timeout(source.timeout.to_std().unwrap_or_default(), getting)
                .await
                .map_err(|_| late())??;

        let reply = query.and_then(|_| serde_json::from_slice::<Reply>(&body).ok());
        let value = match reply {
            // With these, it is Prometheus that speaks of the query, and no gateway of the request.
            Some(reply)
                if status.is_success()
                    || matches!(status.as_u16(), 400 | 422) && reply.error.is_some() =>
            {
                let samples = reply.samples(&secrets);
                drop(body);
                samples.map(UnsortedList::sorted)
            }
            _ if status.is_redirection() => {
                Err(format!("answers with status {status}, and no redirect is followed"))
            }
            _ if !status.is_success() => Err(format!("answers with status {status}")),
            _ if query.is_some() => Err(NOT_PROMETHEUS.into()),
            _ => {
                let mark = "\u{feff}".as_bytes();
                if body.starts_with(mark) {
                    body.drain(..mark.len());
                }
                Canonical::parse(body)
                    .map_err(|error| format!("does not answer with JSON: {error}"))
            }
        };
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
    ) -> Result<(StatusCode, Option<Duration>, Vec<u8>), FetchError> {
        let failed = |error: reqwest::Error| {
            format!("cannot fetch it from {endpoint}: {}", causes(&error.without_url()))
        };
        let request = self.client(endpoint)?.get(url).headers(headers);
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        let announced = response.content_length().unwrap_or(0);
        while announced.max(body.len() as u64) <= Fact::MOST_BYTES as u64 {
            match response.chunk().await.map_err(failed)? {
                Some(chunk) => {
                    reserve(&mut body, chunk.len());
                    body.extend_from_slice(&chunk);
                }
                None => return Ok((response.status(), retry_after(response.headers()), body)),
            }
        }
        Err(FetchError::TooBig)
    }

    fn client(&mut self, endpoint: &Endpoint) -> Result<reqwest::Client, String> {
        let ca = endpoint.ca.as_ref().map(|ca| read(ca, "CA")).transpose()?;
        if let Some((_, client)) = self.client.as_ref().filter(|(trusted, _)| *trusted == ca) {
            return Ok(client.clone());
        }
        crate::tls::choose_provider();
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("mortise/", env!("CARGO_PKG_VERSION")));
        if let Some((pem, place)) = ca.as_ref().zip(endpoint.ca.as_ref()) {
            let certificates = reqwest::Certificate::from_pem_bundle(pem.as_bytes())
                .ok()
                .filter(|all| !all.is_empty());
            builder = builder.tls_certs_only(
                certificates.ok_or(format!("for its CA, {place} has no certificate in PEM"))?,
            );
        } else if endpoint.url.scheme() == "http" {
            // An image may have no certificates of its own, and loading none is an error.
            builder = builder.tls_certs_only([]);
        }
        let client = builder
            .build()
            .map_err(|error| format!("cannot set up TLS for {endpoint}: {}", causes(&error)))?;
        Ok(self.client.insert((ca, client)).1.clone())
    }
}

/// With the secrets that are in them.
fn request_headers(endpoint: &Endpoint) -> Result<(HeaderMap, Vec<String>), String> {
    let (mut headers, mut secrets) = (HeaderMap::new(), Vec::new());
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    let mut add = |name: HeaderName, value: String, what: &str| {
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            format!("its {what} has a line break, or another character that a header cannot hold")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok::<_, String>(())
    };
    for (name, file) in &endpoint.header_files {
        let what = format!("header {name}");
        let value = read(file, &what)?;
        add(
            name.parse().map_err(|_| format!("its {what} has no valid name"))?,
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

/// It is a number of seconds, or a time on the server's own clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let time = |text| chrono::DateTime::parse_from_rfc2822(text).ok().map(|time| time.to_utc());
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse::<u32>() {
        Ok(seconds) => Duration::seconds(seconds.into()),
        Err(_) => {
            let sent = headers.get(DATE).and_then(|date| time(date.to_str().ok()?));
            time(text)? - sent.unwrap_or_else(chrono::Utc::now)
        }
    };
    (wait > Duration::zero()).then_some(wait.min(LONGEST_RETRY_AFTER))
}

fn read(credential: &Credential, what: &str) -> Result<String, String> {
    let text = match credential {
        Credential::File(path) => std::fs::File::open(path)
            .and_then(|file| std::io::read_to_string(crate::input::as_utf8(file)?))
            .map_err(|error| error.to_string()),
        Credential::Variable(name) => std::env::var(name).map_err(|_| "it is not set".into()),
    };
    let text = text.and_then(|text| {
        Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it is empty".into())
    });
    text.map_err(|cause| format!("cannot read its {what} from {credential}: {cause}"))
}
