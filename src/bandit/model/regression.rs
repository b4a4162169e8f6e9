//! The regression of a table on an effect for each arm and a level for each epoch. It is solved for
//! the walk's states by Newton's method, with the arms' effects eliminated.

use super::cholesky::Cholesky;
use super::counts::Counts;
use super::offset::{Link, Offset};
use super::table::Table;
use super::walk::{Residual, Step};

/// The level's error counts this many times over, as its memory and swing are estimates too.
const ERROR_MARGIN: f64 = 2.0;
const MOST_NEWTON_STEPS: usize = 8;

pub struct Regression<'a> {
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
    pub fn new(table: &'a Table, prior: Counts, link: Link) -> Self {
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

    pub fn prior_precision(&self, mean: f64) -> f64 {
        Offset::new(self.link, 0.0).residual(self.prior, mean).precision
    }

    /// How much an arm's trials in an epoch say about the level.
    pub fn precision(&self, arm: usize, epoch: usize) -> f64 {
        self.residuals[arm * self.levels.len() + epoch].precision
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

    pub fn by_epoch(&self) -> Vec<Residual> {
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
    pub fn solve(&mut self, steps: &[Step]) -> Cholesky {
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

    /// An arm's variance grows by that of the level during its trials against the average level,
    /// and by what is `hidden` within each of its epochs. This is the old variance over the new.
    pub fn efficiencies(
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
    pub fn centred_path(&self) -> Vec<Offset> {
        Offset::centred(self.link, &self.levels, &self.table.sizes)
    }
}
