//! A change that an arm may have had while it was hardly served.

use super::changes::Changes;
use super::counts::{Counts, Likelihood};
use super::table::Table;

/// The unseen rises to expect over all arms and all trials so far, if none has been found.
const PRIOR_RISES: f64 = 0.015;
/// That halves once the trials are worth this many wide priors, so that a steady experiment's
/// regret grows with the logarithm of its length and not with the root.
const LONG_STEADY: f64 = 1000.0;
/// An arm that fell `t` trials ago returns with a hazard of this over `t`.
const RETURN_HAZARD: f64 = 0.5;

/// The hypothesis that an arm has changed since the start of its current evidence.
#[derive(Debug, Clone, Copy)]
pub struct UndetectedChange {
    /// Against its not having changed.
    odds: f64,
    /// Of its mean, if it has.
    posterior: Counts,
}

impl UndetectedChange {
    /// This hypothesis after more `data`, where the arm's posterior had been `unchanged`.
    pub fn after(
        self,
        data: Counts,
        unchanged: Counts,
        likelihood: Likelihood,
    ) -> UndetectedChange {
        if data.is_empty() {
            return self;
        }
        let ln_factor =
            likelihood.ln_marginal(self.posterior, data) - likelihood.ln_marginal(unchanged, data);
        UndetectedChange {
            odds: self.odds * libm::exp(ln_factor.min(30.0)),
            posterior: self.posterior + likelihood.clamp(data),
        }
    }

    pub fn probability(self) -> f64 {
        self.odds / (1.0 + self.odds)
    }

    /// The expected amount by which the arm is now better than `target`. `sign` is -1 where lower
    /// is better.
    pub fn expected_gain(self, target: f64, sign: f64, likelihood: Likelihood) -> f64 {
        self.probability() * expected_improvement(self.posterior, target, sign, likelihood)
    }
}

/// Looks for undetected changes in one table.
pub struct Search<'a> {
    pub table: &'a Table,
    pub changes: &'a Changes,
    /// The prior of an arm that has not changed.
    pub prior: Counts,
    /// -1 where lower is better.
    pub sign: f64,
}

impl Search<'_> {
    /// How many rises to expect over as many trials again that no other arm's fall gives away.
    pub fn expected_rises(&self) -> f64 {
        let falls =
            self.changes.points.iter().flatten().filter(|it| it.is_rise != (self.sign > 0.0));
        let mut is_near_fall = vec![false; self.table.sizes.len() + 1];
        falls.for_each(|fall| is_near_fall[fall.epoch - 1..=fall.epoch + 1].fill(true));
        self.changes.recent_number(|epoch| !is_near_fall[epoch])
    }

    /// That the arm has changed to a mean near `target`, on its own or together with another arm.
    pub fn rise(&self, arm: usize, target: f64, expected_rises: f64) -> Option<UndetectedChange> {
        let (likelihood, changed) = (self.table.likelihood, Counts::at(target, self.prior.trials));
        let current = self.prior
            + likelihood.clamp(Counts::total(&self.table.row(arm)[self.changes.since(arm)..]));
        // Until rises have been seen, a change is the difference of two draws from the wide prior.
        let leap = (target - current.mean()) / likelihood.deviation(changed);
        let length = self.table.total() / self.prior.trials.max(0.1);
        let unseen = PRIOR_RISES * libm::exp(-leap * leap / 4.0) / (1.0 + length / LONG_STEADY);
        let alone = (expected_rises + unseen) / self.table.rows().len() as f64;
        let hazard = |epoch: usize| {
            alone * self.changes.shares[epoch] + self.changes.simultaneous_hazard(arm, epoch)
        };
        self.weigh(arm, changed, target, hazard)
    }

    /// That the arm is back where it last was better than `target`. A fall is often an outage.
    pub fn recovery(&self, arm: usize, target: f64) -> Option<UndetectedChange> {
        let row = self.table.row(arm);
        let earlier = self.changes.segments(arm).filter(|epochs| epochs.end < row.len());
        let posteriors = earlier.map(|epochs| {
            (epochs.end, self.prior + self.table.likelihood.clamp(Counts::total(&row[epochs])))
        });
        let (fell, before) =
            posteriors.filter(|(_, it)| self.sign * (it.mean() - target) > 0.0).last()?;
        self.return_to(arm, before, fell, target)
    }

    /// That an arm that fell at epoch `fell` now has the prior `before`.
    pub fn return_to(
        &self,
        arm: usize,
        before: Counts,
        fell: usize,
        target: f64,
    ) -> Option<UndetectedChange> {
        let sizes = &self.table.sizes;
        let hazard = |epoch: usize| {
            RETURN_HAZARD * f64::from(epoch > fell) * sizes[epoch]
                / sizes[fell.min(epoch)..=epoch].iter().sum::<f64>().max(1e-9)
        };
        self.weigh(arm, before, target, hazard)
    }

    /// Sums the odds of a change to `changed` at each epoch since the arm's last. The posterior is
    /// that of the change with the largest expected gain over `target`.
    fn weigh(
        &self,
        arm: usize,
        changed: Counts,
        target: f64,
        hazard: impl Fn(usize) -> f64,
    ) -> Option<UndetectedChange> {
        let (likelihood, row) = (self.table.likelihood, self.table.row(arm));
        let since = self.changes.since(arm);
        let whole = Counts::total(&row[since..]);
        let ln_normalizer =
            |prior: Counts, data| likelihood.ln_normalizer(prior + likelihood.clamp(data));
        let ln_unchanged = ln_normalizer(self.prior, whole) + likelihood.ln_normalizer(changed);
        let (mut after, mut hazards) = (Counts::default(), 0.0);
        let (mut gains, mut best) = (0.0, None::<(f64, f64, Counts)>);
        for epoch in (since + 1..row.len()).rev() {
            after += row[epoch];
            hazards += hazard(epoch);
            // Changes with no trials between them have the same likelihood.
            if epoch == since + 1 || !row[epoch - 1].is_empty() {
                let ln_changed =
                    ln_normalizer(self.prior, whole - after) + ln_normalizer(changed, after);
                let odds =
                    std::mem::take(&mut hazards) * libm::exp((ln_changed - ln_unchanged).min(30.0));
                let posterior = changed + likelihood.clamp(after);
                let improvement = expected_improvement(posterior, target, self.sign, likelihood);
                gains += odds * improvement;
                if odds * improvement > best.map_or(0.0, |(gain, ..)| gain) {
                    best = Some((odds * improvement, improvement, posterior));
                }
            }
        }
        best.map(|(_, improvement, posterior)| UndetectedChange {
            odds: gains / improvement,
            posterior,
        })
    }
}

/// `E[max(0, sign × (mean − target))]`, taking the posterior to be normal.
fn expected_improvement(posterior: Counts, target: f64, sign: f64, likelihood: Likelihood) -> f64 {
    let deviation = likelihood.deviation(posterior);
    let z = sign * (posterior.mean() - target) / deviation;
    let density = libm::exp(-z * z / 2.0) / std::f64::consts::TAU.sqrt();
    deviation * (density + z * libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0).max(0.0)
}
