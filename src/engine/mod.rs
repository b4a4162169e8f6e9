//! Live experiments: choose, report, commit.
//!
//! [`Engine`] is the handle that the rest of the program calls. Behind it are two halves:
//!
//! - `serving` runs on the caller's thread. A decision reads what the writer last published and adds
//!   to an atomic counter. A report is checked there, and then sent to the writer.
//! - `writing` is the one thread that changes anything. It owns the `state`, the store and, in a
//!   fleet, the replicator.
//!
//! The two meet only in `shared`, and in the commands of the `inbox`.

mod clock;
mod error;
#[cfg(test)]
mod fleet_simulation;
mod handle;
mod inbox;
mod outcome;
mod serving;
mod shared;
mod start;
mod state;
mod stats;
mod views;
mod writing;

pub use clock::Clock;
pub use error::Error;
pub use handle::{Engine, Running};
pub use outcome::Outcome;
pub use serving::attributes::Sent;
pub use serving::choose::{Call, Choice, Decider};
pub use serving::decision::Decision;
pub use serving::identity::Unit;
pub use serving::report::{ReportRequest, Target};
pub use start::Config;
pub use state::catalog::Definitions;
pub use state::comparison::Comparison;
pub use state::import::Import;
pub use stats::{ArmTraffic, DiskStats, FleetStats, Stats, Traffic};
pub use views::{FleetStatus, Reach, Reading, Status, Summary};
