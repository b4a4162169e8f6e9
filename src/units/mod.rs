//! The one map from a unit to its decision: on this pod's disk, or shared in Valkey.
//!
//! Whatever uses it may block, so decisions reach it through a thread of its own, the engine's
//! unit resolver.

mod find;
mod local;
mod map;
pub mod window;

pub use find::{Finding, find_decisions};
pub use local::{LocalUnits, Stage};
pub use map::UnitMap;
