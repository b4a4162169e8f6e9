//! The bodies of requests and answers, charged to their call's ticket.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use tonic::Status;

use super::budget::Ticket;

/// About what a waiting call holds beside its message: headers, futures and HTTP/2 state.
const CALL_BYTES: usize = 4 << 10;
/// A frame keeps its read buffer alive however short it is.
const FRAME_BYTES: usize = 16 << 10;
/// The flag and length that gRPC puts before a message.
const PREFIX_BYTES: usize = 5;

/// A request's body that has arrived whole.
pub struct Received(VecDeque<Bytes>);

/// Waits for a message of at most `limit` bytes.
pub async fn receive(
    body: &mut Incoming,
    limit: usize,
    ticket: &mut Ticket,
) -> Result<Received, Status> {
    ticket.grow(CALL_BYTES)?;
    let (mut frames, mut size) = (VecDeque::new(), 0);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Status::cancelled("the request was cut short"))?;
        let Some(data) = frame.into_data().ok().filter(|data| !data.is_empty()) else { continue };
        size += data.len();
        if size > limit + PREFIX_BYTES {
            let cause = format!("the request is larger than the limit of {} MiB", limit >> 20);
            return Err(Status::invalid_argument(cause));
        }
        ticket.grow(data.len().max(if frames.is_empty() { 0 } else { FRAME_BYTES }))?;
        frames.push_back(data);
    }
    Ok(Received(frames))
}

impl Body for Received {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|data| Ok(Frame::data(data))))
    }
}

/// An answer's body. It hands the ticket on to its message.
pub struct Answer {
    body: tonic::body::Body,
    ticket: Option<Ticket>,
}

impl Answer {
    pub fn new(response: Response<tonic::body::Body>, ticket: Option<Ticket>) -> Response<Answer> {
        response.map(|body| Answer { body, ticket })
    }
}

impl Body for Answer {
    type Data = Unsent;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Unsent>, Status>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_ok(|frame| {
            frame.map_data(|bytes| {
                let mut ticket = self.ticket.take();
                ticket.iter_mut().for_each(|ticket| ticket.resize(bytes.len()));
                Unsent { bytes, _ticket: ticket }
            })
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// A message in HTTP/2's send queue, where it stays for as long as the client does not read.
pub struct Unsent {
    bytes: Bytes,
    _ticket: Option<Ticket>,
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
