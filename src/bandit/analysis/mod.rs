//! What an experiment's evidence says to an operator.

#[cfg(test)]
mod error_rates;
mod odds;
mod proof;
mod ranking;
#[cfg(test)]
mod tests;
mod verdict;

pub use proof::Obstacle;
pub use ranking::{Ranking, Standing};
pub use verdict::Verdict;

use super::{Evidence, Experiment, Time, estimate};
use proof::Proof;

#[derive(Debug, Clone, PartialEq)]
pub struct Analysis {
    pub overall: Ranking,
    /// When `auto` saw the rates change, and how the arms stand since.
    pub recent: Option<(Time, Ranking)>,
    pub verdict: Verdict,
    pub obstacle: Option<Obstacle>,
}

impl Analysis {
    pub fn of(experiment: &Experiment, evidence: &Evidence, now: Time) -> Analysis {
        let estimates = estimate(experiment, evidence, now);
        let overall = Ranking::of(experiment, &estimates.arms);
        let recent = estimates.change.map(|c| (c.at, Ranking::of(experiment, &c.recent)));
        let proof = Proof::of(experiment, evidence);
        let mut analysis = Analysis {
            overall,
            recent,
            verdict: Verdict::Collecting,
            obstacle: proof.as_ref().err().copied(),
        };
        let drifted = analysis.recent.is_some() || experiment.settings().half_life.is_some();
        analysis.verdict =
            Verdict::of(experiment, evidence, proof.as_ref().ok(), analysis.current(), drifted);
        analysis
    }

    /// How the arms stand at the rates that hold now.
    pub fn current(&self) -> &Ranking {
        self.recent.as_ref().map_or(&self.overall, |(_, recent)| recent)
    }
}
