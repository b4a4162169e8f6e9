//! The event log: a line of JSON for each decision, sighting and counted reward.
//!
//! Callers only put an [`Event`] in a queue, and never wait. One thread works out probabilities,
//! writes each `line`, and keeps the `folder` within its bound. What the queue or the disk cannot
//! take is counted, and marked in the log.

mod event;
mod folder;
mod line;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Context;

pub use event::{Decided, Draw, Event, Names, Reported};
use folder::Folder;
use writer::Writer;

use crate::record::Secrets;

/// The memory that waiting events may hold.
const QUEUE_BYTES: usize = 32 << 20;
/// A log that is this far behind gives up probabilities, which cost the most, to keep the lines.
const BEHIND_BYTES: usize = QUEUE_BYTES / 4 * 3;
/// A stop waits no longer for the last lines. The evidence is safe by then.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

pub struct Config {
    /// A folder, or `-` for standard output.
    pub path: PathBuf,
    /// For all the folder's files together.
    pub most_bytes: u64,
    pub has_unit_ids: bool,
}

/// Counts since the start.
#[derive(Debug, Default)]
pub struct Counts {
    pub written: AtomicU64,
    pub dropped: AtomicU64,
    /// Decisions that were written without their probability.
    pub without_probability: AtomicU64,
    /// Files that gave way to newer ones.
    pub deleted_files: AtomicU64,
}

/// What the callers and the thread share.
#[derive(Default)]
struct State {
    counts: Arc<Counts>,
    queued_bytes: AtomicUsize,
    is_stopping: AtomicBool,
}

#[expect(
    clippy::large_enum_variant,
    reason = "all but one are events, and a box would cost each call"
)]
enum Message {
    /// With the bytes that it counts for in the queue.
    Event(Event, usize),
    /// Dropping the sender answers it.
    Stop(Sender<()>),
}

pub struct EventLog {
    queue: Sender<Message>,
    state: Arc<State>,
    has_unit_ids: bool,
}

impl EventLog {
    /// Fails if the folder cannot be written.
    pub fn start(config: Config, secrets: Arc<Secrets>) -> anyhow::Result<EventLog> {
        let Config { path, most_bytes, has_unit_ids } = config;
        let state = Arc::new(State::default());
        let open = || Folder::open(&path, most_bytes, state.counts.clone());
        let folder = (path != Path::new("-")).then(open).transpose();
        let folder =
            folder.with_context(|| format!("cannot write the event log to {}", path.display()))?;
        let (queue, messages) = mpsc::channel();
        let writer = Writer::new(folder, secrets, state.clone());
        thread::Builder::new().name("event-log".into()).spawn(move || writer.run(&messages))?;
        Ok(EventLog { queue, state, has_unit_ids })
    }

    /// A unit's own id, if it may be written.
    pub fn unit_id(&self, id: &str) -> Option<Box<str>> {
        self.has_unit_ids.then(|| id.into())
    }

    pub fn send(&self, mut event: Event) {
        if let Event::Decided(decided) | Event::Proposed(decided) = &mut event
            && self.state.queued_bytes.load(Relaxed) > BEHIND_BYTES
        {
            decided.draw = None;
        }
        let bytes = event.bytes();
        if self.state.queued_bytes.fetch_add(bytes, Relaxed) > QUEUE_BYTES {
            self.state.queued_bytes.fetch_sub(bytes, Relaxed);
            // A proposal is no line yet. If it wins, it is written without its probability.
            let is_line = !matches!(event, Event::Proposed(_));
            self.state.counts.dropped.fetch_add(is_line.into(), Relaxed);
            return;
        }
        self.queue.send(Message::Event(event, bytes)).ok();
    }

    pub fn counts(&self) -> Arc<Counts> {
        self.state.counts.clone()
    }

    /// Returns once all that was sent is written, or has had its time.
    pub fn stop(&self) {
        let (done, waiting) = mpsc::channel();
        self.queue.send(Message::Stop(done)).ok();
        let is_late = |pause| waiting.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout);
        self.state.is_stopping.store(is_late(STOP_PATIENCE / 2), Relaxed);
        if is_late(STOP_PATIENCE / 2) {
            tracing::error!("the event log is stuck, and its last lines are lost");
        }
    }
}
