//! What it costs to spread the traffic over ten pods. Each run is an experiment of its own.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};

use crate::harness::Sidecar;
use crate::{Valkey, experiments, pods, requests};

const RUNS: usize = 200;
const DECISIONS: usize = 10_000;
const PER_SECOND: u32 = 400;
/// Of each run, in each call.
const AT_ONCE: u32 = 5;
const RATES: [f64; 5] = [0.05, 0.06, 0.10, 0.07, 0.04];

pub async fn measure() {
    let (valkey, file) = (Valkey::start(&[]).await, experiments(RUNS, RATES.len(), ""));
    for (name, count, valkey) in [
        ("one pod", 1, None),
        ("ten pods as a fleet", 10, Some(&valkey)),
        ("ten pods alone", 10, None),
    ] {
        let (pods, began) = (pods(count, valkey, &file).await, Instant::now());
        let regrets = play(&pods).await;
        let mean = regrets.iter().sum::<f64>() / RUNS as f64;
        let variance =
            regrets.iter().map(|regret| (regret - mean).powi(2)).sum::<f64>() / (RUNS - 1) as f64;
        let (error, pace) =
            ((variance / RUNS as f64).sqrt(), DECISIONS as f64 / began.elapsed().as_secs_f64());
        println!(
            "{name}: regret {mean:.1} ± {error:.1}, at {pace:.0} decisions a second in each run"
        );
    }
}

async fn play(pods: &[Sidecar]) -> Vec<f64> {
    let mut chance = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let mut ticks = tokio::time::interval(Duration::from_secs(1) * AT_ONCE / PER_SECOND);
    let (best, mut regrets) = (RATES.into_iter().fold(0.0, f64::max), vec![0.0; RUNS]);
    let requests = requests(RUNS, AT_ONCE as usize);
    for pod in pods.iter().cycle().take(DECISIONS / AT_ONCE as usize) {
        ticks.tick().await;
        let mut converted = Vec::new();
        for (index, decision) in pod.choose_each(requests.clone()).await.into_iter().enumerate() {
            let rate = RATES[decision.arm.parse::<usize>().unwrap()];
            regrets[index % RUNS] += best - rate;
            converted.extend(chance.random_bool(rate).then_some(decision.id));
        }
        pod.reward(&converted).await;
    }
    regrets
}
