//! How much to hope for from an arm.
//!
//! Thompson sampling explores by chance alone, so half of its draws for an uncertain arm are too
//! low to learn anything and a few are far too high. Here most of the exploring is a bonus that an
//! arm can count on, and the draw is narrow.

use super::counts::{Counts, Law};

/// Nobody says how long an experiment will run. It is taken to have this many times its trials
/// still to come…
const HORIZON: f64 = 15.0;
/// …and this many more, in trials times their variance. For a low rate that is rewards.
const LEAST_HORIZON: f64 = 2500.0;
/// An arm's part of that falls with this power of their number: among many arms, less is lost by
/// overlooking one.
const CROWDING: f64 = 0.8;
/// The prior's mean is raised by this many of its deviations, so that a bad start is survived.
const OPTIMISM: f64 = 1.4;
/// That grows by this share for each e-fold of the horizon beyond [`LONG`]: the longer a run, the
/// more it costs to have given up on the best arm.
const GROWTH: f64 = 0.45;
/// A long horizon, in trials times their variance.
const LONG: f64 = 22000.0;
/// It also grows by this share while the level moves, since a bad start may have been a bad hour.
const UNREST: f64 = 0.4;
/// A rate's posterior leans the less to the right the higher it is, and needs that much less.
const LEAN: f64 = 2.8;
/// What [`boldness`] holds back, so that a race between close arms is not kept up for ever.
const RESERVE: f64 = 3.7;
/// The draw's deviation, as a share of the posterior's.
const WIDTH: f64 = 0.1;
/// An arm is a contender unless its horizon is more than this many times its trials.
const CONTENDER: f64 = 300.0;
/// A draw this many deviations high comes often enough to try an arm out.
const RARE_DRAW: f64 = 3.0;
/// The rate's bonus already pays for much of what there is to learn about the orders.
const ORDER_BONUS: f64 = 0.7;

/// An arm's score is `mean + bonus + width * z`, with `z` standard normal.
#[derive(Debug, Clone, Copy)]
pub struct Hope {
    pub mean: f64,
    pub bonus: f64,
    pub width: f64,
    /// The trials that the bonus and the width rest on.
    pub trials: f64,
}

/// What holds for all arms.
#[derive(Debug, Clone, Copy)]
pub struct Outlook {
    pub law: Law,
    prior: Counts,
    /// The trials over which an arm can repay what is spent on it.
    horizon: f64,
    /// From 0 to 1, how far to guard against a level that moves.
    unrest: f64,
    /// What optimism adds to each arm's sum.
    lift: f64,
    /// The factor on that for a long horizon and for unrest.
    growth: f64,
}

impl Outlook {
    /// `life` is the trials of all the `arms` so far.
    pub fn new(law: Law, prior: Counts, life: f64, arms: usize, unrest: f64) -> Outlook {
        let variance = law.variance(prior.mean());
        let horizon =
            (HORIZON * life + LEAST_HORIZON / variance) / libm::pow(arms as f64, CROWDING);
        let lift = OPTIMISM * (variance * prior.trials).sqrt();
        let growth = 1.0 + GROWTH * libm::log1p(horizon * variance / LONG) + UNREST * unrest;
        Outlook { law, prior, horizon, unrest, lift, growth }
    }

    /// `pending` trials leave the mean alone, but are no longer to be hoped for.
    pub fn hope(&self, counts: Counts, pending: f64) -> Hope {
        let Outlook { law, prior, horizon, unrest, lift, growth } = *self;
        let posterior = prior + law.possible(counts);
        let (mean, trials) = (posterior.mean(), posterior.trials + pending);
        let deviation = (law.variance(mean) / trials).sqrt();
        let lean = if law == Law::Rate { LEAN * mean.min(0.6) } else { 0.0 };
        let lift = growth * (lift - lean).max(0.0) / trials;
        // While the level moves, arms that took turns would be judged on different hours. So the
        // contenders get a full draw in place of boldness, which interleaves them.
        let full = unrest / (1.0 + horizon / trials / CONTENDER);
        let bold = (1.0 - full) * boldness(1.0 + horizon / trials, RESERVE);
        let width = (full + (1.0 - full) * WIDTH) * deviation;
        Hope { mean, bonus: lift + bold * deviation, width, trials }
    }
}

impl Hope {
    /// Widened, if need be, until a rare draw gets to `reach`, which rests on `trials`.
    pub fn reaching(self, reach: f64, trials: f64) -> Hope {
        let width = (reach - self.mean - self.bonus) / RARE_DRAW;
        if width > self.width { Hope { width, trials, ..self } } else { self }
    }

    /// The hope for revenue, from this for the rate and that for the share by which the arm's
    /// orders are above the mean. The two are independent, so their uncertainties add in squares.
    pub fn times_order(self, order: Hope) -> Hope {
        let (size, rate) = ((1.0 + order.mean).max(0.0), self.mean + self.bonus);
        let both = |of_rate: f64, of_order: f64| {
            ((of_rate * size).powi(2) + (of_order * rate).powi(2)).sqrt()
        };
        Hope {
            mean: self.mean * size,
            bonus: both(self.bonus, ORDER_BONUS * order.bonus),
            width: both(self.width, order.width),
            trials: self.trials,
        }
    }
}

/// How many deviations above its mean an arm is worth, if it has `ratio` times as many trials to
/// gain from as it has had. Like the Gittins index it grows as √(2 ln ratio); it is 0 at 1,
/// and a larger `reserve` makes it start slower.
pub fn boldness(ratio: f64, reserve: f64) -> f64 {
    let ln = libm::log(ratio);
    ((2.0 * ln.abs() + reserve * reserve).sqrt() - reserve).copysign(ln)
}
