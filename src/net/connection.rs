//! One HTTP/2 connection.
//!
//! Most calls need no waiting, so the connection's own task runs them: it reads what has come,
//! answers it all and writes once. That saves a task for each call, and under overload the queue
//! stays in the sockets rather than in this process. Only a call that must wait gets a task.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::listener::Io;
use super::router::Session;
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
    let mut watchdogs = session.watchdogs();
    let session = Arc::new(session);
    let service = service_fn(move |request| {
        let session = session.clone();
        async move { Ok::<_, Infallible>(session.answer(request).await) }
    });
    let arrived = Arrived::default();
    let connection = Builder::new(arrived.clone())
        .auto_date_header(false)
        .max_concurrent_streams(streams)
        .max_header_list_size(HEADER_BYTES)
        .max_pending_accept_reset_streams(CANCELLED_UNREAD)
        .serve_connection(TokioIo::new(Unvectored(io)), service);

    let (mut connection, mut stopped) = (pin!(connection), pin!(stop.cancelled()));
    let (mut draining, mut calls) = (false, Vec::new());
    poll_fn(|cx| {
        if !draining && stopped.as_mut().poll(cx).is_ready() {
            draining = true;
            connection.as_mut().graceful_shutdown();
        }
        // The first poll reads. The second writes the answers, and may read more calls, whose
        // answers wake this task again once the other connections have had their turn.
        for _ in 0..2 {
            if connection.as_mut().poll(cx).is_ready() {
                return Poll::Ready(End::Closed);
            }
            std::mem::swap(&mut calls, &mut *arrived.0.lock());
            if calls.is_empty() {
                break;
            }
            calls.drain(..).for_each(start);
        }
        let stalled = watchdogs.iter_mut().any(|watchdog| watchdog.poll_stalled(cx).is_ready());
        if stalled { Poll::Ready(End::Stalled) } else { Poll::Pending }
    })
    .await
}

type Call = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The calls that hyper has read and that have not been started.
#[derive(Clone, Default)]
struct Arrived(Arc<Mutex<Vec<Call>>>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Arrived {
    fn execute(&self, call: F) {
        self.0.lock().push(Box::pin(call));
    }
}

fn start(mut call: Call) {
    // No wake-up is lost: a new task is polled at once, with its own waker. It ends with its
    // stream, so at the latest with the connection.
    if call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        tokio::spawn(call);
    }
}
