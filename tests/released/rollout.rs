//! A rolling update of a fleet, from the released binary to today's, under load.

use std::time::Duration;

use banditd::proto::ReportOutcome::{Counted, Duplicate};
use banditd::proto::StatusRequest;

use crate::harness::*;
use crate::released;
use crate::servers::{SECRET, Valkey};

async fn fleet_error(pod: &Sidecar) -> Option<String> {
    let fleet = pod.admin().status(StatusRequest {}).await.unwrap().into_inner().fleet.unwrap();
    fleet.error.or((fleet.backlog > 0).then(|| "it has a backlog".into()))
}

#[tokio::test]
async fn a_rolling_update_under_load_keeps_the_totals_exact() {
    let valkey = Valkey::start(&[]).await;
    let mut pods = Vec::new();
    for _ in 0..3 {
        let pod = Sidecar::builder().unix().args(["--valkey", &valkey.url()]);
        pods.push(pod.file("--secret-file", "secret", SECRET).program([released()]).start().await);
    }
    pods[0].ctl("create e --arms a,b,c").await.ok();
    pods[0].ctl("create shop --arms a,b --reward revenue").await.ok();
    let arm = pods[0].choose_for("shop", "ann").await.arm;
    eventually("ann's order counts", async || {
        pods[0].report_for("shop", "ann", 5.0, "first").await == Counted
    })
    .await;
    for pod in &pods {
        pod.totals("e").await;
    }
    let addresses: Vec<_> = pods.iter().map(|pod| pod.address.clone()).collect();
    let load = Load::start(&addresses, "e", 10, Duration::from_millis(5));

    // One keeps its folder, one is killed and keeps its folder, and one starts with an empty folder.
    for (index, pod) in pods.iter_mut().enumerate() {
        load.wait_for_more(2000).await;
        if index == 1 {
            pod.kill().await;
        } else {
            pod.terminate().await;
        }
        if index == 2 {
            std::fs::remove_dir_all(pod.path("data")).unwrap();
        }
        pod.builder.set_program([BANDITD]);
        pod.restart().await;
        if index < 2 {
            assert_contains(&fleet_error(pod).await.unwrap(), "waiting for");
            assert_eq!(pod.totals("shop").await, (1, 5.0));
        }
    }
    for pod in &pods {
        eventually("the fleet has been migrated", async || fleet_error(pod).await.is_none()).await;
    }
    load.wait_for_more(2000).await;
    let sent = load.stop().await;

    assert!(pods[2].reward(&sent.ids).await.iter().all(|outcome| *outcome == Duplicate));
    assert_eq!(pods[2].report_for("shop", "ann", 5.0, "first").await, Duplicate);
    assert_eq!(pods[1].report_for("shop", "ann", 7.0, "second").await, Counted);
    for pod in &pods {
        eventually("all is sent", async || fleet_error(pod).await.is_none()).await;
    }
    for pod in &pods {
        assert_eq!(pod.totals("e").await.1, sent.ids.len() as f64);
        assert_eq!(pod.totals("shop").await, (1, 12.0));
    }
    eventually("ann has her arm", async || pods[2].choose_for("shop", "ann").await.arm == arm)
        .await;
    println!("{} rewards, {} decisions", sent.ids.len(), pods[0].totals("e").await.0);
}
