//! Fits one table of arms by groups: `cell = arm + group's level + interaction + noise`.
//!
//! The deviations of the levels and of the interactions are unknown. Each has a few possible values,
//! one of them zero, and the answer is the average over that grid by posterior probability.

use super::two_way::{Point, Solution, TwoWay, ln_product};
use crate::bandit::model::counts::Counts;
use crate::bandit::model::offset::Link;
use crate::bandit::model::prior::Population;

/// The interactions' possible deviations, and how the probability of those above 0 is shared.
pub const INTERACTIONS: [f64; 6] = [0.0, 0.1, 0.2, 0.4, 0.8, 1.6];
const INTERACTION_SHARES: [f64; 6] =
    [0.0, 4.0 / 19.0, 8.0 / 19.0, 4.0 / 19.0, 2.0 / 19.0, 1.0 / 19.0];
/// An effect of 1 on the logarithm of a rate is as likely as one of this many deviations on a score.
pub const SCORE_UNIT: f64 = 0.3;
/// A rate's logarithm is taken at its tangent, at a first estimate that gives the arm's and the
/// group's means this many outcomes' weight.
const TANGENT_OUTCOMES: f64 = 10.0;
/// A cell whose trials nearly all have the rarer outcome is not taken to be without noise.
const LEAST_DISPERSION: f64 = 0.1;

/// A probability for each of [`INTERACTIONS`].
pub type Odds = [f64; INTERACTIONS.len()];

#[derive(Debug, Clone, Copy)]
pub struct Prior {
    /// The levels' possible deviations, each with its probability. The first is next to none.
    pub levels: [(f64, f64); 3],
    pub interactions: Odds,
    /// If so, a difference between arms that met in no group is put down to the arms.
    pub has_free_arms: bool,
}

/// The odds when the probability of any interaction is `probability`.
pub fn odds(probability: f64) -> Odds {
    let mut odds = INTERACTION_SHARES.map(|share| share * probability);
    odds[0] = 1.0 - probability;
    odds
}

/// Cells are by group and then by arm.
pub struct Interaction {
    /// The level and the interaction together.
    pub effects: Vec<f64>,
    /// What an interaction, if there is any, adds to the variance of the arm's mean in this cell.
    pub variances: Vec<f64>,
    /// Each cell's trials, as the precision that they give its effect.
    pub precisions: Vec<f64>,
    /// By arm: what the cells' uncertainty adds to the variance of its mean over all groups.
    pub arm_variances: Vec<f64>,
    pub odds: Odds,
    /// That the groups differ in level.
    pub level_probability: f64,
}

/// A table to fit. Cells are by group and then by arm.
pub struct Cells<'a> {
    pub link: Link,
    pub arms: usize,
    /// Each group's part of the traffic.
    pub shares: &'a [f64],
    pub counts: &'a [Counts],
    /// How many times as many trials each will have once its rewards have had time.
    pub growth: &'a [f64],
}

impl Interaction {
    pub fn fit(cells: &Cells, prior: &Prior) -> Interaction {
        let (arms, groups) = (cells.arms, cells.shares.len());
        let (points, arm_precision) = linearise(cells);
        let table = TwoWay::new([groups, arms], points);
        let unit = if cells.link == Link::Shift { SCORE_UNIT } else { 1.0 };
        let variances = INTERACTIONS.map(|deviation| (deviation * unit).powi(2));
        let grid = Grid::fit(&table, prior, unit, arm_precision);

        let mut fit = Interaction {
            effects: vec![0.0; groups * arms],
            variances: vec![0.0; groups * arms],
            precisions: vec![0.0; groups * arms],
            arm_variances: vec![0.0; arms],
            odds: Odds::default(),
            level_probability: 0.0,
        };
        let cell = |point: &Point| point.place[0] * arms + point.place[1];
        let mut levels = vec![0.0; groups];
        for GridPoint { level, interaction, probability, solution } in &grid.0 {
            fit.odds[*interaction] += probability;
            fit.level_probability += if *level > 0 { *probability } else { 0.0 };
            let [by_group, by_arm] = &solution.effects;
            levels.iter_mut().zip(by_group).for_each(|(sum, level)| *sum += probability * level);
            for point in &table.points {
                let residual = point.value - by_group[point.place[0]] - by_arm[point.place[1]];
                let signal = variances[*interaction] * point.precision;
                fit.effects[cell(point)] += probability * residual * signal / (1.0 + signal);
            }
        }
        for (row, level) in fit.effects.chunks_mut(arms).zip(levels) {
            row.iter_mut().for_each(|effect| *effect += level);
        }
        for point in &table.points {
            fit.precisions[cell(point)] = point.precision * cells.growth[cell(point)];
        }
        let any = fit.probability().max(1e-300);
        for (variance, probability) in variances.into_iter().zip(fit.odds).skip(1) {
            fit.add_variances(
                cells.shares,
                variance,
                arm_precision,
                probability,
                probability / any,
            );
        }
        fit
    }

