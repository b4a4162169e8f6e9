//! The state and the store, kept in step. Every change goes through here.
//!
//! When a write fails, the state goes on in memory and commits are refused. The journal tries again
//! each second with a checkpoint, which also overrules whatever the failed write left on disk.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::recovery::recover;
use crate::bandit::Time;
use crate::engine::clock::Clock;
use crate::engine::error::Error;
use crate::engine::state::catalog::{Catalog, Definitions};
use crate::engine::state::pod::State;
use crate::engine::stats::DiskStats;
use crate::fleet::{Outbox, Replica};
use crate::record::{Change, Events, Keyring, Membership};
use crate::store::{self, Spool, SpoolWriter, Store};
use crate::units::LocalUnits;

/// With the time it takes to collect them, a crash loses at most 100 ms of decision counts.
const FLUSH_WITHIN: Duration = Duration::from_millis(80);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const MAINTAIN_MAPS_EVERY: Duration = Duration::from_millis(20);

pub struct Journal {
    state: State,
    store: Store,
    clock: Clock,
    /// The time that the log last gave for its changes.
    logged_time: Option<Time>,
    /// When to flush, or to try a failed disk again.
    due: Option<Instant>,
    maps_due: Instant,
    failure: Option<String>,
    stats: DiskStats,
}

impl Journal {
    /// `file` is what the experiments file defines.
    pub fn open(folder: &Path, file: Definitions, clock: Clock) -> anyhow::Result<Journal> {
        let (state, store) = recover(folder, file, clock.now())?;
        Ok(Journal {
            state,
            store,
            maps_due: clock.instant(),
            clock,
            logged_time: None,
            due: None,
            failure: None,
            stats: DiskStats::default(),
        })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// For what is not stored: the experiments file, the fits, and notes of what is yet to be done.
    pub fn catalog_mut(&mut self) -> &mut Catalog {
        &mut self.state.catalog
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn instant(&self) -> Instant {
        self.clock.instant()
    }

    pub fn local_units(&self) -> LocalUnits {
        LocalUnits::new(self.store.units.clone())
    }

    /// The secret that the folder made for itself, if it has. `make` makes one if it has not.
    pub fn own_secret(&mut self, make: bool) -> anyhow::Result<Option<String>> {
        self.store.secret(make).map_err(|error| store::explain(error.into(), self.folder()))
    }

    pub fn stats(&self) -> DiskStats {
        self.stats
    }

    /// Why the disk refuses writes, while it does.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn check(&self) -> Result<(), Error> {
        self.failure().map_or(Ok(()), |cause| Err(Error::disk(cause)))
    }

    /// Puts a change in force now, and on disk soon.
    pub fn record(&mut self, change: Change) {
        self.try_record(change).expect("only a revision can fail to apply");
    }

    /// Puts changes on disk, all or none, and only then in force.
    pub fn commit(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        let now = self.now();
        self.append(now, changes.iter().flat_map(Change::records).map(Ok))?;
        self.flush()?;
        changes.into_iter().try_for_each(|it| self.state.apply(it, now)).map_err(Error::disk)
    }

    /// As [`Journal::commit`], for changes that may be too many to hold in memory.
    pub fn commit_spool(&mut self, mut changes: Spool) -> Result<(), Error> {
        let now = self.now();
        self.append(now, changes.records())?;
        self.flush()?;
        changes.changes().try_for_each(|it| self.state.apply(it?, now)).map_err(Error::disk)
    }

    /// Puts on disk all that has been recorded.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.check()?;
        self.due = None;
        if !self.store.has_uncommitted() {
            return Ok(());
        }
        self.write(|store, _| Ok(store.commit()?))
    }

    /// Makes this pod a member of a fleet, with nothing from its time alone.
    pub fn enrol(&mut self, membership: Membership) -> anyhow::Result<()> {
        self.state.start_over(membership, std::iter::empty(), self.now())?;
        self.state.catalog.lost.clear();
        Ok(self.checkpoint(false)?)
    }

    /// For a pod of a fleet that is stopping: it also keeps the batches that Valkey may yet lose.
    pub fn last_checkpoint(&mut self) -> Result<(), Error> {
        self.flush()?;
        self.checkpoint(true)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due
    }

    /// Does the writes that are due. Any failure has been logged, and is tried again.
    pub fn maintain(&mut self, now: Instant) {
        let is_due = self.due.is_some_and(|due| due <= now);
        let wants_checkpoint = match self.failure {
            Some(_) => is_due,
            None => self.maintain_maps(now) || self.store.wants_checkpoint(),
        };
        if wants_checkpoint {
            self.checkpoint(false).ok();
        } else if is_due {
            self.flush().ok();
        }
    }

    /// True if a checkpoint is needed to be rid of expired entries.
    fn maintain_maps(&mut self, now: Instant) -> bool {
        if now < self.maps_due {
            return false;
        }
        let (time, watermark) = (self.now(), self.state.dedup.watermark());
        let Store { units, orders, .. } = &self.store;
        let swept =
            units.maintain(time, time).and_then(|it| Ok(it | orders.maintain(time, watermark)?));
        self.maps_due = now + if swept.is_ok() { MAINTAIN_MAPS_EVERY } else { 60 * RETRY_EVERY };
        swept.unwrap_or_else(|error| {
            tracing::warn!(
                error = format!("{error:#}"),
                "the units or orders on disk cannot be merged"
            );
            false
        })
    }

