//! A level that moves all arms together, as a sale or the time of day does.
//!
//! Without it each dip would look like the leader failing, and an arm tried at a good hour would
//! look good. The level and the arms' means are fitted together, so an arm that ran only while the
//! level was hard to tell is left that much less certain.

use super::cholesky::Cholesky;
use super::counts::{Counts, Likelihood};
use super::table::Table;
use super::walk::{Residual, Step, Walk};

/// The level persists for one of these shares of all the trials.
const MEMORIES: [f64; 4] = [0.5, 0.1, 0.02, 0.004];
/// A usual level moves by this many deviations of the wide prior: for a low rate, by a quarter.
const USUAL_SWING: f64 = 0.6;
/// The prior log odds that the level moves by the usual amount.
const USUAL_LN_ODDS: f64 = -1.5;
/// The prior log odds that it moves by an amount that is fitted to the data.
const FITTED_LN_ODDS: f64 = -12.0;
/// Below these log odds, it is taken to stand still.
const STILL_LN_ODDS: f64 = -2.0;
/// The level's error counts this many times over, as its memory and swing are estimates too.
const ERROR_MARGIN: f64 = 2.0;
/// The most that one rare outcome says about the level. An arm that has it nearly always has next
/// to no noise, and would drown out all other arms.
const MOST_PRECISION: f64 = 10.0;
const MOST_NEWTON_STEPS: usize = 8;

/// How a level acts on an arm's mean.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Link {
    /// It multiplies the rate of successes by `exp(level)`.
    Successes,
    /// It multiplies the rate of failures, where those are the rarer outcome.
    Failures,
    /// It is added to the mean.
    Shift,
}

/// A level at one time, against the average over all trials.
#[derive(Debug, Clone, Copy)]
pub struct Offset {
    link: Link,
    /// The factor or the shift.
    size: f64,
}

impl Offset {
    pub const NONE: Offset = Offset { link: Link::Shift, size: 0.0 };

    fn new(link: Link, level: f64) -> Offset {
        Offset { link, size: if link == Link::Shift { level } else { libm::exp(level) } }
    }

    /// What counts made at this level say about the mean at the average level.
    pub fn remove(self, Counts { trials, sum }: Counts) -> Counts {
        let exposure = trials * self.size;
        match self.link {
            Link::Successes => Counts { trials: exposure, sum },
            Link::Failures => Counts { trials: exposure, sum: exposure - (trials - sum) },
            Link::Shift => Counts { trials, sum: sum - exposure },
        }
    }

    /// How far counts made at this level lie from an arm's `mean`, on the scale of the level.
    fn residual(self, counts: Counts, mean: f64) -> Residual {
        let Counts { trials, sum } = self.remove(counts);
        let (slope, variance) = match self.link {
            Link::Successes => (mean, mean * (1.0 - mean).max(1.0 / MOST_PRECISION)),
            Link::Failures => (mean - 1.0, (1.0 - mean) * mean.max(1.0 / MOST_PRECISION)),
            Link::Shift => (1.0, 1.0),
        };
        let gain = slope / variance.max(1e-300);
        Residual {
            weighted: gain * (sum - trials * mean),
            precision: gain * slope * trials.max(0.0),
        }
    }
}

pub struct Level {
    /// In each epoch.
    path: Vec<Offset>,
    /// The log odds that it moves.
    ln_odds: f64,
    /// The share of each arm's information that is left once the level is allowed for.
    efficiencies: Vec<f64>,
}

impl Level {
    /// The level, and the table as it would be had the level always been at its average. `None` if
    /// it seems to stand still.
    ///
    /// An arm that ran in bursts may have had all its trials in an epoch at a good or a bad hour.
    /// `burstiness` is the weight of that doubt.
    pub fn find(table: &Table, prior: Counts, burstiness: f64) -> Option<(Level, Table)> {
        let link = match table.likelihood {
            Likelihood::Bernoulli if prior.mean() > 0.5 => Link::Failures,
            Likelihood::Bernoulli => Link::Successes,
            Likelihood::Gaussian => Link::Shift,
        };
        let regression = Regression::new(table, prior, link);
        let residuals = regression.by_epoch();
        let usual = USUAL_SWING.powi(2) / regression.prior_precision(prior.mean());
        let walks = MEMORIES.into_iter().flat_map(|share| {
            let memory = share * table.total();
            let fitted = Walk::fitted(&residuals, &table.sizes, memory);
            [(USUAL_LN_ODDS, Walk { memory, variance: usual }), (FITTED_LN_ODDS, fitted)]
        });
        let judged =
            walks.map(|(prior, walk)| (prior + walk.support(&residuals, &table.sizes), walk));
        let (ln_odds, mut walk) = judged.max_by(|a, b| a.0.total_cmp(&b.0))?;
        if ln_odds < STILL_LN_ODDS || table.sizes.iter().filter(|size| **size > 0.0).count() < 2 {
            return None;
        }
        // By the time that a level is beyond doubt it has done its harm, so it counts as far as it
        // is likely.
        walk.variance /= 1.0 + libm::exp(-ln_odds);
        let steps: Vec<Step> = walk.steps(&table.sizes).collect();
        // The variance of the level that an arm met in an epoch, about the epoch's mean level.
        let hidden = |arm: usize, epoch: usize| {
            let in_a_row = walk.variance_over(table.row(arm)[epoch].trials);
            burstiness
                * unevenness(table, arm, epoch)
                * (in_a_row - steps[epoch].scale.powi(2)).max(0.0)
        };
        let weighted = table.map(|arm, epoch, counts| {
            let precision = regression.residuals[arm * steps.len() + epoch].precision;
            counts * (1.0 / (1.0 + hidden(arm, epoch) * precision))
        });
        let mut fit = Regression::new(&weighted, prior, link);
        let precision = fit.solve(&steps);
        let efficiencies = regression.efficiencies(&steps, &precision, hidden);
        let level = Level { path: fit.centred_path(), ln_odds, efficiencies };
        let levelled = weighted.map(|_, epoch, counts| level.path[epoch].remove(counts));
        Some((level, levelled))
    }

