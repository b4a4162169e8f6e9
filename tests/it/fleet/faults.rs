//! Reward totals stay exact through each fault, under load with retries through other pods.

use std::time::Duration;

use banditd::proto::ReportOutcome::{Duplicate, Queued};

use super::servers::{Fault, Proxy, Route, Valkey};
use super::*;

struct Trial {
    valkey: Valkey,
    proxy: Proxy,
    pods: [Sidecar; 3],
    load: Load,
}

impl Trial {
    async fn begin() -> Trial {
        let valkey = Valkey::start(&[]).await;
        let proxy = Proxy::to(&valkey).await;
        let pods: [_; 3] = pods(&proxy.url, "").await;
        pods[0].ctl("create e --arms a,b,c").await.ok();
        assert_totals(&pods, "e", (0, 0.0)).await;
        let addresses = pods.each_ref().map(|pod| pod.address.clone());
        let load = Load::start(&addresses, "e", 10, Duration::from_millis(5));
        load.wait_for_more(1000).await;
        Trial { valkey, proxy, pods, load }
    }

    async fn ride_out_the_outage(&self) {
        for pod in &self.pods {
            pod.wait_for_log("Valkey cannot be used").await;
        }
        self.load.wait_for_more(1000).await;
    }

    /// No `Choose` has failed, and decisions and rewards are exact, even for a pod that is new.
    async fn end(self) {
        for pod in &self.pods {
            eventually("Valkey is back", async || fleet_status(pod).await.error.is_none()).await;
        }
        self.load.wait_for_more(1000).await;
        let sent = self.load.stop().await;
        let totals = (sent.ids.len() as u64, sent.ids.len() as f64);
        assert_eq!(sent.failed_choices, 0);
        assert_totals(&self.pods, "e", totals).await;
        let new: [_; 1] = pods(&self.proxy.url, "").await;
        assert!(new[0].reward(&sent.ids).await.iter().all(|outcome| *outcome == Duplicate));
        assert_totals(&new, "e", totals).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_is_killed_and_its_disk_deleted() {
    let mut trial = Trial::begin().await;
    for pod in &mut trial.pods {
        pod.kill().await;
        std::fs::remove_dir_all(pod.path("data")).unwrap();
        pod.restart().await;
        trial.load.wait_for_more(500).await;
    }
    let sent = trial.load.stop().await;
    for pod in &trial.pods {
        assert_eq!(pod.totals("e").await.1, sent.ids.len() as f64);
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn replies_are_lost() {
    let trial = Trial::begin().await;
    trial.proxy.reroute(Route { port: trial.valkey.port, fault: Fault::LosesReplies });
    let outages = || trial.pods[0].log().matches("Valkey cannot be used").count();
    eventually("many replies are lost", async || outages() >= 8).await;
    trial.proxy.reroute(Route { port: trial.valkey.port, fault: Fault::None });
    trial.end().await;
}

/// Set `FROZEN_SECONDS` for a longer run.
#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn valkey_freezes() {
    let mut trial = Trial::begin().await;
    trial.valkey.process.signal(Signal::STOP);
    trial.ride_out_the_outage().await;
    let seconds = std::env::var("FROZEN_SECONDS").map_or(1, |seconds| seconds.parse().unwrap());
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    trial.valkey.process.signal(Signal::CONT);
    trial.end().await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn valkey_restarts_empty() {
    let mut trial = Trial::begin().await;
    trial.valkey.restart().await;
    trial.ride_out_the_outage().await;
    trial.end().await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_new_pod_reaches_the_empty_valkey_first() {
    let trial = Trial::begin().await;
    let empty = Valkey::start(&[]).await;
    trial.pods[0].ctl("pin e a").await.ok();
    let early: [_; 1] = pods(&empty.url(), &format!("{BUTTON}[experiments.e]\narms = ['a']")).await;
    early[0].train("button", "red", 10, 5).await;
    trial.proxy.reroute(Route { port: empty.port, fault: Fault::None });
    trial.ride_out_the_outage().await;
    trial.end().await;
    assert_totals(&early, "button", (10, 5.0)).await;
    // Its own file has only the first arm.
    let [witness] = pods(&empty.url(), "").await;
    let first = witness.inspect("e").await.arms.into_iter().find(|arm| arm.name == "a").unwrap();
    assert!(first.decisions > 1000 && early[0].totals("e").await.0 == first.decisions);
    assert_eq!(early[0].inspect("e").await.pin.as_deref(), Some("a"));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn valkey_fails_over_to_a_stale_replica() {
    let trial = Trial::begin().await;
    let replica =
        Valkey::start(&["--replicaof", "127.0.0.1", &trial.valkey.port.to_string()]).await;
    eventually("the replica follows", async || {
        replica.cli("INFO").await.contains("link_status:up")
    })
    .await;
    replica.cli("REPLICAOF NO ONE").await;
    trial.pods[1].ctl("arm add e lost-and-found").await.ok();
    trial.load.wait_for_more(1000).await;
    trial.proxy.reroute(Route { port: replica.port, fault: Fault::None });
    trial.pods[0].wait_for_log("sending them again").await;

    let [witness] = pods(&replica.url(), "").await;
    eventually("the edit is put back", async || witness.inspect("e").await.arms.len() == 4).await;
    trial.end().await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn valkey_runs_out_of_memory() {
    let trial = Trial::begin().await;
    trial.valkey.cli("CONFIG SET maxmemory-policy volatile-lru maxmemory 1").await;
    trial.ride_out_the_outage().await;
    assert_contains(&fleet_status(&trial.pods[0]).await.error.unwrap(), "maxmemory");
    trial.valkey.cli("CONFIG SET maxmemory 0").await;
    trial.end().await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_that_starts_while_valkey_is_full_reads_and_serves() {
    let valkey = Valkey::start(&[]).await;
    let [first] = pods(&valkey.url(), "").await;
    first.ctl("create e --arms a").await.ok();
    valkey.cli("CONFIG SET maxmemory-policy noeviction maxmemory 1").await;
    let second = pod(&valkey.url()).start().await;
    let id = second.choose("e").await.id;
    assert_eq!(second.report(&id, 1.0).await, Queued);
    valkey.cli("CONFIG SET maxmemory 0").await;
    assert_totals(&[first, second], "e", (1, 1.0)).await;
}
