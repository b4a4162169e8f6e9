//! What traffic leaves behind: decision counts, reports, and units' decisions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Serial, Stream, Ticket};
use crate::bandit::{ArmId, Bucket, CellKey, ExperimentId, LagBin, Notice, Tally, Time};

/// A place in one body of evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Field {
    pub stream: Stream,
    #[serde(with = "KeyRecord")]
    pub key: CellKey,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CellKey")]
enum KeyRecord {
    Trial {
        arm: ArmId,
        slot: u8,
        at: Time,
        #[serde(skip)]
        magnitude: crate::bandit::Magnitude,
    },
    Pinned {
        arm: ArmId,
    },
    Lag(#[serde(with = "LagRecord")] LagBin),
    Notice(#[serde(with = "NoticeRecord")] Notice),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "LagBin")]
struct LagRecord(u8);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Notice", rename_all = "snake_case")]
pub(super) enum NoticeRecord {
    LateReward,
    UnknownArm,
    Restricted,
}

impl Field {
    /// The same field for all times in one bucket, so that they can be summed.
    pub fn bucketed(mut self, now: Time) -> Field {
        if let CellKey::Trial { at, .. } = &mut self.key {
            *at = Bucket::of(*at, now).start;
        }
        self
    }
}

pub type Addend = (Field, Tally);
/// So many decisions, or so many notices.
pub type Count = (Field, u64);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub ticket: Ticket,
    pub value: f64,
    /// A hash of the `event_id`, where that tells one order from another; otherwise 0.
    pub event: u64,
    pub received: Time,
    /// What this pod had already credited to the decision.
    pub earlier: Option<f64>,
}

impl Report {
    /// Two reports with the same identity are one report, sent twice.
    pub fn identity(&self) -> (ExperimentId, Serial, u64) {
        (self.ticket.stream.experiment, self.ticket.serial, self.event)
    }

    /// Where a first reward adds to the histogram of delays.
    pub fn lag_field(&self) -> Option<Field> {
        let key = CellKey::Lag(LagBin::of(self.received.since(self.ticket.issued)));
        (!self.ticket.pinned).then_some(Field { stream: self.ticket.stream, key })
    }

    pub fn addends(&self) -> impl Iterator<Item = Addend> + use<> {
        let Field { stream, key } = self.ticket.field();
        let lag = self.lag_field().filter(|_| self.earlier.is_none());
        crate::bandit::reward_deltas(key, stream.reward, self.value, self.earlier)
            .map(move |(key, tally)| (Field { stream, key }, tally))
            .chain(lag.map(|lag| (lag, Tally::of_reward(0.0))))
    }
}

/// A keyed hash of a unit's id within one experiment. The id itself is never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UnitKey(pub [u8; UnitKey::BYTES]);

impl UnitKey {
    pub const BYTES: usize = 12;

    pub fn from_hash(hash: blake3::Hash) -> UnitKey {
        UnitKey(std::array::from_fn(|i| hash.as_bytes()[i]))
    }
}

/// Asks that a unit be given a decision. The first to ask wins.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub unit: UnitKey,
    pub ticket: Ticket,
    /// When the unit may be forgotten.
    pub keep_until: Time,
    /// A decision issued up to this time has lapsed, and gives way.
    pub replaces: Time,
    /// Whether it becomes a trial by winning. If not, it has been counted or needs no count.
    pub counts: bool,
}

impl Claim {
    /// One that adds no trial.
    pub fn new(unit: UnitKey, ticket: Ticket, sticky_for: Duration, replaces: Time) -> Claim {
        let keep_until = ticket.deadline.max(ticket.issued + sticky_for);
        Claim { unit, ticket, keep_until, replaces, counts: false }
    }

    pub fn beats(&self, held: &Ticket) -> bool {
        held.issued <= self.replaces
    }

    pub fn addend(&self) -> Option<Addend> {
        self.counts.then(|| (self.ticket.field(), Tally::of_decisions(1)))
    }
}

/// A report whose decision is yet to be looked up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnitReport {
    pub unit: UnitKey,
    /// Where the unit's pinned decision would be, while a pin is on.
    pub pinned: Option<UnitKey>,
    /// Where this event was credited before, so that a retry follows it though the unit has moved.
    pub order: Option<UnitKey>,
    /// For a report by a provisional id: the decision that the unit was shown.
    pub shown: Option<Ticket>,
    pub value: f64,
    pub event: u64,
    pub received: Time,
}

impl UnitReport {
    /// The places to look, in order.
    pub fn keys(&self) -> impl Iterator<Item = UnitKey> + use<> {
        [self.order, self.pinned, Some(self.unit)].into_iter().flatten()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Events {
    pub counts: Vec<Count>,
    pub claims: Vec<Claim>,
    pub reports: Vec<Report>,
}

impl Events {
    pub fn len(&self) -> usize {
        self.counts.len() + self.claims.len() + self.reports.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What these add to the evidence, if no other pod has got there first.
    pub fn addends(&self) -> impl Iterator<Item = Addend> {
        let counts = self.counts.iter().map(|(field, count)| (*field, Tally::of_decisions(*count)));
        counts
            .chain(self.claims.iter().filter_map(Claim::addend))
            .chain(self.reports.iter().flat_map(Report::addends))
    }
}

/// Events under a number, so that Valkey takes them once however often they are sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub number: u64,
    pub events: Events,
    /// The page of the fleet's log that took it.
    pub page: Option<u64>,
}
