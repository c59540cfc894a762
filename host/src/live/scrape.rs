//! Reads the gauges of Karpenter's leader through the API server's proxy to its Pod.

use std::pin::pin;
use std::time::Duration;

use futures_util::{AsyncBufReadExt, AsyncReadExt};

use crate::input::{Gauges, PREFIX, causes};
use crate::karpenter::Replica;
use crate::time::Time;

/// The API server itself waits half a minute for a pod that a firewall shields.
const TIMEOUT: Duration = Duration::from_secs(8);

/// The gauges of 1,300 types in six zones take 8 MB.
const MOST_BYTES: u64 = 128 << 20;

/// The error is a sentence that says why no prices are known, and what to do.
pub(crate) async fn scrape_leader(
    client: &kube::Client,
    replicas: &[Replica],
    at: Time,
) -> Result<Gauges, String> {
    let attempts = replicas.iter().map(|replica| async move {
        let late = |_| Some(format!("{} gave no metrics in {}s", replica.pod, TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, scrape(client, replica, at)).await.map_err(late)?
    });
    let mut attempts = futures_util::stream::FuturesUnordered::from_iter(attempts);
    let mut failure = None;
    while let Some(attempt) = futures_util::StreamExt::next(&mut attempts).await {
        match attempt {
            Ok(gauges) => return Ok(gauges),
            Err(cause) => failure = failure.max(cause),
        }
    }
    let cause = failure.unwrap_or_else(|| "no Pod of Karpenter publishes any yet".into());
    Err(format!("Karpenter's prices cannot be read: {cause}; or else give a file with --catalog"))
}

/// The error is `None` for a replica that does not lead.
async fn scrape(
    client: &kube::Client,
    replica: &Replica,
    at: Time,
) -> Result<Gauges, Option<String>> {
    let failed = |cause: String| Some(format!("asking {} for its metrics: {cause}", replica.pod));
    let (namespace, name) = replica.pod.split_once('/').unwrap_or_default();
    let path = format!(
        "/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy/metrics",
        replica.metrics_port
    );
    let request = http::Request::get(path).body(Vec::new()).map_err(|it| failed(causes(&it)))?;
    let body = client.request_stream(request).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => {
            Some(format!("grant `get` on pods/proxy in the namespace {namespace}"))
        }
        kube::Error::Api(status) => failed(format!("status {}: {}", status.code, status.message)),
        other => failed(causes(&other)),
    })?;
    let (mut body, mut line) = (pin!(body.take(MOST_BYTES)), String::new());
    let (mut gauges, mut has_begun) = (Gauges::new(replica, at), false);
    while body.read_line(&mut line).await.map_err(|error| failed(causes(&error)))? > 0 {
        match line.trim_end().strip_prefix(PREFIX) {
            Some(rest) => {
                gauges.read(rest).map_err(failed)?;
                has_begun = true;
            }
            // The metrics come in the order of their names, and those of pods can take gigabytes.
            None if has_begun && !line.starts_with('#') => break,
            None => {}
        }
        line.clear();
    }
    if body.limit() == 0 {
        return Err(failed(format!("they take over {} MB", MOST_BYTES >> 20)));
    }
    if gauges.has_prices() { Ok(gauges) } else { Err(None) }
}