    fn checkpoint(&mut self, with_acknowledged_batches: bool) -> Result<(), Error> {
        self.logged_time = None;
        self.write(|store, state| {
            store.checkpoint(
                state.checkpoint(with_acknowledged_batches).flat_map(Change::into_records),
            )
        })
    }

    fn try_record(&mut self, change: Change) -> anyhow::Result<()> {
        // Garbage can wait for the next write, so that an idle disk stays idle.
        let can_wait = matches!(change, Change::CollectGarbage);
        // A change that cannot be applied must not be in the log, or no start would get past it.
        let (now, records) = (self.now(), change.records().collect::<Vec<_>>());
        self.state.apply(change, now)?;
        // If this fails, the checkpoint that ends the failure will hold the change.
        if self.append(now, records.into_iter().map(Ok)).is_ok() && !can_wait {
            self.due.get_or_insert_with(|| self.clock.instant() + FLUSH_WITHIN);
        }
        Ok(())
    }

    fn append(
        &mut self,
        now: Time,
        records: impl Iterator<Item = anyhow::Result<Vec<u8>>>,
    ) -> Result<(), Error> {
        self.check()?;
        let time = (self.logged_time.replace(now) != Some(now)).then_some(Change::Time(now));
        let mut records = time.into_iter().flat_map(Change::into_records).map(Ok).chain(records);
        let appended = records.try_for_each(|record| anyhow::Ok(self.store.append(&record?)?));
        appended.map_err(|error| self.fail(&error))
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut Store, &State) -> anyhow::Result<()>,
    ) -> Result<(), Error> {
        let began = Instant::now();
        write(&mut self.store, &self.state).map_err(|error| self.fail(&error))?;
        if self.failure.take().is_some() {
            tracing::info!("the data folder can be written again");
        }
        self.due = None;
        self.stats.is_failing = false;
        self.stats.commits += 1;
        self.stats.commit_seconds += began.elapsed().as_secs_f64();
        Ok(())
    }

    fn fail(&mut self, error: &anyhow::Error) -> Error {
        let cause = format!("{error:#}");
        if self.failure.replace(cause.clone()).is_none() {
            tracing::error!(
                error = cause,
                "the data folder cannot be written; reports are refused until it can"
            );
        }
        self.due = Some(self.instant() + RETRY_EVERY);
        self.stats.is_failing = true;
        self.stats.commit_failures += 1;
        Error::disk(cause)
    }
}

impl Replica for Journal {
    fn outbox(&self) -> &Outbox {
        &self.state.outbox
    }

    fn seal(&mut self) {
        if let seals @ 1.. = self.outbox().seals_needed(&Events::default()) {
            self.commit(vec![Change::Seal; seals]).ok();
        }
    }

    fn store_keyring(&mut self, keyring: Keyring) {
        if keyring != self.state.keyring {
            self.record(Change::Keyring(keyring));
        }
    }

    fn apply(&mut self, mut changes: Spool) -> anyhow::Result<()> {
        changes.changes().try_for_each(|it| self.try_record(it?)).context("its log cannot be read")
    }

    fn replace(&mut self, membership: Membership, mut changes: Spool) -> anyhow::Result<()> {
        // There is no room for two copies, so the new one is checked before the old one goes.
        changes.changes().try_for_each(|it| it.map(drop)).context("its data cannot be read")?;
        let replaced = self.state.start_over(membership, changes.changes(), self.clock.now());
        self.checkpoint(false).ok();
        replaced.context("its data cannot be read")
    }

    fn base(&self) -> anyhow::Result<Spool> {
        let mut base = SpoolWriter::new(self.folder());
        self.state.base(self.now()).try_for_each(|change| base.push(&change))?;
        Ok(base.finish()?)
    }

    fn folder(&self) -> &Path {
        self.store.path()
    }

    fn now(&self) -> Time {
        self.clock.now()
    }

