//! Errors as gRPC statuses, and back.

use http::{HeaderValue, Response};
use tonic::Status;
use tonic::body::Body;

use crate::api::{Code, Error};

/// The response to a call that has failed.
pub fn refusal(error: Error) -> Response<Body> {
    let mut response = Status::from(error).into_http();
    // gRPC asks for this when it refuses a compression, and allows it at any time.
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip"));
    response
}

/// The error of a response that tells of one. Such a response has only headers.
pub(super) fn check(response: Response<Body>) -> Result<Response<Body>, Error> {
    if !hyper::body::Body::is_end_stream(response.body()) {
        return Ok(response);
    }
    match Status::from_header_map(response.headers()) {
        Some(status) if status.code() != Code::Ok => Err(status.into()),
        _ => Ok(response),
    }
}

impl From<Error> for Status {
    fn from(Error { code, message }: Error) -> Status {
        Status::new(code, message)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Error {
        let code = match status.code() {
            // tonic's code for a message that is too large is not the one that gRPC specifies.
            Code::OutOfRange => Code::ResourceExhausted,
            code => code,
        };
        Error::new(code, status.message())
    }
}
