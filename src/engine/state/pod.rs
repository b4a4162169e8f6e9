//! A pod's state as a whole. It moves only by [`Change`]s, so the journal can replay it.

use std::iter;

use super::catalog::Catalog;
use super::dedup::DedupSet;
use super::newer::Newer;
use crate::bandit::{ExperimentId, Tally, Time};
use crate::fleet::Outbox;
use crate::record::sums::read_deltas;
use crate::record::{Address, Change, Events, Keyring, Membership, Position};

pub struct State {
    pub catalog: Catalog,
    pub dedup: DedupSet,
    pub keyring: Keyring,
    pub outbox: Outbox,
    newer: Newer,
}

impl State {
    pub fn new(dedup: DedupSet) -> State {
        State {
            catalog: Catalog::default(),
            dedup,
            keyring: Keyring::default(),
            outbox: Outbox::default(),
            newer: Newer::default(),
        }
    }

    /// Fails only on a revision that is not valid, and then changes nothing.
    pub fn apply(&mut self, change: Change, now: Time) -> anyhow::Result<()> {
        match change {
            Change::Time(_) => {}
            Change::Events(events) => self.take_events(&events, now),
            Change::Revise(patch) if patch.generation() == self.catalog.generation(patch.id()) => {
                self.catalog.revise(*patch, now)?;
            }
            Change::Revise(patch) => {
                self.without_assumed(patch.id(), now, |it| it.revise(*patch, now))?
            }
            Change::History(entry) => self.catalog.history.add(entry),
            Change::Evidence(id, evidence) => {
                self.without_assumed(id.experiment, now, |it| it.set_evidence(id, *evidence));
            }
            Change::Free(lapsed) => {
                self.without_assumed(lapsed.evidence.experiment, now, |it| it.free(lapsed));
            }
            Change::Deltas(deltas) => {
                deltas.iter().for_each(|(at, it)| self.add_stored(at, *it, now))
            }
            Change::Sums(sums) => read_deltas(&sums, |at, it| self.add_stored(at, it, now))?,
            Change::CollectGarbage => {
                self.dedup.forget_expired(now);
                self.catalog.collect_garbage(self.agreed_time(now), now);
                self.outbox.collect_garbage(now);
            }
            Change::Keyring(keyring) => self.keyring = keyring,
            Change::DedupChunk(chunk) => self.dedup.restore(chunk),
            Change::DedupWatermark(time) => self.dedup.raise_watermark(time),
            Change::Membership(membership) => self.outbox.membership = membership,
            Change::Position(position) => self.advance(position, now),
            Change::Seal => self.outbox.seal(),
            Change::Batch(batch) => self.outbox.restore(batch, now),
            Change::Defer(reports) => self.outbox.deferred.extend(reports),
            Change::Undefer(count) => {
                self.outbox.deferred.drain(..count.min(self.outbox.deferred.len()));
            }
            Change::Overrides(overrides) => self.catalog.set_overrides(overrides, now),
            Change::Newer(record) => self.newer.add_record(record),
        }
        Ok(())
    }

    /// A time that has surely come. In a fleet that is by the log too, never by one machine's clock.
    pub fn agreed_time(&self, now: Time) -> Time {
        if self.outbox.is_in_fleet() { now.min(self.outbox.position().time) } else { now }
    }

    /// The changes that build this state. They are made an experiment at a time.
    pub fn checkpoint(&self, with_acknowledged_batches: bool) -> impl Iterator<Item = Change> {
        let own = [
            Change::Keyring(self.keyring.clone()),
            Change::Overrides(self.catalog.overrides().to_vec()),
        ];
        (self.catalog.changes(iter::empty(), Time(0)))
            .chain(self.newer.changes())
            .chain(own)
            .chain(self.dedup.changes())
            .chain(self.outbox.changes(with_acknowledged_batches))
    }

    /// The changes that build the fleet's state as of the pod's cursor.
    pub fn base(&self, now: Time) -> impl Iterator<Item = Change> {
        (self.catalog.changes(self.outbox.assumed(), now))
            .chain(self.newer.changes())
            .chain([Change::Position(self.outbox.position().clone())])
    }

    /// Replaces all that the pod shares with its fleet by what `changes` build, and adds the pod's
    /// own events that those lack. After a failure the pod has no place in the log.
    pub fn start_over(
        &mut self,
        membership: Membership,
        changes: impl Iterator<Item = anyhow::Result<Change>>,
        now: Time,
    ) -> anyhow::Result<()> {
        let is_same_fleet = membership.founded == self.outbox.membership.founded;
        let known = self.catalog.clear(now);
        self.newer = Newer::default();
        let (mut position, outbox) = (Position::default(), std::mem::take(&mut self.outbox));
        let applied = changes.into_iter().try_for_each(|change| match change? {
            Change::Position(next) => {
                position.advance(next);
                Ok(())
            }
            change => self.apply(change, now),
        });
        if applied.is_err() {
            position.cursor = Default::default();
        }
        self.outbox = outbox;
        self.outbox.start_over(membership, position);
        self.outbox.assumed().for_each(|delta| self.catalog.add(delta, now));
        self.catalog.note_lost(known, is_same_fleet, now);
        applied
    }

    /// Makes a change to the evidence as the log has it, so that it comes out the same at every pod.
    fn without_assumed<T>(
        &mut self,
        experiment: ExperimentId,
        now: Time,
        change: impl FnOnce(&mut Catalog) -> T,
    ) -> T {
        let assumed =
            || self.outbox.assumed().filter(|(at, _)| at.evidence.experiment == experiment);
        assumed().for_each(|(at, tally)| self.catalog.add((at, -tally), now));
        let result = change(&mut self.catalog);
        assumed().for_each(|delta| self.catalog.add(delta, now));
        result
    }

    fn take_events(&mut self, events: &Events, now: Time) {
        for report in &events.reports {
            if report.is_order() {
                self.dedup.insert_order(report.order());
            } else {
                self.dedup.insert(report.id().0, report.token.deadline);
            }
        }
        events.deltas().for_each(|delta| self.catalog.add(delta, now));
        self.outbox.queue(events, now);
        if self.outbox.is_in_fleet() {
            self.dedup.keep_only_recent();
        }
    }

    fn add_stored(&mut self, address: &[u8], tally: Tally, now: Time) {
        match Address::from_bytes(address) {
            Some(address) => self.catalog.add((address, tally), now),
            None => self.newer.add_delta(address.to_vec(), &tally),
        }
    }

    /// A pod learns from its own events at once. When they come back in the log, with duplicates
    /// weeded out, it takes back what it had assumed.
    fn advance(&mut self, position: Position, now: Time) {
        for batch in self.outbox.advance(position) {
            batch.events.deltas().for_each(|(at, tally)| self.catalog.add((at, -tally), now));
        }
    }
}
