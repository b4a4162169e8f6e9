//! One quantity of every arm: free of the level, since the arm's last change, and with a prior.

use super::changes::Changes;
use super::counts::{Counts, Likelihood};
use super::effects::Exposures;
use super::level::Level;
use super::offset::Offset;
use super::outliers::Outliers;
use super::prior::Population;
use super::quantity::Quantity;
use super::table::Table;
use crate::bandit::fit::{Trials, Weight};
use crate::bandit::{Cell, Policy, Time};

/// The log odds by which changes must beat a moving level. While one arm has nearly all the traffic
/// the two look alike, and a change that is wrongly believed throws evidence away.
const LEVEL_PREFERENCE: f64 = 3.0;
/// A new fit is due once an arm's trials since the last are this many standard errors off.
const SURPRISE_ERRORS: f64 = 4.0;

#[derive(Debug, Clone)]
pub struct Factor {
    pub quantity: Quantity,
    pub population: Population,
    pub arms: Vec<ArmFactor>,
    /// The number of arms with trials.
    pub tried_arms: usize,
    /// That the level moves.
    pub level_probability: f64,
    level_now: Offset,
    /// By arm: what its latest visitors have done to it. Empty without context.
    visitors_now: Vec<Offset>,
    fitted: Time,
}

#[derive(Debug, Clone, Copy)]
pub struct ArmFactor {
    pub change: Option<Change>,
    /// Since that change, as of the fit.
    pub counts: Counts,
    /// What has been added since the fit.
    pub added: Counts,
    /// The part of that which is of decisions made since the fit.
    fresh: Counts,
}

/// An arm's last change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Change {
    pub at: Time,
    /// That the arm has changed at all. One fall can be cut in two places.
    pub probability: f64,
}

impl Change {
    /// Whether it is beyond doubt, and not merely more likely than not.
    pub fn is_certain(self) -> bool {
        self.probability > 0.9999
    }
}

/// How a factor moved over time. Only the fit needs it.
pub struct Course {
    /// Free of the level.
    pub table: Table,
    pub changes: Changes,
}

impl Factor {
    pub fn fit(
        trials: &Trials,
        quantity: Quantity,
        outliers: &Outliers,
        exposures: Option<&Exposures>,
        burstiness: f64,
    ) -> (Factor, Course) {
        let likelihood = quantity.likelihood();
        let table = Table::new(trials, likelihood, |arm, bucket, cell, weight| {
            let counts = read(&quantity, outliers, arm, cell, weight);
            exposures.zip(bucket).map_or(counts, |(it, bucket)| it.of(arm, bucket).remove(counts))
        });
        let (course, level) = explain(&table, trials.input.settings.policy, burstiness);
        let changes = &course.changes;
        let arm = |arm: usize| {
            let (row, since) = (table.row(arm), changes.since(arm));
            ArmFactor {
                change: (since > 0).then(|| Change {
                    at: table.starts[since],
                    probability: changes.points[arm]
                        .iter()
                        .map(|it| it.probability)
                        .fold(0.0, f64::max),
                }),
                counts: level
                    .as_ref()
                    .map_or_else(|| Counts::total(&row[since..]), |it| it.total(arm, row, since)),
                added: Counts::default(),
                fresh: Counts::default(),
            }
        };
        let arms: Vec<ArmFactor> = (0..trials.arms()).map(arm).collect();
        let counts: Vec<Counts> = arms.iter().map(|arm| likelihood.clamp(arm.counts)).collect();
        let factor = Factor {
            quantity,
            population: Population::fit(likelihood, &counts),
            arms,
            tried_arms: counts.iter().filter(|arm| !arm.is_empty()).count(),
            level_probability: level.as_ref().map_or(0.0, Level::probability),
            level_now: level.map_or(Offset::NONE, |level| level.now()),
            visitors_now: exposures.map(Exposures::recent).unwrap_or_default(),
            fitted: trials.weights.now,
        };
        (factor, course)
    }

    pub fn likelihood(&self) -> Likelihood {
        self.quantity.likelihood()
    }

    /// An arm's counts since its last change, without the prior.
    pub fn counts(&self, arm: usize) -> Counts {
        self.likelihood().clamp(self.arms[arm].counts + self.arms[arm].added)
    }

    /// Adds to an arm between fits.
    pub fn add(&mut self, arm: usize, cell: &Cell, weight: Weight, outliers: &Outliers) {
        let counts = read(&self.quantity, outliers, arm, cell, weight);
        let counts = self.visitors_now.get(arm).map_or(counts, |visitors| visitors.remove(counts));
        let counts = self.level_now.remove(counts);
        let arm = &mut self.arms[arm];
        if arm.change.is_none_or(|change| cell.start >= change.at) {
            arm.added += counts;
        }
        if cell.start >= self.fitted {
            arm.fresh += counts;
        }
    }

    /// Whether an arm's decisions since the fit have turned out unlike what it predicted.
    pub fn is_surprised_by(&self, arm: usize) -> bool {
        let (likelihood, ArmFactor { counts, fresh, .. }) = (self.likelihood(), self.arms[arm]);
        let posterior = self.population.prior + likelihood.clamp(counts);
        let variance = likelihood.variance(posterior.mean()) * fresh.trials;
        // The 1 allows for the skew of a few rare outcomes.
        let variance = 1.0 + variance * (1.0 + fresh.trials / posterior.trials);
        (fresh.sum - fresh.trials * posterior.mean()).powi(2) > SURPRISE_ERRORS.powi(2) * variance
    }
}

/// An outlier still counts as an order in the rate of orders.
fn read(
    quantity: &Quantity,
    outliers: &Outliers,
    arm: usize,
    cell: &Cell,
    weight: Weight,
) -> Counts {
    match quantity {
        Quantity::Values(_) if outliers.excludes(arm, cell) => Counts::default(),
        _ => quantity.counts(arm, &cell.tally, weight),
    }
}

/// The better supported of two accounts: that the level stands still, or that it moves. Only
/// `auto` looks for changes of single arms.
fn explain(table: &Table, policy: Policy, burstiness: f64) -> (Course, Option<Level>) {
    let is_auto = policy == Policy::Auto;
    let wide = Population::fit(table.likelihood, &table.totals()).wide;
    let course = |table: Table| {
        let changes = if is_auto { Changes::find(&table, wide) } else { Changes::none(&table) };
        Course { table, changes }
    };
    let moving = Level::find(table, wide, burstiness).map(|(level, table)| (course(table), level));
    let still = course(table.clone());
    match moving {
        Some((moving, level))
            if LEVEL_PREFERENCE + level.support() + moving.changes.support
                > still.changes.support =>
        {
            (moving, Some(level))
        }
        _ => (still, None),
    }
}
