//! The event log's thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{mem, thread};

use foldhash::HashMap;

use super::folder::Folder;
use super::line::Lines;
use super::{BEHIND_BYTES, Decided, Event, Message, State};
use crate::bandit::{Cohort, Memo, Time};
use crate::record::{DecisionId, Secrets};

/// Events gather for this long, so that a caller seldom has to wake the thread.
const PAUSE: Duration = Duration::from_millis(20);
/// Lines are written once they have this many bytes, or the first has waited this long.
const CHUNK_BYTES: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// A log that has not caught up for this long gives up probabilities until it has. Among thousands of
/// arms one takes tens of milliseconds, and a kill loses all that waits behind it.
const LONGEST_LAG: Duration = Duration::from_secs(5);
/// How often an idle log tries to mark a gap, and lets go of old proposals.
const IDLE: Duration = Duration::from_secs(5);
/// Proposals that lost are never heard of again. So the older ones go once the newer have this size.
const PROPOSAL_BYTES: usize = 8 << 20;
const PROPOSAL_LIFE: Duration = Duration::from_secs(30);

pub struct Writer {
    /// `None` for standard output.
    folder: Option<Folder>,
    secrets: Arc<Secrets>,
    state: Arc<State>,
    memo: Memo,
    proposals: Proposals,
    lines: Lines,
    /// How many events those lines stand for, and since when.
    unwritten: (u64, Instant),
    /// How many dropped events the log tells of.
    marked: u64,
    is_failing: bool,
    /// When the queue was last empty.
    caught_up: Instant,
}

struct Proposals {
    /// The newer and the older.
    by_id: [HashMap<DecisionId, Decided>; 2],
    /// The size and the age of the newer.
    bytes: usize,
    since: Instant,
}

impl Writer {
    pub fn new(folder: Option<Folder>, secrets: Arc<Secrets>, state: Arc<State>) -> Writer {
        Writer {
            folder,
            secrets,
            state,
            memo: Memo::default(),
            proposals: Proposals { by_id: Default::default(), bytes: 0, since: Instant::now() },
            lines: Lines::default(),
            unwritten: (0, Instant::now()),
            marked: 0,
            is_failing: false,
            caught_up: Instant::now(),
        }
    }

    pub fn run(mut self, messages: &Receiver<Message>) {
        loop {
            let first = match messages.recv_timeout(IDLE) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            self.caught_up = Instant::now();
            if matches!(first, Some(Message::Event(..))) {
                thread::sleep(PAUSE);
            }
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    Message::Event(event, bytes) => self.take(event, bytes),
                    Message::Stop(_done) => return self.close(),
                }
            }
            self.write();
            self.proposals.age();
        }
    }

    fn take(&mut self, event: Event, bytes: usize) {
        let queued_bytes = self.state.queued_bytes.fetch_sub(bytes, Relaxed);
        match event {
            Event::Proposed(decided) => return self.proposals.keep(decided, bytes),
            Event::Decided(decided) => self.decision(&decided, queued_bytes),
            Event::Won(won) => {
                let Decided { token, is_queued, .. } = won;
                let proposed = self.proposals.take(token.id()).unwrap_or(won);
                // The map keeps a pinned decision under a key of its own, which is not its unit's.
                let token = if token.cohort == Cohort::Pinned { proposed.token } else { token };
                self.decision(&Decided { token, is_queued, ..proposed }, queued_bytes);
            }
            Event::Reported(reported) => self.lines.report(&reported, &self.secrets),
        }
        let (events, since) = &mut self.unwritten;
        *events += 1;
        if *events == 1 {
            *since = Instant::now();
        }
        if self.lines.bytes.len() >= CHUNK_BYTES
            || *events % 16 == 0 && since.elapsed() > LONGEST_WAIT
        {
            self.write();
        }
    }

    fn decision(&mut self, decided: &Decided, queued_bytes: usize) {
        let has_time = queued_bytes <= BEHIND_BYTES
            && self.caught_up.elapsed() < LONGEST_LAG
            && !self.state.is_stopping.load(Relaxed);
        let token = &decided.token;
        let draw = decided.draw.as_ref().filter(|_| has_time);
        let probability = match token.cohort {
            Cohort::Pinned => Some(1.0),
            _ => draw.map(|draw| draw.probability(token, &mut self.memo)),
        };
        if probability.is_none() && token.slot == 0 {
            self.state.counts.without_probability.fetch_add(1, Relaxed);
        }
        self.lines.decision(decided, probability, &self.secrets);
    }

    fn write(&mut self) {
        let counts = &self.state.counts;
        let dropped = counts.dropped.load(Relaxed);
        if dropped > self.marked {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            self.lines.dropped(dropped - self.marked, Time(0) + now);
        }
        if self.lines.bytes.is_empty() {
            return;
        }
        let written = match &mut self.folder {
            Some(folder) => folder.write(&self.lines.bytes),
            None => io::stdout().write_all(&self.lines.bytes),
        };
        self.lines.bytes.clear();
        let events = mem::take(&mut self.unwritten.0);
        match (&written, mem::replace(&mut self.is_failing, written.is_err())) {
            (Err(error), false) => tracing::error!(%error, "the event log cannot be written"),
            (Ok(()), true) => tracing::info!("the event log is written again"),
            _ => {}
        }
        if written.is_ok() {
            self.marked = dropped;
        }
        (if written.is_ok() { &counts.written } else { &counts.dropped })
            .fetch_add(events, Relaxed);
    }

    fn close(mut self) {
        self.write();
        if let Some(Err(error)) = self.folder.map(Folder::close) {
            tracing::error!(%error, "the event log's last file could not be synced");
        }
    }
}

impl Proposals {
    fn keep(&mut self, decided: Decided, bytes: usize) {
        self.by_id[0].insert(decided.token.id(), decided);
        self.bytes += bytes;
        if self.bytes > PROPOSAL_BYTES {
            self.age();
        }
    }

    fn take(&mut self, id: DecisionId) -> Option<Decided> {
        self.by_id.iter_mut().find_map(|proposals| proposals.remove(&id))
    }

    fn age(&mut self) {
        if self.bytes > PROPOSAL_BYTES || self.since.elapsed() > PROPOSAL_LIFE {
            self.by_id = [HashMap::default(), mem::take(&mut self.by_id[0])];
            (self.bytes, self.since) = (0, Instant::now());
        }
    }
}
