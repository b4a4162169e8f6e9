//! What a request's head says: which face it is for, which call it is and how long it may take.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request, Response, Version};
use tonic::body::Body;

use crate::api::Error;
use crate::ops::Method;
use crate::{grpc, http};

#[derive(Clone)]
pub enum Protocol {
    Grpc,
    Http(http::Protocol),
}

impl Protocol {
    pub fn of<B>(request: &Request<B>) -> Result<Protocol, http::Unsupported> {
        // gRPC is spared `http::guard` only because a browser cannot send it. Over HTTP/1.1, it could.
        if request.version() == Version::HTTP_2 && has_grpc_content(request.headers()) {
            return Ok(Protocol::Grpc);
        }
        http::Protocol::of(request).map(Protocol::Http)
    }

    /// The call as the metrics name it. `None` for all that is not in banditd's own services.
    pub fn method(&self, path: &str) -> Option<Method> {
        match self {
            Protocol::Http(http::Protocol::Ofrep { flag: Some(_) }) => Some(Method::Choose),
            Protocol::Http(http::Protocol::Ofrep { flag: None }) => Some(Method::ChooseBatch),
            _ => Method::at(path),
        }
    }

    /// The message in a request's body, and its compression if it has any.
    pub fn message<'a>(
        &self,
        headers: &'a HeaderMap,
        body: Bytes,
    ) -> Result<(Bytes, Option<&'a HeaderValue>), Error> {
        match self {
            Protocol::Grpc => grpc::unary::message(headers, body),
            Protocol::Http(_) => Ok((body, headers.get(CONTENT_ENCODING))),
        }
    }

    /// How long the client will wait, if it says.
    pub fn timeout(&self, headers: &HeaderMap) -> Option<Duration> {
        let text = |name| headers.get(name)?.to_str().ok();
        match self {
            Protocol::Grpc => grpc_timeout(text("grpc-timeout")?),
            Protocol::Http(_) => {
                text("connect-timeout-ms")?.parse().ok().map(Duration::from_millis)
            }
        }
    }

    /// The response to a call that has failed.
    pub fn refusal(&self, error: Error) -> Response<Body> {
        match self {
            Protocol::Grpc => grpc::refusal(error),
            Protocol::Http(protocol) => protocol.refusal(&error),
        }
    }
}

fn has_grpc_content(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    let Some(rest) = content_type.strip_prefix(b"application/grpc") else { return false };
    matches!(rest.strip_prefix(b"+proto").unwrap_or(rest), [] | [b';', ..])
}

/// tonic keeps its own parser of this header private.
fn grpc_timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_read_as_a_client_writes_it() {
        for duration in [1, 999_999_000, 86_400_000_000_000].map(Duration::from_nanos) {
            let mut request = tonic::Request::new(());
            request.set_timeout(duration);
            assert_eq!(Protocol::Grpc.timeout(request.metadata().as_ref()), Some(duration));
        }
        for text in ["", "S", "5", "-1S", "99999999999H"] {
            assert_eq!(grpc_timeout(text), None, "{text:?}");
        }
    }
}
