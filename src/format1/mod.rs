//! Reads what banditd 0.1 stored, and translates it into format 2. Nothing else knows format 1.
//!
//! Its decision ids, and the keys in Valkey that hold units and counted rewards, need no
//! translation: format 2 has kept their layout.

pub mod folder;
mod records;
mod translate;
pub mod valkey;

pub use records::SnapshotEntry;
