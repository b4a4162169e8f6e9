//! Each visitor gets the arm that suits them, and `inspect` says for whom each arm is best.
//!
//! The server's draws have no seed, so the effects here are large and the bounds far from them.

use std::collections::BTreeMap;
use std::time::Duration;

use banditd::bandit::Generator;
use banditd::proto::{ChooseRequest, InspectRequest, InspectResponse, ReportBatchRequest};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::fleet::servers::Valkey;
use crate::fleet::{pod, until_connected};
use crate::harness::*;

const BATCH: usize = 200;

/// An application that chooses and reports in batches, at each of its pods in turn.
struct Site<'a> {
    pods: &'a [Sidecar],
    rng: Generator,
}

impl Site<'_> {
    fn at(pods: &[Sidecar]) -> Site<'_> {
        Site { pods, rng: Generator::seed_from_u64(1) }
    }

    /// Returns each call with the arm that it was given.
    async fn play(
        &mut self,
        decisions: usize,
        visitor: impl Fn(&mut Generator) -> ChooseRequest,
        reward: impl Fn(&ChooseRequest, &str, &mut Generator) -> Option<f64>,
    ) -> Vec<(ChooseRequest, String)> {
        let mut served = Vec::new();
        for pod in self.pods.iter().cycle().take(decisions / BATCH) {
            let calls: Vec<_> = (0..BATCH).map(|_| visitor(&mut self.rng)).collect();
            let mut requests = Vec::new();
            for (call, decision) in calls.clone().into_iter().zip(pod.choose_each(calls).await) {
                let value = reward(&call, &decision.arm, &mut self.rng);
                requests.extend(value.map(|value| report_request(&decision.id, value)));
                served.push((call, decision.arm));
            }
            pod.client().report_batch(ReportBatchRequest { requests }).await.unwrap();
            // Evidence tells times apart only to 32 ms, and a change of rates is about time.
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        served
    }
}

fn with(context: &[(&str, &str)]) -> ChooseRequest {
    let context = context.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect();
    ChooseRequest { context, ..choose_request("e") }
}

/// Three in ten are on a phone. The system says nearly the same, and the day says nothing.
fn shopper(rng: &mut Generator) -> ChooseRequest {
    let is_mobile = rng.random_bool(0.3);
    let system = if is_mobile == rng.random_bool(0.9) { "android" } else { "windows" };
    let day = rng.random_range(1..=7).to_string();
    let device = if is_mobile { "mobile" } else { "desktop" };
    with(&[("device", device), ("system", system), ("day", &day)])
}

fn suits(call: &ChooseRequest, arm: &str) -> bool {
    arm == if call.context["device"] == "mobile" { "short" } else { "long" }
}

fn converts(call: &ChooseRequest, arm: &str, rng: &mut Generator) -> Option<f64> {
    rng.random_bool(if suits(call, arm) { 0.3 } else { 0.1 }).then_some(1.0)
}

/// The share of the phones' calls that got the arm that suits them, or of the others' if that is less.
fn suited(served: &[(ChooseRequest, String)]) -> f64 {
    let share = |device: &str| {
        let own: Vec<_> =
            served.iter().filter(|(call, _)| call.context["device"] == device).collect();
        own.iter().filter(|(call, arm)| suits(call, arm)).count() as f64 / own.len() as f64
    };
    share("mobile").min(share("desktop"))
}

async fn inspect_by(sidecar: &Sidecar, by: &str) -> InspectResponse {
    let request = InspectRequest { name: "e".into(), by: by.into(), ..Default::default() };
    sidecar.admin().inspect(request).await.unwrap().into_inner()
}

/// A segment's best arm, and its arms' decisions and rewards.
type Figures<'a> = (&'a str, Vec<(u64, u64)>);

