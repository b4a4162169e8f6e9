//! A pod's own events, until the fleet's log holds them.
//!
//! An event waits unsealed, and is then sealed into a numbered batch. The batch is pending until the
//! pod reads the entry that acknowledges it. After that it is kept a while, in case Valkey loses it.

use std::collections::{BTreeMap, VecDeque};
use std::iter;
use std::sync::Arc;
use std::time::Duration;

use crate::bandit::{Tally, Time};
use crate::record::{
    Acknowledgement, Address, Batch, Change, Claim, Delta, Events, Membership, Position, Report,
    UnitReport,
};

/// Of each kind of event. It keeps one run of the script to a few milliseconds.
pub(super) const BATCH_EVENTS: usize = 2_000;
const KEEP_ACKNOWLEDGED: Duration = Duration::from_mins(10);
const MOST_ACKNOWLEDGED_EVENTS: usize = 250_000;
/// The log forgets a pod that has sent nothing for a while.
/// So well before that, nothing is concluded from the lack of an acknowledgement.
const TRUST_ACKNOWLEDGEMENTS: Duration =
    Duration::from_secs(Acknowledgement::KEPT_FOR.as_secs() / 2);

/// A lone pod's stays empty.
#[derive(Default)]
pub struct Outbox {
    pub membership: Membership,
    position: Position,
    /// Reports by unit that wait for a look-up.
    pub deferred: VecDeque<UnitReport>,
    counts: BTreeMap<Address, u64>,
    claims: VecDeque<Claim>,
    reports: VecDeque<Report>,
    pending: VecDeque<Arc<Batch>>,
    pending_backlog: usize,
    /// With the time of the acknowledgement, on Valkey's clock.
    acknowledged: VecDeque<(Time, Arc<Batch>)>,
    acknowledged_events: usize,
}

