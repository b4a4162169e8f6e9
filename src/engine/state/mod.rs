//! All that a pod knows. Nothing here waits, and only the dedup set's orders are on disk.
//!
//! | File | Its job |
//! |---|---|
//! | `pod` | The whole state, and what each change does to it |
//! | `catalog` | The stored experiments, and the `active` form of each, with its evidence |
//! | `dedup` | Which reports have been counted |
//! | `history` | Who changed what; each entry is a `comparison` of two states |
//! | `newer` | What a newer release has stored |
//! | `plans` | Turns an edit, or an `import`, into changes |

mod active;
pub mod catalog;
pub mod comparison;
pub mod dedup;
mod history;
pub mod import;
mod newer;
pub mod plans;
pub mod pod;
