//! Keeps the engine in step with the experiments file.
//!
//! The content is polled, because a ConfigMap changes by a symlink swap, which ends a file watch.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::Handle;
use tracing::{error, info};

use crate::engine::{self, Definitions, Engine};
use crate::experiments_file;
use crate::ops::Metrics;
use crate::text_file::read;

/// The pause between looks, for each MiB of the file, so that polling stays cheap.
const PAUSE: Duration = Duration::from_secs(1);
/// A change must last this long: a file that is saved in place is empty for a moment.
const SETTLE: Duration = Duration::from_millis(200);

/// What a look at the file found: its size and hash, or why it cannot be read.
type Seen = Result<(usize, blake3::Hash), String>;

pub struct ExperimentsFile {
    path: PathBuf,
    seen: Seen,
}

/// The polling stops when this is dropped.
pub struct Polling {
    _stop: mpsc::Sender<()>,
}

impl ExperimentsFile {
    pub fn open(path: PathBuf) -> anyhow::Result<(ExperimentsFile, Definitions)> {
        let text = read(&path);
        let seen = summary(&text);
        let definitions = parse(&path, text)?;
        Ok((ExperimentsFile { path, seen }, definitions))
    }

    pub fn poll(mut self, engine: Engine, metrics: Arc<Metrics>) -> anyhow::Result<Polling> {
        let (stop, stopped) = mpsc::channel();
        let goes_on =
            move |pause| stopped.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout);
        let runtime = Handle::current();
        thread::Builder::new().name("reload".into()).spawn(move || {
            while goes_on(self.pause()) {
                let seen = summary(&read(&self.path));
                if seen != self.seen && goes_on(SETTLE) {
                    runtime.block_on(self.reload(seen, &engine, &metrics));
                }
            }
        })?;
        Ok(Polling { _stop: stop })
    }

    fn pause(&self) -> Duration {
        let mebibytes = self.seen.as_ref().map_or(0, |(size, _)| size >> 20);
        PAUSE * mebibytes.clamp(1, 30) as u32
    }

    async fn reload(&mut self, seen: Seen, engine: &Engine, metrics: &Metrics) {
        let text = read(&self.path);
        if summary(&text) != seen {
            return;
        }
        let result = async { anyhow::Ok(engine.define(parse(&self.path, text)?).await?) }.await;
        self.seen = seen;
        let Err(error) = result else {
            metrics.record_reload(true);
            return info!("reloaded {}", self.path.display());
        };
        if let Some(engine::Error::Unavailable(cause)) = error.downcast_ref() {
            // The file may be good, so the next look tries again. One log line is enough.
            self.seen = Err(cause.clone());
            if metrics.experiments_file_is_stale() {
                return;
            }
        }
        metrics.record_reload(false);
        error!("reload failed, so the last good file stays in force: {error:#}");
    }
}

fn summary(text: &std::io::Result<String>) -> Seen {
    text.as_ref().map(|text| (text.len(), blake3::hash(text.as_bytes()))).map_err(|e| e.to_string())
}

fn parse(path: &Path, text: std::io::Result<String>) -> anyhow::Result<Definitions> {
    let text =
        text.with_context(|| format!("cannot read the experiments file {}", path.display()))?;
    experiments_file::parse(&text).with_context(|| path.display().to_string())
}
