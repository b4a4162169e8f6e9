//! The bodies of requests and responses, charged to their call's memory permit.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Frame, Incoming};
use tonic::Status;
use tonic::body::Body;

use super::budget::Permit;
use crate::api::{Code, Error};

/// About what a waiting call holds beside its message: headers, futures and HTTP/2 state.
const CALL_BYTES: usize = 4 << 10;
/// The flag and length that gRPC puts before a message.
const PREFIX_BYTES: usize = 5;
/// No gzip stream unpacks to more than this many times its size.
const GZIP_RATIO: usize = 1032;

/// Waits for the whole of a body that holds at most `limit` bytes of message.
pub async fn receive(
    request: &mut Request<Incoming>,
    limit: usize,
    permit: &mut Permit,
) -> Result<Bytes, Error> {
    permit.grow(CALL_BYTES)?;
    // Copied, because even a short frame would keep its whole read buffer alive.
    let mut received = Vec::new();
    while let Some(frame) = request.body_mut().frame().await {
        let frame = frame.map_err(|_| Error::new(Code::Cancelled, "the request was cut short"))?;
        let Some(data) = frame.data_ref() else { continue };
        if received.len() + data.len() > limit + PREFIX_BYTES {
            return Err(Error::too_large(limit));
        }
        permit.grow(data.len())?;
        received.extend_from_slice(data);
    }
    if is_compressed(request) {
        permit.grow(limit.min(received.len() * GZIP_RATIO))?;
    }
    Ok(received.into())
}

fn is_compressed<B>(request: &Request<B>) -> bool {
    request.headers().get("grpc-encoding").is_some_and(|encoding| encoding == "gzip")
}

/// Passes a body on as it arrives. Each frame of it counts as progress.
pub fn stream(body: Incoming, mut permit: Permit) -> Body {
    permit.resize(CALL_BYTES);
    let body = body.map_frame(move |frame| {
        permit.record_progress();
        frame
    });
    // tonic would take a cancelled stream for one that is complete.
    Body::new(body.map_err(|_| Status::aborted("the request was cut short")))
}

/// tonic encodes a response as its body is read. This reads it now, on the current thread.
pub async fn encode_now(response: Response<Body>) -> Result<Response<Body>, Error> {
    if response.body().is_end_stream() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let whole = body.collect().await?;
    let trailers = whole.trailers().cloned();
    let body = Full::new(whole.to_bytes());
    let body = match trailers {
        Some(trailers) => Body::new(body.with_trailers(std::future::ready(Some(Ok(trailers))))),
        None => Body::new(body),
    };
    Ok(Response::from_parts(head, body))
}

/// A response's body. Each piece of it is charged for until it has been sent.
pub struct Outgoing {
    body: Body,
    permit: Permit,
}

impl Outgoing {
    pub fn new(body: Body, permit: Permit) -> Outgoing {
        Outgoing { body, permit }
    }
}

impl hyper::body::Body for Outgoing {
    type Data = Unsent;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Unsent>, Status>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_ok(|frame| {
            frame.map_data(|bytes| Unsent { _permit: self.permit.exchange(bytes.len()), bytes })
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// Bytes in a connection's send queue, where they stay for as long as the client does not read.
pub struct Unsent {
    bytes: Bytes,
    _permit: Permit,
}

impl Buf for Unsent {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
