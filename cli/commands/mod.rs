//! A file for each command or family. A command returns a view and prints nothing.

pub mod completions;
pub mod validate;
