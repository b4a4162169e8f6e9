//! What a learning policy would have earned (Li, Chu, Langford and Wang 2011).
//!
//! The server's own [`Learner`] goes through the rows. Where it chooses the arm that was served, it
//! earns that row's reward and learns from it; other rows are passed over. So it meets a smaller
//! stream of the same traffic.

use std::time::Duration;

use rand::{Rng, RngExt, SeedableRng};
use rayon::prelude::*;

use super::mean::{Figure, Mean, student_reach};
use super::record::{Record, Row};
use super::{Plan, PolicyResult};
use crate::bandit::context::{Attributes, Context};
use crate::bandit::{
    CellKey, Definition, Evidence, Experiment, Generator, LagBin, Learner, Options, Policy,
    Request, RewardKind, Scratch, Tally, Time, reward_deltas,
};

/// A policy's luck is part of the doubt, so it plays several times.
const RUNS: usize = 5;
const FEWEST_ROWS: u64 = 30;
/// Rows have no use for the real time, so decisions are this far apart.
const PACE: Duration = Duration::from_millis(100);
/// A policy takes in its rewards each time that its decisions have grown by one part in this many.
const BATCH_PARTS: u64 = 100;
const LONGEST_BATCH: u64 = 2000;

pub fn play(
    record: &mut Record,
    plan: &Plan,
    obstacle: Option<&str>,
    progress: impl Fn(u64),
) -> anyhow::Result<Vec<PolicyResult>> {
    let experiments = experiments(record, plan)?;
    let mut seeds = Generator::seed_from_u64(plan.seed);
    let all = experiments.iter().flat_map(|experiment| [experiment; RUNS]);
    let mut runs: Vec<Run> = all.map(|it| Run::new(it, seeds.next_u64())).collect();
    if obstacle.is_none() {
        // An arm that was served more often gives up rows, so that every choice is as likely to count.
        let chances: Vec<f64> =
            record.arms.iter().map(|arm| record.fixed_probability(arm)).collect();
        let least = chances.iter().copied().filter(|it| *it > 0.0).fold(1.0, f64::min);
        let kept: Vec<f64> = chances.iter().map(|chance| least / chance).collect();
        let served: Vec<usize> = (0..chances.len()).filter(|&arm| chances[arm] > 0.0).collect();
        let eligible = (served.len() < chances.len()).then_some(&served[..]);
        record.read(|rows| {
            runs.par_iter_mut().for_each(|run| run.play(rows, &kept, eligible));
            progress(rows.len() as u64);
            Ok(())
        })?;
    }
    let result = |(experiment, runs): (&Experiment, &[Run])| PolicyResult {
        policy: experiment.name.clone(),
        rows_used: runs.iter().map(|run| run.used).sum::<u64>() / RUNS as u64,
        figure: obstacle.map_or_else(|| figure(runs, record), Figure::none),
    };
    Ok(experiments.iter().zip(runs.chunks(RUNS)).map(result).collect())
}

/// One for each policy. Only `auto` learns from context, and it plays without it too.
fn experiments(record: &Record, plan: &Plan) -> anyhow::Result<Vec<Experiment>> {
    let arms: Vec<&str> = record.arms.iter().map(|arm| arm.name.as_str()).collect();
    let experiment = |name: &str, policy, context: &Attributes| {
        let (policy, reward, context) = (Some(policy), Some(record.reward), Some(context.clone()));
        let options = Options { policy, reward, context, ..plan.options.clone() };
        Experiment::new(name, Definition::new(&arms, &options)?, Time(1 << 40))
    };
    let (mut experiments, none) = (Vec::new(), Attributes::default());
    for &policy in &plan.policies {
        if policy == Policy::Auto && !record.attributes.is_empty() {
            experiments.push(experiment("auto", policy, &record.attributes)?);
            experiments.push(experiment("auto without context", policy, &none)?);
        } else {
            experiments.push(experiment(&policy.to_string(), policy, &none)?);
        }
    }
    Ok(experiments)
}

