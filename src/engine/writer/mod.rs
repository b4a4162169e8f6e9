//! The one thread that changes anything.
//!
//! It takes all the reports that are waiting as one group, so the slower the disk, the larger the
//! group, and nobody waits on a timer.

mod disk;
mod edits;
mod link;
mod lookups;
mod membership;
mod reports;
mod start;
mod sync;
mod traffic;
mod views;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shared;
use super::counters::Collected;
use super::inbox::{Command, Mail};
use super::live::Live;
use super::state::State;
use crate::bandit::Time;
use crate::record::{Change, Claim};
use disk::Disk;
use link::Link;

/// Under traffic, decision counts reach the snapshot this often.
const COLLECT_EVERY: Duration = Duration::from_millis(10);
/// The pause between tidy-ups doubles, from the first to the second, while nothing happens.
const TIDY_EVERY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(600)];
const MOST_COMMANDS_AT_ONCE: usize = 4096;

pub struct Writer {
    shared: Arc<Shared>,
    mail: Mail,
    state: State,
    disk: Disk,
    /// `None` for a lone pod.
    link: Option<Link>,
    /// Counts that are in the evidence but not yet in a snapshot.
    collected: Vec<(Arc<Live>, Collected)>,
    /// A lone pod's claims that are not yet safe on disk.
    unsettled: Vec<Claim>,
    /// Whether the experiments file has changed since its definitions were stored.
    file_changed: bool,
    collect_at: Option<Instant>,
    tidied: Instant,
    tidy_every: Duration,
    started: Time,
    data_dir: PathBuf,
}

impl Writer {
    pub(super) fn run(mut self) {
        loop {
            let wait = self.next_chore().saturating_duration_since(Instant::now());
            let first = self.mail.commands.recv_timeout(wait).ok();
            let commands = first.into_iter().chain(self.mail.commands.try_iter());
            let commands: Vec<Command> = commands.take(MOST_COMMANDS_AT_ONCE).collect();
            if !commands.is_empty() {
                self.tidy_every = TIDY_EVERY[0];
            }
            let (mut callers, mut stop) = (None, false);
            for command in commands {
                match command {
                    Command::Reports(runtime) => callers = Some(runtime),
                    Command::Call(work) => work(&mut self),
                    Command::Wake => self.collect_at = Some(Instant::now() + COLLECT_EVERY),
                    Command::Stop => stop = true,
                }
            }
            if let Some(runtime) = callers {
                self.take_reports(&runtime);
            }
            if stop {
                return self.stop();
            }
            self.do_chores();
        }
    }

    fn next_chore(&self) -> Instant {
        let link = self.link.as_ref().map(|link| link.sync_at);
        [self.collect_at, self.disk.due, link]
            .into_iter()
            .flatten()
            .fold(self.tidied + self.tidy_every, Instant::min)
    }

    fn do_chores(&mut self) {
        let now = Instant::now();
        if self.collect_at.take_if(|at| *at <= now).is_some() {
            self.shared.inbox.doze();
            self.collect();
            self.publish();
        }
        if self.tidied + self.tidy_every <= now {
            self.record(Change::Tidy);
            (self.tidied, self.tidy_every) = (now, TIDY_EVERY[1].min(self.tidy_every * 2));
        }
        if self.link.as_ref().is_some_and(|link| link.sync_at <= now) {
            self.tend_fleet();
        }
        self.tend_disk();
        self.publish();
    }

    fn stop(mut self) {
        self.collect();
        self.leave_fleet();
        if let Err(error) = self.flush() {
            tracing::error!(%error, "the last decision counts could not be stored");
        }
    }

    fn now(&self) -> Time {
        self.shared.clock.now()
    }
}
