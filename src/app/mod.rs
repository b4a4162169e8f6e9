//! Wires the parts together, and owns every task, readiness and the drain.

mod flags;
mod logging;
mod reload;
mod rotation;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

pub use flags::Flags;
use reload::ExperimentsFile;

use crate::api::Api;
use crate::engine::{self, Clock, Engine};
use crate::net;
use crate::ops::{self, Metrics};

/// How long calls in flight get after SIGTERM. Kubernetes may leave a sidecar only two seconds,
/// and the engine needs up to one of them.
const DRAIN: Duration = Duration::from_millis(500);

/// Serves until SIGTERM or SIGINT, then drains and commits.
pub fn run(flags: Flags) -> anyhow::Result<()> {
    let runtime = runtime(flags.threads)?;
    let signalled = runtime.block_on(async { stop_signal() })?;

    // A mistake in the flags or their files shows before the data folder is touched.
    flags.protection.check(&flags.listen)?;
    let tokens = Arc::new(ArcSwap::from_pointee(flags.protection.tokens()?));
    let listen = net::Config { addresses: flags.listen, tokens, tls: flags.protection.tls()? };
    let _rotation = flags.protection.rotate(&listen)?;
    let (file, definitions) = flags.experiments.map(ExperimentsFile::open).transpose()?.unzip();

    let (engine, running) = Engine::start(engine::Config {
        data_dir: flags.data_dir,
        secret_file: flags.secret_file,
        fleet: flags.fleet.config(),
        file: definitions.unwrap_or_default(),
        clock: Clock::default(),
        event_log: flags.event_log.config(),
    })?;
    let served = runtime.block_on(serve(engine, listen, flags.ops_listen, file, signalled));
    // Ends the calls that outlasted the drain, without waiting for a long admin call.
    runtime.shutdown_background();
    running.stop();
    served.inspect(|()| info!("stopped"))
}

async fn serve(
    engine: Engine,
    listen: net::Config,
    ops_address: Option<SocketAddr>,
    file: Option<ExperimentsFile>,
    signalled: impl Future<Output = &'static str>,
) -> anyhow::Result<()> {
    let metrics = Arc::new(Metrics::new(engine.clone()));
    let _polling = file.map(|file| file.poll(engine.clone(), metrics.clone())).transpose()?;
    let api = Api::new(engine, metrics.clone());
    let server = net::Server::start(listen, api, metrics.clone()).await?;
    let ops = ops_address.map(|address| ops::Server::start(address, metrics)).transpose()?;
    info!(version = env!("CARGO_PKG_VERSION"), "ready");

    let signal = signalled.await;
    info!("draining after {signal}");
    ops.iter().for_each(ops::Server::set_draining);
    if tokio::time::timeout(DRAIN, server.drain()).await.is_err() {
        info!("closing the connections that are still open");
    }
    Ok(())
}

fn runtime(threads: u16) -> io::Result<Runtime> {
    let mut builder = match threads {
        // Without work stealing a call costs about a fifth less.
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.worker_threads(threads.into()).enable_all().build()
}

/// Catches the signals from this call on, so one that comes during start-up is not lost.
pub fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Once caught, this no longer kills: a limit on file size is then a full disk like any other.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}
