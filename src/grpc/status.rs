//! The one mapping from the engine's errors to gRPC status codes.

use tonic::{Code, Status};

use crate::engine::Error;

pub fn code(error: &Error) -> Code {
    match error {
        Error::NotFound(_) => Code::NotFound,
        Error::Invalid(_) => Code::InvalidArgument,
        Error::Exists(_) => Code::AlreadyExists,
        Error::Refused(_) => Code::FailedPrecondition,
        Error::Unavailable(_) => Code::Unavailable,
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        Status::new(code(&error), error.to_string())
    }
}
