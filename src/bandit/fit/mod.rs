//! From evidence to what each arm's trials amount to.

mod pool;
mod sums;

use std::time::Duration;

pub use pool::Pool;
pub use sums::Sums;

use super::{ArmId, Bucket, Evidence, Experiment, Tally, Time};

/// What a fit needs of an experiment's arm.
#[derive(Debug, Clone)]
pub struct Subject {
    pub id: ArmId,
    pub history: Option<Tally>,
}

impl Subject {
    pub fn all(experiment: &Experiment) -> Vec<Subject> {
        let history = |name| experiment.history.get(name).copied();
        let arms = experiment.arms().iter();
        arms.map(|arm| Subject { id: arm.id, history: history(&arm.name) }).collect()
    }
}

pub fn discount(half_life: Option<Duration>, age: Duration) -> f64 {
    half_life.map_or(1.0, |half_life| (-age.div_duration_f64(half_life)).exp2())
}

pub fn sums(
    subjects: &[Subject],
    settings: &super::Settings,
    started: Time,
    evidence: &Evidence,
    now: Time,
) -> Vec<Sums> {
    let of = |subject: &Subject| {
        let mut sums = Sums::new(settings.reward);
        for cell in evidence.arms.get(&subject.id).into_iter().flat_map(|arm| &arm.cells) {
            let bucket = Bucket::of(cell.start, now);
            let age = (now.since(bucket.start) + now.since(bucket.end)) / 2;
            sums.add(&cell.tally, discount(settings.half_life, age), 1.0);
        }
        if let Some(history) = &subject.history {
            sums.add(history, discount(settings.half_life, now.since(started)), 1.0);
        }
        sums
    };
    subjects.iter().map(of).collect()
}
