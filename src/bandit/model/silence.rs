//! Arms whose reports fall short, under the rewards for which an unreported decision is no trial.
//!
//! A provider that has died is never reported, so its mean stays as good as it was. The share of
//! each arm's decisions that get a report is therefore followed like any other rate.

use super::changes::Changes;
use super::counts::{Counts, Likelihood};
use super::table::Table;
use super::undetected::{Search, UndetectedChange};
use crate::bandit::fit::{Trials, Weight};
use crate::bandit::{Cell, Time};

/// An arm falls short if it is reported less than this share as often as the best reported one.
const TOLERATED_SHARE: f64 = 0.9;
/// Both rates must be known with a log likelihood ratio of this much, which is four standard errors.
const LN_LIKELIHOOD_RATIO: f64 = 8.0;

/// An arm whose reports clearly fall short.
#[derive(Debug, Clone, Copy)]
pub struct Shortfall {
    /// Since its rate of reports last changed: the decisions that are overdue, and the reports.
    pub decisions: f64,
    pub reports: f64,
    /// The reports as a share of those that another arm would have had.
    pub share: f64,
    /// That it is being reported again.
    pub recovery: Option<UndetectedChange>,
}

/// The arms that fall short, by position. Decisions made from `due_before` on are not yet overdue.
pub fn shortfalls(trials: &Trials, due_before: Time) -> Vec<(usize, Shortfall)> {
    let read = |_, _, cell: &Cell, weight: Weight| match cell.start {
        Time(0) => Counts::default(),
        start if start >= due_before => Counts::default(),
        _ => Counts {
            trials: weight.arrived * cell.tally.decisions as f64,
            sum: cell.tally.rewards as f64,
        },
    };
    let table = Table::new(trials, Likelihood::Bernoulli, read);
    let changes = Changes::find(&table, Counts::UNIFORM);
    let best_rates = best_rates(&table, &changes);
    let search = Search { table: &table, changes: &changes, prior: Counts::UNIFORM, sign: 1.0 };
    let shortfall = |arm: usize| {
        let (since, row) = (changes.since(arm), table.row(arm));
        let owed = |rate: fn(&BestRate) -> f64| -> Counts {
            let epochs = row.iter().zip(&best_rates).skip(since);
            epochs.map(|(counts, best)| Counts::at(rate(best), counts.trials)).sum()
        };
        let (surely_owed, owed) = (owed(|best| best.at_least), owed(|best| best.estimate));
        // A decision's count and its report can lie in neighbouring buckets, so all reports count.
        let cells = trials.live(arm).filter(|(_, cell, _)| cell.start >= table.starts[since]);
        let reports = cells.map(|(_, cell, _)| cell.tally.rewards as f64).sum();
        let own = Likelihood::Bernoulli.clamp(Counts { trials: owed.trials, sum: reports });
        let tolerated = TOLERATED_SHARE * surely_owed.mean();
        if !(owed.trials >= 1.0 && own.mean() < tolerated && rules_out(own, tolerated)) {
            return None;
        }
        let fell = since + row[since..].iter().position(|counts| !counts.is_empty())?;
        let recovered =
            Counts::UNIFORM + Counts::at(owed.mean(), LN_LIKELIHOOD_RATIO / owed.mean());
        let recovery = search.return_to(arm, recovered, fell, own.mean());
        let share = own.sum / owed.sum;
        Some((arm, Shortfall { decisions: owed.trials, reports, share, recovery }))
    };
    (0..trials.arms()).filter_map(shortfall).collect()
}

#[derive(Clone, Copy, Default)]
struct BestRate {
    estimate: f64,
    at_least: f64,
}

/// For each epoch, the highest rate of reports that some arm surely had. If all arms fall silent
/// together, none of them is to blame.
fn best_rates(table: &Table, changes: &Changes) -> Vec<BestRate> {
    let mut best = vec![BestRate::default(); table.sizes.len()];
    for (arm, row) in table.rows().enumerate() {
        let mut rate = BestRate::default();
        for epochs in changes.segments(arm) {
            let counts = Likelihood::Bernoulli.clamp(Counts::total(&row[epochs.clone()]));
            // Where changes are frequent, an idle arm is taken to have changed too. Until it is
            // tried again, its last rate stands.
            if counts.trials >= 1.0 {
                rate = BestRate { estimate: counts.mean(), at_least: lower_bound(counts) };
            }
            let lower = best[epochs].iter_mut().filter(|best| best.at_least < rate.at_least);
            lower.for_each(|best| *best = rate);
        }
    }
    best
}

/// The highest rate below their mean that some counts rule out. Unlike a normal interval, it holds
/// for one report in one trial.
fn lower_bound(counts: Counts) -> f64 {
    let (mut bound, mut step) = (0.0, counts.mean());
    for _ in 0..10 {
        step /= 2.0;
        if rules_out(counts, bound + step) {
            bound += step;
        }
    }
    bound
}

fn rules_out(Counts { trials, sum }: Counts, rate: f64) -> bool {
    let term = |count: f64, chance: f64| {
        if count > 0.0 { count * libm::log(count / (trials * chance)) } else { 0.0 }
    };
    term(sum, rate) + term(trials - sum, 1.0 - rate) > LN_LIKELIHOOD_RATIO
}
