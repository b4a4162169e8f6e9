//! How often the verdict is wrong, and how soon it is right, on a virtual clock.
//!
//! `VERDICT_RUNS` sets the runs of each case. With `--nocapture` the tests print the figures in
//! `docs/verdict.md`.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Distribution, Exp1, StandardNormal};

use super::{Analysis, Verdict};
use crate::bandit::{
    ArmId, CellKey, Chooser, Definition, Experiment, Generator, LagBin, Learner, Options, Policy,
    Request, RewardKind, Scratch, Tally, Time,
};

const LOOKS: u64 = 200;
const TICKS: u64 = 5 * LOOKS;
const CHOICES_A_TICK: u64 = 50;
const POLICIES: [Policy; 3] = [Policy::Split, Policy::Thompson, Policy::Auto];

#[derive(Debug)]
struct World {
    policy: Policy,
    reward: RewardKind,
    rates: Vec<f64>,
    /// All rates swing by this part of themselves, twice in a run.
    season: f64,
    tick: Duration,
    /// The decisions that each choice stands for, to make heavy traffic affordable.
    crowd: u64,
    /// The mean of an exponential delay.
    delay: Duration,
    /// The tick at which the last arm is first served.
    last_joins: u64,
}

impl World {
    /// 50,000 decisions at 10 a second.
    fn new(policy: Policy, rates: &[f64], season: f64) -> World {
        World {
            policy,
            reward: RewardKind::Conversion,
            rates: rates.to_vec(),
            season,
            tick: Duration::from_secs(5),
            crowd: 1,
            delay: Duration::ZERO,
            last_joins: 0,
        }
    }

    /// Two days at about 100 decisions a second, with a daily cycle and an arm that joins late.
    fn shop(policy: Policy, delay: Duration) -> World {
        let (tick, crowd) = (Duration::from_secs(173), 350);
        World { tick, crowd, delay, last_joins: 230, ..World::new(policy, &[0.01; 2], 0.3) }
    }

    /// The verdict at each look.
    fn run(&self, seed: u64) -> Vec<Verdict> {
        let mut rng = Generator::seed_from_u64(seed);
        let start = Time(rng.random_range(1 << 40..1 << 41));
        let phase = rng.random::<f64>();
        let experiment = self.experiment(start);
        let mut learner = Learner::new(&experiment, Default::default(), start);
        let mut due = BTreeMap::<u64, Vec<(CellKey, Tally)>>::new();
        let mut verdicts = Vec::new();
        for tick in 0..TICKS {
            let now = start + self.tick * tick as u32;
            let level =
                1.0 + self.season * (TAU * (phase + 2.0 * tick as f64 / TICKS as f64)).sin();
            for (arm, decisions) in self.serve(learner.refresh(now), tick, &mut rng) {
                let key = CellKey::decisions(experiment.arms()[arm].id, 0, now);
                learner.add(key, &Tally::of_decisions(decisions), now);
                let conversions = Binomial::new(decisions, level * self.rates[arm]).unwrap();
                for _ in 0..conversions.sample(&mut rng) {
                    let lag = self.delay.mul_f64(rng.sample(Exp1));
                    let reward = Tally::of_reward(self.order(&mut rng));
                    let arrival = due.entry(tick + lag.div_duration_f64(self.tick) as u64);
                    arrival
                        .or_default()
                        .extend([(key, reward), (CellKey::Lag(LagBin::of(lag)), reward)]);
                }
            }
            for (key, reward) in due.remove(&tick).unwrap_or_default() {
                learner.add(key, &reward, now);
            }
            if (tick + 1) % (TICKS / LOOKS) == 0 {
                verdicts.push(Analysis::of(&experiment, learner.evidence(), now).verdict);
            }
        }
        verdicts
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
        let (mut served, mut scratch) = (BTreeMap::new(), Scratch::default());
        for _ in 0..CHOICES_A_TICK {
            let request = Request { eligible: Some(&arms), ..Request::ONE };
            let picks = chooser.decide(request, |_| 0, rng, &mut scratch);
            *served.entry(picks[0].arm).or_default() += self.crowd;
        }
        served
    }

