//! One arm and one trial for each unit, at a lone pod.

mod fairness;
mod logins;
mod ramps;
mod refunds;
mod visits;

use std::fs;

use banditd::proto::ReportOutcome::{Counted, Duplicate, UnknownUnit};
use banditd::proto::{
    ChooseRequest, Decision, ListRequest, LookupRequest, ReportOutcome, ReportRequest,
};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::fleet::servers::Valkey;
use crate::fleet::{assert_totals, pod, until_connected};
use crate::harness::*;

pub fn users(experiment: &str, count: usize) -> Vec<ChooseRequest> {
    (0..count).map(|user| unit_request(experiment, &format!("user-{user}@example.com"))).collect()
}

#[tokio::test]
async fn a_unit_keeps_its_decision_and_is_one_trial() {
    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let twice = [users("button", 200), users("button", 200)].concat();
    let first = sidecar.choose_each(twice).await;
    sidecar.report(&first[0].id, 1.0).await;
    sidecar.kill().await;
    sidecar.restart().await;

    let later = sidecar.choose_each(users("button", 200)).await;
    for decisions in first.chunks(200) {
        assert!(decisions.iter().map(|d| &d.arm).eq(later.iter().map(|d| &d.arm)));
    }
    assert_eq!(sidecar.choose_for("button", "user-7@example.com").await, later[7]);
    assert_eq!(sidecar.report_for("button", "user-0@example.com", 1.0, "").await, Duplicate);
    assert_eq!(sidecar.report_for("button", "user-1@example.com", 1.0, "").await, Counted);
    assert_eq!(sidecar.report(&later[1].id, 1.0).await, Duplicate);
    assert_eq!(sidecar.report_for("button", "stranger", 1.0, "").await, UnknownUnit);
    assert_eq!(sidecar.totals("button").await, (200, 2.0));

    let mut written: Vec<Vec<u8>> = vec![
        sidecar.log().into(),
        sidecar.metrics().await.into(),
        sidecar.ctl("export").await.ok().into(),
    ];
    sidecar.terminate().await;
    written.extend(files_in(&sidecar.path("data")).iter().map(|file| fs::read(file).unwrap()));
    assert!(!String::from_utf8_lossy(&written.concat()).contains("example.com"));
}

#[tokio::test]
async fn a_unit_moves_only_when_it_must() {
    let sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms a,b").await.ok();
    let first = sidecar.choose_for("e", "ann").await;
    let other = if first.arm == "a" { "b" } else { "a" };

    sidecar.ctl(&format!("pin e {other}")).await.ok();
    let pinned = sidecar.choose_for("e", "ann").await;
    assert_eq!((pinned.arm.as_str(), &sidecar.choose_for("e", "ann").await), (other, &pinned));
    assert_eq!(sidecar.report_for("e", "ann", 1.0, "").await, Counted);
    assert_eq!(sidecar.report(&pinned.id, 1.0).await, Duplicate);
    sidecar.ctl("unpin e").await.ok();
    assert_eq!(sidecar.choose_for("e", "ann").await, first);

    sidecar.ctl(&format!("arm disable e {}", first.arm)).await.ok();
    let moved = sidecar.choose_for("e", "ann").await;
    sidecar.ctl(&format!("arm enable e {}", first.arm)).await.ok();
    assert_eq!((moved.arm.as_str(), &sidecar.choose_for("e", "ann").await), (other, &moved));

    sidecar.ctl("reset e --yes").await.ok();
    let anew = sidecar.choose_for("e", "ann").await;
    assert_ne!(anew.id, moved.id);
    sidecar.ctl("update e --sticky-for 1s").await.ok();
    eventually("the decision lapses", async || sidecar.choose_for("e", "ann").await.id != anew.id)
        .await;
    assert_eq!(sidecar.totals("e").await.0, 2);
}

#[tokio::test]
async fn an_event_retried_after_its_unit_has_moved_counts_once() {
    let sidecar = Sidecar::start().await;
    for (kind, second, sum) in [("revenue", Counted, 2.0), ("conversion", Duplicate, 1.0)] {
        sidecar.ctl(&format!("create {kind} --arms a,b --reward {kind} --policy split")).await.ok();
        let first = sidecar.choose_for(kind, "ann").await;
        assert_eq!(sidecar.report_for(kind, "ann", 1.0, "order-1").await, Counted);
        assert_eq!(sidecar.report_for(kind, "ann", 1.0, "order-2").await, second);
        sidecar.ctl(&format!("arm disable {kind} {}", first.arm)).await.ok();
        sidecar.choose_for(kind, "ann").await;
        for order in ["order-1", "order-2"] {
            assert_eq!(sidecar.report_for(kind, "ann", 1.0, order).await, Duplicate);
        }
        assert_eq!(sidecar.totals(kind).await, (2, sum));
        assert_eq!(sidecar.report_for(kind, "ann", 1.0, "order-3").await, Counted);
    }
}

#[tokio::test]
async fn units_survive_a_rotation_of_the_secret() {
    let (old, new) = ("the old secret, long enough", "the new secret, long enough");
    let mut sidecar =
        Sidecar::builder().experiments(BUTTON).file("--secret-file", "secret", old).start().await;
    sidecar.choose_for("button", "ann").await;
    for secrets in [format!("{new}\n{old}"), new.into()] {
        fs::write(sidecar.path("secret"), secrets).unwrap();
        sidecar.restart().await;
    }
    assert_eq!(sidecar.report_for("button", "ann", 1.0, "").await, Counted);
}

