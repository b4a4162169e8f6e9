//! What traffic leaves behind: decision counts, reports, and units' decisions.

use std::time::Duration;

use super::address::{Address, Delta};
use super::check::{self, each};
use super::measures::{metric_from_wire, metric_to_wire};
use super::token::{DecisionId, DecisionToken, UnitKey};
use super::unit::Claim;
use super::unit_report::{token, unit};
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
    /// For a unit: the key under which the map says that this event went to this decision.
    pub credit: Option<UnitKey>,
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
            claims: self.claims.iter().map(Claim::to_wire).collect(),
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
    pub fn new(token: DecisionToken, value: f64, event: u64, received: Time) -> Report {
        Report {
            token,
            metric: None,
            value,
            event,
            received,
            earlier: None,
            is_sighting: false,
            credit: None,
        }
    }

    pub fn sighting(token: DecisionToken, received: Time) -> Report {
        Report { is_sighting: true, ..Report::new(token, 0.0, 0, received) }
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
            let keys = self.token.reward_keys(self.metric).chain(self.refund_key());
            keys.flat_map(move |key| reward_deltas(key, kind, value, earlier))
                .chain(lag.map(|lag| (lag, Tally::of_reward(0.0))))
                .map(move |(key, tally)| (Address { evidence, key }, tally))
        });
        let decision = self.is_sighting.then(|| self.token.addresses()).into_iter().flatten();
        reward.into_iter().flatten().chain(decision.map(|at| (at, Tally::of_decisions(1))))
    }

    /// For Valkey, which alone knows all of a decision's orders: what this would add as the first.
    /// Of a further order or a refund, only the addresses are used.
    pub fn first_deltas(&self) -> impl Iterator<Item = Delta> + use<> {
        let value = if self.is_refund() { -self.value } else { self.value };
        let refund = self.refund_key().map(|key| Address { evidence: self.token.evidence, key });
        let first = Report { value, earlier: None, ..*self };
        first.deltas().chain(refund.map(|address| (address, Tally::default())))
    }

    fn refund_key(&self) -> Option<CellKey> {
        let (token, lag) = (&self.token, LagBin::of(self.received.since(self.token.issued)));
        let is_of_trial = self.metric.is_none() && token.cohort != Cohort::Pinned;
        (self.is_refund() && is_of_trial).then_some(CellKey::Refund { arm: token.arm, lag })
    }

    fn to_wire(self) -> wire::Report {
        let Report { token, metric, value, event, received, earlier, is_sighting, credit } = self;
        wire::Report {
            metric: metric_to_wire(metric),
            token: token.to_bytes(),
            value,
            event,
            received: received.0,
            earlier,
            is_sighting,
            owner: token.owner.map(|key| key.0.into()),
            credit: credit.map(|key| key.0.into()),
        }
    }

    fn from_wire(record: wire::Report) -> Result<Report, Invalid> {
        let wire::Report { value, event, earlier, is_sighting, .. } = record;
        check::sums([value, earlier.unwrap_or(0.0)])?;
        let received = check::time(record.received)?;
        let metric = metric_from_wire(record.metric);
        let [owner, credit] =
            [record.owner, record.credit].map(|it| it.as_deref().map(unit).transpose());
        let token = DecisionToken { owner: owner?, ..token(&record.token)? };
        Ok(Report { token, metric, value, event, received, earlier, is_sighting, credit: credit? })
    }
}
