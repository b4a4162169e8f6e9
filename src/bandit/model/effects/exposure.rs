//! What visitors each arm has had, and when.
//!
//! An arm that is given the visitors who suit it earns more, with no change of its own. So the rest
//! of the model first takes out of each arm's trials what their visitors account for.

use super::Effects;
use super::observed::Observations;
use crate::bandit::context::AttributeId;
use crate::bandit::model::counts::Counts;
use crate::bandit::model::offset::{Link, Offset};

/// An arm's next visitors are taken to be like those of its last so many trials.
const RECENT_TRIALS: f64 = 200.0;

#[derive(Debug, Clone)]
pub struct Exposures {
    link: Link,
    zero: f64,
    buckets: usize,
    /// By arm and then by bucket: the mean effect of the visitors, and their trials.
    levels: Vec<(f64, f64)>,
}

impl Exposures {
    /// By the attributes that `counts` accepts.
    pub fn new(
        observations: &Observations,
        effects: &Effects,
        counts: impl Fn(AttributeId) -> bool,
    ) -> Exposures {
        let Observations { link, arms, buckets, .. } = *observations;
        let mut levels = vec![(0.0, 0.0_f64); arms * buckets];
        for observed in observations.attributes.iter().filter(|it| counts(it.attribute)) {
            let Some(fit) = effects.of(observed.attribute) else { continue };
            let sizes: Vec<f64> = fit.cells.iter().map(|cell| link.size(cell.mean)).collect();
            let (least, most) = sizes.iter().fold((f64::MAX, f64::MIN), |(least, most), size| {
                (size.min(least), size.max(most))
            });
            let mut sums = vec![Counts::default(); arms * buckets];
            for entry in &observed.entries {
                let size = sizes[entry.group as usize * arms + entry.arm as usize];
                sums[entry.arm as usize * buckets + entry.bucket as usize] +=
                    Counts::at(size, entry.counts.trials);
            }
            for ((level, trials), sum) in
                levels.iter_mut().zip(sums).filter(|it| it.1.trials > 1e-9)
            {
                *level += link.level(sum.mean().clamp(least, most));
                *trials = trials.max(sum.trials);
            }
        }
        Exposures { link, zero: observations.score_mean.unwrap_or(0.0), buckets, levels }
    }

    /// Takes from `newer` the arms and buckets that `is_current` accepts.
    pub fn update(&mut self, newer: &Exposures, is_current: impl Fn(usize, usize) -> bool) {
        for (index, (level, newer)) in self.levels.iter_mut().zip(&newer.levels).enumerate() {
            if is_current(index / self.buckets, index % self.buckets) {
                *level = *newer;
            }
        }
    }

    pub fn of(&self, arm: usize, bucket: usize) -> Offset {
        Offset::new(self.link, self.levels[arm * self.buckets + bucket].0).with_zero(self.zero)
    }

    /// For each arm's trials until the next fit.
    pub fn recent(&self) -> Vec<Offset> {
        let of_arm = |levels: &[(f64, f64)]| {
            let mut recent = Counts::at(self.link.size(0.0), 1.0);
            for (level, trials) in levels.iter().rev() {
                if recent.trials < RECENT_TRIALS {
                    recent += Counts::at(self.link.size(*level), *trials);
                }
            }
            Offset::of_size(self.link, recent.mean()).with_zero(self.zero)
        };
        self.levels.chunks(self.buckets).map(of_arm).collect()
    }
}
