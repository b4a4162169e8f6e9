//! The files that commands read. In each, `-` is standard input.

pub mod arms;
pub mod events;
pub mod history;
mod number;
mod sheet;
pub mod visitors;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use banditd::text_file;

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Hands a file's text to `parse`. An error names the file.
pub fn read<T, E: Into<anyhow::Error>>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<T> {
    let read = || parse(&io::read_to_string(text_file::decode(open(path)?))?).map_err(Into::into);
    read().with_context(|| path.display().to_string())
}
