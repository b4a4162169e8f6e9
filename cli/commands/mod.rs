//! A file for each command or family. A command returns a view and prints nothing.

pub mod arm;
pub mod change;
pub mod completions;
pub mod decide;
pub mod demo;
pub mod history;
pub mod inspect;
pub mod lifecycle;
pub mod lookup;
pub mod overview;
pub mod replay;
pub mod simulate;
pub mod snapshot;
pub mod ui;
pub mod validate;
pub mod warm_start;
