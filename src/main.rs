//! The sidecar: flags, logging, run, exit code.

use std::process::ExitCode;

use banditd::app::{self, Flags};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // In milliseconds. By default, what a checkpoint has freed stays resident until the next one.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 1);
    // A thread acts on that delay only when it collects, by default once in 10,000 slow allocations.
    mimalloc::option_set(mimalloc::sys::mi_option_generic_collect, 1000);
    let flags = match Flags::read() {
        Ok(flags) => flags,
        Err(exit) => return exit,
    };
    flags.logging.start();
    match app::run(flags) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
