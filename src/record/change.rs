//! The steps by which a pod's state moves.
//!
//! The write-ahead log, a checkpoint, an edit and a fleet's base snapshot are each a list of these.
//! A checkpoint is the list that builds the state from nothing.

use std::num::NonZeroU32;
use std::sync::Arc;

use prost::Message;
use roaring::RoaringBitmap;

use super::address::{EvidenceId, reward_to_wire};
use super::check::{self, each, unreadable};
use super::event::{Batch, Events};
use super::evidence::{self, tally_from_wire, tally_to_wire};
use super::experiment::{arm_from_wire, arm_to_wire};
use super::fleet::{Membership, Override, Position};
use super::history::HistoryEntry;
use super::revision::Patch;
use super::secrets::Keyring;
use super::sums::read_deltas;
use super::unit_report::UnitReport;
use super::wire::{self, record::Kind};
use crate::bandit::{Arm, ArmId, Evidence, ExperimentId, Invalid, MetricId, Tally, Time};

/// With the longest payloads, these make a record of 1 MiB.
const ARMS_PER_RECORD: usize = 250;

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// The changes that follow were made at this time.
    Time(Time),
    /// Adds this pod's own traffic to the evidence and, in a fleet, to the outbox.
    Events(Events),
    Revise(Box<Patch>),
    /// Adds to the history of changes.
    History(Arc<HistoryEntry>),
    /// Replaces one body of evidence.
    Evidence(EvidenceId, Box<Evidence>),
    /// Adds the fleet's traffic to the evidence. Each address is in its stored form.
    Deltas(Vec<(Vec<u8>, Tally)>),
    /// Likewise, in the compact form that an entry of the log has them in.
    Sums(Vec<u8>),
    /// It is an edit, so that every pod of a fleet frees the same.
    Free(Lapsed),
    /// Frees what else has expired.
    CollectGarbage,
    Keyring(Keyring),
    /// Restores a part of the dedup set.
    DedupChunk(DedupChunk),
    DedupWatermark(Time),
    Membership(Membership),
    /// Moves on in the fleet's log, and adds to the acknowledgements.
    Position(Position),
    /// Puts the oldest unsent events into the next batch.
    Seal,
    /// Restores a part of the outbox. The evidence has these events already.
    Batch(Arc<Batch>),
    /// Puts reports at the back of the queue for a look-up.
    Defer(Vec<UnitReport>),
    /// Takes so many reports from the front of that queue.
    Undefer(usize),
    /// Replaces the local overrides.
    Overrides(Vec<Override>),
    /// A record from a newer release. This one hands it on unread.
    Newer(Vec<u8>),
}

/// Removed arms and metrics that no report can name any more. Only the arms' totals are to stay.
#[derive(Debug, Clone, PartialEq)]
pub struct Lapsed {
    pub evidence: EvidenceId,
    pub arms: Vec<ArmId>,
    pub metrics: Vec<MetricId>,
}

/// Which decisions have been reported, out of a run of one issuer's serial numbers.
#[derive(Debug, Clone, PartialEq)]
pub struct DedupChunk {
    pub experiment: ExperimentId,
    pub issuer: u64,
    /// Which run.
    pub index: u64,
    /// The latest deadline among those decisions.
    pub deadline: Time,
    pub reported: RoaringBitmap,
}

impl Change {
    /// The records that store this change. Only a revision takes more than one.
    pub fn records(&self) -> impl Iterator<Item = Vec<u8>> {
        (0..).map_while(|index| self.record(index))
    }

    pub fn into_records(self) -> impl Iterator<Item = Vec<u8>> {
        (0..).map_while(move |index| self.record(index))
    }

    fn record(&self, index: usize) -> Option<Vec<u8>> {
        let arms = if let Change::Revise(patch) = self { &patch.arms[..] } else { &[] };
        let mut pieces = arms.chunks(ARMS_PER_RECORD);
        let is_last = index == pieces.len();
        match pieces.nth(index) {
            Some(arms) => Some(encode(Kind::Arms(wire::Arms {
                arms: arms.iter().map(arm_to_wire).collect(),
            }))),
            None => is_last.then(|| self.last_record()),
        }
    }

    fn last_record(&self) -> Vec<u8> {
        encode(match self {
            Change::Time(time) => Kind::Time(time.0),
            Change::Events(events) => Kind::Events(events.to_wire()),
            Change::Revise(patch) => Kind::Revision(patch.record.clone()),
            Change::Evidence(id, evidence) => Kind::Evidence(wire::StoredEvidence {
                experiment: id.experiment.0,
                generation: id.generation.0,
                reward: reward_to_wire(id.reward),
                evidence: Some(evidence::to_wire(evidence, |_| None)),
            }),
            Change::Deltas(deltas) => {
                let delta = |(address, tally): &(Vec<u8>, Tally)| wire::Delta {
                    address: address.clone(),
                    tally: Some(tally_to_wire(tally)),
                };
                Kind::Deltas(wire::Deltas { deltas: deltas.iter().map(delta).collect() })
            }
            Change::History(entry) => Kind::HistoryEntry(entry.to_wire()),
            Change::Sums(sums) => Kind::Sums(sums.clone()),
            Change::Free(Lapsed { evidence: id, arms, metrics }) => Kind::Free(wire::Lapsed {
                experiment: id.experiment.0,
                generation: id.generation.0,
                reward: reward_to_wire(id.reward),
                arms: arms.iter().map(|arm| arm.0).collect(),
                metrics: metrics.iter().map(|metric| metric.0.get()).collect(),
            }),
            Change::CollectGarbage => Kind::CollectGarbage(wire::Empty {}),
            Change::Keyring(keyring) => Kind::Keyring(keyring.to_wire()),
            Change::DedupChunk(chunk) => Kind::DedupChunk(chunk.to_wire()),
            Change::DedupWatermark(time) => Kind::DedupWatermark(time.0),
            Change::Membership(membership) => Kind::Membership(membership.to_wire()),
            Change::Position(position) => Kind::Position(position.to_wire()),
            Change::Seal => Kind::Seal(wire::Empty {}),
            Change::Batch(batch) => Kind::Batch(wire::Batch {
                number: batch.number,
                events: Some(batch.events.to_wire()),
            }),
            Change::Defer(reports) => Kind::Defer(wire::UnitReports {
                reports: reports.iter().copied().map(UnitReport::to_wire).collect(),
            }),
            Change::Undefer(count) => Kind::Undefer(*count as u64),
            Change::Overrides(overrides) => Kind::Overrides(wire::Overrides {
                overrides: overrides.iter().map(Override::to_wire).collect(),
            }),
            Change::Newer(record) => return record.clone(),
        })
    }
}

