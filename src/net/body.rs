//! The bodies of requests and responses, charged to their call's memory permit.

use std::io::Read;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::read::GzDecoder;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::{Body as _, Frame, Incoming};
use hyper::header::{EXPECT, HeaderValue};
use tonic::Status;
use tonic::body::Body;

use super::budget::Permit;
use crate::api::{Code, Error};
use crate::grpc::unary::PREFIX_BYTES;

/// About what a waiting call holds beside its message: headers, futures and HTTP/2 state.
const CALL_BYTES: usize = 4 << 10;
const CUT_SHORT: &str = "the request was cut short";
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(1);

/// Waits for the whole of a body that holds at most `limit` bytes of message.
pub async fn receive(
    request: &mut Request<Incoming>,
    limit: usize,
    permit: &mut Permit,
) -> Result<Bytes, Error> {
    permit.grow(CALL_BYTES)?;
    if request.body().size_hint().lower() > (limit + PREFIX_BYTES) as u64 {
        return Err(Error::too_large(limit));
    }
    // Copied, because even a short frame would keep its whole read buffer alive.
    let mut received = Vec::new();
    while let Some(frame) = request.body_mut().frame().await {
        let frame = frame.map_err(|_| Error::new(Code::Aborted, CUT_SHORT))?;
        let Some(data) = frame.data_ref() else { continue };
        if received.len() + data.len() > limit + PREFIX_BYTES {
            return Err(Error::too_large(limit));
        }
        permit.grow(data.len())?;
        received.extend_from_slice(data);
    }
    Ok(received.into())
}

/// Unpacks a message into at most `limit` bytes.
pub fn decompress(
    message: Bytes,
    encoding: &HeaderValue,
    limit: usize,
    permit: &mut Permit,
) -> Result<Bytes, Error> {
    match encoding.as_bytes() {
        b"identity" => Ok(message),
        b"gzip" => {
            let mut unpacked = Vec::new();
            let read =
                GzDecoder::new(&message[..]).take(limit as u64 + 1).read_to_end(&mut unpacked);
            read.map_err(|cause| Error::invalid(format!("the request is not gzip: {cause}")))?;
            if unpacked.len() > limit {
                return Err(Error::too_large(limit));
            }
            permit.grow(unpacked.len())?;
            Ok(unpacked.into())
        }
        _ => Err(Error::new(Code::Unimplemented, "the only compression that is read is gzip")),
    }
}

/// Lets a client finish sending a request that has been refused. Many read no response until then,
/// and would report a broken pipe or a reset stream instead of the cause.
pub async fn discard(request: &mut Request<Incoming>) {
    // This client waits to be asked for the body.
    if request.headers().contains_key(EXPECT) {
        return;
    }
    let rest = async { while let Some(Ok(_)) = request.body_mut().frame().await {} };
    tokio::time::timeout(LINGER, rest).await.ok();
}

/// Passes a body on as it arrives. Each frame of it counts as progress.
pub fn stream(body: Incoming, mut permit: Permit) -> Body {
    permit.resize(CALL_BYTES);
    let body = body.map_frame(move |frame| {
        permit.record_progress();
        frame
    });
    // tonic would take a cancelled stream for one that is complete.
    Body::new(body.map_err(|_| Status::aborted(CUT_SHORT)))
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
