//! Valkey goes back to an older dump, or a key is damaged. The pods' newer copy wins.

use banditd::proto::ReportOutcome::{Counted, Duplicate};

use super::servers::{Fault, Proxy, Route, Valkey};
use super::*;
use crate::units::users;

const SHOP: &str = "[experiments.shop]\narms = ['a', 'b']\nreward = 'revenue'";

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn rewards_outlive_an_older_dump_whether_their_pod_has_restarted_or_is_gone() {
    for is_gone in [false, true] {
        let mut valkey = Valkey::start(&[]).await;
        let mut pods: [_; 2] = pods(&valkey.url(), BUTTON).await;
        valkey.cli("SAVE").await;
        let decisions = pods[0].train("button", "red", 5000, 5000).await;
        assert_totals(&pods, "button", (5000, 5000.0)).await;
        pods[0].terminate().await;
        if is_gone {
            std::fs::remove_dir_all(pods[0].path("data")).unwrap();
        }
        // The pod that knows nothing reaches the stale server first.
        pods[1].process.signal(Signal::STOP);
        valkey.restart().await;
        pods[0].restart().await;
        pods[1].process.signal(Signal::CONT);
        assert_totals(&pods, "button", (5000, 5000.0)).await;
        if is_gone {
            assert_eq!(pods[1].report(&decisions[0].id, 1.0).await, Counted);
            assert_eq!(fleet_status(&pods[1]).await.unverified, 1);
        } else {
            assert_eq!(pods[1].report(&decisions[0].id, 1.0).await, Duplicate);
        }
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn orders_by_provisional_ids_count_once_though_their_retries_reach_a_stale_server_first() {
    let mut valkey = Valkey::start(&[]).await;
    let proxy = Proxy::to(&valkey).await;
    let ([a], [b]) = (pods(&proxy.url, SHOP).await, pods(&valkey.url(), SHOP).await);
    valkey.cli("SAVE").await;
    valkey.process.signal(Signal::STOP);
    let ids = ids(&a.choose_each(users("shop", 20)).await);
    valkey.process.signal(Signal::CONT);
    a.reward(&ids).await;
    let mut pods = [a, b];
    assert_totals(&pods, "shop", (20, 20.0)).await;

    proxy.reroute(Route { port: free_port(), fault: Fault::None });
    valkey.restart().await;
    pods[1].wait_for_log("restored from this pod's copy").await;
    until_connected(&pods[1], true).await;
    pods[1].reward(&ids).await;
    until_connected(&pods[1], true).await;
    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    assert_totals(&pods, "shop", (20, 20.0)).await;
    pods[0].restart().await;
    assert_totals(&pods, "shop", (20, 20.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_damaged_or_missing_key_is_never_believed_and_is_restored_from_the_pods() {
    let valkey = Valkey::start(&[]).await;
    let [first] = pods(&valkey.url(), BUTTON).await;
    let flip = |read: &str, write: &str, key: &str| {
        format!(
            "EVAL local\te=redis.call({read})return(redis.call({write},e:sub(1,-2)..'x')) 1 {{banditd}}:{key}"
        )
    };
    let damages = [
        flip("'HGET',KEYS[1],2", "'HSET',KEYS[1],2", "log"),
        "DEL {banditd}:base-parts".into(),
        flip("'HGET',KEYS[1],'numbers'", "'HSET',KEYS[1],'numbers'", "meta"),
        flip("'GET',KEYS[1]", "'SET',KEYS[1]", "unit-key"),
    ];
    for (round, damage) in (1..).zip(damages) {
        let id = first.train("button", "red", 10, 10).await.remove(0).id;
        first.totals("button").await;
        valkey.cli(&damage).await;
        let new: [_; 1] = pods(&valkey.url(), "").await;
        assert_totals(&new, "button", (10 * round, 10.0 * round as f64)).await;
        assert_eq!(new[0].report(&id, 1.0).await, Duplicate);
        let restores = first.log().matches("restored from this pod's copy").count();
        assert!(restores as u64 >= round, "{damage} went unnoticed");
        until_connected(&first, true).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn with_no_copy_left_a_missing_key_is_named_and_never_reads_as_an_empty_fleet() {
    let valkey = Valkey::start(&[]).await;
    let [mut first] = pods(&valkey.url(), BUTTON).await;
    first.train("button", "red", 10, 10).await;
    first.terminate().await;
    valkey.cli("DEL {banditd}:meta").await;
    let new = pod(&valkey.url()).start().await;
    assert_contains(&fleet_status(&new).await.error.unwrap(), "meta is missing or damaged");
    first.restart().await;
    assert_totals(&[first, new], "button", (10, 10.0)).await;
}