/// Reads changes back from their records.
pub fn changes(
    records: impl Iterator<Item = anyhow::Result<Vec<u8>>>,
) -> impl Iterator<Item = anyhow::Result<Change>> {
    let mut arms = Vec::new();
    records.filter_map(move |record| record.and_then(|it| Ok(decode(it, &mut arms)?)).transpose())
}

fn encode(kind: Kind) -> Vec<u8> {
    wire::Record { kind: Some(kind) }.encode_to_vec()
}

/// `arms` collects the arms of the next revision. `None` for a record that only adds to them.
fn decode(record: Vec<u8>, arms: &mut Vec<Arm>) -> Result<Option<Change>, Invalid> {
    let Some(kind) = wire::Record::decode(&record[..]).map_err(unreadable)?.kind else {
        return Ok(Some(Change::Newer(record)));
    };
    Ok(Some(match kind {
        Kind::Time(time) => Change::Time(check::time(time)?),
        Kind::Events(events) => Change::Events(Events::from_wire(events)?),
        Kind::Arms(more) => {
            arms.extend(more.arms.into_iter().map(arm_from_wire));
            return Ok(None);
        }
        Kind::Revision(record) => {
            Change::Revise(Box::new(Patch { record, arms: std::mem::take(arms) }))
        }
        Kind::Evidence(stored) => Change::Evidence(
            EvidenceId::from_wire(stored.experiment, stored.generation, stored.reward)?,
            evidence::from_wire(stored.evidence.unwrap_or_default())?.into(),
        ),
        Kind::Deltas(list) => Change::Deltas(each(list.deltas, |delta| {
            Ok((delta.address, tally_from_wire(delta.tally.unwrap_or_default())?))
        })?),
        Kind::HistoryEntry(entry) => Change::History(HistoryEntry::from_wire(entry)?.into()),
        Kind::Sums(sums) => {
            read_deltas(&sums, |_, _| {}).map_err(unreadable)?;
            Change::Sums(sums)
        }
        Kind::Free(it) => Change::Free(Lapsed {
            evidence: EvidenceId::from_wire(it.experiment, it.generation, it.reward)?,
            arms: it.arms.into_iter().map(ArmId).collect(),
            metrics: it.metrics.into_iter().filter_map(NonZeroU32::new).map(MetricId).collect(),
        }),
        Kind::CollectGarbage(_) => Change::CollectGarbage,
        Kind::Keyring(keyring) => Change::Keyring(Keyring::from_wire(keyring)?),
        Kind::DedupChunk(chunk) => Change::DedupChunk(DedupChunk::from_wire(chunk)?),
        Kind::DedupWatermark(time) => Change::DedupWatermark(check::time(time)?),
        Kind::Membership(membership) => Change::Membership(Membership::from_wire(membership)),
        Kind::Position(position) => Change::Position(Position::from_wire(position)),
        Kind::Seal(_) => Change::Seal,
        Kind::Batch(batch) => Change::Batch(Arc::new(Batch {
            number: batch.number,
            events: Events::from_wire(batch.events.unwrap_or_default())?,
        })),
        Kind::Defer(list) => Change::Defer(each(list.reports, UnitReport::from_wire)?),
        Kind::Undefer(count) => Change::Undefer(count as usize),
        Kind::Overrides(list) => {
            Change::Overrides(list.overrides.into_iter().map(Override::from_wire).collect())
        }
    }))
}

impl DedupChunk {
    fn to_wire(&self) -> wire::DedupChunk {
        let mut reported = Vec::with_capacity(self.reported.serialized_size());
        self.reported.serialize_into(&mut reported).expect("a Vec takes any write");
        let DedupChunk { experiment, issuer, index, deadline, .. } = *self;
        wire::DedupChunk { experiment: experiment.0, issuer, index, deadline: deadline.0, reported }
    }

    fn from_wire(record: wire::DedupChunk) -> Result<DedupChunk, Invalid> {
        Ok(DedupChunk {
            experiment: ExperimentId(record.experiment),
            issuer: record.issuer,
            index: record.index,
            deadline: check::time(record.deadline)?,
            reported: RoaringBitmap::deserialize_from(&record.reported[..]).map_err(unreadable)?,
        })
    }
}
