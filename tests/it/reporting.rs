//! `Report`: a reward counts once, and silence is understood.

use banditd::proto::ReportOutcome::{Counted, Duplicate, Expired};
use banditd::proto::ReportRequest;
use tonic::Code;

use crate::harness::*;

#[tokio::test]
async fn silence_is_a_failure_once_the_window_has_closed() {
    let sidecar = Sidecar::builder()
        .experiments("[experiments.e]\narms = ['a']\nwindow = '2s'")
        .start()
        .await;
    let decisions = sidecar.train("e", "a", 100, 10).await;
    let last = &decisions[99].id;
    eventually("the window closes", async || sidecar.report(last, 0.0).await == Expired).await;
    assert_eq!(sidecar.report(last, 1.0).await, Expired);

    let inspected = wait_for("all decisions are trials", async || {
        Some(sidecar.inspect("e").await).filter(|inspected| inspected.arms[0].trials > 99.999)
    })
    .await;
    let arm = &inspected.arms[0];
    assert_eq!((arm.decisions, arm.reward_sum), (100, 10.0));
    assert!((arm.mean() - 11.0 / 102.0).abs() < 1e-5, "{}", arm.mean());
    assert_contains(&inspected.warnings[0].message, "1 reward");
}

#[tokio::test]
async fn a_reward_sent_twice_counts_once() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let mut ids = ids(&sidecar.choose_many("button", 8).await);
    ids.extend_from_within(..2);
    assert_eq!(sidecar.reward(&ids).await, [[Counted; 8].as_slice(), &[Duplicate; 2]].concat());
    assert_eq!(sidecar.report(&ids[5], 1.0).await, Duplicate);
    assert_eq!(sidecar.totals("button").await, (8, 8.0));
    assert_contains(&sidecar.ctl("inspect button").await.ok(), "green");
}

#[tokio::test]
async fn a_refused_reward_does_not_use_up_its_decision() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let id = sidecar.choose("button").await.id;
    let absent = ReportRequest { reward: None, ..report_request(&id, 1.0) };
    let forged = format!("{}{}", &id[..79], if id.ends_with('A') { 'B' } else { 'A' });
    for (request, cause) in [
        (report_request(&id, 0.9), "0 or 1"),
        (report_request(&id, -1.0), "0 or 1"),
        (report_request(&id, f64::NAN), "finite"),
        (report_request(&id, f64::INFINITY), "finite"),
        (absent, "no reward"),
        (report_request(&forged, 1.0), "altered"),
        (report_request("", 1.0), "decision_id"),
    ] {
        let refusal = sidecar.client().report(request).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert_contains(refusal.message(), cause);
    }
    assert_eq!(sidecar.report(&id, 1.0).await, Counted);
}

#[tokio::test]
async fn a_zero_uses_up_a_decision_only_where_silence_is_no_trial() {
    let sidecar = Sidecar::start().await;
    for (reward, second, sum) in [
        ("conversion", Counted, 1.0),
        ("revenue", Counted, 1.0),
        ("pass-fail", Duplicate, 0.0),
        ("score", Duplicate, 0.0),
    ] {
        sidecar.ctl(&format!("create {reward} --arms a --reward {reward}")).await.ok();
        let id = sidecar.choose(reward).await.id;
        assert_eq!(
            [sidecar.report(&id, 0.0).await, sidecar.report(&id, 1.0).await],
            [Counted, second]
        );
        assert_eq!(sidecar.totals(reward).await, (1, sum));
    }
}

#[tokio::test]
async fn the_next_decision_has_learned_from_a_report() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms a,b --policy greedy --reward score").await.ok();
    let mut decision = sidecar.choose("e").await;
    // Each reward is the worst so far by such a margin that greedy must switch.
    for round in 0..12 {
        sidecar.report(&decision.id, -(8f64.powi(round))).await;
        let next = sidecar.choose("e").await;
        assert_ne!(next.arm, decision.arm, "round {round}");
        decision = next;
    }
}

#[tokio::test]
async fn a_report_from_before_a_reset_or_a_delete_has_expired() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms a").await.ok();
    let first = sidecar.choose("e").await.id;
    sidecar.ctl("reset e --yes").await.ok();
    let second = sidecar.choose("e").await.id;
    assert_eq!(sidecar.report(&first, 1.0).await, Expired);
    sidecar.ctl("delete e --yes").await.ok();
    assert_eq!(sidecar.report(&second, 1.0).await, Expired);
    sidecar.ctl("create e --arms a").await.ok();
    assert_eq!(
        [sidecar.report(&second, 1.0).await, sidecar.report(&second, 0.0).await],
        [Expired; 2]
    );
    assert_eq!(sidecar.totals("e").await, (0, 0.0));
}
