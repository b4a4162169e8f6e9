//! What an experiment knows: sums per arm, slot, time bucket and magnitude that add in any order.

use std::collections::BTreeMap;

use super::context::{ContextEvidence, ContextKey};
use super::{
    ArmEvidence, ArmId, Cell, LagBin, Magnitude, MeasureKey, Measures, MergeCorrection, Refunds,
    Reward, RewardKind, Tally, Time,
};

/// Where in the evidence a [`Tally`] is added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CellKey {
    /// Decisions made at `at`, and their rewards whenever those came. The first slot is 0.
    Trial { arm: ArmId, slot: u8, at: Time, magnitude: Magnitude },
    /// Decisions forced by a pin. They are in the totals but are no trials.
    Pinned { arm: ArmId },
    /// How long the tally's `rewards` took.
    Lag(LagBin),
    /// What refunds took back from an arm, so long after their decisions.
    Refund { arm: ArmId, lag: LagBin },
    /// Something worth telling an operator happened `decisions` times.
    Notice(Notice),
    /// Of the holdout, a metric or a guardrail.
    Measure(MeasureKey),
    /// Trials that are also counted under [`CellKey::Trial`], by their context.
    Context(ContextKey),
}

impl CellKey {
    /// Where decisions made at `at` are counted.
    pub fn decisions(arm: ArmId, slot: u8, at: Time) -> CellKey {
        CellKey::Trial { arm, slot, at, magnitude: Magnitude::NONE }
    }

    /// When the decisions that it counts were made, if it goes by that.
    pub fn time_mut(&mut self) -> Option<&mut Time> {
        match self {
            CellKey::Trial { at, .. } | CellKey::Context(ContextKey::Value { at, .. }) => Some(at),
            CellKey::Measure(key) => key.time_mut(),
            _ => None,
        }
    }

    /// Whether it counts how long rewards took, and not what they were.
    pub fn is_lag(&self) -> bool {
        matches!(self, CellKey::Lag(_) | CellKey::Measure(MeasureKey::Lag { .. }))
    }

    fn with_magnitude(mut self, of_reward: Magnitude) -> CellKey {
        if let CellKey::Trial { magnitude, .. }
        | CellKey::Measure(MeasureKey::Trial { magnitude, .. }) = &mut self
        {
            *magnitude = of_reward;
        }
        self
    }
}

/// What a reward of `value` adds to the evidence, for a decision that is counted at `key`.
///
/// A decision has one value. If it had an `earlier` balance, that is replaced by the new one. Revenue
/// counts only while its balance is above 0.
pub fn reward_deltas(
    key: CellKey,
    kind: RewardKind,
    value: f64,
    earlier: Option<f64>,
) -> impl Iterator<Item = (CellKey, Tally)> {
    let is_reward = !matches!(key, CellKey::Refund { .. });
    let refund = Refunds::tally(value, earlier).filter(|_| !is_reward).map(|tally| (key, tally));
    let counts = |value: &f64| is_reward && (kind != RewardKind::Revenue || *value > 0.0);
    let delta = |value| (key.with_magnitude(Magnitude::of(kind, value)), Tally::of_reward(value));
    let replaced = earlier.filter(counts).map(delta).map(|(key, tally)| (key, -tally));
    replaced
        .into_iter()
        .chain(Some(Reward::balance(earlier, value)).filter(counts).map(delta))
        .chain(refund)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Notice {
    /// A reward came after its window.
    LateReward,
    /// `eligible_arms` named an arm that the experiment lacks.
    UnknownArm,
    /// `eligible_arms` kept a decision from some arm, so the arms had different audiences.
    Restricted,
    /// A `previous_unit_id` could not be linked to its `unit_id`.
    IgnoredLink,
    /// A call had an attribute that the experiment does not declare.
    UnknownAttribute,
    /// An attribute that is declared a number was not one.
    BadNumber,
}

/// How often a [`Notice`] was given, and when last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Notices {
    pub count: u64,
    pub last: Time,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Evidence {
    pub arms: BTreeMap<ArmId, ArmEvidence>,
    /// The totals of the arms that have been freed, so that the experiment's own never fall.
    pub freed: Tally,
    /// Rewards by how long they took, over all arms.
    pub lags: BTreeMap<LagBin, u64>,
    pub refunds: Refunds,
    pub notices: BTreeMap<Notice, Notices>,
    pub context: ContextEvidence,
    pub measures: Measures,
    /// Unlike the rest, this depends on when the buckets merged, and does not add.
    pub merge_correction: MergeCorrection,
}

impl Evidence {
    pub fn add(&mut self, key: CellKey, tally: &Tally, now: Time) {
        match key {
            CellKey::Trial { arm, slot, at, magnitude } => {
                let arm = self.active_arm(arm, now);
                let start = arm.start_for(at, slot, now);
                arm.add(Cell { start, slot, magnitude, tally: *tally });
            }
            CellKey::Pinned { arm } => self.active_arm(arm, now).pinned += tally,
            CellKey::Measure(key) => self.measures.add(key, tally, now),
            CellKey::Lag(bin) => {
                let count = self.lags.entry(bin).or_default();
                *count = count.saturating_add_signed(tally.rewards);
            }
            CellKey::Refund { arm, lag } => self.refunds.add(arm, lag, tally),
            CellKey::Notice(notice) => {
                let notices = self.notices.entry(notice).or_default();
                notices.count = notices.count.saturating_add_signed(tally.decisions);
                if tally.decisions > 0 {
                    notices.last = now;
                }
            }
            CellKey::Context(key) => self.context.add(key, tally, now),
        }
    }

    /// Merges the buckets that are old enough. Afterwards no two cells of an arm have one key.
    pub fn age(&mut self, kind: RewardKind, now: Time) {
        self.measures.age(now);
        self.merge_correction.note_merges(&self.arms, kind, now);
        for arm in self.arms.values_mut() {
            arm.age(now);
            arm.mend_bins();
        }
        self.context.age(now);
    }

    /// Leaves no sum below zero. A refund can come for an arm that has been freed.
    pub fn settle_refunds(&mut self, kind: RewardKind) {
        self.arms.values_mut().for_each(ArmEvidence::mend_bins);
        let is_overdrawn = |total: Tally| total.rewards < 0 || total.sum.hi() < -1e-6;
        self.retain_arms(|_, arm| kind != RewardKind::Revenue || !is_overdrawn(arm.total()));
    }

    /// Frees the arms that `keep` turns down. Only their totals stay.
    pub fn retain_arms(&mut self, keep: impl Fn(ArmId, &ArmEvidence) -> bool) {
        let mut freed = Vec::new();
        for (id, arm) in self.arms.extract_if(.., |id, arm| !keep(*id, arm)) {
            freed.push(id);
            self.refunds.arms.remove(&id);
            self.freed += &arm.total();
        }
        self.context.retain_arms(|arm| self.arms.contains_key(&arm));
        self.measures.free_arms(&freed, self.arms.keys().copied());
        self.merge_correction
            .pairs
            .retain(|(a, b), _| self.arms.contains_key(a) && self.arms.contains_key(b));
    }

    /// All live traffic, pinned or not.
    pub fn total(&self) -> Tally {
        let mut total = self.freed;
        self.arms.values().for_each(|arm| total += &arm.total());
        total
    }

    /// The start of the oldest cell.
    pub fn first_trial(&self) -> Option<Time> {
        self.arms.values().filter_map(|arm| Some(arm.cells.first()?.start)).min()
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