    /// That the arms compare differently from group to group.
    pub fn probability(&self) -> f64 {
        self.odds[1..].iter().sum()
    }

    /// For interactions with this `variance`. It has a `probability`, and a `part` of that of any.
    fn add_variances(
        &mut self,
        shares: &[f64],
        variance: f64,
        prior: f64,
        probability: f64,
        part: f64,
    ) {
        let arms = self.arm_variances.len();
        for arm in 0..arms {
            let precisions = || self.precisions.iter().skip(arm).step_by(arms);
            // The share of a cell's interaction that its own trials leave unknown.
            let unknown = |precision: f64| 1.0 / (1.0 + variance * precision);
            let of_arm = 1.0 / (prior + precisions().map(|it| it * unknown(*it)).sum::<f64>());
            let known_to_arm = 1.0 / (prior + precisions().sum::<f64>());
            let (mut mean_unknown, mut of_cells) = (0.0, 0.0);
            for (group, (precision, share)) in precisions().zip(shares).enumerate() {
                let unknown = unknown(*precision);
                let added = unknown * (unknown * of_arm + variance) - known_to_arm;
                self.variances[group * arms + arm] += part * added.max(0.0);
                mean_unknown += share * unknown;
                of_cells += share * share * unknown * variance;
            }
            let added = mean_unknown * mean_unknown * of_arm + of_cells - known_to_arm;
            self.arm_variances[arm] += probability * added.max(0.0);
        }
    }
}

struct Grid(Vec<GridPoint>);

struct GridPoint {
    level: usize,
    interaction: usize,
    probability: f64,
    solution: Solution,
}

impl Grid {
    fn fit(table: &TwoWay, prior: &Prior, unit: f64, arm_precision: f64) -> Grid {
        // Audiences can differ by any amount, as the scores of two regions do.
        let (level_unit, arm_precision) =
            if prior.has_free_arms { (1.0, 0.01) } else { (unit, arm_precision) };
        let mut grid = Vec::new();
        for (interaction, deviation) in INTERACTIONS.into_iter().enumerate() {
            let inflation = |point: &Point| 1.0 + (deviation * unit).powi(2) * point.precision;
            let weights: Vec<f64> =
                table.points.iter().map(|it| it.precision / inflation(it)).collect();
            let ln_inflation = ln_product(table.points.iter().map(inflation));
            for (level, (deviation, probability)) in prior.levels.into_iter().enumerate() {
                let solution =
                    table.solve(&weights, [(deviation * level_unit).powi(-2), arm_precision]);
                let ln_prior = libm::log(probability * prior.interactions[interaction]);
                let probability = ln_prior + solution.ln_likelihood - 0.5 * ln_inflation;
                grid.push(GridPoint { level, interaction, probability, solution });
            }
        }
        let best = grid.iter().map(|it| it.probability).fold(f64::NEG_INFINITY, f64::max);
        grid.iter_mut()
            .for_each(|it| it.probability = libm::exp((it.probability - best).max(-600.0)));
        let total: f64 = grid.iter().map(|it| it.probability).sum();
        grid.iter_mut().for_each(|it| it.probability /= total);
        Grid(grid)
    }
}

/// The cells that have trials as normal points around the typical arm, and the precision of the
/// arms' prior on that scale.
fn linearise(Cells { link, arms, counts, .. }: &Cells) -> (Vec<Point>, f64) {
    let total = |arm| counts.iter().skip(arm).step_by(*arms).copied().sum();
    let totals: Vec<Counts> = (0..*arms).map(total).collect();
    let wide = Population::fit(link.likelihood(), &totals).wide;
    let centre = wide.mean();
    // How many times the `expected` outcomes there were, with the benefit of the doubt.
    let ratio = |sum: f64, expected: f64| (sum + TANGENT_OUTCOMES) / (expected + TANGENT_OUTCOMES);
    let rates: Vec<f64> =
        totals.iter().map(|it| centre * ratio(it.sum, it.trials * centre)).collect();
    let mut points = Vec::new();
    for (group, row) in counts.chunks(*arms).enumerate() {
        let expected = row.iter().zip(&rates).map(|(cell, rate)| cell.trials * rate).sum();
        let level = ratio(Counts::total(row).sum, expected);
        for (arm, cell) in row.iter().enumerate().filter(|(_, cell)| cell.trials > 1e-6) {
            let place = [group, arm];
            points.push(if *link == Link::Shift {
                Point { place, value: cell.mean() - centre, precision: cell.trials }
            } else {
                let rate = rates[arm] * level * ratio(cell.sum, cell.trials * rates[arm] * level);
                let value = libm::log(rate / centre) + cell.mean() / rate - 1.0;
                Point {
                    place,
                    value,
                    precision: cell.trials * rate / (1.0 - rate).max(LEAST_DISPERSION),
                }
            });
        }
    }
    (points, if *link == Link::Shift { wide.trials } else { wide.sum * (1.0 - centre) })
}
