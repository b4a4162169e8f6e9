//! The change that an arm may have had while it was hardly served.
//!
//! Each possible change is a new arm that started then, with only the trials since. It is worth
//! trying as a new arm would be, but over a horizon that is cut down by how unlikely it is.

use super::changes::Changes;
use super::counts::{Counts, Law};
use super::hope::boldness;
use super::table::{Table, Window};

/// The unannounced changes to expect in a lifetime in which none has been seen.
const UNSEEN: f64 = 0.006;
/// That falls once the trials are worth this many priors, so that a calm experiment's regret grows
/// with the logarithm of its length and not with the root.
const LONG_CALM: f64 = 2000.0;
/// Where one trial tells the arms apart, a prior still counts as this much for that.
const LEAST_PRIOR: f64 = 0.1;
/// A change that can come at any time can also be looked for later. So looking now gains only
/// this many times the change's age, and not the whole future.
const GAIN_PER_AGE: f64 = 14.0;
/// One that came with another arm's must be looked for now, and gains this many lifetimes.
const GAIN_IN_COMPANY: f64 = 2.0;
/// A doubt is acted on only by a rare draw, so little of its boldness is held back.
const DOUBT_RESERVE: f64 = 0.5;

#[derive(Debug, Clone, Copy)]
pub struct Doubt {
    /// The trials since the change.
    pub window: Window,
    /// The horizon, times the probability.
    stake: f64,
}

impl Doubt {
    /// The most hopeful one for an arm, whose counts by epoch are `row`.
    pub fn find(
        arm: usize,
        row: &[Counts],
        table: &Table,
        changes: &Changes,
        rival: Counts,
    ) -> Option<Doubt> {
        let (past, life) = (&changes.pasts[arm], table.total());
        let unannounced =
            changes.unannounced + UNSEEN / (1.0 + life / rival.trials.max(LEAST_PRIOR) / LONG_CALM);
        let gain_per_age = GAIN_PER_AGE * unannounced / changes.rate;
        // The further behind an arm is, the more a look at it costs.
        let known = rival + table.law.possible(row[past.since..].iter().copied().sum());
        let gap = (rival.mean() - known.mean()).max(0.0);
        let thrift = 1.0 / (1.0 + gap * gap * rival.trials / table.law.variance(rival.mean()));
        let (mut counts, mut age, mut stake) = (Counts::default(), 0.0, 0.0);
        let (mut best, mut best_reach) = (None, f64::MIN);
        for epoch in (past.since + 1..row.len()).rev() {
            counts += row[epoch];
            age += table.sizes[epoch];
            let [alone, in_company] = changes.hazard(arm, epoch);
            let horizon =
                thrift * (alone * gain_per_age * age + in_company * GAIN_IN_COMPANY * life);
            stake += past.chances[epoch] * horizon / (alone + in_company).max(f64::MIN_POSITIVE);
            // Of several windows with the same counts, the longest has the largest stake.
            if stake > 0.0 && (epoch == past.since + 1 || !row[epoch - 1].is_empty()) {
                let doubt = Doubt { window: Window { since: table.starts[epoch], counts }, stake };
                let (reach, _) = doubt.reach(table.law, rival, 0.0);
                if reach > best_reach {
                    (best, best_reach) = (Some(doubt), reach);
                }
            }
        }
        best
    }

    /// The score that the arm deserves on account of this, and the trials that it rests on.
    pub fn reach(&self, law: Law, rival: Counts, pending: f64) -> (f64, f64) {
        let posterior = rival + law.possible(self.window.counts);
        let (mean, trials) = (posterior.mean(), posterior.trials + pending);
        // However little it takes to find out, it takes a whole trial.
        let boldness = boldness(self.stake / (trials + 1.0), DOUBT_RESERVE);
        (mean + boldness * (law.variance(mean) / trials).sqrt(), trials)
    }
}
