//! Where in the evidence a tally is added.

use std::time::Duration;

use prost::Message;

use super::check::{self, unreadable};
use super::wire::{self, address::Cell};
use super::{context, measures};
use crate::bandit::{
    ArmId, Bucket, CellKey, ExperimentId, Generation, Invalid, LagBin, Notice, RewardKind, Tally,
    Time,
};
use crate::require;

/// Names one body of evidence. During a rollout an experiment can have two kinds of reward at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EvidenceId {
    pub experiment: ExperimentId,
    pub generation: Generation,
    pub reward: RewardKind,
}

/// One cell of one body of evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub evidence: EvidenceId,
    pub key: CellKey,
}

/// A tally, and where it is added.
pub type Delta = (Address, Tally);

impl Address {
    /// The same address for all times in one bucket, so that their tallies can be summed.
    pub fn bucketed(mut self, now: Time) -> Address {
        if let Some(at) = self.key.time_mut() {
            *at = Bucket::of(*at, now).start;
        }
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_wire().encode_to_vec()
    }

    /// `None` for the address of a newer release: one with any field that this release lacks.
    pub fn from_bytes(bytes: &[u8]) -> Option<Address> {
        let record = wire::Address::decode(bytes).ok()?;
        (record.encoded_len() == bytes.len()).then(|| Address::from_wire(record).ok())?
    }

    pub(super) fn to_wire(self) -> wire::Address {
        let cell = match self.key {
            CellKey::Trial { arm, slot, at, magnitude } => Cell::Trial(wire::Trial {
                arm: arm.0,
                slot: slot.into(),
                at: at.0,
                magnitude: magnitude.0.into(),
            }),
            CellKey::Pinned { arm } => Cell::PinnedArm(arm.0),
            CellKey::Lag(bin) => Cell::LagBin(bin.0.into()),
            CellKey::Refund { arm, lag } => {
                Cell::Refund(wire::Refund { arm: arm.0, lag_bin: lag.0.into() })
            }
            CellKey::Notice(notice) => Cell::Notice(notice_to_wire(notice)),
            CellKey::Context(key) => context::key_to_wire(key),
            CellKey::Measure(key) => Cell::Measure(measures::key_to_wire(key)),
        };
        wire::Address {
            experiment: self.evidence.experiment.0,
            generation: self.evidence.generation.0,
            reward: reward_to_wire(self.evidence.reward),
            cell: Some(cell),
        }
    }

    pub(super) fn from_wire(record: wire::Address) -> Result<Address, Invalid> {
        let key = match record.cell.ok_or_else(|| unreadable("an address names no cell"))? {
            Cell::Trial(trial) => CellKey::Trial {
                arm: ArmId(trial.arm),
                slot: check::slot(trial.slot)?,
                at: check::time(trial.at)?,
                magnitude: check::magnitude(trial.magnitude)?,
            },
            Cell::PinnedArm(arm) => CellKey::Pinned { arm: ArmId(arm) },
            Cell::LagBin(bin) => CellKey::Lag(lag_from_wire(bin)?),
            Cell::Refund(it) => {
                CellKey::Refund { arm: ArmId(it.arm), lag: lag_from_wire(it.lag_bin)? }
            }
            Cell::Notice(notice) => CellKey::Notice(notice_from_wire(notice)?),
            Cell::Value(value) => CellKey::Context(context::value_from_wire(value)?),
            Cell::ValuePair(pair) => CellKey::Context(context::pair_from_wire(pair)?),
            Cell::Label(label) => CellKey::Context(context::label_from_wire(label)?),
            Cell::Measure(key) => CellKey::Measure(measures::key_from_wire(key)?),
        };
        let evidence = EvidenceId::from_wire(record.experiment, record.generation, record.reward)?;
        Ok(Address { evidence, key })
    }
}

impl EvidenceId {
    pub(super) fn from_wire(id: u64, generation: u64, reward: i32) -> Result<Self, Invalid> {
        let reward = match wire::RewardKind::try_from(reward).map_err(unreadable)? {
            wire::RewardKind::Conversion => RewardKind::Conversion,
            wire::RewardKind::Revenue => RewardKind::Revenue,
            wire::RewardKind::PassFail => RewardKind::PassFail,
            wire::RewardKind::Score => RewardKind::Score,
        };
        Ok(EvidenceId { experiment: ExperimentId(id), generation: Generation(generation), reward })
    }
}

pub(super) fn reward_to_wire(reward: RewardKind) -> i32 {
    i32::from(match reward {
        RewardKind::Conversion => wire::RewardKind::Conversion,
        RewardKind::Revenue => wire::RewardKind::Revenue,
        RewardKind::PassFail => wire::RewardKind::PassFail,
        RewardKind::Score => wire::RewardKind::Score,
    })
}

pub(super) fn notice_to_wire(notice: Notice) -> i32 {
    i32::from(match notice {
        Notice::LateReward => wire::Notice::LateReward,
        Notice::UnknownArm => wire::Notice::UnknownArm,
        Notice::Restricted => wire::Notice::Restricted,
        Notice::IgnoredLink => wire::Notice::IgnoredLink,
        Notice::UnknownAttribute => wire::Notice::UnknownAttribute,
        Notice::BadNumber => wire::Notice::BadNumber,
    })
}

pub(super) fn notice_from_wire(notice: i32) -> Result<Notice, Invalid> {
    Ok(match wire::Notice::try_from(notice).map_err(unreadable)? {
        wire::Notice::LateReward => Notice::LateReward,
        wire::Notice::UnknownArm => Notice::UnknownArm,
        wire::Notice::Restricted => Notice::Restricted,
        wire::Notice::IgnoredLink => Notice::IgnoredLink,
        wire::Notice::UnknownAttribute => Notice::UnknownAttribute,
        wire::Notice::BadNumber => Notice::BadNumber,
    })
}

pub(super) fn lag_from_wire(bin: u32) -> Result<LagBin, Invalid> {
    require!(bin <= LagBin::of(Duration::MAX).0.into(), "there is no lag bin {bin}");
    Ok(LagBin(bin as u8))
}
