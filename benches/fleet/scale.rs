//! What a large fleet costs one Valkey, and how soon a reward reaches all of it.
//!
//! Each pod makes 1,000 decisions a second over 50 arms, and reports 30 rewards.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Valkey;
use crate::cost::info;
use crate::light_pod::LightPod;

/// Each waits for one reply at a time, so there are more than there are cores.
const THREADS: u64 = 8;
const WARM_UP: Duration = Duration::from_secs(5);
const MEASURE_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Run {
    is_measuring: AtomicBool,
    is_over: AtomicBool,
    /// The first pod's name in the log, and when it was to report each of its batches.
    probes: Mutex<(u64, BTreeMap<u64, Instant>)>,
}

#[derive(Default)]
struct Found {
    rewards: u64,
    slowest: Duration,
    outages: u64,
}

/// `PODS=100,300` and `SINGLY=100` give other sizes, for pods that batch their reports and that do not.
pub async fn measure() {
    for (variable, usual, is_batching) in
        [("PODS", "100,300,1000", true), ("SINGLY", "100,200,300", false)]
    {
        let sizes = std::env::var(variable).unwrap_or(usual.into());
        for pods in sizes.split(',').filter_map(|size| size.parse().ok()) {
            measure_fleet(pods, is_batching).await;
        }
    }
}

async fn measure_fleet(pods: u64, is_batching: bool) {
    rlimit::increase_nofile_limit(4 * pods + 100).unwrap();
    let (valkey, run) = (Valkey::start(&[]).await, &*Box::leak(Box::<Run>::default()));
    let threads = Vec::from_iter((0..THREADS.min(pods)).map(|first| {
        let numbers = (first..pods).step_by(THREADS as usize);
        let pods =
            numbers.map(|number| LightPod::new(number, pods, &valkey.url(), is_batching)).collect();
        thread::spawn(move || drive(pods, first == 0, run))
    }));
    tokio::time::sleep(WARM_UP).await;
    let (before, began) = (usage(&valkey).await, Instant::now());
    run.is_measuring.store(true, Relaxed);
    tokio::time::sleep(MEASURE_FOR).await;
    run.is_over.store(true, Relaxed);
    let pod_seconds = pods as f64 * began.elapsed().as_secs_f64();
    let after = usage(&valkey).await;

    let found = Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()));
    let [cpu, bytes] = [0, 1].map(|index| (after[index] - before[index]) / pod_seconds);
    println!(
        "{pods} pods, {}: {:.2} ms of Valkey's CPU and {:.0} kB of its output for each pod and second; \
         a reward reaches all within {:.0?}; {:.1} of 30 rewards a second were driven, with {} outages",
        if is_batching { "rewards batched each second" } else { "each reward on its own" },
        cpu * 1e3,
        bytes / 1e3,
        found.iter().map(|it| it.slowest).max().unwrap(),
        found.iter().map(|it| it.rewards).sum::<u64>() as f64 / pod_seconds,
        found.iter().map(|it| it.outages).sum::<u64>(),
    );
}

fn drive(mut pods: Vec<LightPod>, has_probe: bool, run: &Run) -> Found {
    let (mut found, mut seen) = (Found::default(), vec![0; pods.len()]);
    while !run.is_over.load(Relaxed) {
        let (index, pod) =
            pods.iter_mut().enumerate().min_by_key(|(_, pod)| pod.next_due()).unwrap();
        thread::sleep(pod.next_due().saturating_duration_since(Instant::now()));
        let (rewards, reported) = (pod.rewards, pod.step());
        if !run.is_measuring.load(Relaxed) {
            continue;
        }
        found.rewards += pod.rewards - rewards;
        found.outages += u64::from(!pod.replicator.is_online());
        let (outbox, (probe, batches)) = (&pod.copy.outbox, &mut *run.probes.lock());
        if let Some(reported) = reported.filter(|_| has_probe && index == 0) {
            *probe = outbox.membership.pod;
            batches.insert(outbox.membership.last_batch, reported);
        }
        let read = outbox.position().acknowledgements.get(probe).map_or(0, |last| last.batch);
        if let Some((_, reported)) =
            batches.range(seen[index] + 1..).next().filter(|(batch, _)| **batch <= read)
        {
            found.slowest = found.slowest.max(reported.elapsed());
            seen[index] = read;
        }
    }
    found
}

/// Seconds of CPU, and bytes sent.
async fn usage(valkey: &Valkey) -> [f64; 2] {
    let cpu = info(valkey, "used_cpu_sys").await + info(valkey, "used_cpu_user").await;
    [cpu, info(valkey, "total_net_output_bytes").await]
}
