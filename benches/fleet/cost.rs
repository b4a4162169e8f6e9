//! What a fleet costs Valkey.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::harness::{Sidecar, unit_request};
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

/// Twenty pods, each with the traffic of one in a fleet that makes a million decisions a second.
pub async fn cpu() {
    for (name, reports_every) in
        [("each reward on its own", None), ("rewards batched each second", Some(20))]
    {
        let valkey = Valkey::start(&[]).await;
        let pods = pods(20, Some(&valkey), &experiments(10, 5, "")).await;
        let (before, began) = (usage(&valkey).await, Instant::now());
        play(&pods, reports_every).await;
        let (after, pod_seconds) = (usage(&valkey).await, 20.0 * began.elapsed().as_secs_f64());
        let [cpu, bytes] = [0, 1].map(|index| (after[index] - before[index]) / pod_seconds);
        println!(
            "{name}: each pod takes {:.2} ms of Valkey's CPU and {:.0} kB a second",
            cpu * 1e3,
            bytes / 1e3
        );
    }
}

/// For ten seconds, a thousand decisions a second at each pod.
async fn play(pods: &[Sidecar], reports_every: Option<usize>) {
    let mut chance = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut ticks, mut converted) =
        (tokio::time::interval(Duration::from_millis(50)), vec![Vec::new(); pods.len()]);
    for tick in 0..200 {
        ticks.tick().await;
        for (index, (pod, converted)) in pods.iter().zip(&mut converted).enumerate() {
            let decisions = pod.choose_each(requests(10, 5)).await.into_iter();
            converted
                .extend(decisions.filter(|_| chance.random_bool(RATE)).map(|decision| decision.id));
            match reports_every {
                Some(every) if (tick + index) % every == 0 => {
                    drop(pod.reward(&std::mem::take(converted)).await)
                }
                Some(_) => {}
                None => {
                    for id in converted.drain(..) {
                        pod.report(&id, 1.0).await;
                    }
                }
            }
        }
    }
}

/// Seconds of CPU, and bytes sent.
async fn usage(valkey: &Valkey) -> [f64; 2] {
    let cpu = info(valkey, "used_cpu_sys").await + info(valkey, "used_cpu_user").await;
    [cpu, info(valkey, "total_net_output_bytes").await]
}

async fn info(valkey: &Valkey, name: &str) -> f64 {
    let info = valkey.cli("INFO").await;
    info.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
        .unwrap()
}