impl Outbox {
    pub fn is_in_fleet(&self) -> bool {
        !self.membership.prefix.is_empty()
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The last of this pod's batches that its copy of the log holds.
    pub fn acknowledgement(&self) -> Acknowledgement {
        self.position.acknowledgements.get(&self.membership.pod).copied().unwrap_or_default()
    }

    /// Whether this pod is the one to do what any might. That is the first that has lately sent a batch.
    pub fn is_first_pod(&self) -> bool {
        let lately = self.position.time - KEEP_ACKNOWLEDGED;
        let first = self.position.acknowledgements.iter().find(|(_, last)| last.time >= lately);
        first.is_none_or(|(pod, _)| *pod == self.membership.pod)
    }

    /// The reports and claims that Valkey lacks, if it has the batches up to `sent`.
    pub fn backlog(&self, sent: u64) -> usize {
        let arrived = self.pending.iter().take_while(|batch| batch.number <= sent);
        let waiting = self.reports.len() + self.claims.len() + self.deferred.len();
        waiting + self.pending_backlog - arrived.map(|batch| backlog_of(batch)).sum::<usize>()
    }

    /// How many times [`Outbox::seal`] must be called until `more` and all else is in a batch.
    pub fn seals_needed(&self, more: &Events) -> usize {
        let kinds = [
            self.counts.len() + more.counts.len(),
            self.claims.len() + more.claims.len(),
            self.reports.len() + more.reports.len(),
        ];
        let most = kinds.into_iter().max().filter(|_| self.is_in_fleet());
        most.unwrap_or(0).div_ceil(BATCH_EVENTS)
    }

    pub fn has_unsealed(&self) -> bool {
        self.seals_needed(&Events::default()) > 0
    }

    /// Whether every event has come back in the log.
    pub fn is_settled(&self) -> bool {
        self.pending.is_empty() && !self.has_unsealed()
    }

    /// The batches that it still has, of those after number `sent`.
    pub fn batches_after(&self, sent: u64) -> impl Iterator<Item = &Arc<Batch>> {
        let old = self.acknowledged.partition_point(|(_, batch)| batch.number <= sent);
        let new = self.pending.partition_point(|batch| batch.number <= sent);
        self.acknowledged.range(old..).map(|(_, batch)| batch).chain(self.pending.range(new..))
    }

    /// Whether some batch up to this one has yet to come back in the log.
    pub fn awaits(&self, batch: u64) -> bool {
        self.pending.front().is_some_and(|first| first.number <= batch)
    }

    /// After starting over: how many batches the pod had read `before` that the log now lacks, and
    /// that it cannot send again itself. Valkey has the pod's own up to `sent`.
    pub fn lost_batches(&self, before: &Position, sent: u64) -> u64 {
        let long_ago = self.position.time - TRUST_ACKNOWLEDGEMENTS;
        let recent = before.acknowledgements.iter().filter(|(_, last)| last.time >= long_ago);
        let lost = recent.map(|(pod, last)| {
            let logged = self.position.acknowledgements.get(pod).map_or(0, |it| it.batch);
            if *pod != self.membership.pod {
                return last.batch.saturating_sub(logged);
            }
            let kept = sent.max(logged);
            let next = self.batches_after(kept).next().map_or(u64::MAX, |batch| batch.number);
            last.batch.min(next - 1).saturating_sub(kept)
        });
        lost.sum()
    }

    /// What the pod's evidence holds beyond the fleet's log.
    pub fn assumed(&self) -> impl Iterator<Item = Delta> {
        let counts = self.counts.iter().map(|(at, count)| (*at, Tally::of_decisions(*count)));
        counts
            .chain(self.claims.iter().flat_map(Claim::deltas))
            .chain(self.reports.iter().flat_map(Report::deltas))
            .chain(self.pending.iter().flat_map(|batch| batch.events.deltas()))
    }

    pub fn queue(&mut self, events: &Events, now: Time) {
        if !self.is_in_fleet() {
            return;
        }
        for (address, count) in &events.counts {
            *self.counts.entry(address.bucketed(now)).or_default() += count;
        }
        self.claims.extend(events.claims.iter().cloned());
        self.reports.extend(&events.reports);
    }

    pub fn seal(&mut self) {
        let events = Events {
            counts: iter::from_fn(|| self.counts.pop_first()).take(BATCH_EVENTS).collect(),
            claims: self.claims.drain(..self.claims.len().min(BATCH_EVENTS)).collect(),
            reports: self.reports.drain(..self.reports.len().min(BATCH_EVENTS)).collect(),
        };
        self.membership.last_batch += 1;
        self.push(Arc::new(Batch { number: self.membership.last_batch, events }));
    }

    /// Moves on in the log. Returns the batches that it now holds for the first time.
    pub fn advance(&mut self, position: Position) -> Vec<Arc<Batch>> {
        self.position.advance(position);
        let last = self.acknowledgement();
        let mut arrived = Vec::new();
        while let Some(batch) = self.pending.pop_front_if(|batch| batch.number <= last.batch) {
            self.pending_backlog -= backlog_of(&batch);
            self.acknowledged_events += weight_of(&batch);
            self.acknowledged.push_back((last.time, batch.clone()));
            arrived.push(batch);
        }
        self.forget_acknowledged(self.position.time - KEEP_ACKNOWLEDGED);
        arrived
    }

    /// Jumps to a place in a log that may lack what the old one held. Such batches are pending again.
    pub fn start_over(&mut self, membership: Membership, position: Position) {
        self.forget_acknowledged(position.time - TRUST_ACKNOWLEDGEMENTS);
        let acknowledged = self.acknowledged.drain(..).map(|(_, batch)| batch);
        let batches: Vec<_> = acknowledged.chain(self.pending.drain(..)).collect();
        (self.pending_backlog, self.acknowledged_events) = (0, 0);
        // Under another pod's name, they would count a second time.
        if membership.pod == self.membership.pod {
            batches.into_iter().for_each(|batch| self.push(batch));
        }
        (self.membership, self.position) = (membership, Position::default());
        self.advance(position);
    }

    /// Keeps the counts of a long outage few.
    pub fn collect_garbage(&mut self, now: Time) {
        let counts = std::mem::take(&mut self.counts).into_iter().collect();
        self.queue(&Events { counts, ..Events::default() }, now);
    }

    /// The changes that build this outbox. The acknowledged batches are many, and are needed only if
    /// Valkey loses them, so they are left out unless asked for.
    pub fn changes(&self, with_acknowledged: bool) -> impl Iterator<Item = Change> {
        let acknowledged = self.acknowledged.iter().filter(move |_| with_acknowledged);
        let batches = acknowledged.map(|(_, batch)| batch).chain(&self.pending).cloned();
        let counts = in_chunks(self.counts.iter().map(|(address, count)| (*address, *count)));
        let unsealed = (counts.map(|counts| Events { counts, ..Events::default() }))
            .chain(
                in_chunks(self.claims.iter().cloned())
                    .map(|claims| Events { claims, ..Events::default() }),
            )
            .chain(
                in_chunks(self.reports.iter().copied())
                    .map(|reports| Events { reports, ..Events::default() }),
            )
            .map(|events| Arc::new(Batch { number: 0, events }));
        [Change::Membership(self.membership.clone()), Change::Position(self.position.clone())]
            .into_iter()
            .chain(batches.chain(unsealed).map(Change::Batch))
            .chain(in_chunks(self.deferred.iter().copied()).map(Change::Defer))
    }

    /// Takes back a batch from [`Outbox::changes`].
    pub fn restore(&mut self, batch: Arc<Batch>, now: Time) {
        if batch.number == 0 {
            return self.queue(&batch.events, now);
        }
        self.push(batch);
        let Position { cursor, time, .. } = self.position;
        self.advance(Position { cursor, time, ..Position::default() });
    }

    fn push(&mut self, batch: Arc<Batch>) {
        self.pending_backlog += backlog_of(&batch);
        self.pending.push_back(batch);
    }

    /// Forgets the batches that were acknowledged before `time`, and any beyond the limit.
    fn forget_acknowledged(&mut self, time: Time) {
        while let Some((_, batch)) = self.acknowledged.pop_front_if(|(acknowledged, _)| {
            *acknowledged < time || self.acknowledged_events > MOST_ACKNOWLEDGED_EVENTS
        }) {
            self.acknowledged_events -= weight_of(&batch);
        }
    }
}

/// In events. A unit's claim counts as six, which keeps a pod with millions of units within 128 MB.
fn weight_of(batch: &Batch) -> usize {
    batch.events.len() + 5 * batch.events.claims.len()
}

fn backlog_of(batch: &Batch) -> usize {
    batch.events.claims.len() + batch.events.reports.len()
}

fn in_chunks<T>(mut items: impl Iterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    let chunks = iter::repeat_with(move || items.by_ref().take(BATCH_EVENTS).collect::<Vec<_>>());
    chunks.take_while(|chunk| !chunk.is_empty())
}