    fn check_clock(&mut self, valkey: Time, is_vouched_for: bool) -> bool {
        self.clock.compare(valkey, is_vouched_for)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;
    use crate::bandit::{ExperimentId, Options, RewardKind, Tally};
    use crate::record::{Claim, DecisionToken, Report, Revision, UnitKey, UnitRecord};

    fn open(folder: &TempDir) -> Journal {
        Journal::open(&folder.path().join("data"), Definitions::new(), Clock::default()).unwrap()
    }

    /// With one experiment, whose rewards are orders.
    fn created(folder: &TempDir) -> Journal {
        let options = Options { reward: Some(RewardKind::Revenue), ..Options::default() };
        let mut journal = open(folder);
        let revision = Revision::example(&["a"], &options);
        journal.commit(vec![Change::Revise(revision.whole().into())]).unwrap();
        journal
    }

    fn order(decision: u64) -> Report {
        let token = DecisionToken::example(RewardKind::Revenue, decision, 1 << 39);
        Report::new(token, 5.0, 7, Time(0))
    }

    fn events(report: Report) -> Change {
        Change::Events(Events { reports: vec![report], ..Events::default() })
    }

    /// Which of the first four decisions have an order. The evidence must agree.
    fn counted(journal: &Journal) -> Vec<u64> {
        let State { catalog, dedup, .. } = journal.state();
        let is_known = |decision: &u64| dedup.look_up(&order(*decision)).unwrap().is_duplicate;
        let known: Vec<u64> = (0..4).filter(is_known).collect();
        let arms = catalog.get(ExperimentId::of("e")).unwrap().evidence().arms.values();
        assert_eq!(arms.map(|arm| arm.total().rewards).sum::<i64>(), known.len() as i64);
        known
    }

    #[test]
    fn a_commit_outlasts_a_crash_and_a_recorded_change_does_once_it_is_due() {
        let folder = TempDir::new().unwrap();
        let mut journal = created(&folder);
        journal.commit(vec![events(order(0))]).unwrap();
        journal.record(events(order(1)));
        assert_eq!(counted(&journal), [0, 1]);
        drop(journal);

        let mut journal = open(&folder);
        journal.record(events(order(2)));
        journal.maintain(journal.next_due().unwrap());
        drop(journal);
        assert_eq!(counted(&open(&folder)), [0, 2]);
    }

    #[test]
    fn a_checkpoint_and_the_log_after_it_hold_each_order_and_unit_once() {
        let folder = TempDir::new().unwrap();
        let mut journal = created(&folder);
        for decision in 0..2 {
            let claim = Claim::new(
                UnitKey([decision as u8; 12]),
                UnitRecord::new(order(decision).token),
                order(decision).token.deadline,
                Time(0),
            );
            journal.checkpoint(false).unwrap();
            journal.local_units().claim(&claim, crate::units::Stage::Served).unwrap();
            let claims = Change::Events(Events { claims: vec![claim], ..Events::default() });
            journal.commit(vec![claims, events(order(decision))]).unwrap();
        }
        drop(journal);
        let journal = open(&folder);
        assert_eq!(counted(&journal), [0, 1]);
        let units =
            [0, 1].map(|unit| journal.local_units().get(UnitKey([unit; 12])).unwrap().record);
        assert_eq!(units, [0, 1].map(|decision| Some(UnitRecord::new(order(decision).token))));
    }

    #[test]
    fn a_failing_disk_refuses_commits_and_later_gets_all_that_was_recorded_meanwhile() {
        let folder = TempDir::new().unwrap();
        let (data, away) = (folder.path().join("data"), folder.path().join("away"));
        let mut journal = created(&folder);
        fs::rename(&data, &away).and_then(|()| fs::write(&data, "not a folder")).unwrap();
        journal.checkpoint(false).unwrap_err();
        journal.commit(vec![events(order(0))]).unwrap_err();
        journal.record(events(order(1)));
        journal.maintain(journal.next_due().unwrap());
        assert!(journal.failure().is_some());

        fs::remove_file(&data).and_then(|()| fs::rename(&away, &data)).unwrap();
        journal.maintain(journal.next_due().unwrap());
        journal.commit(vec![events(order(2))]).unwrap();
        drop(journal);
        assert_eq!(counted(&open(&folder)), [1, 2]);
    }

    #[test]
    fn what_a_newer_release_stored_is_handed_on_in_checkpoints_and_base_snapshots() {
        // Field 1,000 with the value 1: a kind of record, and a part of an address, that are unknown.
        let unknown = [0xc0, 0x3e, 1];
        let address = [&order(0).token.address().to_bytes()[..], &unknown].concat();
        let newer =
            [Change::Newer(unknown.into()), Change::Deltas(vec![(address, Tally::of_reward(2.5))])];
        let folder = TempDir::new().unwrap();
        let mut journal = created(&folder);
        journal.commit(newer.to_vec()).unwrap();
        journal.checkpoint(false).unwrap();
        drop(journal);

        let journal = open(&folder);
        let base: Vec<Change> = journal.base().unwrap().changes().map(Result::unwrap).collect();
        assert!(newer.iter().all(|change| base.contains(change)));
        assert!(counted(&journal).is_empty());
    }

    #[test]
    fn a_base_snapshot_leaves_out_what_the_pod_has_only_assumed() {
        let folder = TempDir::new().unwrap();
        let mut journal = created(&folder);
        let membership = Membership { prefix: "fleet".into(), ..Membership::default() };
        journal.record(Change::Membership(membership.clone()));
        journal.commit(vec![events(order(0)), Change::Seal, events(order(1))]).unwrap();
        // Starting over adds them again, so they would count twice if the base had them.
        journal.replace(membership, journal.base().unwrap()).unwrap();
        drop(journal);
        let journal = open(&folder);
        assert_eq!((counted(&journal), journal.outbox().backlog(0)), (vec![0, 1], 2));
    }
}
