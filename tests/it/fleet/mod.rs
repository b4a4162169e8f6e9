//! Pods that share a real Valkey.

mod connecting;
mod faults;
mod feeds;
mod history;
mod measuring;
mod restoring;
pub mod servers;
mod setups;
mod sharing;
mod units;

use crate::harness::*;
use servers::SECRET;

pub fn pod(url: &str) -> Builder {
    Sidecar::builder().unix().args(["--valkey", url]).file("--secret-file", "secret", SECRET)
}

async fn pods<const N: usize>(url: &str, experiments: &str) -> [Sidecar; N] {
    let mut pods = Vec::new();
    for _ in 0..N {
        pods.push(pod(url).experiments(experiments).start().await);
    }
    for pod in &pods {
        until_connected(pod, true).await;
    }
    pods.try_into().ok().unwrap()
}

pub async fn fleet_status(pod: &Sidecar) -> banditd::proto::Fleet {
    pod.admin().status(banditd::proto::StatusRequest {}).await.unwrap().into_inner().fleet.unwrap()
}

/// Connected includes having nothing left to send.
pub async fn until_connected(pod: &Sidecar, connected: bool) {
    eventually("the pod's link to Valkey changes", async || {
        let status = fleet_status(pod).await;
        if connected {
            status.error.is_none() && status.backlog == 0
        } else {
            status.error.is_some()
        }
    })
    .await;
}

/// Once all is sent, every pod has these decisions and this sum of rewards.
pub async fn assert_totals(pods: &[Sidecar], experiment: &str, totals: (u64, f64)) {
    for pod in pods {
        until_connected(pod, true).await;
    }
    for pod in pods {
        assert_eq!(pod.totals(experiment).await, totals);
    }
}
