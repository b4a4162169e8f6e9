//! The data folder. It stores records as bytes, which [`crate::record`] gives meaning to.
//!
//! Nothing that a restart needs is changed in place. Commits are added to the end of a write-ahead
//! log. A checkpoint is written beside the last one, and a manifest names it once it is synced.
//! The manifest has a checksum for every file, so damage is found before any library reads it.
//!
//! | File | Its job |
//! |---|---|
//! | `storage` | [`Store`]: ties the rest together |
//! | `folder` | The lock, the format, and how much has been written |
//! | `manifest` | Which files make up the last checkpoint |
//! | `log` | The write-ahead log |
//! | `checkpoint` | The whole state, in sled |
//! | `map` | [`DiskMap`]: for units and orders, which are too many to keep in memory |
//! | `table` | One sorted file of such a map |
//! | `spool` | [`Spool`]: a list of changes that may be too long to keep in memory |
//! | `frames` | Records with checksums, one after another |
//! | `files` | Small helpers for files |

pub mod checkpoint;
mod files;
mod folder;
mod frames;
mod log;
mod manifest;
mod map;
mod spool;
mod storage;
mod table;

pub use folder::{Folder, explain};
pub use map::DiskMap;
pub use spool::{Spool, SpoolWriter};
pub use storage::Store;
