//! Whether one arm is proven better than another, for someone who may stop at any look.
//!
//! If two arms are equal, the lead of one over the other is a martingale whatever the traffic
//! does. A normal mixture (Robbins 1970) gives a curve that it ever crosses with a small chance.
//! Using the larger of its expected and observed variance keeps that true of skewed rewards
//! (Delyon 2009).

use crate::bandit::boundary::{boundary, typical_square};
use crate::bandit::comparison::Pairs;
use crate::bandit::{ArmId, Evidence, Experiment, Notice, limits};

/// The chance of ever naming a wrong winner. It is half of the 5% that is promised: the rest is
/// for traffic and rates that both move within one stratum.
const ERROR_RATE: f64 = 0.025;
/// Where the curve is tightest, in squared typical rewards: at some hundreds of conversions.
const MIXTURE: f64 = 10.0;

/// Why no winner can be proven, however long the experiment runs as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// `eligible_arms` gave the arms different audiences.
    Audiences,
    /// `auto` gave the arms different visitors, by attributes that have an effect.
    Personalised,
    TooManyArms,
}

/// The arms of an experiment, compared in pairs.
pub struct Proof {
    pairs: Pairs,
    /// -1 where lower is better.
    sign: f64,
    mixture: f64,
    /// The chance of a false crossing that each arm is allowed.
    error_rate: f64,
}

impl Proof {
    pub fn of(experiment: &Experiment, evidence: &Evidence) -> Result<Proof, Obstacle> {
        if experiment.arms().len().max(evidence.arms.len()) > limits::COMPARED_ARMS {
            return Err(Obstacle::TooManyArms);
        }
        if has_separate_audiences(evidence) {
            return Err(Obstacle::Audiences);
        }
        let mut total = evidence.total();
        experiment.history.values().for_each(|history| total += history);
        let history = experiment.history.iter().map(|(arm, tally)| (ArmId::of(arm), *tally));
        let settings = experiment.settings();
        Ok(Proof {
            pairs: evidence.merge_correction.compare(
                &evidence.arms,
                history.collect(),
                settings.reward,
            ),
            sign: settings.sign(),
            mixture: MIXTURE * typical_square(&total, settings.reward),
            // Disabled arms count, or disabling the unlucky ones would lower the bar.
            error_rate: ERROR_RATE / experiment.arms().len() as f64,
        })
    }

    pub fn beats(&self, arm: ArmId, rival: ArmId) -> bool {
        let (lead, variance) = self.lead(arm, rival);
        lead > boundary(variance, self.mixture, self.error_rate)
    }

    /// Whether `arm` is two standard errors ahead, which is a hint and no proof.
    pub fn is_ahead(&self, arm: ArmId, rival: ArmId) -> bool {
        let (lead, variance) = self.lead(arm, rival);
        lead > 2.0 * variance.sqrt()
    }

    /// Whether the two have run side by side at all.
    pub fn has_compared(&self, arm: ArmId, rival: ArmId) -> bool {
        self.lead(arm, rival).1 > 1e-9 * self.mixture
    }

    fn lead(&self, arm: ArmId, rival: ArmId) -> (f64, f64) {
        let pair = self.pairs.get(&(arm.min(rival), arm.max(rival))).copied().unwrap_or_default();
        let sign = if arm < rival { self.sign } else { -self.sign };
        (sign * pair.lead, pair.expected.max(pair.observed).max(0.0))
    }
}

/// Whether `eligible_arms` has kept decisions from some arms. So few that they are lost in the
/// noise, such as an operator's own tries, do no harm.
pub fn has_separate_audiences(evidence: &Evidence) -> bool {
    let restricted = evidence.notices(Notice::Restricted).count as f64;
    restricted > 0.1 * (evidence.total().decisions as f64).sqrt()
}
