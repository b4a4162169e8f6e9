//! From evidence to what each arm's trials amount to, after delay, slot and discount.

mod delay;
mod missing;
mod pool;
mod refunds;
mod slots;
mod sums;
mod timeline;

use std::time::Duration;

use delay::Delay;
pub use missing::with_missing_rewards;
pub use pool::Pool;
pub use refunds::with_refunds_to_come;
pub use sums::{Sums, Weight};
pub use timeline::Timeline;

use super::context::{ContextEvidence, ValueSeries};
use super::{ArmId, Cell, Evidence, Experiment, Magnitude, RewardKind, Settings, Tally, Time};

/// What a fit needs of an experiment.
#[derive(Debug, Clone)]
pub struct FitInput {
    pub settings: Settings,
    started: Time,
    arms: Vec<InputArm>,
}

#[derive(Debug, Clone)]
struct InputArm {
    id: ArmId,
    is_enabled: bool,
    history: Option<Box<Tally>>,
}

impl FitInput {
    pub fn of(experiment: &Experiment) -> FitInput {
        let arms = experiment.arms().iter().map(|arm| InputArm {
            id: arm.id,
            is_enabled: experiment.is_enabled(arm),
            history: experiment.history.get(&arm.name).copied().map(Box::new),
        });
        let (settings, started) = (experiment.settings().clone(), experiment.started);
        FitInput { settings, started, arms: arms.collect() }
    }

    pub fn arm_ids(&self) -> impl Iterator<Item = ArmId> {
        self.arms.iter().map(|arm| arm.id)
    }

    pub fn is_enabled(&self, arm: usize) -> bool {
        self.arms[arm].is_enabled
    }
}

/// What to allow for in weighing a decision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Corrections {
    pub delay: bool,
    pub slots: bool,
}

/// An experiment's trials at one time, each with its weight.
pub struct Trials<'a> {
    pub input: &'a FitInput,
    pub timeline: Timeline,
    pub weights: Weights,
    evidence: &'a Evidence,
    cells: Vec<&'a [Cell]>,
    histories: Vec<Option<Cell>>,
    /// The weight in each bucket, before the slot's bias.
    by_bucket: Vec<Weight>,
    /// The missing reward if it is in force, and the time before which a report is overdue.
    missing: Option<(f64, Time)>,
}

impl<'a> Trials<'a> {
    pub fn new(
        input: &'a FitInput,
        evidence: &'a Evidence,
        corrections: Corrections,
        now: Time,
    ) -> Self {
        let Settings { reward, window, half_life, .. } = input.settings;
        let cells_of = |id| evidence.arms.get(id).map_or(&[][..], |arm| &arm.cells);
        let cells: Vec<_> = input.arms.iter().map(|arm| cells_of(&arm.id)).collect();
        let history = |(arm, cells): (&InputArm, &&[Cell])| {
            let tally = **arm.history.as_ref()?;
            let tally = if reward == RewardKind::Revenue { as_orders(tally, cells) } else { tally };
            Some(Cell { start: Time(0), slot: 0, magnitude: Magnitude::NONE, tally })
        };
        let histories: Vec<_> = input.arms.iter().zip(&cells).map(history).collect();
        let timeline = Timeline::new(evidence.first_trial().unwrap_or(now), now);
        // A unit's window runs from each visit, so its reward can come later than one window.
        let longest_lag = evidence.lags.last_key_value().map_or(0.0, |(bin, _)| bin.start_ms());
        let window = if longest_lag > window.as_millis() as f64 { Duration::MAX } else { window };
        let mut weights =
            Weights { now, half_life, window, delay: Delay::default(), slots: Vec::new() };
        if corrections.delay {
            // History says that rewards do come. Until one has, silence must not overrule it.
            let is_waiting = evidence.lags.is_empty() && histories.iter().any(Option::is_some);
            weights.delay =
                if is_waiting { Delay::endless() } else { learn_delay(evidence, &timeline) };
        }
        let by_bucket = timeline.ages.iter().map(|age| weights.at(*age, *age, 0)).collect();
        let missing = missing::missing_reward_in_force(evidence, &input.settings, now)
            .map(|value| (value, missing::overdue_before(evidence, window, now)));
        let mut trials =
            Trials { input, timeline, weights, evidence, cells, histories, by_bucket, missing };
        let has_slots = || trials.cells.iter().copied().flatten().any(|cell| cell.slot > 0);
        if corrections.slots && reward.silence_is_zero() && has_slots() {
            trials.weights.slots = trials.learn_slots();
        }
        trials
    }

    pub fn arms(&self) -> usize {
        self.cells.len()
    }

