//! The one map from a unit to its decision: on this pod's disk, or shared in Valkey.
//!
//! Whatever uses it may block, so decisions reach it through a thread of its own, the engine's
//! unit resolver.

mod find;
mod map;

pub use find::{Findings, find_decisions};
pub use map::{LocalUnits, UnitMap};
