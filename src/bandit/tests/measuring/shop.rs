//! A shop that is played against the server's own learner and chooser, on a virtual clock.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rayon::prelude::*;

use crate::bandit::context::Context;
use crate::bandit::{
    ArmId, Assignment, CellKey, Cohort, Definition, Edit, Experiment, Generator, LagBin, Learner,
    MetricId, Options, Pick, Request, RewardKind, Scratch, Tally, Time, reward_deltas,
};

pub const TICKS: u32 = 200;
const TICK: Duration = Duration::from_mins(15);

#[derive(Debug, Clone)]
pub struct Shop {
    pub options: Options,
    /// Each arm's chance of a reward, for two kinds of visitor. A `context` tells them apart.
    pub rates: Vec<[f64; 2]>,
    /// Each run multiplies each of those by `exp(spread × z)`.
    pub spread: f64,
    /// Likewise the chance of a value of the first metric, if there is one.
    pub metric_rates: Vec<[f64; 2]>,
    /// All rates swing by this part of themselves, twice in a run.
    pub season: f64,
    /// The mean of an exponential delay.
    pub delay: Duration,
    pub calls_a_tick: u32,
    pub slots: usize,
    /// Each call is a new unit's. One in five orders three times as often, over several visits.
    pub has_units: bool,
    /// The first kind of visitor is not eligible for the last arm.
    pub has_audiences: bool,
    /// Settings to change, by tick.
    pub updates: Vec<(u32, Options)>,
}

pub struct Run {
    shop: Shop,
    pub experiment: Experiment,
    pub learner: Learner,
    pub now: Time,
    /// What the policy's cohort can expect to earn beyond the first arm.
    pub true_gain: f64,
    /// By arm.
    pub decisions: Vec<u64>,
    tick: u32,
    phase: f64,
    due: BTreeMap<u32, Vec<(CellKey, Tally)>>,
    rng: Generator,
}

impl Shop {
    /// Two days, with the same rates for both kinds of visitor.
    pub fn new(options: Options, rates: &[f64]) -> Shop {
        Shop {
            options,
            rates: rates.iter().map(|rate| [*rate; 2]).collect(),
            spread: 0.0,
            metric_rates: Vec::new(),
            season: 0.0,
            delay: Duration::ZERO,
            calls_a_tick: 200,
            slots: 1,
            has_units: false,
            has_audiences: false,
            updates: Vec::new(),
        }
    }

    /// What `play` makes of each run: of `quick` runs, unless `VERDICT_RUNS` says otherwise.
    pub fn runs<T: Send>(&self, quick: u64, play: impl Fn(Run) -> T + Sync) -> Vec<T> {
        let runs = std::env::var("VERDICT_RUNS").map_or(quick, |runs| runs.parse().unwrap());
        let first = ArmId::of(&format!("{:?}", (&self.rates, self.season, self.delay))).0 >> 1;
        (first..first + runs).into_par_iter().map(|seed| play(self.start(seed))).collect()
    }

    pub fn start(&self, seed: u64) -> Run {
        let (mut shop, mut rng) = (self.clone(), Generator::seed_from_u64(seed));
        for rate in shop.rates.iter_mut().flatten() {
            *rate *= (self.spread * rng.sample::<f64, _>(StandardNormal)).exp();
        }
        let now = Time(rng.random_range(1 << 40..1 << 41));
        let names: Vec<String> = (0..self.rates.len()).map(|arm| arm.to_string()).collect();
        let definition = Definition::new(&names, &self.options).unwrap();
        let experiment = Experiment::new("shop", definition, now).unwrap();
        let learner = Learner::new(&experiment, Default::default(), now);
        let (decisions, phase, due) = (vec![0; names.len()], rng.random(), BTreeMap::new());
        Run { shop, experiment, learner, now, true_gain: 0.0, decisions, tick: 0, phase, due, rng }
    }
}

impl Run {
    /// Plays the next quarter of an hour. False once the run is over.
    pub fn tick(&mut self) -> bool {
        if self.tick == TICKS {
            return false;
        }
        if let Some((_, options)) = self.shop.updates.iter().find(|it| it.0 == self.tick) {
            self.edit(&Edit::Update(options.clone().into()));
        }
        let chooser = self.learner.refresh(self.now).clone();
        let (before, mut scratch) = (self.decisions.clone(), Scratch::default());
        let narrow: Vec<usize> = (0..before.len() - 1).collect();
        let mut counts = BTreeMap::<CellKey, u64>::new();
        for _ in 0..self.shop.calls_a_tick {
            let visitor = self.rng.random_range(0..2);
            let name = self.shop.has_units.then(|| self.rng.random::<u64>().to_string());
            let unit = name.map(|name| Assignment::new(self.experiment.id(), &name));
            let eligible = (self.shop.has_audiences && visitor == 0).then_some(&narrow[..]);
            let device = |_: &_| Some(["mobile", "desktop"][visitor]);
            let context = &Context::read(&self.experiment.settings().context, device, |_| {});
            let (slots, unit) = (self.shop.slots, unit.as_ref());
            let request = Request { eligible, slots, unit, context, ..Request::ONE };
            let waiting = |arm: usize| self.decisions[arm] - before[arm];
            let picks = chooser.decide(request, waiting, &mut self.rng, &mut scratch);
            for (&pick, slot) in picks.iter().zip(0..) {
                let keys = self.serve(pick, slot, visitor, context);
                keys.for_each(|key| *counts.entry(key).or_default() += 1);
            }
        }
        let counts = counts.into_iter().map(|(key, count)| (key, Tally::of_decisions(count)));
        for (key, tally) in counts.chain(self.due.remove(&self.tick).unwrap_or_default()) {
            self.learner.add(key, &tally, self.now);
        }
        (self.tick, self.now) = (self.tick + 1, self.now + TICK);
        true
    }