    /// An arm's counts from the epoch `since` on, at the average level, and worth as much less as
    /// the level is uncertain. `row` is as it was observed: an arm gets more trials when it is
    /// lucky, so any weight that falls with an epoch's trials would bias it down.
    pub fn total(&self, arm: usize, row: &[Counts], since: usize) -> Counts {
        let levelled =
            row.iter().zip(&self.path).skip(since).map(|(counts, at)| at.remove(*counts));
        levelled.sum::<Counts>() * self.efficiencies[arm]
    }

    pub fn now(&self) -> Offset {
        self.path.last().copied().unwrap_or(Offset::NONE)
    }

    /// That it moves.
    pub fn probability(&self) -> f64 {
        1.0 / (1.0 + libm::exp(-self.ln_odds))
    }

    /// The log Bayes factor against a level that must stand still.
    pub fn support(&self) -> f64 {
        self.ln_odds.max(0.0) + libm::log1p(libm::exp(-self.ln_odds.abs()))
    }
}

/// The squared coefficient of variation of an arm's share of the trials within an epoch. It cannot
/// be seen, so it is taken from how far that share is from those in the neighbouring epochs.
fn unevenness(table: &Table, arm: usize, epoch: usize) -> f64 {
    let share = |epoch: usize| table.row(arm)[epoch].trials.max(0.0) / table.sizes[epoch].max(1e-9);
    let own = share(epoch);
    let neighbours = [epoch.wrapping_sub(1), epoch + 1].into_iter();
    // History, in epoch 0, has no neighbours.
    let live = neighbours.filter(|other| epoch > 0 && (1..table.sizes.len()).contains(other));
    live.map(|other| ((own - share(other)) / (own + share(other) + 1e-9)).powi(2))
        .fold(0.0, f64::max)
        * (1.0 - own).max(0.0)
}

/// The regression of the table on an effect for each arm and a level for each epoch. It is solved
/// for the walk's states by Newton's method, with the arms' effects eliminated.
struct Regression<'a> {
    table: &'a Table,
    prior: Counts,
    link: Link,
    levels: Vec<f64>,
    /// By arm, then epoch, at those levels.
    residuals: Vec<Residual>,
    /// The posterior precision of each arm's effect, were the levels known.
    arm_precisions: Vec<f64>,
}

impl<'a> Regression<'a> {
    fn new(table: &'a Table, prior: Counts, link: Link) -> Self {
        let levels = vec![0.0; table.sizes.len()];
        let mut regression = Regression {
            table,
            prior,
            link,
            levels,
            residuals: Vec::new(),
            arm_precisions: Vec::new(),
        };
        regression.update_residuals();
        regression
    }

    fn prior_precision(&self, mean: f64) -> f64 {
        Offset::new(self.link, 0.0).residual(self.prior, mean).precision
    }

    fn update_residuals(&mut self) {
        let path: Vec<_> = self.levels.iter().map(|level| Offset::new(self.link, *level)).collect();
        self.residuals.clear();
        self.arm_precisions.clear();
        for row in self.table.rows() {
            let levelled = row.iter().zip(&path).map(|(counts, at)| at.remove(*counts)).sum();
            let mean = (self.prior + self.table.likelihood.clamp(levelled)).mean();
            let mut precision = self.prior_precision(mean);
            for (counts, at) in row.iter().zip(&path) {
                let residual = at.residual(*counts, mean);
                precision += residual.precision;
                self.residuals.push(residual);
            }
            self.arm_precisions.push(precision);
        }
    }

