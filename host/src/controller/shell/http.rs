//! Serves `/metrics`, `/healthz`, `/readyz` and `/access`.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::net::TcpListener;

use super::access::{self, Access};
use super::metrics::Metrics;

const LONGEST_EXCHANGE: Duration = Duration::from_secs(30);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(listener: TcpListener, metrics: Arc<Metrics>, access: Arc<Access>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is most likely out of file descriptors, which may pass.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (metrics, access) = (metrics.clone(), access.clone());
        let service = service_fn(move |request| answer(request, metrics.clone(), access.clone()));
        let exchange =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(tokio::time::timeout(LONGEST_EXCHANGE, exchange));
    }
}

async fn answer(
    request: Request<Incoming>,
    metrics: Arc<Metrics>,
    access: Arc<Access>,
) -> Result<Response<Body>, Infallible> {
    let path = request.uri().path();
    let (status, body) = match (path, path.strip_prefix(access::PREFIX)) {
        (_, Some(rest)) => {
            access
                .answer(rest, request.headers().get(access::HEADER).map(HeaderValue::as_bytes))
                .await
        }
        ("/metrics", _) => (StatusCode::OK, metrics.text().into()),
        ("/healthz", _) if !metrics.is_alive() => {
            (StatusCode::SERVICE_UNAVAILABLE, "the loop has stalled\n".into())
        }
        ("/readyz", _) if !metrics.is_ready() => {
            (StatusCode::SERVICE_UNAVAILABLE, "the cache is incomplete or stale\n".into())
        }
        ("/healthz" | "/readyz", _) => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".into()),
    };
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static(if path == "/metrics" { OPEN_METRICS } else { "text/plain" }),
    );
    Ok(response)
}

/// Binds the address. `[::]` means every address, also on a kernel that has no IPv6.
pub(super) async fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse =>
        {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}
