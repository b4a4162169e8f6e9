//! Sums that add in any order.

use std::iter::Sum;
use std::ops::{AddAssign, Neg};

use twofloat::TwoFloat;

use super::RewardKind;

/// Some decisions and what they earned. A negative tally takes back one that was added.
///
/// The sums carry 106 bits, so the variance of values near 1e9 that differ by 1 survives the
/// subtraction in [`Tally::spread`].
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    pub decisions: i64,
    /// Decisions with a stored report. Where silence is zero, a reported zero is not stored.
    pub rewards: i64,
    pub sum: TwoFloat,
    pub squares: TwoFloat,
}

impl Tally {
    pub fn of_decisions(decisions: u64) -> Tally {
        Tally { decisions: decisions as i64, ..Tally::default() }
    }

    /// The reward of one decision.
    pub fn of_reward(value: f64) -> Tally {
        let squares = TwoFloat::new_mul(value, value);
        Tally { decisions: 0, rewards: 1, sum: value.into(), squares }
    }

    /// `count` reported decisions with this mean, and this sum of squared deviations from it.
    pub fn of_values(count: u64, mean: f64, spread: f64) -> Tally {
        let sum = TwoFloat::new_mul(count as f64, mean);
        Tally { decisions: count as i64, rewards: count as i64, sum, squares: sum * mean + spread }
    }

    /// The sum of squared deviations from the mean of `count` values: those stored, and zeros.
    pub fn spread(&self, count: f64) -> f64 {
        if count > 0.0 { (self.squares - self.sum * self.sum / count).hi().max(0.0) } else { 0.0 }
    }

    /// The trials that it holds. A reward can be counted before its decision is.
    pub fn trials(&self, kind: RewardKind) -> i64 {
        if kind.silence_is_zero() { self.decisions.max(self.rewards) } else { self.rewards }
    }

    pub fn is_empty(&self) -> bool {
        self.decisions == 0 && self.rewards == 0 && self.sum.hi() == 0.0
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        self.decisions = self.decisions.saturating_add(other.decisions);
        self.rewards = self.rewards.saturating_add(other.rewards);
        self.sum += other.sum;
        self.squares += other.squares;
    }
}

impl<'a> Sum<&'a Tally> for Tally {
    fn sum<I: Iterator<Item = &'a Tally>>(tallies: I) -> Tally {
        let mut total = Tally::default();
        tallies.for_each(|tally| total += tally);
        total
    }
}

impl Neg for Tally {
    type Output = Tally;
    fn neg(self) -> Tally {
        Tally {
            decisions: self.decisions.saturating_neg(),
            rewards: self.rewards.saturating_neg(),
            sum: -self.sum,
            squares: -self.squares,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_values_that_differ_by_one_keep_their_variance() {
        let mut tally = Tally::default();
        for i in 0..100_000 {
            tally += &Tally::of_reward(1e9 + f64::from(i % 2));
        }
        assert!((tally.spread(1e5) / 1e5 - 0.25).abs() < 1e-9);
    }
}
