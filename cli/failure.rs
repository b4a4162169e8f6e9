//! The one place where errors are printed and become exit codes.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use tonic::{Code, Status};

use crate::output::plain;

/// The command line is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// No connection could be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach banditd at {address}: {cause}\nIs it running? --addr says where to look.")]
pub struct Unreachable {
    pub address: String,
    pub cause: String,
}

pub fn report(error: anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "{}", describe(&error));
    ExitCode::from(match error.downcast_ref::<Status>().map(Status::code) {
        _ if is_unreachable(&error) => 3,
        Some(Code::NotFound) => 4,
        None if error.is::<Usage>() => 2,
        _ => 1,
    })
}

/// A status that has a source was made here, by the transport, and not by banditd.
pub fn is_unreachable(error: &anyhow::Error) -> bool {
    error.is::<Unreachable>()
        || error.downcast_ref::<Status>().is_some_and(|s| s.source().is_some())
}

pub fn describe(error: &anyhow::Error) -> String {
    let text = match error.downcast_ref::<Status>() {
        Some(status) if status.source().is_some() => format!(
            "no answer from banditd: {}\nCheck --addr and --timeout, and --ca-file if it uses TLS.",
            error.root_cause()
        ),
        Some(status) if status.code() == Code::Unauthenticated => {
            format!("{}\nGive the admin token with --token-file.", status.message())
        }
        Some(status) => status.message().to_owned(),
        None => format!("{error:#}"),
    };
    format!("error: {}", text.lines().map(plain).collect::<Vec<_>>().join("\n"))
}
