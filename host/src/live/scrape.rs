//! Reads the gauges of Karpenter's leader through the API server's proxy to its Pod.

use std::pin::pin;
use std::time::Duration;

use futures_util::{AsyncBufReadExt, AsyncReadExt};
use mortise_engine::cluster::Text;
use mortise_engine::input::{GaugeError, Gauges, PREFIX, causes};
use mortise_engine::karpenter::Replica;
use mortise_engine::time::Time;

/// The API server itself waits half a minute for a pod that a firewall shields.
const TIMEOUT: Duration = Duration::from_secs(8);

/// The gauges of 1,300 types in six zones take 8 MB.
const MOST_BYTES: u64 = 128 << 20;

/// No replica gave prices. The message is a warning for the user.
#[derive(Debug, thiserror::Error)]
#[error("Karpenter's prices cannot be read: {0}; or else give a file with --catalog")]
pub(crate) struct NoPrices(ScrapeError);

/// Why one replica gave no prices.
#[derive(Debug, thiserror::Error)]
enum ScrapeError {
    #[error("no Pod of Karpenter publishes any yet")]
    NotPublished,
    #[error("{pod} gave no metrics in {}s", TIMEOUT.as_secs())]
    Timeout { pod: Text },
    #[error("grant `get` on pods/proxy in the namespace {namespace}")]
    Forbidden { namespace: String },
    #[error("asking {pod} for its metrics: {error}")]
    Metrics { pod: Text, error: MetricsError },
}

impl ScrapeError {
    /// The error that ranks highest is reported, so the order of the answers never shows.
    fn rank(&self) -> (u8, &str) {
        match self {
            Self::NotPublished => (0, ""),
            Self::Metrics { pod, .. } => (1, pod),
            Self::Forbidden { namespace } => (2, namespace),
            Self::Timeout { pod } => (3, pod),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum MetricsError {
    #[error("status {}: {}", .0.code, .0.message)]
    Status(Box<kube::core::Status>),
    #[error("{}", causes(&**.0))]
    Transport(Box<dyn std::error::Error + Send + Sync>),
    #[error("{cause}")]
    InvalidLine { cause: GaugeError },
    #[error("they take over {} MB", MOST_BYTES >> 20)]
    TooBig,
}

/// Asks all replicas at once, since only the leader publishes prices.
pub(crate) async fn scrape_leader(
    client: &kube::Client,
    replicas: &[Replica],
    at: Time,
) -> Result<Gauges, NoPrices> {
    let attempts = replicas.iter().map(|replica| async move {
        let late = |_| ScrapeError::Timeout { pod: replica.pod.clone() };
        tokio::time::timeout(TIMEOUT, scrape(client, replica, at)).await.map_err(late)?
    });
    let mut attempts = futures_util::stream::FuturesUnordered::from_iter(attempts);
    let mut failure = ScrapeError::NotPublished;
    while let Some(attempt) = futures_util::StreamExt::next(&mut attempts).await {
        match attempt {
            Ok(gauges) if gauges.has_prices() => return Ok(gauges),
            Err(error) if error.rank() > failure.rank() => failure = error,
            Ok(_) | Err(_) => {}
        }
    }
    Err(NoPrices(failure))
}

async fn scrape(client: &kube::Client, replica: &Replica, at: Time) -> Result<Gauges, ScrapeError> {
    let failed = |error| ScrapeError::Metrics { pod: replica.pod.clone(), error };
    let broken = |error| failed(MetricsError::Transport(error));
    let (namespace, name) = replica.pod.split_once('/').unwrap_or_default();
    let path = format!(
        "/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy/metrics",
        replica.metrics_port
    );
    let request =
        http::Request::get(path).body(Vec::new()).map_err(|error| broken(error.into()))?;
    let body = client.request_stream(request).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => {
            ScrapeError::Forbidden { namespace: namespace.into() }
        }
        kube::Error::Api(status) => failed(MetricsError::Status(status)),
        other => broken(other.into()),
    })?;
    let mut body = pin!(body.take(MOST_BYTES));
    let mut line = String::new();
    let mut gauges = Gauges::new(replica, at);
    let mut has_begun = false;
    while body.read_line(&mut line).await.map_err(|error| broken(error.into()))? > 0 {
        match line.trim_end().strip_prefix(PREFIX) {
            Some(rest) => {
                gauges.read(rest).map_err(|cause| failed(MetricsError::InvalidLine { cause }))?;
                has_begun = true;
            }
            // The metrics come in the order of their names, and those of pods can take gigabytes.
            None if has_begun && !line.starts_with('#') => break,
            None => {}
        }
        line.clear();
    }
    if body.limit() == 0 {
        return Err(failed(MetricsError::TooBig));
    }
    Ok(gauges)
}
