//! A pod's place in its fleet, and its outbox.
//!
//! An event waits unsealed, is sealed into a parcel, is sent, and comes back in a page. Then its
//! parcel is retired, and kept a while longer in case Valkey loses it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::bandit::{Tally, Time};
use crate::record::{
    Addend, Claim, Cursor, Events, Field, Lineage, Parcel, Receipts, Report, UnitReport,
};

/// Of each kind of event. It keeps one run of the script to a few milliseconds.
const PARCEL_EVENTS: usize = 2_000;
const RECEIPT_PAGES: u64 = 3_000;
const MOST_RETIRED_EVENTS: usize = 250_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Member {
    /// Random for each data folder.
    pub pod: u64,
    pub prefix: String,
    /// `None` until the pod has heard from its fleet.
    pub lineage: Option<Lineage>,
    pub cursor: Cursor,
    /// Tells a pod whose last reply was lost whether this copy holds its parcel.
    pub receipts: Receipts,
    /// Reports by unit that wait for a look-up.
    pub deferred: VecDeque<UnitReport>,
    counts: BTreeMap<Field, u64>,
    claims: VecDeque<Claim>,
    reports: VecDeque<Report>,
    parcels: VecDeque<Parcel>,
    last_parcel: u64,
    #[serde(skip)]
    retired: VecDeque<(Time, Parcel)>,
    #[serde(skip)]
    retired_events: usize,
}

impl Member {
    pub fn new(prefix: &str) -> Member {
        Member { pod: rand::random(), prefix: prefix.to_owned(), ..Member::default() }
    }

    /// The reports and claims that Valkey does not have.
    pub fn backlog(&self) -> usize {
        let sealed = self.unsent().map(|parcel| parcel.events.len() - parcel.events.counts.len());
        self.reports.len() + self.claims.len() + self.deferred.len() + sealed.sum::<usize>()
    }

    pub fn has_unsealed(&self) -> bool {
        !(self.counts.is_empty() && self.claims.is_empty() && self.reports.is_empty())
    }

    /// Whether all reports have been sent, but for those that wait for a look-up.
    pub fn has_sent_reports(&self) -> bool {
        self.reports.is_empty() && self.unsent().next().is_none()
    }

    /// Whether every event has come back in a page.
    pub fn is_settled(&self) -> bool {
        self.parcels.is_empty() && !self.has_unsealed()
    }

    pub fn unsent(&self) -> impl Iterator<Item = &Parcel> {
        self.parcels.iter().filter(|parcel| parcel.page.is_none())
    }

    /// The parcels that Valkey took at some time, oldest first.
    pub fn taken(&self) -> impl Iterator<Item = &Parcel> {
        let retired = self.retired.iter().map(|(_, parcel)| parcel);
        retired.chain(&self.parcels).filter(|parcel| parcel.page.is_some())
    }

    pub fn last_parcel(&self) -> u64 {
        self.last_parcel
    }

    /// What the pod's copy holds beyond the fleet's log.
    pub fn assumed(&self) -> impl Iterator<Item = Addend> {
        let counts = self.counts.iter().map(|(field, count)| (*field, Tally::of_decisions(*count)));
        counts
            .chain(self.claims.iter().filter_map(Claim::addend))
            .chain(self.reports.iter().flat_map(Report::addends))
            .chain(self.parcels.iter().flat_map(|parcel| parcel.events.addends()))
    }

    pub(super) fn queue(&mut self, events: Events, now: Time) {
        for (field, count) in events.counts {
            *self.counts.entry(field.bucketed(now)).or_default() += count;
        }
        self.claims.extend(events.claims);
        self.reports.extend(events.reports);
    }

    pub(super) fn has_read(&mut self, cursor: Cursor, receipts: Vec<(u64, u64)>) {
        self.cursor = cursor;
        self.receipts
            .extend(receipts.into_iter().map(|(pod, parcel)| (pod, (parcel, cursor.page))));
    }

    /// Drops old receipts, and keeps the counts of a long outage few.
    pub(super) fn tidy(&mut self, now: Time) {
        self.receipts.retain(|_, (_, page)| *page + RECEIPT_PAGES > self.cursor.page);
        let counts = std::mem::take(&mut self.counts).into_iter().collect();
        self.queue(Events { counts, ..Events::default() }, now);
    }

    pub(super) fn seal(&mut self) {
        let events = Events {
            counts: std::iter::from_fn(|| self.counts.pop_first()).take(PARCEL_EVENTS).collect(),
            claims: self.claims.drain(..self.claims.len().min(PARCEL_EVENTS)).collect(),
            reports: self.reports.drain(..self.reports.len().min(PARCEL_EVENTS)).collect(),
        };
        self.last_parcel += 1;
        self.parcels.push_back(Parcel { number: self.last_parcel, events, page: None });
    }

    pub(super) fn sent(&mut self, up_to: u64, page: u64) {
        for parcel in self.parcels.iter_mut().take_while(|parcel| parcel.number <= up_to) {
            parcel.page.get_or_insert(page);
        }
    }

    /// Retires the oldest parcel, if the pod has read its page.
    pub(super) fn retire(&mut self, now: Time) -> Option<&Parcel> {
        let is_read =
            |parcel: &mut Parcel| parcel.page.is_some_and(|page| page <= self.cursor.page);
        let parcel = self.parcels.pop_front_if(is_read)?;
        self.forget(Time(0));
        self.retired_events += parcel.events.len();
        self.retired.push_back((now, parcel));
        self.retired.back().map(|(_, parcel)| parcel)
    }

    /// Forgets the parcels retired before `time`, and any beyond the limit.
    pub fn forget(&mut self, time: Time) {
        while let Some((_, parcel)) = self
            .retired
            .pop_front_if(|(at, _)| *at < time || self.retired_events > MOST_RETIRED_EVENTS)
        {
            self.retired_events -= parcel.events.len();
        }
    }

    /// Queues again the parcels after `kept`, which Valkey has lost. The pod must then reload.
    pub fn requeue_after(&mut self, kept: u64) {
        while let Some((_, parcel)) = self.retired.pop_back_if(|(_, parcel)| parcel.number > kept) {
            self.retired_events -= parcel.events.len();
            self.parcels.push_front(parcel);
        }
        for parcel in self.parcels.iter_mut().filter(|parcel| parcel.number > kept) {
            parcel.page = None;
        }
    }
}