fn segments(answer: &InspectResponse) -> BTreeMap<&str, Figures<'_>> {
    let counts = |arms: &[banditd::proto::SegmentArm]| {
        arms.iter().map(|it| (it.decisions, it.rewards)).collect()
    };
    answer.segments.iter().map(|it| (it.value.as_str(), (it.best(), counts(&it.arms)))).collect()
}

const CREATE: &str = "create e --arms plain,short,long --context device,system,day";

#[tokio::test]
async fn each_device_gets_its_own_arm_and_no_single_winner_is_named() {
    let mut pods = [Sidecar::start().await];
    pods[0].ctl(CREATE).await.ok();
    let mut site = Site::at(&pods);
    site.play(16_000, shopper, converts).await;
    assert!(suited(&site.play(4_000, shopper, converts).await) > 0.85);

    let answer = inspect_by(&pods[0], "device").await;
    let verdict = answer.verdict.clone().unwrap();
    assert_eq!((verdict.status.as_str(), verdict.leader), ("collecting", None));
    assert_contains(&verdict.summary, "No arm is best for everyone: it depends on device");
    let device = answer.attributes.iter().find(|it| it.name == "device").unwrap();
    assert_eq!(device.summary, "device matters: long is best for desktop; short for mobile.");
    assert_eq!(answer.changed_ms, None);
    // Both are served where they convert 30% of the time, but over everyone it is 16% and 24%.
    for (arm, truth) in answer.arms[1..].iter().zip([0.16, 0.24]) {
        assert!((arm.mean() - truth).abs() < 0.07, "{arm:?}");
    }
    let counted = segments(&answer).values().flat_map(|it| &it.1).map(|it| it.0).sum::<u64>();
    assert_eq!(counted, 20_000);
    let screen = pods[0].ctl("inspect e --by device").await.ok();
    assert!(
        screen.lines().any(|line| line.starts_with("mobile") && line.contains("▸ short")),
        "{screen}"
    );

    let snapshot = pods[0].path("snapshot.json");
    std::fs::write(&snapshot, pods[0].ctl("export").await.ok()).unwrap();
    pods[0].kill().await;
    pods[0].restart().await;
    let other = Sidecar::start().await;
    other.ctl(&format!("import {}", snapshot.display())).await.ok();
    for sidecar in [&pods[0], &other] {
        assert_eq!(segments(&inspect_by(sidecar, "device").await), segments(&answer));
    }
}

#[tokio::test]
async fn a_removed_arm_does_not_take_its_visitors_out_of_the_figures() {
    let pods = [Sidecar::start().await];
    pods[0].ctl("create e --arms plain,short,long --context device").await.ok();
    Site::at(&pods).play(8_000, shopper, converts).await;
    pods[0].ctl("arm remove e long --yes").await.ok();
    let answer = inspect_by(&pods[0], "device").await;
    // Nearly all the trials that are left are on phones. The sample's standard error is 0.01.
    let mobile = answer.segments.iter().find(|it| it.value == "mobile").unwrap();
    assert!((mobile.share - 0.3).abs() < 0.06, "{mobile:?}");
}

#[tokio::test]
async fn a_snapshot_with_impossible_sums_by_value_is_refused() {
    let pods = [Sidecar::start().await];
    pods[0].ctl(CREATE).await.ok();
    Site::at(&pods).play(BATCH, shopper, converts).await;
    let snapshot = pods[0].ctl("export").await.ok();
    let edits =
        [("decisions", json!(i64::MAX)), ("rewards", json!(i64::MIN)), ("sums", json!(1e99))];
    for (field, value) in edits {
        let mut json: serde_json::Value = serde_json::from_str(&snapshot).unwrap();
        let series = &mut json["experiments"][0]["evidence"]["context"]["series"][0];
        series[field] = json!(vec![value; series["starts"].as_array().unwrap().len()]);
        std::fs::write(pods[0].path("edited.json"), json.to_string()).unwrap();
        let refusal = pods[0].ctl("import edited.json --replace --yes").await.failed(1);
        assert_contains(&refusal, "impossibly large");
    }
}

