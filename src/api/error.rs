//! Why a call failed, as its caller is told.

/// The canonical status codes, which gRPC and Connect share.
pub use tonic::Code;

use crate::bandit::Invalid;
use crate::engine;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error { code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(Code::InvalidArgument, message)
    }

    /// A retry may help.
    pub fn unavailable(message: impl Into<String>) -> Error {
        Error::new(Code::Unavailable, message)
    }

    pub fn internal(cause: impl ToString) -> Error {
        Error::new(Code::Internal, cause.to_string())
    }

    pub fn no_such_method() -> Error {
        Error::new(Code::Unimplemented, "banditd has no such method")
    }

    /// The request is over a limit of that many bytes.
    pub fn too_large(limit: usize) -> Error {
        let message = format!("the request is larger than the limit of {} MiB", limit >> 20);
        Error::new(Code::ResourceExhausted, message)
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Error {
        let code = match error {
            engine::Error::NotFound(_) => Code::NotFound,
            engine::Error::Invalid(_) => Code::InvalidArgument,
            engine::Error::Exists(_) => Code::AlreadyExists,
            engine::Error::Refused(_) => Code::FailedPrecondition,
            engine::Error::Unavailable(_) => Code::Unavailable,
        };
        Error::new(code, error.to_string())
    }
}

impl From<Invalid> for Error {
    fn from(cause: Invalid) -> Error {
        Error::invalid(cause.to_string())
    }
}
