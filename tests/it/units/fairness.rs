//! Equal arms stay equal through moves, though only the customers who come back can be moved.
//!
//! The engine runs in the test's process, on a clock that jumps. Each run is an experiment.
//! `FAIRNESS_RUNS` sets how many there are of each story.

use banditd::bandit::analysis::{Analysis, Verdict};
use banditd::bandit::{Definition, Edit, Generator, Options, Policy};
use banditd::engine::{Call, Clock, Config, Engine, ReportRequest, Target, Unit};
use rand::{RngExt, SeedableRng};

const STEPS: usize = 12;
const NEW_VISITORS: usize = 250;
/// One visitor in so many is a regular, who comes back at each later step with this chance.
const REGULARS: (usize, f64) = (5, 0.5);
/// Of a visit by someone who comes once. A regular's is ten times that.
const CONVERSION: f64 = 0.02;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Story {
    Ramp,
    Swap,
    Disable,
    Logins,
}

impl Story {
    fn definition(self, policy: Policy) -> Definition {
        let weights = (self == Story::Ramp).then(|| vec![9.0, 1.0]);
        let arms = if self == Story::Disable { &["a", "b", "c"][..] } else { &["a", "b"] };
        let options = Options { policy: Some(policy), weights, ..Options::default() };
        Definition::new(arms, &options).unwrap()
    }

    fn edits(self, step: usize) -> Vec<Edit> {
        let b = || vec!["b".to_owned()];
        let weights = |weights: [f64; 2]| {
            Edit::Update(Options { weights: Some(weights.into()), ..Options::default() }.into())
        };
        match (self, step) {
            (Story::Ramp, 4) => vec![weights([1.0, 1.0])],
            (Story::Ramp, 8) => vec![weights([1.0, 9.0])],
            (Story::Swap, 5) => {
                vec![Edit::AddArms { arms: vec!["c".into()], payload: None }, Edit::RemoveArms(b())]
            }
            (Story::Disable, 4) => vec![Edit::DisableArms(b())],
            (Story::Disable, 7) => vec![Edit::EnableArms(b())],
            _ => Vec::new(),
        }
    }
}

/// Whether a winner was ever named, and the second arm's estimate over the first's at the end.
async fn run(
    engine: &Engine,
    clock: &Clock,
    name: &str,
    story: Story,
    step_seconds: i64,
) -> (bool, f64) {
    let mut rng = Generator::seed_from_u64(banditd::bandit::ExperimentId::of(name).0);
    let (mut is_fooled, mut ratio, mut late_orders) = (false, 1.0, Vec::new());
    for step in 0..STEPS {
        for edit in story.edits(step) {
            engine.edit(name, edit, "ann").await.unwrap();
        }
        let regulars = (0..step * NEW_VISITORS).step_by(REGULARS.0);
        let mut visitors: Vec<usize> = regulars.filter(|_| rng.random_bool(REGULARS.1)).collect();
        visitors.extend(step * NEW_VISITORS..(step + 1) * NEW_VISITORS);
        let (mut choices, mut orders) = (Vec::new(), std::mem::take(&mut late_orders));
        for visitor in visitors {
            let (mut id, mut previous) = (format!("cookie-{visitor}"), String::new());
            if story == Story::Logins && visitor < step * NEW_VISITORS {
                previous = std::mem::replace(&mut id, format!("account-{visitor}"));
            }
            let call = Call { experiment: name, eligible: &[], attributes: &Default::default() };
            let unit = Unit { id: &id, previous: &previous };
            choices.push(engine.decider(100_000).choose(call, unit).unwrap());
            let rate = if visitor % REGULARS.0 == 0 { 10.0 * CONVERSION } else { CONVERSION };
            if rng.random_bool(rate) {
                if rng.random_bool(0.5) { &mut orders } else { &mut late_orders }.push(id);
            }
        }
        for choice in choices {
            choice.made().await;
        }
        let by_unit = |unit| Target::Unit { experiment: name, unit };
        let requests = orders.iter().map(|id| by_unit(id));
        engine
            .report(
                requests.map(|target| {
                    Ok(ReportRequest { target, reward: 1.0, event_id: "", metric: "" })
                }),
            )
            .await;

        clock.jump(step_seconds);
        let reading = engine.read(name).await.unwrap();
        let analysis = Analysis::of(&reading.experiment, &reading.evidence, engine.now());
        is_fooled |= matches!(analysis.verdict, Verdict::Winner(_));
        ratio = analysis.ranking.arms[1].mean / analysis.ranking.arms[0].mean;
    }
    (is_fooled, ratio)
}

#[tokio::test]
async fn a_ramp_names_no_winner() {
    check(Story::Ramp, &[Policy::Split]).await;
}

#[tokio::test]
async fn a_swap_of_arms_names_no_winner() {
    check(Story::Swap, &[Policy::Split, Policy::Auto]).await;
}

#[tokio::test]
async fn a_disable_names_no_winner() {
    check(Story::Disable, &[Policy::Split, Policy::Auto]).await;
}

#[tokio::test]
async fn logins_name_no_winner() {
    check(Story::Logins, &[Policy::Split, Policy::Auto]).await;
}

async fn check(story: Story, policies: &[Policy]) {
    let runs: usize = std::env::var("FAIRNESS_RUNS").map_or(1, |runs| runs.parse().unwrap());
    let (mut all_fooled, mut all_runs) = (0, 0);
    for (policy, step_seconds) in policies.iter().flat_map(|it| [(*it, 10), (*it, 6 * 3600)]) {
        let (folder, clock) = (tempfile::TempDir::new().unwrap(), Clock::default());
        let (data_dir, file) = (folder.path().to_owned(), Default::default());
        let config = Config {
            event_log: None,
            data_dir,
            secret_file: None,
            fleet: None,
            file,
            clock: clock.clone(),
        };
        let (engine, running) = Engine::start(config).unwrap();
        let (mut fooled, mut logs) = (0, Vec::new());
        for number in 0..runs {
            let name = &format!("{story:?}-{policy}-{step_seconds}-{number}");
            engine.create(name, story.definition(policy), "ann").await.unwrap();
            let (is_fooled, ratio) = run(&engine, &clock, name, story, step_seconds).await;
            engine.delete(name, "ann").await.unwrap();
            fooled += usize::from(is_fooled);
            logs.push(ratio.ln());
        }
        running.stop();
        let bias = logs.iter().sum::<f64>() / runs as f64;
        let squares: f64 = logs.iter().map(|log| (log - bias).powi(2)).sum();
        println!(
            "{story:?} under {policy}, steps of {step_seconds}s: {fooled} false winners in {runs}, \
             lift {:+.1}% ± {:.1}",
            100.0 * bias,
            100.0 * squares.sqrt() / runs as f64
        );
        (all_fooled, all_runs) = (all_fooled + fooled, all_runs + runs);
    }
    // Few runs can pass 5% by chance, so one more is let through.
    assert!(all_fooled <= all_runs / 20 + 1, "{all_fooled} false winners in {all_runs} runs");
}
