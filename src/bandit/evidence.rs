//! What an experiment knows: sums per arm, slot and time bucket that add in any order.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{ArmId, Bucket, Carried, LagBin, RewardKind, Tally, Time};

/// Where in the evidence a [`Tally`] is added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// Decisions made at `at`, and their rewards whenever those came. The first slot is 0.
    Trial { arm: ArmId, slot: u8, at: Time },
    /// Decisions forced by a pin. They are in the totals but are no trials.
    Pinned { arm: ArmId },
    /// How long the tally's `rewards` took.
    Lag(LagBin),
    /// Something worth telling an operator happened `decisions` times.
    Notice(Notice),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Notice {
    /// A reward came after its window.
    LateReward,
    /// `eligible_arms` named an arm that the experiment lacks.
    UnknownArm,
    /// `eligible_arms` kept a decision from some arm, so the arms had different audiences.
    Restricted,
}

/// How often a [`Notice`] was given, and when last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Notices {
    pub count: u64,
    pub last: Time,
}

/// One arm's trials in one slot and bucket.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell {
    pub start: Time,
    pub slot: u8,
    pub tally: Tally,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ArmEvidence {
    /// Sorted by start, then slot. Several may lie in one bucket until the next [`Evidence::age`].
    pub cells: Vec<Cell>,
    pub pinned: Tally,
    /// When it was last added to.
    pub last_active: Time,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Evidence {
    pub arms: BTreeMap<ArmId, ArmEvidence>,
    /// Rewards by how long they took, over all arms.
    pub lags: BTreeMap<LagBin, u64>,
    pub notices: BTreeMap<Notice, Notices>,
    /// Unlike the rest, this depends on when the buckets merged, and does not add.
    pub carried: Carried,
}

impl Evidence {
    pub fn add(&mut self, key: Key, tally: &Tally, now: Time) {
        match key {
            Key::Trial { arm, slot, at } => {
                *self.active_arm(arm, now).cell(at, slot, now) += tally;
            }
            Key::Pinned { arm } => self.active_arm(arm, now).pinned += tally,
            Key::Lag(bin) => {
                let count = self.lags.entry(bin).or_default();
                *count = count.saturating_add(tally.rewards);
            }
            Key::Notice(notice) => {
                let notices = self.notices.entry(notice).or_default();
                *notices =
                    Notices { count: notices.count.saturating_add(tally.decisions), last: now };
            }
        }
    }

    /// Takes back an earlier [`Evidence::add`]. A pod does so once the fleet's totals hold it.
    pub fn subtract(&mut self, key: Key, tally: &Tally, now: Time) {
        match key {
            Key::Trial { arm, slot, at } => {
                if let Some(arm) = self.arms.get_mut(&arm) {
                    arm.take_back(at, slot, tally, now);
                }
            }
            Key::Pinned { arm } => {
                if let Some(arm) = self.arms.get_mut(&arm) {
                    arm.pinned -= tally;
                }
            }
            Key::Lag(bin) => {
                self.lags.entry(bin).and_modify(|n| *n = n.saturating_sub(tally.rewards));
            }
            Key::Notice(notice) => {
                let notices = self.notices.entry(notice);
                notices.and_modify(|n| n.count = n.count.saturating_sub(tally.decisions));
            }
        }
    }

    /// Merges the buckets that are old enough. Afterwards each arm has one cell per bucket and slot.
    pub fn age(&mut self, kind: RewardKind, now: Time) {
        self.carried.note_merges(&self.arms, kind, now);
        for arm in self.arms.values_mut() {
            arm.age(now);
        }
    }

    /// Frees all that is known about the arms that `keep` turns down.
    pub fn retain_arms(&mut self, keep: impl Fn(ArmId, &ArmEvidence) -> bool) {
        self.arms.retain(|id, arm| keep(*id, arm));
        self.carried
            .pairs
            .retain(|(a, b), _| self.arms.contains_key(a) && self.arms.contains_key(b));
    }

    pub fn notices(&self, notice: Notice) -> Notices {
        self.notices.get(&notice).copied().unwrap_or_default()
    }

    fn active_arm(&mut self, arm: ArmId, now: Time) -> &mut ArmEvidence {
        let arm = self.arms.entry(arm).or_default();
        arm.last_active = arm.last_active.max(now);
        arm
    }
}

impl ArmEvidence {
    /// All its live traffic, pinned or not.
    pub fn total(&self) -> Tally {
        self.cells.iter().map(|cell| &cell.tally).chain([&self.pinned]).sum()
    }

    /// The cells that start within `span`.
    pub fn cells_in(&self, span: &Range<Time>) -> &[Cell] {
        let before = |time| self.cells.partition_point(|cell| cell.start < time);
        self.cells.get(before(span.start)..before(span.end)).unwrap_or_default()
    }

    /// The last cell of a slot that starts from `earliest` to `at`.
    fn holder(&self, earliest: Time, at: Time, slot: u8) -> Option<usize> {
        let end = match self.cells.last() {
            Some(last) if last.start <= at => self.cells.len(),
            _ => self.cells.partition_point(|cell| cell.start <= at),
        };
        let mut candidates = (0..end).rev().take_while(|&i| self.cells[i].start >= earliest);
        candidates.find(|&i| self.cells[i].slot == slot)
    }

    /// A reward joins its decision, even in a cell that is due to merge.
    fn cell(&mut self, at: Time, slot: u8, now: Time) -> &mut Tally {
        let start = Bucket::of(at, now).start;
        let index = self.holder(start, at, slot).unwrap_or_else(|| {
            let index = self.cells.partition_point(|cell| (cell.start, cell.slot) < (start, slot));
            self.cells.insert(index, Cell { start, slot, tally: Tally::default() });
            index
        });
        &mut self.cells[index].tally
    }

    /// Cells merge later than the tally's time was rounded, so it may lie in several of its bucket.
    fn take_back(&mut self, at: Time, slot: u8, tally: &Tally, now: Time) {
        let bucket = Bucket::of(at, now);
        let [first, after, end] = [bucket.start, Time(at.0 + 1), bucket.end]
            .map(|time| self.cells.partition_point(|cell| cell.start < time));
        let mut rest = *tally;
        for index in (first..after).rev().chain(after..end).chain((0..first).rev()) {
            let cell = &mut self.cells[index];
            if cell.slot == slot {
                let has_earned = cell.tally.rewards > 0 || cell.tally.sum.hi() != 0.0;
                let mut part = if has_earned { rest } else { Tally::default() };
                part.decisions = rest.decisions.min(cell.tally.decisions);
                part.rewards = rest.rewards.min(cell.tally.rewards);
                cell.tally -= &part;
                rest -= &part;
            }
            if rest.is_empty() {
                break;
            }
        }
        self.cells.retain(|cell| !cell.tally.is_empty());
    }

    fn age(&mut self, now: Time) {
        for cell in &mut self.cells {
            cell.start = Bucket::of(cell.start, now).start;
        }
        self.cells.sort_by_key(|cell| (cell.start, cell.slot));
        self.cells.dedup_by(|cell, kept| {
            let same = (cell.start, cell.slot) == (kept.start, kept.slot);
            if same {
                kept.tally += &cell.tally;
            }
            same
        });
    }
}
