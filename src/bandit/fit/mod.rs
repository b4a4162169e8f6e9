//! From evidence to what each arm's trials amount to, after delay, slot and discount.

mod delay;
mod pool;
mod slots;
mod sums;
mod timeline;

use std::time::Duration;

use delay::Delay;
pub use pool::Pool;
pub use sums::{Sums, Weight};
pub use timeline::Timeline;

use super::{ArmId, Cell, Evidence, Experiment, Settings, Tally, Time};

/// What a fit needs of an experiment.
#[derive(Debug, Clone)]
pub struct Subject {
    pub settings: Settings,
    started: Time,
    arms: Vec<(ArmId, Option<Tally>)>,
}

impl Subject {
    pub fn of(experiment: &Experiment) -> Subject {
        let history = |name| experiment.history.get(name).copied();
        Subject {
            settings: experiment.settings().clone(),
            started: experiment.started,
            arms: experiment.arms().iter().map(|arm| (arm.id, history(&arm.name))).collect(),
        }
    }
}

/// What to allow for where silence is zero. Elsewhere only a report makes a trial anyway.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Corrections {
    pub delay: bool,
    pub slots: bool,
}

/// An experiment's trials at one time, each with its weight.
pub struct Trials<'a> {
    pub subject: &'a Subject,
    pub timeline: Timeline,
    pub weights: Weights,
    cells: Vec<&'a [Cell]>,
    /// The weight in each bucket, before the slot's bias.
    by_bucket: Vec<Weight>,
}

impl<'a> Trials<'a> {
    pub fn new(
        subject: &'a Subject,
        evidence: &'a Evidence,
        corrections: Corrections,
        now: Time,
    ) -> Self {
        let Settings { reward, window, half_life, .. } = subject.settings;
        let cells_of = |id| evidence.arms.get(id).map_or(&[][..], |arm| &arm.cells);
        let cells: Vec<_> = subject.arms.iter().map(|(id, _)| cells_of(id)).collect();
        let first = evidence.arms.values().filter_map(|arm| Some(arm.cells.first()?.start)).min();
        let timeline = Timeline::new(first.unwrap_or(now), now);
        let mut weights =
            Weights { now, half_life, window, delay: Delay::default(), slots: Vec::new() };
        if corrections.delay && reward.silence_is_zero() {
            // History says that rewards do come. Until one has, silence must not overrule it.
            let is_waiting = evidence.lags.is_empty()
                && subject.arms.iter().any(|(_, history)| history.is_some());
            weights.delay =
                if is_waiting { Delay::endless() } else { learn_delay(evidence, &timeline) };
        }
        let by_bucket = timeline.ages.iter().map(|age| weights.at(*age, *age, 0)).collect();
        let mut trials = Trials { subject, timeline, weights, cells, by_bucket };
        let has_slots = || trials.cells.iter().copied().flatten().any(|cell| cell.slot > 0);
        if corrections.slots && reward.silence_is_zero() && has_slots() {
            trials.weights.slots = trials.learn_slots();
        }
        trials
    }

    pub fn arms(&self) -> usize {
        self.cells.len()
    }

    /// An arm's live tallies, each with the number of its bucket.
    pub fn live(&self, arm: usize) -> impl Iterator<Item = (usize, &Tally, Weight)> {
        self.timeline.place(self.cells[arm]).map(|(bucket, cell)| {
            let weight = Weight { seen: self.weights.seen(cell.slot), ..self.by_bucket[bucket] };
            (bucket, &cell.tally, weight)
        })
    }

    /// An arm's warm-start history, which is as old as the experiment.
    pub fn history(&self, arm: usize) -> Option<(&Tally, Weight)> {
        let tally = self.subject.arms[arm].1.as_ref()?;
        Some((
            tally,
            self.weights.at(self.weights.now.since(self.subject.started), Duration::MAX, 0),
        ))
    }

    /// Each arm's sums: of everything, or of the live trials from a given time.
    pub fn sums(&self, since: Option<Time>) -> Vec<Sums> {
        let of = |arm| {
            let mut sums = Sums::new(self.subject.settings.reward);
            for (bucket, tally, weight) in self.live(arm) {
                if since.is_none_or(|since| self.timeline.starts[bucket] >= since) {
                    sums.add(tally, weight);
                }
            }
            if let Some((tally, weight)) = self.history(arm).filter(|_| since.is_none()) {
                sums.add(tally, weight);
            }
            sums
        };
        (0..self.arms()).map(of).collect()
    }

    fn learn_slots(&self) -> Vec<f64> {
        let showings = |cells: &&[Cell]| {
            let mut slots = slots::Showings::new();
            for (bucket, cell) in self.timeline.place(cells) {
                let (slot, weight) = (usize::from(cell.slot), self.by_bucket[bucket]);
                slots.resize(slots.len().max(slot + 1), (0.0, 0.0));
                slots[slot].0 += weight.trials(&cell.tally);
                slots[slot].1 += weight.discount * cell.tally.rewards as f64;
            }
            slots
        };
        slots::biases(&self.cells.iter().map(showings).collect::<Vec<_>>())
    }
}

fn learn_delay(evidence: &Evidence, timeline: &Timeline) -> Delay {
    let mut cohorts: Vec<_> = timeline.ages.iter().map(|age| (*age, 0.0)).collect();
    for (bucket, cell) in evidence.arms.values().flat_map(|arm| timeline.place(&arm.cells)) {
        cohorts[bucket].1 += cell.tally.decisions as f64;
    }
    Delay::learn(&evidence.lags, &cohorts)
}

/// How a trial is weighted at one time.
#[derive(Debug, Clone)]
pub struct Weights {
    pub now: Time,
    half_life: Option<Duration>,
    window: Duration,
    delay: Delay,
    slots: Vec<f64>,
}

impl Weights {
    /// For decisions of this age, whose rewards have had `waited` to come.
    pub fn at(&self, age: Duration, waited: Duration, slot: u8) -> Weight {
        let halvings = |half_life| libm::exp2(-age.div_duration_f64(half_life));
        Weight {
            discount: self.half_life.map_or(1.0, halvings),
            arrived: if waited >= self.window { 1.0 } else { self.delay.arrived_by(waited) },
            seen: self.seen(slot),
        }
    }

    /// A slot that is new since the fit is taken to be like the last.
    fn seen(&self, slot: u8) -> f64 {
        self.slots.get(usize::from(slot)).or(self.slots.last()).copied().unwrap_or(1.0)
    }
}
