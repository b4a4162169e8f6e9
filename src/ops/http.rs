//! Serves `/healthz`, `/readyz` and `/metrics`, and nothing else.
//!
//! The probes are answered by the runtime that serves decisions, so they fail if that is stuck.
//! They never depend on Valkey or the disk: a sidecar's readiness gates its whole pod.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tracing::info;

use super::Metrics;

const CONNECTIONS: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);
const REQUEST_BYTES: usize = 16 << 10;
const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Stops serving when dropped.
pub struct Server {
    pages: Arc<Pages>,
    _task: JoinSet<()>,
}

struct Pages {
    draining: AtomicBool,
    /// Locked so that one scrape is rendered at a time.
    metrics: Arc<Mutex<Arc<Metrics>>>,
}

impl Server {
    pub fn start(address: SocketAddr, metrics: Arc<Metrics>) -> anyhow::Result<Server> {
        let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
        info!(address = %listener.local_addr()?, "serving health and metrics");
        let pages = Arc::new(Pages { draining: false.into(), metrics: Arc::new(metrics.into()) });
        let mut task = JoinSet::new();
        task.spawn(accept(listener, pages.clone()));
        Ok(Server { pages, _task: task })
    }

    pub fn set_draining(&self) {
        self.pages.draining.store(true, Relaxed);
    }
}

/// Listens with a backlog that holds a thousand clients connecting at once.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(2048)
}

async fn accept(listener: TcpListener, pages: Arc<Pages>) {
    let mut open: Vec<AbortHandle> = Vec::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == CONNECTIONS {
            // The oldest gives way, so that idle connections cannot fail a probe.
            open.remove(0).abort();
        }
        let served = tokio::time::timeout(DEADLINE, serve(stream, pages.clone()));
        open.push(tokio::spawn(served).abort_handle());
    }
}

async fn serve(stream: TcpStream, pages: Arc<Pages>) -> hyper::Result<()> {
    let service = service_fn(|request| async { Ok::<_, Infallible>(pages.get(request).await) });
    http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
}

impl Pages {
    async fn get(&self, request: Request<Incoming>) -> Response<String> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return page(StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET is served\n");
        }
        match request.uri().path() {
            "/readyz" if self.draining.load(Relaxed) => {
                page(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
            }
            "/healthz" | "/readyz" => page(StatusCode::OK, TEXT, "ok\n"),
            "/metrics" => {
                let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok());
                let is_openmetrics = accepted.is_some_and(|types| types.contains("openmetrics"));
                let format = if is_openmetrics { OPENMETRICS } else { PROMETHEUS };
                let metrics = self.metrics.clone().lock_owned().await;
                match tokio::task::spawn_blocking(move || metrics.render(is_openmetrics)).await {
                    Ok(Ok(text)) => page(StatusCode::OK, format, text),
                    _ => page(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "cannot render metrics\n"),
                }
            }
            _ => page(StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz or /metrics\n"),
        }
    }
}

fn page(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<String>,
) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
