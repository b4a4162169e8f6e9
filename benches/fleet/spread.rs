//! How long a reward or a pin takes to change the decisions of twenty pods.

use std::time::{Duration, Instant};

use crate::harness::Sidecar;
use crate::{Valkey, experiments, pods};

const ROUNDS: usize = 20;

pub async fn measure() {
    let valkey = Valkey::start(&[]).await;
    let pods =
        pods(20, Some(&valkey), &experiments(1, 2, "policy = 'greedy'\nreward = 'score'")).await;
    // Greedy tries each arm first, so these go one to each.
    for decision in pods[0].choose_many("e0", 2).await {
        pods[0].report(&decision.id, 0.0).await;
    }

    let mut slowest = Duration::ZERO;
    for round in 0..ROUNDS {
        // A reward so bad that greedy must leave its arm.
        let decision = pods[round].choose("e0").await;
        let other = if decision.arm == "0" { "1" } else { "0" };
        let began = Instant::now();
        pods[round].report(&decision.id, -(4f64.powi(round as i32))).await;
        slowest = slowest.max(until_all_serve(&pods, other, began).await);
    }
    println!("a reward reaches 20 pods within {slowest:.0?} (slowest of {ROUNDS})");

    slowest = Duration::ZERO;
    for (round, pod) in pods.iter().enumerate() {
        let (arm, began) = (["0", "1"][round % 2], Instant::now());
        pod.ctl(&format!("pin e0 {arm}")).await.ok();
        slowest = slowest.max(until_all_serve(&pods, arm, began).await);
    }
    println!("a pin reaches 20 pods within {slowest:.0?} (slowest of {ROUNDS})");
}

async fn until_all_serve(pods: &[Sidecar], arm: &str, began: Instant) -> Duration {
    for pod in pods {
        while pod.choose_many("e0", 20).await.iter().any(|decision| decision.arm != arm) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
    began.elapsed()
}