    fn rows(&self) -> impl Iterator<Item = (&[Residual], f64)> {
        self.residuals.chunks(self.levels.len()).zip(self.arm_precisions.iter().copied())
    }

    fn by_epoch(&self) -> Vec<Residual> {
        let mut sums = vec![Residual::default(); self.levels.len()];
        for (row, _) in self.rows() {
            for (sum, residual) in sums.iter_mut().zip(row) {
                sum.weighted += residual.weighted;
                sum.precision += residual.precision;
            }
        }
        sums
    }

    /// Moves the levels to their posterior mode. Returns the posterior precision of the states.
    fn solve(&mut self, steps: &[Step]) -> Cholesky {
        let mut states = vec![0.0; steps.len()];
        let mut steps_left = if self.link == Link::Shift { 1 } else { MOST_NEWTON_STEPS };
        loop {
            let (precision, gradient) = self.linearize(steps, &states);
            let change = precision.solve(gradient);
            let moves = change.iter().zip(steps).map(|(change, step)| (change * step.scale).abs());
            let largest = moves.fold(0.0, f64::max);
            // A full step overshoots on the log scale where a level is far from the last guess.
            let damping = if self.link == Link::Shift { 1.0 } else { largest.max(1.0) };
            for (epoch, state) in states.iter_mut().enumerate() {
                *state += change[epoch] / damping;
                self.levels[epoch] = *state * steps[epoch].scale;
            }
            steps_left -= 1;
            if steps_left == 0 || largest < 0.1 {
                return precision;
            }
            self.update_residuals();
        }
    }

    /// The precision and the gradient of the log posterior at `states`.
    fn linearize(&self, steps: &[Step], states: &[f64]) -> (Cholesky, Vec<f64>) {
        let mut matrix: Vec<Vec<f64>> = (1..=steps.len()).map(|width| vec![0.0; width]).collect();
        let mut gradient = Vec::with_capacity(steps.len());
        for (i, (&Step { scale, correlation }, sum)) in
            steps.iter().zip(self.by_epoch()).enumerate()
        {
            let stiffness = 1.0 / (1.0 - correlation * correlation);
            let innovation = states[i] - correlation * states[i.saturating_sub(1)];
            matrix[i][i] += stiffness + sum.precision * scale * scale;
            gradient.push(sum.weighted * scale - stiffness * innovation);
            if i > 0 {
                matrix[i - 1][i - 1] += stiffness * correlation * correlation;
                matrix[i][i - 1] -= stiffness * correlation;
                gradient[i - 1] += stiffness * correlation * innovation;
            }
        }
        // What an arm's own effect could explain says nothing about the level.
        let mut loads = Vec::new();
        for (row, arm_precision) in self.rows() {
            loads.clear();
            loads.extend(row.iter().zip(steps).map(|(it, step)| it.precision * step.scale));
            for (line, load) in matrix.iter_mut().zip(&loads).filter(|(_, load)| **load > 0.0) {
                let factor = load / arm_precision;
                line.iter_mut().zip(&loads).for_each(|(entry, other)| *entry -= factor * other);
            }
        }
        (Cholesky::new(matrix), gradient)
    }

    /// An arm's variance grows by that of the level during its trials against the average level.
    fn efficiencies(
        &self,
        steps: &[Step],
        precision: &Cholesky,
        hidden: impl Fn(usize, usize) -> f64,
    ) -> Vec<f64> {
        let all = self.by_epoch();
        let total = |row: &[Residual]| row.iter().map(|it| it.precision).sum::<f64>().max(1e-300);
        let all_total = total(&all);
        let efficiency = |(arm, (row, _)): (usize, (&[Residual], f64))| {
            let own_total = total(row);
            let contrast = row.iter().zip(&all).zip(steps).map(|((own, all), step)| {
                step.scale * (own.precision / own_total - all.precision / all_total)
            });
            let served = row.iter().enumerate().filter(|(_, own)| own.precision > 0.0);
            let within =
                served.map(|(epoch, own)| (own.precision / own_total).powi(2) * hidden(arm, epoch));
            let variance =
                ERROR_MARGIN * precision.quadratic_form(contrast.collect()) + within.sum::<f64>();
            1.0 / (1.0 + own_total * variance)
        };
        self.rows().enumerate().map(efficiency).collect()
    }

    /// The levels against their average over all trials.
    fn centred_path(&self) -> Vec<Offset> {
        let offsets = || self.levels.iter().map(|level| Offset::new(self.link, *level));
        let weighted = offsets().zip(&self.table.sizes).map(|(at, trials)| at.size * trials);
        let average = weighted.sum::<f64>() / self.table.total();
        let centred = |Offset { link, size }| match link {
            Link::Shift => Offset { link, size: size - average },
            _ => Offset { link, size: size / average },
        };
        offsets().map(centred).collect()
    }
}
