//! What traffic leaves behind: decision counts, reports, and units' decisions.

use std::time::Duration;

use super::address::{Address, Delta};
use super::check::{self, each, unreadable};
use super::measures::{metric_from_wire, metric_to_wire};
use super::token::{DecisionId, DecisionToken, UnitKey};
use super::wire;
use crate::bandit::{
    CellKey, Cohort, Invalid, LagBin, MetricId, RewardKind, Tally, Time, limits, reward_deltas,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Events {
    pub counts: Vec<Count>,
    pub claims: Vec<Claim>,
    pub reports: Vec<Report>,
}

/// Events under a number, so that Valkey takes them once however often they are sent.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub number: u64,
    pub events: Events,
}

/// A sighting must not pass for a retry of its decision's reward. So its id has this bit set in the
/// issuer, which no real issuer has.
const SIGHTING: u64 = 1 << 48;

/// So many decisions, or so many notices.
pub type Count = (Address, u64);

/// A reward for a known decision, or a sighting: the news that someone has seen the decision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Report {
    pub token: DecisionToken,
    /// `None` for the reward itself.
    pub metric: Option<MetricId>,
    /// Under `revenue`, below 0 for a refund.
    pub value: f64,
    /// A hash of the `event_id`, where that tells one order from another; otherwise 0.
    pub event: u64,
    pub received: Time,
    /// The decision's earlier orders less its refunds, as far as this pod knows.
    pub earlier: Option<f64>,
    /// A sighting has no value and no event.
    pub is_sighting: bool,
}

/// Two reports with the same decision and event are one report, sent twice.
pub type ReportId = (DecisionId, u64);

/// What is remembered of a report under `revenue`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Order {
    pub id: ReportId,
    pub deadline: Time,
    pub value: f64,
    pub earlier: Option<f64>,
}

/// Asks that a unit be given a decision. The first to ask wins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Claim {
    pub unit: UnitKey,
    pub token: DecisionToken,
    /// When the unit may be forgotten.
    pub keep_until: Time,
    /// A decision issued up to this time has lapsed, and gives way.
    pub replaces: Time,
    /// Whether it becomes a trial by winning, unless it counts only when seen. If not, it has been
    /// counted or needs no count.
    pub counts: bool,
}

/// A report whose decision is yet to be looked up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UnitReport {
    pub unit: UnitKey,
    /// While a pin is on: the key of the unit's pinned decision.
    pub pinned: Option<UnitKey>,
    /// The key of the decision that this event was first credited to. A retry finds that decision
    /// though the unit has moved.
    pub order: Option<UnitKey>,
    /// For a report by a provisional id: the decision that the unit was shown.
    pub shown: Option<DecisionToken>,
    pub metric: Option<MetricId>,
    pub value: f64,
    pub event: u64,
    pub received: Time,
    pub is_sighting: bool,
}

impl Events {
    pub fn len(&self) -> usize {
        self.counts.len() + self.claims.len() + self.reports.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What these add to the evidence, if no other pod has got there first.
    pub fn deltas(&self) -> impl Iterator<Item = Delta> {
        let counts = self.counts.iter().map(|(at, count)| (*at, Tally::of_decisions(*count)));
        counts
            .chain(self.claims.iter().flat_map(Claim::deltas))
            .chain(self.reports.iter().flat_map(Report::deltas))
    }

    pub(super) fn to_wire(&self) -> wire::Events {
        let count =
            |&(address, count): &Count| wire::Count { address: Some(address.to_wire()), count };
        wire::Events {
            counts: self.counts.iter().map(count).collect(),
            claims: self.claims.iter().copied().map(Claim::to_wire).collect(),
            reports: self.reports.iter().copied().map(Report::to_wire).collect(),
        }
    }

    pub(super) fn from_wire(record: wire::Events) -> Result<Events, Invalid> {
        let count = |record: wire::Count| {
            Ok((Address::from_wire(record.address.unwrap_or_default())?, record.count))
        };
        Ok(Events {
            counts: each(record.counts, count)?,
            claims: each(record.claims, Claim::from_wire)?,
            reports: each(record.reports, Report::from_wire)?,
        })
    }
}

impl Report {
    pub fn sighting(token: DecisionToken, received: Time) -> Report {
        Report {
            token,
            metric: None,
            value: 0.0,
            event: 0,
            received,
            earlier: None,
            is_sighting: true,
        }
    }

    pub fn id(&self) -> ReportId {
        let (experiment, mut serial) = self.token.id();
        if self.is_sighting {
            serial.issuer |= SIGHTING;
        }
        // Issuers are random, so this gives each metric one of its own.
        serial.issuer ^= u64::from(metric_to_wire(self.metric));
        ((experiment, serial), self.event)
    }

    pub fn kind(&self) -> RewardKind {
        self.metric.map_or(self.token.evidence.reward, MetricId::kind)
    }

    /// Whether its decision can take more like it, each under an event of its own.
    pub fn is_order(&self) -> bool {
        !self.is_sighting && self.kind() == RewardKind::Revenue
    }

    pub fn is_refund(&self) -> bool {
        self.is_order() && self.value < 0.0
    }

    /// The last time at which it can be received.
    pub fn deadline(&self) -> Time {
        if self.is_refund() { self.keep_until() } else { self.token.deadline }
    }

    /// Until when it must be remembered. An order is, for as long as a refund may come.
    pub fn keep_until(&self) -> Time {
        self.token.deadline + if self.is_order() { limits::REFUND_WINDOW } else { Duration::ZERO }
    }

