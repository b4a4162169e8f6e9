//! The one model of what happened. `auto` decides by it, and `inspect` shows it.
//!
//! `docs/model.md` gives it as equations. A fit starts from trials that allow for delay and slot:
//!
//! 1. [`outliers`] sets the most extreme orders and scores aside.
//! 2. [`quantity`] and [`table`] lay out a rate, a score or an order's size by arm and epoch.
//! 3. [`level`] takes out what moves all arms together.
//! 4. [`changes`] finds when each arm last changed. Only the trials since then count.
//! 5. [`prior`] pools a prior over the arms.
//!
//! Steps 2 to 5 make a [`factor`]. Revenue is the product of two: the rate and the size of orders.
//! With context, [`effects`] first takes out of the rate or the score what each arm's visitors did.
//! Beside them, [`silence`] finds arms that are not reported, and [`undetected`] weighs the changes
//! that an arm may have had unseen.

mod changes;
mod cholesky;
mod counts;
mod effects;
mod factor;
mod level;
mod offset;
mod outliers;
mod prior;
mod quantity;
mod regression;
mod silence;
mod table;
mod undetected;
mod walk;

use std::time::Duration;

pub use counts::Counts;
pub use effects::{AttributeEffects, Effect, Effects, Groups, Kind};
use effects::{Exposures, Observations};
pub use factor::Change;
use factor::{Course, Factor};
pub use offset::Link;
use outliers::Outliers;
use quantity::Quantity;
pub use silence::Shortfall;
use undetected::{Search, UndetectedChange};

use super::context::AttributeId;
use super::fit::{Pool, Trials, Weight};
use super::{Cell, Policy, RewardKind};

/// From this many arms on, they share a prior that is fitted to them.
pub const FEWEST_POOLED_ARMS: usize = 3;
/// The weight of the doubt about the level that an arm met within an epoch. More trials do little
/// against that doubt, so it widens the intervals that are shown more than it does the index.
const BURSTINESS: f64 = 0.5;
const BURSTINESS_SHOWN: f64 = 4.0;
/// Until an arm has had an order, the logarithm of its order size has this variance, over one more
/// than the number of arms that have had some. Beside one such arm, one deviation is a factor of 17.
const UNKNOWN_SIZE: f64 = 16.0;
/// A batch whose rewards are a moment late looks like a change. An arm's mean recovers as they come,
/// but its effects would not before the next fit. So those wait until a change is this old.
const CHANGE_SETTLES: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Model {
    kind: RewardKind,
    /// -1 where lower is better.
    pub sign: f64,
    /// The rate, or the score.
    main: Factor,
    /// Of the main factor.
    prior: Counts,
    /// On the main factor, if there is any context.
    pub effects: Option<Effects>,
    /// Under `revenue`.
    order_sizes: Option<Factor>,
    outliers: Outliers,
    /// Sorted by arm.
    shortfalls: Vec<(usize, Shortfall)>,
}

/// The posterior of one arm's mean reward, at the average level.
#[derive(Debug, Clone, Copy)]
pub struct Belief {
    pub mean: f64,
    pub deviation: f64,
    /// The trials that it is worth, the prior's included.
    pub trials: f64,
    pub prior_trials: f64,
    /// What a common tail of outliers adds to the deviation. It moves all arms alike.
    pub common_deviation: f64,
}

/// What an arm may have become unseen. See [`Model::expected_gain`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Prospect {
    /// The main factor at which the arm would tie with the best.
    target: f64,
    changes: [Option<UndetectedChange>; 2],
}

impl Model {
    /// The model that is shown.
    pub fn fit(trials: &Trials) -> Model {
        let is_even = trials.input.settings.policy == Policy::Split;
        Model::fit_with_course(trials, if is_even { 0.0 } else { BURSTINESS_SHOWN }).0
    }

    /// The model that `auto` decides by, and each arm's prospect.
    pub fn fit_with_prospects(trials: &Trials) -> (Model, Vec<Prospect>) {
        let (model, Course { table, changes }) = Model::fit_with_course(trials, BURSTINESS);
        let (prior, sign) = (model.main.population.wide, model.sign);
        let search = Search { table: &table, changes: &changes, prior, sign };
        let expected_rises = search.expected_rises();
        let means: Vec<f64> = (0..trials.arms()).map(|arm| model.belief(arm).mean).collect();
        let rivals = (0..means.len())
            .filter(|&arm| trials.input.is_enabled(arm) && model.shortfall(arm).is_none());
        let best = rivals.max_by(|&a, &b| (sign * means[a]).total_cmp(&(sign * means[b])));
        let prospect = |arm: usize| {
            let Some(best) = best.filter(|best| *best != arm) else { return Prospect::default() };
            let target = match model.kind {
                RewardKind::Revenue => {
                    (model.posterior(arm).mean() * means[best] / means[arm]).min(0.99)
                }
                _ => model.posterior(best).mean(),
            };
            let changes = [search.rise(arm, target, expected_rises), search.recovery(arm, target)];
            Prospect { target, changes }
        };
        let prospects = (0..means.len()).map(prospect).collect();
        (model, prospects)
    }

