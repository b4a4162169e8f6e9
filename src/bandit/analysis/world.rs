//! Traffic whose truth is known, for the tests that measure how often an analysis is wrong.
//!
//! `VERDICT_RUNS` sets the runs of each case. With `--nocapture` those tests print the figures in
//! `docs/verdict.md`.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Distribution, Exp1, StandardNormal};
use rayon::prelude::*;

use super::Analysis;
use crate::bandit::{
    ArmId, CellKey, Chooser, Definition, Experiment, Generator, LagBin, Learner, Options, Policy,
    Request, RewardKind, Scratch, Tally, Time, reward_deltas,
};

const TICKS: u64 = 1000;
const CHOICES_A_TICK: u64 = 50;

#[derive(Debug, Clone)]
pub struct World {
    pub policy: Policy,
    pub reward: RewardKind,
    /// The chance that each arm's decision is rewarded, or under `score` reported.
    pub rates: Vec<f64>,
    /// Each run multiplies each rate by `exp(rate_spread × z)`, and each arm's amounts by
    /// `exp(amount_spread × z)`.
    pub rate_spread: f64,
    pub amount_spread: f64,
    /// The standard deviation of the logarithm of an order or a score.
    pub noise: f64,
    /// All rates swing by this part of themselves, twice in a run.
    pub season: f64,
    pub tick: Duration,
    /// The decisions that each choice stands for, to make heavy traffic affordable.
    pub crowd: u64,
    /// The mean of an exponential delay.
    pub delay: Duration,
    /// The tick at which the last arm is first served.
    pub last_joins: u64,
    pub looks: u64,
}

/// What an operator saw at one time, and what was true.
pub struct Look {
    pub analysis: Analysis,
    /// Each arm's mean reward, at the average level so far.
    pub means: Vec<f64>,
}

impl World {
    /// 50,000 decisions at 10 a second. The top 1% of orders bring a fifth of the money.
    pub fn new(policy: Policy, rates: &[f64], season: f64) -> World {
        World {
            policy,
            reward: RewardKind::Conversion,
            rates: rates.to_vec(),
            rate_spread: 0.0,
            amount_spread: 0.0,
            noise: 1.5,
            season,
            tick: Duration::from_secs(5),
            crowd: 1,
            delay: Duration::ZERO,
            last_joins: 0,
            looks: 200,
        }
    }

    /// Two days at about 100 decisions a second, with a daily cycle and an arm that joins late.
    pub fn shop(policy: Policy, delay: Duration) -> World {
        let (tick, crowd) = (Duration::from_secs(173), 350);
        World { tick, crowd, delay, last_joins: 230, ..World::new(policy, &[0.01; 2], 0.3) }
    }

    /// Each run's looks: of `quick` runs, unless `VERDICT_RUNS` says otherwise. Different worlds
    /// get different seeds.
    pub fn runs(&self, quick: u64) -> Runs {
        let runs = std::env::var("VERDICT_RUNS").map_or(quick, |runs| runs.parse().unwrap());
        let first = ArmId::of(&format!("{self:?}")).0 >> 1;
        Runs((first..first + runs).into_par_iter().map(|seed| self.run(seed)).collect())
    }

    fn run(&self, seed: u64) -> Vec<Look> {
        let mut rng = Generator::seed_from_u64(seed);
        let start = Time(rng.random_range(1 << 40..1 << 41));
        let phase = rng.random::<f64>();
        let draw_arm = |rate: &f64| {
            (
                lognormal(*rate, self.rate_spread, &mut rng),
                lognormal(50.0, self.amount_spread, &mut rng),
            )
        };
        let arms: Vec<(f64, f64)> = self.rates.iter().map(draw_arm).collect();
        let reallocated = start + self.tick * self.last_joins as u32;
        let experiment = Experiment { reallocated, ..self.experiment(start) };
        let mut learner = Learner::new(&experiment, Default::default(), start);
        let mut due = BTreeMap::<u64, Vec<(CellKey, Tally)>>::new();
        let (mut looks, mut levels) = (Vec::new(), 0.0);
        for tick in 0..TICKS {
            let now = start + self.tick * tick as u32;
            let level =
                1.0 + self.season * (TAU * (phase + 2.0 * tick as f64 / TICKS as f64)).sin();
            levels += level;
            for (arm, decisions) in self.serve(learner.refresh(now), tick, &mut rng) {
                let key = CellKey::decisions(experiment.arms()[arm].id, 0, now);
                learner.add(key, &Tally::of_decisions(decisions), now);
                let (rate, median) = arms[arm];
                for _ in 0..Binomial::new(decisions, level * rate).unwrap().sample(&mut rng) {
                    let lag = self.delay.mul_f64(rng.sample(Exp1));
                    let value = if self.reward.is_binary() {
                        1.0
                    } else {
                        lognormal(median, self.noise, &mut rng)
                    };
                    let arrival =
                        due.entry(tick + lag.div_duration_f64(self.tick) as u64).or_default();
                    arrival.extend(reward_deltas(key, self.reward, value, None));
                    arrival.push((CellKey::Lag(LagBin::of(lag)), Tally::of_reward(0.0)));
                }
            }
            for (key, reward) in due.remove(&tick).unwrap_or_default() {
                learner.add(key, &reward, now);
            }
            if (tick + 1) % (TICKS / self.looks) == 0 {
                let level = levels / (tick + 1) as f64;
                looks.push(Look {
                    analysis: Analysis::of(&experiment, learner.evidence(), now),
                    means: arms
                        .iter()
                        .map(|(rate, median)| self.mean(level * rate, *median))
                        .collect(),
                });
            }
        }
        looks
    }

    fn mean(&self, rate: f64, median: f64) -> f64 {
        let amount = median * (self.noise * self.noise / 2.0).exp();
        match self.reward {
            RewardKind::Revenue => rate * amount,
            RewardKind::Score => amount,
            _ => rate,
        }
    }

    fn experiment(&self, start: Time) -> Experiment {
        let names: Vec<String> = (0..self.rates.len()).map(|arm| arm.to_string()).collect();
        let (policy, reward) = (Some(self.policy), Some(self.reward));
        let definition = Definition::new(&names, &Options { policy, reward, ..Options::default() });
        Experiment::new("trial", definition.unwrap(), start).unwrap()
    }

    /// One tick's decisions, by arm.
    fn serve(&self, chooser: &Chooser, tick: u64, rng: &mut Generator) -> BTreeMap<usize, u64> {
        let arms: Vec<_> = (0..self.rates.len() - usize::from(tick < self.last_joins)).collect();
        let request = Request { eligible: Some(&arms), ..Request::ONE };
        let (mut served, mut scratch) = (BTreeMap::new(), Scratch::default());
        for _ in 0..CHOICES_A_TICK {
            let waiting = |arm| served.get(&arm).copied().unwrap_or(0);
            let arm = chooser.decide(request, waiting, rng, &mut scratch)[0].arm;
            *served.entry(arm).or_default() += self.crowd;
        }
        served
    }
}

fn lognormal(median: f64, sigma: f64, rng: &mut Generator) -> f64 {
    median * (sigma * rng.sample::<f64, _>(StandardNormal)).exp()
}

pub struct Runs(pub Vec<Vec<Look>>);

impl Runs {
    /// The part of the runs that pass `test`, which is also printed.
    pub fn share(&self, label: &str, test: impl Fn(&[Look]) -> bool) -> f64 {
        let share = self.0.iter().filter(|run| test(run)).count() as f64 / self.0.len() as f64;
        println!("{label}: {:.1}%", 100.0 * share);
        share
    }
}
