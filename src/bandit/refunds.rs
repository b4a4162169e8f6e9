//! What refunds have taken back, and how long after their decisions they came.

use std::collections::BTreeMap;

use super::{ArmId, LagBin, Reward, Tally};

/// The cells hold net revenue already. These sums only tell how much more is to go.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Refunds {
    /// `decisions` counts the refunds, `rewards` those that left nothing, and `sum` what they took.
    pub arms: BTreeMap<ArmId, Tally>,
    pub lags: BTreeMap<LagBin, u64>,
}

impl Refunds {
    /// What a refund of `value`, which is below 0, adds. One that comes early takes nothing back.
    pub fn tally(value: f64, earlier: Option<f64>) -> Option<Tally> {
        let before = earlier.filter(|balance| *balance > 0.0 && value < 0.0)?;
        let after = Reward::balance(earlier, value).max(0.0);
        Some(Tally {
            decisions: 1,
            rewards: (after == 0.0).into(),
            ..Tally::of_reward(before - after)
        })
    }

    pub(super) fn add(&mut self, arm: ArmId, lag: LagBin, tally: &Tally) {
        *self.arms.entry(arm).or_default() += tally;
        let count = self.lags.entry(lag).or_default();
        *count = count.saturating_add_signed(tally.decisions);
    }
}