/// The mean of the runs. Its interval joins the noise of the rewards with the spread of the runs.
fn figure(runs: &[Run], record: &Record) -> Figure {
    let kind = record.reward;
    if runs.iter().any(|run| run.used < FEWEST_ROWS) {
        let rarest = record.arms.iter().filter(|arm| arm.rows > 0).min_by_key(|arm| arm.rows);
        let (name, rows) = rarest.map_or(("", 0), |arm| (&arm.name, arm.rows));
        return Figure::none(format!(
            "a policy can use about as many rows as the rarest arm has, and {name:?} has {rows}"
        ));
    }
    let figures: Vec<Figure> = runs.iter().map(|run| run.earned.figure(kind)).collect();
    if let Some(lacking) = figures.iter().find(|figure| figure.mean.is_none()) {
        return lacking.clone();
    }
    let all = || figures.iter().filter_map(|figure| figure.mean.zip(figure.interval));
    let average = |term: &dyn Fn(f64, [f64; 2]) -> f64| {
        all().map(|(mean, interval)| term(mean, interval)).sum::<f64>() / RUNS as f64
    };
    let (mean, freedom) = (average(&|mean, _| mean), RUNS as f64 - 1.0);
    let variance = average(&|own, _| (own - mean).powi(2)) * RUNS as f64 / freedom;
    let luck = student_reach(freedom) * variance.sqrt();
    let [below, above] = [0, 1].map(|end| average(&|own, ends| ends[end] - own).hypot(luck));
    let least = if kind == RewardKind::Score { f64::MIN } else { 0.0 };
    let most = if kind.is_binary() { 1.0 } else { f64::MAX };
    Figure::new(mean, [(mean - below).max(least), (mean + above).min(most)])
}

struct Run<'a> {
    experiment: &'a Experiment,
    learner: Learner,
    rng: Generator,
    scratch: Scratch,
    /// Without context a choice does not depend on the row, so it stands until a row has its arm.
    choice: Option<usize>,
    /// The rows that it has used and not yet learned from, and their number by arm.
    batch: Vec<Row>,
    waiting: Vec<u64>,
    used: u64,
    earned: Mean,
}

impl Run<'_> {
    fn new(experiment: &Experiment, seed: u64) -> Run<'_> {
        Run {
            experiment,
            learner: Learner::new(experiment, Evidence::default(), experiment.started),
            rng: Generator::seed_from_u64(seed),
            scratch: Scratch::default(),
            choice: None,
            waiting: vec![0; experiment.arms().len()],
            batch: Vec::new(),
            used: 0,
            earned: Mean::default(),
        }
    }

    fn play(&mut self, rows: &[Row], kept: &[f64], eligible: Option<&[usize]>) {
        let has_context = !self.experiment.settings().context.is_empty();
        for row in rows {
            if self.choice.is_some_and(|choice| choice != row.arm) {
                continue;
            }
            let context = if has_context { &row.context } else { &Context::NONE };
            let choice = self.choice.take().unwrap_or_else(|| {
                let request = Request { eligible, context, ..Request::ONE };
                let (chooser, waiting) = (self.learner.chooser(), |arm| self.waiting[arm]);
                chooser.decide(request, waiting, &mut self.rng, &mut self.scratch)[0].arm
            });
            if choice == row.arm && self.rng.random::<f64>() < kept[choice] {
                self.take(Row { context: *context, ..*row });
            } else if !has_context {
                self.choice = Some(choice);
            }
        }
    }

    fn take(&mut self, row: Row) {
        row.reward.into_iter().for_each(|reward| self.earned.add(reward, 1.0));
        self.waiting[row.arm] += 1;
        self.used += 1;
        self.batch.push(row);
        if self.batch.len() as u64 >= LONGEST_BATCH.min(self.used / BATCH_PARTS) {
            self.learn();
        }
    }

    fn learn(&mut self) {
        let Run { experiment, learner, .. } = self;
        let now = experiment.started + PACE.mul_f64(self.used as f64);
        let (id, kind) = (|arm: usize| experiment.arms()[arm].id, experiment.settings().reward);
        for (row, serial) in self.batch.iter().zip(self.used - self.batch.len() as u64..) {
            let key = CellKey::decisions(id(row.arm), 0, now);
            if let decisions @ 1.. = std::mem::take(&mut self.waiting[row.arm]) {
                learner.add(key, &Tally::of_decisions(decisions), now);
            }
            let values = || row.context.value_keys(id(row.arm), 0, now);
            if !row.context.is_empty() {
                for key in values().chain(row.context.pair_keys(serial)) {
                    learner.add(CellKey::Context(key), &Tally::of_decisions(1), now);
                }
            }
            if let Some(reward) = row.reward.filter(|it| *it != 0.0 || !kind.silence_is_zero()) {
                let keys = [key].into_iter().chain(values().map(CellKey::Context));
                for (key, delta) in keys.flat_map(|key| reward_deltas(key, kind, reward, None)) {
                    learner.add(key, &delta, now);
                }
                learner.add(CellKey::Lag(LagBin::of(Duration::ZERO)), &Tally::of_reward(0.0), now);
            }
        }
        learner.refresh(now);
        self.batch.clear();
    }
}
