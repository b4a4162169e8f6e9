//! A posterior's density, distribution function and quantiles.
//!
//! They come from a table of the density, summed. Unlike a continued fraction, that is as quick
//! and as exact at 1e12 trials as at ten, and a look-up is cheap enough for ranking 10,000 arms.
//!
//! There are three axes. A *value* is a mean reward. Its *level* is its logit if it is a rate,
//! which keeps apart rates too near 0 or 1 for a float, its logarithm if it is revenue, and
//! otherwise the value itself. The table is
//! evenly spaced in `t`, where `level = centre + width * sinh(t)`, so that a few hundred
//! entries cover both the peak and a long tail.

use super::Posterior;

const STEP: f64 = 1.0 / 32.0;
/// The table ends where the density is this part of its peak.
const NEGLIGIBLE: f64 = 1e-10;
const MOST_STEPS: usize = 960;

/// A distribution function on those three axes.
pub trait Curve {
    fn mean(&self) -> f64;
    /// The chance of a lower level.
    fn below(&self, level: f64) -> f64;
    /// The levels outside which there is no chance to speak of.
    fn ends(&self) -> [f64; 2];
    fn t(&self, level: f64) -> f64;
    fn level(&self, t: f64) -> f64;
    fn value(&self, level: f64) -> f64;
}

#[derive(Debug, Clone)]
pub struct Distribution {
    posterior: Posterior,
    /// -1 if this is the distribution of the negated mean.
    sign: f64,
    centre: f64,
    width: f64,
    /// The `t` of the first entry.
    first: f64,
    entries: Vec<Entry>,
    /// The levels of the first and the last entry.
    ends: [f64; 2],
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    /// The chance of less.
    below: f64,
    /// The density, per step.
    slope: f64,
}

impl Distribution {
    pub fn of(posterior: Posterior) -> Distribution {
        let (centre, width) = match posterior {
            Posterior::Beta { alpha, beta } => {
                ((alpha / beta).ln(), (1.0 / alpha + 1.0 / beta).sqrt().min(1.0))
            }
            Posterior::Gamma { mean, shape } => (mean.ln(), shape.recip().sqrt().min(1.0)),
            Posterior::Student { mean, scale, .. } => {
                (mean, scale.max(mean.abs() * 1e-13).max(1e-150))
            }
        };
        let side = |step: f64| {
            let growth = step.exp();
            let exps = std::iter::successors(Some(growth), move |exp| Some(exp * growth));
            exps.take(MOST_STEPS)
                .map(|exp| height(posterior, width, (exp - 1.0 / exp) / 2.0) * (exp + 1.0 / exp))
                .take_while(|height| *height > NEGLIGIBLE)
                .chain([0.0])
        };
        let mut heights: Vec<f64> = side(-STEP).collect();
        let first = -STEP * heights.len() as f64;
        heights.reverse();
        heights.extend([2.0].into_iter().chain(side(STEP)));
        let last = first + STEP * (heights.len() - 1) as f64;
        let ends = [first, last].map(|t| centre + width * t.sinh());
        Distribution { posterior, sign: 1.0, centre, width, first, entries: summed(&heights), ends }
    }

    /// The distribution of minus the mean reward, for ranking arms where lower is better.
    pub(super) fn negated(mut self) -> Distribution {
        self.entries.reverse();
        self.entries.iter_mut().for_each(|entry| entry.below = 1.0 - entry.below);
        Distribution {
            sign: -self.sign,
            centre: -self.centre,
            first: -self.first - STEP * (self.entries.len() - 1) as f64,
            ends: [-self.ends[1], -self.ends[0]],
            ..self
        }
    }

    pub fn mean(&self) -> f64 {
        self.sign * self.posterior.mean()
    }

    /// The value that the mean reward is under with this chance.
    pub fn quantile(&self, chance: f64) -> f64 {
        let after = self.entries.partition_point(|entry| entry.below < chance);
        let mut place = after.saturating_sub(1) as f64;
        for halvings in 1..=32 {
            let next = place + 1.0 / (1u64 << halvings) as f64;
            if self.interpolate(next).below < chance {
                place = next;
            }
        }
        self.value(self.level(self.first + STEP * place))
    }

    /// The equal-tailed 95% interval.
    pub fn interval(&self) -> [f64; 2] {
        [self.quantile(0.025), self.quantile(0.975)]
    }

    pub fn density(&self, value: f64) -> f64 {
        let value = self.sign * value;
        let (level, stretch) = match self.posterior {
            Posterior::Gamma { .. } if value <= 0.0 => return 0.0,
            Posterior::Gamma { .. } => (value.ln(), value),
            Posterior::Beta { .. } if value <= 0.0 || value >= 1.0 => return 0.0,
            Posterior::Beta { .. } => ((value / (1.0 - value)).ln(), value * (1.0 - value)),
            Posterior::Student { .. } => (value, 1.0),
        };
        let t = self.t(self.sign * level);
        self.interpolate((t - self.first) / STEP).slope / (STEP * self.width * t.cosh() * stretch)
    }

    /// The cubic through the two entries around `place`, with their slopes.
    fn interpolate(&self, place: f64) -> Entry {
        let place = place.max(0.0);
        let index = (place as usize).min(self.entries.len());
        let [left, right, ..] = self.entries[index..] else {
            return Entry { below: 1.0, slope: 0.0 };
        };
        let (x, rise) = (place - index as f64, right.below - left.below);
        let square = 3.0 * rise - 2.0 * left.slope - right.slope;
        let cube = left.slope + right.slope - 2.0 * rise;
        Entry {
            below: left.below + (x * (left.slope + x * (square + x * cube))).max(0.0).min(rise),
            slope: (left.slope + x * (2.0 * square + 3.0 * x * cube)).max(0.0),
        }
    }
}

