//! One arm and one trial for each unit, whichever pods it comes to.

use banditd::proto::ReportOutcome::{Counted, Duplicate, Queued, UnknownUnit};

use super::servers::{Fault, Proxy, Route, Valkey};
use super::*;
use crate::units::users;

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_user_keeps_one_arm_on_every_pod_while_the_allocation_moves() {
    let valkey = Valkey::start(&[]).await;
    let pods: [_; 3] = pods(&valkey.url(), BUTTON).await;
    let (first, racing) =
        tokio::join!(pods[0].choose_for("button", "ann"), pods[1].choose_for("button", "ann"));
    assert_eq!(first.arm, racing.arm);
    assert_totals(&pods, "button", (1, 0.0)).await;
    // The third pod first sees her now, so that a slow look-up later has something to fall back on.
    pods[2].choose_for("button", "ann").await;
    let other = if first.arm == "red" { "blue" } else { "red" };
    for visit in 0..47 {
        let pod = &pods[visit % 3];
        pod.train("button", other, 10, 10).await;
        assert_eq!(pod.choose_for("button", "ann").await.arm, first.arm);
    }
    assert_eq!(pods[2].report_for("button", "ann", 1.0, "").await, Counted);
    assert_eq!(pods[0].report(&racing.id, 1.0).await, Duplicate);
    assert_eq!(pods[1].report_for("button", "bob", 1.0, "").await, UnknownUnit);
    assert_totals(&pods, "button", (471, 471.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn two_orders_each_sent_twice_are_one_trial_worth_their_sum() {
    let valkey = Valkey::start(&[]).await;
    let file = "[experiments.split]\narms = ['a']\nreward = 'revenue'\n[experiments.whole]\narms = ['a']\nreward = 'revenue'";
    let pods: [_; 2] = pods(&valkey.url(), file).await;
    for experiment in ["split", "whole"] {
        pods[0].choose_for(experiment, "ann").await;
        assert_totals(&pods, experiment, (1, 0.0)).await;
    }
    for (pod, value, order, outcome) in [
        (0, 5.0, "first", Counted),
        (1, 500.0, "second", Counted),
        (1, 5.0, "first", Duplicate),
        (0, 500.0, "second", Duplicate),
    ] {
        assert_eq!(pods[pod].report_for("split", "ann", value, order).await, outcome);
    }
    pods[0].report_for("whole", "ann", 505.0, "").await;
    assert_totals(&pods, "split", (1, 505.0)).await;

    // Rewards, their sum and the sum of their squares are those of one order of 505.
    let snapshot = pods[1].ctl("export").await.ok();
    let mut totals = Vec::new();
    banditd::snapshot::read(std::io::Cursor::new(snapshot), Default::default(), |_, evidence| {
        totals.extend(evidence.arms.values().map(|arm| arm.total()));
        anyhow::Ok(())
    })
    .unwrap();
    assert_eq!((totals[0], totals[0].rewards), (totals[1], 1));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn units_that_come_while_valkey_is_frozen_are_one_trial_afterwards() {
    let mut valkey = Valkey::start(&[]).await;
    let mut pods: [_; 3] = pods(&valkey.url(), BUTTON).await;
    valkey.process.signal(Signal::STOP);
    let first = pods[0].choose_each(users("button", 100)).await;
    let second = pods[1].choose_each(users("button", 100)).await;
    assert!(first.iter().map(|d| &d.arm).eq(second.iter().map(|d| &d.arm)));
    assert_eq!(pods[2].report_for("button", "user-0@example.com", 1.0, "").await, Queued);
    assert_eq!(pods[0].reward(&ids(&first[..10])).await, [Queued; 10]);
    assert_eq!(pods[2].reward(&ids(&second[..20])).await, [Queued; 20]);
    pods[2].kill().await;
    pods[2].restart().await;

    valkey.process.signal(Signal::CONT);
    assert_totals(&pods, "button", (100, 20.0)).await;
    valkey.cli("CONFIG SET rdbcompression no").await;
    let dump = pods[0].path("dump.rdb");
    valkey.cli(&format!("--rdb {}", dump.display())).await;
    assert!(!String::from_utf8_lossy(&std::fs::read(dump).unwrap()).contains("example.com"));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_provisional_id_counts_once_though_the_pod_that_made_it_is_gone() {
    let valkey = Valkey::start(&[]).await;
    // Under `split` a move opens a new trial.
    let file = &format!("{BUTTON}policy = 'split'");
    let pods: [_; 2] = pods(&valkey.url(), file).await;
    let cut_off =
        pod(&format!("redis://127.0.0.1:{}", free_port())).experiments(file).start().await;
    let shown = cut_off.choose_for("button", "ann").await;
    drop(cut_off);

    assert_eq!(pods[0].report(&shown.id, 1.0).await, Counted);
    assert_eq!(pods[1].report_for("button", "ann", 1.0, "").await, Duplicate);
    pods[1].ctl(&format!("arm disable button {}", shown.arm)).await.ok();
    eventually("she has moved", async || {
        pods[1].choose_for("button", "ann").await;
        pods[1].totals("button").await.0 == 2
    })
    .await;
    assert_eq!(pods[1].report(&shown.id, 1.0).await, Duplicate);
    assert_totals(&pods, "button", (2, 1.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_that_stops_as_an_outage_ends_first_credits_its_reports_by_unit() {
    let mut valkey = Valkey::start(&[]).await;
    let [shop, mut payments] = pods(&valkey.url(), BUTTON).await;
    shop.choose_for("button", "ann").await;
    assert_eq!(shop.totals("button").await, (1, 0.0));
    valkey.process.signal(Signal::STOP);
    until_connected(&payments, false).await;
    assert_eq!(payments.report_for("button", "ann", 1.0, "").await, Queued);
    valkey.process.signal(Signal::CONT);
    payments.terminate().await;
    assert_totals(&[shop], "button", (1, 1.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn an_order_at_a_healthy_pod_counts_once_the_pod_that_chose_is_back() {
    let valkey = Valkey::start(&[]).await;
    let proxy = Proxy::to(&valkey).await;
    let ([shop], [payments]) = (pods(&proxy.url, BUTTON).await, pods(&valkey.url(), "").await);
    proxy.reroute(Route { port: free_port(), fault: Fault::None });
    shop.choose_for("button", "ann").await;
    shop.choose_for("button", "bob").await;
    until_connected(&shop, false).await;
    // Nobody can know yet that a pod is missing. Later they do.
    assert_ne!(payments.report_for("button", "ann", 1.0, "").await, Counted);
    eventually("it is queued", async || {
        payments.report_for("button", "bob", 1.0, "").await == Queued
    })
    .await;

    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    eventually("both count", async || shop.totals("button").await == (2, 2.0)).await;
    assert_totals(&[shop, payments], "button", (2, 2.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn after_a_rotation_units_count_once_at_a_pod_that_starts_cut_off_or_finds_valkey_empty() {
    for finds_it_empty in [false, true] {
        let (valkey, empty) = (Valkey::start(&[]).await, Valkey::start(&[]).await);
        let (old_proxy, new_proxy) = (Proxy::to(&valkey).await, Proxy::to(&empty).await);
        let [mut old] = pods(&old_proxy.url, BUTTON).await;
        let rotated = "the secret that came after it";
        for secrets in [format!("{rotated}\n{SECRET}"), rotated.into()] {
            std::fs::write(old.path("secret"), secrets).unwrap();
            old.restart().await;
        }
        old.choose_each(users("button", 20)).await;
        assert_totals(std::slice::from_ref(&old), "button", (20, 0.0)).await;

        let nowhere = Route { port: free_port(), fault: Fault::None };
        old_proxy.reroute(nowhere);
        if !finds_it_empty {
            new_proxy.reroute(nowhere);
        }
        let new = pod(&new_proxy.url).experiments(BUTTON);
        std::fs::write(new.path("secret"), rotated).unwrap();
        let new = new.start().await;
        let shown = new.choose_each(users("button", 30)).await;
        assert_eq!(old.report_for("button", "user-1@example.com", 1.0, "").await, Queued);

        let port = if finds_it_empty { empty.port } else { valkey.port };
        for proxy in [&old_proxy, &new_proxy] {
            proxy.reroute(Route { port, fault: Fault::None });
        }
        eventually("they are one fleet", async || new.totals("button").await == (30, 1.0)).await;
        assert_eq!(old.report(&shown[25].id, 1.0).await, Counted);
        assert_eq!(old.report_for("button", "user-25@example.com", 1.0, "").await, Duplicate);
        old.choose_each(users("button", 30)).await;
        assert_totals(&[old, new], "button", (30, 2.0)).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_deleted_experiments_units_are_freed_and_no_others() {
    let valkey = Valkey::start(&[]).await;
    let [pod] = pods(&valkey.url(), BUTTON).await;
    pod.ctl("create doomed --arms a,b").await.ok();
    pod.choose_each(users("doomed", 1000)).await;
    pod.choose_each(users("button", 10)).await;
    until_connected(&pod, true).await;
    let count = "local\tn=0;for\t_,k\tin\tipairs(redis.call('KEYS','*:u:*'))do\tn=n+redis.call('HLEN',k)end;return(n)";
    let units =
        async || valkey.cli(&format!("EVAL {count} 0")).await.trim().parse::<u32>().unwrap();
    assert_eq!(units().await, 1010);

    pod.ctl("delete doomed --yes").await.ok();
    pod.ctl("create doomed --arms a,b").await.ok();
    pod.choose_for("doomed", "ann").await;
    eventually("they are freed", async || units().await == 11).await;
    pod.choose_each(users("button", 10)).await;
    assert_totals(&[pod], "button", (10, 0.0)).await;
}
