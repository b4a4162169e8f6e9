//! Changes to a running experiment.

use banditd::proto::{CreateRequest, ReportOutcome, Settings};

use super::*;

#[tokio::test]
async fn arms_come_and_go_and_each_keeps_its_own_evidence() {
    let mut sidecar = created("e --arms A,B,C --policy thompson").await;
    let served = decisions(&sidecar, "e", 300).await;
    let late = served.iter().find(|decision| decision.arm == "A").unwrap();
    reward(&sidecar, served.iter().step_by(5).filter(|it| it.id != late.id)).await;
    let mut expected = counts(&sidecar, "e").await;

    sidecar.ctl("arm disable e A").await.ok();
    sidecar.ctl("arm add e D --payload new").await.ok();
    assert_eq!(sidecar.report(&late.id, 1.0).await, ReportOutcome::Counted);
    sidecar.restart().await;
    expected.get_mut("A").unwrap().1 += 1;
    expected.insert("D".into(), (0, 0));
    assert_eq!(counts(&sidecar, "e").await, expected);

    let served = decisions(&sidecar, "e", 200).await;
    assert!(served.iter().all(|decision| decision.arm != "A"));
    assert!(served.iter().any(|decision| decision.arm == "D" && decision.payload == "new"));
    sidecar.ctl("arm remove e B C D --yes").await.ok();
    assert_contains(&sidecar.ctl("inspect e").await.ok(), "banditctl arm enable e A");
    sidecar.ctl("arm enable e A").await.ok();
    assert_eq!(sidecar.choose("e").await.arm, "A");
}

#[tokio::test]
async fn seven_equal_weights_are_taken_and_a_floor_too_high_for_seven_is_not() {
    let weights = ["0.142857"; 7].join(",");
    let sidecar = created(&format!("e --arms a,b,c,d,e,f,g --weights {weights}")).await;
    let refusal = sidecar.ctl("create f --arms a,b,c,d,e,f,g --floor 0.2").await.failed(1);
    assert_contains(&refusal, "at most 1/7");
    sidecar.ctl("create f --arms a,b,c,d,e --floor 0.2").await.ok();
    assert_contains(&sidecar.ctl("arm add f g").await.failed(1), "at most 1/6");
}

#[tokio::test]
async fn a_pin_outlasts_a_restart_and_its_decisions_are_no_trials() {
    let mut sidecar = created("e --arms a,b").await;
    assert_contains(&sidecar.ctl("pin e c").await.failed(1), "its arms are a, b");
    sidecar.ctl("pin e b").await.ok();
    sidecar.restart().await;
    let served = decisions(&sidecar, "e", 50).await;
    reward(&sidecar, &served).await;
    let b = &sidecar.inspect("e").await.arms[1];
    assert_eq!((b.decisions, b.reward_sum, b.trials), (50, 50.0, 0.0));
    assert_contains(&sidecar.ctl("inspect e").await.ok(), "banditctl unpin e");
    sidecar.ctl("unpin e").await.ok();
    assert!(decisions(&sidecar, "e", 100).await.iter().any(|decision| decision.arm == "a"));
}

#[tokio::test]
async fn an_update_keeps_the_evidence_unless_that_would_lose_its_meaning() {
    let sidecar = created("e --arms a,b --window 1h").await;
    reward(&sidecar, &decisions(&sidecar, "e", 10).await).await;
    sidecar.ctl("update e --policy ucb --half-life 7d --payload a=x=1").await.ok();
    let shown = sidecar.ctl("inspect e --payloads -o json").await.json();
    let settings =
        [&shown["policy"], &shown["half_life"], &shown["window"], &shown["payloads"]["a"]];
    assert_eq!(settings, ["ucb", "7d", "1h", "x=1"]);
    assert_eq!(sidecar.totals("e").await, (10, 10.0));

    assert_contains(&sidecar.ctl("update e --reward score").await.failed(1), "reset it first");
    sidecar.ctl("reset e --yes").await.ok();
    sidecar.ctl("update e --reward score").await.ok();
}

#[tokio::test]
async fn nothing_is_destroyed_without_consent() {
    let sidecar = created("e --arms a,b").await;
    let decision = sidecar.choose("e").await;
    for line in ["reset e", "delete e", "arm remove e a"] {
        assert_contains(&sidecar.ctl(line).await.failed(2), "--yes");
    }
    assert_eq!(sidecar.totals("e").await.0, 1);
    sidecar.ctl("reset e --yes").await.ok();
    assert_eq!(sidecar.totals("e").await.0, 0);
    assert_eq!(sidecar.report(&decision.id, 1.0).await, ReportOutcome::Expired);
    sidecar.ctl("delete e --yes").await.ok();
    sidecar.ctl("inspect e").await.failed(4);
}

#[tokio::test]
async fn a_files_experiment_is_redefined_only_in_the_file() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    for line in [
        "update button --floor 0.1",
        "arm add button teal",
        "arm remove button red -y",
        "delete button -y",
    ] {
        assert_contains(&sidecar.ctl(line).await.failed(1), "file");
    }
    for line in ["pin button red", "unpin button", "arm disable button red", "reset button -y"] {
        sidecar.ctl(line).await.ok();
    }
}

#[tokio::test]
async fn changes_are_logged_without_their_payloads() {
    let sidecar = created("e --arms a,b --payload a=long-text").await;
    sidecar.ctl("update e --floor 0.1 --payload b=long-text").await.ok();
    sidecar.ctl("pin e a").await.ok();
    for part in ["created", "floor=0.1", "pin a"] {
        sidecar.wait_for_log(part).await;
    }
    assert!(!sidecar.log().contains("long-text"));
}

#[tokio::test]
async fn the_admin_service_names_a_bad_setting() {
    let sidecar = Sidecar::start().await;
    for (settings, cause) in [
        (Settings { policy: Some("best".into()), ..Default::default() }, "policy: unknown variant"),
        (Settings { window: Some("soon".into()), ..Default::default() }, "window: \"soon\""),
        (Settings { floor: Some(f64::NAN), ..Default::default() }, "floor is NaN"),
    ] {
        let request =
            CreateRequest { name: "e".into(), arms: vec!["a".into()], settings: Some(settings) };
        let status = sidecar.admin().create(request).await.unwrap_err();
        assert_eq!(status.code(), tonic::Code::InvalidArgument);
        assert_contains(status.message(), cause);
    }
}