    /// Orders are lognormal, and so skewed that the top 1% bring a fifth of the money.
    fn order(&self, rng: &mut Generator) -> f64 {
        let z: f64 = rng.sample(StandardNormal);
        if self.reward == RewardKind::Revenue { 50.0 * (1.5 * z).exp() } else { 1.0 }
    }

    /// Each run's verdicts. Different worlds get different seeds.
    fn runs(&self, quick: u64) -> Runs {
        let runs = std::env::var("VERDICT_RUNS").map_or(quick, |runs| runs.parse().unwrap());
        let name = format!("{self:?}");
        let first = ArmId::of(&name).0 >> 1;
        Runs((first..first + runs).map(|seed| self.run(seed)).collect())
    }
}

struct Runs(Vec<Vec<Verdict>>);

impl Runs {
    /// The part of the runs that pass `test`, which is also printed.
    fn share(&self, label: &str, test: impl Fn(&[Verdict]) -> bool) -> f64 {
        let share = self.0.iter().filter(|run| test(run)).count() as f64 / self.0.len() as f64;
        println!("{label}: {:.1}%", 100.0 * share);
        share
    }
}

fn first_winner(run: &[Verdict]) -> Option<usize> {
    run.iter().find(|verdict| matches!(verdict, Verdict::Winner(_)))?.arm()
}

/// Holds the false winners of some worlds with equal arms, under every policy, to 5% together.
fn assert_few_winners(worlds: impl Fn(Policy) -> Vec<(String, World)>) {
    let mut shares = Vec::new();
    for (label, world) in POLICIES.into_iter().flat_map(worlds) {
        let label = format!("false winner, {}, {label}", world.policy);
        shares.push(world.runs(5).share(&label, |run| first_winner(run).is_some()));
    }
    assert!(shares.iter().sum::<f64>() <= 0.05 * shares.len() as f64, "{shares:?}");
}

#[test]
fn equal_arms_seldom_have_a_winner_however_often_one_looks() {
    assert_few_winners(|policy| {
        let case = |(arms, season)| {
            (format!("{arms} arms, season {season}"), World::new(policy, &vec![0.05; arms], season))
        };
        [(2, 0.0), (2, 0.3), (10, 0.0), (10, 0.3)].map(case).into()
    });
}

#[test]
fn neither_a_lucky_order_nor_joining_in_a_good_hour_makes_a_winner() {
    assert_few_winners(|policy| {
        let revenue = World { reward: RewardKind::Revenue, ..World::new(policy, &[0.05; 2], 0.3) };
        let shop = |hours: u64| {
            (format!("late arm, delay {hours}h"), World::shop(policy, Duration::from_hours(hours)))
        };
        vec![("revenue".into(), revenue), shop(0), shop(1), shop(6)]
    });
}

#[test]
fn three_percent_is_told_from_two_within_50_000_decisions() {
    for policy in POLICIES {
        let runs = World::new(policy, &[0.02, 0.03], 0.0).runs(20);
        let share =
            |what, test: fn(&[Verdict]) -> bool| runs.share(&format!("{what}, {policy}"), test);
        let won = share("right winner", |run| first_winner(run) == Some(1));
        let right = share("right at the end", |run| run.last().unwrap().arm() == Some(1));
        share("ever settled wrongly", |run| run.contains(&Verdict::Settled(0)));
        assert!(right >= 0.8 && (policy != Policy::Split || won >= 0.9));
    }
}

#[test]
fn late_rewards_still_make_a_proof() {
    let shop = World::shop(Policy::Split, Duration::from_hours(6));
    let runs = World { rates: vec![0.01, 0.0105], ..shop }.runs(5);
    assert!(
        runs.share("right winner, late arm, delay 6h", |run| first_winner(run) == Some(1)) >= 0.9
    );
}
