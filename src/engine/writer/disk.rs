//! Journals changes, and rides out a failing disk.

use std::time::{Duration, Instant};

use super::Writer;
use crate::bandit::Invalid;
use crate::engine::Error;
use crate::record::{self, Change};
use crate::store::Store;

/// With the time it takes to collect them, a crash loses at most 100 ms of decision counts.
const FLUSH_WITHIN: Duration = Duration::from_millis(80);
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub struct Disk {
    pub store: Store,
    /// Changes that are in force but not yet written.
    unwritten: Vec<u8>,
    /// When to write them, or to try the disk again.
    pub due: Option<Instant>,
    pub failure: Option<String>,
}

impl Disk {
    pub fn new(store: Store) -> Disk {
        Disk { store, unwritten: Vec::new(), due: None, failure: None }
    }

    pub fn check(&self) -> Result<(), Error> {
        match &self.failure {
            Some(cause) => {
                Err(Error::Unavailable(format!("the data folder cannot be written: {cause}")))
            }
            None => Ok(()),
        }
    }
}

impl Writer {
    /// Puts a change in force now, and on disk soon. Only a page can fail to apply.
    pub(super) fn try_record(&mut self, change: Change) -> Result<(), Invalid> {
        let (now, before) = (self.now(), self.disk.unwritten.len());
        // The checkpoint that ends a failure will hold the change.
        if self.disk.failure.is_none() {
            record::encode_into(&(now, &change), &mut self.disk.unwritten);
            // A tidy-up can wait for the next write, so an idle disk stays idle.
            if !matches!(change, Change::Tidy) {
                self.disk.due.get_or_insert_with(|| Instant::now() + FLUSH_WITHIN);
            }
        }
        self.state.apply(change, now).inspect_err(|_| self.disk.unwritten.truncate(before))
    }

    pub(super) fn record(&mut self, change: Change) {
        self.try_record(change).ok();
    }

    /// Puts changes on disk, and only then in force.
    pub(super) fn commit(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        self.disk.check()?;
        let now = self.now();
        for change in &changes {
            record::encode_into(&(now, change), &mut self.disk.unwritten);
        }
        self.flush()?;
        Ok(changes.into_iter().try_for_each(|change| self.state.apply(change, now))?)
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.disk.check()?;
        let changes = std::mem::take(&mut self.disk.unwritten);
        if changes.is_empty() {
            self.disk.due = None;
            return Ok(());
        }
        self.write(|store| store.append(&changes))?;
        self.unsettled.retain(|claim| claim.counts);
        Ok(())
    }

    pub(super) fn checkpoint(&mut self) -> Result<(), Error> {
        self.disk.check()?;
        self.disk.unwritten.clear();
        let state = self.state.checkpoint();
        self.write(|store| store.checkpoint(&state))
    }

    pub(super) fn tend_disk(&mut self) {
        let is_due = self.disk.due.is_some_and(|due| due <= Instant::now());
        match self.disk.failure {
            Some(_) if is_due => self.recover(),
            None if self.disk.store.wants_checkpoint() => drop(self.checkpoint()),
            None if is_due => drop(self.flush()),
            _ => {}
        }
    }

    /// The write that failed may be on disk though it never took effect. A checkpoint overrules it.
    fn recover(&mut self) {
        let state = self.state.checkpoint();
        if self
            .write(|store| store.reopen(2 * state.len()).and_then(|()| store.checkpoint(&state)))
            .is_ok()
        {
            self.settle_claims(true);
            self.settle_edits();
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut Store) -> anyhow::Result<()>) -> Result<(), Error> {
        let began = Instant::now();
        let failure = write(&mut self.disk.store).err().map(|error| format!("{error:#}"));
        match (&self.disk.failure, &failure) {
            (None, Some(error)) => tracing::error!(
                error,
                "the data folder cannot be written; reports are refused until it can"
            ),
            (Some(_), None) => tracing::info!("the data folder can be written again"),
            _ => {}
        }
        let mut stats = self.shared.stats.write();
        stats.disk_failing = failure.is_some();
        if stats.disk_failing {
            stats.commit_failures += 1;
        } else {
            stats.commits += 1;
            stats.commit_seconds += began.elapsed().as_secs_f64();
        }
        self.disk.due = failure.is_some().then(|| Instant::now() + RETRY_EVERY);
        self.disk.failure = failure;
        self.disk.check()
    }
}
