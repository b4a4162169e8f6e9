//! Accepts browsers' connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use banditd::net::Tls;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Dashboard;

const CONNECTIONS: usize = 512;
/// After this a connection is asked to close, so that a silent one cannot keep its place.
const LIFETIME: Duration = Duration::from_secs(60);

pub struct Server {
    listener: TcpListener,
    tls: Option<Tls>,
}

impl Server {
    pub async fn bind(address: SocketAddr, tls: Option<Tls>) -> anyhow::Result<Server> {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address}; --listen chooses another address")
        })?;
        Ok(Server { listener, tls })
    }

    /// It tells the port that the system picked for port 0.
    pub fn address(&self) -> anyhow::Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Returns only on an error.
    pub async fn serve(self, dashboard: Dashboard) -> anyhow::Result<()> {
        let router = dashboard.into_router();
        let (places, mut connections) = (Arc::new(Semaphore::new(CONNECTIONS)), JoinSet::new());
        loop {
            let place = places.clone().acquire_owned().await?;
            while connections.try_join_next().is_some() {}
            let Ok((stream, _)) = self.listener.accept().await else {
                // Out of file descriptors, say: that passes, but not at once.
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let served = connection(stream, self.tls.clone(), router.clone());
            connections.spawn(async move { drop((served.await, place)) });
        }
    }
}

async fn connection(stream: TcpStream, tls: Option<Tls>, router: Router) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = match tls {
        Some(tls) => tls.accept(Box::new(stream)).await?,
        None => Box::new(stream),
    };
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new());
    let served = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut served = std::pin::pin!(served);
    if tokio::time::timeout(LIFETIME, served.as_mut()).await.is_err() {
        served.as_mut().graceful_shutdown();
        tokio::time::timeout(LIFETIME, served).await?.ok();
    }
    Ok(())
}
