//! Asks Prometheus, or any server of JSON. No message has a token, a URL's path or a reply's text.

use std::collections::BTreeMap;

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Credential, Endpoint, Fact, FactOrigin, FactSource};
use crate::input::causes;
use crate::time::format_duration;

pub(crate) enum FetchError {
    /// An earlier value may stand in for a while.
    Failed(String),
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
        Self::Failed(cause)
    }
}

impl From<FetchError> for String {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Failed(cause) => cause,
            FetchError::TooBig => Fact::too_big(),
        }
    }
}

impl Fetcher {
    pub(crate) async fn fetch(&mut self, source: &FactSource) -> Result<Value, FetchError> {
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
        let token = endpoint.token.as_ref().map(|token| read(token, "token")).transpose()?;
        let late =
            || format!("{endpoint} gave no whole answer in {}", format_duration(source.timeout));
        let getting = self.get(endpoint, url, token.as_deref());
        let (status, body) =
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
                reply.samples(token.as_deref())
            }
            _ if status.is_redirection() => {
                Err(format!("answers with status {status}, and no redirect is followed"))
            }
            _ if !status.is_success() => Err(format!("answers with status {status}")),
            _ if query.is_some() => Err("does not answer as Prometheus does".into()),
            _ => serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
                .map_err(|error| format!("does not answer with JSON: {error}")),
        };
        Ok(value.map_err(|cause| format!("{endpoint} {cause}"))?)
    }

    async fn get(
        &mut self,
        endpoint: &Endpoint,
        url: url::Url,
        token: Option<&str>,
    ) -> Result<(reqwest::StatusCode, Vec<u8>), FetchError> {
        let failed = |error: reqwest::Error| {
            format!("cannot fetch it from {endpoint}: {}", causes(&error.without_url()))
        };
        let mut request = self.client(endpoint)?.get(url).header(ACCEPT, "application/json");
        if let Some(token) = token {
            let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
                String::from(
                    "its token has a line break, or another character that a header cannot hold",
                )
            })?;
            header.set_sensitive(true);
            request = request.header(AUTHORIZATION, header);
        }
        let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        let announced = response.content_length().unwrap_or(0);
        while announced.max(body.len() as u64) <= Fact::MOST_BYTES as u64 {
            match response.chunk().await.map_err(failed)? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => return Ok((response.status(), body)),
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
            builder = builder
                .tls_certs_only(certificates.ok_or(format!("{place} has no certificate in PEM"))?);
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

/// Of Prometheus' instant query.
#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Sample>),
    Scalar((f64, String)),
    Matrix(serde::de::IgnoredAny),
    String(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Sample {
    metric: BTreeMap<String, String>,
    /// Its time, and the number. A histogram has none.
    value: Option<(f64, String)>,
}

impl Reply {
    fn samples(self, token: Option<&str>) -> Result<Value, String> {
        let quoted = |text: &str| {
            let text = token.map_or(text.into(), |token| text.replace(token, "(the token)"));
            text.chars().take(300).collect::<String>()
        };
        if let Some(error) = self.error {
            return Err(format!("refuses the query: {}", quoted(&error)));
        }
        // That is how a store that is down shows. Remarks on the query itself start with "PromQL".
        if let Some(warning) =
            self.warnings.iter().flatten().find(|each| !each.starts_with("PromQL "))
        {
            return Err(format!("warns that its answer may be partial: {}", quoted(warning)));
        }
        let mut samples = match self.data {
            Some(Data::Vector(samples)) => samples,
            Some(Data::Scalar(value)) => vec![Sample { metric: BTreeMap::new(), value: Some(value) }],
            Some(_) => return Err("answers with a range or a string, where the query must give an instant vector or a number".into()),
            None => return Err("does not answer as Prometheus does".into()),
        };
        samples.sort_by(|a, b| a.metric.cmp(&b.metric));
        let sample = |Sample { metric, value }| json!({"labels": metric, "value": value.and_then(|(_, number)| number.parse::<f64>().ok())});
        Ok(samples.into_iter().map(sample).collect())
    }
}
