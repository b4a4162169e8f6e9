//! What callers may ask, and what they are told. It knows no transport.
//!
//! Each RPC is a method that takes the request of the protos and returns their response:
//! `bandit` for applications, `admin` and `snapshots` for operators. `access` says who may call
//! which. A new RPC needs a method here, and a line in each of the faces that call it.
//!
//! The answer to `Inspect` is built by `inspect`, from `verdict`, `warnings` and `plot`.
//! `settings` and `edit` convert between the protos and the types of [`crate::bandit`].

mod access;
mod admin;
mod bandit;
mod edit;
mod error;
mod inspect;
mod plot;
mod settings;
mod snapshots;
mod verdict;
mod warnings;

pub use access::Tokens;
pub use admin::Admin;
pub use bandit::Bandit;
pub use error::{Code, Error};
pub use snapshots::Snapshots;
