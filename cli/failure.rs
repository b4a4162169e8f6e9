//! The one place where errors are printed and become exit codes.

use std::io::{self, Write};
use std::process::ExitCode;

use tonic::{Code, Status};

/// The command line is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn report(error: anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    match error.downcast_ref::<Status>().map(Status::code) {
        Some(Code::NotFound) => 4,
        None if error.is::<Usage>() => 2,
        _ => 1,
    }
    .into()
}