    /// An arm's live cells, each with the number of its bucket.
    pub fn live(&self, arm: usize) -> impl Iterator<Item = (usize, &Cell, Weight)> {
        self.timeline.place(self.cells[arm]).map(|(bucket, cell)| {
            let weight = Weight { seen: self.weights.seen(cell.slot), ..self.by_bucket[bucket] };
            (bucket, cell, weight)
        })
    }

    /// Whether some of the experiment's decisions went to arms that it no longer has.
    pub fn has_removed_arms(&self) -> bool {
        let Evidence { arms, freed, .. } = self.evidence;
        let kept = self.input.arms.iter().filter(|arm| arms.contains_key(&arm.id));
        freed.decisions > 0 || kept.count() < arms.len()
    }

    pub fn context(&self) -> &'a ContextEvidence {
        &self.evidence.context
    }

    /// An arm's tallies for one value of an attribute, as [`Trials::live`] gives its cells.
    pub fn of_value(
        &self,
        series: &ValueSeries<'a>,
    ) -> impl Iterator<Item = (usize, Tally, Weight)> {
        let slots = series.key.slots();
        let seen =
            slots.clone().map(|slot| self.weights.seen(slot)).sum::<f64>() / slots.len() as f64;
        series.outcomes.iter().scan(0, move |bucket, &(start, outcomes)| {
            let (bucket, mut tally) = (self.timeline.advance(bucket, start), Tally::from(outcomes));
            if let Some((value, _)) = self.missing.filter(|(_, overdue)| start < *overdue) {
                let unreported = (tally.decisions - tally.rewards).max(0) as u64;
                tally += &Tally { decisions: 0, ..Tally::of_values(unreported, value, 0.0) };
            }
            Some((bucket, tally, Weight { seen, ..self.by_bucket[bucket] }))
        })
    }

    /// An arm's warm-start history, which is as old as the experiment.
    pub fn history(&self, arm: usize) -> Option<(&Cell, Weight)> {
        let age = self.weights.now.since(self.input.started);
        Some((self.histories[arm].as_ref()?, self.weights.at(age, Duration::MAX, 0)))
    }

    /// Each arm's sums over the cells that `counts` accepts. History starts at time 0.
    pub fn sums(&self, counts: impl Fn(usize, &Cell) -> bool) -> Vec<Sums> {
        let of = |arm| {
            let mut sums = Sums::new(self.input.settings.reward);
            let cells =
                self.live(arm).map(|(_, cell, weight)| (cell, weight)).chain(self.history(arm));
            for (cell, weight) in cells.filter(|(cell, _)| counts(arm, cell)) {
                sums.add(&cell.tally, weight);
            }
            sums
        };
        (0..self.arms()).map(of).collect()
    }

    /// The share of all decisions that went to arms which have since been removed.
    pub fn removed_share(&self) -> f64 {
        let decisions =
            |cells: &[Cell]| cells.iter().map(|cell| cell.tally.decisions as f64).sum::<f64>();
        let kept: f64 = self.evidence.arms.values().map(|arm| decisions(&arm.cells)).sum();
        let current: f64 = self.cells.iter().map(|cells| decisions(cells)).sum();
        let all = kept + self.evidence.freed.decisions as f64;
        ((all - current) / all.max(1.0)).clamp(0.0, 1.0)
    }

    /// The time before which a decision's report is overdue. `None` where silence has a value.
    pub fn overdue_before(&self) -> Option<Time> {
        let (settings, now) = (&self.input.settings, self.weights.now);
        let has_value = settings.reward.silence_is_zero() || self.missing.is_some();
        (!has_value).then(|| missing::overdue_before(self.evidence, settings.window, now))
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

/// A warm start gives revenue as a mean and a variance. This keeps both, and adds a number of
/// orders: as many as it takes at the size of the arm's `live` ones.
fn as_orders(history: Tally, live: &[Cell]) -> Tally {
    let (revenue, live) = (history.sum.hi(), live.iter().map(|cell| &cell.tally).sum::<Tally>());
    if revenue <= 0.0 {
        return Tally { rewards: 0, ..history };
    }
    // One more order has the size that the history implies if orders are exponential.
    let implied = history.squares.hi() / (2.0 * revenue);
    let size = (live.sum.hi().max(0.0) + implied) / (live.rewards.max(0) + 1) as f64;
    // Fewer orders than this could not have so small a variance.
    let fewest = (revenue * revenue / history.squares.hi()).ceil();
    Tally { rewards: ((revenue / size).max(fewest) as i64).min(history.decisions), ..history }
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
