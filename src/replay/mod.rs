//! What each arm and each policy would have earned on the traffic of a past randomised test.
//!
//! A [`Recorder`] takes the rows and keeps them in a temporary file, so that memory does not grow
//! with their number. [`replay`] reads that file twice: once for the `arms`, once for the `policies`.

mod arms;
mod mean;
mod policies;
mod record;
mod shares;
mod sorter;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use mean::Figure;
pub use record::{Recorder, Row};
pub use sorter::Sorter;

use crate::bandit::{Options, Policy, RewardKind};

/// What to replay, besides every arm.
pub struct Plan {
    pub policies: Vec<Policy>,
    /// The policies' settings. Without a kind of reward, the rows have to show it.
    pub options: Options,
    pub seed: u64,
}

/// Every mean is the reward of one decision.
#[derive(Debug, Serialize)]
pub struct Replay {
    pub rows: u64,
    pub reward: RewardKind,
    pub minimize: bool,
    /// What the test itself earned.
    pub logged: Figure,
    pub policies: Vec<PolicyResult>,
    pub arms: Vec<ArmResult>,
    /// What was assumed of the rows, or left out of them.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PolicyResult {
    pub policy: String,
    /// The rows on which the policy chose the arm that had been served. Its figure is over these.
    pub rows_used: u64,
    #[serde(flatten)]
    pub figure: Figure,
}

/// Had this arm always been served.
#[derive(Debug, Serialize)]
pub struct ArmResult {
    pub name: String,
    pub rows: u64,
    #[serde(flatten)]
    pub figure: Figure,
}

/// `progress` is told of the rows that the policies have been through.
pub fn replay(recorder: Recorder, plan: &Plan, progress: impl Fn(u64)) -> anyhow::Result<Replay> {
    let mut record = recorder.finish(plan.options.reward, plan.seed)?;
    let (logged, arms, obstacle) = arms::estimate(&mut record)?;
    let policies = policies::play(&mut record, plan, obstacle, progress)?;
    Ok(Replay {
        rows: record.rows,
        reward: record.reward,
        minimize: plan.options.minimize.unwrap_or_default(),
        logged,
        policies,
        arms,
        notes: record.notes,
    })
}