    pub fn edit(&mut self, edit: &Edit) {
        let evidence = self.learner.evidence();
        self.experiment = edit.apply(&self.experiment, evidence, self.now).unwrap();
        self.learner = Learner::new(&self.experiment, evidence.clone(), self.now);
    }

    /// Draws what the visitor does. Returns where the decision is counted.
    fn serve(
        &mut self,
        pick: Pick,
        slot: u8,
        visitor: usize,
        context: &Context,
    ) -> impl Iterator<Item = CellKey> + use<> {
        let Pick { arm, cohort, strata } = pick;
        let (id, now, kind) =
            (self.experiment.arms()[arm].id, self.now, self.experiment.settings().reward);
        let turns = self.phase + 2.0 * f64::from(self.tick) / f64::from(TICKS);
        let level = (1.0 + self.shop.season * (TAU * turns).sin()) / f64::from(slot + 1);
        let rate = |arm: usize| level * self.shop.rates[arm][visitor];
        let (rate, first_rate) = (rate(arm), rate(slot.into()));
        let is_regular =
            self.shop.has_units && kind == RewardKind::Revenue && self.rng.random_bool(0.2);
        let visits = if is_regular { 3 } else { 1 };
        if cohort == Cohort::Policy && strata.holdout.is_some() {
            self.true_gain += f64::from(visits) * (rate - first_rate) * mean_value(kind);
        }
        self.decisions[arm] += 1;

        let key = CellKey::decisions(id, slot, now);
        let trial =
            [key].into_iter().chain(context.value_keys(id, slot, now).map(CellKey::Context));
        let trial: Vec<CellKey> = trial.collect();
        let keys: Vec<_> = trial.iter().copied().chain(strata.cohort_key(cohort, now)).collect();
        self.report(&keys, None, visits, rate);
        if let Some(metric) = self.experiment.settings().metrics.first().map(|it| it.id) {
            let keys = metric.key(key).into_iter().chain(strata.compared_key(id, Some(metric)));
            let rate = level * self.shop.metric_rates[arm][visitor];
            self.report(&keys.collect::<Vec<_>>(), Some(metric), 1, rate);
        }
        trial.into_iter().chain(strata.decision_keys(cohort, id, now))
    }

    /// Schedules the reports of one decision, for the reward or for a metric.
    fn report(&mut self, keys: &[CellKey], metric: Option<MetricId>, visits: u32, rate: f64) {
        let kind = metric.map_or(self.experiment.settings().reward, MetricId::kind);
        let (mut earlier, rng) = (None, &mut self.rng);
        let mut lags = Vec::new();
        for _ in 0..visits {
            if !kind.silence_is_zero() || rng.random::<f64>() < rate {
                lags.push(self.shop.delay.mul_f64(rng.sample(Exp1)));
            }
        }
        lags.sort();
        for lag in lags {
            let noise = (rng.sample::<f64, _>(StandardNormal) - 0.5).exp();
            let value = match kind {
                RewardKind::Conversion => 1.0,
                RewardKind::PassFail => f64::from(rng.random::<f64>() < rate),
                RewardKind::Revenue => mean_value(kind) * noise,
                RewardKind::Score => mean_value(kind) * rate * noise,
            };
            let due = self.due.entry(self.tick + lag.div_duration_f64(TICK) as u32).or_default();
            due.extend(keys.iter().flat_map(|key| reward_deltas(*key, kind, value, earlier)));
            let lag = CellKey::Lag(LagBin::of(lag));
            let lag = metric.map_or(Some(lag), |metric| metric.key(lag));
            due.extend(lag.filter(|_| earlier.is_none()).map(|key| (key, Tally::of_reward(0.0))));
            earlier = Some(earlier.unwrap_or(0.0) + value);
        }
    }
}

/// Amounts are lognormal with σ = 1.
fn mean_value(kind: RewardKind) -> f64 {
    if kind.is_binary() { 1.0 } else { 50.0 }
}

pub fn share(runs: impl ExactSizeIterator<Item = bool>) -> f64 {
    let all = runs.len() as f64;
    runs.filter(|holds| *holds).count() as f64 / all
}
