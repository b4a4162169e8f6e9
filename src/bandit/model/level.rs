//! A level that moves all arms together, as a sale or the time of day does.
//!
//! Without it each dip would look like the leader failing, and an arm tried at a good hour would
//! look good. The level and the arms' means are fitted together, so an arm that ran only while the
//! level was hard to tell is left that much less certain.

use super::counts::Counts;
use super::offset::{Link, Offset};
use super::regression::Regression;
use super::table::Table;
use super::walk::{Step, Walk};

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
/// Under a split, a level that more likely moves than not may vary this many times as much.
const FREE_LEVEL: f64 = 25.0;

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
    /// `burstiness` is the weight of that doubt, and 0 under a split.
    pub fn find(table: &Table, prior: Counts, burstiness: f64) -> Option<(Level, Table)> {
        let link = Link::for_mean(table.likelihood, prior.mean());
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
        // Arms that run evenly can be compared within each epoch, so a sure level is left nearly
        // free. Whatever the prior held back of a sudden sale would go to the arm that was ramped up.
        if burstiness == 0.0 && ln_odds > 0.0 {
            walk.variance *= FREE_LEVEL;
        }
        let steps: Vec<Step> = walk.steps(&table.sizes).collect();
        // The variance of the level that an arm met in an epoch, about the epoch's mean level.
        let hidden = |arm: usize, epoch: usize| {
            let in_a_row = walk.variance_over(table.row(arm)[epoch].trials);
            burstiness
                * unevenness(table, arm, epoch)
                * (in_a_row - steps[epoch].scale.powi(2)).max(0.0)
        };
        let weighted = table.map(|arm, epoch, counts| {
            counts * (1.0 / (1.0 + hidden(arm, epoch) * regression.precision(arm, epoch)))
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

/// From 0 to 1, how unevenly an arm ran within an epoch. That cannot be seen, so it is taken from
/// how far the arm's share there is from its shares in the neighbouring epochs.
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
