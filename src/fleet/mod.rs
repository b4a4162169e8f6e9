//! What a fleet shares, in Valkey or Redis. Only this module imports the `redis` crate.
//!
//! Valkey keeps a log that every pod reads, a base snapshot that sums the log up to some entry, the
//! bits that say which rewards have been counted, and the units' decisions. The script in `lua/`
//! makes every change.
//!
//! The [`Replicator`] is the protocol, as a state machine with no socket and no clock: it gives out
//! requests and takes replies. A [`Connection`] carries them, on a thread of its own.
//!
//! | File | Its job |
//! |---|---|
//! | `replicator` | Whether the pod is joined, and when it tries again |
//! | `exchange` | What the writer has asked for, and what has come of it |
//! | `handshake` | Joining: the secret, and a server that has lost data or has format 1 |
//! | `session` | Once joined: what to send next, and what a reply means |
//! | `transfer` | Base snapshots and edits, a part at a time |
//! | `outbox` | The pod's own events, until the log holds them |
//! | `replica` | What the replicator needs of the pod's copy |
//! | `protocol` | The requests and replies |
//! | `sum` | Turns what all pods have sent into the next `entry` of the log |
//! | `pack` | The bytes that the script is given |
//! | `units`, `orders` | The pod's side of the Lua files of those names |
//! | `script` | Turns a request into a call of the script |
//! | `connection`, `client`, `dial`, `socket` | The I/O, from its thread down to its bytes |
//! | `credentials` | The password and the certificates |
//! | `diagnosis` | Why Valkey cannot be used, and what to do |

mod client;
mod connection;
mod credentials;
mod diagnosis;
mod dial;
mod entry;
mod exchange;
mod handshake;
mod orders;
mod outbox;
mod pack;
mod protocol;
mod replica;
mod replicator;
mod script;
mod session;
mod socket;
mod sum;
#[cfg(test)]
mod tests;
mod transfer;
mod units;

pub use client::{Dial, Socket};
pub use connection::Connection;
pub use credentials::{Credentials, read_certificates, read_key};
pub use dial::{Config, Dialer};
pub use exchange::Ticket;
pub use outbox::Outbox;
pub use protocol::{FileSummary, LONGEST_OUTAGE, PodStatus, Reply, Request, Verdict};
pub use replica::Replica;
pub use replicator::{Progress, Replicator};
pub use script::Valkey;
