//! What the threads that serve requests share with the writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;

use super::clock::Clock;
use super::inbox::{Activity, Inbox};
use super::serving::live::{Directory, Live};
use super::serving::unit_queue::UnitQueue;
use super::stats::Recorder;
use crate::bandit::{ExperimentId, Notice, Time};
use crate::event_log::EventLog;
use crate::record::Secrets;

pub struct Shared {
    pub directory: ArcSwap<Directory>,
    /// Reports with a deadline up to this time can no longer be told from their retries.
    pub watermark: AtomicU64,
    pub clock: Clock,
    pub secrets: Arc<Secrets>,
    pub inbox: Inbox,
    pub units: UnitQueue,
    pub stats: Recorder,
    pub event_log: Option<EventLog>,
}

impl Shared {
    /// Tells the writer, unless it knows, that an experiment's counters have moved.
    pub fn counted(&self, live: &Arc<Live>, now: Time) {
        if live.counters.mark(now) {
            self.inbox.post(Activity::Counted(live.clone()));
        }
    }

    pub fn count_ignored_link(&self, experiment: ExperimentId) {
        if let Some(live) = self.directory.load().by_id.get(&experiment) {
            live.counters.notice(Notice::IgnoredLink, 1);
            self.counted(live, self.clock.now());
        }
    }

    pub fn watermark(&self) -> Time {
        Time(self.watermark.load(Relaxed))
    }
}
