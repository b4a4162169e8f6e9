//! The error for input that breaks a rule.

use super::limits;

/// Input that breaks a rule. The message names the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Returns an [`Invalid`] with the given message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::bandit::Invalid(format!($($message)+)).into());
        }
    };
}

impl Invalid {
    /// Checks the name of an experiment or an arm; `what` says which.
    pub fn check_name(what: &str, name: &str) -> Result<(), Self> {
        require!(!name.trim().is_empty(), "the name of an {what} is empty");
        require!(
            name.len() <= limits::NAME_BYTES,
            "the name of an {what} is {} bytes long; the limit is {}",
            name.len(),
            limits::NAME_BYTES
        );
        require!(
            !name.contains(char::is_control),
            "the {what} name {name:?} holds a control character"
        );
        Ok(())
    }
}