    /// Whether it says only what silence would say.
    pub fn is_silence(&self) -> bool {
        !self.is_sighting && self.value == 0.0 && self.kind().silence_is_zero()
    }

    pub fn order(&self) -> Order {
        let Report { value, earlier, .. } = *self;
        Order { id: self.id(), deadline: self.token.deadline, value, earlier }
    }

    /// A sighting adds its decision. A reward adds itself and, if it is the first of a trial, how
    /// long it took.
    pub fn deltas(&self) -> impl Iterator<Item = Delta> + use<> {
        let (evidence, kind) = (self.token.evidence, self.kind());
        let is_first = self.earlier.is_none() && !self.is_refund() && !self.is_silence();
        let is_timed = is_first && self.token.cohort != Cohort::Pinned;
        let lag = CellKey::Lag(LagBin::of(self.received.since(self.token.issued)));
        let lag = self.metric.map_or(Some(lag), |metric| metric.key(lag)).filter(|_| is_timed);
        let Report { value, earlier, .. } = *self;
        let reward = (!self.is_sighting).then(|| {
            let keys = self.token.reward_keys(self.metric);
            keys.flat_map(move |key| reward_deltas(key, kind, value, earlier))
                .chain(lag.map(|lag| (lag, Tally::of_reward(0.0))))
                .map(move |(key, tally)| (Address { evidence, key }, tally))
        });
        let decision = self.is_sighting.then(|| self.token.addresses()).into_iter().flatten();
        reward.into_iter().flatten().chain(decision.map(|at| (at, Tally::of_decisions(1))))
    }

    fn to_wire(self) -> wire::Report {
        let Report { token, metric, value, event, received, earlier, is_sighting } = self;
        wire::Report {
            metric: metric_to_wire(metric),
            token: token.to_bytes(),
            value,
            event,
            received: received.0,
            earlier,
            is_sighting,
        }
    }

    fn from_wire(record: wire::Report) -> Result<Report, Invalid> {
        let wire::Report { value, event, earlier, is_sighting, .. } = record;
        check::sums([value, earlier.unwrap_or(0.0)])?;
        let received = check::time(record.received)?;
        let metric = metric_from_wire(record.metric);
        Ok(Report {
            token: token(&record.token)?,
            metric,
            value,
            event,
            received,
            earlier,
            is_sighting,
        })
    }
}

impl Claim {
    /// A claim that adds no trial.
    pub fn new(unit: UnitKey, token: DecisionToken, sticky_for: Duration, replaces: Time) -> Claim {
        let keep_until = token.deadline.max(token.issued + sticky_for);
        Claim { unit, token, keep_until, replaces, counts: false }
    }

    pub fn beats(&self, held: &DecisionToken) -> bool {
        held.issued <= self.replaces
    }

    pub fn deltas(&self) -> impl Iterator<Item = Delta> + use<> {
        let (counts, token) = (self.counts, self.token);
        let trial = (!token.counts_when_seen).then(|| token.addresses()).into_iter().flatten();
        let addresses = trial.chain(token.strata_addresses()).filter(move |_| counts);
        addresses.map(|address| (address, Tally::of_decisions(1)))
    }

    fn to_wire(self) -> wire::Claim {
        wire::Claim {
            unit: self.unit.0.into(),
            token: self.token.to_bytes(),
            keep_until: self.keep_until.0,
            replaces: self.replaces.0,
            counts: self.counts,
        }
    }

    fn from_wire(record: wire::Claim) -> Result<Claim, Invalid> {
        Ok(Claim {
            unit: unit(&record.unit)?,
            token: token(&record.token)?,
            keep_until: check::time(record.keep_until)?,
            replaces: check::time(record.replaces)?,
            counts: record.counts,
        })
    }
}

impl UnitReport {
    /// The places to look for its decision, in order.
    pub fn keys(&self) -> impl Iterator<Item = UnitKey> + use<> {
        [self.order, self.pinned, Some(self.unit)].into_iter().flatten()
    }

    pub(super) fn to_wire(self) -> wire::UnitReport {
        wire::UnitReport {
            unit: self.unit.0.into(),
            pinned: self.pinned.map(|key| key.0.into()),
            order: self.order.map(|key| key.0.into()),
            shown: self.shown.map(|token| token.to_bytes()),
            metric: metric_to_wire(self.metric),
            value: self.value,
            event: self.event,
            received: self.received.0,
            is_sighting: self.is_sighting,
        }
    }

    pub(super) fn from_wire(record: wire::UnitReport) -> Result<UnitReport, Invalid> {
        Ok(UnitReport {
            unit: unit(&record.unit)?,
            pinned: record.pinned.as_deref().map(unit).transpose()?,
            order: record.order.as_deref().map(unit).transpose()?,
            shown: record.shown.as_deref().map(token).transpose()?,
            metric: metric_from_wire(record.metric),
            value: record.value,
            event: record.event,
            received: check::time(record.received)?,
            is_sighting: record.is_sighting,
        })
    }
}

fn token(bytes: &[u8]) -> Result<DecisionToken, Invalid> {
    DecisionToken::from_bytes(bytes).ok_or_else(|| unreadable("a decision is malformed"))
}

fn unit(bytes: &[u8]) -> Result<UnitKey, Invalid> {
    check::array(bytes).map(UnitKey)
}
