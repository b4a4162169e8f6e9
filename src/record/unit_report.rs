//! A report whose decision is yet to be looked up.

use super::check::{self, unreadable};
use super::measures::{metric_from_wire, metric_to_wire};
use super::token::{DecisionToken, KeyKind, UnitKey};
use super::wire;
use crate::bandit::{Invalid, MetricId, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UnitReport {
    pub unit: UnitKey,
    /// While a pin is on: the key of the unit's pinned decision.
    pub pinned: Option<UnitKey>,
    /// A credit that does not follow from `event_id`: that of a provisional id, or the one that
    /// format 1 made for an event.
    pub order: Option<UnitKey>,
    /// For a report by id: the decision that the unit was shown.
    pub shown: Option<DecisionToken>,
    /// For a provisional id: the period that it was made in.
    pub period: u32,
    pub metric: Option<MetricId>,
    pub value: f64,
    /// As in [`Report`](super::Report).
    pub event: u64,
    /// A hash of the `event_id`, whatever the report's kind.
    pub event_id: Option<u64>,
    pub received: Time,
    pub is_sighting: bool,
}

impl UnitReport {
    /// Only under `revenue` does a report have an event.
    pub fn is_refund(&self) -> bool {
        self.event != 0 && self.value < 0.0
    }

    /// Whether its id came with a login. The unit may then have a decision under its previous id.
    pub fn awaits_link(&self) -> bool {
        self.shown.is_some_and(|token| token.awaits_link)
    }

    /// For when that login can no longer arrive.
    pub fn stop_awaiting_link(&mut self) {
        self.shown.iter_mut().for_each(|token| token.awaits_link = false);
    }

    /// Where `unit` has the credit for this event, and for its counterpart: a refund's order, an
    /// order's early refund, or the reward that a metric's event has the id of.
    pub fn credit_keys(&self, unit: UnitKey) -> [Option<UnitKey>; 2] {
        let key = |kind, metric| {
            self.event_id.map(|event| unit.derive(kind, event ^ u64::from(metric_to_wire(metric))))
        };
        let [order, refund] = [KeyKind::Event, KeyKind::Refund].map(|kind| key(kind, self.metric));
        match self.metric {
            _ if self.is_refund() => [refund, order],
            Some(_) => [order, key(KeyKind::Event, None)],
            None => [order, refund.filter(|_| self.event != 0)],
        }
    }

    pub(super) fn to_wire(self) -> wire::UnitReport {
        wire::UnitReport {
            unit: self.unit.0.into(),
            pinned: self.pinned.map(|key| key.0.into()),
            order: self.order.map(|key| key.0.into()),
            shown: self.shown.map(|token| token.to_bytes()),
            period: self.period,
            metric: metric_to_wire(self.metric),
            value: self.value,
            event: self.event,
            event_id: self.event_id,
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
            period: record.period,
            metric: metric_from_wire(record.metric),
            value: record.value,
            event: record.event,
            event_id: record.event_id,
            received: check::time(record.received)?,
            is_sighting: record.is_sighting,
        })
    }
}

pub(super) fn token(bytes: &[u8]) -> Result<DecisionToken, Invalid> {
    DecisionToken::from_bytes(bytes).ok_or_else(|| unreadable("a decision is malformed"))
}

pub(super) fn unit(bytes: &[u8]) -> Result<UnitKey, Invalid> {
    check::array(bytes).map(UnitKey)
}