/// These arms are a promise: they must be the same in every release.
#[tokio::test]
async fn under_split_the_arm_is_a_hash_of_the_unit() {
    let sidecar = Sidecar::builder()
        .experiments("[experiments.e]\narms = ['a', 'b', 'c']\npolicy = 'split'")
        .start()
        .await;
    let arms: String = sidecar
        .choose_each(users("e", 30))
        .await
        .into_iter()
        .map(|decision| decision.arm)
        .collect();
    assert_eq!(arms, "bcababccaaacbabcbbbccbcbcbacbc");
}

/// Some users convert on every visit and some never do, which would fool a count of visits.
#[tokio::test]
async fn equal_arms_seldom_get_a_winner_from_users_who_keep_coming_back() {
    const RUNS: usize = 60;
    let file: String = (0..RUNS)
        .map(|run| format!("[experiments.e{run}]\narms = ['a', 'b']\npolicy = 'split'\n"))
        .collect();
    let sidecar = Sidecar::builder().experiments(&file).start().await;
    let visits: Vec<_> = (0..RUNS).flat_map(|run| users(&format!("e{run}"), 60)).collect();
    let mut fooled = [false; RUNS];
    for _ in 0..25 {
        let decisions = sidecar.choose_each(visits.clone()).await;
        sidecar.reward(&ids(&decisions).into_iter().step_by(4).collect::<Vec<_>>()).await;
        for (run, fooled) in fooled.iter_mut().enumerate() {
            *fooled |=
                sidecar.inspect(&format!("e{run}")).await.verdict.unwrap().status == "winner";
        }
    }
    assert_eq!(sidecar.totals("e0").await, (60, 15.0));
    assert!(fooled.iter().filter(|fooled| **fooled).count() <= RUNS / 20);
}

/// Makes two tests of each of these functions, which take some pods: one with a lone pod, and one
/// with a fleet of two.
macro_rules! alone_and_in_a_fleet {
    ($($test:ident),* $(,)?) => {
        mod alone {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&[crate::harness::Sidecar::start().await]).await;
            })*
        }

        mod in_a_fleet {
            $(#[tokio::test]
            #[ignore = "needs valkey-server; run scripts/test"]
            async fn $test() {
                let valkey = crate::fleet::servers::Valkey::start(&[]).await;
                super::$test(&crate::units::two_pods(&valkey).await).await;
            })*
        }
    };
}
use alone_and_in_a_fleet;

async fn two_pods(valkey: &Valkey) -> [Sidecar; 2] {
    let pods = [pod(&valkey.url()).start().await, pod(&valkey.url()).start().await];
    for pod in &pods {
        until_connected(pod, true).await;
    }
    pods
}

/// Makes an edit at the first pod, and returns what it said once all have it.
async fn edit(pods: &[Sidecar], command: &str) -> String {
    let said = pods[0].ctl(command).await.ok();
    for pod in pods {
        pod.ctl("list").await.ok();
    }
    said
}

/// The decisions and the sum of the rewards, on which all pods must agree.
async fn totals(pods: &[Sidecar], experiment: &str) -> (u64, f64) {
    let mut all = Vec::new();
    for pod in pods.iter().chain(pods) {
        all.push(pod.totals(experiment).await);
    }
    let settled = &all[pods.len()..];
    assert!(settled.iter().all(|it| *it == settled[0]), "{settled:?}");
    settled[0]
}

/// The first pod and the last, which are the same if it is alone.
fn shop_and_payments(pods: &[Sidecar]) -> (&Sidecar, &Sidecar) {
    (&pods[0], &pods[pods.len() - 1])
}

/// A slow answer from Valkey gives provisional ids, so this asks until it has the lasting ones.
async fn visit(pod: &Sidecar, requests: Vec<ChooseRequest>) -> Vec<Decision> {
    let is_provisional = |it: &Decision| URL_SAFE_NO_PAD.decode(&it.id).unwrap()[1] & 1 << 3 != 0;
    wait_for("the map answers in time", async || {
        Some(pod.choose_each(requests.clone()).await).filter(|it| !it.iter().any(is_provisional))
    })
    .await
}

fn arms(decisions: &[Decision]) -> Vec<&str> {
    decisions.iter().map(|decision| decision.arm.as_str()).collect()
}

fn order(decision_id: &str, reward: f64, event_id: &str) -> ReportRequest {
    ReportRequest { event_id: event_id.into(), ..report_request(decision_id, reward) }
}

impl Sidecar {
    async fn look_up(&self, experiment: &str, unit: &str) -> Option<Decision> {
        let request = LookupRequest { experiment: experiment.into(), unit_id: unit.into() };
        self.client().lookup(request).await.unwrap().into_inner().decision
    }

    async fn order(&self, decision_id: &str, reward: f64, event_id: &str) -> ReportOutcome {
        let response = self.client().report(order(decision_id, reward, event_id)).await;
        response.unwrap().get_ref().outcome()
    }
}
