//! All that a pod knows. Nothing here waits, and only the dedup set's orders are on disk.

mod active;
pub mod catalog;
pub mod dedup;
pub mod import;
mod newer;
pub mod plans;
pub mod pod;
