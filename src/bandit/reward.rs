//! What a reward is, and what silence means.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Invalid, limits};
use crate::require;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardKind {
    /// 0 or 1; a decision never reported counts as 0
    #[default]
    Conversion,
    /// 0 or more; a decision never reported counts as 0
    Revenue,
    /// 0 or 1; a decision never reported is not a trial
    PassFail,
    /// Any finite number; a decision never reported is not a trial
    Score,
}

impl RewardKind {
    pub fn silence_is_zero(self) -> bool {
        matches!(self, Self::Conversion | Self::Revenue)
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Conversion | Self::PassFail)
    }
}

impl fmt::Display for RewardKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A value that its kind of reward allows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reward(f64);

impl Reward {
    pub fn new(kind: RewardKind, value: f64) -> Result<Reward, Invalid> {
        require!(value.is_finite(), "the reward is {value}; it must be a finite number");
        require!(
            !kind.is_binary() || value == 0.0 || value == 1.0,
            "the reward is {value:?}, but a {kind} reward is 0 or 1"
        );
        require!(
            kind != RewardKind::Revenue || value >= 0.0,
            "the reward is {value:?}, but a revenue reward is 0 or more"
        );
        require!(
            value.abs() <= limits::REWARD,
            "the reward is {value:e}; the limit on its size is {:e}",
            limits::REWARD
        );
        Ok(Reward(value))
    }

    /// As [`Reward::new`], but under `revenue` it may be a refund, which is below 0.
    pub fn or_refund(kind: RewardKind, value: f64) -> Result<Reward, Invalid> {
        if kind == RewardKind::Revenue && value.is_finite() && value < 0.0 {
            return Reward::new(kind, -value).map(|_| Reward(value));
        }
        Reward::new(kind, value)
    }

    /// A decision's orders less its refunds, once `value` has come. It is below 0 while a refund
    /// waits for its order. `orders.lua` adds in the same way.
    pub fn balance(earlier: Option<f64>, value: f64) -> f64 {
        let sum = earlier.unwrap_or(0.0) + value;
        // What rounding leaves of 0.1 + 0.2 - 0.3 is no order.
        if sum.abs() < 1e-9 * value.abs() { 0.0 } else { sum }
    }

    pub fn value(self) -> f64 {
        self.0
    }
}
