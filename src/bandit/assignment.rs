//! Chance that comes from a unit's id. It is the same in every process and every release.

use siphasher::sip::SipHasher24;
use siphasher::sip128;

use super::{Experiment, ExperimentId};

#[derive(Debug, Clone, Copy)]
pub struct Assignment(SipHasher24);

impl Assignment {
    pub fn new(experiment: ExperimentId, unit: &str) -> Assignment {
        let hash = sip128::SipHasher24::new_with_keys(experiment.0, 0).hash(unit.as_bytes());
        Assignment(SipHasher24::new_with_keys(hash.h1, hash.h2))
    }

    pub fn seed(&self, round: u64) -> u64 {
        self.0.hash(&round.to_le_bytes())
    }

    /// The unit's arm under `split`, out of the positions `among`.
    ///
    /// Weighted rendezvous hashing (Schindelhauer and Schomaker 2005): each arm draws an exponential
    /// time from the unit and its own name, so new weights move as few units as they must.
    pub fn split(&self, experiment: &Experiment, among: &[usize]) -> usize {
        let (arms, floor) = (experiment.arms(), experiment.settings().floor);
        let total: f64 = among.iter().map(|&arm| arms[arm].weight).sum();
        let time = |arm: usize| {
            let share =
                if total > 0.0 { arms[arm].weight / total } else { 1.0 / among.len() as f64 };
            let uniform = ((self.seed(arms[arm].id.0) >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
            -libm::log(uniform) / (floor + (1.0 - floor * among.len() as f64).max(0.0) * share)
        };
        let times = among.iter().map(|&arm| (time(arm), arm));
        times.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, arm)| arm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bandit::{Definition, Options, Time};

    fn assign(weights: [f64; 3]) -> Vec<usize> {
        let options = Options { weights: Some(weights.to_vec()), ..Options::default() };
        let definition = Definition::new(&["a", "b", "c"], &options).unwrap();
        let experiment = Experiment::new("banner", definition, Time(0)).unwrap();
        let arm = |unit| {
            Assignment::new(experiment.id(), &format!("user-{unit}")).split(&experiment, &[0, 1, 2])
        };
        (0..20_000).map(arm).collect()
    }

    #[test]
    fn a_heavier_arm_only_gains_units() {
        let (before, after) = (assign([1.0, 1.0, 2.0]), assign([1.0, 5.0, 2.0]));
        assert!(before.iter().zip(&after).all(|(was, is)| was == is || *is == 1));
        // Four standard errors of a share of 20,000.
        let share = after.iter().filter(|arm| **arm == 1).count() as f64 / 20_000.0;
        assert!((share - 0.625).abs() < 0.014, "{share}");
    }
}
