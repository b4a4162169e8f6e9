//! How often the verdict is wrong, and how soon it is right, on a virtual clock.
//!
//! The figures in `docs/verdict.md` come from the ignored test at the end.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Duration;

use rand::RngExt;
use rand_distr::{Binomial, Distribution, Exp1, StandardNormal};

use super::{Analysis, Verdict};
use crate::bandit::{
    Chance, Chooser, Definition, Experiment, Key, LagBin, Learner, Method, Options, Policy,
    RewardKind, Tally, Time,
};

const LOOKS: u64 = 200;
const TICKS: u64 = 5 * LOOKS;
const CHOICES_A_TICK: u64 = 50;
const POLICIES: [Policy; 3] = [Policy::Split, Policy::Thompson, Policy::Auto];

#[derive(Clone)]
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
        let mut chance = Chance::seeded(seed);
        let start = Time(chance.random_range(1 << 40..1 << 41));
        let phase = chance.random::<f64>();
        let experiment = self.experiment(start);
        let mut learner = Learner::new(&experiment, Default::default(), start);
        let mut due = BTreeMap::<u64, Vec<(Key, Tally)>>::new();
        let mut verdicts = Vec::new();
        for tick in 0..TICKS {
            let now = start + self.tick * tick as u32;
            let level =
                1.0 + self.season * (TAU * (phase + 2.0 * tick as f64 / TICKS as f64)).sin();
            for (arm, decisions) in self.serve(learner.refresh(now), tick, &mut chance) {
                let key = Key::Trial { arm: experiment.arms()[arm].id, slot: 0, at: now };
                learner.add(key, &Tally::of_decisions(decisions), now);
                let conversions = Binomial::new(decisions, level * self.rates[arm]).unwrap();
                for _ in 0..conversions.sample(&mut chance) {
                    let lag = self.delay.mul_f64(chance.sample(Exp1));
                    let reward = Tally::of_reward(self.order(&mut chance));
                    let arrival = due.entry(tick + lag.div_duration_f64(self.tick) as u64);
                    arrival
                        .or_default()
                        .extend([(key, reward), (Key::Lag(LagBin::of(lag)), reward)]);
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
    fn serve(&self, chooser: &Chooser, tick: u64, chance: &mut Chance) -> BTreeMap<usize, u64> {
        let arms: Vec<_> = (0..self.rates.len() - usize::from(tick < self.last_joins)).collect();
        let (mut served, mut chosen) = (BTreeMap::new(), Vec::new());
        for _ in 0..CHOICES_A_TICK {
            chooser.choose(Some(&arms), 1, Method::MpTs, |_| 0, chance, &mut chosen);
            *served.entry(chosen[0]).or_default() += self.crowd;
        }
        served
    }

    /// Orders are lognormal, and so skewed that the top 1% bring a fifth of the money.
    fn order(&self, chance: &mut Chance) -> f64 {
        let z: f64 = chance.sample(StandardNormal);
        if self.reward == RewardKind::Revenue { 50.0 * (1.5 * z).exp() } else { 1.0 }
    }

    /// The part of `runs` runs whose verdicts pass `test`.
    fn share(&self, runs: u64, test: impl Fn(&[Verdict]) -> bool) -> f64 {
        (0..runs).filter(|seed| test(&self.run(*seed))).count() as f64 / runs as f64
    }
}

fn any_winner(verdicts: &[Verdict]) -> bool {
    verdicts.iter().any(|verdict| matches!(verdict, Verdict::Winner(_)))
}

fn second_wins(verdicts: &[Verdict]) -> bool {
    verdicts.iter().find(|verdict| matches!(verdict, Verdict::Winner(_)))
        == Some(&Verdict::Winner(1))
}

fn ends_on_second(verdicts: &[Verdict]) -> bool {
    verdicts.last().and_then(|verdict| verdict.arm()) == Some(1)
}

/// Equal arms: 2 and 10, steady and seasonal.
fn equal_arms(policy: Policy) -> [World; 4] {
    let cases = [(2, 0.0), (2, 0.3), (10, 0.0), (10, 0.3)];
    cases.map(|(arms, season)| World::new(policy, &vec![0.05; arms], season))
}

#[test]
fn equal_arms_seldom_have_a_winner_however_often_one_looks() {
    let worlds = POLICIES.map(equal_arms).concat();
    let rate: f64 = worlds.iter().map(|world| world.share(5, any_winner)).sum();
    assert!(rate / worlds.len() as f64 <= 0.05);
}

#[test]
fn an_arm_that_joins_in_a_good_hour_does_not_win() {
    assert!(World::shop(Policy::Split, Duration::ZERO).share(20, any_winner) <= 0.1);
}

#[test]
fn a_split_proves_three_percent_better_than_two() {
    assert!(World::new(Policy::Split, &[0.02, 0.03], 0.0).share(20, second_wins) >= 0.9);
}

#[test]
fn auto_settles_on_three_percent_over_two() {
    assert!(World::new(Policy::Auto, &[0.02, 0.03], 0.0).share(20, ends_on_second) >= 0.8);
}

#[test]
#[ignore = "takes minutes"]
fn print_the_documented_figures() {
    const RUNS: u64 = 200;
    for policy in POLICIES {
        let show = |what: &str, world: World, test: fn(&[Verdict]) -> bool| {
            println!("{policy}, {what}: {:.1}%", 100.0 * world.share(RUNS, test));
        };
        for world in equal_arms(policy) {
            show(
                &format!("{} equal, season {}", world.rates.len(), world.season),
                world,
                any_winner,
            );
        }
        let revenue = World { reward: RewardKind::Revenue, ..World::new(policy, &[0.05; 2], 0.3) };
        show("2 equal, revenue", revenue, any_winner);
        for hours in [0, 1, 6] {
            let shop = World::shop(policy, Duration::from_secs(3600 * hours));
            show(&format!("2 equal, shop, delay {hours}h"), shop, any_winner);
        }
        let unequal = World::new(policy, &[0.02, 0.03], 0.0);
        show("2% and 3%, right winner", unequal.clone(), second_wins);
        show("2% and 3%, right verdict at the end", unequal.clone(), ends_on_second);
        show("2% and 3%, ever a wrong verdict", unequal, |all| {
            all.iter().any(|v| v.arm() == Some(0))
        });
    }
}