    fn fit_with_course(trials: &Trials, burstiness: f64) -> (Model, Course) {
        let settings = &trials.input.settings;
        let kind = settings.reward;
        let outliers = if kind.is_binary() { Outliers::default() } else { Outliers::find(trials) };
        let sums = || trials.sums(|arm, cell| !outliers.excludes(arm, cell));
        let quantity = match kind {
            RewardKind::Conversion | RewardKind::Revenue => Quantity::RewardRate,
            RewardKind::PassFail => Quantity::PassRate,
            RewardKind::Score => {
                let sums = sums();
                Quantity::scores(&sums, &Pool::of(&sums, settings))
            }
        };
        let (main, course, effects) = fit_main(trials, quantity, &outliers, burstiness);
        let order_sizes = (kind == RewardKind::Revenue).then(|| {
            Factor::fit(trials, Quantity::order_sizes(&sums()), &outliers, None, burstiness).0
        });
        let prior = match settings.prior {
            Some([alpha, beta]) => Counts { trials: alpha + beta, sum: alpha },
            None if trials.arms() >= FEWEST_POOLED_ARMS => main.population.prior,
            None if kind == RewardKind::Score => Counts { trials: 1e-9, sum: 0.0 },
            None => Counts::UNIFORM,
        };
        let shortfalls = trials.overdue_before().map(|time| silence::shortfalls(trials, time));
        let (sign, shortfalls) = (settings.sign(), shortfalls.unwrap_or_default());
        (Model { kind, sign, main, prior, effects, order_sizes, outliers, shortfalls }, course)
    }

    /// Adds to an arm between fits. Returns whether the arm now looks unlike what the fit says.
    pub fn add(&mut self, arm: usize, cell: &Cell, weight: Weight) -> bool {
        let mut is_surprise = cell.tally.rewards > 0 && self.shortfall(arm).is_some();
        for factor in [Some(&mut self.main), self.order_sizes.as_mut()].into_iter().flatten() {
            factor.add(arm, cell, weight, &self.outliers);
            is_surprise |= factor.is_surprised_by(arm);
        }
        is_surprise
    }

    pub fn belief(&self, arm: usize) -> Belief {
        let (posterior, scale) = (self.posterior(arm), self.main.quantity.scale(arm));
        let mut belief = Belief {
            mean: scale.origin + scale.unit * posterior.mean(),
            deviation: scale.unit * self.main.likelihood().deviation(posterior),
            trials: posterior.trials / scale.precision,
            prior_trials: self.prior.trials / scale.precision,
            common_deviation: 0.0,
        };
        if let Some(sizes) = &self.order_sizes {
            let (size, log_variance) = order_size(sizes, arm);
            let variance = belief.deviation.powi(2) + belief.mean.powi(2) * log_variance;
            (belief.mean, belief.deviation) = (belief.mean * size, variance.sqrt() * size);
        }
        if let Some(tail) = self.outliers.tail(arm) {
            let all = tail.body + tail.outliers;
            let error = tail.squares.sqrt() / all.trials;
            if self.kind == RewardKind::Revenue {
                let factor = all.mean() / tail.body.mean();
                (belief.mean, belief.deviation) = (factor * belief.mean, factor * belief.deviation);
                belief.common_deviation = belief.mean * error / all.mean();
            } else {
                belief.mean += all.mean() - tail.body.mean();
                belief.common_deviation = error;
            }
        }
        belief
    }

    /// How much better than the best an arm is expected to be through a change that has not been
    /// detected, as a share of how far behind it seems to be.
    pub fn expected_gain(&self, arm: usize, prospect: &Prospect) -> f64 {
        let gap = self.sign * (prospect.target - self.posterior(arm).mean());
        let (likelihood, state) = (self.main.likelihood(), &self.main.arms[arm]);
        let unchanged = self.prior + likelihood.clamp(state.counts);
        let gain = |change: &UndetectedChange| {
            let change = change.after(state.added, unchanged, likelihood);
            change.expected_gain(prospect.target, self.sign, likelihood) / gap
        };
        if gap > 0.0 { prospect.changes.iter().flatten().map(gain).sum() } else { 0.0 }
    }