#[tokio::test]
async fn all_shows_long_values_whole_and_large_numbers_have_separators() {
    let pods = [Sidecar::start().await];
    pods[0].ctl("create e --arms a --context page,balance:number").await.ok();
    let visitor =
        |_: &mut Generator| with(&[("page", "/products/clothes/hats"), ("balance", "-25000")]);
    Site::at(&pods).play(BATCH, visitor, |_, _, _| None).await;
    assert_contains(&pods[0].ctl("inspect e --by page --all").await.ok(), "/products/clothes/hats");
    assert_contains(&pods[0].ctl("inspect e --by balance").await.ok(), "-25,000");
}

#[tokio::test]
async fn it_personalises_under_every_kind_of_reward_and_for_units() {
    type Reward = fn(&ChooseRequest, &str, &mut Generator) -> Option<f64>;
    let kinds: [(&str, Reward); 4] = [
        ("--reward revenue", |call, arm, rng| {
            converts(call, arm, rng).map(|_| rng.random_range(20.0..80.0))
        }),
        ("--reward pass-fail", |call, arm, rng| {
            Some(rng.random_bool(if suits(call, arm) { 0.95 } else { 0.75 }).into())
        }),
        ("--reward score --minimize", |call, arm, rng| {
            Some(rng.random_range(100.0..300.0) - 60.0 * f64::from(suits(call, arm)))
        }),
        ("", converts),
    ];
    for (flags, reward) in kinds {
        let pods = [Sidecar::start().await];
        pods[0].ctl(format!("{CREATE} {flags}").trim()).await.ok();
        let visitor = |rng: &mut Generator| ChooseRequest {
            unit_id: if flags.is_empty() { rng.random::<u64>().to_string() } else { String::new() },
            ..shopper(rng)
        };
        let mut site = Site::at(&pods);
        site.play(8_000, visitor, reward).await;
        let share = suited(&site.play(2_000, visitor, reward).await);
        assert!(share > 0.75, "{flags}: {share}");
    }
}

#[tokio::test]
async fn an_arm_for_good_customers_is_compared_among_good_customers() {
    let pods = [Sidecar::start().await];
    pods[0].ctl("create e --arms basic,vip").await.ok();
    let visitor = |rng: &mut Generator| {
        let eligible_arms = if rng.random_bool(0.2) { vec![] } else { vec!["basic".into()] };
        ChooseRequest { eligible_arms, ..choose_request("e") }
    };
    let buys = |call: &ChooseRequest, arm: &str, rng: &mut Generator| {
        let rate = match (call.eligible_arms.len(), arm) {
            (0, "vip") => 0.10,
            (0, _) => 0.15,
            _ => 0.02,
        };
        rng.random_bool(rate).then_some(1.0)
    };
    let mut site = Site::at(&pods);
    site.play(70_000, visitor, buys).await;
    let served = site.play(10_000, visitor, buys).await;
    let vip = served.iter().filter(|(_, arm)| arm == "vip").count();
    assert!(vip < 500, "vip had {vip} of about 2,000 good customers");
    let vip = &pods[0].inspect("e").await.arms[1];
    assert!((-0.8..-0.05).contains(&vip.lift()), "{vip:?}");
    assert_eq!(pods[0].train("e", "basic", 1, 1).await[0].id.len(), 80);
}

