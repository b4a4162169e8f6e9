//! What a fleet costs Valkey.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::harness::unit_request;
use crate::{Valkey, experiments, pods, requests};

const RATE: f64 = 0.03;

pub async fn memory() {
    for (reward, goal) in [("conversion", 1_000_000), ("revenue", 100_000)] {
        let valkey = Valkey::start(&[]).await;
        let before = info(&valkey, "used_memory").await;
        let pods =
            pods(1, Some(&valkey), &experiments(100, 10, &format!("reward = '{reward}'"))).await;
        let (requests, mut converted, mut rewards) = (requests(100, 10), Vec::new(), 0);
        let mut chance = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        while rewards < goal {
            let decisions = pods[0].choose_each(requests.clone()).await.into_iter();
            converted
                .extend(decisions.filter(|_| chance.random_bool(RATE)).map(|decision| decision.id));
            if converted.len() >= 900 {
                rewards += pods[0].reward(&std::mem::take(&mut converted)).await.len();
            }
        }
        let busy = info(&valkey, "used_memory").await - before;
        // Old pages go with the next heartbeat.
        sleep(Duration::from_secs(9)).await;
        let rested = info(&valkey, "used_memory").await - before;
        println!(
            "{rewards} {reward} rewards: {:.1} MB, and {:.1} MB at rest",
            busy / 1e6,
            rested / 1e6
        );
    }

    let valkey = Valkey::start(&[]).await;
    let pods = pods(1, Some(&valkey), &experiments(1, 10, "")).await;
    let before = info(&valkey, "used_memory").await;
    for thousand in 0..1000 {
        pods[0]
            .choose_each(
                (0..1000).map(|unit| unit_request("e0", &format!("{thousand}-{unit}"))).collect(),
            )
            .await;
    }
    let units = pods[0].totals("e0").await.0 as f64;
    println!(
        "{units} units: {:.0} bytes each",
        (info(&valkey, "used_memory").await - before) / units
    );
}

pub async fn idle_commands() {
    let valkey = Valkey::start(&[]).await;
    let _pod = pods(1, Some(&valkey), &experiments(1000, 10, "")).await;
    sleep(Duration::from_secs(1)).await;
    let before = info(&valkey, "total_commands_processed").await;
    sleep(Duration::from_secs(20)).await;
    let commands = info(&valkey, "total_commands_processed").await - before - 1.0;
    println!(
        "an idle pod with 1,000 experiments: {:.1} commands a second, scripts' own included",
        commands / 20.0
    );
}

pub async fn info(valkey: &Valkey, name: &str) -> f64 {
    let info = valkey.cli("INFO").await;
    info.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
        .unwrap()
}
