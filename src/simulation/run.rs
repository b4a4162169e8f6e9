//! One run of one policy: the server's cycle of choose, report and refresh, on a virtual clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};

use super::Plan;
use super::world::World;
use crate::bandit::{
    CellKey, Definition, Evidence, Experiment, Generator, Invalid, LagBin, Learner, Options,
    Policy, Posterior, Request, Scratch, Tally, Time, estimate, reward_deltas,
};

/// How long the server lets decisions wait before it refreshes without a report.
const FOLD: Duration = Duration::from_millis(10);
const CURVE_POINTS: u64 = 200;

/// Each arm's posterior, as `inspect` would give it after some decisions.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    pub decisions: u64,
    pub posteriors: Vec<Posterior>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub regret: f64,
    /// With the rewards that came too late to count.
    pub reward: f64,
    pub pulls: Vec<u64>,
    /// Decisions made, and the regret by then.
    pub curve: Vec<(u64, f64)>,
    pub snapshots: Vec<Snapshot>,
}

/// A reward on its way.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Report {
    arrives: Time,
    key: CellKey,
    lag: LagBin,
    value_bits: u64,
    /// Where else it is added, by its context.
    value_keys: Vec<CellKey>,
}

struct Run<'a> {
    plan: &'a Plan,
    world: World<'a>,
    rng: Generator,
    scratch: Scratch,
    experiment: Experiment,
    learner: Learner,
    /// The world's arm at each of the experiment's positions. They are shuffled.
    order: Vec<usize>,
    reports: BinaryHeap<Reverse<Report>>,
    refreshed: Time,
    /// Decisions since then, by position.
    waiting: Vec<u64>,
    served: Vec<usize>,
    outcome: Outcome,
}

/// Plays run number `run`, and takes a snapshot after each count of decisions in `looks`.
pub fn run(
    plan: &Plan,
    policy: Policy,
    seed: u64,
    run: u64,
    looks: &[u64],
    progress: impl Fn(u64),
) -> Result<Outcome, Invalid> {
    let mut run = Run::new(plan, policy, seed, run)?;
    let start = run.experiment.started;
    let stride = plan.decisions.div_ceil(CURVE_POINTS);
    for decision in 0..plan.decisions {
        let now = Time(start.0 + (decision as f64 * 1000.0 / plan.per_second) as u64);
        run.world.advance(decision);
        if run.world.arms() > run.order.len() {
            run.add_arms(now)?;
        }
        if decision % plan.update_every == 0 {
            run.learn(now);
        }
        run.decide(decision, now);
        let made = decision + 1;
        if looks.contains(&made) {
            run.look(made, now);
        }
        if made % stride == 0 || made == plan.decisions {
            progress(made - run.outcome.curve.last().map_or(0, |point| point.0));
            run.outcome.curve.push((made, run.outcome.regret));
        }
    }
    Ok(run.outcome)
}

/// One visitor of a scenario.
pub struct Visitor {
    /// Of the attributes that are not hidden. A category's is its place among its values, from 0.
    pub values: Vec<f64>,
    /// Each arm's true mean reward.
    pub means: Vec<f64>,
}

impl Plan {
    /// Those of the first run with this `seed`.
    pub fn visitors(&self, seed: u64) -> impl Iterator<Item = Visitor> {
        let (mut world, _) = instance(self, seed, 0);
        (0..self.decisions).map(move |decision| {
            world.advance(decision);
            Visitor { values: world.visitors.values().collect(), means: world.means() }
        })
    }
}

/// The world of a run, and the chance that is left for its policy.
fn instance(plan: &Plan, seed: u64, run: u64) -> (World<'_>, Generator) {
    let mut rng =
        Generator::seed_from_u64(Generator::seed_from_u64(seed).next_u64().wrapping_add(run));
    (World::new(plan, run, rng.next_u64()), rng)
}

