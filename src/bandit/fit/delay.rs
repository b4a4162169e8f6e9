//! How long rewards take. A decision is a trial only as far as its reward would have come by now.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::bandit::LagBin;

/// The share of rewards that have arrived by each age. The default is all, at once.
#[derive(Debug, Clone, Default)]
pub struct Delay {
    /// By the start of each lag bin. Past the end, all have.
    arrived: Vec<f64>,
}

impl Delay {
    /// No reward arrives before the window closes.
    pub fn endless() -> Delay {
        Delay { arrived: vec![0.0; usize::from(LagBin::of(Duration::MAX).0) + 2] }
    }

    /// `cohorts` are the decisions made, with their ages.
    ///
    /// Long lags are scarce while few decisions are old, so each bin's count is divided by the
    /// decisions that have lived through it.
    pub fn learn(lags: &BTreeMap<LagBin, u64>, cohorts: &[(Duration, f64)]) -> Delay {
        let decisions: f64 = cohorts.iter().map(|(_, decisions)| decisions).sum();
        let rewards: f64 = lags.values().map(|count| *count as f64).sum();
        let bins = lags.last_key_value().map_or(0, |(last, _)| usize::from(last.0) + 1);
        if decisions == 0.0 || rewards == 0.0 || bins == 1 {
            return Delay::default();
        }
        let (mut past, mut inside) = (vec![0.0; bins + 1], vec![0.0; bins + 1]);
        for &(age, decisions) in cohorts {
            let (bin, part) = place(age);
            past[bin.min(bins)] += decisions;
            inside[bin.min(bins)] += decisions * part;
        }
        let mut rates = vec![0.0; bins];
        lags.iter().for_each(|(bin, count)| rates[usize::from(bin.0)] = *count as f64);
        let mut older = 0.0;
        for bin in (0..bins).rev() {
            older += past[bin + 1];
            // With one reward's worth of decisions more, a lone straggler cannot blow it up.
            rates[bin] /= older + inside[bin] + decisions / rewards;
        }
        let sums = rates.iter().scan(0.0, |sum, rate| {
            *sum += rate;
            Some(*sum)
        });
        let mut delay = Delay { arrived: std::iter::once(0.0).chain(sums).collect() };
        // Nothing is known of lags longer than the oldest decision's age.
        let oldest = cohorts.iter().filter(|cohort| cohort.1 > 0.0).map(|cohort| cohort.0).max();
        let all = oldest.and_then(|age| delay.at(age)).unwrap_or(delay.arrived[bins]);
        if all <= 0.0 {
            return Delay::default();
        }
        delay.arrived.iter_mut().for_each(|share| *share = (*share / all).min(1.0));
        delay
    }

    pub fn arrived_by(&self, age: Duration) -> f64 {
        self.at(age).unwrap_or(1.0)
    }

    fn at(&self, age: Duration) -> Option<f64> {
        let (bin, part) = (!self.arrived.is_empty()).then(|| place(age))?;
        let (start, end) = (self.arrived.get(bin)?, self.arrived.get(bin + 1)?);
        Some(start + part * (end - start))
    }
}

/// The bin that an age is in, and how far through it. The first bin takes no time.
fn place(age: Duration) -> (usize, f64) {
    let bin = LagBin::of(age);
    let (start, end) = (bin.start_ms(), LagBin(bin.0 + 1).start_ms());
    let part = ((age.as_secs_f64() * 1000.0 - start) / (end - start)).clamp(0.0, 1.0);
    (bin.0.into(), if bin.0 == 0 { 1.0 } else { part })
}
