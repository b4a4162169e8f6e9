//! Measures a fleet of real processes on a real Valkey: `cargo bench --bench fleet [-- FILTER]`.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../../tests/it/harness/mod.rs"]
mod harness;
#[allow(dead_code)]
#[path = "../../tests/it/fleet/servers.rs"]
mod servers;

mod blocking;
mod cost;
mod light_pod;
mod regret;
mod scale;
mod spread;

use harness::Sidecar;
use servers::{SECRET, Valkey};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `cargo bench` passes this and `cargo test` does not.
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let wanted = |name: &str| name.contains(&filter);
    if wanted("spread") {
        spread::measure().await;
    }
    if wanted("regret") {
        regret::measure().await;
    }
    if wanted("memory") {
        cost::memory().await;
    }
    if wanted("commands") {
        cost::idle_commands().await;
    }
    if wanted("scale") {
        scale::measure().await;
    }
    if wanted("blocking") {
        blocking::measure().await;
    }
}

/// Lone pods if there is no Valkey.
async fn pods(count: usize, valkey: Option<&Valkey>, experiments: &str) -> Vec<Sidecar> {
    let mut pods = Vec::new();
    for _ in 0..count {
        let mut pod = Sidecar::builder().unix().experiments(experiments);
        if let Some(valkey) = valkey {
            pod = pod.args(["--valkey", &valkey.url()]).file("--secret-file", "secret", SECRET);
        }
        pods.push(pod.start().await);
    }
    pods
}

/// Experiments `e0`, `e1`… with arms `0`, `1`…
fn experiments(count: usize, arms: usize, settings: &str) -> String {
    let arms: Vec<String> = (0..arms).map(|arm| arm.to_string()).collect();
    (0..count)
        .map(|index| format!("[experiments.e{index}]\narms = {arms:?}\n{settings}\n"))
        .collect()
}

/// Each of those experiments, `times` over.
fn requests(experiments: usize, times: usize) -> Vec<banditd::proto::ChooseRequest> {
    (0..experiments * times)
        .map(|index| harness::choose_request(&format!("e{}", index % experiments)))
        .collect()
}
