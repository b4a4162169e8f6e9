//! Every stored form: the records on disk and in Valkey, and decision ids.
//!
//! `records.proto` is the schema. The other files convert between it and the types that the engine
//! works with, and check whatever is read back, so that a damaged record is an error and never a
//! wrong number. `docs/formats.md` says how a form may change.

mod address;
mod change;
mod check;
mod context;
mod event;
pub mod evidence;
pub mod experiment;
mod fleet;
mod guesses;
mod history;
mod measures;
mod owner;
mod revision;
mod sealed;
mod secrets;
mod strata;
pub mod sums;
mod token;
mod unit;
mod unit_report;
pub mod wire;

pub use address::{Address, Delta, EvidenceId};
pub use change::{Change, DedupChunk, Lapsed, changes};
pub use event::{Batch, Count, Events, Order, Report, ReportId};
pub use fleet::{Acknowledgement, Cursor, Membership, Override, Position};
pub use history::{BY_FILE, BY_GUARDRAIL, Difference, HistoryEntry, Topic};
pub use revision::{Patch, Revision};
pub use secrets::{Keyring, Secrets};
pub use strata::storable_window;
pub use token::{DecisionId, DecisionToken, KeyKind, Serial, UnitKey};
pub use unit::{Alias, Claim, Link, SealedSeed, Settled, UnitEntry, UnitRecord};
pub use unit_report::UnitReport;