#[tokio::test]
async fn a_number_is_added_to_a_running_split_and_only_recorded() {
    let pods = [Sidecar::start().await];
    pods[0].ctl("create e --arms plain,free-shipping --policy split").await.ok();
    let visitor = |rng: &mut Generator| with(&[("cart", &rng.random_range(1..=100).to_string())]);
    let buys = |call: &ChooseRequest, arm: &str, rng: &mut Generator| {
        let is_large = call.context["cart"].parse::<u8>().unwrap() > 50;
        rng.random_bool(if is_large == (arm == "plain") { 0.1 } else { 0.3 }).then_some(1.0)
    };
    let mut site = Site::at(&pods);
    site.play(1_000, visitor, buys).await;
    let warning = pods[0].inspect("e").await.warnings.remove(0);
    assert_eq!(warning.kind, "unknown-attributes");
    assert_eq!(warning.command(), "banditctl update e --context=cart");
    assert_contains(
        &pods[0].ctl("inspect e --by cart").await.failed(1),
        "has no attribute \"cart\"",
    );

    pods[0].ctl("update e --context cart:number").await.ok();
    site.play(10_000, visitor, buys).await;
    let answer = inspect_by(&pods[0], "cart").await;
    assert!(answer.warnings.is_empty() && answer.attributes[0].matters, "{answer:?}");
    let (first, last) = (&answer.segments[0], answer.segments.last().unwrap());
    assert!(first.value.starts_with("1 to ") && last.value.ends_with(" to 100"), "{answer:?}");
    assert_eq!((first.best(), last.best()), ("plain", "free-shipping"));
    assert!(last.arms.iter().all(|arm| arm.decisions > 300), "{last:?}");
    assert_contains(&pods[0].ctl("update e --policy ucb").await.failed(1), "ucb does not use it");
}

#[tokio::test]
async fn json_gives_numbers_and_booleans_as_their_text() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms a --context member,cart:number").await.ok();
    let call = json!({"experiment": "e", "context": {"member": true, "cart": 59.9}});
    let calls = json!({"requests": vec![&call; 60]});
    sidecar.post("/bandit.v1.BanditService/ChooseBatch", calls).await.expect(200);
    let flag = json!({"context": {"member": "true", "cart": "59,90", "email": "ann@example.com"}});
    sidecar.post("/ofrep/v1/evaluate/flags/e", flag).await.expect(200);

    let answer = inspect_by(&sidecar, "member").await;
    assert_eq!(
        segments(&answer).into_iter().map(|(value, it)| (value, it.1[0].0)).collect::<Vec<_>>(),
        [("true", 61)]
    );
    let kinds: Vec<_> = answer.warnings.iter().map(|warning| &warning.kind).collect();
    assert_eq!(kinds, ["bad-numbers"]);
    let answer = inspect_by(&sidecar, "cart").await;
    assert_eq!(segments(&answer).into_keys().collect::<Vec<_>>(), ["(missing)", "59.9"]);
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn pods_learn_as_one_and_store_no_value_that_is_unique() {
    let valkey = Valkey::start(&["--rdbcompression", "no"]).await;
    let file = "[experiments.e]\narms = ['plain', 'short', 'long']\ncontext = ['device', 'system', 'day', 'email']";
    let mut pods = Vec::new();
    for _ in 0..3 {
        pods.push(pod(&valkey.url()).experiments(file).start().await);
        until_connected(pods.last().unwrap(), true).await;
    }
    let visitor = |rng: &mut Generator| {
        let mut call = shopper(rng);
        call.context.insert("email".into(), format!("private-{}", rng.random::<u32>()));
        call
    };
    Site::at(&pods[..2]).play(12_000, visitor, converts).await;
    crate::fleet::assert_totals(&pods, "e", pods[0].totals("e").await).await;
    let answer = inspect_by(&pods[0], "device").await;
    for pod in &pods[1..] {
        assert_eq!(segments(&inspect_by(pod, "device").await), segments(&answer));
    }
    // The third has had no traffic of its own.
    assert!(suited(&Site::at(&pods[2..]).play(BATCH, visitor, converts).await) > 0.6);

    valkey.cli("SAVE").await;
    let stored = files_in(&pods[0].path("data")).into_iter().chain([valkey.dump()]);
    let stored: String = stored
        .map(|it| String::from_utf8_lossy(&std::fs::read(it).unwrap_or_default()).into_owned())
        .collect();
    assert!(stored.contains("desktop") && !stored.contains("private-"));
}
