//! Why a call was turned down.

use crate::bandit::Invalid;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    Exists(String),
    /// The request is well formed, but the experiment's state rules it out.
    #[error("{0}")]
    Refused(String),
    /// A retry may help.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    pub fn no_experiment(name: &str) -> Error {
        match Invalid::check_name("experiment", name) {
            Ok(()) => Error::NotFound(format!("there is no experiment {name:?}")),
            Err(invalid) => invalid.into(),
        }
    }

    pub fn disk(cause: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("the data folder cannot be written: {cause:#}"))
    }

    pub(super) fn stopping() -> Error {
        Error::Unavailable("banditd is stopping".into())
    }
}
