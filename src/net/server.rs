//! Accepts connections, up to a limit, and drains them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::address::Address;
use super::connection::{self, End};
use super::listener::{Io, Listener};
use super::router::Router;
use super::session::Session;
use super::tls::Tls;
use crate::api::{Api, Tokens};
use crate::ops::Metrics;

const CONNECTIONS: u64 = 2048;
/// File descriptors that connections must leave for the store, Valkey and the probes.
const SPARE_FILES: u64 = 256;

/// A connection keeps buffers for as many calls as it has ever had in flight. So only the first
/// few may have many; clients queue what is beyond their limit.
const WIDE_CONNECTIONS: u32 = 64;
const WIDE_STREAMS: u32 = 256;
const NARROW_STREAMS: u32 = 8;

pub struct Config {
    pub addresses: Vec<Address>,
    pub tokens: Arc<ArcSwap<Tokens>>,
    /// For the TCP addresses.
    pub tls: Option<Tls>,
}

pub struct Server {
    shared: Arc<Shared>,
    listeners: JoinSet<()>,
}

struct Shared {
    router: Arc<Router>,
    limit: u32,
    /// Each open connection holds one of `limit` permits.
    slots: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Server {
    pub async fn start(config: Config, api: Api, metrics: Arc<Metrics>) -> anyhow::Result<Server> {
        let limit = connection_limit();
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared {
            router: Arc::new(Router::new(api, config.tokens, metrics, stop.clone())?),
            limit,
            slots: Arc::new(Semaphore::new(limit as usize)),
            stop,
        });
        let mut listeners = JoinSet::new();
        for address in &config.addresses {
            let bound = Listener::bind(address).await;
            let listener = bound.with_context(|| format!("cannot listen on {address}"))?;
            let tls = config.tls.clone().filter(|_| matches!(address, Address::Tcp(_)));
            let on_loopback = matches!(address, Address::Tcp(_)) && address.is_local();
            info!(address = %listener.address()?, tls = tls.is_some(), "serving gRPC and HTTP");
            listeners.spawn(shared.clone().accept(listener, tls, on_loopback));
        }
        Ok(Server { shared, listeners })
    }

    /// Stops listening, tells clients to go away, and waits until they have.
    pub async fn drain(mut self) {
        self.listeners.shutdown().await;
        self.shared.stop.cancel();
        let _all = self.shared.slots.acquire_many(self.shared.limit).await;
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: Listener, tls: Option<Tls>, on_loopback: bool) {
        let connections = &self.router.metrics.connections;
        loop {
            let Ok(io) = listener.accept().await else {
                // Out of file descriptors, say: that passes, but not at once.
                connections.refused.inc();
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let Ok(slot) = self.slots.clone().try_acquire_owned() else {
                connections.refused.inc();
                continue;
            };
            let open = self.limit - self.slots.available_permits() as u32;
            let streams = if open <= WIDE_CONNECTIONS { WIDE_STREAMS } else { NARROW_STREAMS };
            let session = Session::new(self.router.clone(), on_loopback);
            let (shared, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                shared.router.metrics.connections.open.inc();
                shared.serve(io, tls, session, streams).await;
                shared.router.metrics.connections.open.dec();
                drop(slot);
            });
        }
    }

    async fn serve(&self, io: Box<dyn Io>, tls: Option<Tls>, session: Session, streams: u32) {
        let connections = &self.router.metrics.connections;
        let secured = match tls {
            Some(tls) => tls.accept(io).await,
            None => Ok(io),
        };
        let Ok(io) = secured else {
            connections.failed_handshakes.inc();
            return;
        };
        if connection::serve(io, session, streams, self.stop.clone()).await == End::Stalled {
            connections.stalled.inc();
        }
    }
}

/// Raises the limit on open files, which is often 1,024, and keeps connections below it.
fn connection_limit() -> u32 {
    let files = rlimit::increase_nofile_limit(CONNECTIONS + SPARE_FILES).unwrap_or(1024);
    files.saturating_sub(SPARE_FILES).max(files / 2).min(CONNECTIONS) as u32
}