    /// How much an arm's `mean` grows when its visitors' effects grow by 1, as a factor or a shift.
    pub fn slope(&self, mean: f64) -> f64 {
        match self.effects.as_ref().map(|effects| effects.link) {
            Some(Link::Shift) => self.score_deviation(),
            Some(Link::Failures) => mean - 1.0,
            _ => mean,
        }
    }

    /// The main factor's posterior. For a rate, that is a Beta distribution.
    pub fn posterior(&self, arm: usize) -> Counts {
        self.prior + self.main.counts(arm)
    }

    /// The variance of a trial of a typical arm, in the main factor's units.
    pub fn typical_variance(&self) -> f64 {
        self.main.likelihood().variance(self.main.population.prior.mean())
    }

    /// The probability that all arms' means move together.
    pub fn level_probability(&self) -> f64 {
        self.main.level_probability
    }

    /// The standard deviation of a score about its arm's mean.
    pub fn score_deviation(&self) -> f64 {
        self.main.quantity.scale(0).unit
    }

    /// An arm's last change. Its estimate rests on the trials since then.
    pub fn change(&self, arm: usize) -> Option<Change> {
        let factors = [Some(&self.main), self.order_sizes.as_ref()].into_iter().flatten();
        factors.filter_map(|factor| factor.arms[arm].change).max_by_key(|change| change.at)
    }

    pub fn shortfall(&self, arm: usize) -> Option<&Shortfall> {
        let index = self.shortfalls.binary_search_by_key(&arm, |(arm, _)| *arm).ok()?;
        Some(&self.shortfalls[index].1)
    }

    pub fn is_outlier(&self, arm: usize, cell: &Cell) -> bool {
        self.outliers.excludes(arm, cell)
    }
}

/// The rate or the score, free of what the arms' visitors account for.
fn fit_main(
    trials: &Trials,
    quantity: Quantity,
    outliers: &Outliers,
    burstiness: f64,
) -> (Factor, Course, Option<Effects>) {
    let Some(observations) = Observations::new(trials, &quantity, outliers) else {
        let (factor, course) = Factor::fit(trials, quantity, outliers, None, burstiness);
        return (factor, course, None);
    };
    // Only `auto` gives the arms different visitors by their attributes.
    let is_auto = trials.input.settings.policy == Policy::Auto;
    let is_uneven = |attribute| is_auto || attribute == AttributeId::AUDIENCE;
    let fit = |exposures: &Exposures| {
        Factor::fit(trials, quantity.clone(), outliers, Some(exposures), burstiness)
    };
    let effects = Effects::fit(&observations, |_, _| true);
    let mut exposures = Exposures::new(&observations, &effects, is_uneven);
    let (factor, course) = fit(&exposures);
    // An arm that has changed may suit other visitors now, so its effects start again too.
    let settled = trials.weights.now - CHANGE_SETTLES;
    let restart = |arm: usize| factor.arms[arm].change.map(|it| it.at).filter(|at| *at <= settled);
    if (0..trials.arms()).all(|arm| restart(arm).is_none()) {
        return (factor, course, Some(effects));
    }
    let is_current =
        |arm, bucket: usize| restart(arm).is_none_or(|at| trials.timeline.starts[bucket] >= at);
    let effects = Effects::fit(&observations, is_current);
    exposures.update(&Exposures::new(&observations, &effects, is_uneven), is_current);
    let (factor, course) = fit(&exposures);
    (factor, course, Some(effects))
}

/// An arm's mean order, and the variance of its logarithm.
fn order_size(sizes: &Factor, arm: usize) -> (f64, f64) {
    let (scale, counts) = (sizes.quantity.scale(arm), sizes.counts(arm));
    let Counts { trials: strength, .. } = sizes.population.prior;
    let centre = sizes.population.prior.mean();
    let size = |log: f64| scale.origin * libm::exp((log - scale.base).clamp(-60.0, 60.0));
    if counts.trials < 0.5 * scale.precision {
        return (size(centre), UNKNOWN_SIZE / (1.0 + sizes.tried_arms as f64) + 1.0 / strength);
    }
    // Back from the tangent to the logarithm, which is too low for a mean of a few skewed orders.
    let own = scale.base + libm::log((1.0 + counts.mean() - scale.base).max(1e-3));
    let own = own + 0.5 / (1.0 + counts.trials);
    // The prior has a heavy tail: it does not hold back an arm that is far above all the others.
    let excess = (own - centre).max(0.0).powi(2) - 2.0 / counts.trials;
    let prior_variance = excess.max(1.0 / strength);
    let posterior = Counts::at(centre, 1.0 / prior_variance) + Counts::at(own, counts.trials);
    (size(posterior.mean() + 0.5 / posterior.trials), 1.0 / posterior.trials)
}
