//! One connection, of HTTP/1.1 or HTTP/2.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio_util::sync::CancellationToken;

use super::listener::Io;
use super::session::Session;
use super::unvectored::Unvectored;

/// Room for a token and tracing headers.
const HEADER_BYTES: u32 = 16 << 10;
/// Under overload, clients cancel many calls at their deadlines before they have been read.
/// hyper's default would take 20 of those for an attack and close the connection.
const CANCELLED_UNREAD: usize = 1024;

/// Why a connection ended.
#[derive(PartialEq, Eq)]
pub enum End {
    Closed,
    Stalled,
}

/// Serves up to `streams` calls at a time, until the client leaves or stalls, or `stop` has been
/// cancelled and the calls in flight are answered.
pub async fn serve(
    io: Box<dyn Io>,
    session: Session,
    streams: u32,
    stop: CancellationToken,
) -> End {
    let session = Arc::new(session);
    let service = service_fn(|request| {
        let session = session.clone();
        async move { Ok::<_, Infallible>(session.answer(request).await) }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    // Without `writev`, hyper would copy each answer into a buffer that no permit covers.
    builder.http1().max_buf_size(HEADER_BYTES as usize).writev(true);
    builder
        .http2()
        .auto_date_header(false)
        .max_concurrent_streams(streams)
        .max_header_list_size(HEADER_BYTES)
        .max_pending_accept_reset_streams(CANCELLED_UNREAD);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(Unvectored(io)), service));

    tokio::select! {
        biased;
        _ = &mut connection => return End::Closed,
        () = session.stalled() => return End::Stalled,
        () = stop.cancelled() => {}
    }
    // A client that stalls now is cut off by the deadline of the drain.
    connection.as_mut().graceful_shutdown();
    connection.await.ok();
    End::Closed
}