impl<'a> Run<'a> {
    fn new(plan: &'a Plan, policy: Policy, seed: u64, run: u64) -> Result<Run<'a>, Invalid> {
        let (world, mut rng) = instance(plan, seed, run);
        // Buckets are aligned to the wall clock, so no start may be a lucky one.
        let start = Time(rng.random_range(1 << 40..1 << 41));
        let mut order: Vec<usize> = (0..world.arms()).collect();
        order.shuffle(&mut rng);
        let names: Vec<String> = order.iter().copied().map(Plan::arm_name).collect();
        let context = plan.options.context.clone().filter(|_| policy == Policy::Auto);
        let options = Options { policy: Some(policy), context, ..plan.options.clone() };
        let experiment = Experiment::new("simulation", Definition::new(&names, &options)?, start)?;
        Ok(Run {
            plan,
            world,
            rng,
            scratch: Scratch::default(),
            learner: Learner::new(&experiment, Evidence::default(), start),
            experiment,
            reports: BinaryHeap::new(),
            refreshed: start,
            waiting: vec![0; order.len()],
            served: Vec::new(),
            outcome: Outcome { pulls: vec![0; order.len()], ..Outcome::default() },
            order,
        })
    }

    fn add_arms(&mut self, now: Time) -> Result<(), Invalid> {
        let added = self.order.len()..self.world.arms();
        let names: Vec<String> = added.clone().map(Plan::arm_name).collect();
        self.experiment.definition = self.experiment.definition.clone().with_arms(&names)?;
        self.learner = Learner::new(&self.experiment, self.learner.evidence().clone(), now);
        self.order.extend(added);
        self.waiting = vec![0; self.order.len()];
        self.outcome.pulls.resize(self.order.len(), 0);
        Ok(())
    }

    /// Takes in the reports that have arrived, and refreshes if the server would have.
    fn learn(&mut self, now: Time) {
        let mut due = now >= self.refreshed + FOLD || self.plan.update_every > 1;
        while let Some(Reverse(report)) = self.reports.peek().filter(|next| next.0.arrives <= now) {
            let value = f64::from_bits(report.value_bits);
            let keys = [&report.key].into_iter().chain(&report.value_keys);
            for (key, delta) in
                keys.flat_map(|key| reward_deltas(*key, self.plan.reward, value, None))
            {
                self.learner.add(key, &delta, now);
            }
            self.learner.add(CellKey::Lag(report.lag), &Tally::of_reward(0.0), now);
            self.reports.pop();
            due = true;
        }
        if due {
            self.learner.refresh(now);
            self.refreshed = now;
            self.waiting.fill(0);
        }
    }

    fn decide(&mut self, decision: u64, now: Time) {
        let declared = self.experiment.settings().context.iter().map(|attribute| attribute.id);
        let context = &self.world.visitors.context(declared);
        let (slots, method) = (self.plan.slots.len(), self.plan.method);
        let (request, waiting) =
            (Request { slots, method, context, ..Request::ONE }, |arm| self.waiting[arm]);
        let picks =
            self.learner.chooser().decide(request, waiting, &mut self.rng, &mut self.scratch);
        self.served.clear();
        for (slot, pick) in picks.iter().enumerate() {
            let (position, served) = (pick.arm, self.order[pick.arm]);
            self.served.push(served);
            let id = self.experiment.arms()[position].id;
            let key = CellKey::decisions(id, slot as u8, now);
            let value_keys = || context.value_keys(id, slot as u8, now).map(CellKey::Context);
            let pair_keys = context.pair_keys(decision * slots as u64 + slot as u64);
            for key in [key]
                .into_iter()
                .chain(value_keys())
                .chain(pair_keys.into_iter().map(CellKey::Context))
            {
                self.learner.add(key, &Tally::of_decisions(1), now);
            }
            self.waiting[position] += 1;
            self.outcome.pulls[served] += 1;
            let Some((value, lag)) = self.world.serve(served, slot) else { continue };
            self.outcome.reward += value;
            if lag <= self.experiment.settings().window {
                let (arrives, lag) = (now + lag, LagBin::of(lag));
                self.reports.push(Reverse(Report {
                    arrives,
                    key,
                    lag,
                    value_bits: value.to_bits(),
                    value_keys: value_keys().collect(),
                }));
            }
        }
        self.outcome.regret += self.world.regret(&self.served);
    }

    fn look(&mut self, decisions: u64, now: Time) {
        let estimates = estimate(&self.experiment, self.learner.evidence(), now);
        let mut arms: Vec<_> = self.order.iter().zip(estimates).collect();
        arms.sort_by_key(|(arm, _)| **arm);
        let posteriors = arms.into_iter().map(|(_, estimate)| estimate.posterior).collect();
        self.outcome.snapshots.push(Snapshot { decisions, posteriors });
    }
}
