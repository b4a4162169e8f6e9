//! A fleet learns as one.

use banditd::proto::ReportOutcome::{Counted, Duplicate, Expired, Queued};
use banditd::proto::{CreateRequest, Settings};

use super::servers::Valkey;
use super::*;

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn one_id_reported_five_times_through_two_pods_counts_once() {
    let valkey = Valkey::start(&[]).await;
    let pods: [_; 2] = pods(&valkey.url(), BUTTON).await;
    let id = pods[0].choose("button").await.id;
    for (turn, outcome) in
        [Counted, Duplicate, Duplicate, Duplicate, Duplicate].into_iter().enumerate()
    {
        assert_eq!(pods[1 - turn % 2].report(&id, 1.0).await, outcome);
    }
    assert_totals(&pods, "button", (1, 1.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn every_pod_shows_the_sum_of_all_and_so_does_a_new_one() {
    let valkey = Valkey::start(&[]).await;
    let mut pods = Vec::from(pods::<3>(&valkey.url(), BUTTON).await);
    for pod in &pods {
        pod.train("button", "green", 1000, 1000).await;
    }
    assert_totals(&pods, "button", (3000, 3000.0)).await;
    pods[0].restart().await;
    pods[1].kill().await;
    pods[1].restart().await;
    pods.push(pod(&valkey.url()).start().await);
    assert_totals(&pods, "button", (3000, 3000.0)).await;
    assert_eq!(fleet_status(&pods[3]).await.pods.len(), 4);
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_without_the_file_takes_the_report_of_a_pod_that_is_gone() {
    let valkey = Valkey::start(&[]).await;
    let [mut shop] = pods(&valkey.url(), BUTTON).await;
    let id = shop.choose("button").await.id;
    assert!(shop.terminate().await.success());
    let payments: [_; 1] = pods(&valkey.url(), "").await;
    assert_eq!(payments[0].report(&id, 1.0).await, Counted);
    assert_totals(&payments, "button", (1, 1.0)).await;
    assert_eq!(fleet_status(&payments[0]).await.pods.len(), 1);
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_without_the_file_shows_the_results_and_cannot_delete_what_another_serves() {
    let valkey = Valkey::start(&[]).await;
    let mut shop =
        pod(&valkey.url()).args(["--pod-name", "shop-0"]).experiments(BUTTON).start().await;
    shop.train("button", "red", 10, 5).await;
    let [payments] = pods(&valkey.url(), "").await;
    let shown = payments.ctl("inspect button").await.ok();
    assert!(
        shown.contains("red") && !shown.contains("not served") && !shown.contains("delete"),
        "{shown}"
    );
    assert_contains(&payments.ctl("delete button --yes").await.stderr, "file of shop-0");
    assert_eq!(shop.totals("button").await, (10, 5.0));

    shop.terminate().await;
    assert_eq!(payments.inspect("button").await.warnings[0].kind, "not-serving");
    payments.ctl("delete button --yes").await.ok();
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn an_arm_that_was_freed_and_added_again_starts_afresh_at_old_and_new_pods() {
    let valkey = Valkey::start(&[]).await;
    let [old] = pods(&valkey.url(), "").await;
    old.ctl("create e --arms a,b --window 1s").await.ok();
    old.train("e", "b", 100, 100).await;
    old.ctl("arm remove e b --yes").await.ok();
    let b = format!("{:x}", banditd::bandit::ArmId::of("b").0);
    eventually("it is freed", async || {
        old.choose("e").await;
        !old.ctl("export").await.ok().contains(&b)
    })
    .await;
    old.ctl("arm add e b").await.ok();
    let [new] = pods(&valkey.url(), "").await;
    for pod in [old, new] {
        assert_eq!(
            pod.inspect("e").await.arms.iter().find(|arm| arm.name == "b").unwrap().decisions,
            0
        );
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn edits_reach_every_pod_and_none_overwrites_another() {
    let valkey = Valkey::start(&[]).await;
    let [one, two] = pods(&valkey.url(), "").await;
    one.ctl("create e --arms a,b").await.ok();
    let add_arms = async |pod: &Sidecar, letter| {
        for arm in 0..10 {
            pod.ctl(&format!("arm add e {letter}{arm}")).await.ok();
        }
    };
    tokio::join!(add_arms(&one, 'x'), add_arms(&two, 'y'));
    assert_eq!(one.inspect("e").await.arms.len(), 22);

    one.ctl("pin e y9").await.ok();
    let is_pinned =
        async || two.choose_many("e", 20).await.iter().all(|decision| decision.arm == "y9");
    eventually("the pin arrives", is_pinned).await;
    let id = two.choose("e").await.id;
    std::fs::write(two.path("e.json"), one.ctl("export e").await.ok()).unwrap();
    one.ctl("reset e --yes").await.ok();
    assert_eq!(two.totals("e").await, (0, 0.0));
    assert_eq!(two.report(&id, 1.0).await, Expired);

    two.ctl("delete e --yes").await.ok();
    one.ctl("inspect e").await.failed(4);
    two.ctl("import e.json").await.ok();
    assert_eq!(one.inspect("e").await.pin.as_deref(), Some("y9"));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn old_and_new_files_share_evidence_without_a_fight() {
    let valkey = Valkey::start(&[]).await;
    let [old] = pods(&valkey.url(), "[experiments.e]\narms = ['a', 'b']").await;
    let [new] = pods(&valkey.url(), "[experiments.e]\narms = ['a', 'c']").await;
    old.train("e", "a", 10, 5).await;
    old.train("e", "b", 10, 5).await;
    new.train("e", "c", 10, 5).await;
    new.ctl("arm disable e c").await.ok();
    old.ctl("pin e a").await.ok();
    for (pod, second) in [(&old, ("b", true)), (&new, ("c", false))] {
        let inspected = pod.inspect("e").await;
        assert_eq!((inspected.arms[1].name.as_str(), inspected.arms[1].enabled), second);
        assert_eq!((pod.totals("e").await, inspected.pin.as_deref()), ((20, 10.0), Some("a")));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn during_an_outage_only_the_emergency_edits_are_made() {
    let mut valkey = Valkey::start(&[]).await;
    let [mut one, two] = pods(&valkey.url(), "").await;
    one.ctl("create e --arms a,b,c").await.ok();
    valkey.process.signal(Signal::STOP);
    assert_contains(&one.ctl("arm add e d").await.stderr, "only pin and arm disable");
    let pinned = one.ctl("pin e b").await;
    assert_contains(&(pinned.stdout + &pinned.stderr), "this pod");
    one.ctl("arm disable e c").await.ok();
    one.restart().await;
    assert!(one.choose_many("e", 50).await.iter().all(|decision| decision.arm == "b"));

    valkey.process.signal(Signal::CONT);
    until_connected(&two, true).await;
    eventually("the edits spread", async || !two.inspect("e").await.arms[2].enabled).await;
    assert_eq!(two.inspect("e").await.pin.as_deref(), Some("b"));
    two.ctl("unpin e").await.ok();
    assert_eq!(one.inspect("e").await.pin, None);
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_that_starts_during_an_outage_serves_and_loses_nothing() {
    let mut valkey = Valkey::start(&[]).await;
    let [first] = pods(&valkey.url(), BUTTON).await;
    first.ctl("reset button --yes").await.ok();
    first.train("button", "red", 10, 10).await;
    valkey.process.signal(Signal::STOP);

    let mut second = pod(&valkey.url()).experiments(BUTTON).start().await;
    let decisions = second.choose_many("button", 20).await;
    assert_eq!(second.reward(&ids(&decisions[..5])).await, [Queued; 5]);
    assert_eq!(second.totals("button").await, (20, 5.0));
    second.kill().await;
    second.restart().await;
    valkey.process.signal(Signal::CONT);
    assert_totals(&[first, second], "button", (30, 15.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn scores_keep_their_variance_on_the_way_through_valkey() {
    let valkey = Valkey::start(&[]).await;
    let [one, two] = pods(&valkey.url(), "[experiments.e]\narms = ['a']\nreward = 'score'").await;
    for (index, decision) in one.choose_many("e", 100).await.iter().enumerate() {
        one.report(&decision.id, 1e9 + (index % 2) as f64).await;
    }
    for pod in [one, two] {
        // The mean of 100 values with a standard deviation of 0.5.
        let interval = pod.inspect("e").await.arms.remove(0).interval;
        assert!(
            (interval[0] - (1e9 + 0.4)).abs() < 0.01 && (interval[1] - (1e9 + 0.6)).abs() < 0.01,
            "{interval:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn the_log_is_summed_up_and_a_pod_that_fell_behind_it_catches_up() {
    let valkey = Valkey::start(&[]).await;
    let arms: Vec<String> = (0..1000).map(|arm| format!("arm-{arm}")).collect();
    let file = format!("[experiments.e]\npolicy = 'split'\narms = {arms:?}");
    let mut pods: [_; 2] = pods(&valkey.url(), &file).await;
    pods[1].process.signal(Signal::STOP);
    let mut rounds = 0;
    eventually("old pages are dropped", async || {
        rounds += 1;
        pods[0].reward(&ids(&pods[0].choose_many("e", 1000).await)).await;
        valkey.cli("HEXISTS {banditd}:log 5").await.trim() == "0" && rounds > 20
    })
    .await;
    pods[1].process.signal(Signal::CONT);
    assert_totals(&pods, "e", (rounds * 1000, rounds as f64 * 1000.0)).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_large_edit_and_a_large_base_travel_in_parts_and_a_small_edit_stays_small() {
    let valkey = Valkey::start(&[]).await;
    let [one, two] = pods(&valkey.url(), "").await;
    let arms: Vec<String> = (0..500).map(|arm| format!("arm-{arm}")).collect();
    let payloads = arms.iter().map(|arm| (arm.clone(), format!("{arm:.<4000}"))).collect();
    let settings = Some(Settings { payloads, ..Default::default() });
    one.admin().create(CreateRequest { name: "e".into(), arms, settings }).await.unwrap();
    let number = async |line: &str| valkey.cli(line).await.trim().parse::<u64>().unwrap();
    eventually("it is in the base, and gone from the log", async || {
        one.totals("e").await.0 == 0
            && number("LLEN {banditd}:base-parts").await > 5
            && number("HLEN {banditd}:log").await == 0
    })
    .await;

    two.ctl("pin e arm-7").await.ok();
    assert!((1..1000).contains(&number("HSTRLEN {banditd}:log 2").await));
    let [new] = pods(&valkey.url(), "").await;
    for pod in [one, two, new] {
        pod.totals("e").await;
        assert_eq!(pod.choose("e").await.payload, format!("{:.<4000}", "arm-7"));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_retry_at_another_pod_is_in_one_pods_metrics() {
    let valkey = Valkey::start(&[]).await;
    let pods: [_; 2] = pods(&valkey.url(), BUTTON).await;
    let id = pods[0].choose("button").await.id;
    for (pod, rewards) in pods.iter().zip([1.0, 0.0]) {
        pod.report(&id, 1.0).await;
        assert_eq!(
            pod.metric(r#"banditd_rewards_total{experiment="button"}"#).await,
            Some(rewards)
        );
    }
}