impl Curve for Distribution {
    fn mean(&self) -> f64 {
        Distribution::mean(self)
    }

    fn below(&self, level: f64) -> f64 {
        if level >= self.ends[1] {
            return 1.0;
        }
        self.interpolate((self.t(level) - self.first) / STEP).below
    }

    fn ends(&self) -> [f64; 2] {
        self.ends
    }

    fn t(&self, level: f64) -> f64 {
        // Twice as quick as `asinh`, and as exact in absolute terms.
        let z = (level - self.centre) / self.width;
        (z.abs() + (z * z + 1.0).sqrt()).ln().min(700.0).copysign(z)
    }

    fn level(&self, t: f64) -> f64 {
        self.centre + self.width * t.sinh()
    }

    fn value(&self, level: f64) -> f64 {
        match self.posterior {
            Posterior::Beta { .. } => self.sign / (1.0 + (-self.sign * level).exp()),
            Posterior::Gamma { .. } => self.sign * (self.sign * level).exp(),
            Posterior::Student { .. } => level,
        }
    }
}

/// The density of the level at `z` widths from the centre, as a part of its peak.
fn height(posterior: Posterior, width: f64, z: f64) -> f64 {
    match posterior {
        Posterior::Student { freedom, .. } => {
            (-(freedom + 1.0) / 2.0 * (z * z / freedom).ln_1p()).exp()
        }
        Posterior::Gamma { shape, .. } => (shape * (width * z - (width * z).exp_m1())).exp(),
        Posterior::Beta { alpha, beta } => {
            // Mirrored so that the rate is at most a half, where nothing cancels.
            let (few, many) = (alpha.min(beta), alpha.max(beta));
            let shift = if alpha <= beta { width * z } else { -width * z };
            let rate = few / (few + many);
            let log_odds_sum =
                if shift < 500.0 { (rate * shift.exp_m1()).ln_1p() } else { shift + rate.ln() };
            (few * shift - (few + many) * log_odds_sum).exp()
        }
    }
}

/// Integrates evenly spaced heights by the cubic through each four, and scales the total to 1.
fn summed(heights: &[f64]) -> Vec<Entry> {
    let at = |index: usize| heights.get(index).copied().unwrap_or(0.0);
    let mut total = 0.0;
    let entry = |i: usize| {
        let entry = Entry { below: total, slope: at(i) };
        let inner = 13.0 * (at(i) + at(i + 1));
        total += ((inner - at(i.wrapping_sub(1)) - at(i + 2)) / 24.0).max(0.0);
        entry
    };
    let mut entries: Vec<Entry> = (0..heights.len()).map(entry).collect();
    for entry in &mut entries {
        *entry = Entry { below: entry.below / total, slope: entry.slope / total };
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: [f64; 2], expected: [f64; 2]) {
        // The table is good to about 1e-6 of chance, which moves an end by 1e-5 of the width.
        let tolerance = 1e-5 * (expected[1] - expected[0]);
        let near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
        assert!(near, "{found:?} is not {expected:?}");
    }

    /// The references are `scipy.stats.beta(alpha, beta).interval(0.95)`.
    #[test]
    fn a_rates_interval_is_right_at_any_count() {
        for (alpha, beta, expected) in [
            (0.01, 10.0, [3.7044345253281e-162, 4.9446266126480e-03]),
            (0.5, 0.5, [1.5413331334360e-03, 9.9845866686656e-01]),
            (1.0, 1.0, [2.5000000000000e-02, 9.7500000000000e-01]),
            (11.0, 91.0, [5.5637223835303e-02, 1.7455282607712e-01]),
            (1.0, 1e9, [2.5317807983969e-11, 3.6888794473100e-09]),
            (1e6, 3.0, [9.9999277534565e-01, 9.9999938132869e-01]),
            (1e8, 1e8, [4.9993070480903e-01, 5.0006929519097e-01]),
            (3e10, 1e12, [2.9125888842703e-02, 2.9126538345882e-02]),
        ] {
            assert_near(Distribution::of(Posterior::Beta { alpha, beta }).interval(), expected);
        }
    }

    /// The references are `scipy.stats.t(freedom).ppf(0.975)`.
    #[test]
    fn a_means_interval_is_right_at_any_count() {
        for (freedom, t) in [(1.0, 12.706205), (3.0, 3.182446), (30.0, 2.042272), (1e12, 1.959964)]
        {
            let posterior = Posterior::Student { mean: 1e9, scale: 2.0, freedom };
            assert_near(Distribution::of(posterior).interval(), [1e9 - 2.0 * t, 1e9 + 2.0 * t]);
        }
    }

    /// The references are the 2.5% and 97.5% points of chi-square, with 2 and 100 degrees of freedom.
    #[test]
    fn a_revenues_interval_is_right_and_so_is_its_negation() {
        for (shape, [low, high]) in
            [(1.0, [0.050_635_6, 7.377_759]), (50.0, [74.221_93, 129.561_2])]
        {
            let distribution = Distribution::of(Posterior::Gamma { mean: 2.0 * shape, shape });
            assert_near(distribution.interval(), [low, high]);
            assert_near(distribution.negated().interval(), [-high, -low]);
        }
    }

    #[test]
    fn the_density_is_the_formulas() {
        let distribution = Distribution::of(Posterior::Beta { alpha: 2.0, beta: 3.0 });
        for x in [0.0, 0.01, 0.3, 0.9, 1.0] {
            assert!((distribution.density(x) - 12.0 * x * (1.0 - x) * (1.0 - x)).abs() < 1e-4);
        }
    }
}
