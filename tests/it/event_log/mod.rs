//! `--event-log`: what it holds, and what becomes of it when the disk or Valkey fails.

mod fleet;
mod probabilities;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use banditd::proto::ReportOutcome::{Counted, Duplicate};
use banditd::proto::{ChooseRequest, ChooseTopKRequest};
use serde_json::{Value, json};

use crate::harness::*;

const LOG: [&str; 2] = ["--event-log", "events"];
const PRICE: &str = "[experiments.price]\narms = ['low', 'high']\nreward = 'revenue'\n\
    policy = 'split'\ncontext = ['device']\n";

fn text_of(sidecar: &Sidecar) -> String {
    files_in(&sidecar.path("events")).iter().map(|it| fs::read_to_string(it).unwrap()).collect()
}

/// Stops the sidecar, and gives its log.
async fn events(sidecar: &mut Sidecar) -> Vec<Value> {
    sidecar.terminate().await;
    text_of(sidecar).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn of_kind<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["event"] == kind).collect()
}

fn with_device(request: ChooseRequest, device: &str) -> ChooseRequest {
    let context = [("device", device), ("email", "ann@example.com")];
    ChooseRequest { context: context.map(|(k, v)| (k.into(), v.into())).into(), ..request }
}

#[tokio::test]
async fn a_unit_is_one_decision_and_an_order_one_reward_and_only_asked_for_ids_are_kept() {
    for flags in [&[][..], &["--event-log-unit-ids"]] {
        let mut sidecar = Sidecar::builder().experiments(PRICE).args(LOG).args(flags).start().await;
        let visit = with_device(unit_request("price", "customer-7"), "a \"phone\"\n\u{202e}");
        sidecar.choose_each(vec![visit.clone(); 3]).await;
        for outcome in [Counted, Duplicate] {
            assert_eq!(sidecar.report_for("price", "customer-7", 80.0, "order-1").await, outcome);
        }
        sidecar.report_for("price", "customer-7", -30.0, "order-1").await;
        let served = sidecar.choose_each(vec![visit]).await.remove(0);

        let [decision, order, refund] = &events(&mut sidecar).await[..] else {
            panic!("{}", text_of(&sidecar))
        };
        let (time, unit) = (&decision["time"], &decision["unit"]);
        let expected = json!({"event": "decision", "time": time, "experiment": "price",
            "decision_id": served.id, "arm": served.arm, "slot": 0, "probability": 0.5,
            "cohort": "policy", "context": {"device": "a \"phone\"\n\u{202e}"}, "unit": unit});
        assert_eq!(*decision, expected);
        for (event, reward) in [(order, 80.0), (refund, -30.0)] {
            let expected = json!({"event": "reward", "time": event["time"], "experiment": "price",
                "decision_id": served.id, "arm": served.arm, "reward": reward, "metric": "",
                "kind": "revenue", "event_id": "order-1", "unit": unit});
            assert_eq!(*event, expected);
        }
        humantime::parse_rfc3339(time.as_str().unwrap()).unwrap();
        let text = text_of(&sidecar);
        assert_eq!((unit.is_string(), text.contains("customer-7")), (true, !flags.is_empty()));
        assert!(!text.contains("example.com") && !text.contains('\u{202e}'));
        let file = &files_in(&sidecar.path("events"))[0];
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_feed_logs_every_slot_and_each_sighting_once() {
    let feed = format!("{BUTTON}count_when = 'seen'");
    let mut sidecar = Sidecar::builder().experiments(&feed).args(LOG).start().await;
    let request = ChooseTopKRequest { experiment: "button".into(), k: 3, ..Default::default() };
    let ids = ids(&sidecar.client().choose_top_k(request).await.unwrap().into_inner().decisions);
    let decision_ids = vec![ids[0].clone(); 2];
    sidecar.client().seen(banditd::proto::SeenRequest { decision_ids }).await.unwrap();
    sidecar.reward(&ids[..2]).await;

    let events = events(&mut sidecar).await;
    let decisions = of_kind(&events, "decision");
    let slots: Vec<_> = decisions
        .iter()
        .map(|it| (it["slot"].as_u64().unwrap(), it["probability"].is_null()))
        .collect();
    assert_eq!(slots, [(0, false), (1, true), (2, true)]);
    let seen: Vec<_> =
        of_kind(&events, "seen").iter().map(|it| it["decision_id"].clone()).collect();
    assert_eq!(seen, ids[..2]);
}

#[tokio::test]
async fn a_replay_gives_every_unreported_decision_the_newest_missing_reward() {
    let mut sidecar = Sidecar::builder().args(LOG).start().await;
    sidecar.ctl("create route --arms a,b --policy split --reward pass-fail").await.ok();
    sidecar.reward(&ids(&sidecar.choose_many("route", 40).await)[..10]).await;
    sidecar.ctl("update route --missing-reward 0").await.ok();
    sidecar.choose_many("route", 10).await;
    assert_eq!(events(&mut sidecar).await.last().unwrap()["missing_reward"], 0.0);
    assert_eq!(sidecar.ctl("replay events -o json").await.json()["logged"]["mean"], 0.2);
}

#[tokio::test]
async fn the_files_stay_within_their_bound_and_keep_the_newest_lines() {
    let builder = Sidecar::builder().experiments(BUTTON).args(LOG);
    let mut sidecar = builder.args(["--event-log-megabytes", "1"]).start().await;
    let decisions = sidecar.choose_many("button", 10_000).await;
    let events = events(&mut sidecar).await;
    assert!((600_000..=1_000_000).contains(&text_of(&sidecar).len()));
    assert!(decisions.iter().rev().zip(events.iter().rev()).all(|(a, b)| b["decision_id"] == a.id));
}

#[tokio::test]
async fn calls_that_alternate_between_large_experiments_lose_nothing() {
    let mut sidecar = Sidecar::builder().args(LOG).start().await;
    let arms: Vec<String> = (0..1000).map(|arm| arm.to_string()).collect();
    for name in ["one", "other"] {
        sidecar.ctl(&format!("create {name} --policy split --arms {}", arms.join(","))).await.ok();
    }
    sidecar
        .choose_each((0..1000).map(|it| choose_request(["one", "other"][it % 2])).collect())
        .await;
    let events = events(&mut sidecar).await;
    assert_eq!(events.iter().filter(|event| event["probability"] == 0.001).count(), 1000);
}

/// Only Linux can change the limits of another process.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_a_full_disk_refuses_is_counted_and_marked_and_leaves_no_half_line() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let mut sidecar = Sidecar::builder().experiments(BUTTON).args(LOG).start().await;
    let pid = Pid::from_raw(sidecar.process.id() as i32);
    let limit_files =
        |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    limit_files(Some(100_000));
    sidecar.choose_many("button", 2000).await;
    let count =
        async |what| sidecar.metric(&format!("banditd_event_log_{what}_total")).await.unwrap();
    eventually("all are dealt with", async || {
        count("dropped").await + count("events").await == 2000.0
    })
    .await;
    let dropped = count("dropped").await;
    limit_files(None);
    sidecar.choose("button").await;

    let events = events(&mut sidecar).await;
    let marked: f64 =
        of_kind(&events, "dropped").iter().map(|it| it["count"].as_f64().unwrap()).sum();
    assert!(dropped > 1000.0 && marked == dropped, "{marked} of {dropped}");
    assert_eq!(of_kind(&events, "decision").len() as f64, 2001.0 - dropped);
}

#[tokio::test]
async fn a_shipper_that_stalls_holds_up_no_decision_and_is_told_what_it_missed() {
    let builder = Sidecar::builder().experiments(PRICE).args(["--event-log", "-"]);
    let pipe = builder.path("pipe");
    run(Command::new("mkfifo").arg(&pipe)).await.ok();
    let sidecar =
        builder.program(["sh", "-c", "exec \"$0\" \"$@\" 1<>pipe", BANDITD]).start().await;
    // Long attributes fill the queue with few calls.
    let request = with_device(choose_request("price"), &"x".repeat(100_000));
    for _ in 0..50 {
        sidecar.choose_each(vec![request.clone(); 10]).await;
    }
    let dropped = sidecar.metric("banditd_event_log_dropped_total").await.unwrap();
    assert!(dropped > 100.0, "{dropped}");

    let mut shipper = Command::new("cut");
    let shipper =
        shipper.args(["-c", "1-80"]).stdin(fs::File::open(pipe).unwrap()).stdout(Stdio::piped());
    let shipper = shipper.spawn().unwrap();
    let written = async || sidecar.metric("banditd_event_log_events_total").await;
    eventually("the rest is written", async || written().await == Some(500.0 - dropped)).await;
    drop(sidecar);
    let lines = String::from_utf8(shipper.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(lines.matches(r#"{"event":"decision""#).count() as f64, 500.0 - dropped);
    assert_contains(&lines, r#"{"event":"dropped""#);
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_refused_at_the_start() {
    let builder =
        Sidecar::builder().experiments(BUTTON).args(["--event-log", "experiments.toml/x"]);
    assert_contains(&builder.refusal().await, "cannot write the event log to experiments.toml/x");
}
