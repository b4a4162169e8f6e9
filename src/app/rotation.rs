//! Keeps the tokens and the certificate in step with their files, so that they rotate without a restart.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, io, thread};

use tracing::{error, info};

const PAUSE: Duration = Duration::from_millis(500);

/// The watching stops when this is dropped.
pub struct Rotation {
    _stop: Sender<()>,
}

/// Calls `reload` whenever the files have changed and then stayed the same for a moment. Several
/// files are seldom written at once, and a file that is saved in place is empty at first.
pub fn watch(
    what: &'static str,
    files: Vec<PathBuf>,
    reload: impl Fn() -> anyhow::Result<()> + Send + 'static,
) -> io::Result<Rotation> {
    let (stop, stopped) = mpsc::channel();
    if files.is_empty() {
        return Ok(Rotation { _stop: stop });
    }
    let look = move || Vec::from_iter(files.iter().map(|file| fs::read(file).ok()));
    let (mut in_force, mut last) = (look(), Vec::new());
    thread::Builder::new().name("rotation".into()).spawn(move || {
        while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            let before = std::mem::replace(&mut last, look());
            if last == before && last != in_force {
                in_force = before;
                match reload() {
                    Ok(()) => info!("reloaded the {what}"),
                    Err(error) => {
                        error!("the {what} cannot be reloaded, so nothing has changed: {error:#}")
                    }
                }
            }
        }
    })?;
    Ok(Rotation { _stop: stop })
}
