//! What an arm earned before its experiment began.

use super::settings::check_number;
use super::{Invalid, RewardKind, Tally, limits};
use crate::require;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum History {
    Rate {
        trials: u64,
        successes: u64,
    },
    /// The mean and the sample variance of all trials, zeros included.
    Values {
        trials: u64,
        mean: f64,
        variance: f64,
    },
}

impl History {
    /// The tally that live traffic with these results would have left.
    pub fn tally(self, reward: RewardKind) -> Result<Tally, Invalid> {
        let (History::Rate { trials, .. } | History::Values { trials, .. }) = self;
        let most = limits::PAST_TRIALS;
        require!(trials <= most, "there are {trials} trials; the limit is {most:e}");
        match self {
            History::Rate { successes, .. } => {
                require!(reward.is_binary(), "{reward} rewards need a mean and a variance");
                require!(successes <= trials, "there are {successes} successes in {trials} trials");
                let rewards = if reward.silence_is_zero() { successes } else { trials };
                let (decisions, rewards) = (trials as i64, rewards as i64);
                Ok(Tally { decisions, rewards, ..Tally::of_values(successes, 1.0, 0.0) })
            }
            History::Values { mean, variance, .. } => {
                require!(!reward.is_binary(), "{reward} rewards need successes, not a mean");
                let least = if reward == RewardKind::Revenue { 0.0 } else { -limits::REWARD };
                check_number("the mean", mean, least, limits::REWARD)?;
                check_number("the variance", variance, 0.0, limits::REWARD.powi(2))?;
                Ok(Tally::of_values(trials, mean, variance * trials.saturating_sub(1) as f64))
            }
        }
    }
}
