//! What callers may ask, and what they are told. It knows no transport.
//!
//! Each RPC is a method that takes the request of the protos and returns their response:
//! `bandit` for applications, `admin` and `snapshots` for operators. `flags` offers experiments as
//! feature flags, `access` finds who is calling, and `caller` says what each role may do.
//!
//! A new RPC needs its messages in the protos, a method here and a line in `rpc`. If it belongs to
//! `BanditService`, it also needs a name for the metrics, in `ops/calls.rs`.
//!
//! The answer to `Inspect` is built by `inspect`, from `verdict`, `warnings` and `plot`.
//! `settings` and `edit` convert between the protos and the types of [`crate::bandit`].

mod access;
mod admin;
mod bandit;
mod caller;
mod edit;
mod error;
mod flags;
mod history;
mod inspect;
mod measures;
mod plot;
mod rpc;
mod segments;
mod settings;
mod snapshots;
mod verdict;
mod warnings;

use std::sync::Arc;

use bytes::Bytes;

use crate::engine::Engine;
use crate::ops::Metrics;
use crate::proto::{ADMIN_PATH, BANDIT_PATH};
pub use access::Tokens;
use admin::Admin;
use bandit::Bandit;
pub use caller::{Caller, Role};
pub use error::{Code, Error};
pub use flags::{Evaluation, Flags};
pub use snapshots::Snapshots;

/// All that a face can call.
#[derive(Clone)]
pub struct Api {
    bandit: Bandit,
    pub flags: Flags,
    admin: Admin,
    pub snapshots: Snapshots,
}

impl Api {
    pub fn new(engine: Engine, metrics: Arc<Metrics>) -> Api {
        Api {
            bandit: Bandit::new(engine.clone(), metrics),
            flags: Flags::new(engine.clone()),
            admin: Admin::new(engine.clone()),
            snapshots: Snapshots::new(engine),
        }
    }

    /// Makes the unary call `/SERVICE/METHOD`, from protobuf to protobuf that is appended to `out`.
    pub async fn call(
        &self,
        caller: &Caller,
        path: &str,
        request: Bytes,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        if let Some(method) = path.strip_prefix(BANDIT_PATH) {
            return rpc::call_bandit(&self.bandit, method, request, out).await;
        }
        let method = path.strip_prefix(ADMIN_PATH).ok_or_else(Error::no_such_method)?;
        // Boxed, to keep the future of a decision small.
        Box::pin(rpc::call_admin(&self.admin, caller, method, request, out)).await
    }
}
