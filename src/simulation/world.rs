//! The truth of one run: what each arm is worth, and what serving it earns.

use std::f64::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Plan;
use super::scenario::{Change, Values};
use super::visitors::Visitors;
use crate::bandit::{RewardKind, limits};

/// No policy has any effect on it, so every policy meets the same one.
pub struct World<'a> {
    plan: &'a Plan,
    random: Xoshiro256PlusPlus,
    arms: Vec<Arm>,
    pub visitors: Visitors<'a>,
    /// The decision at which each of the plan's changes comes next.
    due: Vec<u64>,
    /// What the best choice is worth for the present visitor, before the season.
    ideal: f64,
    /// The slots' biases, largest first, and memory for the arms' worths in that order.
    best_slots: Vec<f64>,
    worths: Vec<f64>,
    season: f64,
    /// For a lognormal order or score.
    mean_over_median: f64,
}

struct Arm {
    rate: f64,
    median_order: f64,
    is_silent: bool,
    has_been_served: bool,
    /// Its own, so that its nth trial turns out the same under every policy.
    luck: Xoshiro256PlusPlus,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan, run: u64, seed: u64) -> World<'a> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut rates = plan.rates.of_run(run, 0, &mut random);
        if matches!(plan.rates, Values::Drawn { .. }) {
            // So that pulls can be averaged by rank.
            rates.sort_by(|a, b| b.total_cmp(a));
        }
        let orders = plan.orders.of_run(run, rates.len(), &mut random);
        let due = plan.changes.iter().filter_map(|change| change.at.or(change.every)).collect();
        let mean_over_median = libm::exp(plan.noise.powi(2) / 2.0);
        let mut world = World {
            plan,
            random,
            arms: Vec::new(),
            visitors: Visitors::new(&plan.attributes, !seed),
            best_slots: Vec::new(),
            worths: Vec::new(),
            due,
            ideal: 0.0,
            season: 1.0,
            mean_over_median,
        };
        for (&rate, order) in rates.iter().zip(orders.into_iter().cycle()) {
            world.join(rate, order);
        }
        world.visitors.add_niches(&rates);
        world.settle();
        world
    }

    pub fn arms(&self) -> usize {
        self.arms.len()
    }

    /// Moves on to the given decision.
    pub fn advance(&mut self, decision: u64) {
        for (index, change) in self.plan.changes.iter().enumerate() {
            if self.due[index] == decision {
                self.due[index] = decision.saturating_add(change.every.unwrap_or(u64::MAX));
                self.apply(change);
                self.settle();
            }
        }
        if !self.plan.attributes.is_empty() {
            self.visitors.advance();
            self.find_ideal();
        }
        if let Some((amplitude, period)) = self.plan.season {
            self.season = 1.0 + amplitude * libm::sin(TAU * decision as f64 / period);
        }
    }

    /// How much less these arms, slot by slot, are expected to earn than the best ones.
    pub fn regret(&self, served: &[usize]) -> f64 {
        let worth = served.iter().zip(&self.plan.slots).map(|(&arm, bias)| bias * self.worth(arm));
        (self.ideal - worth.sum::<f64>()) * self.season
    }

    /// The reward that a caller would report, if any, and how long it takes.
    pub fn serve(&mut self, arm: usize, slot: usize) -> Option<(f64, Duration)> {
        let Plan { reward, noise, delay, .. } = *self.plan;
        let (rate, seen) = (self.rate(arm) * self.season, self.plan.slots[slot]);
        let Arm { median_order, is_silent, has_been_served, luck, .. } = &mut self.arms[arm];
        let is_first = !std::mem::replace(has_been_served, true);
        let chance_of_report = if reward.silence_is_zero() { rate * seen } else { seen };
        if *is_silent || luck.random::<f64>() >= chance_of_report {
            return None;
        }
        let mut value = match reward {
            RewardKind::Conversion => 1.0,
            RewardKind::PassFail => f64::from(luck.random::<f64>() < rate),
            RewardKind::Revenue => lognormal(*median_order, noise, luck),
            RewardKind::Score if self.plan.lognormal => lognormal(rate, noise, luck),
            RewardKind::Score => rate + noise * luck.sample::<f64, _>(StandardNormal),
        };
        if is_first {
            value *= self.plan.first_score;
        }
        if let Some(outliers) = self.plan.outliers.filter(|it| luck.random_bool(it.share)) {
            value *= outliers.factor;
        }
        let delay = if delay.is_zero() { delay } else { delay.mul_f64(luck.sample(Exp1)) };
        Some((value.clamp(-limits::REWARD, limits::REWARD), delay))
    }

    /// Each arm's true mean for the present visitor.
    pub fn means(&self) -> Vec<f64> {
        (0..self.arms.len()).map(|arm| self.season * self.mean_at(arm, self.rate(arm))).collect()
    }

    fn rate(&self, arm: usize) -> f64 {
        (self.arms[arm].rate * self.visitors.factor(arm)).min(*self.plan.rate_range().end())
    }

    /// That mean before the season, signed so that larger is better.
    fn worth(&self, arm: usize) -> f64 {
        self.signed(self.mean_at(arm, self.rate(arm)))
    }

    fn mean_at(&self, arm: usize, rate: f64) -> f64 {
        let Arm { median_order, is_silent, .. } = self.arms[arm];
        match self.plan.reward {
            _ if is_silent => 0.0,
            RewardKind::Revenue => rate * median_order * self.mean_over_median,
            RewardKind::Score if self.plan.lognormal => rate * self.mean_over_median,
            _ => rate,
        }
    }

    fn signed(&self, mean: f64) -> f64 {
        if self.plan.options.minimize == Some(true) { -mean } else { mean }
    }

    fn apply(&mut self, change: &Change) {
        let count = self.arms.len();
        let worth = |arm: usize| self.signed(self.mean_at(arm, self.arms[arm].rate));
        let best = (0..count).max_by(|&a, &b| worth(a).total_cmp(&worth(b))).unwrap_or(0);
        let other = (best + self.random.random_range(1..count.max(2))) % count;
        let Arm { rate: best_rate, median_order, .. } = self.arms[best];
        for (arm, &rate) in change.rates.iter().flatten().enumerate() {
            match self.arms.get_mut(arm) {
                Some(arm) => arm.rate = rate,
                None => self.join(rate, median_order),
            }
        }
        if change.swap {
            self.arms[best].rate = std::mem::replace(&mut self.arms[other].rate, best_rate);
            self.visitors.swap_arms(best, other);
        }
        if let Some(factor) = change.rise {
            self.arms[other].rate = factor * best_rate;
        }
        if let Some(silent) = &change.silent {
            for (arm, number) in self.arms.iter_mut().zip(1..) {
                arm.is_silent = silent.contains(&number);
            }
        }
        if let Some(factor) = change.join {
            self.join(factor * best_rate, median_order);
        }
    }

    fn join(&mut self, rate: f64, median_order: f64) {
        let luck = Xoshiro256PlusPlus::from_rng(&mut self.random);
        self.arms.push(Arm { rate, median_order, is_silent: false, has_been_served: false, luck });
        self.visitors.add_arm();
    }

    /// Keeps the rates possible, and finds what the best choice is worth.
    fn settle(&mut self) {
        let (least, most) = self.plan.rate_range().into_inner();
        self.arms.iter_mut().for_each(|arm| arm.rate = arm.rate.clamp(least, most));
        self.best_slots = self.plan.slots[..self.plan.slots.len().min(self.arms.len())].to_vec();
        self.best_slots.sort_by(|a, b| b.total_cmp(a));
        self.find_ideal();
    }

    fn find_ideal(&mut self) {
        let mut worths = std::mem::take(&mut self.worths);
        worths.clear();
        worths.extend((0..self.arms.len()).map(|arm| self.worth(arm)));
        let (slots, best_first) = (self.best_slots.len(), |a: &f64, b: &f64| b.total_cmp(a));
        worths.select_nth_unstable_by(slots - 1, best_first);
        worths[..slots].sort_by(best_first);
        self.ideal = worths.iter().zip(&self.best_slots).map(|(worth, bias)| bias * worth).sum();
        self.worths = worths;
    }
}

impl Values {
    /// `arms` is how many to draw unless it says so itself.
    fn of_run(&self, run: u64, arms: usize, random: &mut Xoshiro256PlusPlus) -> Vec<f64> {
        match *self {
            Values::Fixed(ref list) => list.clone(),
            Values::InTurn(ref lists) => lists[run as usize % lists.len()].clone(),
            Values::Drawn { arms: own, median, sigma } => {
                (0..own.unwrap_or(arms)).map(|_| lognormal(median, sigma, random)).collect()
            }
        }
    }
}

fn lognormal(median: f64, sigma: f64, random: &mut Xoshiro256PlusPlus) -> f64 {
    median * libm::exp(sigma * random.sample::<f64, _>(StandardNormal))
}
