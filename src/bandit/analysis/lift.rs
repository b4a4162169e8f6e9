//! How far one arm's mean is above another's, as a part of that.

use super::ranking::Standing;
use crate::bandit::Posterior;

/// With fewer rewards than this, a rate or a revenue is under two standard errors from 0.
const FEWEST_REWARDS: f64 = 4.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lift {
    pub estimate: f64,
    /// 95%.
    pub interval: [f64; 2],
}

impl Lift {
    /// `None` while the arm has no trials, or the base cannot be told from 0.
    pub fn of(arm: &Standing, base: &Standing) -> Option<Lift> {
        let (mean, base_mean) = (arm.estimate.posterior.mean(), base.estimate.posterior.mean());
        let ratios = match base.estimate.posterior {
            Posterior::Student { .. } => ratio_of_normals(arm, base)?,
            _ if base.estimate.rewards < FEWEST_REWARDS => return None,
            _ => ratio_of_positives(arm, base),
        };
        // Above a negative base, a larger mean has a smaller ratio.
        let lift = |ratio: f64| (ratio - 1.0) * base_mean.signum();
        let [a, b] = ratios.map(lift);
        let lift = Lift { estimate: lift(mean / base_mean), interval: [a.min(b), a.max(b)] };
        let is_finite = [lift.estimate, a, b].iter().all(|figure| figure.is_finite());
        (arm.estimate.trials > 0.0 && base.estimate.trials > 0.0 && is_finite).then_some(lift)
    }
}

/// Each end takes its variances from the ends of the two arms' own intervals, on the log scale
/// (MOVER: Zou and Donner 2008). That keeps the skew of a few rewards.
fn ratio_of_positives(arm: &Standing, base: &Standing) -> [f64; 2] {
    let ([low, median, high], [base_low, base_median, base_high]) =
        (arm.quantiles.map(f64::ln), base.quantiles.map(f64::ln));
    let down = (median - low).hypot(base_high - base_median);
    let up = (high - median).hypot(base_median - base_low);
    [median - base_median - down, median - base_median + up].map(f64::exp)
}

/// Fieller's (1954) interval. It has no ends if the base's own interval holds 0.
fn ratio_of_normals(arm: &Standing, base: &Standing) -> Option<[f64; 2]> {
    let ([_, mean, high], [_, base_mean, base_high]) = (arm.quantiles, base.quantiles);
    let (ratio, margin) = (mean / base_mean, (high - mean) / base_mean);
    let base_margin = (base_high - base_mean) / base_mean;
    let room = 1.0 - base_margin * base_margin;
    let root = (room * margin * margin + (ratio * base_margin).powi(2)).sqrt();
    (room > 0.0).then(|| [(ratio - root) / room, (ratio + root) / room])
}
