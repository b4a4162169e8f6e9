//! A unary call: one length-prefixed message each way, and the status in a trailer.
//!
//! tonic's generated server would need a second table of RPCs, and it treats each call as a
//! stream. With it, a `Choose` among 10 arms takes 11% more instructions.

use std::future::ready;

use bytes::{Buf, Bytes};
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, Full};
use tonic::body::Body;

use crate::api::{Api, Caller, Error};

/// Before each message come a flag for compression and the message's length.
pub const PREFIX_BYTES: usize = 5;
/// Room for a decision with a short payload.
const USUAL_RESPONSE_BYTES: usize = 256;

const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const OK: HeaderValue = HeaderValue::from_static("0");

/// Takes the prefix off a request's body. Returns the message, and its encoding if it has one.
pub fn message(
    headers: &HeaderMap,
    mut body: Bytes,
) -> Result<(Bytes, Option<&HeaderValue>), Error> {
    let malformed = || Error::internal("the request is not exactly one gRPC message");
    let compressed = body.try_get_u8().map_err(|_| malformed())?;
    if body.try_get_u32().map_err(|_| malformed())? as usize != body.len() {
        return Err(malformed());
    }
    match compressed {
        0 => Ok((body, None)),
        1 => match headers.get("grpc-encoding").filter(|encoding| *encoding != "identity") {
            None => Err(Error::internal("the message is compressed, but has no grpc-encoding")),
            encoding => Ok((body, encoding)),
        },
        _ => Err(malformed()),
    }
}

pub async fn call(
    api: &Api,
    caller: &Caller,
    path: &str,
    request: Bytes,
) -> Result<Response<Body>, Error> {
    let mut body = Vec::with_capacity(USUAL_RESPONSE_BYTES);
    body.extend_from_slice(&[0; PREFIX_BYTES]);
    api.call(caller, path, request, &mut body).await?;
    let length = u32::try_from(body.len() - PREFIX_BYTES).map_err(Error::internal)?;
    body[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());

    let trailers = ready(Some(Ok(HeaderMap::from_iter([(STATUS, OK)]))));
    let body = Full::new(Bytes::from(body)).with_trailers(trailers);
    let mut response = Response::new(Body::new(body));
    response.headers_mut().insert(CONTENT_TYPE, GRPC);
    Ok(response)
}
