//! The admin port: metrics and probes in plain HTTP, outside admission.

use std::{collections::VecDeque, future::ready, time::Duration};

use http::{Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus::{Registry, TextEncoder};
use tokio::{
    task::{JoinHandle, yield_now},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::listener::Listener;

/// A connection carries one request, and gets this long for it.
const CONNECTION_TIME: Duration = Duration::from_secs(5);

/// Past this many the oldest is closed, so that idle connections cannot keep a probe out.
const MAX_CONNECTIONS: usize = 32;

const MAX_REQUEST_BYTES: usize = 16 << 10;

/// Serves until the process ends, so that probes and scrapes see a drain through.
pub async fn serve(listener: Listener, metrics: Registry, not_serving: CancellationToken) {
    info!(admin_address = %listener.address, "serving metrics and probes");
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let socket = TokioIo::new(listener.accept().await.0);
        let metrics = metrics.clone();
        let not_serving = not_serving.clone();
        let pages = service_fn(move |request| {
            ready(page(
                request.uri().path(),
                &metrics,
                not_serving.is_cancelled(),
            ))
        });
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES);
        open.retain(|connection| !connection.is_finished());
        open.push_back(tokio::spawn(timeout(
            CONNECTION_TIME,
            http.serve_connection(socket, pages),
        )));
        if open.len() > MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        // A probe gets its answer before a flood behind it can make it the oldest.
        yield_now().await;
    }
}

fn page(path: &str, metrics: &Registry, is_draining: bool) -> http::Result<Response<String>> {
    let (status, text) = match path {
        "/readyz" if is_draining => (StatusCode::SERVICE_UNAVAILABLE, "draining\n".to_owned()),
        "/readyz" | "/livez" => (StatusCode::OK, "ok\n".to_owned()),
        "/metrics" => match TextEncoder::new().encode_to_string(&metrics.gather()) {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        },
        _ => (
            StatusCode::NOT_FOUND,
            "expected /metrics, /livez or /readyz\n".to_owned(),
        ),
    };
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, prometheus::TEXT_FORMAT)
        .body(text)
}
